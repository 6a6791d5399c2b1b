"""The commands as library calls: paths in, files and a result out."""

from __future__ import annotations

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

from rasterpca.arrays import CLOUD, Bands
from rasterpca.core.model import check_analysis, check_units, checked_components
from rasterpca.cube import cube_of, reader_for
from rasterpca.errors import InputError, OptionError, OutputError
from rasterpca.export import Output, write_outputs
from rasterpca.inputs.expand import Inputs
from rasterpca.inputs.fill import presumed_fill_notes
from rasterpca.inputs.plan import plan
from rasterpca.io.json_text import write_json
from rasterpca.io.locations import shown
from rasterpca.io.model_file import write_model
from rasterpca.io.scratch import Scratch
from rasterpca.io.source import Stack
from rasterpca.io.staging import clear_abandoned, staged
from rasterpca.options import DEFAULT_FOLDER, Options, PathLike
from rasterpca.pca import PCA, SCORE_TYPE, fit_model
from rasterpca.report.inventory import inventory_of
from rasterpca.report.spreadsheet import write_eigenvectors
from rasterpca.report.values import Report, report_of
from rasterpca.scheduling import chunk_bytes

SCORES, RECONSTRUCTED, DENOISED = "pcs.tif", "reconstructed.tif", "denoised.tif"
MODEL, REPORT, EIGENVECTORS = "model.json", "report.json", "eigenvectors.csv"
RESULT_FILES = (SCORES, RECONSTRUCTED, DENOISED, MODEL, REPORT, EIGENVECTORS)


@dataclass(frozen=True)
class Result:
    """A finished job. `report` is what report.json holds, with NumPy arrays for its numbers."""

    pca: PCA
    report: Report
    folder: Path

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.report["files"]]

    @property
    def notes(self) -> list[str]:
        return self.report["notes"]

    def __repr__(self) -> str:
        return f"<Result in {self.folder}: {', '.join(self.report['files'])}>"


def run(
    inputs: Inputs, output: PathLike = DEFAULT_FOLDER, *, reconstruct: bool = False, **options: Any
) -> Result:
    """Fit a PCA and write its scores, model and report to the folder `output`.

    `reconstruct` also writes the bands rebuilt from the kept components. `options` are those of
    `Reading`, `Analysis`, `Writing` and `Resources` in `rasterpca.options`.
    """
    rasters = [SCORES, RECONSTRUCTED] if reconstruct else [SCORES]
    return _job("run", inputs, Path(output), rasters, Options.from_keywords(options))


def denoise_files(inputs: Inputs, output: PathLike = DEFAULT_FOLDER, **options: Any) -> Result:
    """Write the bands rebuilt from their top `n_components`. Options are as for `run`."""
    chosen = Options.from_keywords(options)
    if chosen.analysis.n_components is None:
        raise OptionError("denoise needs -k: the components to keep, such as 3 or 99%.")
    if chosen.reading.clouds == "mask":  # clouds are copied unchanged, so they must be read
        chosen = replace(chosen, reading=replace(chosen.reading, clouds="score"))
    return _job("denoise", inputs, Path(output), [DENOISED], chosen)


def info(inputs: Inputs, **options: Any) -> Report:
    """What `run` would read and write, with no pass over the scene. Options are as for `run`."""
    chosen = Options.from_keywords(options)
    planned = plan(inputs, chosen.reading)
    stack = planned.checked()
    try:
        check_units(stack.variables, chosen.analysis)
    except InputError as error:
        stack = replace(stack, notes=(*stack.notes, str(error)))
    return inventory_of(stack, planned.choices, _output_bytes(stack, [SCORES], chosen)[1])


def _job(
    command: str, inputs: Inputs, folder: Path, rasters: list[str], options: Options
) -> Result:
    names = [*rasters, MODEL, REPORT, EIGENVECTORS]
    planned = plan(inputs, options.reading)
    check_analysis(planned.stack.bands, options.analysis)
    least, most = _output_bytes(planned.stack, rasters, options)
    with staged(
        folder,
        names,
        overwrite=options.writing.overwrite,
        inputs=planned.stack.files,
        stale=_earlier_files(folder, command),
        bytes_needed=least,
    ) as stage:
        reader = reader_for(
            planned.checked(), options.resources, Scratch.beside_output(stage, most)
        )
        with cube_of(reader) as cube:
            bands = Bands.of(cube)
            pca = PCA.from_model(fit_model(bands, options.analysis, options.resources))
            outputs = {stage / name: _output(name, pca, cube) for name in rasters}
            write_outputs(outputs, options.writing, options.resources, chunk_bytes(bands.pixels))
        notes = [*reader.stack.notes, *presumed_fill_notes(reader.presumed_found)]
        report = report_of(command, pca.model, names, notes, rasters != [SCORES])
        write_model(stage / MODEL, pca.model)
        write_eigenvectors(stage / EIGENVECTORS, report)
        write_json(stage / REPORT, report)
    return Result(pca, report, folder)


def _output(name: str, pca: PCA, cube: xr.DataArray) -> Output:
    model = pca.model
    if name == SCORES:
        array, affine = pca.transform(cube), model.projection(model.n_components)
    else:
        array, affine = pca.reconstruct(cube), model.reconstruction(model.n_components)
    if name == DENOISED and CLOUD in cube.coords:
        array = array.where(~cube[CLOUD].variable, cube.variable)
    return Output.of(array, affine.output_moments(model.moments))


def _earlier_files(folder: Path, command: str) -> list[str]:
    """The files of the result that this one would replace."""
    try:
        clear_abandoned(folder)
        report = json.loads((folder / REPORT).read_bytes())
        earlier, listed = report["command"], report["files"]
    except (OSError, ValueError, KeyError, TypeError):
        return []  # no result of ours, so nothing to clear away
    if "rasterpca" in report and earlier != command:
        raise OutputError(
            f"{shown(folder)} holds a result of `rasterpca {earlier}`, whose model and report "
            f"`{command}` would replace. Choose another folder with -o."
        )
    return [name for name in RESULT_FILES if name in listed]


def _output_bytes(stack: Stack, rasters: list[str], options: Options) -> tuple[int, int]:
    """The least and the most that the rasters can take. Only the fit tells what a share keeps."""
    count = len(stack.bands)
    wanted = checked_components(options.analysis.n_components, count)

    def size(components: int) -> int:
        scores = components * np.dtype(SCORE_TYPE).itemsize
        bands = count * np.dtype(stack.dtype).itemsize
        per_pixel = sum(scores if name == SCORES else bands for name in rasters)
        return per_pixel * stack.grid.height * stack.grid.width

    least, most = (size(wanted),) * 2 if isinstance(wanted, int) else (size(1), size(count))
    return 0 if options.writing.compress else least, most
