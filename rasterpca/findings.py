"""A job's first pass, and the model that follows from it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import starmap
from typing import Any

from rasterpca.arrays import Bands
from rasterpca.core.denoiser import Denoiser
from rasterpca.core.model import Model
from rasterpca.core.moments import Moments
from rasterpca.core.noise import Noise
from rasterpca.core.sample import Sample
from rasterpca.core.tile import Measure
from rasterpca.cube import cube_of
from rasterpca.denoising import UNIT_FREE, NoiseGauge, required
from rasterpca.io.reader import Reader
from rasterpca.options import Analysis, Options, Resources
from rasterpca.previews import Previews
from rasterpca.survey import survey, too_few_pixels


@dataclass(frozen=True)
class Findings:
    """`moments` are of this input, if it was measured; the model may be of another."""

    model: Model
    moments: Moments | None = None
    noise: Noise | None = None
    denoiser: Denoiser | None = None
    focus: tuple[int, int] = (0, 0)  # a valid pixel, around which to show a crop


def find_model(
    readers: Sequence[Reader], options: Options, saved: Model | None, previews: Previews | None
) -> Findings:
    """Pool the scenes. A `saved` model stays as it is, and only their moments are wanted."""
    analysis = UNIT_FREE if saved else options.analysis

    def measured(number: int, reader: Reader) -> Sample:
        also = [previews.measure(number)] if previews else []
        sample, found = _survey(reader, analysis, options.resources, *also)
        if previews:
            previews.add(*found)
        if len(readers) > 1:
            reader.store.close()
        return sample

    sample = reduce(Sample.merge, starmap(measured, enumerate(readers)))
    _check_count(sample, readers[0], options.resources)
    return Findings(saved or Model.fit(sample, analysis), sample.moments)


def find_noise(reader: Reader, options: Options) -> Findings:
    """With no count of components, the model is that of a denoiser."""
    filters = options.analysis.n_components is None
    if filters:  # so that this pass keeps the blocks as the next one needs them
        reader.store.expect_overlap()
    gauge = NoiseGauge(Bands.of(cube_of(reader)), options.resources)
    analysis = UNIT_FREE if filters else options.analysis
    sample, (patches,) = _survey(reader, analysis, options.resources, gauge.measure)
    _check_count(sample, reader, options.resources)
    noise = gauge.noise(patches, sample.moments)
    denoiser = Denoiser.fit(sample, required(noise)) if filters else None
    model = denoiser.model if denoiser else Model.fit(sample, analysis)
    return Findings(model, sample.moments, noise, denoiser, gauge.focus(patches))


def _survey(
    reader: Reader, analysis: Analysis, resources: Resources, *also: Measure[Any]
) -> tuple[Sample, list[Any]]:
    sample, found = survey(Bands.of(cube_of(reader)), analysis, resources, *also)
    return replace(sample, storage=reader.storage, dropped=reader.stack.dropped), found


def _check_count(sample: Sample, reader: Reader, resources: Resources) -> None:
    if sample.moments.count < 2:
        raise too_few_pixels(Bands.of(cube_of(reader)), resources)
