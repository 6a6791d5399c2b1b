"""One band's range, mean and standard deviation, which a GIS needs to stretch it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array


@dataclass(frozen=True)
class Summary:
    """The minimum, maximum and moments of one band."""

    minimum: float
    maximum: float
    moments: Moments

    @classmethod
    def of(cls, band: Array, *, range_only: bool = False) -> Summary:
        """Summarise the pixels of one band that are not NaN."""
        minimum = float(np.fmin.reduce(band, axis=None, initial=np.nan))
        if np.isnan(minimum):
            return cls(np.inf, -np.inf, Moments.empty(1))
        moments = Moments.empty(1) if range_only else Moments.of(band[None])
        return cls(minimum, float(np.fmax.reduce(band, axis=None)), moments)

    def merge(self, other: Summary) -> Summary:
        return Summary(
            min(self.minimum, other.minimum),
            max(self.maximum, other.maximum),
            self.moments.merge(other.moments),
        )
