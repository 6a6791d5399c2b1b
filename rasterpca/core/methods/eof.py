"""Empirical orthogonal functions of a time series, whose dates are the bands.

Each pixel's mean over the dates, the mean field, is taken out, and the anomalies are decomposed.
The eigenvectors are the time series, and the scores are the maps.
"""

from dataclasses import replace

import numpy as np

from rasterpca.core.eigen import principal_axes, with_fixed_signs
from rasterpca.core.methods import method_named
from rasterpca.core.moments import Moments
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array


def _anomalies(moments: Moments) -> Moments:
    """The moments of each pixel's values less their mean over the dates, taken about zero."""
    scatter = moments.scatter - moments.scatter.mean(axis=0)
    scatter -= scatter.mean(axis=1, keepdims=True)
    mean = moments.mean - moments.mean.mean()
    scatter += moments.weight * np.outer(mean, mean)
    return replace(moments, mean=np.zeros_like(mean), scatter=scatter)


def _solve(statistics: Statistics, _: Array) -> tuple[Array, Array]:
    """The last component is the mean field. It has no variance in the anomalies."""
    matrix = _anomalies(statistics.moments).covariance
    dates = len(matrix)
    # A negative eigenvalue along (1, ..., 1) sets it apart from other directions with none.
    matrix -= (matrix.trace() or 1) / dates
    values, vectors = principal_axes(matrix)
    vectors[-1] = dates**-0.5
    values[values < 1e-14 * statistics.moments.std.max() ** 2] = 0
    return values, with_fixed_signs(vectors)


METHOD = replace(
    method_named("pca"),
    solve=_solve,
    analysed=_anomalies,
    has_mean_field=True,
    weighs_by_area=True,
    title="Empirical orthogonal functions",
    variables="dates",
    matrix="anomalies from each pixel's mean",
    ranked_by="variance",
    loadings=(
        "Time series",
        "A component's map times its time series is its part of each date's anomaly.",
    ),
    notes=lambda _: [],
)
