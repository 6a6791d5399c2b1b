"""The pixels that show a scene before and after denoising."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import dask.array as da
import numpy as np

from rasterpca.analysis.noise_gauge import Measured
from rasterpca.core.canvas import Canvas, crop_around, picking
from rasterpca.core.model import Model
from rasterpca.core.reduction import together
from rasterpca.core.strips import Array
from rasterpca.cube.pixels import FileScene
from rasterpca.engine.chunks import as_chunks
from rasterpca.engine.executor import Total
from rasterpca.io.geo.window import Window
from rasterpca.report.html.views import colour_bands

OVERVIEW_SIDE, CROP_SIDE = 480, 200


@dataclass(frozen=True)
class Comparison:
    """Small images of the whole `scene` and of a `crop`, shaped (before or after, band, y, x).

    The `bands` are a red, a green and a blue one, and then the one that needed most cleaning.
    `steps` show what was removed from that one, in the scene and in the crop, each shaped (stripes
    or spikes, y, x). `corner` is the crop's first row and column.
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
        self._crop = Window(*crop_around(found.focus if found else (0, 0), CROP_SIDE, window))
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
        both = together([canvas.spots[0].reduction(picking(bands)) for canvas in self._canvases])
        return scene.ride(Total(both, chunks))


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
