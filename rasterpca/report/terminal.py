"""The report as tables for a terminal."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, zip_longest
from pathlib import Path, PurePath

import numpy as np
from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, RenderableType
from rich.filesize import decimal
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from rasterpca.core.model import component_names
from rasterpca.core.strips import Array
from rasterpca.core.wording import listed
from rasterpca.report.values import Report, decibels

MOST_ROWS = 24
GAP = "  "


def result_tables(report: Report, folder: Path) -> Iterator[RenderableType]:
    if "report.json" in report["files"]:
        yield from _analysis(report)
        yield Text()
    if "n_objects" in report:
        yield from _objects(report)
    yield Text(printable(f"Wrote {listed(report['files'], most=8)} in {folder}"))


def _analysis(report: Report) -> Iterator[RenderableType]:
    bands, kept = report["bands"], report["n_components"]
    matrix = "correlation matrix" if report["standardize"] else "covariance matrix"
    is_mnf = report["method"] == "mnf"
    title = f"{len(bands)} bands, {report['n_pixels']:,} pixels"
    yield Text(f"{title}, {'in units of noise' if is_mnf else matrix}\n")
    yield _signal(report) if is_mnf else _variance(report)
    share = report["explained_variance_ratio"][:kept].sum()
    whole = "signal" if is_mnf else "variance"
    yield Text(f"\nKept {kept} of {len(bands)} components: {share:.2%} of the {whole}.\n")
    yield _noise(report) if "noise_std" in report else _loadings(report)
    if "reconstruction_rmse" in report and "noise_std" not in report:
        yield Text()
        yield _errors(report)
    if "fill_error" in report:
        yield Text()
        yield _gaps(report)


def _objects(report: Report) -> Iterator[RenderableType]:
    count, largest = report["n_objects"], report["largest"]
    shown = f"; the {len(largest)} largest are" if count > len(largest) else ""
    yield Text(f"{count:,} object{'s' * (count != 1)}, with sizes in {report['unit']}{shown}\n")
    specs = {
        "id": "d",
        "x": ".8g",
        "y": ".8g",
        "area": ",.0f" if largest and largest[-1]["area"] > 99 else ".3g",
        "major_axis": ",.7g",
        "minor_axis": ",.7g",
    }
    specs |= {"elongation": ".2f", "azimuth": ".1f"}
    if largest:
        rows = ([format(one[key], spec) for key, spec in specs.items()] for one in largest)
        yield Table(list(specs), list(rows), text_columns=0)
        yield Text()


def inventory_tables(inventory: Report) -> Iterator[RenderableType]:
    rows = [
        (
            band["name"],
            PurePath(band["source"]).name,
            band["dtype"],
            ", ".join([*(f"{fill:.6g}" for fill in band["fill"]), *["mask"] * band["masked"]]),
            band["unit"] or "",
            f"{band['scale']:.6g}",
            f"{band['offset']:.6g}",
            f"{band['wavelength']:.6g}" if band["wavelength"] else "",
        )
        for band in inventory["details"]
    ]
    yield Table(("Band", "File", "Type", "Fill", "Unit", "Scale", "Offset", "nm"), _ends(rows), 5)
    yield Text("\n" + printable(f"Grid: {inventory['grid']}"))
    yield Text(f"Output: about {decimal(inventory['output_bytes'])}, uncompressed")
    for note in inventory["notes"]:
        yield Text(printable(f"Note: {note}"))
    yield Text("\n--bands accepts:")
    for (names,) in _ends([(names,) for names in inventory["band_choices"]]):
        yield Text(printable(f"  {names}"))


@dataclass(frozen=True)
class Table:
    """Plain text in columns. Those that do not fit are left out whole, so no number is ever cut."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: int = 1
    is_selection: bool = False

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[Segment]:
        lines = [list(map(printable, line)) for line in (self.headings, *self.rows)]
        columns = list(zip_longest(*lines, fillvalue=""))
        widths = [max(map(cell_len, column)) for column in columns]
        ends = accumulate(width + len(GAP) for width in widths)
        count = max(2, sum(end - len(GAP) <= options.max_width for end in ends))
        padded = [
            [_padded(cell, width, number < self.text_columns) for cell in column]
            for number, (column, width) in enumerate(zip(columns[:count], widths, strict=False))
        ]
        heading, *rows = (GAP.join(cells).rstrip() for cells in zip(*padded, strict=True))
        yield Segment(heading, Style(bold=True))
        rule = "-" if options.ascii_only else "─"
        yield Segment("\n".join(["", rule * cell_len(heading), *rows, ""]))
        left_out = ["some rows"] if self.is_selection else []
        if count < len(columns):
            left_out.append(f"{len(columns) - count} of the columns")
        if left_out:
            yield Segment(f"Left out: {' and '.join(left_out)}. --json prints all.\n")


