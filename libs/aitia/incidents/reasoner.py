"""One domain's causal model, set up for one case at a time."""

import gc
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from math import inf

import numpy as np

from aitia.alarms.records import Window
from aitia.fragments import export, search
from aitia.fragments import kernels as k
from aitia.fragments import network as net
from aitia.fragments.composer import compose
from aitia.fragments.library import Library
from aitia.fragments.matcher import Facts
from aitia.fragments.messages import Hint
from aitia.fragments.world import World
from aitia.incidents.cases import Case
from aitia.incidents.context import Context
from aitia.incidents.findings import Finding, Verdict, ranked
from aitia.incidents.learning import Learner
from aitia.incidents.management import Management
from aitia.topology.facts import LITERALS, SUPERCLASS, facts
from aitia.topology.model import Topology

_SLACK = 120.0  # seconds by which the alarms of one moment may differ
_EARLY_SILENCE = 0.4  # how much silence counts before any of an alarm's delay has passed
_RIPENING = 20.0  # seconds over which a solution stays good enough for what is far from a boundary
_NEARLY_ALL = 0.9
_OVERDUE = 0.9  # an effect this strong that was missing may yet come; a weaker one was simply spared
_PLANNED = 0.02  # the prior of a fault on what is in maintenance
_WORTH_LEARNING = 0.03
_CONCEIVABLE = 1e-4
_DECLARED = 1e12  # the odds that a reporter has an alarm, where that is stated and not learnt


