"""scikit-learn's contract, with scikit-learn's own checks and its PCA as the reference."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import decomposition
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks
from support import correlated

from rasterpca import PCA, ModelError, OptionError

TABLE = correlated(5, 20, 30).reshape(5, -1).T
FRAME = pd.DataFrame(TABLE, np.arange(len(TABLE)) + 7, list("abcde"))


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("pca", [PCA(), PCA(1, standardize=True, scaling="whiten")], ids=repr)
def test_check_estimator(pca):
    results = estimator_checks.check_estimator(pca)
    skipped = {one["check_name"] for one in results if one["status"] != "passed"}
    assert len(results) > 40
    assert skipped <= {"check_array_api_input"}  # which needs a setting of SciPy's


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
def test_checks_of_feature_names(check):
    check("PCA", PCA())


def test_a_table_gives_scikit_learns_answer():
    ours, theirs = PCA(3).fit(TABLE), decomposition.PCA(3).fit(TABLE)
    assert_allclose(ours.components_, theirs.components_, atol=1e-9)
    assert_allclose(ours.transform(TABLE), theirs.transform(TABLE), atol=1e-7)
    scores = theirs.transform(TABLE)
    assert_allclose(ours.inverse_transform(scores), theirs.inverse_transform(scores))
    assert_allclose(ours.reconstruct(TABLE), theirs.inverse_transform(scores))


def test_a_model_of_a_cube_scores_a_table_of_its_pixels():
    cube = TABLE.T.reshape(5, 20, 30)
    pca = PCA(2).fit(cube)
    assert_allclose(pca.transform(TABLE).T.reshape(2, 20, 30), pca.transform(cube), rtol=1e-6)


def test_columns_are_matched_by_name():
    pca = clone(PCA(2).set_output(transform="pandas")).fit(FRAME)
    assert pca.feature_names_in_.tolist() == list("abcde")
    scores = pca.transform(FRAME[list("edcba")])
    assert (scores.columns.tolist(), scores.index[0]) == (["PC1", "PC2"], 7)
    assert_allclose(scores, decomposition.PCA(2).fit_transform(TABLE), atol=1e-7)
    with pytest.raises(ModelError, match="has x where the model has e"):
        pca.transform(FRAME.rename(columns={"e": "x"}))


def test_grid_search_over_a_pipeline():
    third = decomposition.PCA(3).fit_transform(TABLE)[:, 2] > 0
    pipeline = make_pipeline(PCA(scaling="whiten"), LogisticRegression())
    search = GridSearchCV(pipeline, {"pca__n_components": [1, 3]}, error_score="raise")
    assert search.fit(FRAME, third).best_params_ == {"pca__n_components": 3}


def test_parameters_are_checked_by_fit():
    with pytest.raises(OptionError, match=r"^n_components=0 is neither"):
        PCA(0).fit(TABLE)
    with pytest.raises(OptionError, match="no option 'whiten'"):
        PCA().set_params(whiten=True)


def test_scikit_learn_is_not_imported():
    code = "import sys, numpy, rasterpca; rasterpca.PCA().fit_transform(numpy.eye(4))"
    subprocess.run(
        [sys.executable, "-c", f"{code}; assert 'sklearn' not in sys.modules"], check=True
    )
