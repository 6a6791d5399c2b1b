"""QA layers among loose files, among a file's bands, and as --mask."""

import numpy as np
import pytest
import xarray as xr
from affine import Affine
from numpy.testing import assert_array_equal
from support import TILES, TRANSFORM, correlated, opened, read, refusal, report, with_nan, write

from rasterpca import PCA, open_bands
from rasterpca.inputs.products.quality import ancillary_among, quality_kind, unusable

PIXELS = correlated(4, 40, 50).astype("uint16")
CLOUD = np.zeros((40, 50), bool)
CLOUD[10:20] = True


def layer(clear, cloudy, dtype="uint16", where=CLOUD):
    """The clear and the cloudy values, each repeated over its part of the scene."""
    return np.where(where, *(np.resize(one, where.shape) for one in (cloudy, clear))).astype(dtype)


def export(layers, names, dtype="uint16", **profile):
    pixels = np.array(layers).astype(dtype)
    return write("export.tif", pixels, attributes={"descriptions": names}, **profile)


def names_of(cube):
    return cube.band.values.tolist()


LAYERS = {
    "QA_PIXEL": ([21824, 21952, 30048], [1, 22280, 23888]),
    "pixel_qa": ([322, 324, 336], [1, 328, 480]),
    "BQA": ([2720, 2752], [1, 2800, 2976]),
    "SCL": ([2, 4, 6, 11], [0, 1, 3, 8, 9, 10]),
    "QA60": ([0], [1024, 2048]),
    "Fmask": ([0, 64, 96, 144], [66, 68, 72, 255]),
    "oa_fmask": ([1, 4, 5], [0, 2, 3]),
    "cfmask": ([0, 1, 3], [2, 4, 255]),
}


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_layer_inside_a_file_stays_out_and_masks(name, dtype, small_chunks):
    layers = [PIXELS[0], layer(*LAYERS[name]), PIXELS[1], PIXELS[2], layer([0], [2])]
    export(layers, ["B4", name, "B8", "SZA", "QA_RADSAT"], dtype, **TILES)
    cube = open_bands("export.tif")
    assert names_of(cube) == ["B4", "B8"]
    assert_array_equal(cube, with_nan(PIXELS[:2], CLOUD))
    assert_array_equal(open_bands("export.tif", bands="3"), with_nan(PIXELS[1:2], CLOUD))
    assert_array_equal(open_bands("export.tif", clouds="fit")[:, 20:], PIXELS[:2, 20:])
    assert_array_equal(open_bands("export.tif", bands=["B4", name]), layers[:2])


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize("form", ["x_{}.tif", "{}_clipped.tif", "x.{}_doy2022346_aid0001.tif"])
def test_layer_as_a_file(name, form):
    path = write(form.format(name), layer(*LAYERS[name]))
    bands = [write(form.format(f"B0{n}"), PIXELS[n]) for n in (1, 2)]
    expected = with_nan(PIXELS[1:3], CLOUD)
    assert_array_equal(open_bands("*.tif"), expected)
    cube = open_bands(bands, mask=path)
    assert_array_equal(cube, expected)
    assert cube.attrs["notes"][-1].endswith(": about 75% of the area.")


@pytest.mark.parametrize("name", LAYERS)
def test_values_under_a_bare_name(name):
    values = layer(*LAYERS[name])
    assert ancillary_among(["red", name, "nir_scl_masked", "mask"]) == [name, "mask"]
    assert_array_equal(unusable(quality_kind(name, values), values), CLOUD)


@pytest.mark.parametrize(
    "name",
    [
        "B04_fmask_applied",
        "B04_SCL",
        "scene_mask",
        "rain_QC",
        "QA_site_B4",
        "QA_red",
        "MSK_2020_B04",
        "scl_height",
        "SCL",
        "temperature_fmask",
        "sclerophyll",
        "water_quality",
        "AOT",
    ],
)
def test_measurement_with_a_look_alike_name_is_kept(name):
    paths = [write("green.tif", PIXELS[0]), write(f"{name}.tif", PIXELS[1])]
    assert_array_equal(open_bands(paths), PIXELS[:2])
    assert_array_equal(open_bands(export(PIXELS[:2], ["green", name])), PIXELS[:2])


