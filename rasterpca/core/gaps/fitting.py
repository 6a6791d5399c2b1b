"""Expectation-maximisation of the mean and covariance, and a test of how well they fill."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.evidence import Evidence
from rasterpca.core.gaps.filler import RIDGE, Filler, inverse
from rasterpca.core.gaps.patterns import Patterns
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array

MOST_ITERATIONS, MOST_ON_A_SAMPLE = 500, 60
# The relative change of the variance, in any direction, at which to stop.
TOLERANCE, TOLERANCE_ON_A_SAMPLE = 1e-5, 2e-3
UNRELATED = 0.8  # gaps that coincide less than this says may do so by chance
HIDDEN_VALUES = 1500  # to test each band on
MOST_TESTED_BANDS = 200  # bands times rounds over the sample, as rounds of many bands are slow


@dataclass(frozen=True, eq=False)
class Estimate:
    """`moments` are those that all pixels would have, were they complete."""

    moments: Moments
    iterations: int
    converged: bool


def estimate(
    complete: Moments, evidence: Evidence, read_all: Callable[[Filler], Moments] | None = None
) -> Estimate:
    """`read_all` gives the expected moments of all incomplete pixels, by a pass over them.

    It is called once, if `evidence` is only a sample. How the sample's answer differs from it
    changes little as the iterations go on, so they can be corrected by that.
    """
    if not evidence.incomplete:
        return Estimate(complete, 0, True)
    step = _Step(complete, evidence)
    if evidence.patterns:
        return _iterated(step, step.start, TOLERANCE, MOST_ITERATIONS)
    found = _iterated(step, step.start, TOLERANCE_ON_A_SAMPLE, MOST_ON_A_SAMPLE)
    if read_all is None:
        return found
    exact, sampled = complete.merge(read_all(Filler.of(found.moments))), step(found.moments)
    error = _vector(exact) - _vector(sampled)

    def corrected(moments: Moments) -> Moments:
        plain = step(moments)
        return _nearest_valid(_vector(plain), error, exact)

    better = _iterated(corrected, exact, TOLERANCE_ON_A_SAMPLE, MOST_ON_A_SAMPLE)
    return replace(better, iterations=found.iterations + 1 + better.iterations)


def moments_despite_gaps(block: Array) -> Moments:
    """Of a (band, ...) block that is small enough to hold."""
    return estimate(Moments.of(block), Evidence.of(block, None)).moments


def expected_moments(complete: Moments, evidence: Evidence, model: Moments) -> Moments:
    """Of the pixels, with their gaps as a model of other pixels sees them."""
    return _Step(complete, evidence)(model) if evidence.incomplete else complete


def fill_error(filler: Filler, evidence: Evidence) -> Array:
    """Each band's root mean square error on observed values that we hide. NaN if none can be.

    With a band go, by chance, those that are often missing with it: a cloud hides a whole date.
    """
    sample, together = evidence.sample.astype(float), evidence.together
    bands, seen = len(sample), together.diagonal()
    with_it, without_it = together / seen.clip(1)[:, None], (seen - together)
    without_it /= (evidence.pixels - seen).clip(1)[:, None]
    stays = np.where((seen < evidence.pixels)[:, None], without_it / with_it.clip(1e-9), 1)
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


class _Step:
    """One iteration: fill the gaps, and add what is unknown of them to the scatter."""

    def __init__(self, complete: Moments, evidence: Evidence) -> None:
        self._complete, self._count = complete, evidence.incomplete
        self._values, self._weights = evidence.as_pixels()
        missing = ~np.isfinite(self._values)
        self._batches = list(Patterns.of(missing).batches())
        self.start = self._unrelated(missing)

    def __call__(self, moments: Moments) -> Moments:
        if not self._weights.size:  # the sample met none of them
            return replace(moments, scatter=moments.scatter.copy())
        doubt = Filler.of(moments).fill_batches(self._values, self._batches, self._weights)
        centred = self._values - self._values[:, :1]
        with one_blas_thread:
            shift = centred @ self._weights / self._count
            centred -= shift[:, None]
            scatter = centred * self._weights @ centred.T + doubt
        return self._complete.merge(Moments(self._count, self._values[:, 0] + shift, scatter))

    def _unrelated(self, missing: Array) -> Moments:
        """Each band's own mean and variance, and no correlation."""
        complete, total = self._complete, self._complete.count + self._count
        means, variances = [], []
        for number, (values, gaps) in enumerate(zip(self._values, missing, strict=True)):
            found = complete.taking([number])
            if count := (weights := self._weights[~gaps]).sum():
                offsets = values[~gaps] - values[~gaps][0]
                shift = offsets @ weights / count
                scatter = np.array([[(offsets - shift) ** 2 @ weights]])
                found = found.merge(Moments(count, values[~gaps][:1] + shift, scatter))
            means.append(found.mean[0])
            variances.append(found.scatter[0, 0] / max(found.count, 1))
        return Moments(total, np.array(means), np.diag(variances) * total)


def _iterated(
    step: Callable[[Moments], Moments], moments: Moments, tolerance: float, most: int
) -> Estimate:
    """After every two steps, a leap along their curve (Varadhan and Roland's SQUAREM, 2008)."""
    for done in range(2, most + 1, 2):
        second = step(first := step(moments))
        sizes = _Metric(second)
        before, between, after = map(_vector, (moments, first, second))
        if sizes.largest(after - between) < tolerance:
            return Estimate(second, done, True)
        change, bend = between - before, after - 2 * between + before
        reach = np.clip(sizes.length(change) / max(sizes.length(bend), 1e-300), 1, done)
        moments = _nearest_valid(
            after, before + 2 * reach * change + reach**2 * bend - after, second
        )
    return Estimate(second, done, False)


class _Metric:
    """Sizes a change of `_vector` in units of the data's own spread in each direction."""

    def __init__(self, moments: Moments) -> None:
        filler = Filler.of(moments)
        self._whitening = filler.whitening * inverse(filler.deviation)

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
