"""The short answer: why this cause, how sure, and what to test next."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import msgspec

from aitia.errors import TooLarge
from aitia.models import BayesianNetwork
from aitia.sensitivity import wording
from aitia.sensitivity.conflict import Surprise, surprise
from aitia.sensitivity.curves import Spread
from aitia.sensitivity.evidence import Contrast, Impact, contrasts, impacts
from aitia.sensitivity.hypotheses import Hypothesis
from aitia.sensitivity.information import Planner, Test, Value
from aitia.sensitivity.inquiry import Inquiry
from aitia.sensitivity.tuning import Robustness, robustness
from aitia.sensitivity.variation import Shared, Variation

_SHOWN = 3


class RunnerUp(msgspec.Struct, frozen=True):
    hypothesis: Hypothesis
    posterior: float
    separating: list[Contrast]  # positive bits favour the hypothesis that is explained


class Explanation(msgspec.Struct, frozen=True):
    """`robustness` is None if the model is undirected or too wide, and `next_test` if none is worthwhile."""

    hypothesis: Hypothesis
    posterior: float
    prior: float
    supporting: list[Impact]
    opposing: list[Impact]
    runner_up: RunnerUp | None
    robustness: Robustness | None
    next_test: Value | None
    surprise: Surprise

    def sentences(self, say: Callable[[str], str] = str) -> list[str]:
        """Plain sentences. `say` may reword each finding, hypothesis, test and parameter that they name."""
        said = [
            wording.belief(self.hypothesis, self.posterior, self.prior, say),
            *wording.evidence(self.supporting, self.opposing, say),
        ]
        if rival := self.runner_up:
            said.append(
                wording.rival(rival.hypothesis, rival.posterior, self.posterior, rival.separating, say)
            )
        if self.robustness:
            said.append(wording.robustness(self.robustness, say))
        return [*said, wording.next_test(self.next_test, say), wording.surprise(self.surprise, say)]


def explain(
    inquiry: Inquiry,
    tests: Iterable[Test] | None = None,
    *,
    shared: Shared | None = None,
    spread: Spread | None = None,
) -> Explanation:
    """The summary of an inquiry, at a number of propagations that grows only with its rivals."""
    variation = variation_if_possible(inquiry, shared)
    ranked = Planner(inquiry, tests).rank()
    apart = contrasts(inquiry, inquiry.runner_up) if inquiry.runner_up else []
    firm = robustness(variation, spread) if variation else None
    return summarise(inquiry, impacts(inquiry), apart, ranked, surprise(inquiry), firm)


def variation_if_possible(inquiry: Inquiry, shared: Shared | None) -> Variation | None:
    """Derivatives at zeros forbid some pruning, so a model may be too wide for them and for nothing else."""
    if not isinstance(inquiry.model, BayesianNetwork):
        return None
    try:
        variation = Variation(inquiry, shared)
        _ = variation.limits  # the rivals' propagations may be the wider
    except TooLarge:
        return None
    return variation


def summarise(
    inquiry: Inquiry,
    found: Sequence[Impact],
    apart: Sequence[Contrast],
    tests: Sequence[Value],
    odd: Surprise,
    firm: Robustness | None,
) -> Explanation:
    rival, runner_up = inquiry.runner_up, None
    if rival is not None:
        chance = float(inquiry.posteriors[1:].max())
        side = 1 if inquiry.posterior >= chance else -1
        separating = wording.strongest(apart, lambda c: (c.in_context_bits, c.alone_bits), side)[:_SHOWN]
        runner_up = RunnerUp(rival, chance, separating)
    supporting, opposing = (wording.strongest(found, wording.weights, side)[:_SHOWN] for side in (1, -1))
    useful = (test for test in tests if test.gain > 0 and inquiry.model[test.variable].role != "hidden")
    brief = Surprise(
        odd.conflict_bits,
        odd.surprising,
        odd.findings[:_SHOWN],
        odd.clashes[:_SHOWN],
        odd.rare_causes[:_SHOWN],
    )
    numbers = inquiry.posterior, inquiry.prior
    return Explanation(
        inquiry.hypothesis, *numbers, supporting, opposing, runner_up, firm, next(useful, None), brief
    )


def plain(result: object) -> Any:
    """Any result as JSON's types. Infinities become "Infinity" and "-Infinity"; undefined stays None."""
    return _finite(msgspec.to_builtins(result))


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    if isinstance(value, float) and math.isinf(value):
        return "Infinity" if value > 0 else "-Infinity"
    return value
