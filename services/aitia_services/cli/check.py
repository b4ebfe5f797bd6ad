"""`aitia check`: how much of an alarm feed is understood, before anything is diagnosed."""

from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aitia.errors import InputError, located
from aitia.files import write_bytes
from aitia.prose import printable
from aitia_services.cli.output import JsonFlag, emit, note, table

if TYPE_CHECKING:
    from aitia.alarms.coverage import Coverage

_SHOWN = 10

MappingOption = Annotated[
    Path | None, typer.Option("--mapping", help="What the feed's names and labels mean.")
]
TimezoneOption = Annotated[str | None, typer.Option(help="The zone of times that give none, such as UTC.")]
FragmentsOption = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="Fragments to add or change; may be repeated.")
]
DateOrderOption = Annotated[
    str | None, typer.Option(help="day-first or month-first, for dates like 01/02/2027.")
]


def check(
    alarms: Annotated[Path, typer.Option(help="Alarm records, in any supported format.")],
    topology: Annotated[Path | None, typer.Option(help="The network, in any supported format.")] = None,
    mapping_file: MappingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    fragments: FragmentsOption = None,
    draft: Annotated[
        Path | None, typer.Option(help="Write a mapping file to fill in for what is unknown.")
    ] = None,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exit with 1 if any record is rejected or unmatched.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Show which alarm records are understood, and draft a mapping for the rest."""
    from aitia.alarms import coverage, mapping, reading
    from aitia.alarms.resolver import Resolver
    from aitia.topology.reading import read

    if draft and draft.exists():
        raise InputError(
            "already exists; draft to a new file, which will include what --mapping says", file=draft
        )
    imported = read([topology]) if topology else None
    if imported and imported.notes:
        note(f"{topology}: not all of it was taken as it stands; `aitia import` lists what changed")
    names = mapping.load(mapping_file, timezone, date_order)
    resolver = Resolver(imported.topology if imported else None, names, _alarm_types(fragments))
    with located(mapping_file):
        resolver.check_mapping()
        resolver.maintenance()
    for remark in resolver.strange_types():
        note(printable(f"{mapping_file}: {remark}"))
    found = coverage.measure(reading.read(alarms, resolver.mapping), resolver)
    if as_json:
        emit(found)
    else:
        _show(found)
    if draft:
        write_bytes(draft, coverage.draft(found, resolver).encode())
        note(f"Fill in {draft}, then pass it as --mapping.")
    elif not as_json and (found.unmatched or found.unknown_severities):
        note("\nAdd --draft mapping.yaml to get a mapping file with these names to fill in.")
    if strict and (found.rejected or found.unmatched):
        raise typer.Exit(1)


def _alarm_types(fragments: list[Path] | None) -> list[str]:
    if not fragments:
        return []
    from aitia.fragments.library import Library

    return Library.load(fragments).alarm_types


def _show(found: "Coverage") -> None:
    ignored = f", {found.ignored:,} not alarms" if found.ignored else ""
    print(
        f"{found.records:,} records: {found.matched:,} matched, {found.unmatched:,} unmatched but kept, "
        f"{found.rejected:,} rejected{ignored}"
    )
    parts = {f"{d}:{part}": n for d, tally in found.unknown_components.items() for part, n in tally.items()}
    _tally("Alarm type", found.types, len(found.types))
    _tally("Unknown alarm name", found.unknown_alarms)
    _tally("Unknown device", found.unknown_devices)
    _tally("Unknown component", dict(sorted(parts.items(), key=lambda item: -item[1])))
    _tally("Unknown severity", found.unknown_severities)
    _tally("Outcome", found.outcomes, len(found.outcomes))
    if found.rejections:
        print()
        table(("Rejected", "Reason"), [(each.place, each.reason) for each in found.rejections[:_SHOWN]])
        _more(len(found.rejections) - _SHOWN)


def _tally(title: str, counts: dict[str, int], shown: int = _SHOWN) -> None:
    if counts:
        print()
        rows = [(name, f"{n:,}") for name, n in islice(counts.items(), shown)]
        table((title, "Records"), rows, right=[1])
        _more(len(counts) - shown)


def _more(count: int) -> None:
    if count > 0:
        print(f"and {count:,} more, which --json lists")
