"""The error of filled values, measured by hiding observed ones in blocks, as clouds do."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from rasterpca.core.gaps.filler import Filler
from rasterpca.core.gaps.fitting import fit_to_sample
from rasterpca.core.gaps.spreading import blurred, groups_of
from rasterpca.core.gaps.statistics import GapStatistics
from rasterpca.core.reduction import Chunk
from rasterpca.core.strips import Array

USUAL_BLOCK = 8  # pixels a side, where there is no real gap to go by
FOLDS = 4  # one value in this many is hidden
MOST_ROUNDS = 4
LEAST_ERRORS = 20  # at one depth inside a gap, for their mean to count
UNRELATED = 0.8  # above this ratio of probabilities, two bands' gaps count as independent
SUPPORTS = (0.001, 0.03, 0.15, 0.35, 0.6)  # the share of a value's surroundings that is observed


def fill_error(filler: Filler, gaps: GapStatistics, is_own_fit: bool) -> Array:
    """Each band's root mean square error, or NaN if it cannot be tested.

    If the filler `is_own_fit` to these pixels, it is fitted again without the hidden values.
    """
    windows = gaps.windows.values
    seen, groups = np.isfinite(windows), groups_of(gaps.together, gaps.pixels)
    # A group is hidden as one, unless nothing would be left. Each round hides only a few of them,
    # so that a pixel has about as many bands to go by as in a real gap.
    units = np.unique(groups if np.ptp(groups) else np.arange(len(seen)), return_inverse=True)[1]
    rounds = min(units.max() + 1, MOST_ROUNDS)
    turns, folds = units % rounds, (units + units // rounds) % FOLDS
    real_gaps = ~seen & seen.any(axis=0)
    sides = _block_sides(real_gaps, units, gaps.pixels, bool(filler.spreading))
    blocks = {side: _blocks(seen.shape[1:], side) for side in set(sides.tolist())}
    tested = seen & [blocks[side][0] == fold for side, fold in zip(sides, folds, strict=True)]
    left = (seen & ~tested).sum(axis=(1, 2, 3))
    tested[left < np.maximum(2, seen.sum(axis=(1, 2, 3)) / 10)] = False
    if is_own_fit:
        filler = _without(tested, filler, gaps)
    errors, keep_chances = np.full(len(seen), np.nan), _keep_chances(gaps)
    for turn in range(rounds):
        hidden = tested & (turns == turn)[:, None, None, None]
        for side, fold in np.unique([sides[turns == turn], folds[turns == turn]], axis=1).T:
            is_hidden = (turns == turn) & (sides == side) & (folds == fold)
            places, chances = blocks[side]
            keep = keep_chances[is_hidden].mean(axis=0)
            keep[is_hidden | (keep > UNRELATED)] = 1
            hidden |= (places == fold) & (chances >= keep[:, None, None, None])
        filled = filler.fill_images(Chunk.alone(np.where(hidden, np.nan, windows), None))
        for band in np.flatnonzero(turns == turn):
            counted = tested[band] & np.isfinite(filled[band])
            errors[band] = _as_in_real_gaps(
                np.subtract(filled[band][counted], windows[band][counted], dtype=float),
                _support(seen[band] & ~hidden[band])[counted],
                _support(seen[band])[real_gaps[band]],
            )
    return errors


def _block_sides(real_gaps: Array, units: Array, pixels: int, uses_neighbours: bool) -> Array:
    """The side of each band's blocks: the mean length of all bands' gaps along rows and columns.

    A filler that `uses_neighbours` does worse deep inside a gap. The side is then doubled for as
    long as the gaps of the band's own unit are longer still, and enough such blocks fit in.
    """
    ends = sum(np.count_nonzero(np.diff(real_gaps, axis=axis)) for axis in (-1, -2))
    length = 4 * np.count_nonzero(real_gaps) / ends if ends else USUAL_BLOCK
    most = min(real_gaps.shape[-1] / 2, np.sqrt(pixels) / FOLDS)
    usual = round(max(1, min(length, most)))
    if not uses_neighbours:
        return np.full(len(units), usual)
    own = np.array([_gap_length(real_gaps[units == unit]) for unit in range(units.max() + 1)])
    doublings = np.log2(np.maximum(own / usual, 1)).astype(int)
    return np.minimum(usual * 2**doublings, max(usual, round(most)))[units]


def _gap_length(gaps: Array) -> float:
    """The length of the gap that the average missing value lies in, across its narrower way."""
    lengths = []
    for turned in (gaps, gaps.mT):
        ends = np.flatnonzero(np.diff(turned, prepend=False, append=False))
        runs = ends[1::2] - ends[::2]
        lengths.append(np.square(runs).sum() / max(runs.sum(), 1))
    return min(lengths)


def _blocks(shape: tuple[int, ...], side: int) -> tuple[Array, Array]:
    """For each pixel of the windows: the fold of its block, and a random number for that block.

    The blocks in the first rows are single pixels, which stand for small gaps.
    """
    rng = np.random.default_rng(0)
    window, row, column = np.indices(shape)
    places = (window + 2 * (row // side) + column // side) % FOLDS
    specks = places[:, : side // 4]
    specks[...] = rng.integers(FOLDS, size=specks.shape)
    return places, rng.random(shape)[window, row // side, column // side]


def _without(hidden: Array, filler: Filler, gaps: GapStatistics) -> Filler:
    """A filler of the same kind that has not seen the `hidden` values of the windows."""
    fit = fit_to_sample(gaps.windows.blanked_in(gaps.sample, hidden), bool(filler.factors))
    if filler.spreading:
        others = np.where(hidden, np.nan, gaps.windows.values)
        fit = replace(fit, spreading=fit.filler.spreading_in(others, filler.spreading.groups))
    return fit.filler


def _keep_chances(gaps: GapStatistics) -> Array:
    """[i, j] is the chance that an observed band j stays observed when a cloud hides band i."""
    seen = gaps.together.diagonal()
    given_seen = gaps.together / seen.clip(1)[:, None]
    given_missing = (seen - gaps.together) / (gaps.pixels - seen).clip(1)[:, None]
    return np.where((seen < gaps.pixels)[:, None], given_missing / given_seen.clip(1e-9), 1)


def _support(seen: Array) -> Array:
    """How much of each pixel's surroundings is observed, as an index into `SUPPORTS`."""
    shares = seen.astype(np.float32)
    for _ in range(6):
        shares = blurred(shares)
    return np.digitize(shares, SUPPORTS)


def _as_in_real_gaps(errors: Array, supports: Array, real_supports: Array) -> float:
    """The root mean square, with as many errors from deep inside a gap as the real gaps have."""
    if not errors.size:
        return np.nan
    counts = np.bincount(supports)
    met = np.flatnonzero(counts >= min(LEAST_ERRORS, counts.max()))
    squares = np.bincount(supports, errors**2)[met] / counts[met]
    return np.sqrt(
        np.interp(real_supports if real_supports.size else supports, met, squares).mean()
    )
