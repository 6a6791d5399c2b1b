"""Gives each raster of a job a QGIS style, from pixels that are sampled as they are written."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from math import ceil, sqrt
from os.path import lexists
from pathlib import Path, PurePosixPath

import numpy as np

from rasterpca.core.canvas import Pieces, Spots
from rasterpca.core.strips import Array
from rasterpca.core.summary import Summary
from rasterpca.core.wording import listed
from rasterpca.cube.pixels import FileScene
from rasterpca.cube.write import Output
from rasterpca.engine.chunks import as_chunks
from rasterpca.engine.executor import Total
from rasterpca.io.write.geotiff import File
from rasterpca.jobs.scenes import Stacks
from rasterpca.report.gis.styles import Distribution, is_our_style, styled_bands, write_style

OutputsOf = Callable[[FileScene], Sequence[Output]]

RASTERS = (".tif", ".vrt", ".zarr")
# A band's sample has no more pixels than `stretch_of` would use, and a raster's fits in 4 MB.
SAMPLE_PIXELS, SAMPLE_VALUES = 50_000, 500_000


class Styling:
    """The styles of the rasters among a job's `files`. All scenes get the same, to show no seams.

    `names` are the styles to write. One that a user has saved in `folder` is not among them.
    """

    def __init__(self, folder: Path, files: Sequence[str], stacks: Stacks, plots: bool) -> None:
        self._folder, self._stacks = folder, stacks
        self._possible = [_style_of(name) for name in files if name.endswith(RASTERS)]
        self._mosaics = [name for name in files if name.endswith(".vrt")]
        wanted, ours = self._possible if plots else [], self.earlier()
        kept = [name for name in wanted if lexists(folder / name) and name not in ours]
        self.names = [name for name in wanted if name not in kept]
        self.notes = [f"Kept your own {listed(kept)}. Delete it for a new style."] if kept else []
        self._samples: dict[str, list[Total[Pieces]]] = {}
        self._outputs: Sequence[Output] = ()

    def earlier(self) -> list[str]:
        """The styles that were written for the rasters that this job replaces."""
        return [name for name in self._possible if is_our_style(self._folder / name)]

    def sampling(self, outputs_of: OutputsOf) -> OutputsOf:
        """The same function, whose rasters are sampled in the pass that writes them."""

        def sampled(scene: FileScene) -> Sequence[Output]:
            self._outputs = outputs_of(scene)
            stale = self._samples.get(scene.name, [])  # if the pass is being made again
            scene.riders = [rider for rider in scene.riders if rider not in stale]
            self._samples[scene.name] = [scene.ride(self._sample(scene, o)) for o in self._outputs]
            return self._outputs

        return sampled if self.names else outputs_of

    def write(
        self, stage: Path, scenes: Sequence[Sequence[list[File]]], pooled: Sequence[list[Summary]]
    ) -> None:
        """`scenes` are each scene's files of each raster, and `pooled` each raster's summaries."""
        for number, output in enumerate(self._outputs):
            sampled = _sampled(output)
            pieces = [piece for one in self._samples.values() for *_, piece in one[number].result()]
            # Sorted, so that the chunks' shapes cannot show in the limits.
            samples = np.sort(np.hstack([piece.reshape(len(sampled), -1) for piece in pieces]))
            spreads = {
                band: Distribution(sample, pooled[number][band])
                for band, sample in zip(sampled, samples, strict=True)
            }
            files = [file for rasters in scenes for file in rasters[number]]
            if number == 0:  # a mosaic shows all bands of the first raster
                files += [File(stage / name, output.layout, slice(None)) for name in self._mosaics]
            for file in files:
                if (name := _style_of(file.path.relative_to(stage).as_posix())) in self.names:
                    bands = [(file.bands.start or 0) + band for band in styled_bands(file.layout)]
                    write_style(stage / name, file, [spreads[band] for band in bands])

    def _sample(self, scene: FileScene, output: Output) -> Total[Pieces]:
        bands, window = _sampled(output), scene.stack.window
        area = sum(stack.window.area for stack in self._stacks.values())
        step = ceil(sqrt(area / min(SAMPLE_PIXELS, SAMPLE_VALUES / len(bands))))
        spots = Spots(
            np.arange(window.top, window.bottom, step), np.arange(window.left, window.right, step)
        )
        chunks = as_chunks(output.pixels, output.fitted)
        return Total(spots.reduction(partial(_fitted_values, bands)), chunks)


def _style_of(raster: str) -> str:
    return str(PurePosixPath(raster).with_suffix(".qml"))


def _sampled(output: Output) -> list[int]:
    is_split = len(output.names) > 1
    return list(range(len(output.names))) if is_split else sorted({*styled_bands(output.layout)})


def _fitted_values(bands: list[int], values: Array, use: Array) -> Array:
    return np.where(use, values[bands], np.nan)
