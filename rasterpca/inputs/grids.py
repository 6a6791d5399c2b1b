"""The output grid: the first input's CRS, the finest pixels, the extent that all share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations
from math import ceil

import numpy as np
from affine import Affine

from rasterpca.core.canvas import Box
from rasterpca.errors import InputError
from rasterpca.inputs.notes import Notes, files_of
from rasterpca.io.geo.grid import ROUNDING, Grid, crs_name
from rasterpca.io.geo.projection import (
    affine_between,
    box_in,
    footprint,
    is_same_crs,
    moved_near,
    pixel_span,
    shared_box,
    turned_to,
)
from rasterpca.io.geo.window import Window
from rasterpca.io.read.resample import placement
from rasterpca.io.read.source import Band, Raster
from rasterpca.options import Reading

FINER = 0.98  # projections alone change a pixel's size by less than this
LARGEST_SIDE, MOST_VALUES = 10_000_000, 500_000_000_000
MOST_UPSAMPLING, MOST_DEGREES = 1000, 10  # beyond these, --resolution is in the wrong unit
TILES = "To fit one model on tiles, give each to run or fit with --scene."


class OutsideBoundsError(InputError):
    """--bounds misses the input."""


def output_grid(bands: Sequence[Band], reading: Reading, notes: Notes, among_others: bool) -> Grid:
    """The grid on which to stack the bands. One scene `among_others` takes its part of --bounds."""
    by_grid: dict[Grid, list[Band]] = {}
    for band in bands:
        by_grid.setdefault(band.raster.grid, []).append(band)
    rasters = [members[0].raster for members in by_grid.values()]
    for raster in rasters[1:]:
        check_comparable(rasters[0], raster)
    first = rasters[0].grid
    if first.is_placed_by_points and (reading.bounds or reading.resolution):
        raise InputError(
            f"{rasters[0]} is {first}, so --bounds and --resolution have no meaning. "
            "Warp it to a map first."
        )
    lattice = _finest(rasters)
    shared = _shared(_footprints(rasters, lattice), lattice, must_share_half=reading.bounds is None)
    box = _bounded(shared, lattice, reading.bounds, among_others) if reading.bounds else shared
    if reading.resolution and not np.allclose(lattice.pixel_size, reading.resolution, 1e-9, 0):
        grid = _at_resolution(lattice, box, reading.resolution)
        _check_resolution(reading.resolution, rasters[0], lattice, grid)
    elif reading.bounds:
        grid = lattice.cut(Window.around(*box, pad=-ROUNDING))
    else:  # the pixels whose centres are inside
        grid = lattice.cut(Window.around(*box, pad=-0.5 - ROUNDING))
    if min(grid.shape) < 1:
        raise InputError(f"The output would be {grid}. Check --bounds and --resolution.")
    if max(grid.shape) > LARGEST_SIDE or grid.window.area * len(bands) > MOST_VALUES:
        raise InputError(
            f"{files_of(bands)} would be read as {len(bands)} bands of {grid.width:,} x "
            f"{grid.height:,} pixels, past the limit of {MOST_VALUES:,} values and "
            f"{LARGEST_SIDE:,} pixels a side. Choose less with --bounds or --resolution."
        )
    _note_changes(by_grid, grid, reading, notes)
    return grid


def check_comparable(first: Raster, other: Raster) -> None:
    """Refuse rasters that cannot be aligned. Those not on a map must match pixel for pixel."""
    one, two = first.grid, other.grid
    if (one.is_on_map, bool(one.crs)) != (two.is_on_map, bool(two.crs)) or (
        not one.is_on_map and (one.gcps, one.rpcs) != (two.gcps, two.rpcs)
    ):
        raise InputError(
            f"{other} ({two}) and {first} ({one}) are not georeferenced alike, so they cannot be "
            "aligned. Georeference both."
        )
    if not one.is_on_map and one.shape != two.shape:
        raise InputError(
            f"{other} ({two}) and {first} ({one}) differ in size, and nothing says how they align."
        )


def _finest(rasters: list[Raster]) -> Grid:
    """The grid of the finest raster or, if that is in another CRS, the first one's made as fine."""
    first = best = rasters[0].grid
    for grid in (raster.grid for raster in rasters[1:]):
        across, down = pixel_span(best, grid, footprint(grid, best) or best.window)
        if not across * down * FINER**2 > 1:
            continue
        if is_same_crs(grid, first):
            best = grid
        else:
            shape = ceil(best.height * down), ceil(best.width * across)
            best = best.through(Affine.scale(1 / across, 1 / down), *shape)
    return replace(best, crs=first.crs)


