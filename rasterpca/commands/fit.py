"""rasterpca fit"""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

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
from rasterpca.options.declaration import takes

if TYPE_CHECKING:
    from rasterpca.jobs.result import Result


@dataclass(eq=False)
class FitOptions(JobOptions, Analysis, Reading):
    inputs: Annotated[Inputs | None, INPUTS] = None
    output: Annotated[PathLike, OUTPUT] = DEFAULT_FOLDER
    _: KW_ONLY
    scenes: Annotated[Sequence[Inputs] | None, SCENES] = None


@takes(FitOptions)
def fit(options: FitOptions) -> "Result":
    """Fit a model on one scene or many, without writing rasters.

    Writes the reports, and a model.json that the run command can apply to other scenes. The scenes
    may be on different grids.

    Returns
    -------
    The `Result`, with the fitted `pca` and the `report`.

    Examples
    --------
    >>> fit("data/b*.tif", "out", plots=False)
    <Result in out: model.json, report.json, eigenvectors.csv>
    """
    from rasterpca.analysis.fitting import fit_model
    from rasterpca.core.model import check_analysis
    from rasterpca.inputs.plan import Purpose
    from rasterpca.jobs.job import Job
    from rasterpca.jobs.models import finish_with_model, model_documents
    from rasterpca.jobs.scenes import first_of, matched_scenes, plan_scenes
    from rasterpca.report.previews import Previews
    from rasterpca.report.sections.gaps import gap_section

    stacks = plan_scenes(
        options.inputs, options.scenes, options, Purpose(fills_gaps=options.fill_gaps)
    )
    check_analysis(first_of(stacks).bands, options)
    job = Job("fit", options, options.output, stacks, documents=model_documents(options, options))
    with job.running():
        pixels = job.open(matched_scenes(stacks, options.fill_gaps), reads_twice=options.robust)
        previews = Previews(job.scenes, None) if options.plots else None
        model = fit_model(pixels, Analysis.of(options))
        return finish_with_model(job, model, previews, [gap_section(model, model.statistics)])
