"""Longitudes of 0 to 360, the antimeridian, the poles, and polygons with long edges."""

import json
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Transformer
from support import TILES, correlated, refusal, with_nan, write

from rasterpca import open_bands

WORLD = correlated(2, 90, 180).astype("float32")  # pixels of 2 degrees, from 0 east
LONGITUDE, LATITUDE = np.meshgrid(np.arange(1, 360, 2), np.arange(89, -90, -2))


def degrees(name, west, east, values=WORLD, crs="EPSG:4326"):
    """The columns of a world map from `west` to `east`."""
    part = values.take(range(west // 2, east // 2), axis=-1, mode="wrap")
    return write(name, part, crs=crs, transform=Affine(2, 0, west, 0, -2, 90), **TILES)


def columns(west, east, values=WORLD):
    return values.take(range(west // 2, east // 2), axis=-1, mode="wrap")


def box(west, south, east, north, crs=None):
    ring = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    named = {"crs": {"type": "name", "properties": {"name": crs}}} if crs else {}
    Path("box.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring], **named}))
    return "box.geojson"


def centres(cube, crs, target="EPSG:4326"):
    convert = Transformer.from_crs(crs, target, always_xy=True)
    return convert.transform(*np.meshgrid(cube.x, cube.y))


@pytest.mark.parametrize("start", [0, -180, 20, -360])
@pytest.mark.parametrize(("west", "east"), [(-30, 30), (-80, -60), (280, 300), (170, 200)])
@pytest.mark.parametrize("kind", ["vector", "raster", "world raster"])
def test_masks_at_any_turn(start, west, east, kind, small_chunks):
    inside = ((LONGITUDE - west) % 360 < east - west) & (LATITUDE > 0) & (LATITUDE < 20)
    mask = box(west, 0, east, 20)
    if kind != "vector":
        extent = (west, east) if kind == "raster" else (-180, 180)
        mask = degrees("mask.tif", *extent, inside.astype("uint8"))
    cube = open_bands(degrees("a.tif", start, start + 360), mask=mask)
    assert_array_equal(cube, columns(start, start + 360, with_nan(WORLD, ~inside)))


@pytest.mark.parametrize("start", [0, -180])
@pytest.mark.parametrize(("west", "east"), [(-30, 30), (-80, -60), (170, 200), (-180, 180)])
def test_bounds_at_any_turn(start, west, east, small_chunks):
    cube = open_bands(degrees("a.tif", start, start + 360), bounds=(west, -90, east, 90))
    assert_array_equal(cube, columns(west, east))
    assert cube.x[0] == west + 1


def test_bounds_beside_a_region_are_refused():
    degrees("a.tif", 200, 300)
    assert "outside the input" in refusal("a.tif", "--bounds", -50, 0, 30, 10)
    cube = open_bands("a.tif", bounds=(-70, -90, -50, 90))
    assert_array_equal(cube[..., :5], columns(290, 300))
    assert cube[..., 5:].isnull().all()


@pytest.mark.parametrize("crs", ["EPSG:4326", "OGC:CRS84", "+proj=longlat +ellps=WGS84"])
@pytest.mark.parametrize(
    ("first", "second", "shared"),
    [
        ((0, 360), (-180, 180), (0, 360)),
        ((-180, 180), (0, 362), (-180, 180)),
        ((0, 360), (-30, 30), (-30, 30)),
        ((0, 360), (-80, -60), (280, 300)),
        ((-80, -40), (0, 360), (-80, -40)),
        ((-180, 180), (150, 220), (150, 220)),
        ((200, 300), (-150, -50), (210, 300)),
    ],
)
def test_stacks_share_their_pixels(first, second, shared, crs, small_chunks):
    cube = open_bands([degrees("a.tif", *first), degrees("b.tif", *second, crs=crs)])
    assert_array_equal(cube, np.concatenate([columns(*shared)] * 2))
    assert cube.x[0] == shared[0] + 1
    assert not any("Resampled" in note for note in cube.attrs["notes"])


def test_interpolation_runs_across_the_seam(small_chunks):
    cube = open_bands(degrees("a.tif", 0, 360), bounds=(-20, -90, 20, 90), resolution=1)
    whole = open_bands(degrees("b.tif", -180, 180), bounds=(-20, -90, 20, 90), resolution=1)
    assert_allclose(cube, whole, rtol=1e-6)


def smooth_world(start):
    waves = np.array([np.sin(np.radians(LONGITUDE)), np.cos(np.radians(LONGITUDE)), LATITUDE / 90])
    return degrees("world.tif", start, start + 360, waves)


@pytest.mark.parametrize("method", ["cubic", "mode"])
def test_gdals_kernels_at_another_turn(method, small_chunks):
    cube = open_bands(smooth_world(0), bounds=(-60, 0, 20, 40), resolution=1, resampling=method)
    assert_allclose(cube[0], np.tile(np.sin(np.radians(cube.x.values)), (40, 1)), atol=0.02)


@pytest.mark.parametrize("start", [0, -180])
@pytest.mark.parametrize("crs", ["EPSG:32618", "EPSG:32630", "EPSG:32660"])
@pytest.mark.parametrize("world_first", [False, True])
def test_a_projected_scene_on_a_world_map(start, crs, world_first, small_chunks):
    grid = Affine(10_000, 0, 300_000, 0, -10_000, 6_000_000)  # reaches past its zone's east edge
    files = [write("scene.tif", WORLD[0, :60, :80], crs=crs, transform=grid), smooth_world(start)]
    cube = open_bands(files[:: -1 if world_first else 1])
    longitude, latitude = centres(cube, "EPSG:4326" if world_first else crs)
    assert max(cube.shape) < 160
    assert cube.sel(band="scene").notnull().mean() > 0.7
    assert_allclose(cube.sel(band="world_1"), np.sin(np.radians(longitude)), atol=0.02)
    assert_allclose(cube.sel(band="world_3"), latitude / 90, atol=2 / 8 / 90)  # GDAL: 1/8 pixel


@pytest.mark.parametrize(
    ("crs", "grid", "edges"),
    [
        ("EPSG:32633", Affine(2000, 0, 300_000, 0, -2000, 6_800_000), (10, 60.2, 20, 60.9)),
        ("EPSG:32660", Affine(4000, 0, 300_000, 0, -4000, 6_800_000), (-179, 59, -175, 60.5)),
        ("EPSG:3413", Affine(30_000, 0, -2.7e6, 0, -30_000, 1.35e6), (-180, 80, 180, 90)),
        ("EPSG:3857", Affine(222_639, 0, -20_037_508, 0, -2e5, 9e6), (160, -20, 200, 30)),
    ],
)
def test_long_edges_follow_the_parallels(crs, grid, edges):
    west, south, east, north = edges
    cube = open_bands(write("a.tif", WORLD, crs=crs, transform=grid), mask=box(*edges))
    longitude, latitude = centres(cube, crs)
    inside = ((longitude - west) % 360 < east - west) & (latitude > south) & (latitude < north)
    assert inside.sum() > 200
    assert (cube[0].notnull() != inside).sum() <= 2


@pytest.mark.parametrize("start", [0, -180])
@pytest.mark.parametrize(
    ("crs", "edges"),
    [("EPSG:32660", (1e5, 3e6, 1.5e6, 6e6)), ("EPSG:3413", (-2e6, -1e6, 3e6, 2e6))],
)
def test_a_projected_polygon_over_the_antimeridian_or_a_pole(start, crs, edges):
    cube = open_bands(degrees("a.tif", start, start + 360), mask=box(*edges, crs))
    x, y = centres(cube, "EPSG:4326", crs)
    inside = (x > edges[0]) & (y > edges[1]) & (x < edges[2]) & (y < edges[3])
    assert_array_equal(cube[0].notnull(), inside)
