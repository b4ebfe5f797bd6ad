"""`aitia explain`: why a hypothesis is believed, how firmly, and what to test next."""

import os
import shlex
import shutil
import textwrap
from dataclasses import fields
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aitia.errors import InputError, numbered
from aitia.prose import printable
from aitia_services.cli import connecting, output, query

if TYPE_CHECKING:
    from aitia.sensitivity import Inquiry, Test
    from aitia.sensitivity.briefs import Brief
    from aitia.sensitivity.notation import Notation
    from aitia.sensitivity.report import Report, Request

_CURVES = 4
_EVIDENCE, _PARAMETERS, _TESTS = "Evidence", "Parameters", "Tests and decisions"
_SERVER = "With --server"
_OF_SERVED = {"subject", "results", "top", "html", "json", *(f.name for f in fields(connecting.Connection))}
Texts = list[str] | None


def _option(name: str, metavar: str | None, panel: str | None, text: str, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, help=text, rich_help_panel=panel, **limits)


@connecting.connected
def explain(
    context: typer.Context,
    connection: connecting.Connection,
    subject: Annotated[
        str,
        typer.Argument(metavar="MODEL|ID", help="A model file, or an incident or case of a running server."),
    ],
    hypotheses: Annotated[
        Texts,
        _option("--hypothesis", "VAR=STATE", None, "What to explain. If repeated: that any of them holds."),
    ] = None,
    findings: query.FindingsOption = None,
    evidence: query.EvidenceOption = None,
    rivals: Annotated[
        Texts,
        _option("--rival", "VAR=STATE", None, "An alternative; by default the other states. Repeatable."),
    ] = None,
    what_if: Annotated[
        bool, _option("--what-if", None, _EVIDENCE, "Try each other state of each finding.")
    ] = False,
    sets: Annotated[
        bool,
        _option("--sets", None, _EVIDENCE, "Find sufficient, crucial, important and discriminating sets."),
    ] = False,
    subset: Annotated[
        Texts, _option("--subset", "VAR", _EVIDENCE, "Judge these findings together. Repeatable.")
    ] = None,
    sufficient: Annotated[
        str, _option("--sufficient", "SHARE", _EVIDENCE, "A sufficient set comes this near the posterior.")
    ] = "5%",
    important: Annotated[
        str,
        _option("--important", "SHARE", _EVIDENCE, "Removing an important set moves it by more than this."),
    ] = "20%",
    max_subsets: Annotated[
        int, _option("--max-subsets", "N", _EVIDENCE, "The cap on each search.", min=1)
    ] = 4096,
    samples: Annotated[
        int,
        _option("--samples", "N", _EVIDENCE, "Estimate the surprise index from N cases.", min=0, max=10**6),
    ] = 0,
    vary: Annotated[
        str,
        _option("--vary", "SPREAD", _PARAMETERS, "How wrong one may be: 2x in odds, 20% of itself, or 0.05."),
    ] = "2x",
    parameters: Annotated[
        Texts,
        _option(
            "--parameter", "TEXT", _PARAMETERS, "Give the function of 'xray=yes | either=no'. Repeatable."
        ),
    ] = None,
    goal: Annotated[
        str | None,
        _option("--goal", "TEXT", _PARAMETERS, "Tune one to reach '>=0.9', 'difference>=0.2' or 'ratio>=3'."),
    ] = None,
    tests: Annotated[
        Texts, _option("--test", "VAR", _TESTS, "Consider only these tests. Repeatable.")
    ] = None,
    test_costs: Annotated[
        Texts, _option("--cost", "VAR=COST", _TESTS, "The cost of a test. Repeatable.")
    ] = None,
    test_errors: Annotated[
        Texts, _option("--error", "VAR=RATE", _TESTS, "How often a test misreads. Repeatable.")
    ] = None,
    costs_path: Annotated[
        Path | None, _option("--costs", "FILE", _TESTS, "Tests, utilities and repair costs, in YAML or JSON.")
    ] = None,
    price: Annotated[
        float | None, _option("--price", "BITS", _TESTS, "Rank by bits less this many per unit of cost.")
    ] = None,
    threshold: Annotated[
        str | None, _option("--threshold", "P", _TESTS, "The decision is whether the posterior reaches P.")
    ] = None,
    pairs: Annotated[bool, _option("--pairs", None, _TESTS, "Search pairs of tests.")] = False,
    together: Annotated[
        bool, _option("--together", None, _TESTS, "Value all the chosen tests as one.")
    ] = False,
    results: Annotated[
        Texts, _option("--result", "TEST=OUTCOME", _SERVER, "First enter the result of a test. Repeatable.")
    ] = None,
    top: Annotated[int, _option("--top", "N", None, "Rows in each table.", min=1)] = 10,
    html: Annotated[Path | None, _option("--html", "FILE", None, "Also write a report with charts.")] = None,
    memory: query.MemoryOption = query.DEFAULT_MEGABYTES,
    json: output.JsonFlag = False,
) -> None:
    """Show why a hypothesis or a diagnosis is believed, how firmly, and what to test next."""
    model_path, typed = Path(subject), _typed(context)
    served = "server" in typed or results  # AITIA_SERVER may be set for other commands
    if not hypotheses:
        if typed - _OF_SERVED or (not served and os.path.isfile(subject)):  # noqa: PTH113 (any text)
            raise InputError("say what to explain in the model, with --hypothesis VAR=STATE")
        _explain_served(connection, subject, results or [], top, html, json)
        return
    if served:
        raise InputError("--server and --result go with the id of an incident or case, and no --hypothesis")
    from aitia import sensitivity
    from aitia.sensitivity import notation
    from aitia.sensitivity.report import Request, make_report

    model, cases = query.read_query(model_path, findings, evidence)
    if html:
        _check_page(html, len(cases), [model_path, evidence, costs_path])
    model, hypothesis = sensitivity.any_of(model, list(map(notation.Notation(model).hypothesis, hypotheses)))
    read, engine = notation.Notation(model), model.compile(memory * 2**20)
    costs = read.costs(costs_path, hypothesis.variable) if costs_path else notation.Costs()
    others = [read.hypothesis(text) for text in rivals or ()]
    if hypothesis in others:
        raise InputError(f"{hypothesis} is the hypothesis, so it cannot be a --rival")
    for number, case in enumerate(cases, 1):
        with numbered(number if len(cases) > 1 else None):
            inquiry = sensitivity.Inquiry(engine, case, hypothesis, others or None)
            planner = sensitivity.Planner(
                inquiry,
                _tests(inquiry, read, costs.tests, tests, test_costs, test_errors),
                utilities=costs.utilities,
                numbers=costs.numbers,
                threshold=None if threshold is None else notation.number(threshold, "--threshold"),
                price=price,
            )
            request = Request(
                count=top,
                spread=notation.spread(vary),
                parameters=[read.parameter(text) for text in parameters or ()],
                curves=_CURVES if html else 0,
                goal=None if goal is None else notation.goal(goal, inquiry.runner_up),
                what_if=what_if,
                sets=sets,
                sufficient=notation.number(sufficient, "--sufficient"),
                important=notation.number(important, "--important"),
                max_subsets=max_subsets,
                subset=[read.variable(name).name for name in subset or ()],
                pairs=pairs,
                together=together,
                repairs=costs.repairs,
                samples=samples,
            )
            report = make_report(inquiry, request, planner)
        if html:
            _write_page(html, report, request, model_path.name)
        if json:
            output.emit(sensitivity.plain(report))
        else:
            _show(report, request, f"Case {number}" if len(cases) > 1 else None)


