"""Alarms that are to be explained together: near in time, and with a plausible cause in common."""

from collections.abc import Callable, Collection, Hashable, Iterable
from math import inf

import msgspec

from aitia.alarms.conditions import ConditionKey
from aitia.incidents.records import Incident

LASTING = 240.0  # seconds from which one duration is as good as another
STORM = 200  # alarms in one case


class Observation(msgspec.Struct, array_like=True, gc=False, eq=False):
    """One onset of a condition."""

    serial: int
    key: ConditionKey
    device: str
    severity: str
    time: float
    chronic: bool
    planned: bool
    case: int = 0
    incident: str = ""
    cleared: float = inf
    expires: float = inf  # by the driver's clock
    node: int = -1  # its alarm in the network, if a fragment knows it
    repeated: bool = False  # it was raised again with no clear between

    @property
    def raised(self) -> bool:
        return self.cleared == inf


class Header(msgspec.Struct, array_like=True):
    """What is stored of a case. `start` and `last` are event times; the others go by the driver's clock."""

    id: int
    start: float
    last: float
    opened: float
    settles: float
    due: float = inf
    awaited: bool = False  # a coalition has been summoned, and has not concluded
    anchors: list[str] = []  # the boundary variables on which it last agreed with its neighbours
    argued: bool = False
    watched: bool = False  # it holds one doubtful alarm of a settled case, and takes no other


class Case:
    def __init__(self, header: Header):
        self.header = header
        self.observations: dict[ConditionKey, Observation] = {}
        self.repeats: list[Observation] = []  # earlier onsets of the same conditions, from merged cases
        self.incidents: list[str] = []
        self.settled = False
        self.news = 0  # the correlator's count of news when this case last had some
        self.into: Case | None = None

    @classmethod
    def of(cls, incident: Incident, members: Collection[Observation]) -> "Case":
        """One that is on no docket, and holds just an incident's alarms."""
        times = [o.time for o in members] or [incident.start]
        case = cls(Header(0, min(times), max(times), 0, 0))
        case.observations, case.incidents = {o.key: o for o in members}, [incident.id]
        return case

    def current(self) -> "Case":
        case = self
        while case.into:
            case = case.into
        if self.into:
            self.into = case
        return case

    def add(self, observation: Observation) -> None:
        observation.case = self.header.id
        if self.observations.setdefault(observation.key, observation) is not observation:
            self.repeats.append(observation)

    def remove(self, observation: Observation) -> None:
        if observation in self.repeats:
            self.repeats.remove(observation)
        else:
            del self.observations[observation.key]

    def members(self) -> list[Observation]:
        return sorted(
            [*self.observations.values(), *self.repeats], key=lambda observation: observation.serial
        )

    def goals(self) -> list[int]:
        return sorted({o.node for o in self.observations.values() if o.node >= 0})

    def durations(self, now: float) -> dict[int, float]:
        """How long each alarm lasted, leaving out those of which that cannot be said yet."""
        durations: dict[int, float] = {}
        for o in self.observations.values():
            if o.cleared < inf or now - o.time > LASTING:
                durations[o.node] = max(o.cleared - o.time, durations.get(o.node, 0))
        return durations

    def absorb(self, other: "Case") -> None:
        ours, theirs = self.header, other.header
        ours.start, ours.last = min(ours.start, theirs.start), max(ours.last, theirs.last)
        ours.opened, ours.settles = min(ours.opened, theirs.opened), max(ours.settles, theirs.settles)
        ours.anchors = sorted({*ours.anchors, *theirs.anchors})
        ours.argued |= theirs.argued
        for observation in other.members():
            self.add(observation)
        self.incidents += other.incidents
        self.news = max(self.news, other.news)
        other.into = self


class Ties:
    """The open cases under each thing that can tie alarms together, such as a suspected fault."""

    def __init__(self, window: float, enough: Callable[[Hashable, int], bool]):
        """`enough` says whether a tie that so many alarms share is plausible."""
        self._window, self._enough = window, enough
        self._entries: dict[Hashable, dict[Case, tuple[float, int]]] = {}  # the newest time, and a count

    def find(self, ties: Iterable[Hashable], time: float) -> list[Case]:
        """The cases that an alarm at `time` belongs with, oldest first."""
        found: dict[Case, None] = {}
        for tie in ties:
            if entries := self._entries.get(tie):
                near, alarms = dict[Case, None](), 1
                for earlier, (at, count) in entries.items():
                    if self._takes(case := earlier.current(), at, time):
                        near[case], alarms = None, alarms + count
                if not near.keys() <= found.keys() and self._enough(tie, alarms):
                    found |= near
        return sorted(found, key=lambda case: case.header.id)

    def during(self, ties: Iterable[Hashable], start: float, last: float) -> list[Case]:
        found = {
            case.current()
            for tie in ties
            for case, (at, _) in self._entries.get(tie, {}).items()
            if start - self._window <= at and case.current().header.start <= last + self._window
        }
        return sorted((case for case in found if not case.settled), key=lambda case: case.header.id)

    def add(self, ties: Iterable[Hashable], case: Case, time: float) -> None:
        for tie in ties:
            latest, count = time, 1
            kept = {}
            for other, entry in self._entries.get(tie, {}).items():
                if other.current() is case:
                    latest, count = max(latest, entry[0]), count + entry[1]
                elif not other.current().settled and entry[0] >= time - 2 * self._window:
                    kept[other] = entry
            kept[case] = latest, count
            self._entries[tie] = kept

    def sweep(self) -> None:
        self._entries = {
            tie: entries
            for tie, entries in self._entries.items()
            if not all(case.current().settled for case in entries)
        }

    def _takes(self, case: Case, at: float, time: float) -> bool:
        """A long case takes only the tail of a burst, and a very long one nothing, so that each ends."""
        window, span = self._window, time - case.header.start
        gap = window if span <= 2 * window else window / 3 if span <= 4 * window else -1
        return not case.settled and span >= -window and time - at <= gap
