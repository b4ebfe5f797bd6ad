"""`aitia learn`: a table of past cases becomes an agent's network, or a coalition's combination."""

import shlex
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from aitia.errors import InputError, located
from aitia_services.cli.output import JsonFlag, emit, note, progress

_TICKS = 1000


class Preset(StrEnum):
    DEFAULT = "default"
    BARMAS = "barmas"


CasesFile = Annotated[Path, typer.Argument(metavar="CASES.csv", help="A row per case, a column per finding.")]
Ignore = Annotated[list[str] | None, typer.Option(metavar="A,B", help="Leave these columns out.")]
Categorical = Annotated[
    list[str] | None, typer.Option(metavar="A,B", help="The numbers in these columns are codes, not amounts.")
]


def names(options: list[str] | None) -> list[str]:
    """The names in an option that is repeated or lists them with commas."""
    return [name.strip() for option in options or () for name in option.split(",") if name.strip()]


def learn(
    table: CasesFile,
    cause: Annotated[str, typer.Option(metavar="COLUMN", help="The column that holds each case's cause.")],
    out: Annotated[
        Path, typer.Option(metavar="MODEL", help="Where to write the network, such as radio.aitia.")
    ],
    columns: Annotated[
        list[str] | None, typer.Option(metavar="A,B", help="Learn from these findings only.")
    ] = None,
    ignore: Ignore = None,
    categorical: Categorical = None,
    require: Annotated[
        list[str] | None, typer.Option(metavar="PARENT:CHILD", help="An edge that the network must have.")
    ] = None,
    forbid: Annotated[
        list[str] | None, typer.Option(metavar="PARENT:CHILD", help="An edge that it must not have.")
    ] = None,
    preset: Annotated[
        Preset, typer.Option(help="barmas searches for a structure with pgmpy.")
    ] = Preset.DEFAULT,
    config: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Learn how to combine these agents' answers, in place of a network."
        ),
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Learn a network, or how to combine agents, from a table of past cases."""
    from aitia.formats import ConversionWarning, save
    from aitia.learning import learner
    from aitia.learning.cases import read_cases
    from aitia.learning.search import learn_by_search

    if out.exists() and table.exists() and out.samefile(table):
        raise InputError("--out would overwrite the cases; name another file", file=out)
    if not out.parent.is_dir():
        raise InputError("cannot write: there is no such folder", file=out)
    if config:
        if columns or ignore or categorical or require or forbid or preset is not Preset.DEFAULT:
            raise InputError(
                "with --config the agents' models are given, so options for a network do not apply"
            )
        _combine(table, cause, config, out, json)
        return
    if preset is Preset.BARMAS and (require or forbid):
        raise InputError("--require and --forbid go with the default learner, not with --preset barmas")
    required, forbidden = list(map(_edge, require or ())), list(map(_edge, forbid or ()))
    with _shares("Reading") as report:
        cases = read_cases(
            table,
            cause,
            columns=names(columns),
            ignore=names(ignore),
            categorical=names(categorical),
            report=report,
        )
    with located(table), _shares("Learning") as report:
        if preset is Preset.BARMAS:
            learnt = learn_by_search(cases)
        else:
            learnt = learner.learn(cases, require=required, forbid=forbidden, report=report)
        notes = [*cases.notes, *learnt.notes]
        findings = [variable.name for variable in learnt.network.variables if variable.role is None]
        if all(len(learnt.network[name]) == 1 for name in findings):
            raise InputError(" ".join(["no column can tell the causes apart.", *notes]))
    with warnings.catch_warnings(record=True) as losses:  # what another format than our own cannot hold
        warnings.simplefilter("always", ConversionWarning)
        save(learnt.network, out)
    notes += [str(loss.message) for loss in losses]

    causes = learnt.network[cases.cause.name].states
    if json:
        summary = {"model": str(out), "cases": len(cases), "causes": causes, "findings": findings}
        emit(summary | {"held_out": learnt.held_out, "held_out_error": learnt.error, "notes": notes})
        return
    for remark in notes:
        note(remark)
    print(f"Wrote {out}: {len(causes)} causes and {len(findings)} findings, from {len(cases):,} cases.")
    if learnt.held_out:
        print(f"A trial fit was right in {1 - learnt.error:.1%} of {learnt.held_out:,} held-out cases.")
    if columns:
        note(
            "Once each agent has its model and a file lists them, learn what their columns show only "
            f"together:\n  aitia learn {shlex.quote(str(table))} --cause {shlex.quote(cases.cause.name)} "
            "--config AGENTS.yaml --out combination.json"
        )


def _combine(table: Path, cause: str, config: Path, out: Path, json: bool) -> None:
    from aitia.argumentation import record
    from aitia_services.cli.cases import combining

    coalition = combining.load_coalition(config, cause, out)
    cases = combining.read_for(coalition, table, cause)
    with located(table), _shares("Learning") as report:
        rehearsal = combining.rehearse_table(coalition, cases, lambda done: report(done * 0.6))
        old, new = rehearsal.marks()
        report(0.2)
        combination = rehearsal.fit()
    record.write(combination, out)
    blend = combination.variables[rehearsal.variable]
    trust = {agent: dict(zip(blend.causes, own.trust, strict=True)) for agent, own in blend.agents.items()}
    if json:
        summary = {"combination": str(out), "cases": blend.cases, "trust": trust}
        emit(summary | {"held_out": {"before": old, "after": new}, "notes": cases.notes})
        return
    for remark in cases.notes:
        note(remark)
    print(f"Wrote {out}: how to combine {', '.join(trust)}, from {blend.cases:,} cases.")
    if new.cases:
        print(f"On held-out cases, partly hidden, errors went from {old.error:.1%} to {new.error:.1%}.")
    print(f"To use it, name it as dialogue.combination in {config}.")


@contextmanager
def _shares(description: str) -> Iterator[Callable[[float], None]]:
    """A progress bar that is told each share of the work as it is done."""
    done = 0.0
    with progress(description, _TICKS) as advance:

        def report(share: float) -> None:
            nonlocal done
            advance(int(done + share * _TICKS) - int(done))
            done += share * _TICKS

        yield report


def _edge(text: str) -> tuple[str, str]:
    ends = text.split("->" if "->" in text else ":")
    if len(ends) != 2:
        raise InputError(f"write an edge as PARENT:CHILD or 'PARENT->CHILD', not {text!r}")
    return ends[0].strip(), ends[1].strip()
