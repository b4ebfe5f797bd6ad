"""`aitia audit`: what left each domain."""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aitia.errors import InputError, unknown
from aitia.prose import printable
from aitia_services.cli import output

if TYPE_CHECKING:
    from aitia_services.runtime.audit import Record


def audit(
    data_dir: Annotated[Path, typer.Option(metavar="DIR", help="That of `aitia serve`.")] = Path(
        "aitia-data"
    ),
    domain: Annotated[str | None, typer.Option(metavar="NAME", help="Only this domain.")] = None,
    case: Annotated[str | None, typer.Option(metavar="ID", help="Only this case.")] = None,
    since: Annotated[
        datetime | None,
        typer.Option(formats=["%Y-%m-%d"], metavar="YYYY-MM-DD", help="From this day, in UTC."),
    ] = None,
    json: output.JsonFlag = False,
) -> None:
    """Show every message that an agent sent out of its domain, and who read its data."""
    from heapq import merge

    from aitia_services.runtime import audit as logs

    names = logs.domains(data_dir)
    if not names:
        raise InputError(
            "no audit log can be read here; give the --data-dir of a running agent", file=data_dir
        )
    if domain is not None and domain not in names:
        raise unknown("domain", domain, names)
    streams = [logs.read(data_dir, name, since and since.date()) for name in ([domain] if domain else names)]
    for record in merge(*streams, key=lambda record: record.time):
        if case in (None, record.case_id):
            (_emit if json else _print)(record)


def _content(record: "Record") -> dict[str, Any]:
    from importlib import import_module
    from pkgutil import iter_modules

    from google.protobuf import descriptor_pool, json_format, message, message_factory

    from aitia_api import v1

    if not record.type or record.sha256:
        return {"sha256": record.sha256} if record.sha256 else {}
    pool = descriptor_pool.Default()
    try:
        pool.FindMessageTypeByName(record.type)
    except KeyError:
        for module in iter_modules(v1.__path__):
            if module.name.endswith("_pb2"):
                import_module(f"{v1.__name__}.{module.name}")
    try:
        sent = message_factory.GetMessageClass(pool.FindMessageTypeByName(record.type)).FromString(
            record.message
        )
    except (KeyError, message.DecodeError):
        return {"unreadable": record.type}
    return json_format.MessageToDict(sent, preserving_proto_field_name=True)


def _emit(record: "Record") -> None:
    fields = {name: getattr(record, name) for name in ("time", "domain", "to", "method", "case_id")}
    output.emit(fields | {"message": _content(record) or None})


def _print(record: "Record") -> None:
    case = f", case {record.case_id!r}" if record.case_id else ""
    heading = f"{record.time:%F %T}Z {record.domain} -> {record.to}: {record.method}{case}"
    typer.secho(printable(heading), bold=True)
    for line in _lines(_content(record), ""):
        typer.echo(f"    {printable(line)}")


def _lines(content: dict[str, Any], prefix: str) -> Iterator[str]:
    import json

    for key, value in content.items():
        if isinstance(value, dict) and key.isidentifier() and all(map(str.isidentifier, value)):
            yield from _lines(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}: {json.dumps(value)}"
