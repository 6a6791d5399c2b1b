"""Where features lie, as the columns of a report's table."""

from rasterpca.io.geojson import Columns
from rasterpca.report.section import Column


def position_table(columns: Columns) -> list[Column]:
    """Each feature's pixel, counted from 0, and its place on Earth if it has one."""
    table = [Column(key.capitalize(), columns[key].astype(int), "d") for key in ("row", "column")]
    on_earth = [key for key in ("longitude", "latitude") if key in columns]
    return table + [Column(key.capitalize(), columns[key], ".5f") for key in on_earth]
