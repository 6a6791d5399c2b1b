"""Bad input gets one line that names the file and the cause, and leaves nothing behind."""

import os
from pathlib import Path

import numpy as np
import pytest
from support import TILES, Expected, cli, correlated, opened, refusal, report, write, write_bands


def test_missing_file(scene):
    assert "nope.tif does not exist" in refusal("scene.tif", "nope.tif")


def test_name_that_rasterio_cannot_parse():
    assert "zip://a[1].zip!a.tif cannot be read" in refusal("zip://a[1].zip!a.tif")


def test_not_a_raster():
    Path("notes.tif").write_text("just some words")
    assert "notes.tif is not a raster" in refusal("notes.tif")


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("cut.tif", {}),
        ("cut.tif", {"interleave": "band"}),
        ("cut.tif", TILES),
        ("cut.tif", TILES | {"compress": None}),
        ("cut.img", {"driver": "ENVI"}),
        ("cut.jpg", {"driver": "JPEG"}),
        ("cut.png", {"driver": "PNG"}),
        ("cut.jp2", {"driver": "JP2OpenJPEG"}),
    ],
)
@pytest.mark.parametrize("share", [0, 0.01, 0.5, 0.8])
def test_truncated_file(name, layout, share):
    write(name, (correlated(3, 96, 96) // 40).astype("uint8"), **layout)
    os.truncate(name, int(os.path.getsize(name) * share))
    assert name in refusal(name)


def test_file_cut_within_its_trailing_tags(scene):
    with opened("scene.tif", "r+") as dataset:  # moves the tags to the end
        dataset.nodata = 12345
        dataset.descriptions = "abcd"
    os.truncate("scene.tif", os.path.getsize("scene.tif") - 20)
    assert "scene.tif cannot be read" in refusal("scene.tif")


def test_complex_data():
    write("radar.tif", np.ones((2, 4, 4), "complex64"))
    assert "radar.tif holds complex numbers" in refusal("radar.tif")


def test_single_band(sample):
    line = refusal(sample[0])
    assert "two or more bands" in line
    assert "b1.tif" in line


def test_too_many_components(scene):
    assert "-k 5 is more than the 4 bands" in refusal("scene.tif", "-k", 5)


def test_too_many_bands():
    write("deep.tif", np.ones((2049, 1, 1), "uint8"))
    assert "deep.tif has 2,049 bands, past the limit of 2,048" in refusal("deep.tif")


def test_no_valid_pixel():
    write("empty.tif", np.zeros((3, 4, 4), "uint8"), nodata=0)
    line = refusal("empty.tif")
    assert "no valid pixel" in line
    assert "empty.tif" in line


def test_the_band_that_shares_no_pixel_is_blamed(scene):
    scene[:, :20] = 0
    scene[2, :20], scene[2, 20:] = 9, 0
    assert "b3.tif has no data where the others have" in refusal(*write_bands(scene, nodata=0))


@pytest.mark.parametrize(
    "option",
    [
        ("-k", "1.0"),
        ("--scaling", "big"),
        ("--compress", "lzw"),
        ("--nodata", "black"),
        ("--threads", "0"),
        ("--memory", "lots"),
        ("--memory", "512"),
    ],
)
def test_wrong_usage(scene, option):
    assert " ".join(option) in refusal("scene.tif", *option, status=2)


def test_unknown_option(scene):
    assert cli("run", "scene.tif", "--fast").exit_code == 2


def test_two_pixels_are_enough():
    pixels = np.array([[[1.0, 4.0]], [[2.0, 6.0]]])
    assert report(write("two.tif", pixels))["eigenvalues"] == pytest.approx(
        Expected(pixels).eigenvalues, abs=1e-12
    )
