"""What every method can do, and MAF against Orfeo ToolBox and SciPy."""

from typing import get_args

import numpy as np
import pytest
import scipy.linalg
from numpy.testing import assert_allclose
from support import TILES, read, report, smooth, write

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


@pytest.mark.parametrize("method", get_args(MethodName))
def test_a_model_is_saved_continued_applied_and_inverted(method):
    first, second = write("a.tif", noisy()), write("b.tif", noisy(1))
    both = report("--scene", first, "--scene", second, "--method", method, command="fit")
    rasterpca.fit(first, "model", method=method)
    pooled = rasterpca.load_model("model/model.json").partial_fit(rasterpca.open_bands(second))
    assert_allclose(pooled.explained_variance_, both["eigenvalues"])
    rasterpca.run(second, "out", model="model/model.json")
    back = rasterpca.inverse("out/pcs.tif", "back", model="model/model.json")
    assert_allclose(read(back.files[0]), noisy(1), rtol=1e-6)
