"""A VRT that shows several GeoTIFFs as one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from rasterpca.core.canvas import Box
from rasterpca.core.summary import Summary
from rasterpca.io.geo.grid import ROUNDING, Grid
from rasterpca.io.geo.projection import box_in, is_same_crs
from rasterpca.io.geo.window import Window
from rasterpca.io.write.geotiff import File, statistics_tags


def can_mosaic(grids: Sequence[Grid]) -> bool:
    """Whether a VRT can join these grids. It cannot reproject, rotate or flip."""
    first = grids[0]
    return all(
        grid.crs
        and grid.is_on_map
        and not grid.is_rotated
        and grid.transform.e * first.transform.e > 0
        and is_same_crs(grid, first)
        for grid in grids
    )


def write_mosaic(
    path: Path, scenes: Sequence[Sequence[File]], summaries: Sequence[Summary]
) -> None:
    """Write a VRT of scenes that have the same bands. Later scenes cover earlier ones."""
    first = scenes[0][0].layout
    grid, boxes = boxes_in_mosaic([files[0].layout.grid for files in scenes])
    sources = [[(file, n) for file in files for n in file.layout.indexes] for files in scenes]
    variables = [variable for file in scenes[0] for variable in file.layout.variables]
    root = _element(None, "VRTDataset", rasterXSize=grid.width, rasterYSize=grid.height)
    _element(root, "SRS", grid.crs)
    _element(root, "GeoTransform", ", ".join(map(repr, map(float, grid.transform.to_gdal()))))
    _add_tags(root, first.tags)
    for index, (variable, summary) in enumerate(zip(variables, summaries, strict=True), 1):
        band = _element(root, "VRTRasterBand", dataType=first.encoding.dtype.title(), band=index)
        _element(band, "Description", variable.name)
        _element(band, "NoDataValue", "nan")
        _add_tags(band, statistics_tags(summary))
        for planes, box in zip(sources, boxes, strict=True):
            file, number = planes[index - 1]
            name = file.path.relative_to(path.parent).as_posix()
            source = _element(band, "ComplexSource")
            _element(source, "SourceFilename", name, relativeToVRT=1)
            _element(source, "SourceBand", number)
            _add_rectangle(source, "SrcRect", file.layout.grid.window)
            _add_rectangle(source, "DstRect", box)
            _element(source, "NODATA", "nan")
    indent(root)
    ElementTree(root).write(path, encoding="utf-8")


def boxes_in_mosaic(grids: Sequence[Grid]) -> tuple[Grid, list[Box]]:
    """The finest grid that covers them all, and where each lies on it."""
    finest = min(grids, key=lambda grid: abs(grid.transform.determinant))
    tops, lefts, bottoms, rights = zip(*(_box(grid, finest) for grid in grids), strict=True)
    whole = finest.cut(Window.around(min(tops), min(lefts), max(bottoms), max(rights)))
    return whole, [_box(grid, whole) for grid in grids]


def _box(grid: Grid, mosaic: Grid) -> Box:
    top, left, bottom, right = (
        round(edge) if abs(edge - round(edge)) < ROUNDING else edge
        for edge in box_in(grid.window, grid, mosaic) or ()
    )
    return top, left, bottom, right


def _add_rectangle(parent: Element, name: str, box: Box) -> None:
    top, left, bottom, right = box
    _element(parent, name, xOff=left, yOff=top, xSize=right - left, ySize=bottom - top)


def _add_tags(parent: Element, tags: Mapping[str, str]) -> None:
    metadata = _element(parent, "Metadata")
    for key, value in tags.items():
        _element(metadata, "MDI", value, key=key)


def _element(parent: Element | None, name: str, text: object = None, **values: object) -> Element:
    attributes = {key: str(value) for key, value in values.items()}
    element = Element(name, attributes) if parent is None else SubElement(parent, name, attributes)
    element.text = None if text is None else str(text)
    return element
