"""What run, fit, denoise and stretch share: measure the scenes, write their rasters, report."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

from rasterpca.analysis.estimator import PCA
from rasterpca.core.model import Model, check_analysis
from rasterpca.cube.open import reader_for
from rasterpca.cube.write import disk_needed
from rasterpca.engine.budget import Budget
from rasterpca.engine.cluster import client_of
from rasterpca.errors import InputError
from rasterpca.inputs.empty import without_empty_bands
from rasterpca.inputs.fill import presumed_fill_notes
from rasterpca.inputs.notes import files_of
from rasterpca.io.fingerprints import fingerprint
from rasterpca.io.json_text import write_json
from rasterpca.io.model_file import write_model
from rasterpca.io.read.reader import Reader
from rasterpca.io.read.scratch import Scratch
from rasterpca.io.read.source import Band
from rasterpca.io.tiling import LARGEST_CHUNK_BYTES
from rasterpca.io.write.mosaic import can_mosaic
from rasterpca.io.write.staging import staged
from rasterpca.jobs.findings import Findings, find_model, find_noise
from rasterpca.jobs.rasters import output_bytes
from rasterpca.jobs.result import (
    COMPOSITE,
    DENOISED,
    EIGENVECTORS,
    MODEL,
    MOSAIC,
    PAGE,
    RECONSTRUCTED,
    REPORT,
    SCORES,
    STRETCH,
    Result,
    replaced_files,
    split_names,
)
from rasterpca.jobs.scenes import Scene, in_one_order
from rasterpca.jobs.second_pass import SecondPass
from rasterpca.options import Analysis, Options, parse_components
from rasterpca.report.gaps import dropped_notes, gap_notes, gap_report
from rasterpca.report.noise import noise_notes, noise_report, singular_notes, stretch_notes
from rasterpca.report.previews import Previews
from rasterpca.report.spreadsheet import write_eigenvectors
from rasterpca.report.values import Report, report_of


@dataclass(frozen=True)
class Job:
    """`rasters` names those to write for each scene. A `model` is applied, not fitted.

    `line` is the command that would repeat it.
    """

    command: str
    rasters: list[str]
    options: Options
    split: bool = False
    model: Model | None = None
    model_files: tuple[str, ...] = ()
    scenes: list[Scene] = field(default_factory=list)
    line: str = ""

    def perform(self, folder: Path) -> Result:
        self._check_bands(self.scenes[0].stack.bands)
        analysis, writing = self.analysis, self.options.writing
        sizes = [output_bytes(one.stack, self.rasters, analysis, writing) for one in self.scenes]
        least, most = map(sum, zip(*sizes, strict=True))
        wanted = self.model.n_components if self.model else parse_components(analysis.n_components)
        names = self._files(wanted if isinstance(wanted, int) else len(self.scenes[0].stack.bands))
        with staged(
            folder,
            names,
            overwrite=writing.overwrite,
            inputs=[*self.model_files, *(file for one in self.scenes for file in one.stack.files)],
            earlier=partial(replaced_files, folder, self.command, names),
            bytes_needed=disk_needed(least, writing)[0],
        ) as stage:
            readers = self._readers(stage, disk_needed(most, writing)[1])
            model, report = self._write(stage, readers)
            for reader in readers:
                reader.stack.check_unchanged()
        return Result(PCA.from_model(model), report, folder)

    def _write(self, stage: Path, readers: list[Reader]) -> tuple[Model, Report]:
        stacks, draws = [reader.stack for reader in readers], PAGE in self._reports
        self._check_bands(stacks[0].bands)
        # Previews ride on the last pass.
        previews = Previews(stacks, None) if draws and not self.rasters else None
        findings = self._findings(readers, previews)
        model = findings.model
        previews = previews or (Previews(stacks, model) if draws else None)
        second = SecondPass(findings, self.options, previews)
        if self.rasters:
            paths = [self._paths(stage, scene, model.n_components) for scene in self.scenes]
            second.write(readers, paths, stage / MOSAIC if self._has_mosaic else None)
        for reader in readers:
            reader.blocks.close()
        report = self._report(readers, findings, second)
        if self._reports:
            write_model(stage / MODEL, model)
            write_eigenvectors(stage / EIGENVECTORS, report)
        if previews:
            from rasterpca.report.html.document import write_pictures

            views = previews.views(model)
            write_pictures(stage / PAGE, stage / COMPOSITE, report, model, views, second.comparison)
        if self._reports:
            others = (name for name in report["files"] if name != REPORT)
            report["fingerprints"] = {name: fingerprint(stage / name) for name in others}
            write_json(stage / REPORT, report)
        return model, report

    def _check_bands(self, bands: Sequence[Band]) -> None:
        if STRETCH in self.rasters and len(bands) < 3:
            raise InputError(
                f"A stretch needs three or more bands, not the {len(bands)} of {files_of(bands)}."
            )
        if self.model is None:
            check_analysis(bands, self.options.analysis)

    @property
    def analysis(self) -> Analysis:
        return (self.model or self.options).analysis

    @property
    def _rebuilds(self) -> bool:
        return RECONSTRUCTED in self.rasters or DENOISED in self.rasters

    @property
    def _measures(self) -> bool:
        """A saved model needs no first pass, but to report how well it rebuilds or fills."""
        return self.model is None or self._rebuilds or self.model.analysis.fill_gaps

    @property
    def _wants_mosaic(self) -> bool:
        return SCORES in self.rasters and bool(self.scenes[0].name)

    @cached_property
    def _has_mosaic(self) -> bool:
        return self._wants_mosaic and can_mosaic([scene.stack.grid for scene in self.scenes])

    @property
    def _reports(self) -> list[str]:
        pictures = [PAGE, COMPOSITE] * self.options.writing.plots
        return [] if STRETCH in self.rasters else [MODEL, REPORT, EIGENVECTORS, *pictures]

    def _paths(self, folder: Path, scene: Scene, components: int) -> dict[str, list[Path]]:
        """The files of each of a scene's rasters."""
        split = {SCORES: split_names(components)} if self.split else {}
        return {
            name: [folder / scene.name / file for file in split.get(name, [name])]
            for name in self.rasters
        }

    def _files(self, components: int) -> list[str]:
        rasters = [
            path.as_posix()
            for scene in self.scenes
            for paths in self._paths(Path(), scene, components).values()
            for path in paths
        ]
        return [*rasters, *[MOSAIC] * self._has_mosaic, *self._reports]

    def _readers(self, stage: Path, output_bytes: int) -> list[Reader]:
        resources, count = self.options.resources, len(self.scenes)
        least = 1 if self.analysis.fill_gaps and (self.model or count > 1) else 2
        scenes = [
            replace(scene, stack=without_empty_bands(scene.stack, count > 1, least))
            for scene in self.scenes
        ]
        if self.analysis.fill_gaps and not self._agree(scenes):
            scenes = self.scenes  # a band that is empty in only some is one more gap
        scratch = None
        if self._measures and self.rasters and client_of(resources) is None:
            scratch = Scratch.beside_output(stage, output_bytes, count)
        ordered = in_one_order(scenes, self.model.statistics if self.model else None)
        return [reader_for(scene.stack, resources, scratch) for scene in ordered]

    def _agree(self, scenes: list[Scene]) -> bool:
        """Whether the model and all the scenes are left with the same bands."""
        if self.model:
            return all(len(scene.stack.bands) == len(self.model.names) for scene in scenes)
        return len({tuple(place for place, _ in scene.stack.dropped) for scene in scenes}) == 1

    def _findings(self, readers: list[Reader], previews: Previews | None) -> Findings:
        if self.model and not self._measures:
            return Findings(self.model)
        if DENOISED in self.rasters:
            return find_noise(readers[0], self.options)
        return find_model(readers, self.options, self.model, previews)

    def _report(self, readers: list[Reader], findings: Findings, second: SecondPass) -> Report:
        model, statistics, removed = findings.model, findings.statistics, second.removed
        job = {
            "command": self.command,
            "command_line": self.line,
            "files": self._files(model.n_components),
            "notes": self._notes(readers, findings),
            "grids": [
                f"{one.name}: " * bool(one.name) + str(one.stack.grid) for one in self.scenes
            ],
        }
        report = report_of(model, job)
        if statistics and self._rebuilds and not findings.denoiser:
            removed = model.reconstruction_error(model.n_components, statistics.moments)
            report["reconstruction_rmse"] = removed
        if DENOISED in self.rasters:
            report |= noise_report(model, findings.noise, removed)
        if statistics and statistics.gaps:
            report |= gap_report(model, statistics.gaps, findings.estimate)
        return report

    def _notes(self, readers: list[Reader], findings: Findings) -> list[str]:
        notes = [
            f"{scene.name}: {note}" if scene.name else note
            for scene, reader in zip(self.scenes, readers, strict=True)
            for note in (*reader.stack.notes, *presumed_fill_notes(reader))
        ]
        statistics = findings.statistics
        if statistics and statistics.gaps:
            notes += gap_notes(findings.model, statistics.gaps, findings.estimate)
        elif statistics and statistics.coverage is not None and STRETCH not in self.rasters:
            notes += dropped_notes(findings.model, statistics.moments.count, statistics.coverage)
        if DENOISED in self.rasters:
            notes += noise_notes(findings.model, findings.noise)
        if STRETCH in self.rasters:
            notes += stretch_notes(findings.model)
        if not findings.denoiser:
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
