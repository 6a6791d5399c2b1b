"""Setting pixels to NaN or 0. NumPy's masked copy is several times slower than these bit tricks."""

import numpy as np

from rasterpca.core.strips import Array


def blank(values: Array, invalid: Array | None) -> None:
    """Set float `values` to NaN, in place, where `invalid` (broadcast to them) is true."""
    if invalid is not None and invalid.any():
        nan_bits = np.array(np.nan, values.dtype).view(f"u{values.itemsize}")
        values += (invalid * nan_bits).view(values.dtype)


def keep_only(values: Array, valid: Array) -> None:
    """As `zero_unless`, in place."""
    zero_unless(values, valid, out=values)


def zero_unless(values: Array, valid: Array, out: Array | None = None) -> Array:
    """Float `values` with 0 where `valid` (broadcast to them) is false, even in place of NaN."""
    whole = f"i{values.itemsize}"
    target = None if out is None else out.view(whole)
    return np.bitwise_and(values.view(whole), -valid.astype(whole), out=target).view(values.dtype)
