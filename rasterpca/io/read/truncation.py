"""Finds truncated files in the formats whose missing end GDAL would read as zeros."""

from __future__ import annotations

import gzip
import math
import os
import re
import struct
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from rasterpca.errors import InputError
from rasterpca.io.documents import open_bytes
from rasterpca.io.gdal import Dataset
from rasterpca.io.locations import archive_member, is_local, shown
from rasterpca.options import MIB

NETCDF_TYPE_BYTES = (0, 1, 1, 2, 4, 4, 8, 1, 2, 4, 8, 8)  # by the type's code


def check_length(dataset: Dataset) -> None:
    """Refuse a file that holds less than its header describes."""
    if dataset.driver not in SHORTFALLS or not dataset.files:
        return
    path = dataset.files[0]
    try:
        with _opened(path) as (file, size):
            missing = SHORTFALLS[dataset.driver](dataset, file, size)
    except (EOFError, struct.error, tarfile.ReadError, zipfile.BadZipFile, zlib.error):
        missing = 1  # the header or the archive itself ends early
    except (OSError, LookupError, RuntimeError, ValueError):
        return  # only GDAL can reach this file
    if missing > 0:
        raise InputError(
            f"{shown(path)} is cut short: it holds less than its header describes. Fetch it again."
        )


@contextmanager
def _opened(path: str) -> Iterator[tuple[IO[bytes], int]]:
    """A file, an archive's member or a web address, and its size in bytes."""
    if is_local(path):
        with open(path, "rb") as file:
            yield file, os.path.getsize(path)
    elif not (parts := archive_member(path)):
        with open_bytes(re.sub("^/vsicurl/", "", path)) as reply:
            yield reply, int(getattr(reply, "headers", {})["Content-Length"] or "")
    elif zipfile.is_zipfile(parts[0]):
        with zipfile.ZipFile(parts[0]) as archive, archive.open(parts[1]) as file:
            yield file, archive.getinfo(parts[1]).file_size
    else:
        with tarfile.open(parts[0]) as bundle:
            entry = {os.path.normpath(one.name): one for one in bundle}[os.path.normpath(parts[1])]
            yield bundle.extractfile(entry), entry.size  # type: ignore[misc]


def _pixel_bytes(dataset: Dataset) -> int:
    return dataset.count * dataset.height * dataset.width * np.dtype(dataset.dtypes[0]).itemsize


def _envi(dataset: Dataset, file: IO[bytes], size: int) -> int:
    header = {key.lower(): value for key, value in dataset.tags(ns="ENVI").items()}
    if header.get("file_compression", "0") != "0":
        size = gzip.GzipFile(fileobj=file).seek(0, os.SEEK_END)
    return int(header.get("header_offset", 0)) + _pixel_bytes(dataset) - size


def _ascii_grid(dataset: Dataset, file: IO[bytes], _: int) -> int:
    """The values, not bytes, that are missing. GDAL hangs on a row past the end."""
    count = 0
    while text := file.read(MIB) + file.readline(MIB):
        count += len(text.split())
    return dataset.height * dataset.width - count


def _netcdf(_: Dataset, file: IO[bytes], size: int) -> int:
    """The bytes that a classic file lacks. HDF5, which holds netCDF-4, checks its own length."""
    magic = file.read(4)
    if magic[:3] != b"CDF":
        return 0
    count_code, offset_code = {1: ("I", "I"), 2: ("I", "Q"), 5: ("Q", "Q")}[magic[3]]

    def number(code: str = count_code) -> int:
        return struct.unpack(f">{code}", file.read(struct.calcsize(f">{code}")))[0]

    def skip_padded(length: int) -> None:
        file.read(length + -length % 4)

    def named_entries() -> Iterator[None]:
        number("I")
        for _ in range(number()):
            skip_padded(number())
            yield

    def skip_attributes() -> None:
        for _ in named_entries():
            skip_padded(NETCDF_TYPE_BYTES[number("I")] * number())

    records = number()
    dimensions = [number() for _ in named_entries()]  # that of the records has length 0
    skip_attributes()
    ends, record_parts = [0], []
    for _ in named_entries():
        shape = [dimensions[number()] for _ in range(number())]
        skip_attributes()
        length = NETCDF_TYPE_BYTES[number("I")] * math.prod(filter(None, shape))
        padded_length, start = number(), number(offset_code)
        if 0 in shape:
            record_parts.append((start + length, length, padded_length))
        else:
            ends.append(start + length)
    # A record is padded unless it holds only one variable.
    stride = sum(part[2 if len(record_parts) > 1 else 1] for part in record_parts)
    ends += [end + (records - 1) * stride for end, *_ in record_parts]
    return max(ends) - size


# For each of GDAL's drivers: how much a file of some size lacks.
SHORTFALLS: dict[str, Callable[[Dataset, IO[bytes], int], int]] = {
    "AAIGrid": _ascii_grid,
    "ENVI": _envi,
    "netCDF": _netcdf,
    "PCIDSK": lambda _, file, size: int(file.read(32)[16:]) * 512 - size,
    "PCRaster": lambda dataset, _, size: 256 + _pixel_bytes(dataset) - size,
}
