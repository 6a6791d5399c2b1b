"""Finds ground that is too faint for PCA to keep.

A road that one band shows, or a shore that a few show, adds little variance. PCA drops it, or mixes
it into components that are mostly noise. But unlike noise it is coarse: it has more power at low
spatial frequencies than at high ones. Each mix of bands that shows it is filtered as an image.
"""

from __future__ import annotations

from math import sqrt

import numpy as np

from rasterpca.core.denoise.cosines import frequencies
from rasterpca.core.denoise.shrinkage import SIDE
from rasterpca.core.denoise.variance import MANY_BANDS
from rasterpca.core.noise_floor import white_noise_edge
from rasterpca.core.strips import Array

MOST_BANDS, MOST_IMAGES = 8, 16  # which bound the work for each pixel
LEAST_PATCHES = 12
RIDGE = 0.05  # in noise variances, so that copied and constant bands can be regressed on
# How many times as coarse as noise ground must be. Smoothed noise's spectrum is only an estimate.
COARSER, COARSER_IF_SMOOTHED = 1.03, 1.3
SIGNIFICANT = 5.5  # standard deviations, on top of that
WORTHWHILE = 1.25  # the least ratio for a mix: its image keeps some noise too
KEPT_DISCOUNT = 4  # a band needs more evidence, by this times its share in the kept components
LEAST_NOISE = 0.25  # the lowest standard deviation that an image's noise is taken to have

_HEIGHTS = frequencies(SIDE).sum(axis=0)
COARSE, FINE = np.flatnonzero(_HEIGHTS <= 3), np.flatnonzero(_HEIGHTS >= 6)


def faint_axes(
    patches: Array, covariance: Array, kept: Array, is_smoothed: bool
) -> tuple[Array, Array]:
    """The orthonormal mixes (image, band) that show faint ground, and their noise's deviations.

    `patches` (band, patch, frequency) are centred DCT coefficients and `covariance` is that of the
    bands, both whitened so that the noise has unit variance. `kept` are the axes that PCA keeps.
    There are never more mixes than dropped components. Overwrites `covariance`.
    """
    bands, count, size = patches.shape
    own, usual, most = kept[:0], 1.0, min(MOST_IMAGES, bands - len(kept))
    if not most or count < LEAST_PATCHES or size != SIDE**2:
        return own, np.ones(0)
    samples, margin = count * len(COARSE), COARSER_IF_SMOOTHED if is_smoothed else COARSER
    if bands >= MANY_BANDS:  # among so many, the principal axes below would miss a single band
        limit = margin + SIGNIFICANT * sqrt(2 / samples)
        own, usual = _single_bands(patches, covariance, kept, limit, min(most, MOST_BANDS))
    shared = _coarse_axes(patches, np.vstack([kept, own]))[: most - len(own)]
    coarse, fine = (power.mean(axis=1) for power in _powers(shared, patches))
    is_ground = coarse / fine > max(margin * usual * white_noise_edge(bands, samples), WORTHWHILE)
    axes = np.vstack([own, shared[is_ground]])
    return axes, np.sqrt(usual * _powers(axes, patches)[1].mean(axis=1)).clip(LEAST_NOISE)


def _single_bands(
    patches: Array, covariance: Array, kept: Array, limit: float, most: int
) -> tuple[Array, float]:
    """The axes of the bands that are `limit` times as coarse as is usual, and how coarse that is.

    A band's axis gives the residual of its regression on the other bands.
    """
    covariance[np.diag_indices_from(covariance)] += RIDGE
    residuals = np.linalg.inv(covariance)
    residuals /= np.linalg.norm(residuals, axis=1, keepdims=True)
    coarse, fine = _powers(residuals, patches)
    usual = max(float(np.median(coarse.sum(axis=1) / fine.sum(axis=1))), 1)
    # The root mean square also finds ground that lies in few of the patches.
    ratios = np.sqrt(np.square(coarse / fine).mean(axis=1))
    ratios /= np.median(ratios)
    ratios /= 1 + KEPT_DISCOUNT * np.square(residuals @ kept.T).sum(axis=1)
    worst = np.argsort(-ratios, kind="stable")[:most]
    left, _, right = np.linalg.svd(residuals[worst[ratios[worst] > limit]], full_matrices=False)
    return left @ right, usual  # the nearest orthonormal rows


def _coarse_axes(patches: Array, known: Array) -> Array:
    """The principal axes of the lowest frequencies, at right angles to the `known` axes."""
    basis = np.linalg.qr(known.T)[0]
    coarse = patches[..., COARSE].reshape(len(patches), -1)
    coarse = coarse - basis @ (basis.T @ coarse)
    if len(patches) >= MANY_BANDS:  # or the noisiest patches would decide
        coarse /= np.linalg.norm(coarse, axis=0).clip(1e-30)
    axes, sizes, _ = np.linalg.svd(coarse, full_matrices=False)
    return axes.T[sizes > 1e-4 * sizes[0]]


def _powers(axes: Array, patches: Array) -> list[Array]:
    """The mean square (mix, patch) at the low frequencies, and that at the high ones."""
    mixes = (np.tensordot(axes, patches[..., part], 1) for part in (COARSE, FINE))
    return [np.square(mix).mean(axis=2).clip(1e-3) for mix in mixes]
