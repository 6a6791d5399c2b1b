"""What run, fit and denoise share: measure the scenes, write their rasters, report."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

import numpy as np

from rasterpca.arrays import Bands
from rasterpca.cluster import client_of
from rasterpca.core.denoiser import Denoiser
from rasterpca.core.model import Model, check_analysis
from rasterpca.core.sample import Sample
from rasterpca.core.strips import Array
from rasterpca.core.tile import Measure
from rasterpca.cube import cube_of, reader_for
from rasterpca.denoising import UNIT_FREE, NoiseGauge, required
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
from rasterpca.options import Analysis, Options, parse_components
from rasterpca.pca import PCA, SCORE_TYPE
from rasterpca.rasters import Findings, Rasters
from rasterpca.report.noise import noise_notes, noise_report, singular_notes
from rasterpca.report.spreadsheet import write_eigenvectors
from rasterpca.report.values import report_of
from rasterpca.results import (
    DENOISED,
    EIGENVECTORS,
    MODEL,
    MOSAIC,
    REPORT,
    RESIDUAL,
    SCORES,
    Result,
    replaced_files,
)
from rasterpca.scenes import Scene, in_one_order
from rasterpca.scheduling import Budget
from rasterpca.survey import survey, too_few_pixels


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
            findings = self._findings(readers)
            model = findings.model
            removed = self._write_rasters(stage, readers, findings) if self.rasters else None
            report = report_of(self.command, model, self._files, self._notes(readers, findings))
            if findings.moments and self._rebuilds and not findings.denoiser:
                removed = model.reconstruction_error(model.n_components, findings.moments)
                report["reconstruction_rmse"] = removed
            if self._denoises:
                report |= noise_report(model, findings.noise, removed)
            write_model(stage / MODEL, model)
            write_eigenvectors(stage / EIGENVECTORS, report)
            write_json(stage / REPORT, report)
        return Result(PCA.from_model(model), report, folder)

    @property
    def _denoises(self) -> bool:
        return DENOISED in self.rasters

    @property
    def _filters(self) -> bool:
        return self._denoises and self.options.analysis.n_components is None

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

    def _findings(self, readers: list[Reader]) -> Findings:
        if self.model and not self._measures:
            return Findings(self.model)
        if self._denoises:
            return self._findings_of_noise(*readers)
        # Only moments are wanted of the input to a saved model.
        analysis = UNIT_FREE if self.model else self.options.analysis

        def measured(reader: Reader) -> Sample:
            sample, _ = self._survey(reader, Bands.of(cube_of(reader)), analysis)
            if len(readers) > 1 or not self.rasters:
                reader.store.close()
            return sample

        sample = reduce(Sample.merge, map(measured, readers))
        if sample.moments.count < 2:
            raise too_few_pixels(Bands.of(cube_of(readers[0])), self.options.resources)
        return Findings(self.model or Model.fit(sample, analysis), sample.moments)

    def _findings_of_noise(self, reader: Reader) -> Findings:
        bands, resources = Bands.of(cube_of(reader)), self.options.resources
        gauge = NoiseGauge(bands, resources)
        analysis = UNIT_FREE if self._filters else self.options.analysis
        if self._filters:  # so that the first pass keeps the blocks as the second needs them
            reader.store.expect_overlap()
        sample, (patches,) = self._survey(reader, bands, analysis, gauge.measure)
        if sample.moments.count < 2:
            raise too_few_pixels(bands, resources)
        noise = gauge.noise(patches, sample.moments.count)
        if not self._filters:
            return Findings(Model.fit(sample, analysis), sample.moments, noise)
        denoiser = Denoiser.fit(sample, required(noise))
        return Findings(denoiser.model, sample.moments, noise, denoiser)

    def _survey(
        self, reader: Reader, bands: Bands, analysis: Analysis, *also: Measure[Any]
    ) -> tuple[Sample, list[Any]]:
        sample, found = survey(bands, analysis, self.options.resources, *also)
        return replace(sample, storage=reader.storage, dropped=reader.stack.dropped), found

    def _write_rasters(
        self, stage: Path, readers: list[Reader], findings: Findings
    ) -> Array | None:
        """Gives the root mean square of what a denoiser removed from each band."""
        writing, resources = self.options.writing, self.options.resources
        layouts, summaries = {}, None
        for scene, reader in zip(self.scenes, readers, strict=True):
            with cube_of(reader) as cube:
                rasters = Rasters(reader, cube, findings, writing)
                outputs = {stage / scene.file(name): rasters.output(name) for name in self.rasters}
                found, removed = write_outputs(
                    outputs, writing, resources, rasters.input_bytes, rasters.reductions
                )
            summaries = merge_summaries(summaries, found) if summaries else found
            layouts[scene] = [output.layout for output in outputs.values()]
        assert summaries is not None
        if summaries[0][0].minimum > summaries[0][0].maximum:
            raise too_few_pixels(Bands.of(cube), resources)
        # One stretch for all scenes, so that their mosaic shows no seams.
        pooled = list(map(Output.completed, outputs.values(), summaries))
        for scene in self.scenes if len(self.scenes) > 1 else ():
            for name, layout, bands in zip(self.rasters, layouts[scene], pooled, strict=True):
                retag_statistics(stage / scene.file(name), layout, bands)
        if self._has_mosaic:
            scores = {scene.file(SCORES): some[0] for scene, some in layouts.items()}
            write_mosaic(stage / MOSAIC, scores, pooled[0])
        return removed[0].root_mean_square if removed else None

    def _notes(self, readers: list[Reader], findings: Findings) -> list[str]:
        on_cluster = client_of(self.options.resources) is not None
        notes = [
            f"{scene.name}: {note}" if scene.name else note
            for scene, reader in zip(self.scenes, readers, strict=True)
            for note in (*reader.stack.notes, *presumed_fill_notes(reader, on_cluster))
        ]
        if self._denoises:
            notes += noise_notes(findings.model, findings.noise)
        if not self._filters:
            notes += singular_notes(findings.model)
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
    count, writing = len(stack.bands), options.writing
    wanted = parse_components(options.analysis.n_components) or count

    def size(components: int) -> int:
        scores = min(components, count) * np.dtype(writing.float_type(SCORE_TYPE)).itemsize
        floats = count * np.dtype(writing.float_type(stack.dtype)).itemsize
        stored = sum(np.dtype(band.dtype).itemsize for band in stack.bands)
        bands = stored if writing.dtype == "input" else floats
        sizes = {SCORES: scores, RESIDUAL: floats}
        return stack.grid.window.area * sum(sizes.get(name, bands) for name in rasters)

    least, most = (size(wanted),) * 2 if isinstance(wanted, int) else (size(1), size(count))
    return 0 if options.writing.compress else least, most
