"""Finds stripes in transects of a raster. docs/denoising.md describes the method.

A stripe shows as a step between neighbouring pixels that is the same all along a line. Ground
differs from one half of the line to the other, and shows in all bands together.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from rasterpca.core.denoise.profile import LEAST_LINES, SIGNIFICANT, Profile, whitening_of
from rasterpca.core.denoise.stripes import DEAD_REACH, Lines, Stripes
from rasterpca.core.denoise.transects import Transects
from rasterpca.core.strips import Array

LEAST_TRANSECTS = 8
MOST_COMPARED, MOST_PAIRS = 48, 96  # transects, and pairs of them, in the search for a slope
TRANSECTS_PER_PHASE, MOST_PHASES = 12, 16
REWEIGHTINGS = 2

Spot = tuple[int, slice]  # the phase and the lines that a transect crosses


def find_stripes(transects: Transects, values: Array, height: int) -> Stripes | None:
    """The stripes that cross the `transects` at 45 degrees or more, in `height` rows."""
    if len(transects.places) < LEAST_TRANSECTS or transects.length < LEAST_LINES:
        return None
    straight = Lines(transects.is_transposed, height)
    dead = _dead_lines(values)
    if (steps := _Steps.of(values, dead)) is None:
        return None
    slope = steps.likeliest_slope(transects.places, height)
    phases = min(1 + len(transects.places) // TRANSECTS_PER_PHASE, MOST_PHASES)
    tried = [replace(straight, slope=slope, phases=phases)] if slope and not dead.any() else []
    for lines in [*tried, straight]:
        bands, offsets = steps.profile(lines, transects.places).offsets()
        if bands.size or (lines is straight and dead.any()):
            weights = steps.whitening.T @ steps.whitening / np.outer(steps.unit, steps.unit)
            offsets *= steps.unit[bands, None, None]
            return Stripes(lines, bands, offsets.astype(values.dtype), dead, weights)
    return None


def _dead_lines(values: Array) -> Array:
    """Where a band has one value all along a line, with varied lines close by on both sides."""
    is_repeat = values[:, 1:] == values[:, :-1]
    is_valid = np.isfinite(values)
    pairs, repeats = (is_valid[:, 1:] & is_valid[:, :-1]).sum(axis=1), is_repeat.sum(axis=1)
    is_stuck = (pairs >= LEAST_TRANSECTS - 1) & (repeats >= 0.95 * pairs)
    is_varied = repeats < pairs / 2
    # Counts of stuck lines, so that a run of them can be told by a difference.
    run = np.pad(is_stuck.cumsum(axis=1), [(0, 0), (1, 0)])
    is_varied = np.pad(is_varied, [(0, 0), (1, 1)], constant_values=True)
    dead, length = np.zeros_like(is_stuck), is_stuck.shape[1]
    for width in range(1, DEAD_REACH + 1):
        starts = run[:, width:] - run[:, :-width] == width
        starts &= is_varied[:, : length - width + 1] & is_varied[:, width + 1 :]
        for shift in range(width):
            dead[:, shift : length - width + 1 + shift] |= starts
    return dead


@dataclass(frozen=True, eq=False)
class _Steps:
    """The differences between neighbours on each transect, (transect, band, position), in `unit`s.

    `weights` (transect, position) are low on busy ground, and 0 at gaps. `whitening` gives the
    steps unit covariance.
    """

    values: Array
    weights: Array
    unit: Array
    whitening: Array

    @classmethod
    def of(cls, values: Array, dead: Array) -> _Steps | None:
        """Overwrites `values`."""
        unit = np.ones(len(values))
        for band, rows in enumerate(values):
            if dead[band].any():  # so that the lines on either side are compared
                live = np.maximum.accumulate(np.where(dead[band], -1, np.arange(rows.shape[1])))
                rows[:] = rows[:, np.where(live < 0, dead[band].argmin(), live)]
            with np.errstate(over="ignore", invalid="ignore"):
                rows[:, :-1] = np.diff(rows)
                some = np.abs(rows[:, : -1 : rows.size // 4000 + 1])
                if (some := some[some > 0]).size:
                    unit[band] = np.quantile(some, 0.75)
                rows /= unit[band]
        steps = values[..., :-1].swapaxes(0, 1)
        is_valid = np.array([(np.abs(rows) < 1e4).all(axis=0) for rows in steps])
        if is_valid.sum() < max(LEAST_TRANSECTS * LEAST_LINES, 2 * len(values)):
            return None
        for rows, valid in zip(steps, is_valid, strict=True):
            rows[:, ~valid] = 0
        whitening = whitening_of(_scatter(steps, is_valid))
        return cls(steps, _weights(steps, is_valid, whitening), unit, whitening)

    def likeliest_slope(self, places: Array, height: int) -> float:
        """The slope at which far-apart transects are most alike. 0 unless another is clearly so."""
        length = self.values.shape[2]
        size, rng = 2 ** int(np.ceil(np.log2(2 * length))), np.random.default_rng(0)
        chosen = np.flatnonzero(self.weights.any(axis=1))
        chosen = chosen[:: -(-len(chosen) // MOST_COMPARED)]
        spectra = np.stack([np.fft.rfft(self._surprise(row), size) for row in chosen.tolist()])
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

    def _surprise(self, row: int) -> Array:
        """What the other bands do not predict of each band's steps, in standard deviations."""
        weights = self.whitening.T @ self.whitening
        weights /= np.sqrt(weights.diagonal())[:, None]
        return (
            (weights.astype("f4") @ self.values[row] * self.weights[row]).clip(-3, 3).astype("f4")
        )

    def profile(self, lines: Lines, places: Array) -> Profile:
        """The mean step on each half of each line, by iteratively reweighted least squares."""
        length = self.values.shape[2]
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
        for _ in range(REWEIGHTINGS):
            mean, _ = self._means(spots, weights, pixels.shape)
            ground = _scatter(self._less(mean, spots), weights)
            weights = _weights(self._less(mean, spots), is_valid, whitening_of(ground))
        halves = [
            self._means(spots, weights * half, pixels.shape) for half in (is_early, ~is_early)
        ]
        means, totals = map(np.stack, zip(*halves, strict=True))
        return Profile(means, totals, ground)

    def _means(
        self, spots: list[Spot], weights: Array, shape: tuple[int, ...]
    ) -> tuple[Array, Array]:
        """Each line's weighted mean (band, phase, line), and the sum of its weights."""
        sums, totals = np.zeros((len(self.unit), *shape), np.float32), np.zeros(shape, np.float32)
        for row in np.flatnonzero(weights.any(axis=1)):
            sums[:, *spots[row]] += self.values[row] * weights[row]
            totals[spots[row]] += weights[row]
        return sums / totals.clip(1e-30), totals

    def _less(self, mean: Array, spots: list[Spot]) -> Iterator[Array]:
        return (rows - mean[:, *spot] for rows, spot in zip(self.values, spots, strict=True))


def _scatter(transects: Iterable[Array], weights: Array) -> Array:
    pairs = zip(transects, weights, strict=True)
    return sum((rows * weight @ rows.T).astype(float) for rows, weight in pairs) / weights.sum()


def _weights(transects: Iterable[Array], is_valid: Array, whitening: Array) -> Array:
    """Those of a multivariate t distribution, which makes a mean robust."""
    whitening = whitening.astype(np.float32)
    distances = np.array([np.square(whitening @ rows).mean(axis=0) for rows in transects])
    usual = max(np.median(distances[is_valid]), 1e-12)
    return (is_valid * 1.5 / (0.5 + distances / usual)).astype(np.float32)
