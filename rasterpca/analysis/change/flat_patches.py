"""Tells a new patch of exactly one value, such as a saturated roof, from undeclared fill.

Within one image the two look alike, so the search for fill takes both. With two dates, we can
give back the patches that are more likely to be change.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import dask.array as da
import numpy as np

from rasterpca.core.fill.values import Fill
from rasterpca.cube.pixels import Scene
from rasterpca.engine.executor import compute_in_memory
from rasterpca.options import Resources

LARGEST_MEASUREMENT = 2**15 - 2  # as stored. Larger flat values are codes, such as 65535


def restore_flat_patches(dates: Sequence[Scene], resources: Resources) -> None:
    """Take values out of each date's `fill` if they are more likely to be ground that changed.

    A value stays fill if it is a usual nodata code, is fill on the other date too, or reaches the
    raster's edge, as a collar does. The edge is read only if a value is in doubt.
    """
    shared = set.intersection(*(set(date.fill.bands_by_value) for date in dates))
    for date in dates:
        found, encoding = date.fill, date.bands.encoding
        doubtful = {
            value: bands
            for value, bands in found.bands_by_value.items()
            if value not in shared
            and not _is_code((value - encoding.offsets[bands[0]]) / encoding.scales[bands[0]])
        }
        if not doubtful:
            continue
        _set_fill(date, found, without=set(doubtful))
        pixels = date.bands.pixels
        sides = pixels[:, 0], pixels[:, -1], pixels[:, :, 0], pixels[:, :, -1]
        edge = compute_in_memory(da.concatenate(sides, axis=1), resources)
        inside = {
            value
            for value, bands in doubtful.items()
            if not np.isclose(edge[bands], value, rtol=1e-6, atol=0).any()
        }
        _set_fill(date, found, without=inside)


def _is_code(stored: float) -> bool:
    """Whether a stored value is 0 or less, very large, or all nines."""
    stored = round(stored, 2)  # undoing the scale leaves a rounding error
    return not 0 < stored <= LARGEST_MEASUREMENT or set(f"{stored:g}") <= set("9.")


def _set_fill(date: Scene, fill: Fill, without: set[float]) -> None:
    values = tuple(tuple(one for one in own if one not in without) for own in fill.values)
    date.fill = replace(fill, values=values)
    del date.bands  # they are cached, with the fill already taken out
