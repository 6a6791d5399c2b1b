"""Vector masks: GeoJSON, and through pyogrio GeoPackages and shapefiles; or shapely's objects."""

from __future__ import annotations

from contextlib import suppress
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
from rasterpca.io.geo.window import NOWHERE, Window
from rasterpca.io.locations import shown
from rasterpca.options.given import Given

GEOJSON_SUFFIXES = (".geojson", ".json")
OGR_SUFFIXES = (".gpkg", ".shp", ".fgb", ".kml", ".zip")
LONGITUDE_LATITUDE = "OGC:CRS84"
GEOMETRY_TYPES = ("Point", "LineString", "Polygon", "GeometryCollection")


@dataclass(frozen=True, eq=False)
class Shapes:
    """Shapely polygons in a grid's pixel coordinates, and their (top, left, bottom, right)."""

    polygons: list[Any]
    boxes: Array
    words: str = "polygons"  # for a note

    @property
    def window(self) -> Window:
        if not self.polygons:
            return NOWHERE
        top, left, _, _ = self.boxes.min(axis=0)
        _, _, bottom, right = self.boxes.max(axis=0)
        return Window.around(top, left, bottom, right)

    def outside(self, window: Window) -> Array:
        """The pixels whose centres lie in no polygon."""
        geometries = [self.polygons[number] for number in _touching(self.boxes, window)]
        if not geometries:
            return np.ones(window.shape, bool)
        corner = Affine.translation(window.left, window.top)
        return rasterize(geometries, window.shape, transform=corner, dtype="uint8") == 0


def is_vector(path: str) -> bool:
    if isinstance(path, Given):
        return hasattr(type(path.value), "__geo_interface__")
    return PurePath(shown(path)).suffix.lower() in (*GEOJSON_SUFFIXES, *OGR_SUFFIXES)


def read_shapes(path: str, grid: Grid) -> Shapes:
    """The polygons of a file or an object that touch `grid`, in its pixel coordinates."""
    import shapely  # only jobs with a vector mask pay for the import

    from rasterpca.io.geo.polygons import on_grid, polygons_in

    if isinstance(path, Given):
        geometries, crs, words = _of_object(path.value, grid)
    else:
        is_geojson = PurePath(shown(path)).suffix.lower() in GEOJSON_SUFFIXES
        geometries, crs = _read_geojson(path) if is_geojson else _read_with_ogr(path)
        words = "polygons"
    polygons = polygons_in(geometries)
    if not polygons.size:
        raise InputError(f"{shown(path)} holds no polygon. Buffer its points or lines first.")
    plane = Grid(0, 0, crs=_checked_crs(crs, shapely.get_coordinates(polygons).T, path, grid))
    polygons = on_grid(polygons, plane, grid)
    boxes = shapely.bounds(polygons)[:, [1, 0, 3, 2]]
    near = _touching(boxes, grid.window)
    return Shapes(list(polygons[near]), boxes[near], words)


def _of_object(value: Any, grid: Grid) -> tuple[Any, str | None, str]:
    """The geometries of a GeoDataFrame, a GeoSeries or a geometry, their CRS, and words for them.

    With no CRS they are in the grid's, unless they miss it and can be longitudes and latitudes.
    """
    import shapely.geometry

    is_table = hasattr(value, "geometry") and hasattr(value, "__len__")
    geometries = list(value.geometry) if is_table else [shapely.geometry.shape(value)]
    if crs := getattr(value, "crs", None):
        return geometries, crs.to_wkt() if hasattr(crs, "to_wkt") else str(crs), "polygons"
    west, south, east, north = bounds = shapely.total_bounds(geometries or [None])
    can_be_degrees = max(-west, east) <= 360 and max(-south, north) <= 90
    if can_be_degrees and grid.is_on_earth and grid.unit != "degrees":
        left, bottom, right, top = grid.bounds
        if not ((bounds[:2] < (right, top)) & (bounds[2:] > (left, bottom))).all():
            return geometries, LONGITUDE_LATITUDE, "polygons, taken as longitude and latitude,"
    return geometries, grid.crs, "polygons"


def _touching(boxes: Array, window: Window) -> Array:
    return np.flatnonzero(((boxes[:, :2] < window[2:]) & (boxes[:, 2:] > window[:2])).all(axis=1))


def _read_geojson(path: str) -> tuple[Any, str | None]:
    document = read_json(path)
    try:
        stated = document.get("crs")  # dropped from the standard in 2016; QGIS still writes it
        features = document["features"] if document["type"] == "FeatureCollection" else [document]
        members = (one["geometry"] if one["type"] == "Feature" else one for one in features)
        crs = stated["properties"]["name"] if stated else LONGITUDE_LATITUDE
        return list(map(_geometry, filter(None, members))), crs
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
    raise InputError(f"{shown(path)} is not valid GeoJSON ({cause}). Export it again.")


def _geometry(member: dict[str, Any]) -> Any:
    import shapely.geometry

    if member["type"].removeprefix("Multi") not in GEOMETRY_TYPES:
        raise ValueError(f"{member['type']!r} is not a type of geometry")
    with suppress(TypeError, shapely.errors.ShapelyError), np.errstate(invalid="ignore"):
        geometry = shapely.geometry.shape(member)
        if np.isfinite(shapely.get_coordinates(geometry)).all():
            return geometry
    raise ValueError("a coordinate is not a number")


def _read_with_ogr(path: str) -> tuple[Any, str | None]:
    import shapely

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
    return shapely.from_wkb(geometries, on_invalid="fix"), about["crs"]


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
