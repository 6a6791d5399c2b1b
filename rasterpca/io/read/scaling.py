"""Whether floats are still DN, or have had their scale applied already."""

from __future__ import annotations

import numpy as np

from rasterpca.core.strips import Array

Scaling = tuple[float, float]  # a scale and an offset

# Scaled values stay below these and DN do not: reflectance; then kelvin, radiance and the like.
MOST_REFLECTANCE, MOST_OTHER = 2, 1000


def are_counts(sample: Array, scale: float, offset: float, most_scaled: float) -> bool:
    """Whether a sample of floats holds DN that still need their scale and offset.

    DN are whole numbers, and scaled values are whole steps of the scale. Resampling spoils both,
    and then only the size tells. Distinct values are judged, so that fill has no weight.
    """
    values = np.unique(sample[abs(sample) < 1e30]).astype(float)
    if values.size < 3:
        return not np.any((values != values.round()) & (abs(values) <= most_scaled))
    is_whole, is_in_steps = _is_whole(values, 1e-6), _is_whole((values - offset) / scale, 0.05)
    if is_whole:
        return not (abs(scale) > 1 and is_in_steps)
    return not is_in_steps and bool(np.median(abs(values)) > most_scaled)


def _is_whole(values: Array, tolerance: float) -> bool:
    return bool((abs(values - values.round()) < tolerance).mean() > 0.9)
