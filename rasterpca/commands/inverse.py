"""rasterpca inverse"""

from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from rasterpca.errors import ModelError
from rasterpca.options import DEFAULT_FOLDER, OUTPUT, Inputs, JobOptions, PathLike, Reading
from rasterpca.options.declaration import Option, takes
from rasterpca.options.writing import Writing

if TYPE_CHECKING:
    from rasterpca.analysis.estimator import PCA
    from rasterpca.io.read.source import Stack
    from rasterpca.jobs.result import Result


@dataclass(eq=False)
class InverseOptions(JobOptions, Writing, Reading):
    scores: Annotated[
        Inputs,
        Option("pcs.tif, or a file for each component.", "PCS...", is_path=True, is_argument=True),
    ]
    output: Annotated[PathLike, OUTPUT] = DEFAULT_FOLDER
    _: KW_ONLY
    model: Annotated[
        "PathLike | PCA",
        Option("The model.json that made the components.", "FILE", is_path=True, extension="json"),
    ]
    fit_mask: None = field(default=None, init=False)  # there is no fit


@takes(InverseOptions)
def inverse(options: InverseOptions) -> "Result":
    """Turn components back into bands (inverse PCA).

    Writes reconstructed.tif. You can edit the components first, or give only some of them: those
    left out count as zero.

    Returns
    -------
    The `Result`, whose `report` has only its files and notes.

    Examples
    --------
    >>> result = rasterpca.run("data/b*.tif", "out", n_components=3, plots=False)
    >>> inverse("out/pcs.tif", "back", model=result.pca)
    <Result in back: reconstructed.tif, reconstructed.qml>
    """
    import numpy as np

    from rasterpca.analysis.projection import bands_from_scores
    from rasterpca.core.variables import Variable
    from rasterpca.cube.given import input_names
    from rasterpca.inputs.plan import Purpose
    from rasterpca.jobs.job import Job, PlannedRaster
    from rasterpca.jobs.models import given_model
    from rasterpca.jobs.rasters import RECONSTRUCTED, bands_output
    from rasterpca.jobs.scenes import plan_scenes
    from rasterpca.report.section import Section

    model, model_files = given_model(options.model)
    encoding, dtype = model.statistics.encoding, options.float_type(model.statistics.dtype)
    if options.dtype == "input" and encoding is None:
        raise ModelError("--dtype input needs a model that records the bands' type. Fit it again.")
    given = input_names(options.scores)
    stack = plan_scenes(given, None, options, Purpose())[""]
    if model.method.has_mean_field and (mean := _mean_beside(given[0], stack, len(model.names))):
        stack = plan_scenes([*given, mean], None, options, Purpose())[""]
    # Zero is a score like any other, even all along a border.
    bands = (one if one.declares_fill else replace(one, fills=(), masks=()) for one in stack.bands)
    if model.method.has_mean_field:  # a Zarr store of one band is named after its file
        last = Variable(f"PC{len(model.names)}")
        bands = (replace(one, variable=last) if one.name == "mean" else one for one in bands)
    stacks = {"": replace(stack, bands=tuple(bands), finds_fill=False)}
    written = encoding.dtype if encoding and options.dtype == "input" else dtype
    size = len(model.names) * np.dtype(written).itemsize
    planned = [PlannedRaster([RECONSTRUCTED], size, size)]
    job = Job("inverse", options, options.output, stacks, planned, other_inputs=model_files)
    with job.running():
        scores = job.open(stacks, reads_twice=False).first
        rebuilt, stored_as = (
            bands_from_scores(model, scores, dtype),
            (encoding, model.statistics.dropped),
        )
        job.write(lambda _: [bands_output(RECONSTRUCTED, rebuilt, model, stored_as, options)])
        note = f"No band is named as a component, so they count from PC1 to PC{len(stack.bands)}."
        return job.finish([] if scores.named_components else [Section(notes=[note])], model)


def _mean_beside(path: str, scores: "Stack", last: int) -> str | None:
    """The mean field that lies beside some scores, if they lack it: their `last` component."""
    from rasterpca.jobs.rasters import MEAN

    names = [band.name.upper() for band in scores.bands]
    if len(names) == last or any(name == "MEAN" or f"PC{last}" in name for name in names):
        return None
    mean = (Path(path).parent / MEAN).with_suffix(Path(path).suffix)
    return str(mean) if mean.is_file() or (mean.suffix and mean.is_dir()) else None
