"""Measures a scene's noise and spikes in a bounded sample of patches."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

import numpy as np

from rasterpca.core.denoise.faults import Faults
from rasterpca.core.denoise.noise import Noise
from rasterpca.core.denoise.patches import Patches, PatchSample
from rasterpca.core.denoise.shrinkage import SIDE
from rasterpca.core.denoise.stripes import Stripes
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Reduction, together
from rasterpca.cube.pixels import Pixels
from rasterpca.engine.executor import Total

SAMPLE_VALUES = 2_500_000  # in the patches of all bands and spacings together
LEAST_PATCHES, MOST_PATCHES = 24, 2500  # to aim for
FEWEST_PATCHES, FEW_PATCHES = 12, 200  # to make do with
PATCH_SIDES = (SIDE, 4, 2)


class Measured(NamedTuple):
    """A scene's noise and its other faults. `focus` is a valid pixel near its middle."""

    noise: Noise
    faults: Faults
    focus: tuple[int, int]


class NoiseGauge:
    """Collects patches of one scene during the next pass over it, and measures their noise."""

    def __init__(self, pixels: Pixels, allows_gaps: bool) -> None:
        self._pixels, self._bands, self._allows_gaps = pixels, pixels.first, allows_gaps
        self._steps = sorted({1.0, *(spacing.step for spacing in self._bands.spacings)})
        area = prod(self._bands.pixels.shape[1:])
        self._plans = [self._plan(step, SIDE, area) for step in self._steps]
        self._patches = pixels.scenes[0].ride(Total(together([*map(self._reduction, self._plans)])))

    def measure(self, moments: Moments, stripes: tuple[Stripes, ...] = ()) -> Measured | None:
        """The noise and the faults, once that pass has run. None if no patch is valid."""
        spacings, patches = self._bands.spacings, {}
        # The finest step comes last, and its patches also tell what the cube is like.
        collected = list(zip(self._steps, self._plans, self._patches.result(), strict=True))
        for step, plan, some in reversed(collected):
            plan, sample = self._enough(step, plan, some, moments.count)
            if not sample.counts.all():
                return None
            if step == 1:
                faults = Faults.repairing(sample, stripes)
            patches[step] = sample.coefficients()
            for band, spacing in zip(patches[step], spacings, strict=True):
                band[:, 1:] /= spacing.deviations(plan.side, plan.count)[1:]
        noise = Noise.measure(patches, spacings, faults.moments or moments)
        return Measured(noise, faults, self._focus(sample))

    def _focus(self, sample: PatchSample) -> tuple[int, int]:
        """The corner of the patch that lies nearest to the middle of the scene."""
        middle, places = np.array(self._bands.pixels.shape[-2:]) // 2, sample.corners[-2:]
        row, column = places[:, np.hypot(*(places - middle[:, None])).argmin()]
        return int(row), int(column)

    def _enough(
        self, step: float, plan: Patches, found: list[PatchSample], valid: int
    ) -> tuple[Patches, PatchSample]:
        """The sample. If it is too small, further passes take more patches, then smaller ones."""
        bands = len(self._bands.pixels)
        sample = plan.joined(found, bands)
        for count in PATCH_SIDES:
            other = self._plan(step, count, valid)
            enough = min(other.share * valid / 4, FEW_PATCHES * (SIDE * step) ** 2)
            is_better = other.count < plan.count or other.share > 2 * plan.share
            if is_better and sample.counts.min() < max(enough / plan.side**2, FEWEST_PATCHES):
                found = self._pixels.reduce(self._reduction(other), "Measuring noise")
                plan, sample = other, other.joined(found, bands)
        return plan, sample

    def _plan(self, step: float, count: int, area: int) -> Patches:
        """Patches of `count` stored pixels a side: enough of them, if `area` pixels are valid."""
        fitting = SAMPLE_VALUES / (len(self._steps) * len(self._bands.pixels) * SIDE**2)
        covered = min(max(fitting, LEAST_PATCHES), MOST_PATCHES) * (SIDE * step) ** 2
        return Patches(round(count * step), count, min(1, covered / area), self._allows_gaps)

    def _reduction(self, plan: Patches) -> Reduction[list[PatchSample]]:
        return plan.reduction(self._bands.pixels.chunks[-2:])
