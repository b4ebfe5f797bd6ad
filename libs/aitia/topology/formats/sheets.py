"""Tables: of links, and two that add to any topology, of devices and of the links in each risk."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

from msgspec.structs import replace

from aitia import tables
from aitia.errors import InputError, unknown
from aitia.names import caseless
from aitia.numerals import read_numbers
from aitia.shapes import NO, YES
from aitia.topology.inventory import MAX_KM, Device, End, Inventory, Link
from aitia.topology.model import Topology
from aitia.topology.spelling import Spellings

Row = dict[str, str]


def _sided(words: str, sides: str) -> list[str]:
    forms = ("{w} {s}", "{s} {w}", "side {s} {w}", "{s} end {w}")
    return [form.format(w=word, s=side) for word in words.split() for side in sides.split() for form in forms]


def _end_columns(end: str, sides: str, alone: str) -> dict[str, list[str]]:
    return {
        f"device_{end}": [*_sided("device node host router", sides), *alone.split()],
        f"port_{end}": _sided("port interface name", sides),
        f"card_{end}": _sided("card", sides),
        f"site_{end}": _sided("site", sides),
        f"domain_{end}": _sided("domain", sides),
    }


_RISKS = ["risks", "risk", "srlgs", "srlg", "ducts", "duct"]
_LINKS = {
    **_end_columns("a", "a 1 source src from local", "a source src from a_end"),
    **_end_columns(
        "b", "b z 2 target dst destination to remote", "b z target dst destination to z_end b_end"
    ),
    "name": ["name", "link", "link_name", "link_id", "id"],
    "risks": _RISKS,
    "km": ["km", "length_km", "distance_km"],
    "bundle": ["bundle", "lag"],
    "over": ["over"],
    "layer": ["layer"],
}
_MEMBERS = {"link": ["link", "link_name", "circuit"], "risks": _RISKS}
_DEVICES = {
    "device": ["device", "name", "node", "hostname"],
    **{field: [field] for field in ("site", "domain", "role", "rack", "collector")},
    "aliases": ["aliases", "alias", "address", "ip"],
}
_APART = re.compile("[;,|\n\u2028]")
_REQUIRED = ("device", "link", "collector")
_YES, _NO = YES | {"x"}, NO | {""}


class UnknownTable(InputError):
    """A table whose columns are not those of links, risks or devices."""


def parse(text: str) -> tuple[str, tables.Sheet]:
    """A table, and whether it lists "links", "risks" or "devices"."""
    sheet = tables.parse(text, expect=list(chain(*_LINKS.values(), *_MEMBERS.values(), *_DEVICES.values())))

    def has(columns: dict[str, list[str]], *fields: str) -> bool:
        return all(sheet.find(*columns[field]) is not None for field in fields)

    if has(_LINKS, "device_a", "device_b"):
        return "links", sheet
    if has(_MEMBERS, "link", "risks"):
        return "risks", sheet
    if has(_DEVICES, "device") and any(has(_DEVICES, field) for field in list(_DEVICES)[1:]):
        return "devices", sheet
    raise UnknownTable(
        "not a topology in a known format: a table of links needs the columns device_a and device_b, "
        f"and this has {', '.join(sheet.header):.200}"
    )


def _rows(sheet: tables.Sheet, columns: dict[str, list[str]]) -> Iterator[tuple[int, Row]]:
    found = {field: at for field, names in columns.items() if (at := sheet.find(*names)) is not None}
    cells = {f: (sheet.column if f.startswith(_REQUIRED) else sheet.optional)(at) for f, at in found.items()}
    if "risks" in found:  # an inventory may keep its ducts and its SRLGs in a column each
        every = [sheet.optional(at) for name in _RISKS if (at := sheet.find(name)) is not None]
        cells["risks"] = list(map(";".join, zip(*every, strict=True)))
    for line, *row in zip(sheet.lines, *cells.values(), strict=True):
        yield line, defaultdict(str, zip(found, row, strict=True))


def _several(cell: str) -> tuple[str, ...]:
    if not cell:
        return ()
    return tuple(dict.fromkeys(filter(None, map(str.strip, _APART.split(cell)))))


def read_links(sheet: tables.Sheet, notes: list[str]) -> Inventory:
    places: dict[str, Row] = defaultdict(dict)
    cards: dict[str, dict[str, dict[str, None]]] = defaultdict(lambda: defaultdict(dict))
    links: dict[object, Link] = {}
    spelt, lengths = Spellings("device", notes), _lengths(sheet)
    for line, row in _rows(sheet, _LINKS):
        a, b = (End(spelt[row[f"device_{end}"]], row[f"port_{end}"]) for end in "ab")
        for side, end in zip("ab", (a, b), strict=True):
            if not end.device:
                raise InputError(f"this link has no device at its {side.upper()} end", line=line)
            place = places[end.device]
            for field in ("site", "domain"):
                if (value := row[f"{field}_{side}"]) and not _same(place.setdefault(field, value), value):
                    reason = f"{end.device!r} has the {field} {value!r} here but {place[field]!r} above"
                    raise InputError(reason, line=line)
            if row[f"card_{side}"] and end.port:
                cards[end.device][row[f"card_{side}"]][end.port] = None
        # Neighbour tables list a link from both ends, whereas parallel links differ in their ports.
        identity = frozenset((a, b)) if a.port and b.port else line
        link = _link(a, b, row, lengths.get(row["km"]))
        if identity in links:
            notes.append(
                f"line {line} repeats the link from {a.device}:{a.port} to {b.device}:{b.port}; merged"
            )
            link = _merged(links[identity], link)
        links[identity] = link
    devices = [
        replace(Device(name, cards={card: tuple(ports) for card, ports in cards[name].items()}), **place)
        for name, place in places.items()
    ]
    return Inventory(tuple(devices), tuple(links.values()))


def _same(one: str, other: str) -> bool:
    return one == other or caseless(one) == caseless(other)


def _link(a: End, b: End, row: Row, km: float | None) -> Link:
    return Link(
        name=row["name"],
        a=a,
        b=b,
        risks=_several(row["risks"]),
        km=km,
        bundle=row["bundle"],
        over=_several(row["over"]),
        layer=row["layer"],
    )


def _merged(first: Link, again: Link) -> Link:
    """Either end may be the one that knows a field."""
    return replace(
        first,
        risks=tuple(dict.fromkeys(first.risks + again.risks)),
        over=tuple(dict.fromkeys(first.over + again.over)),
        **{name: getattr(first, name) or getattr(again, name) for name in ("name", "km", "bundle", "layer")},
    )


def _lengths(sheet: tables.Sheet) -> dict[str, float]:
    """The kilometres that each cell of the column of lengths stands for."""
    position = sheet.find(*_LINKS["km"])
    cells = [] if position is None else sheet.optional(position)
    bare = {cell: cell.lower().removesuffix("km").rstrip() for cell in dict.fromkeys(cells) if cell}
    # Any other unit would pass for km.
    plain = [text for text in bare.values() if text[-1:].isdecimal()]
    try:
        numbers = read_numbers(plain, sheet.delimiter == ";")
    except InputError as error:
        raise InputError(f"among the lengths, {error.reason}") from None
    for cell, text in bare.items():
        if not 0 <= numbers.get(text, -1) <= MAX_KM:
            reason = f"write the length {cell!r:.60} as a plain number of km, such as 1234.5"
            raise InputError(reason, line=sheet.lines[cells.index(cell)])
    return {cell: numbers[text] for cell, text in bare.items()}


def add_risks(topology: Topology, sheet: tables.Sheet, notes: list[str]) -> Inventory:
    """A row names a link, or a circuit, which stands for the links over it."""
    links = dict(topology.links)
    spelt = Spellings("link", notes, [*links, *topology.circuits])
    for line, row in _rows(sheet, _MEMBERS):
        name = spelt[row["link"]]
        if name not in links and name not in topology.circuits:
            raise InputError(unknown("link or circuit", name, [*links, *topology.circuits]).reason, line=line)
        for member in (name,) if name in links else topology.carried[name]:
            if member in links:
                risks = dict.fromkeys(links[member].risks + _several(row["risks"]))
                links[member] = replace(links[member], risks=tuple(risks))
    return replace(topology.inventory, links=tuple(links.values()))


def add_devices(topology: Topology, sheet: tables.Sheet, notes: list[str]) -> Inventory:
    devices = dict(topology.devices)
    spelt = Spellings("device", notes, devices)
    for line, row in _rows(sheet, _DEVICES):
        name, collector = spelt[row["device"]], row["collector"].lower()
        if not name:
            raise InputError("this row names no device", line=line)
        if collector not in _YES | _NO:
            raise InputError(f"collector is yes or no, not {row['collector']!r}", line=line)
        if name not in devices:
            notes.append(f"the device {name!r} on line {line} is not in the topology; added without links")
        device = devices.get(name, Device(name))
        devices[name] = replace(
            device,
            collector=collector in _YES if collector else device.collector,
            aliases=device.aliases + _several(row["aliases"]),
            **{field: row[field] for field in ("site", "domain", "role", "rack") if row[field]},
        )
    return replace(topology.inventory, devices=tuple(devices.values()))
