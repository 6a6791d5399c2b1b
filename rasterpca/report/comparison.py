"""The pixels that show a scene before and after denoising."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial

import dask.array as da
import numpy as np

from rasterpca.core.canvas import Canvas
from rasterpca.core.denoise.noise import Noise
from rasterpca.core.model import Model
from rasterpca.core.reduction import together
from rasterpca.core.strips import Array
from rasterpca.cube.pixels import FileScene
from rasterpca.engine.chunks import as_chunks
from rasterpca.engine.executor import Total
from rasterpca.io.geo.window import Window
from rasterpca.report.html.views import (
    colour_bands,
)

OVERVIEW_SIDE, CROP_SIDE = 480, 200


@dataclass(frozen=True)
class Comparison:
    """`scene` and `crop` are shaped (before or after, band, y, x). `corner` is the crop's.

    The `bands` are a red, a green and a blue one, and the noisiest.
    """

    bands: list[int]
    scene: Array
    crop: Array
    corner: tuple[int, ...]


class Comparer:
    """A few bands before and after denoising: the whole scene, and a crop at full resolution.

    They ride on the next pass over the scene, which must compute the lazy bands `after`.
    """

    def __init__(
        self, scene: FileScene, after: da.Array, model: Model, noise: Noise | None
    ) -> None:
        self._bands, window = compared_bands(model, noise), scene.stack.window
        top, left = (
            max(start, min(at - CROP_SIDE // 2, stop - CROP_SIDE))
            for at, start, stop in zip(
                noise.focus if noise else (0, 0), window[:2], window[2:], strict=True
            )
        )
        self._crop = window.clipped(Window(top, left, top + CROP_SIDE, left + CROP_SIDE))
        self._canvases = [Canvas.of([one], [one], OVERVIEW_SIDE) for one in (window, self._crop)]
        pick = partial(_some_bands, self._bands)
        both = together([canvas.spots[0].reduction(pick) for canvas in self._canvases])
        self._totals = scene.ride(Total(both)), scene.ride(Total(both, as_chunks(after)))

    def comparison(self) -> Comparison:
        before, after = (total.result() for total in self._totals)
        scene, crop = (
            np.stack([canvas.painted(pieces) for pieces in pair])
            for canvas, *pair in zip(self._canvases, before, after, strict=True)
        )
        return Comparison(self._bands, scene, crop, self._crop[:2])


def _some_bands(bands: list[int], values: Array, _: Array) -> Array:
    return values[bands]


def compared_bands(model: Model, noise: Noise | None) -> list[int]:
    """Natural colour if the bands allow, and then the band with the most noise."""
    snr = np.where(noise.std, noise.snr(model.moments.std), np.inf) if noise else [0]
    return [*colour_bands(model.statistics.variables), int(np.argmin(snr))]
