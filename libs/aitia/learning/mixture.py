"""A mixture of forests per cause, and its parameters as sums of effects.

The log of a table entry is the sum of what is usual for that state overall, for the cause and for the
component, and of what the parent's state adds overall and for the cause. Each effect has a normal prior, so
a rare cause or a small component falls back on what the others share.
"""

from dataclasses import dataclass
from functools import lru_cache
from itertools import accumulate, pairwise

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from aitia.arrays import Bools, Ints
from aitia.learning.ensemble import Layout, Modes
from aitia.learning.forest import adder
from aitia.learning.passes import Codes, Singles


@dataclass(frozen=True, eq=False)
class Coded:
    """Cases as numbers: `findings` is cases by columns, with -1 for unobserved."""

    findings: Codes
    causes: Ints
    cards: Ints
    ordered: Bools  # whether a column's states are bins
    kinds: int  # the number of causes

    def take(self, rows: Ints | Bools | slice) -> "Coded":
        return Coded(self.findings[rows], self.causes[rows], self.cards, self.ordered, self.kinds)

    def select(self, columns: Ints) -> "Coded":
        findings = self.findings[:, columns]
        return Coded(findings, self.causes, self.cards[columns], self.ordered[columns], self.kinds)

    def idle(self) -> Bools:
        """The columns that go with the cause no more than the luckiest of so many would by chance."""
        chances = np.ones(len(self.cards))
        for j, card in enumerate(self.cards):
            cells = (self.findings[:, j] + 1).astype(np.int64) * self.kinds + self.causes
            counts = np.bincount(cells, minlength=(card + 1) * self.kinds).reshape(-1, self.kinds)[1:]
            counts = counts[np.ix_(counts.any(axis=1), counts.any(axis=0))]
            if min(counts.shape) > 1:
                expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
                freedom = (counts.shape[0] - 1) * (counts.shape[1] - 1)
                chances[j] = chdtrc(freedom, ((counts - expected) ** 2 / expected).sum())
        return chances * len(chances) > 1


@dataclass(frozen=True)
class Spreads:
    """The standard deviation of each kind of effect, in the order in which they are stored."""

    component: float
    cause: float
    overall: float
    parent_by_cause: float
    parent: float
    weight: float = 2.0


