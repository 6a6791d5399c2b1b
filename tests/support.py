"""Small rasters to test on, and the right answers by plain NumPy."""

import json
import warnings
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import rasterio
from affine import Affine
from numpy.testing import assert_allclose
from rasterio.errors import NotGeoreferencedWarning
from scipy.ndimage import gaussian_filter
from typer.testing import CliRunner

from rasterpca.cli.app import build_app

APP = build_app()
ROOT = Path(__file__).parent.parent
SAMPLE = ROOT / "data"
UTM = "EPSG:32633"
TRANSFORM = Affine(30, 0, 500_010, 0, -30, 5_000_010)
TILES = {"tiled": True, "blockxsize": 32, "blockysize": 32, "compress": "deflate"}


def correlated(bands, height, width, seed=0):
    """Whole numbers around 5,000, with well-separated eigenvalues."""
    rng = np.random.default_rng(seed)
    rotation = np.linalg.qr(rng.normal(size=(bands, bands)))[0]
    deviations = np.geomspace(500, 20, bands)[:, None, None]
    return (
        np.tensordot(rotation, rng.normal(size=(bands, height, width)) * deviations, 1) // 1 + 5000
    )


def smooth(bands, height, width, sources=None, seed=0):
    """Mixtures of smooth random fields, around 5,000 and with no noise."""
    rng = np.random.default_rng(seed)
    fields = gaussian_filter(rng.normal(size=(sources or bands, height, width)), (0, 4, 4))
    mixing = rng.normal(1, 1, (bands, len(fields))) * 300 / np.arange(1, len(fields) + 1)
    return np.tensordot(mixing, fields / fields.std(), 1) + 5000


@contextmanager
def opened(path, *args, **keywords):
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(path, *args, **keywords) as dataset,
    ):
        yield dataset


def write(path, pixels, *, mask=None, tags=None, band_tags=(), attributes=None, **profile):
    """`attributes` are set on the dataset: descriptions, scales, colorinterp and so on."""
    pixels = pixels[None] if pixels.ndim == 2 else pixels
    count, height, width = pixels.shape
    profile = {"driver": "GTiff", "crs": UTM, "transform": TRANSFORM} | profile
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    size = {"count": count, "height": height, "width": width, "dtype": pixels.dtype}
    with opened(path, "w", **size, **profile) as dataset:
        for name, value in (attributes or {}).items():
            setattr(dataset, name, value)
        dataset.update_tags(**tags or {})
        for index, values in enumerate(band_tags, 1):
            dataset.update_tags(index, **values)
        dataset.write(pixels)
        if mask is not None:
            dataset.write_mask(mask)
    return str(path)


def write_bands(pixels, pattern="b{}.tif", **profile):
    return [write(pattern.format(n), band, **profile) for n, band in enumerate(pixels, 1)]


def read(path):
    with opened(path) as dataset:
        return dataset.read()


def with_nan(pixels, invalid):
    return np.where(invalid, np.nan, pixels.astype(float))


class Expected:
    """PCA of a (band, y, x) array in which NaN marks invalid pixels."""

    def __init__(self, pixels, standardize=False):
        pixels = np.asarray(pixels, float)
        table = pixels[:, np.isfinite(pixels).all(axis=0)]
        self.count, self.mean = table.shape[1], table.mean(axis=1)
        values, columns = np.linalg.eigh(np.corrcoef(table) if standardize else np.cov(table))
        self.eigenvalues = values[::-1]
        self.eigenvectors = np.array([v * np.sign(v[abs(v).argmax()]) for v in columns.T[::-1]])
        self.divisor = table.std(axis=1, ddof=1) if standardize else np.ones(len(table))
        centred = (pixels.T - self.mean) / self.divisor
        self.scores = (centred @ self.eigenvectors.T).T

    def rebuilt(self, k):
        return (self.scores[:k].T @ self.eigenvectors[:k] * self.divisor + self.mean).T

    def check(self, report, rtol=1e-9):
        assert report["n_pixels"] == self.count
        assert_allclose(report["mean"], self.mean, rtol=rtol)
        assert_allclose(report["eigenvalues"], self.eigenvalues, rtol=rtol)
        assert_allclose(report["eigenvectors"], self.eigenvectors, atol=100 * rtol)


def cli(*arguments):
    return CliRunner().invoke(APP, [str(word) for word in arguments], catch_exceptions=False)


def report(*arguments, command="run"):
    result = cli(command, *arguments, "--json", "--overwrite")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def refusal(*arguments, status=1, command="run"):
    """The one line with which the command fails, having left nothing behind."""
    before = contents(".")
    result = cli(command, *arguments)
    assert (result.exit_code, result.stdout) == (status, "")
    assert contents(".") == before
    (line,) = result.stderr.splitlines()
    return line


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}
