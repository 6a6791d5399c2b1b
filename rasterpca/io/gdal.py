"""How we call GDAL: its settings, and its failures as our errors."""

from __future__ import annotations

import logging
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from threading import get_ident
from typing import Any

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import Interleaving
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from rasterpca.core.shared import SharedSetting
from rasterpca.errors import InputError
from rasterpca.io.locations import is_local, shown, without_secrets
from rasterpca.options import MIB

Dataset = Any
GDAL_ERRORS = (RasterioError, CPLE_BaseError)

BLOCK_CACHE_BYTES = 16 * MIB
SETTINGS = {
    # Without these, the missing end of a truncated JPEG or PNG reads as made-up pixels.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
}


@contextmanager
def _process_settings() -> Iterator[None]:
    # GDAL would fill 5 % of the machine's memory with blocks that we never ask for again.
    before = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", BLOCK_CACHE_BYTES)
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", before)


process_settings = SharedSetting(_process_settings)


@contextmanager
def environment(**options: Any) -> Iterator[None]:
    """GDAL's settings for this thread."""
    with process_settings, rasterio.Env(**SETTINGS, **options):
        yield


@contextmanager
def reading(path: str) -> Iterator[None]:
    """Turn GDAL's failures into an InputError that names `path`."""
    try:
        yield
    except GDAL_ERRORS as error:
        raise InputError(_unreadable(path, root_cause(error))) from None


@contextmanager
def opened(path: str) -> Iterator[Dataset]:
    """A dataset whose header was read in full."""
    with environment(), reading(path), _warnings_logged() as logged, rasterio.open(path) as dataset:
        # libtiff only warns when the end of a file, with its nodata or CRS, is cut off.
        for message in logged:
            if "IO error during reading" in message:
                raise InputError(_unreadable(path, message))
        yield dataset


def block_counts(dataset: Dataset) -> tuple[int, int, int]:
    """How many planes, rows and columns of blocks a GeoTIFF has."""
    rows, columns = dataset.block_shapes[0]
    planes = 1 if dataset.interleaving == Interleaving.pixel else dataset.count
    return planes, -(-dataset.height // rows), -(-dataset.width // columns)


def are_stored(
    dataset: Dataset, blocks: Iterable[tuple[int, ...]], file_size: float = math.inf
) -> bool:
    """Whether each (plane, row, column) block of a GeoTIFF has a place inside the file."""
    for plane, row, column in blocks:
        offset = dataset.get_tag_item(f"BLOCK_OFFSET_{column}_{row}", "TIFF", plane + 1)
        size = dataset.get_tag_item(f"BLOCK_SIZE_{column}_{row}", "TIFF", plane + 1)
        if not (offset and size and int(size)) or int(offset) + int(size) > file_size:
            return False
    return True


def root_cause(error: BaseException) -> str:
    """GDAL's own words, which rasterio keeps at the end of a chain of exceptions."""
    while error.__cause__:
        error = error.__cause__
    return " ".join(str(error).split()).rstrip(".")


def _unreadable(path: str, cause: str) -> str:
    if is_local(path) and "No such file" in cause and path in cause:
        return f"{shown(path)} does not exist. Check the path."
    if "not recognized as" in cause:
        return f"{shown(path)} is not a raster in a format that GDAL reads."
    return (
        f"{shown(path)} cannot be read ({without_secrets(cause, path)}). "
        "If it is cut short or damaged, fetch it again."
    )


@contextmanager
def _warnings_logged() -> Iterator[list[str]]:
    """GDAL's warnings in this thread."""
    messages: list[str] = []
    thread = get_ident()

    def collect(record: logging.LogRecord) -> bool:
        if record.thread == thread:
            messages.append(record.getMessage())
        return True

    logger = logging.getLogger("rasterio._env")
    logger.addFilter(collect)
    try:
        yield messages
    finally:
        logger.removeFilter(collect)
