"""The sections on change: how much, where, and how it was told from no change."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import hypot
from typing import Any

import numpy as np

from rasterpca.analysis.change.detection import Change
from rasterpca.analysis.change.patches import Patches
from rasterpca.analysis.change.polygons import HECTARE
from rasterpca.core.wording import listed
from rasterpca.cube.pixels import FileScene
from rasterpca.engine.chunks import as_chunks
from rasterpca.io.geojson import Columns, records
from rasterpca.report.html.charts import Axis, Chart, Series
from rasterpca.report.html.labels import short_names
from rasterpca.report.html.layout import Panel, Row
from rasterpca.report.html.pictures import Ramp, as_image
from rasterpca.report.html.views import COVER_SIDE, colour_bands
from rasterpca.report.positions import position_table
from rasterpca.report.previews import Thumbnail
from rasterpca.report.section import Column, Figure, Section, Table, number, percent

MOST_LISTED = 10
RED = (230, 30, 40)
DATE_SIDE, HISTOGRAM_BINS = 600, 120
SHOWN_THRESHOLDS = 3  # the picture and the histogram of the magnitude end at this many thresholds
WEAK_CORRELATION = 0.5
NOTED_SHIFT = 1.15  # pixels


class ChangePictures:
    """Both dates and the results, which ride on the next pass over `before`."""

    def __init__(self, before: FileScene, after: FileScene, found: Change) -> None:
        self._threshold, self._dates = found.detector.threshold, []
        for date, chunks in ((before, None), (after, found.after)):
            variables = date.bands.variables
            bands = colour_bands(variables)
            names = ", ".join(dict.fromkeys(short_names(variables)[band] for band in bands))
            self._dates.append((Thumbnail(before, bands, chunks), names))
        self._magnitude = Thumbnail(before, chunks=as_chunks(found.magnitude.data))
        self._changed = Thumbnail(before, chunks=as_chunks(found.changed.data))

    def cover(self) -> Panel:
        changed, pixels = self._changed.layers[0], np.array(self._dates[1][0].image())
        pixels[..., :3] = 70 + 0.7 * pixels[..., :3].mean(axis=-1, keepdims=True)
        pixels[changed == 1, :3] = RED
        pixels[np.isnan(changed), 3] = 0
        caption = "Hatching is where a date has no data." if np.isnan(changed).any() else ""
        return Panel.of(
            as_image(pixels),
            COVER_SIDE,
            "Change in red, on the later date",
            caption,
            self._changed.scale_bar,
        )

    def dates(self) -> Iterator[object]:
        pairs = zip(("Before", "After"), self._dates, strict=True)
        yield Row(
            [
                Panel.of(one.image(), DATE_SIDE, title, names, one.scale_bar)
                for title, (one, names) in pairs
            ]
        )

    def magnitudes(self) -> Iterator[object]:
        top, layers = SHOWN_THRESHOLDS * self._threshold, self._magnitude.layers
        values = layers[np.isfinite(layers)]
        counts, edges = np.histogram(values, HISTOGRAM_BINS, (0, top))
        middles, shares = (edges[1:] + edges[:-1]) / 2, 100 * counts / max(values.size, 1)
        y = Axis.logarithmic("% of the pixels", np.append(shares.clip(max=90), 0.02))
        is_changed = middles > self._threshold
        series = [
            Series(middles[~is_changed], shares[~is_changed]),
            Series(middles[is_changed], shares[is_changed], "c1"),
            Series(
                np.full(2, self._threshold), 10.0 ** np.array([y.low, y.high]), "c5", "threshold"
            ),
        ]
        yield Row(
            [
                self._magnitude.panel(Ramp.sequential((0, top)), "Magnitude"),
                Chart("Histogram", Axis.linear("Magnitude", [0, top]), y, series, height=300),
            ]
        )


def change_sections(
    found: Change,
    patches: Patches,
    table: Columns,
    dates: Sequence[FileScene],
    pictures: ChangePictures | None,
) -> list[Section]:
    names = [[variable.name for variable in date.bands.variables] for date in dates]
    correlations = found.detector.pairs.correlations
    explanation = (
        "The magnitude is about 1 on unchanged ground. Above the threshold of "
        f"{found.detector.threshold:g}, it counts as change; --threshold sets another."
    )
    pairs = [
        Column("Canonical pair", [f"MAD{n + 1}" for n in range(len(correlations))], style="text"),
        Column("Correlation where nothing changed", correlations, ".3f"),
    ]
    summary, largest = _summary(found, patches), _largest(found, patches, table)
    return [
        replace(summary, blocks=[*summary.blocks, *largest.blocks]),
        Section(
            "The two dates",
            [Figure(pictures.dates)] if pictures else [],
            {"bands_before": names[0], "bands_after": names[1]},
        ),
        replace(largest, blocks=[]),
        Section(
            "Magnitude and threshold",
            [
                explanation,
                *([Figure(pictures.magnitudes)] if pictures else []),
                Table(pairs, is_ranked=True),
            ],
            found.facts,
            list(_match_notes(found, names)),
        ),
    ]


def _summary(found: Change, patches: Patches) -> Section:
    tally, ground = patches.tally, found.ground
    hectares = tally.area / HECTARE if ground.is_on_earth else None
    amount = f"{tally.changed:,} pixels" if hectares is None else f"{number(hectares)} hectares"
    share = tally.changed / max(tally.valid, 1)
    headline = f"{amount} changed: {percent(share)} of the ground that both dates show."
    values = {
        "n_pixels": tally.valid,
        "changed_pixels": tally.changed,
        "changed_share": share,
        "changed_area": tally.area,
        "changed_hectares": hectares,
        "unit": ground.unit,
        "n_patches": tally.patches,
        "n_polygons": len(patches.areas),
    }
    headline = headline if tally.changed else "Nothing changed on the ground that both dates show."
    area = "" if hectares is None else f", which is {amount}"
    lines = [f"Of {tally.valid:,} pixels, {tally.changed:,} changed{area}."]
    if shift := found.detector.measured_shift:
        lines.append(f"The dates are {hypot(*shift):.2f} pixels out of register.")
    return Section("Change between two dates", [" ".join(lines)], values, headline=headline)


def _largest(found: Change, patches: Patches, table: Columns) -> Section:
    largest = {name: values[:MOST_LISTED] for name, values in table.items()}
    values: dict[str, Any] = {"largest": list(records(largest))}
    count, outlined, notes = patches.tally.patches, len(patches.areas), []
    if count != outlined:
        share = percent(patches.areas.sum() / patches.tally.area)
        notes.append(
            f"changes.geojson has reached its limit: its {outlined:,} polygons hold {share} of the "
            "changed area. The change raster has it all."
        )
    if not outlined:
        return Section(values=values, notes=notes)
    size = "hectares" if found.ground.is_on_earth else "pixels"
    columns = [
        Column("Patch", largest["id"], "d", "text"),
        Column(size.capitalize(), largest[size], ",.2f" if size == "hectares" else ",d"),
        *position_table(largest),
    ]
    text = f"The largest of {count:,} patches:" if count != 1 else "It is one patch:"
    return Section("", [text, Table(columns, is_ranked=True)], values, notes)


def _match_notes(found: Change, names: list[list[str]]) -> Iterator[str]:
    shift = found.detector.measured_shift
    if shift is None:
        yield (
            f"The dates' edges match at no shift of up to {found.reach} pixels. If they are "
            "further out of register, every edge shows as change: co-register them first."
        )
    elif max(map(abs, shift)) > NOTED_SHIFT:
        yield (
            f"The dates are out of register: the later one lies {shift[0]:.1f} pixels down and "
            f"{shift[1]:.1f} right. It was moved back, by the same amount everywhere."
        )
    if (best := found.detector.pairs.correlations[0]) < WEAK_CORRELATION:
        yield (
            f"The dates have little in common: their best correlation is {best:.2f}, between "
            f"{listed(names[0])} and {listed(names[1])}. Do they show the same place?"
        )
