"""Decides which candidates are fill."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from rasterpca.core.fill.evidence import COUNT, EDGE_SUM, EDGES, IN_RUNS, FillEvidence
from rasterpca.core.fill.values import Fill
from rasterpca.core.strips import Array

LEAST_PIXELS = 16  # in a patch of fill
LEAST_LEVELS = 32  # a band with fewer distinct values is a class layer
TAIL = 0.005  # of the pixels, on each side
ABRUPTNESS = 0.8  # how far the neighbours of fill lie towards the ordinary values, at least
LEAST_STEPS = 3  # between the data and fill, since rounding alone makes one
LEAST_BLOCKS = 4  # in an upsampled band, one odd pixel is a patch too
FAR = 1000  # interquartile ranges
HUGE = 1e30
FRINGE_SHARE = 0.25  # of the pixels along a collar's edge that are nearly black or white
LEAST_EDGES = 64  # pixels along a collar's edge
DARKEST_SCENE = 64  # DN. In a darker scene, a dark fringe cannot be told from the ground
MANY_BANDS = 0.1  # of all bands
PLATEAU_SHARE, LEAST_PLATEAU = 0.01, 32  # of the sampled pixels
LONE_SHARE = 0.95  # of the pixels with a value near that of a plateau
# No sensor gives these, so one pixel is enough.
NEVER_MEASURED = (-9999, -(2**15), -(2**31))


@dataclass(frozen=True)
class Ordinary:
    """The quantiles of a band outside its flat patches and its extremes, from least to most.

    `is_whole` says that all its values are whole numbers.
    `step` is the least difference between its values. If the band was upsampled, and is all
    patches, `block` is how many sampled pixels share a typical value.
    """

    is_whole: bool
    step: float
    block: float
    least: float
    low: float
    lower_quartile: float
    median: float
    upper_quartile: float
    high: float
    most: float

    @classmethod
    def of(cls, sample: Array, is_flat: Array, extremes: Array) -> Ordinary | None:
        """None if the band is not continuous."""
        inner = (sample > extremes[0]) & (sample < extremes[1])
        levels, which, counts = np.unique(sample[inner], return_inverse=True, return_counts=True)
        is_varied = np.bincount(which, is_flat[inner], len(levels)) <= 0.6 * counts
        if len(levels) < LEAST_LEVELS:
            return None
        step, block = float(np.diff(levels.astype(float)).min()), float(np.median(counts))
        if is_varied.sum() >= LEAST_LEVELS:
            levels, counts, block = levels[is_varied], counts[is_varied], 0
        shares = np.array([0, TAIL, 0.25, 0.5, 0.75, 1 - TAIL, 1])
        points = levels[np.searchsorted(counts.cumsum(), shares * counts.sum())].astype(float)
        return cls(bool((levels % 1 == 0).all()), step, block, *points.tolist())

    @property
    def spread(self) -> float:
        return self.upper_quartile - self.lower_quartile

    def facing(self, value: float) -> tuple[float, float, float]:
        """On a value's side: the quartile, the end of the tail, and the outermost value."""
        if value < self.median:
            return self.lower_quartile, self.low, self.least
        return self.upper_quartile, self.high, self.most

    def gap_and_tail(self, value: float) -> tuple[float, float]:
        """How far a value lies beyond the end of the tail on its side, and that tail's length."""
        quartile, end, _ = self.facing(value)
        return abs(value - self.median) - abs(end - self.median), abs(end - quartile)

    def exceeds_a_block(self, holds_value: Array) -> bool:
        return bool(holds_value.sum() >= LEAST_BLOCKS * self.block)

    def is_clear_of(self, value: float) -> bool:
        gap, tail = self.gap_and_tail(value)
        return gap > max(self.spread, tail, LEAST_STEPS * self.step)


class Extreme(NamedTuple):
    """A band's least or greatest value, and how it behaves.

    The functions of the same names define `is_patch`, `stands_apart` and `is_abrupt`.
    `is_below_data` is true of a common zero or negative value in a band of positive data.
    """

    band: int
    value: float
    is_patch: bool
    stands_apart: bool
    is_abrupt: bool
    is_below_data: bool


