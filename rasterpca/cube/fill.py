"""Looks for undeclared fill during a pass over a cube, whichever library made it."""

from __future__ import annotations

import operator
from functools import partial

import numpy as np

from rasterpca.core.fill.border import WHITE, border_fill
from rasterpca.core.fill.evidence import FillEvidence
from rasterpca.core.fill.rules import find_fill
from rasterpca.core.fill.values import Fill
from rasterpca.core.reduction import Chunk, Reduction, together
from rasterpca.core.strips import Array
from rasterpca.cube.bands import Bands
from rasterpca.io.geo.coordinates import grid_of


def fill_search(bands: Bands) -> Reduction[Fill]:
    """A reduction that finds any undeclared fill that is still in these bands."""
    by_behaviour = FillEvidence.reduction(bands.pixels.shape).then(find_fill)
    # The border of a file was looked at when it was opened.
    if bands.is_from_files or bands.pixels.ndim != 3 or any(one.fills for one in bands.packings):
        return by_behaviour
    edges = Reduction(partial(_edge_rows, bands.pixels.shape[1]), operator.add)
    by_border = edges.then(partial(_border_fill, bands))
    return together([by_border, by_behaviour]).then(lambda found: found[0] | found[1])


def _edge_rows(height: int, chunk: Chunk) -> list[tuple[int, Array]]:
    """The chunk's pieces of the raster's first row (0) and last row (-1)."""
    rows = chunk.spans[0]
    return [(end, chunk.own_values[:, end].copy()) for end in (0, -1) if rows[end] == end % height]


def _border_fill(bands: Bands, pieces: list[tuple[int, Array]]) -> Fill:
    rows = [np.hstack([piece for place, piece in pieces if place == end]) for end in (0, -1)]
    edges, dtype = np.stack(rows, axis=1), bands.labelled.dtype
    # stackstac and others load unsigned files as floats.
    is_unsigned = dtype.kind == "u" or (
        dtype.kind == "f" and not (edges != abs(edges.round())).any()
    )
    is_white = dtype == np.uint8 and (edges[..., [0, -1]] == WHITE).all()
    own, joint, _ = border_fill(
        edges, is_unsigned, bool(is_white and grid_of(bands.labelled).is_on_earth)
    )
    return Fill((tuple(map(float, own)),) * len(edges), tuple(map(float, joint)))
