"""Which rows of a table to hold out."""

import numpy as np

from aitia.arrays import Ints
from aitia.learning.cases import Amounts, Cases

_PARTS = 5
_MAX_HELD_OUT = 4000


def held_out_parts(cases: Cases) -> list[Ints]:
    """Fifths of the rows, with each cause evenly spread and the copies of a row together.

    One row of each cause, with its copies, is never held out.
    """
    causes, firsts = cases.cause.codes, originals(cases)
    order = np.random.default_rng(0).permutation(len(cases))
    order = order[firsts[order] == order]
    by_cause = np.argsort(causes[order], kind="stable")
    spare = by_cause[1:][np.diff(causes[order[by_cause]]) == 0]
    if len(spare) < 2 * _PARTS:
        return []
    chosen = (order[np.sort(spare[part::_PARTS])[:_MAX_HELD_OUT]] for part in range(_PARTS))
    return [np.flatnonzero(np.isin(firsts, rows)) for rows in chosen]


def originals(cases: Cases) -> Ints:
    """For each row, the first that it is a copy of, or itself.

    Rows of states or coarse numbers may agree by chance, so only a table with fine readings has copies.
    """
    random = np.random.default_rng(0)
    keys, fineness = np.zeros(len(cases), np.uint64), []
    for column in (cases.cause, *cases.columns):
        cells = column.values if isinstance(column, Amounts) else column.codes
        distinct, kinds = np.unique(cells, return_inverse=True)
        keys += random.integers(2**64, size=len(distinct), dtype=np.uint64)[kinds]
        fineness.append(len(distinct) if isinstance(column, Amounts) else 0)
    _, firsts, kinds = np.unique(keys, return_index=True, return_inverse=True)
    fine = sum(values > len(firsts) / 2 for values in fineness)
    return firsts[kinds] if fine >= 2 else np.arange(len(cases))
