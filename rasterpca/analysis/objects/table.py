"""The table of each object's measurements."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from rasterpca.core.blobs import Blobs
from rasterpca.core.strips import Array
from rasterpca.io.geo.ground import Ground, areas_of
from rasterpca.io.geojson import Columns, position_columns

BATCH = 10_000


def areas(blobs: Blobs, ground: Ground) -> Array:
    """Each object's area on the ground."""
    parts = (part.count * ground.areas(part.centre) for part in _batches(blobs))
    return np.concatenate(list(parts))


def measurements(blobs: Blobs, ground: Ground) -> Columns:
    """Each object's azimuth, axes, area and position, as named columns."""
    parts = [_measurements(part, ground) for part in _batches(blobs)]
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _batches(blobs: Blobs) -> Iterator[Blobs]:
    return (blobs[start : start + BATCH] for start in range(0, len(blobs.count) or 1, BATCH))


def _measurements(blobs: Blobs, ground: Ground) -> Columns:
    steps = ground.steps(blobs.centre)
    lengths, directions = blobs.axes(steps)
    major, minor = lengths.T
    # A disc or a square has no direction, and rounding must not give it one.
    direction = np.where((major > minor * (1 + 1e-9))[:, None], directions[:, 0], [0, 1])
    columns = {
        "azimuth": _azimuth(direction),
        "elongation": major / minor,
        "major_axis": major,
        "minor_axis": minor,
        "area": blobs.count * areas_of(steps),
        "pixels": blobs.count.astype(int),
        **position_columns(blobs.centre, ground),
    }
    if ground.is_on_earth:
        turned = ground.true_steps(blobs.centre) @ np.linalg.solve(steps, direction[..., None])
        columns["true_azimuth"] = _azimuth(turned[..., 0])
    return columns


def _azimuth(directions: Array) -> Array:
    return np.degrees(np.arctan2(*directions.T)).round(6) % 180
