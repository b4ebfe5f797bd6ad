"""`aitia ontology`: check ontologies, list their diagnoses, debug them, and evaluate the debugger."""

import inspect
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import is_dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from aitia.errors import InputError
from aitia_services.cli import output
from aitia_services.cli.ontology_options import Choices, Inputs, guard_output
from aitia_services.cli.output import JsonFlag, emit, note

if TYPE_CHECKING:
    from aitia.ontology.checking import Finding
    from aitia.ontology.evaluation import Trial
    from aitia.ontology.manchester import Names
    from aitia.ontology.problem import Problem

ontology = typer.Typer(no_args_is_help=True, help="Find the wrong axioms of ontologies and alignments.")

_Texts = list[str] | None


def _command(function: Callable[..., None]) -> Callable[..., None]:
    """Register a command, spreading each parameter that is a dataclass into an option per field."""
    own = inspect.signature(function).parameters.values()
    groups: dict[str, Any] = {p.name: p.annotation for p in own if is_dataclass(p.annotation)}
    members = {name: inspect.signature(group).parameters for name, group in groups.items()}
    spread = [field for p in own for field in (members[p.name].values() if p.name in groups else [p])]

    def command(**given: Any) -> None:
        built = {
            name: groups[name](**{key: given.pop(key) for key in keys}) for name, keys in members.items()
        }
        function(**built, **given)

    command.__dict__["__signature__"] = inspect.Signature(spread)
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    ontology.command(function.__name__, help=function.__doc__)(command)
    return function


def _texts(problem: "Problem", names: "Names", axioms: Iterable[int]) -> list[str]:
    return [names.text(problem.axioms[number].term) for number in sorted(axioms)]


def _print_axioms(problem: "Problem", names: "Names", axioms: Iterable[int]) -> None:
    several = problem.axioms and problem.axioms[0].source != problem.axioms[-1].source
    for axiom in (problem.axioms[number] for number in sorted(axioms)):
        source = typer.style(f"  [{Path(axiom.source).name}]", dim=True) if several else ""
        typer.echo(f"    {names.text(axiom.term)}{source}")


@_command
def check(
    inputs: Inputs,
    full: Annotated[bool, typer.Option("--full", help="Justify consequences as well as roots.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 if anything is wrong.")] = False,
    json: JsonFlag = False,
) -> None:
    """Say whether the ontologies are consistent, which classes are unsatisfiable, and why."""
    from aitia.ontology.checking import explain
    from aitia.ontology.manchester import Names
    from aitia.ontology.reasoner import Undecided
    from aitia.ontology.theory import Theory

    with inputs.reasoner() as hermit:
        problem = inputs.load(hermit)
        theory = Theory(problem, hermit)
        try:
            findings = explain(theory, full)
        except Undecided as error:
            if json:
                emit({"consistent": None, "unsatisfiable": None, "reason": str(error)})
            raise
    names = Names(problem)
    if json:
        records = [
            {
                "class": finding.subject and finding.subject.value,
                "follows_from": [root.value for root in finding.roots],
                "axioms": _texts(problem, names, finding.justification),
            }
            for finding in findings
        ]
        emit(
            {
                "consistent": theory.consistent,
                "unsatisfiable": sorted(finding.subject.value for finding in findings if finding.subject),
                "roots": [
                    finding.subject.value for finding in findings if finding.subject and not finding.roots
                ],
                "justifications": records,
                "logical_axioms": len(problem.axioms),
                "skipped_correspondences": sum(axiom is None for _, axiom in problem.correspondences),
            }
        )
    else:
        _print_findings(problem, names, findings)
    if strict and findings:
        raise typer.Exit(1)


