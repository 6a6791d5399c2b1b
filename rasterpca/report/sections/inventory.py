"""The section on an input that has not been read: its bands, grid and size."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import PurePath

from rich.filesize import decimal

from rasterpca.inputs.selection import Choice
from rasterpca.io.geo.grid import crs_name
from rasterpca.io.read.source import Stack
from rasterpca.report.section import Column, Section, Table
from rasterpca.report.terminal import GAP, printable

NARROW = 80  # columns of a terminal


def inventory_section(stack: Stack, choices: Sequence[Choice], output_bytes: int) -> Section:
    grid, bands = stack.grid, stack.bands
    details = [
        {
            "name": band.name,
            "source": str(band),
            "dtype": band.dtype,
            "fill": [*band.fills, *band.presumed_fills],
            "masked": bool(band.masks),
            "scale": band.scale,
            "offset": band.offset,
            "unit": band.variable.unit,
            "role": band.variable.role,
            "wavelength": band.variable.wavelength,
        }
        for band in bands
    ]
    values = {
        "bands": [band.name for band in bands],
        "details": details,
        "grid": str(grid),
        "width": grid.width,
        "height": grid.height,
        "crs": grid.crs and crs_name(grid.crs),
        "bounds": list(grid.bounds),
        "resolution": list(grid.pixel_size),
        "output_bytes": output_bytes,
        "band_choices": (names := [str(choice) for choice in choices]),
    }
    fills = [
        [f"{fill:.6g}" for fill in (*band.fills, *band.presumed_fills)]
        + (["mask"] if band.masks else [])
        for band in bands
    ]
    columns = [
        Column("#", [_number_of(band.name, choices) for band in bands], "g"),
        Column("Band", [band.name for band in bands], style="text"),
        Column("nm", [band.variable.wavelength for band in bands], ".6g"),
        Column("Type", [band.dtype for band in bands], style="text"),
        Column("Fill", list(map(", ".join, fills)), style="text"),
        Column("Unit", [band.variable.unit for band in bands], style="text"),
        Column("Scale", [band.scale for band in bands], ".6g"),
        Column("Offset", [band.offset for band in bands], ".6g"),
        Column("File", [PurePath(str(band)).name for band in bands], style="text"),
    ]
    size = f"Output: about {decimal(output_bytes)}, uncompressed"
    blocks: list[str | Table] = [
        *_narrowed([one for one in columns if any(cell not in (None, "") for cell in one.values)]),
        "\n".join([f"Grid: {grid}", size, *(printable(f"Note: {note}") for note in stack.notes)]),
    ]
    listed = {band.name for band in bands}
    if others := [
        name
        for one, name in zip(choices, names, strict=True)
        if one.name not in listed or one.role or {*one.aliases} - {one.name}
    ]:
        blocks.append(Table([Column("--bands accepts", others, style="text")], is_whole=True))
    return Section("Input", blocks, values, stack.notes)


def _narrowed(columns: list[Column]) -> list[str | Table]:
    """The table of bands. If it is wide, what all bands share is said once, below it."""
    cells = {one.heading: {*map(one.cell, range(len(one.values)))} for one in columns}
    width = sum(max(map(len, (heading, *own))) + len(GAP) for heading, own in cells.items())
    shared = [one for one in columns[2:] if len(cells[one.heading]) == 1]
    if width <= NARROW + len(GAP) or not shared:
        return [Table(columns, is_whole=True)]
    lines = [printable(f"{one.heading}: {one.cell(0)}") for one in shared]
    return [Table([one for one in columns if one not in shared], is_whole=True), "\n".join(lines)]


def _number_of(name: str, choices: Sequence[Choice]) -> float | None:
    """The number that selects a band in --bands. Its `name` may have gained a date as a prefix."""
    for matches in (name.__eq__, lambda own: name.endswith(f"_{own}")):
        if found := next((one for one in choices if matches(one.name)), None):
            return found.number if found.number == int(found.number) else None
    return None
