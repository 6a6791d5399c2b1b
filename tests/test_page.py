"""report.html in a real browser, and composite.png."""

import json
import shlex
import shutil
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from playwright.sync_api import sync_playwright
from support import (
    TILES,
    TRANSFORM,
    Expected,
    cli,
    correlated,
    read,
    report,
    smooth,
    with_nan,
    write,
)

import rasterpca

HOSTILE = ["<script>alert(1)</script>", "=1+1", "[red]", r"$\frac$", '"><img src=x>', "{{ 7*7 }}"]
DRAWN = """async () => {
  return Promise.all([...document.querySelectorAll("img, image")].map(async shown => {
    const image = new Image();
    image.src = shown.src || shown.href.baseVal;
    await image.decode();
    return image.naturalWidth;
  }));
}"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if not program:
        pytest.skip("needs Chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def opened_page(browser):
    """Opens the report, having checked all that must hold of any."""
    page, problems = browser.new_page(viewport={"width": 1100, "height": 800}), []
    for event in ("console", "pageerror", "dialog"):
        page.on(event, lambda what: problems.append(what))
    page.on("request", lambda request: problems.append(request.url))

    def open_it(least_images, name="report.html"):
        path = Path("pca_out", name).absolute()
        page.goto(path.as_uri())
        widths = page.evaluate(DRAWN)
        assert len(widths) >= least_images
        assert min(widths) > 0
        assert problems == [path.as_uri()]
        assert page.evaluate("document.documentElement.scrollWidth") <= 1100
        assert not {"nan", "inf", "None"} & set(page.inner_text("body").split())
        assert path.stat().st_size < 5e6
        return page

    yield open_it
    page.close()


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("run", []),
        ("run", ["-k", 1, "--standardize", "--flip", 1, "--reconstruct"]),
        ("fit", ["--method", "mnf"]),
        ("denoise", []),
        ("denoise", ["-k", 2]),
    ],
)
def test_the_sample(opened_page, sample, command, options):
    found = report(*sample, *options, command=command)
    page = opened_page(2 + 6 + found["n_components"] + 9 * (command == "denoise"))
    text = page.inner_text("body")
    assert f"{found['explained_variance_ratio'][0] * 100:.1f} %" in text
    assert f"rasterpca {rasterpca.__version__}" in text
    assert page.inner_text("pre") == found["command_line"]
    cells = page.locator("table.heat").first.locator("tbody td").all_inner_texts()
    assert_allclose(np.float64(cells).reshape(6, 6), found["eigenvectors"], atol=0.005, rtol=0.05)


@pytest.mark.parametrize("command", ["run", "denoise"])
def test_224_bands_of_pure_noise_stay_small(opened_page, command):
    pixels = np.random.default_rng(0).integers(1, 999, (224, 500, 500), "uint16")
    tags = [{"wavelength": 400 + 9 * n + 200 * (n > 100)} for n in range(224)]
    report(write("s.tif", pixels, band_tags=tags, interleave="pixel"), command=command)
    page = opened_page(14)
    assert "Wavelength, nm" in page.inner_text("body")
    assert page.locator(".series.c3:not(.arm) path").get_attribute("d").count("M") == 2


@pytest.mark.parametrize(
    "pixels",
    [
        np.array([[[1, 2]], [[3, 5]]], "uint8"),
        np.full((3, 9, 9), 7, "int16"),
        np.stack([np.arange(3000.0)[None]] * 20),
        smooth(3, 2000, 3) * 1e-30,
        smooth(3, 30, 30) * 1e25,
    ],
)
@pytest.mark.parametrize("command", ["run", "denoise"])
def test_degenerate_scenes(opened_page, pixels, command):
    report(write("s.tif", pixels, nodata=0), *["-k", 1] * (command == "denoise"), command=command)
    opened_page(4)


@pytest.mark.parametrize("repeats", [1, 4])
@pytest.mark.parametrize("length", [12, 99])  # long names are only listed, and short ones drawn too
def test_names_stay_text(opened_page, repeats, length):
    names = [name[:length] + "x" * number for number in range(repeats) for name in HOSTILE]
    path = write("<b>.tif", smooth(len(names), 40, 40), attributes={"descriptions": names})
    report(path, "--resolution", 60, command="denoise")
    page = opened_page(12)
    assert page.locator("script, pre b").count() == 0
    shown = page.locator("details th").all_text_contents()
    assert all(any(cell.startswith(name) for cell in shown) for name in names)


def test_the_two_band_axes_are_the_eigenvectors(opened_page):
    pixels = correlated(2, 60, 60)
    report(write("s.tif", pixels))
    paths = opened_page(6).locator(".arm path:not(.halo)").all()
    ends = [np.float64(one.get_attribute("d")[1:].replace("L", " ").split()) for one in paths]
    arms = np.array([(x2 - x1, y1 - y2) for x1, y1, x2, y2 in ends])
    lengths, expected = np.hypot(*arms.T), Expected(pixels)
    assert_allclose(arms / lengths[:, None], expected.eigenvectors, atol=0.02)
    assert_allclose(lengths[0] / lengths[1], np.sqrt(np.divide(*expected.eigenvalues)), rtol=0.02)


def composite():
    return np.moveaxis(np.array(Image.open("pca_out/composite.png")), -1, 0)


def stretched(scores):
    low, high = np.nanpercentile(scores, [2, 98], axis=(1, 2), keepdims=True)
    return ((scores - low) / (high - low)).clip(0, 1) * 255


@pytest.mark.parametrize("bands", [4, 30])
@pytest.mark.parametrize("command", ["run", "fit"])
def test_composite_is_the_first_three_components(small_chunks, bands, command):
    pixels = with_nan(correlated(bands, 70, 90), np.tri(70, 90, -30))
    report(write("s.tif", pixels, **TILES), "-k", 1, command=command)
    valid = np.isfinite(pixels[0])
    assert_array_equal(composite()[3], valid * 255)
    expected = stretched(Expected(pixels).scores[:3])
    assert_allclose(composite()[:3, valid], expected[:, valid], atol=0.6)


def test_a_large_scene_is_drawn_smaller_and_tiles_as_their_mosaic():
    pixels = smooth(3, 300, 2048).astype("float32")
    report(write("s.tif", pixels))
    whole = composite()
    assert_allclose(whole[:3], stretched(Expected(pixels).scores[:, 1::2, 1::2]), atol=4)
    east = write("east.tif", pixels[..., 1000:], transform=TRANSFORM @ Affine.translation(1000, 0))
    report("--scene", east, "--scene", write("west.tif", pixels[..., :1000]))
    assert_allclose(composite(), whole, atol=1)
    report(
        "--scene",
        "s.tif",
        "--scene",
        write("same.tif", pixels),
        "--model",
        shutil.copy("pca_out/model.json", "."),
    )
    assert composite()[3].mean() > 0.9 * 255


def test_no_plots_skips_both_and_removes_the_old(scene):
    report("scene.tif")
    assert report("scene.tif", "--no-plots")["files"] == [
        "pcs.tif",
        "model.json",
        "report.json",
        "eigenvectors.csv",
    ]
    assert not [*Path("pca_out").glob("*.html"), *Path("pca_out").glob("*.png*")]


def test_the_command_line_repeats_a_library_call(scene):
    write("scene.tif", scene.astype("int16"))
    write("-my mask.tif", np.tri(70, 90, dtype="uint8"))
    options = {"bands": [4, 2, 1], "nodata": -1, "flip": [2], "fit_mask": Path("-my mask.tif")}
    bounds = (500_010, 4_998_510, 501_510, 5_000_010)
    first = rasterpca.run(
        iter(["scene.tif"]), "first", n_components=0.999, bounds=bounds, **options
    )
    _, *words = shlex.split(first.report["command_line"])
    assert cli(*words).exit_code == 0
    assert json.loads(Path("pca_out/report.json").read_text())["model_id"] == first.pca.model.id


def test_long_names_are_shortened_and_a_strip_keeps_its_shape(opened_page):
    names = [f"Resize (Sensor Meta (Band {n}):L71119038_03820000317_MTL.txt)" for n in "1234"]
    report(write("s.tif", smooth(4, 900, 90), attributes={"descriptions": names}))
    page = opened_page(9)
    assert page.locator("table.heat thead").first.inner_text().split() == list("1234")
    for image in page.locator("img").all():
        box = image.bounding_box()
        assert_allclose(box["height"] / box["width"], 10, rtol=0.02)


def test_a_large_offset_does_not_flatten_the_picture():
    pixels = smooth(3, 50, 50)
    report(write("s.tif", pixels * 1e-6 + 1e7))
    assert_allclose(composite()[:3], stretched(Expected(pixels).scores), atol=1)


def test_gaps(opened_page):
    pixels = smooth(3, 60, 60)
    pixels[0, :20] = pixels[2, :, :20] = np.nan
    report(write("s.tif", pixels), "--fill-gaps")
    assert "Fill error" in opened_page(8).inner_text("body")
    assert composite()[3].all()


def test_a_stretch_has_a_page(opened_page):
    report(write("<i>.tif", smooth(4, 76, 76)), command="stretch")
    page = opened_page(2, "stretch.html")
    assert page.inner_text(".scene") == "<i>.tif"
    cover = b64decode(page.locator("img").first.get_attribute("src").partition(",")[2])
    shown = np.array(Image.open(BytesIO(cover)).convert("RGB"), int)[5::10, 5::10]
    assert abs(np.moveaxis(shown, -1, 0) - read("pca_out/stretch.tif")[:3]).mean() < 3


@pytest.mark.parametrize(
    ("names", "heading"),
    [
        (
            ["T33UUP_20200301T1000_B02", "T33UUP_20200301T1000_B03"],
            "T33UUP_20200301T1000, 2020-03-01",
        ),
        (
            ["x/a2020060", "x/b2020061"],
            "a2020060.tif, b2020061.tif in x, 2020-02-29 and 2020-03-01",
        ),
        (["lsat7_2000_10", "lsat7_2000_20"], "lsat7_2000"),
    ],
)
def test_the_scene_and_its_date_head_the_page(opened_page, names, heading):
    report(*(write(f"{name}.tif", band) for name, band in zip(names, smooth(2, 9, 9), strict=True)))
    assert opened_page(4).inner_text("header .scene") == heading


@pytest.mark.parametrize(
    ("place", "metres"),
    [
        ({}, 30),
        ({"crs": "EPSG:4326", "transform": Affine(0.001, 0, 9, 0, -0.001, 60.075)}, 55.8),
        ({"crs": "EPSG:3857", "transform": Affine(100, 0, 0, 0, -100, 8_407_238)}, 50.1),
    ],
)
def test_scale_bars_and_colour_bars_are_true(opened_page, place, metres):
    pixels = smooth(3, 150, 100)
    report(write("s.tif", pixels, **place))
    page = opened_page(7)
    figures = page.locator("figure:has(.scale-bar)").all()
    assert len(figures) == 4
    for figure in figures:
        bar, image = (
            figure.locator(one).bounding_box()["width"] for one in (".scale-bar i", "img")
        )
        length, unit, *_ = figure.locator(".scale-bar").inner_text().split()
        assert unit == "km"
        assert_allclose(bar / image * 100 * metres, 1000 * float(length), rtol=0.02)
    reach = abs(np.percentile(Expected(pixels).scores, [2, 98], axis=(1, 2))).max(axis=0)
    labels = [text.replace(",", "") for text in page.locator(".colour-bar span").all_inner_texts()]
    assert_allclose(np.float64(labels), np.outer(reach, [-1, 0, 1]).ravel(), rtol=1e-3)
