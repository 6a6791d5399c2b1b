"""Denoising a cube with no settings. docs/denoising.md describes the method."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from operator import attrgetter
from typing import Any, Unpack, overload

import dask.array as da
import numpy as np
import xarray as xr

from rasterpca.analysis.fitting import measure
from rasterpca.analysis.gaps import filled_chunks
from rasterpca.analysis.projection import Projection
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
from rasterpca.core.model import Model
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Reduction, together
from rasterpca.core.strips import Array
from rasterpca.cube.bands import CLOUD, Bands
from rasterpca.cube.foreign import Cube, Data, check_bands_come_first
from rasterpca.cube.measurements import measurements_of
from rasterpca.cube.pixels import Pixels, Scene
from rasterpca.engine.chunks import as_chunks, each_chunk
from rasterpca.engine.cluster import connected
from rasterpca.engine.executor import Total, compute_in_memory
from rasterpca.errors import InputError
from rasterpca.options import Analysis, Nodata, ResourceKeywords, Resources
from rasterpca.options.parsing import parse_fills

SAMPLE_VALUES = 2_500_000  # in the patches of all bands and spacings together
LEAST_PATCHES, MOST_PATCHES = 24, 2500  # to aim for
FEWEST_PATCHES, FEW_PATCHES = 12, 200  # to make do with
PATCH_SIDES = (SIDE, 4, 2)


@overload
def denoise(
    cube: Cube,
    *,
    fill_gaps: bool = False,
    nodata: Nodata = None,
    dim: Hashable | None = None,
    **resources: Unpack[ResourceKeywords],
) -> Cube: ...
@overload
def denoise(
    cube: xr.Dataset,
    *,
    fill_gaps: bool = False,
    nodata: Nodata = None,
    dim: Hashable | None = None,
    **resources: Unpack[ResourceKeywords],
) -> xr.DataArray: ...
def denoise(
    cube: Data,
    *,
    fill_gaps: bool = False,
    nodata: Nodata = None,
    dim: Hashable | None = None,
    **resources: Unpack[ResourceKeywords],
) -> Any:
    """Remove noise from a cube, with no settings.

    One pass measures the bands and their noise. Nothing more is read until the result is computed.

    Parameters
    ----------
    cube
        A DataArray, a Dataset or a (band, y, x) array. Pixels under its `cloud` mask are copied.
    fill_gaps
        Predict the bands that a pixel lacks. Otherwise such a pixel is nodata (NaN).
    nodata
        As in `PCA`: the fill values, in place of those that are declared or found.
    dim
        The dimension of the bands, as in `PCA`.
    threads, memory, scheduler, progress
        As in `rasterpca.run`.

    Returns
    -------
    The same bands with less noise: lazy if `cube` is, and labelled if it is.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> clean = np.multiply.outer([3, 4, 5], np.add.outer(np.arange(64), np.arange(64)))
    >>> noisy = clean + rng.normal(size=clean.shape)
    >>> bool(np.std(denoise(noisy) - clean) < 0.5)
    True
    """
    check_bands_come_first(cube)
    fills = parse_fills(nodata)
    scene = Scene(measurements_of(cube, dim, fills).as_images(), finds_fill=fills is None)
    with connected(Resources.parse(**resources)) as connection:
        denoiser, _ = fit_denoiser(Pixels([scene], connection), fill_gaps)
    bands = scene.bands
    clean, _ = apply_denoiser(denoiser, bands, bands.dtype)
    return bands.with_values(clean if bands.is_lazy else compute_in_memory(clean, connection))


def fit_denoiser(pixels: Pixels, fill_gaps: bool) -> tuple[Denoiser, Noise]:
    """The bands' units do not matter, as each is divided by its own noise."""
    gauge = NoiseGauge(pixels, fill_gaps)
    statistics = measure(pixels, Analysis(fill_gaps=fill_gaps))
    if (noise := gauge.noise(statistics.moments)) is None:
        raise InputError(
            "No square of 2 x 2 stored pixels is valid in every band, so the noise cannot be "
            "measured. Give -k to rebuild the bands from their top components."
        )
    return Denoiser.fit(statistics, noise), noise


def apply_denoiser(denoiser: Denoiser, bands: Bands, dtype: str) -> tuple[da.Array, Total[Removed]]:
    """The lazy clean bands, and a total of what computing them removes. Clouds are copied."""
    if denoiser.model.analysis.fill_gaps:
        parts = filled_chunks(bands, denoiser.model.filler, MARGIN)
    else:
        parts = as_chunks(bands.pixels, bands.mask(CLOUD), MARGIN, inverted=True)
    parts = each_chunk(partial(denoiser.apply, dtype=dtype), parts, object)
    clean = each_chunk(attrgetter("values"), parts, dtype)
    return clean, Total(Reduction(attrgetter("removed"), Removed.merge), parts)


def top_components(model: Model, bands: Bands, dtype: str) -> da.Array:
    """The lazy bands, rebuilt from the components that a model keeps. Clouds are copied."""
    rebuilt, cloud = (
        Projection(model, bands).rebuilt(model.n_components, dtype).data,
        bands.mask(CLOUD),
    )
    return rebuilt if cloud is None else da.where(cloud, bands.pixels.astype(dtype), rebuilt)


class NoiseGauge:
    """Measures each band's noise in patches of one scene, which ride on the next pass over it."""

    def __init__(self, pixels: Pixels, allows_gaps: bool) -> None:
        self._pixels, self._bands, self._allows_gaps = pixels, pixels.first, allows_gaps
        self._steps = sorted({1.0, *(spacing.step for spacing in self._bands.spacings)})
        area = self._bands.pixels.size // len(self._bands.pixels)
        self._plans = [self._plan(step, SIDE, area) for step in self._steps]
        self._patches = pixels.scenes[0].ride(Total(together([*map(self._reduction, self._plans)])))

    def noise(self, moments: Moments) -> Noise | None:
        """Call after that pass. None if there is no patch to measure."""
        found = self._patches.result()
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
        """The corner of the patch that lies nearest to the middle of the scene."""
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
                found = self._pixels.reduce(self._reduction(other), "Measuring noise")
                plan, patches = other, other.coefficients(found, bands)
        return plan, patches

    def _plan(self, step: float, count: int, area: int) -> Patches:
        """Patches of `count` stored pixels a side: enough of them, if `area` pixels are valid."""
        fitting = SAMPLE_VALUES / (len(self._steps) * len(self._bands.pixels) * SIDE**2)
        covered = min(max(fitting, LEAST_PATCHES), MOST_PATCHES) * (SIDE * step) ** 2
        return Patches(round(count * step), count, min(1, covered / area), self._allows_gaps)

    def _reduction(self, plan: Patches) -> Reduction[PatchSample]:
        return plan.reduction(self._bands.pixels.chunks[-2:])


def _whole_counts(patches: Array) -> Array:
    return np.isfinite(patches[..., 1]).sum(axis=1)
