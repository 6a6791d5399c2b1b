"""Moves pixels from one grid to another, a window at a time. NaN never leaks into data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, floor
from typing import NamedTuple

import numpy as np
from rasterio.enums import Resampling
from rasterio.warp import reproject

from rasterpca.core.blanking import blank, zero_unless
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.strips import Array
from rasterpca.io.geo.grid import ROUNDING, Grid
from rasterpca.io.geo.projection import affine_between, box_in, footprint, part_on, pixel_span
from rasterpca.io.geo.window import NOWHERE, Window

SEPARABLE_METHODS = ("nearest", "bilinear", "average")
BLOCK_SOURCES, MOST_BLOCK_TARGETS = 16, 16  # the size of one block of a resampling matrix
ANY_CRS = "EPSG:3857"  # GDAL wants one even between grids that have none

Span = tuple[int, int]  # a first pixel, and the one after the last


@dataclass(frozen=True)
class Axis:
    """How one axis of the target maps to the source, which has `size` pixels along it.

    Target pixel i starts at the source position `start + step * i`. If the target runs across
    the edge of a source in longitudes, positions repeat every `turn` pixels.
    """

    start: float
    step: float
    size: int
    turn: float | None = None

    @classmethod
    def of_longitudes(cls, start: float, step: float, size: int, count: int, turn: float) -> Axis:
        """As `rounded`, for a source whose longitudes may be whole turns from the target's."""
        low, high = sorted((start + step / 2, start + step * (count - 0.5)))
        if low >= 0 and high < size:
            return cls.rounded(start, step, size, count)
        # The turns of the source that hold the centre of some target pixel.
        first, last = floor((low - size) / turn) + 1, floor(high / turn)
        axis = cls.rounded(start - first * turn, step, size, count)
        return replace(axis, turn=turn) if last > first else axis

    @classmethod
    def rounded(cls, start: float, step: float, size: int, count: int) -> Axis:
        """Grids that differ only by rounding get whole numbers, and so no resampling."""
        whole = cls(round(start), round(step), size)
        ends = start - whole.start, start + step * count - (whole.start + whole.step * count)
        return whole if max(map(abs, ends)) < ROUNDING else cls(start, step, size)

    @property
    def keeps_pixels(self) -> bool:
        return abs(self.step) == 1 and self.start % 1 == (self.turn or 0) % 1 == 0

    @property
    def is_shift(self) -> bool:
        return self.keeps_pixels and self.step == 1 and not self.turn

    def taps(self, first: int, stop: int, method: str) -> tuple[Array, Array]:
        """Source indexes and weights, shaped (tap, target pixel). Outside, the weights are NaN."""
        centres = self.start + self.step * (np.arange(first, stop) + 0.5)
        if self.turn:
            centres = np.where((centres >= 0) & (centres < self.size), centres, centres % self.turn)
        if method == "nearest" or self.keeps_pixels:
            indexes, weights = np.floor(centres + 1e-9)[None], np.ones((1, len(centres)))
        else:
            reach = abs(self.step) / 2 + 0.5 if method == "average" else max(1, abs(self.step))
            indexes = np.floor(centres + 0.5 - reach) + np.arange(ceil(2 * reach))[:, None]
            weights = reach - np.abs(indexes + 0.5 - centres)
            if method == "average":
                weights = weights.clip(max=min(1, abs(self.step)))
        if self.turn and self.turn % 1 == 0:
            indexes = np.where((indexes >= 0) & (indexes < self.size), indexes, indexes % self.turn)
        weights[(weights < 1e-6) | (indexes < 0) | (indexes >= self.size)] = 0
        inside = (centres >= 0) & (centres < self.size) & weights.any(axis=0)
        weights /= np.where(inside, weights.sum(axis=0), np.nan)
        return indexes.astype(int), weights

    def reads(self, first: int, stop: int, method: str) -> tuple[int, int]:
        """The range of source pixels that the target pixels `first`..`stop` need."""
        if self.is_shift:
            return int(self.start) + first, int(self.start) + stop
        indexes, weights = self.taps(first, stop, method)
        used = indexes[weights > 0]
        return (int(used.min()), int(used.max()) + 1) if used.size else (0, 0)


