"""Estimates each band's noise variance from the highest frequencies of small, flat patches."""

from __future__ import annotations

from dataclasses import dataclass
from math import ceil, sqrt

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.denoise.cosines import frequencies
from rasterpca.core.gaps.fitting import moments_despite_gaps
from rasterpca.core.moments import Moments
from rasterpca.core.spacing import Spacing
from rasterpca.core.strips import Array

FLATTEST_SHARE = 0.2
HIGHEST_SHARE = 0.44  # of a patch's frequencies: the 28 of 64 beyond the diagonal
MOSTLY = 0.9
SAMPLES_PER_BAND, LEAST_SAMPLES_PER_BAND, FEW_BANDS = 30, 4, 12
LEAST_NOISE = 1e-4  # of a band's spread: the filter works in float32
MOST_BANDS_TOGETHER = 64
LEAST_BANDS_FOR_FACTORS, FACTOR_ROUNDS = 5, 3
# Texture's share of the middle frequencies that is left at the highest, and our trust in that
# figure. It decides only where the bands are too unrelated to tell.
USUAL_FALL, TRUST_IN_FALL = 0.3, 0.1


@dataclass(frozen=True, eq=False)
class Noise:
    """What the denoiser knows of a cube's noise.

    `std` is the noise's standard deviation in each band's stored pixels, from `samples` values.
    `level` and `spread` are the bands' usual values. `detail` is their covariance within small
    patches, with their noise made white. `focus` is a valid pixel near the raster's middle.
    """

    std: Array
    spacings: tuple[Spacing, ...]
    samples: int
    level: Array
    spread: Array
    detail: Array
    focus: tuple[int, int]

    @property
    def unit(self) -> Array:
        """The standard deviation as a divisor: 0 only for a constant band."""
        return np.maximum(self.std, LEAST_NOISE * self.spread)

    @property
    def pixel_unit(self) -> Array:
        """The same in the cube's own pixels."""
        return self.unit * [spacing.pixel_std for spacing in self.spacings]

    def snr(self, std: Array) -> Array:
        """The variance of each band's signal over that of its stored pixels' noise."""
        signal = (std**2 - self.pixel_unit**2).clip(0)
        return signal / np.where(signal > 0, self.unit**2, 1)


def usual_values(patches: Array, moments: Moments) -> tuple[Array, Array]:
    """Each band's level and spread. A few wild pixels can make its moments anything."""
    level, spread = moments.mean.copy(), moments.std
    for band, values in enumerate(patches[..., 0]):
        if (known := values[~np.isnan(values)]).size:
            low, level[band], high = np.quantile(known, [0.05, 0.5, 0.95])
            spread[band] = min(high - low or np.inf, spread[band])
    return level, spread


def detail_covariance(patches: Array) -> Array:
    return moments_despite_gaps(patches[..., 1:]).covariance


def band_noise(patches: Array, count: int) -> tuple[Array, int]:
    """Each band's noise variance, and how many samples it rests on.

    `patches` are (band, patch, frequency), `count` frequencies a side, in which noise is white.
    They are NaN where a band has a gap.
    """
    high, middle = _flattest_detail(_unpainted(patches), count)
    bands, counts = len(high), np.isfinite(high).sum(axis=1)
    size = int(counts[counts > 0].min())
    # Groups of far-apart bands keep the problem small, and its samples plenty.
    together = max(1, size // SAMPLES_PER_BAND, min(size // LEAST_SAMPLES_PER_BAND, FEW_BANDS))
    groups = ceil(bands / min(together, MOST_BANDS_TOGETHER))
    variance = np.zeros(bands)
    with one_blas_thread:
        for first in range(groups):
            group = [band for band in range(first, bands, groups) if (high[band] ** 2 > 0).any()]
            variance[group] = _unshared_variance(high[group], middle[group], size) if group else 0
    # From few samples, too little is a safer guess than too much.
    return variance * size / (size + 10), size


def _unpainted(patches: Array) -> Array:
    """The patches outside saturated and other constant areas, which show no noise."""
    is_whole = ~np.isnan(patches[..., 1])
    is_painted = np.isnan(patches[..., 0]) & is_whole
    is_painted = is_painted[is_painted.sum(axis=1) < MOSTLY * is_whole.sum(axis=1)].any(axis=0)
    return patches[:, ~is_painted] if is_painted.mean() < MOSTLY else patches


def _flattest_detail(patches: Array, count: int) -> tuple[Array, Array]:
    """The highest and the middle frequencies of the flattest patches, as (band, sample).

    Flatness is not judged on the highest, or we would pick the patches of least noise.
    """
    bands, total, _ = patches.shape
    rising = np.argsort(frequencies(count).sum(axis=0), kind="stable")[1:]
    needed = SAMPLES_PER_BAND * min(bands, MOST_BANDS_TOGETHER)
    used = int(HIGHEST_SHARE * count**2)
    if bands > FEW_BANDS:  # only many bands can explain the texture at low frequencies
        used = min(max(used, ceil(needed / total)), len(rising))
    lower, highest = rising[:-used], rising[-used:]
    energy = np.square(patches[..., lower]).sum(axis=2)
    energy[np.isnan(patches[..., 1])] = np.nan
    typical = np.array([np.median(row[row >= 0]) if (row >= 0).any() else 0 for row in energy])
    energy /= np.where(typical > 0, typical, 1)[:, None]
    whole = np.isfinite(energy).sum(axis=0)
    roughness = np.where(whole > 0, np.nansum(energy, axis=0) / whole.clip(1), np.inf)
    wanted = ceil(max(FLATTEST_SHARE * total, needed / used * energy.size / whole.sum()))
    flattest = patches[:, np.argsort(roughness, kind="stable")[:wanted]]
    middle = lower[len(lower) // 4 :] if len(lower) else highest
    return flattest[..., highest].reshape(bands, -1), flattest[..., middle].reshape(bands, -1)


def _unshared_variance(high: Array, middle: Array, size: int) -> Array:
    """The noise in the highest frequencies. Texture, unlike noise, is shared between bands."""
    bands, unit = len(high), np.sqrt(np.nanmean(np.square(high), axis=1, keepdims=True))
    found, below = (_mean_products(rows / unit) for rows in (high, middle))
    weights = np.linalg.inv(found + 1e-12 * np.eye(bands))
    # The error of predicting a band from the others (Bioucas-Dias and Nascimento, 2008) also
    # holds their noise, and the band's own texture.
    most = size / (size - bands + 1) / weights.diagonal()
    share = _without_texture(weights, below - found).clip(most / 20, most)
    # That takes texture to look alike at all frequencies. Factor analysis does not.
    for _ in range(FACTOR_ROUNDS * (bands >= LEAST_BANDS_FOR_FACTORS)):
        values, vectors = np.linalg.eigh(found / np.sqrt(np.outer(share, share)))
        shared = values > noise_floor(bands, size)
        share = most * (1 - vectors[:, shared] ** 2 @ (1 - 1 / values[shared])).clip(1e-3)
    return share * unit[:, 0] ** 2


def _mean_products(rows: Array) -> Array:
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


def noise_floor(bands: int, samples: int) -> float:
    """The largest eigenvalue that unit noise alone would give (Marchenko and Pastur, 1967)."""
    return (1 + sqrt(bands / samples)) ** 2
