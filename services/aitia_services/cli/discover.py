"""`aitia discover`: fragments for a feed's own alarm types, learnt from its history."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aitia.errors import InputError, located
from aitia.files import write_bytes
from aitia.prose import printable
from aitia_services.cli.check import DateOrderOption, MappingOption, TimezoneOption
from aitia_services.cli.output import JsonFlag, emit, note, table

if TYPE_CHECKING:
    from aitia.alarms.mapping import Mapping
    from aitia.discovery.history import History
    from aitia.discovery.rules import Rule

_SHOWN = 20


def discover(
    alarms: Annotated[Path, typer.Option(metavar="FILE", help="The alarm history, in any supported format.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A new file for the fragments.")],
    topology: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The network. Without it, no device has neighbours.")
    ] = None,
    topology_out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Also write the topology, with the devices that only alarms name."),
    ] = None,
    mapping_file: MappingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Learn which alarm types cause which, and write that as fragments to review."""
    from aitia.alarms import mapping
    from aitia.discovery.graph import learn
    from aitia.discovery.rules import measure
    from aitia.discovery.writing import dumps
    from aitia.topology.reading import write

    for path in filter(None, (out, topology_out)):
        if path.is_file() and path.stat().st_size:
            raise InputError("already exists, and may hold someone's changes; name a new file", file=path)
    if topology_out and topology_out.resolve() == out.resolve():
        raise InputError("--out and --topology-out must be different files", file=out)
    history = _read(alarms, topology, mapping.load(mapping_file, timezone, date_order), mapping_file)
    edges = learn(history)
    measures = measure(history, edges)
    if topology_out:
        write(history.topology, topology_out)
    write_bytes(out, dumps(history, measures).encode())
    names = history.types
    if as_json:
        pairs = [(names[edge.cause], names[edge.effect]) for edge in edges]
        emit({"edges": pairs, "rules": [_record(rule, names) for rule in measures.rules]})
    elif measures.rules:
        _show(measures.rules, names)
    _account(history, len(edges), len(edges) - len({rule.edge for rule in measures.rules}))
    if history.strangers and not topology_out:
        note(
            f"{len(history.strangers):,} device(s) are in no topology, so a diagnosis cannot explain their "
            "alarms; --topology-out writes one that has them"
        )
    if edges:
        note(f"Review {out}, then pass it to `aitia diagnose --fragments`.")


def _read(alarms: Path, topology: Path | None, names: "Mapping", mapping_file: Path | None) -> "History":
    from aitia.alarms import reading
    from aitia.alarms.resolver import Resolver
    from aitia.discovery.history import collect
    from aitia.topology.reading import read

    imported = read([topology]) if topology else None
    if imported and imported.notes:
        note(f"{topology}: not all of it was taken as it stands; `aitia import` lists what changed")
    network = imported.topology if imported else None
    with located(mapping_file):
        resolver = Resolver(network, names)
        resolver.check_mapping()
        resolver.maintenance()
    batch = reading.read(alarms, names)
    if batch.rejected:
        first = f"{batch.rejected[0].place}: {batch.rejected[0].reason}"
        if not batch.alarms:
            raise InputError(f"no record could be read; {first}", file=alarms)
        note(f"{len(batch.rejected):,} record(s) rejected, which `aitia check` lists; {printable(first)}")
    with located(alarms):
        return collect(batch, network, names)


def _record(rule: "Rule", names: list[str]) -> dict[str, object]:
    return {
        "cause": names[rule.edge.cause],
        "effect": names[rule.edge.effect],
        "direct": rule.edge.direct,
        "from": rule.reach.source,
        "to": rule.reach.target,
        "support": rule.support,
        "trials": rule.trials,
        "strength": round(rule.strength, 4),
        "delay": round(rule.delay, 3),
        "early": round(rule.early, 4),
    }


def _show(rules: "list[Rule]", names: list[str]) -> None:
    rows = [
        (
            names[rule.edge.cause],
            names[rule.edge.effect],
            rule.reach.target.replace("_", " ") if rule.reach.where else f"same {rule.reach.target}",
            f"{rule.support:,}",
            f"{rule.trials:,}",
            f"{rule.delay:+.0f} s",
            f"{rule.early:.0%}",
        )
        for rule in sorted(rules, key=lambda rule: -rule.support)[:_SHOWN]
    ]
    table(("Cause", "Effect", "On", "Seen", "Of", "Delay", "First"), rows, right=[3, 4, 5, 6])
    if len(rules) > _SHOWN:
        print(f"and {len(rules) - _SHOWN:,} more, which --json lists")


def _account(history: "History", edges: int, unwritten: int) -> None:
    from aitia.discovery.history import MIN_ONSETS

    note(f"{edges:,} edge(s) among {len(history.types):,} type(s), from {len(history.time):,} alarm(s)")
    if history.rare:
        note(f"{len(history.rare):,} type(s) were raised fewer than {MIN_ONSETS} times, and are left out")
    if len(history.types) < 2:
        note("Nothing to learn: it takes two alarm types that have each been raised often enough")
    elif not edges:
        note("No two types occur together more than chance allows; a longer history may show some")
    if unwritten:
        note(f"{unwritten:,} edge(s) join places that no fragment relates, such as two ports of one device")
