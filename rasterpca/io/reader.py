"""Turns a window of a stack into physical values, with NaN for every invalid pixel."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial
from itertools import groupby

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.io.gdal import environment
from rasterpca.io.scratch import Scratch
from rasterpca.io.source import Band, Flags, Planes, Stack, holds
from rasterpca.io.stored import Store, Window, empty_like_stored, window_shape
from rasterpca.io.tiling import Shape


@dataclass(frozen=True, eq=False)
class Run:
    """Neighbouring bands of the cube that are read and masked together."""

    planes: Planes
    position: slice
    fills: tuple[float, ...]
    masks: tuple[Flags, ...]
    scale: Array
    offset: Array

    def decode(self, stored: Array, out: Array) -> None:
        invalid = holds(stored, self.fills) if self.fills else None
        if invalid is not None and invalid.all():
            out[...] = np.nan
            return
        out[...] = stored
        with np.errstate(over="ignore"):
            if (self.scale != 1).any():
                out *= self.scale
            if self.offset.any():
                out += self.offset
        blank(out, invalid)
        if stored.dtype.kind == "f":
            blank(out, np.isinf(out))


class Reader:
    def __init__(
        self, stack: Stack, chunk: Shape, spare_bytes: int, scratch: Scratch | None
    ) -> None:
        self._count = len(stack.bands)
        self._dtype = stack.dtype
        self._runs = _runs(stack.bands, self._dtype)
        masks = [planes for run in self._runs for mask in run.masks for planes in mask.planes]
        spans = dict.fromkeys([*(run.planes for run in self._runs), *masks], chunk)
        self.store = Store(spans, spare_bytes, scratch)

    def __call__(self, region: tuple[slice, ...]) -> Array:
        window = region[1], region[2]
        if len(self._runs) == 1:
            block = empty_like_stored(self._runs[0].planes, window, self._dtype)
        else:
            block = np.empty((self._count, *window_shape(window)), self._dtype)
        flagged = cache(partial(self._flagged, window=window))
        with environment():
            for run in self._runs:
                run.decode(self.store.read(run.planes, window), block[run.position])
                for mask in run.masks:
                    blank(block[run.position], flagged(mask))
        return block

    def _flagged(self, flags: Flags, window: Window) -> Array:
        tests = [flags.test(self.store.read(planes, window)) for planes in flags.planes]
        return np.logical_and.reduce(tests)


def blank(values: Array, invalid: Array | None) -> None:
    if invalid is not None and invalid.any():
        np.copyto(values, np.nan, where=invalid)


def _runs(bands: tuple[Band, ...], dtype: str) -> list[Run]:
    runs: list[Run] = []
    alike = groupby(bands, lambda band: (band.raster, band.dtype, band.fills, band.masks))
    for (raster, stored_type, fills, masks), group in alike:
        members = list(group)
        start = runs[-1].position.stop if runs else 0
        runs.append(
            Run(
                Planes(raster, tuple(band.index for band in members), stored_type),
                slice(start, start + len(members)),
                fills,
                masks,
                np.array([band.scale for band in members], dtype)[:, None, None],
                np.array([band.offset for band in members], dtype)[:, None, None],
            )
        )
    return runs
