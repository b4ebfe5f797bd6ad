"""Choose the designs of a mixture on held-out rows, calibrate them there, and fit them on all rows."""

import math
from collections.abc import Callable, Sequence
from functools import cache, partial
from itertools import accumulate

import numpy as np

from aitia.arrays import Bools, Floats, Ints
from aitia.learning.cases import Report
from aitia.learning.ensemble import Modes, merge
from aitia.learning.forest import learn_forests
from aitia.learning.mixture import Coded, Mixture, Spreads
from aitia.learning.passes import Codes, Singles
from aitia.learning.training import MAX_ENTRIES, Design, Edges, hidden_cells, hide, train

# From many faint signs to few sharp ones. They are tried in turn until one clearly loses;
# the last, for tables that are mostly noise, gets its turn anyway.
DESIGNS = (
    Design(64, "sure", Spreads(0.3, 0.3, 2, 0.1, 1), rate=0.1, epochs=60, steps=300, lean=0.2, generative=1),
    Design(64, "likely", Spreads(0.8, 1, 2, 0.4, 1), rate=0.15, epochs=60, steps=300),
    Design(96, "likely", Spreads(5, 3, 5, 1.5, 3), rate=0.2, epochs=90, steps=500, few=32),
    Design(768, "none", Spreads(8, 3, 5, 1, 1), rate=0.35, epochs=60, steps=2400, toll=0.008),
    Design(64, "sure", Spreads(0.8, 1, 2, 0.4, 1), rate=0.15, epochs=60, steps=300, choosy=True),
)
_UNTESTED = DESIGNS[2]  # for a table too small to hold rows out
_CLEAR_LOSS = 0.015  # per held-out case
_WORST_BRIER = 4.0  # over two views
_PARTNER_TOLL = 0.001  # the loss per held-out case that a second member of the ensemble must save
_ROWS_PER_COMPONENT = 3
_FEW_IDLE = 5  # columns
_PILOT_EFFORT = 0.4
_ENOUGH_HELD_OUT = 150
# Calibration multiplies all effects by one of these. Its prior keeps a few hundred rows from moving it far.
_SCALES = (1.0, 0.9, 1.1, 0.8, 1.2)
# For a fit that is mostly noise. Hundreds of modes would blur together, and never win on such a table.
_FAINT_SCALES = (0.5, 0.2)
_SCALE_SPREAD = 0.04
_DEAREST_SCALE = 12.5  # nats

Member = tuple[Design, float]  # and its scale


class _Sample:
    """The rows that one fit may see, with the edges that they show and the designs fitted to them so far."""

    def __init__(self, data: Coded, held: Ints, barred: Bools, fixed: Ints):
        self.held = data.take(held)
        order = np.random.default_rng(0).permutation(len(data.causes))
        self._data = data = data.take(order[~np.isin(order, held)])
        likely, sure = (
            np.where(fixed < 0, f, fixed)
            for f in learn_forests(data.findings, data.causes, data.cards, barred)
        )
        self.forests: dict[Edges, Ints] = {"none": fixed, "sure": sure, "likely": likely}
        self._fits: dict[Design, tuple[Mixture, Singles]] = {}

    def fit(self, design: Design, report: Report = lambda done: None) -> tuple[Mixture, Singles]:
        if design not in self._fits:
            effort = _PILOT_EFFORT if len(self.held.causes) else 1.0
            self._fits[design] = train(self._data, self.forests[design.edges], design, effort, report)
        return self._fits[design]

    def modes(self, members: list[Member], settle: bool) -> Modes:
        fits = [(*self.fit(design), np.float32(scale)) for design, scale in members]
        modes = merge([mixture.modes(effects * scale) for mixture, effects, scale in fits])
        return modes.settled(self._data.findings, self._data.causes) if settle else modes


