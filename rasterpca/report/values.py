"""The contents of report.json, from which every other view of a result is made."""

from __future__ import annotations

from typing import Any

import numpy as np

from rasterpca import __version__
from rasterpca.core.model import Model
from rasterpca.core.strips import Array

Report = dict[str, Any]


def report_of(model: Model, job: Report) -> Report:
    """`job` says what was done, and comes first."""
    report: Report = {
        "rasterpca": __version__,
        **job,
        "model_id": model.id,
        "bands": model.names,
        "n_pixels": model.moments.count,
        "n_components": model.n_components,
        "method": model.analysis.method,
        "standardize": model.analysis.standardize,
        "scaling": model.analysis.scaling,
        "fill_gaps": model.analysis.fill_gaps,
        "flip": list(model.analysis.flip),
        "mean": model.moments.mean,
        "std": model.moments.std,
        "eigenvalues": model.eigenvalues,
        "explained_variance_ratio": model.variance_ratio,
        "eigenvectors": model.eigenvectors,
        "band_correlations": model.band_correlations,
    }
    if model.is_mnf:
        report["component_snr"] = model.signal
    return report


def decibels(ratios: Array) -> Array:
    return np.round(10 * np.log10(ratios.clip(1e-3)), 1)
