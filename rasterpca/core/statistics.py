"""All that a fit measures of its pixels. The statistics of several scenes merge exactly."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from rasterpca.core.encoding import Encoding
from rasterpca.core.fill.values import Fill
from rasterpca.core.gaps.fitting import GapFit
from rasterpca.core.gaps.statistics import GapStatistics
from rasterpca.core.moments import Moments
from rasterpca.core.sampling import Sample
from rasterpca.core.strips import Array
from rasterpca.core.variables import Dropped, Variable, best_known, matching_order


@dataclass(frozen=True, eq=False)
class Statistics:
    """The statistics of the pixels of one scene or several.

    `complete` are the moments of the pixels that have every band, and `dtype` is the float type
    that holds the bands. `extra` are the further moments that a method asked for, by name.
    `noise_variance` is each band's, where the denoiser estimated it.

    `encoding` and `dropped` tell how to write bands that stand in for those that were read.
    `fill` is what the fit found to be nodata, and `PCA.transform` leaves out as well.
    `coverage` counts the pixels with some valid band, and then those with each band. `gaps`
    describe the pixels that lack some, if those are to be used, and `gap_fit` includes them.
    `sample` is drawn for a method that needs one. `notes` tell the user how a fit went.
    """

    variables: tuple[Variable, ...]
    dtype: str
    complete: Moments
    extra: Mapping[str, Moments] = field(default_factory=dict)
    noise_variance: Array | None = None
    encoding: Encoding | None = None
    dropped: Dropped = ()
    fill: Fill | None = None
    coverage: Array | None = None
    gaps: GapStatistics | None = None
    gap_fit: GapFit | None = None
    sample: Sample | None = None
    is_weighted: bool = False
    notes: tuple[str, ...] = ()

    @property
    def moments(self) -> Moments:
        return self.gap_fit.moments if self.gap_fit else self.complete

    @property
    def is_enough(self) -> bool:
        """Whether each band has a variance."""
        return self.complete.count >= 2 or bool(
            self.gaps and self.gaps.together.diagonal().min() >= 2
        )

    def order_of(self, variables: tuple[Variable, ...], label: str = "The input") -> list[int]:
        """Where each of our bands is among `variables`. Raises ModelError if they differ."""
        moments = self.moments
        variances = moments.scatter.diagonal().clip(0) / (moments.weight or 1)
        size = np.abs(moments.mean) + np.sqrt(variances)
        # Floats that stay near 1 were scaled by someone, even if no tag says so.
        is_scaled = moments.count > 1 and size.max() < 1.5
        ours = [
            replace(one, counts=False) if one.counts is None and is_scaled else one
            for one in self.variables
        ]
        return matching_order(ours, variables, "the model", label)

    def merge(self, other: Statistics) -> Statistics:
        """The statistics of both together. Any gaps must then be fitted again."""
        order = self.order_of(other.variables)
        gaps = other.gaps and other.gaps.taking(order)
        coverage = sample = None
        if self.sample is not None and other.sample is not None:
            sample = Sample.joined([self.sample, other.sample.taking(order)])
        if self.coverage is not None and other.coverage is not None:
            coverage = self.coverage + other.coverage[[0, *np.add(order, 1)]]
        fill = other.fill and other.fill.taking(order)
        return replace(
            self,
            fill=self.fill | fill if self.fill and fill else self.fill or fill,
            coverage=coverage,
            gaps=self.gaps.merge(gaps) if self.gaps and gaps else gaps,
            variables=best_known(self.variables, [other.variables[n] for n in order]),
            dtype=np.promote_types(self.dtype, other.dtype).name,
            complete=self.complete.merge(other.complete.taking(order)),
            extra={
                name: moments.merge(other.extra[name].taking(order))
                for name, moments in self.extra.items()
            },
            gap_fit=None,
            sample=sample,
        )
