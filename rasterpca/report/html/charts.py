"""The geometry of the report's charts, which a template draws as SVG.

A plotting library would take longer to load than a small job takes to run.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import ceil, floor, log10

import numpy as np

from rasterpca.core.strips import Array

MOST_DOTS = 40
GAP = 4  # times the usual step along x, as where absorption bands were left out
SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


@dataclass(frozen=True)
class Axis:
    """`ticks` are by value. On a logarithmic axis, `low` and `high` are powers of ten."""

    label: str
    low: float
    high: float
    ticks: dict[float, str]
    is_logarithmic: bool = False

    @classmethod
    def linear(
        cls, label: str, values: Sequence[float] | Array, least_step: float = 0, most_ticks: int = 6
    ) -> Axis:
        low, high = float(min(values)), float(max(values))
        span = high - low or abs(high) or 1
        low, high = low - span / 25, high + span / 25
        rough = max((high - low) / most_ticks, least_step)
        steps = np.multiply([1, 2, 5, 10], 10.0 ** floor(log10(rough)))
        step = steps[np.argmax(steps >= rough)]
        marks = np.arange(ceil(low / step), floor(high / step) + 1) * step
        return cls(label, low, high, {mark: f"{mark:z,.9g}" for mark in marks.tolist()})

    @classmethod
    def logarithmic(cls, label: str, values: Array) -> Axis:
        """Values of 0 lie on its floor."""
        powers = np.log10(values[values > 0]) if (values > 0).any() else np.zeros(1)
        low, high = floor(powers.min() - 0.01), ceil(powers.max() + 0.01)
        marks = range(high, low - 1, -ceil((high - low) / 7))
        names = (
            f"{10.0**n:,g}" if abs(n) < 4 else f"10{str(n).translate(SUPERSCRIPTS)}" for n in marks
        )
        return cls(label, low, high, dict(zip((10.0**n for n in marks), names, strict=True)), True)

    @classmethod
    def of_days(cls, days: Array) -> Axis:
        """`days` count from 1970."""
        axis, ends = cls.linear("Date", days), np.array([days.min(), days.max()], "datetime64[D]")
        for unit in ("Y", "M", "D"):
            first, last = ends.astype(f"datetime64[{unit}]")
            marks = np.arange(first, last + np.timedelta64(1, unit), np.timedelta64(1, unit))
            marks = marks[marks >= ends[0]]
            if len(marks) >= 3:
                break
        marks = marks[:: ceil(len(marks) / 4)]
        ticks = {mark.astype("datetime64[D]").astype(float): str(mark) for mark in marks}
        return cls(axis.label, axis.low, axis.high, ticks)

    def share(self, values: Array | float) -> Array:
        """How far along it the values lie, from 0 to 1."""
        if self.is_logarithmic:
            values = np.log10(np.maximum(values, 10.0**self.low))
        return np.subtract(values, self.low) / (self.high - self.low)


@dataclass(frozen=True)
class Series:
    """`style` is a class of the style sheet. A label is written at the series' end."""

    x: Array
    y: Array
    style: str = "c0"
    label: str = ""

    @property
    def is_limit(self) -> bool:
        """Whether it is a line to compare with, and not data."""
        return "limit" in self.style.split()


@dataclass(frozen=True)
class Chart:
    """`width` and `height` are those of the plotting area. An `image` lies behind the series."""

    title: str
    x: Axis
    y: Axis
    series: list[Series] = field(default_factory=list)
    width: int = 370
    height: int = 210
    image: str = ""
    caption: str = ""

    def across(self, values: Array | float) -> Array:
        return np.round(self.x.share(values) * self.width, 1)

    def down(self, values: Array | float) -> Array:
        return np.round((1 - self.y.share(values)) * self.height, 1)

    def points(self, series: Series) -> list[tuple[float, float]]:
        return list(zip(self.across(series.x).tolist(), self.down(series.y).tolist(), strict=True))

    def dots(self, series: Series) -> list[tuple[float, float]]:
        is_few = sum(len(one.x) for one in self.series if not one.is_limit) <= MOST_DOTS
        return self.points(series) if is_few and not self.image and not series.is_limit else []

    def path(self, series: Series) -> str:
        steps = np.abs(np.diff(series.x))
        is_joined = [False, *(steps <= GAP * np.median(steps) if steps.size else [])]
        pairs = zip(is_joined, self.points(series), strict=False)
        return "".join(f"{'L' if joined else 'M'}{x} {y}" for joined, (x, y) in pairs)
