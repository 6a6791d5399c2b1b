"""Whether a raster is a mask, a label image or a grey image, and so which pixels are objects."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.options.objects import Segmentation

PAIRS_PER_CHUNK = 100_000
GOLDEN = 0.6180339887498949


@dataclass(frozen=True)
class Rule:
    """The test of whether a pixel belongs to an object, and `words` that describe it.

    Objects are the pixels above (or `below`) the `threshold`. With no threshold, each non-zero
    label is an object.
    """

    threshold: float | None
    below: bool
    words: str
    is_grey: bool = False

    def chosen(self, values: Array) -> Array:
        if self.threshold is None:
            return np.abs(values) > 0
        # A threshold of 0.3 must mean the same in float32.
        threshold = np.array(self.threshold).astype(np.promote_types(values.dtype, np.float32))
        return values <= threshold if self.below else values > threshold


@dataclass(frozen=True)
class PixelTraits:
    """The evidence for whether a raster is a mask, a label image or a grey image.

    `levels` are its minimum, its maximum and, if there is one, a value between them. `votes` are
    four counts: non-zero values whose pixels mostly have equal neighbours; other non-zero values;
    pairs of neighbours that differ; and pairs that differ by 1.
    """

    levels: tuple[float, ...]
    has_background: bool
    has_fractions: bool
    votes: Array

    @classmethod
    def reduction(cls) -> Reduction[PixelTraits]:
        return Reduction(cls._of, cls._merge)

    @classmethod
    def _of(cls, chunk: Chunk) -> PixelTraits:
        values = chunk.own_values[0]
        # Runs of equal pixels count once, which in a mask leaves little.
        flat = values.ravel()
        distinct = flat[np.append(True, flat[1:] != flat[:-1])]
        valid = distinct[np.isfinite(distinct)]
        # The sampled rows are unevenly spaced, or they could miss every border of regular fields.
        rows = np.flatnonzero(
            np.arange(len(values) - 1) * GOLDEN % 1 < PAIRS_PER_CHUNK / values.size
        )
        first = np.concatenate([values[rows, :-1]] * 2, axis=None).astype(float)
        second = np.concatenate([values[rows, 1:], values[rows + 1, :-1]], axis=None)
        both = (np.abs(first) > 0) & (np.abs(second) > 0) & np.isfinite(first * second)
        first, steps = first[both], np.abs(first[both] - second[both])
        owners = np.unique(first, return_inverse=True)[1]
        is_solid = np.bincount(owners, steps == 0) >= np.bincount(owners) / 2
        return cls(
            _levels(valid),
            valid.size < distinct.size or not valid.all(),
            valid.dtype.kind == "f" and bool((valid != np.rint(valid)).any()),
            np.array([one.sum() for one in (is_solid, ~is_solid, steps > 0, steps == 1)]),
        )

    def _merge(self, other: PixelTraits) -> PixelTraits:
        return PixelTraits(
            _levels(np.array([*self.levels, *other.levels])),
            self.has_background or other.has_background,
            self.has_fractions or other.has_fractions,
            self.votes + other.votes,
        )

    @property
    def shows_labels(self) -> bool:
        """Whether the values are whole numbers in solid patches, and not terraces of a slope."""
        solid, speckled, unlike, by_one = self.votes
        low, high = self.levels[0], self.levels[-1]
        is_mask = len({*self.levels} | {0} if self.has_background else self.levels) < 3
        if is_mask or self.has_fractions or low < 0 or speckled > solid / 4:
            return False
        is_slope = high > low + 8 and by_one > 0.9 * unlike > 0
        return not is_slope and (self.has_background or low == 1)


def rule_for(traits: PixelTraits, sample: Array, options: Segmentation) -> Rule:
    """Choose the rule that finds objects. `sample` holds evenly spaced pixels."""
    threshold, below, levels = options.threshold, options.below, traits.levels
    side = "at or below" if below else "above"
    if not levels:
        return Rule(0, below, "No pixel is valid. Check --nodata.")
    if isinstance(threshold, float):
        return Rule(threshold, below, f"Objects are the pixels {side} {threshold:.7g}.")
    if threshold == "labels" and traits.has_fractions:
        raise InputError("Labels are whole numbers, and these have fractions. Give a --threshold.")
    if threshold == "labels" or (threshold is None and not below and traits.shows_labels):
        words = "Read as labels: each value but 0 is one object, even if it is in pieces."
        return Rule(None, False, f"{words} If that is wrong, give --threshold or --nodata.")
    if levels == (0,) and not below:
        return Rule(0, below, "Every valid pixel is 0. --below takes those; or check --nodata.")
    if len(levels) < 3:
        low = levels[0] if len(levels) == 2 else 0.0
        return Rule(low, below, f"Read as a mask: objects are the pixels {side} {low:.7g}.")
    found = otsu(np.concatenate([sample[np.isfinite(sample)], np.array(levels)]))
    words = f"Read as grey: objects are the pixels {side} {found:.7g}, by Otsu's method."
    if levels[0] == 0 and (sample == 0).mean() > 0.02:
        words += " If 0 is fill, add --nodata 0."
    return Rule(found, below, words, is_grey=True)


def otsu(values: Array) -> float:
    """Otsu's threshold: midway between the two classes with the most variance between them."""
    levels, counts = np.unique(values, return_counts=True)
    lower = counts.cumsum()[:-1]
    sums = (counts * (levels - values.mean(dtype=float))).cumsum()[:-1]
    split = (sums**2 / (lower * (values.size - lower))).argmax()
    return float(levels[split : split + 2].mean())


def _levels(values: Array) -> tuple[float, ...]:
    if not values.size:
        return ()
    low, high = values.min(), values.max()
    inside = (values > low) & (values < high)
    return tuple(sorted({float(low), float(high), float(values[inside.argmax()])}))
