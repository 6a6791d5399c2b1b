"""The plugin and the styles in a real QGIS. All but two tests share one start of it."""

import json
import os
import shutil
import subprocess
import sysconfig
import zipfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from rasterio.warp import transform_bounds
from support import TRANSFORM, UTM, Expected, cli, opened, read, refusal, smooth, with_nan, write

from rasterpca.cli.discovery import commands

PIXELS = with_nan(smooth(4, 70, 90) + np.random.default_rng(0).normal(0, 9, (4, 70, 90)), False)
PIXELS[:, np.tri(70, 90, -50, bool)] = np.nan
VALID = np.isfinite(PIXELS[0])
AWKWARD = "-a b; $(touch x) 'é' & [1].tif"
SCRIPT = shutil.which("rasterpca", path=sysconfig.get_path("scripts"))
BOUNDS = 500_310, 4_998_510, 501_510, 4_999_710

# Each command's values in QGIS, and the same on the command line.
SAME = {
    "run": (
        {"INPUTS": ["s.tif"], "N_COMPONENTS": "3", "STANDARDIZE": True, "SCALE": 2.75e-5},
        "s.tif -k 3 --standardize --scale 2.75e-5",
    ),
    "fit": (
        {"SCENES": ["s.tif", "lat*.tif"], "METHOD": "mnf", "NO_PLOTS": True, "THREADS": 1},
        "--scene s.tif --scene lat*.tif --method mnf --no-plots",
    ),
    "denoise": ({"INPUTS": ["s.tif"], "RESIDUAL": True}, "s.tif --residual"),
    "inverse": (
        {"INPUTS": ["run/pcs.tif"], "MODEL": "run/model.json"},
        "run/pcs.tif --model run/model.json",
    ),
    "stretch": ({"INPUTS": ["s.tif"], "BANDS": "4,2,1"}, "s.tif --bands 4,2,1"),
    "orient": (
        {"INPUTS": "s.tif", "BANDS": "1", "THRESHOLD": "5000"},
        "s.tif --bands 1 --threshold 5000",
    ),
    "change": ({"BEFORE": "s.tif", "AFTER": "later.tif"}, "s.tif later.tif"),
    "anomalies": ({"INPUTS": ["later.tif"], "DETECTOR": "rx"}, "later.tif --detector rx"),
    "info": ({"INPUTS": ["s.tif"]}, "s.tif"),
}
OTHERS = {
    "layers": {
        "command": "run",
        "layers": [("s.tif", "Scene"), ("fields.geojson|subset=crop = 'rye'", "Fields")],
        "values": {
            "INPUTS": ["Scene"],
            "MASK": "Fields",
            "N_COMPONENTS": 1,
            "BOUNDS": "{0},{2},{1},{3} [EPSG:4326]".format(*transform_bounds(UTM, 4326, *BOUNDS)),
        },
    },
    "rotated": {"command": "stretch", "values": {"INPUTS": ["rotated.tif"]}},
    "chosen": {"command": "info", "values": {"INPUTS": ["s.tif"]}, "program": SCRIPT},
    "missing": {"command": "info", "values": {"INPUTS": ["s.tif"]}, "program": "/no/rasterpca"},
    "cancelled": {
        "command": "denoise",
        "values": {"INPUTS": ["big.tif"]},
        "cancel_at": "Measuring",
    },
}


@pytest.fixture(scope="module")
def qgis(tmp_path_factory):
    """Runs qgis_process, in a profile of its own that has the plugin."""
    folder, program = tmp_path_factory.mktemp("qgis"), shutil.which("qgis_process")
    settings = {"QGIS_CUSTOM_CONFIG_PATH": str(folder), "QT_QPA_PLATFORM": "offscreen"}

    def run(*words):
        environment = os.environ | settings
        return subprocess.run(
            [program, *words], env=environment, capture_output=True, text=True, timeout=200
        )

    if not program or run("--version").returncode:
        pytest.skip("needs a qgis_process that starts, on the PATH")
    assert cli("qgis-plugin", "-o", folder).exit_code == 0
    shutil.unpack_archive(folder / "rasterpca_qgis.zip", folder / "profiles/default/python/plugins")
    assert run("plugins", "enable", "rasterpca_qgis").returncode == 0
    return run


