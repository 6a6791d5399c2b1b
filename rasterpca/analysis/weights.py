"""Weights for the pixels of a fit: by their area, from a raster or an array, or 0 for outliers."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from rasterpca.core.methods import method_named
from rasterpca.core.reduction import Chunk, Reduction, T
from rasterpca.core.strips import Array
from rasterpca.cube.bands import Bands
from rasterpca.cube.pixels import Pixels, Scene
from rasterpca.errors import InputError
from rasterpca.inputs.plan import Purpose, plan
from rasterpca.io.geo.areas import PixelAreas
from rasterpca.io.geo.coordinates import grid_of
from rasterpca.io.geo.ground import Ground
from rasterpca.io.geo.window import Window
from rasterpca.io.locations import shown
from rasterpca.io.read.reader import Reader
from rasterpca.io.read.resample import placement
from rasterpca.options import MIB, Analysis, Reading

Weigher = Callable[[Chunk], Array]  # the weight of each pixel of a chunk, margin included

ROUNDING = 1e-6  # the cosine of 90 degrees is a little under 0 in float32
CACHE_BYTES = 24 * MIB  # for the decoded blocks of a raster of weights


@dataclass(frozen=True)
class WeightedPixels(Pixels):
    """Pixels with weights, which each pass hands to its reduction in `Chunk.use`.

    Each of the `weighers` makes a `Weigher` for a scene's bands, or None for equal weights.
    """

    weighers: Sequence[Callable[[Bands], Weigher | None]] = ()

    def reduce_each(
        self, reduction_for: Callable[[Scene], Reduction[T]], name: str, copies: int = 1
    ) -> Iterator[T]:
        def weighted_for(scene: Scene) -> Reduction[T]:
            weighers = [weigher for make in self.weighers if (weigher := make(scene.bands))]
            reduction = reduction_for(scene)
            return replace(reduction, of=partial(_of_weighted, reduction.of, weighers))

        return super().reduce_each(weighted_for, name, copies)


def weighted(pixels: Pixels, make: Callable[[Bands], Weigher | None]) -> WeightedPixels:
    earlier = pixels.weighers if isinstance(pixels, WeightedPixels) else ()
    return WeightedPixels(pixels.scenes, pixels.resources, (*earlier, make))


def with_weights(pixels: Pixels, analysis: Analysis) -> Pixels:
    """The pixels with the weights that were asked for, or that are the method's own."""
    weights = analysis.weights
    if not is_weighted(analysis):
        return pixels
    if weights is None or _is_word(weights, "area"):
        return weighted(pixels, partial(_by_area, weights is not None))
    if isinstance(weights, str | os.PathLike):
        return weighted(pixels, partial(_by_raster, os.fspath(weights)))
    return weighted(pixels, partial(_by_array, weights))


def is_weighted(analysis: Analysis) -> bool:
    if analysis.weights is None:
        return method_named(analysis.method).weighs_by_area
    return not _is_word(analysis.weights, "none")


def _is_word(weights: object, word: str) -> bool:
    return isinstance(weights, str) and weights == word


def _of_weighted(of: Callable[[Chunk], T], weighers: list[Weigher], chunk: Chunk) -> T:
    use = chunk.use
    for weigher in weighers:
        weights = np.broadcast_to(weigher(chunk), chunk.values.shape[1:])
        use = weights if use is None else use * weights
    return of(replace(chunk, use=use))


def _by_area(is_asked: bool, bands: Bands) -> Weigher | None:
    """Pixels with no place on Earth weigh the same, unless weighing by area `is_asked` for."""
    array = bands.labelled
    if array.ndim > 2:
        try:
            ground = Ground(grid_of(array))
        except InputError:  # the coordinates are uneven
            if str(array.dims[-2]).lower() in ("lat", "latitude"):
                return _by_array(_cells_between(*(array[dim] for dim in array.dims[-2:])), bands)
        else:
            if ground.is_on_earth:
                return partial(_areas_in, PixelAreas.of(ground))
    if is_asked:
        raise InputError(
            f"--weights area needs pixels with a place on Earth, and {bands.sources[0]} has none. "
            "Georeference it, or give the weights themselves."
        )
    return None


