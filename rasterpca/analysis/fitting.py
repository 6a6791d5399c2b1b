"""The one fit sequence, for `PCA` and every command: check, measure, fit the gaps, solve."""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from rasterpca.analysis.dark_frame import check_noisy, noise_moments
from rasterpca.analysis.gaps import GAP_STATISTICS, extra_moments, fit_gaps, with_gaps_filled_by
from rasterpca.analysis.sampling import enlarged, sample_of, sampling_for
from rasterpca.analysis.weights import WeightedPixels, weighted, with_weights
from rasterpca.core.methods import method_named
from rasterpca.core.model import Model, check_analysis, check_finite, check_units
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Chunk, Reduction, together
from rasterpca.core.robust import Screen
from rasterpca.core.sampling import Sampling
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.cube.bands import FIT
from rasterpca.cube.pixels import Pixels, Scene
from rasterpca.errors import InputError
from rasterpca.options import Analysis

SAMPLE_VALUES, SAMPLE_PIXELS = 4_000_000, 100_000
LEAST_COMPLETE = 0.1  # of the pixels, for a robust fit with gaps

Counted = tuple[Moments, Array]  # of the complete pixels, and the `coverage` of `Statistics`


def fit_model(pixels: Pixels, analysis: Analysis) -> Model:
    check_units(pixels.first.variables, analysis)
    return Model.fit(measure(pixels, analysis), analysis)


def measure(pixels: Pixels, analysis: Analysis) -> Statistics:
    """All the statistics that a fit needs. Refuses pixels that are too few."""
    check_analysis(pixels.first.sources, analysis)
    pixels, notes = with_weights(pixels, analysis), []
    if analysis.robust:
        pixels, share = _without_outliers(pixels, analysis)
        notes.append(f"The robust fit leaves out about {share:.1%} of the pixels as outliers.")
    statistics = replace(
        first_pass(pixels, analysis),
        is_weighted=isinstance(pixels, WeightedPixels),
        notes=tuple(notes),
    )
    _check_enough(statistics, pixels)
    if statistics.sample is not None:
        sampling = _sampling(pixels, analysis)
        sample = enlarged(statistics.sample, pixels, sampling, _sample_size(pixels))
        statistics = replace(statistics, sample=sample)
    return fit_gaps(statistics, pixels)


def measure_for(model: Model, pixels: Pixels) -> Statistics:
    """The statistics of the pixels that a saved model is applied to, with gaps filled by it."""
    statistics = first_pass(pixels, Analysis(fill_gaps=model.analysis.fill_gaps))
    if not (statistics.gaps and statistics.gaps.pixels):
        _check_enough(statistics, pixels)
        return statistics
    return with_gaps_filled_by(model, statistics)


def first_pass(pixels: Pixels, analysis: Analysis) -> Statistics:
    """The moments of the bands and those that the method asks for, pooled over the scenes."""
    method = method_named(analysis.method)
    given = {} if analysis.noise is None else {"noise": noise_moments(analysis.noise, pixels)}
    extra = {name: make for name, make in method.extra.items() if name not in given}
    sampling = _sampling(pixels, analysis) if method.needs_sample else None
    parts: list[Reduction[Any]] = [Reduction(_counted, _merge_counted)]
    if analysis.fill_gaps:
        parts.append(GAP_STATISTICS)
    basic = together(parts)

    def statistics_of(scene: Scene, found: list[Any]) -> Statistics:
        """`found` are the results of `basic`, of each extra reduction, and of any sampling."""
        (moments, coverage), *gaps = found[0]
        encoding, dropped = scene.stored_as
        return Statistics(
            scene.bands.variables,
            scene.bands.dtype,
            moments,
            dict(zip(extra, found[1:], strict=False)),
            encoding=encoding,
            dropped=dropped,
            fill=scene.fill or None,
            coverage=coverage,
            gaps=gaps[0] if gaps else None,
            sample=found[-1] if sampling else None,
        )

    def reduction_for(scene: Scene) -> Reduction[Any]:
        others: list[Reduction[Any]] = [
            make(scene.bands.spacings, basic.then(_moments)) for make in extra.values()
        ]
        if sampling:
            others.append(sampling.reduction(scene.bands.pixels.shape[1:]))
        reduction = together([basic, *others]).then(partial(statistics_of, scene))
        return replace(reduction, ignores_unused=not analysis.fill_gaps)

    copies = 1 + bool(extra) + analysis.fill_gaps
    pooled = reduce(Statistics.merge, pixels.reduce_each(reduction_for, "Measuring", copies))
    for noise in given.values():
        check_noisy(noise, pooled.complete, pixels.first.sources)
    return replace(pooled, extra={**pooled.extra, **given})


