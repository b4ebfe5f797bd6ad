"""Results go to standard output and everything else to standard error."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Protocol

import msgspec
import typer

from aitia.prose import printable

if TYPE_CHECKING:
    from rich.console import Console

JsonFlag = Annotated[bool, typer.Option("--json", help="Write only JSON, one object per line.")]


class Advance(Protocol):
    def __call__(self, steps: int = 1, /) -> None: ...


def emit(record: object) -> None:
    """One JSON line. Infinite and undefined numbers become null."""
    sys.stdout.write(msgspec.json.encode(record).decode() + "\n")


def note(message: str) -> None:
    print(message, file=sys.stderr)


def console(stderr: bool = False) -> "Console":
    """A console that prints users' names as they are, never as markup."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False)


def table(header: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[int] = ()) -> None:
    """Aligned columns of printable text; those at the positions in `right` are aligned right."""
    from rich.cells import cell_len

    lines = [[*map(printable, line)] for line in (header, *rows)]
    widths = [max(cell_len(line[column]) for line in lines) for column in range(len(header))]
    texts = []
    for line in lines:
        gaps = [" " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)]
        cells = [gaps[i] + cell if i in right else cell + gaps[i] for i, cell in enumerate(line)]
        texts.append("  ".join(cells).rstrip())
    typer.echo("\n".join([typer.style(texts[0], bold=True), *texts[1:]]))


@contextmanager
def progress(description: str, total: int) -> Iterator[Advance]:
    """A progress bar, where standard error is a terminal."""
    if not sys.stderr.isatty():
        yield lambda steps=1, /: None
        return
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(description), total=total)
        yield lambda steps=1, /: bar.advance(task, steps)
