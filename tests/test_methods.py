"""What every method can do, MAF against Orfeo ToolBox, ICA against scikit-learn, and varimax."""

from pathlib import Path
from typing import get_args

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.decomposition import FastICA
from support import TILES, Expected, read, refusal, report, smooth, write

import rasterpca
from rasterpca.options import MethodName

# Orfeo ToolBox 8.1 on the sample, by row and column: otbcli_DimensionalityReduction -method maf
ORFEO = {
    (20, 30): [0.5715, -0.6962, -0.5014, 0.8111, -1.6358, 3.005],
    (150, 200): [0.3568, -0.6132, -0.0711, -0.2744, 0.4639, -0.1646],
    (300, 100): [0.2178, -0.3635, 0.3579, 0.6967, -0.163, 0.4752],
    (250, 320): [-2.2158, -0.164, -0.0844, 0.1031, 0.1215, 0.2781],
}


def noisy(seed=0):
    return smooth(4, 70, 90, seed=seed) + np.random.default_rng(seed).normal(0, 40, (4, 70, 90))


def test_maf_of_the_sample_is_orfeos(sample):
    report(*sample, "--method", "maf", "--scaling", "whiten")
    theirs = np.array(list(ORFEO.values()))
    ours = read("pca_out/pcs.tif")[:, *np.transpose(list(ORFEO))].T
    # Orfeo leaves the last row and column out of its differences.
    assert_allclose(ours * np.sign((ours * theirs).sum(axis=0)), theirs, atol=0.01)


def test_maf_with_fill_in_any_chunks(small_chunks):
    pixels = noisy()
    pixels[:, 20:30, 40:70] = np.nan

    def covariance(values):
        return np.cov(values[:, np.isfinite(values).all(axis=0)])

    noise = sum(covariance(np.diff(pixels, axis=axis)) for axis in (1, 2)) / 4
    found = report(write("a.tif", pixels, **TILES), "--method", "maf")
    assert_allclose(found["eigenvalues"], scipy.linalg.eigvalsh(covariance(pixels), noise)[::-1])
    first = read("pca_out/pcs.tif")[0, :20]
    neighbours = np.corrcoef(first[:, 1:].ravel(), first[:, :-1].ravel())[0, 1]
    assert found["autocorrelation"][0] == pytest.approx(neighbours, abs=0.02)


