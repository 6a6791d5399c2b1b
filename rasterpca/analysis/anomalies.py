"""Scores how strange each pixel of a cube is. docs/anomalies.md describes the methods."""

import operator
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Annotated, Any

import numpy as np
import xarray as xr

from rasterpca.analysis.fitting import coverage_of, too_few_pixels
from rasterpca.analysis.images import image_scene, layers_on
from rasterpca.analysis.sampling import sample_of
from rasterpca.core.anomalies.local import SAMPLED_SIDE, LocalDetector
from rasterpca.core.anomalies.rx import GlobalDetector
from rasterpca.core.model import check_finite
from rasterpca.core.moments import MOMENTS
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array
from rasterpca.cube.bands import Bands
from rasterpca.cube.foreign import Data
from rasterpca.cube.pixels import Pixels
from rasterpca.engine.chunks import as_chunks, each_chunk
from rasterpca.engine.cluster import connected
from rasterpca.engine.executor import compute_in_memory
from rasterpca.options import DIM, NODATA, Nodata, Resources
from rasterpca.options.declaration import Option, takes
from rasterpca.options.detection import AnomalyRule, DetectorName

Detector = LocalDetector | GlobalDetector

SAMPLE_VALUES, MOST_PIXELS = 5_000_000, 200_000


@dataclass(eq=False)
class ScoreOptions(Resources, AnomalyRule):
    cube: Annotated[Data, Option("A DataArray, a Dataset or a (band, y, x) array.", flags="")]
    _: KW_ONLY
    nodata: Annotated[Nodata, NODATA] = None
    dim: Annotated[Hashable | None, DIM] = None


@takes(ScoreOptions)
def anomaly_score(options: ScoreOptions) -> Any:
    """Score how strange each pixel of a cube is.

    One pass measures the background. Nothing more is read until the result is computed.

    Returns
    -------
    A (y, x) array, higher where a pixel is stranger and NaN where it lacks a band. It is lazy if
    `cube` is, and labelled if it is.

    Examples
    --------
    >>> cube = np.random.default_rng(0).normal(size=(5, 40, 40))
    >>> cube[:, 7, 30] = 6
    >>> divmod(int(anomaly_score(cube).argmax()), 40)
    (7, 30)
    """
    scene = image_scene(options.cube, options.dim, options.nodata)
    with connected(Resources.of(options)) as resources:
        detector = fit_detector(Pixels([scene], resources), options.detector)
    score = scores_of(detector, scene.bands)
    if not scene.bands.is_lazy:
        score = score.copy(data=compute_in_memory(score.data, resources))
    score = score.isel(band=0, drop=True).rename("score")
    return score if isinstance(options.cube, xr.DataArray | xr.Dataset) else score.data


def fit_detector(pixels: Pixels, name: DetectorName) -> Detector:
    """Measure the scene's background, as a rule in one pass."""
    variables = pixels.first.variables
    if name == "rx":
        moments = pixels.reduce(MOMENTS, "Measuring")
        if moments.count < 2:
            raise too_few_pixels(pixels)
        check_finite(variables, moments.scatter.diagonal())
        return GlobalDetector.fit(moments)
    sample = sample_of(pixels, min(SAMPLE_VALUES // len(variables), MOST_PIXELS), SAMPLED_SIDE)
    if len(sample) < 2:
        raise too_few_pixels(pixels)
    check_finite(variables, sample.largest_squares)
    return LocalDetector.fit(sample.squares(pixels.first.pixels.shape[-1], SAMPLED_SIDE))


def scores_of(detector: Detector, bands: Bands) -> xr.DataArray:
    """The lazy anomaly score, as a cube of one band."""
    chunks = as_chunks(bands.pixels, None, detector.margin)
    return layers_on(bands, each_chunk(partial(_score, detector), chunks, "float32", 1), ["score"])


def _coverage(chunk: Chunk) -> Array:
    values = chunk.own_values
    if np.isnan(values.min()):
        return coverage_of(values)
    return np.full(len(values) + 2, values[0].size)  # the same counts, found faster


COVERAGE = Reduction(_coverage, operator.add)  # `coverage_of` a whole scene


def _score(detector: Detector, chunk: Chunk) -> Array:
    return np.ascontiguousarray(detector.score(chunk.values)[:, *chunk.own])
