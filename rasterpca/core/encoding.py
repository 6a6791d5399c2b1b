"""How physical values are stored as a file's digital numbers (DNs)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array
from rasterpca.core.summary import Summary


class Encoded(NamedTuple):
    """A block of DNs. `mask`, true at valid pixels, is given if there is no nodata value."""

    numbers: Array
    mask: Array | None


@dataclass(frozen=True)
class Encoding:
    """A data type, a nodata value and each band's scaling: value = DN * scale + offset.

    With no `fill`, an invalid pixel is NaN in a float type, and needs a mask in an integer type.
    """

    dtype: str
    fill: float | None
    scales: tuple[float, ...]
    offsets: tuple[float, ...]

    @classmethod
    def plain(cls, dtype: str, bands: int) -> Encoding:
        return cls(dtype, None, (1.0,) * bands, (0.0,) * bands)

    @classmethod
    def common(
        cls,
        dtypes: Sequence[str],
        fills: Sequence[Sequence[float]],
        scales: Sequence[float],
        offsets: Sequence[float],
    ) -> Encoding:
        """The encoding of one GeoTIFF for bands that each have their own `dtypes` and `fills`.

        Its type holds every band, and its fill is a valid value in none.
        """
        dtypes = ["uint8" if name == "bool" else name for name in dtypes]
        dtype = np.result_type(*set(dtypes))
        dtype = np.promote_types(dtype, np.float32) if dtype.kind == "f" else dtype
        encoding = cls(dtype.name, None, tuple(scales), tuple(offsets))
        used = dict.fromkeys(fill for own in fills for fill in own if can_hold(dtype.name, fill))
        for fill in used:
            bands = zip(dtypes, fills, strict=True)
            if all(fill in own or not can_hold(name, fill) for name, own in bands):
                return replace(encoding, fill=fill)
        return encoding._widened() if used and encoding.is_whole else encoding

    @property
    def is_whole(self) -> bool:
        """Whether the type is an integer type."""
        return np.dtype(self.dtype).kind != "f"

    @property
    def is_plain(self) -> bool:
        """Whether it stores floats with no scale, offset or fill."""
        return not self.is_whole and self == self.plain(self.dtype, len(self.scales))

    @property
    def nodata(self) -> float | None:
        return np.nan if self.fill is None and not self.is_whole else self.fill

    def taking(self, bands: Sequence[int]) -> Encoding:
        scales, offsets = (tuple(all_[n] for n in bands) for all_ in (self.scales, self.offsets))
        return replace(self, scales=scales, offsets=offsets)

    def with_nodata(self) -> Encoding:
        """This encoding with a nodata value. An empty band needs one: a mask covers all bands."""
        if self.nodata is not None:
            return self
        is_signed = np.dtype(self.dtype).kind == "i"  # and its least number is read as fill anyway
        return replace(self, fill=_limits(self.dtype)[0]) if is_signed else self._widened()

    def _widened(self) -> Encoding:
        """This encoding in a wider type, whose minimum, which no band can hold, is the fill."""
        dtype = np.dtype(self.dtype)
        if dtype.itemsize == 8:  # there is no wider type
            return replace(self, fill=_limits(self.dtype)[dtype.kind == "u"])
        wider = f"int{16 * dtype.itemsize}"
        return replace(self, dtype=wider, fill=_limits(wider)[0])

    def encode(self, block: Array) -> Encoded:
        """Convert a (band, y, x) block of values to DNs, with the fill in place of NaN."""
        if self.is_plain:
            return Encoded(block, None)
        result = np.empty(block.shape, self.dtype)
        for band, values in enumerate(block):
            numbers = self._numbers(values, band)
            if self.is_whole or self.fill is not None:
                np.copyto(numbers, self.fill or 0, where=np.isnan(numbers))
            result[band] = numbers
        needs_mask = self.nodata is None
        return Encoded(result, ~np.logical_or.reduce(np.isnan(block)) if needs_mask else None)

    def summary(self, summary: Summary, band: int) -> Summary:
        """Convert a band's summary from values to DNs. The mean and scatter ignore rounding."""
        if self.is_plain or summary.minimum > summary.maximum:
            return summary
        ends = self._numbers(np.array([summary.minimum, summary.maximum]), band)
        scale, moments = self.scales[band], summary.moments
        mean = (moments.mean - self.offsets[band]) / scale
        return Summary(
            ends.min(), ends.max(), Moments(moments.count, mean, moments.scatter / scale**2)
        )

    def _numbers(self, values: Array, band: int) -> Array:
        """(value - offset) / scale as floats: rounded, clipped, and moved off the fill value."""
        exact = np.subtract(values, self.offsets[band], dtype=np.result_type(values, self.dtype))
        exact /= self.scales[band]
        low, high = _limits(self.dtype)
        numbers = (np.rint(exact) if self.is_whole else exact).clip(low, high)
        if self.fill is not None and (clash := numbers == self.fill).any():
            # GDAL takes floats within a few last digits of the fill for fill.
            step = 1 if self.is_whole else max(abs(self.fill) * 1e-6, 1e-30)
            is_above = (exact[clash] >= self.fill) | (self.fill == low)
            numbers[clash] += np.where(is_above & (self.fill < high), step, -step)
        return numbers


def can_hold(dtype: str, value: float) -> bool:
    low, high = _limits(dtype)
    return low <= value <= high and (np.dtype(dtype).kind == "f" or value % 1 == 0)


def _limits(dtype: str) -> tuple[float, float]:
    """The range of a type, as floats that lie within it."""
    if np.dtype(dtype).kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    info = np.iinfo(dtype)
    return float(info.min), float(info.max - (info.max >> 53))
