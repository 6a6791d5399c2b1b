"""The magnitude of change, and the threshold above which it counts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from math import ceil, log

import numpy as np

from rasterpca.core.change.alteration import CLEAR_CHANGE, CanonicalPairs
from rasterpca.core.change.registration import (
    NO_SHIFT,
    Shift,
    aligned,
    refined_shift,
    whole_shift,
)
from rasterpca.core.change.variety import varied
from rasterpca.core.distances import FARTHEST, squared_lengths
from rasterpca.core.filters import neighbour_mean
from rasterpca.core.reduction import Margin
from rasterpca.core.sampling import thinned
from rasterpca.core.strips import Array

SMOOTHING = {-2: 1, -1: 4, 0: 6, 1: 4, 2: 1}  # a Gaussian of one pixel
MATCHED_SQUARES, MATCHED_PAIRS = 128, 3
LEAST_SHIFT = 0.15  # of a pixel. Interpolating would blur more than a smaller one does
FADING = 2  # times a clear change
LEAST_THRESHOLD = 2.0
# In robust standard deviations of the unchanged ground.
FEWEST_DEVIATIONS, MOST_DEVIATIONS, DEVIATIONS_PER_RARITY = 3.5, 7.0, 4.0
COMMON = 0.1  # the share of the pixels from which change needs the fewest deviations
DEVIATION_PER_MAD = 1.4826  # for a Gaussian, and its median absolute deviation


@dataclass(frozen=True, eq=False)
class ChangeDetector:
    """A fit to two dates. `measured_shift` is None if their edges could not be matched."""

    pairs: CanonicalPairs
    measured_shift: Shift | None
    threshold: float = np.inf

    @classmethod
    def fit(cls, squares: Array, split: int, chosen: Sequence[int]) -> ChangeDetector:
        """`squares` are (band, square, y, x): the first date's `split` bands, then the second's.

        Only the `chosen` ones of all those bands are compared.
        """
        if len(chosen) < len(squares):
            own = cls.fit(squares[list(chosen)], sum(n < split for n in chosen), range(len(chosen)))
            return replace(own, pairs=own.pairs.among(chosen, split, len(squares)))
        usable = varied(squares[:split], squares[split:])
        some = thinned(squares, MATCHED_SQUARES, axis=1)
        shift = whole_shift(some[:split], some[split:])
        pairs = _pairs(squares, usable, split, shift or NO_SHIFT)
        if shift is not None:
            before = pairs.before.apply(some[:split], "float32")[:MATCHED_PAIRS]
            after = pairs.after.apply(some[split:], "float32")[:MATCHED_PAIRS]
            whole, shift = shift, refined_shift(before, after, shift)
            if _applied(shift) != whole:
                pairs = _pairs(squares, usable, split, _applied(shift))
        detector = cls(pairs, shift)
        magnitudes = magnitude(detector.variates(squares[:split], squares[split:]))
        return replace(
            detector, threshold=threshold_of(magnitudes[usable & np.isfinite(magnitudes)])
        )

    @property
    def shift(self) -> Shift:
        """The shift by which the second date is moved back."""
        return _applied(self.measured_shift or NO_SHIFT)

    @property
    def margin(self) -> Margin:
        reach = ceil(max(map(abs, self.shift))) + max(SMOOTHING)
        return reach, reach

    def variates(self, before: Array, after: Array) -> Array:
        """The MAD variates of (band, ..., y, x) blocks. NaN where either date lacks a band."""
        variates = self.pairs.before.apply(before, "float32")
        variates -= aligned(self.pairs.after.apply(after, "float32"), self.shift)
        return variates


def magnitude(variates: Array) -> Array:
    """The magnitude of change: the variates' length, smoothed, as one layer.

    Only the part up to a clear change is smoothed, and for very strong change less than that.
    Otherwise strong change would spill over its edge.
    """
    length = np.minimum(np.sqrt(squared_lengths(variates)), FARTHEST)[None]
    clear = CLEAR_CHANGE + 2 / len(variates)  # few variates vary more
    fading = FADING * clear**2 / np.maximum(length, FADING * clear)
    moderate = np.minimum(length, np.maximum(fading, LEAST_THRESHOLD))
    return neighbour_mean(moderate, SMOOTHING, SMOOTHING) + (length - moderate)


def threshold_of(magnitudes: Array) -> float:
    """A threshold some standard deviations above the unchanged ground: more if change is rare.

    Where change is rare, most of what stands out a little is not change.
    """
    values = np.sort(thinned(magnitudes, 200_000)).astype(float)
    limit = np.median(values)
    for _ in range(10):  # from the lower half upwards, so that common change stays out
        unchanged = values[: np.searchsorted(values, limit, "right")]
        usual = unchanged[len(unchanged) // 2]
        deviation = DEVIATION_PER_MAD * np.median(abs(unchanged - usual))
        limit = max(usual + 4 * deviation, LEAST_THRESHOLD * usual)
    share = np.mean(values > max(usual + FEWEST_DEVIATIONS * deviation, LEAST_THRESHOLD))
    rarity = log(COMMON / np.clip(share, 1e-9, COMMON))
    deviations = min(FEWEST_DEVIATIONS + DEVIATIONS_PER_RARITY * rarity, MOST_DEVIATIONS)
    return round(float(max(usual + deviations * deviation, LEAST_THRESHOLD)), 2)


def _pairs(squares: Array, usable: Array, split: int, shift: Shift) -> CanonicalPairs:
    after = aligned(squares[split:], shift)
    valid = np.flatnonzero(usable & np.isfinite(after[0]))
    chosen = thinned(valid, 100_000)
    dates = (date.reshape(len(date), -1)[:, chosen] for date in (squares[:split], after))
    return CanonicalPairs.fit(np.concatenate(list(dates)), split)


def _applied(shift: Shift) -> Shift:
    down, right = (round(one) if abs(one - round(one)) < LEAST_SHIFT else one for one in shift)
    return down, right
