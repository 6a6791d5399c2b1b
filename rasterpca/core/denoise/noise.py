"""A cube's noise, as measured in a sample of patches."""

from __future__ import annotations

from dataclasses import dataclass
from math import isqrt, sqrt
from typing import NamedTuple

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.denoise.brightness import Growth, noise_growth
from rasterpca.core.denoise.colour import noise_spectrum, shared_noise
from rasterpca.core.denoise.cosines import frequencies
from rasterpca.core.denoise.variance import (
    MANY_BANDS,
    band_noise,
    flattest_detail,
    only,
    unpainted,
    unpredicted_variance,
)
from rasterpca.core.gaps.fitting import moments_despite_gaps
from rasterpca.core.moments import Moments
from rasterpca.core.spacing import Spacing
from rasterpca.core.strips import Array

LEAST_NOISE = 1e-4  # of a band's spread: the filter works in float32
# Patches tell the mean of uneven noise roughly. With many bands, all pixels tell it better.
MOST_RAISE = 1.7


@dataclass(frozen=True, eq=False)
class Noise:
    """What the denoiser knows of a cube's noise.

    `std` is the noise's standard deviation in each band's stored pixels, from `samples` values.
    It holds at the band's mean brightness, and `growth` gives it at others. `spectrum` is the
    noise's relative power at each frequency of a block, unless it is white. `correlation` is that
    between the bands, unless there is none.

    `level` and `spread` are the bands' usual values. `detail` is their covariance within small
    patches, with their noise made white. `patches` (band, patch, frequency) are those patches' DCT
    coefficients, with the mean as frequency 0.
    """

    std: Array
    spacings: tuple[Spacing, ...]
    samples: int
    growth: Growth
    spectrum: Array | None
    correlation: Array | None
    level: Array
    spread: Array
    detail: Array
    patches: Array

    @classmethod
    def measure(
        cls, patches: dict[float, Array], spacings: tuple[Spacing, ...], moments: Moments
    ) -> Noise:
        """Measure it in `patches`: DCT coefficients for each step of the `spacings`, and for 1.

        The spectrum that upsampling gave the noise must have been divided out.
        """
        bands, finest, samples = len(spacings), patches[1], []
        steps = np.array([spacing.step for spacing in spacings])
        variance, growth = np.zeros(bands), Growth(np.zeros(bands), np.zeros(bands))
        spectrum = correlation = None
        with one_blas_thread:
            if (steps == 1).all() and (spectrum := noise_spectrum(unpainted(finest))) is not None:
                finest[..., 1:] /= np.sqrt(spectrum[1:])
            for step in np.unique(steps):
                helpers, own = steps <= step, steps == step  # finer bands help to tell texture
                found = _in_white_patches(unpainted(only(patches[step], helpers, 0)), spectrum)
                variance[own] = found.variance[own[helpers]]
                growth.level[own] = found.growth.level[own[helpers]]
                growth.slope[own] = found.growth.slope[own[helpers]]
                samples.append(found.samples)
                correlation = found.correlation if (steps == 1).all() else None
            is_uneven = spectrum is not None or growth.slope.any()
            if is_uneven and correlation is None and (steps == 1).all() and bands >= MANY_BANDS:
                variance = unpredicted_variance(moments).clip(variance, MOST_RAISE * variance)
        level, spread = _usual_values(finest, moments)
        std = np.where(np.sqrt(variance) < LEAST_NOISE * spread, 0, np.sqrt(variance))
        growth.slope[std == 0] = 0
        within = moments_despite_gaps(finest[..., 1:])
        detail = np.divide(within.scatter, max(within.count - 1, 1), out=within.scatter)
        whole = only(finest, np.isfinite(finest[..., 0]).all(axis=0))
        kinds = growth, spectrum, correlation
        return cls(std, spacings, min(samples), *kinds, level, spread, detail, whole)

    @property
    def unit(self) -> Array:
        """`std`, raised so that a band can be divided by it. It is 0 only for a constant band."""
        return np.maximum(self.std, LEAST_NOISE * self.spread)

    @property
    def pixel_unit(self) -> Array:
        """`unit` in the cube's pixels, where an upsampled band's noise is weaker."""
        return self.unit * [spacing.pixel_std for spacing in self.spacings]

    def centred_patches(self, centre: Array, unit: Array) -> Array:
        """The DCT coefficients of the `patches` of (x - centre) / unit, with white noise."""
        patches = self.patches / unit.astype(self.patches.dtype)[:, None, None]
        side = sqrt(patches.shape[2] / (1 if self.spectrum is None else self.spectrum[0]))
        patches[..., 0] = (self.patches[..., 0] - centre[:, None]) / unit[:, None] * side
        return patches.astype(np.float32, copy=False)

    def snr(self, std: Array) -> Array:
        """The variance of each band's signal over that of its stored pixels' noise."""
        signal = (std**2 - self.pixel_unit**2).clip(0)
        return signal / np.where(signal > 0, self.unit**2, 1)


class _Found(NamedTuple):
    variance: Array
    samples: int
    growth: Growth
    correlation: Array | None


def _in_white_patches(patches: Array, spectrum: Array | None) -> _Found:
    """The noise of patches from which its `spectrum` has been divided out."""
    height = frequencies(isqrt(patches.shape[2])).sum(axis=0)
    # Ground's power falls with frequency. Where smoothed noise has fallen further, ground shows.
    rising = np.argsort(height if spectrum is None else height**2 * spectrum, kind="stable")[1:]
    growth, bound, unshared_bound = noise_growth(patches, rising)
    if growth.slope.any():
        patches = patches / np.sqrt(np.nan_to_num(growth.at(patches[..., 0]), nan=1))[..., None]
    high, middle = flattest_detail(patches, rising)
    variance, samples = band_noise(high, middle)
    if shared := shared_noise(high, middle, variance):
        return _Found(np.minimum(shared[0], bound), samples, growth, shared[1])
    return _Found(np.minimum(variance, np.minimum(bound, unshared_bound)), samples, growth, None)


def _usual_values(patches: Array, moments: Moments) -> tuple[Array, Array]:
    """Each band's median and spread, which a few wild pixels cannot move."""
    level, spread = moments.mean.copy(), moments.std
    for band, values in enumerate(patches[..., 0]):
        if (known := values[~np.isnan(values)]).size:
            low, level[band], high = np.quantile(known, [0.05, 0.5, 0.95])
            spread[band] = min(high - low or np.inf, spread[band])
    return level, spread
