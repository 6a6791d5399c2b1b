"""Setting pixels to NaN or 0. NumPy's masked copy is several times slower than these bit tricks."""

import numpy as np

from rasterpca.core.strips import Array


def blank(values: Array, invalid: Array | None) -> None:
    """Set float `values` to NaN, in place, where `invalid` (broadcast to them) is true."""
    if invalid is not None and invalid.any():
        nan_bits = np.array(np.nan, values.dtype).view(f"u{values.itemsize}")
        values += (invalid * nan_bits).view(values.dtype)


def keep_only(values: Array, valid: Array) -> None:
    """Set float `values` to 0, in place, where `valid` (broadcast to them) is false. NaN too."""
    bits = values.view(f"i{values.itemsize}")
    bits &= -valid.astype(bits.dtype)


def zero_unless(values: Array, valid: Array) -> Array:
    """As `keep_only`, in a copy."""
    bits = values.view(f"i{values.itemsize}")
    return (bits & -valid.astype(bits.dtype)).view(values.dtype)
