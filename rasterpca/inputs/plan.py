"""Plans a stack: which bands to read, on which grid and with which masks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from rasterpca.core.encoding import can_hold
from rasterpca.core.forking import no_fork
from rasterpca.core.model import check_band_count
from rasterpca.errors import InputError
from rasterpca.inputs.expand import expand, is_name, named_paths
from rasterpca.inputs.grids import output_grid
from rasterpca.inputs.masks import user_mask, with_quality
from rasterpca.inputs.names import with_distinct_names
from rasterpca.inputs.notes import Notes, files_of
from rasterpca.inputs.opening import OpenedInput, open_loose, open_product
from rasterpca.inputs.products.product import Product
from rasterpca.inputs.selection import Choice
from rasterpca.inputs.units import overridden
from rasterpca.io.geo.grid import Grid
from rasterpca.io.locations import anchored, shown
from rasterpca.io.read.source import Band, Exclusion, Stack
from rasterpca.options import Inputs, Reading


@dataclass(frozen=True)
class Plan:
    """A stack, and all the bands that --bands could name.

    The stack still has any empty bands, as finding those means reading pixels.
    """

    stack: Stack
    choices: list[Choice]


@dataclass(frozen=True, kw_only=True)
class Purpose:
    """What a job will do with its input, where that changes how it is read."""

    among_others: bool = False  # a scene that need not touch the masks
    as_drawing: bool = False  # a picture: its plain border is not fill, and it may have a palette
    copies_clouds: bool = False  # clouds keep their values, as with --clouds score
    believes_clouds: bool = False  # clouds are masked even if they cover the whole scene
    fills_gaps: bool = False


PLAIN = Purpose()


def plan(inputs: Inputs, reading: Reading, purpose: Purpose = PLAIN) -> Plan:
    return plan_together([inputs], reading, purpose)[0]


@no_fork
def plan_together(groups: Sequence[Inputs], reading: Reading, purpose: Purpose) -> list[Plan]:
    """A stack for each group of inputs, all on one grid. The first has the notes on that grid."""
    paths, notes = list(map(named_paths, groups)), [Notes() for _ in groups]
    opened = [
        _open_inputs(expand(some, own), reading, own, purpose.as_drawing)
        for some, own in zip(paths, notes, strict=True)
    ]
    usable = [band for inputs in opened for band in _usable_bands(inputs)]
    check_band_count(len(usable))
    grid = output_grid(usable, reading, notes[0], purpose.among_others)
    return [
        _planned(*own, grid, reading, purpose) for own in zip(paths, opened, notes, strict=True)
    ]


def _usable_bands(opened_inputs: list[OpenedInput]) -> list[Band]:
    usable = [band for opened in opened_inputs for band in opened.bands if not band.flagged_bad]
    if not usable:
        raise InputError("Every band is flagged as bad, or is an alpha band. Choose others.")
    return usable


def _planned(
    paths: list[str],
    opened_inputs: list[OpenedInput],
    notes: Notes,
    grid: Grid,
    reading: Reading,
    purpose: Purpose,
) -> Plan:
    usable = _usable_bands(opened_inputs)
    for name, value in (("scale", reading.scale), ("offset", reading.offset)):
        if value is not None:
            notes.append(f"The {name} of every band is {value:g}, whatever its metadata says.")

    bands: list[Band] = []
    clouds: list[Exclusion] = []
    # One date's clouds are gaps that the other dates can fill, however few pixels they leave.
    is_series = purpose.fills_gaps and _count_acquisitions(opened_inputs) > 1
    cloud_mode = reading.clouds
    if cloud_mode != "fit" and (is_series or purpose.copies_clouds):
        cloud_mode = "mask" if is_series else "score"
    if is_series and reading.clouds == "score":
        notes.append("With --fill-gaps, each date's clouds are gaps, despite --clouds score.")
    believes_clouds = is_series or purpose.believes_clouds
    for opened in opened_inputs:
        masked = [overridden(band, reading) for band in opened.bands]
        for layer in opened.quality:
            masked, unfitted = with_quality(masked, layer, cloud_mode, grid, notes, believes_clouds)
            if unfitted and unfitted not in clouds:
                clouds.append(unfitted)
        bands += masked

    def mask(path: Any, limits: str) -> tuple[Exclusion, ...]:
        if not path:
            return ()
        found = user_mask(anchored(path), reading.invert_mask, bands[0], grid)
        if not (found.touches_grid or reading.invert_mask or purpose.among_others):
            raise InputError(f"{shown(path)} does not overlap the input ({grid}). Check its CRS.")
        which = "all but the" if reading.invert_mask else "the"
        share = _in_words(1 - found.share if reading.invert_mask else found.share)
        notes.append(
            f"Limited {limits} to {which} {found.keeps} of {shown(path)}: {share} of the area."
        )
        return (found.exclusion,)

    for fill in reading.fills or ():
        if not any(_can_hold(band, fill) for band in usable):
            raise InputError(
                f"--nodata {fill:g} cannot occur in {files_of(usable)}, whose type is "
                f"{usable[0].dtype}. Give the fill as it is stored, before any scale."
            )
    named = [*paths, *(file for opened in opened_inputs for file in opened.files)]
    results = {path for opened in opened_inputs for path in opened.results}
    stack = Stack(
        tuple(with_distinct_names(bands)),
        grid,
        reading.resampling,
        excluded=mask(reading.mask, "the fit and the output"),
        unfitted=mask(reading.fit_mask, "the fit"),
        clouds=tuple(clouds),
        other_files=(
            *(path for path in named if path not in results),
            *(anchored(one) for one in (reading.mask, reading.fit_mask) if is_name(one)),
        ),
        notes=tuple(dict.fromkeys(notes)),
        finds_fill=reading.fills is None and not purpose.as_drawing,
    )
    stack = stack.without([n for n, band in enumerate(bands) if band.flagged_bad])
    return Plan(
        stack, list(dict.fromkeys(one for opened in opened_inputs for one in opened.choices))
    )


def _count_acquisitions(opened_inputs: list[OpenedInput]) -> int:
    """The products, and the sets of loose bands that have a QA layer of their own."""
    loose = {layer.targets for opened in opened_inputs for layer in opened.quality} - {None}
    return len(loose) + sum(opened.is_product for opened in opened_inputs)


def _in_words(share: float) -> str:
    return "under 1%" if share < 0.005 else f"about {share:.0%}"


def _can_hold(band: Band, value: float) -> bool:
    return math.isnan(value) or np.dtype(band.dtype).kind == "f" or can_hold(band.dtype, value)


def _open_inputs(
    items: list[Product | str], reading: Reading, notes: Notes, as_drawing: bool
) -> list[OpenedInput]:
    """Loose files are opened together. Beside a product they are taken whole, in their place."""
    paths = [item for item in items if isinstance(item, str)]
    if len(paths) == len(items):
        return [open_loose(paths, reading, notes, as_drawing)]
    beside = [path for item in items if isinstance(item, Product) for path in item.paths]
    loose = open_loose(
        paths, replace(reading, bands=None, exclude_bands=None), notes, beside=beside
    )
    return [
        open_product(item, reading, notes)
        if isinstance(item, Product)
        else replace(
            loose,
            bands=list({one.index: one for one in loose.bands if one.raster.path == item}.values()),
            choices=[],
        )
        for item in items
    ]
