"""Expectation-maximisation (EM) of the mean and covariance of pixels with gaps."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.factors import Factors
from rasterpca.core.gaps.filler import RIDGE, Filler, inverse
from rasterpca.core.gaps.samples import PixelSample
from rasterpca.core.gaps.spreading import Spreading, groups_of
from rasterpca.core.gaps.statistics import GapStatistics, Read
from rasterpca.core.gaps.step import Step
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array, as_pixels, strips

MOST_ITERATIONS, MOST_ON_A_SAMPLE = 500, 60
# The relative change of the variance, in any direction, at which to stop.
TOLERANCE, TOLERANCE_ON_A_SAMPLE = 1e-5, 2e-3
# Past both limits we use a factor model, since an exact fill costs the cube of a pixel's gaps.
MANY_BANDS, MANY_GAPS = 64, 12


@dataclass(frozen=True, eq=False)
class GapFit:
    """The result of EM. `moments` are the estimate for all pixels, as if none had a gap.

    `rank` and `spreading` are those of the `Filler`.
    """

    moments: Moments
    iterations: int = 0
    converged: bool = True
    rank: int = 0
    spreading: Spreading | None = None

    @property
    def filler(self) -> Filler:
        return Filler.of(self.moments, self.rank, self.spreading)

    def with_spreading(self, gaps: GapStatistics) -> GapFit:
        """Add the spatial autocorrelation of the residuals, measured in the sampled windows."""
        if not (gaps.incomplete and gaps.windows.found):
            return self
        groups = groups_of(gaps.together, gaps.pixels)
        return replace(self, spreading=self.filler.spreading_in(gaps.windows.values, groups))


def estimate(complete: Moments, gaps: GapStatistics, read: Read | None = None) -> GapFit:
    """Estimate the moments of all pixels by EM, from the complete ones and the `gaps`.

    If `gaps` is only a sample, `read` makes one pass to take an exact EM step on all pixels. The
    difference between that step and the sample's changes little between iterations, so it is added
    to each later step.
    """
    if not gaps.incomplete:
        return GapFit(complete)
    if needs_factors(gaps):
        return _by_factors(complete, gaps, read)
    step = Step(complete, gaps, read)
    if gaps.patterns:
        return _iterated(step, step.start, TOLERANCE, MOST_ITERATIONS)
    found = _iterated(step, step.start, TOLERANCE_ON_A_SAMPLE, MOST_ON_A_SAMPLE)
    if read is None:
        return found
    exact = complete.merge(read(Reduction(Filler.of(found.moments).expected, Moments.merge)))
    error = _vector(exact) - _vector(step.plain(found.moments))

    def corrected(moments: Moments) -> Moments:
        return step.accelerated(_nearest_valid(_vector(step.plain(moments)), error, exact), moments)

    better = _iterated(corrected, exact, TOLERANCE_ON_A_SAMPLE, MOST_ON_A_SAMPLE)
    return replace(better, iterations=found.iterations + 1 + better.iterations)


def moments_despite_gaps(block: Array) -> Moments:
    """The moments, by EM, of a (band, ...) block that fits in memory."""
    return estimate(Moments.of(block), GapStatistics.of(block, None)).moments


def fit_to_sample(sample: PixelSample, by_factors: bool) -> GapFit:
    """A quick fit to a sample alone, whose filler is to work `by_factors` or exactly."""
    gaps = replace(GapStatistics.of(sample.values, sample.weights), patterns=None)
    complete = Moments.of(sample.values, sample.weights)
    if by_factors or needs_factors(gaps):
        fit = _by_factors(complete, gaps, None)
        return fit if by_factors else replace(fit, rank=0)
    step = Step(complete, gaps)
    return _iterated(step, step.start, TOLERANCE_ON_A_SAMPLE, MOST_ON_A_SAMPLE)


def expected_moments(complete: Moments, gaps: GapStatistics, model: GapFit) -> Moments:
    """The pixels' expected moments, with gaps filled as a stored `model` would."""
    if not gaps.incomplete:
        return complete
    if model.rank:
        factors = Factors.of(model.moments, model.rank)
        return _expected_under(factors, complete, gaps, gaps.as_pixels(None), None)
    return Step(complete, gaps).plain(model.moments)


