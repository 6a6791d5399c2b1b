"""--fill-gaps, against a plain NumPy EM and against values that were hidden."""

import json
from functools import reduce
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
from rasterpca.core.gaps import factors, fitting, samples, statistics
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Chunk


def with_holes(pixels, share=0.3, size=4, seed=99):
    field = gaussian_filter(np.random.default_rng(seed).normal(size=pixels.shape), (0, size, size))
    return np.where(field < np.quantile(field, share, axis=(1, 2), keepdims=True), np.nan, pixels)


def conditional(table, mean, covariance, weights=None):
    """The filled (band, pixel) table, and the sum of its gaps' covariances."""
    filled, doubt, missing = table.copy(), np.zeros_like(covariance), np.isnan(table)
    weights = np.ones(table.shape[1]) if weights is None else weights
    for gap in np.unique(missing, axis=1).T:
        pixels = (gap == missing.T).all(axis=1)
        slopes = covariance[gap][:, ~gap] @ np.linalg.inv(covariance[~gap][:, ~gap])
        filled[np.ix_(gap, pixels)] = mean[gap, None] + slopes @ (
            table[~gap][:, pixels] - mean[~gap, None]
        )
        doubt[np.ix_(gap, gap)] += (
            weights[pixels].sum() * (covariance[gap] - slopes @ covariance[~gap])[:, gap]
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


def weather(bands, height, width, noise=5):
    """The ground that all dates share, and a smooth pattern of each date's own."""
    rng = np.random.default_rng(3)
    own = gaussian_filter(rng.normal(size=(bands, height, width)), (0, 5, 5))
    shared = smooth(1, height, width) + smooth(bands, height, width, sources=1, seed=1) / 10
    return shared + 60 * own / own.std() + rng.normal(0, noise, own.shape)


def gap_error(filled, pixels, whole):
    """Each band's root mean square error in its gaps."""
    return np.sqrt(np.nanmean(np.where(np.isnan(pixels), filled - whole, np.nan) ** 2, (1, 2)))


def from_own_bands(pixels, whole):
    """The best that a pixel's own bands can do: the conditional mean under the true moments."""
    table, flat = pixels.reshape(len(pixels), -1), whole.reshape(len(whole), -1)
    filled, _ = conditional(table, flat.mean(axis=1), np.cov(flat))
    return np.where(np.isnan(pixels).all(axis=0), np.nan, filled.reshape(pixels.shape))


@pytest.mark.parametrize("bands_a_date", [1, 3])
def test_gaps_use_their_neighbours(small_chunks, bands_a_date):
    whole = weather(7, 100, 110).repeat(bands_a_date, axis=0)
    whole += np.random.default_rng(0).normal(0, 2, whole.shape)
    pixels = whole + with_holes(np.zeros((7, 100, 110)), 0.2, 2).repeat(bands_a_date, axis=0)
    found = report(write("s.tif", pixels, **TILES), "--fill-gaps", "--reconstruct")
    errors = gap_error(filled_file(), pixels, whole)
    assert errors.mean() < 0.7 * gap_error(from_own_bands(pixels, whole), pixels, whole).mean()
    assert_allclose(found["fill_error"], errors, rtol=0.3)
    assert min(found["residual_correlation"]) > 0.8
    assert_allclose(filled_file()[np.isfinite(pixels)], pixels[np.isfinite(pixels)], rtol=1e-10)
    assert_array_equal(np.isnan(filled_file()[0]), np.isnan(pixels).all(axis=0))
    saved = rasterpca.load_model("pca_out/model.json")
    assert_allclose(saved.reconstruct(pixels), filled_file(), atol=1e-3)


@pytest.mark.parametrize("bands", [5, 70])
def test_chunks_do_not_show(monkeypatch, bands):
    monkeypatch.setattr(samples, "MOST_SAMPLE", 2000)
    monkeypatch.setattr(factors, "MOST_FACTORS", 4)
    names = {"band": [f"b{number}" for number in range(bands)]}
    cube = xr.DataArray(with_holes(weather(bands, 70, 75)), names, ("band", "y", "x"))
    pca = PCA(fill_gaps=True).fit(cube)
    assert pca.model.filler.spreading
    expected, ragged = pca.reconstruct(cube), cube.chunk(y=23, x=39)
    assert_allclose(PCA(fill_gaps=True).fit(ragged).reconstruct(ragged), expected, atol=1e-3)
    assert_allclose(pca.reconstruct(cube[::-1].chunk(y=32, x=40))[::-1], expected, atol=1e-3)


def test_the_denoiser_fills_from_neighbours_and_its_chunks_do_not_show():
    whole = weather(7, 100, 110)
    cube = xr.DataArray(with_holes(whole, 0.2, 2), dims=("band", "y", "x"))
    clean = rasterpca.denoise(cube, fill_gaps=True).values
    alone = gap_error(from_own_bands(cube.values, whole), cube.values, whole)
    assert gap_error(clean, cube.values, whole).mean() < 0.7 * alone.mean()
    assert_allclose(rasterpca.denoise(cube.chunk(y=48, x=64), fill_gaps=True), clean, atol=1)


def test_a_table_has_no_neighbours():
    pixels = with_holes(weather(3, 50, 50))
    table = pixels[:, np.isfinite(pixels).any(axis=0)].T
    for pca in (PCA(fill_gaps=True).fit(table), PCA(fill_gaps=True).fit(pixels)):
        expected, _ = conditional(table.T, pca.mean_, pca.model.moments.covariance)
        assert_allclose(pca.reconstruct(table), expected.T, rtol=1e-6)


def test_a_cloud_is_no_neighbour():
    pixels = with_holes(weather(3, 60, 60))
    pca, cloud = PCA(fill_gaps=True).fit(pixels), np.tri(60, dtype=bool)
    plain, bright = (
        pca.reconstruct(xr.DataArray(one, {"cloud": (("y", "x"), cloud)}, ("band", "y", "x")))
        for one in (pixels, pixels + cloud * np.array([3000, 0, 0])[:, None, None])
    )
    assert_allclose(bright.values[:, ~cloud], plain.values[:, ~cloud])


def test_a_model_that_met_no_gaps_learns_to_spread_and_a_changed_one_is_refused():
    whole = weather(7, 80, 80)
    pixels = with_holes(whole, 0.2, 2)
    report(write("whole.tif", whole), "-o", "model", command="fit")
    report(write("s.tif", pixels), "--model", "model/model.json", "--fill-gaps", "--reconstruct")
    alone = gap_error(from_own_bands(pixels, whole), pixels, whole)
    assert gap_error(filled_file(), pixels, whole).mean() < 0.7 * alone.mean()
    stored = json.loads(Path("pca_out/model.json").read_text())
    for key, value in (("correlations", [[0.5] * 4] * 7), ("groups", [0]), ("factors", 7)):
        Path("bad.json").write_text(json.dumps(stored | {"gaps": stored["gaps"] | {key: value}}))
        with pytest.raises(rasterpca.ModelError, match="damaged"):
            rasterpca.load_model("bad.json")


def test_a_year_of_dates_fills_to_the_noise():
    whole = smooth(365, 64, 64, sources=6) + np.random.default_rng(0).normal(0, 10, (365, 64, 64))
    pixels = with_holes(whole, 0.5, size=3)
    pixels[:, 0, :5] = np.nan
    found = report(write("s.tif", pixels.astype("float32")), "--fill-gaps", "--reconstruct")
    assert (found["gap_fit"], found["gap_factors"], found["converged"]) == ("factors", 6, True)
    assert gap_error(filled_file(), pixels, whole).mean() < 1.05 * 10
    assert np.isnan(filled_file()[:, 0, :5]).all()
    assert_allclose(np.mean(found["fill_error"]), 10, rtol=0.06)
    assert_allclose(found["eigenvalues"][:6], Expected(whole).eigenvalues[:6], rtol=0.01)
    assert_allclose(np.mean(found["eigenvalues"][6:]), 10**2, rtol=0.03)
    assert not any(found["residual_correlation"])


@given(st.integers(0, 999), st.integers(1, 4), st.floats(0.1, 0.8))
def test_factors_give_the_conditional_mean_of_their_covariance(seed, rank, share):
    rng = np.random.default_rng(seed)
    mean, loadings, noise = rng.normal(size=9), rng.normal(size=(9, rank)), rng.uniform(0.1, 2, 9)
    table = np.where(rng.random((9, 20)) < share, np.nan, rng.normal(size=(9, 20)))
    table[0] = 1
    expected, _ = conditional(table, mean, loadings @ loadings.T + np.diag(noise))
    factors.Factors(mean, loadings, noise).fill(table)
    assert_allclose(table, expected, atol=1e-9)


@pytest.mark.parametrize("count", [8, 300])
def test_factors_with_constant_copied_and_rare_bands_of_any_size(count):
    rng = np.random.default_rng(0)
    whole = rng.normal(size=(80, 3)) @ rng.normal(size=(3, count))
    whole[1], whole[2] = whole[0], 0
    sizes = 10.0 ** rng.integers(-6, 7, (80, 1))
    hidden = rng.random(whole.shape) < 0.4
    hidden[3], hidden[:, :2] = True, False
    given = np.where(hidden, np.nan, (whole + 7) * sizes)[:, None]
    rebuilt = PCA(fill_gaps=True, standardize=True).fit(given).reconstruct(given)[:, 0]
    errors = np.delete(rebuilt / sizes - 7 - whole, 3, axis=0)
    assert np.isfinite(rebuilt).all()
    assert errors.std() < (0.01 if count > 80 else whole.std())


def test_the_fill_error_is_not_flattered_by_a_fit_to_few_pixels():
    whole = smooth(30, 16, 16, sources=3) + np.random.default_rng(0).normal(0, 10, (30, 16, 16))
    pixels = with_holes(whole, 0.2, size=1)
    found = report(write("s.tif", pixels), "--fill-gaps", "--reconstruct")
    real = gap_error(filled_file(), pixels, whole).mean()
    assert 0.95 * real < np.mean(found["fill_error"]) < 1.4 * real


@pytest.mark.parametrize("share", [0.4, 0.8])
def test_mnf_is_right_or_refused(share):
    whole = smooth(5, 120, 120, sources=2) + np.random.default_rng(0).normal(0, 40, (5, 120, 120))
    write("s.tif", with_holes(whole, share, size=0.3))
    if share == 0.8:
        assert "too few that have the same" in refusal("s.tif", "--fill-gaps", "--method", "mnf")
        return
    noise = np.cov((whole[:, 1:, 1:] - whole[:, :-1, :-1]).reshape(5, -1)) / 2
    expected = np.linalg.eigvals(np.linalg.solve(noise, np.cov(whole.reshape(5, -1))))
    found = report("s.tif", "--fill-gaps", "--method", "mnf")
    assert_allclose(found["eigenvalues"], np.sort(expected)[::-1], rtol=0.1)


@pytest.mark.parametrize("kind", ["exact", "sampled", "factors"])
def test_weights_equal_plain_weighted_em(monkeypatch, kind):
    if kind != "exact":
        monkeypatch.setattr(statistics, "PATTERN_VALUES", 100)
        monkeypatch.setattr(samples, "MOST_SAMPLE", 2000)
    if kind == "factors":
        monkeypatch.setattr(fitting, "MANY_BANDS", 0)
        monkeypatch.setattr(fitting, "MANY_GAPS", 0)
    rng = np.random.default_rng(0)
    whole = smooth(6, 60, 80, sources=1) + rng.normal(0, 30, (6, 60, 80))
    weights = 1e-6 * (whole[0] > 4950) * rng.uniform(0, 1, (60, 80)) * np.arange(80)
    weights += 1e-6 * (np.arange(60) > 9)[:, None]
    pixels = with_holes(whole, 0.2, size=1)
    chunks = [
        Chunk(pixels[:, top : top + 30], weights[top : top + 30], (top, 0), np.s_[0:30, 0:80])
        for top in (0, 30)
    ]
    gaps = statistics.GapStatistics.merge(*map(statistics.GapStatistics.of_chunk, chunks))
    found = fitting.estimate(
        Moments.of(pixels, weights), gaps, lambda one: reduce(one.merge, map(one.of, chunks))
    ).moments

    used = (weights > 0) & np.isfinite(pixels).any(axis=0)
    table, weights = pixels[:, used], weights[used]
    mean, covariance = np.nanmean(table, axis=1), np.diag(np.nanvar(table, axis=1))
    for _ in range(40):
        filled, doubt = conditional(table, mean, covariance, weights)
        mean = np.average(filled, axis=1, weights=weights)
        covariance = np.cov(filled, aweights=weights, bias=True) + doubt / weights.sum()
    tolerance = 1e-4 if kind == "exact" else 1e-2
    assert_allclose(found.mean, mean, atol=tolerance * 100)
    assert_allclose(found.scatter / found.weight, covariance, atol=tolerance * covariance.max())
    assert_allclose(found.weight, weights.sum())
    assert found.count == gaps.pixels == used.sum()
    assert_array_equal(gaps.together.diagonal(), np.isfinite(table).sum(axis=1))


def test_the_fill_error_of_one_date_with_far_larger_gaps_than_the_others():
    rng = np.random.default_rng(0)

    def fields(count, size):
        values = gaussian_filter(rng.normal(size=(count, 256, 256)), (0, size, size))
        return values / values.std()

    whole = 500 + 30 * fields(1, 2) + 10 * fields(6, 4) + rng.normal(0, 0.5, (6, 256, 256))
    hidden = rng.random(whole.shape) < 0.2
    hidden[0] = fields(1, 14)[0] > 0.3
    pixels = np.where(hidden, np.nan, whole)
    found = report(write("s.tif", pixels), "--fill-gaps", "--reconstruct")
    assert_allclose(found["fill_error"], gap_error(filled_file(), pixels, whole), rtol=0.2)
