"""A checked topology, with an index for each question that diagnosis asks of it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from operator import attrgetter
from typing import TypeVar

from msgspec.structs import replace

from aitia.errors import InputError, unknown
from aitia.topology.inventory import (
    DEFAULT_DOMAIN,
    Bundle,
    Circuit,
    Device,
    End,
    Inventory,
    Link,
    Risk,
    Service,
)
from aitia.topology.resources import resource_id
from aitia.topology.slices import cut, shared_resources

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")
_Named = TypeVar("_Named", Device, Link, Risk, Bundle, Circuit, Service)


class Index(dict[_Key, tuple[_Value, ...]]):
    """Values grouped by key, in file order and without repeats. A key that has none gives `()`."""

    def __init__(self, pairs: Iterable[tuple[_Key, _Value]]):
        groups: dict[_Key, dict[_Value, None]] = defaultdict(dict)
        for key, value in pairs:
            groups[key][value] = None
        super().__init__((key, tuple(values)) for key, values in groups.items())

    def __missing__(self, key: _Key) -> tuple[_Value, ...]:
        return ()


class Topology:
    """An inventory whose names are unique and whose references hold. It never changes once built.

    Every link and port has a name here, and every risk and bundle an entry, even if the file gave none.
    Indexes hold names, are built on first use, and answer in constant time.
    """

    def __init__(self, inventory: Inventory):
        self.devices = _by_name("device", inventory.devices)
        self.links = _by_name("link", _name_links(inventory.links))
        self.risks = _by_name("risk", inventory.risks)
        self.bundles = _by_name("bundle", inventory.bundles)
        self.circuits = _by_name("circuit", inventory.circuits)
        self.services = _by_name("service", inventory.services)
        self._declared_shared = inventory.shared
        self._check_devices()
        self._complete_links()
        self._place_passive_nodes()
        self._complete_circuits()
        self._complete_services()

    @property
    def inventory(self) -> Inventory:
        """What to write to a file in our own format."""
        return Inventory(
            tuple(self.devices.values()),
            tuple(self.links.values()),
            tuple(risk for risk in self.risks.values() if risk != Risk(risk.name)),
            tuple(bundle for bundle in self.bundles.values() if bundle != Bundle(bundle.name)),
            tuple(self.circuits.values()),
            tuple(self.services.values()),
            self._declared_shared,
        )

    def slice(self, domain: str) -> "Topology":
        """Only what the agent of `domain` may know; see `aitia.topology.slices`."""
        if domain not in self.domains:
            raise unknown("domain", domain, self.domains)
        return Topology(cut(self, domain))

    @cached_property
    def shared(self) -> Mapping[str, tuple[str, ...]]:
        """Resource id -> its domains, for each link, risk, circuit, site, feed or service that has several.

        The first domain owns the resource's prior. Every slice that holds the resource has the same entry.
        """
        return shared_resources(self) | self._declared_shared

    @cached_property
    def domains(self) -> Index[str, str]:
        """Domain -> its devices. Foreign devices belong to none."""
        return Index((d.domain, d.name) for d in self.devices.values() if d.kind != "foreign")

    @cached_property
    def collectors(self) -> Index[str, str]:
        """Domain -> its collectors. With none, its management starts out of band."""
        return Index((d.domain, d.name) for d in self.devices.values() if d.collector)

    @cached_property
    def sites(self) -> Index[str, str]:
        """Site -> its devices."""
        return Index((d.site, d.name) for d in self.devices.values() if d.site)

    @cached_property
    def racks(self) -> Index[tuple[str, str], str]:
        """(site, rack) -> its devices."""
        return Index(((d.site, d.rack), d.name) for d in self.devices.values() if d.rack)

    @cached_property
    def feeds(self) -> Index[str, str]:
        """Power feed -> its devices."""
        return Index((feed, d.name) for d in self.devices.values() for feed in d.feeds)

    @cached_property
    def links_at(self) -> Index[str, str]:
        """Device -> its links."""
        return Index((end.device, link.name) for link, end in self._ends())

    @cached_property
    def links_on(self) -> Index[tuple[str, str], str]:
        """(device, port) -> its links: one, unless the port is multipoint or carries several layers."""
        return Index(((end.device, end.port), link.name) for link, end in self._ends())

    @cached_property
    def neighbours(self) -> Index[str, str]:
        """Device -> the devices at the far ends of its links."""
        return Index((end.device, link.far_end(end.device).device) for link, end in self._ends())

    @cached_property
    def ports(self) -> Index[str, str]:
        """Device -> all its ports."""
        listed = [(d.name, port) for d in self.devices.values() for port in d.ports]
        return Index([*self.card_of, *listed, *((end.device, end.port) for _, end in self._ends())])

    @cached_property
    def card_of(self) -> Mapping[tuple[str, str], str]:
        """(device, port) -> its card, for the ports that are on one."""
        cards = ((d.name, card, ports) for d in self.devices.values() for card, ports in d.cards.items())
        return {(device, port): card for device, card, ports in cards for port in ports}

    @cached_property
    def risk_links(self) -> Index[str, str]:
        """Risk -> its links, recorded or inferred."""
        return Index((risk, k.name) for k in self.links.values() for risk in k.risks + k.inferred_risks)

    @cached_property
    def bundle_links(self) -> Index[str, str]:
        """Bundle -> its links."""
        return Index((link.bundle, link.name) for link in self.links.values() if link.bundle)

    @cached_property
    def carried(self) -> Index[str, str]:
        """Link or circuit -> the links and circuits that run directly over it. They share one namespace."""
        return Index((lower, upper) for upper, over in self._layers().items() for lower in over)

    def transport_id(self, name: str) -> str:
        """The resource id of a name in `over`."""
        return resource_id("link" if name in self.links else "circuit", name)

    def link_domains(self, name: str) -> tuple[str, ...]:
        """The domain of a link, or both for a border link. A provider's network takes no side."""
        link = self.links[name]
        a, b = self.devices[link.a.device], self.devices[link.b.device]
        if a.domain == b.domain or b.kind == "provider":
            return (a.domain,)
        return (b.domain,) if a.kind == "provider" else tuple(sorted((a.domain, b.domain)))

    def _ends(self) -> Iterator[tuple[Link, End]]:
        return ((link, end) for link in self.links.values() for end in (link.a, link.b))

    def _layers(self) -> dict[str, tuple[str, ...]]:
        links = {link.name: link.over for link in self.links.values() if link.over}
        return links | {circuit.name: circuit.over for circuit in self.circuits.values()}

    def _check_devices(self) -> None:
        for device in filter(attrgetter("cards"), self.devices.values()):
            ports = [port for ports in device.cards.values() for port in ports]
            if len(set(ports)) < len(ports):
                port = Counter(ports).most_common(1)[0][0]
                raise InputError(f"port {port!r} is listed twice in the cards of device {device.name!r}")

    def _check_ends(self, ends: Iterable[End], kind: str, name: str) -> None:
        for end in ends:
            if end.device not in self.devices:
                raise unknown("device", end.device, self.devices, f"at an end of {kind} {name!r}")

    def _complete_links(self) -> None:
        for bundle in self.bundles.values():
            self._check_ends(bundle.ends, "bundle", bundle.name)
        for link in self.links.values():
            if link.a.device not in self.devices or link.b.device not in self.devices:
                self._check_ends((link.a, link.b), "link", link.name)
            for risk in link.risks + link.inferred_risks:
                if risk not in self.risks:
                    self.risks[risk] = Risk(risk)
            if link.bundle and link.bundle not in self.bundles:
                self.bundles[link.bundle] = Bundle(link.bundle)

    def _place_passive_nodes(self) -> None:
        """Junctions and providers that name no domain join a neighbour's, not one of their own."""
        unplaced = {d.name for d in self.devices.values() if d.domain == DEFAULT_DOMAIN}
        if not unplaced or any(self.devices[name].kind == "device" for name in unplaced):
            return
        reached = [name for name in self.devices if name not in unplaced]
        for name in reached:
            for neighbour in self.neighbours[name]:
                if neighbour in unplaced and self.devices[neighbour].kind != "foreign":
                    unplaced.remove(neighbour)
                    self.devices[neighbour] = replace(
                        self.devices[neighbour], domain=self.devices[name].domain
                    )
                    reached.append(neighbour)

    def _complete_circuits(self) -> None:
        for name in self.circuits:
            if name in self.links:
                raise InputError(f"{name!r} names both a link and a circuit")
        layers = self._layers()
        for upper, over in layers.items():
            for lower in over:
                if lower not in self.links and lower not in self.circuits:
                    raise unknown("link or circuit", lower, [*self.links, *self.circuits], f"under {upper!r}")
        for name in lowest_first(layers, "run over"):
            circuit = self.circuits.get(name)
            if circuit and circuit.over and not circuit.domain:
                below = (
                    self.link_domains(x)[0] if x in self.links else self.circuits[x].domain
                    for x in circuit.over
                )
                self.circuits[name] = replace(circuit, domain=next(filter(None, below), ""))

    def _complete_services(self) -> None:
        for name, service in self.services.items():
            for host in service.hosts:
                if host not in self.devices:
                    raise unknown("device", host, self.devices, f"among the hosts of service {name!r}")
            for need in service.needs:
                if need not in self.services:
                    raise unknown("service", need, self.services, f"needed by {name!r}")
            if service.domain and service.domain not in self.domains and not self._declared_shared:
                raise unknown("domain", service.domain, self.domains, f"of service {name!r}")
            if not service.domain:
                home = self.devices[service.hosts[0]].domain if service.hosts else None
                self.services[name] = replace(
                    service, domain=home or min(self.domains, default=DEFAULT_DOMAIN)
                )
        lowest_first({name: service.needs for name, service in self.services.items()}, "need")


