"""Looks for undeclared fill before the first pass, in the pixels as they are stored.

A few windows of each raster are usually enough, as the first pass finds what they miss and is then
made again. It cannot do so in a resampled band, whose fill is blended with its neighbours by then.
So bands that will be resampled are searched whole, up to a limit.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from functools import cache, reduce
from itertools import product
from math import isqrt

import numpy as np

from rasterpca.core.fill.evidence import EDGES, FillEvidence
from rasterpca.core.fill.rules import find_fill
from rasterpca.core.fill.values import Fill
from rasterpca.core.reduction import Chunk
from rasterpca.core.strips import Array
from rasterpca.inputs.fill import fill_notes
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.window import Window
from rasterpca.io.read.reader import Reader, chunk_for
from rasterpca.io.read.resample import placement
from rasterpca.io.read.source import Band, Flags, Stack, planes_of

SIDE = 128  # of a window
HELD_VALUES = 4_000_000  # in memory at once
# Decoded values to spend: a share of the input if a pass is to follow, and else a fixed number.
SHARE, THOROUGH = 0.01, 30_000_000
# Resampled bands that declare no nodata are the likeliest to hide fill, so they may cost more.
MOST_UNDECLARED = 500_000_000


def with_sampled_fill(stack: Stack, is_thorough: bool = False) -> Stack:
    """The bands of each grid are judged together, as they are stored."""
    if not stack.finds_fill:
        return stack
    by_grid: dict[Grid, list[int]] = {}
    for number, band in enumerate(stack.bands):
        by_grid.setdefault(band.raster.grid, []).append(number)
    bands, notes = list(stack.bands), []
    for grid, numbers in by_grid.items():
        group = [bands[number] for number in numbers]
        place = placement(grid, stack.grid, stack.resampling)
        extent = place.source_window(stack.window)
        size, is_resampled = extent.area * len(group), not place.keeps_pixels
        budget = THOROUGH * len(group) / len(bands) if is_thorough or is_resampled else 0
        most = budget if all(band.declares_fill for band in group) else MOST_UNDECLARED
        fill = _fill_in(group, extent, max(budget, SHARE * size), is_resampled and size <= most)
        notes += fill_notes(fill, group)
        masks = tuple(Flags(planes_of(group), (value,)) for value in fill.joint)
        for number, band, values in zip(numbers, group, fill.values, strict=True):
            bands[number] = replace(band, fills=(*band.fills, *values), masks=(*band.masks, *masks))
    return replace(stack, bands=tuple(bands), notes=(*stack.notes, *notes))


def _fill_in(bands: list[Band], extent: Window, budget: float, reads_all: bool) -> Fill:
    """Search a lattice of windows that decodes about `budget` values, or else all of `extent`."""
    stored = (replace(band, scale=1, offset=0, is_square_root=False) for band in bands)
    stack, fill = Stack(tuple(stored), bands[0].raster.grid), Fill.none(len(bands))
    if reads_all and extent.area * len(bands) > HELD_VALUES:
        reader = Reader(stack, chunk_for(stack))
        windows = [cell.clipped(extent) for cell in extent.cells(reader.chunk)]
        read: Callable[[Window], Array] = reader.bands
        shape: tuple[int, ...] = extent.shape
    elif windows := _windows(bands, extent, HELD_VALUES if reads_all else budget):
        reader = Reader(stack, stack.grid.shape)
        read, shape = cache(reader.bands), (len(windows), *windows[0].shape)
    else:
        return fill
    reduction = FillEvidence.reduction((len(bands), *shape))
    with closing(reader.blocks):
        while True:  # once one fill is gone, the next extreme can be judged
            blocks = (fill.blanked(read(one)) if fill else read(one) for one in windows)
            parts = (reduction.of(Chunk.alone(block, None)) for block in blocks)
            evidence = reduce(reduction.merge, parts)
            # A fringe needs its surroundings, and so does a patch whose edge no window shows,
            # which may be the inside of a cloud. Both are left to the pass.
            evidence = replace(evidence, tallies=evidence.tallies * (evidence.tallies[EDGES] > 0))
            found = fill | replace(find_fill(evidence), fringe=None)
            if found == fill:
                return fill
            fill = found


def _windows(bands: list[Band], extent: Window, budget: float) -> list[Window]:
    """A lattice of windows that reaches the corners, where collars are. None if under 3 x 3 fit."""
    blocks = [(planes.raster, len(planes.indexes)) for planes in planes_of(bands)]
    if 0 < extent.area * len(bands) <= min(budget, HELD_VALUES):
        return [extent]
    side = min(SIDE, max(16, isqrt(HELD_VALUES // (25 * len(bands)))))
    cost = sum(
        Window(0, 0, side, side).on_lattice(raster.block).area
        * (raster.count if raster.pixel_interleaved else count)
        for raster, count in blocks
    )
    count = isqrt(int(min(budget / cost, HELD_VALUES / (side**2 * len(bands)))))
    if count < 3 or not extent.area:
        return []
    # On multiples of their side, windows straddle no tiles.
    tops, lefts = (
        np.unique(
            np.linspace(start, max(start, stop - side), count).astype(int) // side * side
        ).tolist()
        for start, stop in (extent[::2], extent[1::2])
    )
    return [
        Window(top, left, top + side, left + side).clipped(extent)
        for top, left in product(tops, lefts)
    ]
