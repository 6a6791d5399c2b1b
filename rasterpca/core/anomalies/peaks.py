"""The highest scores of a raster, one for each anomaly."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array

MOST_PEAKS = 100
CELL = 4  # only the highest pixel in each such square is a candidate
MOST_CANDIDATES = 2_000
APART = 6  # pixels. A candidate that is this near a higher one is part of the same anomaly


class Peaks(NamedTuple):
    """Pixels and their scores, the highest first."""

    scores: Array
    rows: Array
    columns: Array

    def taking(self, chosen: Array) -> Peaks:
        return Peaks(*(values[chosen] for values in self))


def _candidates(chunk: Chunk) -> Peaks:
    scores, (rows, columns) = chunk.own_values[0], chunk.spans
    # The highest pixels of the best cells are all among this many of the highest pixels.
    ranked, most = scores[~np.isnan(scores)], MOST_CANDIDATES * CELL**2
    least = np.partition(ranked, -most)[-most] if len(ranked) > most else -np.inf
    down, right = np.nonzero(scores >= least)
    return _best_of_cells(Peaks(scores[down, right], down + rows.start, right + columns.start))


def _merged(first: Peaks, second: Peaks) -> Peaks:
    return _best_of_cells(Peaks(*map(np.concatenate, zip(first, second, strict=True))))


def _best_of_cells(peaks: Peaks) -> Peaks:
    peaks = peaks.taking(np.lexsort([peaks.columns, peaks.rows, -peaks.scores]))
    cells = peaks.rows // CELL * 2**32 + peaks.columns // CELL
    return peaks.taking(np.sort(np.unique(cells, return_index=True)[1])[:MOST_CANDIDATES])


def _separate(peaks: Peaks) -> Peaks:
    def is_highest(number: int) -> bool:
        down, right = (places[:number] - places[number] for places in peaks[1:])
        return bool((down**2 + right**2 > APART**2).all())

    return peaks.taking(np.flatnonzero([*map(is_highest, range(len(peaks.scores)))])[:MOST_PEAKS])


PEAKS = Reduction(_candidates, _merged, finish=_separate)
