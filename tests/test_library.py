"""The library: lazy cubes, the estimator, models and write_raster."""

import json
import pickle
from pathlib import Path

import dask
import numpy as np
import pytest
import rioxarray
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.control import GroundControlPoint
from rasterio.env import get_gdal_config
from support import TILES, TRANSFORM, UTM, Expected, correlated, opened, read, write, write_bands
from threadpoolctl import threadpool_info

import rasterpca
from rasterpca import PCA, InputError, ModelError, load_model, open_bands, write_raster


def test_results_stay_lazy(scene, small_chunks):
    def forbidden(*_, **__):
        raise AssertionError("computed too early")

    pca = PCA(3).fit(open_bands("scene.tif"))
    with dask.config.set(scheduler=forbidden):
        cube = open_bands("scene.tif")
        Path("scene.tif").rename("away.tif")
        scores, clean = pca.transform(cube), pca.reconstruct(cube, k=2)
        back = pca.inverse_transform(scores)
        Path("away.tif").rename("scene.tif")
    assert (cube.dims, scores.dims) == (("band", "y", "x"), ("component", "y", "x"))
    assert scores.component.values.tolist() == [1, 2, 3]
    assert_array_equal(back.band, cube.band)
    expected = Expected(scene)
    assert_allclose(scores, expected.scores[:3], rtol=1e-6)
    assert_allclose(clean, expected.rebuilt(2), rtol=1e-6)
    assert_allclose(back, expected.rebuilt(3), rtol=1e-6)


def test_inverse_of_chosen_components(scene):
    cube, expected = open_bands("scene.tif"), Expected(scene)
    pca = PCA().fit(cube)
    without_first = pca.inverse_transform(pca.transform(cube).sel(component=[4, 2, 3]))
    first = expected.rebuilt(1) - expected.mean[:, None, None]
    assert_allclose(without_first, scene - first, rtol=1e-6)


def test_rioxarray_understands_the_results(sample):
    cube, theirs = open_bands(sample), rioxarray.open_rasterio(sample[0])
    for array in (cube, PCA().fit_transform(cube)):
        assert array.rio.crs == theirs.rio.crs
        assert array.rio.transform() == theirs.rio.transform()
        assert_allclose(array.x, theirs.x, rtol=1e-15)


@pytest.mark.parametrize(
    "transform",
    [TRANSFORM, Affine(0.1, 0, 1 / 3, 0, 0.7, 2 / 7), TRANSFORM @ Affine.rotation(20), None],
)
@pytest.mark.parametrize(
    ("rows", "columns", "pixels"),
    [
        (slice(None), slice(None), Affine.identity()),
        (slice(5, 61), slice(7, 8), Affine.translation(7, 5)),
        (slice(None, None, -1), slice(1, None, 3), Affine(3, 0, 0, 0, -1, 70)),
    ],
)
def test_written_grid_follows_the_selection(scene, transform, rows, columns, pixels, small_chunks):
    write("scene.tif", scene, transform=transform, **TILES)
    write_raster(open_bands("scene.tif").isel(y=rows, x=columns), "part.tif")
    with opened("part.tif") as part:
        assert part.transform == (transform or Affine.identity()) @ pixels
        assert part.crs == UTM
        assert_array_equal(part.read(), scene[:, rows, columns])


def test_control_points_follow_the_selection(scene):
    points = [GroundControlPoint(r, c, 10 + c / 99, 50 - r / 99) for r in (0, 70) for c in (0, 90)]
    write("scene.tif", scene, transform=None, crs="EPSG:4326", gcps=points)
    write_raster(open_bands("scene.tif")[:, 10:, 20:], "part.tif")
    with opened("part.tif") as part:
        found, crs = part.gcps
    assert crs == "EPSG:4326"
    assert [(p.row + 10, p.col + 20, p.x, p.y) for p in found] == [
        (p.row, p.col, p.x, p.y) for p in points
    ]


def test_uneven_selection_is_refused(scene):
    with pytest.raises(InputError, match="x coordinates are not evenly spaced"):
        write_raster(open_bands("scene.tif").isel(x=[0, 1, 5]), "part.tif")


def test_one_component_keeps_its_name(scene):
    write_raster(PCA().fit_transform(open_bands("scene.tif")).sel(component=2), "second.tif")
    with opened("second.tif") as dataset:
        assert dataset.descriptions == ("PC2",)
        assert_allclose(dataset.read(1), Expected(scene).scores[1], rtol=1e-6)


def test_any_dask_graph_can_be_written(scene, small_chunks):
    cube = open_bands("scene.tif").chunk(band=1, y=13, x=50)
    write_raster(cube - cube.max(["y", "x"]), "below.tif")
    assert_array_equal(read("below.tif"), scene - scene.max(axis=(1, 2), keepdims=True).astype(int))


