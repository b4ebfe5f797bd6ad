"""`aitia serve`: all services in one process, or one of them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from aitia_services.cli.check import DateOrderOption, FragmentsOption, MappingOption, TimezoneOption

if TYPE_CHECKING:
    from aitia_services.runtime.wiring import Options


def _port(text: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(min=0, max=65535, metavar="N", help=text)
    return option


def _elsewhere(service: str) -> typer.models.OptionInfo:
    option: typer.models.OptionInfo = typer.Option(
        metavar="HOST:PORT", help=f"The {service} service for the console, if it runs elsewhere."
    )
    return option


def serve(
    service: Annotated[
        str, typer.Argument(help="all, coalition, agent, inference, sensitivity, ontology or console.")
    ] = "all",
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="The agents and the dialogue.")] = None,
    topology: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The network. Each domain gets an agent for its alarms."),
    ] = None,
    mapping_file: MappingOption = None,
    timezone: TimezoneOption = None,
    date_order: DateOrderOption = None,
    fragments: FragmentsOption = None,
    data_dir: Annotated[Path, typer.Option(metavar="DIR", help="Where the databases go.")] = Path(
        "aitia-data"
    ),
    http_port: Annotated[
        int | None, _port("8470 by default; a free one without the manager, or with 0.")
    ] = None,
    grpc_port: Annotated[
        int | None, _port("7470 by default; a free one without the manager, or with 0.")
    ] = None,
    host: Annotated[
        str, typer.Option(metavar="IP", help="Where to listen. Beyond loopback it takes tokens and TLS.")
    ] = "127.0.0.1",
    advertise: Annotated[
        str | None, typer.Option(metavar="HOST[:PORT]", help="The name by which others reach the gRPC port.")
    ] = None,
    log_format: Annotated[
        Literal["auto", "json", "text"], typer.Option(help="auto is text on a terminal, and JSON elsewhere.")
    ] = "auto",
    log_level: Annotated[
        Literal["debug", "info", "warning", "error"], typer.Option(case_sensitive=False)
    ] = "info",
    agents: Annotated[
        list[str] | None, typer.Option("--agent", metavar="NAME", help="Run only this agent. Repeatable.")
    ] = None,
    coalition: Annotated[
        str | None,
        typer.Option(
            metavar="HOST:PORT", help="The manager, if it runs elsewhere; 127.0.0.1:7470 by default."
        ),
    ] = None,
    inference: Annotated[str | None, _elsewhere("inference")] = None,
    sensitivity: Annotated[str | None, _elsewhere("sensitivity")] = None,
    ontology: Annotated[str | None, _elsewhere("ontology")] = None,
) -> None:
    """Run the coalition manager, the agents and the console, together or apart, until interrupted."""
    import uvloop

    from aitia_services.runtime import logs, tracing
    from aitia_services.runtime.config import read_config
    from aitia_services.runtime.wiring import Options

    settings = read_config(config)
    settings.content.alarms.override(topology, mapping_file, timezone, date_order, fragments or ())
    given = {"coalition": coalition, "inference": inference, "sensitivity": sensitivity, "ontology": ontology}
    remote = {name: address for name, address in given.items() if address}
    options = Options(
        settings, data_dir, service, agents or (), host, grpc_port, http_port, remote, advertise
    )
    with logs.written(log_format, log_level), tracing.exporting(service):
        uvloop.run(_run(options))


async def _run(options: "Options") -> None:
    import asyncio
    import gc
    import logging
    import signal

    from aitia_services.runtime.wiring import running

    async with running(options) as process:
        gc.freeze()  # a full collection would walk all of numba and SQLAlchemy, in the middle of some call
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, process.host.stopping.set)
        logging.getLogger(__name__).info(
            "serving %s: gRPC on %s, HTTP on %s (%s)",
            options.service,
            process.host.address,
            process.url,
            "tokens are needed" if options.config.content.security.tokens else "no token is needed",
        )
        await process.host.stopping.wait()
