"""The library on other people's cubes, and the examples in docs/library.md."""

import pickle
import re
import shutil
from datetime import datetime

import dask.array as da
import numpy as np
import odc.stac
import pystac
import pytest
import rioxarray
import stackstac
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from support import ROOT, SAMPLE, TRANSFORM, UTM, Expected, correlated, opened, with_nan, write

from rasterpca import PCA, InputError, ModelError, open_bands, write_raster

# These packages warn of their own use of rasterio, NumPy and Zarr.
pytestmark = pytest.mark.filterwarnings(
    "ignore::Warning:(odc|stackstac|rioxarray|rasterio|zarr|xarray.backends)"
)

NAMES = ["blue", "green", "red", "nir"]
DATES = correlated(4, 140, 90).astype("uint16").reshape(4, 2, 70, 90)  # band, time, y, x
DATES[1, :, :9] = 0
FIRST = with_nan(DATES[:, 0], DATES[:, 0] == 0)


@pytest.fixture
def items(tmp_path):
    result = []
    for month in (1, 2):
        properties = {"proj:epsg": 32633, "proj:shape": [70, 90], "proj:transform": TRANSFORM[:6]}
        ring = [(15, 45.1), (15.1, 45.1), (15.1, 45.2), (15, 45.2), (15, 45.1)]
        geometry = {"type": "Polygon", "coordinates": [ring]}
        item = pystac.Item(
            str(month), geometry, [15, 45.1, 15.1, 45.2], datetime(2020, month, 1), properties
        )
        item.stac_extensions = [
            f"https://stac-extensions.github.io/{name}/v1.1.0/schema.json"
            for name in ("projection", "raster")
        ]
        for name, pixels in zip(NAMES, DATES[:, month - 1], strict=True):
            path = write(tmp_path / f"{month}/{name}.tif", pixels, nodata=0)
            fields = {"raster:bands": [{"nodata": 0, "data_type": "uint16"}]}
            item.add_asset(
                name,
                pystac.Asset(
                    path, media_type=pystac.MediaType.COG, roles=["data"], extra_fields=fields
                ),
            )
        result.append(item)
    return result


def assert_written_in_place(scores, expected, transform=TRANSFORM):
    with opened(write_raster(scores, "scores.tif", overwrite=True)) as dataset:
        assert (dataset.transform, dataset.crs) == (transform, UTM)
        assert_allclose(dataset.read(), expected, rtol=1e-5, atol=1e-5 * np.nanstd(expected))


@pytest.mark.parametrize("options", [{}, {"masked": True}, {"mask_and_scale": True}])
@pytest.mark.parametrize("chunks", [None, {"band": 1, "y": 25, "x": 40}])
def test_rioxarray_gives_the_commands_answer(options, chunks):
    attributes = {"descriptions": NAMES, "scales": [1e-4] * 4, "offsets": [-0.1] * 4}
    write("a.tif", DATES[:, 0], nodata=0, attributes=attributes)
    expected = Expected(FIRST * 1e-4 - 0.1)
    with rioxarray.open_rasterio("a.tif", chunks=chunks, **options) as cube:
        pca = PCA().fit(cube)
        scores = pca.transform(cube)
        assert (pca.n_samples_, pca.model.names) == (expected.count, NAMES)
        assert (scores.chunks is None) == (chunks is None)
        assert (scores.rio.crs, scores.rio.transform()) == (UTM, TRANSFORM)
        assert_array_equal(pca.inverse_transform(scores).band, cube.band)
        assert_written_in_place(pca.transform(cube.sel(band=[3, 1, 2, 4])), expected.scores)
        part = scores.sel(x=slice(500_300, None)).isel(y=slice(20, 50))
        moved = TRANSFORM @ Affine.translation(10, 20)
        assert_written_in_place(part, expected.scores[:, 20:50, 10:], moved)


@pytest.mark.parametrize("library", ["stackstac", "odc-stac"])
def test_stac_cubes_pool_time_and_keep_it(items, library):
    if library == "stackstac":
        cube = stackstac.stack(items, epsg=32633, snap_bounds=False, rescale=False, chunksize=32)
    else:
        cube = odc.stac.load(items, chunks={"x": 32, "y": 32}, anchor="floating")
    expected = Expected(with_nan(DATES, DATES == 0))
    scores = PCA().fit_transform(cube)
    assert scores.dims == ("component", "time", "y", "x")
    assert_array_equal(scores.time, cube.time)
    assert scores.rio.crs == UTM
    assert_allclose(scores, expected.scores, rtol=1e-6)
    assert_written_in_place(scores.isel(time=[1]), expected.scores[:, 1])
    with pytest.raises(InputError, match="isel"):
        write_raster(scores, "both.tif")


def test_any_order_of_dimensions_and_bands(scene):
    cube, expected = open_bands("scene.tif"), Expected(scene)
    pca = PCA(2).fit(cube.transpose("x", "band", "y"))
    shuffled = cube.isel(band=[2, 0, 3, 1]).transpose("y", "x", "band")
    assert_written_in_place(pca.transform(shuffled), expected.scores[:2])
    rebuilt = pca.reconstruct(shuffled)
    assert rebuilt.dims == shuffled.dims
    assert_array_equal(rebuilt.band, shuffled.band)
    assert_allclose(rebuilt, expected.rebuilt(2)[[2, 0, 3, 1]].transpose(1, 2, 0), rtol=1e-6)


