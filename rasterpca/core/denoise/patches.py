"""A bounded sample of small squares of a raster, which does not depend on its chunks."""

from __future__ import annotations

import operator
from dataclasses import dataclass
from itertools import cycle
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rasterpca.core.denoise.cosines import cosines
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.sampling import STEPS
from rasterpca.core.strips import Array

PAINTED_SHARE = 0.6  # of the pairs of neighbours in a patch, that are equal


class PatchSample(NamedTuple):
    """Squares of a raster. `corners` are shaped (axis, patch), and `pixels` (band, patch, y, x).

    `is_painted` (band, patch) is true where most pixels equal their neighbours, as in a saturated
    area, which has no noise to measure.
    """

    corners: Array
    pixels: Array
    is_painted: Array

    @property
    def counts(self) -> Array:
        """How many patches each band has."""
        return np.isfinite(self.pixels[..., 0, 0]).sum(axis=1)

    def coefficients(self) -> Array:
        """The DCT, shaped (band, patch, frequency). Frequency 0 is the mean, or NaN if painted."""
        basis, found = cosines(self.pixels.shape[-1]), self.pixels.astype(float)
        for band, is_painted in zip(found, self.is_painted, strict=True):
            mean = np.where(is_painted, np.nan, band.mean(axis=(1, 2)))
            band[...] = basis @ (band - band[:, :1, :1]) @ basis.T
            band[:, 0, 0] = mean
        return found.reshape(*found.shape[:2], basis.size)


@dataclass(frozen=True)
class Patches:
    """A sampling plan: a `share` of the squares of `side` pixels that tile the raster.

    A larger patch is shrunk to `count` pixels a side, by keeping its lowest DCT coefficients. A
    patch with a gap is left out or, with `allows_gaps`, is NaN in the bands that have the gap.
    """

    side: int
    count: int
    share: float
    allows_gaps: bool

    def reduction(self, chunks: tuple[tuple[int, ...], ...]) -> Reduction[list[PatchSample]]:
        """Collect the patches. `chunks` are the chunk sizes along the rows and the columns."""
        is_cut = any(size % self.side for sizes in chunks for size in sizes[:-1])
        return Reduction(self._of, operator.add, (0, self.side - 1 if is_cut else 0))

    def joined(self, parts: list[PatchSample], bands: int) -> PatchSample:
        """The collected patches, in order of position. Empties `parts`, to save memory."""
        if not parts:
            pixels = np.empty((bands, 0, self.count, self.count))
            return PatchSample(np.empty((2, 0), int), pixels, np.empty((bands, 0), bool))
        whole = [np.concatenate(part, axis=1) for part in zip(*parts, strict=True)]
        parts.clear()
        return PatchSample(*(one[:, np.lexsort(whole[0])] for one in whole))

    def _of(self, chunk: Chunk) -> list[PatchSample]:
        corners = self._corners(chunk)
        if not corners.size:
            return []
        places = corners - np.array(chunk.corner)[:, None]
        patches = self._squares(chunk.values)[:, *places]
        patches = patches.astype(np.promote_types(patches.dtype, np.float32), copy=False)
        has_gap = ~np.isfinite(patches).all(axis=(2, 3))
        patches[has_gap] = np.nan
        is_whole = ~(has_gap.all(axis=0) if self.allows_gaps else has_gap.any(axis=0))
        if chunk.use is not None:
            is_whole &= self._squares(chunk.use)[*places].all(axis=(1, 2))
        patches = patches[:, is_whole]
        repeats = sum((np.diff(patches, axis=axis) == 0).mean(axis=(2, 3)) / 2 for axis in (2, 3))
        if self.count < self.side:
            shrink = cosines(self.count).T @ cosines(self.side)[: self.count]
            first = patches[..., :1, :1]
            patches = shrink @ (patches - first) @ shrink.T + first
        return [PatchSample(corners[:, is_whole], patches, np.asarray(repeats) > PAINTED_SHARE)]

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
        rank = sum(map(operator.mul, cells[::-1], cycle(STEPS)))
        chosen = np.nonzero(np.asarray(rank) % 1 < self.share)
        axes = zip(cells, chosen, sides, strict=True)
        return np.stack([cell.ravel()[index] * side for cell, index, side in axes])

    def _squares(self, values: Array) -> Array:
        return sliding_window_view(values, (self.side, self.side), axis=(-2, -1))
