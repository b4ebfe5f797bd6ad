"""Results as plain sentences."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from aitia.prose import listing
from aitia.sensitivity.conflict import Surprise
from aitia.sensitivity.evidence import Contrast, Impact
from aitia.sensitivity.hypotheses import Hypothesis
from aitia.sensitivity.information import Value
from aitia.sensitivity.tuning import Robustness, Tuning

_Item = TypeVar("_Item")
Say = Callable[[str], str]

SLIGHT = 0.05  # bits of evidence that are not worth a sentence
AT_ODDS = 1.0  # bits of conflict that are


def percent(chance: float) -> str:
    """A probability that is merely near 0 or 1 does not read as certain."""
    if 0 < chance < 1e-5:
        return "<0.001%"
    if 0.999 < chance < 1:
        return ">99.9%"
    return f"{100 * chance:.2g}%" if chance < 0.01 else f"{100 * chance:.1f}".removesuffix(".0") + "%"


def figure(number: float | None) -> str:
    """Three digits, and enough of them to tell a probability from 1."""
    if number is None:
        return "undefined"
    if math.isinf(number):
        return "infinite" if number > 0 else "-infinite"
    if 0.999 < number < 1:
        return f"{number:.6g}"
    return f"{number:,.0f}" if 100 <= abs(number) < 1e7 else f"{number + 0.0:.3g}"


def signed(bits: float | None) -> str:
    if bits is None:
        return "undefined"
    return f"{bits:+.2f}" if abs(bits) >= 0.005 else "0.00"


def weights(impact: Impact) -> tuple[float | None, float | None]:
    return impact.in_context.weight_bits, impact.alone.weight_bits


class Telling(NamedTuple):
    """How a finding is summed up: the side that it is on, its strength there, and the weight to quote."""

    side: int
    strength: float
    bits: float
    alone: bool


def telling(in_context: float | None, alone: float | None) -> Telling:
    """The context decides the side, where it leaves the finding any weight. Both weights count towards the
    strength: alarms that repeat each other weigh little in context, and may still be the main evidence."""
    context, lone = in_context or 0.0, alone or 0.0
    deciding = context if abs(context) >= SLIGHT else lone
    side = 0 if abs(deciding) < SLIGHT else 1 if deciding > 0 else -1
    strength = max(side * context, 0) + max(side * lone, 0)
    quote_alone = side * lone > side * context + SLIGHT or abs(context) < SLIGHT
    return Telling(side, round(strength, 10), lone if quote_alone else context, quote_alone)


def strongest(
    items: Iterable[_Item], weights: Callable[[_Item], tuple[float | None, float | None]], side: int
) -> list[_Item]:
    """Those for (1) or against (-1), the most telling first."""
    scored = [(telling(*weights(item)), item) for item in items]
    ranked = sorted((pair for pair in scored if pair[0].side == side), key=lambda pair: -pair[0].strength)
    return [item for _, item in ranked]


def belief(hypothesis: Hypothesis, posterior: float, prior: float, say: Say) -> str:
    start = f"The probability of {say(str(hypothesis))} is {percent(posterior)}"
    if percent(prior) == percent(posterior):
        return f"{start}, as it is with no findings."
    return f"{start}, {'up' if posterior > prior else 'down'} from {percent(prior)} with no findings."


def evidence(supporting: Sequence[Impact], opposing: Sequence[Impact], say: Say) -> list[str]:
    return [
        f"Strongest evidence {side}: {listing(_weighed(say(f.finding), *weights(f)) for f in found)}."
        if found
        else f"No finding weighs {side} it."
        for side, found in (("for", supporting), ("against", opposing))
    ]


def _weighed(finding: str, in_context: float | None, alone: float | None) -> str:
    told = telling(in_context, alone)
    size = f"{figure(2 ** min(abs(told.bits), 1000))} to 1" if math.isfinite(told.bits) else "conclusive"
    return f"{finding} ({size}{' on its own' if told.alone else ''})"


def rival(
    other: Hypothesis, chance: float, posterior: float, separating: Sequence[Contrast], say: Say
) -> str:
    name = say(str(other))
    start = f"The runner-up is {name}" if posterior >= chance else f"More probable is {name}"
    if not separating:
        return f"{start}, at {percent(chance)}; no single finding accounts for the gap."
    return f"{start}, at {percent(chance)}; what most sets the two apart is {say(separating[0].finding)}."


def robustness(firm: Robustness, say: Say) -> str:
    leader, change = say(str(firm.leader)), firm.nearest
    span = f"between {percent(firm.lowest)} and {percent(firm.highest)}"
    if percent(firm.lowest) == percent(firm.highest):
        span = f"at {percent(firm.lowest)}"
    if firm.robust or change is None:
        return (
            f"The ranking is robust: with any one parameter off by {firm.spread}, {leader} still leads, "
            f"and the hypothesis stays {span}."
        )
    if change.distance < 1e-6:
        return f"The ranking is fragile: {leader} is tied for the lead."
    count = "One parameter" if firm.fragile == 1 else f"Any of {firm.fragile} parameters"
    return (
        f"The ranking is fragile: {leader} loses the lead if {say(change.name)} moves from "
        f"{figure(change.value)} to {figure(change.to)}. {count} can overturn it when off by {firm.spread}."
    )


def next_test(test: Value | None, say: Say) -> str:
    if test is None:
        return "No single further test is worth making."
    cost = "" if test.cost is None else f" (cost {test.cost:g})"
    worth = (
        f"{figure(test.summed_bits)} bits" if test.utility is None else f"{figure(test.utility)} in utility"
    )
    risk = "cannot change the decision by itself"
    if test.same_decision < 1:
        risk = f"changes the decision with probability {percent(1 - test.same_decision)}"
    return f"Test {say(test.variable)} next{cost}: it is worth {worth}, and {risk}."


def surprise(odd: Surprise, say: Say) -> str:
    conflict = f"conflict {signed(odd.conflict_bits)} bits"
    if not odd.surprising:
        if odd.conflict_bits > AT_ODDS:
            return f"The findings are somewhat at odds ({conflict}), though not enough to doubt the model."
        return f"The findings fit together ({conflict})."
    text = f"The findings are surprising ({conflict}): "
    if odd.clashes:
        text += f"{say(odd.clashes[0].findings[0])} clashes with {say(odd.clashes[0].findings[1])}. "
    else:
        text += f"{say(odd.findings[0].finding)} fits the others least. "
    if odd.rare_causes:
        cause = odd.rare_causes[0]
        return (
            f"{text}The rare cause {say(str(cause.cause))} ({percent(cause.posterior)}) would explain them."
        )
    return f"{text}Suspect a bad sensor, stale inventory or a gap in the model."


def tuning(result: Tuning) -> str:
    if result.status == "met":
        return f"The goal, {result.goal}, is met already."
    if result.status == "unreachable":
        return f"No single parameter can reach the goal, {result.goal}, at any value from 0 to 1."
    return f"Any one of these changes reaches the goal, {result.goal}; the gentlest comes first."
