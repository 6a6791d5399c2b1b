"""Passes over the pixels of one scene or many, as often as a fit needs."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

from rasterpca.core.encoding import Encoding
from rasterpca.core.fill.values import Fill
from rasterpca.core.reduction import NO_MARGIN, Margin, Reduction, T, widest_margin
from rasterpca.core.variables import Dropped
from rasterpca.cube.bands import FIT, NODATA_GIVEN, Bands
from rasterpca.cube.caching import keep_decoded
from rasterpca.cube.fill import fill_search
from rasterpca.cube.open import cube_of
from rasterpca.engine.chunks import chunk_bytes, unread_unless
from rasterpca.engine.cluster import client_of
from rasterpca.engine.executor import Pass, Sink, Total
from rasterpca.io.read.reader import Reader
from rasterpca.options import Resources

# A small scene's cube takes 32 kB to keep, and an eighth of the scene's time to make again.
KEPT_CUBES = 1000


class Scene:
    """Bands on one grid. `riders` are reductions that wait to share the next pass over them.

    If it `finds_fill`, the first pass also looks for undeclared fill. What it finds is added to
    `fill` and taken out of `bands`, and then the pass must be made again.
    """

    def __init__(self, bands: Bands, finds_fill: bool = False) -> None:
        self._given = bands
        self.finds_fill = finds_fill and not bands.labelled.attrs.get(NODATA_GIVEN)
        self.riders: list[Total[Any]] = []
        self.fill = Fill.none(len(bands.pixels))

    @cached_property
    def bands(self) -> Bands:
        return self._open().without(self.fill)

    @property
    def stored_as(self) -> tuple[Encoding, Dropped]:
        """How to write bands that stand in for these."""
        return self.bands.encoding, ()

    def ride(self, total: Total[T]) -> Total[T]:
        """Gather a total during the next pass, which saves it a pass of its own."""
        self.riders.append(total)
        return total

    def run(self, work: Pass, margin: Margin, sinks: Sequence[Sink] = ()) -> None:
        """Make a pass for the riders and these sinks. Repeat it for as long as it `finds_fill`."""
        searches = [Total(fill_search(self.bands))] if self.finds_fill else []
        bands = self.bands if margin == NO_MARGIN else self.bands.as_images()
        if not client_of(work.resources):
            keep_decoded(bands.pixels)
        totals = [*self.riders, *searches]
        if not sinks and all(total.reduction.ignores_unused for total in totals):
            bands = replace(bands, pixels=unread_unless(bands.pixels, bands.mask(FIT)))
        chunks = bands.fitted_chunks(margin)
        work.run([*sinks, *(total.sink(chunks) for total in totals)])
        fill = reduce(operator.or_, (search.result() for search in searches), self.fill)
        self.finds_fill, self.fill = fill != self.fill, fill
        if self.finds_fill:
            del self.bands
        else:
            self.riders = []

    def close(self, keeps_cube: bool = False) -> None:
        """Let go of files and memory. A later pass takes them up again."""

    def _open(self) -> Bands:
        return self._given


class FileScene(Scene):
    """A scene that a command reads from files. `name` is that of its folder in the result."""

    def __init__(self, reader: Reader, name: str = "") -> None:
        self.reader, self.stack, self.name = reader, reader.stack, name
        self.riders, self.fill = [], Fill.none(len(self.stack.bands))
        self.finds_fill = self.stack.finds_fill

    @property
    def stored_as(self) -> tuple[Encoding, Dropped]:
        return self.reader.encoding, self.stack.dropped

    def run(self, work: Pass, margin: Margin, sinks: Sequence[Sink] = ()) -> None:
        fills = self.ride(Total(self.reader.presumed_fills_met))
        work = replace(work, held_bytes=work.held_bytes + self.reader.blocks.least_bytes)
        super().run(work, margin, sinks)
        self.reader.presumed_found |= fills.result()

    def close(self, keeps_cube: bool = False) -> None:
        self.reader.blocks.close()
        if not keeps_cube:
            vars(self).pop("bands", None)

    def _open(self) -> Bands:
        return Bands.of(cube_of(self.reader))


@dataclass(frozen=True)
class Pixels:
    """The pixels that a fit may use, in scenes whose bands are in one order."""

    scenes: Sequence[Scene]
    resources: Resources

    @property
    def first(self) -> Bands:
        return self.scenes[0].bands

    def reduce(self, reduction: Reduction[T], name: str, copies: int = 1) -> T:
        """One pass over all scenes. Its work holds about `copies` of each chunk."""
        unfinished = replace(reduction, finish=lambda total: total)
        parts = self.reduce_each(lambda _: unfinished, name, copies)
        return reduction.finish(reduce(reduction.merge, parts))

    def reduce_each(
        self, reduction_for: Callable[[Scene], Reduction[T]], name: str, copies: int = 1
    ) -> Iterator[T]:
        """The same with a reduction, and a result, for each scene."""
        for number, scene in enumerate(self.scenes):
            total, bands = scene.ride(Total(reduction_for(scene))), scene.bands
            margin = widest_margin([rider.reduction for rider in scene.riders])
            matrices = 2 * 8 * len(bands.pixels) ** 2
            size = chunk_bytes(bands.pixels, margin) * 3 // 2 + matrices
            work = Pass(name, bands.usable(self.resources), size * copies, matrices * copies)
            scene.run(work, margin)
            while scene.finds_fill:
                scene.run(work, margin)
            yield total.result()
            if len(self.scenes) > 1:
                scene.close(keeps_cube=bands.pixels.npartitions == 1 and number < KEPT_CUBES)
