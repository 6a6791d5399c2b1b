"""--fill-gaps, against a plain NumPy EM and against values that were hidden."""

import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from support import TILES, Expected, correlated, opened, read, refusal, report, smooth, write

import rasterpca
from rasterpca import PCA
from rasterpca.core.gaps import samples, statistics


def with_holes(pixels, share=0.3, size=4, seed=99):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=pixels.shape), (0, size, size))
    return np.where(field < np.quantile(field, share, axis=(1, 2), keepdims=True), np.nan, pixels)


def conditional(table, mean, covariance):
    """The filled (band, pixel) table, and the sum of its gaps' covariances."""
    filled, doubt, missing = table.copy(), np.zeros_like(covariance), np.isnan(table)
    for gap in np.unique(missing, axis=1).T:
        pixels = (gap == missing.T).all(axis=1)
        slopes = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
        filled[np.ix_(gap, pixels)] = mean[gap, None] + slopes @ (
            table[~gap][:, pixels] - mean[~gap, None]
        )
        doubt[np.ix_(gap, gap)] += (
            pixels.sum() * (covariance[gap] - slopes @ covariance[~gap])[:, gap]
        )
    return filled, doubt


def plain_em(pixels, rounds=150):
    """The mean, the covariance with divisor n - 1, and the filled pixels."""
    seen = np.isfinite(pixels).any(axis=0)
    table = pixels[:, seen]
    mean, covariance = np.nanmean(table, axis=1), np.diag(np.nanvar(table, axis=1))
    for _ in range(rounds):
        filled, doubt = conditional(table, mean, covariance)
        mean, covariance = filled.mean(axis=1), np.cov(filled, bias=True) + doubt / seen.sum()
    result = pixels.copy()
    result[:, seen] = filled
    return mean, covariance * seen.sum() / (seen.sum() - 1), result


def covariance_of(found):
    vectors = np.array(found["eigenvectors"])
    return vectors.T * found["eigenvalues"] @ vectors


def filled_file():
    return read("pca_out/reconstructed.tif")


@pytest.mark.parametrize("patterns", ["exact", "sampled and corrected"])
def test_equals_plain_em(small_chunks, monkeypatch, patterns):
    if patterns != "exact":
        monkeypatch.setattr(statistics, "PATTERN_VALUES", 100)
        monkeypatch.setattr(samples, "MOST_SAMPLE", 2000)
    pixels = with_holes(correlated(4, 100, 120))
    found = report(write("s.tif", pixels, **TILES), "--fill-gaps", "--reconstruct")
    mean, covariance, filled = plain_em(pixels)
    tolerance = 1e-4 if patterns == "exact" else 3e-3
    assert (found["gap_fit"], found["converged"]) == (patterns, True)
    assert_allclose(found["eigenvalues"], np.linalg.eigvalsh(covariance)[::-1], rtol=tolerance * 3)
    assert_allclose(covariance_of(found), covariance, atol=tolerance * covariance.max())
    assert_allclose(found["mean"], mean, atol=tolerance * 300)
    assert_allclose(filled_file(), filled, atol=tolerance * 3000)
    valid, counts = np.isfinite(pixels), np.isfinite(pixels).sum(axis=0)
    assert_allclose(filled_file()[valid], pixels[valid], rtol=1e-12)
    assert_array_equal(read("pca_out/observed.tif")[0], counts)
    assert found["n_pixels"] == np.count_nonzero(counts)
    assert_allclose(found["missing_share"], 1 - valid[:, counts > 0].mean(axis=1))
    scores = np.tensordot(found["eigenvectors"], (filled_file().T - found["mean"]).T, 1)
    assert_allclose(read("pca_out/pcs.tif"), scores, atol=1e-3)
    with opened("pca_out/pcs.tif") as written:
        assert_allclose(
            float(written.tags(4)["STATISTICS_STDDEV"]), np.nanstd(scores[3]), rtol=1e-6
        )
    one_thread = report("s.tif", "--fill-gaps", "--threads", 1, "-o", "fit", command="fit")
    assert one_thread["model_id"] == found["model_id"]


def test_the_sample_with_30_percent_missing(sample):
    whole = np.concatenate([read(path) for path in sample]).astype("float32")
    pixels = with_holes(whole, size=6)
    found = report(write("s.tif", pixels), "--fill-gaps", "--reconstruct")
    cosines = np.abs(np.vecdot(found["eigenvectors"][:3], Expected(whole).eigenvectors[:3]))
    assert np.degrees(np.arccos(cosines)).max() < 2
    errors = np.sqrt(
        np.nanmean(np.where(np.isnan(pixels), filled_file() - whole, np.nan) ** 2, (1, 2))
    )
    assert np.linalg.norm(errors) < 0.5 * np.linalg.norm(whole.std(axis=(1, 2)))
    # The error in a few large blobs is itself a rough sample, so this takes many small ones.
    pixels = with_holes(whole, size=0.5)
    found = report(write("s.tif", pixels), "--fill-gaps", "--reconstruct")
    squares = np.where(np.isnan(pixels), filled_file() - whole, np.nan) ** 2
    assert_allclose(found["fill_error"], np.sqrt(np.nanmean(squares, (1, 2))), rtol=0.25)


