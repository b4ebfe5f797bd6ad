"""Exact inference. A small model runs as a fixed circuit; a larger one is pruned and planned per query."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property

import numpy as np

from aitia.arrays import Bools, Floats, Ints
from aitia.errors import ImpossibleEvidence, InputError, TooLarge
from aitia.inference.differential import DifferentialSolver
from aitia.inference.findings import Weigher
from aitia.inference.results import Batch, Derivatives, Layout, Posteriors
from aitia.inference.stop import NEVER, Stop
from aitia.minimal import minimal_subset
from aitia.models import Evidence, FactorGraph

_LN_10 = math.log(10)
_CHUNK_WEIGHTS = 2**17  # a batch is weighed and solved this many numbers at a time, to stay in cache


class Engine:
    """Answers queries on one model, from any number of threads.

    Evidence maps a variable to a state, or to a likelihood per state. Evidence of probability zero raises
    `ImpossibleEvidence`, a query that needs more than `memory` bytes raises `TooLarge` before it allocates
    them, and one whose `stop` is set from another thread raises `Stopped`.
    """

    def __init__(self, model: FactorGraph, memory: int):
        self.model = model
        self._memory = memory
        # These two are the engine on arrays, for analyses that ask many related queries.
        self.weigher = Weigher(model)
        self.solver = DifferentialSolver(model.flat, memory)
        self._all = Layout(model, self.weigher.starts, model.positions)

    def posteriors(
        self, evidence: Evidence | None = None, targets: Iterable[str] | None = None, *, stop: Stop = NEVER
    ) -> Posteriors:
        """The marginals of `targets`, by default of every variable, and P(evidence)."""
        layout, wanted = self._targets(targets)
        weights, scales = self.weigher.weigh([evidence or {}])
        rows = np.empty(weights.shape)
        log_total = self.solver.solve(weights, wanted, rows, stop).item()
        if log_total == -math.inf:
            raise self._impossible(evidence or {}, stop)
        return Posteriors(layout, rows[0], (log_total + scales.item()) / _LN_10)

    def log10_evidence(self, evidence: Evidence | None = None, *, stop: Stop = NEVER) -> float:
        """log10 P(evidence); in a model that is not normalised, of the total weight that agrees with it."""
        return self.posteriors(evidence, (), stop=stop).log10_evidence

    def batch(
        self, cases: Sequence[Evidence] | Ints, targets: Iterable[str] | None = None, *, stop: Stop = NEVER
    ) -> Batch:
        """`posteriors` for many cases: named findings, or state positions (case, variable), -1 for none."""
        layout, wanted = self._targets(targets)
        starts = self.weigher.starts
        columns: slice | list[int] = slice(None)
        width = starts[-1]
        if targets is not None:
            layout, columns = _narrowed(layout)
            width = len(columns)
        if 8 * len(cases) * width > self._memory:
            raise TooLarge(
                f"the answers to {len(cases):,} cases are past the memory budget of "
                f"{self._memory / 2**20:,.0f} MB; ask for fewer cases or targets at a time"
            )
        rows, log_totals = np.empty((len(cases), width)), np.empty(len(cases))
        step = max(1, _CHUNK_WEIGHTS // starts[-1] // 8) * 8
        for first in range(0, len(cases), step):
            part, at = cases[first : first + step], slice(first, first + step)
            weights, scales = self.weigher.weigh_batch(part, first)
            out = rows[at] if targets is None else np.empty(weights.shape)
            log_totals[at] = self.solver.solve(weights, wanted, out, stop) + scales
            if targets is not None:
                rows[at] = out[:, columns]
            stop.check()
        for case in np.flatnonzero(log_totals == -np.inf)[:1]:
            evidence = self.weigher.evidence(cases[case]) if isinstance(cases, np.ndarray) else cases[case]
            error = self._impossible(evidence, stop)
            error.case = int(case) + 1
            raise error
        return Batch(layout, rows, log_totals / _LN_10)

    def joint(self, names: Sequence[str], evidence: Evidence | None = None, *, stop: Stop = NEVER) -> Floats:
        """The joint posterior of a few variables, with one axis for each in the order given."""
        positions = tuple(map(self.model.position, names))
        if not positions or len(set(positions)) < len(positions):
            raise InputError("a joint needs one or more variables, each named once")
        weights, _ = self.weigher.weigh([evidence or {}])
        table = self.solver.joint(weights[0], positions, stop)
        if table is None:
            raise self._impossible(evidence or {}, stop)
        return table

    def derivatives(self, evidence: Evidence | None = None, *, stop: Stop = NEVER) -> Derivatives:
        """P(evidence), which may be zero here, and its derivative by every table entry and likelihood.

        Nothing is pruned or divided, so the derivatives at zeros are right too.
        """
        evidence = evidence or {}
        weights, scales = self.weigher.weigh([evidence])
        value, tables, slopes, log_scale = self.solver.derivatives(weights[0], stop)
        for name, finding in evidence.items():
            slopes[self._all.span(name)] /= self.model[name].likelihood(finding).max() or 1
        return Derivatives(value, tables, slopes, (log_scale + scales.item()) / _LN_10)

    @cached_property
    def _every_variable(self) -> Bools:
        return np.arange(len(self.model.flat.cards)) < len(self.model.variables)

    def _targets(self, targets: Iterable[str] | None) -> tuple[Layout, Bools]:
        if targets is None:
            return self._all, self._every_variable
        names = dict.fromkeys([targets] if isinstance(targets, str) else targets)
        wanted = np.zeros(len(self.model.flat.cards), np.bool_)
        for name in names:
            wanted[self.model.position(name)] = True
        return Layout(self.model, self._all.starts, names), wanted

    def _impossible(self, evidence: Evidence, stop: Stop) -> ImpossibleEvidence:
        _, nothing = self._targets(())

        def clashes(part: Evidence) -> bool:
            weights, _ = self.weigher.weigh([part])
            try:
                return bool(self.solver.solve(weights, nothing, np.empty(weights.shape), stop) == -np.inf)
            except TooLarge:  # with fewer findings the model is wider; keep what cannot be shown needless
                return False

        return impossible(evidence, clashes)


def impossible(evidence: Evidence, clashes: Callable[[Evidence], bool]) -> ImpossibleEvidence:
    """The error that names a minimal part of `evidence` that still `clashes`."""
    clash = minimal_subset(list(evidence.items()), lambda part: clashes(dict(part)))
    return ImpossibleEvidence(dict(clash))


def _narrowed(layout: Layout) -> tuple[Layout, list[int]]:
    """A layout that holds the targets alone, and the columns of the full one that it takes."""
    starts = [0]
    columns: list[int] = []
    for position, variable in enumerate(layout.model.variables):
        if variable.name in layout.targets:
            columns += range(layout.starts[position], layout.starts[position + 1])
        starts.append(len(columns))
    return layout._replace(starts=starts), columns
