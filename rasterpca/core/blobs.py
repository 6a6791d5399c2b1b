"""The moments of pixel positions, for many objects at once."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from rasterpca.core.strips import Array


@dataclass(frozen=True, eq=False)
class Blobs:
    """The pixel count, centroid and scatter of pixel positions of many objects.

    The last axis runs over objects. `centre` has the rows x and y, and `scatter` the rows xx, xy
    and yy. A pixel is a unit square, not a point, so that a line one pixel wide has a width.
    """

    count: Array
    centre: Array
    scatter: Array

    @classmethod
    def of(cls, numbers: Array, total: int, top: int, left: int) -> Blobs:
        """Measure the objects 1 to `total` in an image of `numbers` that starts at (top, left)."""
        padded = np.pad(numbers, [(0, 0), (1, 1)]).ravel()
        changes = np.flatnonzero(padded[1:] != padded[:-1])
        starts, lengths = changes[:-1], np.diff(changes)
        is_object = (owners := padded[starts + 1]) > 0
        count = lengths[is_object].astype(float)
        rows, columns = np.divmod(starts[is_object], numbers.shape[1] + 2)
        centre = np.array([left + columns + count / 2, top + rows + 0.5])
        runs = cls(count, centre, np.array([count**3, np.zeros_like(count), count]) / 12)
        return runs.merged(owners[is_object] - 1, total)

    @classmethod
    def joined(cls, parts: Sequence[Blobs]) -> Blobs:
        columns = zip(*((part.count, part.centre, part.scatter) for part in parts), strict=True)
        return cls(*(np.concatenate(column, axis=-1) for column in columns))

    def __getitem__(self, chosen: Array | slice) -> Blobs:
        return Blobs(self.count[chosen], self.centre[:, chosen], self.scatter[:, chosen])

    def merged(self, groups: Array, total: int) -> Blobs:
        """Merge these objects into `total` larger ones; object i joins number `groups[i]`."""

        def sums(values: Array) -> Array:
            return np.bincount(groups, values, total)

        count = sums(self.count)
        centre = np.array([sums(self.count * axis) for axis in self.centre]) / count.clip(1)
        x, y = self.centre - centre[:, groups]
        scatter = self.scatter + self.count * np.array([x * x, x * y, y * y])
        return Blobs(count, centre, np.array([sums(row) for row in scatter]))

    def axes(self, jacobians: Array) -> tuple[Array, Array]:
        """The axes of the ellipses that have the same second moments as the objects.

        Returns lengths, 4 sqrt(eigenvalue), shaped (object, axis), and unit vectors shaped (object,
        axis, 2). The major axis is first. `jacobians` (object, 2, 2) convert a step in pixels to a
        step on the ground.
        """
        xx, xy, yy = self.scatter / self.count
        covariance = np.moveaxis(np.array([[xx, xy], [xy, yy]]), -1, 0)
        variances, columns = np.linalg.eigh(jacobians @ covariance @ jacobians.mT)
        return 4 * np.sqrt(variances[:, ::-1].clip(0)), columns.mT[:, ::-1]