def _typed(context: typer.Context) -> set[str]:
    sources = {name: context.get_parameter_source(name) for name in context.params}
    return {name for name, source in sources.items() if source and source.name == "COMMANDLINE"}


def _explain_served(
    connection: connecting.Connection, name: str, results: list[str], top: int, html: Path | None, json: bool
) -> None:
    import uvloop

    from aitia.files import write_bytes
    from aitia.sensitivity.page import briefs_page
    from aitia_services.cli.explain_served import fetch

    briefs = uvloop.run(fetch(connection, name, results))
    if html:
        write_bytes(html, briefs_page(briefs).encode())
        output.note(f"Wrote {html}")
    for brief in briefs:
        if json:
            output.emit(brief.as_json())
            continue
        show_brief(brief)
        if brief.tornado:
            output.table(brief.NUMBERS, islice(brief.numbers(), top), right=range(1, len(brief.NUMBERS)))
        if test := brief.next_test:
            result = shlex.quote(f"{test.name}={'|'.join(test.outcomes)}")
            output.note(printable(f"While it is open, enter one outcome with --result {result}"))
        typer.echo()


def show_brief(brief: "Brief") -> None:
    typer.secho(printable(f"{brief.id}, by the evidence of {brief.domain}"), bold=True)
    for sentence in map(printable, brief.sentences):
        typer.echo(
            textwrap.fill(
                sentence, 110, initial_indent="  ", subsequent_indent=" " * 4, break_on_hyphens=False
            )
        )
    typer.echo()


