"""The benchmark's scenes stored in other ways, and in other sizes. rasterpca is tuned to none."""

from __future__ import annotations

import tarfile
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
import rasterio.shutil
from affine import Affine
from rasterio.windows import Window
from serving import served
from variants import JPEG2000, copy, landsat_product
from workloads import WORKLOADS, Workload, deflate_tiles, made_once

LANDSAT, HYPER = WORKLOADS["landsat"], WORKLOADS["hyper"]


def landsat_as(name: str, root: Path, suffix: str = ".tif", **changes: Any) -> list[Path]:
    def make(folder: Path) -> None:
        for path in LANDSAT.files(root):
            copy(path, folder / f"{path.stem}{suffix}", **changes)

    return sorted(made_once(root / name, make).glob(f"*{suffix}"))


def reflectance(counts: np.ndarray) -> np.ndarray:
    return np.where(counts > 0, counts * 2.75e-5 - 0.2, np.nan).astype("float32")


def two_resolutions(root: Path) -> list[Path]:
    """Three of the seven bands have pixels of twice the size."""
    return LANDSAT.files(root)[:4] + landsat_as("landsat-coarse", root, step=2)[4:]


def in_tar(root: Path) -> list[Path]:
    def make(folder: Path) -> None:
        with tarfile.open(folder / "L2.tar", "w") as archive:
            for path in sorted(landsat_product(root)[0].iterdir()):
                archive.add(path, path.name)

    return [made_once(root / "landsat-tar", make) / "L2.tar"]


def mosaics(root: Path, parts: int = 3) -> list[Path]:
    """A VRT for each band, over tiles whose blocks do not line up."""

    def make(folder: Path) -> None:
        for path in LANDSAT.files(root):
            with rasterio.open(path) as band:
                rows, columns = (-(-size // parts) for size in band.shape)
                corners = product(range(0, band.height, rows), range(0, band.width, columns))
                sources = [
                    tile_of(band, Window(left, top, columns, rows), folder) for top, left in corners
                ]
                (folder / f"{path.stem}.vrt").write_text(
                    f'<VRTDataset rasterXSize="{band.width}" rasterYSize="{band.height}">'
                    f"<SRS>{band.crs}</SRS>"
                    f"<GeoTransform>{str(band.transform.to_gdal())[1:-1]}</GeoTransform>"
                    '<VRTRasterBand dataType="UInt16" band="1"><NoDataValue>0</NoDataValue>'
                    f"{''.join(sources)}</VRTRasterBand></VRTDataset>"
                )

    return sorted(made_once(root / "landsat-vrt", make).glob("*.vrt"))


def tile_of(band: Any, window: Window, folder: Path) -> str:
    """Write a window of a band, and return its entry in a VRT as gdalbuildvrt words it."""
    pixels, top, left = band.read(1, window=window), window.row_off, window.col_off
    name, (height, width) = f"{Path(band.name).stem}_{top}_{left}.tif", pixels.shape
    place = {"height": height, "width": width}
    place["transform"] = band.transform @ Affine.translation(left, top)
    with rasterio.open(folder / name, "w", **band.profile | deflate_tiles(256) | place) as tile:
        tile.write(pixels, 1)
    size = f'xSize="{width}" ySize="{height}"'
    return (
        f'<ComplexSource><SourceFilename relativeToVRT="1">{name}</SourceFilename>'
        f'<SourceBand>1</SourceBand><SrcRect xOff="0" yOff="0" {size}/>'
        f'<DstRect xOff="{left}" yOff="{top}" {size}/><NODATA>0</NODATA></ComplexSource>'
    )


def envi(interleave: str, root: Path) -> list[Path]:
    def make(folder: Path) -> None:
        (source,) = HYPER.files(root)
        rasterio.shutil.copy(source, folder / "cube.dat", driver="ENVI", interleave=interleave)

    return [made_once(root / f"hyper-{interleave}", make) / "cube.dat"]


def over_http(root: Path) -> list[str]:
    files = LANDSAT.files(root)
    return [f"{served(root)}/{path.relative_to(root).as_posix()}" for path in files]


def like_landsat(name: str, **changes: Any) -> Callable[[Path], list[Path]]:
    return replace(LANDSAT, name=name, **changes).files


CHANGES: dict[str, dict[str, Any]] = {
    "landsat-untagged": {"nodata": None},
    "landsat-strips": {"tiled": False, "blockysize": 1},
    "landsat-lzw": {"compress": "lzw"},
    "landsat-float32": {"change": reflectance, "nodata": np.nan, "predictor": 3},
    "landsat-jpeg2000": {"suffix": ".jp2", "blockxsize": 1024, "blockysize": 1024, **JPEG2000},
}
ONE_FILE = {"one_file": True, "layout": deflate_tiles(256) | {"interleave": "pixel"}}
FORMS: dict[str, Callable[[Path], Any]] = {
    **{name: partial(landsat_as, name, **changes) for name, changes in CHANGES.items()},
    "landsat-pixel": like_landsat("landsat-pixel", **ONE_FILE),
    "landsat-mixed": two_resolutions,
    "landsat-tar": in_tar,
    "landsat-vrt": mosaics,
    "landsat-url": over_http,
    "hyper-bil": partial(envi, "bil"),
    "hyper-bip": partial(envi, "bip"),
    "60-files": Workload("60-files", 60, 2500, 2500, 20, deflate_tiles(256)).files,
    "2048-bands": replace(HYPER, name="2048-bands", bands=2048, height=400, width=400).files,
    "wide": like_landsat("wide", height=300, width=200_000, swath=False),
    "wide-strips": like_landsat(
        "wide-strips", height=300, width=200_000, swath=False, layout={"compress": "deflate"}
    ),
    "landsat-x10": like_landsat("landsat-x10", height=24_669, width=24_290),
}
