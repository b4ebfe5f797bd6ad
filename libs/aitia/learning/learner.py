"""The default learner: cause -> hidden mode -> findings, with a forest of edges among the findings.

Given the mode the findings form a forest, so a query costs no more than one pass over the tables, whichever
findings are missing.
"""

import math
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from aitia.arrays import Floats, Ints
from aitia.errors import TooLarge
from aitia.learning.cases import Cases, Report
from aitia.learning.edges import Edge, Rules, resolve
from aitia.learning.ensemble import Modes
from aitia.learning.fitting import Fit
from aitia.learning.holding import held_out_parts
from aitia.learning.mixture import Coded
from aitia.learning.origin import origin
from aitia.learning.screening import Screened, screen
from aitia.models import BayesianNetwork, Table, Variable

_MAX_REQUIRED_ENTRIES = 2_000_000
_BACK_OFF = 2.0  # imagined cases that pull a counted row towards the coarser one


@dataclass(frozen=True, eq=False)
class Learnt:
    """A network, with remarks on the table, and the error on `held_out` of its rows (NaN if on none)."""

    network: BayesianNetwork
    notes: tuple[str, ...]
    held_out: int = 0
    error: float = math.nan
    # The loss on those rows: of the network, which has seen them, and of understudies, which have not.
    losses: tuple[float, float] = (0.0, 0.0)
    # Disjoint sets of rows, and for the number of each a shorter fit of the same design without it.
    parts: Sequence[Ints] = ()
    understudy: Callable[[int], BayesianNetwork] | None = None


def learn(
    cases: Cases,
    *,
    require: Collection[Edge] = (),
    forbid: Collection[Edge] = (),
    report: Report = lambda done: None,
) -> Learnt:
    """A network that names the cause from any subset of the findings."""
    screened = screen(cases)
    rules = resolve(screened, require, forbid)
    data, cause = screened.data, screened.cause
    modelled = np.array([j for j in range(len(data.cards)) if j not in rules.detached], np.int64)
    ruled = _ruled_tables(screened, rules)
    if not len(modelled):
        prior = Table([cause], np.bincount(data.causes) / len(data.causes))
        return Learnt(assemble(cases, screened, {cause.name: prior} | ruled), screened.notes)
    parts = held_out_parts(screened.cases)

    @cache
    def without(number: int) -> Screened:
        return screened.rebinned(np.delete(np.arange(len(cases)), parts[number]))

    fixed = np.where(rules.fixed < 0, -1, np.searchsorted(modelled, rules.fixed))[modelled]
    barred = rules.barred[np.ix_(modelled, modelled)]
    fit = Fit(data.select(modelled), parts, lambda n: without(n).data.select(modelled), barred, fixed, report)

    def understudy(number: int) -> BayesianNetwork:
        own = without(number)
        rest = replace(own, data=own.data.take(np.delete(np.arange(len(cases)), parts[number])))
        tables = _mixture_tables(fit.understudy(number), own, modelled) | _ruled_tables(rest, rules)
        return assemble(cases, own, tables)

    network = assemble(cases, screened, _mixture_tables(fit.modes, screened, modelled) | ruled)
    return Learnt(network, screened.notes, fit.held_out, fit.error, fit.losses, parts, understudy)


def assemble(cases: Cases, screened: Screened, tables: dict[str, Table]) -> BayesianNetwork:
    """The network of `tables` and the constant columns: first the cause, then the file's order."""
    tables = tables | {variable.name: Table([variable], [1]) for variable in screened.constants}
    names = dict.fromkeys([screened.cause.name, *(column.name for column in cases.columns), *tables])
    ordered = [tables[name] for name in names if name in tables]
    return BayesianNetwork([table.child for table in ordered], ordered, screened.cause.name)


def _mixture_tables(modes: Modes, screened: Screened, modelled: Ints) -> dict[str, Table]:
    cause, cause_of = screened.cause, modes.cause_of
    name = f"{cause.name}_mode"
    while any(variable.name == name for variable in (*screened.findings, *screened.constants)):
        name += "_"
    states = [f"{cause.states[c]}_{k - np.searchsorted(cause_of, c) + 1}" for k, c in enumerate(cause_of)]
    mode = Variable(name, tuple(states), role="hidden", label=origin(np.bincount(screened.data.causes)))
    joint = (cause_of == np.arange(len(cause))[:, None]) * modes.weights
    tables = [Table([cause], joint.sum(axis=1)), Table([cause, mode], _normalised(joint))]
    findings = [screened.findings[j] for j in modelled]
    for j, (finding, above) in enumerate(zip(findings, modes.layout.forest, strict=True)):
        parent = [findings[above]] if above >= 0 else []
        block = np.moveaxis(modes.block(j), 2, 0).astype(float)
        tables.append(Table([mode, *parent, finding], _normalised(block).ravel()))
    return {table.child.name: table for table in tables}


def _ruled_tables(screened: Screened, rules: Rules) -> dict[str, Table]:
    """Counted tables for the findings that have several required parents or may not depend on the cause."""
    ruled = {}
    for child, parents in rules.counted.items():
        scope = [screened.findings[j] for j in (*parents, child)]
        if child not in rules.detached:
            scope.insert(0, screened.cause)
        if math.prod(map(len, scope)) > _MAX_REQUIRED_ENTRIES:
            raise TooLarge(f"{scope[-1].name!r} has too many required parents for one table; require fewer")
        values = counted(screened.data, parents, child, by_cause=child not in rules.detached)
        ruled[scope[-1].name] = Table(scope, values)
    return ruled


def counted(data: Coded, parents: list[int], child: int, by_cause: bool) -> Floats:
    """P(child | cause if `by_cause`, parents). A thin row leans on the row with one parent fewer."""
    given = [(data.causes, data.kinds)] if by_cause else []
    given += [(data.findings[:, j].astype(np.int64), data.cards[j]) for j in parents]
    estimate = np.full(data.cards[child], 1 / data.cards[child])
    for depth in range(len(given) + 1):
        columns, shape = zip(*given[:depth], (data.findings[:, child], data.cards[child]), strict=True)
        rows = np.array(columns)
        cells = np.ravel_multi_index(tuple(rows[:, (rows >= 0).all(axis=0)]), shape)
        counts = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
        estimate = _normalised(counts + _BACK_OFF * (estimate[..., None, :] if depth else estimate))
    return estimate


def _normalised(weights: Floats) -> Floats:
    rows: Floats = weights / weights.sum(axis=-1, keepdims=True)
    return rows
