"""The first pass: the statistics of a fit, and whatever else can be measured on the way."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from rasterpca.core.denoise.noise import between_neighbours, halved
from rasterpca.core.gaps.fitting import GapFit, estimate
from rasterpca.core.gaps.statistics import GapStatistics
from rasterpca.core.model import check_analysis, check_finite, check_units
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Chunk, Reduction, T, together
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.cube.bands import FIT, Bands
from rasterpca.engine.chunks import ArrayReduction, reduced, tiles
from rasterpca.engine.executor import Pass, chunk_bytes
from rasterpca.errors import InputError
from rasterpca.options import Analysis, Resources

Counted = tuple[Moments, Array]  # of the complete pixels, and a `Statistics`'s coverage


def survey(
    bands: Bands, analysis: Analysis, resources: Resources, *also: Reduction[Any]
) -> tuple[Statistics, list[Any]]:
    """What `analysis` needs to know of the bands, and the findings of the other measures."""
    check_analysis(bands.sources, analysis)
    check_units(bands.variables, analysis)
    basic: list[Reduction[Any]] = [Reduction(_counted, _merge_counted)]
    basic += [Reduction(GapStatistics.of_chunk, GapStatistics.merge)] * analysis.fill_gaps
    measures = [together(basic)]
    if analysis.method == "mnf":
        bands = bands.as_images()
        measures.append(between_neighbours(bands.spacings, measures[0]))
    copies = len(measures) + analysis.fill_gaps
    found = measured(bands, together([*measures, *also]), resources, copies=copies)
    (moments, coverage), *gaps = found[0]
    statistics = Statistics(bands.variables, bands.dtype, moments, encoding=bands.encoding)
    statistics = replace(statistics, coverage=coverage, gaps=gaps[0] if gaps else None)
    if analysis.method == "mnf":
        (differences, _), *gaps = found[1]
        differences = estimate(differences, *gaps).moments if gaps else differences
        statistics = replace(statistics, noise=halved(differences))
    return statistics, found[len(measures) :]


def completed(
    statistics: Statistics, scenes: Callable[[], Iterable[Bands]] | None, resources: Resources
) -> tuple[Statistics, GapFit | None]:
    """With the moments that it would have without its gaps, if those were surveyed.

    Its `scenes`, if they are still at hand, are read again where the gaps have many patterns.
    """
    if statistics.gaps is None:
        return statistics, None

    def read(measure: Reduction[T]) -> T:
        assert scenes
        parts = (measured(bands, measure, resources, "Refining", 3) for bands in scenes())
        return reduce(measure.merge, parts)

    with np.errstate(over="ignore", invalid="ignore"):
        check_finite(
            statistics.variables,
            statistics.gaps.largest_squares + statistics.moments.scatter.diagonal(),
        )
    found = estimate(statistics.moments, statistics.gaps, read if scenes else None)
    return replace(statistics, moments=found.moments), found


def measured(
    bands: Bands,
    measure: Reduction[T],
    resources: Resources,
    name: str = "Measuring",
    copies: int = 1,
) -> T:
    """One pass over the pixels that a fit may use, which holds about `copies` of each chunk."""
    matrices = 2 * 8 * len(bands.pixels) ** 2
    size = chunk_bytes(bands.pixels, measure.margin) * 3 // 2 + matrices
    work = Pass(name, bands.where_it_is(resources), size * copies, matrices * copies)
    parts = tiles(bands.pixels, bands.mask(FIT), measure.margin)
    return reduced(work, ArrayReduction.of(measure, parts))


def check_enough(statistics: Statistics, bands: Bands, resources: Resources) -> None:
    if statistics.is_enough:
        return
    if not (statistics.gaps and statistics.gaps.pixels):
        raise too_few_pixels(bands, resources)
    where = " inside the fit mask and clear of cloud" * (FIT in bands.labelled.coords)
    rarest = bands.sources[int(statistics.gaps.together.diagonal().argmin())]
    raise InputError(f"There are under two valid pixels in {rarest}{where}. Leave it out.")


def too_few_pixels(bands: Bands, resources: Resources) -> InputError:
    """Find what to blame when under two pixels can be fitted. Takes another pass."""
    measure = Reduction(_count_gaps, operator.add)
    valid, lacking_alone, whole = measured(bands, measure, resources, "Looking for the cause")
    labels = bands.sources
    if whole[0] >= 2:
        return InputError("The fit mask and the clouds leave under two valid pixels to fit.")
    if valid.max() < 2:
        found = "only one valid pixel" if valid.any() else "no valid pixel"
        return InputError(f"There is {found} in {labels[0]} or any other band. Check --nodata.")
    if valid.min() < 2:
        found = "only one valid pixel" if valid.min() else "only nodata"
        cause, remedy = f"{labels[valid.argmin()]} holds {found}", "or check --nodata"
    else:
        worst = np.lexsort((valid, -lacking_alone))[0]
        cause = f"{labels[worst]} has no data where the others have"
        remedy = "check --nodata, or add --fill-gaps"
    return InputError(f"Too few pixels are valid in every band: {cause}. Leave it out, {remedy}.")


def _counted(tile: Chunk) -> Counted:
    values, use = tile.own_values, tile.own_use
    moments = Moments.of(values, use)
    if moments.count == values[0].size:
        return moments, np.full(len(values) + 1, moments.count)
    valid = np.isfinite(values)
    if use is not None:
        valid &= use
    return moments, np.array([*map(np.count_nonzero, (np.logical_or.reduce(valid), *valid))])


def _merge_counted(first: Counted, second: Counted) -> Counted:
    return first[0].merge(second[0]), first[1] + second[1]


def _count_gaps(tile: Chunk) -> Array:
    """For each band: its valid pixels, those that lack it alone, and those that lack none."""
    valid = np.isfinite(tile.values.reshape(len(tile.values), -1))
    lacking = len(valid) - valid.sum(axis=0)
    return np.stack([valid, ~valid & (lacking == 1), valid & (lacking == 0)]).sum(axis=2)