def _by_name(kind: str, entries: Sequence[_Named]) -> dict[str, _Named]:
    named = {entry.name: entry for entry in entries}
    if len(named) < len(entries):
        repeated = [repr(name) for name, count in Counter(e.name for e in entries).items() if count > 1]
        more = f" and {len(repeated) - 5} more" if len(repeated) > 5 else ""
        raise InputError(f"duplicate {kind} name: {', '.join(repeated[:5])}{more}")
    return named


def _name_links(links: Sequence[Link]) -> list[Link]:
    names = Namer(link.name for link in links)
    named = []
    for link in links:
        if not (link.name and link.a.port and link.b.port):
            name = link.name or names.fresh(f"{link.a.device}-{link.b.device}")
            a, b = (End(end.device, end.port or name) for end in (link.a, link.b))
            link = replace(link, name=name, a=a, b=b)
        named.append(link)
    return named


def lowest_first(
    needs: Mapping[_Key, Sequence[_Key]], verb: str, name: Callable[[_Key], str] = str
) -> list[_Key]:
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        circle = ", ".join(map(name, error.args[1][1:]))
        raise InputError(f"these {verb} each other in a circle: {circle}") from None


class Namer:
    """Hands out unique names: `x`, then `x#2`, `x#3`."""

    def __init__(self, taken: Iterable[str] = ()):
        self._uses = dict.fromkeys(taken, 1)

    def fresh(self, wanted: str) -> str:
        name = wanted
        while name in self._uses:
            self._uses[wanted] += 1
            name = f"{wanted}#{self._uses[wanted]}"
        self._uses[name] = 1
        return name
