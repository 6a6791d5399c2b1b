"""AlphaEarth's embeddings: unit vectors in 64 int8 bands, stored as signed square roots."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np

from rasterpca.inputs.notes import Notes, files_of
from rasterpca.inputs.products.sensor import Sensor
from rasterpca.io.read.patches import patches
from rasterpca.io.read.source import Band, planes_of

DIMENSIONS, FULL_SCALE, FILL = 64, 127.5, -128


def _complete_loose(bands: list[Band], notes: Notes) -> list[Band]:
    """Value = sign(DN) * (DN / 127.5) ** 2."""
    by_file: dict[str, list[Band]] = {}
    for band in bands:
        if band.dtype == "int8" and (band.scale, band.offset) == (1, 0):
            by_file.setdefault(band.raster.path, []).append(band)
    found = {path: some for path, some in by_file.items() if _are_embeddings(some)}
    if not found:
        return bands
    files = files_of(some[0] for some in found.values())
    notes.append(f"{files}: AlphaEarth embeddings, read as sign(DN) x (DN / 127.5) squared.")
    return [
        replace(band, scale=1 / FULL_SCALE, is_square_root=True)
        if band.raster.path in found
        else band
        for band in bands
    ]


def _are_embeddings(bands: list[Band]) -> bool:
    """All 64 bands are known by their length of 1, and fewer by their names and fill."""
    is_named = all(re.fullmatch(r"A([0-5]\d|6[0-3])", band.name) for band in bands)
    if is_named and (len(bands) == DIMENSIONS or FILL in bands[0].fills):
        return True
    if len(bands) != DIMENSIONS:
        return False
    codes = patches(planes_of(bands)[0], count=3)[:, 0]
    codes = codes[:, (codes != FILL).all(axis=0) & codes.any(axis=0)][:, :1000]
    lengths = np.sqrt(((codes / FULL_SCALE) ** 4).sum(axis=0))
    return bool(lengths.size and (abs(lengths - 1) < 0.03).mean() > 0.9)


SENSOR = Sensor(name="AlphaEarth", complete_loose=_complete_loose)
