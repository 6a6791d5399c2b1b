"""The sections on anomalies: the score, and a close look at the strongest."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
import xarray as xr

from rasterpca.core.canvas import crop_around
from rasterpca.core.strips import Array
from rasterpca.cube.pixels import FileScene
from rasterpca.engine.chunks import as_chunks
from rasterpca.engine.executor import compute_in_memory
from rasterpca.io.geo.window import Window
from rasterpca.io.geojson import Columns, records
from rasterpca.options import Resources
from rasterpca.report.html.charts import Axis, Chart
from rasterpca.report.html.figures import Spectrum
from rasterpca.report.html.layout import PANEL_SIDE, Panel, Row
from rasterpca.report.html.pictures import Ramp, stretch_of
from rasterpca.report.html.views import COVER_SIDE, colour_bands
from rasterpca.report.positions import position_table
from rasterpca.report.previews import Thumbnail
from rasterpca.report.section import Column, Figure, Section, Table, number
from rasterpca.report.sections.gaps import dropped_notes

if TYPE_CHECKING:
    from PIL.Image import Image

MOST_LISTED, MOST_SHOWN = 10, 6
CROP_SIDE, RING = 41, (4, 9)  # in pixels
MARK = (255, 200, 0)
MEANINGS = {
    "local": "The score is how far a pixel is from the most similar pixels around it.",
    "rx": "The score is RX: a pixel's squared Mahalanobis distance from the scene's mean.",
}


class AnomalyPictures:
    """The scene and the score, which ride on the next pass. Close-ups are read afterwards."""

    def __init__(self, scene: FileScene, score: xr.DataArray, resources: Resources) -> None:
        self._bands, self._resources = scene.bands, replace(resources, progress=None)
        self._colours, self._window = colour_bands(scene.bands.variables), scene.stack.window
        self._scene = Thumbnail(scene, self._colours)
        self._score = Thumbnail(scene, chunks=as_chunks(score.data))

    def cover(self, table: Columns) -> Panel:
        image = _marked(self._scene.image(), self._window, table, COVER_SIDE)
        return Panel.of(
            image, COVER_SIDE, "The strongest anomalies, by rank", "", self._scene.scale_bar
        )

    def score(self) -> Iterator[object]:
        limits = stretch_of(self._score.layers[0], percentiles=(2, 99.5))
        yield self._score.panel(Ramp.sequential(limits), "Score")

    def close_ups(self, table: Columns) -> Iterator[object]:
        yield (
            "Each spectrum is in orange. The blue one is its background: the median of the pixels "
            f"{RING[0]} to {RING[1]} pixels away."
        )
        spectrum = Spectrum.along(self._bands.variables)
        items: list[object] = []
        for index in range(min(len(table["rank"]), MOST_SHOWN)):
            one = {name: values[index : index + 1] for name, values in table.items()}
            row, column = int(one["row"][0]), int(one["column"][0])
            crop = Window(*crop_around((row, column), CROP_SIDE, self._window))
            lazy = self._bands.pixels[:, crop.top : crop.bottom, crop.left : crop.right]
            values = compute_in_memory(lazy, self._resources)
            image = _marked(self._scene.image(values[self._colours]), crop, one, PANEL_SIDE)
            title = f"{index + 1}. Score {number(one['score'][0])}"
            panel = Panel.of(image, PANEL_SIDE, title, f"Row {row}, column {column}")
            items += [panel, _spectra(spectrum, values, row - crop.top, column - crop.left)]
        yield Row(items)


def anomaly_sections(
    detector: str,
    scene: FileScene,
    table: Columns,
    coverage: Array,
    pictures: AnomalyPictures | None,
) -> list[Section]:
    """`table` lists the anomalies by rank. `coverage` holds the scene's counts by `coverage_of`."""
    strongest = {name: values[:MOST_LISTED] for name, values in table.items()}
    names, count = [one.name for one in scene.bands.variables], len(table["rank"])
    values = {
        "detector": detector,
        "bands": names,
        "n_anomalies": count,
        "strongest": list(records(strongest)),
    }
    columns = [
        Column("Rank", strongest["rank"], "d", "text"),
        Column("Score", strongest["score"]),
        *position_table(strongest),
    ]
    text = f"{MEANINGS[detector]} anomalies.geojson ranks the {count} strongest."
    headline = f"The strongest anomaly scores {number(table['score'][0])}."
    notes = dropped_notes(
        names, coverage[0], coverage[1:], "Leave such bands out with --exclude-bands."
    )
    summary = Section(
        f"Anomalies in {len(names)} bands",
        [text, Table(columns, is_ranked=True)],
        values,
        notes,
        headline,
    )
    if pictures is None:
        return [summary]
    return [
        summary,
        Section("The strongest, close up", [Figure(lambda: pictures.close_ups(table))]),
        Section("The score", [Figure(pictures.score)]),
    ]


def _spectra(spectrum: Spectrum, crop: Array, row: int, column: int) -> Chart:
    down, right = np.ogrid[: crop.shape[1], : crop.shape[2]]
    distance = np.hypot(down - row, right - column)
    valid = np.isfinite(crop).all(axis=0)
    ring = valid & (distance >= RING[0]) & (distance <= RING[1])
    own = crop[:, row, column]
    background = np.median(crop[:, ring if ring.any() else valid], axis=1)
    series = [spectrum.series(background), spectrum.series(own, "c1")]
    y = Axis.linear("Value", [*own, *background])
    return Chart("Spectrum and background", spectrum.axis, y, series, height=340)


def _marked(image: Image, window: Window, table: Columns, side: int) -> Image:
    """The picture of a window, about `side` long, with a numbered circle on the first anomalies."""
    from PIL import ImageDraw, ImageFont
    from PIL.Image import Resampling

    zoom = side / max(image.size)
    size = max(1, round(image.width * zoom)), max(1, round(image.height * zoom))
    image = image.resize(size, Resampling.NEAREST if zoom > 1 else Resampling.BOX)
    pen, font = ImageDraw.Draw(image), ImageFont.load_default(side // 26)
    radius = max(11, min(2.5 * size[0] / window.shape[1], 30))
    for rank, column, row in zip(
        *(table[key][:MOST_LISTED] for key in ("rank", "column", "row")), strict=True
    ):
        x = (column - window.left) * size[0] / window.shape[1]
        y = (row - window.top) * size[1] / window.shape[0]
        pen.ellipse((x - radius, y - radius, x + radius, y + radius), outline=MARK, width=3)
        away = radius + 16 if x < size[0] - 3 * radius - 16 else -radius - 16
        place = x + away, min(max(y, 16), size[1] - 16)
        pen.text(place, str(rank), MARK, font, "mm", stroke_width=1, stroke_fill="black")
    return image
