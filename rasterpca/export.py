"""Lazy arrays to GeoTIFFs: several files from one pass over the chunks."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import dask.array as da
import xarray as xr

from rasterpca.arrays import MODEL_ID, Bands
from rasterpca.chunked import InOrder, regions
from rasterpca.cluster import connected
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array
from rasterpca.core.summary import Summary
from rasterpca.errors import InputError
from rasterpca.io.coordinates import grid_of, spatial_dims
from rasterpca.io.source import MODEL_TAG
from rasterpca.io.staging import staged
from rasterpca.io.tiling import LARGEST_TILE, TILE_STEP, tile_shape, tile_side
from rasterpca.io.window import round_up
from rasterpca.io.writer import Layout, creating
from rasterpca.options import LOCAL, PathLike, Resources, Writing, grouped
from rasterpca.scheduling import Budget, Pass, chunk_bytes

Summaries = list[list[Summary]]  # by raster and band


@dataclass(frozen=True)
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
    def of(cls, array: xr.DataArray, moments: list[Moments] | None = None) -> Output:
        bands = _three_dimensional(array)
        pixels, *fitted = map(_fitted_to_tiles, bands.with_fit_mask)
        tile = tile_shape(*pixels.chunks[1:])
        tags = {MODEL_TAG: array.attrs[MODEL_ID]} if MODEL_ID in array.attrs else {}
        layout = Layout(grid_of(bands.labelled), bands.variables, bands.dtype, tile, tags)
        return cls(
            pixels.astype(bands.dtype), next(iter(fitted), None), layout, bands.files, moments
        )

    def completed(self, summaries: list[Summary]) -> list[Summary]:
        if self.moments is None:
            return summaries
        pairs = zip(summaries, self.moments, strict=True)
        return [replace(summary, moments=known) for summary, known in pairs]


def write_raster(array: xr.DataArray, path: PathLike, **options: Any) -> Path:
    """Compute a (band, y, x) or (y, x) array into a float GeoTIFF, in bounded memory.

    The file appears whole or not at all. `options` are those of `rasterpca.options.Writing`
    (`compress`, `overwrite`) and `Resources` (`threads`, `memory`, `scheduler`, `progress`).
    """
    writing, resources = grouped(options, Writing, Resources)
    is_lazy = getattr(array, "chunks", None) is not None
    resources = resources if is_lazy else replace(resources, scheduler=LOCAL)
    write_staged(Output.of(array), Path(path), writing, resources)
    return Path(path)


def write_staged(output: Output, target: Path, writing: Writing, resources: Resources) -> None:
    with (
        connected(resources) as resources,
        staged(
            target.parent,
            [target.name],
            overwrite=writing.overwrite,
            inputs=output.inputs,
            bytes_needed=0 if writing.compress else output.layout.bytes,
        ) as folder,
    ):
        write_outputs({folder / target.name: output}, writing, resources)


def write_outputs(
    outputs: Mapping[Path, Output], writing: Writing, resources: Resources, input_bytes: int = 0
) -> Summaries:
    """Write rasters made from one cube in one pass, so that their input is read once."""
    arrays = [output.pixels for output in outputs.values()]
    places = regions(arrays[0])
    threads = Budget.of(resources).threads
    summaries = InOrder(merge_summaries)
    with ExitStack() as stack:
        files = [
            stack.enter_context(creating(path, output.layout, writing.compress, threads))
            for path, output in outputs.items()
        ]

        def store(number: int, finished: tuple[tuple[Array, ...], Summaries]) -> None:
            for file, block in zip(files, finished[0], strict=True):
                file.write(block, *places[number][1:])
            summaries.add(number, finished[1])

        sizes = [chunk_bytes(array) for array in arrays]
        # Reading a chunk takes its size again, in stored pixels and resampling.
        work = Pass("Writing", resources, 2 * max(input_bytes, *sizes) + sum(sizes))
        known = [output.moments is not None for output in outputs.values()]
        fitted = next(iter(outputs.values())).fitted
        masks = [] if fitted is None else [fitted]
        work.run(partial(_with_summaries, known), arrays + masks, store)
        for file, output, bands in zip(files, outputs.values(), summaries.total, strict=True):
            file.tag_statistics(output.completed(bands))
    return summaries.total


def _with_summaries(known: list[bool], *arrays: Array) -> tuple[tuple[Array, ...], Summaries]:
    blocks, masks = arrays[: len(known)], arrays[len(known) :]
    fitted = masks[0][0] if masks else ...
    return blocks, [
        [Summary.of(band[fitted], range_only=range_only) for band in block]
        for block, range_only in zip(blocks, known, strict=True)
    ]


def merge_summaries(first: Summaries, second: Summaries) -> Summaries:
    return [list(map(Summary.merge, *pair)) for pair in zip(first, second, strict=True)]


def _three_dimensional(array: xr.DataArray) -> Bands:
    if not isinstance(array, xr.DataArray):
        raise InputError(f"write_raster needs a DataArray, not a {type(array).__name__}.")
    spatial = spatial_dims(array)
    others = [dim for dim in array.dims if dim not in spatial]
    lone = [dim for dim in others if array.sizes[dim] == 1 and dim not in ("band", "component")]
    if len(others) > 1:  # such as the one date of a STAC search
        array, others = array.squeeze(lone), [dim for dim in others if dim not in lone]
    if len(spatial) < 2 or len(others) > 1:
        raise InputError(
            f"A GeoTIFF holds (band, y, x), and the array has {dict(array.sizes)}. "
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
