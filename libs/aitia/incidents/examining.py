"""Explaining open incidents, and revising them by the results of tests. Neither reopens a dialogue."""

from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import replace

from msgspec import structs

from aitia.errors import InputError
from aitia.fragments import network as net
from aitia.fragments.checks import Check, Checks
from aitia.fragments.kernels import WISH_OFF
from aitia.incidents.boundary import Boundary
from aitia.incidents.cases import Case, Observation
from aitia.incidents.explaining import Explainer, unmodelled
from aitia.incidents.findings import Finding, fitted
from aitia.incidents.ledger import Ledger, Record, Trial
from aitia.incidents.records import UNEXPLAINED, Cause
from aitia.incidents.shortlist import Shortlist
from aitia.sensitivity.briefs import Brief
from aitia.topology.resources import label_of

Scene = Callable[[Case], AbstractContextManager[list[int]]]

MAX_RESULTS = 100


class Examiner:
    def __init__(self, boundary: Boundary, ledger: Ledger, scene: Scene, domain: str):
        self._boundary, self._ledger, self._scene, self._domain = boundary, ledger, scene, domain
        self._reasoner = boundary.reasoner
        self.checks = Checks(self._reasoner.network.library, self._reasoner.facts)
        ledger.retest = self._retest

    def explain(self, incident: str, curves: bool = False) -> Brief | None:
        """None unless the incident is open. It changes nothing."""
        if (record := self._ledger.records.get(incident)) is None:
            return None
        members, trial = self._ledger.members[incident].values(), Trial.of(record)
        if not trial.roots and all(observation.node < 0 for observation in members):
            return unmodelled(record.incident, self._domain)
        with self._shortlist(record, trial, members) as shortlist:
            explainer = Explainer(shortlist, self._results(trial), record.incident.causes[0])
            return explainer.brief(record.incident, self._domain, curves)

    def read(self, incident: str, test: str, outcome: str) -> tuple[Check, str]:
        """A result as it was typed, or an `InputError` that says why the incident cannot take it."""
        if (record := self._ledger.records.get(incident)) is None:
            raise InputError(f"{incident[:100]!r} is not an open incident, so it takes no result")
        if origin := record.incident.origin:
            raise InputError(f"the cause of {incident} lies in {origin}, whose agent takes the results")
        if not record.wishes and all(o.node < 0 for o in self._ledger.members[incident].values()):
            raise InputError(f"no fragment knows the alarms of {incident}, so no test bears on it")
        if record.trial and len(record.trial.results) >= MAX_RESULTS:
            raise InputError(f"{incident} has reached the limit of {MAX_RESULTS} results")
        return self.checks.read(test, outcome)

    def enter(self, incident: str, check: Check, outcome: str, now: float) -> None:
        """A later result of the same test replaces the earlier one."""
        record = self._ledger.records[incident]
        trial = record.trial = Trial.of(record)
        trial.results = [result for result in trial.results if result[:2] != check] + [(*check, outcome)]
        members = self._ledger.members[incident].values()
        self._ledger.amend(record, self._tested(record, trial, members, Finding(None)), now)

    def _retest(self, record: Record, finding: Finding, members: Collection[Observation]) -> Finding:
        """A case has been solved again, which knows nothing of the results."""
        assert record.trial is not None
        keys = self._reasoner.network.keys
        roots = [keys[node] for node, wish in finding.wishes.items() if wish != WISH_OFF]
        record.trial = Trial(finding.causes, roots, record.trial.results)
        known = roots or any(observation.node >= 0 for observation in members)
        return self._tested(record, record.trial, members, finding) if known else finding

    def _tested(
        self, record: Record, trial: Trial, members: Collection[Observation], finding: Finding
    ) -> Finding:
        """The finding keeps its place at the boundary, so that other domains' shares stay with it."""
        with self._shortlist(record, trial, members) as shortlist:
            for check, outcome in self._results(trial).items():
                shortlist.enter(check, outcome)
            pairs = zip(shortlist.chances.tolist(), shortlist.candidates, strict=True)
            ranked = sorted(pairs, key=lambda pair: -pair[0])
            verdict = self._reasoner.verdict(shortlist.goals, ranked[0][1].faults, {})
        first, *others = (structs.replace(candidate.cause, probability=p) for p, candidate in ranked)
        if first.cause == UNEXPLAINED and shortlist.goals:
            resource = self._reasoner.network.keys[shortlist.goals[0]][1]
            first = Cause(UNEXPLAINED, label_of(resource), first.probability, resource)
        new = next((found for found in verdict.findings if found.root is not None), Finding(None))
        causes = fitted(first, [cause for cause in others if cause.cause != UNEXPLAINED])
        return replace(finding, causes=causes, wishes=new.wishes, affected=new.affected, planned=new.planned)

    def _results(self, trial: Trial) -> dict[Check, str]:
        """Without those that the library has ceased to offer."""
        results = {Check(test, resource): outcome for test, resource, outcome in trial.results}
        tests = self.checks.tests
        return {c: o for c, o in results.items() if c.test in tests and o in self.checks.outcomes(c)}

    @contextmanager
    def _shortlist(
        self, record: Record, trial: Trial, members: Collection[Observation]
    ) -> Iterator[Shortlist]:
        """The incident's own alarms are in question, and every other incident's fault stands."""
        network = self._reasoner.network
        near = [node for key in trial.roots if (node := network.index.get(key)) is not None]
        faults = [node for node in near if network.nodes.item(node, net.KIND) == net.FAULT]
        border = self._boundary.known(record.incident.shared)
        with self._scene(Case.of(record.incident, members)) as goals:
            yield Shortlist(self._reasoner.world, self.checks, goals, trial, [*faults, *border])
