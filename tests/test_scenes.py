"""One model for several scenes."""

from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from support import TRANSFORM, Expected, opened, read, refusal, report, with_nan, write, write_bands

from rasterpca import PCA, ModelError, load_model, open_bands

EAST = TRANSFORM @ Affine.translation(40, 0)
NAMES = ["blue", "green", "red", "nir"]
HALVES = ["--scene", "west.tif", "--scene", "east.tif"]


@pytest.fixture
def halves(scene):
    """The east half has its bands in another order."""
    scene[:, :, 40:] += 300
    write("west.tif", scene[:, :, :40], attributes={"descriptions": NAMES})
    write("east.tif", scene[::-1, :, 40:], attributes={"descriptions": NAMES[::-1]}, transform=EAST)
    return scene


def files(folder="pca_out"):
    return {path.relative_to(folder).as_posix() for path in Path(folder).rglob("*")}


def test_two_halves_equal_the_whole(halves, small_chunks):
    Expected(halves).check(report(*HALVES, command="fit"))
    assert files() == {
        "model.json",
        "report.json",
        "eigenvectors.csv",
        "report.html",
        "composite.png",
        "composite.png.aux.xml",
    }


@pytest.mark.parametrize("saved", [False, True])
def test_mosaic_has_one_model_and_one_stretch(halves, saved, small_chunks):
    report(*HALVES, "-o", "model", command="fit")
    report(*HALVES, "-k", 3, *["--model", "model/model.json"] * saved)
    scores = Expected(halves).scores[:3]
    with opened("pca_out/pcs.vrt") as mosaic:
        assert (mosaic.transform, mosaic.descriptions[2]) == (TRANSFORM, "PC3")
        assert_allclose(mosaic.read(), scores, rtol=1e-6, atol=1e-9)
        stretch = mosaic.tags(1)
    assert_allclose(float(stretch["STATISTICS_MAXIMUM"]), scores[0].max(), rtol=1e-6)
    assert_allclose(float(stretch["STATISTICS_STDDEV"]), scores[0].std(), rtol=1e-6)
    for name in ("west", "east"):
        with opened(f"pca_out/{name}/pcs.tif") as dataset:
            assert dataset.tags(1) == stretch


def test_scenes_as_patterns_in_other_crss(scene):
    write_bands(scene[:, :30], "north/b{}.tif")
    write_bands(scene[:, 30:], "south/b{}.tif", crs="EPSG:32634")
    found = report("--scene", "north/b*.tif", "--scene", "south/b*.tif", "--reconstruct")
    Expected(scene).check(found)
    assert_array_equal(read("pca_out/south/reconstructed.tif"), scene[:, 30:])
    assert "pcs.vrt" not in files()
    assert "no pcs.vrt" in found["notes"][-1]


def test_overwrite_removes_the_scenes_that_are_gone(halves):
    report(*HALVES)
    Path("pca_out/east/mine.txt").write_text("x")
    report("west.tif")
    assert files() == {
        "pcs.tif",
        "model.json",
        "report.json",
        "eigenvectors.csv",
        "report.html",
        "composite.png",
        "composite.png.aux.xml",
        "pcs.qml",
        "east",
        "east/mine.txt",
    }


def test_empty_tile_and_a_mask_that_touches_one_scene(halves):
    write("sea.tif", np.zeros((4, 9, 9), "uint16"), nodata=0, transform=EAST)
    found = report("--scene", "sea.tif", *HALVES)
    Expected(halves).check(found)
    assert "sea: There is no valid pixel." in found["notes"]
    write("area.tif", np.ones((20, 20), "uint8"))
    Expected(halves[:, :20, :20]).check(report(*HALVES, "--fit-mask", "area.tif"))


def test_scenes_must_have_the_same_bands(halves):
    write("three.tif", halves[:3])
    line = refusal(*HALVES, "--scene", "three.tif", command="fit")
    assert "Scene three has 3 bands" in line
    assert "scene west has 4" in line
    assert "unquoted" in refusal("--scene", "west.tif", "east.tif", status=2)
    assert "No input" in refusal(status=2)


def test_partial_fit_goes_on_after_loading(halves):
    nothing = with_nan(halves, True)
    PCA(2).partial_fit(open_bands("west.tif") * np.nan).partial_fit(open_bands("west.tif")).save(
        "model.json"
    )
    pca = load_model("model.json").partial_fit(open_bands("east.tif")).partial_fit(nothing)
    expected = Expected(halves)
    assert pca.n_samples_ == expected.count
    assert_allclose(pca.explained_variance_, expected.eigenvalues[:2], rtol=1e-9)
    assert_allclose(pca.components_, expected.eigenvectors[:2], atol=1e-9)
    with pytest.raises(ModelError, match="has 3 bands"):
        pca.partial_fit(halves[:3])


def test_bounds_cut_each_scene_and_leave_out_those_beyond(halves):
    (west, north), (east, south) = TRANSFORM @ (10, 0), TRANSFORM @ (60, 30)
    write("far.tif", halves, transform=TRANSFORM @ Affine.translation(500, 0))
    found = report(*HALVES, "--scene", "far.tif", "--bounds", west, south, east, north)
    Expected(halves[:, :30, 10:60]).check(found)
    assert read("pca_out/east/pcs.tif").shape == (4, 30, 20)
    assert any(note.endswith("left out: far.") for note in found["notes"])
