"""Sets the QA layers of another library's cube aside, and masks its bands by them."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from functools import partial

import dask.array as da
import numpy as np

from rasterpca.core.blanking import blank
from rasterpca.core.strips import Array
from rasterpca.cube.bands import Bands
from rasterpca.cube.foreign import Data
from rasterpca.inputs.products.quality import ancillary_among, kinds_named, quality_kind, unusable


def measurements_of(data: Data, dim: Hashable | None, fills: tuple[float, ...] | None) -> Bands:
    """The bands to analyse, with NaN wherever a QA layer among them marks fill, cloud or shadow."""
    bands = Bands.of(data, dim, fills)
    names = [variable.name for variable in bands.variables]
    if bands.is_from_files or not (others := ancillary_among(names)):
        return bands
    kept = [number for number, name in enumerate(names) if name not in others]
    layers = [number for number, name in enumerate(names) if name in others and kinds_named(name)]
    # QA codes are read as they are, whatever scale and fill the cube declares.
    codes = Bands.of(bands.labelled.drop_attrs(), bands.dim, ()).pixels.rechunk(bands.pixels.chunks)
    pixels = da.map_blocks(
        partial(_masked, kept, {number: names[number] for number in layers}, bands.dtype),
        bands.pixels,
        codes,
        chunks=((len(kept),), *bands.pixels.chunks[1:]),
        meta=np.empty((0,) * codes.ndim, bands.dtype),
    )
    packings = [bands.packings[number] for number in kept]
    return replace(bands, pixels=pixels, labelled=bands.labelled[kept], packings=packings)


def _masked(
    kept: list[int], layers: dict[int, str], dtype: str, block: Array, codes: Array
) -> Array:
    values = block[kept].astype(dtype, copy=False)
    for number, name in layers.items():
        if (kind := quality_kind(name, codes[number, ..., ::7])) and kind.cloud:
            blank(values, unusable(kind, codes[number]))
    return values
