"""Tells the undeclared fill around a continuous image from the background of a drawing.

The general search for fill does not serve here: to it, any flat object is fill.
"""

from __future__ import annotations

import operator
from dataclasses import dataclass
from functools import partial

import numpy as np

from rasterpca.core.encoding import Encoding
from rasterpca.core.fill.border import BORDER_RUN, WHITE
from rasterpca.core.fill.values import COLLAR_NOISE
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.runs import Runs
from rasterpca.core.strips import Array

LEAST_SHADES = 16  # with fewer, an image is a class map
EDGE_SHARE = 0.1  # of the raster's edge, for fill that holds no corner and does not cross it
FOOTPRINT_SHARE = 0.9  # of the other pixels
ABRUPTNESS = (
    0.75  # the contrast 2 pixels from a collar, over that at 4. An even slope has under 0.5
)
LEAST_STEPS = 2.5  # between a collar and the pixels beside it, since rounding alone makes one


@dataclass(frozen=True, eq=False)
class Rim:
    """A raster's outermost pixels: the top, bottom, left and right `sides`, and the `corners`."""

    sides: list[Array]
    corners: Array

    @classmethod
    def reduction(cls, shape: tuple[int, ...]) -> Reduction[Rim]:
        """For one band of this (y, x) shape."""
        return Reduction(partial(_outermost, shape), operator.add).then(cls._joined)

    @classmethod
    def _joined(cls, pieces: list[list[Array]]) -> Rim:
        *sides, corners = map(np.concatenate, zip(*pieces, strict=True))
        return cls(sides, corners)

    @property
    def common_values(self) -> list[float]:
        """The values that hold a corner, cross the raster, or cover a good part of its edge."""
        edge = np.concatenate(self.sides)
        values, counts = np.unique(edge[np.isfinite(edge)], return_counts=True)
        top, bottom, left, right = (np.isin(values, side) for side in self.sides)
        is_likely = np.isin(values, self.corners) | (top & bottom) | (left & right)
        part = EDGE_SHARE * len(edge)
        return values[counts >= np.where(is_likely, min(BORDER_RUN, part), part)].tolist()


def collar_values(rim: Rim, grey: Array, encoding: Encoding, is_on_earth: bool) -> list[float]:
    """The values on the `rim` that are fill around an image, of which `grey` is a small copy."""

    def is_usual_fill(value: float) -> bool:
        stored = round((value - encoding.offsets[0]) / encoding.scales[0], 2)
        if stored == 0:
            return True
        if (grey < value).any() and (grey > value).any():
            return False
        if stored == WHITE:
            return is_on_earth and bool((rim.corners == value).all())
        is_nines = stored >= 999 and set(f"{stored:g}") <= set("9.")
        return is_nines or stored >= 2**15 - 1 or (stored < 0 and not (grey < value).any())

    suspects = list(filter(is_usual_fill, rim.common_values))
    if not suspects:
        return []
    image = np.where(np.isin(grey, suspects), np.nan, grey)
    shades = np.unique(image[np.isfinite(image)])
    if len(shades) < LEAST_SHADES or _is_drawn(image):
        return []
    if not _is_one_footprint(~np.isin(grey, suspects)):
        return []
    step = float(np.diff(shades).min())
    noises = (0, COLLAR_NOISE) if encoding.dtype == "uint8" else (0,)  # which JPEG leaves
    return [
        value
        for value in suspects
        if not all(_fades_into(value, noise, grey, step) for noise in noises)
    ]


def _outermost(shape: tuple[int, ...], chunk: Chunk) -> list[list[Array]]:
    values = chunk.own_values[0]
    rows, columns = (
        [end for end in (0, -1) if span[end] == end % size]
        for span, size in zip(chunk.spans, shape, strict=True)
    )
    sides = [
        lines[end].copy() if end in ends else values[0, :0].copy()
        for lines, ends in ((values, rows), (values.T, columns))
        for end in (0, -1)
    ]
    return [[*sides, values[rows][:, columns].ravel()]]


def _is_drawn(image: Array) -> bool:
    """Whether it is mostly a few flat shades, as shapes with smoothed outlines are."""
    inner = image[1:-1, 1:-1]
    beside = image[:-2, 1:-1], image[2:, 1:-1], image[1:-1, :-2], image[1:-1, 2:]
    flat = inner[np.logical_and.reduce([inner == other for other in beside])]
    return flat.size > np.isfinite(inner).sum() / 2 and len(np.unique(flat)) < LEAST_SHADES


def _is_one_footprint(is_image: Array) -> bool:
    """Whether these pixels are one scene, and not objects that lie apart on a background.

    A scene reaches the raster's edge, though gaps may cut it in strips, or spans half the raster.
    """
    (height, width), runs = is_image.shape, Runs.of(is_image, 0, 0)
    patches = runs.patch_numbers()
    sizes = np.bincount(patches, runs.lengths)
    is_outer = np.isin(runs.rows, (0, height - 1)) | (runs.starts == 0) | (runs.stops == width)
    is_scene = np.bincount(patches, is_outer) > 0
    largest = runs[patches == sizes.argmax()]
    spans = (
        (np.ptp(largest.rows) + 1) / height,
        (largest.stops.max() - largest.starts.min()) / width,
    )
    is_scene[sizes.argmax()] |= max(spans) > 1 / 2
    return bool(sizes[is_scene].sum() > FOOTPRINT_SHARE * sizes.sum())


def _fades_into(value: float, noise: float, grey: Array, step: float) -> bool:
    """Whether the image comes down to this value gradually, as rain or a coast does to 0."""
    near, far = [], []
    for turned in (grey, grey[:, ::-1], grey.T, grey.T[:, ::-1]):
        is_collar = abs(turned - value) <= noise
        rows, columns = np.nonzero(is_collar[:, :-4] & ~is_collar[:, 1:-3])
        near.append(turned[rows, columns + 2])  # the first pixel may be blended with the fill
        far.append(turned[rows, columns + 4])
    contrasts = abs(np.array([np.concatenate(near), np.concatenate(far)], float) - value)
    contrasts = contrasts[:, np.isfinite(contrasts).all(axis=0)]
    if not contrasts.size:  # a collar too thin to show in the small copy
        return False
    first, second = np.median(contrasts, axis=1)
    return bool(first < max(ABRUPTNESS * second, LEAST_STEPS * max(step, noise)))
