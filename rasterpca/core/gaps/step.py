"""One iteration of expectation-maximisation."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.filler import Filler, inverse
from rasterpca.core.gaps.patterns import Patterns
from rasterpca.core.gaps.statistics import GapStatistics, Read
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array

SELDOM = 0.2  # a band that is valid in a smaller share of the pixels is fitted by regression
LEAST_PIXELS_PER_BAND = 3  # for a regression that is not a mere fit to its noise


class Weighted:
    """Incomplete (band, pixel) `values` with `weights`, and the pixels that are `complete`."""

    def __init__(self, complete: Moments, values: Array, weights: Array) -> None:
        self._complete, self._values, self._weights = complete, values, weights
        self.bands = len(values)
        self._missing = ~np.isfinite(values)
        self._batches = list(Patterns.of(self._missing).batches())

    def having(self, bands: Array) -> Weighted:
        chosen = ~self._missing[bands].all(axis=0)
        values = np.where(self._missing[:, chosen], np.nan, self._values[:, chosen])
        return Weighted(self._complete, values, self._weights[chosen])

    def expected(self, filler: Filler) -> Moments:
        """Fill the gaps, and add their conditional covariance to the scatter."""
        gap_covariance = filler.fill_batches(self._values, self._batches, self._weights)
        found = Moments.of(self._values, self._weights)
        return self._complete.merge(replace(found, scatter=found.scatter + gap_covariance))

    def own_moments(self, band: int) -> Moments:
        seen = ~self._missing[band]
        found = Moments.of(self._values[band, seen][None], self._weights[seen])
        return self._complete.taking([band]).merge(found)


class Step:
    """The map from one estimate of the moments to the next. A call takes an accelerated step."""

    def __init__(self, complete: Moments, gaps: GapStatistics, read: Read | None = None) -> None:
        self._pixels = Weighted(complete, *gaps.as_pixels(read))
        self._count = complete.count + gaps.incomplete
        self._weight = complete.weight + gaps.incomplete_weight
        seen = gaps.together.diagonal()
        order = np.argsort(-seen, kind="stable")
        is_seldom = (seen < SELDOM * gaps.pixels) & (seen >= LEAST_PIXELS_PER_BAND * len(seen))
        self._seldom = [
            (order[: place + 1].tolist(), self._pixels.having(order[place:]))
            for place in range(1, len(order))
            if is_seldom[order[place]]
        ]

    @property
    def start(self) -> Moments:
        """Each band's own mean and variance, and no correlation."""
        bands = [self._pixels.own_moments(band) for band in range(self._pixels.bands)]
        variances = [one.scatter[0, 0] / (one.weight or 1) for one in bands]
        means = np.array([one.mean[0] for one in bands])
        return Moments(self._count, means, np.diag(variances) * self._weight, self._weight)

    def __call__(self, moments: Moments) -> Moments:
        return self.accelerated(self.plain(moments), moments)

    def plain(self, moments: Moments) -> Moments:
        found = self._pixels.expected(Filler.of(moments))
        # A sample may have met none of the incomplete pixels.
        is_whole = np.isclose(found.weight, self._weight, rtol=1e-9, atol=0)
        return (
            Moments(self._count, found.mean, found.scatter, self._weight) if is_whole else moments
        )

    def accelerated(self, new: Moments, old: Moments) -> Moments:
        """Improve a plain step, which moves a band only by the share of the pixels that have it.

        A band that is valid in under 20 % of the pixels is fitted by regression on the more
        common ones. That has the same fixed point, and needs a few iterations, not thousands.
        """
        if not self._seldom:
            return new
        filler, mean, scatter = Filler.of(old), new.mean.copy(), new.scatter.copy()
        for bands, pixels in self._seldom:
            found = pixels.expected(filler).taking(bands)
            if found.weight / new.weight * new.count < LEAST_PIXELS_PER_BAND * len(mean):
                continue
            *others, band = bands
            slopes, rest = _regression(found)
            with one_blas_thread:
                explained = slopes @ scatter[others]
                mean[band] = found.mean[-1] + slopes @ (mean[others] - found.mean[:-1])
                scatter[band] = scatter[:, band] = explained
                scatter[band, band] = explained[others] @ slopes + rest * new.weight
        return replace(new, mean=mean, scatter=scatter)


def _regression(moments: Moments) -> tuple[Array, float]:
    """The slopes of the last band on the others, and the variance that they leave."""
    scale = inverse(np.sqrt(moments.scatter.diagonal().clip(0)))[:-1]
    among, with_last = moments.scatter[:-1, :-1], moments.scatter[-1, :-1]
    with one_blas_thread:
        slopes = np.linalg.lstsq(among * np.outer(scale, scale), with_last * scale, 1e-9)[0] * scale
    return slopes, max(moments.scatter[-1, -1] - slopes @ with_last, 0) / moments.weight
