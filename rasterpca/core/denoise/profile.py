"""The offsets of stripes, from the mean step between each line and the next."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rasterpca.core.denoise.variance import MANY_BANDS
from rasterpca.core.eigen import principal_axes
from rasterpca.core.noise_floor import white_noise_edge
from rasterpca.core.strips import Array

LEAST_LINES = 40
# The correlation between the lines' halves that shows stripes: in one band, and in many at once.
LEAST_AGREEMENT, LEAST_SHARED_AGREEMENT = 0.5, 0.75
SIGNIFICANT = 5.5  # standard deviations
FEATURE_SIZE, FEATURE_BANDS = 6.66, 0.3  # a road: so many median steps, in over this share of bands
CLIPPED_AT = 2.96  # median steps, so that a few lines cannot make the halves agree
CAUTION = 4  # how much more ground a line's mean may hold than its halves differ by
ROUNDS, DRIFT_LINES = 6, 25
AFTER = [(0, 0), (0, 0), (0, 1)]  # padding for the last line, which has no step


@dataclass(frozen=True, eq=False)
class Profile:
    """The mean step on the two `halves` of each line, shaped (half, band, phase, line).

    `totals` (half, phase, line) are their weights. `levels` are the plain means of the values on
    the same halves, from `counts` pixels. `ground` is the covariance of the steps along a line.
    """

    halves: Array
    totals: Array
    levels: Array
    counts: Array
    ground: Array

    def offsets(self) -> tuple[Array, Array]:
        """The striped bands, and their offsets as (band, phase, line)."""
        _, phases, count = self.totals.shape
        nothing = np.empty(0, int), np.empty((0, phases, count + 1))
        if self._is_long.sum() < LEAST_LINES:
            return nothing
        first, second = self.halves[:, :, self._is_long & ~self._features(FEATURE_BANDS)]
        # The covariance of a line's mean step, if it has no stripe.
        error = self.ground + 1e-6 * np.eye(len(self.ground))
        error *= np.median(np.square(first - second).mean(axis=1) / 4 / error.diagonal()) + 1e-9
        own = _own_stripes(first, second, error, phases)
        stripes = np.diag(own) + _shared_stripes(first, second, error + np.diag(own), phases)
        if not (own.any() or (stripes.diagonal() > CAUTION * error.diagonal()).any()):
            return nothing
        is_striped = (own > 0) | (stripes.diagonal() > error.diagonal() / CAUTION)
        is_guided = bool(np.count_nonzero(~is_striped) >= MANY_BANDS)
        if is_guided:
            stripes += np.diag(stripes.diagonal() - own)
        offsets = self._wiener(stripes * np.outer(is_striped, is_striped), error, is_guided)
        return np.flatnonzero(is_striped), offsets[is_striped]

    @cached_property
    def _mean(self) -> Array:
        return _whole(self.halves, self.totals)

    @cached_property
    def _is_long(self) -> Array:
        """The lines whose halves both have a fair weight."""
        harmonic = self.totals.prod(axis=0) / self.totals.sum(axis=0).clip(1e-30)
        return harmonic > np.quantile(harmonic, 0.9) / 4

    def _features(self, share: float) -> Array:
        """The lines that stand out in over this share of the bands, as roads and field edges do."""
        return self._stands_out(self._mean).sum(axis=0) > max(1, share * len(self.ground))

    def _stands_out(self, steps: Array) -> Array:
        return np.abs(steps) > FEATURE_SIZE * _median_size(steps[:, self._is_long])[..., None]

    def _wiener(self, stripes: Array, error: Array, is_guided: bool) -> Array:
        """Keep what stripes explain of the lines' levels at each frequency.

        That is done in the mixes of bands in which neither stripes nor ground are correlated.
        `is_guided` says that enough bands have no stripes to predict the ground in the others.
        """
        from scipy.fft import dct, idct

        whitening = whitening_of(error)
        strengths, axes = principal_axes(whitening @ stripes @ whitening.T)
        forward, back = (axes @ whitening)[strengths > 0], np.linalg.inv(axes @ whitening)
        back, strengths = back[:, strengths > 0], strengths[strengths > 0, None, None]
        totals = self.totals.sum(axis=0)
        length = (totals / totals[self._is_long].mean()).clip(max=1)
        trust = length * (strengths + 1) / (length * strengths + 1)  # a short line is less sure
        steps = np.tensordot(forward, self._mean, 1) * trust
        # One detector's stripe can show in a third of many bands.
        is_feature = self._features(0.5 if len(error) >= MANY_BANDS else FEATURE_BANDS)
        features = _in_step(_summed(steps * (is_feature & self._stands_out(steps))))

        def apart(halves: Array) -> Array:
            return np.tensordot(forward, halves[0] - halves[1], 1) * self._is_long / 2

        def power(levels: Array) -> Array:
            return _smoothed(np.square(dct(levels, norm="ortho")).mean(axis=1))[:, None]

        # Summed steps hold less ground, and plain means less noise. Take what the halves agree on.
        plain = np.tensordot(forward, _whole(self.levels, self.counts), 1) * trust
        plain = np.concatenate([plain, plain[..., -1:] + steps[..., -1:]], axis=2)
        grounds = power(_summed(apart(self.halves))), power(np.pad(apart(self.levels), AFTER))
        is_plain = grounds[1].sum(axis=2, keepdims=True) < grounds[0].sum(axis=2, keepdims=True)
        levels = np.where(is_plain, plain, _in_step(_summed(steps))) - features
        levels -= levels.mean(axis=(1, 2), keepdims=True)
        ground, total = np.where(is_plain, *grounds[::-1]), power(levels).clip(1e-30)
        # Offsets have half the variance of their steps. Broad stripes add power at low frequencies.
        # So does ground, and the more the coarser it is, but it differs between the halves.
        coarseness = (ground / ground[..., -1:].clip(1e-30)).clip(1)
        broad = (total - CAUTION * coarseness * ground) * (strengths > CAUTION)
        gains = (np.maximum(strengths / 2 * length.mean(), broad) / total).clip(max=1)
        gains = np.where(is_guided & is_plain & (strengths > 1), 1, gains)
        return np.tensordot(back, idct(dct(levels, norm="ortho") * gains, norm="ortho"), 1)


def _whole(halves: Array, weights: Array) -> Array:
    """The weighted mean of each line's two halves."""
    return (halves * (weights / weights.sum(axis=0).clip(1e-30))[:, None]).sum(axis=0)


