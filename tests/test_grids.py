"""Inputs on different grids. The reference for resampling is GDAL's warper, on whole arrays."""

import numpy as np
import pytest
from affine import Affine
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.enums import Resampling
from rasterio.rpc import RPC
from rasterio.warp import reproject, transform
from support import TILES, TRANSFORM, UTM, opened, refusal, report, with_nan, write

from rasterpca import open_bands, write_raster
from rasterpca.io.geo.grid import Grid
from rasterpca.io.read import reader
from rasterpca.io.read.resample import placement

WEST, NORTH = TRANSFORM.c, TRANSFORM.f


def warped(values, source, target, shape, method):
    result = np.empty(shape)
    grids = {"src_transform": source, "dst_transform": target, "src_crs": UTM, "dst_crs": UTM}
    nodata = {"src_nodata": np.nan, "dst_nodata": np.nan}
    reproject(values.astype(float), result, resampling=Resampling[method], **grids, **nodata)
    return result


def transform_of(cube):
    with opened(write_raster(cube, "written.tif", overwrite=True)) as dataset:
        return dataset.transform


@pytest.mark.parametrize("method", [None, "nearest", "cubic"])
@pytest.mark.parametrize("coarse_first", [False, True])
def test_mixed_resolutions_go_to_the_finest(scene, method, coarse_first, small_chunks):
    coarse, doubled = scene[0, :35, :45].copy(), TRANSFORM @ Affine.scale(2)
    coarse[10:20, 5:30] = coarse[30, 40] = 0
    files = ["scene.tif", write("coarse.tif", coarse, transform=doubled, nodata=0, **TILES)]
    cube = open_bands(files[:: -1 if coarse_first else 1], resampling=method)
    expected = warped(
        with_nan(coarse, coarse == 0), doubled, TRANSFORM, (70, 90), method or "bilinear"
    )
    assert transform_of(cube) == TRANSFORM
    assert_allclose(cube.sel(band="coarse"), expected, rtol=1e-6)
    assert_array_equal(np.isnan(expected), np.kron(coarse == 0, np.ones((2, 2))))
    assert_array_equal(cube.drop_sel(band="coarse"), scene)


@given(
    st.integers(0, 999),
    st.floats(0.2, 4),
    st.floats(0.2, 4),
    st.sampled_from(["bilinear", "average", "cubic"]),
)
def test_fill_never_bleeds_into_data(seed, across, down, method):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((2, 20, 30)) < 0.3, np.nan, 1000)
    source = Grid(20, 30, TRANSFORM)
    target = source.through(
        Affine(across, 0, rng.uniform(-2, 2), 0, down, rng.uniform(-2, 2)), 9, 11
    )
    out = np.empty((2, 9, 11))
    placement(source, target, method).resample(values, source.window, target.window, out)
    assert_allclose(out[np.isfinite(out)], 1000)


@pytest.mark.parametrize("in_pieces", [False, True])
def test_coarser_resolution_averages_the_valid_pixels(scene, in_pieces, monkeypatch):
    if in_pieces:
        monkeypatch.setattr(reader, "MOST_VALUES_TO_SHRINK", 500)
    scene[:, :12, :23] = 0
    cube = open_bands(write("a.tif", scene, nodata=0), resolution=150)
    blocks = np.ma.masked_equal(scene, 0).reshape(4, 14, 5, 18, 5)
    assert_allclose(cube, blocks.mean(axis=(2, 4)).filled(np.nan), rtol=1e-6)
    assert transform_of(cube) == Affine(150, 0, WEST, 0, -150, NORTH)


@pytest.mark.parametrize(("size", "method"), [(45, "average"), (75, "bilinear"), (20, "bilinear")])
def test_grids_that_do_not_nest(scene, size, method, small_chunks):
    scene = scene[:, :60]
    cube = open_bands(write("a.tif", scene), resolution=size, resampling=method)
    target = Affine(size, 0, WEST, 0, -size, NORTH)
    assert_allclose(cube, warped(scene, TRANSFORM, target, cube.shape, method), rtol=1e-6)


@pytest.mark.parametrize("method", [None, "cubic"])
def test_same_pixels_are_never_resampled(scene, method, small_chunks):
    unnamed_datum = "+proj=utm +zone=33 +ellps=WGS84"
    files = [
        write("a.tif", scene[0, :60], **TILES),
        write("rounded.tif", scene[1], transform=Affine(30.0000001, 0, WEST + 1e-4, 0, -30, NORTH)),
        write(
            "shifted.tif",
            scene[2, 7:, 11:],
            transform=TRANSFORM @ Affine.translation(11, 7),
            **TILES,
        ),
        write("upwards.tif", scene[3, ::-1], transform=TRANSFORM @ Affine(1, 0, 0, 0, -1, 70)),
        write(
            "south.tif",
            scene[0],
            transform=Affine.translation(0, 1e7) @ TRANSFORM,
            crs="EPSG:32733",
        ),
        write("unnamed.tif", scene[1], crs=unnamed_datum),
    ]
    cube = open_bands(files, resampling=method)
    assert_array_equal(cube, scene[[0, 1, 2, 3, 0, 1], 7:60, 11:])
    assert transform_of(cube) == TRANSFORM @ Affine.translation(11, 7)
    assert not any("Resampled" in note for note in cube.attrs["notes"])


