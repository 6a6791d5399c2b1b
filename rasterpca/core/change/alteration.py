"""Multivariate alteration detection, or MAD (Nielsen, Conradsen and Simpson, 1998).

Canonical correlation finds pairs of band combinations, one for each date, that agree best. What
is left between them is change, whatever the dates' gains, offsets or bands.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.distances import squared_lengths
from rasterpca.core.eigen import leading_signs, principal_axes
from rasterpca.core.moments import Moments
from rasterpca.core.robust import MAJORITY, closest, concentrated
from rasterpca.core.sampling import thinned
from rasterpca.core.strips import Array

# Added to the diagonal of the correlation matrix. Without it, the fit collapses onto directions
# that hold only noise, such as those of copied or upsampled bands.
RIDGE = 0.1
PREDICTION_RIDGE = 1e-6
RIDGE_BANDS = 10  # with more bands, both ridges grow in proportion
MOST_PAIRS = 16  # with hundreds of bands, the later pairs hold only noise
FIT_VALUES, LEAST_FIT_PIXELS = 500_000, 4_000
UNCHANGED = 0.8  # the share of the pixels to fit, unless fewer are clearly unchanged
CLEAR_CHANGE = 4  # times the usual difference
LEAST_USUAL = 0.05  # about 2 % of a band's standard deviation. Equal dates differ by rounding


@dataclass(frozen=True, eq=False)
class CanonicalPairs:
    """Maps from each date's bands to its canonical variates, and each pair's correlation.

    The MAD variates are `before` less `after`. Their length is typically 1 where nothing changed.
    """

    before: AffineMap
    after: AffineMap
    correlations: Array

    @classmethod
    def fit(cls, pixels: Array, split: int) -> CanonicalPairs:
        """`pixels` have the first date's `split` bands, and then the second's."""
        pixels = thinned(pixels, max(FIT_VALUES // len(pixels), LEAST_FIT_PIXELS))
        solve = partial(cls._of, split, Moments.of(pixels).std)

        def lengths(moments: Moments, values: Array) -> Array:
            return solve(moments).lengths(values)

        moments, kept = concentrated(pixels, lengths, closest(MAJORITY))
        found = lengths(moments, pixels)
        share = float(np.mean(found <= CLEAR_CHANGE * max(np.median(found[kept]), LEAST_USUAL)))
        # A fit of the bare majority may have lost a whole class of ground, such as water. So it
        # is only the start where change is common.
        start = kept if share < UNCHANGED else None
        moments, _ = concentrated(pixels, lengths, closest(min(share, UNCHANGED)), start)
        pairs = solve(moments)
        found = pairs.lengths(pixels)
        usual = max(np.quantile(found, share / 2), LEAST_USUAL)
        before, after = (
            replace(one, matrix=one.matrix / usual) for one in (pairs.before, pairs.after)
        )
        return cls(before, after, pairs.correlations)

    def among(self, chosen: Sequence[int], split: int, count: int) -> CanonicalPairs:
        """The same maps for `count` bands, with zeros for those that were not `chosen` for the fit.

        The first `split` of them are the first date's.
        """
        matrix, centre = np.zeros((len(self.correlations), count)), np.zeros(count)
        matrix[:, chosen] = np.hstack([self.before.matrix, self.after.matrix])
        centre[list(chosen)] = np.concatenate([self.before.centre, self.after.centre])
        before, after = (
            AffineMap(matrix[:, date], centre[date], self.before.offset)
            for date in (np.s_[:split], np.s_[split:])
        )
        return replace(self, before=before, after=after)

    def lengths(self, pixels: Array) -> Array:
        split = len(self.before.centre)
        variates = self.before.apply(pixels[:split], "float32")
        return np.sqrt(squared_lengths(variates - self.after.apply(pixels[split:], "float32")))

    @classmethod
    def _of(cls, split: int, overall_std: Array, moments: Moments) -> CanonicalPairs:
        # A band may be constant where nothing changed.
        unit = np.where(overall_std > 0, np.maximum(moments.std, overall_std / 100), 1)
        matrix = moments.covariance / np.outer(unit, unit)
        first, second = np.s_[:split], np.s_[split:]
        with one_blas_thread:
            one, other = _whitened(matrix, first, second), _whitened(matrix, second, first)
            left, ridged, right = np.linalg.svd(one @ matrix[first, second] @ other.T, False)
            a, b = left.T[:MOST_PAIRS] @ one, right[:MOST_PAIRS] @ other
            scale = (leading_signs(a) / np.sqrt(2 * (1 - ridged[:MOST_PAIRS])))[:, None]
            variances = np.vecdot(a @ matrix[first, first], a)
            variances *= np.vecdot(b @ matrix[second, second], b)
        correlations = (ridged[:MOST_PAIRS] / np.sqrt(variances.clip(1e-12))).clip(0, 1)
        order = np.argsort(-correlations.round(9), kind="stable")
        before, after = (
            AffineMap((rows * scale / unit[date])[order], moments.mean[date], np.zeros(len(order)))
            for rows, date in ((a, first), (b, second))
        )
        return cls(before, after, correlations[order])


def _whitened(correlation: Array, date: slice, other: slice) -> Array:
    """Rows that whiten one date's bands.

    The date with more bands first becomes its prediction of the other's. Otherwise the ridge would
    mix in what only it can see.
    """
    own, across = correlation[date, date], correlation[other, date]
    if len(own) <= len(across):
        return _ridge_whitening(own, RIDGE)
    whitening = _ridge_whitening(own, PREDICTION_RIDGE)
    prediction = across @ whitening.T @ whitening
    return _ridge_whitening(prediction @ own @ prediction.T, RIDGE) @ prediction


def _ridge_whitening(correlation: Array, ridge: float) -> Array:
    variances, axes = principal_axes(correlation)
    return axes / np.sqrt(variances + ridge * max(1, len(axes) / RIDGE_BANDS))[:, None]
