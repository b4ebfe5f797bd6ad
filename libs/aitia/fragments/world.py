"""One assignment of a composed network, with the evidence and numbers by which it is judged."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from copy import copy
from functools import lru_cache, partial
from itertools import accumulate, chain
from typing import Any

import numpy as np

from aitia.arrays import Floats
from aitia.fragments import kernels as k
from aitia.fragments import network as net
from aitia.fragments.network import Network

WINDOW = 300.0  # the seconds that priors and leaks refer to
YEAR = 365.25 * 86_400
# Yearly rates spread over every window are too timid for the windows in which alarms arrive.
BUSY = 200.0
# An effect this weak does not tie an alarm to a fault.
FAINT = 0.15

Wishes = Mapping[int, int]


def starting_value(parameter: net.Parameter) -> float:
    if parameter.kind == "rate":
        return -math.expm1(-parameter.written * BUSY * WINDOW / YEAR)
    return parameter.written


class World:
    """It starts with no fault and with every alarm silent. One thread at a time may use it."""

    def __init__(self, network: Network):
        self.network = network
        count = len(network.keys)
        self.reals = np.zeros((count, 7))
        self.reals[:, k.SCALE], self.reals[:, k.ODDS], self.reals[:, k.OWN_SCALE] = network.scales, 1, 1
        self.reals[:, k.SINCE], self.reals[:, k.UNTIL] = math.inf, -math.inf
        self.marks = np.zeros((count, 8), np.int8)
        self.marks[:, k.ROOT] = network.nodes[:-1, net.NEEDED] > 0
        for island in network.islands:
            self.marks[island, k.ROOT] = 1
        self.numbers = np.zeros((4, max(len(network.parameters), 3)))
        self.numbers[k.VALUES, : len(network.parameters)] = [*map(starting_value, network.parameters)]
        self.numbers[k.PRESENCE], self.numbers[k.MATURITY] = 0.95, 1
        self._work = np.zeros((8, count + 1), np.int32)
        self._wished = 0
        structure = network.nodes, network.edges, network.children
        self._arrays = (*structure, self.reals, self.marks, self.numbers, self._work)
        # Views, since Python reads single cells from them much faster than from arrays.
        self.kinds: Any = network.nodes[:, net.KIND].data
        self.holds: Any = self.marks[:, k.NOW].data
        self.values: Any = self.numbers[k.VALUES].data
        self.parents = lru_cache(2**17)(self._parents)
        # `ever_suspects` holds wherever the islands have their roots, and `suspects` for the present ones.
        self.suspects = self.ever_suspects = lru_cache(2**17)(partial(self._suspects, True))
        if network.islands:
            self.suspects = lru_cache(2**17)(partial(self._suspects, False))
        self.fan_out: Any = np.diff(network.nodes[:, net.FIRST_CHILD]).data

    def twin(self) -> "World":
        """A world with its own faults, raised alarms and roots, which follows this one's other evidence."""
        twin = copy(self)
        twin.marks = np.zeros_like(self.marks)
        twin.marks[:, k.ROOT] = self.marks[:, k.ROOT]
        twin.suspects = self.ever_suspects
        twin.holds = twin.marks[:, k.NOW].data
        twin._arrays = (*self._arrays[:4], twin.marks, *self._arrays[5:])
        return twin

    def wish(self, wishes: Wishes) -> tuple[float, list[int]]:
        """Returns the log of the gain in probability, and the nodes whose value or parents changed."""
        if not wishes:
            return 0.0, []
        gain, count = k.wish(self._arrays, _array(wishes), _array(wishes.values()))
        return gain, self._work[k.CHANGES, :count].tolist()

    def wishes_on(self, nodes: Iterable[int]) -> dict[int, int]:
        return {node: self.marks.item(node, k.WISH) for node in nodes}

    @contextmanager
    def wishing(self, wishes: Wishes) -> Iterator[tuple[float, list[int]]]:
        before = self.wishes_on(wishes)
        try:
            yield self.wish(wishes)
        finally:
            self.wish(before)

    @contextmanager
    def raising(self, alarms: Mapping[int, float]) -> Iterator[None]:
        """Raise alarms, each with what else is known of this raise as a factor on its leak."""
        for alarm, ratio in alarms.items():
            self.marks[alarm, k.RAISED], self.reals[alarm, k.OWN_SCALE] = 1, ratio
        try:
            yield
        finally:
            for alarm in alarms:
                self.marks[alarm, k.RAISED], self.reals[alarm, k.OWN_SCALE] = 0, 1

    @contextmanager
    def favouring(self, bonuses: Mapping[int, float]) -> Iterator[None]:
        """Add the log-likelihood of outside evidence to some nodes."""
        if not bonuses:
            yield
            return
        column, nodes = self.reals[:, k.BONUS], list(bonuses)
        before = column[nodes]
        column[nodes] += list(bonuses.values())
        try:
            yield
        finally:
            column[nodes] = before

    def weigh(self, sets: Sequence[Sequence[int]], goals: Sequence[int] = ()) -> tuple[list[float], Floats]:
        """The log of the gain from adding each set of faults, and by set and goal the surprise left."""
        gains, surprises = np.empty(len(sets)), np.empty((len(sets), len(goals)))
        faults, bounds = _array(chain.from_iterable(sets)), _array(accumulate(map(len, sets), initial=0))
        self._wished = k.weigh(self._arrays, faults, bounds, gains, _array(goals), surprises)
        return gains.tolist(), surprises

    def plan(self, faults: Sequence[int]) -> tuple[float, dict[int, int]]:
        """The gain of a set of faults, and the wishes that make its likeliest world."""
        if not faults:
            return 0.0, {}
        (gain,), _ = self.weigh([faults])
        nodes, wishes = self._work[k.JOURNAL : k.WISHES + 1, : self._wished].tolist()
        return gain, dict(zip(nodes, wishes, strict=True))

    def bases(self, nodes: Sequence[int]) -> Floats:
        """The priors of faults, or the leaks of alarms."""
        at = _array(nodes)
        bases: Floats = self.numbers[k.VALUES, self.network.nodes[at, net.BASE]] * self.reals[at, k.SCALE]
        bases *= self.reals[at, k.OWN_SCALE]
        return np.minimum(bases, k.MAX_BASE, out=bases)

    def is_open(self, fault: int) -> bool:
        """Whether a search may add a fault: it does not hold, and is not for another party to decide."""
        given = self.numbers.item(k.FRAME, k.CLAMPED) and not self.network.is_ours(fault)
        return not (self.holds[fault] or given)

    def availability(self, alarm: int) -> float:
        """The chance that its reporter has this alarm at all."""
        nodes = self.network.nodes
        presence = self.numbers.item(k.PRESENCE, nodes.item(alarm, net.ALARM_TYPE))
        odds = presence * self.reals.item(nodes.item(alarm, net.CHANNEL), k.ODDS)
        return odds / (odds + 1 - presence)

    def observed(self, alarm: int) -> bool | None:
        """Raised, silent, or None where its silence says nothing."""
        if self.marks.item(alarm, k.RAISED):
            return True
        start, end = self.numbers.item(k.FRAME, k.START), self.numbers.item(k.FRAME, k.END)
        for node in (alarm, self.network.nodes.item(alarm, net.CHANNEL)):
            if self.reals.item(node, k.SINCE) <= end and self.reals.item(node, k.UNTIL) >= start:
                return None
        return None if self.kinds[alarm] == net.VAGUE_ALARM else False

    def origin(self, node: int, new: Mapping[int, object], known: dict[int, int]) -> int:
        """The root cause behind a node, or -1. Causes in `new` come first; `known` remembers answers."""
        if node in known:
            return known[node]
        if self.kinds[node] == net.CONNECTIVITY:
            return self._cutter(node, new, known)
        found = node if self.holds[node] else -1
        causes = [
            (origin in new, self.values[parameter], -origin)
            for source, parameter, role in self.parents(node)
            if self.holds[source]
            and role != net.BLOCKING
            and (origin := self.origin(source, new, known)) >= 0
        ]
        known[node] = found = -max(causes)[2] if causes else found
        return found

    def _cutter(self, node: int, new: Mapping[int, object], known: dict[int, int]) -> int:
        """The cause that blocks most of the ways from a region that is cut off to the rest."""
        region, seen = [node], {node}
        votes: dict[int, int] = {}
        for member in region:
            for blocker, far, _ in self.parents(member):
                if self.holds[far] and far not in seen:
                    seen.add(far)
                    region.append(far)
                elif self.holds[blocker] and not self.holds[far]:
                    origin = self.origin(blocker, new, known)
                    votes[origin] = votes.get(origin, 0) + 1
        found = max(votes, key=lambda origin: (origin in new, votes[origin], -origin), default=-1)
        known.update(dict.fromkeys(region, found))
        return found

    def _parents(self, node: int) -> list[list[int]]:
        """(source, parameter, role) for each edge."""
        nodes = self.network.nodes
        first, last = nodes.item(node, net.FIRST_EDGE), nodes.item(node + 1, net.FIRST_EDGE)
        rows: list[list[int]] = self.network.edges[first:last].tolist()
        return rows

    def _suspects(self, ever: bool, node: int) -> dict[int, bool]:
        """The faults that could lead to a node, each with whether it would more than faintly.

        Of a connectivity gate's paths only the node's own count: the rim of a region suggests its causes.
        """
        if not ever and self.kinds[node] == net.CONNECTIVITY and self.marks.item(node, k.ROOT):
            return {}
        found = {node: True} if self.kinds[node] == net.FAULT else {}
        above = self.ever_suspects if ever else self.suspects
        # Past the cache: a storm would fill it with lists that only the garbage collector reads again.
        for source, parameter, role in self._parents(node):
            if role != net.BLOCKING:
                clear = role == net.PATH or self.network.parameters[parameter].written >= FAINT
                for fault, clearly in above(source).items():
                    if not found.get(fault):
                        found[fault] = clear and clearly
        return found


def _array(values: Iterable[int]) -> Any:
    return np.fromiter(values, np.int64)
