"""Finds objects chunk by chunk, and joins those that cross from one to the next."""

from __future__ import annotations

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np
from scipy import ndimage, sparse

from rasterpca.analysis.objects.segmentation import Rule
from rasterpca.core.blobs import Blobs
from rasterpca.core.canvas import Canvas, Spots
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.strips import Array
from rasterpca.errors import InputError

MOST_OBJECTS = 1_000_000
EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


@dataclass(frozen=True, eq=False)
class Traced:
    """The objects of one chunk, numbered from 0.

    `links` has the rows key and object: objects that share a key, in any chunk, are one. `drawn` is
    the chunk's piece of the thumbnail, at `corner`, and holds each object's number plus 1.
    """

    blobs: Blobs
    links: Array
    corner: tuple[int, int]
    drawn: Array


@dataclass(frozen=True, eq=False)
class Objects:
    """The objects of a raster.

    `labels` are their values, if it is a label image. `drawn` is a thumbnail that holds each
    object's number plus 1.
    """

    blobs: Blobs
    labels: Array | None
    drawn: Array

    def __getitem__(self, chosen: Array) -> Objects:
        """The objects with these numbers, renumbered from 0."""
        renumbered = np.zeros(len(self.blobs.count) + 1, np.int32)
        renumbered[chosen + 1] = np.arange(len(chosen)) + 1
        labels = None if self.labels is None else self.labels[chosen]
        return Objects(self.blobs[chosen], labels, renumbered[self.drawn])


def tracing(rule: Rule, spots: Spots, sizes: tuple[float, float]) -> Reduction[list[Traced]]:
    """The reduction that finds the objects of each chunk.

    To save memory, it drops those that lie within a chunk and whose pixel count is outside the
    range `sizes`.
    """
    return Reduction(partial(_trace, rule, spots, sizes), _added, (0, rule.threshold is not None))


def joined(parts: list[Traced], rule: Rule, canvas: Canvas) -> Objects:
    """Join the chunks' objects where their links match, as connected components of a graph."""
    starts = np.cumsum([0, *(len(part.blobs.count) for part in parts)])
    pairs = zip(parts, starts, strict=False)
    keys, members = np.hstack([part.links + np.array([[0], [start]]) for part, start in pairs])
    order = np.argsort(keys)
    same = np.flatnonzero(np.diff(keys[order]) == 0)
    edges = np.ones(len(same), bool), (members[order[same]], members[order[same + 1]])
    graph = sparse.coo_array(edges, shape=(starts[-1] + 1,) * 2)
    # The last node is there so that the graph is never empty, and stands for no object.
    total, groups = sparse.csgraph.connected_components(graph, directed=False)
    drawn = np.zeros(canvas.shape, np.int32)
    for part, start in zip(parts, starts, strict=False):
        (top, left), (height, width) = part.corner, part.drawn.shape
        numbers = np.pad(groups[start : start + len(part.blobs.count)] + 1, (1, 0))
        drawn[top : top + height, left : left + width] = numbers[part.drawn]
    labels = None
    if rule.threshold is None:
        labels = np.zeros(total, np.int64)
        labels[groups[members]] = keys
    return Objects(
        Blobs.joined([one.blobs for one in parts]).merged(groups[:-1], total), labels, drawn
    )


def _trace(rule: Rule, spots: Spots, sizes: tuple[float, float], chunk: Chunk) -> list[Traced]:
    values, (top, left) = chunk.values[0], chunk.corner
    chosen = rule.chosen(values)
    if rule.threshold is None:
        numbers, links = _by_label(values, chosen)
        total = links.shape[1]
    else:
        numbers, total = ndimage.label(chosen, EIGHT_NEIGHBOURS)
        links = _seams(numbers, chunk)
    blobs = Blobs.of(numbers[chunk.own], total, top, left)
    kept = (blobs.count >= sizes[0]) & (blobs.count <= sizes[1])
    kept[links[1]] = True
    renumbered = np.pad(kept.cumsum() * kept, (1, 0)).astype(np.int32)
    links[1] = renumbered[links[1] + 1] - 1
    corner, index = spots.within(chunk)
    return [Traced(blobs[kept], links, corner, renumbered[numbers[index]])]


def _by_label(values: Array, chosen: Array) -> tuple[Array, Array]:
    """Number the labels from 1; return that image, and links that are keyed by label.

    It sorts the runs of equal pixels, which is much quicker than sorting the pixels.
    """
    flat = np.where(chosen & np.isfinite(values), values, 0).ravel()
    starts = np.flatnonzero(np.append(True, flat[1:] != flat[:-1]))
    runs = flat[starts].astype(np.int64)
    labels = np.unique(runs[runs != 0])
    numbers = (np.searchsorted(labels, runs) + 1).astype(np.int32) * (runs != 0)
    image = numbers.repeat(np.diff(starts, append=flat.size)).reshape(values.shape)
    return image, np.array([labels, np.arange(len(labels))])


def _seams(numbers: Array, chunk: Chunk) -> Array:
    """Links for the objects on a chunk's edges, keyed by where each run of pixels starts.

    A chunk's margin is the next chunk's first row or column, so both give the same keys.
    """
    links = []
    for axis, edge in product(range(2), (0, -1)):
        line = numbers.take(edge, axis)
        starts = np.flatnonzero(np.diff(line > 0, prepend=False) & (line > 0))
        across = chunk.corner[axis] + edge % numbers.shape[axis]
        keys = (across * 2**31 + chunk.corner[1 - axis] + starts) * 2 + axis
        links.append([keys, line[starts] - 1])
    return np.hstack(links)


def check_count(count: int) -> None:
    if count > MOST_OBJECTS:
        raise InputError(
            f"There are over {MOST_OBJECTS:,} objects, which is the limit. Leave out the specks "
            "with --min-area, or choose another --threshold."
        )


def _added(first: list[Traced], second: list[Traced]) -> list[Traced]:
    parts = first + second
    # Stop before memory fills. Those on seams are counted more than once.
    check_count(sum(len(part.blobs.count) for part in parts) // 2)
    return parts
