"""The benchmark's scenes as products, with gaps, and as a mask of objects."""

from __future__ import annotations

import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from affine import Affine
from rasterio.windows import Window
from workloads import WORKLOADS, Workload, deflate_tiles, ground_patterns, made_once

JPEG2000 = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}


def copy(source: Path, target: Path, change: Any = None, step: int = 1, **changes: Any) -> None:
    """Store every `step`th pixel of a band another way, after `change` if there is one."""
    with rasterio.open(source) as band:
        pixels = band.read(1)[::step, ::step]
        pixels = change(pixels) if change else pixels
        profile = band.profile | {"predictor": 2, "num_threads": "all_cpus", "dtype": pixels.dtype}
        profile |= {"height": len(pixels), "width": pixels.shape[1], **changes}
        profile["transform"] = band.transform @ Affine.scale(step)
    with rasterio.open(target, "w", **profile) as output:
        output.write(pixels, 1)


def clouds(shape: tuple[int, ...]) -> np.ndarray:
    """Ragged blobs over a sixth of the scene."""
    blobs = ground_patterns(np.random.default_rng(1))[0] > 1
    return np.pad(blobs, [(0, size - len(blobs)) for size in shape], "wrap")


def landsat_product(root: Path) -> list[Path]:
    def quality(counts: np.ndarray) -> np.ndarray:
        return np.select([counts == 0, clouds(counts.shape)], [1, 22280], 21824).astype("uint16")

    def make(folder: Path) -> None:
        files = WORKLOADS["landsat"].files(root)
        copy(files[0], folder / "L2_QA_PIXEL.TIF", quality, nodata=None)
        lines = ["PROCESSING_LEVEL = L2SP", "SPACECRAFT_ID = LANDSAT_8", "SENSOR_ID = OLI_TIRS"]
        lines += ["FILE_NAME_QUALITY_L1_PIXEL = L2_QA_PIXEL.TIF"]
        for number, path in enumerate(files, 1):
            shutil.copy(path, folder / f"L2_SR_B{number}.TIF")
            lines += [f"FILE_NAME_BAND_{number} = L2_SR_B{number}.TIF"]
            lines += [f"REFLECTANCE_MULT_BAND_{number} = 2.75e-05"]
            lines += [f"REFLECTANCE_ADD_BAND_{number} = -0.2"]
        lines = ["GROUP = PRODUCT_CONTENTS", *lines, "END_GROUP = PRODUCT_CONTENTS"]
        (folder / "L2_MTL.txt").write_text("\n".join(lines))

    return [made_once(root / "landsat-product", make)]


