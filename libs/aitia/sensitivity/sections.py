"""A report as titled tables of text, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from aitia.prose import listing
from aitia.sensitivity import wording
from aitia.sensitivity.evidence import Effect
from aitia.sensitivity.information import Value
from aitia.sensitivity.report import Report, Request
from aitia.sensitivity.wording import figure, percent, signed

EVIDENCE, PARAMETERS, FUNCTIONS = "Evidence", "Parameters that matter most", "Sensitivity functions"


class Section(NamedTuple):
    """A header that starts with `>` is that of a column of numbers."""

    title: str
    note: str
    header: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()

    @property
    def numeric(self) -> list[int]:
        return [column for column, name in enumerate(self.header) if name.startswith(">")]

    @property
    def names(self) -> list[str]:
        return [name.removeprefix(">") for name in self.header]


def sections(report: Report, request: Request) -> list[Section]:
    parts = (
        _evidence(report),
        _tests(report),
        _parameters(report, request),
        _surprise(report),
        _sets(report, request),
    )
    return [section for part in parts for section in part]


def _verdict(effect: Effect) -> str:
    return "separated" if effect.separated else effect.verdict


def _evidence(report: Report) -> Iterator[Section]:
    if report.findings:
        yield Section(
            EVIDENCE,
            "Each finding is weighed given the others, and alone. One bit doubles the odds."
            + " Separated: irrelevant by the graph alone."
            * any(f.in_context.separated or f.alone.separated for f in report.findings),
            ["finding", "given the others", ">bits", "alone", ">bits", ">posterior without it"],
            [
                [
                    f.finding,
                    *(cell for e in (f.in_context, f.alone) for cell in (_verdict(e), signed(e.weight_bits))),
                    percent(f.posterior_without),
                ]
                for f in report.findings
            ],
        )
    if runner_up := report.summary.runner_up:
        rival = runner_up.hypothesis
        plain_negation = (
            rival.variable == report.hypothesis.variable
            and abs(runner_up.posterior + report.posterior - 1) < 1e-9
        )
        if report.contrasts and not plain_negation:
            rows = [[c.finding, signed(c.in_context_bits), signed(c.alone_bits)] for c in report.contrasts]
            note = f"Positive bits favour {report.hypothesis}."
            yield Section(f"Against {rival}", note, ["finding", ">given the others", ">alone"], rows)
    if report.what_if is not None:
        changes = sorted(
            report.what_if, key=lambda w: 1 if w.posterior is None else -abs(w.posterior - report.posterior)
        )
        rows = [
            [f"{w.variable}={w.state}", "impossible" if w.posterior is None else percent(w.posterior)]
            for w in changes
        ]
        yield Section(
            "What if", "One finding is changed and the others stay.", ["instead", ">posterior"], rows
        )


def _names(variables: Sequence[str]) -> str:
    return ", ".join(variables) or "(no findings)"


def _sets(report: Report, request: Request) -> Iterator[Section]:
    capped = f" The search is partial: it stopped after {request.max_subsets:,} subsets."
    if found := report.sets:
        crucial = "Perhaps crucial" if found.partial else "Crucial, as part of every such set"
        yield Section(
            "Sufficient sets",
            f"Each brings the posterior within {percent(request.sufficient)} of its value, and makes the "
            f"other findings redundant. {crucial}: {', '.join(found.crucial) or 'none'}."
            f"{capped * found.partial}",
            ["findings", "minimal", ">redundant"],
            [
                [_names(s.variables), "yes" if s.minimal else "not proved", str(len(s.redundant))]
                for s in found.sufficient
            ],
        )
        share = f"the posterior by more than {percent(request.important)} of its value"
        note = (
            f"Removing one of these sets moves {share}." if found.important else f"No removal moves {share}."
        )
        yield Section(
            "Important sets",
            note + capped * found.partial,
            ["findings"],
            [[_names(s)] for s in found.important],
        )
    if apart := report.discrimination:
        note = f"Positive bits favour {report.hypothesis}." + capped * apart.partial
        rows = [[_names(s.variables), signed(s.bits)] for s in apart.sets]
        yield Section(f"Sets that tell it from {apart.rival}", note, ["findings", ">bits"], rows)
    if (subset := report.subset) and (split := report.split):
        measures = {
            "verdict": _verdict(subset.effect),
            "posterior given them alone": percent(subset.posterior),
            "posterior without them": percent(subset.posterior_without),
            "normalised likelihood": figure(subset.effect.normalised_likelihood),
            "Bayes factor": figure(subset.effect.bayes_factor),
            "fraction of the posterior achieved": figure(subset.fraction),
            "sufficient": "yes" if subset.sufficient else "no",
            "important": "yes" if subset.important else "no",
            "conflict among them, in bits": signed(split.inside_bits),
            "conflict with the others, in bits": signed(split.between_bits),
        }
        note = f"The findings on {listing(subset.variables)}, taken together."
        yield Section("Chosen findings", note, ["measure", ">value"], list(measures.items()))


def _test_table(title: str, note: str, values: Sequence[Value]) -> Section:
    """Columns that would say nothing, or the same as another, are left out."""
    columns: dict[str, Sequence[float | None]] = {
        "bits": [v.information_bits for v in values],
        "bits with rivals": [v.summed_bits for v in values],
        "utility": [v.utility for v in values],
        "variance drop": [v.variance_drop for v in values],
        "cost": [v.cost for v in values],
        "gain": [v.gain for v in values],
    }
    cells = {"test": [" + ".join((*v.after, v.variable)) for v in values]}
    for name, numbers in columns.items():
        texts = [figure(number) for number in numbers]
        repeated = name in ("bits with rivals", "gain") and texts in cells.values()
        if any(number is not None for number in numbers) and not repeated:
            cells[f">{name}"] = texts
    cells[">uncertainty removed"] = [percent(v.share or 0) for v in values]
    cells[">decision stands"] = [percent(v.same_decision) for v in values]
    return Section(title, note, list(cells), list(zip(*cells.values(), strict=True)))


def _tests(report: Report) -> Iterator[Section]:
    decision = report.decision
    note = f"With no further test, the decision is {decision.action}"
    if decision.expected_utility is not None:
        note += f", with an expected utility of {figure(decision.expected_utility)}"
        note += f"; no test can add more than {figure(decision.perfect_utility)}"
    if report.next_tests:
        uncertainty = (
            f"The uncertainty about {report.hypothesis.variable} is {figure(decision.entropy_bits)} bits."
        )
        yield _test_table("Next tests", f"{note}. {uncertainty}", report.next_tests)
    if pairs := report.pairs:
        note = (
            "Two tests can be worth more together than apart." if pairs.pairs else "No two tests bear on it."
        )
        partial = " The search is partial: one test of each pair is among the best alone."
        yield _test_table("Pairs of tests", note + partial * pairs.partial, pairs.pairs)
    if report.together:
        yield _test_table("All the tests together", "Their joint value.", [report.together])
    if report.repairs:
        rows = [[str(r.fault), percent(r.probability), figure(r.cost)] for r in report.repairs]
        note = "By probability per unit of cost, which is the cheapest order if there is one fault."
        yield Section("Repair order", note, ["fault", ">probability", ">cost"], rows)


def _parameters(report: Report, request: Request) -> Iterator[Section]:
    if report.tornado is None:
        yield Section(PARAMETERS, "Not analysed: the model is undirected, or too wide for the memory budget.")
        return
    yield Section(
        PARAMETERS,
        f"Each is moved down and up by {request.spread}, one at a time."
        if report.tornado
        else f"No parameter moves the posterior when it is off by {request.spread}.",
        ["parameter", ">value", ">lowered", ">raised", ">slope"],
        [
            [
                b.name,
                figure(b.value),
                percent(b.posterior_low),
                percent(b.posterior_high),
                figure(b.derivative),
            ]
            for b in report.tornado
        ],
    )
    if report.functions and (request.parameters or report.curves):
        note = "The same answer leads throughout the admissible range. At its vertex, a curve turns steep."
        rows = []
        for function in report.functions:
            f, limits = function.one_way, function.admissible
            if f.equal_shares:
                note += f" The other entries in the row of {f.parameter} are zero, so they get equal shares."
            formula = f"({_sum([(f.a, 't'), (f.b, '')])}) / ({_sum([(f.c, 't'), (f.d, '')])})"
            span = f"{figure(limits.lower or 0)} to {figure(1 if limits.upper is None else limits.upper)}"
            vertex = "none" if f.vertex is None else figure(f.vertex)
            rows.append([str(f.parameter), figure(f.value), formula, span, vertex])
        yield Section(FUNCTIONS, note, ["parameter t", ">value", "posterior", ">admissible", ">vertex"], rows)
    if several := report.n_way:
        symbols = [f"t{i + 1}" for i in range(len(several.parameters))]
        terms = [
            " ".join(s for i, s in enumerate(symbols) if k >> i & 1) for k in range(len(several.numerator))
        ]
        top, bottom = (
            _sum(list(zip(side, terms, strict=True))) for side in (several.numerator, several.denominator)
        )
        rows = [[s, str(p)] for s, p in zip(symbols, several.parameters, strict=True)]
        yield Section(
            "Joint sensitivity function",
            f"The posterior is ({top}) / ({bottom}).",
            ["symbol", "parameter"],
            rows,
        )
    if tuned := report.tuned:
        rows = [[c.name, figure(c.value), figure(c.to), figure(c.distance)] for c in tuned.changes]
        yield Section(
            "Tuning", wording.tuning(tuned), ["parameter", ">from", ">to", ">Chan-Darwiche distance"], rows
        )


def _sum(terms: Sequence[tuple[float, str]]) -> str:
    largest = max(abs(weight) for weight, _ in terms)
    text = " + ".join(
        f"{weight:.4g} {name}".strip() for weight, name in terms if abs(weight) > 1e-12 * largest
    )
    return text.replace("+ -", "- ") or "0"


def _surprise(report: Report) -> Iterator[Section]:
    odd, sampled = report.surprise, report.calibration
    at_odds = odd.surprising or odd.conflict_bits > wording.AT_ODDS
    if not (at_odds or sampled):
        return
    note = f"The conflict is {signed(odd.conflict_bits)} bits; above 0, the findings are at odds."
    if sampled:
        note += (
            f" Of {sampled.samples:,} simulated cases, {percent(sampled.index)} (standard error "
            f"{percent(sampled.error)}) were no likelier than this one, and 95% had a conflict of at most "
            f"{signed(sampled.conflict_limit_bits)} bits."
        )
    rows = [[f.finding, f"{f.surprise_bits:.2f}", signed(f.conflict_bits)] for f in odd.findings]
    yield Section("Surprise", note, ["finding", ">surprise, bits", ">conflict with the others"], rows)
    if at_odds and odd.clashes:
        rows = [[*clash.findings, signed(clash.conflict_bits)] for clash in odd.clashes]
        yield Section(
            "Clashes", "Pairs of findings that rarely go together.", ["finding", "and", ">conflict"], rows
        )
    if at_odds and odd.rare_causes:
        rows = [[str(c.cause), percent(c.prior), percent(c.posterior)] for c in odd.rare_causes]
        yield Section(
            "Rare causes",
            "Any one of these would remove the conflict.",
            ["cause", ">prior", ">posterior"],
            rows,
        )
