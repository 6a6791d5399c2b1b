"""A job's first pass, and the model that follows from it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce

from rasterpca.analysis.denoising import required, study_noise, unit_free
from rasterpca.analysis.fitting import check_enough, completed, survey
from rasterpca.core.denoise.denoiser import Denoiser
from rasterpca.core.denoise.noise import Noise
from rasterpca.core.gaps.fitting import GapFit, expected_moments
from rasterpca.core.model import Model
from rasterpca.core.statistics import Statistics
from rasterpca.cube.bands import Bands
from rasterpca.cube.open import cube_of
from rasterpca.io.read.reader import Reader
from rasterpca.options import Options
from rasterpca.report.previews import Previews


@dataclass(frozen=True)
class Findings:
    """`statistics` is of this input, if it was measured; the model may be of another."""

    model: Model
    statistics: Statistics | None = None
    estimate: GapFit | None = None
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
                reader.blocks.close()

    def samples() -> Iterator[Statistics]:
        for number, bands in enumerate(scenes()):
            also = [previews.reduction(number)] if previews else []
            reader = readers[number]
            statistics, (met, *found) = survey(
                bands, analysis, resources, reader.presumed_fills_met, *also
            )
            reader.presumed_found |= met
            if previews:
                previews.add(*found)
            yield statistics

    statistics = _as_stored(reduce(Statistics.merge, samples()), readers[0])
    if saved and statistics.gaps and statistics.gaps.pixels:
        moments = expected_moments(statistics.moments, statistics.gaps, saved.moments)
        return Findings(saved, replace(statistics, moments=moments))
    check_enough(statistics, next(scenes()), resources)
    statistics, estimate = completed(statistics, scenes, resources)
    return Findings(saved or Model.fit(statistics, analysis), statistics, estimate)


def find_noise(reader: Reader, options: Options) -> Findings:
    """With no count of components, the model is that of a denoiser."""
    filters = options.analysis.n_components is None
    if filters:  # so that this pass keeps the blocks as the next one needs them
        reader.blocks.expect_overlap()
    analysis = unit_free(options.analysis) if filters else options.analysis
    statistics, estimate, noise, (met,) = study_noise(
        Bands.of(cube_of(reader)), analysis, options.resources, reader.presumed_fills_met
    )
    reader.presumed_found |= met
    statistics = _as_stored(statistics, reader)
    denoiser = Denoiser.fit(statistics, required(noise)) if filters else None
    model = denoiser.model if denoiser else Model.fit(statistics, analysis)
    return Findings(model, statistics, estimate, noise, denoiser)


def _as_stored(statistics: Statistics, reader: Reader) -> Statistics:
    return replace(statistics, encoding=reader.encoding, dropped=reader.stack.dropped)
