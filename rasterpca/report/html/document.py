"""Renders a report as one HTML file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from rasterpca.report.html.layout import Panel
from rasterpca.report.section import MOST_ROWS, Report, Section


def write_page(path: Path, report: Report, sections: Sequence[Section], cover: Panel) -> None:
    """The first section with a title heads the page, beside the `cover`."""
    templates = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals.update(MOST_ROWS=MOST_ROWS, kind=lambda block: type(block).__name__.lower())
    summary, *others = (section for section in sections if section.title)
    text = templates.get_template("report.html").render(
        report=report, summary=summary, sections=others, cover=cover
    )
    path.write_text(text, encoding="utf-8", errors="replace")
