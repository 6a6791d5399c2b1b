"""Renders a report as plain text."""

from __future__ import annotations

from collections.abc import Iterator

from rich.cells import cell_len

from rasterpca.report.section import Report, Table

GAP = "  "


def terminal_lines(report: Report, width: int) -> Iterator[str]:
    """Each block, with an empty line after it."""
    for block in report.printed:
        lines = block.split("\n") if isinstance(block, str) else _table_lines(block, width)
        yield from map(printable, lines)
        yield ""


def printable(text: str) -> str:
    """Control characters in a name must not reach the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _table_lines(table: Table, width: int) -> Iterator[str]:
    """Columns that do not fit are left out whole, so that no number is ever cut."""
    wanted = [column for column in table.columns if column.style in ("text", "number")]
    columns: list[list[str]] = []
    for column in wanted:
        cells = [printable(cell) for cell in (column.heading, *map(column.cell, table.shown_rows))]
        widest = max(map(cell_len, cells))
        width -= widest + len(GAP)
        if width < -len(GAP) and len(columns) > 1:
            break
        spaces = [" " * (widest - cell_len(cell)) for cell in cells]
        pairs = zip(*((cells, spaces) if column.style == "text" else (spaces, cells)), strict=True)
        columns.append([left + right for left, right in pairs])
    heading, *rows = (GAP.join(cells) for cells in zip(*columns, strict=True))
    yield from (line.rstrip() for line in (heading, "-" * cell_len(heading), *rows))
    counts = {"rows": len(table) - len(rows), "columns": len(wanted) - len(columns)}
    if left_out := [f"{count} of the {what}" for what, count in counts.items() if count]:
        yield f"Left out: {' and '.join(left_out)}. --json prints all."
