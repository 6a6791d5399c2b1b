"""The discrete cosine transform (DCT) of square blocks, as matrices."""

from functools import cache

import numpy as np

from rasterpca.core.strips import Array


@cache
def cosines(side: int) -> Array:
    """The orthonormal basis along one side: a row for each frequency."""
    basis = np.cos(np.pi / side * np.outer(np.arange(side), np.arange(side) + 0.5))
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def frequencies(side: int) -> Array:
    """The vertical and the horizontal frequency of each coefficient of a flattened block."""
    return np.indices((side, side)).reshape(2, -1)
