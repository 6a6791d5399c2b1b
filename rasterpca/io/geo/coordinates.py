"""A grid as xarray coordinates, in rioxarray's convention, and back."""

from __future__ import annotations

import json
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr
from affine import Affine
from rasterio.crs import CRS

from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.io.geo.grid import ROUNDING, Grid, full_circle
from rasterpca.io.multidim.arrays import ArrayHeader
from rasterpca.io.multidim.axes import is_geographic

GRID_MAPPING = "spatial_ref"
# GDAL prefers the attribute GeoTransform to the coordinates, but slicing does not update it. So a
# cube keeps its transform's exact digits under a name that other programs ignore.
GEO_TRANSFORM, UNCUT_TRANSFORM = "GeoTransform", "uncut_transform"
NO_FILL = {"_FillValue": None}  # xarray would write one, and CF allows none in a coordinate
SPATIAL_DIMS = (
    ("y", "x"),
    ("latitude", "longitude"),
    ("lat", "lon"),
    ("northing", "easting"),
    ("row", "col"),
)


def coordinates_of(grid: Grid, may_be_cut: bool = True) -> dict[Hashable, Any]:
    """Pixel centres: on the map, or in pixels where the grid is rotated."""
    axes = _axes(grid)
    coordinates_suffice = not grid.is_rotated and min(grid.shape) > 1
    key = UNCUT_TRANSFORM if may_be_cut and coordinates_suffice else GEO_TRANSFORM
    attributes = {key: " ".join(map(repr, grid.transform.to_gdal()))}
    if grid.crs:
        attributes["crs_wkt"] = attributes[GRID_MAPPING] = grid.crs
    if grid.gcps:
        attributes["gcps"] = json.dumps(_gcps_as_geojson(grid.gcps))
    if grid.rpcs:
        attributes["rpcs"] = json.dumps(grid.rpcs)
    x, y = _cf_attributes(grid)
    return {
        "y": xr.Variable("y", axes.f + axes.e * (np.arange(grid.height) + 0.5), y, NO_FILL),
        "x": xr.Variable("x", axes.c + axes.a * (np.arange(grid.width) + 0.5), x, NO_FILL),
        GRID_MAPPING: xr.Variable((), 0, attributes),
    }


def with_grid_mapping(array: xr.DataArray) -> xr.DataArray:
    """The array, labelled so that GDAL finds its place in what `to_netcdf` or `to_zarr` write."""
    name, dims = _grid_mapping(array), spatial_dims(array)
    if name is None or tuple(str(dim).lower() for dim in dims) not in SPATIAL_DIMS:
        return array
    array = array.copy(deep=False)
    if "grid_mapping" not in array.attrs:  # xarray refuses to write it from both places
        array.encoding["grid_mapping"] = name
    for dim, attributes in zip(dims[::-1], _cf_attributes(_stored_grid(array)), strict=True):
        if (axis := array.coords.variables.get(dim)) is not None and axis.dtype.kind in "uif":
            axis.attrs = attributes | axis.attrs
    return array


def spatial_dims(array: xr.DataArray) -> tuple[Hashable, ...]:
    """The names of the rows and the columns: a usual pair, else the last two dimensions."""
    dims = {str(dim).lower(): dim for dim in array.dims}
    pairs = (pair for pair in SPATIAL_DIMS if set(pair) <= dims.keys())
    return tuple(dims[name] for name in next(pairs, ())) or array.dims[-2:]


def grid_of(array: xr.DataArray) -> Grid:
    """The grid that the coordinates describe now, after any `isel` or `sel`.

    The stored transform only lends its exact digits, and its rotation.
    """
    rows, columns = spatial_dims(array)
    stored = _stored_grid(array)
    axes = _axes(stored)
    left, across = _start_and_step(array, columns, axes.c, axes.a)
    top, down = _start_and_step(array, rows, axes.f, axes.e)
    if "epsg" in array.coords and not stored.is_on_map and columns in array.coords:
        # A stackstac cube that lost its transform. Its labels are the pixels' corners, unless
        # taking them for centres puts the edges on multiples of the pixel size, as it snaps them.
        offsets = np.array([left / across, top / down])
        if np.abs(offsets - offsets.round()).max() > ROUNDING:
            left, top = left + across / 2, top + down / 2
    pixels = Affine(across, 0, left, 0, down, top)
    return stored.through(pixels, array.sizes[rows], array.sizes[columns])


