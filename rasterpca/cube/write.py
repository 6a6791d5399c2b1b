"""Lazy arrays to GeoTIFFs: several files from one pass over the chunks."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import xarray as xr

from rasterpca.core.encoding import Encoding
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array
from rasterpca.core.summary import Summary
from rasterpca.core.variables import Dropped
from rasterpca.cube.bands import FIT, MODEL_ID, ORIGIN, Bands
from rasterpca.engine.budget import Budget
from rasterpca.engine.chunks import ArrayReduction, Call, InOrder, all_of, regions
from rasterpca.engine.cluster import connected
from rasterpca.engine.executor import Pass, chunk_bytes
from rasterpca.errors import InputError, OptionError
from rasterpca.io.fingerprints import Snapshot
from rasterpca.io.geo.coordinates import grid_of, spatial_dims
from rasterpca.io.geo.window import round_up
from rasterpca.io.locations import output_path
from rasterpca.io.read.source import MODEL_TAG, ORIGIN_TAG
from rasterpca.io.tiling import LARGEST_TILE, TILE_STEP, tile_shape, tile_side
from rasterpca.io.write.cog import GROWTH, make_cloud_optimised, plain_layout
from rasterpca.io.write.geotiff import File, Layout, creating
from rasterpca.io.write.staging import Earlier, staged
from rasterpca.options import PathLike, Resources, Writing, grouped

Summaries = list[list[Summary]]  # by raster and band

TAGS = {MODEL_ID: MODEL_TAG, ORIGIN: ORIGIN_TAG}
OTHER_FORMATS = (".png", ".jpg", ".jpeg", ".jp2", ".nc", ".zarr", ".img", ".vrt")


@dataclass(frozen=True, eq=False)
class Output:
    """A raster that is ready to write: each chunk fills whole tiles.

    `moments` are those of each band where they are known, which saves measuring them.
    Statistics come from the `fitted` pixels, if only some are.
    """

    pixels: da.Array
    fitted: da.Array | None
    layout: Layout
    inputs: list[str]
    moments: list[Moments] | None

    @classmethod
    def of(
        cls,
        array: xr.DataArray,
        moments: list[Moments] | None = None,
        encoding: Encoding | None = None,
        dropped: Dropped = (),
    ) -> Output:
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
        return cls(pixels.astype(dtype), fitted, layout, bands.files, moments)

    @property
    def summaries(self) -> ArrayReduction[list[Summary]]:
        summarise = partial(_summaries, self.moments is not None)
        return ArrayReduction(summarise, _merge_bands, [self.pixels, self.fitted])

    def files(self, paths: Sequence[Path], writing: Writing) -> list[File]:
        """One file, or a file for each band."""
        chunks = self.pixels.chunks[1:]
        return File.at(paths, plain_layout(self.layout, *chunks) if writing.cog else self.layout)

    def completed(self, summaries: list[Summary]) -> list[Summary]:
        if self.moments is None:
            return summaries
        pairs = zip(summaries, self.moments, strict=True)
        return [replace(summary, moments=known) for summary, known in pairs]


def write_raster(array: xr.DataArray, path: PathLike, **options: Any) -> Path:
    """Compute a (band, y, x) or (y, x) array into a GeoTIFF, in bounded memory.

    The file appears whole or not at all. `options` are those of `Writing` and `Resources` in
    `rasterpca.options`.
    """
    writing, resources = grouped(options, Writing, Resources)
    bands, target = three_dimensional(array), output_path(path)
    if MODEL_ID not in array.attrs:  # an index such as NDVI is a fair band to set beside its inputs
        array = array.copy(deep=False).assign_attrs({ORIGIN: ""})
    if target.suffix.lower() in OTHER_FORMATS:
        raise OptionError(f"{target.name} would hold a GeoTIFF. End its name in .tif")
    as_floats = Encoding.plain(writing.float_type(bands.dtype), len(bands.pixels))
    output = Output.of(array, encoding=bands.encoding if writing.dtype == "input" else as_floats)
    write_staged(output, target, writing, bands.where_it_is(resources))
    return target


def write_staged(
    output: Output, target: Path, writing: Writing, resources: Resources, earlier: Earlier = tuple
) -> None:
    with (
        connected(resources) as resources,
        staged(
            target.parent,
            [target.name],
            overwrite=writing.overwrite,
            inputs=output.inputs,
            earlier=earlier,
            bytes_needed=disk_needed(output.layout.bytes, writing)[0],
        ) as folder,
    ):
        files, inputs = output.files([folder / target.name], writing), Snapshot.of(output.inputs)
        write_outputs({output: files}, writing, resources)
        finish(files, writing, resources)
        inputs.check()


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
    input_bytes: int = 0,
    held_bytes: int = 0,
    also: Sequence[ArrayReduction[Any]] = (),
) -> tuple[Summaries, list[Any]]:
    """Write rasters made from one cube, and make some reductions of it, in one pass."""
    places = regions(next(iter(outputs)).pixels)
    compress, threads = None if writing.cog else writing.compress, Budget.of(resources).threads
    reductions = [*(output.summaries for output in outputs), *also]
    totals = [InOrder(reduction.merge) for reduction in reductions]
    calls: list[Call] = [(output.layout.encoding.encode, [output.pixels]) for output in outputs]
    calls += [(reduction.function, reduction.arrays) for reduction in reductions]
    with ExitStack() as stack:
        opened = [
            (number, output, stack.enter_context(creating(file, compress, threads)))
            for number, (output, files) in enumerate(outputs.items())
            for file in files
        ]

        def store(chunk: int, results: list[Any]) -> None:
            for number, _, file in opened:
                file.write(results[number], *places[chunk][1:])
            for total, part in zip(totals, results[len(outputs) :], strict=True):
                total.add(chunk, part)

        sizes = [chunk_bytes(output.pixels) for output in outputs]
        # Reading a chunk takes its size again, in stored pixels and resampling.
        work = Pass("Writing", resources, 2 * max(input_bytes, *sizes) + sum(sizes), held_bytes)
        work.run(*all_of(calls), store)
        found = [total.total for total in totals]
        for number, output, file in opened:
            file.tag_statistics(output.completed(found[number]))
    return found[: len(outputs)], found[len(outputs) :]


def finish(files: Sequence[File], writing: Writing, resources: Resources) -> None:
    """The last step, after which no tag may change."""
    for done, file in enumerate(files if writing.cog else (), 1):
        if resources.progress:
            resources.progress("Adding overviews", done, len(files) + 1)
        make_cloud_optimised(file, writing.compress, Budget.of(resources).threads)


def _summaries(range_only: bool, block: Array, fitted: Array | None) -> list[Summary]:
    chosen = ... if fitted is None else fitted
    return [Summary.of(band[chosen], range_only=range_only) for band in block]


def _merge_bands(first: list[Summary], second: list[Summary]) -> list[Summary]:
    return list(map(Summary.merge, first, second))


def merge_summaries(first: Summaries, second: Summaries) -> Summaries:
    return list(map(_merge_bands, first, second))


def three_dimensional(array: xr.DataArray) -> Bands:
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
    return Bands.of(array.transpose(*others, *spatial), others[0])


def _fitted_to_tiles(pixels: da.Array) -> da.Array:
    misfits = {
        axis: round_up(max(chunks), min(LARGEST_TILE, round_up(max(chunks), TILE_STEP)))
        for axis, chunks in enumerate(pixels.chunks)
        if axis and tile_side(chunks) is None
    }
    return pixels.rechunk(misfits)
