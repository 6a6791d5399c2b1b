"""Spectral Python's RX, file to file: python scripts/benchmark/spectral_rx.py OUTPUT.tif INPUT"""

import sys

import numpy as np
import rasterio
import spectral

if __name__ == "__main__":
    output, path = sys.argv[1:]
    with rasterio.open(path) as dataset:
        cube = np.empty((*dataset.shape, dataset.count), dataset.dtypes[0])
        dataset.read(out=cube.transpose(2, 0, 1))
        profile = dataset.profile | {"count": 1, "dtype": "float32", "nodata": None}
    with rasterio.open(output, "w", **profile) as dataset:
        dataset.write(spectral.rx(cube).astype("float32"), 1)
