"""Polygons around patches of pixels."""

from __future__ import annotations

import numpy as np
import shapely
from rasterio.features import shapes

from rasterpca.core.runs import Runs
from rasterpca.core.strips import Array
from rasterpca.io.gdal import environment
from rasterpca.io.geo.ground import WGS84, Ground
from rasterpca.io.geo.projection import pixels_in

TILE = (512, 4096)  # the pixels that are painted and traced at once
SLIT = 0.001  # of a pixel: half the width of the cut from a pole
LONGEST_EDGE = 64  # pixels. An edge that is straight on the grid is a curve in degrees


def outlines(runs: Runs, numbers: Array, ground: Ground) -> Array:
    """A polygon or multipolygon for each patch, in the ground's positions.

    `numbers` gives each run's patch, from 0 to under 65,535.
    """
    parts: list[list[tuple[int, shapely.Polygon]]] = [
        [] for _ in range(numbers.max(initial=-1) + 1)
    ]
    with environment():
        for tile, window in enumerate(ground.grid.window.cells(TILE)):
            rows = runs.in_rows(window.top, window.bottom)
            inside = (runs[rows].stops > window.left) & (runs[rows].starts < window.right)
            if not inside.any():
                continue
            some = runs[rows][inside]
            top, left = some.rows[0], max(some.starts.min(), window.left)
            spans = range(top, some.rows[-1] + 1), range(left, min(some.stops.max(), window.right))
            image = some.painted((numbers[rows][inside] + 1).astype(np.uint16), *spans)
            for polygon, number in shapes(image, image > 0):
                shell, *holes = (np.add(ring, (left, top)) for ring in polygon["coordinates"])
                parts[int(number) - 1].append((tile, shapely.Polygon(shell, holes)))
    return _placed(np.array([_whole(*zip(*own, strict=True)) for own in parts], object), ground)


def _whole(tiles: tuple[int, ...], polygons: tuple[shapely.Polygon, ...]) -> shapely.Geometry:
    """One patch's geometry, from its polygons and the numbers of the tiles that they lie in."""
    if tiles[0] != tiles[-1]:
        return shapely.union_all(polygons)
    return shapely.multipolygons(polygons) if len(polygons) > 1 else polygons[0]


def _placed(geometries: Array, ground: Ground) -> Array:
    geometries = shapely.segmentize(_slit_at_poles(geometries, ground), LONGEST_EDGE)
    points, owners = shapely.get_coordinates(geometries, return_index=True)
    x, y = ground.positions(points.T) if len(points) else points.T
    if ground.is_on_earth:  # a patch on the antimeridian stays in one piece
        is_wide = np.ptp(x) > 180 if len(x) else False
        x = _unwrapped(x, owners) if is_wide else x
        x, y = x.round(9), y.round(9)
    return shapely.orient_polygons(shapely.set_coordinates(geometries, np.column_stack([x, y])))


def _slit_at_poles(geometries: Array, ground: Ground) -> Array:
    """A ring around a pole cannot close in longitude, so cut it open along the 180th meridian."""
    if not ground.is_on_earth or ground.grid.turn:
        return geometries
    for latitude in (90, -90):
        meridian = np.array([[180, 180], [latitude, latitude * 0.99]], float)
        pole, along = pixels_in(meridian, WGS84, ground.grid).T
        if not np.isfinite([pole, along]).all():
            continue
        around = shapely.intersects(shapely.envelope(geometries), shapely.Point(pole))
        if around.any():
            end = pole + (along - pole) / np.hypot(*(along - pole)) * sum(ground.grid.shape)
            slit = shapely.LineString([pole, end]).buffer(SLIT)
            geometries[around] = shapely.segmentize(shapely.difference(geometries[around], slit), 1)
    return geometries


def _unwrapped(longitudes: Array, owners: Array) -> Array:
    """Each patch's longitudes run on from its first, past 180 degrees if need be."""
    turns = np.unwrap(longitudes, period=360) - longitudes
    return longitudes + (turns - turns[np.searchsorted(owners, owners)]).round()
