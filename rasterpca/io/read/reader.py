"""Turns a window of a stack into physical values, with NaN for every invalid pixel."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from itertools import groupby
from math import isqrt

import numpy as np

from rasterpca.core.blanking import blank
from rasterpca.core.encoding import Encoding
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.spacing import Spacing
from rasterpca.core.strips import Array
from rasterpca.io.gdal import environment
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.shapes import Shapes
from rasterpca.io.geo.window import NOWHERE, Shape, Window
from rasterpca.io.read.blocks import BlockReader, ReadPattern, empty_like_stored
from rasterpca.io.read.matching import flagged, occurrences
from rasterpca.io.read.resample import Placement, Warp, placement
from rasterpca.io.read.scratch import Scratch
from rasterpca.io.read.source import Band, Exclusion, Flags, Planes, Stack, planes_of
from rasterpca.io.read.valid_range import outside
from rasterpca.io.tiling import LARGEST_TILE, chunk_shape

MOST_VALUES_TO_SHRINK = 4_000_000  # a window that needs more source pixels is done in halves
GROUP_RUNS = 8  # the most files that are resampled together
FILES_WATCHED = 8  # of each raster, after each chunk: a VRT can have thousands


@dataclass(frozen=True, eq=False)
class Run:
    """Neighbouring bands of the cube that are read and masked together. `first` is one of them.

    A value is (stored + shift) * scale, which loses fewer digits than adding an offset last.
    """

    first: Band
    planes: Planes
    place: Placement
    position: slice
    scale: Array
    shift: Array


class Reader:
    """Reads windows of a stack. `presumed_found` holds the presumed fills met, with their paths."""

    def __init__(
        self,
        stack: Stack,
        chunk: Shape,
        spare_bytes: int = 0,
        scratch: Scratch | None = None,
        sharers: int = 1,
    ) -> None:
        self.stack, self.chunk = stack, chunk
        self._dtype = stack.dtype
        self._runs = list(_runs(stack))
        self._groups = list(self._grouped_runs())
        self.blocks = BlockReader(self._patterns(), spare_bytes, scratch, sharers)
        self.presumed_found: set[tuple[float, str]] = set()

    @property
    def encoding(self) -> Encoding:
        """How the files store their values, including any presumed fill that a pass has met."""
        bands = self.stack.bands
        if any(band.is_square_root for band in bands):  # which no scale tag can express
            return Encoding.plain("float32", len(bands))
        met = sorted({value for value, _ in self.presumed_found})
        fills = [
            [*one.fills, *(fill for fill in met if fill in one.presumed_fills)] for one in bands
        ]
        scales, offsets = [band.scale for band in bands], [band.offset for band in bands]
        return Encoding.common([band.dtype for band in bands], fills, scales, offsets)

    @property
    def presumed_fills_met(self) -> Reduction[set[tuple[float, str]]]:
        """Brings `presumed_found` back from a cluster, where each task has a copy of the reader."""
        return Reduction(self._presumed_so_far, operator.or_, ignores_unused=True)

    def _presumed_so_far(self, _: Chunk) -> set[tuple[float, str]]:
        return self.presumed_found.copy()

    @property
    def spacings(self) -> list[Spacing]:
        places = (
            placement(one.raster.grid, self.stack.grid, self.stack.resampling)
            for one in self.stack.bands
        )
        return [Spacing.of(1 / max(place.span), place.method) for place in places]

    def bands(self, window: Window) -> Array:
        if window.on_lattice(self.chunk).shape != self.chunk:
            self.blocks.expect_overlap()
        if len(self._runs) == 1:
            block = empty_like_stored(self._runs[0].planes, window, self._dtype)
        else:
            block = np.empty((len(self.stack.bands), *window.shape), self._dtype)
        with environment():
            read = ChunkRead(self.blocks)
            excluded = read.excluded(self.stack.excluded, self.stack.grid, window)
            part = window if excluded is None else _around_the_rest(excluded, window)
            for group in self._in_turn(window) if part.area else ():
                position = slice(group[0].position.start, group[-1].position.stop)
                out = block[position, *part.within(window)]
                load = partial(self._decode_all, read, group)
                _read_placed(group[0].place, load, part, out)
        if excluded is not None:  # not `blank`, which would compute with what was never read
            np.copyto(block, np.nan, where=excluded)
        self.stack.check_unchanged(FILES_WATCHED)
        return block

    def marked(self, exclusions: tuple[Exclusion, ...], window: Window) -> Array:
        with environment():
            found = ChunkRead(self.blocks).excluded(exclusions, self.stack.grid, window)
        return np.zeros(window.shape, bool) if found is None else found

    def _grouped_runs(self) -> Iterator[list[Run]]:
        """Neighbouring runs that are resampled alike make one group, which shares that work."""
        for place, runs in groupby(self._runs, lambda run: run.place):
            if place.keeps_pixels or isinstance(place, Warp):
                yield from ([run] for run in runs)
            else:
                alike = list(runs)
                yield from (alike[n : n + GROUP_RUNS] for n in range(0, len(alike), GROUP_RUNS))

    def _in_turn(self, window: Window) -> list[list[Run]]:
        """Neighbouring chunks start at different files, or one would wait on the other's blocks."""
        start = window.left // self.chunk[1] % 2 * len(self._groups) // 2
        return self._groups[start:] + self._groups[:start]

    def _decode_all(self, read: ChunkRead, group: list[Run], window: Window, out: Array) -> None:
        first = group[0].position.start
        for run in group:
            own = out[run.position.start - first : run.position.stop - first]
            self._decode(read, run, window, own)

    def _decode(self, read: ChunkRead, run: Run, window: Window, out: Array) -> None:
        band = run.first
        marks = [read.flagged(mask, band.raster.grid, window) for mask in band.masks]
        stored = read.read(run.planes, window)
        infinities = (-np.inf, np.inf) if stored.dtype.kind == "f" else ()
        fills = occurrences(stored, (*band.fills, *band.presumed_fills, *infinities))
        for value in fills.keys() & band.presumed_fills:
            self.presumed_found.add((value, band.raster.path))
        if (beyond := outside(stored, band.valid)) is not None:
            marks.append(beyond)
        invalid = _any([*fills.values(), *marks])
        if invalid is not None and invalid.all():
            out[...] = np.nan
            return
        out[...] = stored
        with np.errstate(over="ignore"):
            if run.shift.any():
                out += run.shift
            if (run.scale != 1).any():
                out *= run.scale
            if band.is_square_root:
                out *= abs(out)
        blank(out, invalid)

    def _patterns(self) -> dict[Planes, ReadPattern]:
        stack, patterns = self.stack, {}
        whole = stack.window
        is_cut = [side < size for side, size in zip(self.chunk, stack.grid.shape, strict=True)]

        def add(planes: Planes, places: list[Placement], read_twice: bool = False) -> None:
            window, shared = whole, read_twice or planes in patterns
            for place in places:
                window = place.source_window(window)
            shifts = [place.shift for place in places]
            for axis, block in enumerate(planes.raster.block):
                offset = sum(shift[axis] for shift in shifts if shift)
                is_split = None in shifts or offset % block > 0 or self.chunk[axis] % block > 0
                shared |= is_cut[axis] and is_split
            rows = self.chunk[0] * window.shape[0] // max(1, whole.shape[0]) + 1
            patterns[planes] = ReadPattern(window, rows, shared)

        masks = {}
        for run in self._runs:
            add(run.planes, [run.place])
            masks[run.first.masks, run.first.raster.grid] = run.place
        own = set(patterns)
        for (flag_sets, grid), place in masks.items():
            for planes in {one for flags in flag_sets for one in flags.planes} - own:
                add(planes, [place, placement(planes.raster.grid, grid, "nearest")])
        for exclusion in (*stack.excluded, *stack.unfitted, *stack.clouds):
            for planes in {one for flags in exclusion.flags for one in flags.planes}:
                place = placement(planes.raster.grid, stack.grid, "nearest")
                add(planes, [place], read_twice=exclusion in stack.clouds)
        return patterns


