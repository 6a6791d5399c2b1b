"""What release 0.1.0 wrote for a window of the sample: one model of each kind, and its scores."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rasterio.windows import Window
from support import SAMPLE, opened, read

import rasterpca

STORED = Path(__file__).parent / "stored"


@pytest.fixture
def pixels():
    bands = []
    for number in (2, 3, 4):
        with opened(SAMPLE / f"b{number}.tif") as dataset:
            bands.append(dataset.read(1, window=Window(42, 195, 12, 8)))
    return np.array(bands)


@pytest.mark.parametrize("kind", ["mnf", "gaps", "dropped", "denoise"])
def test_a_stored_model_is_saved_again_whole(kind):
    path = STORED / f"model-v1-{kind}.json"
    rasterpca.load_model(path).save("again.json")
    stored, again = json.loads(path.read_text()), json.loads(Path("again.json").read_text())
    assert {key: again[key] for key in stored} == stored


@pytest.mark.parametrize("kind", ["mnf", "gaps", "dropped"])
def test_stored_scores_are_the_models_and_give_the_bands_back(kind, pixels):
    model, scores = STORED / f"model-v1-{kind}.json", STORED / f"pcs-v1-{kind}.tif"
    rows = np.s_[:, 2:]  # the first two had gaps
    assert_allclose(rasterpca.load_model(model).transform(pixels)[rows], read(scores)[rows], 1e-5)
    back = read(rasterpca.inverse(scores, model=model, dtype="input").files[0])
    assert (back[[0, 2, 3] if kind == "dropped" else ...][rows] == pixels[rows]).all()


def test_a_stored_denoisers_model_inverts_and_cannot_be_continued(pixels):
    pca = rasterpca.load_model(STORED / "model-v1-denoise.json")
    assert_allclose(pca.reconstruct(pixels, k=3), pixels, rtol=1e-6)
    with pytest.raises(rasterpca.ModelError, match="written by denoise"):
        pca.partial_fit(pixels)
