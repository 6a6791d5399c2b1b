"""Fill that is found by how it behaves, and the measurements that only look like it."""

import numpy as np
import pytest
import rioxarray
import xarray as xr
from affine import Affine
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import TILES, TRANSFORM, Expected, read, refusal, report, smooth, with_nan, write

import rasterpca
from rasterpca import PCA
from rasterpca.inputs import sampled_fill

ROW, COLUMN = np.mgrid[:90, :110]
DISC = np.hypot(ROW - 50, COLUMN - 40) < 15
WEDGE = COLUMN > ROW + 70
BAND = np.arange(12)[:, None, None]
DIMS = ("band", "y", "x")


def ground(mean=5000, std=300, bands=4, shape=(90, 110), seed=0):
    values = smooth(bands, *shape, seed=seed)
    values += np.random.default_rng(seed).normal(0, 15, values.shape)
    values -= values.mean(axis=(1, 2), keepdims=True)
    return values / values.std(axis=(1, 2), keepdims=True) * std + mean


def clouds(share, bands=4):
    fields = ground(bands=bands, seed=5) - ground(bands=bands, seed=6)
    return fields > np.quantile(fields, 1 - share)


def assert_found(stored, invalid, **profile):
    """The command, `open_bands` and a plain cube must all leave out just the `invalid` values."""
    expected = Expected(with_nan(stored, invalid))
    expected.check(report(write("a.tif", stored, **profile), "--no-standardize"), rtol=1e-6)
    assert_array_equal(np.isnan(read("pca_out/pcs.tif")), np.isnan(expected.scores))
    assert_array_equal(rasterpca.open_bands("a.tif"), with_nan(stored, invalid))
    cube = xr.DataArray(stored, dims=DIMS).chunk(y=32, x=64)
    scores = PCA(standardize=False).fit_transform(cube)
    assert_allclose(scores, expected.scores, atol=1e-4 * np.nanmax(abs(expected.scores)))


@pytest.mark.parametrize(
    ("values", "where", "fill", "tag"),
    [
        (ground().astype("int16"), DISC, 20000, None),
        (ground().astype("int16"), WEDGE, -1, -9999),
        (ground().astype("uint16"), clouds(0.2), 1, 0),
        (ground(0.3, 0.04).astype("float32"), ROW >= 64, -0.2, np.nan),
        (ground(290, 4).astype("float32"), DISC, 1e20, None),
        (ground(0, 1), WEDGE, np.arange(4)[:, None, None] - 12.5, None),
        (ground(0, 1).astype("float32"), DISC, 0, None),
        (ground(70, 15).astype("uint8"), DISC, 0, 255),
        (ground(70, 15).astype("uint8"), clouds(0.15), 0, None),
        (ground(40, 9).astype("uint8"), DISC | WEDGE, np.where(DISC, 253, 254), None),
        (ground().astype("int16"), DISC | WEDGE, np.where(DISC, -3000, 32767), None),
        (np.where(ROW * COLUMN == 49, 15000, ground()).astype("int16"), DISC, 9999, None),
        (np.where(ROW * COLUMN == 49, 30000, ground()).astype("int16"), DISC, 32767, None),
        (ground(1500, 330, 12).clip(20).astype("int16"), DISC & (BAND == 3), -1, None),
        (ground().astype("int16"), (ROW * 7 + COLUMN) % 97 == 0, 32767, None),
        (ground(0.3, 0.04).astype("float32"), (ROW == 9) & (COLUMN == 9), -999, None),
    ],
)
def test_fill(values, where, fill, tag):
    assert_found(np.where(where, fill, values).astype(values.dtype), where, nodata=tag)


def rain(dtype):
    values = (np.exp(ground(0, 1, 6, seed=3)) * 20 - 20).clip(0) * (COLUMN > 20)
    return values.round().astype(dtype)


