"""What the values of a QA layer mean."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from rasterpca.core.strips import Array


@dataclass(frozen=True)
class Code:
    """How a QA layer marks some pixels.

    They hold one of `values`, or have one of `bits` set, or have all the bits of one of `fields`
    set. In a layer of several bands, all of `bands` must do so.
    """

    values: tuple[float, ...] = ()
    bits: int = 0
    fields: tuple[int, ...] = ()
    bands: tuple[int, ...] = (1,)

    def __or__(self, other: Code) -> Code:
        """The union of two codes of the same bands."""
        values, fields = self.values + other.values, self.fields + other.fields
        return Code(values, self.bits | other.bits, fields, self.bands)


@dataclass(frozen=True)
class Clues:
    """A QA layer's name, its nodata tag, and the other distinct values in a sample of it."""

    name: str
    fills: tuple[float, ...]
    values: Array

    @property
    def largest(self) -> float:
        return float(self.values.max(initial=0))


def is_not_binary(clues: Clues) -> bool:
    """A layer of only 0 and 1 is a plain mask that was made from a QA layer."""
    return clues.largest > 1


@dataclass(frozen=True)
class QualityKind:
    """A kind of QA layer: how it marks fill, and how it marks cloud and shadow.

    `pattern` matches its name, if that has other spellings. Several kinds can share a name, and
    the first that `fits` a layer is taken. A kind with no `cloud` applies only as --mask, and
    `keeps` is what a note calls the pixels that such a mask leaves.
    """

    name: str
    fill: Code
    cloud: Code | None
    pattern: str = ""
    fits: Callable[[Clues], bool] = lambda clues: True
    keeps: str = "clear pixels"

    @property
    def unusable(self) -> tuple[Code, ...]:
        """Fill and cloud, in as few codes as their bands allow."""
        if self.cloud and self.cloud.bands != self.fill.bands:
            return self.fill, self.cloud
        return (self.fill | self.cloud if self.cloud else self.fill,)