def test_the_fill_error_knows_that_a_cloud_hides_a_whole_date():
    first, second = smooth(2, 150, 150)
    noise = np.random.default_rng(0).normal(0, 5, (6, 150, 150))
    whole = np.array([first] * 3 + [second] * 3) + noise
    pixels = whole + with_holes(np.zeros((2, 150, 150)), size=2).repeat(3, axis=0)
    found = report(write("s.tif", pixels), "--fill-gaps", "--reconstruct")
    errors = np.where(np.isnan(pixels), filled_file() - whole, np.nan)
    assert_allclose(found["fill_error"], np.sqrt(np.nanmean(errors**2, (1, 2))), rtol=0.15)


def test_on_complete_data_it_is_plain_pca(scene):
    plain = report("scene.tif", "-o", "plain")
    assert report("scene.tif", "--fill-gaps")["model_id"] == plain["model_id"]
    assert_array_equal(read("pca_out/pcs.tif"), read("plain/pcs.tif"))


@given(st.integers(0, 999), st.integers(2, 40), st.integers(4, 30), st.floats(0, 0.8))
def test_the_covariance_is_always_valid(seed, bands, count, share):
    rng = np.random.default_rng(seed)
    rank = rng.integers(1, bands + 1)
    pixels = rng.normal(size=(bands, rank)) @ rng.normal(size=(rank, count))
    pixels = pixels * 10.0 ** rng.integers(-3, 4, (bands, 1)) * (rng.random((bands, 1)) < 0.9) + 7
    hidden = rng.random(pixels.shape) < share
    hidden[:, :2] = False
    given = np.where(hidden, np.nan, pixels)[:, None]
    pca = PCA(fill_gaps=True, standardize=True).fit(given)
    deviation = pca.model.moments.std.clip(1e-30)
    assert (
        np.linalg.eigvalsh(pca.model.moments.covariance / np.outer(deviation, deviation))[0] > -1e-7
    )
    rebuilt = pca.reconstruct(given)[:, 0]
    assert_allclose(rebuilt[~hidden], pixels[~hidden], rtol=1e-7)
    assert_array_equal(np.isnan(rebuilt).any(axis=0), hidden.all(axis=0))


def test_many_dates_and_no_complete_pixel():
    whole = smooth(36, 90, 90, sources=4) + np.random.default_rng(0).normal(0, 10, (36, 90, 90))
    pixels = with_holes(whole, 0.4, size=2)
    assert "--fill-gaps" in refusal(write("s.tif", pixels.astype("float32")))
    found = report("s.tif", "--fill-gaps", "--reconstruct")
    assert "sample of" in " ".join(found["notes"])
    assert_allclose(found["eigenvalues"][:4], Expected(whole).eigenvalues[:4], rtol=0.01)
    assert np.std((filled_file() - whole)[np.isnan(pixels)]) < 12


def test_bands_that_are_never_seen_together():
    whole = smooth(3, 80, 80, sources=1) + np.random.default_rng(0).normal(0, 5, (3, 80, 80))
    pixels = whole.copy()
    pixels[0, :40] = pixels[2, 40:] = np.nan
    found = report(write("s.tif", pixels), "--fill-gaps", "--reconstruct")
    assert "Never seen together: s_1 with s_3." in " ".join(found["notes"])
    assert np.std(filled_file() - whole) < 0.1 * whole.std()


def test_a_saved_model_fills_another_scene_even_a_whole_band():
    whole = correlated(4, 60, 60)
    write("whole.tif", whole, attributes={"descriptions": "abcd"})
    pixels = with_holes(whole)
    pixels[2] = np.nan
    table = pixels.reshape(4, -1)[:, np.isfinite(pixels).any(axis=0).ravel()]
    expected, _ = conditional(table, whole.mean(axis=(1, 2)), np.cov(whole.reshape(4, -1)))
    write("s.tif", pixels[::-1], attributes={"descriptions": "dcba"})
    for at_fit, at_run in ([["--fill-gaps"], []], [[], ["--fill-gaps"]]):
        report("whole.tif", *at_fit, "-o", "model", command="fit")
        found = report("s.tif", "--model", "model/model.json", "--reconstruct", *at_run)
        assert_allclose(filled_file()[:, np.isfinite(pixels).any(axis=0)], expected, rtol=1e-7)
        assert (found["missing_share"][2], found["fill_error"][2]) == (1, None)
    cube = xr.DataArray(pixels[[1, 3, 0, 2]], {"band": list("bdac")}, ("band", "y", "x"))
    rebuilt = rasterpca.load_model("pca_out/model.json").reconstruct(cube.chunk(y=25))
    assert_allclose(rebuilt.sortby("band"), filled_file())


