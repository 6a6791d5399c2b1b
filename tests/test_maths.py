"""The core against published numbers, plain NumPy and scikit-learn."""

import numpy as np
import pytest
import sklearn.decomposition
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from support import Expected, correlated, with_nan

from rasterpca import PCA, InputError, OptionError
from rasterpca.core.moments import Moments

# Lindsay Smith, "A tutorial on Principal Components Analysis" (2002).
SMITH = np.array(
    [
        [[2.5, 0.5, 2.2, 1.9, 3.1, 2.3, 2.0, 1.0, 1.5, 1.1]],
        [[2.4, 0.7, 2.9, 2.2, 3.0, 2.7, 1.6, 1.1, 1.6, 0.9]],
    ]
)
SMITH_EIGENVALUES = np.array([1.2840277, 0.0490834])
SMITH_SCORES = np.array([[0.8279703, 0.1751154], [-1.7775803, -0.1428572], [0.9921977, -0.3843749]])

seeds = st.integers(0, 2**32 - 1)
scalings = st.sampled_from(["none", "whiten", "sqrt"])


def test_published_values():
    pca = PCA().fit(SMITH)
    covariance = [[0.6165555, 0.6154444], [0.6154444, 0.7165556]]
    assert_allclose(pca.model.moments.covariance, covariance, atol=1e-7)
    assert_allclose(pca.explained_variance_, SMITH_EIGENVALUES, atol=1e-7)
    assert_allclose(pca.explained_variance_ratio_[0], 0.963181, atol=1e-6)
    assert_allclose(pca.components_, [[0.6778734, 0.7351787], [0.7351787, -0.6778734]], atol=1e-7)


@pytest.mark.parametrize(("scaling", "power"), [("none", 0), ("sqrt", 0.5), ("whiten", -0.5)])
def test_published_scores(scaling, power):
    scores = PCA(scaling=scaling).fit_transform(SMITH)
    assert scores.dtype == "float32"
    assert_allclose(scores[:, 0, :3].T, SMITH_SCORES * SMITH_EIGENVALUES**power, atol=2e-6)


@given(seeds)
def test_standardised_pair_has_one_sign_in_any_pixel_order(seed):
    pca = PCA(standardize=True).fit(np.random.default_rng(seed).permutation(SMITH, axis=2))
    assert_allclose(pca.explained_variance_, [1.925929, 0.074071], atol=1e-6)
    assert_allclose(pca.components_, np.array([[1, 1], [1, -1]]) / np.sqrt(2))


@given(seeds, st.integers(2, 40), st.floats(0, 0.5), st.sampled_from("CF"))
def test_moments_of_any_split_equal_numpy(seed, bands, missing, order):
    rng = np.random.default_rng(seed)
    pixels = correlated(bands, 1, 6000, seed)[:, 0]
    pixels = np.asarray(with_nan(pixels, rng.random(pixels.shape) < missing / bands), order=order)
    merged = Moments.empty(bands)
    for part in np.split(pixels, np.sort(rng.integers(0, 6000, 3)), axis=1):
        merged = merged.merge(Moments.of(part))
    valid = pixels[:, np.isfinite(pixels).all(axis=0)]
    assert merged.count == valid.shape[1]
    assert_allclose(merged.mean, valid.mean(axis=1), rtol=1e-12)
    assert_allclose(merged.covariance, np.cov(valid), atol=1e-7)


@given(seeds, st.integers(2, 12), st.booleans(), scalings)
def test_all_components_give_the_input_back(seed, bands, standardize, scaling):
    pixels = correlated(bands, 9, 11, seed)
    pca = PCA(standardize=standardize, scaling=scaling).fit(pixels)
    assert_allclose(pca.reconstruct(pixels), pixels, rtol=1e-12)
    assert_allclose(pca.inverse_transform(pca.transform(pixels)), pixels, rtol=1e-6)


@given(seeds, st.integers(1, 5), st.booleans())
def test_top_k_and_its_error_equal_numpy(seed, k, standardize):
    pixels = correlated(6, 10, 12, seed)
    pca, rebuilt = (
        PCA(k, standardize=standardize).fit(pixels),
        Expected(pixels, standardize).rebuilt(k),
    )
    assert_allclose(pca.reconstruct(pixels), rebuilt, rtol=1e-9)
    error = np.sqrt(((rebuilt - pixels) ** 2).mean(axis=(1, 2)))
    assert_allclose(pca.model.reconstruction_error(k, pca.model.moments), error, rtol=1e-7)


