"""Draws the bounded sample on which an iterated fit runs."""

from __future__ import annotations

from dataclasses import replace

from rasterpca.core.reduction import Reduction
from rasterpca.core.sampling import Sample, Sampling
from rasterpca.cube.pixels import Pixels, Scene

MOST_GROWTH = 64  # of the share, from one pass to the next


def sampling_for(pixels: Pixels, wanted: int, side: int = 1, allows_gaps: bool = False) -> Sampling:
    """The sampling that gives about the `wanted` number of pixels, if all are valid."""
    return Sampling(min(1, wanted / sum(map(_area, pixels.scenes))), side, allows_gaps)


def draw(pixels: Pixels, sampling: Sampling) -> Sample:
    """Sample all scenes, in one pass."""

    def reduction_for(scene: Scene) -> Reduction[Sample]:
        return sampling.reduction(scene.bands.pixels.shape[1:])

    return Sample.joined(list(pixels.reduce_each(reduction_for, "Sampling")))


def enlarged(sample: Sample, pixels: Pixels, sampling: Sampling, wanted: int) -> Sample:
    """The sample or, if nodata has left it far smaller than `wanted`, one from further passes."""
    while len(sample) < wanted / 8 and sampling.share < 1:
        growth = min(wanted / max(len(sample), 1), MOST_GROWTH)
        sampling = replace(sampling, share=min(1, sampling.share * growth))
        sample = draw(pixels, sampling)
    return sample


def sample_of(pixels: Pixels, wanted: int, side: int = 1, allows_gaps: bool = False) -> Sample:
    """About the `wanted` number of pixels, in squares of this `side`. As a rule, one pass."""
    sampling = sampling_for(pixels, wanted, side, allows_gaps)
    return enlarged(draw(pixels, sampling), pixels, sampling, wanted)


def _area(scene: Scene) -> int:
    return scene.bands.pixels.size // len(scene.bands.pixels)
