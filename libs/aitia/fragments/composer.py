"""Joining the instances of fragments into one network. Nodes with equal name and arguments are one node.

Where several parties each compose their own facts, a fault or state whose arguments are all shared is a
boundary node. Its private causes reach it through one node per party, such as `Unlit@west(link)`, so that
each party can stand in for the others' causes without knowing them.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, partial
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise, repeat

import numpy as np

from aitia.arrays import Ints
from aitia.errors import InputError
from aitia.fragments import network as net
from aitia.fragments import schema
from aitia.fragments.library import Library, built_in_properties
from aitia.fragments.matcher import Bindings, Facts, Row, match
from aitia.fragments.network import Key, Network, Parameter
from aitia.fragments.schema import Fragment

_CERTAIN = Parameter("boundary", "a party's cause -> the shared state", "fixed", 1.0)
_ASSUMED = Parameter("boundary", net.NEIGHBOUR_FAULT, "rate", 0.1)
_UNLIKE_OURS = 1e-4  # the share of that rate for a cause of a sort that this party does not have


def compose(
    library: Library, facts: Facts, shared: Mapping[str, Sequence[str]] | None = None, party: str = ""
) -> Network:
    """`shared` gives the parties to each thing that `party` shares, its owner first."""
    composer = _Composer(library, facts)
    matched = {}
    for name, fragment in library.fragments.items():
        with library.blame(name):
            for kind in fragment.variables.values():
                facts.check_class(kind)
            for text in (*fragment.where, *fragment.optional):
                facts.check_property(schema.pattern(text).predicate, built_in_properties())
            matched[name] = match(fragment, facts)
            composer.declare(name, fragment, matched[name])
    for name, fragment in library.fragments.items():
        composer.connect(name, fragment, matched.pop(name))
    return composer.finish(shared or {}, party)


class _Composer:
    def __init__(self, library: Library, facts: Facts):
        self._library, self._facts = library, facts
        self._index: dict[Key, int] = {}
        self._kinds: list[int] = []
        self._bases: dict[int, int] = {}
        self._scales: dict[int, float] = {}
        self._channels: dict[int, int] = {}
        self._parameters = [_CERTAIN, _ASSUMED]
        self._alarms: dict[str, schema.Alarm] = {}
        self._actions = {1: "Ask the team that runs the far side"}
        self._edges = [np.empty((0, 4), np.int32)]  # source, parameter, role, target
        self._paths: dict[int, set[tuple[int, int]]] = defaultdict(set)  # node: (blocker, far node)
        self._roots: set[int] = set()

    def declare(self, name: str, fragment: Fragment, bindings: Bindings) -> None:
        for text, fault in fragment.faults.items():
            node = schema.term(text)
            parameter = self._parameter(Parameter(name, str(node), "rate", fault.rate))
            self._actions[parameter] = fault.action
            rows = bindings.project(node.arguments)
            instances = self._define(node.name, rows, net.FAULT, parameter)
            for predicate, rate in fault.rate_per.items():
                for instance, row in zip(instances, rows, strict=True):
                    # Short runs fail at their ends, so a length can only add to the plain rate.
                    if units := self._facts.number(row[0], predicate):
                        self._scales[instance] = max(1.0, units * rate / fault.rate)
        for text, alarm in fragment.alarms.items():
            node = schema.term(text)
            parameter = self._parameter(Parameter(name, str(node), "leak", alarm.leak))
            self._alarms.setdefault(node.name, alarm)
            rows = bindings.project([*node.arguments, alarm.reporter or node.arguments[0]])
            instances = self._define(node.name, [row[:1] for row in rows], net.ALARM, parameter)
            channels = self._nodes([(node.name, row[1]) for row in rows], net.VAGUE_ALARM)
            self._channels.update(zip(instances, channels, strict=True))
            for channel, parts in Counter(channels).items():
                self._channels[channel] = channel
                if self._kinds[channel] == net.VAGUE_ALARM:
                    self._bases.setdefault(channel, parameter)
                    self._scales[channel] = self._scales.get(channel, 0) + parts

    def connect(self, name: str, fragment: Fragment, bindings: Bindings) -> None:
        column = cache(partial(self._instances, bindings))
        for text, strength in fragment.effects.items():
            source, target, blocks = schema.effect(text)
            entry = f"{source} {'-|' if blocks else '->'} {target}"
            parameter = self._parameter(
                Parameter(name, entry, "fixed" if strength == 1 else "strength", strength)
            )
            role = net.BLOCKING if blocks else net.LIKELY if strength >= 0.5 else net.UNLIKELY
            sources, targets = column(source), column(target)
            pairs = np.unique((sources << 32 | targets)[(sources >= 0) & (targets >= 0)])
            edges = np.empty((len(pairs), 4), np.int32)
            edges[:, 0], edges[:, 1], edges[:, 2], edges[:, 3] = (
                pairs >> 32,
                parameter,
                role,
                pairs & 0xFFFFFFFF,
            )
            self._edges.append(edges)
        for text, blocker in fragment.paths.items():
            ends = (column(term).tolist() for term in (*schema.path(text), schema.term(blocker)))
            for one, other, block in zip(*ends, strict=True):
                if one != other and min(one, other, block) >= 0:
                    self._paths[one].add((block, other))
                    self._paths[other].add((block, one))
        for text in fragment.roots:
            self._roots.update({*column(schema.term(text)).tolist()} - {-1})

    def finish(self, shared: Mapping[str, Sequence[str]], party: str) -> Network:
        edges = np.concatenate(self._edges)
        rooted, *islands = self._regions()
        paths = self._path_edges([*rooted, *chain(*islands)])
        edges = np.concatenate([edges, self._vague_edges(edges), paths])
        owners: dict[int, str] = {}
        if shared:
            edges = self._split_boundary(edges, shared, party, owners)
        edges = edges[np.argsort(edges[:, 3], kind="stable")]
        keys, count = list(self._index), len(self._index)
        self._refuse_cycles(edges, keys)
        by_source = edges[np.argsort(edges[:, 0], kind="stable")]
        nodes = np.zeros((count + 1, 8), np.int32)
        nodes[:count, net.KIND] = self._kinds
        nodes[:, net.FIRST_EDGE] = np.searchsorted(edges[:, 3], np.arange(count + 1))
        nodes[:, net.FIRST_CHILD] = np.searchsorted(by_source[:, 0], np.arange(count + 1))
        types = {name: number for number, name in enumerate(self._alarms)}
        for column, values in (
            (net.BASE, self._bases),
            (net.CHANNEL, self._channels),
            (net.ALARM_TYPE, {node: types[keys[node][0]] for node in self._channels}),
            (
                net.SHARING,
                {node: net.OWNED if owner == party else net.FOREIGN for node, owner in owners.items()},
            ),
            (net.NEEDED, dict.fromkeys(self._roots, 1) | self._quorums(nodes, keys)),
        ):
            nodes[list(values), column] = list(values.values())
        scales = np.ones(count)
        scales[list(self._scales)] = list(self._scales.values())
        arrays = nodes, edges[:, :3].copy(), by_source[:, 3].copy(), scales
        tables = self._parameters, self._alarms, self._actions, owners
        return Network(self._library, keys, self._index, *arrays, *tables, [*map(np.array, islands)])

    def _parameter(self, parameter: Parameter) -> int:
        self._parameters.append(parameter)
        return len(self._parameters) - 1

    def _nodes(self, keys: Iterable[Key], kind: int) -> list[int]:
        index = self._index
        nodes = [index.setdefault(key, len(index)) for key in keys]
        self._kinds += [kind] * (len(index) - len(self._kinds))
        return nodes

    def _define(self, name: str, rows: list[Row], kind: int, parameter: int) -> list[int]:
        known = len(self._index)
        nodes = self._nodes([(name, *row) for row in rows], kind)
        for node, row in zip(nodes, rows, strict=True):
            if node < known and self._kinds[node] == net.VAGUE_ALARM:
                self._kinds[node], self._scales[node] = kind, 1
            elif node < known:
                rival = self._parameters[self._bases[node]]
                if rival.written != self._parameters[parameter].written:
                    raise InputError(
                        f"{name} on {row[0]} has another {rival.kind} in fragment {rival.fragment!r}"
                    )
                continue
            self._bases[node] = parameter
        return nodes

    def _instances(self, bindings: Bindings, term: schema.Term) -> Ints:
        """The node for each binding. A state exists by being named; what is unbound or undeclared is -1."""
        keys = list(zip(repeat(term.name), *map(bindings.column, term.arguments)))
        if state := self._library.states.get(term.name):
            kind = (
                net.CONNECTIVITY if state.connectivity else net.QUORUM if state.survives_with else net.STATE
            )
            bound = [key for key in keys if "" not in key]
            nodes = self._nodes(bound, kind)
            if len(bound) == len(keys):
                return np.array(nodes, np.int64)
        return np.fromiter(map(self._index.get, keys, repeat(-1)), np.int64, len(keys))

    def _vague_edges(self, edges: net.Table) -> net.Table:
        """An alarm that names no part has the causes of every part, and what blocks them all."""
        kinds, channels = np.array(self._kinds, np.int32), np.arange(len(self._kinds))
        channels[list(self._channels)] = list(self._channels.values())
        copies = edges[kinds[channels[edges[:, 3]]] == net.VAGUE_ALARM]
        copies[:, 3] = channels[copies[:, 3]]
        pairs = copies[:, 0].astype(np.int64) * len(kinds) + copies[:, 3]
        _, first, repeats = np.unique(pairs, return_index=True, return_counts=True)
        parts = np.bincount(channels, minlength=len(kinds))[copies[first, 3]] - 1
        kept: net.Table = copies[first[(copies[first, 2] != net.BLOCKING) | (repeats >= parts)]]
        return kept

    def _regions(self) -> list[list[int]]:
        """The nodes that the roots reach, nearest first; then each island, from its best connected node."""
        seen = set(self._roots)

        def walk(reached: list[int]) -> list[int]:
            seen.update(reached)
            for node in reached:
                fresh = dict.fromkeys(other for _, other in sorted(self._paths[node]) if other not in seen)
                seen.update(fresh)
                reached += fresh
            return reached

        rooted = walk(sorted(self._roots))
        hubs = sorted(self._paths, key=lambda node: (-len(self._paths[node]), node))
        return [rooted, *(walk([hub]) for hub in hubs if hub not in seen)]

    def _path_edges(self, reached: Sequence[int]) -> net.Table:
        """Each node's paths, first those to the nodes that were `reached` first."""
        rank = {node: position for position, node in enumerate(reached)}
        rows = [
            (blocker, other, net.PATH, node)
            for node in reached
            for blocker, other in sorted(self._paths[node], key=lambda path: (rank[path[1]], path[0]))
        ]
        return np.array(rows, np.int32).reshape(-1, 4)

    def _split_boundary(
        self, edges: net.Table, shared: Mapping[str, Sequence[str]], party: str, owners: dict[int, str]
    ) -> net.Table:
        keys = list(self._index)
        for node, key in enumerate(keys):
            if key[1] in shared and self._kinds[node] <= net.STATE and all(x in shared for x in key[2:]):
                owners[node] = shared[key[1]][0]
        boundary = np.zeros(len(keys), bool)
        boundary[list(owners)] = True
        inward = boundary[edges[:, 3]] & ~boundary[edges[:, 0]]
        causes = np.bincount(edges[:, 3], minlength=len(keys))
        strong = np.bincount(edges[inward & (edges[:, 2] == net.LIKELY), 3], minlength=len(keys))
        ours, joins = np.arange(len(keys)), []
        for node in [node for node in owners if self._kinds[node] == net.STATE]:
            name, *arguments = keys[node]
            for other in shared[arguments[0]]:
                (part,) = self._nodes(
                    [(f"{name}@{other}", *arguments)], net.STATE if other == party else net.FAULT
                )
                owners[part] = other
                joins.append((part, 0, net.LIKELY, node))
                if other == party:
                    ours[node] = part
                else:
                    usual = strong[node] or (other == owners[node] and not causes[node])
                    self._bases[part], self._scales[part] = 1, 1 if usual else _UNLIKE_OURS
        edges[inward, 3] = ours[edges[inward, 3]]
        return np.concatenate([edges, np.array(joins, np.int32).reshape(-1, 4)])

    def _quorums(self, nodes: net.Table, keys: list[Key]) -> dict[int, int]:
        needed = {}
        for node in np.flatnonzero(nodes[:, net.KIND] == net.QUORUM).tolist():
            rule = self._library.states[keys[node][0]].survives_with
            survivors = int(rule) if rule.isdecimal() else int(self._facts.number(keys[node][1], rule) or 1)
            needed[node] = max(
                1, nodes[node + 1, net.FIRST_EDGE] - nodes[node, net.FIRST_EDGE] - survivors + 1
            )
        return needed

    def _refuse_cycles(self, edges: net.Table, keys: list[Key]) -> None:
        """Peel off edges whose source has no cause left. All of a connectivity gate counts as one node."""
        merged = np.arange(len(keys))
        gates: dict[str, int] = {}
        for node in self._paths:
            merged[node] = gates.setdefault(keys[node][0], node)
        while len(edges):
            caused = np.zeros(len(keys), bool)
            caused[merged[edges[:, 3]]] = True
            left = edges[caused[merged[edges[:, 0]]]]
            if len(left) == len(edges):
                break
            edges = left
        causes: dict[int, dict[int, str]] = defaultdict(dict)
        for source, parameter, role, target in edges.tolist():
            home = (
                self._library.home(keys[target][0])
                if role == net.PATH
                else self._parameters[parameter].fragment
            )
            causes[int(merged[target])][int(merged[source])] = home
        try:
            TopologicalSorter(causes).prepare()
        except CycleError as error:
            ring = error.args[1]
            fragments = sorted({repr(causes[b][a]) for a, b in pairwise(ring)})
            steps = " -> ".join(f"{keys[node][0]}({', '.join(keys[node][1:])})" for node in ring)
            raise InputError(f"the fragments {', '.join(fragments)} make a cycle: {steps}") from None
