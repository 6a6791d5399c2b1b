"""The pixels that a report shows, gathered during a job's last pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from math import ceil, sqrt
from typing import TYPE_CHECKING

import dask.array as da
import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.canvas import Box, Canvas, picking
from rasterpca.core.gaps.filler import Filler
from rasterpca.core.model import Model
from rasterpca.core.strips import Array
from rasterpca.cube.pixels import FileScene
from rasterpca.engine.executor import Total
from rasterpca.io.geo.grid import Grid
from rasterpca.io.read.source import Stack
from rasterpca.io.write.mosaic import boxes_in_mosaic, can_mosaic
from rasterpca.report.html.layout import Panel
from rasterpca.report.html.pictures import Ramp, picture, stretch_of
from rasterpca.report.html.scale_bar import ScaleBar
from rasterpca.report.html.views import (
    COVER_SIDE,
    MOST_PANELS,
    Views,
    shown_bands,
    shown_components,
    telling_pair,
)

if TYPE_CHECKING:
    from PIL.Image import Image

Shown = tuple[list[int], Callable[[Array], Array]]  # some bands, and how to get some components

CANVAS_BYTES = 24_000_000
LONGEST_SIDE = 1024
GUTTER = 1.04  # between scenes that are not drawn as a mosaic


class Overview:
    """Evenly spaced pixels of some scenes, which ride on the next pass over them.

    `layers(values, use)` makes its layers from their bands. It is at most `side` pixels long, and
    covers `grid`, which is None if the scenes lie side by side. Given `chunks`, which that pass
    must compute, it shows those in place of the one scene's bands.
    """

    def __init__(
        self,
        scenes: Sequence[FileScene],
        layers: Callable[[Array, Array], Array],
        side: float,
        chunks: da.Array | None = None,
    ) -> None:
        stacks = [scene.stack for scene in scenes]
        self.grid, places = _places(stacks)
        self._canvas = Canvas.of([stack.window for stack in stacks], places, side)
        self._totals = [
            scene.ride(Total(spots.reduction(layers), chunks))
            for scene, spots in zip(scenes, self._canvas.spots, strict=True)
        ]

    def painted(self) -> Array:
        """The (layer, y, x) image. It can be taken once, as its pieces are then let go."""
        pieces = [piece for total in self._totals for piece in total.result()]
        self._totals = []
        return self._canvas.painted(pieces)


class Thumbnail:
    """A small image of some bands of a scene, or of `chunks` that its next pass computes."""

    def __init__(
        self, scene: FileScene, bands: Sequence[int] = (0,), chunks: da.Array | None = None
    ) -> None:
        self._overview = Overview([scene], picking(bands), COVER_SIDE, chunks)
        self.scale_bar = ScaleBar.of(scene.stack.grid.cut(scene.stack.window))

    @cached_property
    def layers(self) -> Array:
        return self._overview.painted()

    def image(self, layers: Array | None = None) -> Image:
        """A picture of the thumbnail or of other `layers`, such as a crop, with its stretch."""
        ranges = [stretch_of(layer) for layer in self.layers]
        return picture(self.layers if layers is None else layers, ranges, lift=True)

    def panel(self, ramp: Ramp, title: str) -> Panel:
        """A picture of the first band, in the colours of a `ramp`."""
        return Panel.of(ramp.picture(self.layers[0]), COVER_SIDE, title, "", self.scale_bar, ramp)


class Previews:
    """The bands and components that a model's page shows, gathered in the next pass.

    If there are many bands and the `model` is known, only the layers that will be shown are kept,
    which leaves memory for larger pictures.
    """

    def __init__(self, scenes: Sequence[FileScene], model: Model | None) -> None:
        first = scenes[0].stack
        layers = len(first.bands)
        self._model = model if layers > 2 * MOST_PANELS else None
        layers = 2 * MOST_PANELS + 2 if self._model else layers
        pixels = CANVAS_BYTES / (layers + 1) / np.dtype(first.dtype).itemsize
        pick = partial(_layers, _shown(self._model) if self._model else None)
        self._overview = Overview(scenes, pick, min(LONGEST_SIDE, sqrt(pixels)))

    def views(self, model: Model) -> Views:
        layers, grid = self._overview.painted(), self._overview.grid
        bands, scores = _shown(model)
        fitted = layers[-1] == 1
        if self._model:
            images = dict(zip(bands, layers, strict=False))
            return Views(images, layers[len(bands) : -1], fitted, grid)
        images = {band: layers[band] for band in bands}
        return Views(images, scores(layers[:-1]), fitted, grid)


def _shown(model: Model) -> Shown:
    bands = sorted({*shown_bands(len(model.names)), *telling_pair(model)})
    filler = model.filler if model.analysis.fill_gaps else None
    return bands, partial(
        _scores, model.scores_of(shown_components(model)), filler, model.score_dtype
    )


def _scores(projection: AffineMap, filler: Filler | None, dtype: str, values: Array) -> Array:
    return projection.apply(filler.fill(values) if filler else values, dtype)


def _layers(shown: Shown | None, values: Array, use: Array) -> Array:
    parts = [values[shown[0]], shown[1](values)] if shown else [values]
    return np.concatenate([*parts, use[None]])


def _places(stacks: Sequence[Stack]) -> tuple[Grid | None, Sequence[Box]]:
    """The grid that the pictures cover, and each scene's place in them.

    Neighbouring scenes are drawn as their mosaic. Others are laid out side by side, on no grid.
    """
    grids = [stack.grid.cut(stack.window) for stack in stacks]
    if len(grids) == 1:
        return grids[0], [grids[0].window]
    if can_mosaic(grids):
        whole, boxes = boxes_in_mosaic(grids)
        covered = sum((bottom - top) * (right - left) for top, left, bottom, right in boxes)
        if 0.25 < covered / whole.window.area < 1.6:
            return whole, boxes
    height, width = np.max([grid.shape for grid in grids], axis=0) * GUTTER
    cells = (divmod(number, ceil(sqrt(len(grids)))) for number in range(len(grids)))
    corners = ((row * height, column * width) for row, column in cells)
    return None, [
        (top, left, top + grid.height, left + grid.width)
        for (top, left), grid in zip(corners, grids, strict=True)
    ]
