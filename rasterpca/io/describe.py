"""What a raster's own header says about its bands. Reads no pixels."""

from __future__ import annotations

import math
import os
from pathlib import PurePath

import numpy as np
from rasterio.enums import Interleaving, MaskFlags

from rasterpca.core.model import Variable, check_band_count
from rasterpca.errors import InputError
from rasterpca.io.gdal import Dataset, are_stored, block_counts, opened
from rasterpca.io.grid import Grid
from rasterpca.io.locations import is_local, shown
from rasterpca.io.source import Band, Flags, Planes, Raster

RAW_DRIVERS = {"ENVI", "EHdr", "GTiff"}
MOST_BLOCKS_TO_CHECK = 5000


def describe(path: str) -> list[Band]:
    with opened(path) as dataset:
        _check(dataset, path)
        raster = _raster(dataset, path)
        # Each of these properties asks GDAL about every band, so read them once.
        columns = zip(
            dataset.indexes,
            dataset.dtypes,
            dataset.descriptions,
            dataset.nodatavals,
            dataset.mask_flag_enums,
            dataset.scales,
            dataset.offsets,
            strict=True,
        )
        return [
            Band(
                raster,
                index,
                dtype,
                Variable(description or _default_name(raster, index)),
                _declared_fills(nodata, flags),
                _stored_masks(raster, index, flags),
                scale,
                offset,
            )
            for index, dtype, description, nodata, flags, scale, offset in columns
        ]


def _check(dataset: Dataset, path: str) -> None:
    if dataset.count == 0:
        raise InputError(f"{shown(path)} has no bands.")
    check_band_count(dataset.count)
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise InputError(
            f"{shown(path)} holds complex numbers ({dataset.dtypes[0]}). "
            "Convert them to amplitude or intensity first."
        )
    if dataset.transform.is_degenerate:
        raise InputError(f"{shown(path)} has pixels of no size. Repair its geotransform.")
    if dataset.driver == "ENVI" and is_local(path):
        _check_envi_length(dataset, path)


def _check_envi_length(dataset: Dataset, path: str) -> None:
    """GDAL reads the missing end of an ENVI file as zeros."""
    header = dataset.tags(ns="ENVI")
    samples = dataset.count * dataset.height * dataset.width
    needed = int(header.get("header_offset", 0)) + samples * np.dtype(dataset.dtypes[0]).itemsize
    found = os.path.getsize(path)
    if found < needed and header.get("file_compression", "0") == "0":
        raise InputError(
            f"{shown(path)} is cut short: it has {found:,} bytes and its header describes "
            f"{needed:,}. Fetch it again."
        )


def _raster(dataset: Dataset, path: str) -> Raster:
    is_raw = dataset.driver in RAW_DRIVERS and not dataset.compression and is_local(path)
    return Raster(
        path,
        dataset.driver,
        Grid.of(dataset),
        dataset.count,
        dataset.block_shapes[0],
        pixel_interleaved=dataset.count > 1 and dataset.interleaving == Interleaving.pixel,
        costly=not is_raw,
        direct=is_raw and dataset.driver == "GTiff" and _is_seen_whole(dataset, path),
        files=tuple(dataset.files),
    )


def _is_seen_whole(dataset: Dataset, path: str) -> bool:
    """GDAL's direct reading is three times as fast, but reads past a truncated file's end."""
    counts = block_counts(dataset)
    is_quick = math.prod(counts) <= MOST_BLOCKS_TO_CHECK
    return is_quick and are_stored(dataset, np.ndindex(counts), os.path.getsize(path))


def _default_name(raster: Raster, index: int) -> str:
    stem = PurePath(str(raster)).stem
    return stem if raster.count == 1 else f"{stem}_{index}"


def _declared_fills(nodata: float | None, flags: list[MaskFlags]) -> tuple[float, ...]:
    # With a NODATA_VALUES tag, only pixels that match in all bands are fill: GDAL's mask has that.
    is_joint = MaskFlags.nodata in flags and MaskFlags.per_dataset in flags
    return () if nodata is None or not math.isfinite(nodata) or is_joint else (nodata,)


def _stored_masks(raster: Raster, index: int, flags: list[MaskFlags]) -> tuple[Flags, ...]:
    if set(flags) in ({MaskFlags.all_valid}, {MaskFlags.nodata}):
        return ()
    owner = 1 if MaskFlags.per_dataset in flags else index
    return (Flags((Planes(raster, (owner,), "uint8", are_masks=True),), (0.0,)),)