def _summed(steps: Array) -> Array:
    """The lines' levels: the cumulative sum of the steps, less its mean."""
    levels = np.pad(steps.cumsum(axis=2), [(0, 0), (0, 0), (1, 0)])
    return levels - levels.mean(axis=2, keepdims=True)


def whitening_of(covariance: Array) -> Array:
    """A matrix W for which W covariance W' = I."""
    variances, axes = principal_axes(covariance)
    return axes / np.sqrt(variances.clip(max(1e-6 * variances[0], 1e-12)))[:, None]


def _in_step(offsets: Array) -> Array:
    """Level the phases of oblique lines with each other, as steps do not tie them together."""
    from scipy.ndimage import median_filter

    drift = np.zeros_like(offsets)
    if offsets.shape[1] > 1:
        drift[:, 1:] = median_filter(np.diff(offsets, axis=1), (1, 1, DRIFT_LINES)).cumsum(axis=1)
    return offsets - drift + drift.mean(axis=1, keepdims=True)


def _own_stripes(first: Array, second: Array, error: Array, phases: int) -> Array:
    """The variance of each band's own stripes, from the (band, line) steps on the two halves.

    It is 0 unless the halves agree in what the other bands do not predict.
    """
    variance = np.zeros(len(first))
    for _ in range(ROUNDS):
        weights = np.linalg.inv(error + np.diag(variance))
        weights /= weights.diagonal()[:, None].copy()
        one, other = weights @ first, weights @ second
        striped = _agree(one, other, LEAST_AGREEMENT, phases)
        variance = np.zeros(len(first))
        if not striped.any():
            break
        mixing = np.square(weights[np.ix_(striped, striped)])
        variance[striped] = np.linalg.lstsq(mixing, (one * other).mean(axis=1)[striped])[0].clip(0)
    return variance


def _shared_stripes(first: Array, second: Array, known: Array, phases: int) -> Array:
    """The covariance of stripes that bands have in common, beyond the `known` covariance.

    Only on most lines: a few lines that show in many bands are on the ground.
    """
    whitening = whitening_of(known)
    one, other = whitening @ first, whitening @ second
    products = one @ other.T / one.shape[1]
    variances, axes = principal_axes((products + products.T) / 2)
    halves = axes @ np.stack([one, other])
    limit = CLIPPED_AT * _median_size(halves)
    one, other = halves.clip(-limit, limit)
    is_shared = _agree(one, other, LEAST_SHARED_AGREEMENT, phases)
    is_shared &= variances > 2 * white_noise_edge(len(first), first.shape[1] // phases + 1)
    patterns = np.linalg.solve(whitening, axes[is_shared].T)
    return patterns * variances[is_shared] @ patterns.T


def _agree(one: Array, other: Array, least: float, phases: int) -> Array:
    """Whether each pair of rows has this correlation, and more than chance would give."""
    least = max(least, np.tanh(SIGNIFICANT / np.sqrt(one.shape[1] / np.sqrt(phases))))
    shared = np.vecdot(one, other)
    is_smooth = np.vecdot(one[:, 1:], other[:, :-1]) > shared / 2  # then chance gives far more
    return (2 * shared > least * (np.vecdot(one, one) + np.vecdot(other, other))) & ~is_smooth


def _median_size(rows: Array) -> Array:
    """The median absolute value of each row."""
    return np.median(np.abs(rows), axis=-1, keepdims=True)


def _smoothed(power: Array) -> Array:
    """The mean over a window that widens with the frequency."""
    index = np.arange(power.shape[1])
    low, high = (index - index // 3 - 1).clip(1), (index + index // 3 + 2).clip(max=len(index))
    sums = np.pad(power[:, ::-1].cumsum(axis=1)[:, ::-1], [(0, 0), (0, 1)])
    return (sums[:, low] - sums[:, high]) / (high - low)
