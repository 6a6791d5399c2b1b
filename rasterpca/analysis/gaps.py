"""Fits a model to pixels that lack some bands, and fills those gaps."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from rasterpca.core.gaps.filler import Filler
from rasterpca.core.gaps.fitting import GapFit, estimate, expected_moments
from rasterpca.core.gaps.statistics import GapStatistics
from rasterpca.core.model import Model, check_finite
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Reduction
from rasterpca.core.statistics import Statistics
from rasterpca.cube.bands import Bands
from rasterpca.cube.pixels import Pixels
from rasterpca.engine.chunks import each_chunk

GAP_STATISTICS = Reduction(GapStatistics.of_chunk, GapStatistics.merge)


def fit_gaps(statistics: Statistics, pixels: Pixels | None) -> Statistics:
    """Add the moments that the pixels would have without their gaps, if those are to be used.

    The `pixels`, if they are still at hand, are read again where the gaps have many patterns.
    """
    if statistics.gaps is None:
        return statistics
    with np.errstate(over="ignore", invalid="ignore"):
        squares = statistics.gaps.largest_squares + statistics.complete.scatter.diagonal()
    check_finite(statistics.variables, squares)
    read = partial(pixels.reduce, name="Refining", copies=3) if pixels else None
    return replace(statistics, gap_fit=estimate(statistics.complete, statistics.gaps, read))


def with_gaps_filled_by(model: Model, statistics: Statistics) -> Statistics:
    """The same for other pixels than a model's own, with their gaps as it would fill them."""
    assert statistics.gaps
    moments = expected_moments(statistics.complete, statistics.gaps, model.moments)
    return replace(statistics, gap_fit=GapFit(moments, 0, True))


def extra_moments(complete: Moments, gaps: GapStatistics) -> Moments:
    """A method's further moments, such as those of differences, from values with gaps."""
    return estimate(complete, gaps).moments


def filled(bands: Bands, filler: Filler) -> Bands:
    return replace(bands, pixels=each_chunk(filler.fill, bands.pixels, bands.pixels.dtype))
