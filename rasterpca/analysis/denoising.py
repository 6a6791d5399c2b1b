"""Denoising a cube with no settings. docs/denoising.md describes the method."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from operator import attrgetter
from typing import Any

import dask.array as da
import numpy as np

from rasterpca.analysis.fitting import check_enough, completed, measured, survey
from rasterpca.core.denoise.denoiser import MARGIN, Denoiser, Removed
from rasterpca.core.denoise.noise import (
    LEAST_NOISE,
    Noise,
    band_noise,
    detail_covariance,
    usual_values,
)
from rasterpca.core.denoise.patches import Patches, PatchSample
from rasterpca.core.denoise.shrinkage import SIDE
from rasterpca.core.gaps.fitting import GapFit
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Reduction, together
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.cube.bands import CLOUD, Bands
from rasterpca.cube.foreign import Data, check_bands_come_first
from rasterpca.engine.chunks import ArrayReduction, computed, each_chunk, tiles
from rasterpca.errors import InputError
from rasterpca.options import Analysis, Resources

SAMPLE_VALUES = 2_500_000  # in the patches of all bands and spacings together
LEAST_PATCHES, MOST_PATCHES = 24, 2500  # to aim for
FEWEST_PATCHES, FEW_PATCHES = 12, 200  # to make do with
PATCH_SIDES = (SIDE, 4, 2)


def denoise(cube: Data, *, fill_gaps: bool = False, dim: Hashable | None = None) -> Any:
    """The same bands with less noise: lazy if `cube` is, and labelled if it is.

    One pass measures the bands and their noise at once; nothing more is read until the result is
    computed. Pixels under the cube's `cloud` mask are copied. Those that lack a band are NaN,
    unless we `fill_gaps`.

    >>> rng = np.random.default_rng(0)
    >>> clean = np.multiply.outer([3, 4, 5], np.add.outer(np.arange(64), np.arange(64)))
    >>> noisy = clean + rng.normal(size=clean.shape)
    >>> bool(np.std(denoise(noisy) - clean) < 0.5)
    True
    """
    check_bands_come_first(cube)
    bands, analysis = Bands.of(cube, dim).as_images(), unit_free(Analysis(fill_gaps=fill_gaps))
    statistics, _, noise, _ = study_noise(bands, analysis, Resources())
    clean, _ = denoised(Denoiser.fit(statistics, required(noise)), clear_tiles(bands), bands.dtype)
    return bands.relabelled(clean if bands.is_lazy else computed(clean))


def unit_free(analysis: Analysis) -> Analysis:
    """For a survey of moments alone, which bands of any units allow."""
    return Analysis(standardize=True, fill_gaps=analysis.fill_gaps)


def study_noise(
    bands: Bands, analysis: Analysis, resources: Resources, *also: Reduction[Any]
) -> tuple[Statistics, GapFit | None, Noise | None, list[Any]]:
    """One pass as a rule: the bands' statistics, how their gaps were fitted, and their noise."""
    gauge = NoiseGauge(bands, resources, analysis.fill_gaps)
    statistics, (patches, *others) = survey(bands, analysis, resources, gauge.reduction, *also)
    check_enough(statistics, bands, resources)
    statistics, estimate = completed(statistics, lambda: [bands], resources)
    return statistics, estimate, gauge.noise(patches, statistics.moments), others


def clear_tiles(bands: Bands) -> da.Array:
    """What a denoiser takes: tiles with its margin, in which clouds are not to be used."""
    return tiles(bands.pixels, bands.mask(CLOUD), MARGIN, inverted=True)


def denoised(
    denoiser: Denoiser, parts: da.Array, dtype: str
) -> tuple[da.Array, ArrayReduction[Removed]]:
    """The clean bands of some tiles, and the sum of what computing them removes."""
    if denoiser.model.analysis.fill_gaps:
        parts = each_chunk(denoiser.model.filler.fill_chunk, parts, object)
    parts = each_chunk(partial(denoiser.apply, dtype=dtype), parts, object)
    clean = each_chunk(attrgetter("values"), parts, dtype)
    return clean, ArrayReduction(attrgetter("removed"), Removed.merge, [parts])


