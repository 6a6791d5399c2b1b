"""An xarray array as a raster, so that it is read, masked and resampled as a file is."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import dask
import numpy as np
import xarray as xr

from rasterpca.core.spacing import Spacing
from rasterpca.core.strips import Array
from rasterpca.io.fingerprints import Snapshot
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.window import Span, nearest_pixels
from rasterpca.io.read.source import Band, Raster
from rasterpca.io.read.valid_range import ANY_NUMBER
from rasterpca.options.given import Given

NEAREST_TYPES = {"bool": "uint8", "float16": "float32"}  # for types that no file has


class GivenRaster(Given):
    """The name of an `ArrayDataset`. Unlike other given objects, it travels to workers."""

    value: ArrayDataset

    def __reduce__(self) -> tuple[Any, ...]:
        return GivenRaster, (str(self), self.value, self.key)


@dataclass(frozen=True, eq=False)
class ArrayDataset:
    """(band, y, x) `pixels`, lazy or not, behind what we use of a rasterio dataset.

    `fields` are those of each `Band`, other than its place and type. `files` are those that the
    pixels come from, `spacings` say how bands were upsampled on the way, and `attributes` stand in
    for a file's tags.
    """

    pixels: xr.Variable
    grid: Grid
    fields: Sequence[Mapping[str, Any]]
    files: tuple[str, ...] = ()
    model_id: str | None = None
    spacings: Sequence[Spacing] = ()
    attributes: Mapping[Any, Any] = field(default_factory=dict)
    driver: str = field(default="xarray", init=False)

    @property
    def height(self) -> int:
        return self.grid.height

    @property
    def width(self) -> int:
        return self.grid.width

    @property
    def dtype(self) -> str:
        return NEAREST_TYPES.get(self.pixels.dtype.name, self.pixels.dtype.name)

    @property
    def is_held(self) -> bool:
        """Whether its pixels are already computed, in this process or on a cluster."""
        return self.pixels.chunks is None or bool(self._futures())

    def bands(self, name: str, fills: tuple[float, ...] | None) -> list[Band]:
        """As a file's header gives them. `fills`, if given, replace the declared nodata."""
        chunks = self.pixels.chunks
        raster = Raster(
            name,
            self.driver,
            self.grid,
            len(self.fields),
            (max(chunks[1]), max(chunks[2])) if chunks else (1, self.width),
            pixel_interleaved=bool(chunks),  # one band may take as long to compute as all
            costly=bool(chunks),
            direct=False,
            files=self.files,
            snapshot=Snapshot.of(self.files),
            origin="",
            model_id=self.model_id,
            has_palette=False,
        )
        bands = [Band(raster, n, self.dtype, **own) for n, own in enumerate(self.fields, 1)]
        if fills is None:
            return bands
        return [replace(one, fills=fills, declares_fill=True, valid=ANY_NUMBER) for one in bands]

    def read(
        self,
        indexes: Sequence[int],
        *,
        window: tuple[Span, Span],
        out: Array | None = None,
        out_shape: tuple[int, ...] | None = None,
    ) -> Array:
        """As rasterio's: a smaller `out_shape` takes the nearest pixels."""
        is_all = list(indexes) == list(range(1, len(self.fields) + 1))
        bands = slice(None) if is_all else np.subtract(indexes, 1)
        part = self.pixels[bands, *(slice(*span) for span in window)]
        if out_shape:
            part = part[:, *map(nearest_pixels, part.shape[1:], out_shape[1:])]
        if part.chunks:
            # This is already one of a pass's threads, so `dask.get` computes in it. Unlike the name
            # "synchronous", it draws no warning from older dask while a cluster is connected.
            futures = self._futures()
            part = part.compute(scheduler=futures[0].client.get if futures else dask.get)
        out = np.empty(part.shape, self.dtype) if out is None else out
        out[...] = part.values
        return out

    def tags(self, index: int = 0) -> dict[str, str]:
        """As rasterio's. All bands share the array's attributes."""
        return {str(key): str(value) for key, value in self.attributes.items()}

    def close(self) -> None:
        """The array is the caller's to close."""

    def _futures(self) -> list[Any]:
        distributed = sys.modules.get("distributed")
        return distributed.futures_of(self.pixels.data) if distributed else []
