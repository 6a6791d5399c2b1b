"""The commands as library calls: paths in, files and a result out.

Their `options` are those of `Reading`, `Analysis`, `Writing` and `Resources` in
`rasterpca.options`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from rasterpca.arrays import Bands
from rasterpca.cluster import connected
from rasterpca.core.model import Model, check_units
from rasterpca.cube import cube_of, reader_for
from rasterpca.errors import InputError, ModelError, OptionError
from rasterpca.export import Output, write_staged
from rasterpca.inputs.empty import without_empty_bands
from rasterpca.inputs.expand import Inputs
from rasterpca.inputs.plan import plan
from rasterpca.job import Job, output_bytes
from rasterpca.options import (
    DEFAULT_FOLDER,
    Options,
    PathLike,
    Reading,
    Resources,
    Writing,
    grouped,
)
from rasterpca.pca import PCA, load_model
from rasterpca.report.inventory import inventory_of
from rasterpca.report.values import Report
from rasterpca.results import DENOISED, RECONSTRUCTED, RESIDUAL, SCORES, Result, replaced_files
from rasterpca.scenes import planned_scenes


def run(
    inputs: Inputs | None = None,
    output: PathLike = DEFAULT_FOLDER,
    *,
    scenes: Sequence[Inputs] | None = None,
    model: PathLike | PCA | None = None,
    reconstruct: bool = False,
    **options: Any,
) -> Result:
    """Fit a PCA and write its scores, model and report to the folder `output`.

    With `scenes` in place of `inputs`, one model is fitted on them all and applied to each.
    A saved `model` is applied with no fit. `reconstruct` also writes the bands rebuilt from the
    kept components.
    """
    rasters = [SCORES, RECONSTRUCTED] if reconstruct else [SCORES]
    chosen = Options.from_keywords(options)
    if chosen.writing.dtype == "input" and not reconstruct:
        raise OptionError("--dtype input is for rebuilt bands, not scores. Add --reconstruct.")
    applied = None
    if model is not None:
        applied = _with_settings(_pca(model).model, options)
        chosen = replace(chosen, analysis=applied.analysis)
    return _perform("run", inputs, scenes, output, rasters, chosen, applied, _files(model))


def fit(
    inputs: Inputs | None = None,
    output: PathLike = DEFAULT_FOLDER,
    *,
    scenes: Sequence[Inputs] | None = None,
    **options: Any,
) -> Result:
    """Write the model and the report, and no raster. `scenes` may lie on any grids."""
    return _perform("fit", inputs, scenes, output, [], Options.from_keywords(options))


def denoise_files(
    inputs: Inputs, output: PathLike = DEFAULT_FOLDER, *, residual: bool = False, **options: Any
) -> Result:
    """Write the bands with less noise, and with `residual` also what was removed.

    Given `n_components`, they are exactly those rebuilt from their top components.
    """
    chosen = Options.from_keywords(options)
    if chosen.analysis.n_components is None and "method" in options:
        raise OptionError("--method needs -k. With neither, denoise uses its own, better method.")
    if chosen.reading.clouds == "mask":  # clouds are copied unchanged, so they must be read
        chosen = replace(chosen, reading=replace(chosen.reading, clouds="score"))
    return _perform("denoise", inputs, None, output, [DENOISED, *[RESIDUAL] * residual], chosen)


def inverse(
    scores: Inputs, output: PathLike = DEFAULT_FOLDER, *, model: PathLike | PCA, **options: Any
) -> Result:
    """Write the bands that some components, perhaps edited, stand for. No report is saved."""
    reading, writing, resources = grouped(options, Reading, Writing, Resources)
    pca, stack = _pca(model), plan(scores, reading).stack
    # Zero is a score like any other, even all along a border.
    bands = (one if one.declares_fill else replace(one, fills=(), masks=()) for one in stack.bands)
    stack = replace(stack, bands=tuple(bands), other_files=(*stack.other_files, *_files(model)))
    if writing.dtype == "input" and pca.model.sample.storage is None:
        raise ModelError("--dtype input needs a model that records the bands' type. Fit it again.")
    target = Path(output, RECONSTRUCTED)
    replaced_files(target.parent, "inverse", [target.name])
    with cube_of(reader_for(stack, resources)) as cube:
        sample = pca.model.sample
        rebuilt = pca.inverse_transform(cube, dtype=writing.float_type(sample.dtype))
        storage = sample.storage if writing.dtype == "input" else None
        write_staged(Output.of(rebuilt, None, storage, sample.dropped), target, writing, resources)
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
    stack = without_empty_bands(planned.stack)
    try:
        check_units(stack.variables, chosen.analysis)
    except InputError as error:
        stack = replace(stack, notes=(*stack.notes, str(error)))
    return inventory_of(stack, planned.choices, output_bytes(stack, [SCORES], chosen)[1])


def _perform(
    command: str,
    inputs: Inputs | None,
    scenes: Sequence[Inputs] | None,
    output: PathLike,
    rasters: list[str],
    options: Options,
    model: Model | None = None,
    model_files: tuple[str, ...] = (),
) -> Result:
    with connected(options.resources) as resources:
        planned = planned_scenes(inputs, scenes, options.reading)
        job = Job(
            command, planned, rasters, replace(options, resources=resources), model, model_files
        )
        return job.perform(Path(output))


def _pca(model: PathLike | PCA) -> PCA:
    return model if isinstance(model, PCA) else load_model(model)


def _files(model: PathLike | PCA | None) -> tuple[str, ...]:
    return () if model is None or isinstance(model, PCA) else (str(model),)


def _with_settings(model: Model, options: dict[str, Any]) -> Model:
    """How many components, and their scaling, can change with no new fit."""
    if options.get("method", model.analysis.method) != model.analysis.method:
        raise OptionError(f"--method cannot change a model that is {model.analysis.method}.")
    if options.get("standardize") and not (model.analysis.standardize or model.is_mnf):
        raise OptionError("--standardize cannot change a model that was fitted without it.")
    changes = {key: options[key] for key in ("n_components", "scaling") if options.get(key)}
    changed = replace(model, analysis=replace(model.analysis, **changes))
    changed.count(changed.analysis.n_components)
    return changed
