"""Denoising with no settings: PCA in noise units, a spatial filter, and back."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from math import isqrt, log, sqrt
from typing import NamedTuple

import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.blanking import blank, keep_only
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.denoise.noise import Noise, noise_floor
from rasterpca.core.denoise.shrinkage import SIDE, Shrinkage
from rasterpca.core.eigen import noise_axes, principal_axes
from rasterpca.core.model import Model, check_finite
from rasterpca.core.reduction import Chunk
from rasterpca.core.spacing import Spacing
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.options import Analysis

MARGIN = (SIDE, SIDE)
WILD = 100  # a deviation of this many spreads is that of a few pixels, and hides the rest
LARGEST_SCORE = 1e8  # whose fourth power float32 holds. A pixel beyond is spared as an outlier
PIECE_VALUES = 400_000  # components times pixels, filtered at once


class Removed(NamedTuple):
    """The sum of the squares of what was taken from each band, in so many pixels."""

    pixels: int
    squares: Array | float

    def merge(self, other: Removed) -> Removed:
        return Removed(self.pixels + other.pixels, self.squares + other.squares)

    @property
    def root_mean_square(self) -> Array:
        return np.sqrt(np.divide(self.squares, self.pixels))


@dataclass(frozen=True, eq=False)
class Denoised:
    values: Array
    removed: Removed


@dataclass(frozen=True, eq=False)
class Denoiser:
    """A fitted filter: `forward` gives the images to shrink, and `back` the bands from them.

    `model` is the PCA of the bands divided by `pixel_noise`, their noise's standard deviation.
    """

    model: Model
    pixel_noise: Array
    forward: AffineMap
    shrinkage: Shrinkage
    back: AffineMap

    @classmethod
    def fit(cls, statistics: Statistics, noise: Noise) -> Denoiser:
        moments, bands = statistics.moments, len(statistics.variables)
        pixel_noise = noise.pixel_unit
        check_finite(statistics.variables, moments.scatter.diagonal())
        model = Model(
            replace(statistics, noise_variance=pixel_noise**2),
            Analysis(method="mnf", standardize=False, fill_gaps=statistics.gaps is not None),
            *noise_axes(moments, np.diag(pixel_noise**2)),
        )
        pixel_noise[pixel_noise == 0] = 1  # any unit will do for a constant band
        is_wild = (moments.std > WILD * noise.spread).any()
        if set(noise.spacings) == {Spacing()} and not is_wild:
            # The noise is itself an estimate, whose errors pass for weak components.
            floor = noise_floor(bands, moments.count) * (1.02 + 3 * sqrt(2 / noise.samples))
            kept = max(1, int((model.eigenvalues > floor).sum()))
            model = replace(model, analysis=replace(model.analysis, n_components=kept))
            return cls(model, pixel_noise, *_with_kept_components(model, noise))
        return cls(model, pixel_noise, *_with_all_bands(pixel_noise, noise))

    def apply(self, chunk: Chunk, dtype: str) -> Denoised:
        """A chunk's own pixels. Those that are not to be used are copied."""
        result, removed = np.empty(chunk.own_values.shape, dtype), Removed(0, 0.0)
        *_, rows, columns = chunk.spans
        corner = chunk.corner[-2:]
        with one_blas_thread:
            for image in np.ndindex(result.shape[1:-2]):
                values = chunk.values[:, *image]
                use = None if chunk.use is None else chunk.use[image]
                for piece in self._pieces(rows, columns):
                    out = result[:, *image, *map(_shifted, piece, (rows.start, columns.start))]
                    filtered = self._filtered(values, use, piece, corner)
                    if filtered is None:
                        out[...] = np.nan
                        continue
                    given = values[:, *map(_shifted, piece, corner)]
                    clean = self.back.apply(filtered, np.promote_types(dtype, given.dtype))
                    removed = removed.merge(self._spare_outliers(given, clean))
                    out[...] = clean
        if chunk.own_use is not None:
            np.copyto(result, chunk.own_values, "same_kind", where=~chunk.own_use)
        return Denoised(result, removed)

    def _pieces(self, rows: range, columns: range) -> Iterator[tuple[range, range]]:
        """Parts that stay in the CPU's cache."""
        pixels = max(PIECE_VALUES // len(self.forward.matrix), (4 * SIDE) ** 2)
        down = _even_parts(rows, isqrt(pixels))
        return product(down, _even_parts(columns, pixels // (len(down[0]) + 2 * SIDE)))

    def _filtered(
        self, values: Array, use: Array | None, piece: tuple[range, range], corner: tuple[int, ...]
    ) -> Array | None:
        """A piece's filtered components, if it has any pixel. Blocks lie as in the whole raster."""
        frame = [
            range((one.start // SIDE - 1) * SIDE, (1 - -one.stop // SIDE) * SIDE) for one in piece
        ]
        known = [
            range(max(span.start, start), min(span.stop, start + size))
            for span, start, size in zip(frame, corner, values.shape[1:], strict=True)
        ]
        source = tuple(map(_shifted, known, corner))
        if np.isnan(values[0][source]).all():
            return None
        components = self.forward.apply(values[:, *source], np.float32)
        components.clip(-LARGEST_SCORE, LARGEST_SCORE, out=components)
        if use is not None:
            blank(components, ~use[source])
        pairs = zip(frame, known, strict=True)
        padding = [(inner.start - outer.start, outer.stop - inner.stop) for outer, inner in pairs]
        if np.any(padding):
            components = np.pad(components, [(0, 0), *padding], constant_values=np.nan)
        noise = self.shrinkage.noise_in(components)
        np.subtract(components[:, SIDE:-SIDE, SIDE:-SIDE], noise, out=noise)
        return noise[:, *map(_shifted, piece, [span.start + SIDE for span in frame])]

    def _spare_outliers(self, given: Array, clean: Array) -> Removed:
        """Give back what is too large to be noise, in one band or in all: a ship, a fire."""
        with np.errstate(over="ignore", invalid="ignore"):
            squares = np.subtract(given, clean, out=np.empty_like(clean))
            squares *= (1 / self.pixel_noise).astype(clean.dtype)[:, None, None]
            together = np.square(squares, out=squares).sum(axis=0)
        # Noise alone passes these limits in about one pixel of 10,000. The second grows faster
        # than it need, as bright pixels are noisier than the rest.
        limit = 15 + 2 * log(len(clean))
        together /= 14 + 2.5 * len(clean)
        rows, columns = np.nonzero((together > 1) | (squares.max(axis=0) > limit))
        rare = np.s_[:, rows, columns]
        excess = np.maximum(together[rows, columns], squares[rare] / limit)
        removed = (given[rare] - clean[rare]) * excess.clip(1) ** -6
        clean[rare] = given[rare] - removed
        squares[rare] = np.square(removed / self.pixel_noise[:, None])
        valid = ~np.isnan(together)
        if not valid.all():
            keep_only(squares, valid)
        return Removed(int(valid.sum()), squares.sum(axis=(1, 2)) * self.pixel_noise**2)


def _with_kept_components(model: Model, noise: Noise) -> tuple[AffineMap, Shrinkage, AffineMap]:
    """The kept components, turned so that the first holds the most fine detail."""
    kept = model.n_components
    forward, back = model.projection(kept), model.inverse(range(1, kept + 1))
    with one_blas_thread:
        axes = principal_axes(forward.matrix @ noise.detail @ forward.matrix.T)[1]
    turn, unturn = (AffineMap(matrix, np.zeros(kept), np.zeros(kept)) for matrix in (axes, axes.T))
    return forward.then(turn), Shrinkage(), unturn.then(back)


def _with_all_bands(pixel_noise: Array, noise: Noise) -> tuple[AffineMap, Shrinkage, AffineMap]:
    """Noise that differs by frequency is whitened there, so the rotation must wait for that."""
    zeros = np.zeros(len(pixel_noise))
    in_pixels = np.array([spacing.pixel_std for spacing in noise.spacings])
    deviations = np.array([spacing.deviations(SIDE, SIDE) for spacing in noise.spacings]).T
    units = pixel_noise / in_pixels
    rotation = principal_axes(noise.detail / np.outer(units, units))[1]
    return (
        AffineMap(np.diag(1 / pixel_noise), noise.level, zeros),
        Shrinkage((deviations / in_pixels)[..., None].astype("f4"), rotation.astype("f4")),
        AffineMap(np.diag(pixel_noise), zeros, noise.level),
    )


def _even_parts(span: range, longest: int) -> list[range]:
    count = -(-len(span) // longest)
    size = -(-len(span) // (count * SIDE)) * SIDE
    return [span[start : start + size] for start in range(0, len(span), size)]


def _shifted(span: range, origin: int) -> slice:
    return slice(span.start - origin, span.stop - origin)
