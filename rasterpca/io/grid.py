"""Where a raster's pixels lie, as a value."""

from __future__ import annotations

from dataclasses import dataclass, field
from math import hypot
from typing import Any

from affine import Affine
from rasterio.control import GroundControlPoint
from rasterio.crs import CRS
from rasterio.rpc import RPC

from rasterpca.io.gdal import Dataset

ROUNDING = 1e-3  # of a pixel: grids that differ by less are the same grid


@dataclass(frozen=True)
class Grid:
    """`gcps` are (row, column, x, y, z) in `crs`. `rpcs` are the fields of rasterio's RPC."""

    height: int
    width: int
    transform: Affine = field(default_factory=Affine.identity)
    crs: CRS | None = None
    gcps: tuple[tuple[float, ...], ...] = ()
    rpcs: dict[str, Any] | None = None

    @classmethod
    def of(cls, dataset: Dataset) -> Grid:
        points, points_crs = dataset.gcps if dataset.transform == Affine.identity() else ((), None)
        return cls(
            dataset.height,
            dataset.width,
            dataset.transform,
            (points_crs if points else dataset.crs) or None,
            tuple((point.row, point.col, point.x, point.y, point.z or 0.0) for point in points),
            dataset.rpcs.to_dict() if dataset.rpcs else None,
        )

    @property
    def profile(self) -> dict[str, Any]:
        """The keywords that give a new rasterio dataset this grid."""
        return {
            "height": self.height,
            "width": self.width,
            "crs": self.crs or (CRS() if self.gcps else None),
            "transform": None if self.transform == Affine.identity() else self.transform,
            "gcps": [GroundControlPoint(*point) for point in self.gcps] or None,
            "rpcs": RPC(**self.rpcs) if self.rpcs else None,
        }

    @property
    def is_rotated(self) -> bool:
        return bool(self.transform.b or self.transform.d)

    @property
    def pixel_size(self) -> tuple[float, float]:
        """Along a row, and along a column."""
        return hypot(self.transform.a, self.transform.d), hypot(self.transform.b, self.transform.e)

    @property
    def corners(self) -> list[tuple[float, float]]:
        """In pixels, as (column, row), going round."""
        return [(0, 0), (self.width, 0), (self.width, self.height), (0, self.height)]

    def matches(self, other: Grid) -> bool:
        to_other = ~other.transform @ self.transform
        return (
            (self.height, self.width, self.gcps) == (other.height, other.width, other.gcps)
            and self.crs == other.crs
            and all(
                hypot(x - (to_other @ (x, y))[0], y - (to_other @ (x, y))[1]) < ROUNDING
                for x, y in self.corners
            )
        )

    def through(self, pixels: Affine, height: int, width: int) -> Grid:
        """The grid whose pixel positions `pixels` maps to this one's: a cut, a flip, a step."""
        back = ~pixels
        gcps = tuple((*(back @ (col, row))[::-1], *ground) for row, col, *ground in self.gcps)
        rpcs = self.rpcs and self.rpcs | {
            # RPCs count from the centre of the first pixel.
            "samp_off": (self.rpcs["samp_off"] + 0.5 - pixels.c) / pixels.a - 0.5,
            "line_off": (self.rpcs["line_off"] + 0.5 - pixels.f) / pixels.e - 0.5,
            "samp_scale": self.rpcs["samp_scale"] / pixels.a,
            "line_scale": self.rpcs["line_scale"] / pixels.e,
        }
        placed_by_points = (gcps or rpcs) and self.transform == Affine.identity()
        transform = self.transform if placed_by_points else self.transform @ pixels
        return Grid(height, width, transform, self.crs, gcps, rpcs)

    def __str__(self) -> str:
        size = f"{self.width} x {self.height} pixels"
        if self.transform == Affine.identity():
            return f"{size}, {'placed by control points' if self.gcps else 'not georeferenced'}"
        across, down = (f"{side:.6g}" for side in self.pixel_size)
        pixel = across if across == down else f"{across} x {down}"
        origin = f"({self.transform.c:.10g}, {self.transform.f:.10g})"
        return f"{size} of {pixel} from {origin} in {crs_name(self.crs)}"


def crs_name(crs: CRS | None) -> str:
    if crs is None:
        return "no CRS"
    authority = crs.to_authority()
    return ":".join(authority) if authority else crs.to_wkt().split('"')[1]
