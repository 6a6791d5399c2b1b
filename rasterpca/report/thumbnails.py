"""Small pictures of one scene and of layers that are made from it, gathered during a pass."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING

import dask.array as da

from rasterpca.core.canvas import Canvas
from rasterpca.core.strips import Array
from rasterpca.cube.pixels import FileScene
from rasterpca.engine.executor import Total
from rasterpca.report.html.pictures import picture, stretch_of

if TYPE_CHECKING:
    from PIL.Image import Image

SIDE = 900


class Thumbnail:
    """Some bands of the scene, or of other `Chunk` objects that its next pass computes."""

    def __init__(
        self, scene: FileScene, bands: Sequence[int] = (0,), chunks: da.Array | None = None
    ) -> None:
        self.window = scene.stack.window
        self._canvas = Canvas.of([self.window], [self.window], SIDE)
        reduction = self._canvas.spots[0].reduction(partial(_some_bands, list(bands)))
        self._total = scene.ride(Total(reduction, chunks))

    @cached_property
    def layers(self) -> Array:
        return self._canvas.painted(self._total.result())

    def image(self, layers: Array | None = None) -> Image:
        """It, or other values of the same bands, with each band stretched as the scene's is."""
        ranges = [stretch_of(layer) for layer in self.layers]
        return picture(self.layers if layers is None else layers, ranges, lift=True)


def _some_bands(bands: list[int], values: Array, _: Array) -> Array:
    return values[bands]
