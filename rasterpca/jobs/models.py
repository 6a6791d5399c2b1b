"""A model as a command's input, and as its result."""

from __future__ import annotations

from collections.abc import Sequence

from rasterpca.analysis.estimator import PCA, load_model
from rasterpca.core.methods import method_named
from rasterpca.core.model import Model
from rasterpca.core.strips import Array
from rasterpca.io.locations import anchored
from rasterpca.io.model_file import write_model
from rasterpca.jobs.job import Job
from rasterpca.jobs.result import MODEL, PAGE, REPORT, Result
from rasterpca.options import Analysis, JobOptions, PathLike
from rasterpca.report.gis.placing import PLACE
from rasterpca.report.previews import Previews
from rasterpca.report.section import Section
from rasterpca.report.sections.areas import area_section
from rasterpca.report.sections.model import model_sections
from rasterpca.report.spreadsheet import write_eigenvectors, write_series

EIGENVECTORS, SERIES, COMPOSITE = "eigenvectors.csv", "series.csv", "composite.png"
APPLIED = "The model was applied, not fitted: the statistics are those of its own fit."


def given_model(model: PathLike | PCA) -> tuple[Model, list[str]]:
    """The model, and its file if it has one."""
    if isinstance(model, PCA):
        return model.model, []
    return load_model(model).model, [anchored(model)]


def model_documents(options: JobOptions, analysis: Analysis) -> list[str]:
    """The files that `finish_with_model` writes."""
    pictures = [PAGE, COMPOSITE, COMPOSITE + PLACE] if options.plots else []
    series = [SERIES] if method_named(analysis.method).has_mean_field else []
    return [MODEL, REPORT, EIGENVECTORS, *series, *pictures]


def finish_with_model(
    job: Job,
    model: Model,
    previews: Previews | None,
    own: Sequence[Section],
    *,
    title: str = "",
    rebuilt_error: Array | None = None,
    is_applied: bool = False,
    last_notes: Sequence[str] = (),
) -> Result:
    """Write the model and its reports, in which a command's `own` sections follow the summary.

    The model `is_applied` if it was saved earlier, and not fitted by this job.
    """
    write_model(job.stage / MODEL, model)
    write_eigenvectors(job.stage / EIGENVECTORS, model)
    if model.method.has_mean_field:
        write_series(job.stage / SERIES, model)
    # --weights is refused with a saved model, and by the denoiser's own method.
    could_weigh = not is_applied and model.statistics.noise_variance is None
    if could_weigh and model.analysis.weights is None and not model.method.weighs_by_area:
        own = [*own, area_section(stack.grid for stack in job.stacks.values())]
    views = previews.views(model) if previews else None
    summary, *others = model_sections(model, views, title, rebuilt_error)
    cover = views.cover(job.stage / COMPOSITE) if views else None
    notes = [APPLIED, *last_notes] if is_applied else last_notes
    return job.finish([summary, *own, *others, Section(notes=notes)], model, cover)
