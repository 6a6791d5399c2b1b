"""The pixels that show a scene before and after denoising."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from typing import Any

import dask.array as da
import numpy as np

from rasterpca.analysis.noise_gauge import Measured
from rasterpca.core.canvas import Canvas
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

    The `bands` are a red, a green and a blue one, and the worst. `steps` are the scene and the crop
    of what was taken from that one, each shaped (stripes or spikes, y, x).
    """

    bands: list[int]
    scene: Array
    crop: Array
    corner: tuple[int, ...]
    steps: list[Array]


class Comparer:
    """A few bands before and after denoising: the whole scene, and a crop at full resolution.

    They ride on the next pass over the scene, which must compute the lazy `after` and `steps`.
    """

    def __init__(
        self,
        scene: FileScene,
        after: da.Array,
        steps: da.Array | None,
        model: Model,
        found: Measured | None,
    ) -> None:
        self._bands, window = compared_bands(model, found), scene.stack.window
        top, left = (
            max(start, min(at - CROP_SIDE // 2, stop - CROP_SIDE))
            for at, start, stop in zip(
                found.focus if found else (0, 0), window[:2], window[2:], strict=True
            )
        )
        self._crop = window.clipped(Window(top, left, top + CROP_SIDE, left + CROP_SIDE))
        self._canvases = [Canvas.of([one], [one], OVERVIEW_SIDE) for one in (window, self._crop)]
        self._totals = [self._ride(scene, bands, self._bands) for bands in (None, as_chunks(after))]
        if steps is not None:
            self._totals.append(self._ride(scene, as_chunks(steps), [0, 1]))

    def comparison(self) -> Comparison:
        before, after, *steps = (
            [
                canvas.painted(pieces)
                for canvas, pieces in zip(self._canvases, total.result(), strict=True)
            ]
            for total in self._totals
        )
        scene, crop = map(np.stack, zip(before, after, strict=True))
        return Comparison(self._bands, scene, crop, self._crop[:2], steps[0] if steps else [])

    def _ride(
        self, scene: FileScene, chunks: da.Array | None, bands: list[int]
    ) -> Total[list[Any]]:
        pick = partial(_some_bands, bands)
        both = together([canvas.spots[0].reduction(pick) for canvas in self._canvases])
        return scene.ride(Total(both, chunks))


def _some_bands(bands: list[int], values: Array, _: Array) -> Array:
    return values[bands]


def compared_bands(model: Model, found: Measured | None) -> list[int]:
    """Natural colour if the bands allow, and then the band with the worst faults or noise."""
    colours = colour_bands(model.statistics.variables)
    if found is None:
        return [*colours, 0]
    noise, faults, std = found.noise, found.faults, model.moments.std
    ranks = (
        np.where(noise.std, -noise.snr(std), -np.inf),
        faults.spike_counts,
        faults.dead_lines,
        faults.stripe_std / np.where(std > 0, std, 1),
    )
    return [*colours, int(np.lexsort(ranks)[-1])]