class Fit:
    """An ensemble of the one or two best designs, calibrated. The same data give the same result.

    `recoded(n)` is `data` with bins that owe nothing to the rows in `parts[n]`. Bins or edges that had seen
    those rows would make noise look like knowledge on them. `fixed` holds the parent that each column must
    have, or -1; `barred` is as in `learn_forests`.
    """

    def __init__(
        self,
        data: Coded,
        parts: Sequence[Ints],
        recoded: Callable[[int], Coded],
        barred: Bools,
        fixed: Ints,
        report: Report,
    ):
        self._whole = _Sample(data, np.empty(0, np.int64), barred, fixed)
        self._sample = cache(lambda number: _Sample(recoded(number), parts[number], barred, fixed))
        used = parts[: 1 + sum(rows < _ENOUGH_HELD_OUT for rows in accumulate(map(len, parts)))]
        self._trials = [self._sample(number) for number in range(len(used))]
        held = data.take(np.concatenate([np.empty(0, np.int64), *used]))
        self._truth, self.held_out = held.causes, len(held.causes)
        # Each held-out row is judged twice: as it is, and with findings hidden.
        random = np.random.default_rng(1)
        self._hidden = [hidden_cells((len(part), len(fixed)), 0.0, random) for part in used]

        designs = [design for design in DESIGNS if _suits(design, data)]
        self._members, left = self._choose(designs, report) if used else ([(_UNTESTED, 1.0)], 1.0)
        for design, _ in self._members:
            self._whole.fit(design, _part_of(report, left / len(self._members)))
        # Counts can only beat the smoothed fit where the rows outnumber the findings' joint states.
        self._settle = bool(used) and math.prod(data.cards.tolist()) < len(data.causes) and self._settles()
        self.modes = self._whole.modes(self._members, self._settle)
        # On the held-out rows: the error of the trial fits, and the loss of the final fit and theirs.
        self.error, self.losses = math.nan, (0.0, 0.0)
        if used:
            seen = _beliefs(self.modes, held.findings, np.concatenate(self._hidden))
            unseen = self._unseen(self._members, self._settle)
            self.error = float(np.mean(unseen[0].argmax(axis=1) != self._truth))
            views = 2 * self.held_out
            self.losses = self._log_loss(seen) / views, self._log_loss(unseen) / views

    def understudy(self, number: int) -> Modes:
        """A shorter fit of the same ensemble, without the rows in `parts[number]`."""
        return self._sample(number).modes(self._members, self._settle)

    def _choose(self, designs: list[Design], report: Report) -> tuple[list[Member], float]:
        """The members, and the share of the work that is left."""
        share = 1 / (len(designs) + 2)  # of the work, for each design
        tried: list[Member] = []
        best, lowest = [(_UNTESTED, 1.0)], np.full(self.held_out, _WORST_BRIER)
        lost = False
        for design in designs:
            if lost and not design.choosy:
                continue
            for trial in self._trials:
                trial.fit(design, _part_of(report, share / len(self._trials)))
            scales = _SCALES if design.edges == "none" else _SCALES + _FAINT_SCALES
            tried.append((design, min(scales, key=partial(self._cost, design))))
            losses = self._brier(tried[-1:])
            saved = lowest - losses
            lost = saved.mean() < -_CLEAR_LOSS
            if saved.mean() > design.toll + self._denser(design, best) * _standard_error(saved) / 2:
                best, lowest = [tried[-1]], losses
        return self._partnered(best, tried), 1 - share * len(tried)

    def _partnered(self, alone: list[Member], tried: list[Member]) -> list[Member]:
        """With the design that adds most, if it adds more than its toll and than chance."""
        before = self._brier(alone)
        best, most = alone, _PARTNER_TOLL
        for partner in tried:
            if partner not in alone and self._entries(pair := [*alone, partner]) <= MAX_ENTRIES:
                saved = before - self._brier(pair)
                doubt = _standard_error(saved) * (3 if self._denser(partner[0], alone) else 1)
                if (gain := saved.mean() - doubt - partner[0].toll) > most:
                    best, most = pair, gain
        return best

    def _settles(self) -> bool:
        plain, settled = (self._log_loss(self._unseen(self._members, settle)) for settle in (False, True))
        return settled < plain

    def _denser(self, design: Design, members: list[Member]) -> bool:
        """Whether it brings further edges. Any that only noise supports would mislead a reader."""
        forests = self._whole.forests
        return bool((forests[design.edges] > forests[members[0][0].edges]).any())

    def _entries(self, members: list[Member]) -> int:
        mixtures = [self._trials[0].fit(design)[0] for design, _ in members]
        return max(int(m.layout.starts[-1]) for m in mixtures) * sum(len(m.cause_of) for m in mixtures)

    def _unseen(self, members: list[Member], settle: bool = False) -> Floats:
        """The beliefs on each held-out row, from the trial that did not see it."""
        pairs = zip(self._trials, self._hidden, strict=True)
        beliefs = [_beliefs(t.modes(members, settle), t.held.findings, hidden) for t, hidden in pairs]
        return np.concatenate(beliefs, axis=1)

    def _brier(self, members: list[Member]) -> Floats:
        """The loss that designs are chosen by, for each held-out row. A few surprises cannot sway it."""
        misses = self._unseen(members)
        misses[:, np.arange(self.held_out), self._truth] -= 1
        losses: Floats = (misses**2).sum(axis=(0, 2))
        return losses

    def _log_loss(self, beliefs: Floats) -> float:
        return float(-np.log(beliefs[:, np.arange(self.held_out), self._truth] + 1e-4).sum())

    def _cost(self, design: Design, scale: float) -> float:
        prior = min(((scale - 1) / _SCALE_SPREAD) ** 2 / 2, _DEAREST_SCALE)
        return prior + self._log_loss(self._unseen([(design, scale)]))


def _beliefs(modes: Modes, findings: Codes, hidden: Bools) -> Floats:
    """By view, row and cause."""
    return np.stack([modes.posteriors(findings), modes.posteriors(hide(findings, hidden))])


def _standard_error(saved: Floats) -> float:
    return float(saved.std()) / math.sqrt(len(saved))


def _part_of(report: Report, share: float) -> Report:
    return lambda done: report(done * share)


def _suits(design: Design, data: Coded) -> bool:
    if design.choosy:
        return bool(data.idle().sum() > max(_FEW_IDLE, len(data.cards) / 2))
    if design.edges != "none":
        return True
    # Hundreds of components take many rows, and findings with many joint states but not too many columns.
    enough = min(len(data.causes) // _ROWS_PER_COMPONENT, math.prod(data.cards.tolist())) >= design.components
    return enough and design.components * int(data.cards.sum()) <= 3 * MAX_ENTRIES
