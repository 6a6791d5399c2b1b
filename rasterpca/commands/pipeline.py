"""The commands as library calls: paths in, files and a result out.

Their `options` are those of `Reading`, `Analysis`, `Writing` and `Resources` in
`rasterpca.options`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rasterpca.analysis.estimator import PCA, load_model
from rasterpca.core.model import Model, check_units, checked_components
from rasterpca.cube.bands import Bands
from rasterpca.cube.open import cube_of, reader_for
from rasterpca.cube.write import Output, write_staged
from rasterpca.engine.cluster import connected
from rasterpca.errors import InputError, ModelError, OptionError
from rasterpca.inputs.empty import without_empty_bands
from rasterpca.inputs.expand import Inputs, names_in
from rasterpca.inputs.plan import Purpose, plan
from rasterpca.io.locations import anchored
from rasterpca.jobs.command_line import command_line
from rasterpca.jobs.job import Job
from rasterpca.jobs.rasters import output_bytes
from rasterpca.jobs.result import (
    DENOISED,
    MODEL,
    OBSERVED,
    RECONSTRUCTED,
    RESIDUAL,
    SCORES,
    STRETCH,
    Result,
    replaced_files,
    result_folder,
)
from rasterpca.jobs.scenes import planned_scenes
from rasterpca.options import (
    DEFAULT_FOLDER,
    Analysis,
    Options,
    PathLike,
    Reading,
    Resources,
    Writing,
    grouped,
    parse_flips,
)
from rasterpca.report.inventory import inventory_of
from rasterpca.report.values import Report

CHUNKS_FOR_INFO = 32  # read in search of a valid pixel


def run(
    inputs: Inputs | None = None,
    output: PathLike = DEFAULT_FOLDER,
    *,
    scenes: Sequence[Inputs] | None = None,
    model: PathLike | PCA | None = None,
    reconstruct: bool = False,
    split: bool = False,
    **options: Any,
) -> Result:
    """Fit a PCA and write its scores, model and report to the folder `output`.

    With `scenes` in place of `inputs`, one model is fitted on them all and applied to each.
    A saved `model` is applied with no fit. `reconstruct` also writes the bands rebuilt from the
    kept components. `split` writes a file for each component.
    """
    rasters = [SCORES, RECONSTRUCTED] if reconstruct else [SCORES]
    chosen = Options.from_keywords(options)
    if chosen.writing.dtype == "input" and not reconstruct:
        raise OptionError("--dtype input is for rebuilt bands, not scores. Add --reconstruct.")
    applied = None if model is None else _with_settings(_pca(model).model, options)
    job = Job("run", rasters, chosen, split, applied, _files(model))
    saved = MODEL if isinstance(model, PCA) else model  # as this result will have it
    own = {"scenes": scenes, "model": saved, "reconstruct": reconstruct, "split": split}
    if applied:  # even a default is a change to a saved model
        own |= {key: options[key] for key in ("scaling", "fill_gaps") if key in options}
    return _perform(job, inputs, output, **own)


def fit(
    inputs: Inputs | None = None,
    output: PathLike = DEFAULT_FOLDER,
    *,
    scenes: Sequence[Inputs] | None = None,
    **options: Any,
) -> Result:
    """Write the model and the report, and no raster. `scenes` may lie on any grids."""
    return _perform(Job("fit", [], Options.from_keywords(options)), inputs, output, scenes=scenes)


def denoise_files(
    inputs: Inputs, output: PathLike = DEFAULT_FOLDER, *, residual: bool = False, **options: Any
) -> Result:
    """Write the bands with less noise, and with `residual` also what was removed.

    Given `n_components`, they are exactly those rebuilt from their top components.
    """
    chosen = Options.from_keywords(options)
    for name in ("method", "scaling", "flip") if chosen.analysis.n_components is None else ():
        if name in options:
            raise OptionError(f"--{name} needs -k. With neither, denoise uses its own method.")
    job = Job("denoise", [DENOISED, *[RESIDUAL] * residual], chosen)
    return _perform(job, inputs, output, residual=residual)


def stretch(
    inputs: Inputs, output: PathLike = DEFAULT_FOLDER, *, standardize: bool = False, **options: Any
) -> Result:
    """Write the decorrelation stretch of three or more bands, as 8 bits. No report is saved."""
    reading, writing, resources = grouped(options, Reading, Writing, Resources)
    if writing.dtype:
        raise OptionError("A stretch is always 8 bits. Leave out dtype.")
    chosen = Options(reading, Analysis(standardize=standardize), writing, resources)
    return _perform(Job("stretch", [STRETCH], chosen), inputs, output)


def inverse(
    scores: Inputs, output: PathLike = DEFAULT_FOLDER, *, model: PathLike | PCA, **options: Any
) -> Result:
    """Write the bands that some components, perhaps edited, stand for. No report is saved."""
    reading, writing, resources = grouped(options, Reading, Writing, Resources)
    pca, stack = _pca(model), plan(scores, reading).stack
    # Zero is a score like any other, even all along a border.
    bands = (one if one.declares_fill else replace(one, fills=(), masks=()) for one in stack.bands)
    stack = replace(stack, bands=tuple(bands), other_files=(*stack.other_files, *_files(model)))
    if writing.dtype == "input" and pca.model.statistics.encoding is None:
        raise ModelError("--dtype input needs a model that records the bands' type. Fit it again.")
    target = result_folder(output) / RECONSTRUCTED
    earlier = partial(replaced_files, target.parent, "inverse", [target.name])
    with cube_of(reader_for(stack, resources)) as cube:
        statistics = pca.model.statistics
        rebuilt = pca.inverse_transform(cube, dtype=writing.float_type(statistics.dtype))
        encoding = statistics.encoding if writing.dtype == "input" else None
        write_staged(
            Output.of(rebuilt, None, encoding, statistics.dropped),
            target,
            writing,
            resources,
            earlier,
        )
        notes = list(stack.notes)
        if Bands.of(cube).named_components is None:
            notes.append(
                f"No band is named as a component, so they count from PC1 to PC{len(cube)}."
            )
    return Result(
        pca, {"command": "inverse", "files": [target.name], "notes": notes}, target.parent
    )


def info(inputs: Inputs, **options: Any) -> Report:
    """What `run` would read and write, with no pass over the scene."""
    chosen = Options.from_keywords(options)
    planned = plan(inputs, chosen.reading)
    stack = without_empty_bands(planned.stack, most_chunks=CHUNKS_FOR_INFO)
    checked_components(chosen.analysis.n_components, len(stack.bands))
    try:
        check_units(stack.variables, chosen.analysis)
    except InputError as error:
        stack = replace(stack, notes=(*stack.notes, str(error)))
    return inventory_of(
        stack, planned.choices, output_bytes(stack, [SCORES], chosen.analysis, chosen.writing)[1]
    )


def _perform(job: Job, inputs: Inputs | None, output: PathLike, **own: Any) -> Result:
    """`own` are the command's own options, as they were given."""
    inputs = names_in(() if inputs is None else inputs)
    options, folder = job.options, result_folder(output)
    if job.rasters and job.analysis.fill_gaps:
        job = replace(job, rasters=[*job.rasters, OBSERVED])
    purpose = Purpose(fills_gaps=job.analysis.fill_gaps, copies_clouds=DENOISED in job.rasters)
    with connected(options.resources) as resources:
        scenes = planned_scenes(inputs, own.get("scenes"), options.reading, purpose)
        line = command_line(job.command, inputs, options, **own)
        options = replace(options, resources=resources)
        return replace(job, scenes=scenes, options=options, line=line).perform(folder)


def _pca(model: PathLike | PCA) -> PCA:
    return model if isinstance(model, PCA) else load_model(model)


def _files(model: PathLike | PCA | None) -> tuple[str, ...]:
    return () if model is None or isinstance(model, PCA) else (anchored(model),)


def _with_settings(model: Model, options: dict[str, Any]) -> Model:
    """The components kept, their scaling and signs, and filling gaps can change with no new fit."""
    if options.get("method", model.analysis.method) != model.analysis.method:
        raise OptionError(f"--method cannot change a model that is {model.analysis.method}.")
    fitted = model.analysis.standardize
    if options.get("standardize", fitted) != fitted and not model.is_mnf:
        how = "with" if fitted else "without"
        raise OptionError(f"--standardize cannot change a model that was fitted {how} it.")
    keys = "n_components", "scaling", "fill_gaps"
    changes = {key: options[key] for key in keys if options.get(key) is not None}
    changed = replace(model, analysis=replace(model.analysis, **changes))
    changed.count(changed.analysis.n_components)
    return changed.flipped(parse_flips(options.get("flip", ())))
