"""RFC 8345 networks in JSON, with their layers.

Alarms name boxes, so a node is folded into the one node beneath it where it has that node's name or extends
it, as `R1-GRT` does `R1`. A link that then repeats the link beneath it is folded too. Every other link runs
`over` those beneath it, found by supporting links, or else termination points, or else nodes.
"""

import re
from collections import defaultdict
from typing import Any, NamedTuple

import msgspec

from aitia import documents
from aitia.errors import MAX_DEPTH, InputError, too_deep
from aitia.topology.inventory import Bundle, Device, End, Inventory, Link
from aitia.topology.model import Index, Namer, lowest_first

_NodeId = tuple[str, str]  # network, node
_PointId = tuple[str, str, str]  # network, node, termination point


class _Support(msgspec.Struct, rename="kebab"):
    network_ref: str
    node_ref: str = ""
    tp_ref: str = ""
    link_ref: str = ""


class _Point(msgspec.Struct, rename="kebab"):
    tp_id: str
    supporting_termination_point: list[_Support] = []


class _Node(msgspec.Struct, rename="kebab"):
    node_id: str
    termination_point: list[_Point] = []
    supporting_node: list[_Support] = []


class _Source(msgspec.Struct, rename="kebab"):
    source_node: str = ""
    source_tp: str = ""


class _Destination(msgspec.Struct, rename="kebab"):
    dest_node: str = ""
    dest_tp: str = ""


class _OneWay(msgspec.Struct, rename="kebab"):
    link_id: str
    source: _Source = msgspec.field(default_factory=_Source)
    destination: _Destination = msgspec.field(default_factory=_Destination)
    supporting_link: list[_Support] = []


class _Network(msgspec.Struct, rename="kebab"):
    network_id: str
    node: list[_Node] = []
    link: list[_OneWay] = []


class _Networks(msgspec.Struct):
    network: list[_Network] = []


class _Pair(NamedTuple):
    """Both directions of a link."""

    name: str
    a: _PointId
    b: _PointId
    supports: list[_Support]


def _plain(value: Any, depth: int = 0) -> Any:
    """Without the module prefixes of keys, which writers add or omit, and with numeric ids as text."""
    if depth > MAX_DEPTH:
        raise too_deep()
    if isinstance(value, dict):
        return {key.rpartition(":")[2]: _plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain(item, depth + 1) for item in value]
    return str(value) if isinstance(value, int) else value


def read(document: dict[str, Any], notes: list[str]) -> Inventory:
    plain = _plain(document)
    return _Layers(documents.convert(plain.get("networks", plain), _Networks).network, notes).inventory()


