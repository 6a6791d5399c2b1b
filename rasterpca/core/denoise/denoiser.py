"""Denoising with no settings, chunk by chunk: stripes, then spikes, then noise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import isqrt
from typing import Any, NamedTuple

import numpy as np

from rasterpca.core.blanking import blank, keep_only
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.denoise.faults import SPIKE_REACH, Faults
from rasterpca.core.denoise.noise import Noise
from rasterpca.core.denoise.noise_filter import NoiseFilter
from rasterpca.core.denoise.shrinkage import SIDE
from rasterpca.core.eigen import principal_axes, with_fixed_signs
from rasterpca.core.model import Model, check_finite
from rasterpca.core.reduction import Chunk, Margin
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.options import Analysis

# The most values that are filtered at once: in the components, and in the bands.
PIECE_COMPONENTS, PIECE_VALUES = 400_000, 1_200_000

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
    """A denoised chunk. `steps` are two images: one band's removed stripes, and its spikes."""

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
            n_components=noise_filter.n_components,
            method="mnf",
            standardize=False,
            fill_gaps=statistics.gaps is not None,
        )
        statistics = replace(statistics, noise_variance=variance)
        covariance = moments.covariance
        covariance /= np.outer(noise_filter.unit, noise_filter.unit)
        values, axes = principal_axes(covariance)
        model = Model(statistics, analysis, values, with_fixed_signs(axes / noise_filter.unit))
        return cls(model, faults, noise_filter)

    @property
    def margin(self) -> Margin:
        return (SIDE - 1 + self.faults.reach,) * 2

    def apply(self, chunk: Chunk, dtype: str, shown: int = 0) -> Denoised:
        """Denoise a chunk, with the `steps` of the band `shown`. Unused pixels are copied."""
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
        """Cut these rows and columns into pieces that fit in the CPU's cache."""
        components, bands = self.filter.forward.shape
        pixels = max(min(PIECE_COMPONENTS // components, PIECE_VALUES // bands), 8 * SIDE**2)
        down = _even_parts(rows, isqrt(pixels))
        return product(down, _even_parts(columns, pixels // (len(down[0]) + 2 * SIDE)))

    def _clean(self, image: Chunk, piece: Piece, out: Array, steps: Array, shown: int) -> Removed:
        """Write one piece of an image into `out` and `steps`."""
        # The frame is of whole blocks, which lie as in the whole raster.
        extra = self.faults.reach - SPIKE_REACH  # what spikes need lies within those blocks
        frame = [
            range((one.start // SIDE - 1) * SIDE - extra, (1 - -one.stop // SIDE) * SIDE + extra)
            for one in piece
        ]
        values, corner = _framed(image, frame), (frame[0].start, frame[1].start)
        if values is None:
            out[...] = np.nan
            return Removed(0, 0.0, 0)
        rows, columns = map(_shifted, piece, corner)
        own = values[:, rows, columns]
        given, saturated = own.copy(), _inside(self.faults.saturated(values, corner), rows, columns)
        for stripes in self.faults.stripes:
            stripes.remove(values, corner)
        steps[0], spikes = given[shown] - own[shown], np.zeros(len(given), int)
        if self.faults.spikes:
            found = self.faults.spikes.find(values)
            values[found.where] = found.values
            steps[1] = given[shown] - own[shown] - steps[0]
            spiked = _inside(found.where, rows, columns)
            spikes += np.bincount(spiked[0], minlength=len(given))
            flat: list[Any] = [np.ravel_multi_index(one, own.shape) for one in (saturated, spiked)]
            saturated = tuple(np.compress(~np.isin(flat[0], flat[1]), saturated, axis=1))

        blocks = values[:, extra : values.shape[1] - extra, extra : values.shape[2] - extra]
        inner = [slice(one.start - extra, one.stop - extra) for one in (rows, columns)]
        clean = self.filter.noise_in(blocks, (inner[0], inner[1]))
        np.subtract(own, clean, out=clean)
        is_valid = np.isfinite(clean[0])
        clean[saturated] = np.where(is_valid[saturated[1:]], given[saturated], np.nan)
        out[...] = clean
        given -= clean
        given *= (1 / self.filter.unit).astype(given.dtype)[:, None, None]
        if extra or not is_valid.all():  # a dead line may have been nodata
            keep_only(given, np.isfinite(given))
        removed = given.reshape(len(given), -1)
        return Removed(
            int(is_valid.sum()), np.vecdot(removed, removed) * self.filter.unit**2, spikes
        )


def _framed(image: Chunk, frame: list[range]) -> Array | None:
    """A copy of the pixels in `frame`, if it has any. Unknown and unused ones are NaN."""
    known = [
        range(max(span.start, start), min(span.stop, start + size))
        for span, start, size in zip(frame, image.corner, image.values.shape[1:], strict=True)
    ]
    source = tuple(map(_shifted, known, image.corner))
    if np.isnan(image.values[0][source]).all():
        return None
    dtype = np.promote_types(image.values.dtype, np.float32)
    values = np.empty((len(image.values), *map(len, frame)), dtype)
    if known != frame:
        values.fill(np.nan)
    inside = values[:, *map(_shifted, known, [span.start for span in frame])]
    inside[...] = image.values[:, *source]
    if image.use is not None:
        blank(inside, ~image.use[source])
    return values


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
