"""From a feed's own words to alarm types and resource ids. What is not recognised keeps its name."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

from msgspec.structs import replace

from aitia.alarms import vocabulary
from aitia.alarms.mapping import Maintenance, Mapping, Rule
from aitia.alarms.records import Alarm, Window, fold
from aitia.errors import InputError, unknown
from aitia.topology.directory import Directory
from aitia.topology.model import Topology
from aitia.topology.resources import kind_of, label_of, resource_id

FROM_MAPPING = "mapping/"  # starts the name of each window that the mapping file declares

_CACHED = 2**13
_PLACES_A_DEVICE = 24  # more are cached; a feed whose qualifiers never repeat fills any cache
_NO_RULE = Rule()

# resource, device, component, qualifier, unmatched
_Place = tuple[str, str, str, str, tuple[str, ...]]


def _key(name: str) -> str:
    """OIDs and numeric codes keep their dots. A trap may carry its MIB, as in IF-MIB::linkUp."""
    name = name.rpartition("::")[2] or name
    return name.strip(".") if re.fullmatch(r"[\d.-]+", name) else fold(name)


class Resolver:
    """Build a new one when the topology or the mapping changes.

    `types` are alarm types known besides the built-in ones, such as those of a user's fragments.
    """

    def __init__(
        self, topology: Topology | None = None, mapping: Mapping | None = None, types: Iterable[str] = ()
    ):
        self.topology = topology
        self.mapping = mapping = mapping or Mapping()
        self._directory = Directory(topology, mapping.devices, mapping.components) if topology else None
        self._device_labels = vocabulary.label_names("device", mapping.labels.device)
        self._severities = vocabulary.severities(mapping)
        self._spelling = {fold(name): name for name in (*vocabulary.TYPES, *types)}
        self._built_in = {_key(name): rules for name, rules in vocabulary.RULES.items()}
        self._built_in |= {_key(name): (Rule(name),) for name in types if _key(name) not in self._built_in}
        own = {name: self._own_rules(name, entry) for name, entry in mapping.alarms.items() if entry}
        self._exact = {_key(name): rules for name, rules in own.items() if "*" not in name}
        self._patterns = [(name.casefold(), rules) for name, rules in own.items() if "*" in name]
        self._rules = lru_cache(_CACHED)(self._find_rules)
        places = _CACHED + _PLACES_A_DEVICE * len(topology.devices if topology else ())
        self._place = lru_cache(places)(self._find_place)

    def resolve(self, alarm: Alarm) -> Alarm:
        """A copy with its type, its resource, and the topology's names for its device and component."""
        severity = self._severities.get(fold(alarm.severity), "indeterminate")
        if severity == "clear":
            severity = "indeterminate"
        if not alarm.device:
            return replace(alarm, severity=severity)
        name, state, end = alarm.name, alarm.state, alarm.end
        rule = self._rule(name, alarm)
        if rule.clears:
            name, state, end = rule.clears, "clear", None
            rule = self._rule(name, alarm)
        elif rule.momentary and state == "raise" and end is None:
            end = alarm.time
        kind = rule.type or name
        place = self._place(alarm.device, alarm.component, alarm.qualifier, kind)
        if place[4] or rule.device or rule.component or rule.qualifier:
            place = self._locate(alarm, rule, kind)
        resource, device, component, qualifier, unmatched = place
        if rule is _NO_RULE:
            unmatched = (*unmatched, "alarm")
        return Alarm(
            alarm.time,
            device,
            component,
            name.rpartition("::")[2] if "::" in name else name,
            severity,
            state,
            end,
            qualifier,
            alarm.key,
            alarm.message,
            alarm.planned,
            alarm.labels,
            alarm.seen,
            kind,
            resource,
            unmatched,
        )

    def knows_severity(self, word: str) -> bool:
        return not word or fold(word) in self._severities

    def window(self, window: Window) -> Window:
        """A reader's window in the topology's names. A scope that is not recognised covers everything."""
        scopes = [self.members(kind_of(resource), label_of(resource)) for resource in window.resources]
        resources = [member for scope in scopes for member in scope] if all(scopes) else []
        types = [rule.type or name for name in window.types for rule in self._rules(name) or (_NO_RULE,)]
        return replace(window, resources=tuple(dict.fromkeys(resources)), types=tuple(dict.fromkeys(types)))

    def maintenance(self) -> list[Window]:
        """The mapping file's windows. Each covers what it names, and the ports and links of those."""
        return [self._planned(entry, number) for number, entry in enumerate(self.mapping.maintenance, 1)]

    def _planned(self, entry: Maintenance, number: int) -> Window:
        title = f"maintenance {entry.name or number}"
        times = self.mapping.times()
        start = times.read(entry.start)
        end = times.read(entry.end, start)
        if end < start:
            raise InputError(f"{title} ends before it starts")
        resources: list[str] = []
        named = {"device": entry.devices, "site": entry.sites, "link": entry.links, "risk": entry.risks}
        for kind, names in named.items():
            for name in names:
                # One domain's slice need not hold what another domain works on, so this is no error.
                resources += self.members(kind, name) or [resource_id(kind, name)]
        return Window(
            f"{FROM_MAPPING}{number}/{entry.name}", "maintenance", start, end, tuple(dict.fromkeys(resources))
        )

    def check_mapping(self) -> None:
        """Refuse a mapping that names what the whole topology lacks. Not for one domain's slice."""
        if self.topology is None:
            return
        topology, mapping = self.topology, self.mapping
        for alias, target in mapping.devices.items():
            if target and not (self._directory and self._directory.resource(target)):
                raise unknown("device", target, topology.devices, f"for {alias!r} under `devices`")
        for device, parts in mapping.components.items():
            if device not in topology.devices:
                raise unknown("device", device, topology.devices, "under `components`")
            known = (*topology.ports[device], *topology.devices[device].cards)
            for part in parts.values():
                if part and part not in known:
                    raise unknown("port or card", part, known, f"of {device!r} under `components`")
        for entry in mapping.maintenance:
            for kind in ("device", "site", "link", "risk"):
                for name in getattr(entry, kind + "s"):
                    if not self.members(kind, name):
                        raise unknown(kind, name, getattr(topology, kind + "s"), "under `maintenance`")

    def strange_types(self) -> list[str]:
        """A remark on each type in the mapping that is not known: a typo, or one of a user's own."""
        groups = (*self._exact.values(), *(rules for _, rules in self._patterns))
        given = dict.fromkeys(rule.type for rules in groups for rule in rules if rule.type)
        known = self._spelling.values()
        return [
            f"{unknown('alarm type', kind, known).reason}; it needs a fragment of your own"
            for kind in given
            if kind not in known
        ]

    def members(self, kind: str, name: str) -> list[str]:
        """The resources that a window on a device, site, link or risk covers; none if it is unknown."""
        if self._directory is None:
            return [resource_id(kind, name)] if kind == "device" else []
        return self._directory.members(kind, name)

    def _own_rules(self, name: str, entry: str | Rule | tuple[Rule, ...]) -> tuple[Rule, ...]:
        rules = (Rule(entry),) if isinstance(entry, str) else (entry,) if isinstance(entry, Rule) else entry
        usual = self._built_in.get(_key(name), (_NO_RULE,))[0]
        default = "" if usual.when else usual.type
        return tuple(replace(r, type=self._spelling.get(fold(r.type), r.type) or default) for r in rules)

    def _find_rules(self, name: str) -> tuple[Rule, ...]:
        key, lower = _key(name), name.casefold()
        patterned = [
            rule for pattern, rules in self._patterns if fnmatchcase(lower, pattern) for rule in rules
        ]
        return (*self._exact.get(key, ()), *patterned, *self._built_in.get(key, ()))

    def _rule(self, name: str, alarm: Alarm) -> Rule:
        for rule in self._rules(name):
            if not rule.when or all(
                fnmatchcase(_label(alarm, label).casefold(), pattern.casefold())
                for label, pattern in rule.when.items()
            ):
                return rule
        return _NO_RULE

    def _locate(self, alarm: Alarm, rule: Rule, kind: str) -> _Place:
        """By the labels that the rule names, and failing that by any label that can name a device."""
        device = (rule.device and _label(alarm, rule.device)) or alarm.device
        component = (rule.component and _label(alarm, rule.component)) or alarm.component
        qualifier = (rule.qualifier and _label(alarm, rule.qualifier)) or alarm.qualifier
        place = self._place(device, component, qualifier, kind)
        if alarm.labels and "device" in place[4]:
            # Another label may name it. To node_exporter, `device` is an interface of the `instance`.
            for label in self._device_labels:
                if other := alarm.labels.get(label):
                    part = component or (alarm.labels.get("device", "") if label == "instance" else "")
                    found = self._place(other, part, qualifier, kind)
                    if found[1] and not found[4]:
                        return found
        return place

    def _find_place(self, device: str, component: str, qualifier: str, kind: str) -> _Place:
        directory = self._directory
        resource = directory.resource(device) if directory else None
        if directory and resource is None and not component and (split := directory.split(device)):
            resource, component = split
        if resource and kind_of(resource) != "device":
            return resource, "", "", qualifier or component, ()
        device = label_of(resource) if resource else device
        unmatched = ("device",) if directory and not resource else ()
        if kind in vocabulary.DEVICE_TYPES:
            return resource_id("device", device), device, "", qualifier or component, unmatched
        if directory and resource:
            part = directory.part(device, component) if component else directory.towards(device, qualifier)
            if part and kind == "CardFailure":
                part = directory.card(device, part)
            if part:
                return part[0], device, part[1], qualifier, ()
            unmatched = ("component",) if component else ()
        shape = "device" if not component else "card" if kind == "CardFailure" else "port"
        return resource_id(shape, device, component), device, component, qualifier, unmatched


def _label(alarm: Alarm, name: str) -> str:
    labels, wanted = alarm.labels or {}, fold(name)
    if name in labels:
        return labels[name]
    fields = {"specificproblem": alarm.qualifier, "device": alarm.device, "component": alarm.component}
    return next((value for label, value in labels.items() if fold(label) == wanted), fields.get(wanted, ""))
