"""How large an eigenvalue noise alone gives. A finite sample spreads its eigenvalues out."""

from __future__ import annotations

from math import inf, sqrt
from typing import TYPE_CHECKING

import numpy as np

from rasterpca.core.strips import Array

if TYPE_CHECKING:
    from rasterpca.core.model import Model

SAFETY = 4  # times the scale on which the largest eigenvalue of noise varies (Tracy and Widom)
FEW_BANDS = 16
NOISIEST = 16  # times the smallest eigenvalue: four times the standard deviation


def regression_floor(model: Model) -> Array:
    """For each component. A band's noise is what the other bands cannot predict of it."""
    bands, pixels = len(model.eigenvalues), model.moments.count
    used = bands - model.method.has_mean_field
    squares, values = model.eigenvectors**2, model.eigenvalues[:used]
    if pixels <= bands + 1 or not values.any():  # too few pixels to tell
        return np.zeros(bands)
    # One over the diagonal of the inverse covariance matrix.
    noise = 1 / ((1 / values.clip(1e-14 * values.max())) @ squares[:used])
    if bands < FEW_BANDS:  # one of them may be alone in showing something, as near infrared is
        noise = noise.clip(max=NOISIEST * values[values > 0].min())
    return squares @ noise * _spread(bands, pixels) / (1 - bands / pixels)


def whitened_floor(model: Model) -> Array:
    """For components in units of noise, whose covariance is itself an estimate."""
    bands, pixels = len(model.eigenvalues), model.moments.count
    counts = [one.count for one in model.statistics.extra.values()]
    share = min(bands / min(counts, default=inf), 0.9)
    if model.analysis.noise is None:  # from the same pixels: the edge of their autocorrelation
        edge = 1 / (1 - sqrt(share * (2 - share)))
    else:  # from other pixels: Wachter's edge, for the ratio of two covariances
        own = min(bands / pixels, 1)
        edge = ((1 + sqrt(own + share - own * share)) / (1 - share)) ** 2
    edge *= 1 + SAFETY * _fluctuation(bands, min([pixels, *counts])) / (1 - share)
    return np.full(bands, max(edge, _spread(bands, pixels)))


def _spread(bands: int, pixels: int) -> float:
    """The largest eigenvalue of white noise of variance 1 (Marchenko and Pastur), to be safe."""
    return (1 + sqrt(bands / pixels)) ** 2 * (1 + SAFETY * _fluctuation(bands, pixels))


def _fluctuation(bands: int, pixels: int) -> float:
    """Of that eigenvalue, as a share of it (Johnstone, 2001)."""
    return (1 / sqrt(pixels) + 1 / sqrt(bands)) ** (1 / 3) / (sqrt(pixels) + sqrt(bands))
