"""Operators' verdicts on incidents, and the versions of the fragments' probabilities that they teach.

Nothing here stores anything. Each domain's agent does the following for its own part of an incident.

1. When a verdict comes, however long after the incident, make a lesson from the stored `Incident`, with its
   `alarms`. `nearby` are the agent's other stored incidents; those of other times are ignored.

       lesson = lesson_of(correlator, incident, CONFIRMED, nearby)                     # it was right
       lesson = lesson_of(correlator, incident, ("card_failure", "par1:lc0"), nearby)  # it was this instead
       lesson = lesson_of(correlator, incident, NO_FAULT, nearby)
       lesson = lesson_of(correlator, incident, ELSEWHERE, nearby)   # it was a fault inside another domain

   A cause or resource that this domain lacks is an `InputError`, and `knows` tells beforehand. Give a
   correction to the domains that know it and `ELSEWHERE` to the other parts, so that none hears of another's
   resources. Keep one lesson under each `lesson.incident`: a repeat is equal to it, and a changed verdict
   replaces it. `Lesson` and `Probabilities` go to and from bytes by `msgspec.json` or `msgspec.msgpack`.

2. Build a candidate from all the lessons, and check it against the version that serves.

       tutor = Tutor(correlator)                   # a snapshot; only this needs the correlator to be idle
       proposal = tutor.propose(lessons, serving)  # slow; `serving` is `Probabilities()` at first
       if proposal.passed: ...                     # store `proposal.candidate` as the next version

   `propose` is made of `tutor.fit(lessons)` and `tutor.score(probabilities, lessons)`.

3. Put a version in force, and again in every correlator that is built later, since no checkpoint holds it.

       correlator.adopt(probabilities)             # an earlier version, or `Probabilities()`, rolls back

Priors and leaks are fitted to make the verdicts likely given the alarms, so operators who only judge the
large incidents do not make large faults seem common. Strengths are counted from what the true cause raised.
"""

import hashlib
import math
from collections.abc import Iterable, Sequence
from copy import copy
from typing import NamedTuple

import msgspec
import numpy as np

from aitia.arrays import Floats
from aitia.errors import InputError
from aitia.fragments import kernels as k
from aitia.fragments import network as net
from aitia.fragments.search import Solution, solve
from aitia.fragments.world import WINDOW, World
from aitia.incidents.cases import LASTING
from aitia.incidents.correlator import Correlator
from aitia.incidents.effects import count_effects
from aitia.incidents.learning import WEAKEST, Probabilities
from aitia.incidents.records import UNEXPLAINED, Incident
from aitia.topology.resources import label_of

__all__ = [
    "CONFIRMED",
    "ELSEWHERE",
    "NO_FAULT",
    "Lesson",
    "Probabilities",
    "Proposal",
    "Score",
    "Tutor",
    "knows",
    "lesson_of",
]

Label = tuple[str, str]  # a cause and its resource

CONFIRMED: Label = ("confirmed", "")
NO_FAULT: Label = (UNEXPLAINED, "")
ELSEWHERE: Label = (net.NEIGHBOUR_FAULT, "")
MAX_LESSONS = 500  # the newest count

_MAX_ALARMS = 400  # of nearby incidents, in one lesson
_PASSES = 6
_EVENTS, _TRIALS = 0.5, 6.0  # what the stream's own estimates are worth against verdicts
_MOST_TRUST = 0.9  # the stream keeps a say, since networks change
_FIRM = 30.0  # nats
_LEAST = 1e-3  # so that one mistaken verdict cannot decide a score
_TOLERANCE = 0.02  # nats a lesson


class Sighting(msgspec.Struct, frozen=True, array_like=True, order=True):
    resource: str
    type: str
    device: str
    seconds: float  # for which its incident stood after it


class Lesson(msgspec.Struct, frozen=True):
    """It holds names and no probabilities, so it outlives restarts, versions and changes of topology."""

    incident: str
    start: float
    truth: Label  # a cause and a resource's id, or `NO_FAULT`, or `ELSEWHERE`
    refuted: Label | None  # the cause that was given, if it was wrong
    alarms: tuple[Sighting, ...]
    others: tuple[Sighting, ...] = ()  # raised at the time, in other incidents, with a suspect in common
    source: str = ""  # the boundary variable by which the domains agreed that it arrived

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode((self.incident, self.truth))).hexdigest()[:12]


class Score(NamedTuple):
    lessons: int = 0  # those that could be judged
    right: int = 0  # those whose verdict was given better than even odds
    surprise: float = 0.0  # minus the log of each verdict's probability, summed


class Proposal(NamedTuple):
    candidate: Probabilities
    score: Score  # on lessons that were held out
    serving: Score  # on the same lessons
    passed: bool


def knows(correlator: Correlator, cause: str, resource: str) -> bool:
    """Whether this domain has such a fault. The resource goes by its name or its id."""
    return _resolved(correlator.reasoner.network, cause, resource) is not None