class Mixture:
    """The shape of a model. Its parameters are one vector, `effects`, which methods take as an argument."""

    def __init__(self, data: Coded, parents: Ints, components: int):
        self.layout = Layout(data.cards, parents)
        self.order, self.cards, contexts = self.layout.order, self.layout.cards, self.layout.contexts
        self._offsets = np.cumsum(self.cards) - self.cards

        seen = np.bincount(data.causes, minlength=data.kinds)
        wanted = np.round(components * np.sqrt(seen) / np.sqrt(seen).sum()).astype(np.int64)
        sizes = np.maximum(1, np.minimum(wanted, seen // 2))
        self.first_component = np.append(0, np.cumsum(sizes))
        self.cause_of = np.repeat(np.arange(data.kinds), sizes)
        self._members = np.eye(data.kinds, dtype=np.float32)[self.cause_of]
        self._usual_weights = np.log(np.maximum(seen, 0.5) / sizes)[self.cause_of]

        # For each row of the tables: its state, its distribution, and whether its column has a parent.
        spans = zip(self._offsets, self.cards, contexts, strict=True)
        self._state = np.concatenate([np.tile(np.arange(at, at + card), times) for at, card, times in spans])
        self._distribution = self.layout.distribution
        self._has_parent = np.repeat(self.layout.parents >= 0, contexts * self.cards).astype(np.float32)[
            :, None
        ]
        self._by_state, self._by_distribution = adder(self._state), adder(self._distribution)
        blocks = map(_closeness, self.cards, data.ordered[self.order])
        self._blur = sparse.csr_array(sparse.block_diag(list(blocks)), dtype=np.float32)
        counts = [np.bincount(data.findings[:, j] + 1, minlength=data.cards[j] + 1)[1:] for j in self.order]
        self._usual = np.concatenate([np.log((n + 0.5) / (n.sum() + 1)) for n in counts], dtype=np.float32)

        states, rows, size = len(self._usual), len(self._state), len(self.cause_of)
        self._shapes = [
            (states, size),
            (states, data.kinds),
            (states, 1),
            (rows, data.kinds),
            (rows, 1),
            (size, 1),
        ]
        self._bounds = list(accumulate((height * width for height, width in self._shapes), initial=0))

    def _split(self, effects: Singles) -> list[Singles]:
        spans = zip(pairwise(self._bounds), self._shapes, strict=True)
        return [effects[low:high].reshape(shape) for (low, high), shape in spans]

    def spreads(self, spreads: Spreads) -> Singles:
        """The prior's standard deviation for each effect."""
        return np.repeat(np.array(list(vars(spreads).values()), np.float32), np.diff(self._bounds))

    def free(self, idle: Bools) -> Bools:
        """The effects that may move if the `idle` columns are to say nothing about the cause."""
        free = np.ones(self._bounds[-1], np.float32)
        own, cause, _, parent_by_cause, _, _ = self._split(free)
        states = np.repeat(idle[self.order], self.cards)
        own[states] = cause[states] = parent_by_cause[states[self._state]] = 0
        return free > 0

    def start(self, data: Coded, lean: float, random: np.random.Generator) -> Singles:
        """Effects with which each component leans towards one case of its cause."""
        effects = np.zeros(self._bounds[-1], np.float32)
        own = self._split(effects)[0]
        for cause, (low, high) in enumerate(pairwise(self.first_component)):
            rows = random.permutation(np.flatnonzero(data.causes == cause))[: high - low]
            seeds = data.findings[rows][:, self.order]
            component, column = np.nonzero(seeds >= 0)
            own[self._offsets[column] + seeds[component, column], low + component] = lean
        return effects

    def modes(self, effects: Singles) -> Modes:
        own, cause, overall, parent_by_cause, parent, weight = self._split(effects)
        tables = self._blur @ (own + (cause + overall).take(self.cause_of, axis=1)) + self._usual[:, None]
        if len(tables) < len(self._state):
            tables = tables[self._state]
            tables += ((parent_by_cause + parent) * self._has_parent).take(self.cause_of, axis=1)
        np.exp(tables.clip(-30, 30, out=tables), out=tables)
        tables *= (1 / (self._by_distribution @ tables))[self._distribution]
        weights = np.exp(self._usual_weights + weight[:, 0])
        return Modes(self.layout, self.cause_of, tables, weights / weights.sum())

    def gradient(self, effects: Singles, findings: Codes, causes: Ints, generative: float) -> Singles:
        """The gradient of the objective that `sweep` describes."""
        modes = self.modes(effects)
        tables, weights, pulls = modes.tables, modes.weights, np.zeros_like(modes.tables)
        weight_pulls = modes.sweep(findings, causes, generative, pulls)[1]
        tables *= (self._by_distribution @ pulls)[self._distribution]
        pulls -= tables
        gradient = np.empty_like(effects)
        own, cause, overall, parent_by_cause, parent, weight = self._split(gradient)
        own[:] = self._blur @ (self._by_state @ pulls)
        cause[:] = own @ self._members
        overall[:] = cause.sum(axis=1, keepdims=True)
        parent_by_cause[:] = pulls @ self._members * self._has_parent
        parent[:] = parent_by_cause.sum(axis=1, keepdims=True)
        weight[:, 0] = weight_pulls - weights * weight_pulls.sum()
        return gradient


@lru_cache(maxsize=128)
def _closeness(card: int, ordered: bool) -> sparse.coo_array:
    """A symmetric matrix that spreads an effect to nearby bins, and leaves unordered states alone."""
    if not ordered or card < 3:
        return sparse.eye_array(card, format="coo")
    steps = np.arange(card)
    scales, axes = np.linalg.eigh(np.exp(-2 * np.abs(steps[:, None] - steps) / card))
    return sparse.coo_array(axes * np.sqrt(scales) @ axes.T)
