"""Time the library's fit and transform beside scikit-learn's, on float64 arrays in memory."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np
from sklearn.decomposition import PCA as TheirPCA

from rasterpca import PCA

SHAPES = (((4, 1000, 1000), 4), ((7, 4000, 4000), 7), ((224, 600, 600), 20))  # and components


def seconds(call: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def compare(repeat: int) -> None:
    print("\n| Array in memory | rasterpca | scikit-learn |\n|---|---|---|")
    rng = np.random.default_rng(0)
    for shape, k in SHAPES:
        cube = rng.normal(5000, np.geomspace(500, 20, shape[0])[:, None, None], shape)
        table = cube.reshape(shape[0], -1).T  # a view, so scikit-learn pays for no reshaping
        ours, theirs = PCA(k), TheirPCA(k, svd_solver="covariance_eigh")
        times = [
            (seconds(ours.fit_transform, cube), seconds(theirs.fit_transform, table))
            for _ in range(repeat + 1)
        ]
        np.testing.assert_allclose(ours.explained_variance_, theirs.explained_variance_, 1e-6)
        mine, other = np.min(times, axis=0)
        size = " x ".join(map(str, shape))
        print(f"| {size} | {mine:.3f} s | {other:.3f} s ({other / mine:.1f}x) |", flush=True)


if __name__ == "__main__":
    compare(5)
