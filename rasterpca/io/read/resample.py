"""Moves pixels from one grid to another, a window at a time. NaN never leaks into data."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from math import ceil, floor

import numpy as np
from rasterio.enums import Resampling
from rasterio.warp import reproject

from rasterpca.core.blanking import blank, keep_only
from rasterpca.core.strips import Array
from rasterpca.io.geo.grid import ROUNDING, Grid
from rasterpca.io.geo.projection import affine_between, box_in, footprint, part_on, pixel_span
from rasterpca.io.geo.window import NOWHERE, Window

SEPARABLE_METHODS = ("nearest", "bilinear", "average")
ANY_CRS = "EPSG:3857"  # GDAL wants one even between grids that have none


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
        """Fill `out`, the target's `window`, from `values`, the source's window `held`.

        Overwrites `values`.
        """
        invalid = np.isnan(values)
        if self.method == "nearest" or not invalid.any():
            out[...] = self._weighted(values, held, window, self.method)
            return
        keep_only(values, ~invalid)
        total = self._weighted(values, held, window, self.method)
        weight = self._weighted((~invalid).astype(values.dtype), held, window, self.method)
        with np.errstate(invalid="ignore"):
            np.divide(total, weight, out=out)
        if self.method == "bilinear":  # data must not spread into fill either
            (columns,), _ = self.columns.taps(window.left, window.right, "nearest")
            (rows,), _ = self.rows.taps(window.top, window.bottom, "nearest")
            nearest = invalid.take(columns - held.left, 2, mode="clip")
            blank(out, nearest.take(rows - held.top, 1, mode="clip"))

    def _weighted(self, values: Array, held: Window, window: Window, method: str) -> Array:
        passes = [
            (2, held.left, self.columns.taps(window.left, window.right, method)),
            (1, held.top, self.rows.taps(window.top, window.bottom, method)),
        ]
        # Picking columns is the slow pass, so do it while there are few rows.
        for axis, offset, (indexes, weights) in passes[:: -1 if abs(self.rows.step) > 1 else 1]:
            weights = np.expand_dims(weights.astype(values.dtype), 3 - axis)
            total: Array | None = None
            for index, weight in zip(indexes - offset, weights, strict=True):
                part = values.take(index, axis, mode="clip")
                part *= weight
                total = part if total is None else np.add(total, part, out=total)
            assert total is not None
            values = total
        return values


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
