"""The line at the top of a page that says which scene it is about, and of when."""

from __future__ import annotations

import re
from pathlib import PurePath

from rasterpca.core.dates import date_in
from rasterpca.core.wording import common_start, listed
from rasterpca.io.locations import shown
from rasterpca.io.read.source import Band, Stack

SHORTEST_NAME = 8  # of what the files' names have in common, such as a product's ID


def scene_heading(stack: Stack) -> str:
    """Such as "LC08_L1TP_041027_20150604_20170226_01_T1, 2015-06-04"."""
    files: dict[tuple[PurePath, str], list[str]] = {}
    for band in stack.bands:
        path = PurePath(shown(band.raster.path))
        files.setdefault((path.parent, band.qualifier), []).append(path.name)
    names = listed((_name(folder, some) for (folder, _), some in files.items()), most=3)
    dates = sorted(set(filter(None, map(_date, stack.bands))))
    if len(dates) > 2:
        return f"{names}, {len(dates)} dates from {dates[0]} to {dates[-1]}"
    return f"{names}, {' and '.join(dates)}" if dates else names


def _name(folder: PurePath, files: list[str]) -> str:
    if len(set(files)) == 1:
        return files[0]
    whole_words = re.sub(r"[_. -]?[^_. -]*$", "", common_start(files))
    if len(whole_words) >= SHORTEST_NAME:
        return whole_words
    return listed(files, most=3) + (f" in {folder.name}" if folder.name else "")


def _date(band: Band) -> str | None:
    """A band's date: from its product, or else from its name, its file's or its folder's."""
    path = PurePath(shown(band.raster.path))
    names = band.qualifier, band.name, path.name, path.parent.name
    return next((str(day) for name in names if (day := date_in(name, needs_day=True))), None)