@pytest.mark.parametrize(
    "values",
    [
        rain("float32"),
        rain("uint16"),
        (ground(60, 12) + 900 * np.exp(-np.hypot(ROW - 50, COLUMN - 40) / 2))
        .clip(1, 255)
        .astype("uint8"),
        ground(800, 200).clip(700).astype("int16"),
        np.concatenate([ground(), [DISC * 2000 + WEDGE * 300]]),
        np.where((abs(ROW - 9) < 2) & (abs(COLUMN - 9) < 2), 65535, ground()).astype("uint16"),
        np.where((ROW * 7 + COLUMN) % 97 == 0, 20000, ground()).astype("uint16"),
        (ground(120, 20) * (np.hypot(ROW - 50, COLUMN - 40) / 20 - 0.5).clip(0, 1)).astype("uint8"),
        np.where(COLUMN < 90, ground(2, 0.5, seed=1).clip(0), ground(120, 20)).astype("uint8"),
        np.where(ROW * COLUMN == 49, 20000, ground())[:, :9, :11].repeat(10, 1).repeat(10, 2),
    ],
    ids=str.split("rain whole-rain cloud lakes classes fire hot-pixels shadow dark-sea upsampled"),
)
def test_measurements_that_look_like_fill(values):
    assert_found(values, False)


@given(
    st.integers(0, 999), st.floats(8, 1e6), st.booleans(), st.integers(0, 80), st.integers(4, 40)
)
def test_any_value_in_any_place(seed, distance, is_low, corner, side):
    values, patch = ground(0, 1, 3, seed=seed), np.s_[seed % 3, corner : corner + side, -side:]
    truth = values.copy()
    values[patch], truth[patch] = -distance if is_low else distance, np.nan
    assert PCA().fit(values).n_samples_ == Expected(truth).count


def passes_of(call, *arguments, **options):
    passes = []
    result = call(
        *arguments, progress=lambda name, done, _: done == 1 and passes.append(name), **options
    )
    return result, passes


def test_only_fill_that_the_sample_missed_costs_a_pass():
    values = ground(shape=(700, 800)).astype("int16")
    model = rasterpca.fit(write("clean.tif", values, **TILES), "model").pca
    assert passes_of(rasterpca.run, "clean.tif", "a")[1] == ["Measuring", "Writing"]
    values[2, 333:339, 444:450] = -777
    expected = Expected(with_nan(values, values == -777))
    result, passes = passes_of(rasterpca.run, write("a.tif", values, **TILES), "b")
    assert passes == ["Measuring", "Measuring", "Writing"]
    assert result.notes == ["-777 in a_3 behaves as fill, so it is nodata."]
    expected.check(result.report)
    for result in (rasterpca.run("a.tif", "c", model=model), rasterpca.denoise_files("a.tif", "d")):
        assert_array_equal(np.isnan(read(result.files[0])), np.isnan(expected.scores))


def test_info_shows_what_it_found():
    found = rasterpca.info(write("a.tif", np.where(DISC, 20000, ground()).astype("uint16")))
    assert [band["fill"] for band in found["details"]] == [[20000]] * 4


def test_a_saved_model_knows_the_fill_in_any_order_of_bands():
    values = ground()
    values[1, DISC] = -5
    cube = xr.DataArray(values, {"band": list("abcd")}, DIMS)
    for pca in (PCA(), PCA(nodata=-5)):
        pca.fit(cube).save("model.json")
        scores = rasterpca.load_model("model.json").transform(cube[[1, 2, 3, 0]])
        assert_array_equal(np.isnan(scores[0]), DISC)


