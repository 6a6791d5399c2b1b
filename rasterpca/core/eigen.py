"""Eigendecomposition with a fixed order and sign."""

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.strips import Array

SIGN_TOLERANCE = 1e-9


def principal_axes(matrix: Array) -> tuple[Array, Array]:
    """Falling eigenvalues of a covariance matrix, and its eigenvectors as rows.

    Eigenvalues that are only rounding error become exactly 0, so that whitening cannot blow
    them up.
    """
    with one_blas_thread:
        values, columns = np.linalg.eigh(matrix)
    values, vectors = values[::-1], columns.T[::-1]
    rounding = 8 * len(values) * np.finfo(float).eps * values[0]
    return np.where(values > rounding, values, 0.0), with_fixed_signs(vectors)


def with_fixed_signs(vectors: Array) -> Array:
    """Make each row's largest entry positive; among near ties, the first.

    Without the tolerance, the order of summation would decide the sign of (1, -1) / sqrt(2).
    """
    size = np.abs(vectors)
    leading = (size >= size.max(axis=1, keepdims=True) * (1 - SIGN_TOLERANCE)).argmax(axis=1)
    signs = np.sign(vectors[np.arange(len(vectors)), leading])
    return np.ascontiguousarray(vectors * signs[:, None] + 0.0)  # adding 0 turns -0 into 0
