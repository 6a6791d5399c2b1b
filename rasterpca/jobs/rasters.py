"""What each raster of a result holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import zip_longest

import numpy as np
import xarray as xr

from rasterpca.analysis.denoising import clear_tiles, denoised
from rasterpca.analysis.estimator import PCA
from rasterpca.core.affine import AffineMap
from rasterpca.core.blanking import blank
from rasterpca.core.denoise.denoiser import MARGIN, Removed
from rasterpca.core.encoding import Encoding
from rasterpca.core.model import fit_float32
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import NO_MARGIN
from rasterpca.core.stretch import decorrelation
from rasterpca.core.strips import Array
from rasterpca.core.variables import Variable
from rasterpca.cube.bands import CLOUD, FIT, Bands
from rasterpca.cube.write import Output
from rasterpca.engine.chunks import ArrayReduction, each_chunk, tiles
from rasterpca.engine.executor import chunk_bytes
from rasterpca.errors import InputError
from rasterpca.io.read.reader import Reader
from rasterpca.io.read.source import Stack
from rasterpca.io.write.geotiff import COLOURS
from rasterpca.jobs.findings import Findings
from rasterpca.jobs.result import OBSERVED, RECONSTRUCTED, RESIDUAL, SCORES, STRETCH
from rasterpca.options import MIB, Analysis, Writing, parse_components

FILTER_BYTES = 4 * MIB


class Rasters:
    """The rasters of one scene, whose bands are in the model's order. `tiles` are of its input."""

    def __init__(
        self, reader: Reader, cube: xr.DataArray, findings: Findings, writing: Writing
    ) -> None:
        self._reader, self._cube, self._findings, self._writing = reader, cube, findings, writing
        model, self._bands = findings.model, Bands.of(cube)
        # Gaps are filled here, once for all rasters.
        self._pca = PCA.from_model(
            replace(model, analysis=replace(model.analysis, fill_gaps=False))
        )
        self._filled = cube
        if model.analysis.fill_gaps:
            self._filled = cube.copy(deep=False, data=self._bands.filled(model.filler).pixels)
        self._float_type = writing.float_type(self._bands.dtype)
        self._filtered = None
        if findings.denoiser:
            self.tiles = clear_tiles(self._bands)
            self._filtered = denoised(findings.denoiser, self.tiles, self._float_type)
        else:
            self.tiles = tiles(self._bands.pixels, self._bands.mask(FIT), NO_MARGIN)

    def output(self, name: str) -> Output:
        if name == SCORES:
            dtype = self._writing.float_type(self._findings.model.score_dtype)
            _check_range(dtype, self._findings.model.score_dtype == "float32")
            scores = self._pca.transform(self._filled, dtype=dtype)
            return Output.of(scores, self._moments_after(self._findings.model.projection))
        if name == OBSERVED:
            return self._observed()
        if name == STRETCH:
            return self._stretched()
        moments = self._findings.model.moments
        _check_range(self._writing.dtype, fit_float32(abs(moments.mean) + moments.std))
        dropped = self._reader.stack.dropped
        if name == RESIDUAL:
            return Output.of(self._residual(), dropped=dropped)
        encoding = self._reader.encoding if self._writing.dtype == "input" else None
        array = self._reconstructed if name == RECONSTRUCTED else self.denoised
        known = None if self._filtered else self._moments_after(self._findings.model.reconstruction)
        return Output.of(array, known, encoding, dropped)

    @property
    def input_bytes(self) -> int:
        """The size of a chunk as it is read, with the filter's own room."""
        if self._filtered:
            return chunk_bytes(self._bands.pixels, MARGIN) + FILTER_BYTES
        return chunk_bytes(self._bands.pixels)

    @property
    def removed(self) -> ArrayReduction[Removed] | None:
        return self._filtered[1] if self._filtered else None

    def _observed(self) -> Output:
        counts = each_chunk(_count_valid, self._bands.pixels, "float32", bands=1)
        array = self._bands.wrapped(counts, ("band", {"band": ["observed"]}), {})
        dtype = np.min_scalar_type(len(self._cube)).name
        return Output.of(array, encoding=replace(Encoding.plain(dtype, 1), fill=0))

    def _stretched(self) -> Output:
        affine, moments = decorrelation(self._findings.model), self._findings.model.moments
        array = self._bands.relabelled(self._bands.mapped(affine, "float32"))
        output = Output.of(
            array, affine.output_moments(moments), Encoding.plain("uint8", len(array))
        )
        pairs = zip_longest(self._bands.variables, COLOURS)
        shown = [Variable(variable.name, colour) for variable, colour in pairs]
        return replace(output, layout=replace(output.layout, variables=shown))

    @cached_property
    def _reconstructed(self) -> xr.DataArray:
        return self._pca.reconstruct(self._filled, dtype=self._float_type)

    @cached_property
    def denoised(self) -> xr.DataArray:
        if self._filtered:
            return self._bands.relabelled(self._filtered[0])
        cube, rebuilt = self._cube, self._reconstructed
        if CLOUD not in cube.coords:
            return rebuilt
        return rebuilt.where(~cube[CLOUD].variable, cube.variable.astype(self._float_type))

    def _residual(self) -> xr.DataArray:
        difference = self._cube.data - self.denoised.data
        return self._bands.relabelled(difference.astype(self._float_type))

    def _moments_after(self, affine: Callable[[int], AffineMap]) -> list[Moments] | None:
        """None if they must be measured: filled values vary less than the model's moments say."""
        statistics, kept = self._findings.statistics, self._findings.model.n_components
        return (
            affine(kept).output_moments(statistics.moments)
            if statistics and not statistics.gaps
            else None
        )


def _check_range(dtype: str | None, fits_float32: bool) -> None:
    if dtype == "float32" and not fits_float32:
        raise InputError("--dtype float32 cannot hold values of this size. Give --dtype float64.")


def _count_valid(block: Array) -> Array:
    counts = np.isfinite(block).sum(axis=0, dtype=np.uint16, keepdims=True).astype(np.float32)
    blank(counts, counts == 0)
    return counts


def output_bytes(
    stack: Stack, rasters: list[str], analysis: Analysis, writing: Writing
) -> tuple[int, int]:
    """The least and the most that the pixels take. Only the fit tells what a share keeps."""
    count = len(stack.bands)
    wanted = parse_components(analysis.n_components) or count

    def size(components: int) -> int:
        scores = min(components, count) * np.dtype(writing.float_type("float32")).itemsize
        floats = count * np.dtype(writing.float_type(stack.dtype)).itemsize
        stored = sum(np.dtype(band.dtype).itemsize for band in stack.bands)
        bands = stored if writing.dtype == "input" else floats
        sizes = {SCORES: scores, RESIDUAL: floats, STRETCH: count, OBSERVED: 1}
        return stack.grid.window.area * sum(sizes.get(name, bands) for name in rasters)

    return (size(wanted), size(wanted)) if isinstance(wanted, int) else (size(1), size(count))
