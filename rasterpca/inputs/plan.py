"""The order of the decisions that make a stack."""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import replace

from rasterpca.core.model import check_band_count
from rasterpca.errors import InputError, OptionError
from rasterpca.inputs.names import with_distinct_names
from rasterpca.io.describe import describe
from rasterpca.io.locations import PathLike, anchored
from rasterpca.io.source import Stack
from rasterpca.options import Reading

Inputs = PathLike | Iterable[PathLike]


def plan(inputs: Inputs, reading: Reading) -> Stack:
    paths = [inputs] if isinstance(inputs, str | os.PathLike) else list(inputs)
    if not paths:
        raise OptionError("No input was given. Name one raster or more.")
    check_band_count(len(paths))
    bands = [band for path in paths for band in describe(anchored(path))]
    check_band_count(len(bands))
    if reading.fills is not None:
        bands = [replace(band, fills=reading.fills) for band in bands]
    first = bands[0].raster
    for raster in dict.fromkeys(band.raster for band in bands):
        if not raster.grid.matches(first.grid):
            raise InputError(
                f"{raster} ({raster.grid}) is not on the grid of {first} ({first.grid}). "
                "Resample one to the other."
            )
    return Stack(tuple(with_distinct_names(bands)), first.grid)
