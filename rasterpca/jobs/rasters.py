"""The rasters that several commands write: their planned size, and their lazy pixels."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import xarray as xr

from rasterpca.analysis.projection import Projection
from rasterpca.core.affine import AffineMap
from rasterpca.core.blanking import blank
from rasterpca.core.encoding import Encoding
from rasterpca.core.model import Model, fits_float32
from rasterpca.core.moments import Moments
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.core.variables import Dropped
from rasterpca.cube.bands import Bands
from rasterpca.cube.write import Output
from rasterpca.engine.chunks import each_chunk
from rasterpca.errors import InputError
from rasterpca.io.read.source import Stack
from rasterpca.jobs.job import PlannedRaster
from rasterpca.options import Analysis
from rasterpca.options.writing import Writing

SCORES, RECONSTRUCTED, OBSERVED = "pcs.tif", "reconstructed.tif", "observed.tif"
MEAN = "mean.tif"
PLANNED_MEAN = PlannedRaster([MEAN], 4, 8)
PLANNED_OBSERVED = PlannedRaster([OBSERVED], 1, 1)


def planned_scores(
    stack: Stack, analysis: Analysis, writing: Writing, split: bool = False
) -> PlannedRaster:
    """With -k as a share or "auto", the number of components is a range until the fit is done."""
    wanted = analysis.n_components or len(stack.bands)
    least, most = (wanted, wanted) if isinstance(wanted, int) else (1, len(stack.bands))
    size = np.dtype(writing.float_type("float32")).itemsize
    return PlannedRaster(score_names(most, split), least * size, most * size)


def planned_bands(name: str, stack: Stack, writing: Writing) -> PlannedRaster:
    size = len(stack.bands) * np.dtype(writing.float_type(stack.dtype)).itemsize
    if writing.dtype == "input":
        size = sum(np.dtype(band.dtype).itemsize for band in stack.bands)
    return PlannedRaster([name], size, size)


def score_names(components: int, split: bool) -> list[str]:
    return [f"pc{number}.tif" for number in range(1, components + 1)] if split else [SCORES]


def scores_output(
    projection: Projection, statistics: Statistics | None, writing: Writing, split: bool
) -> Output:
    """The raster of scores. `statistics` are those of the input, if it was measured."""
    model, kept = projection.model, projection.model.n_components
    _check_range(writing, model.score_dtype == "float32")
    scores = projection.scores(writing.float_type(model.score_dtype))
    return Output.of(
        score_names(kept, split), scores, known_moments(model.projection(kept), statistics)
    )


def bands_output(
    name: str,
    bands: xr.DataArray,
    model: Model,
    stored_as: tuple[Encoding | None, Dropped],
    writing: Writing,
    moments: list[Moments] | None = None,
) -> Output:
    """A raster of rebuilt or denoised bands, laid out like those that were read."""
    _check_range(writing, fits_float32(abs(model.moments.mean) + model.moments.std))
    encoding, dropped = stored_as
    return Output.of(
        [name], bands, moments, encoding if writing.dtype == "input" else None, dropped
    )


def observed_output(bands: Bands) -> Output:
    """The raster that counts each pixel's valid bands."""
    counts = each_chunk(_count_valid, bands.pixels, "float32", bands=1)
    array = bands.wrap(counts, ("band", {"band": ["observed"]}), {})
    dtype = np.min_scalar_type(len(bands.pixels)).name
    return Output.of([OBSERVED], array, encoding=replace(Encoding.plain(dtype, 1), fill=0))


def known_moments(affine: AffineMap, statistics: Statistics | None) -> list[Moments] | None:
    """The moments of each band that `affine` makes, if the fit's statistics give them.

    They do not if the fit had gaps or weights. The writer then measures them.
    """
    if statistics is None or statistics.gaps or statistics.is_weighted:
        return None
    return affine.output_moments(statistics.moments)


def _check_range(writing: Writing, is_in_range: bool) -> None:
    if writing.dtype == "float32" and not is_in_range:
        raise InputError("--dtype float32 cannot hold values of this size. Give --dtype float64.")


def _count_valid(block: Array) -> Array:
    counts = np.isfinite(block).sum(axis=0, dtype=np.uint16, keepdims=True).astype(np.float32)
    blank(counts, counts == 0)
    return counts
