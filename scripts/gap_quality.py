"""Hide parts of a scene under planted clouds, fill them, and compare with what was hidden.

    python scripts/gap_quality.py "data/b*.tif" [SCENE...] [--shares 0.3 0.6]

A scene is whatever `rasterpca.open_bands` takes, and must fit in memory. With no scene, it plants
365 dates of eight patterns and noise of standard deviation 1. Errors are root mean squares.
"""

from __future__ import annotations

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import xarray as xr
from scipy.ndimage import gaussian_filter

import rasterpca

CLOUD_SIZE = 6  # pixels: the standard deviation of the blur that shapes the clouds


def fields(rng: np.random.Generator, shape: tuple[int, ...], size: float) -> np.ndarray:
    values = gaussian_filter(rng.standard_normal(shape), (0, size, size))
    return values / values.std()


def planted_year(rng: np.random.Generator) -> xr.DataArray:
    mixing = rng.standard_normal((365, 8)) * 20 / np.arange(1, 9)
    ground = np.tensordot(mixing, fields(rng, (8, 128, 128), 3), 1) + 500
    return xr.DataArray(ground + rng.standard_normal(ground.shape), dims=("band", "y", "x"))


def errors(whole: xr.DataArray, share: float, rng: np.random.Generator) -> list[float]:
    """From a pixel's own bands, with its neighbours too, and as the report estimates."""
    clouds = fields(rng, whole.shape, CLOUD_SIZE)
    hidden = clouds < np.quantile(clouds, share)
    cloudy = whole.where(~hidden)
    with TemporaryDirectory() as folder:
        path = rasterpca.write_raster(cloudy, Path(folder, "cloudy.tif"))
        result = rasterpca.fit(path, Path(folder, "fit"), fill_gaps=True, plots=False)
    table = cloudy.values.reshape(len(whole), -1).T  # whose rows have no neighbours
    alone = result.pca.reconstruct(table).T.reshape(whole.shape)
    found = [(one - whole.values)[hidden] for one in (alone, result.pca.reconstruct(cloudy.values))]
    found.append(np.array(result.report["fill_error"], float))
    return [np.sqrt(np.nanmean(np.square(one))) for one in found]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="*")
    parser.add_argument("--shares", nargs="+", type=float, default=[0.3, 0.6])
    options, rng = parser.parse_args(), np.random.default_rng(0)
    print("| Scene | Hidden | Own bands | With neighbours | `fill_error` |\n|---|---|---|---|---|")
    for scene in options.scenes or [None]:
        whole = rasterpca.open_bands(scene).compute() if scene else planted_year(rng)
        for share in options.shares:
            figures = " | ".join(f"{error:.3g}" for error in errors(whole, share, rng))
            print(f"| {scene or '365 planted dates'} | {share:.0%} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
