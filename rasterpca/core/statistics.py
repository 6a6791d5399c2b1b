"""All that a fit needs to know of some pixels. Samples of several scenes add up exactly."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from rasterpca.core.encoding import Encoding
from rasterpca.core.gaps.statistics import GapStatistics
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array
from rasterpca.core.variables import Dropped, Variable, best_known, matching_order


@dataclass(frozen=True, eq=False)
class Statistics:
    """`dtype` is the float type that holds the bands. The covariance of `noise` is MNF's.

    `encoding` and `dropped` tell how to write bands that stand in for those that were read.

    `coverage` counts the pixels with some valid band, and then those with each band. `gaps` is
    what is known of those that lack some, if they are to be used.
    """

    variables: tuple[Variable, ...]
    dtype: str
    moments: Moments
    noise: Moments | None = None
    encoding: Encoding | None = None
    dropped: Dropped = ()
    coverage: Array | None = None
    gaps: GapStatistics | None = None

    @property
    def is_enough(self) -> bool:
        """Whether each band has a variance."""
        return self.moments.count >= 2 or bool(
            self.gaps and self.gaps.together.diagonal().min() >= 2
        )

    @property
    def has_assumed_noise(self) -> bool:
        """Whether `noise` is the denoiser's: each band's variance, recorded as two pairs."""
        return self.noise is not None and self.noise.count == 2 and not self.noise.mean.any()

    def order_of(self, variables: tuple[Variable, ...], label: str = "The input") -> list[int]:
        """Where each of our bands is among `variables`. Raises ModelError if they differ."""
        mean, count = self.moments.mean, self.moments.count
        size = np.abs(mean) + np.sqrt(self.moments.scatter.diagonal().clip(0) / max(count, 1))
        # Floats that stay near 1 were scaled by someone, even if no tag says so.
        is_scaled = count > 1 and size.max() < 1.5
        ours = [
            replace(one, counts=False) if one.counts is None and is_scaled else one
            for one in self.variables
        ]
        return matching_order(ours, variables, "the model", label)

    def merge(self, other: Statistics) -> Statistics:
        order = self.order_of(other.variables)
        gaps, coverage = other.gaps and other.gaps.taking(order), None
        if self.coverage is not None and other.coverage is not None:
            coverage = self.coverage + other.coverage[[0, *np.add(order, 1)]]
        return replace(
            self,
            coverage=coverage,
            gaps=self.gaps.merge(gaps) if self.gaps and gaps else gaps,
            variables=best_known(self.variables, [other.variables[n] for n in order]),
            dtype=np.promote_types(self.dtype, other.dtype).name,
            moments=self.moments.merge(other.moments.taking(order)),
            noise=self.noise and other.noise and self.noise.merge(other.noise.taking(order)),
        )
