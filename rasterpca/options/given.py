"""Objects that Python callers give in place of files: cubes, masks and STAC items."""

import os
from typing import Any, Protocol, Self

from rasterpca.errors import OptionError


class ArrayLike(Protocol):
    """A DataArray, a Dataset, or a NumPy or dask array."""

    @property
    def nbytes(self) -> int: ...


class Geometry(Protocol):
    """A GeoDataFrame, a GeoSeries or a shapely geometry."""

    @property
    def __geo_interface__(self) -> Any: ...


class Stac(Protocol):
    """An Item or an ItemCollection of pystac."""

    def to_dict(self) -> dict[str, Any]: ...


class Given(str):
    """Stands wherever a path would. The string names the `value` in messages and reports.

    Two are equal only if they stand for one object, whatever they are called.
    """

    value: Any
    key: int

    def __new__(cls, name: str, value: Any = None, key: int | None = None) -> Self:
        given = super().__new__(cls, name)
        given.value, given.key = value, id(value) if key is None else key
        return given

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Given) and other.key == self.key

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.key

    def __reduce__(self) -> tuple[Any, ...]:
        """A cluster's workers get only the name. By then, what matters has been taken from it."""
        return Given, (str(self), None, self.key)


def named_mask(mask: Any, flag: str) -> Any:
    """A mask's path as it is, or a `Given` for an array or for polygons."""
    if mask is None or (isinstance(mask, str | os.PathLike) and os.fspath(mask)):
        return mask
    if not any(hasattr(type(mask), name) for name in ("__geo_interface__", "ndim")):
        given = "empty" if isinstance(mask, str) else f"a {type(mask).__name__}"
        raise OptionError(
            f"{flag} is {given}. Give the name of a file or, in Python, a GeoDataFrame, a shapely "
            "geometry or a DataArray."
        )
    return Given(f"<{type(mask).__name__}>", mask)
