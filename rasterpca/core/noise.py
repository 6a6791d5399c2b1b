"""Two measures of noise: MNF's covariance, and the denoiser's variance of each band."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from math import ceil, isqrt, sqrt

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.cosines import frequencies
from rasterpca.core.moments import Moments
from rasterpca.core.spacing import Spacing
from rasterpca.core.strips import Array
from rasterpca.core.tile import Measure, Tile

FLATTEST_SHARE = 0.2
HIGHEST_SHARE = 0.44  # of a patch's frequencies: the 28 of 64 beyond the diagonal
SAMPLES_PER_BAND = 30
MOST_BANDS_TOGETHER = 64
FACTOR_ROUNDS = 20


def neighbour_noise(spacings: Sequence[Spacing]) -> Measure[Moments]:
    """Moments whose covariance is half that of the differences to the lower-right neighbour.

    An upsampled band's neighbour is a stored pixel away (Green, Berman, Switzer and Craig, 1988).
    """
    lags = [round(spacing.step) for spacing in spacings]
    return Measure(partial(_difference_moments, lags), Moments.merge, (0, max(lags)))


def _difference_moments(lags: list[int], tile: Tile) -> Moments:
    *others, rows, columns = tile.own
    bottom, right = (
        min(own.stop, size - max(lags))
        for own, size in zip((rows, columns), tile.values.shape[-2:], strict=True)
    )
    if bottom <= rows.start or right <= columns.start:
        return Moments.empty(len(lags))

    def moved(lag: int) -> tuple[slice, ...]:
        return (
            *others,
            slice(rows.start + lag, bottom + lag),
            slice(columns.start + lag, right + lag),
        )

    here = tile.values[:, *moved(0)]
    differences = np.empty_like(here, np.promote_types(here.dtype, np.float32))
    for lag, group in groupby(range(len(lags)), lags.__getitem__):
        members = list(group)
        some = slice(members[0], members[-1] + 1)
        there = tile.values[some, *moved(lag)]
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(here[some], there, out=differences[some], dtype=differences.dtype)
    use = None
    if tile.use is not None:
        use = np.logical_and.reduce([tile.use[moved(lag)] for lag in {0, *lags}])
    found = Moments.of(differences, use)
    return Moments(found.count, found.mean / sqrt(2), found.scatter / 2)


@dataclass(frozen=True, eq=False)
class Noise:
    """`deviation` is that of each band's stored pixels, from at least `samples` values each.

    `detail`, shaped (band, patch, frequency), is a sample of the cube's cosine coefficients.
    """

    deviation: Array
    spacings: tuple[Spacing, ...]
    samples: int
    detail: Array


def band_noise(patches: Array, count: int) -> tuple[Array, int]:
    """Each band's noise variance, and how many samples it rests on.

    `patches` are (band, patch, frequency), `count` frequencies a side, in which noise is white.
    """
    samples = _flattest_detail(_unsaturated(patches), count)
    bands, size = samples.shape
    # Groups of far-apart bands keep the problem small, and its samples plenty.
    groups = ceil(bands / np.clip(size // SAMPLES_PER_BAND, 1, MOST_BANDS_TOGETHER))
    variance = np.empty(bands)
    with one_blas_thread:
        for first in range(groups):
            variance[first::groups] = _unshared_variance(samples[first::groups])
    return variance, size


def _unsaturated(patches: Array) -> Array:
    """A band that is pinned at either end of its range shows no noise there."""
    levels, is_constant = patches[..., 0], np.count_nonzero(patches[..., 1:], axis=2) == 0
    is_extreme = (levels == levels.max(1, keepdims=True)) | (levels == levels.min(1, keepdims=True))
    is_pinned = (is_constant & is_extreme)[~is_constant.all(axis=1)].any(axis=0)
    return patches if is_pinned.all() else patches[:, ~is_pinned]


def _flattest_detail(patches: Array, count: int) -> Array:
    """The highest frequencies of the flattest patches, as (band, sample): mostly noise.

    Flatness is judged on the other frequencies, or we would pick the patches of least noise.
    """
    bands, total, _ = patches.shape
    rising = np.argsort(frequencies(count).sum(axis=0), kind="stable")[1:]
    needed = SAMPLES_PER_BAND * min(bands, MOST_BANDS_TOGETHER)
    used = min(max(int(HIGHEST_SHARE * count**2), ceil(needed / total)), len(rising))
    energy = np.square(patches[..., rising[:-used]]).sum(axis=2)
    typical = np.median(energy, axis=1, keepdims=True)
    roughness = (energy / np.where(typical > 0, typical, 1)).sum(axis=0)
    wanted = max(ceil(FLATTEST_SHARE * total), ceil(needed / used))
    flattest = np.argsort(roughness, kind="stable")[:wanted]
    return patches[:, flattest][..., rising[-used:]].reshape(bands, -1)


def _unshared_variance(samples: Array) -> Array:
    """What no other band has of each band's variance: texture is shared, and noise is not.

    The error of predicting a band from the others is a start (Bioucas-Dias and Nascimento, 2008).
    It also holds the others' noise, which factor analysis takes out.
    """
    total = np.square(samples).mean(axis=1)
    varying = samples[total > 0] / np.sqrt(total[total > 0, None])
    bands, size = varying.shape
    correlation = varying @ varying.T / size + 1e-12 * np.eye(bands)
    error = share = size / (size - bands + 1) / np.linalg.inv(correlation).diagonal()
    # Ledermann's bound: the most factors that this many bands can tell apart.
    factors = max(1, (2 * bands - isqrt(8 * bands)) // 2)
    for _ in range(FACTOR_ROUNDS * (bands > 1)):
        values, vectors = np.linalg.eigh(correlation / np.sqrt(np.outer(share, share)))
        shared = np.flatnonzero(values > noise_floor(bands, size))[-factors:]
        share = error * (1 - vectors[:, shared] ** 2 @ (1 - 1 / values[shared])).clip(1e-3)
    total[total > 0] *= share
    return total


def noise_floor(bands: int, samples: int) -> float:
    """The largest eigenvalue that unit noise alone would give (Marchenko and Pastur, 1967)."""
    return (1 + sqrt(bands / samples)) ** 2