def test_saved_model_is_exact(scene):
    cube = open_bands("scene.tif")
    pca = PCA("99%", standardize=True, scaling="whiten").fit(cube)
    pca.save("model.json")
    loaded = load_model("model.json")
    assert_array_equal(loaded.components_, pca.components_)
    assert_array_equal(loaded.transform(cube), pca.transform(cube))
    assert_array_equal(loaded.reconstruct(cube).band, cube.band)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 99}, "format version 99"),
        ({"format": "other"}, "not a rasterpca model"),
        ({"mean": [1, 2]}, "'mean' is not 4 numbers"),
        ({"eigenvalues": [1, 2, None, 4]}, "'eigenvalues'"),
        ({"eigenvectors": [[1] * 4] * 4}, "length 1"),
        ({"settings": {"scaling": "big"}}, "damaged"),
        ({"bands": 3}, "damaged"),
    ],
)
def test_damaged_model(scene, change, message):
    PCA().fit(scene).save("model.json")
    Path("model.json").write_text(json.dumps(json.loads(Path("model.json").read_text()) | change))
    with pytest.raises(ModelError, match=f"model.json .*{message}"):
        load_model("model.json")


def test_misuse_is_named(scene):
    assert not hasattr(PCA(), "components_")
    with pytest.raises(ModelError, match="not fitted"):
        PCA().transform(scene)
    with pytest.raises(ModelError, match=r"input has 3 bands .* the model has 4"):
        PCA().fit(scene).transform(scene[:3])
    with pytest.raises(InputError, match="open_bands"):
        PCA().fit(["scene.tif"])
    with pytest.raises(rasterpca.OptionError, match="no option 'standardise'"):
        rasterpca.run("scene.tif", standardise=True)


def test_cube_pickles_without_pixels_or_handles():
    pixels = correlated(3, 200, 200).astype("uint16")
    cube = open_bands(write_bands(pixels, **TILES))
    cube.compute()
    pickled = pickle.dumps(cube)
    assert len(pickled) < pixels.nbytes / 10
    assert_array_equal(pickle.loads(pickled), pixels)


def test_a_file_that_was_rewritten_is_read_anew(scene):
    for shift in (0, 1):
        write("changing.tif", scene + shift, **TILES)
        with open_bands("changing.tif") as cube:
            assert_array_equal(cube, scene + shift)


def test_library_is_silent_and_leaves_no_setting_changed(scene, capfd):
    def settings():
        gdal = [get_gdal_config(name) for name in ("GDAL_CACHEMAX", "GTIFF_DIRECT_IO")]
        return gdal, repr(dask.config.config), [pool["num_threads"] for pool in threadpool_info()]

    before, calls = settings(), []
    result = rasterpca.run("scene.tif", "out", n_components=2, progress=lambda *c: calls.append(c))
    assert settings() == before
    assert capfd.readouterr() == ("", "")
    assert calls == [("Measuring", 1, 1), ("Writing", 1, 1)]
    assert all(path.exists() for path in result.files)
    assert_allclose(result.pca.explained_variance_, Expected(scene).eigenvalues[:2])


def test_more_files_than_a_process_may_keep_open():
    pixels = np.random.default_rng(0).integers(1, 255, (300, 20, 20), "uint8")
    assert_array_equal(open_bands(write_bands(pixels)), pixels)
    if Path("/proc/self/fd").exists():
        assert len(list(Path("/proc/self/fd").iterdir())) < 256


def test_few_components_of_many_reordered_bands():
    pixels = correlated(40, 30, 30)
    pixels[7, 3, 4] = np.nan
    cube = xr.DataArray(pixels, {"band": [f"b{n}" for n in range(40)]}, ("band", "y", "x"))
    order = np.random.default_rng(0).permutation(40)
    rebuilt = PCA(3, scaling="whiten").fit(cube).reconstruct(cube[order])
    assert_allclose(rebuilt, Expected(pixels).rebuilt(3)[order], rtol=1e-9)


def test_tilde_is_the_home_folder(scene, monkeypatch, tmp_path):
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(tmp_path / "home"))
    rasterpca.fit("scene.tif", "~/fit").pca.save("~/model.json")
    rasterpca.run(Path("scene.tif").rename("~scene.tif"), "~/run", model="~/model.json")
    write_raster(open_bands("~/run/pcs.tif"), "~/copy.tif")
    assert_allclose(read("home/copy.tif"), Expected(scene).scores, rtol=1e-6)
    assert not Path("~").exists()


def test_image_with_its_bands_last_is_refused():
    array = np.random.default_rng(0).random((80, 70, 6))
    with pytest.raises(InputError, match="its 6 bands last"):
        PCA().fit(array)
    assert_allclose(PCA().fit(np.moveaxis(array, -1, 0)).mean_, array.reshape(-1, 6).mean(axis=0))


def test_arrays_where_names_belong(scene):
    cube = open_bands("scene.tif")
    with pytest.raises(InputError, match="names of files, not a DataArray"):
        open_bands(cube)
    with pytest.raises(rasterpca.OptionError, match=r"^mask is a list"):
        rasterpca.run("scene.tif", mask=[1, 2])
    with pytest.raises(rasterpca.OptionError, match="would hold a GeoTIFF"):
        write_raster(cube, "picture.png")
    assert open_bands("scene.tif", bands=3).band == cube.band[2]
