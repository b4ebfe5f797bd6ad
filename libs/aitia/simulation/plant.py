"""What a set of faults does to a network: what dies, what goes down, and who can still be heard."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import networkx as nx

from aitia.topology.inventory import End
from aitia.topology.model import Topology

KINDS = (
    "link_failure",
    "optic_degraded",
    "session_failure",
    "shared_risk",
    "card_failure",
    "device_down",
    "power_loss",
)
UNMODELLED = "software_fault"  # drops some of a device's sessions; no built-in fragment has it


class Fault(NamedTuple):
    cause: str
    resource: str
    start: float
    end: float
    side: int = 0  # which end of a link, or which half of a device's links, it hits


class Sign(NamedTuple):
    """Something that a device, or the poller, could raise an alarm about."""

    device: str
    component: str
    alarm: str


@dataclass
class Damage:
    """Each entry holds the faults to blame."""

    signs: dict[Sign, set[Fault]] = field(default_factory=dict)
    unheard: set[str] = field(default_factory=set)

    def add(self, sign: Sign, blamed: Iterable[Fault]) -> None:
        self.signs.setdefault(sign, set()).update(blamed)


class Plant:
    def __init__(self, topology: Topology):
        self.topology = topology
        self._graphs: dict[str, nx.MultiGraph] = {domain: nx.MultiGraph() for domain in topology.collectors}
        for domain, graph in self._graphs.items():
            graph.add_nodes_from(topology.domains[domain])
        for name, link in topology.links.items():
            a, b = (topology.devices[end.device] for end in (link.a, link.b))
            if a.domain == b.domain and a.domain in self._graphs:
                self._graphs[a.domain].add_edge(a.name, b.name, name)
        self._hops = {  # as the graphs have them, whose views are slow to walk
            device: [(other, link) for _, other, link in graph.edges(device, keys=True)]
            for graph in self._graphs.values()
            for device in graph
        }
        self._managed = {domain: self._reached(domain, {}, {}) for domain in self._graphs}

    def resources(self, cause: str) -> list[str]:
        """Where a kind of fault can strike. Collectors are taken to be duplicated, and never die."""
        topology = self.topology
        mortal = [d for d in topology.devices.values() if d.kind == "device" and not d.collector]
        if cause in ("device_down", UNMODELLED):
            return [device.name for device in mortal]
        if cause == "card_failure":
            return [f"{device.name}:{card}" for device in mortal for card in device.cards]
        if cause == "power_loss":
            return [
                s
                for s, names in topology.sites.items()
                if not any(topology.devices[n].collector for n in names)
            ]
        return list(topology.risk_links if cause == "shared_risk" else topology.links)

    def damage(self, faults: Iterable[Fault]) -> Damage:
        damage = Damage()
        dead: dict[str, set[Fault]] = {}
        down: dict[str, set[Fault]] = {}
        for fault in faults:
            for device in self._killed(fault):
                dead.setdefault(device, set()).add(fault)
            for link in self._broken(fault):
                down.setdefault(link, set()).add(fault)
            for sign in self._own_signs(fault):
                damage.add(sign, [fault])
        pending = list(down)
        while pending:
            lower = pending.pop()
            for upper in self.topology.carried[lower]:
                down.setdefault(upper, set()).update(down[lower])
                pending.append(upper)
        for name, blamed in down.items():
            for end in self._ends(name) if name in self.topology.links else ():
                routed = self.topology.links[name].layer != "optical"
                for alarm in ("LinkDown", "LossOfSignal", "AdjacencyDown" if routed else "OpticalLineAlarm"):
                    damage.add(Sign(end.device, end.port, alarm), blamed)
        for device, blamed in [*dead.items(), *self._cut_off(dead, down)]:
            damage.unheard.add(device)
            if self.topology.devices[device].kind == "device":
                damage.add(Sign(device, "", "DeviceUnreachable"), blamed)
        return damage

    def _ends(self, link: str) -> list[End]:
        ends = self.topology.links[link].a, self.topology.links[link].b
        return [end for end in ends if self.topology.devices[end.device].kind == "device"]

    def _killed(self, fault: Fault) -> Iterable[str]:
        if fault.cause == "power_loss":
            return [
                n for n in self.topology.sites[fault.resource] if self.topology.devices[n].kind == "device"
            ]
        return [fault.resource] if fault.cause == "device_down" else []

    def _card(self, resource: str) -> tuple[str, str]:
        splits = ((resource[:at], resource[at + 1 :]) for at, mark in enumerate(resource) if mark == ":")
        devices = self.topology.devices
        return next((name, card) for name, card in splits if name in devices and card in devices[name].cards)

    def _broken(self, fault: Fault) -> Iterable[str]:
        topology = self.topology
        if fault.cause == "link_failure":
            return [fault.resource]
        if fault.cause == "shared_risk":
            return topology.risk_links[fault.resource]
        if fault.cause == "card_failure":
            device, card = self._card(fault.resource)
            return [
                link
                for port in topology.devices[device].cards[card]
                for link in topology.links_on[device, port]
            ]
        return [link for device in self._killed(fault) for link in topology.links_at[device]]

    def _own_signs(self, fault: Fault) -> Iterator[Sign]:
        if fault.cause == "power_loss":
            yield from (Sign(device, "", "PowerAlarm") for device in self._killed(fault))
        elif fault.cause == "card_failure":
            yield Sign(*self._card(fault.resource), "CardFailure")
        elif fault.cause == "optic_degraded":
            for end in (self._ends(fault.resource) * 2)[fault.side :][:1]:
                yield from (Sign(end.device, end.port, alarm) for alarm in ("LowLight", "InterfaceErrors"))
        elif fault.cause in ("session_failure", UNMODELLED):
            links = (
                self.topology.links_at[fault.resource][fault.side :: 2] if fault.cause == UNMODELLED else None
            )
            for link in [fault.resource] if links is None else links:
                yield from (Sign(end.device, end.port, "AdjacencyDown") for end in self._ends(link))

    def _reached(self, domain: str, dead: dict[str, set[Fault]], down: dict[str, set[Fault]]) -> set[str]:
        found = [name for name in self.topology.collectors[domain] if name not in dead]
        reached = set(found)
        for device in found:
            for other, link in self._hops[device]:
                if other not in reached and other not in dead and link not in down:
                    reached.add(other)
                    found.append(other)
        return reached

    def _cut_off(
        self, dead: dict[str, set[Fault]], down: dict[str, set[Fault]]
    ) -> Iterator[tuple[str, set[Fault]]]:
        """Live devices with no way to a collector, each with the faults that close in its region."""
        for domain, graph in self._graphs.items() if down else ():
            reached = self._reached(domain, dead, down)
            lost = graph.subgraph(self._managed[domain] - reached)
            for region in nx.connected_components(lost):
                rim = (link for _, other, link in graph.edges(region, keys=True) if other in reached)
                blamed = {fault for link in rim for fault in down.get(link, ())}
                yield from ((device, blamed) for device in sorted(region) if device not in dead)
