"""What run, fit and denoise share: measure the scenes, write their rasters, report."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path

import numpy as np
import xarray as xr

from rasterpca.arrays import CLOUD, Bands
from rasterpca.cluster import client_of
from rasterpca.core.model import Model, check_analysis
from rasterpca.core.moments import Moments
from rasterpca.core.sample import Sample
from rasterpca.cube import cube_of, reader_for
from rasterpca.export import Output, merge_summaries, write_outputs
from rasterpca.inputs.empty import without_empty_bands
from rasterpca.inputs.fill import presumed_fill_notes
from rasterpca.io.json_text import write_json
from rasterpca.io.model_file import write_model
from rasterpca.io.mosaic import can_mosaic, write_mosaic
from rasterpca.io.reader import Reader
from rasterpca.io.scratch import Scratch
from rasterpca.io.source import Stack
from rasterpca.io.staging import staged
from rasterpca.io.tiling import LARGEST_CHUNK_BYTES
from rasterpca.io.writer import retag_statistics
from rasterpca.options import Options, parse_components
from rasterpca.pca import PCA, SCORE_TYPE, explain_too_few_pixels, sample_of
from rasterpca.report.spreadsheet import write_eigenvectors
from rasterpca.report.values import report_of
from rasterpca.results import (
    DENOISED,
    EIGENVECTORS,
    MODEL,
    MOSAIC,
    REPORT,
    SCORES,
    Result,
    replaced_files,
)
from rasterpca.scenes import Scene, in_one_order
from rasterpca.scheduling import Budget, chunk_bytes


@dataclass(frozen=True)
class Job:
    """`rasters` names those to write for each scene. A `model` is applied, not fitted."""

    command: str
    scenes: list[Scene]
    rasters: list[str]
    options: Options
    model: Model | None = None
    model_files: tuple[str, ...] = ()

    def perform(self, folder: Path) -> Result:
        if self.model is None:
            check_analysis(self.scenes[0].stack.bands, self.options.analysis)
        sizes = [output_bytes(scene.stack, self.rasters, self.options) for scene in self.scenes]
        least, most = map(sum, zip(*sizes, strict=True))
        with staged(
            folder,
            self._files,
            overwrite=self.options.writing.overwrite,
            inputs=[*self.model_files, *(file for one in self.scenes for file in one.stack.files)],
            stale=replaced_files(folder, self.command, self._files),
            bytes_needed=least,
        ) as stage:
            readers = self._readers(stage, most)
            sample = self._pooled(readers) if self._measures else None
            model = self.model
            if model is None:
                assert sample is not None
                model = Model.fit(sample, self.options.analysis)
            moments = sample.moments if sample else None
            if self.rasters:
                self._write_rasters(stage, readers, model, moments)
            rebuilt = moments if self._rebuilds else None
            report = report_of(self.command, model, self._files, self._notes(readers), rebuilt)
            write_model(stage / MODEL, model)
            write_eigenvectors(stage / EIGENVECTORS, report)
            write_json(stage / REPORT, report)
        return Result(PCA.from_model(model), report, folder)

    @property
    def _rebuilds(self) -> bool:
        return bool(set(self.rasters) - {SCORES})

    @property
    def _measures(self) -> bool:
        """A saved model needs no first pass, unless its reconstruction error must be reported."""
        return self.model is None or self._rebuilds

    @property
    def _wants_mosaic(self) -> bool:
        return SCORES in self.rasters and bool(self.scenes[0].name)

    @cached_property
    def _has_mosaic(self) -> bool:
        return self._wants_mosaic and can_mosaic([scene.stack.grid for scene in self.scenes])

    @property
    def _files(self) -> list[str]:
        rasters = [scene.file(name) for scene in self.scenes for name in self.rasters]
        return [*rasters, *[MOSAIC] * self._has_mosaic, MODEL, REPORT, EIGENVECTORS]

    def _readers(self, stage: Path, output_bytes: int) -> list[Reader]:
        resources, count = self.options.resources, len(self.scenes)
        scenes = [
            replace(scene, stack=without_empty_bands(scene.stack, among_others=count > 1))
            for scene in self.scenes
        ]
        scratch = None
        if self._measures and self.rasters and client_of(resources) is None:
            scratch = Scratch.beside_output(stage, output_bytes, count)
        ordered = in_one_order(scenes, self.model.sample if self.model else None)
        return [reader_for(scene.stack, resources, scratch) for scene in ordered]

    def _pooled(self, readers: list[Reader]) -> Sample:
        analysis = self.model.analysis if self.model else self.options.analysis

        def measured(reader: Reader) -> Sample:
            sample = sample_of(Bands.of(cube_of(reader)), analysis, self.options.resources)
            if len(readers) > 1 or not self.rasters:
                reader.store.close()
            return sample

        sample = reduce(Sample.merge, map(measured, readers))
        if sample.moments.count < 2:
            raise explain_too_few_pixels(Bands.of(cube_of(readers[0])), self.options.resources)
        return sample

    def _write_rasters(
        self, stage: Path, readers: list[Reader], model: Model, moments: Moments | None
    ) -> None:
        pca, writing, resources = (
            PCA.from_model(model),
            self.options.writing,
            self.options.resources,
        )
        layouts, summaries = {}, None
        for scene, reader in zip(self.scenes, readers, strict=True):
            with cube_of(reader) as cube:
                outputs = [_output(name, pca, cube, moments) for name in self.rasters]
                paths = [stage / scene.file(name) for name in self.rasters]
                by_path = dict(zip(paths, outputs, strict=True))
                found = write_outputs(by_path, writing, resources, chunk_bytes(cube.data))
            summaries = merge_summaries(summaries, found) if summaries else found
            layouts[scene.file(SCORES)] = outputs[0].layout
        assert summaries is not None
        if summaries[0][0].minimum > summaries[0][0].maximum:
            raise explain_too_few_pixels(Bands.of(cube), resources)
        # One stretch for all scenes, so that their mosaic shows no seams.
        pooled = list(map(Output.completed, outputs, summaries))
        for scene in self.scenes if len(self.scenes) > 1 else ():
            for name, bands in zip(self.rasters, pooled, strict=True):
                retag_statistics(stage / scene.file(name), bands)
        if self._has_mosaic:
            write_mosaic(stage / MOSAIC, layouts, pooled[0])

    def _notes(self, readers: list[Reader]) -> list[str]:
        on_cluster = client_of(self.options.resources) is not None
        notes = [
            f"{scene.name}: {note}" if scene.name else note
            for scene, reader in zip(self.scenes, readers, strict=True)
            for note in (*reader.stack.notes, *presumed_fill_notes(reader, on_cluster))
        ]
        if self.model:
            notes.append(
                "The model was applied, not fitted: the statistics are those of its own fit."
            )
        if Budget.of(self.options.resources).pixel_bytes < LARGEST_CHUNK_BYTES * 2:
            notes.append("--memory is about what the program itself takes, and may be exceeded.")
        if self._wants_mosaic and not self._has_mosaic:
            notes.append(f"There is no {MOSAIC}: the scenes are not all north-up in one CRS.")
        return notes


def output_bytes(stack: Stack, rasters: list[str], options: Options) -> tuple[int, int]:
    """The least and the most that the rasters can take. Only the fit tells what a share keeps."""
    count = len(stack.bands)
    wanted = parse_components(options.analysis.n_components) or count

    def size(components: int) -> int:
        scores = min(components, count) * np.dtype(SCORE_TYPE).itemsize
        bands = count * np.dtype(stack.dtype).itemsize
        return stack.grid.window.area * sum(scores if name == SCORES else bands for name in rasters)

    least, most = (size(wanted),) * 2 if isinstance(wanted, int) else (size(1), size(count))
    return 0 if options.writing.compress else least, most


def _output(name: str, pca: PCA, cube: xr.DataArray, moments: Moments | None) -> Output:
    model = pca.model
    if name == SCORES:
        array, affine = pca.transform(cube), model.projection(model.n_components)
    else:
        array, affine = pca.reconstruct(cube), model.reconstruction(model.n_components)
    if name == DENOISED and CLOUD in cube.coords:
        array = array.where(~cube[CLOUD].variable, cube.variable)
    return Output.of(array, affine.output_moments(moments) if moments else None)
