"""Vector masks: GeoJSON, and through pyogrio GeoPackages and shapefiles."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

import numpy as np
from affine import Affine
from rasterio.crs import CRS
from rasterio.errors import CRSError
from rasterio.features import rasterize

from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.io.documents import read_json
from rasterpca.io.gdal import environment
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.projection import box_in, pixels_in
from rasterpca.io.geo.window import NOWHERE, Window
from rasterpca.io.locations import shown

GEOJSON_SUFFIXES = (".geojson", ".json")
OGR_SUFFIXES = (".gpkg", ".shp", ".fgb", ".kml", ".zip")
LONGITUDE_LATITUDE = "OGC:CRS84"

Polygon = list[Array]  # its rings, as (vertex, 2) arrays


@dataclass(frozen=True, eq=False)
class Shapes:
    """Polygons in the pixel coordinates of a grid, and each one's (top, left, bottom, right)."""

    polygons: list[Polygon]
    boxes: Array

    @property
    def window(self) -> Window:
        if not self.polygons:
            return NOWHERE
        top, left, _, _ = self.boxes.min(axis=0)
        _, _, bottom, right = self.boxes.max(axis=0)
        return Window.around(top, left, bottom, right)

    def outside(self, window: Window) -> Array:
        """The pixels whose centres lie in no polygon."""
        near = ((self.boxes[:, :2] < window[2:]) & (self.boxes[:, 2:] > window[:2])).all(axis=1)
        if not near.any():
            return np.ones(window.shape, bool)
        geometries = [
            {"type": "Polygon", "coordinates": [ring.tolist() for ring in self.polygons[number]]}
            for number in np.flatnonzero(near)
        ]
        corner = Affine.translation(window.left, window.top)
        return rasterize(geometries, window.shape, transform=corner, dtype="uint8") == 0


def is_vector(path: str) -> bool:
    return PurePath(shown(path)).suffix.lower() in (*GEOJSON_SUFFIXES, *OGR_SUFFIXES)


def read_shapes(path: str, grid: Grid) -> Shapes:
    """The polygons of a file that touch `grid`."""
    try:
        is_geojson = PurePath(shown(path)).suffix.lower() in GEOJSON_SUFFIXES
        document, crs = _read_geojson(path) if is_geojson else _read_with_ogr(path)
        polygons = list(_polygons(document))
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{shown(path)} is not valid GeoJSON ({cause}). Export it again."
        ) from None
    if not polygons:
        raise InputError(f"{shown(path)} holds no polygon. Buffer its points or lines first.")
    vertices = np.concatenate([ring for polygon in polygons for ring in polygon]).T
    plane = Grid(0, 0, crs=_checked_crs(crs, vertices, path, grid))
    # Far-off vertices have no sensible place in a local projection, so cut them away first.
    around = _surroundings(grid, plane)
    clipped = ([_clipped(ring, around) for ring in polygon] for polygon in polygons)
    polygons = [[ring for ring in rings if len(ring) > 3] for rings in clipped if len(rings[0]) > 3]
    if not polygons:
        return Shapes([], np.empty((0, 4)))
    rings = [ring for polygon in polygons for ring in polygon]
    pixels = pixels_in(np.concatenate(rings).T, plane, grid).T
    moved = iter(np.split(pixels, np.cumsum([len(ring) for ring in rings])))
    polygons = [[next(moved) for _ in polygon] for polygon in polygons]
    boxes = np.array([[*ring.min(axis=0)[::-1], *ring.max(axis=0)[::-1]] for ring, *_ in polygons])
    near = np.flatnonzero(((boxes[:, :2] < grid.shape) & (boxes[:, 2:] > 0)).all(axis=1))
    return Shapes([polygons[number] for number in near], boxes[near])


