"""Cubes, shapes and arrays in place of files; results in a notebook; classes and masks."""

import base64
import io
import re
from pathlib import Path

import geopandas
import numpy as np
import pytest
import rioxarray
import shapely
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support import TRANSFORM, UTM, Expected, correlated, opened, read, smooth, with_nan, write

import rasterpca
from rasterpca import InputError, OptionError, OutputError, open_bands, write_raster

PIXELS = correlated(4, 70, 90).astype("uint16")
PIXELS[:, 20:30, 10:50] = 0
VALUES = with_nan(PIXELS, PIXELS == 0)
INSIDE = np.zeros((70, 90), bool)
INSIDE[10:50, 30:80] = True
BOX = shapely.box(*TRANSFORM @ (30, 50), *TRANSFORM @ (80, 10))
FRAME = geopandas.GeoDataFrame({"name": ["field"]}, geometry=[BOX], crs=UTM)


@pytest.fixture(autouse=True)
def _file(_in_empty_folder):
    write("a.tif", PIXELS, nodata=0, attributes={"descriptions": ["blue", "green", "red", "nir"]})


def from_rioxarray(**options):
    with rioxarray.open_rasterio("a.tif", **options) as array:
        return array if options else array.load()


CUBES = {
    "ours": lambda: open_bands("a.tif"),
    "in memory": lambda: open_bands("a.tif").compute().transpose("x", "band", "y"),
    "stored": from_rioxarray,
    "odd chunks": lambda: from_rioxarray(chunks={"band": 1, "y": 23, "x": 37}),
    "dataset": lambda: open_bands("a.tif").to_dataset("band").expand_dims(time=1),
    "list": lambda: list(open_bands("a.tif")),
}


@pytest.mark.parametrize("kind", CUBES)
def test_run_on_a_cube(kind, small_chunks):
    result, expected = rasterpca.run(CUBES[kind](), "out", plots=False), Expected(VALUES)
    expected.check(result.report)
    assert result.report["bands"] == ["blue", "green", "red", "nir"]
    with opened("out/pcs.tif") as dataset:
        assert (dataset.crs, dataset.transform) == (UTM, TRANSFORM)
        assert_allclose(dataset.read(), expected.scores, rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("array", [VALUES, np.ma.masked_equal(PIXELS, 0)])
def test_run_on_a_numpy_array(array):
    Expected(VALUES).check(rasterpca.run(array, plots=False).report)


@pytest.mark.parametrize(
    ("call", "options", "name"),
    [
        (rasterpca.stretch, {"bands": "nir,red,green"}, "stretch.tif"),
        (rasterpca.denoise_files, {"dtype": "input"}, "denoised.tif"),
        (rasterpca.run, {"resolution": 60, "mask": FRAME, "method": "mnf"}, "pcs.tif"),
    ],
)
def test_a_cube_gives_what_its_file_gives(call, options, name):
    call("a.tif", "file", plots=False, **options)
    call(from_rioxarray(), "cube", plots=False, **options)
    assert_array_equal(read(f"cube/{name}"), read(f"file/{name}"))


def test_the_other_commands_take_cubes():
    cube = open_bands("a.tif")
    assert rasterpca.info(cube)["bands"] == ["blue", "green", "red", "nir"]
    fitted = rasterpca.fit(scenes=[cube[:, :40], cube[:, 40:]], plots=False)
    Expected(VALUES).check(fitted.report)
    rasterpca.inverse(fitted.pca.transform(cube)[::-1], "back", model=fitted.pca)
    assert_allclose(read("back/reconstructed.tif"), VALUES, rtol=1e-6)
    found = rasterpca.orient(cube[0].copy(data=INSIDE), "objects", plots=False)
    assert found.objects.pixels.tolist() == [INSIDE.sum()]


def test_a_cube_keeps_its_fit_mask_and_its_nodata():
    result = rasterpca.run(open_bands("a.tif", fit_mask=BOX), plots=False)
    Expected(with_nan(VALUES, ~INSIDE)).check(result.report)
    assert np.isfinite(read("pca_out/pcs.tif")[0, ~INSIDE]).any()
    Expected(PIXELS).check(rasterpca.fit(open_bands("a.tif", nodata="none"), "all").report)


def test_a_cube_keeps_the_noise_of_its_upsampled_bands():
    noisy = smooth(3, 64, 64) + np.random.default_rng(0).normal(0, 20, (3, 64, 64))
    coarse = write("coarse.tif", noisy[2, ::2, ::2], transform=TRANSFORM @ Affine.scale(2))
    files = [write("fine.tif", noisy[:2]), coarse]
    fits = [
        rasterpca.fit(one, method="mnf", plots=False, overwrite=True).report["eigenvalues"]
        for one in (files, open_bands(files))
    ]
    assert_allclose(*fits, rtol=1e-9)


def test_cubes_that_are_refused():
    cube = open_bands("a.tif")
    with pytest.raises(InputError, match="isel"):
        rasterpca.run(cube.expand_dims(time=2))
    with pytest.raises(InputError, match="twice"):
        rasterpca.fit(scenes=[cube, cube])
    with pytest.raises(OptionError, match="list"):
        rasterpca.fit(scenes=cube)
    rasterpca.run(cube, plots=False)
    with pytest.raises(OutputError, match="is an input"):
        rasterpca.run(open_bands("pca_out/pcs.tif"), overwrite=True)


MASKS = {
    "frame": lambda: FRAME,
    "frame in degrees": lambda: FRAME.to_crs(4326),
    "series": lambda: FRAME.geometry.to_crs(3857),
    "geometry": lambda: BOX,
    "geometry in degrees": lambda: FRAME.to_crs(4326).geometry[0],
    "lazy": lambda: open_bands("a.tif")[0].copy(data=INSIDE).chunk(25).T,
    "a part": lambda: open_bands("a.tif")[:1, 10:50, 30:80].fillna(1) > 0,
    "upside down": lambda: open_bands("a.tif")[0].copy(data=INSIDE * 7)[::-1],
    "with fill": lambda: from_rioxarray()[0].copy(data=9 - INSIDE).assign_attrs(_FillValue=9),
    "no coordinates": lambda: xr.DataArray(INSIDE, dims=("y", "x")),
    "numpy": lambda: INSIDE,
}


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize("inverted", [False, True])
def test_masks_that_are_objects(kind, inverted):
    cube = open_bands("a.tif", mask=MASKS[kind](), invert_mask=inverted)
    assert_array_equal(cube, with_nan(VALUES, inverted == INSIDE))


def test_two_masks_that_are_arrays():
    left = np.indices(INSIDE.shape)[1] < 60
    result = rasterpca.run("a.tif", mask=INSIDE, fit_mask=left, plots=False)
    Expected(with_nan(VALUES, ~(INSIDE & left))).check(result.report)
    assert "--mask '<ndarray>'" in result.report["command_line"].replace('"', "'")


@pytest.mark.parametrize(
    ("mask", "words"),
    [
        (BOX.centroid, "no polygon"),
        (FRAME[:0], "no polygon"),
        (shapely.box(1e6, 1e6, 2e6, 2e6), "does not overlap"),
        (INSIDE[:5], "no coordinates"),
        (VALUES, "one layer"),
    ],
)
def test_masks_that_are_refused(mask, words):
    with pytest.raises(InputError, match=words):
        open_bands("a.tif", mask=mask)


def test_a_result_shows_its_picture_and_table():
    cube = open_bands("a.tif").assign_coords(band=["<script>", "b", "c", "d"])
    page = rasterpca.run(cube, "<b>")._repr_html_()
    (picture,) = re.findall(r'src="data:image/\w+;base64,([^"]+)', page)
    width, height = Image.open(io.BytesIO(base64.b64decode(picture))).size
    assert width / height == pytest.approx(90 / 70, rel=0.01)
    eigenvalues = Expected(VALUES).eigenvalues
    assert f"<td>{eigenvalues[0] / eigenvalues.sum():.2%}</td>" in page
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert "<img" not in rasterpca.run(cube, plots=False)._repr_html_()
    assert "<img" in rasterpca.orient(INSIDE, "objects")._repr_html_()


CLASSES = np.random.default_rng(0).integers(0, 5, (70, 90))


@pytest.mark.parametrize("name", ["out.tif", "out.zarr"])
@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        (CLASSES, "int32"),
        (CLASSES * 2**40, "int64"),
        (CLASSES.astype("uint8") * 63, "uint8"),
        (CLASSES.astype("int16") - 2, "int16"),
        (INSIDE, "uint8"),
    ],
)
def test_classes_and_masks_stay_whole(name, values, dtype):
    write_raster(open_bands("a.tif")[0].copy(data=values), name)
    with opened(name) as dataset:
        assert (dataset.dtypes, dataset.transform, dataset.nodata) == ((dtype,), TRANSFORM, None)
        assert_array_equal(dataset.read(1), values)


