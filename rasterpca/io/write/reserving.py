"""Reserves a file's disk space before it is written, which makes Linux write it faster."""

import ctypes
import sys
from pathlib import Path

KEEP_SIZE = 1  # GDAL appends at the file's end, so `os.posix_fallocate` will not do
LEAST_BYTES = 2**24


def reserve(path: Path, size: int) -> None:
    """A failure is ignored: the file system cannot do this, or a write will report a full disk."""
    if sys.platform == "linux" and size >= LEAST_BYTES and sys.maxsize > 2**32:
        with path.open("rb+") as file:
            start, length = ctypes.c_int64(0), ctypes.c_int64(size)
            ctypes.CDLL(None).fallocate(file.fileno(), KEEP_SIZE, start, length)