@pytest.mark.parametrize(
    ("grid", "shape"),
    [
        (Affine(1e-3, 0, 14.98, 0, -1e-3, 45.17), (50, 70)),
        (Affine(1, 0, -180, 0, -1, 90), (180, 360)),
    ],
)
def test_other_projection_goes_to_the_first(scene, grid, shape, small_chunks):
    rows, columns = np.indices(shape) + 0.5
    degrees = np.array(grid @ (columns, rows))
    write("degrees.tif", degrees, crs="EPSG:4326", transform=grid, nodata=np.nan)
    cube = open_bands(["scene.tif", "degrees.tif"])
    assert transform_of(cube) == TRANSFORM
    x, y = np.meshgrid(cube.x, cube.y)
    expected = np.reshape(transform(UTM, "EPSG:4326", x.ravel(), y.ravel()), (2, 70, 90))
    assert_allclose(cube[4:], expected, atol=1e-5)


def test_finer_input_in_another_projection_sets_the_pixel_size(scene):
    grid = Affine(10, 0, 1_669_000, 0, -10, 5_647_000)  # Web Mercator: 7.05 m on the ground here
    write("fine.tif", np.ones((700, 700), "uint8"), crs="EPSG:3857", transform=grid)
    found = transform_of(open_bands(["scene.tif", "fine.tif"]))
    assert_allclose([found.a, -found.e], 7.05, rtol=0.01)


def test_bounds_cut_whole_pixels(scene, small_chunks):
    write("scene.tif", scene, **TILES)
    cube = open_bands("scene.tif", bounds=(WEST + 310, NORTH - 1500, WEST + 2790, NORTH - 95))
    assert transform_of(cube) == TRANSFORM @ Affine.translation(10, 3)
    assert_array_equal(cube[:, :, :80], scene[:, 3:50, 10:])
    assert cube.shape[2] == 83
    assert np.isnan(cube[:, :, 80:]).all()
    assert "outside the input (x 500010..502710" in refusal("scene.tif", "--bounds", 15, 45, 16, 46)
    assert "--bounds 2 0 1 1" in refusal("scene.tif", "--bounds", 2, 0, 1, 1, status=2)


def test_neighbouring_tiles_are_refused(scene):
    write("next.tif", scene, transform=TRANSFORM @ Affine.translation(81, 0))
    write("far.tif", scene, transform=TRANSFORM @ Affine.translation(90, 0))
    assert "share only 10%" in refusal("scene.tif", "next.tif")
    assert "far.tif does not overlap scene.tif" in refusal("scene.tif", "far.tif")
    bounds = WEST + 81 * 30, NORTH - 2100, WEST + 2700, NORTH
    assert report("scene.tif", "next.tif", "--bounds", *bounds)["n_pixels"] == 9 * 70


def test_georeferencing_must_be_on_all_or_none(scene):
    write("plain.tif", scene, transform=None, crs=None)
    write("small.tif", scene[:, 1:], transform=None, crs=None)
    assert "plain.tif (90 x 70 pixels, not georeferenced)" in refusal("scene.tif", "plain.tif")
    assert "differ in size" in refusal("plain.tif", "small.tif")
    report("plain.tif")
    with opened("pca_out/pcs.tif") as scores:
        assert (scores.transform, scores.crs) == (Affine.identity(), None)


def test_rpcs_are_carried(scene):
    terms = {
        f"{axis}_{part}_coeff": [1.0] + [0.5] * 19
        for axis in ("line", "samp")
        for part in ("num", "den")
    }
    names = ("height", "lat", "long", "line", "samp")
    rpcs = RPC(**terms, **{f"{name}_{part}": 35.0 for name in names for part in ("off", "scale")})
    report(write("raw.tif", scene, transform=None, crs=None, rpcs=rpcs))
    with opened("pca_out/pcs.tif") as scores, opened("raw.tif") as raw:
        assert scores.rpcs.to_dict() == raw.rpcs.to_dict()


def test_crs_that_cannot_be_converted(scene):
    write("local.tif", scene, crs='LOCAL_CS["site",UNIT["metre",1]]')
    assert "cannot be converted" in refusal("scene.tif", "local.tif")


@pytest.mark.parametrize("method", ["bilinear", "cubic"])
def test_resampled_constant_band_stays_constant(scene, method):
    write("flat.tif", np.full((50, 60), 1234, "uint16"), transform=TRANSFORM @ Affine.scale(1.7))
    found = report("scene.tif", "flat.tif", "--standardize", "--resampling", method)
    assert found["eigenvalues"][-1] == 0
