"""Which findings depend on each other beyond the cause: a Chow-Liu forest that pays for its parameters."""

import numpy as np
from scipy import sparse

from aitia.arrays import Bools, Floats, Ints
from aitia.learning.passes import Codes, Singles

_MAX_PAIR_STATES = 256
_MAX_STATES = 2500  # counting pairs is quadratic in the states of all columns together
_MAX_WORK = 4e10  # multiplications spent on counting
_MAX_CHILDREN = 8  # more would let the product of their messages underflow
_PRICE = 0.5  # nats per parameter: what a parameter gains on average from noise alone


def learn_forests(findings: Codes, causes: Ints, cards: Ints, barred: Bools) -> tuple[Ints, Ints]:
    """The parent of each column, or -1: by the likely edges, and by the sure ones among them.

    A sure edge stands out from the best that noise makes among so many pairs. There is no edge from i to j
    where `barred[i, j]`. Rows are in random order: of a large table only the first are counted.
    """
    parents = np.full(len(cards), -1)
    linked = np.flatnonzero(cards**2 <= 4 * _MAX_PAIR_STATES)
    linked = linked[cards[linked].cumsum() <= _MAX_STATES]
    if len(linked) < 2:
        return parents, parents
    rows = int(_MAX_WORK / cards[linked].sum() ** 2)
    gains, prices = np.zeros((2, len(cards), len(cards)))
    pairs = np.ix_(linked, linked)
    gains[pairs], prices[pairs] = _gains(findings[:rows, linked], causes[:rows], cards[linked])
    gains -= prices
    # A column that is barred from being a parent waits, so that it can become the child instead.
    reluctance = 1e-9 * (barred & (gains > 0)).sum(axis=1)
    gains[barred | (np.outer(cards, cards) > _MAX_PAIR_STATES)] = 0

    waiting = np.ones(len(cards), bool)
    children = np.zeros(len(cards), np.int64)
    best = np.zeros(len(cards))
    while waiting.any():
        column = np.where(waiting, best - reluctance, -1).argmax()
        waiting[column] = False
        if (parent := parents[column]) >= 0:
            children[parent] += 1
            if children[parent] == _MAX_CHILDREN:
                for orphan in np.flatnonzero(waiting & (parents == parent)):
                    offers = np.where(~waiting & (children < _MAX_CHILDREN), gains[:, orphan], 0)
                    best[orphan] = offers.max()
                    parents[orphan] = offers.argmax() if best[orphan] > 0 else -1
        better = waiting & (gains[column] > best)
        best[better], parents[better] = gains[column, better], column
    margins = (gains - prices)[parents, np.arange(len(cards))]
    return parents, np.where(margins > 2 * np.log(len(linked)), parents, -1)


def _gains(findings: Codes, causes: Ints, cards: Ints) -> tuple[Floats, Floats]:
    """For each pair of columns, the log-likelihood that an edge adds given the cause, and its price."""
    offsets = np.cumsum(cards) - cards
    states = int(cards.sum())
    by_column = adder(np.repeat(np.arange(len(cards)), cards))
    gains = np.full((len(cards), len(cards)), -0.01)  # so that rounding makes no edge
    prices = np.zeros_like(gains)
    for cause in np.unique(causes):
        rows = findings[causes == cause]
        marks = np.zeros((len(rows), states + 1), np.float32)
        np.put_along_axis(marks, np.where(rows >= 0, rows + offsets, states), 1, axis=1)
        pairs = (marks.T @ marks)[:-1, :-1]
        # Each pair of columns is judged on the rows in which both are filled.
        singles = (by_column @ pairs).T
        entropy = by_column @ _x_log_x(singles)
        gains += by_column @ (by_column @ _x_log_x(pairs)).T - entropy - entropy.T
        gains += _x_log_x(by_column @ singles)
        freedom = np.maximum(by_column @ (singles > 0) - 1, 0)
        prices += _PRICE * freedom * freedom.T
    return gains, prices


def _x_log_x(counts: Singles) -> Floats:
    exact = counts.astype(np.float64)
    return exact * np.log(np.maximum(exact, 1))


def adder(groups: Ints) -> sparse.csr_array:
    """The matrix that sums rows by group."""
    return sparse.csr_array((np.ones(len(groups), np.float32), (groups, np.arange(len(groups)))))


def parents_first(parents: Ints) -> Ints:
    """An order of the columns in which each comes after its parent."""
    depth = np.zeros(len(parents), np.int64)
    above = parents
    while (above >= 0).any():
        depth += above >= 0
        above = np.where(above >= 0, parents[above], -1)
    return np.argsort(depth, kind="stable")
