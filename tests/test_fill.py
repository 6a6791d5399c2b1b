"""Which pixels are invalid: declared, masked, or fill that nobody declared."""

import numpy as np
import pytest
import rasterio
from affine import Affine
from numpy.testing import assert_array_equal
from rasterio.enums import ColorInterp
from support import TRANSFORM, Expected, correlated, report, with_nan, write, write_bands

from rasterpca import open_bands


@pytest.fixture
def pixels():
    return correlated(3, 40, 80)


@pytest.fixture
def bytes_(pixels):
    return (pixels // 40).astype("uint8")


def assert_invalid(inputs, pixels, invalid, **options):
    cube = open_bands(inputs, **options)
    assert_array_equal(cube, with_nan(pixels, invalid))
    return " ".join(cube.attrs["notes"])


def with_alpha(pixels, alpha):
    colours = [ColorInterp.undefined] * len(pixels) + [ColorInterp.alpha]
    stacked = np.concatenate([pixels, alpha[None].astype(pixels.dtype)])
    return write("rgba.tif", stacked, attributes={"colorinterp": colours}, photometric="minisblack")


@pytest.mark.parametrize("tag", [-3.4028235e38, -3.40282e38, -3.4e38])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_float_tag_that_nearly_matches(pixels, tag, dtype):
    pixels[1, 5:9] = np.finfo("float32").min
    pixels[0, 0, :3] = np.nan, np.inf, -np.inf
    write("a.tif", pixels.astype(dtype), nodata=tag)
    assert_invalid("a.tif", pixels, ~(abs(pixels) < 1e30))


@pytest.mark.parametrize("internal", [True, False])
def test_mask_and_nodata_together(bytes_, internal):
    keep = np.ones((40, 80), bool)
    keep[10:20], bytes_[0, 30] = False, 7
    with rasterio.Env(GDAL_TIFF_INTERNAL_MASK=internal):
        write("a.tif", bytes_, nodata=7, mask=keep)
    assert_invalid("a.tif", bytes_, (bytes_ == 7) | ~keep)


def test_nodata_values_tag_masks_only_where_all_bands_match(bytes_):
    bytes_[:, 3], bytes_[0, 5] = [[1], [2], [3]], 1
    write("a.tif", bytes_, tags={"NODATA_VALUES": "1 2 3"})
    assert_invalid("a.tif", bytes_, np.arange(40)[:, None] == 3)
    assert_invalid("a.tif", bytes_, False, nodata="none")


@pytest.mark.parametrize(
    ("bands", "dtype", "opaque"),
    [
        (3, "uint8", 255),
        (3, "uint16", 255),
        (3, "float32", 1),
        (4, "uint16", 65535),
        (5, "uint8", 9),
    ],
)
def test_alpha_masks_its_zeros_and_is_no_variable(bands, dtype, opaque):
    pixels = (correlated(bands, 40, 80) // 40).astype(dtype)
    alpha = np.clip(np.arange(80) - 10, 0, 30) / 30 * opaque * np.ones((40, 1))  # feathered
    assert "is alpha" in assert_invalid(with_alpha(pixels, alpha), pixels, alpha.astype(dtype) == 0)


def test_near_infrared_that_is_tagged_alpha():
    pixels = (correlated(4, 40, 80) // 40).astype("uint8")
    pixels[3, 10, ::2], pixels[3, 0, :9] = 0, 255
    assert "near infrared" in assert_invalid(with_alpha(pixels[:3], pixels[3]), pixels, False)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("int16", -9999), ("int16", -32768), ("float32", -9999), ("float64", np.finfo(float).min)],
)
def test_values_that_are_always_fill(pixels, dtype, fill):
    pixels[1, 17, 3:9] = fill
    write("a.tif", pixels.astype(dtype))
    found = report("a.tif")
    Expected(with_nan(pixels, pixels == fill)).check(found)
    assert found["notes"] == [f"{fill:.6g} in a.tif is taken as nodata."]


def test_only_none_switches_the_rules_off(pixels):
    pixels[:, 0], pixels[1, 17] = 0, -9999
    assert_invalid(write("a.tif", pixels.astype("int16"), nodata=1), pixels, pixels <= 0)
    assert (
        assert_invalid(write("b.tif", pixels.astype("int16")), pixels, False, nodata="none") == ""
    )


@pytest.mark.parametrize("fill", [0, 65535])
@pytest.mark.parametrize("row", [0, -1])
@pytest.mark.parametrize("store", [write_bands, lambda pixels: write("a.tif", pixels)])
def test_border_run_in_unsigned_data_is_each_bands_nodata(pixels, fill, row, store):
    pixels[:, row, 30:46] = pixels[1, 20] = fill
    notes = assert_invalid(store(pixels.astype("uint16")), pixels, pixels == fill)
    assert f"{fill} fills the border" in notes


@pytest.mark.parametrize("dtype", ["int16", "float32"])
@pytest.mark.parametrize("store", [write_bands, lambda pixels: write("a.tif", pixels)])
def test_border_run_in_signed_data_masks_only_where_all_bands_hold_it(pixels, dtype, store):
    pixels[:, 0, :16] = pixels[:, 9, 9] = 0
    pixels[1] -= np.median(pixels[1]).round()  # so that zero is an ordinary value of this band
    pixels[1, 0, :16] = pixels[1, 9, 9] = pixels[1, 20] = 0
    inputs = store(pixels.astype(dtype))
    assert_invalid(inputs, pixels, ~pixels.any(axis=0))
    assert_invalid(inputs, pixels[1:], ~pixels.any(axis=0), bands="2-3")


def test_short_border_run_stays_data_and_gets_a_note(pixels):
    pixels[:, 0, :15] = 0
    assert "--nodata 0" in assert_invalid(write_bands(pixels.astype("uint16")), pixels, False)


def test_quarter_of_a_narrow_raster_is_enough(pixels):
    pixels = pixels[:, :, :20].astype("uint16")
    pixels[:, 0, :5] = 0
    assert_invalid(write("a.tif", pixels), pixels, pixels == 0)


def test_single_band_files_of_mixed_resolution_are_judged_together(pixels):
    pixels[:, :4, :20] = 0
    files = write_bands(pixels[:2].astype("uint16"))
    files.append(
        write("c.tif", pixels[2, ::2, ::2].astype("uint16"), transform=TRANSFORM @ Affine.scale(2))
    )
    assert_array_equal(np.isnan(open_bands(files)), pixels == 0)


@pytest.mark.parametrize(
    ("crs", "corners", "is_fill"),
    [("EPSG:4326", 4, True), ("EPSG:4326", 3, False), (None, 4, False)],
)
def test_white_collar(bytes_, crs, corners, is_fill):
    for row, column in [(0, 0), (0, -1), (-1, 0), (-1, -1)][:corners]:
        bytes_[:, row, column] = 255
    bytes_[:, 5:9:2, ::2] = bytes_[0, 20, ::2] = 255
    assert_invalid(write("a.tif", bytes_, crs=crs), bytes_, (bytes_ == 255).all(axis=0) & is_fill)


def test_same_pixels_stored_another_way_give_the_same_model(pixels):
    invalid = np.zeros((40, 80), bool)
    invalid[:7, :50] = True
    expected = Expected(with_nan(pixels, invalid))
    for dtype, fill in [("uint16", 0), ("uint16", 65535), ("int16", -9999), ("float64", np.nan)]:
        stored = np.where(invalid, fill, pixels).astype(dtype)
        expected.check(report(*write_bands(stored, "São [Paulo] #1/b {}.TIF")))
        expected.check(report("São [Paulo] #1/b ?.TIF"))
        upwards = TRANSFORM @ Affine(1, 0, 0, 0, -1, 40)
        expected.check(report(write("up.tif", stored[:, ::-1], transform=upwards)))


def test_a_layer_of_another_kind_does_not_hide_the_fill(pixels):
    pixels[:, :4] = 0
    files, height = write_bands(pixels.astype("uint16")), correlated(1, 40, 80)
    stacked = np.concatenate([pixels, height])
    assert_invalid([*files, write("dem.tif", height)], stacked, stacked == 0)
    assert_invalid([*files, write("dem.tif", height.astype("uint16"))], stacked, stacked == 0)


@pytest.mark.parametrize("dtype", ["int16", "uint16", "float32"])
def test_missing_value_with_no_nodata_tag(pixels, dtype):
    pixels[:, 5::7, 5::9] = 5001
    path = write("a.tif", pixels.astype(dtype), band_tags=[{"missing_value": 5001}] * 3)
    assert_invalid(path, pixels, pixels == 5001)
