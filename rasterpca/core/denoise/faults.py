"""Stripes, dead lines and spikes, which are repaired before the noise is measured or filtered."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.denoise.patches import PatchSample
from rasterpca.core.denoise.spikes import Spikes, neighbours
from rasterpca.core.denoise.stripes import DEAD_REACH, Stripes
from rasterpca.core.gaps.fitting import moments_despite_gaps
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array

SPIKE_REACH = 2
LEAST_REPEATS = 4


@dataclass(frozen=True, eq=False)
class Faults:
    """The `stripes` in each direction that has any, and the model that finds `spikes`.

    `spike_counts` and `ceiling` are each band's number of spikes and highest value in the sample.
    `is_clipped` is true where that value occurs often, as it does in a saturated band.
    `moments` are those of the repaired sample, if the faults spoil those of the whole cube.
    """

    stripes: tuple[Stripes, ...]
    spikes: Spikes | None
    spike_counts: Array
    ceiling: Array
    is_clipped: Array
    moments: Moments | None

    @classmethod
    def repairing(cls, sample: PatchSample, stripes: tuple[Stripes, ...]) -> Faults:
        """Fit the spikes to a sample, and repair its pixels in place."""
        pixels = sample.pixels
        ceiling = np.fmax.reduce(pixels, axis=(1, 2, 3))
        is_clipped = (pixels == ceiling[:, None, None, None]).sum(axis=(1, 2, 3)) >= LEAST_REPEATS
        with one_blas_thread:
            for one in stripes:
                for patch, corner in zip(pixels.swapaxes(0, 1), sample.corners.T, strict=True):
                    one.remove(patch, corner)
            is_spoilt, counts = bool(stripes), np.zeros(len(pixels), int)
            if spikes := Spikes.fit(pixels):
                found = spikes.find(pixels)
                pixels[found.where] = found.values
                counts += np.bincount(found.where[0], minlength=len(pixels))
                is_spoilt |= spikes.are_common
        moments = moments_despite_gaps(pixels) if is_spoilt else None
        return cls(stripes, spikes, counts, ceiling, is_clipped, moments)

    def saturated(self, values: Array, corner: tuple[int, ...]) -> tuple[Array, ...]:
        """The indices of the saturated among (band, y, x) `values`, which start at `corner`.

        The sample may have missed them. Then they show by a neighbour of the same value.
        """
        high = np.flatnonzero(values >= self.ceiling[:, None, None])
        band, y, x = index = np.unravel_index(high, values.shape)
        is_kept = self.is_clipped[band] & (values[index] == self.ceiling[band])
        unsure = tuple(axis[~is_kept] for axis in index)
        is_kept[~is_kept] = (neighbours(values, unsure) == values[unsure][:, None]).any(axis=1)
        for one in self.stripes:
            if one.dead.any():
                is_kept &= ~one.dead[
                    band, y + corner[0] if one.lines.is_transposed else x + corner[1]
                ]
        return band[is_kept], y[is_kept], x[is_kept]

    @property
    def stripe_std(self) -> Array:
        return np.sqrt(sum((one.std**2 for one in self.stripes), np.zeros(len(self.ceiling))))

    @property
    def dead_lines(self) -> Array:
        return sum((one.dead.sum(axis=1) for one in self.stripes), np.zeros(len(self.ceiling), int))

    @property
    def reach(self) -> int:
        """How many pixels away a value can change a repair."""
        return SPIKE_REACH + DEAD_REACH * bool(self.dead_lines.any())
