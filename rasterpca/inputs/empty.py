"""Bands that hold no valid pixel, which would leave no pixel valid in all bands."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from math import hypot

import numpy as np

from rasterpca.errors import InputError
from rasterpca.inputs.notes import Notes, files_of, listed
from rasterpca.io.reader import Reader, chunk_for
from rasterpca.io.source import Band, Stack
from rasterpca.io.window import Window

GLANCE = 16  # pixels a side: enough to tell, and within one block of each file


def without_empty_bands(stack: Stack, notes: Notes) -> Stack:
    """Only bands that look empty in the middle of the scene are read on, until a pixel shows."""
    suspects = [band for band in stack.bands if stack.excluded or _can_be_empty(band)]
    reader = None
    for window in _outwards(stack):
        if not suspects:
            return stack
        if reader is None or len(reader.stack.bands) > len(suspects):
            reader = Reader(replace(stack, bands=tuple(suspects)), stack.grid.shape)
        is_empty = [np.isnan(band).all() for band in reader.bands(window)]
        suspects = [band for band, empty in zip(suspects, is_empty, strict=True) if empty]
    if not suspects:
        return stack
    empty = set(map(id, suspects))
    kept = tuple(band for band in stack.bands if id(band) not in empty)
    if len(kept) < 2:
        where = " inside the mask" * bool(stack.excluded)
        culprit = listed(map(str, suspects), most=3) if kept else files_of(suspects)
        raise InputError(f"There is no valid pixel in {culprit}{where}. Check --nodata.")
    notes.append(f"Left out {listed(band.name for band in suspects)}: no valid pixel.")
    return replace(stack, bands=kept)


def _can_be_empty(band: Band) -> bool:
    return bool(band.fills or band.presumed_fills or band.masks) or "float" in band.dtype


def _outwards(stack: Stack) -> Iterator[Window]:
    whole = stack.grid.window
    row, column = whole.bottom // 2, whole.right // 2
    yield next(Window(row, column, row + 1, column + 1).cells((GLANCE, GLANCE))).clipped(whole)
    chunks = [chunk.clipped(whole) for chunk in whole.cells(chunk_for(stack))]
    yield from sorted(
        chunks, key=lambda c: hypot(c.top + c.bottom - 2 * row, c.left + c.right - 2 * column)
    )
