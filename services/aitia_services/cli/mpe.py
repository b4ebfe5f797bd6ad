"""`aitia mpe`: the most probable explanation."""

import math
import signal
import sys
import time
from collections import defaultdict, deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import asdict
from functools import partial
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from aitia.errors import InputError
from aitia.prose import printable
from aitia_services.cli import output, query

if TYPE_CHECKING:
    from aitia.inference.mpe import BucketError, Result

_Method = Literal["auto", "elimination", "mini-bucket", "aobb", "best-first", "branch-and-reduce"]
_WIPE = "\r\x1b[K"


def mpe(
    model_path: query.ModelArgument,
    findings: query.FindingsOption = None,
    evidence: query.EvidenceOption = None,
    time_limit: Annotated[
        float | None, typer.Option(metavar="S", min=0, help="Give the best found after this long, per case.")
    ] = None,
    best: Annotated[int, typer.Option("-m", "--best", metavar="M", min=1, help="List the M best.")] = 1,
    over: Annotated[
        list[str] | None,
        typer.Option(metavar="VAR", help="Choose this variable; sum out the rest. Repeatable."),
    ] = None,
    method: Annotated[_Method, typer.Option(help="How to solve.")] = "auto",
    i_bound: Annotated[int | None, typer.Option(min=1, help="The most variables in a mini-bucket.")] = None,
    memory: query.MemoryOption = query.DEFAULT_MEGABYTES,
    look_ahead: Annotated[
        int | None, typer.Option(metavar="DEPTH", min=0, help="Levels to look ahead.")
    ] = None,
    threshold: Annotated[float, typer.Option(help="Look ahead to buckets with more relative error.")] = 0.01,
    errors: Annotated[bool, typer.Option("--bucket-errors", help="Also list the bucket errors.")] = False,
    tree: Annotated[bool, typer.Option("--tree", help="Also draw them on the pseudo-tree.")] = False,
    json: output.JsonFlag = False,
) -> None:
    """Find the most probable state of every variable of a model, given some findings."""
    from aitia.formats.findings import Reader
    from aitia.inference.mpe import Options, bucket_errors, solve

    if time_limit is not None and math.isnan(time_limit):
        raise InputError("--time-limit must be a number of seconds")
    options, budget = Options(method, i_bound, look_ahead, threshold), memory * 2**20
    model, cases = query.read_query(model_path, findings, evidence)
    over = over and Reader(model).names(over)
    for number, case in enumerate(cases, 1):
        rows = bucket_errors(model, case, options, over=over, memory=budget) if errors or tree else []
        run = partial(solve, model, case, over=over, best=best, options=options, memory=budget)
        result, seconds, interrupted = _watch(run, math.inf if time_limit is None else time_limit)
        if json:
            extra = {"bucket_errors": [asdict(row) for row in rows]} if errors or tree else {}
            for record in _records(result):
                output.emit(record | {"seconds": seconds, "case": number} | extra)
        else:
            if len(cases) > 1:
                typer.secho(f"\nCase {number}", bold=True)
            if errors:
                _list_errors(rows)
            if tree:
                _draw(rows)
            _show(result, seconds)
        if interrupted:
            output.note(f"Interrupted at case {number} of {len(cases)}.")
            return


