"""What the values of a QA layer mean."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Code:
    """The pixels of a QA layer that hold one of `values` or have one of `bits` set."""

    values: tuple[float, ...] = ()
    bits: int = 0

    def __or__(self, other: Code) -> Code:
        return Code(self.values + other.values, self.bits | other.bits)


@dataclass(frozen=True)
class QualityKind:
    """A kind of QA layer: how it marks fill, and how it marks cloud and shadow."""

    name: str
    fill: Code
    cloud: Code
