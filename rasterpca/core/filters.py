"""Weighted means of neighbouring pixels that skip NaN (normalised convolution)."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from rasterpca.core.blanking import keep_only
from rasterpca.core.strips import Array

Taps = Mapping[int, float]  # the weight of the neighbour at each offset along one axis


def neighbour_mean(layers: Array, down: Taps, across: Taps, least_weight: float = 0) -> Array:
    """Filter (layer, ..., y, x) values whose layers are NaN in the same pixels.

    The result is NaN in those too, and where the valid neighbours weigh `least_weight` or less.
    """
    valid = np.isfinite(layers[0])
    weight = _sums(_sums(valid.astype(layers.dtype), down, -2), across, -1)
    weight[~valid | (weight <= least_weight)] = np.nan
    result = np.empty_like(layers)
    for layer, out in zip(layers, result, strict=True):
        out[...] = layer
        keep_only(out, valid)
        np.divide(_sums(_sums(out, down, -2), across, -1), weight, out=out)
    return result


def overlap(offset: int, size: int) -> tuple[slice, slice]:
    """Along an axis: the pixels that have a neighbour at this offset, and those neighbours."""
    count = max(0, size - abs(offset))
    here, there = max(0, -offset), max(0, offset)
    return slice(here, here + count), slice(there, there + count)


def _sums(values: Array, taps: Taps, axis: int) -> Array:
    if taps == {0: 1}:
        return values
    total = np.zeros_like(values)
    for offset, weight in taps.items():
        here, there = overlap(offset, values.shape[axis])
        neighbours = values.swapaxes(0, axis)[there]
        total.swapaxes(0, axis)[here] += neighbours if weight == 1 else weight * neighbours
    return total
