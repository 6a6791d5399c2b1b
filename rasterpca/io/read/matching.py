"""Which stored pixels hold a fill value or a flag."""

from __future__ import annotations

import math
from functools import reduce

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.io.read.source import Flags

HUGE = 1e30  # no measurement is this large
FLOAT32_ROUNDING = 2 * float(np.finfo(np.float32).eps)


def occurrences(stored: Array, values: tuple[float, ...]) -> dict[float, Array]:
    """Where each of `values` is, for those that occur, allowing for the rounding of float tags."""
    if not values:
        return {}
    least, most = float(np.fmin.reduce(stored, None)), float(np.fmax.reduce(stored, None))
    found = {}
    for value in values:
        low, high = _interval(value) if stored.dtype.kind == "f" else (value, value)
        if math.isnan(value):
            where = np.isnan(stored)
        elif not (least <= high and low <= most):
            continue
        elif low == high:
            where = stored == (int(low) if float(low).is_integer() else low)
        else:
            where = (stored >= low) & (stored <= high)
        if where.any():
            found[value] = where
    return found


def flagged(stored: Array, flags: Flags) -> Array:
    """The pixels that `flags` marks in all of these (plane, row, column) values."""
    tests = list(occurrences(stored, flags.values).values())
    if flags.bits or flags.fields:
        whole = stored
        if stored.dtype.kind == "f":  # as a GIS or an export may save the layer
            whole = np.where(abs(stored) < 2**31, stored, 0).astype(np.int32)
        elif max([flags.bits, *flags.fields]) > np.iinfo(stored.dtype).max:
            whole = stored.astype(np.int32)
        tests.append(whole & flags.bits != 0)
        tests += [whole & field == field for field in flags.fields]
    if not tests:
        return np.zeros(stored.shape[1:], bool)
    return np.logical_and.reduce(reduce(np.logical_or, tests))


def _interval(value: float) -> tuple[float, float]:
    if math.isinf(value):
        return value, value
    if abs(value) > HUGE:  # a type's extreme, which tags give to as few as two digits
        return (HUGE, math.inf) if value > 0 else (-math.inf, -HUGE)
    return value - abs(value) * FLOAT32_ROUNDING, value + abs(value) * FLOAT32_ROUNDING
