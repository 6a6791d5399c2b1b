"""Stripes and dead lines that have been found, and their removal."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rasterpca.core.strips import Array

DEAD_REACH = 3  # the most dead lines side by side that are repaired


@dataclass(frozen=True)
class Lines:
    """Parallel lines that move `slope` columns with each row, in a raster of `height` rows.

    An oblique line crosses a pixel at one of so many `phases`.
    If `is_transposed`, read columns for rows and rows for columns.
    """

    is_transposed: bool
    height: int
    slope: float = 0
    phases: int = 1

    @property
    def angle(self) -> float:
        """Their direction, in degrees clockwise from up: 0 along columns, and 90 along rows."""
        tilt = np.degrees(np.arctan(self.slope))
        return float((90 + tilt if self.is_transposed else -tilt) % 180)

    def crossing(self, rows: Array) -> tuple[Array, Array]:
        """For each row, the number of the line in its first pixel, and the phase of its lines."""
        start = max(self.slope, 0) * (self.height - 1) - self.slope * rows
        return np.divmod(np.rint(start * self.phases).astype(int), self.phases)


@dataclass(frozen=True, eq=False)
class Stripes:
    """Faults along `lines`: `offsets` (band, phase, line) in these `bands`, and dead lines.

    `std` is the root mean square of each band's offsets.
    `dead` (band, line) is true where a band is stuck at one value. `weights` is the inverse
    covariance of the differences between neighbours, by which other bands predict it there.
    """

    lines: Lines
    bands: Array
    offsets: Array
    std: Array
    dead: Array
    weights: Array

    def remove(self, values: Array, corner: tuple[int, ...]) -> None:
        """Repair (band, y, x) `values` in place. Their first pixel is at `corner` in the raster."""
        top, left = corner
        if self.lines.is_transposed:
            values, top, left = values.mT, left, top
        # Leave out what lies beyond the raster.
        rows, columns = (
            slice(max(-start, 0), size - start)
            for start, size in ((top, self.lines.height), (left, self.dead.shape[1]))
        )
        values, top, left = values[:, rows, columns], max(top, 0), max(left, 0)
        _, height, width = values.shape
        if self.lines.slope:
            firsts, phases = self.lines.crossing(top + np.arange(height))
            for row, (first, phase) in enumerate(zip(firsts + left, phases, strict=True)):
                values[self.bands, row] -= self.offsets[:, phase, first : first + width]
        else:
            for band, offsets in zip(self.bands, self.offsets, strict=True):
                values[band] -= offsets[:, left : left + width]
            self._revive(values, self.dead[:, left : left + width])

    def _revive(self, values: Array, dead: Array) -> None:
        """Interpolate across each dead line, and add the detail that the live bands show there."""
        for column in np.flatnonzero(dead.any(axis=0)):
            lost = dead[:, column]
            near = np.flatnonzero(~dead[lost].any(axis=0)) - column
            near = near[np.abs(near) <= DEAD_REACH]
            sides = [*near[near < 0][-1:], *near[near > 0][:1]]
            if not sides:
                continue
            beside = values[:, :, np.add(sides, column)]
            shares = np.isfinite(beside) / np.abs(sides)
            with np.errstate(invalid="ignore"):
                between = (np.nan_to_num(beside) * shares).sum(axis=2) / shares.sum(axis=2)
            is_live = ~dead[:, [column, *np.add(sides, column)]].any(axis=1)
            detail = np.nan_to_num(values[is_live, :, column] - between[is_live])
            rows = self.weights[~is_live]
            between[~is_live] -= np.linalg.solve(rows[:, ~is_live], rows[:, is_live] @ detail)
            line = values[:, :, column]
            is_inland = np.isfinite(line) | (np.isfinite(beside).sum(axis=2) == 2)
            np.copyto(line, between, "same_kind", lost[:, None] & is_inland & np.isfinite(between))
