"""Thins a sample in which featureless ground, such as calm sea, would stand for all."""

from __future__ import annotations

import numpy as np

from rasterpca.core.distances import squared_lengths
from rasterpca.core.sampling import STEPS, thinned
from rasterpca.core.strips import Array

BLOCK, BANDS = 8, 4
ROUGH = 0.95  # the quantile of the blocks' roughness that stands for textured ground
FEATURELESS = 0.45  # of that roughness
MOST_FEATURELESS = 0.1  # of the thinned sample


def varied(before: Array, after: Array) -> Array:
    """Which pixels of some (band, square, y, x) squares to keep.

    Featureless ground differs little between any two dates. If it were the majority, the usual
    differences of all other ground would look like change.
    """
    first, second = (_roughness(date) for date in (before, after))
    known = np.isfinite(first) & np.isfinite(second)
    is_dropped = np.zeros(first.shape, bool)
    if known.any():
        # Texture must be on both dates, or cloud on one would pass for it.
        limit = FEATURELESS * np.quantile(np.minimum(first, second)[known], ROUGH)
        is_plain = np.maximum(first, second) < limit
        room = MOST_FEATURELESS / (1 - MOST_FEATURELESS) * (known & ~is_plain).sum()
        is_dropped[is_plain] = np.arange(is_plain.sum()) * STEPS[0] % 1 * is_plain.sum() > room
    return np.isfinite(before[0]) & ~is_dropped.repeat(BLOCK, 1).repeat(BLOCK, 2)


def _roughness(squares: Array) -> Array:
    """The usual step between neighbours in each block of each square, in units of the scene's."""
    bands = thinned(squares, BANDS, axis=0)
    count, number, side, _ = bands.shape
    blocks = bands.reshape(count, number, side // BLOCK, BLOCK, side // BLOCK, BLOCK)
    steps = abs(np.diff(blocks, axis=-1)).astype(float)
    valid = np.isfinite(steps)
    with np.errstate(invalid="ignore"):
        means = np.where(valid, steps, 0).sum(axis=(3, 5)) / valid.sum(axis=(3, 5))
    unit = np.nansum(means, axis=(1, 2, 3), keepdims=True).clip(1e-300)
    return np.sqrt(squared_lengths(means / unit))
