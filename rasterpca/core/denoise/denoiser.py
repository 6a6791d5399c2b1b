"""Denoising with no settings, chunk by chunk: stripes, then spikes, then noise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import isqrt
from typing import NamedTuple

import numpy as np

from rasterpca.core.blanking import blank, keep_only
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.denoise.faults import SPIKE_REACH, Faults
from rasterpca.core.denoise.noise import Noise
from rasterpca.core.denoise.noise_filter import NoiseFilter
from rasterpca.core.denoise.shrinkage import SIDE
from rasterpca.core.eigen import noise_axes
from rasterpca.core.model import Model, check_finite
from rasterpca.core.reduction import Chunk, Margin
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.options import Analysis

PIECE_COMPONENTS, PIECE_VALUES = 400_000, 2_000_000  # times pixels, that are filtered at once

Piece = tuple[range, range]
Index = tuple[Array, ...]


class Removed(NamedTuple):
    """For each band, the sum of the squares of all that was taken, and the count of its spikes."""

    pixels: int
    squares: Array | float
    spikes: Array | int

    def merge(self, other: Removed) -> Removed:
        return Removed(
            self.pixels + other.pixels, self.squares + other.squares, self.spikes + other.spikes
        )

    @property
    def root_mean_square(self) -> Array:
        return np.sqrt(np.divide(self.squares, self.pixels))


@dataclass(frozen=True, eq=False)
class Denoised:
    """`steps` are two images: what was taken from one band as stripes, and as spikes."""

    values: Array
    removed: Removed
    steps: Array


@dataclass(frozen=True, eq=False)
class Denoiser:
    """A fitted denoiser. `model` is the PCA of the bands divided by their noise."""

    model: Model
    faults: Faults
    filter: NoiseFilter

    @classmethod
    def fit(cls, statistics: Statistics, noise: Noise, faults: Faults) -> Denoiser:
        moments, variance = statistics.moments, noise.pixel_unit**2
        check_finite(statistics.variables, moments.scatter.diagonal())
        noise_filter = NoiseFilter.fit(noise, faults.moments or moments)
        analysis = Analysis(
            n_components=len(noise_filter.forward),
            method="mnf",
            standardize=False,
            fill_gaps=statistics.gaps is not None,
        )
        statistics = replace(statistics, noise_variance=variance)
        model = Model(statistics, analysis, *noise_axes(moments, np.diag(variance)))
        return cls(model, faults, noise_filter)

    @property
    def margin(self) -> Margin:
        return (SIDE - 1 + self.faults.reach,) * 2

    def apply(self, chunk: Chunk, dtype: str, shown: int = 0) -> Denoised:
        """A chunk's own pixels, and the `steps` of the band `shown`. Unused pixels are copied."""
        result = np.empty(chunk.own_values.shape, dtype)
        steps = np.zeros((2, *result.shape[1:]), np.float32)
        removed = Removed(0, 0.0, np.zeros(len(result), int))
        *_, rows, columns = chunk.spans
        with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
            for image, piece in product(
                np.ndindex(result.shape[1:-2]), self._pieces(rows, columns)
            ):
                use = None if chunk.use is None else chunk.use[image]
                part = Chunk(chunk.values[:, *image], use, chunk.corner[-2:], ())
                at = np.s_[:, *image, *map(_shifted, piece, (rows.start, columns.start))]
                removed = removed.merge(self._clean(part, piece, result[at], steps[at], shown))
        if chunk.own_use is not None:
            np.copyto(result, chunk.own_values, "same_kind", where=~chunk.own_use)
        return Denoised(result, removed, steps)

    def _pieces(self, rows: range, columns: range) -> Iterator[Piece]:
        """Parts that stay in the CPU's cache."""
        components, bands = self.filter.forward.shape
        pixels = max(min(PIECE_COMPONENTS // components, PIECE_VALUES // bands), (4 * SIDE) ** 2)
        down = _even_parts(rows, isqrt(pixels))
        return product(down, _even_parts(columns, pixels // (len(down[0]) + 2 * SIDE)))

    def _clean(self, image: Chunk, piece: Piece, out: Array, steps: Array, shown: int) -> Removed:
        """Write one piece of an image into `out` and `steps`."""
        given = image.values[:, *map(_shifted, piece, image.corner)]
        if np.isnan(given[0]).all():
            out[...] = np.nan
            return Removed(0, 0.0, 0)
        frame = [
            range((one.start // SIDE - 1) * SIDE, (1 - -one.stop // SIDE) * SIDE) for one in piece
        ]  # of whole blocks, which lie as in the whole raster
        rows, columns = map(_shifted, piece, [span.start for span in frame])
        values, saturated = self._without_stripes(image, frame)
        own, spikes = values[:, rows, columns], np.zeros(len(given), int)
        steps[0] = given[shown] - own[shown]
        if self.faults.spikes:
            found = self.faults.spikes.find(values)
            values[found.where] = found.values
            steps[1] = given[shown] - own[shown] - steps[0]
            spikes += np.bincount(_inside(found.where, rows, columns)[0], minlength=len(given))
            flat: Array = np.ravel_multi_index(saturated, values.shape)
            is_spike = np.isin(flat, np.ravel_multi_index(found.where, values.shape))
            saturated = tuple(axis[~is_spike] for axis in saturated)

        clean = own.copy()
        unit = self.filter.unit.astype(clean.dtype)[:, None, None]
        noise = self.filter.noise_in(values, (rows, columns))
        clean -= noise * unit
        is_valid, kept = np.isfinite(clean[0]), _inside(saturated, rows, columns)
        clean[kept] = np.where(is_valid[kept[1:]], given[kept], np.nan)
        out[...] = clean
        removed = np.subtract(given, clean, out=clean)
        removed /= unit
        if not is_valid.all():
            keep_only(removed, is_valid)
        removed = removed.reshape(len(removed), -1)
        squares = np.vecdot(removed, removed) * self.filter.unit**2
        return Removed(int(is_valid.sum()), squares, spikes)

    def _without_stripes(self, image: Chunk, frame: list[range]) -> tuple[Array, Index]:
        """A copy of the pixels in `frame`, and which are saturated. Unused ones are NaN."""
        extra = self.faults.reach - SPIKE_REACH  # the frame holds what the spikes need
        wide = [range(span.start - extra, span.stop + extra) for span in frame]
        known = [
            range(max(span.start, start), min(span.stop, start + size))
            for span, start, size in zip(wide, image.corner, image.values.shape[1:], strict=True)
        ]
        source, corner = tuple(map(_shifted, known, image.corner)), (known[0].start, known[1].start)
        values = np.empty((len(image.values), *map(len, wide)), image.values.dtype)
        if known != wide:
            values.fill(np.nan)
        inside = values[:, *map(_shifted, known, [span.start for span in wide])]
        inside[...] = image.values[:, *source]
        if image.use is not None:
            blank(inside, ~image.use[source])
        saturated = _inside(self.faults.saturated(inside, corner), *map(_shifted, frame, corner))
        for stripes in self.faults.stripes:
            stripes.remove(inside, corner)
        framed = values[:, *map(_shifted, frame, [span.start for span in wide])]
        return np.ascontiguousarray(framed), saturated


def _inside(index: Index, rows: slice, columns: slice) -> Index:
    """Those of these (band, y, x) indices that lie in a window, counted from its corner."""
    band, y, x = index
    is_inside = (rows.start <= y) & (y < rows.stop) & (columns.start <= x) & (x < columns.stop)
    return band[is_inside], y[is_inside] - rows.start, x[is_inside] - columns.start


def _even_parts(span: range, longest: int) -> list[range]:
    count = -(-len(span) // longest)
    size = -(-len(span) // (count * SIDE)) * SIDE
    return [span[start : start + size] for start in range(0, len(span), size)]


def _shifted(span: range, origin: int) -> slice:
    return slice(span.start - origin, span.stop - origin)
