"""What `rasterpca info` says: everything that is known of an input before it is read."""

from __future__ import annotations

from collections.abc import Sequence

from rasterpca.inputs.selection import Choice
from rasterpca.io.geo.grid import crs_name
from rasterpca.io.read.source import Stack
from rasterpca.report.values import Report


def inventory_of(stack: Stack, choices: Sequence[Choice], output_bytes: int) -> Report:
    grid = stack.grid
    return {
        "bands": [band.name for band in stack.bands],
        "details": [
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
            for band in stack.bands
        ],
        "grid": str(grid),
        "width": grid.width,
        "height": grid.height,
        "crs": grid.crs and crs_name(grid.crs),
        "bounds": list(grid.bounds),
        "resolution": list(grid.pixel_size),
        "output_bytes": output_bytes,
        "band_choices": [str(choice) for choice in choices],
        "notes": list(stack.notes),
    }