def _tests(
    inquiry: "Inquiry",
    read: "Notation",
    filed: "list[Test] | None",
    names: Texts,
    costs: Texts,
    errors: Texts,
) -> "list[Test]":
    """The tests of `--test`, else of the file, else of the model, with any figures typed for them."""
    from msgspec.structs import replace

    from aitia.sensitivity.information import Test, default_tests

    usual = (
        default_tests(inquiry) if filed is None else [t for t in filed if inquiry.state(t.variable) is None]
    )
    known = {test.variable: test for test in usual}
    variables = [read.variable(name) for name in names or ()]
    chosen = {v.name: known.get(v.name, Test(v.name, v.cost)) for v in variables} or known
    for option, texts in ("cost", costs), ("error", errors):
        for text in texts or ():
            name, value = read.assignment(text, f"--{option}")
            if name in chosen:
                chosen[name] = replace(chosen[name], **{option: value})
            elif name not in inquiry.evidence:
                raise InputError(
                    f"--{option} names {name!r}, which is not among the tests; add it with --test"
                )
    return list(chosen.values())


def _check_page(path: Path, cases: int, inputs: list[Path | None]) -> None:
    if cases != 1:
        raise InputError(f"--html reports on one case, and the evidence has {cases}")
    if any(other and other.resolve() == path.resolve() for other in inputs):
        raise InputError("--html would overwrite this input", file=path)


def _write_page(path: Path, report: "Report", request: "Request", source: str) -> None:
    from aitia.files import write_bytes
    from aitia.sensitivity.page import page

    write_bytes(path, page(report, request, source).encode())
    output.note(f"Wrote {path}")


def _show(report: "Report", request: "Request", heading: str | None) -> None:
    from aitia.sensitivity.sections import sections

    width = min(shutil.get_terminal_size((110, 24)).columns, 110)
    if heading:
        typer.secho(f"\n{heading}", bold=True)
    for sentence in map(printable, report.sentences):
        typer.echo(textwrap.fill(sentence, width, subsequent_indent="  ", break_on_hyphens=False))
    for section in sections(report, request):
        typer.secho(f"\n{printable(section.title)}", bold=True, underline=True)
        typer.secho(textwrap.fill(printable(section.note), width, break_on_hyphens=False), dim=True)
        if section.rows:
            output.table(section.names, section.rows[: request.count], section.numeric)
        if len(section.rows) > request.count:
            typer.secho(f"... and {len(section.rows) - request.count:,} more (--top N)", dim=True)
