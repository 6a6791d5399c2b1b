"""Gives back what the filter took that is too large to be noise: a ship, a fire, an absorption."""

from __future__ import annotations

from dataclasses import dataclass
from math import log

import numpy as np

from rasterpca.core.strips import Array

LEAST_BANDS = 24  # for neighbouring bands to be judged together
GROUP = 3  # bands, of which a window has two
WINDOW_LIMIT = 19  # a window's squared sum, in variances
SMOOTHING = 2.0  # bands
KEPT_FROM = 4  # the smoothed square, in variances, above which a feature is given back


@dataclass(frozen=True, eq=False)
class Sparing:
    """`windows` is the variance of the noise's sum over each window of neighbouring bands.

    `smoothing` is a Gaussian filter along the bands, which leaves noise with unit variance.
    """

    windows: Array
    smoothing: Array

    @classmethod
    def of(cls, bands: int, correlation: Array | None) -> Sparing:
        index = np.arange(bands)
        smoothing = np.exp(-((np.subtract.outer(index, index) / SMOOTHING) ** 2) / 2, dtype="f4")
        smoothing[smoothing < 1e-3] = 0
        if correlation is None:
            windows, variance = np.full(1, 2 * GROUP), np.square(smoothing).sum(axis=1)
        else:
            windows = _window_sums(_window_sums(correlation).T).diagonal()
            variance = np.vecdot(smoothing @ correlation, smoothing)
        smoothing /= np.sqrt(variance)[:, None]
        return cls(windows[:, None].astype(np.float32), smoothing)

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
            is_odd |= (np.square(sums, out=sums) > WINDOW_LIMIT * self.windows).any(axis=0)
        pixels = np.flatnonzero(is_odd)
        odd = removed[:, pixels]
        excess = np.maximum(together[pixels], np.square(odd) / limit)
        if bands >= LEAST_BANDS:
            excess = np.maximum(excess, np.sqrt(np.square(self.smoothing @ odd) / KEPT_FROM))
        return pixels, excess.clip(1, 1e6) ** -6


def _window_sums(rows: Array) -> Array:
    groups = len(rows) // GROUP
    sums = rows[: groups * GROUP].reshape(groups, GROUP, -1).sum(axis=1)
    return sums[:-1] + sums[1:]