def test_dataset_with_a_nodata_value_for_each_band(scene):
    scene[0, 3], scene[1, 5], scene[1, 7, :5] = 1, 2, 1
    variables = {name: (("y", "x"), scene[n], {"nodata": n + 1}) for n, name in enumerate(NAMES)}
    pca = PCA().fit(xr.Dataset(variables | {"crs": 0}))
    expected = Expected(with_nan(scene, scene == np.arange(1, 5)[:, None, None]))
    assert_allclose(pca.loadings_.sel(band="red"), expected.eigenvectors[:, 2])


@pytest.mark.parametrize("dim", [None, "time"])
def test_time_as_the_variables(scene, dim):
    dates = np.arange("2020-01", "2020-05", dtype="M8[M]").astype("M8[ns]")
    series = xr.DataArray(scene, {"time": dates}, ("time", "y", "x"))
    pca = PCA(standardize=True, dim=dim).fit(series)
    assert pca.model.names[1] == "2020-02-01"
    assert_allclose(pca.explained_variance_, Expected(scene, standardize=True).eigenvalues)
    xr.testing.assert_allclose(pca.inverse_transform(pca.transform(series)), series.astype(float))


@pytest.mark.parametrize(
    "wrap", [lambda array: array, lambda array: da.from_array(array, (1, 30, 50), asarray=False)]
)
def test_masked_arrays(wrap):
    masked = wrap(np.ma.masked_equal(DATES[:, 0], 0))
    scores = PCA().fit_transform(masked)
    assert isinstance(scores, da.Array if isinstance(masked, da.Array) else np.ndarray)
    assert_allclose(np.asarray(scores), Expected(FIRST).scores, rtol=1e-6)


def test_infinity_is_invalid():
    pixels = np.where(np.isnan(FIRST), np.inf, FIRST)
    assert_allclose(PCA().fit_transform(pixels), Expected(FIRST).scores, rtol=1e-6)


def test_estimator_pickles_and_shows_itself(scene):
    cube = open_bands("scene.tif").assign_coords(band=["<script>", "b", "c", "d"])
    assert repr(PCA(3, standardize=True)) == "PCA(n_components=3, standardize=True)"
    pca, expected = pickle.loads(pickle.dumps(PCA(2).fit(cube))), Expected(scene)
    assert "4 bands and 6,300 pixels: 2 components" in repr(pca)
    assert "&lt;script&gt;" in pca._repr_html_()
    assert_allclose(pca.variance_table_.loc["PC4", "eigenvalue"], expected.eigenvalues[3])
    assert_allclose(pca.transform(cube), expected.scores[:2], rtol=1e-6)


def test_documented_examples(items):
    shutil.copytree(SAMPLE, "data")
    names = {"items": items}
    for page in ("README.md", "docs/library.md", "docs/scaling.md", "docs/objects.md"):
        for example in re.findall(
            r"```python\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL
        ):
            exec(example, names)
    sample = np.concatenate([open_bands(path) for path in sorted(SAMPLE.glob("*.tif"))])
    with xr.open_zarr("scores.zarr") as stored:
        assert_allclose(stored.scores, Expected(sample).scores[:3], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("chunk_bytes", [500, 5000, 80_000])
def test_array_in_memory_in_many_chunks(chunk_bytes, monkeypatch):
    monkeypatch.setattr("rasterpca.cube.bands.MEMORY_CHUNK_BYTES", chunk_bytes)
    expected = Expected(with_nan(DATES, DATES == 0))
    assert_allclose(PCA(3).fit_transform(DATES), expected.scores[:3], rtol=1e-6)


def test_scale_attributes_are_applied_once_and_to_their_own_bands(scene):
    scales = np.array([1, 0.1, 0.01, 0.001])
    write("a.tif", scene, attributes={"scales": scales})
    write("b.tif", scene, attributes={"scales": [1e-4] * 4})
    with rioxarray.open_rasterio("a.tif") as cube:
        expected = (scene.mean((1, 2)) * scales)[[3, 1]]
        assert_allclose(PCA().fit(cube.sel(band=[4, 2])).mean_, expected, rtol=1e-6)
    with rioxarray.open_rasterio("b.tif", masked=True) as cube:
        assert_allclose(PCA().fit(cube * 1e-4).mean_, scene.mean((1, 2)) * 1e-4, rtol=1e-6)


def test_our_cube_as_a_dataset_and_with_other_dimension_names(scene):
    cube, expected = open_bands("scene.tif"), Expected(scene)
    assert_written_in_place(PCA().fit_transform(cube.to_dataset("band")), expected.scores)
    renamed = cube.rename(y="Northing", x="Easting", band="channel").transpose()
    assert_written_in_place(PCA().fit_transform(renamed), expected.scores)


@pytest.mark.parametrize(("labels", "factor"), [("topleft", 2), ("topleft", 5), ("center", 5)])
def test_coarsened_stackstac_cube_is_written_in_place(items, labels, factor):
    cube = stackstac.stack(
        items[:1], epsg=32633, snap_bounds=False, rescale=False, xy_coords=labels
    )
    coarse = cube.fillna(1).coarsen(x=factor, y=factor).max()
    assert_written_in_place(coarse, coarse[0], TRANSFORM @ Affine.scale(factor))


def test_another_models_scores_opened_with_rioxarray(scene):
    write_raster(PCA().fit_transform(open_bands("scene.tif")), "pcs.tif")
    with rioxarray.open_rasterio("pcs.tif") as scores, pytest.raises(ModelError, match="made by"):
        PCA().fit(scene + 1).inverse_transform(scores)
