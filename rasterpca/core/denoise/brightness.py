"""How noise depends on brightness. Its variance grows at most linearly, and texture need not."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise
from statistics import NormalDist

import numpy as np

from rasterpca.core.denoise.shrinkage import LEAST_VARIANCE
from rasterpca.core.denoise.variance import (
    HIGHEST_SHARE,
    MANY_BANDS,
    USUAL_FALL,
    energy,
    only,
    unpredicted,
)
from rasterpca.core.strips import Array

CLASS_EDGES = (0, 0.02, 0.06, 0.15, 0.3, 0.45, 0.6, 0.75, 0.9, 0.97)  # quantiles of brightness
LEAST_CLASS, FLATTEST_SHARE = 6, 0.5  # patches; of each class
RISES = np.append(0, np.geomspace(0.125, 64, 19))  # of the variance, from dark to mean brightness
QUIET_SHARE = 0.05  # of the patches
TEXTURE = 2  # a class with so many times the variance that noise could have shows only texture
# The very highest frequencies, as a share of the highest. Ground's power is taken to fall further
# beyond them, by this times its last step, but to no less than LEAST_FLOOR of theirs.
LAST_SHARE, FURTHER_FALL, LEAST_FLOOR = 0.36, 1.0, 1 / 16
LEAST_BENEFIT = 1.25  # how much more noise a rise must account for than none


@dataclass(frozen=True, eq=False)
class Growth:
    """Each band's noise variance at the value x, as a multiple of that at `level`, its mean.

    The multiple is 1 + slope (x - level).
    """

    level: Array
    slope: Array

    def at(self, values: Array) -> Array:
        """The multiples at (band, sample) values."""
        return (1 + self.slope[:, None] * (values - self.level[:, None])).clip(LEAST_VARIANCE)


def noise_growth(patches: Array, rising: Array) -> tuple[Growth, Array, Array]:
    """How each band's noise grows, and two upper bounds on its variance at its mean brightness.

    The first bound always holds, and the second if the bands share no noise.
    `patches` and `rising` are as in `flattest_detail`. The patches are put in classes by
    brightness. The flattest of each class bound the noise, and a line is fitted under the bounds.
    """
    patches = only(patches, np.isfinite(patches[..., 0]).all(axis=0))
    bands, count, size = patches.shape
    if count < 4 * LEAST_CLASS or size < 16:
        unbounded = np.full(bands, np.inf)
        return Growth(np.zeros(bands), np.zeros(bands)), unbounded, unbounded
    used = int(HIGHEST_SHARE * (len(rising) + 1))
    highest, lower = rising[-used:], rising[:-used]
    own = unpredicted(patches, highest)
    # Low frequencies choose the patches, so that the choice does not bias the others.
    parts = [(patches, highest), (own, highest), (own, lower[len(lower) // 2 :])]
    measures = np.stack([patches[..., 0], *(energy(*part) for part in parts)])
    roughness = energy(own, lower[: len(lower) // 2])
    order = np.argsort(patches[..., 0], axis=1, kind="stable")
    means, errors = [], []
    for start, stop in _classes(count):
        members = order[:, start:stop]
        ranks = np.argsort(np.take_along_axis(roughness, members, 1), axis=1, kind="stable")
        kept = max(LEAST_CLASS, int(FLATTEST_SHARE * (stop - start)))
        flattest = np.take_along_axis(members, ranks[:, :kept], 1)
        means.append(np.take_along_axis(measures, flattest[None], 2).mean(axis=2))
        errors.append(2 * np.sqrt(2 / (kept * used)))
    brightness, whole, high, middle = np.stack(means, axis=2)  # each is (band, class)
    slack = 1 + np.array(errors)

    # Photon noise has a variance in proportion to the light. A class that is noisier than that
    # allows has texture, unless its spectrum is too level for texture.
    darker = np.where(brightness > 0, brightness, np.nan)[:, None]
    ratios = np.where(
        brightness[..., None] <= brightness[:, None], 1, brightness[..., None] / darker
    )
    bound = np.fmin.reduce((whole * slack)[:, None] * ratios, axis=2)
    bound = np.maximum(bound, (2 * high - middle) * slack)
    variance = (high - USUAL_FALL * (middle - high)).clip(high / 4, high) * slack
    is_measured = (variance > TEXTURE * bound).mean(axis=1) < 0.5
    variance = np.minimum(variance, bound)

    level, darkest = patches[..., 0].mean(axis=1), brightness.min(axis=1)
    span = np.where(level > darkest, level - darkest, np.inf)
    slopes = (RISES / (1 + RISES))[:, None] / span
    shapes = np.stack([Growth(level, slope).at(brightness) for slope in slopes])
    accounted = np.log((variance / shapes).min(axis=2).clip(1e-300)) + np.log(shapes).mean(axis=2)
    accounted[1:, ~is_measured] = -np.inf
    # A sensor's noise grows in all bands or in none. If only a few show growth, it is texture.
    grows = np.median(accounted.max(axis=0) - accounted[0]) > np.log(LEAST_BENEFIT)
    growth = Growth(level, slopes[accounted.argmax(axis=0), np.arange(bands)] * grows)

    # Noise is in every patch and texture is not, so the quietest patches bound the noise too.
    quiet = np.quantile(measures[1:3] / growth.at(patches[..., 0]), QUIET_SHARE, axis=2)
    quiet *= (1 + 1 / np.sqrt(count * QUIET_SHARE * used)) / _chi_square_quantile(used)
    most, unshared = np.minimum(quiet, (bound / growth.at(brightness)).min(axis=1))
    if bands < MANY_BANDS:  # with more, the other bands predict the ground
        own /= np.sqrt(growth.at(patches[..., 0]))[..., None]
        unshared = np.minimum(unshared, _spectrum_floor(own, lower, highest))
    return growth, most, unshared


def _spectrum_floor(patches: Array, lower: Array, highest: Array) -> Array:
    """The most white noise that each band can have, given how its spectrum ends.

    Noise makes the spectrum level out. If it still falls within the `highest` frequencies, they
    hold ground, as in a city with no flat area, and the fall is extrapolated.
    """
    kept = max(LEAST_CLASS, int(FLATTEST_SHARE * patches.shape[1]))
    flattest = np.argsort(energy(patches, lower), axis=1, kind="stable")[:, :kept]
    before, last = (
        np.take_along_axis(energy(patches, part), flattest, 1)
        for part in np.split(highest, [-round(LAST_SHARE * len(highest))])
    )
    floors = last - FURTHER_FALL * (before - last)
    floor = np.maximum(floors.mean(axis=1), LEAST_FLOOR * last.mean(axis=1))
    return floor + 3 * floors.std(axis=1) / np.sqrt(kept)


def _chi_square_quantile(count: int) -> float:
    """The QUIET_SHARE point of the mean of so many squared normal values (Wilson and Hilferty)."""
    variance = 2 / (9 * count)
    return float((1 - variance + NormalDist().inv_cdf(QUIET_SHARE) * variance**0.5) ** 3)


def _classes(count: int) -> list[tuple[int, int]]:
    """The range of ranks of each class of brightness, among `count` patches."""
    edges = [0]
    for edge in (round(share * count) for share in CLASS_EDGES):
        if min(edge - edges[-1], count - edge) >= LEAST_CLASS:
            edges.append(edge)
    return list(pairwise([*edges, count]))
