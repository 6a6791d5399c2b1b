"""Where a raster's pixels lie, as a value."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from math import hypot, tau
from typing import Any

from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from rasterpca.io.gdal import Dataset
from rasterpca.io.geo.window import Shape, Window

ROUNDING = 1e-3  # of a pixel: grids that differ by less are the same grid
TURN_ROUNDING = 0.05  # of a pixel: what a rounded pixel size may add up to round the Earth


@dataclass(frozen=True)
class Grid:
    """A raster's size and georeferencing.

    `crs` is WKT, which threads can share. `gcps` are (row, column, x, y, z) in that CRS, and `rpcs`
    the fields of rasterio's RPC.
    """

    height: int
    width: int
    transform: Affine = field(default_factory=Affine.identity)
    crs: str | None = None
    gcps: tuple[tuple[float, ...], ...] = ()
    rpcs: dict[str, Any] | None = field(default=None, hash=False)

    @classmethod
    def of(cls, dataset: Dataset) -> Grid:
        points, points_crs = dataset.gcps if dataset.transform == Affine.identity() else ((), None)
        crs = points_crs if points else dataset.crs
        return cls(
            dataset.height,
            dataset.width,
            dataset.transform,
            crs.to_wkt() if crs else None,
            tuple((point.row, point.col, point.x, point.y, point.z or 0.0) for point in points),
            dataset.rpcs.to_dict() if dataset.rpcs else None,
        )

    @property
    def profile(self) -> dict[str, Any]:
        """The keywords that give a new rasterio dataset this grid."""
        return {
            "height": self.height,
            "width": self.width,
            "crs": CRS.from_wkt(self.crs) if self.crs else CRS() if self.gcps else None,
            "transform": self.transform if self.is_on_map else None,
            "gcps": [GroundControlPoint(*point) for point in self.gcps] or None,
            "rpcs": RPC(**self.rpcs) if self.rpcs else None,
        }

    @property
    def is_rotated(self) -> bool:
        return bool(self.transform.b or self.transform.d)

    @property
    def pixel_size(self) -> tuple[float, float]:
        """A pixel's width and height, in the units of the CRS."""
        return hypot(self.transform.a, self.transform.d), hypot(self.transform.b, self.transform.e)

    @property
    def shape(self) -> Shape:
        return self.height, self.width

    @property
    def window(self) -> Window:
        return Window(0, 0, self.height, self.width)

    @property
    def is_on_map(self) -> bool:
        """Whether a geotransform places it, as opposed to control points or nothing."""
        return self.transform != Affine.identity()

    @property
    def is_placed_by_points(self) -> bool:
        """Whether only GCPs or RPCs place it."""
        return bool(self.gcps or self.rpcs) and not self.is_on_map

    @property
    def is_on_earth(self) -> bool:
        crs = CRS.from_wkt(self.crs) if self.crs else None
        return crs is not None and (crs.is_geographic or crs.is_projected)

    @property
    def turn(self) -> float | None:
        """How many columns go once round the Earth, if the columns are longitudes."""
        if self.is_rotated or not (full := full_circle(self.crs)):
            return None
        columns = full / abs(self.transform.a)
        if self.width > 2 * columns:  # metres, mislabelled as degrees
            return None
        return round(columns) if abs(columns - round(columns)) < TURN_ROUNDING else columns

    @property
    def unit(self) -> str:
        """The unit of its coordinates."""
        if not self.is_on_earth:
            return "map units" if self.is_on_map else "pixels"
        crs = CRS.from_wkt(self.crs)
        return "degrees" if crs.is_geographic else crs.linear_units.replace("metre", "m")

    @property
    def bounds(self) -> tuple[float, float, float, float]:
        """West, south, east, north."""
        corners = [self.transform @ (x, y) for x in (0, self.width) for y in (0, self.height)]
        xs, ys = zip(*corners, strict=True)
        return min(xs), min(ys), max(xs), max(ys)

    def cut(self, window: Window) -> Grid:
        return self.through(Affine.translation(window.left, window.top), *window.shape)

    def through(self, pixels: Affine, height: int, width: int) -> Grid:
        """A cut, flipped or rescaled grid. `pixels` maps its pixel positions to ours."""
        back = ~pixels
        gcps = tuple((*(back @ (col, row))[::-1], *ground) for row, col, *ground in self.gcps)
        rpcs = self.rpcs and self.rpcs | {
            # RPCs count from the centre of the first pixel.
            "samp_off": (self.rpcs["samp_off"] + 0.5 - pixels.c) / pixels.a - 0.5,
            "line_off": (self.rpcs["line_off"] + 0.5 - pixels.f) / pixels.e - 0.5,
            "samp_scale": self.rpcs["samp_scale"] / pixels.a,
            "line_scale": self.rpcs["line_scale"] / pixels.e,
        }
        transform = self.transform if self.is_placed_by_points else self.transform @ pixels
        return Grid(height, width, transform, self.crs, gcps, rpcs)

    def __str__(self) -> str:
        size = f"{self.width} x {self.height} pixels"
        if not self.is_on_map:
            placed = "GCPs" if self.gcps else "RPCs" if self.rpcs else None
            return f"{size}, placed by {placed}" if placed else f"{size}, not georeferenced"
        across, down = (f"{side:.6g}" for side in self.pixel_size)
        pixel = across if across == down else f"{across} x {down}"
        origin = f"({self.transform.c:.10g}, {self.transform.f:.10g})"
        return f"{size}, {pixel} {self.unit}, from {origin} in {crs_name(self.crs)}"


@lru_cache(maxsize=64)
def full_circle(crs: str | None) -> float | None:
    """360 degrees in the unit of a geographic CRS. None for any other CRS."""
    parsed = CRS.from_user_input(crs) if crs else None
    return round(tau / parsed.units_factor[1], 9) if parsed and parsed.is_geographic else None


def crs_name(crs: str | None) -> str:
    if crs is None:
        return "no CRS"
    parsed = CRS.from_user_input(crs)
    authority = parsed.to_authority()
    return ":".join(authority) if authority else parsed.to_wkt().split('"')[1]