@dataclass(frozen=True)
class Parallel:
    """Resampling between grids with parallel axes, one axis at a time."""

    rows: Axis
    columns: Axis
    method: str

    @property
    def keeps_pixels(self) -> bool:
        return self.rows.keeps_pixels and self.columns.keeps_pixels

    @property
    def span(self) -> tuple[float, float]:
        return abs(self.columns.step), abs(self.rows.step)

    @property
    def shift(self) -> tuple[int, int] | None:
        """The source's row and column of the target's first pixel, if that is all that differs."""
        is_shift = self.rows.is_shift and self.columns.is_shift
        return (int(self.rows.start), int(self.columns.start)) if is_shift else None

    def source_window(self, window: Window) -> Window:
        top, bottom = self.rows.reads(window.top, window.bottom, self.method)
        left, right = self.columns.reads(window.left, window.right, self.method)
        return Window(top, left, bottom, right).clipped(
            Window(0, 0, self.rows.size, self.columns.size)
        )

    def resample(self, values: Array, held: Window, window: Window, out: Array) -> None:
        """Fill `out`, the target's `window`, from `values`, the source's window `held`."""
        if self.method == "nearest":
            out[...] = self._nearest(values, held, window)
        else:
            self._interpolate(values, held, window, out)
        out[:, _centres(self.rows, window[::2]).outside] = np.nan
        out[..., _centres(self.columns, window[1::2]).outside] = np.nan

    def _interpolate(self, values: Array, held: Window, window: Window, out: Array) -> None:
        """The weighted mean of the valid source pixels."""
        valid = np.isfinite(values)
        if valid.all():
            self._weigh(values, held, window, out)
            return
        if not valid.any():
            out[...] = np.nan
            return
        if (valid[1:] == valid[0]).all():  # as under clouds: one set of weights serves all bands
            valid = valid[:1]
        self._weigh(zero_unless(values, valid), held, window, out)
        weight = np.empty((len(valid), *window.shape), out.dtype)
        self._weigh(valid.astype(out.dtype), held, window, weight)
        if self.method == "bilinear":  # data must not spread into fill either
            blank(weight, self._nearest(~valid, held, window))
        with np.errstate(invalid="ignore"):
            out /= weight

    def _nearest(self, values: Array, held: Window, window: Window) -> Array:
        columns, rows = _centres(self.columns, window[1::2]), _centres(self.rows, window[::2])
        picked = values.take(columns.pixels - held.left, 2, mode="clip")
        return picked.take(rows.pixels - held.top, 1, mode="clip")

    def _weigh(self, values: Array, held: Window, window: Window, out: Array) -> None:
        """Write the weighted sums of finite `values` into `out`, one axis at a time."""
        rows = _matrices(self.rows, self.method, window[::2], held[::2], out.dtype)
        columns = _matrices(self.columns, self.method, window[1::2], held[1::2], out.dtype)

        def down(source: Array, target: Array) -> Array:
            for made, used, matrix in rows:
                np.matmul(matrix, source[:, used], out=target[:, made])
            return target

        def across(source: Array, target: Array) -> Array:
            for made, used, matrix in columns:
                np.matmul(source[..., used], matrix.T, out=target[..., made])
            return target

        # Working across is the slower step, so do it while there are few rows.
        with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
            if abs(self.rows.step) > 1:
                shape = len(out), window.shape[0], held.shape[1]
                across(down(values, np.empty(shape, out.dtype)), out)
            else:
                shape = len(out), held.shape[0], window.shape[1]
                down(across(values, np.empty(shape, out.dtype)), out)


class Centres(NamedTuple):
    """The source pixel under the centre of each target pixel, and the targets that have none."""

    pixels: Array
    outside: Array


@lru_cache(maxsize=128)
def _centres(axis: Axis, target: Span) -> Centres:
    (pixels,), (weights,) = axis.taps(*target, "nearest")
    return Centres(pixels, np.flatnonzero(np.isnan(weights)))


