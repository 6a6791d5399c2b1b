"""The table of each object's measurements, and objects.geojson."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.json import encode

from rasterpca.core.blobs import Blobs
from rasterpca.core.strips import Array
from rasterpca.io.geo.ground import Ground

Columns = dict[str, Array]
BATCH = 10_000


def areas(blobs: Blobs, ground: Ground) -> Array:
    """Each object's area on the ground."""
    parts = (part.count * _determinants(ground.steps(part.centre)) for part in _batches(blobs))
    return np.concatenate(list(parts))


def figures(blobs: Blobs, ground: Ground) -> Columns:
    """Each object's azimuth, axes, area and position, as named columns."""
    parts = [_figures(part, ground) for part in _batches(blobs)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def write_geojson(path: Path, columns: Columns, position: tuple[str, str]) -> None:
    """Write a point for each object, one to a line. `position` names its x and y columns."""
    with path.open("wb") as file:
        file.write(b'{"type": "FeatureCollection", "features": [')
        for start in range(0, len(columns["id"]), BATCH):
            batch = (column[start : start + BATCH].tolist() for column in columns.values())
            for row in zip(*batch, strict=True):
                properties = dict(zip(columns, row, strict=True))
                point = {"type": "Point", "coordinates": [properties[key] for key in position]}
                feature = {"type": "Feature", "id": properties["id"], "geometry": point}
                feature["properties"] = properties
                file.write((b",\n" if properties["id"] > 1 else b"\n") + encode(feature))
        file.write(b"\n]}\n")


def _batches(blobs: Blobs) -> Iterator[Blobs]:
    return (blobs[start : start + BATCH] for start in range(0, len(blobs.count) or 1, BATCH))


def _figures(blobs: Blobs, ground: Ground) -> Columns:
    steps = ground.steps(blobs.centre)
    lengths, directions = blobs.axes(steps)
    major, minor = lengths.T
    # A disc or a square has no direction, and rounding must not give it one.
    direction = np.where((major > minor * (1 + 1e-9))[:, None], directions[:, 0], [0, 1])
    x, y = ground.grid.transform @ tuple(blobs.centre)
    columns = {
        "azimuth": _azimuth(direction),
        "elongation": major / minor,
        "major_axis": major,
        "minor_axis": minor,
        "area": blobs.count * _determinants(steps),
        "pixels": blobs.count.astype(int),
        "x": x,
        "y": y,
        "column": blobs.centre[0],
        "row": blobs.centre[1],
    }
    if ground.is_on_earth:
        columns["longitude"], columns["latitude"] = ground.positions(blobs.centre)
        turned = ground.true_steps(blobs.centre) @ np.linalg.solve(steps, direction[..., None])
        columns["true_azimuth"] = _azimuth(turned[..., 0])
    return columns


def _determinants(steps: Array) -> Array:
    return abs(steps[:, 0, 0] * steps[:, 1, 1] - steps[:, 0, 1] * steps[:, 1, 0])


def _azimuth(directions: Array) -> Array:
    return np.degrees(np.arctan2(*directions.T)).round(6) % 180