def _print_findings(problem: "Problem", names: "Names", findings: Sequence["Finding"]) -> None:
    roots = sum(not finding.roots for finding in findings)
    if not findings:
        state = "Consistent, and every class is satisfiable" if problem.coherent else "Consistent"
    elif findings[0].subject is None:
        state = "Inconsistent"
    else:
        state = f"Consistent. Unsatisfiable classes: {len(findings)}, of which roots: {roots}"
    typer.secho(f"{state} ({len(problem.axioms):,} axioms).", bold=True)
    for place, finding in enumerate(findings):
        if finding.subject is None:
            typer.echo("\nThese cannot all hold:")
        elif finding.roots:
            gap = "\n" if finding.justification or place == roots else ""
            typer.echo(
                f"{gap}{names.text(finding.subject)} follows from {', '.join(map(names.text, finding.roots))}"
            )
        else:
            typer.echo(f"\n{names.text(finding.subject)} is unsatisfiable because:")
        _print_axioms(problem, names, finding.justification)


@_command
def diagnoses(
    inputs: Inputs,
    every: Annotated[bool, typer.Option("--all", help="Every minimal diagnosis, as it is found.")] = False,
    count: Annotated[int, typer.Option("-n", "--count", min=1, max=10_000, help="How many to list.")] = 9,
    conflicts: Annotated[
        bool, typer.Option("--conflicts", help="List the minimal conflicts met instead.")
    ] = False,
    holds: Annotated[_Texts, typer.Option(metavar="AXIOM", help="This must follow. Repeatable.")] = None,
    fails: Annotated[_Texts, typer.Option(metavar="AXIOM", help="This must not follow. Repeatable.")] = None,
    json: JsonFlag = False,
) -> None:
    """List minimal sets of axioms whose removal repairs the ontologies, the most probable first."""
    from aitia.ontology.debugger import Debugger
    from aitia.ontology.dialogue import AddTests, Dialogue, apply
    from aitia.ontology.phrases import parse_axioms

    with inputs.reasoner() as hermit:
        debugger, dialogue = Debugger(inputs.load(hermit), hermit), Dialogue()
        problem, names, search = debugger.problem, debugger.names, debugger.search
        if holds or fails:
            given, denied = (parse_axioms(texts or (), names) for texts in (holds, fails))
            dialogue = apply(dialogue, AddTests(given, tuple((axiom,) for axiom in denied)))
        tests = debugger.tests(dialogue)
        found: Iterable[tuple[Iterable[int], dict[str, Any]]]
        if every:
            found = ((axioms, {}) for axioms in search.every(tests))
        else:
            leading, exact, _ = debugger.diagnoses(dialogue, count)
            found = [(d.axioms, {"probability": d.probability, "exact_order": exact}) for d in leading]
            if not exact and not conflicts:
                note("note: the order is approximate; each of these is a minimal diagnosis all the same")
        if conflicts and list(found):
            found = [(axioms, {}) for axioms in search.conflicts(tests)]
        for rank, (axioms, more) in enumerate(found, 1):
            if not axioms:
                note("Nothing needs repair.")
            elif json:
                emit({"axioms": _texts(problem, names, axioms), **more})
            else:
                chance = f" ({more['probability']:.1%})" if more else ""
                typer.secho(f"{'Conflict' if conflicts else 'Diagnosis'} {rank}{chance}", bold=True)
                _print_axioms(problem, names, axioms)


