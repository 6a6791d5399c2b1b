"""Gives back what the filter took that is too large to be noise: a ship, a fire, an absorption."""

from __future__ import annotations

from dataclasses import dataclass
from math import log

import numpy as np

from rasterpca.core.strips import Array

LEAST_BANDS = 24  # for neighbouring bands to be judged together
GROUP = 3  # bands, of which a window has two
WINDOW_LIMIT = 19  # a window's squared sum, in variances
SMOOTHING, KERNEL_REACH = 2.0, 5  # bands
KEPT_FROM = 2  # standard deviations of the smoothed noise, above which a feature is given back


@dataclass(frozen=True, eq=False)
class Sparing:
    """The tests for what to give back.

    `window` is the variance of the noise's sum over a window of neighbouring bands.
    `kernel` is a Gaussian filter along the bands, which leaves noise with unit variance.
    """

    window: float
    kernel: Array

    @classmethod
    def of(cls, correlation: Array | None) -> Sparing:
        kernel = np.exp(-((np.arange(-KERNEL_REACH, KERNEL_REACH + 1) / SMOOTHING) ** 2) / 2)
        size = len(kernel)
        near = np.eye(size) if correlation is None or len(correlation) < size else correlation
        kernel /= np.sqrt(kernel @ near[:size, :size] @ kernel)
        return cls(float(near[: 2 * GROUP, : 2 * GROUP].sum()), kernel.astype(np.float32))

    def shares(self, removed: Array) -> tuple[Array, Array]:
        """The pixels to spare, and the share of each of their bands that may still be removed.

        `removed` is (band, pixel), in standard deviations of the noise.
        """
        bands = len(removed)
        # Noise alone passes these limits in about one pixel of 10,000. The second grows faster
        # than it need, as some pixels are noisier than the rest.
        limit = 15 + 2 * log(bands)
        together = np.einsum("bp,bp->p", removed, removed) / (14 + 2.5 * bands)
        is_odd = (together > 1) | (
            np.maximum(removed.max(axis=0), -removed.min(axis=0)) ** 2 > limit
        )
        if bands >= LEAST_BANDS:
            sums = _window_sums(removed)
            is_odd |= (np.square(sums, out=sums) > WINDOW_LIMIT * self.window).any(axis=0)
        pixels = np.flatnonzero(is_odd)
        odd = removed[:, pixels]
        excess = np.maximum(together[pixels], np.square(odd) / limit)
        if bands >= LEAST_BANDS:
            padded = np.pad(odd, [(KERNEL_REACH, KERNEL_REACH), (0, 0)])
            smooth = sum(weight * padded[at : at + bands] for at, weight in enumerate(self.kernel))
            excess = np.maximum(excess, np.abs(smooth) / KEPT_FROM)
        return pixels, excess.clip(1, 1e6) ** -6


def _window_sums(rows: Array) -> Array:
    """The sums over windows of 2 GROUP rows, which overlap by half."""
    groups = len(rows) // GROUP
    sums = rows[: groups * GROUP].reshape(groups, GROUP, -1).sum(axis=1)
    return sums[:-1] + sums[1:]
