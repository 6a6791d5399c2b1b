"""Scales, offsets and units that are easy to get wrong."""

import json
from pathlib import Path

import numpy as np
import pytest
import rioxarray
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from support import Expected, correlated, read, refusal, report, with_nan, write
from test_bands import write_envi
from test_landsat import CLEAR_REFLECTANCE, COUNTS as LANDSAT, ID, level2
from test_sentinel_stac_hls import COUNTS as SENTINEL, asset, item, safe, write_at

from rasterpca import PCA, open_bands, run

COUNTS = correlated(4, 40, 50)
JITTER = np.random.default_rng(0).random(COUNTS.shape)  # as resampling leaves


def assert_cube_is_read_as(path, expected):
    """By a command and by the estimator, once rioxarray has opened the file."""
    mean, size = np.nanmean(expected, axis=(1, 2)), np.nanmax(abs(expected))
    with rioxarray.open_rasterio(path) as cube:
        assert_allclose(run(cube, "of_cube", plots=False).report["mean"], mean, atol=1e-6 * size)
        dates = cube.chunk().expand_dims(time=2).transpose("y", "time", "band", "x")
        assert_allclose(PCA().fit(dates).mean_, mean, atol=1e-6 * size)
        assert_allclose(PCA().fit(cube).reconstruct(cube), expected, atol=1e-5 * size)


@pytest.mark.parametrize(
    ("name", "scale", "tags", "factor"),
    [
        ("MOD13A2.A2018001.h09v05.061", 10000, {}, 1e-4),
        ("ndvi_2018", 10000, {}, 1e-4),
        ("export", 10000, {"valid_range": "-2000, 10000"}, 1e-4),
        ("export", 100, {"calibrated_nt": 5}, 0.01),
        ("MOD11A1_LST", 0.02, {}, 0.02),
        ("population", 10000, {}, 10000),
        ("model13", 100, {}, 100),
    ],
)
@pytest.mark.parametrize("on_the_bands", [True, False])
def test_modis_factor_divides(name, scale, tags, factor, on_the_bands):
    attributes = {"scales": [scale] * 4} if on_the_bands else {}
    tags = tags | {"scale_factor": scale}
    path = write(f"{name}.tif", COUNTS.astype("int16"), attributes=attributes, tags=tags)
    assert_allclose(open_bands(path), COUNTS * factor, rtol=1e-6)
    if on_the_bands:
        assert_cube_is_read_as(path, COUNTS * factor)


@pytest.mark.parametrize("named", [True, False])
def test_alphaearth(named):
    vectors = correlated(64, 20, 30) - 5000
    vectors /= np.linalg.norm(vectors, axis=0)
    codes = (np.sign(vectors) * np.sqrt(abs(vectors)) * 127.5).round().astype("int8")
    codes[:, :2] = -128
    attributes = {"descriptions": [f"A{n:02}" for n in range(64)]} if named else {}
    write("x.tif", codes, attributes=attributes, nodata=-128)
    expected = with_nan(np.sign(codes) * (codes / 127.5) ** 2, codes == -128)
    assert_allclose(open_bands("x.tif", bands="2-5"), expected[1:5], rtol=1e-6)
    report("x.tif", "--reconstruct", "--dtype", "input", "--no-plots")
    assert_allclose(open_bands("pca_out/reconstructed.tif"), expected, atol=1e-6)
    assert_cube_is_read_as("x.tif", expected)


