"""Expectation-maximisation (EM) of the mean and covariance, and the error of filled values."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.filler import RIDGE, Filler, inverse
from rasterpca.core.gaps.statistics import GapStatistics, Read
from rasterpca.core.gaps.step import Step
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Reduction
from rasterpca.core.strips import Array

MOST_ITERATIONS, MOST_ON_A_SAMPLE = 500, 60
# The relative change of the variance, in any direction, at which to stop.
TOLERANCE, TOLERANCE_ON_A_SAMPLE = 1e-5, 2e-3
UNRELATED = 0.8  # above this ratio of probabilities, two bands' gaps count as independent
HIDDEN_VALUES = 1500  # for the test of each band
MOST_TESTED_BANDS = 200  # limits bands x rounds, as a round with many bands is slow


@dataclass(frozen=True, eq=False)
class GapFit:
    """The result of EM. `moments` are the estimate for all pixels, as if none had a gap."""

    moments: Moments
    iterations: int
    converged: bool


def estimate(complete: Moments, gaps: GapStatistics, read: Read | None = None) -> GapFit:
    """Estimate the moments of all pixels by EM, from the complete ones and the `gaps`.

    If `gaps` is only a sample, `read` makes one pass to take an exact EM step on all pixels. The
    difference between that step and the sample's changes little between iterations, so it is added
    to each later step.
    """
    if not gaps.incomplete:
        return GapFit(complete, 0, True)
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


def expected_moments(complete: Moments, gaps: GapStatistics, model: Moments) -> Moments:
    """The pixels' expected moments, with gaps filled under the moments of a stored `model`."""
    return Step(complete, gaps).plain(model) if gaps.incomplete else complete


def fill_error(filler: Filler, gaps: GapStatistics) -> Array:
    """Each band's root mean square error when observed values are hidden and filled again.

    Bands that are often missing together are hidden together, as a cloud hides a whole date. The
    error is NaN for a band that cannot be tested.
    """
    sample, together = gaps.sample.astype(float), gaps.together
    bands, seen = len(sample), together.diagonal()
    given_seen, given_missing = together / seen.clip(1)[:, None], (seen - together)
    given_missing /= (gaps.pixels - seen).clip(1)[:, None]
    keep_chance = np.where((seen < gaps.pixels)[:, None], given_missing / given_seen.clip(1e-9), 1)
    keep_chance[keep_chance > UNRELATED] = 1
    np.fill_diagonal(keep_chance, 0)
    rng, each = np.random.default_rng(0), np.arange(sample.shape[1])
    counts, squares = np.zeros(bands), np.zeros(bands)
    for _ in range(min(-(-HIDDEN_VALUES * bands // len(each)), 1 + MOST_TESTED_BANDS // bands)):
        # Each pixel is tested on one of the bands that it has.
        tested = (rng.random(sample.shape) * np.isfinite(sample)).argmax(axis=0)
        hidden = np.where(rng.random(len(each)) < keep_chance[tested].T, sample, np.nan)
        errors = filler.fill(hidden)[tested, each] - sample[tested, each]
        is_filled = np.isfinite(errors)
        counts += np.bincount(tested[is_filled], minlength=bands)
        squares += np.bincount(tested[is_filled], errors[is_filled] ** 2, bands)
    return np.sqrt(squares / np.where(counts > 0, counts, np.nan))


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
    return np.vstack([moments.mean, moments.scatter / moments.count])


def _nearest_valid(valid: Array, change: Array, like: Moments) -> Moments:
    """`valid + change` as moments, the change shortened so that no variance falls by over 80 %."""
    start = Moments(like.count, valid[0], valid[1:] * like.count)
    with one_blas_thread:
        loss = -np.linalg.eigvalsh(_Metric(start).whitened(change)[1:])[0]
    result = valid + change * min(1, 0.8 / max(loss, RIDGE))
    return Moments(like.count, result[0], result[1:] * like.count)
