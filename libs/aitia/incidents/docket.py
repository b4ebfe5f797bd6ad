"""The open cases: which one takes each observation, and when each is next to be solved."""

from collections.abc import Hashable, Iterable, Sequence
from heapq import heappop, heappush
from math import inf

from aitia.fragments.search import in_reach
from aitia.fragments.world import World
from aitia.incidents.cases import STORM, Case, Header, Observation, Ties
from aitia.incidents.ledger import Ledger
from aitia.incidents.records import Settings
from aitia.incidents.showing import WATCH
from aitia.incidents.storage import Counters, Writer
from aitia.topology.model import Topology

_ALARMS_A_SECOND = 1000  # a case of more alarms than this waits longer between solutions
_DIALOGUE_COST = 5  # so does one that needs a coalition, by this factor


class Docket:
    def __init__(
        self,
        topology: Topology,
        world: World,
        ledger: Ledger,
        counters: Counters,
        settings: Settings,
        writer: Writer,
    ):
        self._topology, self._world, self._ledger = topology, world, ledger
        self._counters, self._settings, self._writer = counters, settings, writer
        self.cases: dict[int, Case] = {}
        self.ties = Ties(settings.window, self._plausible)
        self.news = 0  # how often any case has had some
        self._storms: dict[int, Case] = {}
        self._timers: list[tuple[float, int]] = []

    @property
    def due(self) -> float:
        return self._timers[0][0] if self._timers else inf

    def take(self) -> Case | None:
        """The case whose turn is `due`, unless that turn has since been moved."""
        time, number = heappop(self._timers)
        case = self.cases.get(number)
        return case if case and case.header.due == time else None

    def restore(self, headers: Iterable[Header], observations: Iterable[Observation]) -> None:
        self.cases = {header.id: Case(header) for header in headers}
        for observation in observations:
            if case := self.cases.get(observation.case):
                if not case.header.watched and (observation.node >= 0 or not case.observations):
                    self.ties.add(self._ties_of(observation)[0], case, observation.time)
                case.add(observation)
        for case in self.cases.values():
            due, case.header.due, case.header.awaited = case.header.due, inf, False
            self.schedule(case, due)

    def file(self, observation: Observation) -> None:
        now, time = self._counters.now, observation.time
        own, near = self._ties_of(observation)
        found = self.ties.find(own + near, time)
        # Alarms that no fragment knows gather round one device, and never chain across the network.
        case = self.merge(found if observation.node >= 0 else found[:1]) if found else None
        if case is None:
            case = Case(Header(0, time, time, now, now))
            self.enter(case)
        if observation.node >= 0 or not found:
            self.ties.add(own, case, time)
        case.add(observation)
        header = case.header
        header.start, header.last = min(header.start, time), max(header.last, time)
        header.settles = now + self._settings.window
        self.hurry(case)

    def watch(self, case: Case, observation: Observation) -> None:
        """Move a doubtful alarm to a case of its own, which is looked at once, much later."""
        now = self._counters.now
        watch = Case(Header(0, observation.time, observation.time, now, now, watched=True))
        self.enter(watch)
        case.remove(observation)
        watch.add(observation)
        self._writer.touch(observation)
        self.schedule(watch, now + (WATCH - 1) * self._settings.window)

    def enter(self, case: Case) -> None:
        self._counters.cases += 1
        case.header.id = self._counters.cases
        self.cases[case.header.id] = case

    def drop(self, case: Case) -> None:
        del self.cases[case.header.id]
        self._storms.pop(case.header.id, None)
        self._writer.cases.add(case.header.id)

    def merge(self, cases: Sequence[Case]) -> Case:
        largest = max(cases, key=lambda case: len(case.observations))
        for case in cases:
            if case is not largest:
                largest.absorb(case)
                self.drop(case)
                for observation in case.members():
                    self._writer.touch(observation)
                for name in case.incidents:
                    self._ledger.records[name].case = largest.header.id
                    self._ledger.changed.add(name)
                self.schedule(largest, min(largest.header.due, case.header.due))
        return largest

    def hurry(self, case: Case) -> None:
        """There is news. Answers come soon at first, then at a pace that the case's age and size allow."""
        settings, header, now = self._settings, case.header, self._counters.now
        case.news = self.news = self.news + 1
        longest = settings.cadence * (_DIALOGUE_COST if header.argued else 1)
        wait = min(max(settings.first_answer, 2 * (now - header.opened)), longest)
        header.awaited = False
        self.schedule(case, min(header.due, now + max(wait, len(case.observations) / _ALARMS_A_SECOND)))

    def schedule(self, case: Case, due: float) -> None:
        self._writer.cases.add(case.header.id)
        if len(case.observations) > STORM:
            self._storms[case.header.id] = case
        if due != case.header.due:
            case.header.due = due
            heappush(self._timers, (due, case.header.id))

    def storm_around(self, case: Case) -> Case | None:
        """A storm that began with a case which is none itself."""
        start, storms = case.header.start, () if case.header.id in self._storms else self._storms.values()
        return next((s for s in storms if abs(start - s.header.start) <= self._settings.window), None)

    def _ties_of(self, observation: Observation) -> tuple[list[Hashable], list[Hashable]]:
        """What it ties others to, and what else it may be tied to."""
        if observation.node >= 0:
            suspects = self._world.ever_suspects(observation.node)
            return [fault for fault, clearly in suspects.items() if clearly], []
        return [observation.device or observation.key[0]], [*self._topology.neighbours[observation.device]]

    def _plausible(self, tie: Hashable, alarms: int) -> bool:
        return not isinstance(tie, int) or in_reach(self._world, tie, alarms)
