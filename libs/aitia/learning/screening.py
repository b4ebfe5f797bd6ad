"""From columns to variables: bins for numbers, and a word about columns that would mislead."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aitia.arrays import Floats, Ints
from aitia.errors import InputError
from aitia.learning.bins import bin_names, learn_cuts
from aitia.learning.cases import Amounts, Cases, Categories, Column
from aitia.learning.mixture import Coded
from aitia.models import Variable

MAX_STATES = 200
_ENOUGH_ROWS = 20  # to call a column an identifier or a leak
_SLIPS = 0.03
_TICKS = {"1": "0", "true": "false", "on": "off", "y": "n"} | dict.fromkeys(
    ["yes", "x", "\u2713", "\u2714"], "no"
)
_DATE = re.compile(r"(19|20)\d\d[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.](19|20)\d\d\b")
_CLOCK = 1e7  # the least that a date such as 20240131, or a count of seconds since 1970, can be


@dataclass(frozen=True, eq=False)
class Screened:
    """`findings` are the columns of `cases` and of `data`. Observing a constant does nothing."""

    cause: Variable
    findings: tuple[Variable, ...]
    constants: tuple[Variable, ...]
    cases: Cases
    data: Coded
    notes: tuple[str, ...]

    def rebinned(self, rows: Ints) -> "Screened":
        """All cases, in the bins that these rows alone would give."""
        causes = self.cases.cause.codes[rows]
        findings = tuple(_variable(column.take(rows), causes) for column in self.cases.columns)
        return replace(self, findings=findings, data=_coded(self.cases, findings))


def screen(cases: Cases) -> Screened:
    cause = cases.cause.only(np.flatnonzero(cases.cause.counts()))
    if len(cause.states) < 2:
        raise InputError(
            f"every case has the same {cause.name!r}, {cause.states[0]!r}; learning needs two causes or more"
        )
    notes = []
    if once := [state for state, count in zip(cause.states, cause.counts(), strict=True) if count == 1]:
        notes.append(f"Seen only once, so known poorly: {_listed(once)}.")
    findings, constants, columns, ticked = [], [], [], []
    for column in cases.columns:
        if reason := _unusable(column, cause):
            notes.append(f"Column {column.name!r} is left out: {reason}.")
            continue
        if isinstance(column, Categories):
            column = _commonest(column, notes)
            if unticked := _unticked(column):
                ticked.append(column.name)
                column = Categories(column.name, (*column.states, unticked), np.abs(column.codes))
        if len(variable := _variable(column, cause.codes)) == 1:
            constants.append(variable)
        else:
            findings.append(variable)
            columns.append(column)
    kept = Cases(cause, tuple(columns))
    data = _coded(kept, findings)
    notes += [
        f"Column {variable.name!r} alone gives the cause of nearly every case. "
        "If it is filled in after the diagnosis, leave it out."
        for variable, states in zip(findings, data.findings.T, strict=True)
        if _decides(states.astype(np.int64), cause)
    ]
    if ticked:
        notes.append(
            f"Ticked or empty, so empty is learnt as 0 or no: {_listed(ticked)}. "
            "In a case to diagnose, write that out; an empty cell there is unobserved."
        )
    if constants:
        notes.append(f"The same in every case, so of no help: {_listed([v.name for v in constants])}.")
    variable = Variable(cause.name, cause.states, role="cause")
    return Screened(variable, tuple(findings), tuple(constants), kept, data, tuple(notes))


def _coded(cases: Cases, findings: Sequence[Variable]) -> Coded:
    codes = np.empty((len(findings), len(cases)), np.int16)
    for row, column, variable in zip(codes, cases.columns, findings, strict=True):
        row[:] = column.bins(variable.cuts or ()) if isinstance(column, Amounts) else column.codes
    cards = np.array([len(variable) for variable in findings], np.int64)
    ordered = np.array([variable.cuts is not None for variable in findings], bool)
    return Coded(codes.T, cases.cause.codes, cards, ordered, len(cases.cause.states))


def blank_unusable(cases: Cases) -> Cases:
    """The cases with every column emptied that `screen` leaves out, for use before rows are shuffled."""
    nothing = np.full(len(cases), -1)
    columns = (Categories(c.name, (), nothing) if _unusable(c, cases.cause) else c for c in cases.columns)
    return Cases(cases.cause, tuple(columns))


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - 5} more" if len(names) > 5 else ""
    return ", ".join(map(repr, names[:5])) + more


def _unusable(column: Column, cause: Categories) -> str | None:
    if isinstance(column, Amounts):
        return "it numbers the rows or tells their time" if _counts_rows(column.values) else None
    counts = column.counts()
    if counts.sum() < _ENOUGH_ROWS / 2:
        return None
    if (counts == 1).sum() > 0.8 * counts.sum():
        return "nearly every row has a value of its own, as in an identifier or free text"
    if np.count_nonzero(counts) > 1 and all(map(_DATE.match, column.states)):
        return "it holds dates, which no later case will have"
    positions = {state.casefold(): code for code, state in enumerate(cause.states)}
    as_cause = np.array([positions.get(state.casefold(), -1) for state in column.states])
    filled = column.codes >= 0
    # A flag that equals a yes-or-no cause may be an honest finding; a copy of several names is not.
    named = len(cause.states) > 2 or min(map(len, cause.states)) > 5
    if named and np.count_nonzero(counts) > 1 and (as_cause[column.codes] == cause.codes)[filled].all():
        return "it is a copy of the cause"
    return None


def _counts_rows(values: Floats) -> bool:
    values = values[~np.isnan(values)]
    if len(values) < _ENOUGH_ROWS or not np.isfinite(values).all():
        return False
    steps = np.diff(values) * (1 if values[0] < values[-1] else -1)
    if values.min() > max(_CLOCK, values.max() / 1.5) and (steps >= 0).all() and steps.any():
        return True
    return not (values % 1).any() and bool((steps > 0).all() or (np.diff(np.sort(values)) == 1).all())


def _commonest(column: Categories, notes: list[str]) -> Categories:
    counts = column.counts()
    seen = np.flatnonzero(counts)
    if len(seen) > MAX_STATES:
        notes.append(f"Of the {len(seen):,} states of {column.name!r}, the {MAX_STATES} commonest are kept.")
        seen = np.sort(np.argsort(-counts, kind="stable")[:MAX_STATES])
    return column.only(seen)


def _unticked(column: Categories) -> str | None:
    """The state that the empty cells stand for, if all others hold a tick."""
    if len(column.states) > 1 or column.codes.min() == 0:
        return None
    return next((_TICKS.get(state.casefold()) for state in column.states), None)


def _variable(column: Column, causes: Ints) -> Variable:
    if isinstance(column, Categories):
        return Variable(column.name, column.states or ("any",))
    cuts = learn_cuts(column.values, causes, even_bins=int(np.clip(len(causes) ** (1 / 3) / 2.5, 2, 6)))
    return Variable(column.name, bin_names(cuts), cuts=cuts)


def _decides(states: Ints, cause: Categories) -> bool:
    filled = states >= 0
    if filled.sum() < max(_ENOUGH_ROWS, len(states) / 2):
        return False
    kinds = len(cause.states)
    pairs = np.bincount(states[filled] * kinds + cause.codes[filled], minlength=(states.max() + 1) * kinds)
    counts = pairs.reshape(-1, kinds)
    # A few slips in the labels must not hide a leak.
    misses, by_guessing = counts.sum() - counts.max(axis=1).sum(), counts.sum() - counts.sum(axis=0).max()
    return bool(misses <= _SLIPS * by_guessing)