@pytest.mark.parametrize("components", [3, 0.9, 0.99])
@pytest.mark.parametrize("whiten", [False, True])
def test_equals_scikit_learn(components, whiten):
    pixels = correlated(8, 30, 40)
    theirs = sklearn.decomposition.PCA(components, whiten=whiten, svd_solver="full")
    scores = theirs.fit_transform(pixels.reshape(8, -1).T)
    ours = PCA(components, scaling="whiten" if whiten else "none").fit(pixels)
    for name in ("components_", "explained_variance_", "explained_variance_ratio_", "mean_"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), atol=1e-8)
    assert (ours.n_components_, ours.n_samples_) == (theirs.n_components_, theirs.n_samples_)
    assert_allclose(ours.transform(pixels).reshape(-1, 1200).T, scores, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("standardize", [False, True])
def test_band_correlations_are_those_of_the_scores(standardize):
    pixels = correlated(4, 20, 20)
    scores = Expected(pixels, standardize).scores
    expected = np.corrcoef(scores.reshape(4, -1), pixels.reshape(4, -1))[:4, 4:]
    assert_allclose(PCA(standardize=standardize).fit(pixels).model.band_correlations, expected)


@given(seeds, st.booleans(), scalings)
def test_constant_and_copied_bands_give_zero_eigenvalues(seed, standardize, scaling):
    real = correlated(2, 15, 15, seed) / 7
    pixels = np.stack([*real, real[0], np.full((15, 15), 0.1), real[0] - real[1]])
    pca = PCA(standardize=standardize, scaling=scaling).fit(pixels)
    assert_array_equal(pca.explained_variance_[2:], 0)
    assert_allclose(pca.transform(pixels)[2:], 0, atol=1e-9)
    assert np.isfinite(pca.model.band_correlations).all()
    assert_allclose(pca.reconstruct(pixels), pixels, atol=1e-9)
    assert pca.model.count("100%") == 2


def test_a_share_that_is_just_reached_keeps_no_more():
    pixels = np.array([[[3, -3, 0, 0]], [[0, 0, 1, -1]]])  # variances 9 to 1
    assert [PCA(k).fit(pixels).n_components_ for k in (0.9, "90%", "90.1%", "2")] == [1, 1, 2, 2]


@pytest.mark.parametrize("k", [1.0, "1.0", 0, -1, 2.5, "101%", "0%", "three", True, float("nan")])
def test_meaningless_k_is_refused(k):
    with pytest.raises(OptionError, match="n_components"):
        PCA(k).fit(correlated(3, 9, 9))


def test_a_band_far_smaller_than_the_others_is_rebuilt_under_whitening():
    pixels = correlated(3, 20, 20) * np.array([1e4, 1, 1e-6])[:, None, None]
    pca = PCA(standardize=False, scaling="whiten").fit(pixels)
    assert_allclose(pca.reconstruct(pixels), pixels, rtol=1e-6)


def test_values_that_overflow_are_refused():
    pixels = correlated(2, 4, 4)
    pixels[1, 0, 0] = 1e300
    with pytest.raises(InputError, match="Band 2 holds values too large"):
        PCA().fit(pixels)


@given(st.integers(0, 99), st.integers(1, 39))
def test_weighted_moments_merge_to_numpys(seed, cut):
    rng = np.random.default_rng(seed)
    pixels, weights = rng.normal(1e6, 3, (3, 40)), rng.uniform(0.1, 9, 40)
    pixels[1, 5], weights[9] = np.nan, 0
    parts = (Moments.of(pixels[:, part], weights[part]) for part in np.s_[:cut, cut:])
    found, used = Moments.merge(*parts), ~np.isin(np.arange(40), (5, 9))
    assert (found.count, found.weight) == (38, pytest.approx(weights[used].sum()))
    assert_allclose(found.mean, np.average(pixels[:, used], 1, weights[used]), rtol=1e-14)
    biased = np.cov(pixels[:, used], aweights=weights[used], ddof=0)
    assert_allclose(found.covariance, biased * 38 / 37, atol=1e-7)