@pytest.fixture(scope="module")
def session(qgis, tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("jobs")):
        later = PIXELS + np.random.default_rng(1).normal(0, 9, PIXELS.shape)
        later[:2, 20:35, 50:70] += 900
        write("s.tif", PIXELS)
        write("later.tif", later)
        write("rotated.tif", PIXELS, transform=TRANSFORM @ Affine.rotation(30))
        write("big.tif", np.tile(PIXELS, (1, 20, 20)).astype("float32"))
        write_fields()
        jobs = {name: {"command": name, "values": one[0]} for name, one in SAME.items()} | OTHERS
        for name, job in jobs.items():
            job["values"]["OUTPUT"] = name
        Path("jobs.json").write_text(json.dumps(jobs))
        done = qgis("run", Path(__file__).with_name("in_qgis.py"))
        assert done.returncode == 0, done.stderr
        return folder, json.loads(Path("seen.json").read_text())


@pytest.fixture
def seen(session, monkeypatch):
    """What QGIS saw of each job, whose result is in the folder of its name."""
    monkeypatch.chdir(session[0])
    return session[1]


def write_fields():
    def field(crop, left, right):
        ring = [TRANSFORM @ corner for corner in [(left, 20), (right, 20), (right, 40), (left, 40)]]
        geometry = {"type": "Polygon", "coordinates": [[*ring, ring[0]]]}
        return {"type": "Feature", "properties": {"crop": crop}, "geometry": geometry}

    crs = {"type": "name", "properties": {"name": UTM}}
    features = [field("rye", 15, 30), field("oats", 30, 45)]
    document = {"type": "FeatureCollection", "crs": crs, "features": features}
    Path("fields.geojson").write_text(json.dumps(document))


def drawn(raster):
    return np.moveaxis(np.array(Image.open(f"{raster}.png").convert("RGBA"), int), -1, 0)


@pytest.mark.parametrize("command", commands())
def test_each_algorithm_gives_the_commands_result(seen, command):
    words, results = SAME[command][1].split(), seen[command]["results"]
    if command == "info":
        assert results["TEXT"] == cli(command, *words).stdout
        return
    assert cli(command, *words, "-o", f"typed/{command}").exit_code == 0
    typed = list(Path("typed", command).iterdir())
    for path in typed:
        if path.suffix == ".tif":
            assert_array_equal(read(Path(command, path.name)), read(path))
        elif path.stem not in ("report", "stretch"):  # which repeat the command as it was typed
            assert Path(command, path.name).read_bytes() == path.read_bytes()
    pages = [str(Path(command, path.name).absolute()) for path in typed if path.suffix == ".html"]
    assert results["REPORT"] == next(iter(pages), None)
    layers = {path.stem for path in typed if path.suffix in (".tif", ".geojson")}
    assert set(seen[command]["loaded"]) == layers


def test_progress_and_notes_are_shown(seen):
    assert (seen["run"]["steps"], seen["run"]["progress"]) == (["Measuring", "Writing"], 100)
    assert any(note.startswith("Note: The scale of every band") for note in seen["run"]["notes"])


def test_a_projects_layers_a_filter_and_an_extent_in_another_crs(seen):
    with opened("layers/pcs.tif") as scores:
        assert_allclose(scores.bounds, BOUNDS, atol=31)
    Expected(PIXELS[:, 20:40, 15:30]).check(json.loads(Path("layers/report.json").read_text()))


def test_the_setting_chooses_the_program_and_a_missing_one_is_one_line(seen):
    assert "90 x 70 pixels" in seen["chosen"]["results"]["TEXT"]
    assert seen["missing"]["error"].startswith("/no/rasterpca cannot be run (No such file")
    assert "\n" not in seen["missing"]["error"]


