"""The decorrelation stretch: whiten, rotate back, and fit the result into a byte."""

from __future__ import annotations

import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.model import Model
from rasterpca.core.strips import Array

MIDDLE, DEVIATION = 127.5, 42.5  # three standard deviations either way fill a byte
NEGLIGIBLE = 1e-8  # of the variance of the bands that a component is made of


def stretchable(model: Model) -> Array:
    """A mask of the components whose variance exceeds the rounding error of the stored DNs."""
    encoding = model.statistics.encoding
    steps = np.abs(encoding.scales) if encoding and encoding.is_whole else 0
    rounding = NEGLIGIBLE * model.moments.std**2 + 1.5 * np.square(steps) / 12
    chosen = model.eigenvalues > model.eigenvectors**2 @ (rounding / model.band_divisor**2)
    chosen[0] = model.eigenvalues[0] > 0
    return chosen


def decorrelation(model: Model) -> AffineMap:
    """The map from bands to uncorrelated bands with the same mean and standard deviation.

    Its matrix is V' diag(eigenvalues)^(-1/2) V, with the eigenvectors V as rows. Rotating back
    keeps each output band as close as possible to its input band.
    """
    chosen = stretchable(model)
    axes = model.eigenvectors[chosen]
    with one_blas_thread:
        matrix = axes.T / np.sqrt(model.eigenvalues[chosen]) @ axes / model.band_divisor
    # Bands that share a component that was left out would come out pale. A constant stays grey.
    length = np.linalg.norm(axes, axis=0)
    matrix *= DEVIATION / np.where(length > 0.1, length, 1)[:, None]
    return AffineMap(matrix, model.moments.mean, np.full(len(matrix), MIDDLE))
