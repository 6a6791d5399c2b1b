"""How we call GDAL: its settings, and its failures as our errors."""

from __future__ import annotations

import logging
import math
import os
import re
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import Any, TypeVar

import rasterio
from rasterio._err import CPLE_BaseError
from rasterio.enums import Interleaving
from rasterio.env import get_gdal_config, set_gdal_config
from rasterio.errors import NotGeoreferencedWarning, RasterioError, RasterioIOError
from rasterio.io import DatasetReader, DatasetWriter

from rasterpca.core.forking import no_fork
from rasterpca.core.shared import SharedSetting
from rasterpca.errors import InputError
from rasterpca.io.access import is_refusal, remedy_for
from rasterpca.io.locations import (
    check_encoding,
    is_local,
    is_subdataset,
    is_url,
    shown,
    without_secrets,
)
from rasterpca.io.multidim.view import arranged
from rasterpca.io.retry import TIMEOUT_SECONDS, with_retries
from rasterpca.io.vrt import remote_sources
from rasterpca.options import MIB, PathLike
from rasterpca.options.given import Given

T = TypeVar("T")
Dataset = Any
GDAL_ERRORS = (RasterioError, CPLE_BaseError)

BLOCK_CACHE_BYTES = 16 * MIB
MANY_BANDS = 200  # from here on, caching a dataset's band lists saves milliseconds a window
LOGGERS = [f"rasterio{module}" for module in ("", "._base", "._env", "._err", "._io", ".env")]
SETTINGS = {
    # Without these, the missing end of a truncated JPEG or PNG reads as made-up pixels.
    "GDAL_ERROR_ON_LIBJPEG_WARNING": True,
    "GDAL_PNG_WHOLE_IMAGE_OPTIM": False,
    "CPL_VSIL_GZIP_WRITE_PROPERTIES": False,  # or a file appears beside each .tar.gz
}
# Opens a GeoTIFF without looking up its CRS, which is most of the cost of opening it.
PIXELS_ONLY = {"georef_sources": "PAM"}
# Used unless the user has set them.
NETWORK_SETTINGS: dict[str, object] = {
    "GDAL_HTTP_CONNECTTIMEOUT": TIMEOUT_SECONDS,
    "GDAL_HTTP_LOW_SPEED_TIME": TIMEOUT_SECONDS,
    "GDAL_HTTP_LOW_SPEED_LIMIT": 1,
}
# What to do about failures that are not damage, by GDAL's words for them.
REMEDIES = {
    "Permission denied|not permitted": "Check that you may read it.",
    "Too many open files": "Allow more with `ulimit -n`.",
    "No such file|does not exist": "Check the path, and that the files it refers to are there.",
    "(?i)codec|not (supported|configured|implemented|available|handled)|unsupported|not built": (
        "This GDAL lacks that feature. Convert the file to a plain GeoTIFF."
    ),
    "(?i)out of memory|cannot allocate": "Its blocks are too large. Convert it to a tiled GeoTIFF.",
}
HDF4_SIGNATURE, HDF5_SIGNATURE = b"\x0e\x03\x13\x01", b"\x89HDF"


@contextmanager
def _process_settings() -> Iterator[None]:
    # GDAL would fill 5 % of the machine's memory with blocks that we never ask for again.
    before = get_gdal_config("GDAL_CACHEMAX")
    set_gdal_config("GDAL_CACHEMAX", BLOCK_CACHE_BYTES)
    for name in LOGGERS:
        logging.getLogger(name).addFilter(_thread_log)
    try:
        with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
            yield
    finally:
        set_gdal_config("GDAL_CACHEMAX", before)
        for name in LOGGERS:
            logging.getLogger(name).removeFilter(_thread_log)


process_settings = SharedSetting(_process_settings)


@contextmanager
def environment(**options: Any) -> Iterator[None]:
    """GDAL's settings for this thread."""
    with process_settings, rasterio.Env(**SETTINGS, **options):
        yield


class _BandLists:
    """A mixin that caches a dataset's per-band lists.

    rasterio builds them again for each band of each call: 0.2 s a window with 2,048 bands.
    """

    count: int

    @cached_property
    def indexes(self) -> range:
        return range(1, self.count + 1)

    @cached_property
    def dtypes(self) -> tuple[str, ...]:
        return super().dtypes  # type: ignore[misc]

    @cached_property
    def nodatavals(self) -> tuple[float | None, ...]:
        return super().nodatavals  # type: ignore[misc]


_WITH_BAND_LISTS = {
    kind: type(kind.__name__, (_BandLists, kind), {}) for kind in (DatasetReader, DatasetWriter)
}


def opened(path: PathLike, *arguments: Any, **keywords: Any) -> Dataset:
    """`rasterio.open`, for a dataset whose bands, types and nodata will not change."""
    if isinstance(path, Given):
        return path.value
    dataset = rasterio.open(path, *arguments, **keywords)
    if dataset.count >= MANY_BANDS:
        dataset.__class__ = _WITH_BAND_LISTS[type(dataset)]
    return dataset


