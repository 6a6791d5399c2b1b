"""A bounded sample of small squares of a raster, which does not depend on its chunks."""

from __future__ import annotations

import operator
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rasterpca.core.denoise.cosines import cosines
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array

PLASTIC_NUMBER = 1.324717957244746  # the multiples of its powers spread most evenly over a plane
PAINTED_SHARE = 0.6

PatchSample = list[tuple[Array, Array]]  # for each chunk, the patches' corners and coefficients


@dataclass(frozen=True)
class Patches:
    """A sampling plan: a `share` of the squares of `side` pixels that tile the raster.

    Each patch is kept as its lowest `count` x `count` DCT coefficients. A patch with a gap is left
    out or, with `allows_gaps`, is NaN in the bands that have the gap.
    """

    side: int
    count: int
    share: float
    allows_gaps: bool

    def reduction(self, chunks: tuple[tuple[int, ...], ...]) -> Reduction[PatchSample]:
        """Collect the patches. `chunks` are the chunk sizes along the rows and the columns."""
        is_cut = any(size % self.side for sizes in chunks for size in sizes[:-1])
        return Reduction(self._of, operator.add, (0, self.side - 1 if is_cut else 0))

    def coefficients(self, found: PatchSample, bands: int) -> Array:
        """The collected coefficients, shaped (band, patch, frequency), in order of position.

        Frequency 0 holds the patch's first pixel instead of its mean. It is NaN if most pixels
        equal their neighbours, as in a painted area, which has no noise to measure.
        """
        if not found:
            return np.empty((bands, 0, self.count**2))
        corners, coefficients = (np.concatenate(part, axis=1) for part in zip(*found, strict=True))
        return coefficients[:, np.lexsort(corners)]

    def _of(self, chunk: Chunk) -> PatchSample:
        corners = self._corners(chunk)
        if not corners.size:
            return []
        places = corners - np.array(chunk.corner)[:, None]
        patches = self._squares(chunk.values)[:, *places].astype(float)
        has_gap = ~np.isfinite(patches).all(axis=(2, 3))
        patches[has_gap] = np.nan
        is_whole = ~(has_gap.all(axis=0) if self.allows_gaps else has_gap.any(axis=0))
        if chunk.use is not None:
            is_whole &= self._squares(chunk.use)[*places].all(axis=(1, 2))
        patches, basis = patches[:, is_whole], cosines(self.side)[: self.count]
        coefficients = basis @ (patches - patches[..., :1, :1]) @ basis.T
        repeats = sum((np.diff(patches, axis=axis) == 0).mean(axis=(2, 3)) / 2 for axis in (2, 3))
        coefficients[..., 0, 0] = np.where(repeats > PAINTED_SHARE, np.nan, patches[..., 0, 0])
        return [(corners[:, is_whole], coefficients.reshape(*patches.shape[:2], self.count**2))]

    def _corners(self, chunk: Chunk) -> Array:
        """The chosen patches that start in the chunk and end in the raster, as (axis, patch)."""
        sides = [1] * (len(chunk.corner) - 2) + [self.side] * 2
        ends = np.add(chunk.corner, chunk.values.shape[1:])
        cells = np.ix_(
            *(
                np.arange(-(-span.start // side), min(-(-span.stop // side), end // side))
                for span, side, end in zip(chunk.spans, sides, ends, strict=True)
            )
        )
        rank = sum(cell * PLASTIC_NUMBER**-power for power, cell in enumerate(cells[::-1], 1))
        chosen = np.nonzero(np.asarray(rank) % 1 < self.share)
        axes = zip(cells, chosen, sides, strict=True)
        return np.stack([cell.ravel()[index] * side for cell, index, side in axes])

    def _squares(self, values: Array) -> Array:
        return sliding_window_view(values, (self.side, self.side), axis=(-2, -1))
