"""How far one date is out of register with the other, measured in squares of both.

A shift is (down, right) in pixels: where the second date shows what the first has at (0, 0).
"""

from __future__ import annotations

from math import floor

import numpy as np

from rasterpca.core.distances import squared_lengths
from rasterpca.core.filters import Taps, neighbour_mean
from rasterpca.core.sampling import thinned
from rasterpca.core.strips import Array

Shift = tuple[float, float]

NO_SHIFT = (0.0, 0.0)
EDGE_BANDS = 6
LEAST_MATCH = 0.15  # the correlation of the two dates' edges
LEAST_OVERLAP = 400  # pixels
CLEARLY_BETTER = 1.1  # times the match with no shift. Along a straight coast, many match equally
REFINEMENTS, LARGEST_DIFFERENCE = 5, 3.0


def reach_of(side: int) -> int:
    """The largest shift that squares of this side can show."""
    return side // 4


def whole_shift(before: Array, after: Array) -> Shift | None:
    """The shift in whole pixels at which the dates' edges correlate best, or None if none does.

    The dates are (band, square, y, x). Edges lie in the same places whatever the bands.
    """
    side = before.shape[-1]
    reach, edges = reach_of(side) + 1, [_edges(before), _edges(after)]
    offsets = np.arange(-reach, reach + 1)

    def sums(first: Array, second: Array) -> Array:
        one, other = (np.fft.rfft2(values, (side + reach,) * 2) for values in (first, second))
        whole = np.fft.irfft2((one.conj() * other).sum(axis=0), (side + reach,) * 2)
        return whole[np.ix_(offsets, offsets)]

    counts = sums(*(np.isfinite(one).astype(np.float32) for one in edges))
    match = np.where(counts > LEAST_OVERLAP, sums(*map(np.nan_to_num, edges)) / counts.clip(1), 0)
    down, right = offsets[[*np.unravel_index(match.argmax(), match.shape)]].tolist()
    if match.max() < LEAST_MATCH:
        return None
    if match.max() < CLEARLY_BETTER * match[reach, reach]:
        return NO_SHIFT
    return (down, right) if max(abs(down), abs(right)) < reach else None


def refined_shift(before: Array, after: Array, whole: Shift) -> Shift:
    """Refine a shift to a fraction of a pixel, by Lucas and Kanade's method.

    `before` and `after` are the dates' canonical variates.
    """
    shift = np.array(whole, float)
    for _ in range(REFINEMENTS):
        moved = aligned(after, (shift[0], shift[1]))
        slopes = np.reshape(np.gradient((before + moved) / 2, axis=(-2, -1)), (2, -1))
        difference = (before - moved).ravel()
        valid = np.isfinite(slopes[0] + slopes[1] + difference)
        slopes, difference = slopes[:, valid].astype(float), difference[valid]
        # Real change must not pull the answer.
        weighted = slopes * (LARGEST_DIFFERENCE / abs(difference).clip(LARGEST_DIFFERENCE)) ** 2
        shift += np.linalg.pinv(weighted @ slopes.T, 1e-3) @ (weighted @ difference)
        shift = shift.clip(np.subtract(whole, 1), np.add(whole, 1))
    down, right = (shift.round(2) + 0.0).tolist()
    return down, right


def aligned(layers: Array, shift: Shift) -> Array:
    """The second date's layers on the first's pixels, by bilinear interpolation."""
    if shift == NO_SHIFT:
        return layers
    return neighbour_mean(layers, _taps(shift[0]), _taps(shift[1]), least_weight=0.2)


def _taps(shift: float) -> Taps:
    whole = floor(shift)
    taps = {whole: whole + 1 - shift, whole + 1: shift - whole}
    return {offset: float(weight) for offset, weight in taps.items() if weight}


def _edges(squares: Array) -> Array:
    """The strength of edges: centred in each square, and of variance 1 over all of them."""
    bands = thinned(squares, EDGE_BANDS, axis=0).astype(float)
    bands /= np.nanstd(bands, axis=(1, 2, 3), keepdims=True).clip(1e-300)
    # The fourth root keeps a few bright roofs or clouds from deciding.
    strength = squared_lengths(np.concatenate(np.gradient(bands, axis=(-2, -1)))) ** 0.25
    counts = np.isfinite(strength).sum(axis=(1, 2), keepdims=True)
    strength -= np.nansum(strength, axis=(1, 2), keepdims=True) / counts.clip(1)
    spread = np.sqrt(np.nansum(strength**2) / max(counts.sum(), 1))
    return (strength / max(spread, 1e-6)).astype(np.float32)