def reading(path: str, attempt: Callable[[], T], remedy: str = "") -> T:
    """Call `attempt`, again if a network fails, and turn GDAL's failure into an InputError.

    `remedy` is what to do if a URL fails, where the caller knows.
    """
    check_encoding(path, InputError)
    urls = [path] if is_url(path) else remote_sources(path)
    try:
        with no_fork:
            return _over_network(path, urls, attempt) if urls else attempt()
    except GDAL_ERRORS as error:
        raise InputError(_unreadable(path, urls, root_cause(error), remedy)) from None
    except UnicodeDecodeError:
        raise InputError(
            f"{shown(path)} has text that is not UTF-8 in its header. Save the header as UTF-8."
        ) from None


def inspect(path: str, extract: Callable[[Dataset], T], remedy: str = "") -> T:
    """Open a dataset, check that its header was read in full, and return `extract(dataset)`."""

    def attempt() -> T:
        with _logged() as messages, ExitStack() as this_attempt:
            dataset = _open(path)
            # GDAL remembers a source that failed to open by its VRT's address in memory. A new
            # VRT at that address would read it as nodata, in silence, so the old one stays open.
            (all_attempts if dataset.driver == "VRT" else this_attempt).callback(dataset.close)
            # libtiff only warns when the end of a file, with its nodata or CRS, is cut off.
            for message in messages:
                if "IO error during reading" in message:
                    raise RasterioIOError(message)
            return extract(dataset)

    with environment(), ExitStack() as all_attempts:
        return reading(path, attempt, remedy)


def _open(path: str) -> Dataset:
    try:
        return arranged(opened(path))
    except ValueError as error:  # from parsing it as a URL
        raise RasterioIOError(f"the name cannot be parsed: {type(error).__name__}") from None


def _over_network(path: str, urls: list[str], attempt: Callable[[], T]) -> T:
    """Call `attempt` with timeouts and retries, and with log records hidden.

    `urls` are those that `path` reads: itself, or the sources of a VRT.
    """
    options = {name: value for name, value in NETWORK_SETTINGS.items() if not get_gdal_config(name)}
    if shown(path).lower().endswith((".tif", ".tiff", ".jp2")):
        options["GDAL_DISABLE_READDIR_ON_OPEN"] = "EMPTY_DIR"  # each absent sidecar costs a request

    def guarded() -> T:
        with rasterio.Env(**options), _logged(hidden=True):
            try:
                return attempt()
            except GDAL_ERRORS as error:
                # GDAL caches failures and partial ranges, until it closes an uncached file.
                for url in _blamed(urls, error):
                    with rasterio.Env(CPL_VSIL_CURL_NON_CACHED="/vsi"), suppress(*GDAL_ERRORS):
                        _open(url).close()
                raise

    def is_transient(error: Exception) -> bool:
        cause = root_cause(error)
        # For a VRT's source, GDAL 3.12 can report a passing failure as a 404.
        return not is_refusal(cause) or (not is_url(path) and cause.endswith("404"))

    return with_retries(guarded, GDAL_ERRORS, is_transient)


def _blamed(urls: list[str], error: BaseException | None) -> list[str]:
    """The URLs that an error names, or else all: a mosaic can have thousands."""
    words = ""
    while error:
        words, error = f"{words} {error}", error.__cause__
    return [url for url in urls if shown(url).rpartition("/")[2] in words] or urls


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


def _unreadable(path: str, urls: list[str], cause: str, remedy: str) -> str:
    if is_url(path) or (urls and not re.search("No such file|Permission denied", cause)):
        remedy = remedy or remedy_for(urls[0], cause)
    elif is_local(path) and not os.path.lexists(path) and "denied" not in cause:
        return f"{shown(path)} does not exist. Check the path."
    elif known := next((fix for sign, fix in REMEDIES.items() if re.search(sign, cause)), None):
        remedy = known
    elif is_subdataset(path):
        remedy = "Check the variable's name: `rasterpca info` on the file lists them."
    elif (signature := _signature(path)) == HDF4_SIGNATURE:
        return f"{shown(path)} is HDF4, which this GDAL lacks. Convert it to GeoTIFF or netCDF."
    elif f"{path}' not recognized as" in cause and signature != HDF5_SIGNATURE:
        return f"{shown(path)} is not a raster in a format that GDAL reads."
    else:
        remedy = "If it is cut short or damaged, fetch it again."
    return f"{shown(path)} cannot be read ({without_secrets(cause, path, *urls)}). {remedy}"


def _signature(path: str) -> bytes:
    with suppress(OSError), open(path, "rb") as file:
        return file.read(4)
    return b""


class _ThreadLog(threading.local):
    """A log filter that collects, and can hide, what rasterio logs in the current thread."""

    messages: list[str] | None = None
    hidden = False

    def filter(self, record: logging.LogRecord) -> bool:
        if self.messages is not None and record.levelno >= logging.WARNING:
            self.messages.append(record.getMessage())
        return not self.hidden


_thread_log = _ThreadLog()


@contextmanager
def _logged(hidden: bool = False) -> Iterator[list[str]]:
    """Collect GDAL's warnings in this thread. Those that may quote a signed URL are `hidden`."""
    before = _thread_log.messages, _thread_log.hidden
    _thread_log.messages, _thread_log.hidden = [], hidden or before[1]
    try:
        with process_settings:
            yield _thread_log.messages
    finally:
        _thread_log.messages, _thread_log.hidden = before
