"""`aitia infer`: marginals and the probability of the evidence."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated

import typer

from aitia.errors import numbered
from aitia_services.cli import output, query

if TYPE_CHECKING:
    from aitia.inference.results import Posteriors
    from aitia.models import Evidence, FactorGraph

_BAR_WIDTH = 20
_UNSETTLED = 1e-3
_ANSWER_SHARE = 1 / 16


def infer(
    model_path: query.ModelArgument,
    findings: query.FindingsOption = None,
    evidence: query.EvidenceOption = None,
    targets: Annotated[
        list[str] | None,
        typer.Option("-t", "--target", metavar="VAR", help="Only this variable. Repeatable."),
    ] = None,
    memory: query.MemoryOption = query.DEFAULT_MEGABYTES,
    exact: Annotated[
        bool, typer.Option("--exact", help="Refuse a model past the memory budget, instead of approximating.")
    ] = False,
    json: output.JsonFlag = False,
) -> None:
    """Show the posterior of each variable of a model, given some findings."""
    from aitia.formats.findings import Reader

    model, cases = query.read_query(model_path, findings, evidence)
    targets = targets and Reader(model).names(targets)
    results = _answers(model, cases, targets, memory, exact)
    for number, (case, result) in enumerate(zip(cases, results, strict=True), 1):
        if json:
            record = {"posteriors": dict(result), "log10_evidence": result.log10_evidence}
            output.emit(record | {"exact": result.exact, "disagreement": result.disagreement})
            continue
        if len(cases) > 1:
            typer.secho(f"\nCase {number}", bold=True)
        _show(result, case)


def _answers(
    model: "FactorGraph", cases: list["Evidence"], targets: list[str] | None, megabytes: int, exact: bool
) -> Iterator["Posteriors"]:
    """Each case's answer, holding no more of them at a time than fit in a small part of the budget."""
    from aitia.inference.approximate import best_posteriors

    memory, noted = megabytes * 2**20, False
    engine = model.compile(memory)
    step = max(1, int(_ANSWER_SHARE * memory / (8 * engine.weigher.starts[-1])))
    for first in range(0, len(cases), step):
        with numbered(first + 1 if len(cases) > 1 else None):
            results = best_posteriors(engine, cases[first : first + step], targets, memory, exact_only=exact)
        if not (noted or all(result.exact for result in results)):
            output.note(f"Too wide for an exact answer in {megabytes:,} MB: the figures are approximate.")
            noted = True
        yield from results


def _show(result: "Posteriors", case: "Evidence") -> None:
    rows = []
    for name, marginal in result.items():
        if isinstance(case.get(name), str):
            rows.append([name, str(case[name]), "observed", ""])
            continue
        for place, (state, chance) in enumerate(marginal.items()):
            figure = f"{chance:.1e}" if 0 < chance < 5e-5 else f"{chance:.4f}"
            rows.append(["" if place else name, state, figure, "#" * round(_BAR_WIDTH * chance)])
    output.table(["variable", "state", "probability", ""], rows, right=[2])
    # A small disagreement bounds no error, so the figure is left to the JSON.
    unsettled = ", and it did not settle" if result.disagreement > _UNSETTLED else ""
    sureness = "exact" if result.exact else f"approximate, with no bound on the error{unsettled}"
    typer.echo(f"log10 P(evidence) = {result.log10_evidence:.6g} ({sureness})")
