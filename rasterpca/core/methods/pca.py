"""Principal component analysis: uncorrelated components, ordered by their variance."""

import numpy as np

from rasterpca.core.dates import series_dates
from rasterpca.core.eigen import principal_axes
from rasterpca.core.methods import Method
from rasterpca.core.model import Model
from rasterpca.core.noise_floor import regression_floor
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array

LEAST_DATES = 4
# PC1 is only the mean if its cosine with equal loadings, and its share of the variance, are above:
EVEN, DOMINANT = 0.97, 0.7


def _solve(statistics: Statistics, divisor: Array) -> tuple[Array, Array]:
    matrix = statistics.moments.covariance
    matrix /= np.outer(divisor, divisor)
    return principal_axes(matrix)


def _series_notes(model: Model) -> list[str]:
    """In a series, the first component can be no more than the mean over the dates."""
    dates, first = len(model.names), model.patterns[0]
    is_mean = abs(first.sum()) > EVEN * dates**0.5 and model.variance_ratio[0] > DOMINANT
    if not (is_mean and dates >= LEAST_DATES and series_dates(model.names)):
        return []
    return [
        f"PC1 ({model.variance_ratio[0]:.0%}) is only the mean over the dates. For the patterns "
        "that vary in time, use --method eof."
    ]


METHOD = Method(
    solve=_solve,
    rank=lambda model: model.eigenvalues,
    noise_floor=regression_floor,
    is_orthonormal=True,
    is_unit_free=False,
    title="Principal components",
    matrix="covariance matrix",
    eigenvalue="Variance",
    ranked_by="variance",
    notes=_series_notes,
)
