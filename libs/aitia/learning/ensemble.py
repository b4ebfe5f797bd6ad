"""Fitted mixtures, and several of them as one.

The modes of all members stand side by side in one hidden variable. Where a member lacks an edge that another
has, its modes ignore that parent. The members' forests are parts of one forest, so queries stay one pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from aitia.arrays import Floats, Ints
from aitia.learning.forest import parents_first
from aitia.learning.passes import Codes, Singles, sweep

_IMAGINED = 0.2  # cases that hold each row of a table to its fitted values while it settles
_GENERATIVE = 1e6  # so large a share leaves nothing of the gradient but the expected counts


class Layout:
    """A forest with its columns in the order, and its tables at the places, that `passes` describes."""

    def __init__(self, cards: Ints, forest: Ints):
        self.forest = forest  # the parent of each column, both numbered as in the data
        self.order = parents_first(forest)
        self.places = np.argsort(self.order)
        self.parents = np.append(self.places, -1)[forest[self.order]]
        self.cards = cards[self.order]
        self.contexts = np.where(self.parents < 0, 1, self.cards[self.parents])
        self.starts = np.append(0, np.cumsum(self.contexts * self.cards))
        # For each row of the tables, the distribution that it is part of.
        self.distribution = np.repeat(np.arange(self.contexts.sum()), np.repeat(self.cards, self.contexts))


@dataclass(frozen=True, eq=False)
class Modes:
    layout: Layout
    cause_of: Ints  # rising
    tables: Singles
    weights: Floats

    def block(self, column: int) -> Singles:
        """The table of a column of the data: parent's state by own state by mode."""
        layout, at = self.layout, self.layout.places[column]
        return self.tables[layout.starts[at] : layout.starts[at + 1]].reshape(
            -1, layout.cards[at], len(self.weights)
        )

    def posteriors(self, findings: Codes) -> Floats:
        """P(cause | findings), cases by causes."""
        return self.sweep(findings, np.empty(0, np.int64), 0.0, self.tables[:0])[0]

    def settled(self, findings: Codes, causes: Ints) -> "Modes":
        """After two steps of EM, which bring it closer to the counts than noisy gradients do."""
        modes, distribution = self, self.layout.distribution
        firsts = np.flatnonzero(np.diff(distribution, prepend=-1))
        for _ in range(2):
            pulls = np.zeros_like(self.tables)
            weights = (
                modes.sweep(findings, causes, _GENERATIVE, pulls)[1].clip(0) / _GENERATIVE + self.weights
            )
            counts = (pulls.clip(0) / _GENERATIVE + _IMAGINED * self.tables).astype(np.float32)
            tables = counts / np.add.reduceat(counts, firsts)[distribution]
            modes = replace(self, tables=tables, weights=weights / weights.sum())
        return modes

    def sweep(
        self, findings: Codes, causes: Ints, generative: float, pulls: Singles
    ) -> tuple[Floats, Floats]:
        layout, firsts = self.layout, np.append(0, np.cumsum(np.bincount(self.cause_of)))
        cases, shape = findings.take(layout.order, axis=1), (layout.cards, layout.parents, layout.starts)
        return sweep(cases, causes, *shape, self.tables, self.weights, firsts, generative, pulls)


def merge(members: Sequence[Modes]) -> Modes:
    """The mean of the members' joint distributions."""
    if len(members) == 1:
        return members[0]
    first = members[0].layout
    layout = Layout(first.cards[first.places], np.max([member.layout.forest for member in members], axis=0))
    cause_of = np.concatenate([member.cause_of for member in members])
    by_cause = np.argsort(cause_of, kind="stable")
    blocks = []
    for column, contexts in zip(layout.order, layout.contexts, strict=True):
        own = [member.block(column) for member in members]
        block = np.concatenate([np.broadcast_to(b, (contexts, *b.shape[1:])) for b in own], axis=2)
        blocks.append(block.reshape(-1, len(cause_of)))
    weights = np.concatenate([member.weights for member in members]) / len(members)
    return Modes(layout, cause_of[by_cause], np.concatenate(blocks).take(by_cause, axis=1), weights[by_cause])
