"""--dtype, and rebuilt bands that can stand in for the originals."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import TILES, Expected, cli, correlated, opened, read, refusal, report, with_nan, write

import rasterpca

REBUILT = "pca_out/reconstructed.tif"


def test_float64_is_computed_in_float64(scene):
    report("scene.tif", "--dtype", "float64", "-k", 2, "--reconstruct")
    assert_allclose(read("pca_out/pcs.tif"), Expected(scene).scores[:2], atol=1e-9)
    assert_allclose(read(REBUILT), Expected(scene).rebuilt(2), rtol=1e-12)


def test_float32_from_wide_inputs():
    report(write("wide.tif", correlated(3, 20, 20)), "--dtype", "float32", "--reconstruct")
    assert read(REBUILT).dtype == "float32"


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("uint16", 0), ("int16", -9999), ("uint32", 2**32 - 1), ("float32", -9999), ("int64", -1)],
)
def test_all_components_give_the_file_back(dtype, fill, small_chunks):
    stored = correlated(3, 70, 90).astype(dtype)
    stored[:, 10:20, 30:60] = fill
    scaling = {"scales": (2.75e-5, 1e-4, 1), "offsets": (-0.2, 0, 100)}
    write("s.tif", stored, nodata=fill, attributes=scaling, **TILES)
    report("s.tif", "--reconstruct", "--dtype", "input", "--standardize", "--compress", "zstd")
    cli(
        "inverse", "pca_out/pcs.tif", "--model", "pca_out/model.json", "--dtype", "input", "-o", "i"
    )
    rasterpca.write_raster(rasterpca.open_bands("s.tif"), "copy.tif", dtype="input")
    for path in (REBUILT, "i/reconstructed.tif", "copy.tif"):
        with opened(path) as dataset:
            assert (dataset.dtypes[0], dataset.nodata) == (dtype, fill)
            assert (dataset.scales, dataset.offsets) == tuple(scaling.values())
            assert_allclose(dataset.read(), stored, atol=0.01, rtol=0)
            valid, tags = stored[0][stored[0] != fill], dataset.tags(1)
            tagged = [float(tags[f"STATISTICS_{key}"]) for key in ("MINIMUM", "MEAN", "STDDEV")]
            assert_allclose(tagged, [valid.min(), valid.mean(), valid.std()], rtol=1e-5)
    assert read("pca_out/pcs.tif").dtype == "float32"


@pytest.mark.parametrize("fill", [0, 100, 255])
def test_rounded_clipped_and_never_the_fill(fill):
    stored = (correlated(3, 60, 60) / 2 - 2370).clip(0, 255).astype("uint8")
    report(write("s.tif", stored, nodata=fill), "-k", 1, "--dtype", "input", command="denoise")
    exact = Expected(with_nan(stored, stored == fill)).rebuilt(1)
    assert np.nanmin(exact) < 0 or np.nanmax(exact) > 255
    found, valid = read("pca_out/denoised.tif"), np.isfinite(exact)
    assert_array_equal(found != fill, valid)
    allowed = np.delete(np.arange(256), fill)
    least_error = abs(exact[valid][:, None] - allowed).min(axis=1)
    assert_allclose(abs(found - exact)[valid], least_error, atol=1e-4)


@pytest.mark.parametrize("compress", [[], ["--compress", "deflate"]])
def test_with_no_fill_a_mask_marks_the_gaps_and_zero_stays_zero(compress, small_chunks):
    stored = correlated(3, 70, 90).astype("uint16")
    stored[0, 30, 30] = 0
    keep = np.ones((70, 90), "uint8")
    keep[:, 50:] = 0
    write("s.tif", stored, **TILES)
    report("s.tif", "--mask", write("m.tif", keep), "--reconstruct", "--dtype", "input", *compress)
    with opened(REBUILT) as dataset:
        assert dataset.nodata is None
        assert_array_equal(dataset.read_masks(1) > 0, keep)
        assert_array_equal(dataset.read(), stored * keep)


def test_an_undeclared_fill_is_kept():
    stored = correlated(3, 40, 40).astype("int16")
    stored[:, 10:20, 10:20] = -9999
    report(write("s.tif", stored), "--reconstruct", "--dtype", "input")
    assert_array_equal(read(REBUILT), stored)


@pytest.mark.parametrize("dtype", ["float32", "input"])
def test_empty_and_bad_bands_keep_their_place(dtype):
    stored = correlated(6, 40, 40).astype("int16")
    stored[3] = -9999
    tags = [{"wavelength": 400 + 50 * n, "bbl": int(n not in (0, 5))} for n in range(6)]
    write("s.tif", stored, nodata=-9999, band_tags=tags, attributes={"descriptions": "abcdef"})
    found = report("s.tif", "--reconstruct", "--dtype", dtype)
    assert found["bands"] == list("bce")
    cli("inverse", "pca_out/pcs.tif", "--model", "pca_out/model.json", "--dtype", dtype, "-o", "i")
    for path in (REBUILT, "i/reconstructed.tif"):
        with opened(path) as dataset:
            assert dataset.descriptions == tuple("abcdef")
            assert [float(dataset.tags(n)["wavelength"]) for n in (1, 4, 5)] == [400, 550, 600]
            assert not dataset.read_masks([1, 4, 6]).any()
            assert_allclose(dataset.read([2, 3, 5]), stored[[1, 2, 4]], atol=0.01)
    applied = report(REBUILT, "--model", "pca_out/model.json", "-o", "again")
    assert applied["model_id"] == found["model_id"]


def test_scores_have_no_input_type(scene):
    assert "--reconstruct" in refusal("scene.tif", "--dtype", "input", status=2)
    assert "float64" in refusal("scene.tif", "--dtype", "int8", status=2)


def test_colours_keep_their_roles():
    stored = (correlated(3, 20, 20) / 20 - 130).clip(1, 255).astype("uint8")
    report(write("rgb.tif", stored, photometric="rgb"), "--dtype", "input", command="denoise")
    with opened("pca_out/denoised.tif") as result, opened("rgb.tif") as given:
        assert result.colorinterp == given.colorinterp


@pytest.mark.parametrize(
    ("first", "second", "written"),
    [
        (("uint8", 0), ("int16", -9999), ("int16", -9999)),
        (("uint8", 0), ("uint8", 255), ("int16", -32768)),
        (("uint8", 0), ("uint8", None), ("int16", -32768)),
        (("int16", 0), ("float32", -9999), ("float32", np.nan)),
    ],
)
def test_the_fill_is_no_valid_value_of_any_band(first, second, written):
    stored = (correlated(2, 40, 40) // 20 - 130).clip(1, 254)
    stored[1, 20, 20] = 0
    stored[0, 9, 9] = 255
    for name, band, (dtype, fill) in zip("ab", stored, (first, second), strict=True):
        write(f"{name}.tif", band.astype(dtype), nodata=fill)
    report("a.tif", "b.tif", "--reconstruct", "--dtype", "input")
    with opened(REBUILT) as dataset:
        assert dataset.dtypes[0] == written[0]
        assert_array_equal(dataset.nodata, written[1])
        assert_allclose(dataset.read(), stored, atol=1e-4)


def test_a_bad_band_costs_no_valid_zero():
    stored = correlated(3, 40, 40).astype("uint16")
    stored[0, 20, 20] = 0
    write("s.tif", stored, band_tags=[{}, {}, {"bbl": 0}])
    report("s.tif", "--reconstruct", "--dtype", "input")
    assert_array_equal(read(REBUILT)[:2], stored[:2])


@pytest.mark.parametrize("size", [1e-50, 1e45])
def test_scores_that_float32_cannot_hold_are_float64(scene, size):
    expected = Expected(scene).scores * size
    write("floats.tif", scene * size, nodata=np.nan)
    write("scaled.tif", scene, attributes={"scales": [size] * 4})
    for name in ("floats.tif", "scaled.tif"):
        report(name)
        assert_allclose(read("pca_out/pcs.tif"), expected, rtol=1e-6, atol=1e-6 * size)
    assert_allclose(rasterpca.PCA().fit_transform(scene * size), expected, atol=1e-6 * size)
    for command in ("run", "denoise"):
        line = refusal("floats.tif", "--dtype", "float32", "-o", "out", command=command)
        assert "Give --dtype float64" in line


def test_a_saved_model_does_not_write_infinite_scores(scene):
    report(write("usual.tif", scene + 0.5), command="fit")
    write("vast.tif", scene * 1e45, nodata=np.nan)
    with pytest.raises(rasterpca.InputError, match=r'too large for float32\. Add dtype="float64"'):
        rasterpca.run("vast.tif", "out", model="pca_out/model.json")
