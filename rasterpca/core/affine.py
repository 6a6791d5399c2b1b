"""The one kernel that changes pixels: scores, the inverse and top-k are each an affine map."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import DTypeLike

from rasterpca.core.blanking import blank
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array, as_pixels, centre_into, strip_buffer, strips


@dataclass(frozen=True, eq=False)
class AffineMap:
    """x -> matrix (x - centre) + offset. Centring first keeps large offsets exact.

    Where it is less work to apply two thin `factors` in turn, the matrix is their product.
    """

    matrix: Array
    centre: Array
    offset: Array
    factors: tuple[Array, ...] = ()

    def then(self, after: AffineMap) -> AffineMap:
        """The single map that applies this one and then `after`."""
        with one_blas_thread:
            offset = after.matrix @ (self.offset - after.centre) + after.offset
            matrix = after.matrix @ self.matrix
        is_thin = 2 * (self.matrix.size + after.matrix.size) < matrix.size
        return AffineMap(matrix, self.centre, offset, (self.matrix, after.matrix) * is_thin)

    def taking(self, order: list[int]) -> AffineMap:
        """The same map for an input whose band `order[i]` is our input i."""
        back = np.argsort(order)
        return AffineMap(np.take(self.matrix, back, axis=1), self.centre[back], self.offset)

    def giving(self, order: list[int]) -> AffineMap:
        """The same map with our output i as band `order[i]`."""
        back = np.argsort(order)
        return AffineMap(self.matrix[back], self.centre, self.offset[back])

    def output_moments(self, moments: Moments) -> list[Moments]:
        """The moments of each output, for input pixels that have these."""
        with one_blas_thread:
            means = self.matrix @ (moments.mean - self.centre) + self.offset
            scatters = np.vecdot(self.matrix @ moments.scatter, self.matrix).clip(0)
        pairs = zip(means[:, None], scatters[:, None, None], strict=True)
        return [Moments(moments.count, mean, scatter) for mean, scatter in pairs]

    def apply(self, block: Array, dtype: DTypeLike) -> Array:
        """Map a (band, ...) block in float64. A pixel that lacks any band comes out NaN."""
        result = np.empty((len(self.matrix), block[0].size), dtype)
        self.apply_into(result, block)
        return result.reshape(-1, *block.shape[1:])

    def apply_into(self, result: Array, block: Array) -> None:
        """The same, into a (band, pixel) array."""
        pixels = as_pixels(block)
        *earlier, last = self.factors or (self.matrix,)
        centred_buffer = strip_buffer(pixels, len(pixels))
        mapped_buffer = np.empty((len(last), centred_buffer.shape[1]))
        centre, offset = self.centre[:, None], self.offset[:, None]
        shifts = offset.any()
        with one_blas_thread, np.errstate(over="ignore", invalid="ignore"):
            for strip in strips(pixels):
                values = pixels[:, strip]
                if np.isnan(values[0, 0]) and np.isnan(values[0]).all():
                    result[:, strip] = np.nan
                    continue
                centred = centred_buffer[:, : values.shape[1]]
                centre_into(centred, values, centre)
                for factor in earlier:
                    centred = factor @ centred
                mapped = np.matmul(last, centred, out=mapped_buffer[:, : values.shape[1]])
                if shifts:
                    mapped += offset
                result[:, strip] = mapped
                if not np.isfinite(mapped[0]).all() and np.isinf(values).any():
                    blank(result[:, strip], np.logical_or.reduce(np.isinf(values)))