def test_nodata_takes_several_values_or_none():
    values = np.where(DISC, 0, np.where(WEDGE, 5000, ground())).astype("uint16")
    expected = Expected(with_nan(values, np.isin(values, (0, 5000))))
    write("a.tif", values)
    expected.check(report("a.tif", "--nodata", "0,5000"))
    expected.check(report("a.tif", "--nodata", 0, "--nodata", 5000))
    assert PCA(nodata=[0, 5000]).fit(values).n_samples_ == expected.count
    Expected(values).check(report("a.tif", "--nodata", "none"))
    assert PCA(nodata="none").fit(values).n_samples_ == DISC.size
    assert PCA().fit(rasterpca.open_bands("a.tif", nodata="none")).n_samples_ == DISC.size


@pytest.mark.parametrize(("collar", "tag"), [(0, 0), (0, None), (255, 255), (255, None)])
@pytest.mark.parametrize("quality", [60, 90])
def test_the_fringe_of_a_lossy_collar(collar, tag, quality):
    rows, columns = np.mgrid[:300, :300]
    values, outside = ground(130, 14, 3, (300, 300)), np.hypot(rows - 150, columns - 150) > 140
    lossy = {"compress": "jpeg", "photometric": "ycbcr", "jpeg_quality": quality}
    write("a.tif", np.where(outside, collar, values).astype("uint8"), nodata=tag, **lossy)
    expected = Expected(with_nan(values, outside))
    with rioxarray.open_rasterio("a.tif", chunks=100) as cube:
        pca = PCA().fit(cube)
    for found in (pca, rasterpca.run("a.tif").pca):
        assert found.explained_variance_[0] == pytest.approx(expected.eigenvalues[0], rel=0.1)
        assert found.n_samples_ == pytest.approx(expected.count, rel=0.03)


@pytest.mark.parametrize(
    ("tags", "low", "high"),
    [
        ({"valid_range": "4500, 5600"}, 4500, 5600),
        ({"valid_min": 4500}, 4500, np.inf),
        ({"valid_range": "{45.0,56.0}"}, 4500, 5600),  # in physical values
        ({"valid_range": "0, 1"}, 0, np.inf),  # left over from another unit
    ],
)
def test_valid_range_in_a_files_tags(tags, low, high):
    values = ground().astype("int16")
    write("a.tif", values, band_tags=[tags] * 4, attributes={"scales": [0.01] * 4})
    expected = with_nan(values * 0.01, (values < low) | (values > high))
    assert_allclose(rasterpca.open_bands("a.tif"), expected, rtol=1e-6)


def test_missing_value_beside_the_nodata_tag():
    values = ground().astype("int16")
    write("a.tif", values, nodata=5000, tags={"missing_value": 5001})
    assert_array_equal(np.isnan(rasterpca.open_bands("a.tif")), np.isin(values, (5000, 5001)))


@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
@pytest.mark.parametrize("decodes", [False, True])
def test_unsigned_and_valid_range_in_netcdf(decodes):
    values = ground(32500, 900).astype("uint16")
    attributes = {"_Unsigned": "true", "scale_factor": 0.5, "valid_min": np.int16(31000)}
    xr.DataArray(values.view("int16"), dims=DIMS, attrs=attributes).to_netcdf("a.nc")
    with xr.open_dataarray("a.nc", mask_and_scale=decodes) as cube:
        mean = PCA().fit(cube).mean_
    assert_allclose(mean, Expected(with_nan(values * 0.5, values < 31000)).mean)


def test_a_datasets_bounds_and_qa_layers_are_not_bands():
    values = ground().round()
    variables = {name: (("lat", "lon"), band) for name, band in zip("abcd", values, strict=True)}
    variables["SCL"] = ("lat", "lon"), np.where(DISC, 9, 4).astype("uint8")
    variables["lat_bnds"] = ("lat", "nv"), np.ones((90, 2))
    dataset, expected = xr.Dataset(variables), Expected(with_nan(values, DISC))
    for cube in (
        dataset,
        dataset.drop_vars("lat_bnds").chunk(lat=50).expand_dims("time").to_dataarray(),
    ):
        assert_allclose(np.squeeze(PCA().fit_transform(cube)), expected.scores, atol=1e-3)