@_command
def debug(
    inputs: Inputs,
    choices: Choices,
    session: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where answers are saved; NAME.session.json here.")
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Write the repaired ontology.")] = None,
    out_alignment: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Write the repaired alignment; SSSOM if it ends in .tsv."),
    ] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Take back the last step of a saved session.")] = False,
    json: JsonFlag = False,
) -> None:
    """Find the wrong axioms by answering questions. Run it again to resume."""
    from contextlib import closing

    from aitia import files
    from aitia.ontology import alignments
    from aitia.ontology.debugger import Debugger
    from aitia.ontology.dialogue import Undo, apply
    from aitia.ontology.export import Repair
    from aitia.ontology.sources import syntax_for
    from aitia_services.cli.ontology_terminal import Terminal, open_session
    from aitia_services.ontology.guide import Guide

    if not (session or inputs.paths()):
        raise InputError("give an ontology file, a --topology, or a --session to resume")
    session = session or Path(f"{(inputs.alignment or inputs.paths())[0].name}.session.json")
    syntax = syntax_for(out) if out else "rdfxml"
    with inputs.reasoner() as hermit:
        problem, dialogue = open_session(session, inputs.load(hermit) if inputs.paths() else None)
        # Imports, and the files of a resumed session, are not on the command line.
        read = [*inputs.paths(), *map(Path, {axiom.source for axiom in problem.axioms}), session]
        guard_output(out, read)
        guard_output(out_alignment, [*read, *([out] if out else [])])
        if out_alignment and not problem.correspondences:
            raise InputError("--out-alignment needs an --alignment")
        dialogue = dialogue.with_settings(choices.over(dialogue.settings))
        with closing(Guide(Debugger(problem, hermit))) as guide:
            dialogue = Terminal(guide, apply(dialogue, Undo()) if undo else dialogue, session).run()
        if not dialogue.finished:
            note(f"\nSaved. To go on: aitia ontology debug --session {session}")
            if json:
                emit({"finished": False, "questions": dialogue.asked, "session": str(session)})
            return
        repair, names = Repair.of(problem, dialogue), guide.debugger.names
        if out:
            files.write_bytes(out, repair.ontology(hermit, syntax))
    if out_alignment:
        files.write_bytes(out_alignment, repair.alignment(alignments.format_for(out_alignment)))
        if repair.beyond_alignment():
            note("note: the repair also changes the ontologies, which only --out writes")
    if json:
        removed = _texts(problem, names, dialogue.diagnoses[0].axioms)
        emit({"finished": True, "questions": dialogue.asked, "axioms": removed, "diff": repair.diff(names)})
    elif repair.removed or repair.added:
        typer.echo(f"\nThe repair (questions asked: {dialogue.asked}):\n{repair.diff(names)}", nl=False)
    else:
        typer.echo("Nothing needs repair.")
    if repair.removed and not (out or out_alignment):
        note("Run the command again with --out FILE to write the repaired ontology.")


@_command
def evaluate(
    inputs: Inputs,
    choices: Choices,
    reference: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The right alignment; targets avoid its correspondences."),
    ] = None,
    targets: Annotated[int, typer.Option(min=1, max=1000, help="How many intended repairs to draw.")] = 5,
    seed: int = 0,
    json: JsonFlag = False,
) -> None:
    """Compare ENT, SPL, RIO and the chosen settings, with a simulated user and good and misleading priors."""
    from aitia.ontology import alignments, evaluation
    from aitia.ontology.dialogue import Settings
    from aitia.ontology.sources import read_source

    contestants = evaluation.contestants(choices.over(Settings()))
    right = alignments.parse(read_source(reference)) if reference else None
    if reference and not inputs.alignment:
        raise InputError("--reference needs an --alignment")
    trials = []
    with inputs.reasoner() as hermit:
        problem = inputs.load(hermit)
        drawn = evaluation.draw_targets(problem, hermit, targets, seed, right)
        with output.progress("Debugging", 2 * len(drawn)) as advance:
            for trial in evaluation.experiment(problem, hermit, drawn, contestants, time.perf_counter):
                trials.append(trial)
                advance()
    if not trials:
        note("Nothing needs repair.")
    for priors in evaluation.PRIORS if trials else ():
        _report(priors, [trial for trial in trials if trial.priors == priors], json)


def _report(priors: str, trials: Sequence["Trial"], json: bool) -> None:
    from aitia.ontology.evaluation import compare, summarise

    summaries = {name: summarise([trial.runs[name] for trial in trials]) for name in trials[0].runs}
    if json:
        emit({"priors": priors, "runs": len(trials), "strategies": summaries, **compare(trials)})
        return
    typer.secho(f"\n{priors.capitalize()} priors; runs with a simulated user: {len(trials)}", bold=True)
    keys = list(summaries["ent"])
    rows = [
        [key.replace("_", " "), *(f"{summary[key]:.1f}" for summary in summaries.values())] for key in keys
    ]
    output.table(["", *summaries], rows, right=range(1, len(summaries) + 1))
    for key, share in compare(trials).items():
        typer.echo(f"{key.replace('_', ' ')}: {share:.0%}")
