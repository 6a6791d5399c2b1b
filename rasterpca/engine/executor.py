"""A pass over the chunks of lazy arrays, as a bounded stream of results."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import islice
from typing import Any, Generic, NamedTuple

import dask.array as da
import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.forking import no_fork
from rasterpca.core.reduction import Chunk, Reduction, T
from rasterpca.core.strips import Array
from rasterpca.engine import cluster
from rasterpca.engine.allocator import (
    LARGEST_REUSED_BYTES,
    release_memory,
    restore_worker,
    reuse_memory,
    reuse_memory_on_worker,
)
from rasterpca.engine.budget import Budget
from rasterpca.engine.chunks import as_chunks, caches_of, chunk_bytes, is_remote, regions
from rasterpca.engine.graph import ChunkGraph, chunk_tasks, chunk_work, is_chunkwise
from rasterpca.engine.runs import InOrder, Receive, by_run, runs_of
from rasterpca.engine.workers import call_on_all
from rasterpca.options import LOCAL, Resources


class Sink(NamedTuple):
    """`function` runs on each chunk of `array`, and `receive` gets its number and the result.

    With `merge`, it gets the number of each run of chunks instead, and their merged result.
    """

    function: Callable[[Any], Any]
    array: da.Array
    receive: Receive
    merge: Callable[[Any, Any], Any] | None = None


class Total(Generic[T]):
    """Gathers a reduction during a pass: over `array`, or else over the pass's own chunks."""

    def __init__(self, reduction: Reduction[T], array: da.Array | None = None) -> None:
        self.reduction, self._array = reduction, array

    def sink(self, chunks: da.Array) -> Sink:
        """Start anew, for one pass."""
        self._runs = InOrder(self.reduction.merge)
        array = chunks if self._array is None else self._array
        return Sink(self.reduction.of, array, self._runs.add, self.reduction.merge)

    def result(self) -> T:
        return self.reduction.finish(self._runs.total)


@dataclass(frozen=True)
class Pass:
    """One sweep over the chunks, in threads or on a cluster.

    `chunk_bytes` is the memory that one chunk's work takes, and `held_bytes` what the caller
    holds meanwhile.
    """

    name: str
    resources: Resources
    chunk_bytes: int
    held_bytes: int = 0

    def run(self, sinks: Sequence[Sink]) -> None:
        """The sinks' arrays must be chunked alike. They receive their results in this thread, and
        work stops while they lag, so memory is bounded at any size.
        """
        # dask does not fuse an array into a task that names it twice.
        arrays = {sink.array.name: sink.array for sink in sinks}
        calls = [(sink.function, list(arrays).index(sink.array.name)) for sink in sinks]
        work, done = chunk_work(partial(_call_each, calls), list(arrays.values())), 0
        runs = runs_of(work.npartitions, self.held_bytes)
        receivers = [by_run(runs, s.merge, s.receive) if s.merge else s.receive for s in sinks]

        def deliver(receivers: list[Receive], number: int, results: list[Any], chunks: int) -> None:
            nonlocal done
            with no_fork:
                for receive in receivers:
                    receive(number, results.pop(0))
            done += chunks
            if self.resources.progress:
                self.resources.progress(self.name, done, work.npartitions)

        finished = partial(deliver, receivers, chunks=1)
        if client := cluster.client_of(self.resources):
            merges = [sink.merge for sink in sinks if sink.merge]
            with no_fork.paused():
                try:
                    if len(merges) == len(sinks) and is_chunkwise(work):
                        direct = partial(deliver, [sink.receive for sink in sinks])
                        _stream_runs(client, work, runs, merges, direct)
                    else:
                        _stream_chunks(client, work, finished)
                finally:
                    call_on_all(client, [*(one.close for one in caches_of(work)), restore_worker])
            return
        budget = Budget.of(self.resources, any(map(is_remote, arrays.values())))
        in_flight = budget.chunks_in_flight(self.chunk_bytes, self.held_bytes)
        reuse_memory()
        with one_blas_thread, no_fork.paused():
            _run_in_threads(work, min(budget.threads, in_flight), in_flight, finished)
        if self.held_bytes > LARGEST_REUSED_BYTES:  # large matrices are about to be decomposed
            release_memory()


