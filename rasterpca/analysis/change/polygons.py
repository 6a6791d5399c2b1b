"""The largest patches of change as a table, and as changes.geojson."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import shapely
from msgspec import Raw

from rasterpca.analysis.change.patches import Patches
from rasterpca.io.geo.ground import Ground
from rasterpca.io.geo.outlines import outlines
from rasterpca.io.geojson import Columns, position_columns, write_geojson

HECTARE = 10_000  # square metres


def patch_table(patches: Patches, ground: Ground) -> Columns:
    """Each patch's size and centre, the largest first."""
    runs, numbers = patches.runs, patches.numbers
    pixels = np.bincount(numbers, runs.lengths)
    middles = (runs.starts + runs.stops) / 2, runs.rows + 0.5
    centres = np.array([np.bincount(numbers, runs.lengths * axis) / pixels for axis in middles])
    return {
        "id": np.arange(len(pixels)) + 1,
        "area": patches.areas,
        **({"hectares": patches.areas / HECTARE} if ground.is_on_earth else {}),
        "pixels": pixels.astype(int),
        **position_columns(centres, ground),
    }


def write_polygons(path: Path, patches: Patches, table: Columns, ground: Ground) -> None:
    polygons = outlines(patches.runs, patches.numbers, ground)
    write_geojson(path, table, (Raw(shapely.to_geojson(polygon)) for polygon in polygons))
