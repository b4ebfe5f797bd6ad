"""Priors, leaks and strengths from the unlabelled stream, by online EM.

Each settled case adds its expected counts, and each number is its count over its exposure, shrunk towards
what the fragment says. Exposure runs only in windows in which alarms began, so a quiet month makes nothing
timid.
"""

from bisect import bisect_left
from collections.abc import Iterable, Mapping
from math import inf

import msgspec
import numpy as np

from aitia.arrays import Bools, Floats
from aitia.fragments import kernels as k
from aitia.fragments import network as net
from aitia.fragments.world import WINDOW, World, starting_value
from aitia.incidents.cases import LASTING
from aitia.incidents.effects import count_effects

# What the written numbers are worth, in events or trials.
_FAULTS, _STRAYS = 5.0, 5.0
_DETECTIONS, _EFFECTS = 25.0, 60.0
_DEVICES = 3.0
_SPANS = 10.0  # the same for the durations of all types of alarm, against those of one
_HABIT = 6.0  # stray raises that it takes to tell one condition's leak from its kind's
_FITTED = 0.85  # the share of devices that have an alarm, once the feed is known to carry it
_ROUTINE = 100  # windows, in which more than one lasting stray of a type is no news
_MEMORY = 4000  # windows, after which old habits fade
WEAKEST = 0.005
_SUREST_DETECTION, _SUREST = 0.95, 0.995
_DURATIONS = (2.0, 60.0, LASTING)  # the upper ends of momentary, brief and short, in seconds
_MILDEST, _HARSHEST = 0.05, 5.0  # what a duration may do to a leak

_SEEN, _MISSED, _TESTED, _HAVE = range(4)
_CAUSED, _STRAY = range(2)


class Totals(msgspec.Struct):
    """What has been learnt of whole kinds, by name, so that it outlives a change of topology."""

    windows: int = 0
    exposure: float = 0  # the windows again, less what has faded
    covered: float = -inf
    counts: dict[str, list[float]] = {}  # by parameter: events or successes, and trials
    types: dict[str, list[float]] = {}  # by alarm type: its four tallies, then its durations


class Probabilities(msgspec.Struct, frozen=True):
    """One version of what feedback has taught. The empty one leaves all to the fragments and the stream."""

    # By parameter: its value, and how far, from 0 to 1, that overrides what the stream suggests.
    values: dict[str, tuple[float, float]] = {}
    lessons: tuple[str, ...] = ()  # the digests of those that it was built from


class Habit(msgspec.Struct, array_like=True):
    """What has been learnt of one alarm."""

    odds: float = 1.0  # for its reporter having it
    share: float = -1.0  # what it last added to its type's count of devices that have it
    strays: float = 0.0
    since: int = 0  # the window from which `strays` counts
    leak_scale: float = 1.0