def _cells_between(latitude: xr.DataArray, longitude: xr.DataArray) -> Array:
    """The relative areas of the cells of a grid whose coordinates are unevenly spaced."""
    heights = np.cos(np.radians(latitude.values)).clip(0) * abs(np.gradient(latitude.values))
    return np.outer(heights, abs(np.gradient(np.unwrap(longitude.values, period=360))))


def _areas_in(areas: PixelAreas, chunk: Chunk) -> Array:
    top, left, bottom, right = _window_of(chunk)
    return areas.at(np.arange(top, bottom)[:, None], np.arange(left, right))


def _by_raster(path: str, bands: Bands) -> Weigher:
    stack, grid = plan(path, Reading(), Purpose(as_drawing=True)).stack, grid_of(bands.labelled)
    if len(stack.bands) > 1:
        raise InputError(f"--weights {shown(path)} has {len(stack.bands)} bands. Give one.")
    own = stack.grid
    is_placed = own.is_on_map and grid.is_on_map and bool(own.crs) == bool(grid.crs)
    if not is_placed and own.shape != grid.shape:
        raise InputError(
            f"--weights {shown(path)} ({own}) cannot be aligned with the input ({grid}). "
            "Georeference both, or give them the same size."
        )
    if is_placed and not placement(own, grid, None).source_window(grid.window).area:
        raise InputError(
            f"--weights {shown(path)} does not overlap the input ({grid}). Check its CRS."
        )
    stack = replace(stack, grid=grid if is_placed else own)
    rows, columns = map(int, bands.pixels.chunksize[-2:])
    reader = Reader(stack, (rows, columns), CACHE_BYTES)
    return partial(_read_weights, reader, shown(path))


def _read_weights(reader: Reader, name: str, chunk: Chunk) -> Array:
    return _checked(reader.bands(_window_of(chunk))[0], f"--weights {name}")


def _by_array(weights: Any, bands: Bands) -> Weigher:
    sizes = {dim: size for dim, size in bands.labelled.sizes.items() if dim != bands.dim}
    try:
        if isinstance(weights, xr.DataArray):
            weights = _aligned(weights, bands.labelled).variable.set_dims(sizes).values
        values: Array = np.broadcast_to(
            np.ma.asarray(weights, float).filled(0), tuple(sizes.values())
        )
    except (TypeError, ValueError):
        raise InputError(
            f"--weights is shaped {np.shape(weights)}, and the pixels {sizes}. Give one for each."
        ) from None
    return partial(_sliced_weights, values)


def _aligned(weights: xr.DataArray, cube: xr.DataArray) -> xr.DataArray:
    """The weights at the cube's coordinates, from which theirs may differ by rounding."""
    for dim in weights.indexes.keys() & cube.indexes.keys():
        own = cube[dim].values
        is_near = own.dtype.kind == "f" and len(own) > 1
        near: dict[str, Any] = (
            {"method": "nearest", "tolerance": abs(np.diff(own)).min() / 100} if is_near else {}
        )
        try:
            weights = weights.sortby(dim).sel({dim: own}, **near)
        except KeyError:
            raise InputError(
                f"--weights lacks some of the cube's {dim} coordinates. Give it on the same grid."
            ) from None
    return weights


def _sliced_weights(values: Array, chunk: Chunk) -> Array:
    sides = zip(chunk.corner, chunk.values.shape[1:], strict=True)
    return _checked(values[*(slice(start, start + size) for start, size in sides)], "--weights")


def _checked(weights: Array, label: str) -> Array:
    """The weights with 0 for nodata. Negative and infinite ones are refused."""
    if (is_bad := (weights < -ROUNDING) | np.isinf(weights)).any():
        raise InputError(f"{label} holds {weights[is_bad][0]:g}. Give weights of 0 or more.")
    return np.fmax(weights, 0)


def _window_of(chunk: Chunk) -> Window:
    (top, left), (height, width) = chunk.corner[-2:], chunk.values.shape[-2:]
    return Window(top, left, top + height, left + width)
