"""The undeclared fill of a scene that a fitted model is applied to."""

from __future__ import annotations

import operator

import numpy as np

from rasterpca.core.fill.values import Fill
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.cube.bands import Bands
from rasterpca.cube.pixels import Pixels, Scene
from rasterpca.inputs.fill import ALWAYS_FILL, NETCDF_FILL
from rasterpca.options import Resources


def scene_fill(bands: Bands) -> Fill:
    """All that a search finds if the bands are not lazy, and else what needs no pixel read."""
    if bands.is_lazy:
        return _never_measured(bands)
    scene = Scene(bands, finds_fill=True)
    Pixels([scene], Resources()).reduce(Reduction(_nothing, operator.add), "Looking for fill")
    return scene.fill


def _nothing(_: Chunk) -> int:
    return 0


def _never_measured(bands: Bands) -> Fill:
    """The values that are fill wherever they are. `open_bands` has left those out already."""
    dtype = bands.labelled.dtype
    if bands.is_from_files or dtype.kind not in "if" or dtype.itemsize < 2:
        return Fill.none(len(bands.pixels))
    if dtype.kind == "i":
        limits = [float(np.iinfo(dtype).min)]
    else:
        limits = [float(np.finfo("float32").min), float(np.finfo(dtype).min), NETCDF_FILL]
    stored = dict.fromkeys([float(ALWAYS_FILL), *limits])
    return Fill(
        tuple(() if one.fills else tuple(map(one.unpacked, stored)) for one in bands.packings)
    )
