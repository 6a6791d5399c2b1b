"""A job's first pass, and the model that follows from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from rasterpca.arrays import Bands
from rasterpca.core.denoiser import Denoiser
from rasterpca.core.gaps.fitting import Estimate, expected_moments
from rasterpca.core.model import Model
from rasterpca.core.noise import Noise
from rasterpca.core.sample import Sample
from rasterpca.cube import cube_of
from rasterpca.denoising import required, study_noise, unit_free
from rasterpca.io.reader import Reader
from rasterpca.options import Options
from rasterpca.previews import Previews
from rasterpca.survey import check_enough, completed, survey


@dataclass(frozen=True)
class Findings:
    """`sample` is of this input, if it was measured; the model may be of another."""

    model: Model
    sample: Sample | None = None
    estimate: Estimate | None = None
    noise: Noise | None = None
    denoiser: Denoiser | None = None


def find_model(
    readers: Sequence[Reader], options: Options, saved: Model | None, previews: Previews | None
) -> Findings:
    """Pool the scenes. A `saved` model stays as it is, and only their moments are wanted."""
    analysis, resources = (
        unit_free(saved.analysis) if saved else options.analysis,
        options.resources,
    )

    def scenes() -> Iterator[Bands]:
        for reader in readers:
            yield Bands.of(cube_of(reader))
            if len(readers) > 1:
                reader.store.close()

    def samples() -> Iterator[Sample]:
        for number, bands in enumerate(scenes()):
            also = [previews.measure(number)] if previews else []
            reader = readers[number]
            sample, (met, *found) = survey(
                bands, analysis, resources, reader.presumed_fills_met, *also
            )
            reader.presumed_found |= met
            if previews:
                previews.add(*found)
            yield sample

    sample = _as_stored(reduce(Sample.merge, samples()), readers[0])
    if saved and sample.gaps and sample.gaps.pixels:
        moments = expected_moments(sample.moments, sample.gaps, saved.moments)
        return Findings(saved, replace(sample, moments=moments))
    check_enough(sample, next(scenes()), resources)
    sample, estimate = completed(sample, scenes, resources)
    return Findings(saved or Model.fit(sample, analysis), sample, estimate)


def find_noise(reader: Reader, options: Options) -> Findings:
    """With no count of components, the model is that of a denoiser."""
    filters = options.analysis.n_components is None
    if filters:  # so that this pass keeps the blocks as the next one needs them
        reader.store.expect_overlap()
    analysis = unit_free(options.analysis) if filters else options.analysis
    sample, estimate, noise, (met,) = study_noise(
        Bands.of(cube_of(reader)), analysis, options.resources, reader.presumed_fills_met
    )
    reader.presumed_found |= met
    sample = _as_stored(sample, reader)
    denoiser = Denoiser.fit(sample, required(noise)) if filters else None
    model = denoiser.model if denoiser else Model.fit(sample, analysis)
    return Findings(model, sample, estimate, noise, denoiser)


def _as_stored(sample: Sample, reader: Reader) -> Sample:
    return replace(sample, storage=reader.storage, dropped=reader.stack.dropped)
