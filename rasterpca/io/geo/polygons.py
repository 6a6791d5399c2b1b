"""Moves arrays of shapely polygons from their own CRS onto the pixels of a grid."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import shapely
from rasterio.crs import CRS

from rasterpca.core.strips import Array
from rasterpca.io.geo.grid import Grid, full_circle
from rasterpca.io.geo.projection import box_in, pixels_in

SEGMENTS = 1000  # along the diagonal of all polygons: the error is then far below a pixel
SLIT = 1e-8  # degrees


def polygons_in(geometries: Any) -> Array:
    """The simple polygons among some geometries, however deeply they are nested."""
    parts = shapely.get_parts(np.array(geometries, object))
    while (shapely.get_type_id(parts) > shapely.GeometryType.POLYGON).any():
        parts = shapely.get_parts(parts)
    return parts[(shapely.get_dimensions(parts) == 2) & ~shapely.is_empty(parts)]


def on_grid(polygons: Array, plane: Grid, grid: Grid) -> Array:
    """The parts near `grid`, in its pixel coordinates. `plane` has the polygons' CRS."""
    polygons = _near(polygons, plane, grid)
    if polygons.size and plane.crs != grid.crs:
        # An edge is straight in the polygon's CRS, and a curve in any other.
        west, south, east, north = shapely.total_bounds(polygons)
        polygons = shapely.segmentize(
            polygons, np.hypot(east - west, north - south) / SEGMENTS or 1
        )
    points, owners = shapely.get_coordinates(polygons, return_index=True)
    pixels = pixels_in(points.T, plane, grid).T if points.size else points
    is_torn: Any = np.isnan(pixels).any(axis=1)
    if grid.turn and not plane.turn:
        is_torn[1:] |= (np.abs(np.diff(pixels[:, 0])) > grid.turn / 2) & (np.diff(owners) == 0)
    torn = np.isin(np.arange(len(polygons)), owners[is_torn])
    whole = shapely.set_coordinates(shapely.force_2d(polygons[~torn]), pixels[~torn[owners]])
    mended = polygons_in([_mended(polygon, plane, grid) for polygon in polygons[torn]])
    return _at_each_turn(np.concatenate([whole, mended]), grid.turn, grid.window[1::2])


def _near(polygons: Array, plane: Grid, grid: Grid) -> Array:
    """Cuts away what is far from the grid, as it has no sensible place in a local projection."""
    if not (box := box_in(grid.window, grid, plane)):
        return polygons
    south, west, north, east = box
    across = down = max(east - west, north - south)
    if plane.turn:
        across, down = (east - west) / 2, (north - south) / 2
    around = shapely.box(west - across, south - down, east + across, north + down)
    if plane.turn and (edge := _edge_of_map(plane, grid, (south + north) / 2)) is not None:
        slits = [shapely.box(x - SLIT, -91, x + SLIT, 91) for x in edge + np.arange(-2, 3) * 360]
        around = shapely.difference(around, shapely.union_all(slits))
    polygons = _at_each_turn(polygons, plane.turn, (west - across, east + across))
    cut = ~shapely.covers(around, shapely.envelope(polygons))
    polygons[cut] = shapely.intersection(shapely.make_valid(polygons[cut]), around)
    return polygons_in(polygons)


def _edge_of_map(plane: Grid, grid: Grid, latitude: float) -> float | None:
    """The longitude at which a grid's projection cuts the Earth open, if it does."""
    if not grid.crs or full_circle(grid.crs):
        return None
    edge = CRS.from_wkt(grid.crs).to_dict().get("lon_0", 0) + 180
    sides = pixels_in(np.array([[edge - SLIT, edge + SLIT], [latitude] * 2]), plane, grid)
    return edge if np.abs(np.diff(sides)).max() > 1 else None


def _at_each_turn(polygons: Array, turn: float | None, span: tuple[float, ...]) -> Array:
    """A copy of each polygon for each whole `turn` of longitude that brings it into a span of x."""
    if not turn:
        return polygons.copy()
    left, _, right, _ = shapely.bounds(polygons).T
    copies = []
    for shift in np.arange(-2, 3) * turn:
        inside = polygons[(left + shift < span[1]) & (right + shift > span[0])]
        copies.append(shapely.transform(inside, partial(np.add, (shift, 0))))
    return np.concatenate(copies)


def _mended(polygon: Any, plane: Grid, grid: Grid) -> Any:
    """A polygon that crosses the antimeridian, holds a pole, or runs off the edge of the map."""
    shell, *holes = (_enclosed(ring, plane, grid) for ring in shapely.get_rings(polygon))
    return shapely.difference(shell, shapely.union_all(holes)) if holes else shell


def _enclosed(ring: Any, plane: Grid, grid: Grid) -> Any:
    """The area inside a ring, in pixels."""
    pixels = pixels_in(shapely.get_coordinates(ring).T, plane, grid).T
    pixels = pixels[np.isfinite(pixels).all(axis=1)]
    if len(pixels) < 4:
        return shapely.Polygon()
    if grid.turn:
        pixels[:, 0] = np.unwrap(pixels[:, 0], period=grid.turn)
        (first, row), (last, _) = pixels[0], pixels[-1]
        if abs(last - first) > grid.turn / 2:  # it goes round a pole, so close it along that
            pole = np.sign((grid.transform @ (first, row))[1]) * (full_circle(grid.crs) or 0) / 4
            _, pole_row = ~grid.transform @ (0, pole)
            pixels = np.vstack([pixels, [(last, pole_row), (first, pole_row)]])
    area = polygons_in([shapely.make_valid(shapely.Polygon(pixels))])
    return shapely.union_all(_at_each_turn(area, grid.turn, grid.window[1::2]))
