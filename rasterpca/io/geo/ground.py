"""Where pixels lie on the ground, and how large they are there."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.transform import from_gcps

from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.projection import lattice, pixels_in

WGS84 = Grid(0, 0, crs="EPSG:4326")
RADIUS, SQUARED_ECCENTRICITY = 6_378_137.0, 6.69437999014e-3
STEP = 1 / 64  # of a pixel
DISTORTION = 0.01  # up to which a projection's metres are taken as they are


class Ground:
    """Converts positions and steps on a grid to the ground.

    Points are (x, y) rows, in pixels. Sizes are in `unit`: metres, if the grid is on Earth.
    """

    def __init__(self, grid: Grid) -> None:
        if len(grid.gcps) >= 3 and not grid.is_on_map:
            transform = from_gcps([GroundControlPoint(*point) for point in grid.gcps])
            grid = replace(grid, transform=transform, gcps=())
        self.grid = grid
        self.is_on_earth = grid.is_on_map and grid.is_on_earth and _has_longitudes(grid)
        self.unit = "m" if self.is_on_earth else "map units" if grid.is_on_map else "pixels"
        a, b, _, d, e, _ = grid.transform[:6]
        self._plane = np.array([[a, b], [d, e if grid.is_on_map else -1]])  # rows run southwards
        self._is_flat = True
        if self.is_on_earth:
            crs = CRS.from_wkt(grid.crs)
            self._plane *= crs.linear_units_factor[1] if crs.is_projected else 1
            true = self.true_steps(lattice(grid.window, 3))
            true = true[np.isfinite(true).all(axis=(1, 2))]
            scales = np.linalg.svdvals(true @ np.linalg.inv(self._plane))
            self._is_flat = crs.is_projected and bool((abs(scales - 1) < DISTORTION).all())

    def positions(self, points: Array) -> Array:
        """Longitude and latitude or, off the Earth, the grid's own coordinates."""
        if not self.is_on_earth:
            return pixels_in(points, self.grid, Grid(0, 0, crs=self.grid.crs))
        longitude, latitude = pixels_in(points, self.grid, WGS84)
        return np.array([longitude - 360 * np.round(longitude / 360), latitude])

    def true_steps(self, points: Array) -> Array:
        """Jacobians (point, 2, 2): the metres east and true north of a pixel step in x and y."""
        places = self.positions(points)
        # In three dimensions, as longitude leaps at a pole and at 180 degrees.
        moved = [_in_space(self.positions(points + step[:, None])) for step in np.eye(2) * STEP]
        longitude, latitude = np.radians(places)
        east = [-np.sin(longitude), np.cos(longitude), 0 * longitude]
        north = [*(-np.sin(latitude) * [np.cos(longitude), np.sin(longitude)]), np.cos(latitude)]
        return np.einsum("acp,bcp->pab", [east, north], moved - _in_space(places)) / STEP

    def steps(self, points: Array) -> Array:
        """As `true_steps`, but in `unit` and with grid north."""
        if self._is_flat:
            return np.broadcast_to(self._plane, (points.shape[1], 2, 2))
        true = self.true_steps(points)
        east, north = (true @ np.linalg.inv(self._plane)[:, 1]).T
        turn = np.array([[north, -east], [east, north]]) / np.hypot(east, north)
        return np.moveaxis(turn, -1, 0) @ true

    def areas(self, points: Array) -> Array:
        """The area of a pixel at each point."""
        return areas_of(self.steps(points))

    def pixel_areas(self) -> tuple[float, float]:
        """Bounds on the area of any pixel."""
        area = abs(np.linalg.det(self._plane))
        if self._is_flat:
            return area, area
        areas = abs(np.linalg.det(np.nan_to_num(self.steps(lattice(self.grid.window, 9)))))
        return max(areas.min() / 2, 1e-300), areas.max() * 2 or np.inf


def areas_of(steps: Array) -> Array:
    """The areas that Jacobians (point, 2, 2) span."""
    return abs(steps[:, 0, 0] * steps[:, 1, 1] - steps[:, 0, 1] * steps[:, 1, 0])


def _has_longitudes(grid: Grid) -> bool:
    """Whether the grid converts to WGS 84, which one on Mars does not."""
    try:
        return bool(np.isfinite(pixels_in(lattice(grid.window, 5), grid, WGS84)).any())
    except InputError:
        return False


def _in_space(places: Array) -> Array:
    """Longitudes and latitudes as Earth-centred (x, y, z), in metres."""
    longitude, latitude = np.radians(places)
    radius = RADIUS / np.sqrt(1 - SQUARED_ECCENTRICITY * np.sin(latitude) ** 2)
    across, up = np.cos(latitude), np.sin(latitude) * (1 - SQUARED_ECCENTRICITY)
    return radius * np.array([across * np.cos(longitude), across * np.sin(longitude), up])
