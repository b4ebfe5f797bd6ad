"""Fit one design of mixture, so that it names the cause from any part of the findings."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from aitia.arrays import Bools, Ints
from aitia.learning.cases import Report
from aitia.learning.mixture import Coded, Mixture, Spreads
from aitia.learning.passes import Codes, Singles

Edges = Literal["sure", "likely", "none"]

MAX_ENTRIES = 200_000  # in all tables together, which bounds the cost of a query
_BATCH = 128
_USUAL_ROWS = 12_000  # a larger table earns more steps and larger batches
_COMPLETE_SHARE = 0.5
_MAX_HIDDEN = 0.85


@dataclass(frozen=True)
class Design:
    components: int  # at most
    edges: Edges  # which edges among the findings are learnt
    spreads: Spreads
    rate: float
    epochs: int
    steps: int  # enough for a table of a usual size
    few: int = 16  # components, however small the table
    lean: float = 1.5  # how far a new component leans towards the case that seeds it
    generative: float = 0.1  # keeps the model true to the findings too, which explanations rely on
    toll: float = 0.0  # the loss per held-out case that it must save, to be worth its dearer queries
    choosy: bool = False  # columns that do not go with the cause by themselves have no say


def hidden_cells(shape: tuple[int, ...], complete_share: float, random: np.random.Generator) -> Bools:
    """By case and column: none in some cases, and a random share in each of the others."""
    shares = random.uniform(0, _MAX_HIDDEN, shape[0]) * (random.random(shape[0]) >= complete_share)
    return random.random(shape, np.float32) < shares[:, None]


def hide(findings: Codes, hidden: Bools) -> Codes:
    return np.where(hidden, np.int16(-1), findings)


def train(
    data: Coded, parents: Ints, design: Design, effort: float, report: Report
) -> tuple[Mixture, Singles]:
    """Maximise the posterior of the effects with Adam, on batches with findings hidden at random."""
    random = np.random.default_rng(2)
    rows, components = len(data.causes), design.components
    if design.edges != "none":
        components = min(components, max(design.few, math.isqrt(rows * 2 // 3)))
    entries = int((data.cards * np.where(parents < 0, 1, data.cards[parents])).sum())
    mixture = Mixture(data, parents, min(components, MAX_ENTRIES // entries))
    effects = mixture.start(data, design.lean, random)
    spreads = mixture.spreads(design.spreads)
    stiffness, rates = 1 / (spreads**2 * rows), design.rate * np.minimum(spreads, 1)
    if design.choosy:
        free = mixture.free(data.idle())
        effects, rates = effects * free, rates * free

    growth = float(np.clip(rows / _USUAL_ROWS, 1, 4))
    batch = min(int(_BATCH * growth), 4 * rows)
    steps = max(60, int(effort * np.clip(design.epochs * rows / batch, 100, design.steps * growth**0.5)))
    turns = np.concatenate([random.permutation(rows) for _ in range(steps * batch // rows + 1)])
    mean, square = np.zeros_like(effects), np.zeros_like(effects)
    for step in range(steps):
        chosen = turns[step * batch : (step + 1) * batch]
        findings = hide(data.findings[chosen], hidden_cells((batch, len(parents)), _COMPLETE_SHARE, random))
        gradient = mixture.gradient(effects, findings, data.causes[chosen], design.generative) / batch
        gradient -= stiffness * effects
        mean += 0.1 * (gradient - mean)
        square += 0.01 * (gradient * gradient + 1e-14 - square)
        unbiased = (1 - 0.99 ** (step + 1)) ** 0.5 / (1 - 0.9 ** (step + 1))
        effects += min(1, 2 * (1 - step / steps)) * unbiased * rates * mean / np.sqrt(square)
        report(1 / steps)
    return mixture, effects
