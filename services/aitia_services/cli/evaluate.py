"""`aitia evaluate`: how often agents that learn from a table would name the right cause."""

from collections import defaultdict
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from aitia.errors import InputError, located, unknown
from aitia_services.cli.learn import CasesFile, Categorical, Ignore, Preset, names
from aitia_services.cli.output import JsonFlag, emit, note, progress, table

if TYPE_CHECKING:
    from aitia.evaluation.protocol import Setup, Track
    from aitia.evaluation.scores import Score
    from aitia.evaluation.splits import Splits
    from aitia.learning.cases import Cases

    Results = dict[Setup, dict[str, Score]]


class Tracks(StrEnum):
    SHARED = "shared"
    PRIVATE = "private"
    BOTH = "both"


class Folding(StrEnum):
    AUTO = "auto"
    RANDOM = "random"
    PATTERN = "pattern"
    BOTH = "both"


def evaluate(
    file: CasesFile,
    cause: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column of causes.", show_default="the last")
    ] = None,
    agents: Annotated[
        list[str] | None, typer.Option(metavar="N,N", help="Sizes of coalition.", show_default="2,3,4")
    ] = None,
    track: Annotated[Tracks, typer.Option(help="Whether agents share their evidence.")] = Tracks.BOTH,
    conditions: Annotated[
        list[str] | None,
        typer.Option(metavar="0,R25", help="What is hidden.", show_default="0,R25,R50,F25,F50"),
    ] = None,
    folds: Annotated[int, typer.Option(min=1, max=10, help="Test only this many of the ten folds.")] = 10,
    folding: Annotated[
        Folding, typer.Option(help="pattern keeps alike cases in one fold; auto adds it if many are alike.")
    ] = Folding.AUTO,
    splits: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take folds and masks from here.")
    ] = None,
    hide_first: Annotated[
        tuple[int, int] | None, typer.Option(metavar="N N", help="How many columns F25 and F50 hide.")
    ] = None,
    preset: Annotated[Preset, typer.Option(help="barmas runs the method as published.")] = Preset.DEFAULT,
    combine: Annotated[
        bool, typer.Option(help="Learn how to combine the agents, as `aitia learn --config` does.")
    ] = True,
    ignore: Ignore = None,
    categorical: Categorical = None,
    json: JsonFlag = False,
) -> None:
    """Cross-validate a coalition of agents on a table of past cases."""
    from aitia.evaluation.protocol import Setup
    from aitia.evaluation.splits import CONDITIONS, has_repeats, make_splits, read_splits
    from aitia.learning.cases import read_cases
    from aitia.learning.screening import blank_unusable, screen

    hidings = list(dict.fromkeys(name.upper() for name in names(conditions) or CONDITIONS))
    for name in hidings:
        if name not in CONDITIONS:
            raise unknown("condition", name, CONDITIONS)
    with located(file):
        cases = read_cases(file, cause, ignore=names(ignore), categorical=names(categorical))
        for remark in (*cases.notes, *screen(cases).notes):
            note(remark)
    cases = blank_unusable(cases)
    plan = read_splits(splits, cases) if splits else make_splits(cases, file.name.partition(".")[0])
    if hide_first:
        if not 0 <= min(hide_first) <= max(hide_first) <= len(cases.columns):
            raise InputError(f"--hide-first takes numbers from 0 to {len(cases.columns)}")
        plan = replace(plan, first_hidden=hide_first)
    if folding is Folding.AUTO:
        folding = Folding.BOTH if has_repeats(cases) else Folding.RANDOM
    tracks: list[Track] = ["shared", "private"]
    setups = [
        Setup(chosen, size, preset.value, by_pattern, combine)
        for by_pattern in (False, True)
        if folding in (Folding.BOTH, Folding.PATTERN if by_pattern else Folding.RANDOM)
        for chosen in tracks
        if track in (chosen, Tracks.BOTH)
        for size in _sizes(names(agents), len(cases.columns))
    ]
    with located(file):
        results = _run(cases, plan, setups, folds, hidings)
    (_emit if json else _print)(results)


def _sizes(given: list[str], findings: int) -> list[int]:
    for text in given:
        if not (text.isdecimal() and 1 <= int(text) <= findings):
            raise InputError(f"--agents takes numbers from 1 to {findings}, a finding for each, not {text!r}")
    return sorted(set(map(int, given)) or {min(size, findings) for size in (2, 3, 4)})


def _run(cases: "Cases", plan: "Splits", setups: "list[Setup]", folds: int, hidings: list[str]) -> "Results":
    from aitia.evaluation.protocol import run_fold
    from aitia.evaluation.scores import Score

    results: Results = {setup: defaultdict(Score) for setup in setups}
    with progress("Evaluating", len(setups) * folds * len(hidings)) as advance:
        for fold in range(folds):
            for setup in setups:
                for condition, score in run_fold(cases, plan, setup, fold, hidings):
                    results[setup][condition] += score
                    advance()
    if not all(scores[hidings[0]].cases for scores in results.values()):
        raise InputError("the folds that were chosen hold no case")
    return results


def _folding(setup: "Setup") -> str:
    return "pattern" if setup.by_pattern else "random"


def _emit(results: "Results") -> None:
    for setup, scores in results.items():
        record = {"folding": _folding(setup), "track": setup.track, "agents": setup.agents}
        for condition, score in scores.items():
            counts = {"condition": condition, "cases": score.cases, "wrong": score.wrong}
            emit(record | counts | {"error": score.error, "calibration_error": score.calibration_error})


def _print(results: "Results") -> None:
    rows = []
    for setup, scores in results.items():
        first = next(iter(scores.values()))
        figures = [score.error for score in scores.values()] + [first.calibration_error]
        rows.append([_folding(setup), setup.track, str(setup.agents), f"{first.cases:,}"])
        rows[-1] += [f"{figure:.3f}" for figure in figures]
    header = ["Folds", "Track", "Agents", "Cases", *(f"Error {name}" for name in scores), "Calibration"]
    table(header, rows, right=range(2, len(header)))
