"""rasterpca anomalies"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated

from rasterpca.options import DEFAULT_FOLDER, INPUTS, OUTPUT, Inputs, JobOptions, PathLike, Reading
from rasterpca.options.declaration import takes
from rasterpca.options.detection import AnomalyRule
from rasterpca.options.writing import Writing

if TYPE_CHECKING:
    from rasterpca.jobs.result import Result

SCORE, POINTS = "score.tif", "anomalies.geojson"


@dataclass(eq=False)
class AnomaliesOptions(JobOptions, Writing, AnomalyRule, Reading):
    inputs: Annotated[Inputs, INPUTS]
    output: Annotated[PathLike, OUTPUT] = DEFAULT_FOLDER
    dtype: None = field(default=None, init=False)  # scores are float32


@takes(AnomaliesOptions)
def anomalies(options: AnomaliesOptions) -> "Result":
    """Find pixels whose spectrum is unlike their surroundings.

    Writes score.tif (higher is more anomalous), anomalies.geojson (the 100 strongest, ranked) and
    the reports. It needs no settings and no target spectrum.

    Returns
    -------
    The `Result`, whose `report` lists the `strongest` anomalies.

    Examples
    --------
    >>> anomalies("data/b*.tif", "out", plots=False)
    <Result in out: score.tif, anomalies.geojson, report.json>
    """
    import numpy as np

    from rasterpca.analysis.anomalies import COVERAGE, fit_detector, scores_of
    from rasterpca.core.anomalies.peaks import PEAKS
    from rasterpca.cube.write import Output
    from rasterpca.engine.chunks import as_chunks
    from rasterpca.engine.executor import Total
    from rasterpca.inputs.empty import without_empty_bands
    from rasterpca.inputs.plan import Purpose
    from rasterpca.inputs.sampled_fill import with_sampled_fill
    from rasterpca.io.geo.ground import Ground
    from rasterpca.io.geojson import position_columns, write_points
    from rasterpca.jobs.job import Job, PlannedRaster
    from rasterpca.jobs.result import PAGE, REPORT
    from rasterpca.jobs.scenes import plan_scenes
    from rasterpca.report.sections.anomalies import AnomalyPictures, anomaly_sections

    stacks = plan_scenes(options.inputs, None, options, Purpose())
    documents = [POINTS, REPORT, *([PAGE] if options.plots else [])]
    job = Job(
        "anomalies", options, options.output, stacks, [PlannedRaster([SCORE], 4, 4)], documents
    )
    with job.running():
        stack = with_sampled_fill(without_empty_bands(stacks[""], least=1))
        pixels = job.open({"": stack}, reads_twice=True)
        (scene,) = job.scenes
        if options.detector == "local":
            scene.reader.blocks.expect_overlap()  # so that the first pass keeps what the last needs
        coverage = scene.ride(Total(COVERAGE))
        detector = fit_detector(pixels, options.detector)
        score = scores_of(detector, scene.bands)
        total = scene.ride(Total(PEAKS, as_chunks(score.data)))
        pictures = AnomalyPictures(scene, score, job.resources) if options.plots else None
        job.write(lambda _: [Output.of([SCORE], score)], detector.margin)

        peaks = total.result()
        table = {"rank": np.arange(len(peaks.scores)) + 1, "score": peaks.scores}
        table |= position_columns(np.array([peaks.columns, peaks.rows]) + 0.5, Ground(stack.grid))
        write_points(job.stage / POINTS, table)
        sections = anomaly_sections(options.detector, scene, table, coverage.result(), pictures)
        return job.finish(sections, cover=pictures.cover(table) if pictures else None)
