"""The noise filter: PCA in noise units, a spatial filter on the components, and back."""

from __future__ import annotations

from dataclasses import dataclass, replace
from math import sqrt

import numpy as np

from rasterpca.core.blanking import blank
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.denoise.faint_ground import faint_axes
from rasterpca.core.denoise.noise import Noise
from rasterpca.core.denoise.shrinkage import LEAST_VARIANCE, SIDE, Shrinkage
from rasterpca.core.denoise.sparing import Sparing
from rasterpca.core.eigen import principal_axes
from rasterpca.core.moments import Moments
from rasterpca.core.noise_floor import white_noise_edge
from rasterpca.core.spacing import Spacing
from rasterpca.core.strips import Array

WILD = 100  # a standard deviation of this many spreads comes from a few wild pixels
LARGEST_SCORE = 1e8  # whose fourth power float32 holds. A pixel beyond is spared as an outlier


@dataclass(frozen=True, eq=False)
class NoiseFilter:
    """A fitted filter for z = (x - centre) / unit, where `unit` is the noise's standard deviation.

    `forward` gives the images to shrink, and `back` the bands from them. Where noise grows with
    brightness, its variance is growth[0] + growth[1] z.
    """

    centre: Array
    unit: Array
    forward: Array
    shrinkage: Shrinkage
    back: Array
    growth: Array | None
    sparing: Sparing

    @classmethod
    def fit(cls, noise: Noise, moments: Moments) -> NoiseFilter:
        unit = noise.pixel_unit
        unit[unit == 0] = 1  # any unit will do for a constant band
        is_wild = (moments.std > WILD * noise.spread).any()
        with one_blas_thread:
            if set(noise.spacings) == {Spacing()} and not is_wild:
                centre, (forward, shrinkage, back) = moments.mean, _kept(noise, moments, unit)
            else:
                centre, (forward, shrinkage, back) = noise.level, _all_bands(noise, unit)
            growth = None
            if (slope := noise.growth.slope).any():
                growth = np.stack([1 + slope * (centre - noise.growth.level), slope * unit])
                growth = growth[..., None].astype(np.float32)
                shares = np.square(forward) / np.square(forward).sum(axis=1, keepdims=True)
                parts = (
                    (shares @ (growth[1] * back)).astype("f4"),
                    (shares @ growth[0]).astype("f4"),
                )
                shrinkage = replace(shrinkage, growth=parts)
            sparing = Sparing.of(noise.correlation)
        return cls(
            centre, unit, forward.astype("f4"), shrinkage, back.astype("f4"), growth, sparing
        )

    @property
    def n_components(self) -> int:
        """How many principal components are kept."""
        return len(self.forward) - self.shrinkage.faint

    def noise_in(self, values: Array, own: tuple[slice, slice]) -> Array:
        """The noise in the `own` part of (band, y, x) `values`, in their units.

        Their sides are multiples of SIDE, and `own` lies that far from their edges.
        """
        bands, height, width = values.shape
        scaled = values - self.centre.astype(values.dtype)[:, None, None]
        scaled *= (1 / self.unit).astype(values.dtype)[:, None, None]
        scaled = scaled.astype(np.float32, copy=False)
        components = self.forward @ scaled.reshape(bands, -1)
        blank(components, ~np.isfinite(components[0]))  # a pixel with an infinite value
        components = components.clip(-LARGEST_SCORE, LARGEST_SCORE).reshape(-1, height, width)
        components[:, SIDE:-SIDE, SIDE:-SIDE] -= self.shrinkage.noise_in(components)
        shape = components[0][own].shape
        clean = (self.back @ components[:, *own].reshape(len(components), -1)).reshape(-1, *shape)
        noise = standard = (scaled[:, *own] - clean).reshape(bands, -1)
        if self.growth is not None:
            variance = clean.reshape(bands, -1)
            variance *= self.growth[1]
            variance += self.growth[0]
            np.sqrt(variance.clip(LEAST_VARIANCE, np.inf, out=variance), out=variance)
            standard = np.divide(noise, variance, out=variance)
        pixels, shares = self.sparing.shares(standard)
        noise[:, pixels] = np.where(shares > 1e-12, noise[:, pixels] * shares, 0)
        noise = noise.astype(values.dtype, copy=False)
        noise *= self.unit.astype(values.dtype)[:, None]
        return noise.reshape(-1, *shape)


def _kept(noise: Noise, moments: Moments, unit: Array) -> tuple[Array, Shrinkage, Array]:
    """The components that noise cannot explain, and then the images that show faint ground.

    The components are rotated so that the first has the most detail.
    """
    covariance, patches = moments.covariance, noise.centred_patches(moments.mean, unit)
    covariance /= np.outer(unit, unit)
    if noise.correlation is not None:
        variances, axes = principal_axes(noise.correlation)
        root, whitening = (axes.T * variances**power @ axes for power in (0.5, -0.5))
        covariance = whitening @ covariance @ whitening
        patches = np.tensordot(whitening, patches, 1)
    variances, axes = principal_axes(covariance)
    # Smoothed noise has fewer independent values than pixels. And the noise is itself an estimate,
    # whose errors pass for weak components.
    count = moments.count / (1 if noise.spectrum is None else np.square(noise.spectrum).mean())
    floor = white_noise_edge(len(unit), count) * (1.02 + 3 * sqrt(2 / noise.samples))
    axes = axes[: max(1, int((variances > floor).sum()))].copy()
    faint, faint_std = faint_axes(patches, covariance, axes, noise.spectrum is not None)
    del covariance, patches  # with 2,048 bands, each matrix is 32 MiB
    detail = noise.detail / np.outer(unit, unit)
    if noise.correlation is not None:
        detail = whitening @ detail @ whitening
    axes = principal_axes(axes @ detail @ axes.T)[1] @ axes
    # Along the faint axes, the extra images replace what the components give.
    forward = np.vstack([axes, faint / faint_std[:, None]])
    back = np.hstack([axes.T - faint.T @ (faint @ axes.T), faint.T * faint_std])
    if noise.correlation is not None:
        forward, back = forward @ whitening, root @ back
    return forward, Shrinkage(_deviations(noise), faint=len(faint)), back


def _all_bands(noise: Noise, unit: Array) -> tuple[Array, Shrinkage, Array]:
    """Filter every band, for a cube with upsampled bands or wild pixels.

    Each band's noise has its own spectrum, so the bands are rotated only once that is whitened.
    """
    in_pixels = np.array([spacing.pixel_std for spacing in noise.spacings])
    deviations = np.array([spacing.deviations(SIDE, SIDE) for spacing in noise.spacings]).T
    units = unit / in_pixels
    rotation = principal_axes(noise.detail / np.outer(units, units))[1]
    measured = _deviations(noise)
    known = (deviations / in_pixels)[..., None].astype("f4")
    shrinkage = Shrinkage(known if measured is None else measured, rotation.astype("f4"))
    return np.eye(len(unit)), shrinkage, np.eye(len(unit))


def _deviations(noise: Noise) -> Array | None:
    """The noise's standard deviation at each frequency, as `Shrinkage` takes it. None if white."""
    return None if noise.spectrum is None else np.sqrt(noise.spectrum, dtype="f4")[:, None, None]
