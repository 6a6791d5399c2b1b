"""The only code that uses dask below `dask.array`: a graph with one task for each chunk."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from functools import partial
from graphlib import TopologicalSorter
from itertools import chain
from typing import Any
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.blockwise import Blockwise
from dask.core import flatten
from dask.local import get_async
from dask.optimization import cull

from rasterpca.engine.runs import Receive

CHUNKS_AT_ONCE = 256  # whose tasks are in memory


def chunk_work(function: Callable[..., Any], arrays: Sequence[da.Array]) -> da.Array:
    """A lazy call of `function` on each set of matching chunks of `arrays`."""
    return da.map_blocks(
        partial(_boxed, function), *arrays, meta=np.empty(0, object), name=f"work-{uuid4().hex}"
    )


def is_chunkwise(work: da.Array) -> bool:
    """Whether it is only functions of chunks, of which no two share a step.

    Any thread or process can then compute any chunk alone, with no scheduler.
    """
    layers = work.dask.layers.values()
    return all(isinstance(one, Blockwise) and len(one) == work.npartitions for one in layers)


def chunk_tasks(work: da.Array, numbers: range) -> Iterator[Callable[[], Any]]:
    """A function that computes each of these chunks of a `chunk_work` that `is_chunkwise`.

    Fusing the steps, and having dask order them for each chunk, took a twentieth of a run.
    """
    for start in range(0, len(numbers), CHUNKS_AT_ONCE):
        places = np.unravel_index(numbers[start : start + CHUNKS_AT_ONCE], work.numblocks)
        keys = [(work.name, *place) for place in np.transpose(places).tolist()]
        graph = dict(work.dask.cull(set(keys)) if len(keys) < work.npartitions else work.dask)
        yield from (partial(_compute, graph, key) for key in keys)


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
        finished: Receive,
    ) -> None:
        """Run in an executor. `finished` gets each chunk's number and result, in this thread."""
        callbacks = [(None, None, None, partial(self.deliver, finished), None)]
        get_async(submit, in_flight, self._graph, self.keys, callbacks=callbacks)

    def part(self, keys: list[str]) -> dict[Any, Any]:
        """The tasks that these keys need."""
        return cull(self._graph, keys)[0]

    def deliver(self, finished: Receive, key: str, box: Any, *_: object) -> None:
        if key in self._numbers:
            finished(self._numbers[key], box.pop())


def ancestors(array: da.Array) -> list[str]:
    """The names of an array and of all the arrays that it was made from."""
    return list(array.dask.layers)


def _compute(graph: dict[Any, Any], key: Any) -> Any:
    """Run the tasks that `key` needs, and let go of each result after its last use."""
    needs = cull(graph, [key])[1]
    uses = Counter(chain(*needs.values()))
    results: dict[Any, Any] = {}
    for step in TopologicalSorter(needs).static_order():
        results[step] = graph[step](results)
        for used in needs[step]:
            uses[used] -= 1
            if not uses[used]:
                del results[used]
    return results[key].pop()


def _boxed(function: Callable[..., Any], *blocks: Any) -> list[Any]:
    """dask keeps every result until the end. It keeps only the box once we have emptied it."""
    return [function(*blocks)]
