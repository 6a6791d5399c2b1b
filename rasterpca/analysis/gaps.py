"""Fits a model to pixels that lack some bands, and fills those gaps."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from operator import attrgetter

import dask.array as da
import numpy as np

from rasterpca.core.gaps.factors import most_factors
from rasterpca.core.gaps.filler import Filler
from rasterpca.core.gaps.fitting import GapFit, estimate, expected_moments, needs_factors
from rasterpca.core.gaps.statistics import GapStatistics
from rasterpca.core.model import Model, check_finite
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import NO_MARGIN, Chunk, Margin, Reduction
from rasterpca.core.statistics import Statistics
from rasterpca.cube.bands import CLOUD, Bands
from rasterpca.cube.pixels import Pixels
from rasterpca.engine.chunks import as_chunks, each_chunk
from rasterpca.errors import InputError
from rasterpca.io.geo.coordinates import spatial_dims

GAP_STATISTICS = Reduction(
    GapStatistics.of_chunk, GapStatistics.merge, finish=GapStatistics.finished
)
# MNF and MAF need pairs of neighbours that both have the same two bands. If under these shares of
# the pairs do, each band needs this many of them. On planted scenes, the error is then near 10 %.
SCARCE, PAIRS_IF_SCARCE = 0.25, 25
VERY_SCARCE, PAIRS_IF_VERY_SCARCE = 0.055, 100
HEAVY_BANDS = 64


def fit_gaps(statistics: Statistics, pixels: Pixels | None) -> Statistics:
    """Add the moments that the pixels would have without their gaps, if those are to be used.

    The `pixels`, if they are still at hand, are read again where the gaps have many patterns.
    """
    if statistics.gaps is None:
        return statistics
    with np.errstate(over="ignore", invalid="ignore"):
        squares = statistics.gaps.largest_squares + statistics.complete.scatter.diagonal()
    check_finite(statistics.variables, squares)
    if statistics.gaps.incomplete and any(one.count < 2 for one in statistics.extra.values()):
        shares = 1 - statistics.gaps.together.diagonal() / statistics.gaps.pixels
        raise InputError(
            "This method compares neighbours, and the gaps leave too few that have the same bands: "
            f"{shares.mean():.0%} of the values are missing, and {shares.max():.0%} of "
            f"{statistics.variables[shares.argmax()].name}. Use --method pca, or leave out the "
            "bands with most gaps."
        )
    read = partial(pixels.reduce, name="Refining", copies=3) if pixels else None
    fit = estimate(statistics.complete, statistics.gaps, read)
    if pixels is None or _are_images(pixels.first):
        fit = fit.with_spreading(statistics.gaps)
    return replace(statistics, gap_fit=fit)


def with_gaps_filled_by(model: Model, statistics: Statistics) -> Statistics:
    """As `fit_gaps`, but for pixels that a saved model is applied to and fills.

    The result's `gap_fit` also says how to fill. That is the model's own way if its fit had gaps,
    and is otherwise measured on these pixels.
    """
    gaps, fit = statistics.gaps, model.statistics.gap_fit
    assert gaps
    if not (fit and (fit.rank or fit.spreading)):
        rank = most_factors(len(model.names)) if needs_factors(gaps) else 0
        fit = GapFit(model.moments, rank=rank).with_spreading(gaps)
    moments = expected_moments(statistics.complete, gaps, fit)
    return replace(statistics, gap_fit=replace(fit, moments=moments))


def filling_as(model: Model, statistics: Statistics) -> Model:
    """The model with the way of filling that `with_gaps_filled_by` chose for it."""
    if not statistics.gap_fit:
        return model
    fit = replace(statistics.gap_fit, moments=model.moments)
    return replace(model, statistics=replace(model.statistics, gap_fit=fit))


def extra_moments(complete: Moments, gaps: GapStatistics) -> Moments:
    """A method's further moments, such as those of differences, from values with gaps.

    They are empty if the gaps leave too little to estimate them. Methods divide by them, so a
    variance that is too low by chance would become the first component.
    """
    if not gaps.incomplete:
        return complete
    bands, share = len(complete.mean), np.median(gaps.together, axis=1).min() / gaps.pixels
    pairs = share * (gaps.pixels if gaps.patterns else len(gaps.sample.ranks))
    needed = PAIRS_IF_VERY_SCARCE if share < VERY_SCARCE else PAIRS_IF_SCARCE
    if share < SCARCE and pairs < needed * bands:
        return Moments.empty(bands)
    fit = estimate(complete, gaps)
    return fit.moments if fit.converged or share >= VERY_SCARCE else Moments.empty(bands)


def filled(bands: Bands, filler: Filler) -> Bands:
    """The bands with their gaps filled, lazily. Chunks are read with the `margin_for` them."""
    if (margin := margin_for(bands, filler)) == NO_MARGIN:
        return replace(bands, pixels=each_chunk(filler.fill, bands.pixels, bands.pixels.dtype))
    chunks = as_chunks(bands.pixels, bands.mask(CLOUD), margin, inverted=True)
    return replace(bands, pixels=each_chunk(filler.fill_images, chunks, bands.pixels.dtype))


def filled_chunks(bands: Bands, filler: Filler, margin: Margin) -> da.Array:
    """`Chunk` objects with their gaps filled, in the `margin` too. Clouds are not in `use`."""
    reach = 3 * filler.spreading.cell - 1 if filler.spreading else 0
    wider = margin[0] + reach, margin[1] + reach
    chunks = as_chunks(bands.pixels, bands.mask(CLOUD), wider, inverted=True)
    return each_chunk(partial(_filled_out_to, margin, filler), chunks, object)


def sharing_reads(bands: Bands, margin: Margin) -> Bands:
    """The same bands, taken from the chunks that have this margin, so that they are read once."""
    chunks = as_chunks(bands.pixels, None, margin)
    return replace(bands, pixels=each_chunk(attrgetter("own_values"), chunks, bands.pixels.dtype))


def filling_weight(bands: int) -> int:
    """How many times the usual memory to allow a chunk whose gaps are filled.

    Filling holds copies of a chunk, and with many bands even the smallest usual chunk is large.
    """
    return 2 if bands > HEAVY_BANDS else 1


def margin_for(bands: Bands, filler: Filler) -> Margin:
    """The margin that chunks need for their gaps to be filled from neighbouring pixels.

    It is two of the coarsest cells of `Spreading`, and most of a third if chunks cut through cells.
    """
    if not (filler.spreading and _are_images(bands)):
        return NO_MARGIN
    cell = filler.spreading.cell
    is_aligned = not any(size % cell for sizes in bands.pixels.chunks[-2:] for size in sizes[:-1])
    reach = 2 * cell if is_aligned else 3 * cell - 1
    return reach, reach


def _filled_out_to(margin: Margin, filler: Filler, chunk: Chunk) -> Chunk:
    kept = [slice(max(0, one.start - margin[0]), one.stop + margin[1]) for one in chunk.own[-2:]]
    part = (*chunk.own[:-2], *kept)
    pairs = list(zip(chunk.own, part, strict=True))
    return Chunk(
        filler.fill_images(replace(chunk, own=part)),
        None if chunk.use is None else chunk.use[part],
        tuple(corner + one.start for corner, one in zip(chunk.corner, part, strict=True)),
        tuple(slice(own.start - one.start, own.stop - one.start) for own, one in pairs),
    )


def _are_images(bands: Bands) -> bool:
    """Whether the last two dimensions are rows and columns, unlike those of a table."""
    dims = bands.labelled.dims
    return len(dims) > 2 and set(spatial_dims(bands.labelled)) == set(dims[-2:])
