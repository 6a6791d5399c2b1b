"""A result as HTML, for notebooks. Every name and note in it is escaped."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

from PIL import Image

from rasterpca.report.html.layout import Panel
from rasterpca.report.section import Report, Table

PICTURE_SIDE = 480


def result_html(title: str, report: Report, cover: Panel | None, files: Sequence[Path]) -> str:
    """The picture, beside what a terminal would print, and then the notes."""
    cover = cover or _first_picture(files)
    figure = cover and (
        f'<figure style="margin:0"><img src="{cover.image}" alt="{escape(cover.title)}" '
        f'style="max-width:100%;width:{PICTURE_SIDE * min(1, cover.aspect):.0f}px">'
        f"<figcaption>{escape(cover.title)}</figcaption></figure>"
    )
    blocks = (
        f'<p style="white-space:pre-line">{escape(one)}</p>'
        if isinstance(one, str)
        else "".join(_table(one))
        for one in report.printed
    )
    notes = "".join(f"<li>{escape(note)}</li>" for note in report["notes"])
    return (
        f'<div><p><b>{escape(title)}</b></p><div style="display:flex;flex-wrap:wrap;gap:1.5em">'
        f'{figure or ""}<div style="flex:1 1 24em">{"".join(blocks)}</div></div>'
        f"<ul>{notes}</ul></div>"
    )


def _first_picture(files: Sequence[Path]) -> Panel | None:
    for path in files:
        if path.suffix == ".png" and path.is_file():
            with Image.open(path) as image:
                return Panel.of(image.convert("RGBA"), 2 * PICTURE_SIDE, path.name)
    return None


def _table(table: Table) -> Iterator[str]:
    columns = [column for column in table.columns if column.style != "bar"]
    yield "<table><thead><tr>"
    yield from (f"<th>{escape(column.heading)}</th>" for column in columns)
    yield "</tr></thead><tbody>"
    for row in table.shown_rows:
        yield "<tr>" + "".join(f"<td>{escape(one.cell(row))}</td>" for one in columns) + "</tr>"
    yield "</tbody></table>"
    if hidden := len(table) - len(table.shown_rows):
        yield f"<p>{hidden} of the rows are left out.</p>"
