"""Estimates each band's noise variance from the highest frequencies of small, flat patches."""

from __future__ import annotations

from math import ceil

import numpy as np
from numpy.typing import ArrayLike

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.fitting import moments_despite_gaps
from rasterpca.core.moments import Moments
from rasterpca.core.noise_floor import white_noise_edge
from rasterpca.core.strips import Array

FLATTEST_SHARE = 0.2
HIGHEST_SHARE = 0.44  # of a patch's frequencies: the 28 of 64 beyond the diagonal
MOSTLY = 0.9
SAMPLES_PER_BAND, LEAST_SAMPLES_PER_BAND, FEW_BANDS = 30, 4, 12
MANY_BANDS = 30  # from here on, a pixel's other bands predict a band better than its neighbours do
MOST_BANDS_TOGETHER = 64
LEAST_BANDS_FOR_FACTORS, FACTOR_ROUNDS = 5, 3
# Texture's share of the middle frequencies that is left at the highest, and our trust in that
# figure. It decides only where the bands are too unrelated to tell.
USUAL_FALL, TRUST_IN_FALL = 0.3, 0.1


def band_noise(high: Array, middle: Array, apart: int = 1) -> tuple[Array, int]:
    """Each band's noise variance, and how many samples it rests on, from `flattest_detail`.

    Bands that are at least `apart` are taken to share no noise.
    """
    bands, counts = len(high), np.isfinite(high).sum(axis=1)
    size = int(counts[counts > 0].min())
    # Groups of far-apart bands keep the problem small, and its samples plenty.
    together = max(1, size // SAMPLES_PER_BAND, min(size // LEAST_SAMPLES_PER_BAND, FEW_BANDS))
    groups = max(ceil(bands / min(together, MOST_BANDS_TOGETHER)), apart)
    variance = np.zeros(bands)
    with one_blas_thread:
        for first in range(groups):
            group = [band for band in range(first, bands, groups) if (high[band] ** 2 > 0).any()]
            variance[group] = _unshared_variance(high[group], middle[group], size) if group else 0
    # From few samples, too little is a safer guess than too much.
    return variance * size / (size + 10), size


def unpainted(patches: Array) -> Array:
    """The patches outside saturated and other constant areas, which show no noise."""
    is_whole = ~np.isnan(patches[..., 1])
    is_painted = np.isnan(patches[..., 0]) & is_whole
    is_painted = is_painted[is_painted.sum(axis=1) < MOSTLY * is_whole.sum(axis=1)].any(axis=0)
    return only(patches, ~is_painted) if is_painted.mean() < MOSTLY else patches


def flattest_detail(patches: Array, rising: Array) -> tuple[Array, Array]:
    """The highest and the middle frequencies of the flattest patches, as (band, sample).

    `patches` are (band, patch, frequency), with white noise, and NaN where a band has a gap.
    `rising` are the frequencies, from that with the most texture to that with the least.
    Flatness is not judged on the highest, or we would pick the patches of least noise.
    """
    bands, total, _ = patches.shape
    needed = SAMPLES_PER_BAND * min(bands, MOST_BANDS_TOGETHER)
    used = int(HIGHEST_SHARE * (len(rising) + 1))
    if bands > FEW_BANDS:  # only many bands can explain the texture at low frequencies
        used = min(max(used, ceil(needed / total)), len(rising))
    lower, highest = rising[:-used], rising[-used:]
    power = np.square(patches[..., lower]).sum(axis=2)
    power[np.isnan(patches[..., 1])] = np.nan
    typical = np.array([np.median(row[row >= 0]) if (row >= 0).any() else 0 for row in power])
    power /= np.where(typical > 0, typical, 1)[:, None]
    whole = np.isfinite(power).sum(axis=0)
    roughness = np.where(whole > 0, np.nansum(power, axis=0) / whole.clip(1), np.inf)
    wanted = ceil(max(FLATTEST_SHARE * total, needed / used * power.size / whole.sum()))
    flattest = patches[:, np.argsort(roughness, kind="stable")[:wanted]]
    middle = lower[len(lower) // 4 :] if len(lower) else highest
    return flattest[..., highest].reshape(bands, -1), flattest[..., middle].reshape(bands, -1)


def _unshared_variance(high: Array, middle: Array, size: int) -> Array:
    """The noise in the highest frequencies. Texture, unlike noise, is shared between bands."""
    bands, unit = len(high), np.sqrt(np.nanmean(np.square(high), axis=1, keepdims=True))
    found, below = (mean_products(rows / unit) for rows in (high, middle))
    weights = np.linalg.inv(found + 1e-12 * np.eye(bands))
    # The error of predicting a band from the others (Bioucas-Dias and Nascimento, 2008) also
    # holds their noise, and the band's own texture.
    most = size / (size - bands + 1) / weights.diagonal()
    share = _without_texture(weights, below - found).clip(most / 20, most)
    # That takes texture to look alike at all frequencies. Factor analysis does not.
    for _ in range(FACTOR_ROUNDS * (bands >= LEAST_BANDS_FOR_FACTORS)):
        values, vectors = np.linalg.eigh(found / np.sqrt(np.outer(share, share)))
        shared = values > white_noise_edge(bands, size)
        share = most * (1 - vectors[:, shared] ** 2 @ (1 - 1 / values[shared])).clip(1e-3)
    return share * unit[:, 0] ** 2


def mean_products(rows: Array) -> Array:
    """The mean of the product of each pair of rows, which may have gaps."""
    moments = moments_despite_gaps(rows)
    return moments.scatter / moments.count + np.outer(moments.mean, moments.mean)


def _without_texture(weights: Array, texture: Array) -> Array:
    """Fit diag(noise) + fall * texture to the covariance whose inverse is `weights`.

    Noise is the same at all frequencies, so the difference of two covariances is `texture` alone.
    """
    weighted = weights @ texture
    mixed = np.vecdot(weighted, weights)
    normal = np.block(
        [[weights**2, mixed[:, None]], [mixed, (weighted * weighted.T).sum() + TRUST_IN_FALL]]
    )
    target = np.append(weights.diagonal(), weighted.trace() + TRUST_IN_FALL * USUAL_FALL)
    unit = np.sqrt(np.abs(normal.diagonal()))  # copied bands have vast weights
    return (np.linalg.lstsq(normal / np.outer(unit, unit), target / unit)[0] / unit)[:-1]


def only(patches: Array, is_chosen: ArrayLike, axis: int = 1) -> Array:
    """The chosen patches or bands, with no copy if all are."""
    return patches if np.all(is_chosen) else patches.compress(np.asarray(is_chosen), axis)


def energy(patches: Array, chosen: Array) -> Array:
    """The mean square of these frequencies, as (band, patch)."""
    return np.square(patches[..., chosen]).mean(axis=2)


def unpredicted(patches: Array, highest: Array) -> Array:
    """What is left of each band after its regression on far-apart others."""
    bands, count, _ = patches.shape
    together = np.clip(count * len(highest) // SAMPLES_PER_BAND, 1, MOST_BANDS_TOGETHER)
    groups, own = -(-bands // together), np.empty_like(patches)
    for first in range(groups):
        some = patches[first::groups]
        unit = np.sqrt(np.median(energy(some, highest), axis=1))[:, None, None]
        unit[unit == 0] = 1
        high = some[..., highest] / unit
        # Each patch counts alike, or the roughest would decide.
        high /= np.sqrt(np.square(high).sum(axis=(0, 2), keepdims=True)).clip(1e-30)
        products = np.tensordot(high, high, ((1, 2), (1, 2)))
        weights = np.linalg.inv(products + 1e-9 * np.eye(len(some)))
        own[first::groups] = (
            np.tensordot(weights / weights.diagonal()[:, None], some / unit, 1) * unit
        )
    return own


def unpredicted_variance(moments: Moments) -> Array:
    """The variance of each band's regression on all the others."""
    unit, bands = np.where(moments.std > 0, moments.std, 1), len(moments.mean)
    weights = np.linalg.inv(moments.covariance / np.outer(unit, unit) + 1e-12 * np.eye(bands))
    return unit**2 / weights.diagonal() * moments.count / max(moments.count - bands, bands)
