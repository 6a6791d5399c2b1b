"""Patches of changed pixels, found chunk by chunk in bounded memory.

A patch that touches its chunk's edge is open: it may go on, so its runs are kept until all chunks
are in. Any other patch is closed, and is forgotten unless it is among the largest.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.runs import Runs
from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.io.geo.areas import PixelAreas

MOST_POLYGONS = 10_000
MOST_OUTLINED_RUNS = 250_000  # each gives up to four vertices
MOST_OPEN_RUNS = 3_000_000
ROUNDING = 1e-9


@dataclass(frozen=True)
class Tally:
    """Counts of the valid and the changed pixels, the changed area, and the number of patches.

    `patches` is None if there were too many to count.
    """

    valid: int
    changed: int
    area: float
    patches: int | None

    def __add__(self, other: Tally) -> Tally:
        return Tally(
            self.valid + other.valid,
            self.changed + other.changed,
            self.area + other.area,
            (self.patches or 0) + (other.patches or 0),
        )


@dataclass(frozen=True, eq=False)
class Patches:
    """A tally of all the change, and the `runs` of pixels that make up the largest patches.

    `numbers` gives each run's patch, where 0 is the largest. `areas` are those of the patches.
    """

    tally: Tally
    runs: Runs
    numbers: Array
    areas: Array


@dataclass(frozen=True, eq=False)
class _Found:
    """What has been found in some chunks. The tally counts only the closed patches.

    `open` are the runs of the open patches, or None once they have outgrown memory. `closed` pairs
    the runs of closed patches with the `_rank` of each run's patch. `largest` are the highest of
    those ranks in falling order: one more than can be outlined.
    """

    tally: Tally
    open: list[Runs] | None
    closed: list[tuple[Runs, Array]]
    largest: Array


def largest_patches(areas: PixelAreas) -> Reduction[Patches]:
    """The reduction that finds the patches of a layer that is 1 where there is change."""
    return Reduction(partial(_find, areas), _merged).then(partial(_finished, areas))


def open_specks(areas: PixelAreas, least_area: float) -> Reduction[Runs]:
    """The reduction that finds the open patches that, once joined, are under `least_area`."""

    def specks(found: _Found) -> Runs:
        if found.open is None:
            raise InputError(
                f"--min-area cannot follow patches of over {MOST_OPEN_RUNS:,} runs of pixels. "
                "Raise --threshold, or take a part of the scene with --bounds."
            )
        runs = Runs.joined(found.open)
        numbers, sizes = _measured(runs, areas)
        return runs[sizes[numbers] < least_area * (1 - ROUNDING)]

    return Reduction(partial(_find, areas), _merged).then(specks)


def sieved(areas: PixelAreas, least_area: float, specks: Runs, chunk: Chunk) -> Array:
    """The layer with 0 for each patch that is smaller than `least_area`."""
    rows, columns = chunk.spans
    runs, numbers, sizes, is_open = _patches_in(chunk, areas)
    small = runs[((sizes < least_area * (1 - ROUNDING)) & ~is_open)[numbers]]
    layer = chunk.own_values.copy()
    for some in (small, specks[specks.in_rows(rows.start, rows.stop)]):
        layer[0, some.painted(np.ones(len(some), bool), rows, columns)] = 0
    return layer


def _measured(runs: Runs, areas: PixelAreas) -> tuple[Array, Array]:
    """Each run's patch, and each patch's area."""
    numbers, middles = runs.patch_numbers(), (runs.starts + runs.stops - 1) / 2
    return numbers, np.bincount(numbers, runs.lengths * areas.at(runs.rows, middles))


def _patches_in(chunk: Chunk, areas: PixelAreas) -> tuple[Runs, Array, Array, Array]:
    """The runs, each one's patch, each patch's area, and whether it is open."""
    rows, columns = chunk.spans
    runs = Runs.of(chunk.own_values[0] == 1, rows.start, columns.start)
    numbers, sizes = _measured(runs, areas)
    at_edge = np.isin(runs.rows, (rows[0], rows[-1]))
    at_edge |= (runs.starts == columns.start) | (runs.stops == columns.stop)
    return runs, numbers, sizes, np.bincount(numbers, at_edge) > 0


def _find(areas: PixelAreas, chunk: Chunk) -> _Found:
    runs, numbers, sizes, is_open = _patches_in(chunk, areas)
    valid = int(np.count_nonzero(np.isfinite(chunk.own_values)))
    tally = Tally(valid, int(runs.lengths.sum()), float(sizes.sum()), int((~is_open).sum()))
    ranks = _rank(runs, numbers, sizes)
    closed = runs[~is_open[numbers]], ranks[numbers][~is_open[numbers]]
    return _Found(tally, [runs[is_open[numbers]]], [closed], _largest(ranks[~is_open]))


def _merged(first: _Found, second: _Found) -> _Found:
    tally = first.tally + second.tally
    opened = None if first.open is None or second.open is None else first.open + second.open
    if opened is None or sum(map(len, opened)) > MOST_OPEN_RUNS:
        return _Found(tally, None, [], first.largest)
    largest = _largest(np.concatenate([first.largest, second.largest]))
    closed = list(first.closed)
    for runs, ranks in second.closed:
        is_large = ranks > _floor(largest)
        closed.append((runs[is_large], ranks[is_large]))
    return _Found(tally, opened, closed, largest)


def _finished(areas: PixelAreas, found: _Found) -> Patches:
    """Join the open patches, and keep as many of the largest as can be outlined."""
    if found.open is None:
        none = np.zeros(0, int)
        return Patches(replace(found.tally, patches=None), Runs(none, none), none, none * 1.0)
    runs = Runs.joined(found.open)
    numbers, sizes = _measured(runs, areas)
    tally = replace(found.tally, patches=(found.tally.patches or 0) + len(sizes))
    joined = _rank(runs, numbers, sizes)
    floor = _floor(_largest(np.concatenate([found.largest, joined])))
    candidates = [(runs, joined[numbers]), *found.closed]
    runs = Runs.joined([some[own > floor] for some, own in candidates])
    numbers, sizes = _measured(runs, areas)
    order, run_counts = np.argsort(-sizes, kind="stable"), np.bincount(numbers)
    order = order[run_counts[order] <= MOST_OUTLINED_RUNS]  # one vast patch must not end the list
    order = order[run_counts[order].cumsum() <= MOST_OUTLINED_RUNS]
    ranks = np.full(len(sizes), -1)
    ranks[order] = np.arange(len(order))
    is_kept = ranks[numbers] >= 0
    return Patches(tally, runs[is_kept], ranks[numbers][is_kept], sizes[order])


def _rank(runs: Runs, numbers: Array, sizes: Array) -> Array:
    """What orders the patches: their area, and among equals their place.

    NumPy orders complex numbers by their real part, and then by their imaginary part.
    """
    return sizes - 1j * runs.first[np.unique(numbers, return_index=True)[1]]


def _largest(ranks: Array) -> Array:
    return np.sort(ranks)[::-1][: MOST_POLYGONS + 1]


def _floor(largest: Array) -> complex:
    """The rank that a patch must exceed to be outlined."""
    return complex(largest[-1]) if len(largest) > MOST_POLYGONS else -1.0