@contextmanager
def _uncollected() -> Iterator[None]:
    """Composing makes millions of small objects and no cycles, so looking for those would double its time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if collecting:
            gc.enable()


class Reasoner:
    def __init__(self, topology: Topology, library: Library, domain: str | None):
        self.shared = topology.shared if domain else {}
        with _uncollected():
            self.facts = Facts(facts(topology), SUPERCLASS, properties=(*LITERALS, "at", "until"))
            self.network = compose(library, self.facts, self.shared, domain or "")
        self.world = World(self.network)
        self.context = Context(self.world)
        self.management = Management(self.world)
        self.hints: list[Hint] = []
        self._delays = np.array([alarm.delay for alarm in self.network.alarms.values()])
        self._faults = [name for name, kind in library.kinds.items() if kind == "fault"]
        self._planned: set[int] = set()  # these three are of the present scene
        self._durations: dict[int, float] = {}
        self._now = -inf
        self._kept: tuple[float, set[int], search.Solution] = -inf, set(), search.Solution()
        everywhere = [at for at, alarm in enumerate(self.network.alarms.values()) if alarm.everywhere]
        self.world.reals[np.isin(self.network.nodes[:-1, net.ALARM_TYPE], everywhere), k.ODDS] = _DECLARED
        for device in topology.devices.values():
            for name in self.network.alarms if device.monitored is not None else ():
                if (node := self.network.index.get((name, f"device:{device.name}"))) is not None:
                    has = name in (device.monitored or ())
                    self.world.reals[node, k.ODDS] = _DECLARED if has else 1 / _DECLARED

    def alarm(self, resource: str, alarm_type: str, device: str) -> int:
        """The node of an alarm. One on an unknown part counts as naming no part. -1 if there is neither."""
        index = self.network.index
        if alarm_type not in self.network.alarms:
            return -1
        node = index.get((alarm_type, resource))
        if node is None and not self.facts.related(resource, "type"):
            node = index.get((alarm_type, f"device:{device}"))
        return -1 if node is None else node

    def note(self, node: int, since: float, until: float) -> None:
        """While an alarm is up for one case, its silence says nothing in another."""
        reals = self.world.reals
        if node >= 0:
            if since > reals.item(node, k.UNTIL) or since < reals.item(node, k.SINCE):
                reals[node, k.SINCE] = since
            reals[node, k.UNTIL] = until

    @contextmanager
    def scene(
        self, case: Case, now: float, windows: Iterable[Window], learner: Learner
    ) -> Iterator[list[int]]:
        """The world as it stood for a case, without the case's own faults. Gives its raised alarms."""
        world, goals, header = self.world, case.goals(), case.header
        start, end = header.start, header.last + _SLACK
        world.numbers[k.FRAME, : k.CLAMPED] = start, end
        ripeness = np.minimum(max(now - start, 0) / self._delays, 1)
        world.numbers[k.MATURITY, : len(ripeness)] = _EARLY_SILENCE + (1 - _EARLY_SILENCE) * ripeness
        if self.management.moved:
            self.context.show(inf, -inf, ())
            self.management.apply()
        self.context.show(start, end, case.incidents)
        self._durations, self._now = case.durations(now), now // _RIPENING
        ratios = {g: learner.leak_ratio(g, self._durations[g]) if g in self._durations else 1 for g in goals}
        with world.raising(ratios), ExitStack() as stack:
            hints = [hint for hint in self.hints if hint.start <= end and hint.until >= start]
            for window in windows:
                if window.start <= end and (window.end is None or window.end >= start):
                    stack.enter_context(self._hidden(window))
                    hints += self._maintenance(window)
            stack.enter_context(world.favouring(self._hinted(hints)))
            for wishes in self._late_effects(goals):
                stack.enter_context(world.wishing(wishes))
            yield goals

    def verdict(
        self,
        goals: Sequence[int],
        chosen: Sequence[int],
        marginals: Mapping[int, float],
        learner: Learner | None = None,
    ) -> Verdict:
        """Inside a scene: what each of the `chosen` causes accounts for. A `learner` is taught the case."""
        world, verdict = self.world, Verdict()
        new = dict.fromkeys(chosen)
        wishes = world.plan(chosen)[1]
        known: dict[int, int] = {}
        with world.wishing(wishes) as (_, touched):
            hidden = [node for node in touched if world.kinds[node] < net.ALARM]
            roots = {node: Finding(node) for node in chosen if world.origin(node, new, known) == node}
            for node in hidden:
                if finding := roots.get(world.origin(node, new, known)):
                    self._record(finding, node, wishes)
            strays = []
            for goal in goals:
                origin = world.origin(goal, new, known)
                if origin in roots:
                    roots[origin].goals.append(goal)
                elif incident := self.context.holder(origin):
                    verdict.standing[goal] = incident
                else:
                    strays.append(goal)
            for finding in roots.values():
                self._borrow(finding, roots)
            if learner:
                effects: dict[int, list[int]] = {}
                for node in filter(self.network.is_ours, touched):
                    effects.setdefault(world.origin(node, new, known), []).append(node)
                for root in roots:
                    learner.count_effects(root, marginals.get(root, 0), effects.get(root, ()))
        verdict.findings = self._by_label(roots.values()) + self._residue(strays, marginals)
        for finding in verdict.findings:
            twins = [node for node in finding.wishes if node in roots]
            finding.causes = ranked(world, finding, marginals, roots.keys() - twins)
            finding.planned = finding.root in self._planned
        if learner:
            self._teach(learner, verdict, marginals)
        return verdict

    def solve(self, goals: Sequence[int]) -> search.Solution:
        return search.solve(self.world, goals)

    def solve_alone(self, goals: list[int]) -> search.Solution:
        """Inside a bare scene. The solution of the largest case is kept for `recall`."""
        solution, (when, kept, _) = self.solve(goals), self._kept
        if when != self._now or len(goals) >= len(kept):
            self._kept = self._now, set(goals), solution
        return solution

    def recall(self, goals: list[int]) -> tuple[search.Solution, set[int]]:
        """A recent solution for nearly all of these alarms, and the alarms that it leaves out."""
        when, kept, solution = self._kept
        if when == self._now and len(kept) >= _NEARLY_ALL * len(goals) and kept.issubset(goals):
            return solution, set(goals) - kept
        return self.solve_alone(goals), set()

    def situation(self, goals: Sequence[int]) -> export.Situation:
        """Inside a scene: the network of the suspects that are not out of the question."""
        solution = self.solve(goals)
        suspects = [fault for fault, probability in solution.marginals.items() if probability > _CONCEIVABLE]
        return export.situation(self.world, goals, [*solution.chosen, *suspects])

    def _record(self, finding: Finding, node: int, wishes: Mapping[int, int]) -> None:
        if node in wishes:
            finding.wishes[node] = (
                wishes[node] if self.network.is_ours(node) or not self.world.holds[node] else k.PINNED
            )
        if self.world.holds[node]:
            name, resource = self.network.keys[node][:2]
            if (state := self.network.library.states.get(name)) and state.shows:
                finding.affected.setdefault(state.shows, []).append(resource)
            if node in self.network.owners:
                finding.shared.append(node)

    def _borrow(self, finding: Finding, roots: Mapping[int, Finding]) -> None:
        """A cause whose alarms all went to another, as with two cuts of a ring, takes those nearest to it."""
        for other in roots.values() if not finding.goals and finding.root is not None else ():
            near = [goal for goal in other.goals[1:] if finding.root in self.world.suspects(goal)]
            finding.goals += near
            other.goals = [goal for goal in other.goals if goal not in near]

    def _by_label(self, findings: Iterable[Finding]) -> list[Finding]:
        """Faults of one name on one resource, such as both directions of a link, are one finding."""
        merged: dict[net.Key, Finding] = {}
        for finding in findings:
            assert finding.root is not None
            first = merged.setdefault(self.network.keys[finding.root][:2], finding)
            if first is not finding:
                first.goals += finding.goals
                first.shared += finding.shared
                first.wishes |= finding.wishes
                for state, resources in finding.affected.items():
                    first.affected.setdefault(state, []).extend(resources)
        return list(merged.values())

    def _residue(self, strays: Iterable[int], marginals: Mapping[int, float]) -> list[Finding]:
        """Alarms left over, grouped by their best suspect or else by their reporter."""
        groups: dict[object, Finding] = {}
        for goal in strays:
            chance, fault = max(((marginals.get(f, 0), f) for f in self.world.suspects(goal)), default=(0, 0))
            reporter = self.network.keys[self.network.nodes.item(goal, net.CHANNEL)][1]
            groups.setdefault(fault if chance > 0.01 else reporter, Finding(None)).goals.append(goal)
        return list(groups.values())

    def _teach(self, learner: Learner, verdict: Verdict, marginals: Mapping[int, float]) -> None:
        world = self.world
        strays, doubtful = {}, set[int]()
        for finding in verdict.findings:
            sure = 0.0 if finding.root is None else marginals.get(finding.root, 0)
            for goal in finding.goals:
                suspects = [fault for fault in world.suspects(goal) if fault in marginals]
                strays[goal] = 1 - max(sure, min(1, sum(marginals[fault] for fault in suspects)))
                if finding.root is None:
                    doubtful.update(
                        f for f in suspects if marginals[f] > _WORTH_LEARNING and not world.holds[f]
                    )
        # Faults that only may have happened count too.
        for fault in sorted(doubtful):
            with world.wishing(world.plan((fault,))[1]) as (_, touched):
                learner.count_effects(fault, marginals[fault], filter(self.network.is_ours, touched))
        faults = {node: p for node, p in marginals.items() if world.kinds[node] == net.FAULT}
        learner.count_case(world.numbers.item(k.FRAME, k.START), faults, strays, self._durations)
        learner.update()

    def _hinted(self, hints: Iterable[Hint]) -> dict[int, float]:
        """Of the hints that one fragment gives on one node the strongest counts, so a repeat adds nothing."""
        self._planned = set()
        strongest: dict[tuple[int, str], float] = {}
        for hint in hints:
            if (node := self.network.index.get(hint.node)) is not None and self.network.is_ours(node):
                bonus = hint.bonus(self.world.bases([node]).item())
                strongest[node, hint.fragment] = max(bonus, strongest.get((node, hint.fragment), -inf))
                if hint.planned:
                    self._planned.add(node)
        bonuses: dict[int, float] = {}
        for (node, _), bonus in strongest.items():
            bonuses[node] = bonuses.get(node, 0) + bonus
        return bonuses

    def _maintenance(self, window: Window) -> list[Hint]:
        resources = window.resources if window.kind == "maintenance" else ()
        keys = [(name, resource) for resource in resources for name in self._faults]
        return [
            Hint("maintenance", key, 0, 0, _PLANNED, planned=True)
            for key in keys
            if key in self.network.index
        ]

    @contextmanager
    def _hidden(self, window: Window) -> Iterator[None]:
        """Leave out the silence that a window covers. A device's channels stand for all its parts."""
        world, index = self.world, self.network.index
        types = [name for name in self.network.alarms if not window.types or name in window.types]
        if not window.resources:
            world.numbers[
                k.MATURITY, [at for at, name in enumerate(self.network.alarms) if name in types]
            ] = 0
        nodes = [
            index[name, resource]
            for name in types
            for resource in window.resources
            if (name, resource) in index
        ]
        before = world.reals[nodes, k.SINCE : k.UNTIL + 1]
        world.reals[nodes, k.SINCE : k.UNTIL + 1] = -inf, inf
        try:
            yield
        finally:
            world.reals[nodes, k.SINCE : k.UNTIL + 1] = before

    def _late_effects(self, goals: Collection[int]) -> Iterator[dict[int, int]]:
        """Effects that a standing fault had spared and now seems to have, as when a battery runs out."""
        world = self.world
        standing = {fault for goal in goals for fault in world.suspects(goal) if world.holds[fault]}
        for incident in sorted(set(map(self.context.holder, standing)) - {""}):
            for node in [node for node, wish in self.context.wishes(incident).items() if wish == k.WISH_OFF]:
                causes = [parameter for source, parameter, _ in world.parents(node) if world.holds[source]]
                if all(self.network.parameters[parameter].written < _OVERDUE for parameter in causes):
                    continue
                with world.wishing({node: k.NO_WISH}) as (gain, _):
                    pass
                if gain > 0:
                    yield {node: k.NO_WISH}
