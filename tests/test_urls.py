"""Rasters on a server, which is ours and on loopback."""

import json
import logging
import os
import subprocess
import sys
import traceback
from pathlib import Path
from urllib.parse import quote
from urllib.request import urlopen
from xml.sax.saxutils import escape

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Expected, cli, contents, correlated, read, refusal, report, write

import rasterpca
from rasterpca.engine.budget import Budget
from rasterpca.io import retry, tiling

SECRET = "?sig=hunter2/hunter3%2Bx&se=2030"
PIXELS = correlated(3, 600, 500).astype("uint16")


@pytest.fixture
def host(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(retry, "PAUSES", (0.01,) * len(retry.PAUSES))
    monkeypatch.setattr(tiling, "CHUNK_BYTES", 400_000)
    write("a.tif", PIXELS, nodata=0, tiled=True, blockxsize=128, blockysize=128, compress="deflate")
    command = [sys.executable, Path(__file__).with_name("server.py")]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        yield f"127.0.0.1:{int(server.stdout.readline())}"
        server.terminate()


@pytest.mark.parametrize("mode", ["ok", "busy", "dropping", "cutting"])
def test_passing_failures_are_retried(host, mode):
    expected = Expected(PIXELS)
    expected.check(report(f"http://{host}/{mode}/a.tif"))
    assert_allclose(read("pca_out/pcs.tif"), expected.scores, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("mode", ["forbidden", "expiring", "down", "broken"])
def test_failed_read_is_an_error_without_secrets(host, mode, caplog, capfd):
    url = f"http://me:hunter1@{host}/{mode}/a.tif{SECRET}"
    with caplog.at_level(logging.DEBUG):
        line = refusal(url)
        with pytest.raises(rasterpca.InputError) as caught:
            rasterpca.run(url)
    assert line.startswith(f"Error: http://{host}/{mode}/a.tif cannot be read")
    shown = [line, caplog.text, *capfd.readouterr(), *traceback.format_exception(caught.value)]
    assert "hunter" not in "".join(shown)


def test_credentials_reach_no_output(host, caplog):
    url = f"http://me:hunter1@{host}/signed/a.tif{SECRET}"
    with caplog.at_level(logging.DEBUG):
        run = cli("run", url, "--reconstruct", "--resolution", 60)
        cube = rasterpca.open_bands(url)
        shown = [run.output, cli("info", url, "--json").output, repr(cube), repr(cube.attrs)]
    assert run.exit_code == 0
    assert cube.band.values.tolist() == ["a_1", "a_2", "a_3"]
    assert "hunter" not in "".join([*shown, caplog.text, str(cube.source.values)])
    assert not any(b"hunter" in data for data in contents("pca_out").values())


@pytest.mark.parametrize("fits_in_memory", [True, False])
def test_nothing_is_downloaded_twice(host, fits_in_memory, monkeypatch):
    # With chunks of a single tile, GDAL takes each thread for a sequential reader and reads ahead.
    monkeypatch.setattr(tiling, "CHUNK_BYTES", 12 * 2**20)
    if not fits_in_memory:
        monkeypatch.setattr(Budget, "spare_bytes", lambda *_: 0)
    write("b.tif", correlated(3, 2000, 2000).astype("uint16"), nodata=0, tiled=True)
    report(f"http://{host}/ok/b.tif", "-k", 1)  # larger than GDAL's own 16 MB cache
    with urlopen(f"http://{host}/sent/b.tif") as reply:
        assert int(reply.read()) < 1.25 * os.path.getsize("b.tif")


def test_a_fit_in_python_keeps_the_download_for_its_scores(host, monkeypatch, tmp_path):
    monkeypatch.setattr(tiling, "CHUNK_BYTES", 12 * 2**20)
    monkeypatch.setattr(Budget, "spare_bytes", lambda *_: 0)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("rasterpca-scratch-of-a-killed-program").mkdir()
    pixels = correlated(3, 2000, 2000).astype("uint16")
    write("b.tif", pixels, nodata=0, tiled=True)
    with rasterpca.open_bands(f"http://{host}/ok/b.tif", nodata=0) as cube:
        pca = rasterpca.PCA(1).fit(cube)
        (folder,) = tmp_path.glob("rasterpca-scratch-*")
        assert any(folder.iterdir())
        rasterpca.write_raster(pca.transform(cube), "pcs.tif")
    assert not folder.exists()
    assert_allclose(read("pcs.tif")[0], Expected(pixels).scores[0], rtol=1e-6, atol=1e-6)
    with urlopen(f"http://{host}/sent/b.tif") as reply:
        assert int(reply.read()) < 1.25 * os.path.getsize("b.tif")


def test_a_fit_reads_only_its_mask_if_no_fill_is_sought(host):
    pixels = correlated(3, 2000, 2000).astype("uint16")
    write("b.tif", pixels, tiled=True)
    write("field.tif", np.pad(np.ones((100, 150), "uint8"), [(900, 1000), (1700, 150)]))
    model = rasterpca.fit(f"http://{host}/ok/b.tif", fit_mask="field.tif", nodata=0, plots=False)
    Expected(pixels[:, 900:1000, 1700:1850]).check(model.report)
    with urlopen(f"http://{host}/sent/b.tif") as reply:
        assert int(reply.read()) < 0.3 * os.path.getsize("b.tif")


def test_stac_item_by_url(host):
    assets = {"image": {"href": "./a.tif"}}
    item = {"stac_version": "1.1.0", "id": "x", "properties": {}, "assets": assets}
    Path("item.json").write_text(json.dumps(item))
    Expected(PIXELS).check(report(f"http://me:hunter1@{host}/busy/item.json{SECRET}"))
    line = refusal(f"http://me:hunter1@{host}/forbidden/item.json{SECRET}")
    assert "403" in line
    assert "hunter" not in line


def test_item_of_a_stac_api(host):
    assets = {"image": {"href": f"http://{host}/ok/a.tif"}}
    item = {"stac_version": "1.0.0", "id": "x", "properties": {}, "assets": assets}
    path = Path("collections/scenes/items/S2A_v2.0")
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(item))
    Expected(PIXELS).check(report(f"http://{host}/ok/{path.as_posix()}"))


def test_gdals_own_form_of_a_signed_url(host):
    found = report("/vsicurl?url=" + quote(f"http://{host}/signed/a.tif{SECRET}", safe=""))
    Expected(PIXELS).check(found)
    assert found["bands"][0] == "a_1"


@pytest.mark.parametrize(
    "query", ['?policy={"a":1}&sig=hunter2', '?a="&sig=hunter2', "?a=}hunter2"]
)
def test_a_query_ends_with_the_url(host, query):
    printed = cli("run", f"http://{host}/signed/a.tif{query}")
    assert printed.exit_code == 0
    assert not any(b"hunter" in data for data in contents("pca_out").values())
    assert "hunter" not in printed.output + refusal(f"http://{host}/forbidden/a.tif{query}")


@pytest.mark.parametrize(
    "slip",
    [
        "orient URL URL",
        "URL",
        "run a.tif --bands URL",
        "run a.tif --threads URL",
        "run a.tif --nodata=URL",
        "run htp://127.0.0.1/a.tif?sig=hunter2",
        "run 127.0.0.1/a.tif?sig=hunter2",
    ],
)
def test_a_slip_does_not_repeat_the_credentials(host, slip):
    words = slip.replace("URL", f"http://me:hunter1@{host}/ok/a.tif{SECRET}").split()
    done = subprocess.run([sys.executable, "-m", "rasterpca", *words], capture_output=True)
    assert done.returncode in (1, 2)
    assert b"hunter" not in done.stdout + done.stderr


def test_truncated_envi_file_on_a_server(host):
    write("e.img", PIXELS[:, :50], driver="ENVI")
    os.truncate("e.img", 100_000)
    assert "e.img is cut short" in refusal(f"http://{host}/ok/e.img")


def test_no_logger_is_left_changed(host):
    report(f"http://{host}/ok/a.tif")
    names = [name for name in logging.root.manager.loggerDict if name.startswith("rasterio")]
    assert not any(logging.getLogger(name).filters for name in names)


def vrt_of(source, name="a.vrt"):
    relative = int("/" not in source)
    bands = "".join(
        f'<VRTRasterBand dataType="UInt16" band="{band}"><NoDataValue>0</NoDataValue><SimpleSource>'
        f'<SourceFilename relativeToVRT="{relative}">{escape(source)}</SourceFilename>'
        f"<SourceBand>{band}</SourceBand></SimpleSource></VRTRasterBand>"
        for band in (1, 2, 3)
    )
    Path(name).write_text(f'<VRTDataset rasterXSize="500" rasterYSize="600">{bands}</VRTDataset>')
    return name


@pytest.mark.parametrize("mode", ["busy", "dropping", "cutting"])
@pytest.mark.parametrize("nested", [False, True])
def test_a_vrt_of_urls_gets_retries(host, mode, nested):
    path = vrt_of(f"/vsicurl/http://{host}/{mode}/a.tif")
    expected = Expected(PIXELS)
    expected.check(report(vrt_of(path, "outer.vrt") if nested else path))
    assert_allclose(read("pca_out/pcs.tif"), expected.scores, rtol=1e-6, atol=1e-6)


def test_a_vrt_outlasts_a_server_that_stumbles_over_pixels(host):
    Expected(PIXELS).check(report(vrt_of(f"/vsicurl/http://{host}/stumbling/a.tif")))


@pytest.mark.parametrize("mode", ["forbidden", "expiring", "down", "broken"])
def test_a_vrt_of_urls_fails_without_secrets(host, mode, caplog, capfd):
    with caplog.at_level(logging.DEBUG):
        line = refusal(vrt_of(f"/vsicurl/http://me:hunter1@{host}/{mode}/a.tif{SECRET}"))
    assert line.startswith("Error: a.vrt cannot be read")
    assert "Check the address" in line
    assert "hunter" not in "".join([line, caplog.text, *capfd.readouterr()])
