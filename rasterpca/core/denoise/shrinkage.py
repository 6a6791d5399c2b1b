"""A spatial filter for component images whose noise has unit variance.

Small overlapping blocks are turned into cosine coefficients. Each is shrunk by the Wiener weight
that the energy at nearby frequencies suggests.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rasterpca.core.blanking import keep_only
from rasterpca.core.denoise.cosines import cosines, frequencies
from rasterpca.core.strips import Array

SIDE = 8
# Each pixel lies in one block of each of these lattices. No two share a row or a column of seams.
SHIFTS = ((0, 0), (2, 4), (4, 2), (6, 6))
NOISE_ENERGY = 1.3  # above 1, as the energy is itself a noisy estimate
POOLING_WIDTH = 1.5  # in steps of frequency
OWN_WEIGHT = 0.8  # under 1, or a peak of noise would count as its own evidence of signal
LEAST_VARIANCE = 0.02  # of the noise at the mean brightness, that it has anywhere

_COSINES = cosines(SIDE).astype(np.float32)
_STEPS = np.subtract.outer(np.arange(SIDE), np.arange(SIDE))
_POOLING = np.exp(-((_STEPS / POOLING_WIDTH) ** 2) / 2, dtype=np.float32)
np.fill_diagonal(_POOLING, OWN_WEIGHT)
_POOLING /= _POOLING.sum(axis=1, keepdims=True) * NOISE_ENERGY**0.5
_DISTANCES = np.square(frequencies(SIDE)[:, :, None] - frequencies(SIDE)[:, None]).sum(axis=0)
_GAP_WEIGHTS = (1 / (0.5 + _DISTANCES) ** 3).astype(np.float32)


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """A Wiener filter on the DCT coefficients of overlapping blocks.

    For noise that is not white, `deviations` (frequency, component, 1) are its standard deviations,
    and `rotation` turns the whitened coefficients onto their principal axes. For noise that grows
    with brightness, `growth` is a matrix and an offset: they give each component's variance from
    a block's mean components. The last `faint` images show faint ground: see `_white_noise_in`.
    """

    deviations: Array | None = None
    rotation: Array | None = None
    growth: tuple[Array, Array] | None = None
    faint: int = 0

    def noise_in(self, images: Array) -> Array:
        """Estimate the noise in float32 (component, y, x) images, in which NaN marks gaps.

        Their sides are multiples of SIDE. The result leaves out a border of that width.
        """
        gaps = np.isnan(images[0])
        has_gaps = gaps.any()
        height, width = gaps.shape
        total = np.zeros_like(images[:, SIDE:-SIDE, SIDE:-SIDE], order="C")
        for down, across in SHIFTS:
            rows = slice(down or SIDE, height - SIDE + down)
            columns = slice(across or SIDE, width - SIDE + across)
            part = images[:, rows, columns]
            if has_gaps:
                part = _filled(part, gaps[rows, columns])
            noise = _as_images(self._noise_in_detail(_as_detail(part)), part.shape)
            top, left = -down % SIDE, -across % SIDE
            total += noise[:, top : top + height - 2 * SIDE, left : left + width - 2 * SIDE]
        total /= len(SHIFTS)
        return total

    def _noise_in_detail(self, detail: Array) -> Array:
        units = [] if self.deviations is None else [self.deviations]
        if self.growth is not None:
            matrix, offset = self.growth
            units.append(np.sqrt((matrix @ detail[0] / SIDE + offset).clip(LEAST_VARIANCE)))
        detail[0] = 0  # the mean is signal
        for unit in units:
            detail /= unit
        if self.rotation is None:
            detail = _white_noise_in(detail, self.faint)
        else:
            detail = self.rotation.T @ _white_noise_in(self.rotation @ detail)
        for unit in units:
            detail *= unit
        return detail


def _as_detail(images: Array) -> Array:
    """Each block's DCT, shaped (frequency, component, block)."""
    count, height, width = images.shape
    half = np.empty((SIDE, count, height // SIDE, width), images.dtype)
    np.matmul(_COSINES, images.reshape(count, -1, SIDE, width), out=half.transpose(1, 2, 0, 3))
    return (_COSINES @ half.reshape(-1, SIDE).T).reshape(SIDE**2, count, -1)


def _as_images(detail: Array, shape: tuple[int, ...]) -> Array:
    """The inverse DCT of `_as_detail`, as images of this `shape`."""
    half = (detail.reshape(SIDE, -1).T @ _COSINES).reshape(SIDE, -1, shape[2])
    return (_COSINES.T @ half.transpose(1, 0, 2)).reshape(shape)


def _white_noise_in(detail: Array, faint: int = 0) -> Array:
    """The noise in each DCT coefficient c: c / max(1, energy / NOISE_ENERGY).

    The energy is a weighted mean of c^2 over nearby frequencies. That weight gives the least error,
    but takes a share of the ground with the noise. So the last `faint` images, whose ground is no
    stronger than their noise, have the divisor squared and are not mixed with the others.
    Overwrites `detail`.
    """
    buffer, count = np.empty_like(detail), detail.shape[1] - faint
    vector = _householder(detail[:, :count])
    _reflect(detail[:, :count], vector, buffer[:, :count])
    squares = np.square(detail, out=buffer).reshape(SIDE, SIDE, -1)
    squares[0, 0] = (squares[0, 1] + squares[1, 0]) / 2
    np.matmul(_POOLING, (_POOLING @ squares).reshape(SIDE, -1), out=buffer.reshape(SIDE, -1))
    detail /= buffer.clip(1, np.inf, out=buffer)
    detail[:, count:] /= buffer[:, count:]
    _reflect(detail[:, :count], vector, buffer[:, :count])
    return detail


def _householder(detail: Array) -> Array:
    """For each block, the Householder vector that turns its main contrast into component 1.

    An edge between two land covers shows in every component. Once it is gathered in one, the others
    can be smoothed.
    """
    direction = np.einsum("fcb,fb->cb", detail, detail[:, 0])
    direction[0] += len(detail)  # in a block of pure noise, stay near the first component
    direction /= np.linalg.norm(direction, axis=0)
    direction[0] += 1
    return direction / np.sqrt(direction[0])


def _reflect(detail: Array, vector: Array, buffer: Array) -> None:
    """Apply each block's Householder reflection, x - v (v . x), in place. Overwrites `buffer`."""
    detail -= np.multiply(np.einsum("fcb,cb->fb", detail, vector)[:, None], vector, out=buffer)


def _filled(images: Array, gaps: Array) -> Array:
    """Fill each gap with an inverse-distance mean of its block, so that it makes no edge."""
    images = images.copy()
    keep_only(images, ~gaps)
    blocks, holes = _as_blocks(images), _as_blocks(gaps)
    count = holes.sum(axis=(2, 3), dtype=np.uint8)
    broken = (count > 0) & (count < SIDE**2)
    values = blocks[:, broken].reshape(len(images), -1, SIDE**2)
    holes = holes[broken].reshape(-1, SIDE**2)
    values += values @ _GAP_WEIGHTS * (holes / (~holes @ _GAP_WEIGHTS))
    blocks[:, broken] = values.reshape(len(images), -1, SIDE, SIDE)
    return images


def _as_blocks(images: Array) -> Array:
    """A view, shaped (..., block's row, block's column, y, x)."""
    *others, height, width = images.shape
    return images.reshape(*others, height // SIDE, SIDE, width // SIDE, SIDE).swapaxes(-3, -2)
