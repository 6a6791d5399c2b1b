"""A pass over the chunks of lazy arrays, as a bounded stream of results."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, NamedTuple

import dask.array as da
import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.forking import no_fork
from rasterpca.core.reduction import Chunk, Reduction, T
from rasterpca.core.strips import Array
from rasterpca.engine import cluster
from rasterpca.engine.budget import Budget
from rasterpca.engine.chunks import as_chunks, chunk_bytes, is_remote, regions
from rasterpca.engine.graph import ChunkGraph
from rasterpca.options import LOCAL, MIB, Resources


class Sink(NamedTuple):
    """`function` runs on each chunk of `array`, and `receive` gets its number and the result."""

    function: Callable[[Any], Any]
    array: da.Array
    receive: Callable[[int, Any], object]


class Total(Generic[T]):
    """Gathers a reduction during a pass: over `array`, or else over the pass's own chunks.

    Parts are merged in their order, however they arrive, so the bits never depend on timing.
    """

    def __init__(self, reduction: Reduction[T], array: da.Array | None = None) -> None:
        self.reduction, self._array = reduction, array

    def sink(self, chunks: da.Array) -> Sink:
        """Start anew, for one pass."""
        self._early: dict[int, T] = {}
        self._merged = 0
        return Sink(self.reduction.of, chunks if self._array is None else self._array, self._add)

    def result(self) -> T:
        return self.reduction.finish(self._total)

    def _add(self, number: int, part: T) -> None:
        self._early[number] = part
        while self._merged in self._early:
            part = self._early.pop(self._merged)
            self._total: T = self.reduction.merge(self._total, part) if self._merged else part
            self._merged += 1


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
        graph, done = ChunkGraph(partial(_call_each, calls), list(arrays.values())), 0

        def finished(number: int, results: list[Any]) -> None:
            nonlocal done
            with no_fork:
                for sink in sinks:
                    sink.receive(number, results.pop(0))
            done += 1
            if self.resources.progress:
                self.resources.progress(self.name, done, len(graph.keys))

        if client := cluster.client_of(self.resources):
            with no_fork.paused():
                cluster.stream(client, graph, finished)
            return
        budget = Budget.of(self.resources, any(map(is_remote, arrays.values())))
        in_flight = budget.chunks_in_flight(self.chunk_bytes, self.held_bytes)
        # Once it has freed a block this large, glibc reuses smaller ones. Otherwise every chunk
        # would be fresh memory from the kernel, and page faults a tenth of the run.
        np.empty(31 * MIB, np.uint8)
        pool = ThreadPoolExecutor(min(budget.threads, in_flight), "rasterpca")
        with one_blas_thread, no_fork.paused():
            try:
                graph.run(lambda *task: pool.submit(_without_fork, *task), in_flight, finished)
            finally:
                pool.shutdown(cancel_futures=True)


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


def _call_each(calls: list[tuple[Callable[[Any], Any], int]], *blocks: Any) -> list[Any]:
    return [function(blocks[place]) for function, place in calls]


def _without_fork(task: Callable[..., Any], *arguments: Any) -> Any:
    with no_fork:
        return task(*arguments)
