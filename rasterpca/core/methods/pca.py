"""Principal component analysis: uncorrelated components, ordered by their variance."""

import numpy as np

from rasterpca.core.eigen import principal_axes
from rasterpca.core.methods import Method
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array


def _solve(statistics: Statistics, divisor: Array) -> tuple[Array, Array]:
    matrix = statistics.moments.covariance
    matrix /= np.outer(divisor, divisor)
    return principal_axes(matrix)


METHOD = Method(
    solve=_solve,
    rank=lambda eigenvalues: eigenvalues,
    is_orthonormal=True,
    is_unit_free=False,
    title="Principal components",
    matrix="covariance matrix",
    eigenvalue="Variance",
    ranked_by="variance",
)
