"""QGIS layer styles. QGIS applies NAME.qml when it opens NAME.tif."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from hashlib import blake2b
from math import sqrt
from pathlib import Path
from typing import Any

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.core.summary import Summary
from rasterpca.io.read.source import MODEL_TAG
from rasterpca.io.write.geotiff import COLOURS, File, Layout
from rasterpca.report.html.pictures import PERCENTILES, Ramp, Range, css_colour, stretch_of
from rasterpca.report.html.views import colour_bands, colour_components
from rasterpca.report.templating import render

FEW_SAMPLES, NO_BAND = 100, -1
# In an anomaly score or a change magnitude the rare, large values matter, so few are clipped.
MAGNITUDE_PERCENTILES = (2, 99.5)
LARGEST_STYLE_BYTES = 10_000_000


@dataclass(frozen=True)
class Distribution:
    """How a band's values are spread: a `sample` of them, and the `summary` of them all."""

    sample: Array
    summary: Summary

    def limits(self, percentiles: tuple[float, float] = PERCENTILES) -> Range:
        summary, moments = self.summary, self.summary.moments
        if np.isfinite(self.sample).sum() >= FEW_SAMPLES or not moments.count:
            return stretch_of(self.sample, percentiles=percentiles)
        # The sample has missed the valid pixels. A normal distribution has about these limits.
        reach = 2 * sqrt(max(0, moments.scatter[0, 0]) / moments.count)
        ends = moments.mean[0] + np.array([-reach, reach])
        return stretch_of(ends.clip(summary.minimum, summary.maximum), percentiles=(0, 100))


def styled_bands(layout: Layout) -> list[int]:
    """The positions of the bands that a style shows: one, or a red, a green and a blue one."""
    if len(layout.variables) == 1:
        return [0]
    if MODEL_TAG in layout.tags:
        return colour_components(len(layout.variables))
    return colour_bands(layout.variables)


def write_style(path: Path, file: File, distributions: Sequence[Distribution]) -> None:
    """`distributions` are those of the file's `styled_bands`."""
    values = _renderer(file.layout, distributions) | _transparency(file)
    text = render(__package__, "style.qml", **values).encode()
    path.write_bytes(text + _signature(text))


def is_our_style(path: Path) -> bool:
    """Whether we wrote this file, and nobody has saved or edited it since."""
    if path.is_file() and not path.is_symlink():
        with suppress(OSError), path.open("rb") as file:
            *lines, last = file.read(LARGEST_STYLE_BYTES).splitlines(keepends=True) or [b""]
            return last == _signature(b"".join(lines))
    return False


def _signature(text: bytes) -> bytes:
    return f"<!-- rasterpca {blake2b(text, digest_size=8).hexdigest()} -->\n".encode()


def _renderer(layout: Layout, distributions: Sequence[Distribution]) -> dict[str, Any]:
    if layout.palette:  # an overlay, through which the map shows wherever the class is 0
        classes = [
            (value, css_colour(colour[:3]), colour[3] if value else 0)
            for value, colour in sorted(layout.palette.items())
            if value != layout.encoding.nodata
        ]
        return {"classes": classes}
    bands = [layout.indexes[position] for position in styled_bands(layout)]
    if len(bands) > 1:
        is_picture = _is_picture(layout)
        ranges = [(0, 255) if is_picture else one.limits() for one in distributions]
        return {"bands": bands, "ranges": ranges}
    (distribution,) = distributions
    if MODEL_TAG in layout.tags or distribution.summary.minimum < 0:
        ramp = Ramp.diverging(distribution.limits())
    else:
        ramp = Ramp.sequential(distribution.limits(MAGNITUDE_PERCENTILES))
    return {"band": bands[0], "stops": ramp.stops}


def _is_picture(layout: Layout) -> bool:
    """Whether its bytes are already red, green and blue, as those of a stretch are."""
    encoding, roles = layout.encoding, {variable.role for variable in layout.variables}
    is_unscaled = set(encoding.scales) == {1} and not any(encoding.offsets)
    return encoding.dtype == "uint8" and is_unscaled and roles >= set(COLOURS)


def _transparency(file: File) -> dict[str, Any]:
    """How to hide invalid pixels where a GeoTIFF has a mask and no nodata value."""
    layout, grid = file.layout, file.layout.grid
    if layout.encoding.nodata is not None or file.path.suffix != ".tif":
        return {"alpha": NO_BAND}
    is_flipped = grid.is_on_map and (grid.transform.a < 0 or grid.transform.e > 0)
    if not (is_flipped or grid.is_rotated or grid.gcps or grid.rpcs):
        return {"alpha": layout.count + 1}  # QGIS offers the mask as one more band
    # QGIS warps such a raster, which loses the mask and leaves a DN of 0 in its place.
    return {"alpha": NO_BAND, "blank": [layout.encoding.offsets[n] for n in styled_bands(layout)]}
