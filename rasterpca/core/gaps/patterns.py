"""Pixels sorted by which bands they lack."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.strips import Array, strip_length, strips

BATCH_VALUES = 250_000
BITS = np.array([128, 64, 32, 16, 8, 4, 2, 1], np.uint8)
COMMON = 200  # pixels: a pattern with more is worth a batch of its own


@dataclass(frozen=True, eq=False)
class Batch:
    """Pixels that are filled together.

    `which` is each pixel's pattern, and `bands` (gap, pattern) are those that each pattern lacks.
    """

    pixels: Array
    which: Array
    bands: Array


@dataclass(frozen=True, eq=False)
class Patterns:
    """Incomplete pixels, grouped by their pattern of missing bands.

    `missing` is (pattern, band). Pattern n is that of `pixels[starts[n]:starts[n + 1]]`.
    """

    missing: Array
    pixels: Array
    starts: Array

    @classmethod
    def of(cls, missing: Array, use: Array | None = None) -> Patterns:
        """Group the pixels that lack some bands but not all, from a (band, pixel) mask."""
        bands, keys = len(missing), packed(missing)
        # Neighbours are mostly alike, so it is their runs that we sort.
        changes = np.logical_or.reduce(keys[:, 1:] != keys[:, :-1])
        if use is not None:
            changes |= use[1:] != use[:-1]
        firsts = np.flatnonzero(np.append(missing.size > 0, changes))
        lengths, keys = np.diff(firsts, append=missing.shape[1]), keys.take(firsts, axis=1)
        gaps = np.bitwise_count(keys).sum(axis=0, dtype=np.uint16)
        chosen = np.flatnonzero(
            (gaps > 0) & (gaps < bands) & (True if use is None else use[firsts])
        )
        order, is_new = distinct(keys.take(chosen, axis=1))
        chosen = chosen[order]
        ends = lengths[chosen].cumsum()
        begins = ends - lengths[chosen]
        pixels = (firsts[chosen] - begins).repeat(lengths[chosen])
        pixels += np.arange(len(pixels))
        kinds = np.unpackbits(keys.T[chosen[is_new]], axis=1, count=bands).view(bool)
        return cls(kinds, pixels, np.append(begins[is_new], len(pixels)))

    @property
    def counts(self) -> Array:
        return np.diff(self.starts)

    @property
    def together(self) -> Array:
        """[i, j] counts the pixels that have both bands i and j."""
        exact = "float32" if len(self.pixels) <= 2**24 else "float64"  # for whole numbers
        counts, total = self.counts.astype(exact), np.zeros((self.missing.shape[1],) * 2)
        with one_blas_thread:
            for strip in strips(self.missing.T):
                observed = (~self.missing[strip]).astype(exact)
                total += observed.T * counts[strip] @ observed
        return total

    def batches(self) -> Iterator[Batch]:
        """The pixels in batches of bounded size. All in a batch lack the same number of bands."""
        gaps, counts = self.missing.sum(axis=1), self.counts
        longest = strip_length(self.missing.shape[1])
        for pattern in np.flatnonzero(counts > COMMON):
            bands = np.flatnonzero(self.missing[pattern])[:, None]
            pixels = self.pixels[self.starts[pattern] : self.starts[pattern + 1]]
            for start in range(0, len(pixels), longest):
                some = pixels[start : start + longest]
                yield Batch(some, np.zeros(len(some), int), bands)
        for size in np.unique(gaps):
            rare = np.flatnonzero((gaps == size) & (counts <= COMMON))
            shares = counts[rare].cumsum() * max(size**2, self.missing.shape[1]) // BATCH_VALUES
            cuts = np.flatnonzero(np.diff(shares, prepend=-1, append=-1))
            for patterns in (rare[start:stop] for start, stop in pairwise(cuts)):
                which = np.arange(len(patterns)).repeat(counts[patterns])
                offsets = self.starts[patterns] - counts[patterns].cumsum() + counts[patterns]
                bands = np.flatnonzero(self.missing[patterns]).reshape(-1, size).T.copy()
                bands -= np.arange(len(patterns)) * self.missing.shape[1]
                yield Batch(self.pixels[offsets[which] + np.arange(len(which))], which, bands)


def packed(missing: Array) -> Array:
    """`np.packbits` along the bands of a (band, pixel) mask, but fifty times as fast."""
    eights = (missing[start : start + 8].view(np.uint8) for start in range(0, len(missing), 8))
    return np.array([np.einsum("b,bp->p", BITS[: len(bits)], bits) for bits in eights])


def distinct(keys: Array) -> tuple[Array, Array]:
    """An order that sorts the columns of `keys`, and a mask of where each new value starts."""
    order = np.lexsort(keys)
    ordered, is_new = keys.take(order, axis=1), np.ones(len(order), bool)
    is_new[1:] = np.logical_or.reduce(ordered[:, 1:] != ordered[:, :-1])
    return order, is_new


def by_pixel(pixels: Array) -> Array:
    """A (band, pixel) array as contiguous (pixel, band), from which pixels are quick to pick."""
    return np.ascontiguousarray(pixels.T)
