"""Synthetic scenes for the benchmark, as hard to compress as real ones, and their right scores."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.transform import from_origin
from rasterio.windows import Window

SOURCES = 5  # independent ground patterns that the bands mix
SENSOR_NOISE = 60.0  # counts; gives about 1.6 compressed bytes per valid sample


def deflate_tiles(size: int) -> dict[str, Any]:
    return {
        "tiled": True,
        "blockxsize": size,
        "blockysize": size,
        "compress": "deflate",
        "predictor": 2,
    }


@dataclass(frozen=True)
class Workload:
    name: str
    bands: int
    height: int
    width: int
    components: int
    layout: dict[str, Any] = field(default_factory=dict)
    one_file: bool = False
    swath: bool = False

    def files(self, root: Path) -> list[Path]:
        """The workload's rasters, made on first use."""
        return sorted(made_once(root / self.name, self._write).glob("*.tif"))

    def _write(self, folder: Path) -> None:
        per_file = self.bands if self.one_file else 1
        profile = {
            "driver": "GTiff",
            "dtype": "uint16",
            "count": per_file,
            "height": self.height,
            "width": self.width,
            "crs": "EPSG:32633",
            "transform": from_origin(399_960, 5_300_040, 30, 30),
            "nodata": 0,
            "num_threads": "all_cpus",
            **self.layout,
        }
        rng = np.random.default_rng(0)
        mixing = rng.normal(0.4, 0.6, (self.bands, SOURCES)) * 900 / np.arange(1, SOURCES + 1)
        ground = ground_patterns(rng)
        step = 64 if self.one_file else 1024
        with ExitStack() as stack:
            outputs = [
                stack.enter_context(rasterio.open(folder / f"b{number + 1}.tif", "w", **profile))
                for number in range(self.bands // per_file)
            ]
            for top in range(0, self.height, step):
                rows = np.arange(top, min(top + step, self.height))[:, None]
                columns = np.arange(self.width)
                patterns = ground[:, rows % ground.shape[1], columns % ground.shape[2]]
                counts = np.tensordot(mixing.astype("float32"), patterns, 1) + 12_000
                counts += SENSOR_NOISE * rng.standard_normal(counts.shape, dtype="float32")
                counts = counts.clip(1, 65_535).astype("uint16")
                if self.swath:
                    counts *= inside_swath(rows / self.height, columns / self.width)
                window = Window(0, top, self.width, len(rows))
                for output, bands in zip(outputs, np.split(counts, len(outputs)), strict=True):
                    output.write(bands, window=window)


def made_once(folder: Path, make: Callable[[Path], None]) -> Path:
    if not folder.exists():
        draft = folder.with_name(f"{folder.name}-draft")
        draft.mkdir(parents=True, exist_ok=True)
        make(draft)
        draft.rename(folder)
    return folder


def ground_patterns(rng: np.random.Generator, size: int = 1500) -> np.ndarray:
    """Seamless random fields with unit variance and detail at every scale."""
    frequency = np.hypot(np.fft.fftfreq(size)[:, None], np.fft.rfftfreq(size))
    spectrum = np.fft.rfft2(rng.standard_normal((SOURCES, size, size))) / (frequency + 1e-3) ** 1.3
    patterns = np.fft.irfft2(spectrum, (size, size))
    return (patterns / patterns.std(axis=(1, 2), keepdims=True)).astype("float32")


def inside_swath(y: np.ndarray, x: np.ndarray) -> np.ndarray:
    """A tilted square that covers two thirds of the unit square, as a Landsat scene does."""
    cos, sin = np.cos(np.radians(13)), np.sin(np.radians(13))
    along, across = cos * (y - 0.5) - sin * (x - 0.5), sin * (y - 0.5) + cos * (x - 0.5)
    return np.maximum(abs(along), abs(across)) < np.sqrt(2 / 3) / 2


def read_rows(files: list[Path], top: int, count: int) -> np.ndarray:
    parts = []
    for path in files:
        with rasterio.open(path) as dataset:
            parts.append(dataset.read(window=Window(0, top, dataset.width, count)))
    rows = np.concatenate(parts).astype("float64")
    return rows.reshape(len(rows), -1)


def expected_scores(workload: Workload, files: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    """Up to four components along the middle row, by plain NumPy, and which pixels are valid."""
    count, total, products = 0, 0.0, 0.0
    for top in range(0, workload.height, 256):
        pixels = read_rows(files, top, 256)
        pixels = pixels[:, pixels.all(axis=0)]
        count, total = count + pixels.shape[1], total + pixels.sum(axis=1)
        products = products + pixels @ pixels.T
    mean = total / count
    vectors = np.linalg.eigh(products / count - np.outer(mean, mean))[1].T[::-1][:4]
    row = read_rows(files, workload.height // 2, 1)
    valid = row.all(axis=0)
    return vectors @ (row[:, valid] - mean[:, None]), valid


def is_right(output: Path, workload: Workload, expected: np.ndarray, valid: np.ndarray) -> bool:
    """Tools differ in the sign of a component, and Orfeo does not subtract the mean."""
    found = read_rows([output], workload.height // 2, 1)[: len(expected), valid]
    found, expected = (rows - rows.mean(axis=1, keepdims=True) for rows in (found, expected))
    found *= np.sign((found * expected).sum(axis=1, keepdims=True))
    return bool((abs(found - expected).max(axis=1) < 1e-3 * expected.std(axis=1)).all())


WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("small", 4, 1000, 1000, 4),
        Workload("landsat", 7, 7801, 7681, 7, deflate_tiles(256), swath=True),
        Workload("sentinel", 4, 10980, 10980, 4, deflate_tiles(1024)),
        Workload("hyper", 224, 1200, 1200, 20, {"interleave": "pixel"}, one_file=True),
    )
}
