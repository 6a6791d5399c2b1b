"""Undeclared fill that shows in a raster's first and last rows, and the notes on all such fill."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

import numpy as np

from rasterpca.core.fill.border import border_fill
from rasterpca.core.fill.values import Fill
from rasterpca.core.strips import Array
from rasterpca.core.wording import listed
from rasterpca.inputs.notes import Notes, file_names, files_of
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.projection import affine_between, box_in
from rasterpca.io.geo.window import nearest_pixels
from rasterpca.io.read.reader import Reader
from rasterpca.io.read.sampling import rows_of
from rasterpca.io.read.source import Band, Flags, planes_of

MOST_NOTES = 3
ALWAYS_FILL = -9999
# netCDF's default. As with the least float, the reader matches all values beyond 1e30 to it.
NETCDF_FILL = 9.969209968386869e36


def with_undeclared_fill(bands: list[Band], notes: Notes) -> list[Band]:
    """The bands with the fill that their borders show, for those that declare none.

    Each multi-band file is judged alone, and single-band files of one extent together.
    """
    groups: list[list[Band]] = []
    for band in bands:
        if not (band.declares_fill or band.flagged_bad):
            group = next((group for group in groups if _belong_together(group[0], band)), None)
            if group is None:
                groups.append(group := [])
            group.append(band)
    return _judged_in_groups(bands, groups, notes)


def _judged_in_groups(bands: list[Band], groups: list[list[Band]], notes: Notes) -> list[Band]:
    judged: dict[int, Band] = {}
    for group in groups:
        judged.update(zip(map(id, group), _with_border_fill(group, notes), strict=True))
    return [judged.get(id(band), band) for band in bands]


def presumed_fill_notes(reader: Reader) -> Notes:
    """A note for each presumed fill value that the reader has met, which takes a pass."""
    return [
        f"{value:.6g} in {file_names(path for _, path in found)} is taken as nodata."
        for value, found in groupby(sorted(reader.presumed_found), itemgetter(0))
    ]


def fill_notes(fill: Fill, bands: Sequence[Band]) -> Notes:
    """The notes on the fill that was found in these bands by its behaviour."""
    by_value = fill.bands_by_value
    notes = [
        f"{value:.7g} in {listed(bands[n].name for n in numbers)} behaves as fill, so it is nodata."
        for value, numbers in by_value.items()
    ]
    if len(notes) > MOST_NOTES:
        names = listed(band.name for band, own in zip(bands, fill.values, strict=True) if own)
        values = listed(f"{value:.7g}" for value in by_value)
        notes = [f"{values} in {names} behave as fill, so they are nodata."]
    notes += [
        f"{value:g} in all bands at once behaves as fill, so it is nodata." for value in fill.joint
    ]
    if fill.fringe:
        notes.append("The fringe that lossy compression left around the fill is nodata too.")
    return notes


def _belong_together(first: Band, second: Band) -> bool:
    if first.raster.count > 1 or second.raster.count > 1:
        return first.raster is second.raster
    return _same_extent(first.raster.grid, second.raster.grid)


def _same_extent(first: Grid, second: Grid) -> bool:
    if first == second:
        return True
    if bool(first.crs) != bool(second.crs) or not (affine := affine_between(first, second)):
        return False
    box = box_in(first.window, first, second)
    return box is not None and np.allclose(
        box, second.window, rtol=0, atol=max(1, abs(affine.a)) / 2
    )


def _with_border_fill(bands: list[Band], notes: Notes) -> list[Band]:
    """One group of bands with the fill that their borders show together."""
    kinds = {np.dtype(band.dtype).kind for band in bands}
    dtypes = dict.fromkeys(band.dtype for band in bands)
    is_map = set(dtypes) == {"uint8"} and bands[0].raster.grid.is_on_earth
    own, joint, doubtful = border_fill(_edges(bands), kinds == {"u"}, is_map)
    if not (own or joint) and 1 < len(dtypes) < len(bands):
        # A layer of another type, such as a DEM, must not hide the fill of the image beside it.
        groups = [[band for band in bands if band.dtype == dtype] for dtype in dtypes]
        images = [group for group in groups if len(group) > 1]
        return list(map(with_presumed_fills, _judged_in_groups(bands, images, notes)))
    files = files_of(bands)
    for value in (*own, *joint):
        where = "" if value in own else " where all bands hold it"
        notes.append(f"{value} fills the border of {files}, so it is nodata{where}.")
    for value in doubtful:
        notes.append(
            f"{value} is on the border of {files}, and counts as data unless it behaves as fill. "
            f"If it is fill, add --nodata {value}."
        )
    masks = tuple(Flags(planes_of(bands), (value,)) for value in joint)
    return [
        with_presumed_fills(replace(band, fills=(*band.fills, *own), masks=masks)) for band in bands
    ]


def _edges(bands: list[Band]) -> Array:
    """The first and last rows, shaped (band, 2, column), on the columns of the finest band."""
    first = bands[0].raster.grid
    width = max(band.raster.grid.width for band in bands)
    edges = []
    for planes in planes_of(bands):
        grid = planes.raster.grid
        is_flipped = grid.transform.e * first.transform.e < 0
        rows = [grid.height - 1, 0] if is_flipped else [0, grid.height - 1]
        columns = nearest_pixels(grid.width, width)
        edges.append(np.stack(rows_of(planes, rows), axis=1)[:, :, columns])
    return np.concatenate(edges)


def with_presumed_fills(band: Band) -> Band:
    """A signed or float band with no declared fill, with the values that are always fill."""
    kind = np.dtype(band.dtype).kind
    if kind == "u" or band.declares_fill:
        return band
    if kind == "i":
        return replace(band, presumed_fills=(ALWAYS_FILL, float(np.iinfo(band.dtype).min)))
    return replace(band, presumed_fills=(ALWAYS_FILL, float(np.finfo(band.dtype).min), NETCDF_FILL))
