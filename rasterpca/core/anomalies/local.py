"""The default detector: a pixel is strange if nothing on a ring around it looks like it.

Edges and roads are not strange in this sense, because the ring crosses more of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.distances import Subspace, squared_lengths
from rasterpca.core.filters import neighbour_mean, overlap
from rasterpca.core.reduction import Margin
from rasterpca.core.robust import trimmed_whitening
from rasterpca.core.strips import Array

COMPONENTS = 12
BACKGROUND = 0.95  # the share of the pixels that is taken to hold no anomaly
# Half of each ring, as (down, right), of radius 4 and 9. The other half is the mirror image.
RINGS = (
    ((0, 4), (2, 4), (3, 3), (4, 2), (4, 0), (4, -2), (3, -3), (2, -4)),
    ((0, 9), (3, 8), (6, 6), (8, 3), (9, 0), (8, -3), (6, -6), (3, -8)),
)
LAG = 4  # differences are measured in units of those that are usual at this distance
GLOBAL_WEIGHT = 0.2  # of the distance from the whole scene, by which wide anomalies show
CLUTTER_TAPS = dict.fromkeys(range(-9, 10, 3), 1)
LEAST_CLUTTER = 0.1
SAMPLED_SIDE = 12


@dataclass(frozen=True, eq=False)
class LocalDetector:
    """A fit to a scene's background.

    Both maps whiten the `subspace` coordinates: `nearby` by the covariance of the differences
    between pixels `LAG` apart, and `overall` by that of the whole scene.
    """

    subspace: Subspace
    nearby: AffineMap
    overall: AffineMap
    margin: Margin = (10, 10)

    @classmethod
    def fit(cls, squares: Array) -> LocalDetector:
        """`squares` are (band, square, y, x)."""
        pixels = squares.reshape(len(squares), -1)
        subspace = Subspace.of(pixels, COMPONENTS, standardize=False)
        values = subspace.coordinates(squares)
        overall = trimmed_whitening(_valid(values), BACKGROUND)
        down = values[..., LAG:, :] - values[..., :-LAG, :]
        steps = np.hstack([_valid(down), _valid(values[..., LAG:] - values[..., :-LAG])])
        if steps.shape[1] <= 2 * len(steps):  # a tiny raster, or scattered pixels
            return cls(subspace, overall, overall)
        nearby = trimmed_whitening(steps, BACKGROUND)
        return cls(subspace, replace(nearby, centre=overall.centre), overall)

    def score(self, block: Array) -> Array:
        """The scores of a (band, y, x) block, as one layer. They are NaN where any band is."""
        values = self.subspace.coordinates(block)
        far = np.sqrt(squared_lengths(self.overall.apply(values, "float32")))
        white = self.nearby.apply(values, "float32")
        score = GLOBAL_WEIGHT * far
        for ring in RINGS:
            nearest = _nearest(white, ring)
            score += np.where(np.isnan(nearest), far, nearest) / len(RINGS)
        return score / np.sqrt(_clutter(white))


def _valid(values: Array) -> Array:
    pixels = values.reshape(len(values), -1)
    return pixels[:, np.isfinite(pixels[0])]


def _distances(white: Array, step: tuple[int, int]) -> tuple[Array, list[tuple[slice, ...]]]:
    """Squared distances between pixels this step apart, and the index of each end of the pairs."""
    here, there = zip(*map(overlap, step, white.shape[1:]), strict=True)
    total = np.zeros(white[0][here].shape, np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for layer in white:
            difference = layer[here] - layer[there]
            total += np.square(difference, out=difference)
    return total, [here, there]


def _nearest(white: Array, ring: tuple[tuple[int, int], ...]) -> Array:
    """The distance to the most similar valid pixel on the ring, or NaN if it has none."""
    nearest = np.full(white.shape[1:], np.nan, np.float32)
    for step in ring:
        distances, ends = _distances(white, step)
        for end in ends:
            np.fmin(nearest[end], distances, out=nearest[end])
    return np.sqrt(nearest)


def _clutter(white: Array) -> Array:
    """The geometric mean, around each pixel, of the distance between touching pixels."""
    total, count = np.zeros((2, *white.shape[1:]), np.float32)
    for step in ((0, 1), (1, 0)):
        distances, ends = _distances(white, step)
        valid, lengths = ~np.isnan(distances), np.sqrt(np.fmax(distances, 0))
        for end in ends:
            total[end] += lengths
            count[end] += valid
    roughness = np.where(count > 0, total / count.clip(1), 1 + 0 * white[0]) + LEAST_CLUTTER
    return np.exp(neighbour_mean(np.log(roughness)[None], CLUTTER_TAPS, CLUTTER_TAPS))
