"""Fill that shows in a raster's first and last rows, as the collar of a scene does."""

from __future__ import annotations

from math import ceil
from typing import NamedTuple

import numpy as np

from rasterpca.core.fill.rules import are_zeros_measured
from rasterpca.core.strips import Array

BORDER_FILLS = (0, 65535)
BORDER_RUN = 16  # neighbouring pixels that must hold a value
WHITE = 255


class BorderFill(NamedTuple):
    """The values that a border shows to be fill.

    `own` are fill in any band that holds them, and `joint` only where all bands do. `doubtful` are
    on the border, but too seldom to tell.
    """

    own: list[int]
    joint: list[int]
    doubtful: list[int]


def border_fill(edges: Array, is_unsigned: bool, is_8_bit_map: bool) -> BorderFill:
    """`edges` are the first and last rows, shaped (band, 2, column)."""
    needed = min(BORDER_RUN, max(2, ceil(edges.shape[2] / 4)))
    # As floats, since NumPy 2.0 crashes on an integer that the array's type cannot hold.
    holds = {value: edges == float(value) for value in (*BORDER_FILLS, WHITE)}
    runs = {value: _longest_run(where.all(axis=0)) for value, where in holds.items()}
    found = [value for value in BORDER_FILLS if runs[value] >= needed]
    if 0 in found and are_zeros_measured(edges[:, ~holds[0].all(axis=0)]):
        found.remove(0)
    own, joint = (found, []) if is_unsigned else ([], list(found))
    doubtful = [
        value
        for value in BORDER_FILLS
        if value not in found
        if runs[value] > 1 or _longest_run(holds[value].mean(axis=0) > 0.5) >= needed
    ]
    if is_8_bit_map and holds[WHITE][:, :, [0, -1]].all():
        joint.append(WHITE)
    elif is_8_bit_map and runs[WHITE] >= needed:
        doubtful.append(WHITE)
    return BorderFill(own, joint, doubtful)


def _longest_run(rows: Array) -> int:
    ends = np.flatnonzero(np.diff(np.pad(rows, [(0, 0), (1, 1)]).ravel()))
    return int((ends[1::2] - ends[::2]).max(initial=0))
