"""Kernels widen pixels to float64 a strip at a time, so that the work stays in the CPU's cache."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

STRIP_VALUES = 100_000
LEAST_STRIP_PIXELS = 1024  # below this, BLAS spends its time packing the matrices


def strip_length(bands: int) -> int:
    """The pixels in a strip: at least `bands`, so that a strip is no smaller than its product."""
    return max(STRIP_VALUES // bands, LEAST_STRIP_PIXELS, bands)


def as_pixels(block: Array) -> Array:
    """Reshape a (band, ...) block to (band, pixel). Any copy keeps the memory order."""
    if block.strides[0] < block.strides[-1]:
        return np.moveaxis(block, 0, -1).reshape(-1, len(block)).T
    return block.reshape(len(block), -1)


def strips(pixels: Array) -> Iterator[slice]:
    """Consecutive runs of the columns of a (band, pixel) array."""
    bands, count = pixels.shape
    length = strip_length(bands)
    return (slice(start, min(start + length, count)) for start in range(0, count, length))


def strip_buffer(pixels: Array, rows: int) -> Array:
    """An empty float64 strip, in the memory order of `pixels` so that copying is quick."""
    shape = rows, min(strip_length(len(pixels)), pixels.shape[1])
    return np.empty(shape, order="F" if pixels.strides[0] < pixels.strides[1] else "C")


def centre_into(buffer: Array, values: Array, centre: Array) -> None:
    """Write `values - centre` into `buffer`."""
    if values.dtype == buffer.dtype:
        np.subtract(values, centre, out=buffer)
    else:  # NumPy's subtraction would widen through a small buffer of its own, which is slower
        buffer[...] = values
        buffer -= centre
