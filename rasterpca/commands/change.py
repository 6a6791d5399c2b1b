"""rasterpca change"""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import TYPE_CHECKING, Annotated

from rasterpca.options import DEFAULT_FOLDER, OUTPUT, Inputs, JobOptions, PathLike, Reading
from rasterpca.options.declaration import Option, takes
from rasterpca.options.detection import ChangeRule
from rasterpca.options.writing import Writing

if TYPE_CHECKING:
    from rasterpca.io.read.source import Stack
    from rasterpca.jobs.result import Result

MAGNITUDE, CHANGE, VARIATES = "magnitude.tif", "change.tif", "variates.tif"
POLYGONS = "changes.geojson"
PALETTE = {0: (235, 235, 235, 255), 1: (230, 30, 40, 255), 255: (0, 0, 0, 0)}


def _date(words: str, metavar: str) -> Option:
    return Option(words, metavar, is_path=True, is_argument=True)


@dataclass(eq=False)
class ChangeOptions(JobOptions, Writing, ChangeRule, Reading):
    before: Annotated[
        Inputs,
        _date(
            "The date before the change: a product, a multi-band file or a quoted glob.", "BEFORE"
        ),
    ]
    after: Annotated[
        Inputs, _date("The date after the change. Its bands and grid may differ.", "AFTER")
    ]
    output: Annotated[PathLike, OUTPUT] = DEFAULT_FOLDER
    _: KW_ONLY
    variates: Annotated[
        bool,
        Option(
            "Also write the MAD variates as variates.tif. Their signs tell kinds of change apart.",
            title="Change",
        ),
    ] = False
    dtype: None = field(default=None, init=False)  # each raster has its own


@takes(ChangeOptions)
def change(options: ChangeOptions) -> "Result":
    """Map what changed between two dates.

    Writes change.tif (1 where the ground changed), magnitude.tif, changes.geojson and the reports.
    It needs no settings, and the dates may differ in gain, offset or sensor.

    Returns
    -------
    The `Result`, whose `report` has the `threshold` and the `changed_hectares`.

    Examples
    --------
    >>> change("data/b[123].tif", "data/b[123].tif", "out").report["changed_hectares"]
    0.0
    """
    from rasterpca.analysis.change.detection import find_change
    from rasterpca.analysis.change.patches import largest_patches
    from rasterpca.analysis.change.polygons import patch_table, write_polygons
    from rasterpca.core.change.alteration import MOST_PAIRS
    from rasterpca.core.encoding import Encoding
    from rasterpca.cube.given import plan_inputs_together
    from rasterpca.cube.write import Output
    from rasterpca.engine.chunks import as_chunks
    from rasterpca.engine.executor import Total
    from rasterpca.inputs.empty import without_empty_bands
    from rasterpca.inputs.plan import Purpose
    from rasterpca.inputs.sampled_fill import with_sampled_fill
    from rasterpca.io.geo.areas import PixelAreas
    from rasterpca.jobs.job import Job, PlannedRaster
    from rasterpca.jobs.result import PAGE, REPORT
    from rasterpca.jobs.scenes import replacing_scene_advice
    from rasterpca.report.sections.change import ChangePictures, change_sections

    dates, reading = (options.before, options.after), Reading.of(options)
    with replacing_scene_advice("Both dates must show the same ground; --bounds takes a part."):
        plans = plan_inputs_together(dates, reading, Purpose(believes_clouds=True))
    stacks = [one.stack for one in plans]
    planned = [PlannedRaster([MAGNITUDE], 4, 4), PlannedRaster([CHANGE], 1, 1)]
    if options.variates:
        pairs = min(MOST_PAIRS, *(len(stack.bands) for stack in stacks))
        planned.append(PlannedRaster([VARIATES], 4, 4 * pairs))
    documents = [POLYGONS, REPORT, *([PAGE] if options.plots else [])]
    job = Job(
        "change", options, options.output, {"": stacks[0]}, planned, documents, beside=stacks[1:]
    )
    with job.running():
        stacks = [without_empty_bands(stack, least=1) for stack in stacks]
        # `find_change` can tell fill from a flat patch of change, but resampling would blur both.
        stacks = [with_sampled_fill(one) if _is_resampled(one) else one for one in stacks]
        job.open({"": stacks[0]}, reads_twice=True, beside=stacks[1:])
        (before,), (after,) = job.scenes, job.scenes_beside
        for date in (before, after):  # so that the first pass keeps what the last needs
            date.reader.blocks.expect_overlap()
        found = find_change(before, after, options, job.resources)

        classes = Output.of(
            [CHANGE], found.changed, encoding=Encoding("uint8", 255, (1.0,), (0.0,))
        )
        outputs = [
            Output.of([MAGNITUDE], found.magnitude),
            replace(classes, layout=replace(classes.layout, palette=PALETTE)),
        ]
        if options.variates:
            outputs.append(Output.of([VARIATES], found.variates))
        patching = largest_patches(PixelAreas.of(found.ground))
        total = before.ride(Total(patching, as_chunks(found.changed.data)))
        pictures = ChangePictures(before, after, found) if options.plots else None
        job.write(lambda _: outputs, found.detector.margin)

        patches = total.result()
        table = patch_table(patches, found.ground)
        write_polygons(job.stage / POLYGONS, patches, table, found.ground)
        sections = change_sections(found, patches, table, (before, after), pictures)
        return job.finish(sections, cover=pictures.cover() if pictures else None)


def _is_resampled(stack: "Stack") -> bool:
    from rasterpca.io.read.resample import placement

    grids = {band.raster.grid for band in stack.bands}
    return not all(placement(grid, stack.grid, stack.resampling).keeps_pixels for grid in grids)
