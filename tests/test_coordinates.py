"""A cube's place, as xarray coordinates and in the files that xarray writes."""

import numpy as np
import pytest
import rioxarray
import xarray as xr
from affine import Affine
from numpy.testing import assert_array_equal
from support import TRANSFORM, UTM, correlated, opened, read, write

from rasterpca import PCA, open_bands, write_raster

# netCDF4 is built against an older NumPy, and says so.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")

VALUES = correlated(3, 20, 30)


def place(path):
    with opened(path) as dataset:
        return dataset.transform, dataset.crs


@pytest.mark.parametrize(
    ("grid", "label"),
    [(TRANSFORM, 0), (TRANSFORM, 0.5), (Affine(30, 0, 500_000, 0, -30, 5_000_025), 0)],
)
def test_a_stackstac_cube_that_lost_its_attributes(grid, label):
    x, y = grid.c + 30 * (np.arange(30) + label), grid.f - 30 * (np.arange(20) + label)
    cube = xr.DataArray(VALUES, {"x": x, "y": y, "epsg": 32633}, ("band", "y", "x"))
    scores = PCA().fit_transform(cube).isel(x=slice(4, None))
    assert place(write_raster(scores, "a.tif")) == (grid @ Affine.translation(4, 0), UTM)


@pytest.mark.parametrize(
    ("dims", "units", "top", "crs"),
    [
        (("lat", "lon"), None, 50, "EPSG:4326"),
        (("Latitude", "Longitude"), None, 50, "EPSG:4326"),
        (("y", "x"), ("degrees_north", "degrees_east"), 50, "EPSG:4326"),
        (("y", "x"), None, 50, None),
        (("rlat", "rlon"), ("degrees", "degrees"), 50, None),
        (("lat", "lon"), None, 5000, None),
    ],
)
def test_latitudes_and_longitudes_give_a_crs(dims, units, top, crs):
    centres = top - 0.25 - np.arange(20) / 2, 10.25 + np.arange(30) / 2
    cube = xr.DataArray(VALUES, dict(zip(dims, centres, strict=True)), ("band", *dims))
    for dim, unit in zip(dims, units or (), strict=False):
        cube[dim].attrs["units"] = unit
    written = write_raster(PCA().fit_transform(cube), "a.tif")
    assert place(written) == (Affine(0.5, 0, 10, 0, -0.5, top), crs)


@pytest.mark.parametrize(
    ("crs", "grid"),
    [
        (UTM, TRANSFORM),
        ("EPSG:4326", Affine(0.5, 0, 10, 0, -0.5, 50)),
        ("EPSG:2263", Affine(100, 0, 980_000, 0, -100, 200_000)),
        (None, TRANSFORM),
        (UTM, TRANSFORM @ Affine.rotation(20)),
        (None, Affine.identity()),
    ],
)
@pytest.mark.parametrize("name", ["a.nc", "a.zarr"])
@pytest.mark.parametrize("of_scores", [False, True])
def test_netcdf_and_zarr_keep_their_place(crs, grid, name, of_scores):
    cube = open_bands(write("a.tif", VALUES, crs=crs, transform=grid))
    cube = (PCA(2).fit_transform(cube) if of_scores else cube).isel(y=slice(3, None)).compute()
    cube.to_netcdf(name) if name == "a.nc" else cube.to_dataset().to_zarr(name, zarr_format=2)
    assert_array_equal(open_bands(name), cube)
    if grid.is_rectilinear and not grid.is_identity:
        with opened(name) as dataset:
            assert_array_equal(dataset.read(), cube)
            assert dataset.crs == crs
            assert dataset.transform.almost_equals(grid @ Affine.translation(0, 3))
    if not grid.is_identity:
        found, its_crs = place(write_raster(open_bands(name), "again.tif"))
        assert found.almost_equals(grid @ Affine.translation(0, 3))
        assert its_crs == crs


@pytest.mark.filterwarnings("ignore::Warning:rioxarray")
def test_scores_of_a_rioxarray_cube_keep_their_place_in_netcdf():
    with rioxarray.open_rasterio(write("a.tif", VALUES)) as cube:
        before = dict(cube.x.attrs)
        scores = PCA(2).fit_transform(cube * 2)
    assert cube.x.attrs == before
    scores.to_netcdf("a.nc")
    assert place("a.nc") == (TRANSFORM, UTM)
    assert_array_equal(read("a.nc"), scores)


@pytest.mark.filterwarnings("ignore::Warning:rioxarray")
@pytest.mark.parametrize(("step", "start"), [(1, 0), (1, 3), (2, 4)])
@pytest.mark.parametrize("is_bottom_up", [False, True])
def test_a_netcdf_file_whose_geotransform_is_from_before_a_slice(step, start, is_bottom_up):
    part = slice(start, None, step)
    with rioxarray.open_rasterio(write("a.tif", VALUES)) as whole:
        cut = whole.rio.write_coordinate_system().isel(x=part, y=part)
        cut.sortby("y", ascending=is_bottom_up).to_dataset(name="v").to_netcdf("a.nc")
    cube, corner = open_bands("a.nc"), start + 0.5 - step / 2
    assert_array_equal(cube, VALUES[:, part, part])
    expected = TRANSFORM @ Affine.translation(corner, corner) @ Affine.scale(step)
    assert place(write_raster(cube, "b.tif")) == (expected, UTM)
