"""The recipes and the tutorial, run as they are typed, give what they promise."""

import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import ROOT, Expected, opened, read


@pytest.fixture(scope="module")
def recipes(tmp_path_factory):
    path, folder = ROOT / "scripts/recipes.py", tmp_path_factory.mktemp("recipes") / "practice"
    subprocess.run([sys.executable, path, folder], check=True)
    script = runpy.run_path(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        script["run_page"]()
    return script | {"folder": folder}


@pytest.fixture(autouse=True)
def _in_their_folder(recipes, monkeypatch, _in_empty_folder):
    monkeypatch.chdir(recipes["folder"])


def loadings(folder, component):
    return np.array(
        json.loads(Path(folder, "report.json").read_text())["eigenvectors"][component - 1]
    )


def test_crosta_components_are_bright_where_the_minerals_reflect():
    _, _, band_5, band_7 = loadings("hydroxyl", 4)
    band_1, band_3, _, _ = loadings("iron", 4)
    assert min(band_5, -band_7, band_3, -band_1) > 0.5
    h, f = read("hydroxyl/pc4.tif")[0], read("iron/pc4.tif")[0]
    assert_allclose(read("crosta.tif"), [h, h + f, f])


def first_feature(path):
    return json.loads(Path(path).read_text())["features"][0]["properties"]


def test_change_is_the_burn():
    burn = first_feature("change/changes.geojson")
    assert_allclose([burn["row"], burn["column"]], [75, 80], atol=1)
    assert_allclose(burn["pixels"], 3000, rtol=0.03)
    assert (read("change/change.tif") == 1).sum() == burn["pixels"]


def test_the_cube_has_six_sources_and_a_mineral():
    assert len(read("mnf/pcs.tif")) == 6
    found = first_feature("odd/anomalies.geojson")
    assert_allclose([found["row"], found["column"]], [201, 121], atol=0.5)


def test_the_first_eofs_are_the_season_and_the_burn():
    series = np.loadtxt("eof/series.csv", delimiter=",", skiprows=1, usecols=(2, 3))
    for planted in (np.sin(2 * np.pi * np.arange(36) / 12), np.arange(36) >= 24):
        assert np.linalg.norm(series.T @ (planted - planted.mean())) > 0.99 * 6 * planted.std()


def test_the_series_has_a_season_and_a_step():
    months = np.arange(36)
    assert np.corrcoef(loadings("seasons", 2), np.sin(2 * np.pi * months / 12))[0, 1] ** 2 > 0.9
    assert np.corrcoef(loadings("seasons", 3), months >= 24)[0, 1] ** 2 > 0.9
    assert ">2020<" in Path("seasons/report.html").read_text("utf-8")


def test_clouds_are_filled_to_within_the_planted_noise():
    truth, cloudy = (
        np.concatenate([*map(read, sorted(Path(f).iterdir()))]) for f in ("ndvi", "cloudy")
    )
    errors = (read("filled/reconstructed.tif") - truth)[np.isnan(cloudy)]
    assert errors.std() < 0.02 * 1.15


def test_the_mosaic_equals_the_whole():
    assert_allclose(read("mosaic/pcs.vrt"), Expected(read("before.tif")).scores[:3], atol=1e-4)


def test_a_further_scene_gets_the_same_features():
    assert_allclose(read("more_features/pcs.tif"), read("features/pcs.tif")[..., 175:], atol=1e-5)


def test_clusters_lie_on_the_scene():
    with opened("clusters.tif") as clusters, opened("before.tif") as scene:
        assert clusters.transform.almost_equals(scene.transform)
        is_sea = scene.read(5) < 20
        classes = clusters.read(1)
    sea = np.median(classes[is_sea])
    assert ((classes == sea) == is_sea).mean() > 0.95


def test_the_classifier_finds_the_planted_cover():
    with opened("cover.tif") as cover, opened("true_cover.tif") as truth:
        assert (cover.dtypes, cover.nodata, cover.crs) == (("uint8",), 255, truth.crs)
        assert cover.transform.almost_equals(truth.transform)
        assert (cover.read() == truth.read()).mean() > 0.95


def test_the_tutorial_finds_the_sea(recipes):
    recipes["run_page"]("tutorial.md")
    assert sorted(path.name for path in Path("three").glob("*.tif")) == [
        f"pc{number}.tif" for number in (1, 2, 3)
    ]
    sea = first_feature("sea/objects.geojson")
    assert (round(sea["area"] / 1e6), round(sea["azimuth"])) == (16, 12)


@pytest.mark.parametrize(
    "page", [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", t.lower()).replace(" ", "-") for t in titles]
