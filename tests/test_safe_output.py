"""A result appears whole or not at all, and replaces nothing but its own earlier self."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pytest
import rasterio.shutil
import xarray as xr
from support import contents, correlated, opened, refusal, report, write

import rasterpca
from rasterpca.io.write import geotiff

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")
RESULT = {
    "pcs.tif",
    "model.json",
    "report.json",
    "eigenvectors.csv",
    "report.html",
    "composite.png",
    "composite.png.aux.xml",
    "pcs.qml",
}


def names(folder="pca_out"):
    return {path.name for path in Path(folder).iterdir()}


def run_process(preparation, *arguments):
    """The real command in a process of its own, after some code that sets a trap."""
    # A job that a script put in the background starts with Ctrl-C ignored.
    start = "import os, signal; signal.signal(signal.SIGINT, signal.default_int_handler)"
    code = f"{start}\n{preparation}\nfrom rasterpca.cli import main\nmain()"
    command = [sys.executable, "-B", "-c", code, "run", "scene.tif", "--overwrite", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=120)


def signal_at(number, target, call):
    """Code that makes the process signal itself at a given call of a method."""
    return f"""
import itertools, pathlib, rasterpca.io.write.geotiff
original, calls = {target}, itertools.count(1)
def trapped(*arguments):
    if next(calls) == {call}:
        signal.raise_signal({number})
    return original(*arguments)
{target} = trapped
"""


def test_refuses_to_replace_without_overwrite(scene):
    report("scene.tif")
    assert "pcs.tif exists" in refusal("scene.tif")


def test_overwrite_removes_stale_files_and_sidecars_only(scene):
    report("scene.tif", "--reconstruct")
    sidecars = ["pcs.tif.aux.xml", "pcs.tif.ovr", "pcs.tif.msk", "reconstructed.tif.aux.xml"]
    strangers = ["notes.txt", "pcs.qml", "denoised.tif", "pcs.tif.bak"]
    for name in sidecars + strangers:
        Path("pca_out", name).write_text("x")
    report("scene.tif")
    assert names() == RESULT | set(strangers)


def test_an_edited_report_cannot_delete_other_files(scene):
    found = report("scene.tif")
    Path("pca_out/mine.txt").write_text("x")
    found["files"] += ["../scene.tif", "mine.txt"]
    Path("pca_out/report.json").write_text(json.dumps(found))
    report("scene.tif")
    assert Path("scene.tif").exists()
    assert "mine.txt" in names()


def test_another_commands_result_is_left_alone(scene):
    report("scene.tif")
    line = refusal("scene.tif", "-k", 2, "--overwrite", command="denoise")
    assert "holds a result of `rasterpca run`" in line


def test_an_input_is_never_overwritten_or_removed(scene):
    report("scene.tif", "--reconstruct")
    os.link("pca_out/pcs.tif", "other name.tif")
    for path in ("pca_out/pcs.tif", "other name.tif"):
        assert "pcs.tif is an input" in refusal(path, "--overwrite")
    report("pca_out/reconstructed.tif")
    assert names() == RESULT | {"reconstructed.tif"}
    cube = rasterpca.open_bands("scene.tif")
    with pytest.raises(rasterpca.OutputError, match=r"scene\.tif is an input"):
        rasterpca.write_raster(rasterpca.PCA().fit_transform(cube), "scene.tif", overwrite=True)


def test_overwriting_keeps_the_landsat_metadata_that_gdal_would_delete(scene):
    Path("LC08_MTL.txt").write_text("GROUP = LANDSAT_METADATA_FILE\n")
    for _ in range(2):
        rasterpca.write_raster(rasterpca.open_bands("scene.tif"), "LC08_B4.TIF", overwrite=True)
    assert names(".") == {"scene.tif", "LC08_MTL.txt", "LC08_B4.TIF"}


def test_output_folder_that_is_a_file(scene):
    assert "scene.tif" in refusal("scene.tif", "-o", "scene.tif")


def test_output_larger_than_the_disk_is_refused_at_once():
    band = '<VRTRasterBand dataType="UInt16"/>'
    size = 'rasterXSize="500000" rasterYSize="500000"'
    Path("vast.vrt").write_text(f"<VRTDataset {size}>{band * 2}</VRTDataset>")
    assert "The result needs 8,000,000 MB" in refusal(
        "vast.vrt", "--reconstruct", "--dtype", "float64"
    )


@posix_only
@pytest.mark.parametrize(
    "options",
    [
        [],
        ["--compress", "deflate"],
        ["--compress", "zstd"],
        ["--cog"],
        ["--cog", "--compress", "zstd"],
    ],
)
@pytest.mark.parametrize("missing_bytes", [1, 900_000])
def test_full_disk_keeps_the_earlier_result(options, missing_bytes):
    write("scene.tif", correlated(3, 300, 600).astype("uint16"))
    report("scene.tif", *options)
    before, limit = contents("."), os.path.getsize("pca_out/pcs.tif") - missing_bytes
    trap = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    result = run_process(trap, *options)
    assert (result.returncode, result.stdout) == (1, "")
    *from_libtiff, ours = result.stderr.splitlines()
    assert ours.startswith("Error: Cannot write pcs.tif")
    assert all(line.endswith("Proc: File too large.") for line in from_libtiff)
    assert contents(".") == before


@posix_only
@pytest.mark.parametrize("compress", [None, "deflate", "zstd"])
def test_disk_that_is_full_for_a_moment(compress, tmp_path):
    write("scene.tif", correlated(3, 2000, 300).astype("uint16"))
    code = f"""