def test_image_whose_name_ends_in_qa_is_kept():
    paths = [write("dem.tif", PIXELS[0]), write("stack_with_QA.tif", PIXELS[1:])]
    assert_array_equal(open_bands(paths), PIXELS)


def test_word_that_all_names_have_marks_none():
    classes = layer([4], [8])
    paths = [write("scl_cover.tif", classes), write("scl_height.tif", PIXELS[0])]
    assert_array_equal(open_bands(paths), [classes, PIXELS[0]])


def test_each_date_has_its_own_layer():
    clouds = np.array([CLOUD, np.flipud(CLOUD)])
    for day, cloud in zip((2022001, 2022017), clouds, strict=True):
        write(f"HLS_Fmask_doy{day}_aid1.tif", layer([64], [66], "uint8", cloud))
        for n in (0, 1):
            write(f"HLS_B0{n + 2}_doy{day}_aid1.tif", PIXELS[n])
    assert_array_equal(open_bands("*.tif"), with_nan(PIXELS[[0, 0, 1, 1]], clouds[[0, 1, 0, 1]]))
    report("*.tif", "--fill-gaps", "--clouds", "score")
    assert_array_equal(read("pca_out/observed.tif")[0], 2 * (~clouds).sum(axis=0))


def test_layer_of_another_tile_masks_nothing():
    write("far_SCL.tif", layer([4], [9]), transform=TRANSFORM @ Affine.translation(45, 0))
    write("image.tif", PIXELS)
    assert_array_equal(open_bands("*.tif"), PIXELS)


@pytest.mark.parametrize(
    "name", ["SCL", "QA_PIXEL", "QA_PIXEL_mask", "QA60_clear", "BQA_ok", "udm_region"]
)
def test_plain_mask_that_was_made_from_a_layer(name):
    mask = write(f"{name}.tif", layer([1], [0], "uint8"))
    assert_array_equal(open_bands(write("a.tif", PIXELS), mask=mask), with_nan(PIXELS, CLOUD))


def test_mask_whose_codes_are_unknown_is_refused():
    write("x_Fmask.tif", layer([0, 1], [4, 255], "uint8"))
    assert "x_Fmask.tif is named as a QA layer" in refusal(
        write("a.tif", PIXELS), "--mask", "x_Fmask.tif"
    )


def test_planning_reads_only_patches_of_a_large_export(monkeypatch):
    monkeypatch.setattr("rasterpca.inputs.sampled_fill.THOROUGH", 1000)  # as if it were large
    pixels = correlated(2, 640, 640)
    export([*pixels, np.full((640, 640), 21824)], ["B4", "B5", "QA_PIXEL"], nodata=0, **TILES)
    with opened("export.tif") as dataset, open("export.tif", "r+b") as file:
        file.seek(int(dataset.get_tag_item("BLOCK_OFFSET_3_3", "TIFF", 1)))
        file.write(b"\xff" * 99)
    assert names_of(open_bands("export.tif")) == ["B4", "B5"]


@pytest.mark.parametrize(
    ("name", "clear", "odd", "is_masked"),
    [("oa_fmask", 1, 4, False), ("SCL", 4, 9, True)],
    ids=["snow", "a sliver of cloud beside fill"],
)
def test_a_cubes_chunk_that_shows_few_codes(name, clear, odd, is_masked):
    codes = np.full((40, 50), clear, "uint8")
    codes[:20, :25], codes[:20, 22:25] = 0, odd
    if not is_masked:
        codes[:20, :25] = odd
    variables = {f"b{n}": (("y", "x"), band) for n, band in enumerate(PIXELS)}
    cube = xr.Dataset(variables | {name: (("y", "x"), codes, {"nodata": 0})}).chunk(y=20, x=25)
    scores = PCA().fit_transform(cube)
    assert_array_equal(np.isnan(scores[0]), (codes != clear) & is_masked)
