"""Renders a report as one HTML file."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from rasterpca.report.html.layout import Panel
from rasterpca.report.section import MOST_ROWS, Report, Section, number
from rasterpca.report.templating import render

GENERATOR = b'<meta name="generator" content="rasterpca">'


def write_page(path: Path, report: Report, sections: Sequence[Section], cover: Panel) -> None:
    """The first section with a title heads the page, beside the `cover`."""
    summary, *others = (section for section in sections if section.title)
    text = render(
        __package__,
        "report.html",
        report=report,
        summary=summary,
        sections=others,
        cover=cover,
        MOST_ROWS=MOST_ROWS,
        number=number,
        kind=lambda block: type(block).__name__.lower(),
    )
    path.write_text(text, encoding="utf-8", errors="replace")


def is_our_page(path: Path) -> bool:
    if path.is_file() and not path.is_symlink():
        with suppress(OSError), path.open("rb") as file:
            return GENERATOR in file.read(200)
    return False
