"""Weighted and robust fits, against plain NumPy."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from affine import Affine
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import TILES, TRANSFORM, Expected, correlated, opened, read, refusal, report, write

import rasterpca
from rasterpca.core.moments import Moments

GLOBE = {"crs": "EPSG:4326", "transform": Affine(4, 0, -180, 0, -4, 90)}
COSINES = np.cos(np.radians(np.arange(88, -90, -4)))[:, None] * np.ones(90)


def weighted_eigenvalues(values, weights):
    table, weights = values.reshape(len(values), -1), weights.ravel()
    count = np.count_nonzero(weights)
    covariance = np.cov(table, aweights=weights, ddof=0) * count / (count - 1)
    return np.linalg.eigvalsh(covariance)[::-1]


@given(st.integers(1, 20), st.integers(0, 1000))
def test_whole_weights_count_as_repeats(bands, seed):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(1e4, 1, (bands, 60)), rng.integers(0, 4, 60)
    found = Moments.of(values[:, :25], weights[:25]).merge(Moments.of(values[:, 25:], weights[25:]))
    repeated = values.repeat(weights, axis=1)
    assert_allclose(found.mean, repeated.mean(axis=1))
    assert_allclose(
        found.scatter / (found.weight - 1), np.cov(repeated).reshape(bands, bands), atol=1e-9
    )


def test_area_weights_and_the_note_that_asks_for_them():
    values = correlated(4, 45, 90)
    values[:, :8] *= 2
    path = write("a.tif", values, **GLOBE)
    found = report(path, "--weights", "area")
    assert_allclose(found["eigenvalues"], weighted_eigenvalues(values, COSINES), rtol=0.015)
    assert not any("--weights area" in note for note in found["notes"])
    assert any("--weights area" in note for note in report(path)["notes"])
    assert not any("--weights" in note for note in report(write("b.tif", values))["notes"])


def test_no_note_asks_for_weights_where_they_would_be_refused():
    path = write("a.tif", correlated(4, 45, 90), **GLOBE)
    pca = rasterpca.fit(path, "fitted", plots=False).pca
    applied = rasterpca.run(path, "applied", model=pca, plots=False)
    denoised = rasterpca.denoise_files(path, "denoised", plots=False)
    assert not any("--weights" in note for note in (*applied.notes, *denoised.notes))


def test_a_raster_of_weights_on_another_grid(small_chunks):
    values, coarse = correlated(4, 64, 96), np.random.default_rng(0).random((70, 100))
    coarse[:9] = np.nan
    write("w.tif", coarse, transform=TRANSFORM * Affine.translation(-2, -3))
    found = report(write("a.tif", values, **TILES), "--weights", "w.tif")
    weights = np.nan_to_num(coarse[3:67, 2:98])
    assert_allclose(found["eigenvalues"], weighted_eigenvalues(values, weights))
    assert found["n_pixels"] == np.count_nonzero(weights)
    with opened("pca_out/pcs.tif") as file:  # every pixel is scored, and the tags describe them
        assert float(file.tags(1)["STATISTICS_MEAN"]) == pytest.approx(
            file.read(1).mean(), abs=1e-3
        )


def test_scenes_of_other_pixel_sizes_weigh_by_their_ground():
    fine, coarse = correlated(3, 40, 40), correlated(3, 20, 20, seed=1)
    paths = write("a.tif", fine), write("b.tif", coarse, transform=TRANSFORM * Affine.scale(2))
    found = report("--scene", paths[0], "--scene", paths[1], "--weights", "area", command="fit")
    both = np.hstack([fine.reshape(3, -1), coarse.reshape(3, -1)])
    assert_allclose(
        found["eigenvalues"], weighted_eigenvalues(both, np.repeat([1, 4], [1600, 400]))
    )
    rasterpca.fit(paths[0], "first", weights="area")
    pooled = rasterpca.load_model("first/model.json").partial_fit(rasterpca.open_bands(paths[1]))
    assert_allclose(pooled.explained_variance_, found["eigenvalues"])


def test_weights_with_gaps():
    values, rng = correlated(4, 90, 90), np.random.default_rng(0)
    values[:, :30] = 5000 + (values[:, :30] - 5000) * 3
    weights = np.where(np.arange(90) < 30, 0.01, 1.0)[:, None] * np.ones(90)
    holed = np.where(rng.random(values.shape) < 0.1, np.nan, values)
    found = rasterpca.PCA(weights=weights, fill_gaps=True).fit(holed).explained_variance_
    assert_allclose(found, weighted_eigenvalues(values, weights), rtol=0.05)


def test_the_library_takes_labelled_weights_and_uneven_latitudes():
    values, latitudes = correlated(3, 5, 8), np.array([0.0, 10, 30, 60, 80])
    cube = xr.DataArray(values, {"lat": latitudes, "lon": np.arange(8.0)}, ("time", "lat", "lon"))
    cosines = np.cos(np.radians(cube.lat))
    found = rasterpca.PCA(weights=cosines, dim="time").fit(cube.transpose("lon", "time", "lat"))
    weights = cosines.values[:, None] * np.ones(8)
    assert_allclose(found.explained_variance_, weighted_eigenvalues(values, weights))
    found, weights = (
        rasterpca.PCA(weights="area").fit(cube),
        weights * np.gradient(latitudes)[:, None],
    )
    assert_allclose(found.explained_variance_, weighted_eigenvalues(values, weights))


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        (np.full((20, 20), -2.0), "holds -2"),
        (np.ones((2, 20, 20)), "has 2 bands"),
        (np.zeros((20, 20)), "the weights"),
    ],
)
def test_bad_weights_are_refused(weights, words):
    path = write("a.tif", correlated(3, 20, 20))
    assert words in refusal(path, "--weights", write("w.tif", weights))


def test_area_needs_a_place_on_earth():
    path = write("a.tif", correlated(3, 20, 20), crs=None, transform=None)
    assert "place on Earth" in refusal(path, "--weights", "area")


def with_cloud(rows, bands=5):
    values = correlated(bands, 100, 80)
    thickness = np.random.default_rng(0).uniform(0.3, 1, (rows, 80))
    values[:, :rows] += np.linspace(9000, 3000, bands)[:, None, None] * thickness
    return values


@pytest.mark.parametrize(("rows", "bands"), [(0, 5), (10, 5), (40, 5), (10, 40)])
def test_a_robust_fit_is_that_of_the_clear_pixels(rows, bands):
    values = with_cloud(rows, bands)
    found = rasterpca.PCA(robust=True).fit(values)
    assert_allclose(found.explained_variance_, Expected(values[:, rows:]).eigenvalues, rtol=0.01)


def test_outliers_are_still_scored_and_threads_do_not_show(small_chunks):
    path = write("a.tif", with_cloud(10), **TILES)
    found = report(path, "--robust")
    assert np.isfinite(read("pca_out/pcs.tif")).all()
    assert any("about 10.0% of the pixels" in note for note in found["notes"])
    assert report(path, "--robust", "--threads", 1)["model_id"] == found["model_id"]


def test_a_robust_fit_with_gaps():
    values = with_cloud(10)
    holed = np.where(np.random.default_rng(1).random(values.shape) < 0.05, np.nan, values)
    found = rasterpca.PCA(robust=True, fill_gaps=True).fit(holed).explained_variance_
    assert_allclose(found[:2], Expected(values[:, 10:]).eigenvalues[:2], rtol=0.05)
    holed[np.random.default_rng(2).random(values.shape) < 0.5] = np.nan
    with pytest.raises(rasterpca.InputError, match="have every band, and only"):
        rasterpca.PCA(robust=True, fill_gaps=True).fit(holed)


def test_a_robust_stretch_spreads_the_clear_ground():
    report(write("a.tif", with_cloud(10, 3)), "--robust", command="stretch")
    assert_allclose(read("pca_out/stretch.tif")[:, 10:].std(axis=(1, 2)), 42.5, rtol=0.02)


def test_a_scene_that_is_mostly_one_value_has_no_outliers():
    values = correlated(3, 50, 50)
    values[:, :35] = 5000
    found = rasterpca.PCA(robust=True, nodata="none").fit(values)
    assert_array_equal(found.n_samples_, 2500)


def test_coarse_steps_are_no_outliers():
    values = np.random.default_rng(0).normal(10, 0.4, (3, 100, 100)).round()
    found = rasterpca.PCA(robust=True, nodata="none").fit(values).explained_variance_
    assert_allclose(found, Expected(values).eigenvalues, rtol=0.02)


def test_labelled_weights_are_aligned_or_refused():
    values, latitudes = correlated(3, 5, 8), np.array([90, 45.1, 0.2, -44.7, -89.6])
    cube = xr.DataArray(values, {"lat": latitudes}, ("time", "lat", "lon"))
    rounded = latitudes.astype("float32")[::-1]
    weights = xr.DataArray(np.cos(np.radians(rounded)), {"lat": rounded})
    expected = weighted_eigenvalues(values, weights.values[::-1, None].clip(0) * np.ones(8))
    assert_allclose(rasterpca.PCA(weights=weights).fit(cube).explained_variance_, expected)
    with pytest.raises(rasterpca.InputError, match="lat coordinates"):
        rasterpca.PCA(weights=weights[1:]).fit(cube)

    table = pd.DataFrame(values.reshape(3, -1).T)
    series = pd.Series(np.arange(1.0, 41))
    found = rasterpca.PCA(weights=series[::-1]).fit(table).explained_variance_
    assert_allclose(found, weighted_eigenvalues(values, series.values))