class _Layers:
    def __init__(self, networks: list[_Network], notes: list[str]):
        self.notes = notes
        self.nodes: dict[_NodeId, _Node] = {}
        for network in networks:
            for node in network.node:
                if self.nodes.setdefault((network.network_id, node.node_id), node) is not node:
                    raise InputError(f"duplicate node {node.node_id!r} in network {network.network_id!r}")
        self.under: dict[_PointId, list[_PointId]] = {
            (*key, point.tp_id): [
                (s.network_ref, s.node_ref, s.tp_ref) for s in point.supporting_termination_point
            ]
            for key, node in self.nodes.items()
            for point in node.termination_point
        }
        self.hosts = {key: self._hosts(key) for key in self.nodes}
        self.pairs: list[_Pair] = []
        self.pair_of: dict[tuple[str, str], int] = {}
        for network in networks:
            self._pair_up(network)
        self.pairs_on = Index((end, n) for n, pair in enumerate(self.pairs) for end in (pair.a, pair.b))
        self.pairs_between = Index((frozenset((p.a[:2], p.b[:2])), n) for n, p in enumerate(self.pairs))
        self.device: dict[_NodeId, str] = {}
        self.aliases: dict[str, dict[str, None]] = defaultdict(dict)
        self.ports: dict[str, dict[str, tuple[str, ...]]] = defaultdict(dict)
        self.junctions: set[str] = set()

    def inventory(self) -> Inventory:
        self._name_devices()
        lower = {number: self._beneath(pair) for number, pair in enumerate(self.pairs)}
        links: dict[str, Link] = {}
        bundles: dict[str, Bundle] = {}
        stands_for: dict[int, tuple[str, ...]] = {}
        namer = Namer()
        for number in lowest_first(lower, "links support", lambda number: self.pairs[number].name):
            pair = self.pairs[number]
            a, b = self._end(pair.a), self._end(pair.b)
            over = tuple(dict.fromkeys(name for below in lower[number] for name in stands_for[below]))
            ends = {
                name: (links[name].a, links[name].b) if name in links else bundles[name].ends for name in over
            }
            alike = over and all({end.device for end in two} == {a.device, b.device} for two in ends.values())
            if a.device == b.device:
                stands_for[number] = over
            elif alike and len(over) == 1:
                stands_for[number] = over
                for end in ends[over[0]]:
                    self._alias(end, (a if end.device == a.device else b).port)
            elif alike and all(name in links for name in over):
                name = namer.fresh(pair.name)
                stands_for[number], bundles[name] = (name,), Bundle(name, ends=(a, b))
                links |= {member: msgspec.structs.replace(links[member], bundle=name) for member in over}
            else:
                name = namer.fresh(pair.name)
                self.notes += [
                    f"link {name!r} runs over the bundle {x!r}; not recorded" for x in over if x in bundles
                ]
                needed = tuple(below for below in over if below in links)
                if not over and {*self.hosts[pair.a[:2]]} ^ {*self.hosts[pair.b[:2]]}:
                    self.notes.append(f"could not trace link {name!r} of {pair.a[0]!r} to the layer beneath")
                stands_for[number] = (name,)
                links[name] = Link(name=name, a=a, b=b, over=needed, layer=pair.a[0])
        devices = [
            Device(
                name,
                kind="junction" if name in self.junctions else "device",
                aliases=tuple(self.aliases[name]),
                ports=self.ports[name],
            )
            for name in dict.fromkeys(self.device.values())
        ]
        return Inventory(tuple(devices), tuple(links.values()), bundles=tuple(bundles.values()))

    def _hosts(self, key: _NodeId) -> list[_NodeId]:
        node = self.nodes[key]
        named = [(support.network_ref, support.node_ref) for support in node.supporting_node]
        implied = [below[:2] for point in node.termination_point for below in self.under[*key, point.tp_id]]
        hosts = [host for host in dict.fromkeys(named or implied) if host != key]
        self.notes += [
            f"node {key[1]!r} rests on {h[1]!r}, which is not in {h[0]!r}"
            for h in hosts
            if h not in self.nodes
        ]
        return [host for host in hosts if host in self.nodes]

    def _pair_up(self, network: _Network) -> None:
        layer = network.network_id
        unanswered: dict[tuple[_PointId, _PointId], list[int]] = defaultdict(list)
        for link in network.link:
            a = (layer, link.source.source_node, link.source.source_tp)
            b = (layer, link.destination.dest_node, link.destination.dest_tp)
            if missing := [end[1] for end in (a, b) if end[:2] not in self.nodes]:
                self.notes.append(
                    f"link {link.link_id!r} ends on {missing[0]!r}, which is not in {layer!r}; left out"
                )
                continue
            if unanswered[b, a]:
                number = unanswered[b, a].pop(0)
            else:
                number = len(self.pairs)
                self.pairs.append(_Pair(link.link_id, a, b, []))
                unanswered[a, b].append(number)
            self.pairs[number].supports.extend(link.supporting_link)
            self.pair_of[layer, link.link_id] = number

    def _name_devices(self) -> None:
        namer = Namer()
        for key in lowest_first(self.hosts, "nodes support", "/".join):
            name = key[1]
            hosts = list(dict.fromkeys(self.device[host] for host in self.hosts[key]))
            known_as = (hosts[0], *self.aliases[hosts[0]]) if len(hosts) == 1 else ()
            if any(re.match(rf"{re.escape(known)}($|[-_.:/])", name) for known in known_as):
                self.device[key] = hosts[0]
                if name != hosts[0]:
                    self.aliases[hosts[0]][name] = None
            else:
                self.device[key] = namer.fresh(name)
                if self.device[key] != name:
                    self.notes.append(
                        f"node {name!r} of {key[0]!r} has a namesake; named {self.device[key]!r}"
                    )
                if len(hosts) > 1:  # a segment or a virtual router, spread over several boxes
                    self.junctions.add(self.device[key])

    def _end(self, point: _PointId) -> End:
        device = self.device[point[:2]]
        folded = point[2] and point[1] in self.aliases[device]
        return End(device, f"{point[1]}:{point[2]}" if folded else point[2])

    def _alias(self, end: End, alias: str) -> None:
        known = self.ports[end.device].get(end.port, ())
        if end.port and alias and alias not in (end.port, *known):
            self.ports[end.device][end.port] = (*known, alias)

    def _beneath(self, pair: _Pair) -> list[int]:
        if pair.supports:
            keys = [(support.network_ref, support.link_ref) for support in pair.supports]
            self.notes += [
                f"link {pair.name!r} rests on {key[1]!r}, which is not in {key[0]!r}"
                for key in keys
                if key not in self.pair_of
            ]
            return [self.pair_of[key] for key in keys if key in self.pair_of]
        a, b = self._carriers(pair.a), self._carriers(pair.b)
        if a or b:
            return [number for number in a if number in b] or [*a, *b]
        if self.device[pair.a[:2]] == self.device[pair.b[:2]]:
            return []
        ends = [frozenset((x, y)) for x in self.hosts[pair.a[:2]] for y in self.hosts[pair.b[:2]]]
        direct = [number for two in ends for number in self.pairs_between[two]]
        return direct if len(direct) == 1 else []

    def _carriers(self, point: _PointId) -> list[int]:
        """The links on the nearest points beneath this one. Points on several nodes are alternatives."""
        level = [point]
        for _ in range(MAX_DEPTH):
            level = list(dict.fromkeys(below for above in level for below in self.under.get(above, ())))
            if len({below[:2] for below in level}) != 1:
                break
            if found := [number for below in level for number in self.pairs_on[below]]:
                return found
        return []
