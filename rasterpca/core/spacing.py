"""What upsampling does to a band's noise: it is weaker in each pixel, and no longer white."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rasterpca.core.denoise.cosines import cosines
from rasterpca.core.strips import Array

LEAST_UPSAMPLING = 1.1  # projections alone change a pixel's size by less
LEAST_POWER = 0.02  # what interpolation leaves at the highest frequencies is not worth whitening
PHASES = 60  # positions over which a block's place among the stored pixels is averaged

# A stored pixel's weight, by its distance in stored pixels. Other methods repeat the nearest.
KERNELS: dict[str, Callable[[Array], Array]] = {
    "nearest": lambda x: x < 0.5,
    "bilinear": lambda x: (1 - x).clip(0),
    "cubic": lambda x: (
        (x - 1) * np.where(x < 1, 1.5 * x**2 - x - 1, -0.5 * (x - 2).clip(max=0) ** 2)
    ),
    "lanczos": lambda x: np.sinc(x) * np.sinc(x / 3) * (x < 3),
}


@dataclass(frozen=True)
class Spacing:
    """How a band was upsampled: by the factor `step`, with the resampling `method`."""

    step: float = 1.0
    method: str = "nearest"

    @classmethod
    def of(cls, step: float, method: str) -> Spacing:
        return cls(round(step, 2), method) if step >= LEAST_UPSAMPLING else cls()

    @property
    def pixel_std(self) -> float:
        """The noise's standard deviation in an upsampled pixel, if it is 1 in a stored pixel."""
        return float(self.deviations(1, 1)[0])

    def deviations(self, side: int, count: int) -> Array:
        """The noise's standard deviation in the lowest `count` x `count` DCT coefficients.

        They are those of a block of `side` pixels, flattened, if it is 1 in a stored pixel.
        """
        along = _power(self, side)[:count]
        return np.sqrt(np.outer(along, along).clip(LEAST_POWER).ravel())


@cache
def _power(spacing: Spacing, side: int) -> Array:
    """The variance of each 1-D DCT coefficient of unit white noise, after upsampling."""
    if spacing.step == 1:
        return np.ones(side)
    positions = (np.arange(side + PHASES - 1) + 0.5) / spacing.step - 0.5
    distances = np.abs(positions[:, None] - np.arange(-3, positions[-1] + 4))
    weights = KERNELS.get(spacing.method, KERNELS["nearest"])(distances)
    coefficients = sliding_window_view(weights, side, axis=0) @ cosines(side).T
    return np.square(coefficients).sum(axis=1).mean(axis=0)
