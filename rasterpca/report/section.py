"""A report is a list of sections. Each is built once, for the terminal, JSON and HTML alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from rasterpca.core.strips import Array

MOST_ROWS = 24


@dataclass(frozen=True)
class Column:
    """Text, or numbers in the format `spec`. A "bar" draws shares, and is only on the page."""

    heading: str
    values: Sequence[Any] | Array
    spec: str = ""
    style: Literal["text", "number", "bar", "words"] = "number"

    def cell(self, row: int) -> str:
        value = self.values[row]
        if value is None or value != value:
            return ""
        return value if isinstance(value, str) else format(value, self.spec or _spec_for(value))


@dataclass(frozen=True)
class Table:
    """Columns of one length. Rows from `first_grey` on are de-emphasised on the page.

    A long table is cut to evenly spaced rows or, if it `is_ranked`, to the first rows and the last.
    One that `is_whole` is never cut. `only` limits it to the terminal or to the page.
    """

    columns: Sequence[Column]
    is_ranked: bool = False
    is_whole: bool = False
    first_grey: int | None = None
    only: Literal["terminal", "page"] | None = None

    def __len__(self) -> int:
        return len(self.columns[0].values)

    @property
    def shown_rows(self) -> Sequence[int]:
        if self.is_whole:
            return range(len(self))
        if self.is_ranked and len(self) > MOST_ROWS:
            return [*range(MOST_ROWS // 2), len(self) - 1]
        return range(0, len(self), max(1, -(-len(self) // MOST_ROWS)))


@dataclass(frozen=True)
class Figure:
    """A part of the page, drawn only if one is written: paragraphs and `html.layout` blocks."""

    draw: Callable[[], Iterable[object]]


@dataclass(frozen=True)
class Section:
    """One topic of a report.

    `values` go in report.json, and `notes` to standard error and the report's list of notes.
    `blocks` are printed and put on the page, where a `headline` joins the opening paragraph.
    """

    title: str = ""
    blocks: Sequence[str | Table | Figure] = ()
    values: dict[str, Any] = field(default_factory=dict)
    notes: Sequence[str] = ()
    headline: str = ""


class Report(dict[str, Any]):
    """The values of report.json, by key. `printed` is what a terminal shows of the same."""

    printed: list[str | Table]

    @classmethod
    def of(cls, sections: Sequence[Section]) -> Report:
        report = cls(item for section in sections for item in section.values.items())
        report["notes"] = [note for section in sections for note in section.notes]
        report.printed = [
            block
            for section in sections
            for block in section.blocks
            if isinstance(block, str) or (isinstance(block, Table) and block.only != "page")
        ]
        return report


def number(value: float) -> str:
    """Four significant digits, but no exponent for numbers up to ten billion."""
    return format(value, _spec_for(value))


def percent(share: float) -> str:
    return f"{100 * share:.{1 if 0.01 <= share < 0.99 else 2}f} %" if share > 5e-5 else "< 0.01 %"


def _spec_for(value: float) -> str:
    return "z,.0f" if 1e4 <= abs(value) < 1e10 else "z,.4g"
