"""-k counts no noise, and MNF takes its noise from a dark frame."""

import numpy as np
import pytest
import scipy.linalg
import scipy.signal
from numpy.testing import assert_allclose
from support import refusal, report, smooth, write

import rasterpca


def planted(bands, side, rank, uneven=False):
    rng = np.random.default_rng(bands + rank)
    noise = rng.normal(size=(bands, side, side))
    noise *= rng.uniform(0.5, 1.5, (bands, 1, 1)) if uneven else 1
    return noise + (smooth(bands, side, side, sources=rank) / 20 if rank else 100)


@pytest.mark.parametrize("method", ["pca", "mnf", "maf"])
@pytest.mark.parametrize(
    ("bands", "side", "rank"), [(4, 64, 2), (7, 64, 3), (30, 40, 4), (150, 40, 5)]
)
@pytest.mark.parametrize("uneven", [False, True])
def test_auto_keeps_the_planted_rank(method, bands, side, rank, uneven):
    pca = rasterpca.PCA("auto", method=method).fit(planted(bands, side, rank, uneven))
    assert pca.n_components_ == rank


@pytest.mark.parametrize(("method", "k"), [("pca", "auto"), ("mnf", "auto"), ("mnf", "99%")])
def test_pure_noise_keeps_one(method, k):
    found = report(write("a.tif", planted(80, 30, 0)), "--method", method, "-k", k)
    assert (found["n_components"], found["n_above_noise"]) == (1, 0)


def test_a_saved_model_can_be_cut_at_the_noise():
    path = write("a.tif", planted(30, 40, 4))
    rasterpca.fit(path, "model", plots=False)
    assert report(path, "--model", "model/model.json", "-k", "auto")["n_components"] == 4


def dark_frame(bands, shape=(1, 400)):
    rng = np.random.default_rng(0)
    return np.tensordot(rng.normal(0, 20, (bands, bands)), rng.normal(size=(bands, *shape)), 1)


def generalised(values, dark):
    covariances = (np.cov(one.reshape(len(one), -1)) for one in (values, dark))
    return scipy.linalg.eigvalsh(*covariances)[::-1]


def test_a_dark_frame_of_one_row_is_the_noise():
    values, dark = planted(5, 40, 3), dark_frame(5)
    arguments = write("a.tif", values), "--method", "mnf", "--noise", write("dark.tif", dark)
    assert_allclose(report(*arguments)["eigenvalues"], generalised(values, dark))
    some = report(*arguments, "--bands", "5,2,3")["eigenvalues"]
    assert_allclose(some, generalised(values[[4, 1, 2]], dark[[4, 1, 2]]))
    pca = (
        rasterpca.PCA(method="mnf", noise=dark)
        .partial_fit(values[:, :15])
        .partial_fit(values[:, 15:])
    )
    assert_allclose(pca.explained_variance_, generalised(values, dark))


def test_a_dark_frame_in_dn_takes_the_scale_and_keeps_its_zeros():
    values, dark = (planted(4, 40, 2) * 20).astype("int16"), (dark_frame(4, (20, 20)) / 20).clip(0)
    dark = dark.astype("uint16")
    dark[:, :3] = 0
    path = write("a.tif", values, attributes={"scales": [1e-4] * 4})
    found = report(path, "--method", "mnf", "--noise", write("dark.tif", dark))
    assert_allclose(found["eigenvalues"], generalised(values, dark), rtol=1e-5)


@pytest.mark.parametrize(
    ("dark", "method", "status", "words"),
    [
        (dark_frame(3), "mnf", 1, "has 3 bands"),
        (dark_frame(5, (1, 5)), "mnf", 1, "more pixels than bands"),
        (dark_frame(5), "pca", 2, "does not apply"),
    ],
)
def test_an_unfit_frame_is_refused(dark, method, status, words):
    paths = write("a.tif", planted(5, 20, 2)), write("dark.tif", dark)
    assert words in refusal(paths[0], "--method", method, "--noise", paths[1], status=status)


def without_trend(values):
    return scipy.signal.detrend(values, axis=0)


@pytest.mark.parametrize(
    ("method", "values"),
    [
        ("eof", lambda: without_trend(planted(60, 30, 3))),
        ("pca", lambda: np.concatenate([one := planted(50, 30, 3), one.mean(axis=0)[None]])),
        ("pca", lambda: planted(30, 30, 3).repeat(2, axis=0).astype("float32")),
        ("pca", lambda: planted(12, 60, 3) * np.array([0.1] + [1] * 11)[:, None, None]),
        ("eof", lambda: planted(300, 15, 3)),
        ("pca", lambda: planted(200, 15, 3)),
        ("pca", lambda: smooth(40, 30, 30, sources=3)),
    ],
    ids=["detrended", "a mean band", "copies", "a quiet band", "few pixels", "as few", "no noise"],
)
def test_auto_with_awkward_bands(method, values):
    assert rasterpca.PCA("auto", method=method).fit(values()).n_components_ == 3


def test_a_dead_band_in_the_frame_is_refused():
    dark = dark_frame(5)[:, 0].T * [1, 1, 0, 1, 1]
    with pytest.raises(rasterpca.InputError, match="constant where the input has band 3"):
        rasterpca.PCA(method="mnf", noise=dark).fit(planted(5, 20, 2))
