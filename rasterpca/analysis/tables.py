"""Tables of samples by bands, as in scikit-learn, whose checks look for these errors' wording."""

from __future__ import annotations

import os
from typing import Any

import dask.array as da
import numpy as np
import xarray as xr

from rasterpca.errors import TableError

SAMPLE = "sample"


def is_table(data: Any) -> bool:
    """Whether to read this as samples by bands, and not as a cube or the names of files."""
    if isinstance(data, xr.DataArray | xr.Dataset):
        return False
    if hasattr(data, "ndim"):
        return data.ndim < 3
    first = data[0] if isinstance(data, list | tuple) and data else data
    return not isinstance(first, str | os.PathLike)


def table_as_cube(table: Any, least_samples: int = 1) -> xr.DataArray:
    """A (band, sample) array of floats. The names of a DataFrame's columns name the bands."""
    if hasattr(table, "toarray"):
        raise TableError("A sparse table is not supported. Give table.toarray().")
    values = table if isinstance(table, da.Array) else np.asanyarray(table)
    if values.dtype.kind == "c":
        raise TableError("Complex data not supported. Give the amplitude.")
    if values.ndim != 2:
        raise TableError(
            f"Expected samples by bands, not the shape {values.shape}. Reshape your data."
        )
    samples, features = values.shape
    for count, least, noun in ((samples, least_samples, SAMPLE), (features, 1, "feature")):
        if count < least:
            raise TableError(
                f"Found {count} {noun}(s) (shape={values.shape}) while a minimum of {least} is "
                "required."
            )
    names = column_names(table)
    floats = values if values.dtype in (np.float32, np.float64) else values.astype(float)
    return xr.DataArray(floats.T, None if names is None else {"band": names}, ("band", SAMPLE))


def column_names(table: Any) -> np.ndarray | None:
    names = list(getattr(table, "columns", ()))
    return np.array(names, object) if names and all(isinstance(n, str) for n in names) else None