import resource, rasterpca, rasterpca.io.tiling
rasterpca.io.tiling.CHUNK_BYTES = 500_000
def squeeze(name, done, total):
    limit = 1000 if (name, done) == ("Writing", 5) else resource.RLIM_INFINITY
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
rasterpca.run("scene.tif", compress={compress!r}, threads=2, progress=squeeze)
"""
    result = subprocess.run([sys.executable, "-B", "-c", code], capture_output=True, text=True)
    assert "OutputError: Cannot write pcs.tif" in result.stderr
    assert names(tmp_path) == {"scene.tif"}


@posix_only
@pytest.mark.parametrize(("number", "status"), [("signal.SIGINT", 130), ("signal.SIGTERM", 143)])
@pytest.mark.parametrize(
    "moment", [("rasterpca.io.write.geotiff.GeoTiff.write", 1), ("pathlib.Path.replace", 3)]
)
def test_interrupt_keeps_the_earlier_result(scene, number, status, moment):
    report("scene.tif", "--reconstruct")
    before = contents(".")
    result = run_process(signal_at(number, *moment), "-k", "1")
    assert (result.returncode, result.stdout) == (status, "")
    assert "Traceback" not in result.stderr
    assert contents(".") == before


@posix_only
@pytest.mark.parametrize(
    "moment", [("rasterpca.io.write.geotiff.GeoTiff.write", 1), ("pathlib.Path.replace", 3)]
)
def test_next_run_clears_up_after_a_kill(scene, moment):
    report("scene.tif", "--reconstruct")
    before = contents(".")
    assert run_process(signal_at(signal.SIGKILL, *moment), "-k", "1").returncode == -signal.SIGKILL
    assert contents(".") != before
    with pytest.raises(rasterpca.OutputError, match="exists"):
        rasterpca.run("scene.tif")
    assert contents(".") == before


def test_a_live_run_is_not_cleared_away(scene):
    def write_beside(*_):
        rasterpca.write_raster(rasterpca.open_bands("scene.tif"), "pca_out/a.tif", overwrite=True)

    rasterpca.run("scene.tif", progress=write_beside)
    assert names() == RESULT | {"a.tif"}


@pytest.mark.parametrize("compress", [None, "deflate"])
def test_large_output_is_a_bigtiff(compress, monkeypatch):
    monkeypatch.setattr(geotiff, "CLASSIC_TIFF_BYTES", 10_000)
    for side, magic in ((16, b"II*"), (64, b"II+")):
        image = xr.DataArray(da.ones((side, side), dtype="float32"), dims=("y", "x"))
        path = rasterpca.write_raster(image, f"{side}.tif", compress=compress)
        assert path.read_bytes().startswith(magic)
        with opened(path) as dataset:
            assert np.array_equal(dataset.read(1), image)


def test_an_input_behind_nested_vrts_is_never_overwritten(scene):
    report("scene.tif")
    for name, source in (("inner.vrt", "pca_out/pcs.tif"), ("outer.vrt", "inner.vrt")):
        bands = "".join(
            f'<VRTRasterBand dataType="Float32"><SimpleSource><SourceFilename>{source}'
            f"</SourceFilename><SourceBand>{band}</SourceBand></SimpleSource></VRTRasterBand>"
            for band in (1, 2)
        )
        Path(name).write_text(f'<VRTDataset rasterXSize="90" rasterYSize="70">{bands}</VRTDataset>')
    assert "pcs.tif is an input" in refusal("outer.vrt", "--overwrite")


@pytest.mark.skipif(os.name != "nt", reason="only Windows keeps an open file from being replaced")
def test_result_that_is_open_elsewhere_is_named(scene):
    report("scene.tif")
    with open("pca_out/eigenvectors.csv"):
        assert "eigenvectors.csv cannot be replaced. Close" in refusal("scene.tif", "--overwrite")


def test_overviews_count_towards_a_bigtiff(monkeypatch):
    monkeypatch.setattr(geotiff, "CLASSIC_TIFF_BYTES", 4_500_000)  # a little over the pixels alone
    magics, copy = [], rasterio.shutil.copy

    def watched(plain, *arguments, **keywords):
        magics.append(plain.read_bytes()[:3])
        copy(plain, *arguments, **keywords)

    monkeypatch.setattr(rasterio.shutil, "copy", watched)
    image = xr.DataArray(da.ones((1024, 1024), dtype="float32"), dims=("y", "x"))
    magics.append(rasterpca.write_raster(image, "a.tif", cog=True).read_bytes()[:3])
    assert magics == [b"II+", b"II+"]