def _padded(cell: str, width: int, is_text: bool) -> str:
    padding = " " * (width - cell_len(cell))
    return cell + padding if is_text else padding + cell


def printable(text: str) -> str:
    """Control characters in a name must not reach the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def _variance(report: Report) -> Table:
    values, shares = report["eigenvalues"], report["explained_variance_ratio"]
    columns = component_names(len(values)), values, shares, np.cumsum(shares)
    rows = [
        (name, f"{value:.7g}", f"{share:.2%}", f"{total:.2%}")
        for name, value, share, total in zip(*columns, strict=True)
    ]
    return Table(("Component", "Eigenvalue", "Variance", "Cumulative"), _ends(rows))


def _signal(report: Report) -> Table:
    ratios, shares = report["component_snr"], report["explained_variance_ratio"]
    columns = component_names(len(ratios)), report["eigenvalues"], ratios, shares, np.cumsum(shares)
    rows = [
        (name, f"{value:.7g}", f"{ratio:,.2f}", f"{share:.2%}", f"{total:.2%}")
        for name, value, ratio, share, total in zip(*columns, strict=True)
    ]
    headings = "Component", "Eigenvalue", "Signal/noise", "Signal", "Cumulative"
    return Table(headings, _ends(rows))


def _ends(rows: Sequence[Sequence[str]]) -> Sequence[Sequence[str]]:
    """The first rows and the last one, if there are too many to read."""
    if len(rows) <= MOST_ROWS:
        return rows
    shown = MOST_ROWS // 2
    return [*rows[:shown], [f"({len(rows) - shown - 1} more)"], rows[-1]]


def _loadings(report: Report) -> Table:
    count = len(report["bands"])
    # MNF's are per unit of noise, and so of any size.
    spec = "z.3g" if report["method"] == "mnf" else "z.4f"
    return _by_band(report, "Loadings", component_names(count), report["eigenvectors"], spec)


def _errors(report: Report) -> Table:
    columns = [report["reconstruction_rmse"], report["std"]]
    return _by_band(report, "Rebuilt band", ["RMS error", "Band's deviation"], columns, ".4g")


def _noise(report: Report) -> Table:
    columns = {"Deviation": report["std"], "Removed": report["removed_rms"]}
    if None not in report["noise_std"]:
        columns |= {"Noise": report["noise_std"], "Signal/noise, dB": decibels(report["snr"])}
    return _by_band(report, "Band", list(columns), list(columns.values()), ".4g")


def _gaps(report: Report) -> Table:
    columns = [100 * report["missing_share"], np.array(report["fill_error"], float), report["std"]]
    return _by_band(
        report, "Gaps", ["Missing, %", "Fill error", "Band's deviation"], columns, ".4g"
    )


def _by_band(
    report: Report, title: str, headings: list[str], columns: Sequence[Array], spec: str
) -> Table:
    """A row for each band, or for evenly spaced bands when there are many."""
    bands = report["bands"]
    step = -(-len(bands) // MOST_ROWS)
    rows = (
        (bands[band], *(format(column[band], spec) for column in columns[: len(headings)]))
        for band in range(0, len(bands), step)
    )
    return Table((title, *headings), list(rows), is_selection=step > 1)
