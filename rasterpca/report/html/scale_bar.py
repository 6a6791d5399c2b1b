"""The scale bar under a picture of a scene."""

from __future__ import annotations

from dataclasses import dataclass
from math import floor, isfinite, log10
from typing import Self

import numpy as np

from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.ground import Ground

LONGEST = 0.4  # of the picture's width


@dataclass(frozen=True)
class ScaleBar:
    """A round length, and the `share` of the picture's width that it takes."""

    share: float
    label: str

    @classmethod
    def of(cls, grid: Grid) -> Self | None:
        """For a picture of all of `grid`. None if its centre is not on the Earth."""
        ground, centre = Ground(grid), np.array([[grid.width], [grid.height]]) / 2
        width = grid.width * float(np.hypot(*ground.steps(centre)[0, :, 0]))
        if not (isfinite(width) and width > 0):
            return None
        power = 10.0 ** floor(log10(LONGEST * width))
        length = power * max((n for n in (2, 5) if n * power <= LONGEST * width), default=1)
        is_long = ground.unit == "m" and length >= 1000
        label = f"{length / 1000:,g} km" if is_long else f"{length:,g} {ground.unit}"
        if grid.unit == "degrees":  # whose length changes from row to row
            label += " east to west, at the centre"
        return cls(round(length / width, 4), label)
