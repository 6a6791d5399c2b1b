"""Lazy arrays to GeoTIFFs or Zarr stores: several files from one pass over the chunks."""

import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Self

import dask.array as da
import xarray as xr

from rasterpca.core.encoding import Encoded, Encoding
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import NO_MARGIN, Chunk, Margin, Reduction
from rasterpca.core.summary import Summary
from rasterpca.core.variables import Dropped
from rasterpca.cube.bands import FIT, MODEL_ID, ORIGIN, Bands
from rasterpca.cube.pixels import Scene
from rasterpca.engine.budget import Budget
from rasterpca.engine.chunks import as_chunks, chunk_bytes
from rasterpca.engine.cluster import client_of
from rasterpca.engine.executor import Pass, Sink, Total
from rasterpca.engine.workers import check_can_write
from rasterpca.errors import InputError
from rasterpca.io.geo.coordinates import grid_of, spatial_dims
from rasterpca.io.geo.grid import Grid
from rasterpca.io.geo.window import Window, round_up
from rasterpca.io.read.source import MODEL_TAG, ORIGIN_TAG
from rasterpca.io.tiling import LARGEST_TILE, TILE_STEP, tile_shape, tile_side
from rasterpca.io.write.cog import (
    GROWTH,
    halved,
    make_cloud_optimised,
    overview_files,
    plain_layout,
)
from rasterpca.io.write.geotiff import File, Layout, creating
from rasterpca.io.write.store import Store, check_storable, with_one_scale
from rasterpca.options import MIB, Resources
from rasterpca.options.writing import Writing

FILTER_BYTES = 4 * MIB  # the working room of a spatial filter
MODEL_MATRICES = 4  # held while writing. They count where there are thousands of bands
TAGS = {MODEL_ID: MODEL_TAG, ORIGIN: ORIGIN_TAG}


@dataclass(frozen=True, eq=False)
class Output:
    """A lazy raster that is ready to write: each of its chunks fills whole tiles.

    `names` are those of one file, or of a file for each band. `moments` are each band's, where
    they are known without measuring. Its statistics are those of the `fitted` pixels.
    """

    names: Sequence[str]
    pixels: da.Array
    fitted: da.Array | None
    layout: Layout
    moments: list[Moments] | None

    @classmethod
    def of(
        cls,
        names: Sequence[str],
        array: xr.DataArray,
        moments: list[Moments] | None = None,
        encoding: Encoding | None = None,
        dropped: Dropped = (),
    ) -> Self:
        """With no `encoding`, the values are written as the floats that they are."""
        bands = three_dimensional(array)
        pixels, fitted = _fitted_to_tiles(bands.pixels), bands.mask(FIT)
        encoding = encoding or Encoding.plain(bands.dtype, len(pixels))
        layout = Layout(
            grid_of(bands.labelled),
            bands.variables,
            encoding.with_nodata() if dropped else encoding,
            tile_shape(*pixels.chunks[1:]),
            {tag: array.attrs[key] for key, tag in TAGS.items() if array.attrs.get(key)},
            dropped,
        )
        fitted = None if fitted is None else fitted.rechunk(pixels.chunks[1:])
        dtype = encoding.dtype if encoding.is_plain else bands.dtype
        return cls(names, pixels.astype(dtype), fitted, layout, moments)

    def files(self, folder: Path, writing: Writing) -> list[File]:
        layout = plain_layout(self.layout, *self.pixels.chunks[1:]) if writing.cog else self.layout
        if writing.format == "zarr":
            layout = replace(
                layout, encoding=with_one_scale(layout.encoding, self.pixels.dtype.name)
            )
        return File.at([folder / writing.file_name(name) for name in self.names], layout)

    def with_moments(self, summaries: list[Summary]) -> list[Summary]:
        """Summaries of its bands, with the moments that were known beforehand."""
        if self.moments is None:
            return summaries
        pairs = zip(summaries, self.moments, strict=True)
        return [replace(summary, moments=known) for summary, known in pairs]


def check_writers(
    writing: Writing, resources: Resources, grids: Sequence[Grid], stage: Path, folder: Path
) -> None:
    """Refuse, before any work, stores that could not be written here or by the workers."""
    if writing.format == "zarr":
        check_storable(grids)
        if client := client_of(resources):
            check_can_write(client, stage, str(folder.absolute()))


def disk_needed(size: int, writing: Writing) -> tuple[int, int]:
    """The least and the most that rasters of this uncompressed size take while being written."""
    if writing.cog:  # which is a copy of a plain file
        plain = int(size * GROWTH)
        return plain * (1 if writing.compress else 2), 2 * plain
    return 0 if writing.compress else size, size


def write_outputs(
    outputs: Mapping[Output, Sequence[File]],
    writing: Writing,
    resources: Resources,
    scene: Scene | None = None,
    margin: Margin = NO_MARGIN,
) -> list[list[Summary]]:
    """Write rasters in one pass, and return the summaries of each one's bands.

    If they were made from a `scene`, with this `margin`, its riders share the pass.
    """
    with ExitStack() as stack:
        sinks, totals = [], []
        for output, files in outputs.items():
            total = Total(Reduction(partial(_summaries, output.moments is not None), merge_bands))
            chunks = as_chunks(output.pixels, output.fitted)
            if writing.format == "zarr":
                writer = _stores(files, chunks, writing)
            else:
                writer = _geotiffs(output, files, chunks, total, writing, resources)
            sinks += [stack.enter_context(writer), total.sink(chunks)]
            totals.append(total)
        work = _writing_pass(list(outputs), resources, scene, margin)
        if scene:
            scene.run(work, margin, sinks)
        else:
            work.run(sinks)
    return [total.result() for total in totals]