SETTINGS = [
    *({"method": method} for method in get_args(MethodName)),
    {"rotate": "varimax"},
    {"method": "eof", "rotate": "varimax"},
    {"robust": True},
    {"weights": "area", "method": "mnf"},
    {"weights": "weights.tif"},
]


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 1, "threads_per_worker": 2, "dashboard_address": None}
    with (
        distributed.LocalCluster(host="127.0.0.1", **options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.mark.parametrize("settings", SETTINGS, ids=lambda one: " ".join(map(str, one.values())))
def test_a_model_is_saved_applied_inverted_and_fitted_on_a_cluster(settings, client, small_chunks):
    first, second = write("a.tif", noisy(), **TILES), write("b.tif", noisy(1))
    write("weights.tif", np.random.default_rng(0).random((70, 90)))
    fitted = rasterpca.run(first, "model", plots=False, **settings)
    remote = rasterpca.run(first, "remote", plots=False, scheduler=client, **settings)
    assert remote.report["model_id"] == fitted.report["model_id"]
    assert_array_equal(read("remote/pcs.tif"), read("model/pcs.tif"))
    loaded = rasterpca.load_model("model/model.json")
    assert loaded.get_params() == fitted.pca.get_params()
    assert_array_equal(loaded.transform(rasterpca.open_bands(first)), read("model/pcs.tif"))

    rasterpca.run(second, "out", model="model/model.json")
    back = rasterpca.inverse("out/pcs.tif", "back", model="model/model.json")
    assert_allclose(read(back.files[0]), noisy(1), rtol=1e-6)

    both = rasterpca.fit(output="both", scenes=[first, second], plots=False, **settings)
    if settings.get("robust") or settings.get("method") == "ica":
        with pytest.raises(rasterpca.ModelError, match="cannot be continued"):
            loaded.partial_fit(rasterpca.open_bands(second))
    else:
        loaded.partial_fit(rasterpca.open_bands(second))
        assert_allclose(loaded.explained_variance_, both.report["eigenvalues"])


@pytest.mark.parametrize("detect", ["change", "anomalies"])
def test_detection_on_a_cluster(detect, client, small_chunks):
    paths = [
        write("a.tif", noisy(), **TILES),
        write("b.tif", noisy() + noisy(1).clip(5400), **TILES),
    ]
    call, inputs = getattr(rasterpca, detect), paths if detect == "change" else [paths]
    here, there = call(*inputs, "here"), call(*inputs, "there", scheduler=client)
    assert_array_equal(read(there.files[0]), read(here.files[0]))
    (one,), (other,) = (Path(folder).glob("*.geojson") for folder in ("here", "there"))
    assert one.read_text() == other.read_text()


def mixed(sources, mixing):
    noise = np.random.default_rng(1).normal(0, 0.01, (len(mixing), *sources.shape[1:]))
    return 100 + np.tensordot(mixing, sources, 1) + noise


def correlations(first, second):
    both = np.concatenate([first, second]).reshape(len(first) + len(second), -1)
    return np.corrcoef(both)[: len(first), len(first) :]


@pytest.mark.parametrize("gaps", [0, 0.05])
def test_ica_is_scikit_learns(gaps):
    rng, shape = np.random.default_rng(0), (90, 100)
    sources = np.stack(
        [rng.laplace(size=shape), rng.uniform(-2, 2, shape), rng.exponential(size=shape)]
    )
    values = mixed(sources, rng.uniform(0.2, 1, (8, 3)))
    theirs = FastICA(3, random_state=0, tol=1e-8).fit_transform(values.reshape(8, -1).T).T
    holed = np.where(rng.random(values.shape) < gaps, np.nan, values)
    ica = rasterpca.PCA(3, method="ica", fill_gaps=bool(gaps)).fit(holed)
    scores = ica.transform(values)
    assert abs(correlations(theirs.reshape(scores.shape), scores)).max(axis=1).min() > 0.9999
    assert abs(correlations(sources, scores)).max(axis=1).min() > 0.99
    assert_allclose(ica.explained_variance_, scores.var(axis=(1, 2), ddof=1), rtol=1e-3)
    assert (np.diff(ica.explained_variance_) < 0).all()
    spectra = np.cov(scores.reshape(3, -1), values.reshape(8, -1))[:3, 3:]
    assert (spectra.max(axis=1) == abs(spectra).max(axis=1)).all()


def test_varimax_finds_groups_of_bands():
    sources = np.random.default_rng(0).normal(size=(3, 90, 100))
    values = mixed(sources, np.repeat(np.eye(3), 3, axis=0) * [1, 1.01, 1.02])
    found = report(write("a.tif", values), "-k", "99%", "--rotate", "varimax")
    scores = read("pca_out/pcs.tif")
    assert correlations(sources, scores).max(axis=1).min() > 0.999
    assert_allclose(correlations(scores, scores), np.eye(3), atol=1e-5)
    assert sum(found["eigenvalues"][:3]) == pytest.approx(Expected(values).eigenvalues[:3].sum())


@pytest.mark.parametrize("seed", range(5))
def test_no_other_rotation_has_a_higher_varimax_criterion(seed):
    def criterion(loadings):
        return np.square(loadings / np.linalg.norm(loadings, axis=0)).var(axis=1).sum()

    values = smooth(2 + 2 * seed, 30, 30, seed=seed)
    model = rasterpca.PCA(2, rotate="varimax").fit(values).model
    loadings = model.patterns[:2] * np.sqrt(model.eigenvalues[:2, None])
    turns = (
        [[np.cos(a), np.sin(a)], [-np.sin(a), np.cos(a)]] for a in np.linspace(0, np.pi / 2, 90)
    )
    assert criterion(loadings) > max(criterion(turn @ loadings) for turn in turns) - 1e-6


def test_only_orthonormal_components_rotate():
    path = write("a.tif", noisy())
    assert "does not apply" in refusal(path, "--method", "mnf", "--rotate", "varimax", status=2)