def map_in_memory(affine: AffineMap, bands: da.Array, dtype: str, resources: Resources) -> Array:
    """Map pixels that are in memory straight into the result. Each chunk must be a run of them."""
    result = np.empty((len(affine.matrix), bands.size // len(bands)), dtype)

    def apply(chunk: Chunk) -> None:
        start = np.ravel_multi_index(chunk.corner, bands.shape[1:])
        affine.apply_into(result[:, start:], chunk.values)

    _compute_here(Sink(apply, as_chunks(bands), lambda *_: None), chunk_bytes(bands), resources)
    return result.reshape(-1, *bands.shape[1:])


def compute_in_memory(array: da.Array, resources: Resources) -> Array:
    """Compute an array that was made from pixels in memory, with no second copy of it."""
    result, places = np.empty(array.shape, array.dtype), regions(array)
    sink = Sink(np.asarray, array, lambda number, block: result.__setitem__(places[number], block))
    _compute_here(sink, chunk_bytes(array), resources)
    return result


def _compute_here(sink: Sink, size: int, resources: Resources) -> None:
    Pass("Computing", replace(resources, scheduler=LOCAL), size).run([sink])


def _run_in_threads(work: da.Array, threads: int, in_flight: int, finished: Receive) -> None:
    pool = ThreadPoolExecutor(threads, "rasterpca")

    def submit(*call: Any) -> Future[Any]:
        return pool.submit(_without_fork, *call)

    try:
        if not is_chunkwise(work):
            ChunkGraph(work).run(submit, in_flight, finished)
        elif work.npartitions == 1:
            # A new thread takes GDAL 10 ms to open its database of CRSs: as long as a small scene.
            finished(0, _without_fork(*chunk_tasks(work, range(1))))
        else:
            waiting = enumerate(chunk_tasks(work, range(work.npartitions)))
            running = {submit(task): number for number, task in islice(waiting, in_flight)}
            while running:
                future = min(
                    wait(running, return_when=FIRST_COMPLETED).done, key=running.__getitem__
                )
                finished(running.pop(future), future.result())
                running |= {submit(task): number for number, task in islice(waiting, 1)}
    finally:
        pool.shutdown(cancel_futures=True)


def _stream_chunks(client: Any, work: da.Array, finished: Callable[..., None]) -> None:
    graph = ChunkGraph(work)

    def start(numbers: list[int]) -> list[Any]:
        keys = [graph.keys[number] for number in numbers]
        return client.get(graph.part(keys), keys, sync=False)

    cluster.stream(client, start, len(graph.keys), lambda number, box: finished(number, box.pop()))


def _stream_runs(
    client: Any,
    work: da.Array,
    runs: list[range],
    merges: list[Callable[..., Any]],
    finished: Callable[[int, list[Any], int], None],
) -> None:
    """A task for each run. Ten times the pixels make longer tasks, not more of them."""
    from distributed.protocol.pickle import dumps

    task = partial(_merge_run, dumps((work, merges)))  # pickled once, and opened only by workers
    cluster.stream(
        client,
        lambda numbers: client.map(task, [runs[number] for number in numbers], pure=False),
        len(runs),
        lambda number, totals: finished(number, totals, len(runs[number])),
    )


def _merge_run(pickled: bytes, numbers: range) -> list[Any]:
    work, merges = pickle.loads(pickled)
    reuse_memory_on_worker()
    with one_blas_thread:
        return reduce(
            lambda *parts: [merge(*pair) for merge, *pair in zip(merges, *parts, strict=True)],
            (task() for task in chunk_tasks(work, numbers)),
        )


def _call_each(calls: list[tuple[Callable[[Any], Any], int]], *blocks: Any) -> list[Any]:
    return [function(blocks[place]) for function, place in calls]


def _without_fork(task: Callable[..., Any], *arguments: Any) -> Any:
    with no_fork:
        return task(*arguments)
