"""The note on an unweighted fit whose pixels cover very different areas."""

from __future__ import annotations

from collections.abc import Iterable

from rasterpca.io.geo.areas import PixelAreas
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.ground import Ground
from rasterpca.report.section import Section

UNEVEN = 2
LEAST_EXTENT = 1e6  # in map units. No projection's scale changes that much within less


def area_section(grids: Iterable[Grid]) -> Section:
    for grid in dict.fromkeys(grids):
        west, south, east, north = grid.bounds
        if not (grid.turn or max(east - west, north - south) > LEAST_EXTENT):
            continue
        areas = PixelAreas.of(Ground(grid)).areas
        if areas.max() >= UNEVEN * areas[areas > 0].min(initial=areas.max()) > 0:
            note = (
                "Some pixels cover over twice the ground of others, and all count the same in the "
                "fit. Add --weights area to weigh them by their area."
            )
            return Section(notes=[note])
    return Section()
