"""The .qml beside each raster, and the place of composite.png. test_qgis.py draws them."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose
from rasterio.control import GroundControlPoint
from support import TILES, TRANSFORM, Expected, correlated, opened, report, smooth, write

from rasterpca.io import tiling


def limits(name="pcs"):
    style = ElementTree.parse(f"pca_out/{name}.qml")
    if stops := style.findall(".//item"):
        return [float(stop.get("value")) for stop in stops]
    ends = [[float(one.text) for one in style.iter(tag)] for tag in ("minValue", "maxValue")]
    return np.array(ends)


def test_limits_are_percentiles_whatever_the_chunks(monkeypatch):
    pixels = correlated(3, 500, 600).astype("uint16")
    report(write("s.tif", pixels, **TILES))
    whole = limits()
    exact = np.percentile(Expected(pixels).scores, [2, 98], axis=(1, 2))
    assert_allclose(whole, exact, rtol=0.03)
    monkeypatch.setattr(tiling, "CHUNK_BYTES", 200_000)
    report("s.tif")
    assert_allclose(limits(), whole, rtol=1e-6)


def test_scenes_and_their_mosaic_share_limits(scene):
    east = write("east.tif", scene[..., 40:], transform=TRANSFORM @ Affine.translation(40, 0))
    report("--scene", write("west.tif", scene[..., :40]), "--scene", east, "--split")
    exact = np.percentile(Expected(scene).scores, [2, 98], axis=(1, 2))
    assert_allclose(limits(), exact[:, :3], rtol=1e-5)
    for name in ("west/pc4", "east/pc4"):
        assert_allclose(limits(name), np.linspace(-1, 1, 5) * abs(exact[:, 3]).max(), rtol=1e-5)


def test_undeclared_fill_does_not_set_the_limits(scene):
    report("scene.tif", "-o", "model", command="fit")
    framed = np.pad(scene, ((0, 0), (9, 9), (9, 9)), constant_values=60_000)
    report(write("framed.tif", framed), "--model", "model/model.json")
    exact = np.percentile(Expected(scene).scores[:3], [2, 98], axis=(1, 2))
    assert_allclose(limits(), exact, rtol=1e-5)


def test_a_mask_that_the_sample_misses():
    pixels, mask = correlated(3, 300, 300), np.zeros((300, 300), "uint8")
    mask[1::2] = 1
    report(write("s.tif", pixels), "--mask", write("m.tif", mask))
    exact = np.percentile(Expected(pixels[:, 1::2]).scores, [2, 98], axis=(1, 2))
    assert_allclose(limits(), exact, rtol=0.05)


def test_rebuilt_bands_are_in_natural_colour_past_an_empty_band():
    pixels = correlated(5, 30, 30)
    pixels[0] = np.nan
    tags = [{"wavelength": nm} for nm in (440, 480, 560, 660, 860)]
    report(write("s.tif", pixels, band_tags=tags), "--reconstruct")
    renderer = ElementTree.parse("pca_out/reconstructed.qml").find(".//rasterrenderer")
    assert [renderer.get(f"{colour}Band") for colour in ("red", "green", "blue")] == ["4", "3", "2"]
    exact = np.percentile(pixels[[3, 2, 1]], [2, 98], axis=(1, 2))
    assert_allclose(limits("reconstructed"), exact)


@pytest.mark.parametrize(("command", "name"), [("run", "pcs"), ("stretch", "stretch")])
def test_our_style_goes_with_its_raster_and_an_edited_one_stays(scene, command, name):
    style = Path(f"pca_out/{name}.qml")
    report("scene.tif", command=command)
    edited = style.read_text().replace('opacity="1"', 'opacity="0.5"')
    report("scene.tif", "--no-plots", command=command)
    assert not [*Path("pca_out").glob("*.qml"), *Path("pca_out").glob("*.html")]
    style.write_text(edited)
    assert f"Kept your own {name}.qml" in report("scene.tif", command=command)["notes"][0]
    report("scene.tif", "--no-plots", command=command)
    assert style.read_text() == edited


@pytest.mark.parametrize("transform", [TRANSFORM, TRANSFORM @ Affine.rotation(20)])
def test_a_shrunken_composite_covers_its_raster(transform):
    report(write("s.tif", smooth(3, 101, 1500).astype("float32"), transform=transform))
    with opened("pca_out/composite.png") as picture, opened("s.tif") as raster:
        assert (picture.crs, picture.width) == (raster.crs, 1024)
        for x, y in [(0, 0), (1, 0), (1, 1)]:
            corner = picture.transform @ (x * picture.width, y * picture.height)
            assert_allclose(corner, transform @ (x * 1500, y * 101), atol=1e-6, rtol=0)


def test_the_composite_of_a_mosaic_of_control_points_and_of_no_place(scene):
    east = write("east.tif", scene[..., 40:], transform=TRANSFORM @ Affine.translation(40, 0))
    report("--scene", east, "--scene", write("west.tif", scene[..., :40]))
    with opened("pca_out/composite.png") as picture:
        assert (picture.transform, picture.shape) == (TRANSFORM, (70, 90))
    corners = [(0, 0, 5, 50), (0, 90, 6, 50), (70, 0, 5, 49)]
    points = [GroundControlPoint(*corner) for corner in corners]
    report(write("s.tif", scene, transform=None, crs="EPSG:4326", gcps=points))
    with opened("pca_out/composite.png") as picture:
        found, crs = picture.gcps
        assert ([(one.row, one.col, one.x, one.y) for one in found], crs) == (corners, "EPSG:4326")
    report(write("s.tif", scene, transform=None, crs=None))
    assert not Path("pca_out/composite.png.aux.xml").exists()
