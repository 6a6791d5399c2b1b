"""A VRT that shows several GeoTIFFs as one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from xml.etree.ElementTree import Element, ElementTree, SubElement, indent

from rasterpca.core.summary import Summary
from rasterpca.io.grid import ROUNDING, Grid
from rasterpca.io.projection import box_in, is_same_crs
from rasterpca.io.window import Window
from rasterpca.io.writer import Layout, statistics_tags


def can_mosaic(grids: Sequence[Grid]) -> bool:
    """A VRT neither reprojects, rotates nor flips."""
    first = grids[0]
    return all(
        grid.crs
        and grid.is_on_map
        and not grid.is_rotated
        and grid.transform.e * first.transform.e > 0
        and is_same_crs(grid, first)
        for grid in grids
    )


def write_mosaic(path: Path, layouts: Mapping[str, Layout], summaries: Sequence[Summary]) -> None:
    """`layouts` are by path, relative to the VRT. Later files cover earlier ones."""
    first = next(iter(layouts.values()))
    grid = _union([layout.grid for layout in layouts.values()])
    root = _element(None, "VRTDataset", rasterXSize=grid.width, rasterYSize=grid.height)
    _element(root, "SRS", grid.crs)
    _element(root, "GeoTransform", ", ".join(map(repr, map(float, grid.transform.to_gdal()))))
    _add_tags(root, first.tags)
    for index, (variable, summary) in enumerate(zip(first.variables, summaries, strict=True), 1):
        band = _element(root, "VRTRasterBand", dataType=first.storage.dtype.title(), band=index)
        _element(band, "Description", variable.name)
        _element(band, "NoDataValue", "nan")
        _add_tags(band, statistics_tags(summary))
        for name, layout in layouts.items():
            source = _element(band, "ComplexSource")
            _element(source, "SourceFilename", name, relativeToVRT=1)
            _element(source, "SourceBand", index)
            _add_rectangle(source, "SrcRect", layout.grid.window)
            _add_rectangle(source, "DstRect", _box(layout.grid, grid))
            _element(source, "NODATA", "nan")
    indent(root)
    ElementTree(root).write(path, encoding="utf-8")


def _union(grids: list[Grid]) -> Grid:
    finest = min(grids, key=lambda grid: abs(grid.transform.determinant))
    tops, lefts, bottoms, rights = zip(*(_box(grid, finest) for grid in grids), strict=True)
    return finest.cut(Window.around(min(tops), min(lefts), max(bottoms), max(rights)))


def _box(grid: Grid, mosaic: Grid) -> tuple[float, ...]:
    edges = box_in(grid.window, grid, mosaic) or ()
    return tuple(round(edge) if abs(edge - round(edge)) < ROUNDING else edge for edge in edges)


def _add_rectangle(parent: Element, name: str, box: tuple[float, ...]) -> None:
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
