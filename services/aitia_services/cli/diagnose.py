"""`aitia diagnose`: the ranked causes of each incident or case."""

from pathlib import Path
from typing import Annotated

import typer

from aitia.errors import InputError
from aitia_services.cli import connecting, output
from aitia_services.cli.check import DateOrderOption, FragmentsOption, MappingOption, TimezoneOption


@connecting.connected
def diagnose(
    connection: connecting.Connection,
    topology: Annotated[Path | None, typer.Option(metavar="FILE", help="The network.")] = None,
    alarms: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Alarm records to replay on it.")
    ] = None,
    central: Annotated[
        bool, typer.Option("--central", help="One agent that sees everything, in place of one per domain.")
    ] = False,
    mapping_file: MappingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    fragments: FragmentsOption = None,
    messages: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Change records or field reports, in RDF.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Write each incident's composed network here.")
    ] = None,
    cases: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table with one case per row. An empty cell is unobserved."),
    ] = None,
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The agents, to run in this process.")
    ] = None,
    server: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="The gRPC address of a running coalition manager.")
    ] = None,
    deadline: Annotated[
        float,
        typer.Option(min=0.05, max=3600, metavar="SECONDS", help="How long a server may take over a case."),
    ] = 10,
    transcript: Annotated[
        bool, typer.Option("--transcript", help="Show the arguments, round by round.")
    ] = False,
    explain: Annotated[
        bool, typer.Option("--explain", help="With --config, add each agent's explanation of each case.")
    ] = False,
    json: output.JsonFlag = False,
) -> None:
    """Turn recorded alarms into incidents with causes, or name the cause of each case in a table."""
    if topology and alarms and not (cases or config or server):
        from aitia.alarms import mapping
        from aitia_services.cli.replay import replay

        names = mapping.load(mapping_file, timezone, date_order)
        files = topology, alarms, fragments or [], messages or []
        replay(*files, names, central=central, export=export, transcript=transcript, as_json=json)
        return
    if not cases or topology or alarms or central or fragments or messages or export:
        raise InputError("give either --topology and --alarms, or --cases with --config or --server")
    from aitia_services.cli.cases.outcomes import Printer

    printer = Printer(cases, json, transcript)
    if config and not server:
        from aitia_services.cli.cases.local import diagnose_locally

        diagnose_locally(config, cases, printer.add, explain)
    elif server and explain:
        raise InputError("a server explains a case when asked: aitia explain CASE --server HOST:PORT")
    elif server and not config:
        import uvloop

        from aitia_services.cli.cases.remote import diagnose_remotely

        uvloop.run(diagnose_remotely(connection, cases, deadline, printer.add))
    else:
        raise InputError("give either --config, to run the agents here, or --server, to ask running ones")
    printer.finish()
