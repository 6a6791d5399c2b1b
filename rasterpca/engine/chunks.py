"""Runs the core over dask arrays whose first axis, the bands, is in one chunk."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial, reduce
from itertools import accumulate, pairwise, product
from typing import Any, Generic
from uuid import uuid4
from weakref import WeakValueDictionary

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from rasterpca.core.affine import AffineMap
from rasterpca.core.reduction import Chunk, Margin, Reduction, T
from rasterpca.core.strips import Array
from rasterpca.engine.executor import FETCH_PREFIX, READ_PREFIX, Pass, chunk_bytes
from rasterpca.options import LOCAL, Resources

Call = tuple[Callable[..., Any], Sequence[da.Array | None]]  # a function of matching chunks
Region = tuple[slice, ...]


@dataclass(frozen=True)
class _Source:
    read: Callable[[Region], Array]
    is_remote: bool


# By the name of the lazy array, whose graph keeps its entry alive.
_sources: WeakValueDictionary[str, _Source] = WeakValueDictionary()


def lazy_array(
    read: Callable[[Region], Array],
    shape: tuple[int, ...],
    chunk: tuple[int, ...],
    dtype: DTypeLike,
    is_remote: bool = False,
) -> da.Array:
    """An array whose chunks are `read(slices)`."""
    slices = _slices(da.core.normalize_chunks(chunk, shape))
    return _from_source(_Source(read, is_remote), slices, dtype)


def tiles(
    bands: da.Array, mask: da.Array | None, margin: Margin, inverted: bool = False
) -> da.Array:
    """An array chunked as `bands` is, of `Chunk`s that use the `mask`, or all but it."""
    own = _slices(bands.chunks)[1:]
    return da.map_blocks(
        partial(_tile, own, _grown(own, margin), inverted),
        *(None if array is None else _overlapping(array, margin) for array in (bands, mask)),
        chunks=bands.chunks,
        meta=np.empty((0,) * bands.ndim, object),
    )


def regions(array: da.Array) -> list[Region]:
    """The slices of every chunk, in row-major order."""
    return list(product(*_slices(array.chunks)))


def each_chunk(
    function: Callable[[Any], Any], array: da.Array, dtype: DTypeLike, bands: int | None = None
) -> da.Array:
    """The lazy results of `function`, which may change the number of `bands`."""
    chunks = ((bands or len(array),), *array.chunks[1:])
    return da.map_blocks(function, array, chunks=chunks, meta=np.empty((0,) * array.ndim, dtype))


def mapped(affine: AffineMap, bands: da.Array, dtype: DTypeLike) -> da.Array:
    return each_chunk(partial(affine.apply, dtype=dtype), bands, dtype, len(affine.matrix))


def mapped_now(affine: AffineMap, bands: da.Array, dtype: DTypeLike) -> Array:
    """Map pixels that are in memory straight into the result. Each chunk must be a run of them."""
    result = np.empty((len(affine.matrix), bands.size // len(bands)), dtype)
    sizes = reduce(np.multiply.outer, bands.chunks[1:], np.ones(1, int))
    starts = da.from_array(sizes.cumsum().reshape(sizes.shape) - sizes, 1, name=False)

    def apply(block: Array, start: Array) -> None:
        affine.apply_into(result[:, start.item() :], block)

    work = Pass("Computing", Resources(scheduler=LOCAL), chunk_bytes(bands))
    work.run(apply, [bands, starts], lambda *_: None)
    return result.reshape(-1, *bands.shape[1:])


def computed(array: da.Array) -> Array:
    """A result that was made from pixels in memory, with no second copy of it."""
    result, places = np.empty(array.shape, array.dtype), regions(array)
    work = Pass("Computing", Resources(scheduler=LOCAL), chunk_bytes(array))
    work.run(np.asarray, [array], lambda number, block: result.__setitem__(places[number], block))
    return result


@dataclass(frozen=True)
class ArrayReduction(Generic[T]):
    """The results of `function` on matching chunks of `arrays`, merged."""

    function: Callable[..., T]
    merge: Callable[[T, T], T]
    arrays: Sequence[da.Array | None]

    @classmethod
    def of(cls, measure: Reduction[T], parts: da.Array) -> ArrayReduction[T]:
        """`parts` is an array of tiles."""
        return cls(measure.of, measure.merge, [parts])


def all_of(calls: Sequence[Call]) -> tuple[Callable[..., list[Any]], list[da.Array | None]]:
    """One function of some arrays that gives the results of several, each on its own arrays."""
    # dask does not fuse an array into a task that names it twice.
    distinct = {getattr(one, "name", None): one for _, arrays in calls for one in arrays}
    names = list(distinct)
    placed = [
        (function, [names.index(getattr(one, "name", None)) for one in arrays])
        for function, arrays in calls
    ]
    return partial(_each, placed), list(distinct.values())


def _each(calls: list[tuple[Callable[..., Any], list[int]]], *blocks: Any) -> list[Any]:
    return [function(*(blocks[place] for place in places)) for function, places in calls]


class InOrder(Generic[T]):
    """Merges numbered parts in their order, however they arrive: the same bits every time."""

    total: T

    def __init__(self, merge: Callable[[T, T], T]) -> None:
        self._merge = merge
        self._early: dict[int, T] = {}
        self._merged = 0

    def add(self, number: int, part: T) -> None:
        self._early[number] = part
        while self._merged in self._early:
            part = self._early.pop(self._merged)
            self.total = self._merge(self.total, part) if self._merged else part
            self._merged += 1


def reduced(work: Pass, reduction: ArrayReduction[T]) -> T:
    parts = InOrder(reduction.merge)
    work.run(reduction.function, reduction.arrays, parts.add)
    return parts.total


def _slices(chunks: tuple[tuple[int, ...], ...]) -> list[list[slice]]:
    return [[slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))] for sizes in chunks]


def _grown(slices: list[list[slice]], margin: Margin) -> list[list[slice]]:
    before, after = margin
    return slices[:-2] + [
        [slice(max(0, one.start - before), min(axis[-1].stop, one.stop + after)) for one in axis]
        for axis in slices[-2:]
    ]


def _overlapping(array: da.Array, margin: Margin) -> da.Array:
    """The same number of chunks, each with its margin."""
    slices = _slices(array.chunks)
    grown = _grown(slices, margin)
    if grown == slices:
        return array
    # Reading margins anew takes no memory. Sharing chunks holds a row of them, however long.
    if source := _sources.get(array.name):
        return _from_source(source, grown, array.dtype)
    for axis in (array.ndim - 2, array.ndim - 1):
        parts = (array[(slice(None),) * axis + (one,)].rechunk({axis: -1}) for one in grown[axis])
        array = da.concatenate(list(parts), axis)
    return array


def _from_source(source: _Source, slices: list[list[slice]], dtype: DTypeLike) -> da.Array:
    array = da.map_blocks(
        partial(_read_chunk, source, slices),
        chunks=tuple(tuple(one.stop - one.start for one in axis) for axis in slices),
        meta=np.empty((0,) * len(slices), dtype),
        name=(FETCH_PREFIX if source.is_remote else READ_PREFIX) + uuid4().hex,
    )
    _sources[array.name] = source
    return array


def _read_chunk(source: _Source, slices: list[list[slice]], block_id: Any = None) -> Array:
    return source.read(_region(slices, block_id))


def _tile(
    own: list[list[slice]],
    grown: list[list[slice]],
    inverted: bool,
    values: Array,
    mask: Array | None,
    block_id: Any = None,
) -> Chunk:
    corner = tuple(one.start for one in _region(grown, block_id[1:]))
    pairs = zip(_region(own, block_id[1:]), corner, strict=True)
    inner = tuple(slice(one.start - start, one.stop - start) for one, start in pairs)
    return Chunk(values, ~mask if inverted and mask is not None else mask, corner, inner)


def _region(slices: list[list[slice]], block_id: tuple[int, ...]) -> Region:
    return tuple(axis[index] for axis, index in zip(slices, block_id, strict=True))
