"""A library call's cube as one image, and new layers on its pixels."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import dask.array as da
import xarray as xr

from rasterpca.cube.bands import CLOUD, FIT, Bands
from rasterpca.cube.foreign import Data, check_bands_come_first
from rasterpca.cube.measurements import measurements_of
from rasterpca.cube.pixels import Scene
from rasterpca.errors import InputError
from rasterpca.options import Nodata
from rasterpca.options.parsing import parse_fills


def image_scene(cube: Data, dim: Hashable | None, nodata: Nodata) -> Scene:
    """The cube as (band, y, x). A further dimension of one step, such as its date, is dropped."""
    if not isinstance(cube, xr.Dataset) and getattr(cube, "ndim", 0) == 2:  # one band
        cube, dim = cube.expand_dims("band") if isinstance(cube, xr.DataArray) else cube[None], None
    check_bands_come_first(cube)
    fills = parse_fills(nodata)
    bands = measurements_of(cube, dim, fills).as_images()
    if others := bands.labelled.dims[1:-2]:
        if any(bands.labelled.sizes[other] > 1 for other in others):
            raise InputError(
                f"Expected one image, and the cube has {dict(bands.labelled.sizes)}. "
                f"Select one step with .isel({others[0]}=0)."
            )
        first = (slice(None), *[0] * len(others))
        labelled = bands.labelled[first].drop_vars(others, errors="ignore")
        bands = replace(bands, pixels=bands.pixels[first], labelled=labelled)
    return Scene(bands, finds_fill=fills is None)


def layers_on(
    bands: Bands, layers: da.Array, names: Sequence[str], dim: str = "band"
) -> xr.DataArray:
    """Named layers with the place of these bands, labelled even if the bands were not."""
    array = replace(bands, given=bands.labelled).wrap(layers, (dim, {dim: list(names)}), {})
    return array.drop_vars([FIT, CLOUD], errors="ignore")
