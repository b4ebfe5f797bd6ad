"""Which types occur together more than chance allows, in either order.

A type's onsets close to an anchor are compared with those in the hours around it on the same device. Noisy
devices and busy days raise both counts alike, and so prove nothing. Nor does a clock that both types follow.
"""

import numpy as np
from scipy.special import bdtrc

from aitia.arrays import Bools, Floats, Ints
from aitia.discovery.stream import Stream
from aitia.discovery.timeline import Anchors

FALSE_ALARM = 0.05  # the chance that any pair at all passes by luck
MAX_PARTNERS = 32
_WINDOWS = (30.0, 300.0)  # seconds either way; a diagnosis joins nothing that lies further apart
_FLANK = 16  # windows
_PERIODS = (300, 600, 900, 3600)  # seconds; polls and scheduled jobs keep step with one of these
_LOOK_BACK = _FLANK * _WINDOWS[-1]
_LEAST_RATIO = 2  # from this rise in its rate, an alarm near the anchor is more likely due to it than not


def associated(stream: Stream) -> Bools:
    """A symmetric matrix by type. A pair must be among the surest partners of one of the two."""
    count = stream.types
    # By scope, window, the anchor's type and the other.
    tails = np.ones((2, len(_WINDOWS), count, count))
    clocked = np.zeros(tails.shape, bool)
    quiet = _quiet_before(stream)
    tests = 0
    for kind in range(count):
        for scope, anchors in enumerate(stream.anchors(kind)):
            for at, window in enumerate(_WINDOWS if len(anchors.at) else ()):
                near = _Surroundings(stream, anchors, window, quiet > window)
                tails[scope, at, kind], clocked[scope, at, kind] = near.tails(), near.clocked()
                tests += count - 1
    chances = np.where(clocked | clocked.swapaxes(2, 3), 1, tails).min(axis=(0, 1))
    np.fill_diagonal(chances, 1)
    chances = np.minimum(chances, chances.T)
    surest = np.argsort(np.argsort(chances, kind="stable")) < MAX_PARTNERS
    found: Bools = (chances * max(tests, 1) < FALSE_ALARM) & (surest | surest.T)
    return found


def _quiet_before(stream: Stream) -> Floats:
    """By onset, the time since its type last began on its device. A burst is one witness, not many."""
    quiet = np.empty(len(stream.type))
    for kind in range(stream.types):
        own = stream.anchors(kind)[0]
        quiet[own.onset] = own.gaps()[0]
    return quiet


def _tails(hits: Ints, total: Ints, expected: Floats) -> Floats:
    """The chance of so many hits by luck, or 1 where their rate is not clearly raised."""
    raised = hits * (total - expected) > _LEAST_RATIO * expected * (total - hits)
    return np.where(raised, bdtrc(hits - 1, total, np.minimum(expected / np.maximum(total, 1), 1)), 1.0)


class _Surroundings:
    """The `witnesses` around each anchor, up to halfway to the next."""

    def __init__(self, stream: Stream, anchors: Anchors, window: float, witnesses: Bools):
        self._stream, self._places, self._window = stream, anchors.place, window
        self._before, self._after = before, after = [gap / 2 for gap in anchors.gaps()]
        reach = np.minimum(before, _LOOK_BACK), np.minimum(after, _FLANK * window)
        _, onsets, lags = stream.timeline.around(anchors, *reach)
        onsets, self._lags = onsets[witnesses[onsets]], lags[witnesses[onsets]]
        self._types, self._hosts = stream.type[onsets], stream.host[onsets]
        self._close = self._count(np.abs(self._lags) <= window)

    def tails(self) -> Floats:
        """By type, the binomial tail of its onsets that are close, among those within the flanks."""
        flank = self._window * _FLANK
        within = self._lags > -flank
        narrow, wide = (
            np.bincount(self._places, self._covered(reach))[self._hosts[within]]
            for reach in (self._window, flank)
        )
        expected = np.bincount(self._types[within], narrow / wide, self._stream.types).astype(float)
        return _tails(self._close, self._count(within), expected)

    def clocked(self) -> Bools:
        """By type, whether it peaks a whole number of periods earlier, about as high as it does close by."""
        window, found = self._window, np.zeros(self._stream.types, bool)
        lead = window - self._lags
        for period in (period for period in _PERIODS if period > 2 * window):
            turns = np.arange(period, _LOOK_BACK - window, period)
            covered = sum(np.clip(self._before - (turn - window), 0, 2 * window).sum() for turn in turns)
            span = np.clip(self._before - window, 0, turns[-1]).sum()
            earlier = (lead > 2 * window) & (lead <= turns[-1] + 2 * window)
            echoes, total = self._count(earlier & (lead % period <= 2 * window)), self._count(earlier)
            peaked = _tails(echoes, total, total * covered / max(span, 1)) < FALSE_ALARM
            found |= peaked & (_LEAST_RATIO * echoes * self._covered(window).sum() > self._close * covered)
        return found

    def _covered(self, reach: float) -> Floats:
        return np.minimum(self._before, reach) + np.minimum(self._after, reach)

    def _count(self, chosen: Bools) -> Ints:
        return np.bincount(self._types[chosen], minlength=self._stream.types)
