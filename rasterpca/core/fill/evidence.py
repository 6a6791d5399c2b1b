"""What a pass learns about possible fill, at little more than the cost of a minimum and maximum."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from math import isqrt, prod

import numpy as np

from rasterpca.core.fill.values import in_long_runs
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array

SAMPLE_VALUES, LEAST_SAMPLE, MOST_SAMPLE = 250_000, 1000, 8000
LINES = 8  # of a chunk's first and last that hold a candidate, in which we look at its neighbours
COLOUR_BANDS = (3, 4)  # what lossy formats hold
NEAR_BLACK, NEAR_WHITE = 8, 247
NEIGHBOURS = np.array([[-1, 1, 0, 0], [0, 0, -1, 1]])[..., None]  # steps down, and across
# The rows of a tally: a candidate's pixels, those with an equal neighbour, the neighbours that
# differ from it, and the sum of those.
COUNT, IN_RUNS, EDGES, EDGE_SUM = range(4)


@dataclass(frozen=True, eq=False)
class FillEvidence:
    """The candidates for fill in some chunks, and a sample of pixels to compare them with.

    `extremes` are each band's least and greatest value, shaped (2, band), and `tallies` describe
    them, shaped (4, 2, band). `zeros` is the tally of the pixels that are 0 in all bands, whose
    neighbours count by their mean size. `fringe` counts the pixels of a colour image beside a
    long run of nodata or black, and then the nearly black and nearly white ones among those.

    `samples` are (band, pixel) values. `flats` marks those in the midst of a run of equal values.
    """

    extremes: Array
    tallies: Array
    zeros: Array
    fringe: Array
    samples: list[Array]
    flats: list[Array]

    @classmethod
    def reduction(cls, shape: tuple[int, ...]) -> Reduction[FillEvidence]:
        """For (band, ..., y, x) pixels of this shape in all, of which it samples a lattice."""
        wanted = min(max(SAMPLE_VALUES // shape[0], LEAST_SAMPLE), MOST_SAMPLE)
        area = max(1, prod(shape[1:]) // wanted)  # for each sampled pixel
        down = min(isqrt(area), prod(shape[-2:-1]))
        across = min(area // down, shape[-1])
        return Reduction(partial(cls._of, (area // across, across)), cls._merge)

    @classmethod
    def _of(cls, steps: tuple[int, int], chunk: Chunk) -> FillEvidence:
        own = chunk.own_values
        values = own.reshape(len(own), -1, own.shape[-1])  # further dimensions as more rows
        starts = [span.start for span in chunk.spans[-2:]]
        rows = np.arange(-starts[0] % steps[0], values.shape[1], steps[0])[:, None]
        columns = np.arange(-starts[-1] % steps[1], values.shape[2], steps[1])
        before, sample, after = (
            values[:, rows, (columns + step).clip(0, values.shape[2] - 1)].reshape(len(values), -1)
            for step in (-1, 0, 1)
        )
        if values.shape[1] < values.shape[2]:  # short lines are quicker to look at again
            values = values.swapaxes(1, 2)
        with np.errstate(over="ignore", invalid="ignore"):
            (least, low), (most, high) = (_extreme(values, pick) for pick in (np.fmin, np.fmax))
            zeros = _joint_zeros(values) if ((least <= 0) & (most >= 0)).all() else np.zeros(4)
            is_colour = len(values) in COLOUR_BANDS and least.min() >= 0 and 2 < most.max() <= 255
            fringe = _fringe(values) if is_colour else np.zeros(3)
        is_flat = (before == sample) & (sample == after)
        extremes, tallies = np.array([least, most], float), np.stack([low, high], axis=1)
        return cls(extremes, tallies, zeros, fringe, [sample], [is_flat])

    def _merge(self, other: FillEvidence) -> FillEvidence:
        both = np.stack([self.extremes, other.extremes])
        extremes = np.array([np.fmin.reduce(both[:, 0]), np.fmax.reduce(both[:, 1])])
        ours, theirs = (np.where(one.extremes == extremes, one.tallies, 0) for one in (self, other))
        return FillEvidence(
            extremes,
            ours + theirs,
            self.zeros + other.zeros,
            self.fringe + other.fringe,
            self.samples + other.samples,
            self.flats + other.flats,
        )


def _extreme(values: Array, pick: np.ufunc) -> tuple[Array, Array]:
    """Each band's least or greatest value in a (band, line, pixel) array, and its tally."""
    by_line = pick.reduce(values, axis=2)
    extreme = pick.reduce(by_line, axis=1)
    bands, lines = _outer_lines(by_line == extreme[:, None])
    found, pixels = _places(values[bands, lines] == extreme[bands, None])
    bands, lines = bands[found], lines[found]
    is_inside, places = _neighbours(lines, pixels, values.shape[1:])
    beside = np.where(is_inside, values[bands, *places], np.nan)
    counts = _tally(beside, beside == extreme[bands])
    return extreme, np.array([np.bincount(bands, row, len(values)) for row in counts])


def _joint_zeros(values: Array) -> Array:
    is_zero = values[0] == 0
    for band in values[1:]:
        if not is_zero.any():
            return np.zeros(4)
        is_zero &= band == 0
    _, lines = _outer_lines(is_zero.any(axis=1)[None])
    found, pixels = _places(is_zero[lines])
    is_inside, places = _neighbours(lines[found], pixels, is_zero.shape)
    is_edge = is_inside & ~is_zero[places]
    sizes = np.where(is_inside, 0.0, np.nan)
    sizes[is_edge] = abs(values[:, places[0][is_edge], places[1][is_edge]].astype(float)).mean(
        axis=0
    )
    return _tally(sizes, sizes == 0).sum(axis=1)


def _fringe(values: Array) -> Array:
    brightness = values[:, ::4].mean(axis=0, dtype=np.float32)
    if (brightness > 0).all():
        return np.zeros(3)
    is_collar = in_long_runs(~(brightness > 0))
    changes = is_collar[:, 1:] != is_collar[:, :-1]
    beside = np.fmax(brightness[:, 1:][changes], brightness[:, :-1][changes])
    return np.array([beside.size, (beside <= NEAR_BLACK).sum(), (beside >= NEAR_WHITE).sum()])


def _places(marked: Array) -> tuple[Array, Array]:
    """`np.nonzero` in two dimensions, where it is many times slower than in one."""
    return np.divmod(np.flatnonzero(marked), marked.shape[1])


def _outer_lines(marked: Array) -> tuple[Array, Array]:
    """The band and line of the first and last few marks in each row of a (band, line) array."""
    bands, lines = _places(marked)
    places = np.arange(len(bands))
    is_outer = places - np.searchsorted(bands, bands) < LINES
    is_outer |= np.searchsorted(bands, bands, "right") - places <= LINES
    return bands[is_outer], lines[is_outer]


def _neighbours(
    lines: Array, pixels: Array, shape: tuple[int, ...]
) -> tuple[Array, tuple[Array, Array]]:
    """Whether each of the four neighbours lies inside `shape`, and where to read it."""
    down, across = lines + NEIGHBOURS[0], pixels + NEIGHBOURS[1]
    places = down.clip(0, shape[0] - 1), across.clip(0, shape[1] - 1)
    return (places[0] == down) & (places[1] == across), places


def _tally(beside: Array, is_equal: Array) -> Array:
    """The rows of a tally for each pixel, from its four neighbours."""
    is_edge = ~is_equal & np.isfinite(beside)
    sums = np.where(is_edge, beside, 0).sum(axis=0, dtype=float)
    return np.array([np.ones(len(sums)), is_equal.any(axis=0), is_edge.sum(axis=0), sums])