def required(noise: Noise | None) -> Noise:
    if noise is None:
        raise InputError(
            "No square of 2 x 2 stored pixels is valid in every band, so the noise cannot be "
            "measured. Give -k to rebuild the bands from their top components."
        )
    return noise


class NoiseGauge:
    """Measures each band's noise in patches of its own pixels, which the first pass gathers."""

    def __init__(self, bands: Bands, resources: Resources, allows_gaps: bool) -> None:
        self._bands, self._resources, self._allows_gaps = bands, resources, allows_gaps
        self._steps = sorted({1.0, *(spacing.step for spacing in bands.spacings)})
        self._area = bands.pixels.size // len(bands.pixels)
        self._plans = [self._plan(step, SIDE, self._area) for step in self._steps]
        self.reduction = together([self._measure(plan) for plan in self._plans])

    def noise(self, found: list[PatchSample], moments: Moments) -> Noise | None:
        """`found` is the result of `measure`. None if there is no patch to measure."""
        spacings = self._bands.spacings
        std, samples = np.zeros(len(spacings)), []
        # The finest step comes last, and its patches also tell what the cube is like.
        for step, plan, some in [*zip(self._steps, self._plans, found, strict=True)][::-1]:
            plan, patches = self._enough(step, plan, some, moments.count)
            if not _whole_counts(patches).all():
                return None
            for band, spacing in zip(patches, spacings, strict=True):
                band[:, 1:] /= spacing.deviations(plan.side, plan.count)[1:]
            # Finer bands help to tell texture from noise.
            helpers = [n for n, spacing in enumerate(spacings) if spacing.step <= step]
            if own := [n for n in helpers if spacings[n].step == step]:
                variance, count = band_noise(patches[helpers], plan.count)
                std[own] = np.sqrt(variance[np.isin(helpers, own)])
                samples.append(count)
        level, spread = usual_values(patches, moments)
        std[std < LEAST_NOISE * spread] = 0
        detail, focus = detail_covariance(patches), self._focus(some)
        return Noise(std, spacings, min(samples), level, spread, detail, focus)

    def _focus(self, found: PatchSample) -> tuple[int, int]:
        middle = np.array(self._bands.pixels.shape[-2:]) // 2
        places = np.hstack([corners[-2:] for corners, _ in found] + [np.empty((2, 0), int)])
        nearest = places[:, np.lexsort([*places, np.hypot(*(places - middle[:, None]))])[:1]]
        row, column = nearest[:, 0] if nearest.size else middle
        return int(row), int(column)

    def _enough(
        self, step: float, plan: Patches, found: PatchSample, valid: int
    ) -> tuple[Patches, Array]:
        """Where valid pixels are sparse or scattered, look again: for more, then for smaller."""
        bands = len(self._bands.pixels)
        patches = plan.coefficients(found, bands)
        for count in PATCH_SIDES:
            other = self._plan(step, count, valid)
            enough = min(other.share * valid / 4, FEW_PATCHES * (SIDE * step) ** 2)
            is_better = other.count < plan.count or other.share > 2 * plan.share
            if is_better and _whole_counts(patches).min() < max(
                enough / plan.side**2, FEWEST_PATCHES
            ):
                measure = self._measure(other)
                found = measured(self._bands, measure, self._resources, "Measuring noise")
                plan, patches = other, other.coefficients(found, bands)
        return plan, patches

    def _plan(self, step: float, count: int, area: int) -> Patches:
        """Patches of `count` stored pixels a side: enough of them, if `area` pixels are valid."""
        fitting = SAMPLE_VALUES / (len(self._steps) * len(self._bands.pixels) * SIDE**2)
        covered = min(max(fitting, LEAST_PATCHES), MOST_PATCHES) * (SIDE * step) ** 2
        return Patches(round(count * step), count, min(1, covered / area), self._allows_gaps)

    def _measure(self, plan: Patches) -> Reduction[PatchSample]:
        return plan.reduction(self._bands.pixels.chunks[-2:])


def _whole_counts(patches: Array) -> Array:
    return np.isfinite(patches[..., 1]).sum(axis=1)