def test_other_64_bands_of_int8_are_left_alone():
    values = ((correlated(64, 20, 30) - 5000) // 9).astype("int8")
    assert_array_equal(open_bands(write("x.tif", values)), values)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_envi_keys_in_any_case(encoding, newline):
    write_envi(COUNTS)
    more = (
        "Description = {Été = 1}\nBBL = {1, 1,\n 0, 1}\nREFLECTANCE SCALE FACTOR = 10000\n"
        "Wavelength Units = µm \nWavelength = {0.45, 0.55, 0.65, 0.8505}\n"
        f"Band Names = {{\nBleu, Vert,\nRouge, Réflectance}}\nData Ignore Value = {COUNTS.max()}\n"
    )
    header = Path("cube.hdr")
    header.write_text(header.read_text() + more, encoding, newline=newline)
    cube = open_bands(header)
    assert cube.band.values.tolist() == ["Bleu", "Vert", "Réflectance"]
    assert cube.wavelength.values.tolist() == [450, 550, 850.5]
    assert_allclose(cube, with_nan(COUNTS / 10000, COUNTS.max() == COUNTS)[[0, 1, 3]], rtol=1e-6)


def test_envi_gain_that_restates_the_factor():
    write_envi(COUNTS, reflectance_scale_factor=10000, data_gain_values="{1e-4,1e-4,1e-4,1e-4}")
    assert_allclose(open_bands("cube.hdr"), COUNTS / 10000, rtol=1e-6)


@pytest.mark.parametrize(("scale", "offset"), [(1e-4, 0), (2.75e-5, -0.2), (0.02, 0), (0.001, 280)])
@pytest.mark.parametrize("is_scaled", [True, False])
@pytest.mark.parametrize("jitter", [0, JITTER], ids=["whole", "resampled"])
def test_floats_under_a_files_scale_tag_are_scaled_once(scale, offset, is_scaled, jitter):
    expected = with_nan((COUNTS + jitter) * scale + offset, JITTER < 0.6)
    stored = np.where(JITTER < 0.6, -9999, expected if is_scaled else COUNTS + jitter)
    write("a.tif", stored.astype("f4"), tags={"scale_factor": scale, "add_offset": offset})
    assert_allclose(open_bands("a.tif"), expected, rtol=1e-6, atol=1e-7)


def test_a_bands_own_scale_on_floats():
    write("a.tif", COUNTS / 10000, attributes={"scales": [1e-4] * 4})
    assert_allclose(open_bands("a.tif"), COUNTS / 10000)
    write("a.tif", COUNTS / 10000, attributes={"scales": [0.5] * 4})
    assert_allclose(open_bands("a.tif"), COUNTS / 20000)


def test_floats_beside_an_mtl_are_scaled_once():
    level2()
    write(f"scene/{ID}_SR_B3.TIF", (LANDSAT[2] * 2.75e-5 - 0.2).astype("f4"))
    write(f"scene/{ID}_SR_B4.TIF", LANDSAT[3].astype("f4"))
    assert_allclose(open_bands("scene"), CLEAR_REFLECTANCE, rtol=1e-6, atol=1e-7)
    kelvin = LANDSAT[7] * 0.00341802 + 149
    write(f"scene/{ID}_ST_B10.TIF", kelvin)
    assert_allclose(open_bands("scene", bands="thermal")[0, 25:], kelvin[25:])


@pytest.mark.parametrize("bands", ["B08", "B08,B11", "B02,B08"])
@pytest.mark.parametrize("is_subtracted", [True, False])
def test_an_items_offset_is_decided_on_fixed_bands_and_clear_pixels(bands, is_subtracted):
    classes = np.full((48, 48), 9, "uint8")
    classes[-4:] = 4
    dark = np.where(classes == 4, 300, 6000) + (0 if is_subtracted else 1000)
    assets = {"scl": {"href": Path(write_at("item/SCL.tif", classes, 20)).name}}
    for name, counts in {"B02": dark, "B08": SENTINEL[7], "B11": SENTINEL[11]}.items():
        write(f"item/{name}.tif", counts.astype("uint16"))
        assets[name] = asset("1.0.0", f"{name}.tif", None, None, scale=1e-4, offset=-0.1)
    cube = open_bands(item(assets, platform="sentinel-2a"), bands=bands).sel(band="B08")
    assert_allclose(cube[-4:], SENTINEL[7, -4:] / 1e4 - (0 if is_subtracted else 0.1), rtol=1e-6)


def loose_sentinel(folder, day, counts):
    for number, band in enumerate(counts.astype("uint16"), 2):
        write(f"{folder}/T33UUP_{day}T101031_B0{number}_10m.tif", band)
    return f"{folder}/*.tif"


def test_loose_sentinel_scenes_on_both_sides_of_the_offset():
    old, new = loose_sentinel("a", 20210601, COUNTS), loose_sentinel("b", 20220601, COUNTS + 1000)
    assert "DN with Sentinel-2's offset of 2022" in refusal("--scene", old, "--scene", new)
    (note,) = (note for note in report(old, new)["notes"] if "offset of 1000" in note)
    assert "20220601" in note
    report(old, "-o", "model", command="fit")
    assert "offset of 2022" in refusal(new, "--model", "model/model.json", "-o", "other")


def test_loose_sentinel_scenes_that_are_alike():
    reprocessed = loose_sentinel("S2A_MSIL2A_20210601T101031_N0500_R022", 20210601, COUNTS)
    report("--scene", reprocessed, "--scene", loose_sentinel("b", 20220601, COUNTS))
    dark = COUNTS // 10
    scenes = loose_sentinel("c", 20210601, dark), loose_sentinel("d", 20220601, dark)
    found = report("--scene", scenes[0], "--scene", scenes[1])
    Expected(np.concatenate([dark, dark], axis=1)).check(found)


@pytest.mark.parametrize(("seen", "given"), [("1C", "2A"), ("2A", "1C")])
def test_surface_and_top_of_atmosphere_do_not_mix(seen, given):
    bands = "--bands", "2-4"
    report(safe(seen, 0), *bands, "-o", "model", command="fit")
    other = safe(given, 0)
    line = refusal(other, *bands, "--model", "model/model.json")
    assert "surface reflectance" in line
    assert "top-of-atmosphere reflectance" in line
    text = Path("model/model.json").read_text()
    for kind in ("surface ", "top-of-atmosphere "):
        text = text.replace(f"{kind}reflectance", "reflectance")
    Path("unspecific.json").write_text(json.dumps(json.loads(text)))
    report(other, *bands, "--model", "unspecific.json")
    assert np.isfinite(read("pca_out/pcs.tif")).any()


def test_nir_of_hls_is_the_narrow_band():
    for name, counts in zip(("B04", "B08", "B8A"), COUNTS.astype("int16"), strict=False):
        write(f"hls/HLS.S30.T19LDD.2022165T144027.v2.0.{name}.tif", counts)
    assert_allclose(open_bands("hls", bands="red,nir"), COUNTS[[0, 2]] / 10000, rtol=1e-6)


@pytest.mark.parametrize(
    ("options", "scale", "offset"),
    [({"scale": 2}, 2, -0.2), ({"offset": 0}, 2.75e-5, 0), ({"scale": 1, "offset": -7}, 1, -7)],
)
def test_scale_and_offset_options_replace_the_metadata(options, scale, offset):
    expected = with_nan(LANDSAT[:7] * float(scale) + offset, np.isnan(CLEAR_REFLECTANCE))
    cube = open_bands(level2(), **options)
    assert_allclose(cube, expected, rtol=1e-6)
    write("a.tif", LANDSAT[:2], attributes={"scales": [2.75e-5] * 2, "offsets": [-0.2] * 2})
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    Expected(LANDSAT[:2] * float(scale) + offset).check(report("a.tif", *flags), rtol=1e-5)


def test_offset_option_says_that_scenes_are_alike():
    old, new = loose_sentinel("a", 20210601, COUNTS), loose_sentinel("b", 20220601, COUNTS)
    report("--scene", old, "--scene", new, "--offset", 0, command="fit")


@pytest.mark.parametrize("option", [("--scale", 0), ("--scale", "inf"), ("--offset", "nan")])
def test_scale_and_offset_must_be_finite(scene, option):
    assert "is not a finite number" in refusal("scene.tif", *option, status=2)


def test_unsigned_variables_of_a_dataset_in_a_command():
    stored, attributes = (COUNTS * 7).astype("uint16"), {"_Unsigned": "true", "scale_factor": 0.5}
    variables = {
        f"v{n}": (("y", "x"), one.view("int16"), attributes) for n, one in enumerate(stored)
    }
    Expected(stored * 0.5).check(run(xr.Dataset(variables), plots=False).report)


def test_valid_range_after_xarray_has_added_an_offset():
    attributes = {"add_offset": 2000.0, "valid_range": np.array([0, 5500], "int16")}
    stored = xr.Dataset({"v": (("band", "y", "x"), COUNTS.astype("int16"), attributes)})
    stored.to_netcdf("v.nc")
    with xr.open_dataset("v.nc") as decoded:
        rebuilt = PCA().fit(decoded.v).reconstruct(decoded.v)
    assert_allclose(rebuilt, with_nan(COUNTS + 2000, (COUNTS > 5500).any(axis=0)), rtol=1e-5)