def test_a_band_that_would_drown_the_others():
    values = ground(0.3, 0.05)
    values[2] = ground(290, 4)[2]
    write("a.tif", values, attributes={"descriptions": ["blue", "red", "heat", "nir"]})
    assert refusal("a.tif").startswith("Error: heat would drown the other bands")
    with pytest.raises(rasterpca.InputError, match="standardize=False"):
        PCA().fit(values)
    Expected(values).check(report("a.tif", "--no-standardize"))
    Expected(values, standardize=True).check(report("a.tif", "--standardize"))
    report("a.tif", "--no-standardize")
    assert report("pca_out/pcs.tif", "-o", "again")["bands"][0] == "PC1"
    assert report("a.tif", command="stretch")


def test_a_scene_given_twice(scene):
    assert "given twice" in refusal("--scene", "scene.tif", "--scene", "./scene*.tif")


def test_a_cloud_whose_edge_no_window_sees_stays_data(monkeypatch):
    monkeypatch.setattr("rasterpca.inputs.sampled_fill.SHARE", 0.15)  # three windows by three
    rows, columns = np.mgrid[:1152, :1152]
    cloud = 3 * (200 - np.hypot(rows - 576, columns - 576)).clip(0)
    values = (ground(60, 9, 3, rows.shape) + cloud).clip(1, 255).astype("uint8")
    write("a.tif", values, tiled=True, blockxsize=128, blockysize=128)
    assert report("a.tif", "--no-plots")["n_pixels"] == rows.size


@pytest.mark.parametrize("fill", [0, 9999, 65535])
@pytest.mark.parametrize("tag", [None, 1])
def test_fill_between_the_windows_of_a_resampled_band(fill, tag, monkeypatch):
    monkeypatch.setattr(sampled_fill, "HELD_VALUES", 10_000)
    coarse = ground(bands=2, shape=(200, 200)).astype("uint16")
    coarse[:, 17:27, 20:180] = fill
    files = [
        write("fine.tif", ground(bands=1, shape=(400, 400), seed=1).astype("uint16")),
        write("coarse.tif", coarse, transform=TRANSFORM @ Affine.scale(2), nodata=tag),
    ]
    assert report(*files)["n_pixels"] == 400 * 400 - 20 * 320
    upsampled = rasterpca.open_bands(files)[1:]
    valid = coarse[coarse != fill]
    assert valid.min() <= upsampled.min() < upsampled.max() <= valid.max()


@pytest.mark.parametrize(
    ("dtype", "where", "fill"),
    [("uint16", WEDGE, 0), ("int16", DISC, 20000), ("float32", DISC, -9999)],
)
def test_a_model_leaves_out_the_fill_of_another_scene(dtype, where, fill):
    first, other = ground().astype(dtype), np.where(where, fill, ground(seed=1)).astype(dtype)
    pca, path = PCA().fit(first), write("other.tif", other)
    bands = with_nan(other, np.broadcast_to(where, other.shape))
    centred = bands - first.mean(axis=(1, 2), dtype=float)[:, None, None]
    scores = np.tensordot(Expected(first).eigenvectors, centred, 1)
    cubes = [other, rioxarray.open_rasterio(path), rasterpca.open_bands(path)]
    if fill == -9999:
        cubes.append(rioxarray.open_rasterio(path, chunks=32))
        assert pca.transform(cubes[-1]).chunks
    for cube in cubes:
        assert_allclose(pca.transform(cube), scores, atol=0.05)
        assert_allclose(pca.reconstruct(cube), bands, atol=0.05)
    assert np.isfinite(PCA(nodata="none").fit(first).transform(other)).all()


def test_fit_transform_searches_once(monkeypatch):
    monkeypatch.setattr("rasterpca.analysis.estimator.scene_fill", None)
    scores = PCA().fit_transform(np.where(DISC, -1, ground()))
    assert_array_equal(np.isnan(scores[0]), DISC)
