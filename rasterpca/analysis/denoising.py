"""Denoising a cube with no settings. docs/denoising.md describes the method."""

from __future__ import annotations

from collections.abc import Hashable
from functools import partial
from operator import attrgetter
from typing import Any, Unpack, overload

import dask.array as da
import xarray as xr

from rasterpca.analysis.fitting import measure
from rasterpca.analysis.gaps import filled_chunks
from rasterpca.analysis.noise_gauge import Measured, NoiseGauge
from rasterpca.analysis.projection import Projection
from rasterpca.analysis.stripe_gauge import StripeGauge
from rasterpca.core.denoise.denoiser import Denoiser, Removed
from rasterpca.core.model import Model
from rasterpca.core.reduction import Reduction
from rasterpca.cube.bands import CLOUD, Bands
from rasterpca.cube.foreign import Cube, Data, check_bands_come_first
from rasterpca.cube.measurements import measurements_of
from rasterpca.cube.pixels import Pixels, Scene
from rasterpca.engine.chunks import as_chunks, each_chunk
from rasterpca.engine.cluster import connected
from rasterpca.engine.executor import Total, compute_in_memory
from rasterpca.errors import InputError
from rasterpca.options import Analysis, Nodata, ResourceKeywords, Resources
from rasterpca.options.parsing import parse_fills


@overload
def denoise(
    cube: Cube,
    *,
    fill_gaps: bool = False,
    nodata: Nodata = None,
    dim: Hashable | None = None,
    **resources: Unpack[ResourceKeywords],
) -> Cube: ...
@overload
def denoise(
    cube: xr.Dataset,
    *,
    fill_gaps: bool = False,
    nodata: Nodata = None,
    dim: Hashable | None = None,
    **resources: Unpack[ResourceKeywords],
) -> xr.DataArray: ...
def denoise(
    cube: Data,
    *,
    fill_gaps: bool = False,
    nodata: Nodata = None,
    dim: Hashable | None = None,
    **resources: Unpack[ResourceKeywords],
) -> Any:
    """Remove noise, stripes, dead lines and spikes from a cube, with no settings.

    One pass measures the bands and their noise, and a large cube with stripes takes a second.
    Nothing more is read until the result is computed.

    Parameters
    ----------
    cube
        A DataArray, a Dataset or a (band, y, x) array. Pixels under its `cloud` mask are copied.
    fill_gaps
        Predict the bands that a pixel lacks. Otherwise such a pixel is nodata (NaN).
    nodata
        As in `PCA`: the fill values, in place of those that are declared or found.
    dim
        The dimension of the bands, as in `PCA`.
    threads, memory, scheduler, progress
        As in `rasterpca.run`.

    Returns
    -------
    The same bands with less noise: lazy if `cube` is, and labelled if it is.

    Examples
    --------
    >>> import numpy as np
    >>> rng = np.random.default_rng(0)
    >>> clean = np.multiply.outer([3, 4, 5], np.add.outer(np.arange(64), np.arange(64)))
    >>> noisy = clean + rng.normal(size=clean.shape)
    >>> bool(np.std(denoise(noisy) - clean) < 0.5)
    True
    """
    check_bands_come_first(cube)
    fills = parse_fills(nodata)
    scene = Scene(measurements_of(cube, dim, fills).as_images(), finds_fill=fills is None)
    with connected(Resources.parse(**resources)) as connection:
        denoiser, _ = fit_denoiser(Pixels([scene], connection), fill_gaps)
    bands = scene.bands
    clean, *_ = apply_denoiser(denoiser, bands, bands.dtype)
    return bands.with_values(clean if bands.is_lazy else compute_in_memory(clean, connection))


def fit_denoiser(pixels: Pixels, fill_gaps: bool) -> tuple[Denoiser, Measured]:
    """Measure a scene's statistics, stripes, spikes and noise, and fit a denoiser to them."""
    noise_gauge, stripe_gauge = NoiseGauge(pixels, fill_gaps), StripeGauge(pixels)
    statistics = measure(pixels, Analysis(fill_gaps=fill_gaps))
    if (found := noise_gauge.measure(statistics.moments, stripe_gauge.measure())) is None:
        raise InputError(
            "No square of 2 x 2 stored pixels is valid in every band, so the noise cannot be "
            "measured. Give -k to rebuild the bands from their top components."
        )
    return Denoiser.fit(statistics, found.noise, found.faults), found


def apply_denoiser(
    denoiser: Denoiser, bands: Bands, dtype: str, shown: int = 0
) -> tuple[da.Array, da.Array, Total[Removed]]:
    """The lazy clean bands, the `steps` of the band `shown`, and a total of what is removed.

    Clouds are copied.
    """
    if denoiser.model.analysis.fill_gaps:
        parts = filled_chunks(bands, denoiser.model.filler, denoiser.margin)
    else:
        parts = as_chunks(bands.pixels, bands.mask(CLOUD), denoiser.margin, inverted=True)
    parts = each_chunk(partial(denoiser.apply, dtype=dtype, shown=shown), parts, object)
    return (
        each_chunk(attrgetter("values"), parts, dtype),
        each_chunk(attrgetter("steps"), parts, "float32", bands=2),
        Total(Reduction(attrgetter("removed"), Removed.merge), parts),
    )


def top_components(model: Model, bands: Bands, dtype: str) -> da.Array:
    """The lazy bands, rebuilt from the components that a model keeps. Clouds are copied."""
    rebuilt = Projection(model, bands).rebuilt(model.n_components, dtype).data
    cloud = bands.mask(CLOUD)
    return rebuilt if cloud is None else da.where(cloud, bands.pixels.astype(dtype), rebuilt)