def test_a_cancelled_job_leaves_nothing(seen):
    assert seen["cancelled"] == {"error": "Cancelled."}
    assert not Path("cancelled").exists()


def test_three_components_are_drawn_as_colours_from_2_to_98_percent(seen):
    scores = Expected(PIXELS, standardize=True).scores[:3]
    low, high = np.nanpercentile(scores, [2, 98], axis=(1, 2), keepdims=True)
    expected, picture = ((scores - low) / (high - low)).clip(0, 1) * 255, drawn("run/pcs.tif")
    assert_allclose(picture[:3, VALID], expected[:, VALID], atol=1.1)
    assert_array_equal(picture[3], VALID * 255)


def test_one_component_is_red_above_zero_and_blue_below(seen):
    (scores,), (red, _, blue, alpha) = read("layers/pcs.tif"), drawn("layers/pcs.tif")
    is_clear = abs(scores) > 0.05 * np.nanstd(scores)
    assert_array_equal(np.sign(red - blue)[is_clear], np.sign(scores[is_clear]))
    assert_array_equal(alpha > 0, np.isfinite(scores))


def test_a_stretch_is_drawn_as_it_is_stored_and_its_mask_hides(seen):
    picture = drawn("stretch/stretch.tif")
    assert_allclose(picture[:3, VALID], read("stretch/stretch.tif")[:, VALID], atol=1)
    assert_array_equal(picture[3], VALID * 255)
    assert_allclose((drawn("rotated/stretch.tif")[3] > 0).sum(), VALID.sum(), rtol=0.02)


def test_change_is_an_overlay_on_its_magnitude(seen):
    assert list(seen["change"]["loaded"]) == ["magnitude", "change", "changes"]
    is_changed = read("change/change.tif")[0] == 1
    assert is_changed[22:33, 52:68].all()
    assert_array_equal(drawn("change/change.tif")[3] > 0, is_changed)
    brightness = drawn("change/magnitude.tif")[:3].sum(axis=0)
    assert brightness[22:33, 52:68].min() > 2 * np.median(brightness)


def test_qgis_process_passes_any_name_to_the_command(qgis):
    write(AWKWARD, PIXELS)
    done = qgis("run", "rasterpca:run", "--", f"INPUTS={AWKWARD}", "OUTPUT=my out")
    assert done.returncode == 0, done.stderr
    Expected(PIXELS).check(json.loads(Path("my out/report.json").read_text()))
    assert {path.name for path in Path().iterdir()} == {AWKWARD, "my out"}


def test_qgis_process_fails_with_our_error(qgis):
    write("s.tif", PIXELS)
    done = qgis("run", "rasterpca:run", "--", "INPUTS=s.tif", "N_COMPONENTS=9", "OUTPUT=out")
    assert (done.returncode, "Traceback" in done.stderr) == (1, False)
    assert refusal("s.tif", "-k", 9).removeprefix("Error: ") in done.stderr.splitlines()


def test_the_zip_has_every_option_and_is_not_replaced_unasked():
    assert cli("qgis-plugin").exit_code == 0
    assert "rasterpca_qgis.zip exists" in refusal(command="qgis-plugin")
    with zipfile.ZipFile("pca_out/rasterpca_qgis.zip") as archive:
        described = json.loads(archive.read("rasterpca_qgis/rasterpca.json"))["algorithms"]
    assert [algorithm["name"] for algorithm in described] == list(commands())
    for algorithm in described:
        lines = cli(algorithm["name"], "--help").stdout.replace(",", " ").splitlines()
        flags = {word for line in lines if line.startswith("  -") for word in line.split()}
        offered = {parameter["flag"] for parameter in algorithm["parameters"]} - {""}
        assert offered <= flags
        leading = {line.split("--")[1].split()[0] for line in lines if line.startswith("  -")}
        assert {f"--{name}" for name in leading - {"json", "quiet", "help"}} <= offered