def too_few_pixels(pixels: Pixels) -> InputError:
    """The error for a fit with fewer than two pixels. It takes a pass to find the cause."""
    counts = Reduction(_count_gaps, operator.add)
    valid, lacking_alone, whole = pixels.reduce(counts, "Looking for the cause")
    labels = pixels.first.sources
    if whole[0] >= 2:
        return InputError(
            "The fit mask, the weights and the clouds leave under two valid pixels to fit."
        )
    if valid.max() < 2:
        found = "only one valid pixel" if valid.any() else "no valid pixel"
        return InputError(f"There is {found} in {labels[0]} or any other band. Check --nodata.")
    if valid.min() < 2:
        found = "only one valid pixel" if valid.min() else "only nodata"
        cause, other_remedy = f"{labels[valid.argmin()]} holds {found}", ""
    else:
        worst = np.lexsort((valid, -lacking_alone))[0]
        cause = f"{labels[worst]} has no data where the others have"
        other_remedy = " `run` and `fit` can use such pixels, with --fill-gaps."
    return InputError(
        f"Too few pixels are valid in every band: {cause}. Leave it out, or check --nodata."
        + other_remedy
    )


def _sample_size(pixels: Pixels) -> int:
    """How many pixels an iterated fit, such as ICA or a robust one, runs on."""
    return min(SAMPLE_VALUES // len(pixels.first.pixels), SAMPLE_PIXELS)


def _sampling(pixels: Pixels, analysis: Analysis) -> Sampling:
    return sampling_for(pixels, _sample_size(pixels), allows_gaps=analysis.fill_gaps)


def _without_outliers(pixels: Pixels, analysis: Analysis) -> tuple[Pixels, float]:
    """The pixels with a weight of 0 for outliers, and the share of outliers in a sample.

    It takes a pass. With --fill-gaps it takes another, for a plain fit that fills each pixel
    before it is judged.
    """
    sample = sample_of(pixels, _sample_size(pixels), allows_gaps=analysis.fill_gaps)
    if len(sample) <= len(sample.values):  # with no more pixels than bands, none stands out
        return pixels, 0
    check_finite(pixels.first.variables, sample.largest_squares)
    # Filled pixels lie closer to the fit than any real one, so they cannot show what is usual.
    complete = sample.values[:, np.isfinite(sample.values).all(axis=0)]
    if complete.shape[1] < LEAST_COMPLETE * len(sample):
        raise InputError(
            f"--robust learns from the pixels that have every band, and only "
            f"{complete.shape[1] / len(sample):.0%} do. Leave it out, or the bands with most gaps."
        )
    fill: Callable[[Array], Array] = np.asarray
    if analysis.fill_gaps:
        plain = Analysis(fill_gaps=True, standardize=False)
        fill = Model.fit(measure(pixels, plain), plain).filler.fill
    screen = Screen.fit(complete)
    share = float(screen.is_outlier(fill(sample.values)).mean())
    return weighted(pixels, lambda _: partial(_inliers, screen, fill)), share


def _inliers(screen: Screen, fill: Callable[[Array], Array], chunk: Chunk) -> Array:
    return ~screen.is_outlier(fill(chunk.values))


def _check_enough(statistics: Statistics, pixels: Pixels) -> None:
    if statistics.is_enough:
        return
    if not (statistics.gaps and statistics.gaps.pixels):
        raise too_few_pixels(pixels)
    where = " inside the fit mask and clear of cloud" if FIT in pixels.first.labelled.coords else ""
    rarest = pixels.first.sources[int(statistics.gaps.together.diagonal().argmin())]
    raise InputError(f"There are under two valid pixels in {rarest}{where}. Leave it out.")


def _moments(found: list[Any]) -> Moments:
    (complete, _), *gaps = found
    return extra_moments(complete, *gaps) if gaps else complete


def _counted(chunk: Chunk) -> Counted:
    values, use = chunk.own_values, chunk.own_use
    moments = Moments.of(values, use)
    if moments.count == values[0].size:
        return moments, np.full(len(values) + 1, moments.count)
    return moments, coverage_of(values, use)[1:]


def coverage_of(values: Array, use: Array | None = None) -> Array:
    """Counts of the pixels that have every band, that have some, and that have each."""
    valid = np.isfinite(values)
    if use is not None:
        valid &= use > 0
    return np.array([*map(np.count_nonzero, (valid.all(axis=0), valid.any(axis=0), *valid))])


def _merge_counted(first: Counted, second: Counted) -> Counted:
    return first[0].merge(second[0]), first[1] + second[1]


def _count_gaps(chunk: Chunk) -> Array:
    """For each band: its valid pixels, those that lack it alone, and those that lack none."""
    valid = np.isfinite(chunk.values.reshape(len(chunk.values), -1))
    lacking = len(valid) - valid.sum(axis=0)
    return np.stack([valid, ~valid & (lacking == 1), valid & (lacking == 0)]).sum(axis=2)