def landsat_gaps(root: Path) -> list[Path]:
    """Landsat 7's scan-line gaps: wedges that widen towards the edges, in each band's own place."""

    def striped(number: int, counts: np.ndarray) -> np.ndarray:
        rows, columns = np.ogrid[: counts.shape[0], : counts.shape[1]]
        widths = 14 * abs(2 * columns / counts.shape[1] - 1) / 0.85
        return counts * ((rows - columns // 4 + 2 * number) % 33 >= widths)

    def make(folder: Path) -> None:
        for number, path in enumerate(WORKLOADS["landsat"].files(root)):
            copy(path, folder / path.name, partial(striped, number))

    return sorted(made_once(root / "landsat-gaps", make).glob("*.tif"))


def landsat_faults(root: Path) -> list[Path]:
    """Column stripes in every other band, and spikes in 0.5 % of the values."""

    def spoilt(number: int, counts: np.ndarray) -> np.ndarray:
        rng = np.random.default_rng(number)
        faulty = counts + rng.integers(0, 1 + 500 * (number % 2), counts.shape[1], "uint16")
        faulty.flat[rng.integers(counts.size, size=counts.size // 200)] = 22_000
        return faulty * (counts > 0)

    def make(folder: Path) -> None:
        for number, path in enumerate(WORKLOADS["landsat"].files(root)):
            copy(path, folder / path.name, partial(spoilt, number))

    return sorted(made_once(root / "landsat-faults", make).glob("*.tif"))


def landsat_pair(root: Path) -> list[Path]:
    """Two globs. The later date has another gain and noise, lies 0.4 pixels to the side, and has
    changed in ragged patches over a fifteenth of the ground.
    """

    def later(number: int, counts: np.ndarray) -> np.ndarray:
        rng, beside = np.random.default_rng(number), np.roll(counts, 1, axis=1)
        patches = ground_patterns(np.random.default_rng(3))[0] > 1.5
        values = np.float32(0.55) * counts + np.float32(0.37) * beside
        values += 60 * rng.standard_normal(counts.shape, "float32")
        patches = np.pad(patches, [(0, size - len(patches)) for size in counts.shape], "wrap")
        values[patches] += rng.choice([-900, 900])
        return values.astype("uint16") * ((counts > 0) & (beside > 0))

    def make(folder: Path) -> None:
        for number, path in enumerate(WORKLOADS["landsat"].files(root)):
            copy(path, folder / path.name, partial(later, number))

    return [root / "landsat/b*.tif", made_once(root / "landsat-later", make) / "b*.tif"]


def cloudy_series(root: Path, count: int = 365, side: int = 700) -> list[Path]:
    """Dates with 30 % of cloud, each in its own places, and one corner always clear."""
    name = f"series-{count}"

    def make(folder: Path) -> None:
        rng = np.random.default_rng(2)
        dates = Workload(name, count, side, side, count, deflate_tiles(256)).files(root)
        fields = (field for _ in dates for field in ground_patterns(rng, side))
        for number, (path, field) in enumerate(zip(dates, fields, strict=False)):
            is_clear = field < np.quantile(field, 0.7)
            is_clear[:20, :20] = True  # so that plain `run` has something to fit
            copy(path, folder / f"{number:03}.tif", is_clear.__rmul__)

    return sorted(made_once(root / f"{name}-clouds", make).glob("*.tif"))


def chips(root: Path, count: int = 1000, side: int = 256) -> list[object]:
    """A --scene for each of many small rasters, cut from the four bands of `sentinel`."""

    def make(folder: Path) -> None:
        with ExitStack() as stack:
            files = WORKLOADS["sentinel"].files(root)
            bands = [stack.enter_context(rasterio.open(path)) for path in files]
            profile = bands[0].profile | deflate_tiles(side) | {"height": side, "width": side}
            for number in range(count):
                top, left = (side * step for step in divmod(number, bands[0].width // side))
                profile["transform"] = bands[0].transform @ Affine.translation(left, top)
                pixels = [band.read(1, window=Window(left, top, side, side)) for band in bands]
                with rasterio.open(folder / f"{number}.tif", "w", **profile | {"count": 4}) as chip:
                    chip.write(np.stack(pixels))

    paths = sorted(made_once(root / "chips", make).glob("*.tif"))
    return [word for path in paths for word in ("--scene", path)]


def many_objects(root: Path) -> list[Path]:
    """A mask of 10,000 x 10,000 pixels with 100,000 ellipses."""

    def make(folder: Path) -> None:
        y, x = np.mgrid[-15:16, -15:16]
        turns = np.linspace(0, np.pi, 64)[:, None, None]
        along, across = x * np.cos(turns) + y * np.sin(turns), y * np.cos(turns) - x * np.sin(turns)
        shapes = (np.hypot(along / 14, across / 5) < 1).astype("uint8")
        chosen = shapes[np.random.default_rng(0).integers(64, size=(317, 317))]
        mask = np.pad(chosen.swapaxes(1, 2).reshape(9827, 9827), (86, 87))
        copy(WORKLOADS["landsat"].files(root)[0], folder / "mask.tif", lambda _: mask)

    return [made_once(root / "objects", make) / "mask.tif"]


def sentinel_product(name: str, suffix: str, changes: dict[str, Any], root: Path) -> list[Path]:
    """A whole Level-2A tile: four bands at 10 m, six at 20 m, and the scene classification."""

    def classes(counts: np.ndarray) -> np.ndarray:
        return np.where(clouds(counts.shape), 9, 4).astype("uint8")

    def make(folder: Path) -> None:
        files = WORKLOADS["sentinel"].files(root)
        images = folder / "GRANULE/L2A/IMG_DATA"
        images.mkdir(parents=True, exist_ok=True)
        for band, path in zip(("B02", "B03", "B04", "B08"), files, strict=True):
            copy(path, images / f"T_{band}_10m{suffix}", **changes)
        for number, band in enumerate(("B05", "B06", "B07", "B8A", "B11", "B12")):
            turn = np.flipud if number < 4 else np.fliplr  # so that no band is a copy of another
            copy(files[number % 4], images / f"T_{band}_20m{suffix}", turn, 2, **changes)
        copy(files[0], images / f"T_SCL_20m{suffix}", classes, 2, **changes)
        divisor = "<BOA_QUANTIFICATION_VALUE>10000</BOA_QUANTIFICATION_VALUE>"
        (folder / "MTD_MSIL2A.xml").write_text(f"<Product>{divisor}</Product>")

    return [made_once(root / name, make)]


PRODUCTS = {
    "landsat-product": landsat_product,
    "sentinel-product": partial(sentinel_product, "sentinel-product", ".tif", {}),
    "sentinel-jpeg2000": partial(sentinel_product, "sentinel-jpeg2000", ".jp2", JPEG2000),
}