def _surroundings(grid: Grid, plane: Grid) -> Array:
    """The low and high corners, on `plane`, of a box well beyond the raster on every side."""
    top, left, bottom, right = box_in(grid.window, grid, plane) or (
        -np.inf,
        -np.inf,
        np.inf,
        np.inf,
    )
    margin = max(bottom - top, right - left)
    return np.array([[left - margin, top - margin], [right + margin, bottom + margin]])


def _clipped(ring: Array, box: Array) -> Array:
    """A closed ring cut to a box, by Sutherland and Hodgman's method."""
    for side, axis in np.ndindex(2, 2):
        depth = (ring[:, axis] - box[side, axis]) * (-1 if side else 1)
        inside = depth >= 0
        if not inside.all():
            crosses = inside[:-1] != inside[1:]
            share = depth[:-1] / np.where(crosses, depth[:-1] - depth[1:], 1)
            points = np.stack(
                [ring[:-1], ring[:-1] + share[:, None] * np.diff(ring, axis=0)], axis=1
            )
            ring = points[np.stack([inside[:-1], crosses], axis=1)]
            ring = np.concatenate([ring, ring[:1]])
    return ring


def _read_geojson(path: str) -> tuple[Any, str | None]:
    document = read_json(path)
    stated = document.get("crs")  # dropped from the standard in 2016, and still written by QGIS
    return document, stated["properties"]["name"] if stated else LONGITUDE_LATITUDE


def _read_with_ogr(path: str) -> tuple[Any, str | None]:
    try:
        from pyogrio import errors, list_layers, raw
    except ImportError:
        raise InputError(
            f"{shown(path)} needs the package pyogrio. Install it (pip install pyogrio), "
            "or give the mask as GeoJSON."
        ) from None
    try:
        layers = [name for name, geometry in list_layers(path) if geometry]
        if len(layers) != 1:
            raise InputError(
                f"{shown(path)} has {len(layers)} vector layers ({', '.join(layers)}). "
                "Export the one that is the mask."
            )
        about, _, geometries, _ = raw.read(path, layer=layers[0], columns=[], force_2d=True)
    except (errors.DataSourceError, errors.DataLayerError):
        raise InputError(f"{shown(path)} cannot be read as vectors. Check the path.") from None
    text = io.BytesIO()
    raw.write(text, geometries, [], [], driver="GeoJSON", geometry_type="Unknown", crs="EPSG:3857")
    return json.loads(text.getvalue()), about["crs"]


def _polygons(node: Any) -> Iterator[Polygon]:
    if node is None:  # a feature with no geometry
        return
    kind = node["type"]
    if kind == "Feature":
        yield from _polygons(node["geometry"])
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for member in node["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _polygons(member)
    elif kind in ("Polygon", "MultiPolygon"):
        for rings in filter(
            None, [node["coordinates"]] if kind == "Polygon" else node["coordinates"]
        ):
            polygon = [np.array([(x, y) for x, y, *_ in (*ring, ring[0])], float) for ring in rings]
            if not all(np.isfinite(ring).all() for ring in polygon):
                raise ValueError("a coordinate is not a number")
            yield polygon
    elif kind not in ("Point", "MultiPoint", "LineString", "MultiLineString"):
        raise ValueError(f"{kind!r} is not a type of geometry")


def _checked_crs(crs: str | None, vertices: Array, path: str, grid: Grid) -> str | None:
    if grid.crs is None:
        return None  # the shapes can only be in the raster's own coordinates
    if crs is None:
        raise InputError(f"{shown(path)} has no CRS. Assign one; a shapefile needs its .prj.")
    if crs == LONGITUDE_LATITUDE and (np.abs(vertices).max(axis=1) > (360, 90)).any():
        raise InputError(
            f"{shown(path)} names no CRS, and ({vertices[0, 0]:.7g}, {vertices[1, 0]:.7g}) is not "
            "a longitude and latitude. Export it again with its CRS, or in EPSG:4326."
        )
    try:
        with environment():
            return CRS.from_user_input(crs).to_wkt()
    except CRSError:
        raise InputError(f"{shown(path)} has the unknown CRS {crs}. Export it again.") from None