class Learner:
    def __init__(self, world: World, totals: Totals, habits: Mapping[int, Habit]):
        self._world, network = world, world.network
        self._names = [str(parameter) for parameter in network.parameters]
        self._written = np.array([starting_value(parameter) for parameter in network.parameters])
        kinds = np.array([parameter.kind for parameter in network.parameters])
        self._rates, self._leaks, self._strengths = kinds == "rate", kinds == "leak", kinds == "strength"
        nodes = network.nodes[:-1]
        counted = np.isin(nodes[:, net.KIND], (net.FAULT, net.ALARM)) & (nodes[:, net.SHARING] != net.FOREIGN)
        self._sizes = np.bincount(nodes[counted, net.BASE], network.scales[counted], len(kinds))
        self._type_of = np.zeros(len(kinds), int)
        self._type_of[nodes[:, net.BASE]] = nodes[:, net.ALARM_TYPE]
        self._expected = np.array([alarm.expected for alarm in network.alarms.values()])
        targets = [parameter.entry.rpartition("-> ")[2].partition("(")[0] for parameter in network.parameters]
        detects = self._strengths & np.isin(targets, list(network.alarms))
        blocks = np.array(["-|" in parameter.entry for parameter in network.parameters])
        self.caps = np.maximum(np.where(detects, _SUREST_DETECTION, _SUREST), self._written)
        self._worth = np.where(detects | blocks, _DETECTIONS, _EFFECTS)
        self._windows, self._exposure, self._covered = totals.windows, totals.exposure, totals.covered
        self._counts = np.array([totals.counts.get(name, [0.0, 0.0]) for name in self._names])
        self._tallies = np.array([totals.types.get(name, [0.0] * 12) for name in network.alarms]).reshape(
            -1, 12
        )
        self._types, self._durations = self._tallies[:, :4], self._tallies[:, 4:].reshape(-1, 2, 4)
        self._ratios: list[list[float]] = []
        self.habits = dict(habits)
        self.changed: set[int] = set()
        for node, habit in habits.items():
            self._apply(node, habit)
        self.adopt(Probabilities())

    def totals(self) -> Totals:
        counts = {name: row for name, row in zip(self._names, self._counts.tolist(), strict=True) if any(row)}
        types = dict(zip(self._world.network.alarms, self._tallies.tolist(), strict=True))
        return Totals(self._windows, self._exposure, self._covered, counts, types)

    def saw(self, alarm: int) -> None:
        """The feed carries this type of alarm, so its silence starts to count."""
        kind = self._type(alarm)
        if not self._types.item(kind, _SEEN):
            self._types[kind, _SEEN] = 1
            self.update()

    def leak_ratio(self, alarm: int, duration: float) -> float:
        """How much likelier an alarm is to last so long with no cause than with one."""
        return self._ratios[self._type(alarm)][bisect_left(_DURATIONS, duration)]

    def often_strays(self, alarm: int) -> bool:
        """Whether alarms of this type keep being raised, and staying so, with no cause."""
        return self._routine(self._durations[self._type(alarm), _STRAY, -1])

    def is_noisy(self) -> bool:
        """The same for all types together."""
        return self._routine(self._durations[:, _STRAY, -1].sum())

    def has_strayed(self, alarm: int) -> bool:
        """Whether another alarm of this type has lately been raised with no cause, however briefly."""
        return self._routine(self._durations[self._type(alarm), _STRAY].sum())

    def count_case(
        self,
        start: float,
        faults: Mapping[int, float],
        strays: Mapping[int, float],
        durations: Mapping[int, float],
    ) -> None:
        """Each fault with its probability, and each alarm with that of having had no cause."""
        if start > self._covered:
            self._next_window(start)
        nodes = self._world.network.nodes
        for fault, probability in faults.items():
            if self._world.network.is_ours(fault):
                self._counts[nodes.item(fault, net.BASE), 0] += probability
        for alarm, probability in strays.items():
            if alarm in durations:
                kind, span = self._type(alarm), bisect_left(_DURATIONS, durations[alarm])
                self._durations[kind, _CAUSED, span] += 1 - probability
                self._durations[kind, _STRAY, span] += probability / max(self._leak_scale(alarm), 1)
            if probability > 0.01:
                self._count_stray(alarm, probability)

    def count_effects(self, fault: int, weight: float, nodes: Iterable[int]) -> None:
        """What a fault of this probability, now on in the world, did to these nodes."""
        world = self._world
        nodes = list(nodes)
        # A lone alarm may as well be a stray, and would teach that faults often spare what they should break.
        if sum([world.marks.item(node, k.RAISED) for node in nodes]) < 2:
            nodes = [node for node in nodes if world.kinds[node] >= net.ALARM]
        missed, alarms = count_effects(world, self._counts, weight, nodes)
        for alarm, chance, raised in alarms:
            if weight * chance > 0.15:
                self._count_availability(alarm, weight, chance, raised)
        if world.kinds[fault] == net.FAULT and world.network.is_ours(fault):
            self._counts[world.network.nodes.item(fault, net.BASE), 0] += missed

    def adopt(self, taught: Probabilities) -> None:
        self._taught = self._table(taught)
        self.update()

    def blended(self, taught: Probabilities) -> Floats:
        """The values, by parameter, that would be in force under a version."""
        return self._blend(self._table(taught))

    def update(self) -> None:
        events, trials = self._counts.T
        known, missed, tested, have = self._types.T
        rates = self._shrunk(self._rates & (events > 0.5), _FAULTS)
        carried = self._leaks & (known[self._type_of] > 0) if len(known) else self._leaks
        strengths = (self._worth * self._written + events) / (self._worth + trials)
        values = np.where(
            self._leaks, self._shrunk(carried, _STRAYS), np.where(self._rates, rates, self._written)
        )
        values = np.where(self._strengths, np.minimum(np.maximum(strengths, WEAKEST), self.caps), values)
        self.unaided: Floats = values  # by parameter: what the stream alone suggests
        self._world.numbers[k.VALUES, : len(values)] = self._blend(self._taught)
        fitted = np.minimum((_DEVICES * _FITTED + have) / (_DEVICES + tested), 0.99)
        self._world.numbers[k.PRESENCE, : len(known)] = np.where(known, fitted, self._expected / (1 + missed))
        pooled = self._durations.sum(axis=0) + 0.5
        spans = self._durations + _SPANS * pooled / pooled.sum(axis=1, keepdims=True)
        spans /= spans.sum(axis=2, keepdims=True)
        self._ratios = np.minimum(
            np.maximum(spans[:, _STRAY] / spans[:, _CAUSED], _MILDEST), _HARSHEST
        ).tolist()

    def _routine(self, strays: float) -> bool:
        return bool(strays > 1.5 + self._exposure / _ROUTINE)

    def _table(self, taught: Probabilities) -> Floats:
        """Rows of values and of trust, by parameter. What a fragment has since made certain stays so."""
        table = np.array([taught.values.get(name, (1.0, 0.0)) for name in self._names]).T
        table[1] *= self._rates | self._leaks | self._strengths
        return table

    def _blend(self, table: Floats) -> Floats:
        values: Floats = self.unaided * (table[0] / self.unaided) ** table[1]
        return values

    def _shrunk(self, guides: Bools, worth: float) -> Floats:
        """Rates by parameter. Kinds are frequent or rare together, so the `guides` set the pace.

        A guess is as likely to be too low by some factor as too high by it, so the prior is log-normal.
        """
        # The count for a blocking effect can be negative. It is no rate, but passes through here.
        events, exposure = np.maximum(self._counts[:, 0], 0), self._exposure * self._sizes
        pace = (1 + events @ guides) / (1 + (exposure * self._written) @ guides)
        usual = self._written * pace
        expected = usual * exposure
        # Newton's method, from the mode under a gamma prior.
        factors = (worth + events) / (worth + expected)
        for _ in range(2):
            slope = events - expected * factors - worth * np.log(factors)
            factors *= np.exp(slope / (expected * factors + worth))
        # A kind that stays away for long is absent, however busy the others are.
        shrunk: Floats = usual * np.where(guides, factors, (1 + events) / (1 + expected))
        return shrunk

    def _next_window(self, start: float) -> None:
        self._windows, self._covered = self._windows + 1, start + WINDOW
        kept = 1 - 1 / _MEMORY
        self._exposure = self._exposure * kept + 1
        self._counts *= kept
        self._durations *= kept

    def _count_stray(self, alarm: int, probability: float) -> None:
        habit, parameter = self._habit(alarm), self._world.network.nodes.item(alarm, net.BASE)
        # A chronic condition raises its own leak, and leaves that of its kind nearly alone.
        self._counts[parameter, 0] += probability / habit.leak_scale
        if self._windows - habit.since > _MEMORY:
            habit.strays, habit.since = habit.strays / 2, self._windows - _MEMORY // 2
        habit.strays += probability
        usual = self._world.values[parameter] * self._world.network.scales.item(alarm)
        usual *= self._windows - habit.since
        surplus = max(habit.strays - 1 - usual - usual**0.5, 0)
        habit.leak_scale = 1 + surplus * min(surplus / _HABIT, 1) / (usual + 1 / (1 + surplus))
        self._apply(alarm, habit)

    def _count_availability(self, alarm: int, weight: float, chance: float, raised: bool) -> None:
        channel, counts = self._world.network.nodes.item(alarm, net.CHANNEL), self._types[self._type(alarm)]
        if not counts[_SEEN]:
            counts[_MISSED] += weight * chance
            return
        habit = self._habit(channel)
        ratio = 1 / (1.01 - min(weight, 1)) if raised else 1 - weight * min(chance, 0.8)
        habit.odds = min(max(habit.odds * ratio, 1e-3), 1e4)
        self._apply(channel, habit)
        share = self._world.availability(channel)
        counts[_TESTED] += habit.share < 0
        counts[_HAVE] += share - max(habit.share, 0)
        habit.share = share

    def _type(self, alarm: int) -> int:
        return self._world.network.nodes.item(alarm, net.ALARM_TYPE)

    def _leak_scale(self, alarm: int) -> float:
        return self.habits[alarm].leak_scale if alarm in self.habits else 1.0

    def _habit(self, node: int) -> Habit:
        self.changed.add(node)
        return self.habits.get(node) or self.habits.setdefault(node, Habit())

    def _apply(self, node: int, habit: Habit) -> None:
        reals = self._world.reals
        reals[node, k.SCALE] = self._world.network.scales.item(node) * habit.leak_scale
        # What the inventory declares is beyond these bounds, and stays.
        if 1e-6 < reals.item(node, k.ODDS) < 1e6:
            reals[node, k.ODDS] = habit.odds
