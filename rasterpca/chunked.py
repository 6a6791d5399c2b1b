"""Runs the core over dask arrays whose first axis, the bands, is in one chunk."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial, reduce
from itertools import accumulate, pairwise, product
from typing import Any, Generic, TypeVar
from uuid import uuid4

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike

from rasterpca.core.affine import AffineMap
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.options import LOCAL, Resources
from rasterpca.scheduling import Pass, chunk_bytes

T = TypeVar("T")
Region = tuple[slice, ...]

READ_PREFIX = "read-"


def lazy_array(
    read: Callable[[Region], Array],
    shape: tuple[int, ...],
    chunk: tuple[int, ...],
    dtype: DTypeLike,
) -> da.Array:
    """An array whose chunks are `read(slices)`."""
    chunks = da.core.normalize_chunks(chunk, shape)
    return da.map_blocks(
        partial(_read_chunk, read, _slices(chunks)),
        chunks=chunks,
        meta=np.empty((0,) * len(shape), dtype),
        name=READ_PREFIX + uuid4().hex,
    )


def regions(array: da.Array) -> list[Region]:
    """The slices of every chunk, in row-major order."""
    return list(product(*_slices(array.chunks)))


def mapped(affine: AffineMap, bands: da.Array, dtype: DTypeLike) -> da.Array:
    return da.map_blocks(
        partial(affine.apply, dtype=dtype),
        bands,
        chunks=((len(affine.matrix),), *bands.chunks[1:]),
        meta=np.empty((0,) * bands.ndim, dtype),
    )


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


def reduced(
    work: Pass, function: Callable[..., T], merge: Callable[[T, T], T], arrays: list[da.Array]
) -> T:
    parts = InOrder(merge)
    work.run(function, arrays, parts.add)
    return parts.total


def moments_of(arrays: list[da.Array], resources: Resources) -> Moments:
    """`arrays` are the bands and, optionally, a mask of the pixels to use."""
    bands = arrays[0]
    matrices = 3 * 8 * len(bands) ** 2
    work = Pass("Measuring", resources, chunk_bytes(bands) * 3 // 2 + matrices)
    return reduced(work, Moments.of, Moments.merge, arrays)


def too_few_pixels(bands: da.Array, labels: list[str], resources: Resources) -> InputError:
    """Find the band to blame when under two pixels are valid in all bands. Takes another pass."""
    work = Pass("Looking for the cause", resources, 2 * chunk_bytes(bands))
    valid, lacking_alone = reduced(work, _count_gaps, operator.add, [bands])
    if valid.max() < 2:
        found = "only one valid pixel" if valid.any() else "no valid pixel"
        return InputError(f"There is {found} in {labels[0]} or any other band. Check --nodata.")
    if valid.min() == 0:
        cause = f"{labels[valid.argmin()]} holds only nodata"
    else:
        worst = np.lexsort((valid, -lacking_alone))[0]
        cause = f"{labels[worst]} has no data where the others have"
    return InputError(
        f"Too few pixels are valid in every band: {cause}. Leave it out, or check --nodata."
    )


def _count_gaps(block: Array) -> Array:
    """For each band: its valid pixels, and the pixels that lack it and no other."""
    valid = np.isfinite(block.reshape(len(block), -1))
    lacks_one = valid.sum(axis=0) == len(block) - 1
    return np.stack([valid.sum(axis=1), (~valid & lacks_one).sum(axis=1)])


def _slices(chunks: tuple[tuple[int, ...], ...]) -> list[list[slice]]:
    return [[slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))] for sizes in chunks]


def _read_chunk(
    read: Callable[[Region], Array], slices: list[list[slice]], block_id: Any = None
) -> Array:
    return read(tuple(axis[index] for axis, index in zip(slices, block_id, strict=True)))
