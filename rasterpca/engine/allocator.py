"""Makes glibc reuse the memory of finished chunks.

Otherwise every chunk would be fresh memory from the kernel. Page faults then take a tenth of a
local run, and a third of one on a cluster.
"""

import ctypes
import os
import platform

import numpy as np

from rasterpca.options import MIB

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGEST_REUSED_BYTES, DEFAULT_THRESHOLD_BYTES = 31 * MIB, 128 * 1024
TRIM_VARIABLE = "MALLOC_TRIM_THRESHOLD_"


def reuse_memory() -> None:
    """Once it has freed a block this large, glibc reuses smaller ones."""
    np.empty(LARGEST_REUSED_BYTES, np.uint8)


def reuse_memory_on_worker() -> None:
    """dask starts its workers with a variable that stops glibc from adapting in that way."""
    reuse_memory()
    if _is_pinned():
        _set_thresholds(LARGEST_REUSED_BYTES, 4 * LARGEST_REUSED_BYTES)


def restore_worker() -> None:
    """Undo `reuse_memory_on_worker`, and give the memory back."""
    if _is_pinned():
        _set_thresholds(DEFAULT_THRESHOLD_BYTES, int(os.environ[TRIM_VARIABLE]))
        release_memory()


def release_memory() -> None:
    """Give back what finished threads left in their arenas, where this thread cannot reuse it."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _is_pinned() -> bool:
    is_by_dask = os.environ.get(TRIM_VARIABLE, "").isdigit()
    is_by_user = "MALLOC_MMAP_THRESHOLD_" in os.environ
    return is_by_dask and not is_by_user and platform.libc_ver()[0] == "glibc"


def _set_thresholds(mmap_bytes: int, trim_bytes: int) -> None:
    libc = ctypes.CDLL(None)
    libc.mallopt(M_MMAP_THRESHOLD, mmap_bytes)
    libc.mallopt(M_TRIM_THRESHOLD, trim_bytes)
