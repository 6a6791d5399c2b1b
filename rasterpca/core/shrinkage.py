"""A spatial filter for component images whose noise has unit variance.

Small overlapping blocks are turned into cosine coefficients. Each is shrunk by the Wiener weight
that the energy at nearby frequencies suggests. docs/denoising.md gives the reasons.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from rasterpca.core.blanking import keep_only
from rasterpca.core.cosines import cosines, frequencies
from rasterpca.core.strips import Array

SIDE = 8
# Each pixel lies in one block of each of these lattices. No two share a row or a column of seams.
SHIFTS = ((0, 0), (2, 4), (4, 2), (6, 6))
NOISE_ENERGY = 1.3  # above 1, as the energy is itself a noisy estimate
POOLING_WIDTH = 1.5  # in steps of frequency

_SQUARED_DISTANCES = np.square(frequencies(SIDE)[:, :, None] - frequencies(SIDE)[:, None]).sum(0)
_TRANSFORM = np.kron(cosines(SIDE), cosines(SIDE)).astype(np.float32)
_GAP_WEIGHTS = (1 / (0.5 + _SQUARED_DISTANCES) ** 3).astype(np.float32)


def _pooling() -> Array:
    """Weights that average the energy around each frequency, leaving out the block's mean."""
    weights = np.exp(-_SQUARED_DISTANCES[1:, 1:] / (2 * POOLING_WIDTH**2))
    np.fill_diagonal(weights, 0.5)  # or a peak of noise would vouch for itself
    return (weights / weights.sum(axis=1, keepdims=True) / NOISE_ENERGY).astype(np.float32)


_POOLING = _pooling()


@dataclass(frozen=True, eq=False)
class Shrinkage:
    """For noise that is not white, `deviations` (frequency, component, 1) holds its size.

    `rotation` then turns the whitened coefficients onto their principal axes.
    """

    deviations: Array | None = None
    rotation: Array | None = None

    def noise_in(self, images: Array) -> Array:
        """What to take from float32 (component, y, x) images, in which NaN marks gaps.

        Their sides are multiples of SIDE. The answer is for all but a border of that width.
        """
        gaps = np.isnan(images[:1])
        has_gaps = gaps.any()
        height, width = images.shape[1:]
        total = np.zeros_like(images[:, SIDE:-SIDE, SIDE:-SIDE], order="C")
        for down, across in SHIFTS:
            rows = slice(down or SIDE, height - SIDE + down)
            columns = slice(across or SIDE, width - SIDE + across)
            part = images[:, rows, columns]
            blocks = _as_blocks(part)
            if has_gaps:
                _fill_gaps(blocks, _as_blocks(gaps[:, rows, columns])[0])
            noise = _as_images(self._noise_in_blocks(blocks), part.shape)
            top, left = -down % SIDE, -across % SIDE
            total += noise[:, top : top + height - 2 * SIDE, left : left + width - 2 * SIDE]
        total /= len(SHIFTS)
        return total

    def _noise_in_blocks(self, blocks: Array) -> Array:
        """Blocks are shaped (component, block, pixel). Their means are taken for signal."""
        detail = _TRANSFORM[1:] @ blocks.reshape(-1, SIDE**2).T
        detail = detail.reshape(SIDE**2 - 1, *blocks.shape[:2])
        if self.deviations is None or self.rotation is None:
            detail = _noise_in_coefficients(detail)
        else:
            detail /= self.deviations
            detail = self.rotation.T @ _noise_in_coefficients(self.rotation @ detail)
            detail *= self.deviations
        return (detail.reshape(len(detail), -1).T @ _TRANSFORM[1:]).reshape(blocks.shape)


def _noise_in_coefficients(detail: Array) -> Array:
    """Use up `detail`, shaped (frequency, component, block)."""
    mirror, spare = _mirror(detail), np.empty_like(detail)
    _reflect(detail, mirror, spare)
    flat = spare.reshape(len(detail), -1)
    energy = _POOLING @ np.square(detail.reshape(flat.shape), out=flat)
    detail /= energy.clip(1, np.inf, out=energy).reshape(detail.shape)
    _reflect(detail, mirror, spare)
    return detail


def _mirror(detail: Array) -> Array:
    """For each block, the Householder vector that puts its own main contrast in component 1.

    An edge between two covers shows in every component. Gathered in one, it leaves the others
    to be smoothed.
    """
    direction = np.einsum("fcb,fb->cb", detail, detail[:, 0])
    direction[0] += len(detail)  # in a block of pure noise, stay near the first component
    direction /= np.linalg.norm(direction, axis=0)
    direction[0] += 1
    return direction / np.sqrt(direction[0])


def _reflect(detail: Array, mirror: Array, spare: Array) -> None:
    detail -= np.multiply(np.einsum("fcb,cb->fb", detail, mirror)[:, None], mirror, out=spare)


def _fill_gaps(blocks: Array, gaps: Array) -> None:
    """Give each gap the value of the nearest pixels in its block, so that it makes no edge."""
    broken = gaps.any(axis=1)
    values, gaps = blocks[:, broken], gaps[broken]
    keep_only(values, ~gaps)
    weights = ~gaps @ _GAP_WEIGHTS
    values += values @ _GAP_WEIGHTS * (gaps / weights.clip(1e-30))
    blocks[:, broken] = values


def _as_blocks(images: Array) -> Array:
    count, height, _ = images.shape
    runs = _runs(images).reshape(count, height // SIDE, SIDE, -1).swapaxes(2, 3).copy()
    return runs.view(images.dtype).reshape(count, -1, SIDE**2)


def _as_images(blocks: Array, shape: tuple[int, ...]) -> Array:
    runs = _runs(blocks).reshape(len(blocks), shape[1] // SIDE, -1, SIDE).swapaxes(2, 3).copy()
    return runs.view(blocks.dtype).reshape(shape)


def _runs(values: Array) -> Array:
    """Each row of a block as one item, which NumPy moves several times faster than its pixels."""
    return values.view(f"V{SIDE * values.itemsize}")