def test_scenes_and_partial_fits_equal_one_fit():
    pixels = with_holes(correlated(4, 80, 60))
    pixels[1, :30] = np.nan
    whole = PCA(fill_gaps=True).fit(pixels).explained_variance_
    parts = PCA(fill_gaps=True).partial_fit(pixels[:, :30]).partial_fit(pixels[:, 30:])
    assert_allclose(parts.explained_variance_, whole, rtol=1e-6)
    scenes = ["--scene", write("a.tif", pixels[:, :30]), "--scene", write("b.tif", pixels[:, 30:])]
    assert_allclose(report(*scenes, "--fill-gaps")["eigenvalues"], whole, rtol=1e-6)
    assert read("pca_out/a/observed.tif").max() == 3


def test_the_fit_mask_limits_the_fit_alone():
    pixels = with_holes(correlated(3, 60, 60))
    keep = np.tri(60, dtype="uint8")
    found = report(write("s.tif", pixels), "--fill-gaps", "--fit-mask", write("m.tif", keep))
    assert_allclose(covariance_of(found), plain_em(np.where(keep, pixels, np.nan))[1], rtol=1e-3)
    assert_array_equal(np.isnan(read("pca_out/pcs.tif")[0]), np.isnan(pixels).all(axis=0))


@pytest.mark.parametrize("options", [[], ["-k", 2], ["-k", 2, "--method", "mnf"]])
def test_denoise_with_hardly_a_complete_pixel(small_chunks, options):
    clean = smooth(16, 150, 150, sources=2)
    noisy = with_holes(clean + np.random.default_rng(0).normal(0, 40, clean.shape), size=8)
    found = report(write("s.tif", noisy, **TILES), "--fill-gaps", *options, command="denoise")
    assert_allclose(found["noise_std"], 40, rtol=0.15)
    errors = read("pca_out/denoised.tif") - clean
    assert max(errors[np.isnan(noisy)].std(), errors[~np.isnan(noisy)].std()) < 22
    if not options:
        assert_allclose(rasterpca.denoise(noisy, fill_gaps=True) - clean, errors, atol=1)


@pytest.mark.parametrize(("rows", "is_noted"), [(20, False), (21, True)])
def test_a_note_when_over_a_fifth_is_dropped(rows, is_noted):
    pixels = correlated(3, 120, 30)
    pixels[:, 100:] = pixels[1, :rows] = pixels[2, 0, 0] = np.nan
    notes = " ".join(report(write("s.tif", pixels))["notes"])
    assert ("for lack of s_2 (21%). Add --fill-gaps" in notes) == is_noted == ("gaps" in notes)
    assert "observed.tif" not in json.loads(Path("pca_out/report.json").read_text())["files"]


def test_a_sample_does_not_miss_a_band_that_is_rarely_seen(monkeypatch):
    monkeypatch.setattr(samples, "MOST_SAMPLE", 2000)
    whole = smooth(20, 200, 200, sources=3) + np.random.default_rng(1).normal(0, 10, (20, 200, 200))
    pixels = with_holes(whole, size=1)
    chance = np.random.default_rng(2).random((2, 200, 200))
    pixels[:2] = np.where(chance < np.array([0.0025, 0.04])[:, None, None], whole[:2], np.nan)
    pixels[5, 0, 0] = np.inf
    errors = PCA(fill_gaps=True).fit(pixels).reconstruct(pixels) - whole
    assert errors[:2].std(axis=(1, 2)).max() < 20 < whole[:2].std(axis=(1, 2)).min() / 5


def test_a_model_scores_a_scene_of_one_band_and_a_fit_names_the_empty_one():
    whole = correlated(3, 30, 30)
    report(write("whole.tif", whole), "-o", "model", command="fit")
    write("one.tif", np.concatenate([whole[:1], np.full((2, 30, 30), np.nan)]))
    report("one.tif", "--model", "model/model.json", "--fill-gaps", "--reconstruct")
    assert_allclose(
        filled_file()[1].ravel(),
        np.polyval(np.polyfit(*whole[:2].reshape(2, -1), 1), whole[0].ravel()),
    )
    with pytest.raises(rasterpca.InputError, match="under two valid pixels in band 2"):
        PCA(fill_gaps=True).fit(read("one.tif"))


def test_seldom_seen_bands_reach_the_same_answer():
    pixels = with_holes(correlated(4, 60, 60), size=1)
    pixels[2:, 12:] = pixels[3, :, 45:] = np.nan
    found = report(write("s.tif", pixels), "--fill-gaps")
    assert found["iterations"] < 60
    assert_allclose(covariance_of(found), plain_em(pixels, 1000)[1], rtol=1e-3, atol=1)