def _cf_attributes(grid: Grid) -> tuple[dict[str, str], dict[str, str]]:
    """The attributes of x and y. Without them GDAL ignores a netCDF file's coordinates."""
    if grid.is_rotated or grid.is_placed_by_points or not (grid.is_on_map or grid.crs):
        return {}, {}
    if full_circle(grid.crs) == 360:
        return (
            {"axis": "X", "standard_name": "longitude", "units": "degrees_east"},
            {"axis": "Y", "standard_name": "latitude", "units": "degrees_north"},
        )
    units = {"units": "m"} if grid.unit == "m" else {}
    return (
        {"axis": "X", "standard_name": "projection_x_coordinate", **units},
        {"axis": "Y", "standard_name": "projection_y_coordinate", **units},
    )


def _axes(grid: Grid) -> Affine:
    """The map from pixels to the x and y coordinates, which cannot express a rotation."""
    return Affine.identity() if grid.is_rotated else grid.transform


def _grid_mapping(array: xr.DataArray) -> Hashable | None:
    """The name of the coordinate that holds the CRS."""
    keys = {"crs_wkt", GEO_TRANSFORM, UNCUT_TRANSFORM, GRID_MAPPING}
    names = [name for name, one in array.coords.variables.items() if keys & one.attrs.keys()]
    return names[-1] if names else None


def _stored_grid(array: xr.DataArray) -> Grid:
    name = _grid_mapping(array)
    attributes = {} if name is None else array.coords.variables[name].attrs
    crs = attributes.get("crs_wkt") or attributes.get(GRID_MAPPING) or array.attrs.get("crs")
    crs = crs or _implied_crs(array)
    if stated := attributes.get(GEO_TRANSFORM) or attributes.get(UNCUT_TRANSFORM):
        transform = Affine.from_gdal(*map(float, stated.split()))
    else:
        transform = Affine(*tuple(array.attrs.get("transform", Affine.identity()))[:6])
    return Grid(
        0,
        0,
        transform,
        CRS.from_user_input(crs).to_wkt() if crs else None,
        _gcps_from_geojson(attributes["gcps"]) if "gcps" in attributes else (),
        json.loads(attributes["rpcs"]) if "rpcs" in attributes else None,
    )


def _implied_crs(array: xr.DataArray) -> str | None:
    """That of stackstac's `epsg` coordinate, or of plain longitudes and latitudes."""
    if "epsg" in array.coords and array["epsg"].dtype.kind in "ui":
        return f"EPSG:{array['epsg'].values.flat[0]}"
    found = [array[dim] for dim in spatial_dims(array) if dim in array.coords]
    if len(found) < 2 or any(one.dtype.kind not in "uif" for one in found):
        return None
    y, x = (ArrayHeader(str(one.name), "", (), one.shape, None, one.attrs) for one in found)
    return "EPSG:4326" if is_geographic(x, y, found[0].values) else None


def _start_and_step(
    array: xr.DataArray, dim: Hashable, origin: float, size: float
) -> tuple[float, float]:
    """The first pixel's edge and the pixel size along `dim`, in pixels of the stored grid."""
    if dim not in array.coords:
        return 0.0, 1.0
    if array[dim].dtype.kind not in "uif":
        raise InputError(f"The dimension {dim} is not spatial. Name the rows y and the columns x.")
    centres: Array = (array[dim].values.astype(float) - origin) / size
    count = len(centres)
    step = float(centres[-1] - centres[0]) / (count - 1) if count > 1 else 1.0
    # Some files keep their coordinates in float32, so allow for more than rounding.
    if not step or np.abs(np.diff(centres) / step - 1).max(initial=0) > 0.05:
        raise InputError(
            f"The {dim} coordinates are not evenly spaced, so no GeoTIFF can hold them. "
            "Select with slices, or mask with .where()."
        )
    start = float(centres[0]) - step / 2
    if "epsg" in array.coords and "transform" in array.attrs:
        # stackstac labels pixels by their corners by default. Only an odd step can show centres.
        is_centred = round(step) % 2 == 1 and abs(start - round(start)) < ROUNDING
        start += 0 if is_centred else 0.5
    exact_start, exact_step = round(start * 2) / 2, round(step)
    drift = abs(start - exact_start) + abs(step - exact_step) * count
    return (exact_start, exact_step) if drift < ROUNDING * abs(step) / 100 else (start, step)


def _gcps_as_geojson(gcps: tuple[tuple[float, ...], ...]) -> dict[str, Any]:
    features = [
        {
            "type": "Feature",
            "properties": {"id": str(number), "info": "", "row": row, "col": column},
            "geometry": {"type": "Point", "coordinates": ground},
        }
        for number, (row, column, *ground) in enumerate(gcps, 1)
    ]
    return {"type": "FeatureCollection", "features": features}


def _gcps_from_geojson(points: str | dict[str, Any]) -> tuple[tuple[float, ...], ...]:
    collection = json.loads(points) if isinstance(points, str) else points
    return tuple(
        (point["properties"]["row"], point["properties"]["col"], *point["geometry"]["coordinates"])
        for point in collection["features"]
    )