def test_a_mask_does_not_inherit_the_fill_and_scale_of_its_band():
    band = from_rioxarray()[0].assign_attrs(scale_factor=0.5)
    write_raster(band.copy(data=INSIDE), "mask.tif")
    with opened("mask.tif") as dataset:
        assert_array_equal(dataset.read(1, masked=True).filled(9), INSIDE)
        assert dataset.scales == (1,)


def test_classes_with_gaps():
    classes = open_bands("a.tif")[0].copy(data=CLASSES)
    write_raster(classes.where(INSIDE), "nan.tif", dtype="uint8", nodata=255)
    write_raster(classes.where(INSIDE, -1), "coded.tif", nodata=-1)
    write_raster(classes.where(INSIDE), "masked.tif", dtype="uint8")
    for name, nodata in (("nan.tif", 255), ("coded.tif", -1), ("masked.tif", None)):
        with opened(name) as dataset:
            assert dataset.nodata == nodata
            assert_array_equal(dataset.read(1, masked=True).filled(9), np.where(INSIDE, CLASSES, 9))
    with pytest.raises(InputError, match="from 0 to 400, do not fit in uint8"):
        write_raster(classes * 100, "wide.tif", dtype="uint8")
    with pytest.raises(OptionError, match="not a value of uint8"):
        write_raster(classes, "wide.tif", dtype="uint8", nodata=-1)
    assert not Path("wide.tif").exists()


def test_overviews_of_classes_hold_only_classes():
    classes = np.random.default_rng(0).choice(np.uint8([10, 200]), (600, 600))
    write_raster(xr.DataArray(classes, dims=("y", "x")), "classes.tif", cog=True)
    with opened("classes.tif", overview_level=0) as dataset:
        assert set(np.unique(dataset.read())) == {10, 200}
