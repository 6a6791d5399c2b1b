"""rasterpca inverse"""

from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Annotated

from rasterpca.errors import ModelError
from rasterpca.options import DEFAULT_FOLDER, OUTPUT, Inputs, JobOptions, PathLike, Reading
from rasterpca.options.declaration import Option, takes
from rasterpca.options.writing import Writing

if TYPE_CHECKING:
    from rasterpca.analysis.estimator import PCA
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
    from rasterpca.jobs.job import Job, PlannedRaster
    from rasterpca.jobs.models import given_model
    from rasterpca.jobs.rasters import RECONSTRUCTED, bands_output
    from rasterpca.jobs.scores import plan_scores

    model, model_files = given_model(options.model)
    encoding, dtype = model.statistics.encoding, options.float_type(model.statistics.dtype)
    if options.dtype == "input" and encoding is None:
        raise ModelError("--dtype input needs a model that records the bands' type. Fit it again.")
    stack = plan_scores(options.scores, model, options)
    stacks = {"": stack}
    written = encoding.dtype if encoding and options.dtype == "input" else dtype
    size = len(model.names) * np.dtype(written).itemsize
    planned = [PlannedRaster([RECONSTRUCTED], size, size)]
    job = Job("inverse", options, options.output, stacks, planned, other_inputs=model_files)
    with job.running():
        scores = job.open(stacks, reads_twice=False).first
        rebuilt = bands_from_scores(model, scores, dtype)
        stored_as = encoding, model.statistics.dropped
        job.write(lambda _: [bands_output(RECONSTRUCTED, rebuilt, model, stored_as, options)])
        return job.finish([], model)
