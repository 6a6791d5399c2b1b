"""The minimum noise fraction, against Spectral Python and SciPy."""

import numpy as np
import pytest
import scipy.linalg
import spectral
import xarray as xr
from affine import Affine
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose
from support import TILES, TRANSFORM, cli, read, refusal, report, smooth, write

import rasterpca


def noisy(bands=5, height=70, width=90, seed=0):
    rng = np.random.default_rng(seed)
    noise = rng.normal(size=(bands, height, width)) * rng.uniform(10, 80, (bands, 1, 1))
    return smooth(bands, height, width, seed=seed) + noise


def expected_eigenvalues(*scenes):
    def covariance(parts):
        table = np.concatenate([part.reshape(len(part), -1) for part in parts], axis=1)
        return np.cov(table[:, np.isfinite(table).all(axis=0)])

    noise = covariance([scene[:, :-1, :-1] - scene[:, 1:, 1:] for scene in scenes]) / 2
    return scipy.linalg.eigvalsh(covariance(scenes), noise)[::-1]


def test_the_sample_matches_spectral_python(sample, small_chunks):
    image = np.concatenate([read(path) for path in sample]).transpose(1, 2, 0).astype(float)
    theirs = spectral.mnf(spectral.calc_stats(image), spectral.noise_from_diffs(image))
    found = report(*sample, "--method", "mnf", "-k", 3, "--reconstruct")
    assert_allclose(found["eigenvalues"], theirs.napc.eigenvalues, rtol=1e-9)
    assert_allclose(found["component_snr"], theirs.napc.eigenvalues - 1, rtol=1e-8)
    scores = theirs.reduce(image, num=3).transpose(2, 0, 1)
    assert_allclose(abs(read("pca_out/pcs.tif")), abs(scores), atol=1e-5)
    rebuilt = theirs.denoise(image, num=3).transpose(2, 0, 1)
    assert_allclose(read("pca_out/reconstructed.tif"), rebuilt, atol=1e-4)
    correlations = np.corrcoef(read("pca_out/pcs.tif").reshape(3, -1), image.reshape(-1, 6).T)
    assert_allclose(found["band_correlations"][:3], correlations[:3, 3:], atol=1e-6)


@given(st.integers(0, 99), st.integers(2, 6), st.integers(1, 20), st.integers(1, 24))
def test_any_chunks_fill_and_units(seed, bands, rows, columns):
    rng = np.random.default_rng(seed)
    pixels = noisy(bands, 20, 24, seed)
    pixels[rng.random(pixels.shape) < 0.02] = np.nan
    scaled = pixels * 10.0 ** rng.integers(-6, 7, (bands, 1, 1))
    cube = xr.DataArray(scaled, dims=("band", "y", "x")).chunk(y=max(rows, 3), x=max(columns, 5))
    pca = rasterpca.PCA(method="mnf").fit(cube)
    assert_allclose(pca.explained_variance_, expected_eigenvalues(pixels), rtol=1e-8)
    back = pca.inverse_transform(pca.transform(scaled, dtype="float64"))
    assert_allclose(back, np.where(np.isnan(scaled).any(axis=0), np.nan, scaled), rtol=1e-9)


def test_unsigned_arrays_do_not_wrap():
    pixels = noisy().astype("uint16")
    found = rasterpca.PCA(method="mnf").fit(pixels).explained_variance_
    assert_allclose(found, expected_eigenvalues(pixels.astype(float)))


def test_pairs_outside_the_fit_mask_are_skipped(small_chunks):
    pixels = noisy()
    keep = np.random.default_rng(1).random(pixels.shape[1:]) < 0.8
    write("keep.tif", keep.astype("uint8"), **TILES)
    found = report(write("s.tif", pixels, **TILES), "--method", "mnf", "--fit-mask", "keep.tif")
    assert_allclose(found["eigenvalues"], expected_eigenvalues(np.where(keep, pixels, np.nan)))


def test_scenes_pool_and_a_saved_model_goes_on():
    first, second = noisy(), noisy(height=40, seed=1)
    scenes = ["--scene", write("a.tif", first), "--scene", write("b.tif", second)]
    expected = expected_eigenvalues(first, second)
    assert_allclose(report(*scenes, "--method", "mnf", command="fit")["eigenvalues"], expected)
    rasterpca.PCA(method="mnf").fit(first).save("first.json")
    assert_allclose(
        rasterpca.load_model("first.json").partial_fit(second).explained_variance_, expected
    )


def test_a_saved_model_applies_and_inverts():
    pixels = noisy()
    report(write("s.tif", pixels), "--method", "mnf", "-o", "model", command="fit")
    assert report("s.tif", "--model", "model/model.json")["method"] == "mnf"
    cli("inverse", "pca_out/pcs.tif", "--model", "model/model.json", "-o", "back")
    assert_allclose(read("back/reconstructed.tif"), pixels, rtol=1e-6)
    line = refusal("s.tif", "--model", "model/model.json", "--method", "pca", status=2)
    assert "mnf" in line


def test_k_is_a_share_of_the_signal():
    pixels = noisy(8)
    signal = (expected_eigenvalues(pixels) - 1).clip(0)
    write("s.tif", pixels)
    for share in (0.5, 0.9, 0.99):
        found = report("s.tif", "--method", "mnf", "-k", share, command="denoise")
        assert found["n_components"] == 1 + (signal.cumsum() < share * signal.sum()).sum()
    assert_allclose(found["explained_variance_ratio"], signal / signal.sum(), atol=1e-12)
    assert "of the signal" in cli("run", "s.tif", "--method", "mnf", "-o", "shown").stdout


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("weights", "named"),
    [([0, 0, 0], "s_4:"), ([0, 1, 0], "s_2, s_4:"), ([0.3, 0, 0.7], "s_1, s_3, s_4:")],
)
def test_a_singular_noise_covariance_gives_a_result_and_a_note(weights, named, dtype):
    pixels = noisy(3).astype(dtype)
    stack = np.concatenate([pixels, np.tensordot([weights], pixels, 1) + 5], dtype=dtype)
    found = report(write("s.tif", stack), "--method", "mnf", "--reconstruct")
    assert_allclose(found["eigenvalues"], [*expected_eigenvalues(pixels.astype(float)), 0], 1e-5)
    assert any(note.startswith(named) for note in found["notes"])
    assert_allclose(read("pca_out/reconstructed.tif"), stack, rtol=1e-6)


def test_a_band_with_no_noise_comes_first():
    stack = np.concatenate([noisy(3), np.indices((70, 90))[:1]])
    found = report(write("s.tif", stack, nodata=-1), "--method", "mnf", "-k", 1, "--reconstruct")
    assert any(note.startswith("s_4: no noise") for note in found["notes"])
    assert_allclose(read("pca_out/reconstructed.tif")[3], stack[3], atol=1e-6)


def test_upsampled_noise_is_not_taken_for_signal():
    rng = np.random.default_rng(0)
    fine = write("fine.tif", rng.normal(size=(2, 200, 200)))
    coarse = write("coarse.tif", rng.normal(size=(100, 100)), transform=TRANSFORM @ Affine.scale(2))
    assert_allclose(report(fine, coarse, "--method", "mnf")["eigenvalues"], 1, atol=0.15)


def test_one_row_is_refused():
    assert "neighbours" in refusal(write("row.tif", noisy(3)[:, :1]), "--method", "mnf")
