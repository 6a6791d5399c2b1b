"""The order in which the results of chunks are merged: within each run of chunks, then the runs.

A run is what a cluster's worker is given at once. Runs depend on the input alone, so the bits of a
result depend neither on timing nor on who merged them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import Any, Generic

from rasterpca.core.reduction import T
from rasterpca.options import MIB

Receive = Callable[[int, Any], object]

RUNS, LONGEST_RUN = 64, 64  # so many runs, until each has as many chunks as the longest may
LARGEST_TOTAL_BYTES = 32 * MIB


class InOrder(Generic[T]):
    """Merges numbered parts in their order, however they arrive. `count` are in the `total`."""

    def __init__(self, merge: Callable[[T, T], T]) -> None:
        self._merge, self.count = merge, 0
        self._early: dict[int, T] = {}

    def add(self, number: int, part: T) -> None:
        self._early[number] = part
        while self.count in self._early:
            part = self._early.pop(self.count)
            self.total: T = self._merge(self.total, part) if self.count else part
            self.count += 1


def runs_of(chunks: int, total_bytes: int) -> list[range]:
    """A run holds a total of its own, for which there is no room with thousands of bands."""
    length = min(-(-chunks // RUNS), LONGEST_RUN) if total_bytes <= LARGEST_TOTAL_BYTES else 1
    return [range(first, min(first + length, chunks)) for first in range(0, chunks, length)]


def by_run(runs: list[range], merge: Callable[[T, T], T], receive: Receive) -> Receive:
    """A receiver of the chunks' results, which hands each run's total on."""
    unfinished: dict[int, InOrder[T]] = defaultdict(lambda: InOrder(merge))

    def add(chunk: int, part: T) -> None:
        run, place = divmod(chunk, len(runs[0]))
        unfinished[run].add(place, part)
        if unfinished[run].count == len(runs[run]):
            receive(run, unfinished.pop(run).total)

    return add
