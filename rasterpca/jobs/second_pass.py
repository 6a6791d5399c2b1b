"""Writes a job's rasters, scene by scene, and gathers on the way what its report needs."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from rasterpca.analysis.fitting import too_few_pixels
from rasterpca.core.strips import Array
from rasterpca.cube.bands import Bands
from rasterpca.cube.open import cube_of
from rasterpca.cube.write import Output, Summaries, finish, merge_summaries, write_outputs
from rasterpca.engine.chunks import ArrayReduction
from rasterpca.errors import InputError
from rasterpca.io.read.reader import Reader
from rasterpca.io.write.geotiff import File, retag_statistics
from rasterpca.io.write.mosaic import write_mosaic
from rasterpca.jobs.findings import Findings
from rasterpca.jobs.rasters import Rasters
from rasterpca.jobs.result import DENOISED
from rasterpca.options import Options
from rasterpca.report.html.views import Comparison
from rasterpca.report.previews import Comparer, Previews

Paths = Mapping[str, Sequence[Path]]  # the files of each raster

MODEL_MATRICES = 4  # held while writing. They count where there are thousands of bands


class SecondPass:
    """Once it has run, `removed` is the root mean square of what a denoiser took from each band."""

    def __init__(self, findings: Findings, options: Options, previews: Previews | None) -> None:
        self._findings, self._previews = findings, previews
        self._writing, self._resources = options.writing, options.resources
        self.removed: Array | None = None
        self.comparison: Comparison | None = None

    def write(self, readers: Sequence[Reader], paths: Sequence[Paths], mosaic: Path | None) -> None:
        """The `mosaic` is of each scene's first raster."""
        scenes, found = [], []
        for number, (reader, own) in enumerate(zip(readers, paths, strict=True)):
            outputs, summaries = self._write_scene(number, reader, own)
            scenes.append(list(outputs.values()))
            found.append(summaries)
        # One stretch for all scenes, so that their mosaic shows no seams.
        pooled = list(map(Output.completed, outputs, reduce(merge_summaries, found)))
        if pooled[0][0].minimum > pooled[0][0].maximum:
            raise too_few_pixels(Bands.of(cube_of(reader)), self._resources)
        if np.isinf(
            [
                (one.minimum, one.maximum)
                for bands in pooled
                for one in bands
                if one.minimum <= one.maximum
            ]
        ).any():
            raise InputError("Some results are too large for float32. Add --dtype float64.")
        files = [
            (file, bands)
            for rasters in scenes
            for some, bands in zip(rasters, pooled, strict=True)
            for file in some
        ]
        for file, bands in files if len(scenes) > 1 else ():
            retag_statistics(file, bands)
        finish([file for file, _ in files], self._writing, self._resources)
        if mosaic:
            write_mosaic(mosaic, [rasters[0] for rasters in scenes], pooled[0])

    def _write_scene(
        self, number: int, reader: Reader, paths: Paths
    ) -> tuple[dict[Output, list[File]], Summaries]:
        reader.blocks.is_last_pass = True
        with cube_of(reader) as cube:
            rasters = Rasters(reader, cube, self._findings, self._writing)
            pairs = zip(map(rasters.output, paths), paths.values(), strict=True)
            outputs = {output: output.files(some, self._writing) for output, some in pairs}
            also: dict[str, ArrayReduction[Any]] = {
                "fills": ArrayReduction.of(reader.presumed_fills_met, rasters.tiles)
            }
            if rasters.removed:
                also["removed"] = rasters.removed
            if self._previews:
                also["preview"] = ArrayReduction.of(self._previews.reduction(number), rasters.tiles)
            if self._previews and DENOISED in paths:
                model, noise = self._findings.model, self._findings.noise
                comparer = Comparer(reader.stack, model, noise)
                also["before"], also["after"] = comparer.reductions(
                    rasters.tiles, rasters.denoised.data
                )
            sizes = rasters.input_bytes, MODEL_MATRICES * self._findings.model.eigenvectors.nbytes
            summaries, found = write_outputs(
                outputs, self._writing, self._resources, *sizes, list(also.values())
            )
        results = dict(zip(also, found, strict=True))
        reader.presumed_found |= results["fills"]
        if "removed" in results:
            self.removed = results["removed"].root_mean_square
        if self._previews:
            self._previews.add(results["preview"])
        if "after" in results:
            self.comparison = comparer.comparison(results["before"], results["after"])
        return outputs, summaries