def _footprints(rasters: list[Raster], lattice: Grid) -> dict[Raster, Box | None]:
    """Where each raster lies. Longitudes of 0 to 360 and of -180 to 180 are brought together."""
    boxes = {raster: footprint(raster.grid, lattice) for raster in rasters}
    if not lattice.turn or not (found := list(filter(None, boxes.values()))):
        return boxes
    # The narrowest holds the shared part in one piece, even if that lies across another's edge.
    narrowest = min(found, key=lambda box: round(min(box[3] - box[1], lattice.turn or 0)))
    if not shared_box([narrowest, found[0]]):
        narrowest = moved_near(narrowest, found[0], lattice.turn)
    return {one: box and turned_to(box, narrowest, lattice.turn) for one, box in boxes.items()}


def _shared(boxes: dict[Raster, Box | None], lattice: Grid, must_share_half: bool) -> Box:
    """The box that all the rasters cover. Refuses rasters that hardly overlap."""

    def share(*rasters: Raster) -> float:
        found = [box for raster in rasters if (box := boxes[raster])]
        common = len(found) == len(rasters) and shared_box(found)
        return _area(common) / min(map(_area, found)) if common else 0

    overall = share(*boxes)
    if overall > 0 and (overall >= 0.5 - 1e-9 or not must_share_half):
        return shared_box([box for box in boxes.values() if box]) or lattice.window
    first, other = min(combinations(boxes, 2), key=lambda pair: share(*pair))
    extents = f"{_extent(other.grid)} against {_extent(first.grid)}"
    if share(first, other) == 0:
        raise InputError(
            f"{other} does not overlap {first} ({extents}). Check the files and their CRS. {TILES}"
        )
    raise InputError(
        f"The inputs share only {overall:.0%} of the smallest one's area: see {other} and {first} "
        f"({extents}). Choose their overlap with --bounds. {TILES}"
    )


def _bounded(shared: Box, lattice: Grid, bounds: Sequence[float], own_part: bool) -> Box:
    """The box of --bounds on the lattice or, with `own_part`, the part that the input covers."""
    west, south, east, north = bounds
    box = box_in((south, west, north, east), Grid(0, 0, crs=lattice.crs), lattice)
    part = box and shared_box([box, turned_to(shared, box, lattice.turn)])
    if not box or not part:
        covered = lattice.cut(Window.around(*shared))
        raise OutsideBoundsError(
            f"--bounds {west:.10g} {south:.10g} {east:.10g} {north:.10g} is outside the input "
            f"({_extent(covered)}). Give the bounds in that CRS."
        )
    return part if own_part else box


def _at_resolution(lattice: Grid, box: Box, resolution: float) -> Grid:
    top, left, bottom, right = box
    across, down = (resolution / side for side in lattice.pixel_size)
    height, width = max(1, round((bottom - top) / down)), max(1, round((right - left) / across))
    grid = lattice.through(Affine(across, 0, left, 0, down, top), height, width)
    if grid.is_rotated:
        return grid
    a, _, c, _, e, f = grid.transform[:6]  # the size as typed, free of the division's rounding
    exact = Affine(np.sign(a) * resolution, 0, c, 0, np.sign(e) * resolution, f)
    return Grid(height, width, exact, grid.crs)


def _check_resolution(resolution: float, raster: Raster, lattice: Grid, grid: Grid) -> None:
    """Refuse a --resolution in the wrong unit, such as metres for a grid in degrees."""
    pixel, unit = min(lattice.pixel_size), lattice.unit
    is_coarse = grid.window.area == 1 or (unit == "degrees" and resolution > MOST_DEGREES)
    if is_coarse or resolution * MOST_UPSAMPLING < pixel:
        raise InputError(
            f"--resolution {resolution:g} is too {'coarse' if is_coarse else 'fine'} for {raster}, "
            f"whose pixels are {pixel:.6g} {unit}. Give it in {unit}."
        )


def _note_changes(
    by_grid: dict[Grid, list[Band]], grid: Grid, reading: Reading, notes: Notes
) -> None:
    is_changed = False
    for source, members in by_grid.items():
        place = placement(source, grid, reading.resampling)
        is_changed |= source.shape != grid.shape or not place.keeps_pixels
        if not place.keeps_pixels:
            crs = "" if affine_between(grid, source) else f" in {crs_name(source.crs)}"
            notes.append(
                f"Resampled {files_of(members)} from pixels of {source.pixel_size[0]:.6g} "
                f"{source.unit}{crs} ({place.method})."
            )
    if is_changed:
        notes.append(f"The output grid is {grid}.")


def _area(box: Box) -> float:
    return (box[2] - box[0]) * (box[3] - box[1])


def _extent(grid: Grid) -> str:
    west, south, east, north = grid.bounds
    return f"x {west:.8g}..{east:.8g}, y {south:.8g}..{north:.8g} in {crs_name(grid.crs)}"
