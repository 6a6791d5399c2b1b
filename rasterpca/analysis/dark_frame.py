"""--noise: the covariance of an image that holds only noise, for the bands of a fit."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any

import numpy as np

from rasterpca.analysis.tables import is_table, table_as_cube
from rasterpca.core.moments import MOMENTS, Moments
from rasterpca.core.variables import Dropped, Variable
from rasterpca.core.wording import listed
from rasterpca.cube.bands import Bands
from rasterpca.cube.open import cube_of, readers_for
from rasterpca.cube.pixels import Pixels, Scene
from rasterpca.errors import InputError
from rasterpca.inputs.plan import Purpose, plan
from rasterpca.io.locations import shown
from rasterpca.options import Reading


def noise_moments(noise: Any, pixels: Pixels) -> Moments:
    """The moments of a dark frame, with its bands in the order and the units of the `pixels`.

    `noise` is a path, a cube or a table. Only declared nodata is left out: 0 is a value here.
    """
    label, bands = "--noise", pixels.first
    if isinstance(noise, str | os.PathLike):
        label = f"--noise {shown(os.fspath(noise))}"
        stack = plan(noise, Reading(), Purpose(as_drawing=True)).stack
        noise = cube_of(readers_for([stack], pixels.resources)[0])
    frame = Bands.of(table_as_cube(noise) if is_table(noise) else noise)
    order = _same_bands(bands, pixels.scenes[0].stored_as[1], frame, label)
    chosen = replace(frame, pixels=frame.pixels[order].rechunk({0: -1}))
    moments = Pixels([Scene(chosen)], pixels.resources).reduce(MOMENTS, "Measuring noise")
    if moments.count <= len(order):
        raise InputError(
            f"{label} has {moments.count} valid pixels, and the covariance of {len(order)} bands "
            "needs more pixels than bands. Give a larger image."
        )
    # A sensor's dark frame is in the DN of its images, and seldom carries their scale.
    is_unscaled = np.array([frame.variables[n].counts is True for n in order])
    scale = np.where(is_unscaled, bands.encoding.scales, 1)
    return Moments(moments.count, moments.mean * scale, moments.scatter * np.outer(scale, scale))


def check_noisy(noise: Moments, bands: Moments, sources: list[str]) -> None:
    """Refuse a band that varies and has no noise: it would become the first component."""
    if (is_dead := (noise.scatter.diagonal() == 0) & (bands.scatter.diagonal() > 0)).any():
        raise InputError(
            f"--noise is constant where the input has {sources[int(is_dead.argmax())]}. Leave that "
            "band out with --exclude-bands, or give another frame."
        )


def _same_bands(bands: Bands, dropped: Dropped, frame: Bands, label: str) -> list[int]:
    """Where each band is in the frame: by wavelength, name, number in its file, or order."""
    ours, theirs = bands.variables, frame.variables

    def name(variable: Variable) -> str | None:
        return variable.name if variable.identified else None

    keys: list[tuple[list[Any], list[Any]]] = [
        ([one.wavelength for one in ours], [one.wavelength for one in theirs]),
        ([*map(name, ours)], [*map(name, theirs)]),
        (_indexes(bands), _indexes(frame)),
    ]
    for wanted, offered in keys:
        if None not in wanted and len(set(wanted)) == len(ours) and set(wanted) <= set(offered):
            return list(map(offered.index, wanted))
    if len(theirs) == len(ours):
        return list(range(len(ours)))
    if len(theirs) == len(ours) + len(dropped):
        return [place for place in range(len(theirs)) if place not in dict(dropped)]
    raise InputError(
        f"{label} has {len(theirs)} bands ({listed(one.name for one in theirs)}) and the input has "
        f"{len(ours)} ({listed(one.name for one in ours)}). Give a frame with the same bands."
    )


def _indexes(bands: Bands) -> list[int | None]:
    """Each band's number in its file, if that has several."""
    matches = (re.match(r"band (\d+) of ", source) for source in bands.sources)
    return [int(match[1]) if match else None for match in matches]
