"""rasterpca run"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Annotated

from rasterpca.errors import OptionError
from rasterpca.options import (
    DEFAULT_FOLDER,
    INPUTS,
    OUTPUT,
    SCENES,
    Analysis,
    Inputs,
    JobOptions,
    PathLike,
    Reading,
)
from rasterpca.options.declaration import Option, takes
from rasterpca.options.writing import Writing

if TYPE_CHECKING:
    from rasterpca.analysis.estimator import PCA
    from rasterpca.core.model import Model
    from rasterpca.cube.pixels import FileScene
    from rasterpca.jobs.result import Result

MOSAIC = "pcs.vrt"


@dataclass(eq=False)
class RunOptions(JobOptions, Writing, Analysis, Reading):
    inputs: Annotated[Inputs | None, INPUTS] = None
    output: Annotated[PathLike, OUTPUT] = DEFAULT_FOLDER
    _: KW_ONLY
    scenes: Annotated[Sequence[Inputs] | None, SCENES] = None
    model: Annotated[
        "PathLike | PCA | None",
        Option(
            "Apply this saved model.json, and do not fit a new one.",
            "FILE",
            is_path=True,
            extension="json",
        ),
    ] = None
    reconstruct: Annotated[
        bool, Option("Also write reconstructed.tif: the bands rebuilt from the kept components.")
    ] = False
    split: Annotated[bool, Option("Write pc1.tif, pc2.tif and so on, not one pcs.tif.")] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dtype == "input" and not self.reconstruct:
            raise OptionError("--dtype input is for rebuilt bands, not scores. Add --reconstruct.")


@takes(RunOptions)
def run(options: RunOptions) -> "Result":
    """Run a PCA and write the component images.

    Writes pcs.tif, the model and the reports. Open report.html to see the variance, the loadings
    and a picture of each component. With --scene, one model is fitted on all the scenes and applied
    to each.

    Returns
    -------
    The `Result`, with the fitted `pca` and the `report`.

    Examples
    --------
    >>> run("data/b*.tif", "out", n_components="99%").pca.n_components_
    3
    """
    from rasterpca.analysis.fitting import fit_model, measure_for
    from rasterpca.analysis.gaps import filling_as, filling_weight, margin_for, sharing_reads
    from rasterpca.analysis.projection import Projection
    from rasterpca.core.methods import method_named
    from rasterpca.core.model import check_analysis
    from rasterpca.core.reduction import NO_MARGIN
    from rasterpca.cube.write import Output
    from rasterpca.inputs.plan import Purpose
    from rasterpca.io.write.mosaic import can_mosaic, write_mosaic
    from rasterpca.jobs import rasters
    from rasterpca.jobs.job import Job
    from rasterpca.jobs.models import finish_with_model, given_model, model_documents
    from rasterpca.jobs.scenes import first_of, matched_scenes, plan_scenes
    from rasterpca.report.previews import Previews
    from rasterpca.report.sections.gaps import gap_section

    saved, model_files = (None, []) if options.model is None else given_model(options.model)
    saved = saved and _with_settings(saved, options)
    analysis = saved.analysis if saved else Analysis.of(options)
    purpose = Purpose(fills_gaps=analysis.fill_gaps)
    stacks = plan_scenes(options.inputs, options.scenes, options, purpose)
    if not saved:
        check_analysis(first_of(stacks).bands, analysis)
    planned = [rasters.planned_scores(first_of(stacks), analysis, options, options.split)]
    if options.reconstruct:
        planned.append(rasters.planned_bands(rasters.RECONSTRUCTED, first_of(stacks), options))
    if analysis.fill_gaps:
        planned.append(rasters.PLANNED_OBSERVED)
    if method_named(analysis.method).has_mean_field:
        planned.append(rasters.PLANNED_MEAN)
    has_mosaic = bool(options.scenes) and can_mosaic([stack.grid for stack in stacks.values()])
    documents = ([MOSAIC] if has_mosaic else []) + model_documents(options, analysis)
    job = Job("run", options, options.output, stacks, planned, documents, model_files)

    def outputs_of(scene: "FileScene") -> list[Output]:
        projection, kept = Projection(model, scene.bands), model.n_components
        outputs = [rasters.scores_output(projection, statistics, options, options.split)]
        if options.reconstruct:
            bands = projection.rebuilt(kept, options.float_type(scene.bands.dtype))
            moments = rasters.known_moments(model.reconstruction(kept), statistics)
            outputs.append(
                rasters.bands_output(
                    rasters.RECONSTRUCTED, bands, model, scene.stored_as, options, moments
                )
            )
        if analysis.fill_gaps:
            outputs.append(rasters.observed_output(sharing_reads(scene.bands, margin)))
        if model.method.has_mean_field:
            mean = projection.mean_field(options.float_type(scene.bands.dtype))
            outputs.append(Output.of([rasters.MEAN], mean))
        return outputs

    with job.running():
        # A saved model needs no first pass, except to report how well it rebuilds or fills.
        measures = not saved or options.reconstruct or analysis.fill_gaps
        weight = filling_weight(len(first_of(stacks).bands)) if analysis.fill_gaps else 1
        matched = matched_scenes(stacks, analysis.fill_gaps, saved)
        pixels = job.open(matched, reads_twice=measures, weight=weight)
        model = saved or fit_model(pixels, analysis)
        statistics = None  # of this input, which differ from a saved model's own
        if not saved:
            statistics = model.statistics
        elif measures:
            statistics = measure_for(saved, pixels)
            model = filling_as(saved, statistics)
        margin = margin_for(pixels.first, model.filler) if analysis.fill_gaps else NO_MARGIN
        gaps = [gap_section(model, statistics)] if statistics else []
        previews = Previews(job.scenes, model) if options.plots else None
        scores = job.write(outputs_of, margin)
        notes, error = [], None
        if has_mosaic:
            write_mosaic(job.stage / MOSAIC, *scores)
        elif options.scenes:
            notes.append(f"There is no {MOSAIC}: the scenes are not all north-up in one CRS.")
        if options.reconstruct and statistics:
            error = model.reconstruction_error(model.n_components, statistics.moments)
        return finish_with_model(
            job,
            model,
            previews,
            gaps,
            rebuilt_error=error,
            is_applied=bool(saved),
            last_notes=notes,
        )


def _with_settings(model: "Model", options: RunOptions) -> "Model":
    """The model with this run's -k, --scaling, --flip and --fill-gaps. Others need a new fit."""
    fitted = model.analysis
    if "method" in options.given and options.method != fitted.method:
        raise OptionError(f"--method cannot change a model that is {fitted.method}.")
    for name in sorted(options.given & {"rotate", "weights", "noise", "robust"}):
        value = getattr(options, name)
        if value is not None and value is not False:
            raise OptionError(f"--{name} needs a new fit, and --model makes none. Leave one out.")
    is_changed = options.standardize not in (None, fitted.standardize)
    if is_changed and not model.method.is_unit_free:
        how = "with" if fitted.standardize else "without"
        raise OptionError(f"--standardize cannot change a model that was fitted {how} it.")
    names = options.given & {"n_components", "scaling", "fill_gaps"}
    changes = {name: getattr(options, name) for name in names if getattr(options, name) is not None}
    changed = replace(model, analysis=replace(fitted, **changes))
    changed.count(changed.analysis.n_components)  # refuses too many
    return changed.flipped(options.flips)
