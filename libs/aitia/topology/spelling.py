"""Names that nothing declares. `Duct-7` and `duct-7` must not pass for two risks that share nothing."""

from collections.abc import Iterable

from msgspec.structs import replace

from aitia.names import caseless
from aitia.topology.inventory import Inventory


class Spellings(dict[str, str]):
    """Each name -> the first spelling that was met of it. `declared` names stay as they are."""

    def __init__(self, kind: str, notes: list[str], declared: Iterable[str] = ()):
        super().__init__((name, name) for name in declared)
        self._kind, self._notes = kind, notes
        self._first = {caseless(name): name for name in reversed(self)}

    def __missing__(self, name: str) -> str:
        first = self[name] = self._first.setdefault(caseless(name), name)
        if first != name:
            self._notes.append(f"the {self._kind} {name!r} is taken to be {first!r}")
        return first

    def all(self, names: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(map(self.__getitem__, names)))

    def changes(self, names: Iterable[str]) -> bool:
        return any(self[name] != name for name in dict.fromkeys(names))


def unified(inventory: Inventory, notes: list[str]) -> Inventory:
    """With one spelling for each domain, site, feed, risk and bundle; `inventory` itself if it has that."""
    if inventory.shared:  # a slice, whose names other domains rely on
        return inventory
    devices, links = inventory.devices, inventory.links
    domains, sites, feeds = (Spellings(kind, notes) for kind in ("domain", "site", "feed"))
    risks = Spellings("risk", notes, (risk.name for risk in inventory.risks))
    bundles = Spellings("bundle", notes, (bundle.name for bundle in inventory.bundles))
    if (
        domains.changes([d.domain for d in devices])
        or sites.changes([d.site for d in devices])
        or feeds.changes([feed for d in devices for feed in d.feeds])
    ):
        devices = tuple(
            replace(d, domain=domains[d.domain], site=sites[d.site], feeds=feeds.all(d.feeds))
            for d in devices
        )
        inventory = replace(inventory, devices=devices)
    circuits, services = inventory.circuits, inventory.services
    if domains.changes([entry.domain for group in (circuits, services) for entry in group]):
        inventory = replace(
            inventory,
            circuits=tuple(replace(circuit, domain=domains[circuit.domain]) for circuit in circuits),
            services=tuple(replace(service, domain=domains[service.domain]) for service in services),
        )
    named = [risk for link in links for risk in link.risks + link.inferred_risks]
    if risks.changes(named) or bundles.changes([link.bundle for link in links]):
        links = tuple(
            replace(
                link,
                risks=risks.all(link.risks),
                inferred_risks=risks.all(link.inferred_risks),
                bundle=bundles[link.bundle],
            )
            for link in links
        )
        inventory = replace(inventory, links=links)
    return inventory
