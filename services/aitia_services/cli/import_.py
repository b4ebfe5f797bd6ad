"""`aitia import`: an inventory in any format, as a topology in ours."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aitia.errors import InputError
from aitia.files import read_text
from aitia.prose import printable
from aitia_services.cli.folders import make_folder
from aitia_services.cli.output import JsonFlag, emit, note

if TYPE_CHECKING:
    from aitia.topology.model import Topology

_COUNTED = ("devices", "links", "sites", "domains", "risks", "circuits", "bundles", "feeds", "services")


def import_(
    sources: Annotated[
        list[str],
        typer.Argument(
            metavar="SOURCE...",
            help="A topology file, NetBox's pages or their folder, or NetBox's URL; then any tables of "
            "devices or of risks to add.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option("--out", "-o", help="A .yaml, .json or .ttl file. Default: standard output."),
    ] = None,
    slices: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Write a file for each domain, with only what it may know."),
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(help="A file with NetBox's API token. Default: the variable NETBOX_TOKEN.")
    ] = None,
    allow_http: Annotated[bool, typer.Option("--allow-http", help="Send the token without TLS.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Convert NetBox, GraphML, GML, containerlab, RFC 8345, CSV or RDF, and list what could not be traced."""
    from aitia.topology import reading
    from aitia_services.connectors import netbox

    urls = [source for source in sources if "://" in source]
    files = [source for source in sources if source not in urls]
    if len(urls) > 1:
        raise InputError("give one NetBox URL at a time")
    token = read_text(token_file) if token_file else os.environ.get("NETBOX_TOKEN", "")
    pages = netbox.pages(urls[0], token.strip(), allow_http) if urls else ()
    topology, form, notes = reading.read(files, pages)
    written = _slices(topology, slices) if slices else {}
    if out and os.path.realpath(out) in map(os.path.realpath, written):
        raise InputError("a slice gets this name; write the whole topology to another file", file=out)
    written |= {out: topology} if out else {}
    for target in written:
        if target.exists() and any(Path(file).exists() and target.samefile(file) for file in files):
            raise InputError("this is also a source, which would be lost; write to another file", file=target)
    if slices:
        make_folder(slices)
    for target, part in written.items():
        reading.write(part, target)
    counts = {name: len(getattr(topology, name)) for name in _COUNTED}
    if as_json:
        shown = {} if written else {"topology": topology.inventory}
        emit({"format": form, **counts, "notes": notes} | shown)
        return
    if not written:
        sys.stdout.buffer.write(reading.dumps(topology).encode())
        sys.stdout.flush()
    for line in notes:
        note(printable(line))
    summary = ", ".join(f"{n:,} {name if n > 1 else name[:-1]}" for name, n in counts.items() if n)
    note(f"{form}: {summary}" + (f"; written to {', '.join(map(str, written))}" if written else ""))


def _slices(topology: "Topology", folder: Path) -> dict[Path, "Topology"]:
    """Each domain's slice, in a file that is named after its agent."""
    from aitia_services.runtime.domains import agent_name

    files = {domain: folder / f"{agent_name(domain)}.yaml" for domain in topology.domains}
    if len({file.name.casefold() for file in files.values()}) < len(files):
        raise InputError(f"some of these domains are too alike to get an agent each: {', '.join(files)}")
    return {file: topology.slice(domain) for domain, file in files.items()}
