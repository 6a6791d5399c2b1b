"""Eigendecomposition with a fixed order and sign."""

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array

SIGN_TOLERANCE = 1e-9
SINGULAR = 1e-10  # of a band's variance: above what float32 pixels lose by rounding
LARGEST_SNR = 1e12


def principal_axes(matrix: Array) -> tuple[Array, Array]:
    """The eigenvalues of a covariance matrix, largest first, and its eigenvectors as rows.

    Eigenvalues that are only rounding error become exactly 0, so that whitening cannot blow them
    up.
    """
    with one_blas_thread:
        values, columns = np.linalg.eigh(matrix)
    values, vectors = values[::-1], columns.T[::-1]
    rounding = 8 * len(values) * np.finfo(float).eps * values[0]
    return np.where(values > rounding, values, 0.0), with_fixed_signs(vectors)


def correlation_of(moments: Moments) -> tuple[Array, Array]:
    """The correlation matrix, and each band's divisor: its standard deviation, or 1 if constant."""
    divisor = np.where(moments.std > 0, moments.std, 1)
    return moments.covariance / np.outer(divisor, divisor), divisor


def noise_axes(bands: Moments, noise: Array) -> tuple[Array, Array]:
    """Solve the generalised eigenproblem C v = l N v, with v' N v = 1.

    C and N are the covariances of the `bands` and the `noise`. Returns the eigenvalues l, largest
    first, and the vectors as rows. We whiten C, as N can be singular where C is not. Directions in
    which the bands do not vary come last, with l = 0, so that the matrix of vectors always has an
    inverse.
    """
    correlation, unit = correlation_of(bands)
    variances, axes = principal_axes(correlation)
    del correlation
    axes /= unit
    # A view, changed in place: with 2,048 bands each copy is 32 MiB.
    whitening = axes[: np.count_nonzero(variances > SINGULAR)]
    whitening /= np.sqrt(variances[: len(whitening), None])
    with one_blas_thread:
        noise_shares, columns = np.linalg.eigh(whitening @ noise @ whitening.T)
        values = 1 / noise_shares.clip(1 / LARGEST_SNR)
        whitening[...] = columns.T @ whitening * np.sqrt(values)[:, None]
    return np.pad(values, (0, len(axes) - len(values))), with_fixed_signs(axes)


def with_fixed_signs(vectors: Array) -> Array:
    """Make each row's largest entry positive."""
    signed = vectors * leading_signs(vectors)[:, None]
    return np.ascontiguousarray(signed + 0.0)  # adding 0 turns -0 into 0


def leading_signs(vectors: Array) -> Array:
    """The sign of each row's largest entry; among near ties, of the first.

    Without the tolerance, the order of summation would decide the sign of (1, -1) / sqrt(2).
    """
    size = np.abs(vectors)
    leading = (size >= size.max(axis=1, keepdims=True) * (1 - SIGN_TOLERANCE)).argmax(axis=1)
    return np.sign(vectors[np.arange(len(vectors)), leading])
