"""A sample of a raster that decodes only a few of its blocks, with or without overviews."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.io.gdal import Dataset, inspect
from rasterpca.io.geo.window import Span, Window
from rasterpca.io.read.source import Planes

PATCH_SIDE, PATCHES_A_SIDE = 32, 6
SMALL_SIDE = 512  # a window of no more pixels than this square is read whole


def patches(planes: Planes, window: Window | None = None, count: int = PATCHES_A_SIDE) -> Array:
    """`count` x `count` patches of a window, or of the whole raster, shaped (plane, 1, pixel)."""
    return inspect(planes.raster.path, lambda one: read_patches(one, planes.indexes, window, count))


def read_patches(
    dataset: Dataset,
    indexes: Sequence[int],
    window: Window | None = None,
    count: int = PATCHES_A_SIDE,
) -> Array:
    window = window or Window(0, 0, dataset.height, dataset.width)
    rows, columns = [window[::2]], [window[1::2]]
    if window.area > SMALL_SIDE**2:
        rows, columns = _spans(*rows[0], count), _spans(*columns[0], count)
    parts = [dataset.read(indexes, window=(down, across)) for down in rows for across in columns]
    return np.concatenate([part.reshape(len(indexes), 1, -1) for part in parts], axis=2)


def valid_values(sample: Array, fills: Sequence[float]) -> Array:
    """The values of a sample that are finite and are not among `fills`, in one dimension."""
    return sample[np.isfinite(sample) & ~np.isin(sample, fills)]


def _spans(start: int, end: int, count: int) -> list[Span]:
    step = (end - start) / count
    middles = (int(start + step * (number + 0.5)) for number in range(count))
    # On multiples of their side, patches straddle no tiles.
    firsts = dict.fromkeys(middle - middle % PATCH_SIDE for middle in middles)
    return [(max(first, start), min(first + PATCH_SIDE, end)) for first in firsts]
