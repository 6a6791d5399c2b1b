"""Maximum autocorrelation factors (Switzer and Green, 1984).

Components are ordered from the smoothest to the roughest. As in MNF, what differs between
neighbours counts as noise: here the mean of the horizontal and the vertical differences.
"""

from functools import partial

import numpy as np

from rasterpca.core.methods import Method, Quantity
from rasterpca.core.neighbours import (
    half_differences,
    signal_above_noise,
    singular_notes,
    smoothest_axes,
)
from rasterpca.core.noise_floor import whitened_floor
from rasterpca.core.strips import Array


def _autocorrelation(eigenvalues: Array) -> Array:
    """Between neighbouring scores: 1 - 1 / eigenvalue, and 0 for a constant component."""
    return 1 - 1 / np.where(eigenvalues > 0, eigenvalues, 1)


METHOD = Method(
    extra={
        "horizontal": partial(half_differences, (0, 1)),
        "vertical": partial(half_differences, (1, 0)),
    },
    solve=smoothest_axes,
    rank=signal_above_noise,
    noise_floor=whitened_floor,
    is_orthonormal=False,
    is_unit_free=True,
    title="Maximum autocorrelation factors",
    matrix="covariance in units of the differences between neighbours",
    eigenvalue="1 / (1 - autocorrelation)",
    ranked_by="signal",
    quantities=[Quantity("autocorrelation", "Autocorrelation", _autocorrelation)],
    notes=singular_notes,
)