def find_fill(evidence: FillEvidence) -> Fill:
    """The outermost fill of each band. There may be more, to be seen once this is gone."""
    sample, is_flat = np.hstack(evidence.samples), np.hstack(evidence.flats)
    suspects, plateaus = _suspects(evidence, sample), _plateaus(sample, is_flat)
    ordinary = {
        band: Ordinary.of(sample[band], is_flat[band], evidence.extremes[:, band])
        for band in {band for _, band in suspects} | {band for band, _ in plateaus}
    }
    extremes = []
    for side, band in suspects:
        if usual := ordinary[band]:
            value = float(evidence.extremes[side, band])
            tally = evidence.tallies[:, side, band].copy()
            tally[IN_RUNS] *= usual.exceeds_a_block(sample[band] == value)
            extremes.append(
                Extreme(
                    band,
                    value,
                    is_patch=_is_patch(tally),
                    stands_apart=_stands_apart(value, tally, usual),
                    is_abrupt=_is_abrupt(value, tally, usual),
                    is_below_data=(band, value) in plateaus and value <= 0 < usual.least,
                )
            )
    is_joint = _are_zeros_fill(evidence.zeros, sample)
    values: list[tuple[float, ...]] = [()] * len(sample)
    for extreme in _fill_among(extremes, len(sample), is_joint):
        values[extreme.band] += (extreme.value,)
    # A few measurements may lie further out than the fill does.
    for band, value in plateaus:
        usual, is_inner = ordinary[band], value not in evidence.extremes[:, band]
        if usual and is_inner and _is_lone_plateau(value, sample[band], usual):
            values[band] += (value,)
    return Fill(tuple(values), (0.0,) if is_joint else (), _fringe(evidence.fringe, sample))


def _fill_among(extremes: list[Extreme], bands: int, zeros_are_fill: bool) -> Iterator[Extreme]:
    """Judge each extreme with the help of the other bands."""
    patches = Counter(one.value for one in extremes if one.is_patch)
    abrupt = Counter(one.value for one in extremes if one.is_abrupt)
    # What is fill in one band need not lie as far out in the others.
    known = {one.value for one in extremes if one.stands_apart}
    if zeros_are_fill or abrupt[0] >= MANY_BANDS * bands:
        known.add(0)
    for one in extremes:
        # A floor that the data run into, as dark water does, is abrupt in few of its bands.
        is_floor = abrupt[one.value] < patches[one.value] / 2
        is_likely = one.value in known or (one.is_below_data and not is_floor)
        if one.stands_apart or (one.is_abrupt and is_likely):
            yield one


