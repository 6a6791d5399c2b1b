"""Finds stripes in transects of a raster. docs/denoising.md describes the method.

A stripe shows as a step between neighbouring pixels that is the same all along a line. Ground
differs from one half of the line to the other, and shows in all bands together.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rasterpca.core.blanking import keep_only
from rasterpca.core.denoise.profile import LEAST_LINES, SIGNIFICANT, Profile, whitening_of
from rasterpca.core.denoise.spikes import Spikes
from rasterpca.core.denoise.stripes import DEAD_REACH, Lines, Stripes
from rasterpca.core.denoise.transects import Transects
from rasterpca.core.denoise.variance import MANY_BANDS
from rasterpca.core.strips import Array

LEAST_TRANSECTS = 8
MOST_COMPARED, MOST_PAIRS = 48, 96  # transects, and pairs of them, in the search for a slope
TRANSECTS_PER_PHASE, MOST_PHASES = (50, 12), 16  # with few bands, and with many
SPIKE_PIXELS = 2000  # to which spikes are fitted
ROUNDING_STD = 12**-0.5  # of whole numbers. Weaker stripes are left alone
WILD = 1e5  # usual steps from the median. Such a pixel would hide all the rest


def find_stripes(
    transects: Transects, values: Array, height: int, counts_gaps: bool
) -> Stripes | None:
    """The stripes that cross the `transects` at 45 degrees or more, in `height` rows.

    With `counts_gaps`, a line of nodata between valid ones is a dead line. Overwrites `values`.
    """
    if len(transects.places) < LEAST_TRANSECTS or transects.length < LEAST_LINES:
        return None
    straight = Lines(transects.is_transposed, height)
    dead = _dead_lines(values, counts_gaps)
    least = ROUNDING_STD if _are_whole_numbers(values[:, :LEAST_TRANSECTS]) else 0
    if (sample := _Sample.of(values, dead)) is None:
        return None
    slope = sample.likeliest_slope(transects.places, height)
    each = TRANSECTS_PER_PHASE[len(dead) >= MANY_BANDS]
    phases = min(2 + len(transects.places) // each, MOST_PHASES)
    tried = [replace(straight, slope=slope, phases=phases)] if slope and not dead.any() else []
    for lines in [*tried, straight]:
        profile = sample.profile(lines, transects.places)
        bands, offsets = profile.offsets()
        offsets *= sample.unit[bands, None, None]
        std, pixels = np.zeros(len(dead)), profile.counts.sum(axis=0)
        std[bands] = np.sqrt((offsets[..., :-1] ** 2 * pixels).sum(axis=(1, 2)) / pixels.sum())
        if std.max() > least or (lines is straight and dead.any()):
            weights = sample.precision / np.outer(sample.unit, sample.unit)
            return Stripes(lines, bands, offsets.astype(values.dtype), std, dead, weights)
    return None


def _are_whole_numbers(values: Array) -> bool:
    known = values[np.isfinite(values)]
    return bool(known.size and (known == known.round()).all())


def _dead_lines(values: Array, counts_gaps: bool) -> Array:
    """Where a band has one value all along a line, with varied lines close by on both sides."""
    is_valid = np.isfinite(values)
    pairs = np.count_nonzero(is_valid[:, 1:] & is_valid[:, :-1], axis=1)
    repeats = np.count_nonzero(values[:, 1:] == values[:, :-1], axis=1)
    is_long = pairs >= LEAST_TRANSECTS - 1
    is_stuck, is_varied = is_long & (repeats >= 0.95 * pairs), is_long & (repeats < pairs / 2)
    if counts_gaps:
        is_stuck |= ~is_valid.any(axis=1)
    dead, length = np.zeros_like(is_stuck), is_stuck.shape[1]
    for width in range(1, DEAD_REACH + 1):
        spans = [np.s_[:, 1 + shift : length - width + shift] for shift in range(width)]
        is_run = np.logical_and.reduce([is_stuck[span] for span in spans])
        is_run &= is_varied[:, : -width - 1] & is_varied[:, width + 1 :]
        for span in spans:
            dead[span] |= is_run
    return dead


@dataclass(frozen=True, eq=False)
class _Sample:
    """The transects' `values` (transect, band, position): centred, in `unit`s, and 0 at gaps.

    A step is the difference between neighbours on a transect. The steps' `weights` (transect,
    position) are low on busy ground and 0 at gaps, and `precision` is their inverse covariance.
    """

    values: Array
    unit: Array
    weights: Array
    precision: Array

    @classmethod
    def of(cls, values: Array, dead: Array) -> _Sample | None:
        """Scale (band, transect, position) `values` in place. None if too few are valid."""
        unit = np.ones(len(values))
        for band, rows in enumerate(values):
            if dead[band].any():  # so that the lines on either side are compared
                live = np.maximum.accumulate(np.where(dead[band], 0, np.arange(rows.shape[1])))
                rows[:] = rows[:, live]
            every = rows.size // 2000 + 1
            with np.errstate(over="ignore", invalid="ignore"):
                left, right = rows[:, :-1:every], rows[:, 1::every]
                if (varies := np.abs(right - left) > 0).any():
                    unit[band] = np.quantile(np.abs(right - left)[varies], 0.75)
                    rows -= np.median(left[varies])
                rows /= unit[band]
        values = values.swapaxes(0, 1)
        is_valid = np.array([(np.abs(rows) < WILD).all(axis=0) for rows in values])
        for rows, valid in zip(values, is_valid, strict=True):
            keep_only(rows, valid)
        if len(unit) >= MANY_BANDS:
            _replace_spikes(values, is_valid)
        is_valid = is_valid[:, 1:] & is_valid[:, :-1]
        if is_valid.sum() < max(LEAST_TRANSECTS * LEAST_LINES, 2 * len(unit)):
            return None
        whitening = whitening_of(_scatter(map(np.diff, values), is_valid))
        weights = _weights(map(np.diff, values), is_valid, whitening)
        return cls(values, unit, weights, whitening.T @ whitening)

    def likeliest_slope(self, places: Array, height: int) -> float:
        """The slope at which far-apart transects are most alike. 0 unless another is clearly so."""
        length = self.weights.shape[1]
        size, rng = 2 ** int(np.ceil(np.log2(2 * length))), np.random.default_rng(0)
        chosen = np.flatnonzero(self.weights.any(axis=1))
        chosen = chosen[:: -(-len(chosen) // MOST_COMPARED)]
        # What the other bands do not predict of each band's steps, in standard deviations.
        surprise = (self.precision / np.sqrt(self.precision.diagonal())[:, None]).astype("f4")
        surprises = (surprise @ np.diff(self.values[row]) * self.weights[row] for row in chosen)
        spectra = [np.fft.rfft(rows.clip(-3, 3).astype("f4"), size) for rows in surprises]
        slopes = np.arange(-2 * height, 2 * height + 1) / (2 * height)
        total, variance = np.zeros(len(slopes)), np.full(len(slopes), 1e-30)
        pairs = np.transpose(np.triu_indices(len(chosen), max(1, len(chosen) // 8)))
        for first, second in rng.permutation(pairs)[:MOST_PAIRS]:
            alike = np.fft.irfft((spectra[first].conj() * spectra[second]).sum(axis=0))
            shifts = slopes * (places[chosen[second]] - places[chosen[first]])
            lags = np.arange(1 - length, length)
            total += np.interp(shifts, lags, alike[lags], 0, 0)
            variance += np.square(alike).mean() * 2 * (1 - np.abs(shifts) / length).clip(0.05)
        scores = total / np.sqrt(variance)
        best = total.argmax()
        is_clear = scores[best] > SIGNIFICANT and total[best] > 1.2 * total[2 * height]
        if not is_clear:
            return 0
        before, peak, after = np.pad(total, 1, "edge")[best : best + 3]
        return float(slopes[best] + (after - before) / (2 * peak - before - after) / (4 * height))

    def profile(self, lines: Lines, places: Array) -> Profile:
        """The mean step on each half of each line, with less weight on outlying steps."""
        length = self.weights.shape[1]
        count = length + lines.crossing(np.array([0, lines.height - 1]))[0].max()
        spots = [
            (phase, slice(first, first + length))
            for first, phase in zip(*lines.crossing(places), strict=True)
        ]
        is_valid, weights = self.weights > 0, self.weights
        pixels, ranks = np.zeros((lines.phases, count)), []
        for spot, valid in zip(spots, is_valid, strict=True):
            pixels[spot] += valid
            ranks.append(pixels[spot].copy())
        is_early = np.array(
            [rank <= pixels[spot] / 2 for rank, spot in zip(ranks, spots, strict=True)]
        )

        def means(transects: Iterable[Array], weights: Array) -> tuple[Array, Array]:
            """Each line's weighted mean (band, phase, line), and the sum of its weights."""
            sums, totals = (
                np.zeros((len(self.unit), *pixels.shape), "f4"),
                np.zeros(pixels.shape, "f4"),
            )
            for rows, weight, spot in zip(transects, weights, spots, strict=True):
                if weight.any():
                    sums[:, *spot] += rows * weight
                    totals[spot] += weight
            sums /= totals.clip(1e-30)
            return sums, totals

        def less(mean: Array) -> Iterator[Array]:
            return (
                np.diff(rows) - mean[:, *at] for rows, at in zip(self.values, spots, strict=True)
            )

        mean, _ = means(map(np.diff, self.values), weights)
        ground = _scatter(less(mean), weights)
        weights = _weights(less(mean), is_valid, whitening_of(ground))
        halves = is_valid & is_early, is_valid & ~is_early
        steps, totals = zip(
            *(means(map(np.diff, self.values), weights * half) for half in halves), strict=True
        )
        levels, counts = zip(*(means(self.values[..., :-1], half) for half in halves), strict=True)
        return Profile(
            np.stack(steps), np.stack(totals), np.stack(levels), np.stack(counts), ground
        )


def _replace_spikes(transects: Array, is_valid: Array) -> None:
    """Repair spikes in place. With many bands most pixels may have one: too many to leave out."""
    rows, columns = np.nonzero(is_valid)
    every = len(rows) // SPIKE_PIXELS + 1
    spikes = Spikes.fit(transects[rows[::every], :, columns[::every]].T[:, None])
    if spikes and spikes.are_common:
        for transect in transects[:, :, None]:
            found = spikes.find(transect)
            transect[found.where] = found.values


def _scatter(transects: Iterable[Array], weights: Array) -> Array:
    pairs = zip(transects, weights, strict=True)
    return sum((rows * weight @ rows.T).astype(float) for rows, weight in pairs) / weights.sum()


def _weights(transects: Iterable[Array], is_valid: Array, whitening: Array) -> Array:
    """Each step's weight under a multivariate t distribution, which makes a mean robust."""
    whitening = whitening.astype(np.float32)
    distances = np.array([np.square(whitening @ rows).mean(axis=0) for rows in transects])
    usual = max(np.median(distances[is_valid]), 1e-12)
    return (is_valid * 1.5 / (0.5 + distances / usual)).astype(np.float32)
