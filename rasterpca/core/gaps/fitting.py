"""Expectation-maximisation of the mean and covariance, and a test of how well they fill."""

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
UNRELATED = 0.8  # gaps that coincide less than this says may do so by chance
HIDDEN_VALUES = 1500  # to test each band on
MOST_TESTED_BANDS = 200  # bands times rounds over the sample, as rounds of many bands are slow


@dataclass(frozen=True, eq=False)
class GapFit:
    """`moments` are those that all pixels would have, were they complete."""

    moments: Moments
    iterations: int
    converged: bool


def estimate(complete: Moments, gaps: GapStatistics, read: Read | None = None) -> GapFit:
    """If `gaps` is only a sample, one step is taken on all pixels, by a pass that `read` makes.

    How the sample's step differs from it changes little as the iterations go on, so they can be
    corrected by that.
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
    """Of a (band, ...) block that is small enough to hold."""
    return estimate(Moments.of(block), GapStatistics.of(block, None)).moments


def expected_moments(complete: Moments, gaps: GapStatistics, model: Moments) -> Moments:
    """Of the pixels, with their gaps as a model of other pixels sees them."""
    return Step(complete, gaps).plain(model) if gaps.incomplete else complete


def fill_error(filler: Filler, gaps: GapStatistics) -> Array:
    """Each band's root mean square error on observed values that we hide. NaN if none can be.

    With a band go, by chance, those that are often missing with it: a cloud hides a whole date.
    """
    sample, together = gaps.sample.astype(float), gaps.together
    bands, seen = len(sample), together.diagonal()
    with_it, without_it = together / seen.clip(1)[:, None], (seen - together)
    without_it /= (gaps.pixels - seen).clip(1)[:, None]
    stays = np.where((seen < gaps.pixels)[:, None], without_it / with_it.clip(1e-9), 1)
    stays[stays > UNRELATED] = 1
    np.fill_diagonal(stays, 0)
    rng, each = np.random.default_rng(0), np.arange(sample.shape[1])
    counts, squares = np.zeros(bands), np.zeros(bands)
    for _ in range(min(-(-HIDDEN_VALUES * bands // len(each)), 1 + MOST_TESTED_BANDS // bands)):
        # Each pixel is tested on one of the bands that it has.
        tested = (rng.random(sample.shape) * np.isfinite(sample)).argmax(axis=0)
        hidden = np.where(rng.random(len(each)) < stays[tested].T, sample, np.nan)
        errors = filler.fill(hidden)[tested, each] - sample[tested, each]
        is_filled = np.isfinite(errors)
        counts += np.bincount(tested[is_filled], minlength=bands)
        squares += np.bincount(tested[is_filled], errors[is_filled] ** 2, bands)
    return np.sqrt(squares / np.where(counts > 0, counts, np.nan))


def _iterated(
    step: Callable[[Moments], Moments], moments: Moments, tolerance: float, most: int
) -> GapFit:
    """After every two steps, a leap along their curve (Varadhan and Roland's SQUAREM, 2008)."""
    for done in range(2, most + 1, 2):
        second = step(first := step(moments))
        sizes = _Metric(second)
        before, between, after = map(_vector, (moments, first, second))
        if sizes.largest(after - between) < tolerance:
            return GapFit(second, done, True)
        change, bend = between - before, after - 2 * between + before
        reach = np.clip(sizes.length(change) / max(sizes.length(bend), 1e-300), 1, done)
        moments = _nearest_valid(
            after, before + 2 * reach * change + reach**2 * bend - after, second
        )
    return GapFit(second, done, False)


class _Metric:
    """Sizes a change of `_vector` in units of the data's own spread in each direction."""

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
    """The mean, above the covariance."""
    return np.vstack([moments.mean, moments.scatter / moments.count])


def _nearest_valid(valid: Array, change: Array, like: Moments) -> Moments:
    """As much of a change to a `_vector` as leaves each direction a part of its variance."""
    start = Moments(like.count, valid[0], valid[1:] * like.count)
    with one_blas_thread:
        loss = -np.linalg.eigvalsh(_Metric(start).whitened(change)[1:])[0]
    result = valid + change * min(1, 0.8 / max(loss, RIDGE))
    return Moments(like.count, result[0], result[1:] * like.count)
