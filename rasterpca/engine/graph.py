"""The only code that uses dask below `dask.array`: a graph with one task for each chunk."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.blockwise import Blockwise
from dask.core import flatten, get
from dask.local import get_async
from dask.optimization import cull


def chunk_work(function: Callable[..., Any], arrays: Sequence[da.Array]) -> da.Array:
    """A lazy call of `function` on each set of matching chunks of `arrays`."""
    return da.map_blocks(
        partial(_boxed, function), *arrays, meta=np.empty(0, object), name=f"work-{uuid4().hex}"
    )


def is_chunkwise(work: da.Array) -> bool:
    """Whether it is only functions of chunks, so that any process can compute any chunk alone."""
    return all(isinstance(layer, Blockwise) for layer in work.dask.layers.values())


def compute_chunks(work: da.Array, numbers: range) -> Iterator[Any]:
    """The results of some chunks of `chunk_work`, one at a time, in this thread."""
    places = np.transpose(np.unravel_index(numbers, work.numblocks)).tolist()
    keys = [(work.name, *place) for place in places]
    graph = dict(work.dask.cull(set(keys)))  # not fused, which would take longer than it saves
    return (get(cull(graph, [key])[0], [key])[0].pop() for key in keys)


class ChunkGraph:
    """The tasks of `chunk_work`. `keys` has one for each chunk, in row-major order."""

    def __init__(self, work: da.Array) -> None:
        (tasks,) = dask.optimize(work)
        fused = list(flatten(tasks.__dask_keys__()))
        # dask starts independent tasks in falling order of their keys. These names make that the
        # order of the pixels in the files, which disks, caches and JPEG decoders all need.
        prefix = f"chunk-{uuid4().hex}"
        self.keys = [f"{prefix}-{len(fused) - number:012}" for number in range(len(fused))]
        self._numbers = {key: number for number, key in enumerate(self.keys)}
        self._graph = dict(tasks.__dask_graph__())
        for key, old in zip(self.keys, fused, strict=True):
            self._graph[key] = self._graph.pop(old).substitute({}, key=key)

    def run(
        self,
        submit: Callable[..., Future[Any]],
        in_flight: int,
        finished: Callable[[int, Any], None],
    ) -> None:
        """Run in an executor. `finished` gets each chunk's number and result, in this thread."""
        callbacks = [(None, None, None, partial(self.deliver, finished), None)]
        get_async(submit, in_flight, self._graph, self.keys, callbacks=callbacks)

    def part(self, keys: list[str]) -> dict[Any, Any]:
        """The tasks that these keys need."""
        return cull(self._graph, keys)[0]

    def deliver(self, finished: Callable[[int, Any], None], key: str, box: Any, *_: object) -> None:
        if key in self._numbers:
            finished(self._numbers[key], box.pop())


def ancestors(array: da.Array) -> list[str]:
    """The names of an array and of all the arrays that it was made from."""
    return list(array.dask.layers)


def _boxed(function: Callable[..., Any], *blocks: Any) -> list[Any]:
    """dask keeps every result until the end. It keeps only the box once we have emptied it."""
    return [function(*blocks)]
