"""--mask and --fit-mask."""

import json
import struct
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyogrio import raw
from rasterio.warp import transform_geom
from support import TILES, TRANSFORM, UTM, Expected, opened, read, refusal, report, with_nan, write

from rasterpca import PCA, open_bands

INSIDE = np.zeros((70, 90), bool)
INSIDE[34:60, 36:60] = True
RING = [TRANSFORM @ corner for corner in [(36, 34), (60, 34), (60, 60), (36, 60), (36, 34)]]
POLYGON = {"type": "Polygon", "coordinates": [RING]}


def geojson(document, encoding="utf-8"):
    Path("area.geojson").write_text(json.dumps(document, ensure_ascii=False), encoding=encoding)
    return "area.geojson"


def collection(geometry, **members):
    features = [
        {"type": "Feature", "properties": {"name": "Olinda é"}, "geometry": one}
        for one in (None, geometry)
    ]
    return {"type": "FeatureCollection", "features": features, **members}


def ogr(path):
    (ring,) = transform_geom(UTM, "EPSG:3035", POLYGON)["coordinates"]
    binary = struct.pack("<BIII10d", 1, 3, 1, 5, *np.ravel(ring))
    raw.write(path, np.array([binary], object), [], [], geometry_type="Polygon", crs="EPSG:3035")
    return path


def coarse_raster():
    shifted = TRANSFORM @ Affine(2, 0, 20, 0, 2, 20)
    return write("area.tif", np.where(INSIDE[20::2, 20::2], 0.5, np.nan), transform=shifted)


DEGREES = transform_geom(UTM, "EPSG:4326", POLYGON)
NAMED_CRS = {"type": "name", "properties": {"name": "urn:ogc:def:crs:EPSG::32633"}}
MASKS = {
    "raster": lambda: write("area.tif", INSIDE.astype("uint8")),
    "raster with nodata": lambda: write("area.tif", np.where(INSIDE, 3, -1), nodata=-1),
    "smaller coarse raster": coarse_raster,
    "QA_PIXEL": lambda: write("LC08_QA_PIXEL.TIF", np.where(INSIDE, 21824, 23888).astype("uint16")),
    "SCL": lambda: write("T33_SCL_20m.tif", np.where(INSIDE, 4, 9).astype("uint8")),
    "bare geometry": lambda: geojson(DEGREES),
    "with a byte-order mark": lambda: geojson(collection(DEGREES), "utf-8-sig"),
    "UTF-16": lambda: geojson(collection(DEGREES), "utf-16"),
    "Windows code page": lambda: geojson(collection(DEGREES), "cp1252"),
    "named CRS": lambda: geojson(collection(POLYGON, crs=NAMED_CRS)),
    "beside the far side of the world": lambda: geojson(
        {
            "type": "MultiPolygon",
            "coordinates": [DEGREES["coordinates"], [[(104, 0), (105, 0), (105, 1)]]],
        }
    ),
    "GeoPackage": lambda: ogr("area.gpkg"),
    "shapefile": lambda: ogr("area.shp"),
}


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize("inverted", [False, True])
def test_mask(scene, kind, inverted, small_chunks):
    cube = open_bands("scene.tif", mask=MASKS[kind](), invert_mask=inverted)
    assert_array_equal(cube, with_nan(scene, inverted == INSIDE))


def test_fit_mask_limits_the_fit_and_the_statistics_alone(scene, small_chunks):
    expected = Expected(with_nan(scene, ~INSIDE))
    expected.check(report("scene.tif", "--fit-mask", geojson(DEGREES)))
    scores = read("pca_out/pcs.tif")
    assert_allclose(scores, ((scene.T - expected.mean) @ expected.eigenvectors.T).T, rtol=1e-6)
    with opened("pca_out/pcs.tif") as dataset:
        assert float(dataset.tags(1)["STATISTICS_MAXIMUM"]) == scores[0][INSIDE].max()
    cube = open_bands("scene.tif", fit_mask="area.geojson")
    for same in (cube, cube.compute(), cube.transpose("x", "band", "y")):
        assert_allclose(PCA().fit(same).explained_variance_, expected.eigenvalues)


@pytest.mark.parametrize(
    "options",
    [["--mask", "area.geojson"], ["--mask", "area.tif"], ["--bounds", *RING[3], *RING[1]]],
)
def test_blocks_that_are_not_touched_are_not_read(scene, options):
    geojson(DEGREES), MASKS["raster"]()
    write("scene.tif", scene, nodata=0, **TILES)
    with opened("scene.tif") as dataset, open("scene.tif", "r+b") as file:
        for tile in ("0_0", "1_0", "2_1", "0_1", "1_2"):
            file.seek(int(dataset.get_tag_item(f"BLOCK_OFFSET_{tile}", "TIFF", 1)))
            file.write(b"\xff" * 99)
    Expected(with_nan(scene, ~INSIDE)).check(report("scene.tif", *options))


@pytest.mark.parametrize(
    ("document", "cause"),
    [
        (POLYGON, "is not a longitude and latitude"),
        ({"type": "Polygon", "coordinates": [[(0, 0), (1, 0), (1, 1)]]}, "does not overlap"),
        ({"type": "Point", "coordinates": [15, 45]}, "holds no polygon"),
        ({"type": "Polygon", "coordinates": [1, 2]}, "not valid GeoJSON"),
        ({"type": "polygon", "coordinates": [RING]}, "'polygon' is not a type of geometry"),
        ({"type": "Polygon", "coordinates": [[(0, 0), (1, None), (1, 1)]]}, "not a number"),
        ([], "not valid GeoJSON"),
    ],
)
def test_unusable_geojson(scene, document, cause):
    line = refusal("scene.tif", "--mask", geojson(document))
    assert "area.geojson" in line
    assert cause in line


def test_other_unusable_masks(scene):
    with open("vast.geojson", "wb") as file:
        file.truncate(64 * 2**20 + 1)
    assert "vast.geojson is past the limit of 64 MiB" in refusal(
        "scene.tif", "--mask", "vast.geojson"
    )
    Path(ogr("area.shp")).with_suffix(".prj").unlink()
    assert "area.shp has no CRS" in refusal("scene.tif", "--mask", "area.shp")
    assert "gone.gpkg" in refusal("scene.tif", "--mask", "gone.gpkg")
    write("none.tif", np.zeros((70, 90), "uint8"))
    assert "mask" in refusal("scene.tif", "--fit-mask", "none.tif")
    assert "mask" in refusal("scene.tif", "--mask", "none.tif")
    assert "--invert-mask needs" in refusal("scene.tif", "--invert-mask", status=2)


def test_polygon_that_reaches_round_the_world(scene):
    world = [(-180, -90), (180, -90), (180, 90), (-180, 90)]
    mask = geojson({"type": "Polygon", "coordinates": [world, *DEGREES["coordinates"]]})
    assert_array_equal(open_bands("scene.tif", mask=mask), with_nan(scene, INSIDE))


@pytest.mark.parametrize("kind", ["raster", "smaller coarse raster", "SCL", "bare geometry"])
@pytest.mark.parametrize("inverted", [False, True])
@pytest.mark.parametrize("resolution", [None, 3])
def test_note_gives_the_share_that_is_kept(scene, kind, inverted, resolution):
    cube = open_bands("scene.tif", mask=MASKS[kind](), invert_mask=inverted, resolution=resolution)
    assert f"about {(inverted != INSIDE).mean():.0%} of the area" in cube.attrs["notes"][-1]
