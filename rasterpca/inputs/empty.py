"""Bands that hold no valid pixel, which would leave no pixel valid in all bands."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from math import hypot

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.core.wording import listed
from rasterpca.errors import InputError
from rasterpca.inputs.notes import files_of
from rasterpca.io.geo.window import Window
from rasterpca.io.read.reader import Reader, chunk_for
from rasterpca.io.read.source import Band, Stack
from rasterpca.io.read.valid_range import ANY_NUMBER

FIRST_SIDE = 16  # of the first window that is read, which lies within one block of each file


def without_empty_bands(
    stack: Stack, among_others: bool = False, least: int = 2, most_chunks: int | None = None
) -> Stack:
    """The stack without the bands that have no valid pixel.

    The search starts in the middle of the scene, and reads each band until a valid pixel shows.
    A scene `among_others` may be wholly empty, as the tiles of a mosaic can be. Otherwise the
    `least` number of bands must be left. After `most_chunks`, the search ends with a note.
    """
    bands = dict(enumerate(stack.bands))
    suspects = [n for n, band in bands.items() if stack.excluded or _can_be_empty(band)]
    reader, windows = None, _outwards(stack)
    for searched in count():
        if not (suspects and (window := next(windows, None))):
            break
        if searched == most_chunks:
            names = listed(bands[number].name for number in suspects)
            note = f"The middle has no valid pixel in {names}. Wholly empty bands will be left out."
            return replace(stack, bands=tuple(bands.values()), notes=(*stack.notes, note))
        if reader is None or len(reader.stack.bands) > len(suspects):
            some = tuple(bands[number] for number in suspects)
            reader = Reader(replace(stack, bands=some), stack.grid.shape)
        for number, values in zip(list(suspects), reader.bands(window), strict=True):
            if (valid := values[~np.isnan(values)]).size:
                suspects.remove(number)
                bands[number] = _noting_counts(bands[number], valid)
    empty = [bands.pop(number) for number in suspects]
    if not empty:
        return replace(stack, bands=tuple(bands.values()))
    if among_others and not bands:
        return replace(stack, notes=(*stack.notes, "There is no valid pixel."))
    if len(bands) < least:
        where = " inside the mask" if stack.excluded else ""
        has_qa = any(flags.bits for band in empty for flags in band.masks)
        clouds = " and --clouds" if has_qa else ""
        culprit = listed(map(str, empty), most=3) if bands else files_of(empty)
        raise InputError(f"There is no valid pixel in {culprit}{where}. Check --nodata{clouds}.")
    note = f"Left out {listed(band.name for band in empty)}: no valid pixel."
    kept = (
        replace(one, variable=replace(one.variable, position=n + 1)) for n, one in bands.items()
    )
    return replace(stack.without(suspects), bands=tuple(kept), notes=(*stack.notes, note))


def _noting_counts(band: Band, values: Array) -> Band:
    """Mark a band of floats that holds DN, so that a model of reflectance refuses it."""
    are_counts = values.max() > 2 and (values == values.round()).all()
    return replace(band, variable=replace(band.variable, counts=True)) if are_counts else band


def _can_be_empty(band: Band) -> bool:
    return (
        bool(band.fills or band.presumed_fills or band.masks or band.valid != ANY_NUMBER)
        or "float" in band.dtype
    )


def _outwards(stack: Stack) -> Iterator[Window]:
    """A small window in the middle of the scene, and then all chunks, the nearest first."""
    whole = stack.grid.window
    row, column = whole.bottom // 2, whole.right // 2
    middle = Window(row, column, row + 1, column + 1)
    yield middle.on_lattice((FIRST_SIDE, FIRST_SIDE)).clipped(whole)
    chunks = [chunk.clipped(whole) for chunk in whole.cells(chunk_for(stack))]
    yield from sorted(
        chunks, key=lambda c: hypot(c.top + c.bottom - 2 * row, c.left + c.right - 2 * column)
    )
