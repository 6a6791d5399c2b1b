"""Settings of the whole process, which are ours to change only when we are the program."""

import ctypes
import gc
import os
import platform
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib import import_module

OPEN_FILES = 8192  # --split --cog opens three for each of up to 2,048 components
M_ARENA_MAX = -8


@contextmanager
def tuned_process() -> Iterator[Callable[[], None]]:
    """Yields a function that loads the libraries. Undoes what it can on the way out."""
    # We use one BLAS thread; starting the others would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    handler = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, hard), hard))
    if platform.libc_ver()[0] == "glibc":
        # Otherwise each thread keeps what it frees, and the peak is a fifth higher.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 1)
    try:
        yield _load_libraries
    finally:
        signal.signal(signal.SIGTERM, handler)


def _load_libraries() -> None:
    """Imports are most of a small job, and these two savings are a third of them."""
    gc.disable()  # they make many objects that live for ever, so there are no cycles to find
    try:
        if "scipy" not in sys.modules:
            # dask.array would load it, for sparse arrays and transforms that we never use.
            sys.modules["scipy"] = None  # type: ignore[assignment]
            try:
                import_module("dask.array")
            finally:
                del sys.modules["scipy"]
        import_module("rasterpca.jobs.models")
        gc.freeze()
    finally:
        gc.enable()
