"""The RX detector (Reed and Yu, 1990): the squared Mahalanobis distance from the scene's mean."""

from __future__ import annotations

from dataclasses import dataclass

from rasterpca.core.affine import AffineMap
from rasterpca.core.distances import squared_lengths, whitening
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import NO_MARGIN, Margin
from rasterpca.core.strips import Array


@dataclass(frozen=True, eq=False)
class GlobalDetector:
    whitening: AffineMap
    margin: Margin = NO_MARGIN

    @classmethod
    def fit(cls, moments: Moments) -> GlobalDetector:
        return cls(whitening(moments))

    def score(self, block: Array) -> Array:
        """The scores of a (band, y, x) block, as one layer. They are NaN where any band is."""
        return squared_lengths(self.whitening.apply(block, "float32"))[None]
