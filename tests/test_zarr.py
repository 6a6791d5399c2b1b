"""--format zarr: the same values as a GeoTIFF, in a store that xarray and GDAL both place."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import rioxarray  # noqa: F401
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    TILES,
    TRANSFORM,
    UTM,
    Expected,
    contents,
    correlated,
    opened,
    read,
    refusal,
    report,
    with_nan,
    write,
)

import rasterpca
from rasterpca.io.write import staging, store

ZARR = "--format", "zarr"


def values(path):
    with xr.open_zarr(path) as dataset:
        (array,) = dataset.data_vars.values()
        return array.load()


@pytest.fixture
def holed(small_chunks):
    pixels = correlated(4, 70, 90).astype("uint16")
    pixels[:, :32, :40] = 0
    write("scene.tif", pixels, nodata=0, **TILES)
    return with_nan(pixels, pixels == 0)


@pytest.mark.parametrize("options", [[], ["--compress", "zstd"], ["--compress", "deflate"]])
def test_scores_open_in_place_in_xarray_and_gdal(holed, options):
    assert "pcs.zarr" in report("scene.tif", "-k", 3, *ZARR, *options)["files"]
    scores = values("pca_out/pcs.zarr")
    assert_allclose(scores, Expected(holed).scores[:3], rtol=1e-5, atol=1e-4)
    assert scores.band.values.tolist() == ["PC1", "PC2", "PC3"]
    assert (scores.rio.crs, scores.rio.transform()) == (UTM, TRANSFORM)
    with opened("pca_out/pcs.zarr") as dataset:
        assert (dataset.crs, dataset.transform) == (UTM, TRANSFORM)
        assert np.isnan(dataset.nodata)
        assert_array_equal(dataset.read(), scores)


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("run", ["--split", "-k", 2, "--reconstruct", "--dtype", "input", "--fill-gaps"]),
        ("denoise", ["--residual"]),
        ("stretch", []),
    ],
)
def test_every_raster_equals_its_geotiff(holed, command, options):
    files = report("scene.tif", *options, "--no-plots", "-o", "tif", command=command)["files"]
    report("scene.tif", *options, "--no-plots", *ZARR, command=command)
    rasters = [Path(name) for name in files if name.endswith(".tif")]
    assert rasters
    for name in rasters:
        with opened("tif" / name) as dataset:
            expected = dataset.read(masked=True).astype(float).filled(np.nan)
        assert_array_equal(values("pca_out" / name.with_suffix(".zarr")), expected.squeeze())


@pytest.mark.parametrize("scales", [[0.5] * 4, [1, 2, 3, 4]])
def test_scaled_and_empty_bands_keep_their_values_and_places(scene, scales):
    scene[1] = 0
    write("a.tif", scene, nodata=0, attributes={"scales": scales, "descriptions": list("abcd")})
    report("a.tif", "--reconstruct", "--dtype", "input", *ZARR)
    rebuilt = values("pca_out/reconstructed.zarr")
    assert rebuilt.band.values.tolist() == list("abcd")
    assert_allclose(rebuilt, (with_nan(scene, scene == 0).T * scales).T, rtol=1e-6)


def test_a_store_is_an_input(holed):
    report("scene.tif", *ZARR)
    model = "--model", "pca_out/model.json"
    report("pca_out/pcs.zarr", "--bands", "4,3,2,1", *model, "-o", "back", command="inverse")
    assert_allclose(read("back/reconstructed.tif"), holed, rtol=1e-6)
    assert "is an input" in refusal("pca_out/pcs.zarr", *ZARR, "--overwrite")
    report("scene.tif", "--standardize", "-o", "other")
    line = refusal("pca_out/pcs.zarr", "--model", "other/model.json", command="inverse")
    assert "made by" in line


def test_scenes_have_a_mosaic(scene):
    write("west.tif", scene[:, :, :40])
    write("east.tif", scene[:, :, 40:], transform=TRANSFORM @ Affine.translation(40, 0))
    report("--scene", "west.tif", "--scene", "east.tif", *ZARR)
    assert_allclose(read("pca_out/pcs.vrt"), Expected(scene).scores, rtol=1e-5, atol=1e-4)


def test_a_store_is_replaced_like_a_file(scene):
    report("scene.tif", *ZARR, "--no-plots")
    assert "pcs.zarr exists" in refusal("scene.tif", *ZARR)
    report("scene.tif", *ZARR, "-k", 2, "--no-plots")
    assert len(values("pca_out/pcs.zarr")) == 2
    Path("pca_out/pcs.zarr/pam.aux.xml").write_text("<PAMDataset/>")  # as a GIS leaves
    files = report("scene.tif", "--no-plots")["files"]
    assert sorted(path.name for path in Path("pca_out").iterdir()) == sorted(files)
    Path("pca_out/pcs.zarr").mkdir()
    Path("pca_out/pcs.zarr/thesis.txt").write_text("mine")
    assert "is a folder" in refusal("scene.tif", *ZARR, "--overwrite")


@pytest.mark.parametrize("failing_move", range(8))
def test_a_failed_swap_brings_the_earlier_store_back(scene, monkeypatch, failing_move):
    report("scene.tif", *ZARR, "--no-plots")
    before, move, calls = contents("pca_out"), staging._move, iter(range(99))

    def failing(*arguments):
        if next(calls) == failing_move:
            raise OSError(5, "Input/output error")
        move(*arguments)

    monkeypatch.setattr(staging, "_move", failing)
    with pytest.raises(rasterpca.OutputError):
        rasterpca.run("scene.tif", n_components=2, format="zarr", plots=False, overwrite=True)
    assert contents("pca_out") == before


@pytest.mark.parametrize("is_lost", [False, True])
def test_chunks_are_counted_and_drafts_removed(holed, is_lost):
    def meddle(name, done, total):
        if (name, done) == ("Writing", total):
            (chunk,) = Path("pca_out").glob(".rasterpca-*/new/pcs.zarr/pcs/0/0/0")
            chunk.with_suffix(".0123.partial").touch()
            if is_lost:
                chunk.unlink()

    if is_lost:
        with pytest.raises(rasterpca.OutputError, match="not stored"):
            rasterpca.run("scene.tif", format="zarr", progress=meddle)
        assert not Path("pca_out").exists()
    else:
        rasterpca.run("scene.tif", format="zarr", progress=meddle)
        assert not list(Path("pca_out").rglob("*.partial"))


def test_large_blocks_are_split_into_chunks(monkeypatch):
    monkeypatch.setattr(store, "CHUNK_ROWS", 20)
    monkeypatch.setattr(store, "CHUNK_AREA", 400)
    monkeypatch.setattr(store, "CHUNK_BYTES", 7000)
    pixels = correlated(5, 70, 90)
    array = xr.DataArray(pixels, dims=("band", "y", "x")).chunk(y=32, x=48)
    rasterpca.write_raster(array, "a.zarr")
    assert json.loads(Path("a.zarr/a/.zarray").read_text())["chunks"] == [2, 16, 24]
    assert_array_equal(values("a.zarr"), pixels)


def test_what_a_store_cannot_be(scene, monkeypatch):
    assert "--cog" in refusal("scene.tif", *ZARR, "--cog", status=2)
    write("turned.tif", scene, transform=TRANSFORM @ Affine.rotation(20))
    assert "--format gtiff" in refusal("turned.tif", *ZARR)
    monkeypatch.setitem(sys.modules, "zarr", None)
    assert "rasterpca[zarr]" in refusal("scene.tif", *ZARR, status=2)
    assert "pcs.tif" in report("scene.tif")["files"]


def test_variables_of_a_store_are_named_as_those_of_netcdf(scene):
    variables = {name: (("y", "x"), band) for name, band in zip("abcd", scene, strict=True)}
    places = {"y": -30.0 * np.arange(70), "x": 30.0 * np.arange(90)}
    xr.Dataset(variables, places).to_zarr("v.zarr", zarr_format=2)
    assert "Name each one that you want, as in v.zarr:" in (line := refusal("v.zarr"))
    assert sorted(line.split(": ")[2].split(".")[0].split(", ")) == list("abcd")
    cube = rasterpca.open_bands(["v.zarr:c", "v.zarr:a"])
    assert cube.band.values.tolist() == ["c", "a"]
    assert_array_equal(cube, scene[[2, 0]])
    assert "v.zarr:e cannot be read" in refusal("v.zarr:e", "v.zarr:a")