def chunk_for(stack: Stack, weight: int = 1) -> Shape:
    """Chunks follow the blocks of the first band that needs no resampling.

    They are smaller for work that takes `weight` times the usual memory.
    """
    rasters = dict.fromkeys(band.raster for band in stack.bands)
    places = {raster: placement(raster.grid, stack.grid, stack.resampling) for raster in rasters}
    block = next((one.block for one, place in places.items() if place.keeps_pixels), None)
    first, place = next(iter(places.items()))
    # Where many source pixels make one, smaller chunks keep every thread busy.
    density = max(1, place.source_window(stack.grid.window).area // stack.grid.window.area)
    pixel_bytes = len(stack.bands) * np.dtype(stack.dtype).itemsize * density * weight
    is_striped = first.block[1] >= first.grid.width
    rows = max(1, LARGEST_TILE // isqrt(density))
    fallback = (1, stack.grid.width) if is_striped else (rows, LARGEST_TILE)
    return chunk_shape(stack.grid.shape, block or fallback, pixel_bytes)


class ChunkRead:
    """The reading of one chunk, in which planes and masks that bands share are read once."""

    def __init__(self, blocks: BlockReader) -> None:
        self._blocks = blocks
        self._mask_planes: dict[tuple[Planes, Window], Array] = {}
        self._flagged: dict[tuple[Flags, Grid, Window], Array] = {}

    def read(self, planes: Planes, window: Window) -> Array:
        known = self._mask_planes.get((planes, window))
        return self._blocks.read(planes, window) if known is None else known

    def excluded(
        self, exclusions: tuple[Exclusion, ...], grid: Grid, window: Window
    ) -> Array | None:
        def marks(part: Flags | Shapes) -> Array:
            if isinstance(part, Shapes):
                return part.outside(window)
            return self.flagged(part, grid, window)

        return _any(
            [reduce(np.logical_or, map(marks, one.parts)) ^ one.inverted for one in exclusions]
        )

    def flagged(self, flags: Flags, grid: Grid, window: Window) -> Array:
        key = flags, grid, window
        if key not in self._flagged:
            tests = (self._placed_flags(flags, planes, grid, window) for planes in flags.planes)
            self._flagged[key] = reduce(np.logical_and, tests)
        return self._flagged[key]

    def _placed_flags(self, flags: Flags, planes: Planes, grid: Grid, window: Window) -> Array:
        place = placement(planes.raster.grid, grid, "nearest")
        if held := _same_pixels(place, window):
            self._mask_planes[planes, held] = self.read(planes, held)
            return flagged(self._mask_planes[planes, held], flags)

        def load(held: Window, out: Array) -> None:
            out[0] = flagged(self.read(planes, held), flags)

        marks = np.empty((1, *window.shape), np.float32)
        _read_placed(place, load, window, marks)
        return marks[0] != 0


def _read_placed(
    place: Placement, load: Callable[[Window, Array], None], window: Window, out: Array
) -> None:
    """Fill `out`, a window of the target grid, from `load`, which fills windows of the source."""
    if held := _same_pixels(place, window):
        load(held, out)
        return
    held = place.source_window(window)
    if not held.area:
        out[...] = np.nan
    elif window.area > 1 and held.area > max(2 * window.area, MOST_VALUES_TO_SHRINK // len(out)):
        for half in window.halves():
            _read_placed(place, load, half, out[:, *half.within(window)])
    else:
        values = np.empty((len(out), *held.shape), out.dtype)
        load(held, values)
        least, most = (extreme.reduce(values, (1, 2)) for extreme in (np.fmin, np.fmax))
        place.resample(values, held, window, out)
        for band in np.flatnonzero(least == most):  # rounding would give a constant band a variance
            out[band].clip(least[band], most[band], out=out[band])


def _same_pixels(place: Placement, window: Window) -> Window | None:
    """The source's window, if it holds just the target's pixels."""
    held = place.source_window(window) if place.shift else None
    return held if held and held.shape == window.shape else None


def _any(marks: list[Array]) -> Array | None:
    return reduce(np.logical_or, marks) if marks else None


def _around_the_rest(excluded: Array, window: Window) -> Window:
    rows, columns = (np.flatnonzero(~excluded.all(axis)).tolist() for axis in (1, 0))
    if not rows:
        return NOWHERE
    top, left = window.top, window.left
    return Window(top + rows[0], left + columns[0], top + rows[-1] + 1, left + columns[-1] + 1)


def _runs(stack: Stack) -> Iterator[Run]:
    start, dtype = 0, stack.dtype
    for _, group in groupby(
        stack.bands, lambda band: (band.raster, band.dtype, band.fills, band.masks, band.valid)
    ):
        members = list(group)
        yield Run(
            members[0],
            planes_of(members)[0],
            placement(members[0].raster.grid, stack.grid, stack.resampling),
            slice(start, start + len(members)),
            np.array([band.scale for band in members], dtype)[:, None, None],
            np.array([band.offset / band.scale for band in members], dtype)[:, None, None],
        )
        start += len(members)
