"""Why an incident has its cause, how firmly, and what to test next, from one domain's own evidence."""

import math
from collections.abc import Mapping

import numpy as np
from msgspec.structs import replace

from aitia.arrays import Floats
from aitia.fragments import kernels as k
from aitia.fragments import network as net
from aitia.fragments.checks import Check
from aitia.incidents.advice import advise
from aitia.incidents.firmness import Contest
from aitia.incidents.records import UNEXPLAINED, Cause, Incident
from aitia.incidents.shortlist import Shortlist
from aitia.sensitivity.briefs import KEPT, Brief, Weight, strongest
from aitia.topology.resources import label_of

_LN_2 = math.log(2)
# Bits: by the model, a right cause passes it on either of two counts 1% of the time.
_SURPRISING = math.log2(200)


def unmodelled(incident: Incident, domain: str) -> Brief:
    """For alarms that no fragment knows."""
    types = sorted({alarm.type for alarm in incident.alarms})
    oddity = f"no fragment knows {', '.join(types[:KEPT]) or 'its cause'}"
    return replace(_bare(incident, domain), surprising=True, oddity=oddity)


def _bare(incident: Incident, domain: str) -> Brief:
    return Brief(
        id=incident.id,
        revision=incident.revision,
        domain=domain,
        cause=incident.causes[0].name,
        probability=incident.causes[0].probability,
        method="approximate",
    )


class Explainer:
    """For use inside the scene of its shortlist."""

    def __init__(self, shortlist: Shortlist, results: Mapping[Check, str], cause: Cause):
        """`cause` is the one that the incident names, once the `results` are in."""
        self._list, self._world, self._results = shortlist, shortlist.world, results
        self._tested = [shortlist.enter(check, outcome) for check, outcome in results.items()]
        self._candidates, self._chances = shortlist.candidates, shortlist.chances
        order = np.argsort(-self._chances, kind="stable").tolist()
        labels = [_label(candidate.cause) for candidate in self._candidates]
        self._leader = labels.index(_label(cause)) if _label(cause) in labels else order[0]
        self._rivals = [at for at in order if at != self._leader]

    def brief(self, incident: Incident, domain: str, curves: bool) -> Brief:
        world, leader = self._world, self._leader
        touched = {node for candidate in self._candidates for node in candidate.touched}
        alarms = sorted({node for node in touched if world.kinds[node] >= net.ALARM}.union(self._list.goals))
        # In bits, by (candidate and lastly no fault, alarm): the log probability of what was seen of it.
        fits = -world.weigh([*(c.faults for c in self._candidates), ()], alarms)[1] / _LN_2
        bits, oddity = self._surprise(alarms, fits)
        # Where a fault has spared something, the silence of all its alarms is one finding.
        spared = sorted({node for candidate in self._candidates for node in candidate.spared})
        if spared:
            misses = [[c.likely[n] if n in c.spared else 1.0 for n in spared] for c in self._candidates]
            fits = np.hstack([fits, np.log2([*misses, [1.0] * len(spared)])])
        supporting, opposing, separating = self._evidence(alarms + spared, fits)
        firmness, tornado, functions = Contest(self._list, leader, self._rivals).vary(curves)
        rival = self._rivals[0] if self._rivals else None
        return replace(
            _bare(incident, domain),
            weight_bits=float((fits[leader] - fits[-1]).sum()),
            supporting=supporting,
            opposing=opposing,
            runner_up="" if rival is None else self._candidates[rival].cause.name,
            runner_up_probability=0 if rival is None else float(self._chances[rival]),
            separating=separating,
            firmness=firmness,
            tornado=tornado,
            curves=functions,
            next_test=None if incident.origin else advise(self._list, self._results),
            results=[f"{check} was {outcome}" for check, outcome in self._results.items()],
            surprising=bool(oddity),
            surprise_bits=bits,
            oddity=oddity,
        )

    def _evidence(self, alarms: list[int], fits: Floats) -> tuple[list[Weight], list[Weight], list[Weight]]:
        """In context a finding is weighed against the rivals, and on its own against there being no fault."""
        leader, rivals = self._leader, self._rivals
        if not rivals:
            return [], [], []
        blank = next(at for at, candidate in enumerate(self._candidates) if not candidate.faults)
        fits = np.column_stack([fits[:-1], *np.log2(self._tested)])
        shares = self._chances[rivals] / self._chances[rivals].sum()
        context = np.log2(shares @ np.exp2(fits[leader] - fits[rivals]))
        alone, apart = fits[leader] - fits[blank], fits[leader] - fits[rivals[0]]
        tests = [f"{check} being {outcome}" for check, outcome in self._results.items()]

        def side(bits: Floats, lone: Floats, sign: int) -> list[Weight]:
            # A storm has thousands of findings, and only the few that may be shown are put into words.
            strength = np.maximum(sign * bits, 0) + np.maximum(sign * lone, 0)
            found = [
                Weight(
                    self._finding(alarms[at]) if at < len(alarms) else tests[at - len(alarms)],
                    bits.item(at),
                    lone.item(at),
                )
                for at in np.argsort(-strength, kind="stable")[: 2 * KEPT].tolist()
                if strength.item(at) > 0
            ]
            return strongest(found, sign)

        return side(context, alone, 1), side(context, alone, -1), side(apart, apart, 1)[:1]

    def _finding(self, alarm: int) -> str:
        name, resource = self._world.network.keys[alarm][:2]
        if self._world.kinds[alarm] < net.ALARM:
            return f"no sign that {label_of(resource)} is hit"
        return f"{'' if self._world.marks.item(alarm, k.RAISED) else 'no '}{name} on {label_of(resource)}"

    def _surprise(self, alarms: list[int], fits: Floats) -> tuple[float, str]:
        """For a fault, by how many of its likely effects are missing; for none, by the alarms' own chance."""
        raised = self._world.marks[alarms, k.RAISED] > 0
        if not self._candidates[self._leader].faults:
            return float(-fits[-1, raised].sum()), "no fault explains these alarms"
        seen = np.exp2(fits[self._leader])
        silences = np.where(raised, 1 - seen, seen)
        due = (np.abs(fits[self._leader] - fits[-1]) > 1e-9) & (silences < 0.5)
        leader = self._candidates[self._leader]
        counts = {
            "alarms that it should raise": (
                int(due.sum()),
                int((due & ~raised).sum()),
                float(silences[due].sum()),
            ),
            "effects that it should have": (
                len(leader.likely),
                len(leader.spared),
                sum(leader.likely.values()),
            ),
        }
        bits, what = max((_shortfall(*numbers), what) for what, numbers in counts.items())
        count, missing, _ = counts[what]
        return bits, f"{missing} of the {count} {what} are missing" if bits > _SURPRISING else ""


def _shortfall(count: int, missing: int, expected: float) -> float:
    """-log2 of Hoeffding's bound on the chance that so many of `count` independent effects are missing."""
    pairs = (missing, expected), (count - missing, count - expected)
    return sum(found * math.log2(found / usual) for found, usual in pairs if found and missing > expected)


def _label(cause: Cause) -> tuple[str, str]:
    return cause.cause, "" if cause.cause == UNEXPLAINED else cause.resource_id