def _suspects(evidence: FillEvidence, sample: Array) -> list[tuple[int, int]]:
    """The (side, band) of the extremes that are common, or whole numbers where no other is."""
    extremes = evidence.extremes
    with np.errstate(invalid="ignore"):
        has_fractions = (sample[:, :: max(1, sample.shape[1] // 50)] % 1 > 0).any(axis=1)
        is_odd = ((extremes % 1 == 0) & has_fractions) | np.isin(extremes, NEVER_MEASURED)
    is_suspect = (evidence.tallies[COUNT] >= LEAST_PIXELS) | is_odd | (abs(extremes) > HUGE)
    return [(side, band) for side, band in np.argwhere(is_suspect & np.isfinite(extremes)).tolist()]


def _plateaus(sample: Array, is_flat: Array) -> list[tuple[int, float]]:
    """The (band, value) of flat patches that cover a good part of the sample."""
    needed = np.maximum(LEAST_PLATEAU, PLATEAU_SHARE * np.isfinite(sample).sum(axis=1))
    found: list[tuple[int, float]] = []
    for band in np.flatnonzero(is_flat.sum(axis=1) >= needed).tolist():
        levels, counts = np.unique(sample[band, is_flat[band]], return_counts=True)
        found += [(band, float(level)) for level in levels[counts >= needed[band]]]
    return [(band, level) for band, level in found if np.isfinite(level)]


def _stands_apart(value: float, tally: Array, band: Ordinary) -> bool:
    """Whether a value lies well beyond the band's tail, with nothing that leads up to it."""
    if not band.is_clear_of(value):
        return False
    (_, end, outermost), (gap, tail) = band.facing(value), band.gap_and_tail(value)
    is_far = gap > FAR * (band.spread + tail)
    if value in NEVER_MEASURED or (is_far and not band.is_whole and value % 1 == 0):
        return True
    if tally[COUNT] < LEAST_PIXELS or not (_is_patch(tally) or _is_a_code(value)):
        return False
    is_alone = abs(outermost - value) > gap / 4 or (_is_patch(tally) and _is_a_code(value))
    return is_far or (is_alone and (_beside(tally, band) - value) / (end - value) > ABRUPTNESS)


def _is_lone_plateau(value: float, sample: Array, band: Ordinary) -> bool:
    """Whether a flat value has next to no others near it. Calm water has a few levels."""
    distance = abs(sample.astype(float) - value)
    is_held, is_near = distance == 0, distance < band.gap_and_tail(value)[0] / 4
    is_lone = is_held.sum() > LONE_SHARE * is_near.sum()
    return bool(band.is_clear_of(value) and is_lone and band.exceeds_a_block(is_held))


def _is_abrupt(value: float, tally: Array, band: Ordinary) -> bool:
    """Whether a value's patches have typical neighbours, and the data stay clear of it."""
    reach = band.median - value
    clearance = band.facing(value)[1] - value
    is_clear = clearance / reach > 1 / 4 and abs(clearance) > LEAST_STEPS * band.step
    return _is_patch(tally) and is_clear and (_beside(tally, band) - value) / reach > 1 / 2


def _is_patch(tally: Array) -> bool:
    """Whether a value has enough pixels, of which most have an equal neighbour."""
    return bool(tally[COUNT] >= LEAST_PIXELS and tally[IN_RUNS] > tally[COUNT] / 2)


def _beside(tally: Array, band: Ordinary) -> float:
    """The mean of a value's neighbours. A patch that fills its chunks has none."""
    return float(tally[EDGE_SUM] / tally[EDGES]) if tally[EDGES] else band.median


def _is_a_code(value: float) -> bool:
    """All nines, or next to the end of an integer type: fill even in scattered pixels."""
    ends = 2.0 ** np.array([15, 16, 31, 32])
    return bool(
        re.fullmatch(r"9{2,}\.9*0?", repr(abs(value))) or (abs(abs(value) - ends) <= 1).any()
    )


def _are_zeros_fill(tally: Array, sample: Array) -> bool:
    """Whether pixels that are 0 in all bands are fill. A scene fades into true black."""
    if not _is_patch(tally) or len(sample) < 2:
        return False
    others = sample[:, np.isfinite(sample).all(axis=0) & (sample != 0).any(axis=0)]
    if len(np.unique(others)) < LEAST_LEVELS or are_zeros_measured(others):
        return False
    usual = np.median(abs(others.astype(float)).mean(axis=0))
    return bool(not tally[EDGES] or tally[EDGE_SUM] / tally[EDGES] > usual / 2)


def are_zeros_measured(pixels: Array) -> bool:
    """Whether 0 is an ordinary value of these (band, pixel) values, as in rainfall."""
    sizes = abs(pixels[pixels != 0].astype(float))
    if not sizes.size or sizes.size > 0.9 * pixels.size:
        return False
    low, median = np.quantile(sizes, [0.05, 0.5])
    return bool(low < median / 3)


def _fringe(counts: Array, sample: Array) -> tuple[float, float] | None:
    """The brightness range of the nearly black or white pixels that JPEG leaves by a collar."""
    edges, dark, light = counts
    if edges < LEAST_EDGES:
        return None
    brightness = sample.mean(axis=0, dtype=float)
    usual = float(np.median(brightness[brightness > 0])) if (brightness > 0).any() else 0
    if dark > FRINGE_SHARE * edges and usual >= DARKEST_SCENE:
        return 0, usual / 2
    if light > FRINGE_SHARE * edges and usual <= 255 - DARKEST_SCENE:
        return (255 + usual) / 2, 255
    return None
