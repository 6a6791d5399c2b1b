"""How the pixels of one grid relate to those of another, in any CRS."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
from affine import Affine
from rasterio._err import CPLE_AppDefinedError
from rasterio.warp import transform

from rasterpca.core.canvas import Box
from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.io.gdal import GDAL_ERRORS, environment
from rasterpca.io.geo.grid import ROUNDING, TURN_ROUNDING, Grid, crs_name, full_circle


def reprojected(points: Array, source: str | None, target: str | None) -> Array:
    """(x, y) rows in another CRS. Points that have no place there are NaN."""
    if source == target or not (source and target):
        return points
    try:
        with environment():
            moved = np.array(transform(source, target, *points))
    except CPLE_AppDefinedError:  # one point with no place fails the whole call, so find it
        if points.shape[1] == 1:
            return np.full((2, 1), np.nan)
        halves = np.array_split(points, 2, axis=1)
        return np.hstack([reprojected(half, source, target) for half in halves])
    except GDAL_ERRORS:
        raise InputError(
            f"Coordinates in {crs_name(source)} cannot be converted to {crs_name(target)}. "
            "Check each input's CRS."
        ) from None
    moved = np.where(np.isfinite(moved), moved, np.nan)
    if (circle := full_circle(target)) and circle == full_circle(source):
        moved[0] = _nearest_turn(moved[0], points[0], circle)  # PROJ may turn 200 into -160
    return moved


def pixels_in(points: Array, source: Grid, target: Grid) -> Array:
    """(column, row) positions on `source` as positions on `target`."""
    on_map = reprojected(_applied(source.transform, points), source.crs, target.crs)
    return _applied(~target.transform, on_map)


@lru_cache(maxsize=4096)
def affine_between(source: Grid, target: Grid) -> Affine | None:
    """The map from source pixels to target pixels, if it is affine.

    It can be so between different CRSs: two spellings of one, or UTM north and south.
    """
    if source.crs == target.crs:
        return ~target.transform @ source.transform
    points = lattice(source.window, 3)
    fitted = _local_affine(source, target, (0, 0), (source.width, source.height))
    misfit = np.abs(_applied(fitted, points) - pixels_in(points, source, target)).max()
    return fitted if misfit < ROUNDING else None


def is_same_crs(grid: Grid, other: Grid) -> bool:
    """True also if the CRSs differ only in name, as HLS's unnamed datum does from WGS 84."""
    affine = affine_between(grid, Grid(grid.height, grid.width, grid.transform, other.crs))
    return affine is not None and affine.almost_equals(Affine.identity(), ROUNDING)


def pixel_span(source: Grid, target: Grid, box: Box) -> tuple[float, float]:
    """The width and height of a `source` pixel in `target` pixels, at the centre of `box`."""
    middle = (box[1] + box[3]) / 2, (box[0] + box[2]) / 2
    local = affine_between(source, target) or _local_affine(source, target, middle, (1, 1))
    return float(np.hypot(local.a, local.d)), float(np.hypot(local.b, local.e))