def _watch(run: Callable[..., "Result"], time_limit: float) -> tuple["Result", float, bool]:
    """Solve in another thread while this one keeps time, shows the bounds and listens for Ctrl-C."""
    from numba.core.event import install_listener

    from aitia.inference.mpe import Stop
    from aitia_services.cli.stopwatch import Stopwatch

    stop, live, watch = Stop(), sys.stderr.isatty(), Stopwatch()
    latest: deque[Result] = deque(maxlen=1)
    interrupted, shown = False, 0.0

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        stop.set()

    previous = signal.signal(signal.SIGINT, interrupt)
    with install_listener("numba:compiler_lock", watch), ThreadPoolExecutor(1) as pool:
        solving = pool.submit(lambda: (run(stop=stop, on_progress=latest.append), watch.seconds()))
        try:
            while not wait([solving], 0.01).done and watch.seconds() < time_limit:
                if latest and time.monotonic() - shown > (0.1 if live else 1) and watch.seconds() > 0.2:
                    shown, line = time.monotonic(), _bounds(latest.pop(), watch.seconds())
                    print(
                        _WIPE + line if live else line, end="" if live else "\n", file=sys.stderr, flush=True
                    )
        finally:
            stop.set()
            signal.signal(signal.SIGINT, previous)
            print(_WIPE if live else "", end="", file=sys.stderr, flush=True)
        return *solving.result(), interrupted


def _bounds(result: "Result", seconds: float) -> str:
    found, bound = result.log10_value, result.log10_upper_bound
    return f"{seconds:6.1f} s  log10 best {found:.6f}  at most {bound:.6f}  gap {bound - found:.3g}"


def _records(result: "Result") -> list[dict[str, object]]:
    names = "assignment", "log10_value", "log10_upper_bound", "optimal", "impossible", "nodes"
    record = {name: getattr(result, name) for name in names}
    return [record | asdict(found) | {"rank": i} for i, found in enumerate(result.explanations, 1)] or [
        record
    ]


def _show(result: "Result", seconds: float) -> None:
    effort, ranked = f"{result.nodes:,} nodes, {seconds:.2f} s", result.explanations
    if result.impossible:
        typer.echo(f"No solution: every assignment that fits the findings has probability zero ({effort}).")
    elif not ranked:
        typer.echo(f"No assignment was found in time, though one may exist ({effort}).")
    else:
        header = [f"#{rank}" for rank in range(1, len(ranked) + 1)] if len(ranked) > 1 else ["state"]
        rows = [[name, *(found.assignment[name] for found in ranked)] for name in ranked[0].assignment]
        output.table(["variable", *header], rows)
        values = ", ".join(f"{found.log10_value:.9g}" for found in ranked)
        sureness = "optimal" if result.optimal else f"not proven; at most {result.log10_upper_bound:.9g}"
        typer.echo(f"log10 value = {values} ({sureness}; {effort})")


def _list_errors(rows: list["BucketError"]) -> None:
    lines = [
        [
            row.variable,
            str(row.context),
            str(row.mini_buckets),
            *(f"{number:.3g}" for number in (row.mean, row.relative, row.dead_ends)),
            "sampled" if row.sampled else "exact",
        ]
        for row in rows
        if row.mini_buckets > 1
    ]
    header = ["bucket", "context", "parts", "mean error", "relative", "dead ends", "measured"]
    output.table(header, lines, right=range(1, 6))
    typer.echo(f"{len(lines)} of {len(rows)} buckets are split; the others have no error.\n")


def _draw(rows: list["BucketError"]) -> None:
    """Each variable's largest subtree goes on straight below it, which keeps a deep tree narrow."""
    children: dict[str | None, list[BucketError]] = defaultdict(list)
    sizes: dict[str | None, int] = defaultdict(lambda: 1)
    for row in reversed(rows):
        children[row.parent].append(row)
        sizes[row.parent] += sizes[row.variable]
    pending = [(row, "", "") for row in children[None]]
    while pending:
        row, lead, indent = pending.pop()
        bar = f"  {'#' * math.ceil(20 * row.relative)} {row.relative:.3g}" if row.relative else ""
        typer.echo(f"{lead}{'*' if row.relevant else 'o'} {printable(row.variable)}{bar}")
        below = sorted(children[row.variable], key=lambda child: -sizes[child.variable])
        pending += [(child, indent, indent) for child in below[:1]]
        pending += [(child, indent + "|-", indent + "| ") for child in below[1:]]
    typer.echo("Bars show mean relative error; look-ahead follows the buckets marked *.\n")
