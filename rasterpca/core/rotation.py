"""Rotations of the leading components, after which their scores are still uncorrelated."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.eigen import leading_signs
from rasterpca.core.strips import Array
from rasterpca.errors import InputError

if TYPE_CHECKING:
    from rasterpca.core.model import Model

# From a model and a count of components: an orthogonal matrix whose rows mix their whitened
# scores, and whether its search converged.
Rotation = Callable[["Model", int], tuple[Array, bool]]

ROTATED_BY_DEFAULT, MOST_ROTATED = 20, 200
MOST_STEPS, TOLERANCE = 500, 1e-8


def rotated(model: Model, rotation: Rotation) -> Model:
    """The model with its kept components rotated.

    Each new component has the variance that it explains, and they are ordered by that. Its sign
    makes the largest entry of its pattern positive.
    """
    analysis, statistics = model.analysis, model.statistics
    count = ROTATED_BY_DEFAULT
    if analysis.n_components is not None:  # a share would mean another count after the rotation
        count = model.n_components
        analysis = replace(analysis, n_components=count)
    if (count := min(count, int(np.count_nonzero(model.eigenvalues)))) > MOST_ROTATED:
        raise InputError(
            f"At most {MOST_ROTATED} components can be rotated, not {count}. Lower -k."
        )
    values, vectors = model.eigenvalues.copy(), model.eigenvectors.copy()
    if count > 1:
        roots = np.sqrt(values[:count, None])
        with one_blas_thread:
            mixing, has_converged = rotation(model, count)
            loadings = mixing @ (vectors[:count] * roots)
            variances = np.square(loadings).sum(axis=1)
            scale = leading_signs(loadings) * np.sqrt(variances)
            order = np.argsort(-variances, kind="stable")
            vectors[:count] = (scale[:, None] * mixing @ (vectors[:count] / roots))[order]
        values[:count] = variances[order]
        if not has_converged:
            note = (
                "The rotation did not converge, as when several components hold only Gaussian "
                "noise. The inverse is still exact. Try a lower -k."
            )
            statistics = replace(statistics, notes=(*statistics.notes, note))
    return replace(
        model, statistics=statistics, analysis=analysis, eigenvalues=values, eigenvectors=vectors
    )


def iterated(step: Callable[[Array], Array], start: Array) -> tuple[Array, bool]:
    """Repeat `step`, making each result orthogonal. Returns the last, and whether it converged."""
    matrix = nearest_orthogonal(start)
    for _ in range(MOST_STEPS):
        earlier, matrix = matrix, nearest_orthogonal(step(matrix))
        if abs(np.vecdot(earlier, matrix)).min() > 1 - TOLERANCE:
            return matrix, True
    return matrix, False


def nearest_orthogonal(matrix: Array) -> Array:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def varimax(model: Model, count: int) -> tuple[Array, bool]:
    """Kaiser's criterion (1958), with his normalisation: each band loads on few components."""
    loadings = model.eigenvectors[:count] * np.sqrt(model.eigenvalues[:count, None])
    lengths = np.linalg.norm(loadings, axis=0)
    varies = lengths > 1e-9 * lengths.max()
    loadings = loadings[:, varies] / lengths[varies]

    def gradient(mixing: Array) -> Array:
        mixed = mixing @ loadings
        return (mixed * (mixed**2 - np.mean(mixed**2, axis=1, keepdims=True))) @ loadings.T

    def damped(mixing: Array) -> Array:
        """The plain step can swing between two matrices for ever, as with two bands."""
        towards = gradient(mixing)
        return towards + mixing * np.linalg.norm(towards, 2) / 2 + 1e-12 * mixing

    # The identity can be a stationary point, so start a little away from it.
    nudge = 0.01 * np.random.default_rng(0).normal(size=(count, count))
    return iterated(damped, np.eye(count) + nudge)