@contextmanager
def _geotiffs(
    output: Output,
    files: Sequence[File],
    chunks: da.Array,
    summaries: Total[list[Summary]],
    writing: Writing,
    resources: Resources,
) -> Iterator[Sink]:
    """A GeoTIFF has one writer, so its pixels come to this process."""
    compress, threads = None if writing.cog else writing.compress, Budget.of(resources).threads
    levels = list(zip(*([file, *overview_files(file)] for file in files), strict=True))

    def receive(_: int, blocks: list[tuple[Encoded, Window]]) -> None:
        for level, block in zip(opened, blocks, strict=True):
            for file in level:
                file.write(*block)

    with ExitStack() as stack:
        opened = [
            [stack.enter_context(creating(file, compress, threads)) for file in level]
            for level in levels
        ]
        grids = [level[0].layout.grid for level in levels[:-1]]
        yield Sink(partial(_encoded_levels, output.layout.encoding, grids), chunks, receive)
        for file in opened[0]:
            file.tag_statistics(output.with_moments(summaries.result()))


def _encoded_levels(
    encoding: Encoding, grids: list[Grid], chunk: Chunk
) -> list[tuple[Encoded, Window]]:
    """A chunk as it is stored, and then an overview of it for each of the `grids` to halve."""
    levels = [(chunk.values, Window.of(*chunk.spans))]
    for grid in grids:
        levels.append(halved(*levels[-1], grid))
    return [(encoding.encode(values), window) for values, window in levels]


@contextmanager
def _stores(files: Sequence[File], chunks: da.Array, writing: Writing) -> Iterator[Sink]:
    """Whoever computes a chunk writes it, and only a count comes back."""
    _, rows, columns = chunks.chunks
    stores = [Store.create(file, rows, columns, writing.compress) for file in files]
    yield Total(Reduction(partial(_store_chunk, stores), operator.add)).sink(chunks)
    for store in stores:
        store.confirm()


def _store_chunk(stores: list[Store], chunk: Chunk) -> int:
    for store in stores:
        store.write(chunk.values, *chunk.corner)
    return 1


def _writing_pass(
    outputs: list[Output], resources: Resources, scene: Scene | None, margin: Margin
) -> Pass:
    sizes, read, held = [chunk_bytes(output.pixels) for output in outputs], 0, 0
    if scene:
        read = chunk_bytes(scene.bands.pixels, margin) + (FILTER_BYTES if any(margin) else 0)
        held = MODEL_MATRICES * 8 * len(scene.bands.pixels) ** 2
    # Reading a chunk takes its size again, in stored pixels and resampling.
    return Pass("Writing", resources, 2 * max(read, *sizes) + sum(sizes), held)


def add_overviews(files: Sequence[File], writing: Writing, resources: Resources) -> None:
    """Make the files cloud-optimised, if that was asked for. No tag may change after this."""
    if not writing.cog:
        return
    for done, file in enumerate(files, 1):
        if resources.progress:
            resources.progress("Adding overviews", done, len(files) + 1)
        make_cloud_optimised(file, writing.compress, Budget.of(resources).threads)


def _summaries(range_only: bool, chunk: Chunk) -> list[Summary]:
    chosen = ... if chunk.use is None else chunk.use
    return [Summary.of(band[chosen], range_only=range_only) for band in chunk.values]


def merge_bands(first: list[Summary], second: list[Summary]) -> list[Summary]:
    return list(map(Summary.merge, first, second))


def three_dimensional(array: xr.DataArray) -> Bands:
    """An array as (band, y, x), as a raster file holds it."""
    if not isinstance(array, xr.DataArray):
        raise InputError(f"Expected a DataArray, not a {type(array).__name__}.")
    spatial = spatial_dims(array)
    others = [dim for dim in array.dims if dim not in spatial]
    lone = [dim for dim in others if array.sizes[dim] == 1 and dim not in ("band", "component")]
    if len(others) > 1:  # such as the one date of a STAC search
        array, others = array.squeeze(lone), [dim for dim in others if dim not in lone]
    if len(spatial) < 2 or len(others) > 1:
        raise InputError(
            f"A raster is (band, y, x), and the array has {dict(array.sizes)}. "
            "Select one step of the other dimensions with .isel()."
        )
    if not others:  # a band that was selected keeps its name
        others = ["component" if "component" in array.coords else "band"]
        array = array.expand_dims(others)
    order = (*others, *spatial)
    return Bands.of(array if array.dims == order else array.transpose(*order), others[0])


def _fitted_to_tiles(pixels: da.Array) -> da.Array:
    misfits = {
        axis: round_up(max(chunks), min(LARGEST_TILE, round_up(max(chunks), TILE_STEP)))
        for axis, chunks in enumerate(pixels.chunks)
        if axis and tile_side(chunks) is None
    }
    return pixels.rechunk(misfits)