@lru_cache(maxsize=128)
def _matrices(
    axis: Axis, method: str, target: Span, held: Span, dtype: np.dtype
) -> list[tuple[slice, slice, Array]]:
    """The banded matrix that takes the `held` source pixels to the `target` ones, in small blocks.

    Each block comes after the slices of its target pixels and its source pixels. BLAS applies
    them several times faster than NumPy can pick pixels and add them up. A source pixel that is
    not held is replaced by the nearest one that is.
    """
    indexes, weights = axis.taps(*target, method)
    indexes = (indexes - held[0]).clip(0, held[1] - held[0] - 1)
    length = int(np.clip(BLOCK_SOURCES / abs(axis.step), 1, MOST_BLOCK_TARGETS))
    blocks = []
    for start in range(0, indexes.shape[1], length):
        made = slice(start, start + length)
        first, own = int(indexes[:, made].min()), indexes[:, made]
        matrix = np.zeros((own.shape[1], own.max() + 1 - first), dtype)
        np.add.at(matrix, (np.arange(len(matrix)), own - first), np.nan_to_num(weights[:, made]))
        blocks.append((made, slice(first, first + matrix.shape[1]), matrix))
    return blocks


@dataclass(frozen=True)
class Warp:
    """Resampling by GDAL, between any grids. `span` is a target pixel's size in source pixels."""

    source: Grid
    target: Grid
    method: str
    span: tuple[float, float]
    keeps_pixels = False
    shift = None

    def source_window(self, window: Window) -> Window:
        part = part_on(self._reach(window), self.source)
        return Window.around(*part) if part else NOWHERE

    def _reach(self, window: Window) -> Window:
        """The source pixels that a window needs, whether or not the source has them."""
        box = box_in(window, self.target, self.source)
        pad = 1 + 3 * max(1, *self.span)  # Lanczos is the widest kernel
        return Window.around(*box, pad=pad) if box else NOWHERE

    def _in_one_piece(self, values: Array, held: Window, window: Window) -> tuple[Array, Window]:
        """Joins the two ends of a world map. GDAL would average right across it at the seam."""
        turn, reach = self.source.turn, self._reach(window)
        is_whole_world = not self.target.turn and reach.shape[1] > (turn or 0)
        if not turn or turn % 1 or is_whole_world or reach.clipped(self.source.window) == held:
            return values, held
        columns = np.arange(reach.left, reach.right)
        columns = np.where((columns >= 0) & (columns < self.source.width), columns, columns % turn)
        joined = values.take(columns.astype(int) - held.left, axis=2, mode="clip")
        joined[..., (columns < held.left) | (columns >= held.right)] = np.nan
        return joined, held._replace(left=reach.left, right=reach.right)

    def resample(self, values: Array, held: Window, window: Window, out: Array) -> None:
        result = np.empty(out.shape, out.dtype)
        if self.source.turn:
            values, held = self._in_one_piece(values, held, window)
        reproject(
            values,
            result,
            src_transform=self.source.cut(held).transform,
            dst_transform=self.target.cut(window).transform,
            src_crs=self.source.crs or ANY_CRS,
            dst_crs=self.target.crs or ANY_CRS,
            src_nodata=np.nan,
            dst_nodata=np.nan,
            resampling=Resampling[self.method],
            UNIFIED_SRC_NODATA="NO",
            # GDAL would guess these for each window, and the guesses show as seams.
            XSCALE=1 / self.span[0],
            YSCALE=1 / self.span[1],
        )
        out[...] = result


Placement = Parallel | Warp


@lru_cache(maxsize=4096)
def placement(source: Grid, target: Grid, method: str | None = None) -> Placement:
    """How to resample `source` onto `target`.

    The default `method` is bilinear onto finer pixels, and the average onto coarser ones.
    """
    affine = affine_between(target, source)
    span = pixel_span(target, source, (not affine and footprint(source, target)) or target.window)
    method = method or ("average" if span[0] * span[1] > 1.05 else "bilinear")
    if affine and abs(affine.b) * target.height + abs(affine.d) * target.width < ROUNDING:
        rows = Axis.rounded(affine.f, affine.e, source.height, target.height)
        columns = Axis.rounded(affine.c, affine.a, source.width, target.width)
        if source.turn and target.turn:
            columns = Axis.of_longitudes(
                affine.c, affine.a, source.width, target.width, source.turn
            )
        if rows.keeps_pixels and columns.keeps_pixels:
            return Parallel(rows, columns, "nearest")
        if method in SEPARABLE_METHODS:
            return Parallel(rows, columns, method)
    return Warp(source, target, method, span)