def lesson_of(
    correlator: Correlator, incident: Incident, verdict: Label, nearby: Iterable[Incident] = ()
) -> Lesson:
    reasoner, first = correlator.reasoner, incident.causes[0]
    given = {UNEXPLAINED: NO_FAULT, net.NEIGHBOUR_FAULT: ELSEWHERE}.get(
        first.cause, (first.cause, first.resource_id)
    )
    truth = given if verdict == CONFIRMED else verdict
    if verdict not in (CONFIRMED, NO_FAULT, ELSEWHERE):
        if (known := _resolved(reasoner.network, *verdict)) is None:
            cause, resource = (text[:100] for text in verdict)
            if reasoner.network.library.kinds.get(cause) != "fault":
                raise InputError(f"no fragment has a cause called {cause!r}")
            raise InputError(f"the topology has no {resource!r} that {cause} could strike")
        truth = known

    def suspects(alarm: Sighting) -> Iterable[int]:
        node = reasoner.alarm(alarm.resource, alarm.type, alarm.device)
        return reasoner.world.suspects(node) if node >= 0 else ()

    alarms = _sightings([incident])
    pool = {fault for alarm in alarms for fault in suspects(alarm)}
    meanwhile = (
        other
        for other in nearby
        if other.id != incident.id
        and other.start - WINDOW <= incident.start <= max(other.end or math.inf, other.start + WINDOW)
    )
    others = [alarm for alarm in _sightings(meanwhile) if not pool.isdisjoint(suspects(alarm))]
    refuted = None if given in (truth, NO_FAULT) else given
    sightings = tuple(alarms), tuple(others[:_MAX_ALARMS])
    return Lesson(incident.id, incident.start, truth, refuted, *sightings, incident.source)


def _sightings(incidents: Iterable[Incident]) -> list[Sighting]:
    return sorted(
        {
            Sighting(a.resource, a.type, a.device, min(max((i.end or math.inf) - a.since, 0), 2 * LASTING))
            for i in incidents
            for a in i.alarms
        }
    )


def _resolved(network: net.Network, cause: str, resource: str) -> Label | None:
    if network.library.kinds.get(cause) != "fault":
        return None
    places = (key[1] for key in network.keys if key[0] == cause)
    return next(((cause, place) for place in places if resource in (place, label_of(place))), None)


class _Exercise(NamedTuple):
    """A lesson in terms of one network's nodes."""

    ratios: dict[int, float]  # by raised alarm: what its duration does to its leak
    own: list[int]  # the incident's alarms
    truths: list[int]  # one of these faults held, if there is any
    refuted: list[int]  # none of these did


