"""Puts a picture on the map, with the sidecar in which GDAL keeps a PNG's georeferencing."""

from __future__ import annotations

from pathlib import Path

from affine import Affine

from rasterpca.io.geo.grid import Grid
from rasterpca.report.templating import render

PLACE = ".aux.xml"


def write_place(picture: Path, size: tuple[int, int], grid: Grid) -> None:
    """Place a picture of this width and height so that it covers `grid`, if that has a place."""
    if grid.is_on_map or grid.gcps or grid.rpcs:
        width, height = size
        own = grid.through(Affine.scale(grid.width / width, grid.height / height), height, width)
        text = render(__package__, "place.xml", grid=own)
        picture.with_name(picture.name + PLACE).write_text(text, encoding="utf-8")
