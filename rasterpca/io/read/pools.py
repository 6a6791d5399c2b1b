"""What readers keep between chunks: open datasets and decoded blocks.

Both are bounded for the whole process, however many cubes are open.
"""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from threading import RLock

import rasterio

from rasterpca.core.forking import no_fork
from rasterpca.core.strips import Array
from rasterpca.io.gdal import PIXELS_ONLY, Dataset, opened
from rasterpca.io.multidim.arrays import one_thread_for
from rasterpca.io.multidim.view import arranged
from rasterpca.io.read.source import Raster

IDLE_DATASETS = 128  # macOS allows a process 256 open files


class DatasetPool:
    """A pool of open datasets. Each is lent to one thread at a time, as GDAL requires."""

    def __init__(self) -> None:
        self._lock = RLock()  # the garbage collector may call `release` while we hold it
        self._idle: list[tuple[tuple[str, int, str], Dataset]] = []

    @contextmanager
    def borrow(self, owner: str, raster: Raster) -> Iterator[Dataset]:
        key = owner, os.getpid(), raster.path  # a forked child must not share a file position
        with self._lock:
            entry = next((entry for entry in reversed(self._idle) if entry[0] == key), None)
            if entry:
                self._idle.remove(entry)
        dataset = entry[1] if entry else _open(raster)
        try:
            with one_thread_for(raster.driver):
                yield dataset
        except BaseException:
            if raster.driver == "VRT":  # kept open and never lent again: see `inspect`
                with self._lock:
                    self._idle.append(((owner, 0, ""), dataset))
            else:
                dataset.close()
            raise
        with self._lock:
            if len(self._idle) >= IDLE_DATASETS:
                # Files are read in a cycle, so the oldest one of this owner is needed soonest.
                self._idle.pop(-1 if self._idle[0][0][0] == owner else 0)[1].close()
            self._idle.append((key, dataset))

    def release(self, owner: str) -> None:
        with self._lock:
            for entry in [entry for entry in self._idle if entry[0][0] == owner]:
                self._idle.remove(entry)
                entry[1].close()


class BlockCache:
    """A least-recently-used cache of arrays. Threads that want the same one share its loading."""

    def __init__(self) -> None:
        self._lock = RLock()
        self._entries: OrderedDict[tuple[str, Hashable], tuple[int, Future[Array]]] = OrderedDict()
        self._bytes = 0

    def get(
        self, owner: str, name: Hashable, load: Callable[[], Array], size: int, capacity: int
    ) -> Array:
        key = owner, name
        with self._lock:
            is_new = key not in self._entries
            if is_new:
                while self._entries and self._bytes + size > capacity:
                    self._drop(next(iter(self._entries)))
                self._entries[key] = size, Future()
                self._bytes += size
            self._entries.move_to_end(key)
            future = self._entries[key][1]
        if is_new:
            try:
                future.set_result(load())
            except BaseException as error:
                future.set_exception(error)
                self._drop(key)
        return future.result()

    def release(self, owner: str) -> None:
        with self._lock:
            for key in [key for key in self._entries if key[0] == owner]:
                self._drop(key)

    def _drop(self, key: tuple[str, Hashable]) -> None:
        with self._lock:
            self._bytes -= self._entries.pop(key, (0, None))[0]


def _open(raster: Raster) -> Dataset:
    # A plain HDF5 file reaches the driver HDF5Image only through another.
    driver = None if raster.driver == "HDF5Image" else raster.driver
    options = PIXELS_ONLY if driver == "GTiff" else {}
    with rasterio.Env(GTIFF_DIRECT_IO=raster.direct), one_thread_for(raster.driver):
        return arranged(opened(raster.path, driver=driver, **options))


datasets = DatasetPool()
blocks = BlockCache()


def release(owner: str) -> None:
    with no_fork:
        datasets.release(owner)
        blocks.release(owner)
