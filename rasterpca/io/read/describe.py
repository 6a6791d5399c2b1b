"""What a raster's own header says about its bands."""

from __future__ import annotations

import math
import os
from contextlib import closing, suppress
from dataclasses import dataclass

import numpy as np
from rasterio.enums import ColorInterp, Interleaving, MaskFlags

from rasterpca.core.model import check_band_count
from rasterpca.errors import InputError
from rasterpca.io.fingerprints import Snapshot
from rasterpca.io.gdal import Dataset, are_stored, block_counts, inspect
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.window import Shape
from rasterpca.io.locations import file_on_disk, is_local, is_url, shown
from rasterpca.io.multidim.arrays import ArrayFile
from rasterpca.io.read.arrays import GivenRaster
from rasterpca.io.read.band_tags import band_tags
from rasterpca.io.read.source import MODEL_TAG, ORIGIN_TAG, Band, Flags, Planes, Raster
from rasterpca.io.read.truncation import check_length
from rasterpca.io.read.valid_range import ANY_NUMBER
from rasterpca.io.vrt import DEEPEST_VRT

RAW_DRIVERS = {"ENVI", "EHdr", "GTiff"}
SELF_CHECKING = (".tif", ".tiff", ".jp2", ".png", ".jpg")  # reading past their end is an error
MOST_BLOCKS_TO_CHECK = 5000
# A NODATA_VALUES tag: only pixels that match it in all bands are fill.
JOINT_NODATA = {MaskFlags.nodata, MaskFlags.per_dataset}


@dataclass(frozen=True)
class Header:
    """A raster's bands, and the indexes of those that are tagged alpha."""

    bands: list[Band]
    alphas: list[int]


def describe(path: str, fills: tuple[float, ...] | None = None) -> Header:
    """Read a raster's header. `fills`, if given, replace the nodata that it declares."""
    if isinstance(path, GivenRaster):
        return Header(path.value.bands(path, fills), [])
    return inspect(path, lambda dataset: _header(dataset, path, fills))


def _header(dataset: Dataset, path: str, fills: tuple[float, ...] | None) -> Header:
    _check(dataset, path)
    raster = _raster(dataset, path)
    # Each of these properties asks GDAL about every band, so read them once.
    columns = zip(
        dataset.dtypes,
        dataset.nodatavals,
        map(set, dataset.mask_flag_enums),
        band_tags(dataset, path),
        strict=True,
    )
    bands = []
    for index, (dtype, nodata, flags, tags) in enumerate(columns, 1):
        masks = () if flags == JOINT_NODATA and fills is not None else _masks(raster, index, flags)
        declared = tuple(dict.fromkeys((*_declared_fills(nodata, flags), *tags.missing_values)))
        bands.append(
            Band(
                raster,
                index,
                dtype,
                tags.variable,
                declared if fills is None else fills,
                masks,
                tags.scale,
                tags.offset,
                declares_fill=bool(masks) or nodata is not None or fills is not None,
                flagged_bad=tags.flagged_bad,
                valid=tags.valid if fills is None else ANY_NUMBER,
            )
        )
    colours = dataset.colorinterp
    alphas = [index for index, colour in enumerate(colours, 1) if colour == ColorInterp.alpha]
    return Header(bands, alphas)


def _check(dataset: Dataset, path: str) -> None:
    if dataset.count == 0:
        raise InputError(_no_bands(dataset, path))
    check_band_count(dataset.count, shown(path))
    if any(dtype.startswith("complex") for dtype in dataset.dtypes):
        raise InputError(
            f"{shown(path)} holds complex numbers ({dataset.dtypes[0]}). "
            "Convert them to amplitude or intensity first."
        )
    if dataset.transform.is_degenerate:
        raise InputError(f"{shown(path)} has pixels of no size. Repair its geotransform.")
    check_length(dataset)


