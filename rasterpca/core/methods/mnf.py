"""The minimum noise fraction (Green, Berman, Switzer and Craig, 1988).

Components are ordered by their signal-to-noise ratio. The noise is what differs between a pixel
and its lower-right neighbour.
"""

from functools import partial

from rasterpca.core.methods import Method, Quantity
from rasterpca.core.neighbours import (
    half_differences,
    signal_above_noise,
    signal_to_noise,
    singular_notes,
    smoothest_axes,
)
from rasterpca.core.noise_floor import whitened_floor

METHOD = Method(
    extra={"noise": partial(half_differences, (1, 1))},
    solve=smoothest_axes,
    rank=signal_above_noise,
    noise_floor=whitened_floor,
    is_orthonormal=False,
    is_unit_free=True,
    title="Minimum noise fraction",
    matrix="covariance in units of noise",
    eigenvalue="1 + signal / noise",
    ranked_by="signal",
    quantities=[Quantity("component_snr", "Signal/noise", signal_to_noise)],
    notes=singular_notes,
)