def box_in(box: Box, source: Grid, target: Grid) -> Box | None:
    """The box on `target` around a box on `source`, if it has a place there.

    A box across the antimeridian stays in one piece, and may be a whole turn from the target.
    """
    columns, rows = pixels_in(lattice(box, 17), source, target)
    if np.isnan(rows).all():
        return None
    if target.turn and not full_circle(source.crs):
        placed = columns[np.isfinite(columns)]
        middle = placed[len(placed) // 2]
        columns = _nearest_turn(columns, middle, target.turn)
        if np.nanmax(columns) - np.nanmin(columns) > 0.9 * target.turn:  # the world, or a pole
            columns = middle + np.array([-0.5, 0.5]) * target.turn
    return np.nanmin(rows), np.nanmin(columns), np.nanmax(rows), np.nanmax(columns)


def footprint(source: Grid, target: Grid) -> Box | None:
    """The box on `target` that `source` covers, or at least all of it that lies on `target`.

    On a grid of longitudes it may be whole turns away: see `turned_to`.
    """
    if affine_between(source, target) or _ground_size(source) <= 2 * _ground_size(target):
        return box_in(source.window, source, target)
    # The edges of a world map have no place in a local projection, so take its nearby part.
    near = box_in(target.window, target, source)
    part = near and shared_box([near, turned_to(source.window, near, source.turn)])
    return part and box_in(part, source, target)


def turned_to(box: Box, other: Box, turn: float | None) -> Box:
    """The same longitudes as `box`, where they overlap `other` most.

    The box moves by whole multiples of `turn` columns. If it goes right round the Earth, it grows
    to span `other` instead.
    """
    if not turn:
        return box
    top, left, bottom, right = box
    if right - left > turn - TURN_ROUNDING:
        return top, min(left, other[1]), bottom, max(right, other[3])
    return moved_near(box, other, turn)


def moved_near(box: Box, other: Box, turn: float) -> Box:
    """`box` moved by whole multiples of `turn` columns, so that its centre is nearest `other`'s."""
    top, left, bottom, right = box
    shift = turn * round((other[1] + other[3] - left - right) / 2 / turn * (1 - 1e-9))
    return top, left + shift, bottom, right + shift


def part_on(box: Box, grid: Grid) -> Box | None:
    """The box around all of a grid that `box` covers, at whatever turn of the longitudes."""
    top, left, bottom, right = box
    turns = (-2, -1, 0, 1, 2) if grid.turn else (0,)
    shifts = (count * (grid.turn or 0) for count in turns)
    copies = ((top, left + shift, bottom, right + shift) for shift in shifts)
    parts = [part for copy in copies if (part := shared_box([copy, grid.window]))]
    if not parts:
        return None
    return parts[0][0], parts[0][1], parts[0][2], parts[-1][3]


def shared_box(boxes: list[Box]) -> Box | None:
    tops, lefts, bottoms, rights = zip(*boxes, strict=True)
    top, left, bottom, right = max(tops), max(lefts), min(bottoms), min(rights)
    return (top, left, bottom, right) if top < bottom and left < right else None


def lattice(box: Box, count: int) -> Array:
    """(column, row) rows of count x count points that span a box."""
    top, left, bottom, right = box
    axes = np.linspace(left, right, count), np.linspace(top, bottom, count)
    return np.reshape(np.meshgrid(*axes), (2, -1))


def _nearest_turn(longitudes: Array, reference: Array | float, turn: float) -> Array:
    return longitudes - turn * np.round((longitudes - reference) / turn * (1 - 1e-9))


def _applied(affine: Affine, points: Array) -> Array:
    a, b, c, d, e, f = affine[:6]
    return np.array([a * points[0] + b * points[1] + c, d * points[0] + e * points[1] + f])


def _local_affine(
    source: Grid, target: Grid, at: tuple[float, float], reach: tuple[float, float]
) -> Affine:
    points = np.array([[0, reach[0], 0], [0, 0, reach[1]]]) + np.array(at)[:, None]
    moved = pixels_in(points, source, target)
    if target.turn and not full_circle(source.crs):
        moved[0] = _nearest_turn(moved[0], moved[0, 0], target.turn)
    (a, b), (d, e) = (moved[:, 1:] - moved[:, :1]) / reach
    return Affine(a, b, moved[0, 0], d, e, moved[1, 0]) @ Affine.translation(-at[0], -at[1])


def _ground_size(grid: Grid) -> float:
    """Roughly the raster's diagonal, in radians: one pixel's diagonal times their number."""
    middle = np.array([[0, 1], [0, 1]]) + np.array([[grid.width / 2], [grid.height / 2]])
    longitude, latitude = np.radians(
        reprojected(_applied(grid.transform, middle), grid.crs, "EPSG:4326")
    )
    step = np.hypot(np.diff(longitude) * np.cos(latitude[0]), np.diff(latitude))
    return float(step[0] * np.hypot(grid.width, grid.height))
