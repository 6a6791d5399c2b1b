"""Fill that nobody declared, found from a raster's first and last rows."""

from __future__ import annotations

from dataclasses import replace
from itertools import groupby
from math import ceil
from operator import itemgetter

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.inputs.notes import Notes, file_names, files_of
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.projection import affine_between, box_in
from rasterpca.io.read.reader import Reader
from rasterpca.io.read.sampling import rows_of
from rasterpca.io.read.source import Band, Flags, planes_of

BORDER_FILLS = (0, 65535)
BORDER_RUN = 16
WHITE = 255
ALWAYS_FILL = -9999
NETCDF_FILL = 9.969209968386869e36  # like the least float, it stands for all that are near as large


def with_undeclared_fill(bands: list[Band], notes: Notes) -> list[Band]:
    """Each multi-band file is judged alone, and single-band files of one scene together."""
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
        judged.update(zip(map(id, group), _judged(group, notes), strict=True))
    return [judged.get(id(band), band) for band in bands]


def presumed_fill_notes(reader: Reader) -> Notes:
    """Only a pass over the pixels tells which presumed fills there were."""
    return [
        f"{value:.6g} in {file_names(path for _, path in found)} is taken as nodata."
        for value, found in groupby(sorted(reader.presumed_found), itemgetter(0))
    ]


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


def _judged(bands: list[Band], notes: Notes) -> list[Band]:
    edges = _edges(bands)
    needed = min(BORDER_RUN, ceil(edges.shape[2] / 4))
    # As floats, since NumPy 2.0 crashes on an integer that the array's type cannot hold.
    holds = {value: edges == float(value) for value in (*BORDER_FILLS, WHITE)}
    runs = {value: _longest_run(where.all(axis=0)) for value, where in holds.items()}
    found = [value for value in BORDER_FILLS if runs[value] >= needed]
    dtypes = dict.fromkeys(band.dtype for band in bands)
    if not found and 1 < len(dtypes) < len(bands):
        # A layer of another type, such as a DEM, must not hide the fill of the image beside it.
        groups = [[band for band in bands if band.dtype == dtype] for dtype in dtypes]
        images = [group for group in groups if len(group) > 1]
        return list(map(presuming, _judged_in_groups(bands, images, notes)))
    own = found if all(np.dtype(band.dtype).kind == "u" for band in bands) else []
    joint = [value for value in found if value not in own]
    is_map = all(band.dtype == "uint8" for band in bands) and bands[0].raster.grid.is_on_earth
    if is_map and holds[WHITE][:, :, [0, -1]].all():
        joint.append(WHITE)

    files = files_of(bands)
    for value in (*own, *joint):
        where = "" if value in own else " where all bands hold it"
        notes.append(f"{value} fills the border of {files}, so it is nodata{where}.")
    doubtful = [
        value
        for value in BORDER_FILLS
        if value not in found
        if runs[value] > 1 or _longest_run(holds[value].mean(axis=0) > 0.5) >= needed
    ]
    doubtful += [WHITE] * (is_map and WHITE not in joint and runs[WHITE] >= needed)
    for value in doubtful:
        notes.append(
            f"{value} is on the border of {files}, and counts as data. "
            f"If it is fill, add --nodata {value}."
        )
    masks = tuple(Flags(planes_of(bands), (value,)) for value in joint)
    return [presuming(replace(band, fills=tuple(own), masks=masks)) for band in bands]


def _edges(bands: list[Band]) -> Array:
    """The first and last rows, shaped (band, 2, column), on the columns of the finest band."""
    first = bands[0].raster.grid
    width = max(band.raster.grid.width for band in bands)
    edges = []
    for planes in planes_of(bands):
        grid = planes.raster.grid
        rows = [0, grid.height - 1][:: 1 if grid.transform.e * first.transform.e >= 0 else -1]
        columns = ((np.arange(width) + 0.5) * grid.width / width).astype(int)
        edges.append(np.stack(rows_of(planes, rows), axis=1)[:, :, columns])
    return np.concatenate(edges)


def _longest_run(rows: Array) -> int:
    ends = np.flatnonzero(np.diff(np.pad(rows, [(0, 0), (1, 1)]).ravel()))
    return int((ends[1::2] - ends[::2]).max(initial=0))


def presuming(band: Band) -> Band:
    """Some values are fill wherever they are."""
    kind = np.dtype(band.dtype).kind
    if kind == "u" or band.declares_fill:
        return band
    if kind == "i":
        return replace(band, presumed_fills=(ALWAYS_FILL, float(np.iinfo(band.dtype).min)))
    return replace(band, presumed_fills=(ALWAYS_FILL, float(np.finfo(band.dtype).min), NETCDF_FILL))
