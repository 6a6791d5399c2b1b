"""Applies a model to a cube: bands to scores, scores to bands, and bands to rebuilt bands."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from rasterpca.analysis.gaps import filled
from rasterpca.core.model import Model
from rasterpca.cube.bands import MODEL_ID, Bands, Labels, band_labels
from rasterpca.io.read.source import MODEL_TAG
from rasterpca.options import Resources


class Projection:
    """A model matched to some bands, in any order. Their gaps are filled once, for all results."""

    def __init__(self, model: Model, bands: Bands, resources: Resources | None = None) -> None:
        self.model, self.bands, self._resources = model, bands, resources
        self._order = model.statistics.order_of(bands.variables)

    @cached_property
    def _filled(self) -> Bands:
        if not self.model.analysis.fill_gaps:
            return self.bands
        return filled(self.bands, self.model.filler.taking(self._order))

    def scores(self, dtype: str) -> Any:
        kept = self.model.n_components
        values = self._filled.apply(
            self.model.projection(kept).taking(self._order), dtype, self._resources
        )
        labels: Labels = "component", {"component": np.arange(1, kept + 1)}
        return self.bands.wrap(values, labels, {MODEL_ID: self.model.id})

    def rebuilt(self, components: int, dtype: str) -> Any:
        affine = self.model.reconstruction(components, self._order)
        return self.bands.with_values(self._filled.apply(affine, dtype))


def bands_from_scores(model: Model, scores: Bands, dtype: str, labels: Labels | None = None) -> Any:
    """Components that are left out count as zero."""
    numbers = scores.named_components or range(1, len(scores.variables) + 1)
    attributes = scores.labelled.attrs
    made_by = attributes.get(MODEL_ID, attributes.get(MODEL_TAG))
    model.check_scores(numbers, made_by, scores.sources[0])
    labels = labels or band_labels("band", model.statistics.variables)
    return scores.wrap(scores.apply(model.inverse(numbers), dtype), labels, {})
