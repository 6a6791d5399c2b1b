"""rasterpca denoise"""

from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from rasterpca.errors import OptionError
from rasterpca.options import (
    DEFAULT_FOLDER,
    INPUTS,
    OUTPUT,
    Analysis,
    Inputs,
    JobOptions,
    PathLike,
    Reading,
)
from rasterpca.options.declaration import Option, takes
from rasterpca.options.writing import Writing

if TYPE_CHECKING:
    from rasterpca.jobs.result import Result

DENOISED, RESIDUAL = "denoised.tif", "residual.tif"


@dataclass(eq=False)
class DenoiseOptions(JobOptions, Writing, Analysis, Reading):
    inputs: Annotated[Inputs, INPUTS]
    output: Annotated[PathLike, OUTPUT] = DEFAULT_FOLDER
    _: KW_ONLY
    residual: Annotated[bool, Option("Also write what was removed, as residual.tif.")] = False


@takes(DenoiseOptions)
def denoise_files(options: DenoiseOptions) -> "Result":
    """Remove noise, stripes, dead lines and spikes.

    Writes denoised.tif, in the units of the input, with the model and the reports. It needs no
    settings. With -k, it only rebuilds the bands from that many components.

    Returns
    -------
    The `Result`, whose `report` has each band's noise, stripes and spikes.

    Examples
    --------
    >>> len(denoise_files("data/b*.tif", "out", plots=False).report["noise_std"])
    6
    """
    from rasterpca.analysis.denoising import (
        apply_denoiser,
        fit_denoiser,
        top_components,
    )
    from rasterpca.analysis.fitting import fit_model
    from rasterpca.analysis.gaps import margin_for
    from rasterpca.analysis.noise_gauge import Measured, NoiseGauge
    from rasterpca.core.model import check_analysis
    from rasterpca.core.reduction import NO_MARGIN
    from rasterpca.cube.write import Output
    from rasterpca.inputs.plan import Purpose
    from rasterpca.jobs import rasters
    from rasterpca.jobs.job import Job
    from rasterpca.jobs.models import finish_with_model, model_documents
    from rasterpca.jobs.scenes import matched_scenes, plan_scenes
    from rasterpca.report.comparison import Comparer, compared_bands
    from rasterpca.report.previews import Previews
    from rasterpca.report.sections.gaps import gap_section
    from rasterpca.report.sections.noise import noise_section

    filters = options.n_components is None
    if filters and (
        unused := options.given
        & {"method", "scaling", "flip", "rotate", "weights", "noise", "robust"}
    ):
        raise OptionError(f"--{min(unused)} needs -k. With neither, denoise uses its own method.")
    purpose = Purpose(fills_gaps=options.fill_gaps, copies_clouds=True)
    stacks = plan_scenes(options.inputs, None, options, purpose)
    check_analysis(stacks[""].bands, options)
    names = [DENOISED, RESIDUAL] if options.residual else [DENOISED]
    planned = [rasters.planned_bands(name, stacks[""], options) for name in names]
    if options.fill_gaps:
        planned.append(rasters.PLANNED_OBSERVED)
    job = Job(
        "denoise", options, options.output, stacks, planned, model_documents(options, options)
    )
    with job.running():
        pixels = job.open(matched_scenes(stacks, options.fill_gaps), reads_twice=True)
        (scene,) = job.scenes
        dtype, error, moments = options.float_type(scene.bands.dtype), None, None
        found: Measured | None
        if filters:
            scene.reader.blocks.expect_overlap()  # so that the first pass keeps what the last needs
            denoiser, found = fit_denoiser(pixels, options.fill_gaps)
            model, margin = denoiser.model, denoiser.margin
            shown = compared_bands(model, found)[-1]
            clean, steps, total = apply_denoiser(denoiser, scene.bands, dtype, shown)
            scene.ride(total)
        else:
            gauge, steps = NoiseGauge(pixels, options.fill_gaps), None
            model = fit_model(pixels, Analysis.of(options))
            margin = margin_for(scene.bands, model.filler) if options.fill_gaps else NO_MARGIN
            found, clean = gauge.measure(model.moments), top_components(model, scene.bands, dtype)
            error = model.reconstruction_error(model.n_components, model.moments)
            moments = rasters.known_moments(
                model.reconstruction(model.n_components), model.statistics
            )

        bands, stored_as = scene.bands, scene.stored_as
        outputs = [
            rasters.bands_output(
                DENOISED, bands.with_values(clean), model, stored_as, options, moments
            )
        ]
        if options.residual:
            residual = bands.with_values((bands.pixels - clean).astype(dtype))
            outputs.append(Output.of([RESIDUAL], residual, dropped=scene.stack.dropped))
        if options.fill_gaps:
            outputs.append(rasters.observed_output(bands))
        previews = Previews(job.scenes, model) if options.plots else None
        comparer = Comparer(scene, clean, steps, model, found) if options.plots else None
        job.write(lambda _: outputs, margin)

        removed = total.result() if error is None else error
        comparison = comparer.comparison() if comparer else None
        own = [
            gap_section(model, model.statistics),
            noise_section(model, found, removed, comparison),
        ]
        return finish_with_model(job, model, previews, own, title="Denoising", rebuilt_error=error)