def _no_bands(dataset: Dataset, path: str) -> str:
    """What to say of a file that has no bands of its own, as one of several variables has not."""
    names = [name.rpartition(":")[2].lstrip("/") for name in dataset.subdatasets]
    if dataset.driver == "Zarr":  # whose subdatasets include the coordinates
        with closing(ArrayFile(dataset.name, "Zarr")) as file:
            names = [array.path.lstrip("/") for array in file.headers if len(array.shape) > 1]
    if not names:
        return f"{shown(path)} has no bands."
    has_short_form = dataset.driver in ("netCDF", "HDF5", "Zarr")
    example = f"{shown(path)}:{names[0]}" if has_short_form else shown(dataset.subdatasets[0])
    return (
        f"{shown(path)} holds several variables: {', '.join(names)}. "
        f"Name each one that you want, as in {example}"
    )


def _raster(dataset: Dataset, path: str) -> Raster:
    is_raw = dataset.driver in RAW_DRIVERS and not dataset.compression and is_local(path)
    files = () if is_url(path) else _files(dataset)
    return Raster(
        path,
        dataset.driver,
        Grid.of(dataset),
        dataset.count,
        _block(dataset),
        pixel_interleaved=dataset.count > 1 and dataset.interleaving == Interleaving.pixel,
        costly=not is_raw,
        direct=is_raw and dataset.driver == "GTiff" and _is_complete(dataset, path),
        files=files,
        snapshot=Snapshot.of(files),
        origin=dataset.tags().get(ORIGIN_TAG, ""),
        model_id=dataset.tags().get(MODEL_TAG),
        has_palette=ColorInterp.palette in dataset.colorinterp,
    )


def _is_complete(dataset: Dataset, path: str) -> bool:
    """Whether every block is known to lie inside the file.

    GDAL's direct reading is three times as fast, but reads past a truncated file's end.
    """
    counts = block_counts(dataset)
    is_quick = math.prod(counts) <= MOST_BLOCKS_TO_CHECK
    return is_quick and are_stored(dataset, np.ndindex(counts), os.path.getsize(path))


def _files(dataset: Dataset, depth: int = 0) -> tuple[str, ...]:
    """A dataset's files. GDAL lists a VRT's sources, but not their sidecars or their damage."""

    def of_source(source: Dataset) -> tuple[str, ...]:
        check_length(source)
        return _files(source, depth + 1)

    found = list(dataset.files)
    if dataset.driver == "VRT" and depth < DEEPEST_VRT:
        for source in dataset.files[1:]:
            if file_on_disk(source) and not source.lower().endswith(SELF_CHECKING):
                found += inspect(source, of_source) if _is_raster(source) else ()
    return tuple(found)


def _is_raster(path: str) -> bool:
    """Whether GDAL opens it. The source of a VRT can also be a file of bare numbers."""
    with suppress(InputError):
        return inspect(path, lambda _: True)
    return False


def _block(dataset: Dataset) -> Shape:
    """The shape of the stored blocks. For a VRT, whose own are nominal, those of its source."""
    if dataset.driver == "VRT" and len(dataset.files) > 1:
        with suppress(InputError):
            rows, columns = inspect(dataset.files[1], lambda source: source.block_shapes[0])
            return min(rows, dataset.height), min(columns, dataset.width)
    return dataset.block_shapes[0]


def _declared_fills(nodata: float | None, flags: set[MaskFlags]) -> tuple[float, ...]:
    return () if nodata is None or not math.isfinite(nodata) or flags == JOINT_NODATA else (nodata,)


def _masks(raster: Raster, index: int, flags: set[MaskFlags]) -> tuple[Flags, ...]:
    """GDAL's mask, unless it only restates the nodata value or an alpha band."""
    if flags in ({MaskFlags.all_valid}, {MaskFlags.nodata}) or MaskFlags.alpha in flags:
        return ()
    owner = 1 if MaskFlags.per_dataset in flags else index
    return (Flags((Planes(raster, (owner,), "uint8", are_masks=True),), (0.0,)),)