def needs_factors(gaps: GapStatistics) -> bool:
    bands = len(gaps.together)
    missing = bands * gaps.pixels - gaps.together.trace()
    return not gaps.patterns and bands > MANY_BANDS and missing > MANY_GAPS * gaps.pixels


def _by_factors(complete: Moments, gaps: GapStatistics, read: Read | None) -> GapFit:
    """Fit factors to the sample, and take the moments of all pixels as those factors fill them."""
    values, weights = incomplete = gaps.as_pixels(read)
    is_whole = np.isfinite(gaps.sample.values).all(axis=0)
    others = gaps.sample.weights[is_whole]
    factors, iterations, converged = Factors.fitted(
        np.hstack([values, gaps.sample.values[:, is_whole]]),
        np.append(weights, others * complete.weight / (others.sum() or 1)),
    )
    moments = _expected_under(factors, complete, gaps, incomplete, read)
    return GapFit(moments, iterations, converged, factors.rank)


def _expected_under(
    factors: Factors,
    complete: Moments,
    gaps: GapStatistics,
    sample: tuple[Array, Array],
    read: Read | None,
) -> Moments:
    """The expected moments of all pixels under a factor model.

    Without `read`, the `sample` of values and weights stands for the incomplete pixels.
    """
    if read:
        found = read(Reduction(partial(_filled_moments, factors), Moments.merge))
    else:
        found = _filled_moments(factors, Chunk.alone(*sample))
    scatter = found.scatter + factors.gap_covariance(*sample)
    return (
        complete.merge(Moments(gaps.incomplete, found.mean, scatter, gaps.incomplete_weight))
        if found.count
        else complete
    )


def _filled_moments(factors: Factors, chunk: Chunk) -> Moments:
    """The moments of a chunk's incomplete pixels once filled. Strips keep the memory small."""
    pixels, use = as_pixels(chunk.own_values), chunk.own_use
    weights = np.where(np.isfinite(pixels).all(axis=0), 0.0, 1.0 if use is None else use.ravel())
    found = Moments.empty(len(pixels))
    for strip in strips(pixels):
        values = pixels[:, strip].astype(float)
        factors.fill(values)
        found = found.merge(Moments.of(values, weights[strip]))
    return found


def _iterated(
    step: Callable[[Moments], Moments], moments: Moments, tolerance: float, most: int
) -> GapFit:
    """Iterate `step`, and extrapolate after every two (SQUAREM: Varadhan and Roland, 2008)."""
    for done in range(2, most + 1, 2):
        second = step(first := step(moments))
        metric = _Metric(second)
        before, between, after = map(_vector, (moments, first, second))
        if metric.largest(after - between) < tolerance:
            return GapFit(second, done, True)
        change, curvature = between - before, after - 2 * between + before
        stride = np.clip(metric.length(change) / max(metric.length(curvature), 1e-300), 1, done)
        moments = _nearest_valid(
            after, before + 2 * stride * change + stride**2 * curvature - after, second
        )
    return GapFit(second, done, False)


class _Metric:
    """Norms of a change in `_vector`, in units of the data's own spread in each direction."""

    def __init__(self, moments: Moments) -> None:
        filler = Filler.of(moments)
        self._whitening = filler.whitening * inverse(filler.std)

    def whitened(self, change: Array) -> Array:
        with one_blas_thread:
            return np.vstack([change[:1], self._whitening @ change[1:]]) @ self._whitening.T

    def largest(self, change: Array) -> float:
        return float(np.abs(self.whitened(change)).max())

    def length(self, change: Array) -> float:
        return float(np.sqrt(np.square(self.whitened(change)).sum()))


def _vector(moments: Moments) -> Array:
    """The moments as one array: the mean in the first row, and the covariance below it."""
    return np.vstack([moments.mean, moments.scatter / moments.weight])


def _nearest_valid(valid: Array, change: Array, like: Moments) -> Moments:
    """`valid + change` as moments, the change shortened so that no variance falls by over 80 %."""
    start = replace(like, mean=valid[0], scatter=valid[1:] * like.weight)
    with one_blas_thread:
        loss = -np.linalg.eigvalsh(_Metric(start).whitened(change)[1:])[0]
    result = valid + change * min(1, 0.8 / max(loss, RIDGE))
    return replace(like, mean=result[0], scatter=result[1:] * like.weight)
