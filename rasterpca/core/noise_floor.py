"""How large an eigenvalue noise alone gives. A finite sample spreads its eigenvalues out."""

from __future__ import annotations

from math import inf, sqrt
from typing import TYPE_CHECKING

import numpy as np

from rasterpca.core.strips import Array

if TYPE_CHECKING:
    from rasterpca.core.model import Model

SAFETY = 4  # times the scale on which the largest eigenvalue of noise varies (Tracy and Widom)
FEW_BANDS, PIXELS_PER_BAND = 16, 3
NOISIEST = 16  # with few bands, no band's noise is over this many times a small eigenvalue
# An eigenvalue is only rounding error below these shares of the largest, and of the median.
NEGLIGIBLE, FAR_BELOW = 1e-11, 1e-3


def regression_floor(model: Model) -> Array:
    """Each component's noise floor, if a band's noise is what the others cannot predict of it."""
    bands, pixels = len(model.eigenvalues), model.moments.count
    values = model.eigenvalues
    varies = values > NEGLIGIBLE * values.max()
    if bands >= FEW_BANDS:  # what rounding leaves of a band that is made from others
        varies &= values > FAR_BELOW * np.median(values[: min(bands, pixels - 1)])
    if 2 * varies.sum() <= min(bands, pixels - 1, 2 * FEW_BANDS):  # a few sources, and no noise
        return np.full(bands, NEGLIGIBLE * values.max())
    found, squares = values[varies], model.eigenvectors**2
    if pixels < PIXELS_PER_BAND * bands:
        # Too few to regress on. Most eigenvalues are noise, and the median of theirs is known.
        few, many = sorted((len(found), max(bands, pixels)))
        median = np.median(found) / (1 - few / many / 3)
        return np.full(bands, median * _spread(few, many))
    # One over the diagonal of the covariance's pseudo-inverse.
    noise = 1 / ((1 / found) @ squares[varies]).clip(1 / found.max())
    noise *= squares[varies].sum(axis=0).clip(max=1)  # less for a band that others repeat
    if bands < FEW_BANDS:  # one of them may be alone in showing something, as near infrared is
        noise = noise.clip(max=NOISIEST * np.sort(found)[max(len(found) - 3, 0) // 4])
    floor = squares @ noise * _spread(bands, pixels) / (1 - bands / pixels)
    return np.where(varies, floor, floor.clip(values))


def whitened_floor(model: Model) -> Array:
    """The noise floor of MNF and MAF. It is over 1, as the noise covariance is only an estimate."""
    bands, pixels = len(model.eigenvalues), model.moments.count
    counts = [one.count for one in model.statistics.extra.values()]
    share = min(bands / min(counts, default=inf), 0.999)
    if model.analysis.noise is None:  # from the same pixels: the edge of their autocorrelation
        edge = 1 / (1 - sqrt(share * (2 - share)))
    else:  # from other pixels: Wachter's edge, for the ratio of two covariances
        own = min(bands / pixels, 1)
        edge = ((1 + sqrt(own + share - own * share)) / (1 - share)) ** 2
    edge *= 1 + SAFETY * _fluctuation(bands, min([pixels, *counts])) / (1 - share)
    return np.full(bands, max(edge, _spread(bands, pixels)))


def _spread(bands: int, pixels: int) -> float:
    """The `white_noise_edge`, with a safety margin for chance."""
    return white_noise_edge(bands, pixels) * (1 + SAFETY * _fluctuation(bands, pixels))


def _fluctuation(bands: int, pixels: int) -> float:
    """The relative scale on which the largest eigenvalue of noise varies (Johnstone, 2001)."""
    return (1 / sqrt(pixels) + 1 / sqrt(bands)) ** (1 / 3) / (sqrt(pixels) + sqrt(bands))


def white_noise_edge(bands: int, samples: float) -> float:
    """The largest eigenvalue that unit noise alone would give (Marchenko and Pastur, 1967)."""
    return (1 + sqrt(bands / samples)) ** 2
