"""The colour of noise: how it is spread over spatial frequencies, and shared between bands."""

from __future__ import annotations

import numpy as np

from rasterpca.core.denoise.cosines import frequencies
from rasterpca.core.denoise.shrinkage import SIDE
from rasterpca.core.denoise.variance import (
    MANY_BANDS,
    USUAL_FALL,
    band_noise,
    mean_products,
    only,
    unpredicted,
)
from rasterpca.core.eigen import principal_axes
from rasterpca.core.strips import Array

RINGS = np.digitize(np.hypot(*frequencies(SIDE)), [0.5, 1.5, 3.1, 5.1, 7.1])  # 0 is the mean
LEAST_PATCHES = 12
# Ground's power falls fastest at the lowest frequencies. Smoothed noise is level there, and falls
# ever faster. These are limits on ratios of power between rings.
LEVEL, FALLEN, STEEPER = 1.9, 0.55, 0.8
EVEN = 3.5  # noise is in all patches alike: the most between their lowest and highest decile
LEAST_POWER = 0.01

REACH = 3  # bands further apart than this share no noise
LEAST_CORRELATION, LEAST_SAMPLES = 0.25, 200
OWN_SHARE = 0.1  # of each band's noise is taken to be its own, whatever was measured
TEXTURE_FACTORS, MOST_COMPARED = 8, 256


def noise_spectrum(patches: Array) -> Array | None:
    """The noise's relative power at each frequency of (band, patch, frequency), if it is smoothed.

    It is that of the mix of bands with the least ground in it, in the flattest patches.
    """
    patches = only(patches, np.isfinite(patches[..., 1]).all(axis=0))
    energy = np.square(patches[..., 1:]).sum(axis=2)
    if patches.shape[2] != SIDE**2 or patches.shape[1] < LEAST_PATCHES:
        return None
    typical = np.median(energy, axis=1)
    if not typical.any():
        return None
    patches = only(patches, typical > 0, 0) / np.sqrt(typical[typical > 0, None, None])
    roughness = np.square(patches[..., 1:].sum(axis=0)).sum(axis=1)
    flattest = patches[:, np.argsort(roughness)[: max(len(roughness) // 4, 2 * LEAST_PATCHES)]]
    if len(flattest) >= MANY_BANDS:
        power = np.median([*map(_power, unpredicted(flattest, np.flatnonzero(RINGS)))], axis=0)
    else:
        # The mix is chosen on one half of the patches and measured on the other, or it would fit.
        halves = flattest[:, ::2], flattest[:, 1::2]
        mixes = [np.tensordot(_quietest_mix(a), b, 1) for a, b in (halves, halves[::-1])]
        low, high = np.quantile(np.square(np.vstack(mixes)[:, 1:]).sum(axis=1), [0.1, 0.9])
        if high > EVEN * low:
            return None
        power = _power(mixes[0]) + _power(mixes[1])
    power = power.reshape(SIDE, SIDE)
    power[0, 0] = power[0, 1] * power[1, 0] / power[1, 1]  # a patch's mean is mostly ground
    lowest, low, middle, high = (power.ravel()[ring == RINGS].mean() for ring in (1, 2, 3, 4))
    if lowest < LEVEL * low and high < FALLEN * low and high * lowest < STEEPER * middle * low:
        return (power.ravel() / power.mean()).clip(LEAST_POWER)
    return None


def _quietest_mix(patches: Array) -> Array:
    """The weights of the bands that leave the least at the lowest frequencies, for the middle."""
    low, middle = (
        patches[..., np.isin(RINGS, rings)].reshape(len(patches), -1) for rings in ([1], [2, 3])
    )
    variances, axes = principal_axes(middle @ middle.T)
    varies = variances >= 1e-9 * variances[0]
    whitening = axes[varies] / np.sqrt(variances[varies, None].clip(1e-30))
    white = whitening @ low
    return principal_axes(white @ white.T)[1][-1] @ whitening


def _power(patches: Array) -> Array:
    """The mean spectrum of (patch, frequency), in which no patch counts for much."""
    squares = np.square(patches[:, 1:])
    sums = squares.sum(axis=1, keepdims=True)
    power = (squares / sums.clip(max(2 * np.median(sums), 1e-30))).mean(axis=0)
    return np.append(0, power / power.sum().clip(1e-30)).clip(1e-12)


def shared_noise(high: Array, middle: Array, variance: Array) -> tuple[Array, Array] | None:
    """Each band's noise variance and the bands' correlation, if neighbouring bands share noise.

    `variance` is what each band was found to have alone. Texture is shared too, but by far bands
    as well, and it is stronger at the `middle` frequencies than at the `high`.
    """
    bands = len(high)
    if bands >= MANY_BANDS:
        variance, _ = band_noise(high, middle, REACH + 1)
    if bands <= REACH or high.shape[1] < LEAST_SAMPLES or not variance.all():
        return None
    some = slice(max(bands - MOST_COMPARED, 0) // 2, (bands + MOST_COMPARED) // 2)
    unit = np.sqrt(variance[some])[:, None]
    white = _white_part(high[some] / unit, middle[some] / unit)
    if bands < MANY_BANDS:
        variance = variance * white.diagonal().clip(1)
    white /= np.sqrt(np.outer(white.diagonal(), white.diagonal()).clip(1e-30))
    by_lag = np.array([np.median(white.diagonal(lag)) for lag in range(min(bands, 2 * REACH))])
    far = by_lag[REACH:].min()
    if abs(far) > LEAST_CORRELATION or np.quantile(white.diagonal(1), 0.2) < LEAST_CORRELATION / 2:
        return None
    by_lag = ((by_lag[: REACH + 1] - far) / (1 - far)).clip(0)
    if by_lag[1] < max(LEAST_CORRELATION, by_lag[2], 3 * by_lag[REACH]):
        return None
    variances, axes = principal_axes(np.append(by_lag, 0)[_lags(bands).clip(max=REACH + 1)])
    return variance, axes.T * (OWN_SHARE + (1 - OWN_SHARE) * variances) @ axes


def _white_part(high: Array, middle: Array) -> Array:
    """The covariance at the `high` frequencies, less the texture that far-apart bands share."""
    found = mean_products(high)
    if len(found) >= MANY_BANDS:
        variances, axes = principal_axes(found)
        axes = axes[variances > 2 * REACH + 1][:TEXTURE_FACTORS]  # noise alone gives less
        return found - axes.T @ (axes @ found)
    texture = mean_products(middle) - found
    weights = (_lags(len(found)) >= REACH) / np.outer(found.diagonal(), found.diagonal())
    fall = (weights * texture * found).sum() / max((weights * texture**2).sum(), 1e-9)
    white: Array = found - np.clip(fall, 0, USUAL_FALL) * texture
    np.fill_diagonal(white, white.diagonal().clip(found.diagonal() / 4))
    return white


def _lags(bands: int) -> Array:
    return np.abs(np.subtract.outer(np.arange(bands), np.arange(bands)))
