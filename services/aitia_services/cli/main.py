"""The `aitia` command: a table of subcommands, each in the module of its name."""

import gc
import io
import logging
import os
import sys
from collections.abc import Iterable
from importlib import import_module
from keyword import iskeyword
from typing import Annotated

import typer

from aitia.errors import AitiaError, InputError

# Each module defines a function of its own name, and imports what is slow (numba, gRPC, SQL) inside it.
_TOPICS = {
    "From alarms": ("demo", "import", "check", "diagnose", "simulate", "discover"),
    "From labelled cases": ("learn", "evaluate"),
    "On one model": ("infer", "mpe", "explain", "convert"),
    "As a service": ("serve", "feedback", "models", "audit", "migrate", "compile"),
    "On ontologies": ("ontology",),
}
COMMANDS = {name: topic for topic, names in _TOPICS.items() for name in names}


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"aitia {version('aitia')}")
        raise typer.Exit


def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Root-cause diagnosis for network operations."""


def build(names: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_root)
    for name in names:
        module = f"{name}_" if iskeyword(name) else name
        command = getattr(import_module(f"aitia_services.cli.{module}"), module)
        if isinstance(command, typer.Typer):
            app.add_typer(command, name=name, rich_help_panel=COMMANDS[name])
        else:
            app.command(name, rich_help_panel=COMMANDS[name])(command)
    return app


def main() -> None:
    """Exit with 0 when the job was done, 2 on bad input, and 1 on any other failure."""
    # Together these take a third off a short command: imports make many objects and no garbage, and idle
    # BLAS threads spin while they wait.
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # its core would print a line at each failed handshake
    if isinstance(sys.stdout, io.TextIOWrapper):  # a locale may lack a name's letters, and JSON is UTF-8
        sys.stdout.reconfigure(encoding="utf-8", errors=sys.stdout.errors)
    compiler = logging.getLogger("aitia.jit")
    compiler.setLevel(logging.INFO)
    compiler.addHandler(logging.StreamHandler())
    compiler.propagate = False
    chosen = tuple(name for name in sys.argv[1:2] if name in COMMANDS)
    try:
        build(chosen or COMMANDS)(prog_name="aitia")
    except AitiaError as error:
        print(f"aitia: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    finally:
        gc.freeze()  # or Python walks every object once more on its way out
