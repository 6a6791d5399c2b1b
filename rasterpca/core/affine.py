"""The affine map of pixels, which computes scores, their inverse and top-k reconstructions."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from rasterpca.core.blanking import blank
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.moments import Moments
from rasterpca.core.strips import Array, as_pixels, centre_into, strip_buffer, strips


@dataclass(frozen=True, eq=False)
class AffineMap:
    """The map x -> matrix (x - centre) + offset of each pixel x.

    Centring first keeps large offsets exact. If `factors` are given, `matrix` is their product, and
    applying the two in turn takes less work.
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
        factors = (self.matrix, after.matrix) if is_thin else ()
        return AffineMap(matrix, self.centre, offset, factors)

    def taking(self, order: list[int]) -> AffineMap:
        """The same map for an input whose band `order[i]` is our input i."""
        back = np.argsort(order)
        return AffineMap(np.take(self.matrix, back, axis=1), self.centre[back], self.offset)

    def giving(self, order: list[int]) -> AffineMap:
        """The same map with our output i as band `order[i]`."""
        back = np.argsort(order)
        return AffineMap(self.matrix[back], self.centre, self.offset[back])

    def output_moments(self, moments: Moments) -> list[Moments]:
        """The mean and scatter of each output band, given the moments of the input pixels."""
        with one_blas_thread:
            means = self.matrix @ (moments.mean - self.centre) + self.offset
            scatters = np.vecdot(self.matrix @ moments.scatter, self.matrix).clip(0)
        pairs = zip(means[:, None], scatters[:, None, None], strict=True)
        return [replace(moments, mean=mean, scatter=scatter) for mean, scatter in pairs]

    def apply(self, block: Array, dtype: DTypeLike) -> Array:
        """Map a (band, ...) block in float64. A pixel that lacks any band comes out NaN."""
        result = np.empty((len(self.matrix), block[0].size), dtype)
        self.apply_into(result, block)
        return result.reshape(-1, *block.shape[1:])

    def apply_into(self, result: Array, block: Array) -> None:
        """As `apply`, but writes into `result`, a (band, pixel) array."""
        pixels = as_pixels(block)
        *earlier, last = self.factors or (self.matrix,)
        centred_buffer = strip_buffer(pixels, len(pixels))
        mapped_buffer = np.empty((len(last), centred_buffer.shape[1]))
        centre, offset = self.centre[:, None], self.offset[:, None]
        has_offset = offset.any()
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
                if has_offset:
                    mapped += offset
                result[:, strip] = mapped
                if not np.isfinite(mapped[0]).all() and np.isinf(values).any():
                    blank(result[:, strip], np.logical_or.reduce(np.isinf(values)))