class Tutor:
    """It has a world of its own, so the correlator may go on meanwhile. Calls must not overlap."""

    def __init__(self, correlator: Correlator):
        self._reasoner, self._learner = correlator.reasoner, copy(correlator.learner)
        self._network, live = self._reasoner.network, self._reasoner.world
        self._world = world = World(self._network)
        world.reals[:, [k.SCALE, k.ODDS]] = live.reals[:, [k.SCALE, k.ODDS]]
        world.marks[:, k.ROOT] = live.marks[:, k.ROOT]
        world.numbers[k.PRESENCE] = live.numbers[k.PRESENCE]
        self._names = [str(parameter) for parameter in self._network.parameters]
        self._strengths = np.array([parameter.kind == "strength" for parameter in self._network.parameters])

    def propose(self, lessons: Iterable[Lesson], serving: Probabilities) -> Proposal:
        """A candidate from all the lessons, and whether it should take the place of `serving`.

        Only lessons that `serving` was not built from can judge fairly. Each half of those is held out in
        turn. The candidate passes unless it does worse on them, or there is nothing new.
        """
        kept, seen = _newest(lessons), set(serving.lessons)
        fresh = [lesson for lesson in kept if lesson.digest not in seen]
        halves = [
            self.score(self.fit(set(kept).difference(half)), half)
            for half in (fresh[::2], fresh[1::2])
            if half
        ]
        new, old = Score(*map(sum, zip(*halves, strict=True))), self.score(serving, fresh)
        candidate = self.fit(kept)
        passed = (
            candidate.lessons != serving.lessons and new.surprise <= old.surprise + _TOLERANCE * old.lessons
        )
        return Proposal(candidate, new, old, passed)

    def fit(self, lessons: Iterable[Lesson]) -> Probabilities:
        kept = _newest(lessons)
        exercises, start = self._exercises(kept), self._learner.unaided
        values, evidence = start.copy(), np.zeros(len(start))
        for _ in range(_PASSES):
            self._world.numbers[k.VALUES, : len(values)] = values
            expected, found, effects = np.zeros(len(start)), np.zeros(len(start)), np.zeros((len(start), 2))
            for exercise in exercises:
                self._count(exercise, expected, found, effects)
            # Each rate moves until it is expected as often as it was found, less a pull back to its start.
            rates = np.minimum(values * (_EVENTS + found) / (_EVENTS * values / start + expected), k.MAX_BASE)
            strengths = (_TRIALS * start + effects[:, 0]) / (_TRIALS + effects[:, 1])
            values = np.where(self._strengths, np.clip(strengths, WEAKEST, self._learner.caps), rates)
            evidence = np.maximum(
                evidence, np.where(self._strengths, effects[:, 1], np.maximum(found, expected))
            )
            values = np.where(evidence > 0, values, start)
        trust = _MOST_TRUST * evidence / (evidence + _EVENTS)
        taught = zip(self._names, values.tolist(), trust.tolist(), strict=True)
        return Probabilities(
            {name: (value, share) for name, value, share in taught if share > _LEAST},
            tuple(lesson.digest for lesson in kept),
        )

    def score(self, probabilities: Probabilities, lessons: Iterable[Lesson]) -> Score:
        """How well a version foretells the verdicts from the alarms."""
        values = self._learner.blended(probabilities)
        self._world.numbers[k.VALUES, : len(values)] = values
        chances = []
        for exercise in self._exercises(lessons):
            marginals = self._solve(exercise, {}).marginals
            if exercise.truths:
                chances.append(min(sum(marginals.get(fault, 0) for fault in exercise.truths), 1))
            else:
                chances.append(1 - sum(marginals.get(fault, 0) for fault in exercise.refuted))
        surprise = -sum(math.log(max(chance, _LEAST)) for chance in chances)
        return Score(len(chances), sum(chance > 0.5 for chance in chances), surprise)

    def _exercises(self, lessons: Iterable[Lesson]) -> list[_Exercise]:
        """Without the lessons whose cause could have raised none of their alarms, as the topology now is."""
        exercises = []
        for lesson in lessons:
            own, others = self._ratios(lesson.alarms), self._ratios(lesson.others)
            suspects = sorted({fault for alarm in own for fault in self._world.suspects(alarm)})
            truths, refuted = self._named(suspects, lesson.truth), self._named(suspects, lesson.refuted)
            truths = [fault for fault in truths if self._network.name(fault) == lesson.source] or truths
            if lesson.truth == NO_FAULT and suspects:
                exercises.append(_Exercise(own, list(own), [], suspects))
            elif truths:
                exercises.append(_Exercise(others | own, list(own), truths, refuted))
        return exercises

    def _ratios(self, alarms: Iterable[Sighting]) -> dict[int, float]:
        nodes = ((self._reasoner.alarm(a.resource, a.type, a.device), a.seconds) for a in alarms)
        return {node: self._learner.leak_ratio(node, seconds) for node, seconds in nodes if node >= 0}

    def _named(self, faults: Iterable[int], label: Label | None) -> list[int]:
        keys, kinds = self._network.keys, self._network.library.kinds
        return [f for f in faults if label == (keys[f][:2] if keys[f][0] in kinds else ELSEWHERE)]

    def _solve(self, exercise: _Exercise, bonuses: dict[int, float]) -> Solution:
        with self._world.raising(exercise.ratios), self._world.favouring(bonuses):
            return solve(self._world, sorted(exercise.ratios))

    def _count(self, exercise: _Exercise, expected: Floats, found: Floats, effects: Floats) -> None:
        """Add the events by parameter: as the alarms alone suggest, and as they do with the verdict."""
        world = self._world
        self._events(exercise, self._solve(exercise, {}), expected)
        with world.raising(exercise.ratios):
            gains = world.weigh([(fault,) for fault in exercise.truths])[0]
        truth = [exercise.truths[int(np.argmax(gains))]] if gains else []
        told = self._solve(exercise, dict.fromkeys(exercise.refuted, -_FIRM) | dict.fromkeys(truth, _FIRM))
        self._events(exercise, told, found)
        rest = [fault for fault in told.chosen if fault not in truth]
        with (
            world.raising(exercise.ratios),
            world.wishing(world.plan(rest)[1]),
            world.wishing(world.plan(truth)[1]) as (_, touched),
        ):
            count_effects(world, effects, 1.0, filter(self._network.is_ours, touched))

    def _events(self, exercise: _Exercise, solution: Solution, events: Floats) -> None:
        nodes, marginals = self._network.nodes, solution.marginals
        for fault, probability in marginals.items():
            events[nodes.item(fault, net.BASE)] += probability
        for alarm in exercise.own:
            caused = sum(marginals.get(fault, 0) for fault in self._world.suspects(alarm))
            events[nodes.item(alarm, net.BASE)] += max(1 - caused, 0)


def _newest(lessons: Iterable[Lesson]) -> Sequence[Lesson]:
    """One for each incident, the last given."""
    latest = {lesson.incident: lesson for lesson in lessons}
    return sorted(latest.values(), key=lambda lesson: (lesson.start, lesson.incident))[-MAX_LESSONS:]
