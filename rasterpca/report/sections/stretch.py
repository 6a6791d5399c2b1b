"""The page of a decorrelation stretch: its three colours, before and after."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.model import Model
from rasterpca.core.strips import Array
from rasterpca.cube.pixels import FileScene
from rasterpca.report.html import figures
from rasterpca.report.html.labels import short_names
from rasterpca.report.html.layout import Panel, Row
from rasterpca.report.html.pictures import picture, stretch_of
from rasterpca.report.html.scale_bar import ScaleBar
from rasterpca.report.html.views import COVER_SIDE
from rasterpca.report.previews import Overview
from rasterpca.report.section import Column, Figure, Section, Table

COLOURS = 3


class StretchPage:
    """Its pictures ride on the next pass over the scene."""

    def __init__(self, scenes: Sequence[FileScene], model: Model, stretch: AffineMap) -> None:
        self._model = model
        self._overview = Overview(scenes, partial(_before_and_after, stretch), COVER_SIDE)

    def contents(self) -> tuple[list[Section], Panel]:
        """The page's sections, and its cover."""
        model, layers, grid = self._model, self._overview.painted(), self._overview.grid
        before, after, fitted = layers[:COLOURS], layers[COLOURS:-1], layers[-1] == 1
        red, green, blue = short_names(model.statistics.variables)[:COLOURS]
        scale_bar = ScaleBar.of(grid) if grid else None
        plain = picture(before, [stretch_of(layer, fitted) for layer in before])
        caption = "Each band from its 2nd to its 98th percentile."
        unstretched = Panel.of(plain, COVER_SIDE, "Before", caption, scale_bar)
        title = f"{red}, {green} and {blue}, stretched, as red, green and blue"
        hatching = "" if np.isfinite(after).all() else "Hatching is nodata."
        stretched = picture(after, [(0, 255)] * COLOURS)
        cover = Panel.of(stretched, COVER_SIDE, title, hatching, scale_bar)

        columns = [
            Column("Band", list(map(str, model.statistics.variables)), style="text"),
            Column("Unit", [one.unit for one in model.statistics.variables], style="text"),
            Column("Mean", model.moments.mean),
            Column("Standard deviation", model.moments.std),
        ]
        summary = Section(
            f"Decorrelation stretch of {len(model.names)} bands",
            [f"{len(model.names)} bands, {model.moments.count:,} pixels."],
            headline="The stretch takes away what the bands have in common, so that small "
            "differences between them show as strong colours.",
        )
        comparison = Figure(lambda: [Row([unstretched, figures.correlation_map(model)])])
        return [summary, Section("The input", [comparison, Table(columns, only="page")])], cover


def _before_and_after(stretch: AffineMap, values: Array, use: Array) -> Array:
    return np.concatenate([values[:COLOURS], stretch.apply(values, "float32")[:COLOURS], use[None]])
