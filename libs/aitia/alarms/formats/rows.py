"""Our own format and other flat exports: a row or a JSON object per event, or per alarm with its end."""

import io
import re
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import lru_cache
from itertools import chain
from operator import itemgetter
from typing import Annotated

import msgspec
from msgspec.structs import astuple

from aitia import tables
from aitia.alarms import vocabulary
from aitia.alarms.formats.context import MAX_NAME, Context, Json, scalars, text
from aitia.alarms.mapping import Columns, Mapping, Rule
from aitia.alarms.records import Alarm, State, fold
from aitia.alarms.times import LATEST, iso
from aitia.errors import InputError, unknown

HEADER = ("time", "device", "component", "alarm", "severity", "state")

_FIELDS = Columns.__struct_fields__
_REQUIRED = ("time", "device", "alarm")
_CLOCK = re.compile(r"\d\d?(?::|[.h]\d\d(?:\.\d\d)?$)")
_OPTIONAL = ("component", "qualifier", "key")


_Text = Annotated[str, msgspec.Meta(max_length=MAX_NAME // 4)]


class _Exact(msgspec.Struct, forbid_unknown_fields=True, gc=False):
    """A record in our own format with nothing to tidy."""

    time: Annotated[datetime, msgspec.Meta(tz=True)]
    device: _Text
    alarm: _Text
    state: State
    component: _Text = ""
    severity: _Text = ""


_EXACT = msgspec.json.Decoder(list[_Exact])


def read_exact(content: str, context: Context) -> bool:
    """A short cut for a JSON array of flawless records. False leaves everything to `read_object`."""
    if context.mapping.columns != Columns() or context.mapping.states:
        return False
    try:
        records = _EXACT.decode(content)
    except (msgspec.DecodeError, RecursionError):
        return False
    alarms = [
        Alarm(
            r.time.timestamp(),
            r.device.strip(),
            r.component.strip(),
            r.alarm.strip(),
            r.severity.strip(),
            r.state,
        )
        for r in records
    ]
    if not all(alarm.device and alarm.name and 0 <= alarm.time < LATEST for alarm in alarms):
        return False
    context.batch.alarms += alarms
    return True


@lru_cache(maxsize=256)
def _layout(header: tuple[str, ...], columns: Columns) -> tuple[str | None, ...]:
    """The column for each of `_FIELDS`. No column serves two."""
    names = {fold(name): name for name in reversed(header)}
    chosen = {
        field: names.get(fold(name)) for field, name in zip(_FIELDS, astuple(columns), strict=True) if name
    }
    for field in _FIELDS:
        if not chosen.get(field):
            usual = (names.get(fold(name)) for name in vocabulary.COLUMNS[field])
            chosen[field] = next((name for name in usual if name and name not in chosen.values()), None)
    return tuple(chosen[field] for field in _FIELDS)


def column_names(mapping: Mapping) -> list[str]:
    """The names that a table's header may have."""
    return [*filter(None, astuple(mapping.columns)), *chain(*vocabulary.COLUMNS.values())]


def read_table(content: str, context: Context) -> None:
    mapping = context.mapping
    given = [name for name in astuple(mapping.columns) if name]
    sheet = tables.parse(content, expect=column_names(mapping), lenient=True)
    layout = dict(zip(_FIELDS, _layout(sheet.header, mapping.columns), strict=True))
    _check_header(sheet, layout, given)
    columns = {
        field: (sheet.optional if field in _OPTIONAL else sheet.column)(name) if name else [""] * len(sheet)
        for field, name in layout.items()
    }
    context.times = mapping.times(lambda: chain(columns["time"], columns["date"], columns["end"]))
    rules = [r for e in mapping.alarms.values() for r in (e if isinstance(e, tuple) else (e,))]
    labelled = any(isinstance(r, Rule) and (r.when or r.device or r.component or r.qualifier) for r in rules)
    whole = sheet.rows() if labelled else None
    lines: list[str] = []

    def reject(line: int, error: InputError) -> None:
        if not lines:
            lines.extend(io.StringIO(content, newline=None))
        context.line = line
        context.reject(error, lines[line - 1].rstrip())

    for line, cells in zip(sheet.lines, zip(*columns.values(), strict=True), strict=True):
        labels = dict(zip(sheet.header, next(whole).cells, strict=True)) if whole else None
        try:
            context.keep(_alarm(cells, labels, context))
        except InputError as error:
            reject(line, error)
    for line, reason in sheet.rejected:
        reject(line, InputError(reason))


def _check_header(sheet: tables.Sheet, layout: dict[str, str | None], given: Sequence[str]) -> None:
    for name in given:
        if fold(name) not in map(fold, sheet.header):
            raise unknown("column", name, sheet.header, "named in the mapping file")
    if missing := [field for field in _REQUIRED if not layout[field]]:
        example = ", ".join(f"{field}: COLUMN" for field in missing)
        raise InputError(
            f"found no column for {' or '.join(missing)} among {', '.join(sheet.header):.300}; "
            f"name it in the mapping file, as `columns: {{{example}}}`"
        )


@lru_cache(maxsize=256)
def _picker(keys: tuple[str, ...], columns: Columns) -> tuple["itemgetter[tuple[int, ...]]", bool]:
    """Picks `_FIELDS` from an object's values followed by an empty one, and tells whether any are left."""
    layout = _layout(keys, columns)
    positions = [keys.index(name) if name else len(keys) for name in layout]
    return itemgetter(*positions), not set(keys) <= set(layout)


def read_object(record: Json, context: Context) -> Alarm:
    pick, more = _picker(tuple(record), context.mapping.columns)
    cells = [cell.strip() if type(cell) is str else text(cell) for cell in pick((*record.values(), ""))]
    if context.envelope.message:
        envelope = context.envelope
        for field, value in zip(
            _REQUIRED, (text(envelope.time), envelope.subject, envelope.type), strict=True
        ):
            cells[_FIELDS.index(field)] = cells[_FIELDS.index(field)] or value
    return _alarm(cells, scalars(record) if more else None, context)


def _alarm(cells: Sequence[str], labels: dict[str, str] | None, context: Context) -> Alarm:
    start, date, finish, device, component, name, severity, word, qualifier, key = cells
    if word:
        state = context.states.get(fold(word))
        if state is None:
            raise InputError(f"the state {word!r:.60} is neither raise nor clear; map it under `states`")
    else:
        state = "clear" if fold(severity) in context.clearing else "raise"
    if not (device and name):
        if not (key and state == "clear"):
            raise InputError("no alarm name given" if device else "no device given")
        device = ""
    time = context.times.read(f"{date} {start}" if date and _CLOCK.match(start) else start)
    end = None
    if (
        finish
        and not (tables.is_placeholder(finish) or finish.upper() == "NA")
        and not finish.startswith("0001-")
        and (finish != "0" or not time)
    ):
        state, end = "raise", context.times.read(finish, time)
    key = key and f"row/{context.feed}/{key}"
    return Alarm(time, device, component, name, severity, state, end, qualifier, key, "", False, labels)


def to_objects(alarms: Iterable[Alarm]) -> list[dict[str, str]]:
    """Alarms in our own format, in time order. One that knows its end becomes a raise and a clear."""
    events: list[tuple[float, str, Alarm]] = []
    for alarm in alarms:
        events.append((alarm.time, alarm.state, alarm))
        if alarm.end is not None:
            events.append((alarm.end, "clear", alarm))
    return [
        dict(zip(HEADER, (iso(time), a.device, a.component, a.name, a.severity, state), strict=True))
        | ({"qualifier": a.qualifier} if a.qualifier else {})
        for time, state, a in sorted(events, key=itemgetter(0))
    ]
