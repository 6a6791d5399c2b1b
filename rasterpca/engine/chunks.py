"""Lazy arrays whose first axis, the bands, is in one chunk."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate, pairwise, product
from typing import Any
from uuid import uuid4
from weakref import WeakValueDictionary

import dask.array as da
import numpy as np
from dask.base import tokenize
from numpy.typing import DTypeLike

from rasterpca.core.reduction import NO_MARGIN, Chunk, Margin
from rasterpca.core.strips import Array
from rasterpca.engine.graph import ancestors

Region = tuple[slice, ...]


@dataclass(frozen=True)
class _Source:
    read: Callable[[Region], Array]
    is_remote: bool
    cache: Any


# By the name of the lazy array, whose graph keeps its entry alive.
_sources: WeakValueDictionary[str, _Source] = WeakValueDictionary()


def lazy_array(
    read: Callable[[Region], Array],
    shape: tuple[int, ...],
    chunk: tuple[int, ...],
    dtype: DTypeLike,
    is_remote: bool = False,
    cache: Any = None,
) -> da.Array:
    """An array whose chunks are `read(slices)`. `cache` is whatever keeps things for that
    function, and has a `close` that frees them in any process.
    """
    slices = _slices(da.core.normalize_chunks(chunk, shape))
    return _from_source(_Source(read, is_remote, cache), slices, dtype, f"read-{uuid4().hex}")


def filtered(
    function: Callable[[Array], Array], array: da.Array, dtype: DTypeLike, reach: int
) -> da.Array:
    """`function` of each chunk, with `reach` more pixels on each side that are then cut off.

    The result of a `lazy_array` is one too, so that it can still read margins at no cost in memory.
    """
    if source := _sources.get(array.name):
        read = partial(_read_filtered, source.read, function, reach, array.shape)
        return _from_source(
            replace(source, read=read), _slices(array.chunks), dtype, f"read-{uuid4().hex}"
        )
    return each_chunk(
        partial(_filter_chunk, function), as_chunks(array, None, (reach, reach)), dtype
    )


def unread_unless(array: da.Array, mask: da.Array | None) -> da.Array:
    """A float `lazy_array` whose chunks are NaN, and are not read, where `mask` is all false."""
    source, marks = _sources.get(array.name), None if mask is None else _sources.get(mask.name)
    if not (source and marks):
        return array
    read = partial(_read_if_marked, source.read, marks.read, array.dtype)
    return _from_source(
        replace(source, read=read), _slices(array.chunks), array.dtype, f"read-{uuid4().hex}"
    )


def is_as_read(array: da.Array) -> bool:
    """Whether this is a `lazy_array` itself, with nothing done to it."""
    return array.name in _sources


def is_remote(array: da.Array) -> bool:
    """Whether computing it reads over a network."""
    return any(source.is_remote for source in _sources_of(array))


def caches_of(array: da.Array) -> set[Any]:
    """The caches of the `lazy_array`s that it is computed from."""
    return {source.cache for source in _sources_of(array) if source.cache}


def as_chunks(
    bands: da.Array,
    mask: da.Array | None = None,
    margin: Margin = NO_MARGIN,
    inverted: bool = False,
) -> da.Array:
    """An array of `Chunk` objects, one for each chunk of `bands`, that use the pixels where
    `mask` is true or, if it is `inverted`, false.
    """
    own = _slices(bands.chunks)[1:]
    return da.map_blocks(
        partial(_as_chunk, own, _grown(own, margin), inverted),
        *(None if array is None else _overlapping(array, margin) for array in (bands, mask)),
        chunks=bands.chunks,
        meta=np.empty((0,) * bands.ndim, object),
        name=f"chunks-{uuid4().hex}",
    )


def chunk_bytes(array: da.Array, margin: Margin = NO_MARGIN) -> int:
    sides = np.array(array.chunksize)
    sides[-2:] += sum(margin)
    return int(np.minimum(sides, array.shape).prod()) * array.itemsize


def regions(array: da.Array) -> list[Region]:
    """The slices of every chunk, in row-major order."""
    return list(product(*_slices(array.chunks)))


def each_chunk(
    function: Callable[[Any], Any], array: da.Array, dtype: DTypeLike, bands: int | None = None
) -> da.Array:
    """The lazy results of `function`, which may change the number of `bands`."""
    chunks = ((bands or len(array),), *array.chunks[1:])
    return da.map_blocks(function, array, chunks=chunks, meta=np.empty((0,) * array.ndim, dtype))


def _sources_of(array: da.Array) -> list[_Source]:
    return list(filter(None, map(_sources.get, ancestors(array))))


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
        return _from_source(source, grown, array.dtype, f"read-{tokenize(array.name, margin)}")
    for axis in (array.ndim - 2, array.ndim - 1):
        parts = (array[(slice(None),) * axis + (one,)].rechunk({axis: -1}) for one in grown[axis])
        array = da.concatenate(list(parts), axis)
    return array


def _from_source(
    source: _Source, slices: list[list[slice]], dtype: DTypeLike, name: str
) -> da.Array:
    array = da.map_blocks(
        partial(_read_chunk, source, slices),
        chunks=tuple(tuple(one.stop - one.start for one in axis) for axis in slices),
        meta=np.empty((0,) * len(slices), dtype),
        name=name,
    )
    _sources[array.name] = source
    return array


def _read_chunk(source: _Source, slices: list[list[slice]], block_id: Any = None) -> Array:
    return source.read(_region(slices, block_id))


def _read_filtered(
    read: Callable[[Region], Array],
    function: Callable[[Array], Array],
    reach: int,
    shape: tuple[int, ...],
    region: Region,
) -> Array:
    pairs = list(zip(region[-2:], shape[-2:], strict=True))
    grown = [slice(max(0, one.start - reach), min(size, one.stop + reach)) for one, size in pairs]
    rows, columns = (
        slice(one.start - outer.start, one.stop - outer.start)
        for one, outer in zip(region[-2:], grown, strict=True)
    )
    return function(read((*region[:-2], *grown)))[..., rows, columns]


def _read_if_marked(
    read: Callable[[Region], Array], marks: Callable[[Region], Array], dtype: str, region: Region
) -> Array:
    if marks(region[1:]).any():
        return read(region)
    return np.full([one.stop - one.start for one in region], np.nan, dtype)


def _filter_chunk(function: Callable[[Array], Array], chunk: Chunk) -> Array:
    return function(chunk.values)[:, *chunk.own]


def _as_chunk(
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
