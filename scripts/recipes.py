"""The inputs and the pictures of docs/recipes.md.

With a folder's name, it makes that folder and writes the recipes' inputs there. With none, it runs
the page as it is typed, and redraws docs/pictures. The sample has one date, so the other dates are
simulated from it, with planted answers.
"""

from __future__ import annotations

import argparse
import contextlib
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import geopandas
import numpy as np
import rasterio
from PIL import Image, ImageDraw, ImageFilter, ImageFont
from scipy.ndimage import gaussian_filter

ROOT = Path(__file__).parent.parent
BURN = np.s_[60:90, 30:130]  # of forest, between the two dates
MONTHS = np.arange("2019-01", "2022-01", dtype="datetime64[M]")
MINERAL = np.s_[200:202, 120:122]
PANEL = 260


def make_inputs() -> None:
    """Into the working folder."""
    shutil.copytree(ROOT / "data", "data")
    bands = []
    for path in sorted(Path("data").glob("b*.tif")):
        with rasterio.open(path) as band:
            bands.append(band.read(1))
            profile = {"driver": "GTiff", "crs": band.crs, "transform": band.transform}
    scene, rng = np.array(bands, "float32"), np.random.default_rng(0)

    def save(name: str, pixels: np.ndarray, **changes: object) -> None:
        Path(name).parent.mkdir(exist_ok=True)
        size = dict(zip(("count", "height", "width"), pixels.shape, strict=True))
        with rasterio.open(name, "w", dtype="float32", **size, **profile | changes) as file:
            file.write(pixels)

    later = scene * 1.1 + 4 + rng.normal(0, 1.5, scene.shape)
    later[:, *BURN] *= np.array([1, 0.95, 1.1, 0.5, 1.1, 1.6])[:, None, None]
    save("before.tif", scene)
    save("after.tif", later)

    wavelengths = np.arange(400, 2500, 20)
    centres = [485, 560, 660, 835, 1650, 2220]
    spectra = np.array([np.interp(wavelengths, centres, row) for row in np.eye(len(centres))])
    cube = np.tensordot(spectra.T, scene, 1) + rng.normal(0, 1, (len(wavelengths), *scene[0].shape))
    cube[abs(wavelengths - 2200) <= 40, *MINERAL] -= 25
    save("cube.img", cube, driver="ENVI")
    with Path("cube.hdr").open("a") as header:
        header.write(
            f"wavelength units = nm\nwavelength = {{{', '.join(map(str, wavelengths))}}}\n"
        )

    usual = (scene[3] - scene[2]) / (scene[3] + scene[2])
    cover = np.select([scene[4] < 20, usual > 0.1], [1, 2], 3)  # water, vegetation, the rest
    save("true_cover.tif", cover[None])
    rows, columns = rng.integers(0, cover.shape, (300, 2)).T
    points = geopandas.points_from_xy(*profile["transform"] @ (columns + 0.5, rows + 0.5))
    field = geopandas.GeoDataFrame({"cover": cover[rows, columns]}, geometry=points)
    field.set_crs(profile["crs"]).to_crs(4326).to_file("points.geojson")

    is_open = (scene[4] - scene[4].mean()) / scene[4].std()  # open ground browns in the dry season
    for number, month in enumerate(MONTHS):
        season = 0.05 * np.sin(2 * np.pi * number / 12) * is_open
        ndvi = usual + season + rng.normal(0, 0.02, usual.shape)
        ndvi[BURN] -= 0.4 * (number >= 24)
        save(f"ndvi/{month}.tif", ndvi[None])
        cloud = gaussian_filter(rng.normal(size=usual.shape), 9)
        save(f"cloudy/{month}.tif", np.where(cloud < np.quantile(cloud, 0.7), ndvi, np.nan)[None])


def run_page(name: str = "recipes.md") -> None:
    page, names = (ROOT / "docs" / name).read_text("utf-8"), {}
    for language, code in re.findall(r"```(sh|python)\n(.*?)```", page, re.DOTALL):
        if language == "python":
            exec(code, names)
        for line in code.splitlines() if language == "sh" else ():
            words = shlex.split(line, comments=True)
            subprocess.run([sys.executable, "-m", *words], check=True, capture_output=True)


def shown(path: str, *bands: int, tail: float = 1) -> Image.Image:
    if path.endswith(".png"):
        return Image.open(path).convert("RGB")
    with rasterio.open(path) as file:
        pixels = file.read(bands or None).astype(float)
    low, high = np.nanpercentile(pixels, [tail, 100 - tail], axis=(1, 2), keepdims=True)
    levels = np.nan_to_num((pixels - low) / (high - low)).clip(0, 1) * 255
    return Image.fromarray(levels.astype("uint8").transpose(1, 2, 0).squeeze()).convert("RGB")


def draw(name: str, panels: dict[str, Image.Image]) -> None:
    sheet = Image.new("RGB", ((PANEL + 8) * len(panels) - 8, PANEL + 24), "white")
    for number, (title, image) in enumerate(panels.items()):
        left = (PANEL + 8) * number
        sheet.paste(image.resize((PANEL, PANEL), Image.Resampling.LANCZOS), (left, 0))
        ImageDraw.Draw(sheet).text((left, PANEL + 4), title, "black", ImageFont.load_default(14))
    sheet.save(ROOT / "docs/pictures" / f"{name}.jpg", quality=85)


def draw_pictures() -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        make_inputs()
        run_page()
        natural, scores = shown("before.tif", 3, 2, 1), "mosaic/pcs.vrt"
        pictures = {
            "sample": {
                "Bands 3, 2 and 1": natural,
                "PC1": shown(scores, 1),
                "PC2": shown(scores, 2),
                "PC1, PC2 and PC3": shown("mosaic/composite.png"),
            },
            "crosta": {
                "Hydroxyl": shown("crosta.tif", 1),
                "Iron oxide": shown("crosta.tif", 3),
                "H, H + F, F": shown("crosta.tif"),
                "Stretch of 7, 4 and 1": shown("stretched/stretch.tif"),
            },
            "change": {
                "Before": shown("before.tif", 6, 4, 2),
                "After": shown("after.tif", 6, 4, 2),
                "magnitude.tif": shown("change/magnitude.tif"),
                "change.tif": shown("change/change.tif"),
            },
            "hyperspectral": {
                **{f"MNF {n}": shown("mnf/pcs.tif", n) for n in (1, 2, 3)},
                "score.tif": shown("odd/score.tif", tail=0).filter(ImageFilter.MaxFilter(3)),
            },
            "eof": {
                "mean.tif": shown("eof/mean.tif"),
                **{f"EOF {n}": shown("eof/pcs.tif", n) for n in (1, 2)},
            },
            "series": {f"PC{n}": shown("seasons/pcs.tif", n) for n in (1, 2, 3, 4)},
            "cloudy": {
                "June 2021": shown("cloudy/2021-06.tif"),
                "Filled": shown("filled/reconstructed.tif", 30),
                "Without the clouds": shown("ndvi/2021-06.tif"),
                "observed.tif": shown("filled/observed.tif"),
            },
            "mosaic": {"One model": shown(scores), "Five clusters": shown("clusters.tif")},
        }
        for name, panels in pictures.items():
            draw(name, panels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, help="a new folder for the inputs")
    folder = parser.parse_args().folder
    if folder is None:
        draw_pictures()
    elif folder.exists():
        parser.error(f"{folder} exists. Name a new folder.")
    else:
        folder.mkdir(parents=True)
        with contextlib.chdir(folder):
            make_inputs()


if __name__ == "__main__":
    main()
