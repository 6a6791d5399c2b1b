"""rasterpca orient"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Annotated

from rasterpca.errors import InputError, OptionError
from rasterpca.options import DEFAULT_FOLDER, OUTPUT, Inputs, JobOptions, PathLike, Reading
from rasterpca.options.declaration import Option, takes
from rasterpca.options.objects import Segmentation

if TYPE_CHECKING:
    from rasterpca.jobs.result import Result

OBJECTS, PICTURE = "objects.geojson", "objects.png"


@dataclass(eq=False)
class OrientOptions(JobOptions, Segmentation, Reading):
    raster: Annotated[
        Inputs,
        Option(
            "A binary mask, a label image, or one band to threshold.",
            "RASTER",
            is_path=True,
            is_argument=True,
        ),
    ]
    output: Annotated[PathLike, OUTPUT] = DEFAULT_FOLDER
    fit_mask: None = field(default=None, init=False)  # there is no fit

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.clouds == "score":
            raise OptionError("orient has no fit to leave clouds out of. Use --clouds mask.")
        self.resampling = self.resampling or "nearest"  # labels cannot be mixed


@takes(OrientOptions)
def orient(options: OrientOptions) -> "Result":
    """Measure the centre, size and direction of each object.

    An object is a patch of a mask, a label, or a patch beyond a threshold. Writes objects.geojson
    and objects.png. Azimuths are in degrees clockwise from north.

    Returns
    -------
    The `Result`, whose `objects` is the table that `find_objects` gives.

    Examples
    --------
    >>> water = orient("data/b5.tif", "out", threshold=20, below=True, min_area=1e6)
    >>> len(water.objects)
    1
    """
    from rasterpca.analysis.objects.finding import COPIES, trace_objects
    from rasterpca.cube.bands import NODATA_GIVEN
    from rasterpca.inputs.notes import files_of
    from rasterpca.inputs.plan import Purpose
    from rasterpca.io.geojson import write_points
    from rasterpca.jobs.job import Job
    from rasterpca.jobs.scenes import plan_scenes
    from rasterpca.report.object_picture import draw_objects, is_our_drawing
    from rasterpca.report.section import Section
    from rasterpca.report.sections.objects import object_section

    stacks = plan_scenes(options.raster, None, options, Purpose(as_drawing=True))
    bands, segmentation = stacks[""].bands, Segmentation.of(options)
    is_colour = [band.variable.role for band in bands] == ["red", "green", "blue"]
    if len(bands) > 1 and not is_colour:
        raise InputError(
            f"Objects are found in one band, and there are {len(bands)} in {files_of(bands)}. "
            "Choose one with --bands."
        )
    documents = [OBJECTS, PICTURE] if options.plots else [OBJECTS]
    job = Job("orient", options, options.output, stacks, documents=documents)
    job.leftovers = lambda: [PICTURE] if is_our_drawing(job.folder / PICTURE) else []
    with job.running():
        pixels, notes = job.open(stacks, reads_twice=True, weight=COPIES), []
        if is_colour:
            notes.append("The three colours are averaged.")
            if segmentation.threshold is None:
                segmentation.threshold = "otsu"
        palette = str(bands[0].raster) if bands[0].raster.has_palette else ""
        is_settled = getattr(options.raster, "attrs", {}).get(NODATA_GIVEN)  # by open_bands
        finds_collar = options.fills is None and not is_settled
        found = trace_objects(pixels, segmentation, finds_collar, palette)
        write_points(job.stage / OBJECTS, found.columns)
        if options.plots:
            window = stacks[""].grid.window
            draw_objects(job.stage / PICTURE, found.grey, found.objects, found.ground, window)
        result = job.finish([Section(notes=notes), object_section(found)])
    return replace(result, objects=found.frame)
