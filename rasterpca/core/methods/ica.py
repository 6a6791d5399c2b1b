"""Independent component analysis, by FastICA (Hyvärinen, 1999).

The kept principal components are whitened, and rotated until they are as far from Gaussian as
they can be. That separates sources which PCA mixes, such as haze from the ground.
"""

from dataclasses import replace

import numpy as np

from rasterpca.core.methods import method_named
from rasterpca.core.model import Model
from rasterpca.core.rotation import iterated
from rasterpca.core.sampling import thinned
from rasterpca.core.strips import Array

MOST_VALUES, LEAST_PIXELS = 600_000, 20_000


def _unmixing(model: Model, count: int) -> tuple[Array, bool]:
    """The symmetric algorithm with the log cosh contrast, from a start with a fixed seed."""
    assert model.statistics.sample
    whole = model.statistics.sample
    sample = whole[thinned(np.arange(len(whole)), max(MOST_VALUES // count, LEAST_PIXELS))]
    values = model.filler.fill(sample.values) if model.analysis.fill_gaps else sample.values
    whitened = replace(model, analysis=replace(model.analysis, scaling="whiten"))
    scores = whitened.projection(count).apply(values, "float32")
    weights = (sample.weights / sample.weights.sum(dtype=float)).astype(np.float32)
    weighted = scores * weights
    covariance = (weighted @ scores.T).astype(float)

    def step(mixing: Array) -> Array:
        slopes = np.tanh(mixing.astype(np.float32) @ scores)
        curvatures = 1 - np.square(slopes) @ weights
        # The scores are white over all pixels, and only nearly so in the sample.
        return slopes @ weighted.T - curvatures[:, None] * mixing @ covariance

    return iterated(step, np.random.default_rng(0).normal(size=(count, count)))


METHOD = replace(
    method_named("pca"),
    rotation=_unmixing,
    needs_sample=True,
    is_orthonormal=False,
    title="Independent components",
    matrix="with the kept principal components unmixed by FastICA",
    notes=lambda _: [],
)
