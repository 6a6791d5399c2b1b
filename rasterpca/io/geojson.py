"""Writes features as GeoJSON, one to a line."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from msgspec.json import encode

from rasterpca.core.strips import Array
from rasterpca.io.geo.ground import Ground

Columns = dict[str, Array]  # a table of the features' properties
BATCH = 10_000


def write_geojson(path: Path, columns: Columns, geometries: Iterable[object]) -> None:
    """The first column identifies the features."""
    with path.open("wb") as file:
        file.write(b'{"type": "FeatureCollection", "features": [')
        for number, (row, geometry) in enumerate(zip(records(columns), geometries, strict=True)):
            feature = {"type": "Feature", "id": next(iter(row.values())), "geometry": geometry}
            file.write((b",\n" if number else b"\n") + encode(feature | {"properties": row}))
        file.write(b"\n]}\n")


def write_points(path: Path, columns: Columns) -> None:
    """A point for each row of a table that has the `position_columns`."""
    x, y = ("longitude", "latitude") if "longitude" in columns else ("x", "y")
    places = records({x: columns[x], y: columns[y]})
    points = ({"type": "Point", "coordinates": [*place.values()]} for place in places)
    write_geojson(path, columns, points)


def position_columns(points: Array, ground: Ground) -> Columns:
    """Where (column, row) points are: on the map, on the grid and, if they can be, on Earth."""
    x, y = ground.grid.transform @ tuple(points)
    columns = {"x": x, "y": y, "column": points[0], "row": points[1]}
    if ground.is_on_earth:
        columns["longitude"], columns["latitude"] = ground.positions(points)
    return columns


def records(columns: Mapping[str, Array]) -> Iterator[dict[str, object]]:
    """A table's rows, with Python's own numbers."""
    for start in range(0, len(next(iter(columns.values()))), BATCH):
        batch = (column[start : start + BATCH].tolist() for column in columns.values())
        yield from (dict(zip(columns, row, strict=True)) for row in zip(*batch, strict=True))
