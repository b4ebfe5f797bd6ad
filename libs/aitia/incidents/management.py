"""Whether devices with no collector marked report in band after all, and roughly to where.

They start out of band: every node of their island of the connectivity gate is a root. Each case is also
solved with a single root, and the two weights are the evidence. Nothing tells apart the places that no fault
has yet separated, so the root only moves when it finds itself behind a break.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache

import msgspec

from aitia.fragments import kernels as k
from aitia.fragments import network as net
from aitia.fragments.search import solve
from aitia.fragments.world import World
from aitia.incidents.cases import STORM

# All in nats.
_PRIOR = -1.0
_CHANCE = 4.0  # what one root may gain just by offering more suspects; sparing a whole fault gains more
_TELLING = 8.0  # the most that one case adds to the odds
_HINT = 0.4  # the most, out of band, for devices that may just have died together; three such cases tell
_SURE = 20.0  # the longest odds, so that a network can change
_SIDES = 3  # of a break, in which a root is tried
_CROWD = 3  # adjoining devices, whose loss is no such coincidence


class Belief(msgspec.Struct, array_like=True):
    root: net.Key
    odds: float = _PRIOR  # the log of those for in band, by the settled cases
    in_band: bool = False  # as the last case had it


class Management:
    def __init__(self, world: World):
        self._world, self._network = world, world.network
        self._island_of = {node: at for at, island in enumerate(self._network.islands) for node in island}
        self._gates = lru_cache(2**17)(self._gates_above)
        self._moved: set[int] = set()
        self.beliefs: dict[int, Belief] = {}  # by island
        self.changed = False

    @cached_property
    def _trial(self) -> World:
        """No fault stands in it, so its roots can change at no cost."""
        return self._world.twin()

    def restore(self, beliefs: Iterable[Belief]) -> None:
        for belief in beliefs:
            if (island := self._island_of.get(self._network.index.get(belief.root, -1))) is not None:
                self.beliefs[island] = belief
                self._moved.add(island)

    @property
    def moved(self) -> bool:
        return bool(self._moved)

    def apply(self) -> None:
        """Put what has `moved` in force. No fault may stand in the world."""
        for island in self._moved:
            belief = self.beliefs[island]
            self._root(self._world, island, self._network.index[belief.root] if belief.in_band else None)
        self._moved.clear()
        self._world.suspects.cache_clear()

    def questions(self, goals: Iterable[int], settled: bool) -> dict[int, list[int]]:
        """By island of which these alarms could change the belief, those that bear on it."""
        alarms: dict[int, list[int]] = {}
        for goal in goals if self._island_of else ():
            for island in {self._island_of[gate] for gate in self._gates(goal)}:
                alarms.setdefault(island, []).append(goal)
        return {
            island: found
            for island, found in alarms.items()
            if len(self._lost(island, found)) > 1 or (settled and self._belief(island).odds > -_SURE)
        }

    def weigh(self, questions: Mapping[int, list[int]], raised: Sequence[int], settled: bool) -> None:
        """Inside a scene. Only a `settled` case speaks against in band: in others, alarms may yet come."""
        self._trial.marks[raised, k.RAISED] = 1
        try:
            for island, goals in questions.items():
                self._judge(island, goals, settled)
        finally:
            self._trial.marks[raised, k.RAISED] = 0

    def _judge(self, island: int, goals: list[int], settled: bool) -> None:
        old, lost = self._belief(island), self._lost(island, goals)
        largest: list[int] = max(self._parts(lost), key=len, default=[])
        if len(goals) > STORM and lost:
            goals = self._around(largest, goals)
        root = self._network.index[old.root]
        places = self._places(island, root, lost) if len(lost) > 1 or root in lost else []
        weights = {place: self._weight(island, place, goals) for place in places or [root]}
        best = max(weights, key=lambda node: weights[node] + _CHANCE * (node == root))
        gain = weights[best] - self._weight(island, None, goals)
        gain = min(gain, max(gain - _CHANCE, 0))
        if len(largest) < _CROWD and not old.in_band:
            gain = min(gain, _HINT)
        new = Belief(self._network.keys[best], old.odds, old.odds + gain > 0 or (old.in_band and not settled))
        # A poller that fails loses every device, in band or out of it.
        if settled and len(lost) < len(self._network.islands[island]):
            new.odds = _within(old.odds + _within(gain, _TELLING), _SURE)
        if new.in_band != old.in_band or (new.in_band and best != root):
            self._moved.add(island)
        self.beliefs[island] = new
        self.changed |= new != old

    def _belief(self, island: int) -> Belief:
        return self.beliefs.get(island) or Belief(self._network.keys[self._network.islands[island][0]])

    def _weight(self, island: int, root: int | None, goals: Sequence[int]) -> float:
        self._root(self._trial, island, root)
        return solve(self._trial, goals).log_weight

    def _root(self, world: World, island: int, root: int | None) -> None:
        world.marks[self._network.islands[island], k.ROOT] = root is None
        if root is not None:
            world.marks[root, k.ROOT] = 1

    def _places(self, island: int, root: int, lost: Sequence[int]) -> list[int]:
        """In each part that still answers and could hold the root: the root, or the best connected node.

        A root in a small part would cut off the large ones, which is dear to weigh and plainly not so.
        """
        answering = set(self._network.islands[island].tolist()).difference(lost)
        parts = sorted(self._parts(answering), key=len, reverse=True)[:_SIDES]
        parts[1:] = [part for part in parts[1:] if len(answering) - len(part) <= len(lost)]
        return [max(part, key=lambda node: (node == root, len(self._world.parents(node)))) for part in parts]

    def _parts(self, nodes: Iterable[int]) -> list[list[int]]:
        """The groups that paths join."""
        left, parts = dict.fromkeys(sorted(nodes, reverse=True)), []
        while left:
            parts.append(part := [left.popitem()[0]])
            for node in part:
                for _, far, _ in self._world.parents(node):
                    if far in left:
                        del left[far]
                        part.append(far)
        return parts

    def _around(self, region: Iterable[int], goals: Iterable[int]) -> list[int]:
        """The alarms with a suspect that could cut some of a region off."""
        suspects = {fault for node in region for fault in self._trial.suspects(node)}
        return [goal for goal in goals if not suspects.isdisjoint(self._trial.suspects(goal))]

    def _lost(self, island: int, goals: Iterable[int]) -> list[int]:
        """The nodes whose being cut off would explain an alarm."""
        causes = {gate for goal in goals for gate, raises in self._gates(goal).items() if raises}
        return [gate for gate in causes if self._island_of[gate] == island]

    def _gates_above(self, node: int) -> dict[int, bool]:
        """The islands' nodes that bear on a node, each with whether it leads to it rather than blocks it."""
        if self._world.kinds[node] == net.CONNECTIVITY:
            return {node: True} if node in self._island_of else {}
        found: dict[int, bool] = {}
        for source, _, role in self._world.parents(node):
            for gate, raises in self._gates(source).items():
                found[gate] = found.get(gate) or (raises and role != net.BLOCKING)
        return found


def _within(value: float, bound: float) -> float:
    return max(-bound, min(value, bound))
