"""The life cycle of a command: refuse early, open the scenes, write, report, swap into place."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import reduce
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rasterpca import __version__
from rasterpca.analysis.fitting import too_few_pixels
from rasterpca.core.forking import no_fork
from rasterpca.core.model import Model
from rasterpca.core.reduction import NO_MARGIN, Margin
from rasterpca.core.summary import Summary
from rasterpca.cube.open import readers_for
from rasterpca.cube.pixels import FileScene, Pixels
from rasterpca.cube.write import (
    Output,
    add_overviews,
    check_writers,
    disk_needed,
    merge_bands,
    write_outputs,
)
from rasterpca.engine.budget import Budget, cache_bytes
from rasterpca.engine.cluster import client_of, connected
from rasterpca.errors import InputError, OptionError
from rasterpca.inputs.expand import is_name
from rasterpca.inputs.fill import fill_notes, presumed_fill_notes
from rasterpca.io.fingerprints import fingerprint
from rasterpca.io.json_text import write_json
from rasterpca.io.locations import anchored, file_on_disk, output_path, shown
from rasterpca.io.read.arrays import GivenRaster
from rasterpca.io.read.scratch import Scratch
from rasterpca.io.read.source import Stack
from rasterpca.io.tiling import LARGEST_CHUNK_BYTES
from rasterpca.io.write.geotiff import File, retag_statistics
from rasterpca.io.write.staging import Earlier, staged
from rasterpca.jobs.command_line import command_line
from rasterpca.jobs.replacing import replaced_files
from rasterpca.jobs.result import REPORT, Result
from rasterpca.jobs.scenes import Stacks
from rasterpca.jobs.styling import Styling
from rasterpca.options import LOCAL, JobOptions, PathLike, Resources
from rasterpca.options.writing import Writing
from rasterpca.report.heading import scene_heading
from rasterpca.report.html.layout import Panel
from rasterpca.report.section import Report, Section


class PlannedRaster(NamedTuple):
    """The files of a raster that each scene may get, and the least and most bytes a pixel takes."""

    names: Sequence[str]
    least_bytes: int
    most_bytes: int


@dataclass
class Job:
    """What a command will read and write. Inside `with job.running()`, it does so.

    `stacks` are its scenes by name, and `other_inputs` further files that must not be replaced.
    `documents` are its files other than the `rasters`. `leftovers` finds the files of an earlier
    result of a command that saves no report.json to list them. The stacks `beside` lie on the one
    scene's grid and are read with it, but get no rasters of their own.
    """

    command: str
    options: JobOptions
    output: PathLike
    stacks: Stacks
    rasters: Sequence[PlannedRaster] = ()
    documents: Sequence[str] = ()
    other_inputs: Sequence[str] = ()
    leftovers: Earlier = tuple
    beside: Sequence[Stack] = ()

    def __post_init__(self) -> None:
        self.folder = output_path(self.output)
        if self.folder.suffix.lower() in (".tif", ".tiff") and not self.folder.exists():
            raise OptionError(
                f"-o {shown(self.folder)} names a file, and a result is a folder of files. "
                f"Give -o {shown(self.folder.with_suffix(''))}"
            )
        self._all_stacks = [*self.stacks.values(), *self.beside]
        self._writing = self.options if isinstance(self.options, Writing) else Writing()
        rasters = [self.raster_name(name) for raster in self.rasters for name in raster.names]
        self._names = [Path(scene, name).as_posix() for scene in self.stacks for name in rasters]
        self._names += self.documents
        self._styling = Styling(self.folder, self._names, self.stacks, self.options.plots)
        self._names += self._styling.names
        area = sum(stack.grid.window.area for stack in self.stacks.values())
        least = area * sum(raster.least_bytes for raster in self.rasters)
        most = area * sum(raster.most_bytes for raster in self.rasters)
        self._disk_bytes = disk_needed(least, self._writing)[0], disk_needed(most, self._writing)[1]

    def raster_name(self, name: str) -> str:
        """What a raster that was planned as `name` is called on disk, as pcs.zarr for pcs.tif."""
        return self._writing.file_name(name)

    @contextmanager
    def running(self) -> Iterator[None]:
        """Files are written in `stage`. They replace an earlier result only if all goes well."""
        inputs = [file for stack in self._all_stacks for file in stack.files]
        for name, option in self.options.declared().items():  # such as --weights
            if option.is_path and is_name(path := getattr(self.options, name)):
                inputs += filter(None, [file_on_disk(anchored(path))])

        def earlier() -> list[str]:
            listed = replaced_files(self.folder, self.command, self._names)
            return [*listed, *self.leftovers(), *self._styling.earlier()]

        with (
            connected(self._usable_resources()) as self.resources,
            staged(
                self.folder,
                self._names,
                overwrite=self.options.overwrite,
                inputs=[*inputs, *self.other_inputs],
                earlier=earlier,
                bytes_needed=self._disk_bytes[0],
            ) as self.stage,
        ):
            grids = [stack.grid for stack in self.stacks.values()]
            check_writers(self._writing, self.resources, grids, self.stage, self.folder)
            with no_fork:
                yield
            for stack in self._all_stacks:
                stack.check_unchanged()

    def open(
        self, stacks: Stacks, *, reads_twice: bool, weight: int = 1, beside: Sequence[Stack] = ()
    ) -> Pixels:
        """Open the `scenes`, for work that takes `weight` times the usual memory.

        Those `beside` them become `scenes_beside`, with the same chunks.
        """
        scratch = self._scratch(len(stacks) + len(beside)) if reads_twice else None
        self.scenes: list[FileScene] = []
        for name, stack in stacks.items():
            own, *others = readers_for([stack, *beside], self.resources, scratch, weight)
            self.scenes.append(FileScene(own, name))
        self.scenes_beside = list(map(FileScene, others))
        return Pixels(self.scenes, self.resources)

    def write(
        self, outputs_of: Callable[[FileScene], Sequence[Output]], margin: Margin = NO_MARGIN
    ) -> tuple[list[list[File]], list[Summary]]:
        """The last pass: write each scene's rasters, which read it with this `margin`.

        Returns the files of each scene's first raster, and that raster's pooled statistics.
        """
        scenes, found = [], []
        outputs_of = self._styling.sampling(outputs_of)
        for scene in self.scenes:
            scene.reader.blocks.is_last_pass = True
            outputs, summaries = self._write_scene(scene, outputs_of(scene), margin)
            while scene.finds_fill:  # with a saved model, this was the first pass
                outputs, summaries = self._write_scene(scene, outputs_of(scene), margin)
            found.append(summaries)
            scenes.append(list(outputs.values()))
            scene.close()
        # One stretch for all scenes, so that their mosaic shows no seams.
        pooled = [
            output.with_moments(reduce(merge_bands, parts))
            for output, *parts in zip(outputs, *found, strict=True)
        ]
        self._check_values(pooled[0])
        self._styling.write(self.stage, scenes, pooled)
        for rasters in scenes:
            for files, summaries in zip(rasters, pooled, strict=True):
                if len(scenes) > 1 and self._writing.format == "gtiff":
                    for file in files:
                        retag_statistics(file, summaries)
                add_overviews(files, self._writing, self.resources)
        return [rasters[0] for rasters in scenes], pooled[0]

    def finish(
        self, sections: Sequence[Section], model: Model | None = None, cover: Panel | None = None
    ) -> Result:
        """Make the report, and write it if it is among the `documents`. A page needs a `cover`."""
        for scene in (*self.scenes, *self.scenes_beside):
            scene.close()
        page = next((name for name in self.documents if name.endswith(".html")), "")
        names = [n for n in self._names if n in (REPORT, page) or (self.stage / n).exists()]
        sections = [self._own_section(names), *sections]
        report = Report.of(sections)
        if cover:
            from rasterpca.report.html.document import write_page

            write_page(self.stage / page, report, sections, cover)
        if REPORT in names:
            report["fingerprints"] = {n: fingerprint(self.stage / n) for n in names if n != REPORT}
            write_json(self.stage / REPORT, report)
        return Result(report, self.folder, model, _cover=cover)

    def _scratch(self, scenes: int) -> Scratch | None:
        """Of a cluster's workers, only those that write stores are known to share the folder."""
        if client_of(self.resources) and self._writing.format != "zarr":
            return None
        return Scratch.within(self.stage, cache_bytes(), self._disk_bytes[1], scenes)

    def _usable_resources(self) -> Resources:
        """Pixels that are in memory are not sent to a cluster."""
        paths = {band.raster.path for stack in self._all_stacks for band in stack.bands}
        is_held = any(isinstance(path, GivenRaster) and path.value.is_held for path in paths)
        resources = Resources.of(self.options)
        return replace(resources, scheduler=LOCAL) if is_held else resources

    def _write_scene(
        self, scene: FileScene, outputs: Sequence[Output], margin: Margin
    ) -> tuple[dict[Output, list[File]], list[list[Summary]]]:
        files = {output: output.files(self.stage / scene.name, self._writing) for output in outputs}
        return files, write_outputs(files, self._writing, self.resources, scene, margin)

    def _own_section(self, names: list[str]) -> Section:
        grids, notes, scenes = [], [*self._styling.notes], [*self.scenes, *self.scenes_beside]
        for scene in scenes:
            label = f"{scene.name}: " if scene.name else ""
            grids.append(f"{label}{scene.stack.grid}")
            found = presumed_fill_notes(scene.reader), fill_notes(scene.fill, scene.stack.bands)
            notes += [label + note for note in chain(scene.stack.notes, *found)]
        if Budget.of(self.resources).pixel_bytes < LARGEST_CHUNK_BYTES * 2:
            notes.append("--memory is about what the program itself takes, and may be exceeded.")
        values = {
            "rasterpca": __version__,
            "command": self.command,
            "command_line": command_line(self.command, self.options),
            "files": names,
            "notes": (notes := list(dict.fromkeys(notes))),
            "scenes": [scene_heading(scene.stack) for scene in scenes],
            "grids": grids,
        }
        return Section(values=values, notes=notes)

    def _check_values(self, summaries: list[Summary]) -> None:
        if summaries[0].minimum > summaries[0].maximum:
            raise too_few_pixels(Pixels(self.scenes, self.resources))
        if any(one.maximum == np.inf or one.minimum == -np.inf for one in summaries):
            raise InputError("Some results are too large for float32. Add --dtype float64.")
