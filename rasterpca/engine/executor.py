"""Runs a dask graph as a bounded stream of finished chunks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from typing import Any, cast
from uuid import uuid4

import dask
import dask.array as da
import numpy as np
from dask.core import flatten
from dask.local import get_async

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.forking import no_fork
from rasterpca.core.reduction import NO_MARGIN, Margin
from rasterpca.engine import cluster
from rasterpca.engine.budget import Budget
from rasterpca.options import MIB, Resources

# Lazy arrays that read are named for it, which whatever is made from them shows in its graph.
READ_PREFIX, FETCH_PREFIX = "read-", "read-remote-"


@dataclass(frozen=True)
class Pass:
    """One sweep over the chunks. `chunk_bytes` is the memory that one chunk's work takes, and
    `held_bytes` what the caller holds meanwhile.
    """

    name: str
    resources: Resources
    chunk_bytes: int
    held_bytes: int = 0

    def run(
        self,
        function: Callable[..., Any],
        arrays: Sequence[da.Array | None],
        consume: Callable[[int, Any], None],
    ) -> None:
        """Call `function` on matching chunks of `arrays`, in threads or on a cluster.

        Each result goes to `consume` in this thread, with the chunk's number in row-major order.
        Work stops while `consume` lags, so memory is bounded at any size.
        """
        graph, numbers = _numbered_tasks(function, arrays)
        done = 0

        def finished(key: str, box: list[Any], *_: object) -> None:
            nonlocal done
            if key in numbers:
                with no_fork:
                    consume(numbers[key], box.pop())
                done += 1
                if self.resources.progress:
                    self.resources.progress(self.name, done, len(numbers))

        if client := cluster.client_of(self.resources):
            cluster.stream(client, graph, list(numbers), finished)
        else:
            layers = (name for array in arrays if array is not None for name in array.dask.layers)
            is_remote = any(str(name).startswith(FETCH_PREFIX) for name in layers)
            self._run_here(Budget.of(self.resources, is_remote), graph, list(numbers), finished)

    def _run_here(
        self, budget: Budget, graph: dict[Any, Any], keys: list[str], finished: Callable[..., None]
    ) -> None:
        in_flight = budget.chunks_in_flight(self.chunk_bytes, self.held_bytes)
        # Once it has freed a block this large, glibc reuses smaller ones. Otherwise every chunk
        # would be fresh memory from the kernel, and page faults a tenth of the run.
        np.empty(31 * MIB, np.uint8)
        pool = ThreadPoolExecutor(min(budget.threads, in_flight), "rasterpca")
        with one_blas_thread:
            try:
                callbacks = [(None, None, None, finished, None)]
                submit = partial(cast(Any, pool.submit), _without_fork)
                get_async(submit, in_flight, graph, keys, callbacks=callbacks)
            finally:
                pool.shutdown(cancel_futures=True)


def _without_fork(task: Callable[..., Any], *arguments: Any) -> Any:
    with no_fork:
        return task(*arguments)


def chunk_bytes(array: da.Array, margin: Margin = NO_MARGIN) -> int:
    sides = np.array(array.chunksize)
    sides[-2:] += sum(margin)
    return int(np.minimum(sides, array.shape).prod()) * array.itemsize


def _numbered_tasks(
    function: Callable[..., Any], arrays: Sequence[da.Array | None]
) -> tuple[dict[Any, Any], dict[str, int]]:
    """A graph with one fused task per chunk, and each such task's number."""
    tasks = da.map_blocks(
        partial(_boxed, function), *arrays, meta=np.empty(0, object), name=f"work-{uuid4().hex}"
    )
    (tasks,) = dask.optimize(tasks)
    keys = list(flatten(tasks.__dask_keys__()))
    # dask starts independent tasks in falling order of their keys. These names make that the
    # order of the pixels in the files, which disks, caches and JPEG decoders all need.
    prefix = f"chunk-{uuid4().hex}"
    numbers = {f"{prefix}-{len(keys) - number:012}": number for number in range(len(keys))}
    graph = dict(tasks.__dask_graph__())
    for name, number in numbers.items():
        graph[name] = graph.pop(keys[number]).substitute({}, key=name)
    return graph, numbers


def _boxed(function: Callable[..., Any], *blocks: Any) -> list[Any]:
    """dask keeps every result until the end. It keeps only the box once we have emptied it."""
    return [function(*blocks)]
