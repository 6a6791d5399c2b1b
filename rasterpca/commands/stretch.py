"""rasterpca stretch"""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Annotated

from rasterpca.errors import InputError
from rasterpca.options import (
    DEFAULT_FOLDER,
    INPUTS,
    OUTPUT,
    ROBUST,
    STANDARDIZE,
    Analysis,
    Inputs,
    JobOptions,
    PathLike,
    Reading,
)
from rasterpca.options.declaration import takes
from rasterpca.options.writing import Writing

if TYPE_CHECKING:
    from rasterpca.jobs.result import Result

# Not report.html, so that a stretch can share its folder with the result of another command.
STRETCH, PAGE = "stretch.tif", "stretch.html"


@dataclass(eq=False)
class StretchOptions(JobOptions, Writing, Reading):
    inputs: Annotated[Inputs, INPUTS]
    output: Annotated[PathLike, OUTPUT] = DEFAULT_FOLDER
    _: KW_ONLY
    standardize: Annotated[bool | None, STANDARDIZE] = None
    robust: Annotated[bool, ROBUST] = False
    dtype: None = field(default=None, init=False)  # it is always 8 bits


@takes(StretchOptions)
def stretch(options: StretchOptions) -> "Result":
    """Bring out faint colours with a decorrelation stretch.

    Takes three or more bands and writes them as 8 bits in stretch.tif, where the first three show
    as red, green and blue. stretch.html shows them before and after.

    Returns
    -------
    The `Result`, with the `pca` behind the stretch.

    Examples
    --------
    >>> stretch("data/b*.tif", "out", bands="6,4,1")
    <Result in out: stretch.tif, stretch.html, stretch.qml>
    """
    from itertools import zip_longest

    from rasterpca.analysis.fitting import fit_model
    from rasterpca.core.encoding import Encoding
    from rasterpca.core.model import check_units
    from rasterpca.core.stretch import decorrelation, stretchable
    from rasterpca.core.variables import Variable
    from rasterpca.cube.write import Output
    from rasterpca.inputs.notes import files_of
    from rasterpca.inputs.plan import Purpose
    from rasterpca.io.write.geotiff import COLOURS
    from rasterpca.jobs.job import Job, PlannedRaster
    from rasterpca.jobs.rasters import known_moments
    from rasterpca.jobs.scenes import matched_scenes, plan_scenes
    from rasterpca.report.html.document import is_our_page
    from rasterpca.report.section import Section
    from rasterpca.report.sections.model import model_sections
    from rasterpca.report.sections.stretch import StretchPage

    stacks = plan_scenes(options.inputs, None, options, Purpose())
    planned = PlannedRaster([STRETCH], len(stacks[""].bands), len(stacks[""].bands))
    job = Job(
        "stretch", options, options.output, stacks, [planned], [PAGE] if options.plots else []
    )
    job.leftovers = lambda: [PAGE] if is_our_page(job.folder / PAGE) else []
    with job.running():
        stacks = matched_scenes(stacks, fill_gaps=False)
        if (count := len(stacks[""].bands)) < 3:
            files = files_of(stacks[""].bands)
            raise InputError(f"A stretch needs three or more bands, not the {count} of {files}.")
        check_units(stacks[""].variables, Analysis(standardize=options.standardize))
        pixels = job.open(stacks, reads_twice=True)
        # A stretch whitens the bands, so none can drown the others.
        model = fit_model(
            pixels, Analysis(standardize=bool(options.standardize), robust=options.robust)
        )
        bands = pixels.first
        affine = decorrelation(model)
        array = bands.with_values(bands.apply(affine, "float32"))
        moments = known_moments(affine, model.statistics)
        output = Output.of([STRETCH], array, moments, Encoding.plain("uint8", count))
        coloured = [Variable(name, colour) for name, colour in zip_longest(model.names, COLOURS)]
        page = StretchPage(job.scenes, model, affine) if options.plots else None
        job.write(lambda _: [replace(output, layout=replace(output.layout, variables=coloured))])
        sections, cover = page.contents() if page else ([], None)
        sections += [Section(values=one.values) for one in model_sections(model)]
        sections.append(Section(notes=model.statistics.notes))
        if flat := int((~stretchable(model)).sum()):
            note = (
                f"{flat} of the {count} components hold nothing but rounding, and are left out: "
                "some bands are constant, copies or blends, and stay correlated."
            )
            sections.append(Section(notes=[note]))
        return job.finish(sections, model, cover)
