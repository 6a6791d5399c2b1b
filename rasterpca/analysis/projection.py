"""Applies a model to a cube: bands to scores, scores to bands, and bands to rebuilt bands."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import xarray as xr

from rasterpca.analysis.gaps import filled
from rasterpca.core.model import Model
from rasterpca.cube.bands import MODEL_ID, Bands, Labels, band_labels
from rasterpca.errors import ModelError
from rasterpca.io.read.source import MODEL_TAG
from rasterpca.options import Resources

MEAN_FIELD = "mean_field"  # the coordinate in which EOF scores carry each pixel's mean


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
        scores = self.bands.wrap(values, labels, {MODEL_ID: self.model.id})
        if isinstance(scores, xr.DataArray) and self.model.missing_mean_field(range(kept + 1)):
            scores.coords[MEAN_FIELD] = self.mean_field(self.bands.dtype).variable[0]
        return scores

    def mean_field(self, dtype: str) -> Any:
        """Each pixel's mean over the dates, as one band that is named as the last component."""
        last = len(self._order)
        values = self._filled.apply(self.model.scores_of([last]), dtype, self._resources)
        labels: Labels = "band", {"band": [f"mean field (PC{last})"]}
        return self.bands.wrap(values, labels, {MODEL_ID: self.model.id})

    def rebuilt(self, components: int, dtype: str) -> Any:
        affine = self.model.reconstruction(components, self._order)
        return self.bands.with_values(self._filled.apply(affine, dtype))


def bands_from_scores(model: Model, scores: Bands, dtype: str, labels: Labels | None = None) -> Any:
    """Invert scores. Missing components count as zero, but EOFs need their mean field."""
    numbers = scores.named_components or range(1, len(scores.variables) + 1)
    attributes = scores.labelled.attrs
    made_by = attributes.get(MODEL_ID, attributes.get(MODEL_TAG))
    model.check_scores(numbers, made_by, scores.sources[0])
    labels = labels or band_labels("band", model.statistics.variables)
    values = scores.apply(model.inverse(numbers), dtype)
    if model.missing_mean_field(numbers):
        if MEAN_FIELD not in scores.labelled.coords:
            raise ModelError(
                f"The scores ({scores.sources[0]}) are anomalies, and the dates also need their "
                "mean field. Give the result's mean.tif too or, in Python, keep the scores' "
                f"{MEAN_FIELD} coordinate."
            )
        mean = scores.labelled[MEAN_FIELD].variable.transpose(*scores.labelled.dims[1:])
        values = values + mean.data.astype(dtype)
        scores = replace(scores, labelled=scores.labelled.drop_vars(MEAN_FIELD))
    return scores.wrap(values, labels, {})
