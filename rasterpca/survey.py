"""The first pass: the statistics of a fit, and whatever else can be measured on the way."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from rasterpca.arrays import FIT, Bands
from rasterpca.chunked import Reduction, reduced, tiles
from rasterpca.core.model import check_analysis, check_units
from rasterpca.core.moments import Moments
from rasterpca.core.noise import neighbour_noise
from rasterpca.core.sample import Sample
from rasterpca.core.tile import Measure, T, Tile, together
from rasterpca.errors import InputError
from rasterpca.options import Analysis, Resources
from rasterpca.scheduling import Pass, chunk_bytes


def survey(
    bands: Bands, analysis: Analysis, resources: Resources, *also: Measure[Any]
) -> tuple[Sample, list[Any]]:
    """What `analysis` needs to know of the bands, and the findings of the other measures."""
    check_analysis(bands.sources, analysis)
    check_units(bands.variables, analysis)
    measures: list[Measure[Any]] = [Measure(_moments, Moments.merge)]
    if analysis.method == "mnf":
        bands = bands.as_images()
        measures.append(neighbour_noise(bands.spacings))
    found = measured(bands, together([*measures, *also]), resources, copies=len(measures))
    noise = found[1] if analysis.method == "mnf" else None
    sample = Sample(bands.variables, bands.dtype, found[0], noise, bands.storage)
    return sample, found[len(measures) :]


def measured(
    bands: Bands,
    measure: Measure[T],
    resources: Resources,
    name: str = "Measuring",
    copies: int = 1,
) -> T:
    """One pass over the pixels that a fit may use, which holds about `copies` of each chunk."""
    chunk = chunk_bytes(bands.pixels, measure.margin) + 2 * 8 * len(bands.pixels) ** 2
    work = Pass(name, bands.where_it_is(resources), chunk * copies * 3 // 2)
    parts = tiles(bands.pixels, bands.mask(FIT), measure.margin)
    return reduced(work, Reduction.of(measure, parts))


def too_few_pixels(bands: Bands, resources: Resources) -> InputError:
    """Find what to blame when under two pixels can be fitted. Takes another pass."""
    measure = Measure(_count_gaps, operator.add)
    valid, lacking_alone, whole = measured(bands, measure, resources, "Looking for the cause")
    labels = bands.sources
    if whole[0] >= 2:
        return InputError("The fit mask and the clouds leave under two valid pixels to fit.")
    if valid.max() < 2:
        found = "only one valid pixel" if valid.any() else "no valid pixel"
        return InputError(f"There is {found} in {labels[0]} or any other band. Check --nodata.")
    if valid.min() == 0:
        cause = f"{labels[valid.argmin()]} holds only nodata"
    else:
        worst = np.lexsort((valid, -lacking_alone))[0]
        cause = f"{labels[worst]} has no data where the others have"
    return InputError(
        f"Too few pixels are valid in every band: {cause}. Leave it out, or check --nodata."
    )


def _moments(tile: Tile) -> Moments:
    return Moments.of(tile.own_values, tile.own_use)


def _count_gaps(tile: Tile) -> Any:
    """For each band: its valid pixels, those that lack it alone, and those that lack none."""
    valid = np.isfinite(tile.values.reshape(len(tile.values), -1))
    lacking = len(valid) - valid.sum(axis=0)
    return np.stack([valid, ~valid & (lacking == 1), valid & (lacking == 0)]).sum(axis=2)
