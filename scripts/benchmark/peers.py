"""What analysts run today, written with care. Each prints its leading eigenvalues as JSON.

    python scripts/benchmark/peers.py PEER K OUTPUT.tif INPUT...

All of them leave out nodata, measure in float64 and write float32, tiled and uncompressed.
"""

import json
import sys
from threading import Lock

import numpy as np
import rasterio


def dask_script(paths: list[str], k: int, output: str) -> np.ndarray:
    """rioxarray and dask: one pass for the sums and one for the scores."""
    import dask
    import dask.array as da
    import rioxarray
    import xarray as xr

    with rasterio.open(paths[0]) as first:
        side = 2048 if first.count == 1 else 256
        chunks = {"band": -1, "y": side, "x": side if first.profile["tiled"] else -1}
    files = [
        rioxarray.open_rasterio(path, chunks=chunks, masked=True, lock=False) for path in paths
    ]
    cube = xr.concat(files, "band").chunk(band=-1)

    def sums(block: np.ndarray) -> tuple[int, np.ndarray, np.ndarray]:
        pixels = block.reshape(len(block), -1)
        valid = ~np.isnan(pixels).any(axis=0)
        pixels = (pixels if valid.all() else pixels.compress(valid, axis=1)).astype("float64")
        return pixels.shape[1], pixels.sum(axis=1), pixels @ pixels.T

    parts = dask.compute(*map(dask.delayed(sums), cube.data.to_delayed().ravel()))
    count, total, products = map(sum, zip(*parts, strict=True))
    mean = total / count
    values, vectors = leading((products - count * np.outer(mean, mean)) / (count - 1), k)

    def project(block: np.ndarray) -> np.ndarray:
        centred = block - mean.astype("float32")[:, None, None]
        return np.tensordot(vectors.astype("float32"), centred, 1)

    data = da.map_blocks(project, cube.data, chunks=((k,), *cube.data.chunks[1:]), dtype="float32")
    scores = xr.DataArray(data, {"y": cube.y, "x": cube.x}, ("band", "y", "x"))
    scores = scores.rio.write_crs(cube.rio.crs).rio.write_nodata(np.nan)
    scores.rio.to_raster(output, tiled=True, interleave="band", lock=Lock())
    return values


def numpy_script(paths: list[str], k: int, output: str) -> np.ndarray:
    """rasterio and NumPy, all in memory."""
    pixels, valid, profile = load(paths)
    pixels -= pixels.mean(axis=1, keepdims=True)
    values, vectors = leading(pixels @ pixels.T / (pixels.shape[1] - 1), k)
    save(vectors @ pixels, valid, profile, output)
    return values


def sklearn_script(paths: list[str], k: int, output: str) -> np.ndarray:
    """scikit-learn, in float64: with float32 its eigenvalues are wrong on large scenes."""
    from sklearn.decomposition import PCA

    pixels, valid, profile = load(paths)
    pca = PCA(k, svd_solver="covariance_eigh", copy=False)
    save(pca.fit_transform(pixels.T).T, valid, profile, output)
    return pca.explained_variance_


def leading(covariance: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    values, vectors = np.linalg.eigh(covariance)
    return values[::-1][:k], np.ascontiguousarray(vectors.T[::-1][:k])


def load(paths: list[str]) -> tuple[np.ndarray, np.ndarray, dict]:
    """The valid pixels as a float64 (band, pixel) array, and where they came from."""
    arrays = []
    for path in paths:
        with rasterio.open(path, num_threads="all_cpus") as dataset:
            arrays.append(dataset.read().reshape(dataset.count, -1))
            profile = dataset.profile
    pixels = np.concatenate(arrays) if len(arrays) > 1 else arrays[0]
    valid = (pixels != profile["nodata"]).all(axis=0)
    pixels = pixels if valid.all() else pixels.compress(valid, axis=1)
    return pixels.astype("float64"), valid, profile


def save(scores: np.ndarray, valid: np.ndarray, profile: dict, output: str) -> None:
    grid = {key: profile[key] for key in ("height", "width", "crs", "transform")}
    layout = {"dtype": "float32", "nodata": np.nan, "tiled": True, "interleave": "band"}
    with rasterio.open(output, "w", "GTiff", count=len(scores), **grid, **layout) as dataset:
        image = np.full(valid.shape, np.nan, "float32")
        for index, component in enumerate(scores, 1):
            image[valid] = component
            dataset.write(image.reshape(dataset.shape), index)


PEERS = {"dask": dask_script, "numpy": numpy_script, "sklearn": sklearn_script}

if __name__ == "__main__":
    peer, k, output, *paths = sys.argv[1:]
    print(json.dumps(PEERS[peer](paths, int(k), output).tolist()))
