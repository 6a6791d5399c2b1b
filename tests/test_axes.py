"""netCDF, HDF5 and Zarr variables: their axes, their dates and their place."""

from itertools import permutations

import cftime
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
from affine import Affine
from numpy.testing import assert_array_equal
from rasterio.crs import CRS
from support import TRANSFORM, UTM, Expected, correlated, opened, refusal, report, with_nan, write

from rasterpca import open_bands, write_raster
from rasterpca.io.multidim import view
from rasterpca.io.multidim.dates import iso_dates
from rasterpca.io.read.describe import describe
from rasterpca.io.read.sampling import coarse

# netCDF4 is built against an older NumPy, and says so.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")

VALUES = correlated(5, 40, 48).astype("float32")
DEGREES = Affine(0.5, 0, 100, 0, -0.5, 20)
DATES = [f"rain_2020-0{month}-01" for month in range(1, 6)]


def series(values=VALUES, with_units=True):
    _, height, width = values.shape
    north, east = ({"units": f"degrees_{way}"} if with_units else {} for way in ("north", "east"))
    coordinates = {
        "time": np.arange("2020-01", "2020-06", dtype="M8[M]").astype("M8[ns]"),
        "lat": ("lat", 19.75 - np.arange(height) / 2, north),
        "lon": ("lon", 100.25 + np.arange(width) / 2, east),
    }
    return xr.DataArray(values, coordinates, ("time", "lat", "lon"), "rain")


def place(cube):
    with opened(write_raster(cube, "written.tif", overwrite=True)) as dataset:
        return dataset.transform, dataset.crs


def hdf5(values, attributes=None, **others):
    with h5py.File("cube.h5", "w") as file:
        file.create_dataset("site/cube", data=values).attrs.update(attributes or {})
        for name, array in others.items():
            file[f"site/about/{name}"] = array
    return "cube.h5:site/cube"


@pytest.mark.parametrize("order", list(permutations(("time", "lat", "lon"))))
@pytest.mark.parametrize("form", ["plain", "classic", "south first", "chunked", "square", "bare"])
def test_any_order_of_axes(order, form, small_chunks):
    values = VALUES[:, :5, :5] if form == "square" else VALUES
    array = series(values, with_units=form != "bare")
    array = array[:, ::-1] if form == "south first" else array
    if form == "chunked":
        array.encoding = {"chunksizes": (3, 4, 5), "zlib": True}
    array.transpose(*order).to_netcdf(
        "a.nc", format="NETCDF3_64BIT" if form == "classic" else "NETCDF4"
    )
    cube = open_bands("a.nc")
    assert_array_equal(cube, values)
    assert cube.band.values.tolist() == DATES
    assert place(cube) == (DEGREES, CRS.from_epsg(4326))


@pytest.mark.parametrize("order", [("lat", "lon", "time"), ("time", "lat", "lon")])
@pytest.mark.parametrize("name", ["a.h5:rain", "a.zarr"])
def test_hdf5_and_zarr_with_coordinates(order, name):
    array = series()[:, ::-1].transpose(*order)
    array.to_netcdf("a.h5")
    array.to_dataset().to_zarr("a.zarr", zarr_format=2)
    cube = open_bands(name)
    assert_array_equal(cube.sortby("y", ascending=False), VALUES)
    assert cube.y.max() == 19.75
    assert cube.band.values[2].endswith("2020-03-01")
    assert place(cube)[1] == CRS.from_epsg(4326)


def test_two_band_axes_and_a_choice_of_bands():
    both = xr.concat([series(), series(VALUES + 1)], xr.DataArray([850, 500], dims="level"))
    both.transpose("lon", "time", "lat", "level").to_netcdf("a.nc")
    cube = open_bands("a.nc", bands="2-5,9,1")
    expected = np.stack([VALUES, VALUES + 1], axis=1).reshape(10, 40, 48)
    assert_array_equal(cube, expected[[1, 2, 3, 4, 8, 0]])
    assert cube.band.values[0] == "rain_2020-01-01_500"


def test_packed_values_fill_and_valid_range_of_a_transposed_variable():
    counts = VALUES.astype("int16")
    counts[:, :3], counts[2, 9, 9] = -1, 9000
    with netCDF4.Dataset("a.nc", "w") as file:
        for name, size in zip(("band", "y", "x"), counts.shape, strict=True):
            file.createDimension(name, size)
        variable = file.createVariable("v", "i2", ("y", "x", "band"), fill_value=-1)
        variable[:] = counts.transpose(1, 2, 0)
        variable.setncatts({"scale_factor": 0.5, "valid_range": np.array([0, 8000], "i2")})
    assert_array_equal(open_bands("a.nc"), with_nan(counts, (counts < 0) | (counts > 8000)) / 2)


def test_projected_coordinates_in_kilometres():
    x, y = 500.025 + np.arange(48) * 0.03, 4999.995 - np.arange(40) * 0.03
    coordinates = {"x": ("x", x, {"units": "km"}), "y": ("y", y, {"units": "km"})}
    coordinates["crs"] = (), 0, {"crs_wkt": CRS.from_user_input(UTM).to_wkt()}
    array = xr.DataArray(VALUES, coordinates, ("band", "y", "x"), "v", {"grid_mapping": "crs"})
    array.transpose("x", "y", "band").to_netcdf("a.nc")
    transform, crs = place(open_bands("a.nc"))
    assert transform.almost_equals(TRANSFORM)
    assert crs == UTM


@pytest.mark.parametrize(
    "dims",
    [
        ("band", "y", "x"),
        ("number_of_lines", "pixels_per_line", "wavelength_3d"),
        ("scanline", "spectral_channel", "ground_pixel"),
        ("a", "b", "c"),
    ],
)
@pytest.mark.parametrize("with_geolocation", [False, True])
def test_a_swath_is_not_turned_over(dims, with_geolocation):
    band = {"band": 0, "number_of_lines": 2, "scanline": 1, "a": 2 * with_geolocation}[dims[0]]
    array = xr.DataArray(np.moveaxis(VALUES, 0, band), dims=dims, name="v")
    if with_geolocation:
        image, (rows, columns) = dims[:band] + dims[band + 1 :], np.indices((40, 48)) / 10
        array = array.assign_coords(lat=(image, rows + columns), lon=(image, columns - rows))
    array.to_netcdf("a.nc")
    cube = open_bands("a.nc:v")
    assert_array_equal(cube, VALUES)
    assert place(cube) == (Affine.identity(), None)


@pytest.mark.parametrize("place_given", [{}, {"crs": None, "transform": None}])
def test_what_gdal_wrote_comes_back(place_given):
    from rasterio.shutil import copy

    copy(write("a.tif", VALUES[0], **place_given), "a.nc", driver="netCDF")
    assert_array_equal(open_bands("a.nc")[0], VALUES[0])
    assert place(open_bands("a.nc")) == place(open_bands("a.tif"))


@pytest.mark.parametrize("band", [0, 1, 2])
@pytest.mark.parametrize("evidence", ["wavelengths", "attribute", "geolocation", "names"])
def test_plain_hdf5_by_what_lies_beside_it(band, evidence):
    names, nanometres = ["Line", "Sample"], np.linspace(400, 800, 5)
    names.insert(band, "Wavelength")
    keywords = {
        "wavelengths": {"Wavelength": nanometres},
        "attribute": {"attributes": {"wavelengths": nanometres}},
        "geolocation": {"Latitude": np.zeros((40, 48)), "Time": np.arange(40)},
        "names": {"attributes": {"DimensionNames": ",".join(names)}},
    }
    cube = open_bands(hdf5(np.moveaxis(VALUES, 0, band), **keywords[evidence]))
    assert_array_equal(cube, VALUES)
    if evidence == "wavelengths":
        assert_array_equal(cube.wavelength, nanometres)


def test_axes_that_nothing_names():
    Expected(VALUES).check(report(hdf5(VALUES)))
    Expected(VALUES).check(report("cube.h5"))
    for values in (VALUES.transpose(1, 2, 0), VALUES.transpose(1, 0, 2), np.ones((9, 9, 30))):
        line = refusal(hdf5(values))
        assert f"cube.h5:site/cube has axes of {' x '.join(map(str, values.shape))}" in line
        assert "DimensionNames" in line


def test_large_chunks_are_read_in_parts_and_sampled_as_gdal_would(monkeypatch):
    monkeypatch.setattr(view, "LARGEST_BLOCK_BYTES", 10_000)
    array = series()[:, ::-1].transpose("time", "lon", "lat")
    array.to_netcdf("a.nc", encoding={"rain": {"chunksizes": (1, 48, 40), "zlib": True}})
    ours, gdals = (describe(path).bands[1] for path in ("a.nc", write("a.tif", VALUES)))
    assert ours.raster.block == (10, 48)
    window = ours.raster.grid.window._replace(top=3, left=7)
    assert_array_equal(coarse(ours.planes, window, 11), coarse(gdals.planes, window, 11))


@pytest.mark.parametrize(
    "calendar",
    ["standard", "proleptic_gregorian", "julian", "noleap", "365_day", "all_leap", "360_day"],
)
@pytest.mark.parametrize(
    ("units", "largest"),
    [
        ("hours since 1-1-1 00:00:0.0", 18_000_000),
        ("days since 1850-01-01", 90_000),
        ("seconds since 1981-01-01T12:30:00Z", 2_000_000_000),
        ("minutes since 1999-12-30 18:00:00 -06:00", 2_000_000),
    ],
)
def test_dates_agree_with_cftime(calendar, units, largest):
    values = np.random.default_rng(0).integers(largest, size=200)
    expected = [date.isoformat() for date in cftime.num2date(values, units, calendar)]
    found = iso_dates(values.tolist(), units.lower(), calendar)
    assert found == [text[: len(found[0])] for text in expected]
    assert len(set(found)) == len(set(expected))


def test_dates_are_as_fine_as_they_need_to_be():
    assert iso_dates([0, 6], "hours since 2020-02-29", "") == [
        "2020-02-29T00:00",
        "2020-02-29T06:00",
    ]
    assert iso_dates([0.5, 13.5], "months since 1960-01-01", "") == ["1960-01-16", "1961-02-15"]
    assert iso_dates([0, 9.97e36], "days since 2020-01-01", "") is None
    assert iso_dates([0, 1], "metres", "") is None


def test_one_variable_of_several_files():
    for name, months in {"a.nc": slice(2), "b.nc": slice(2, None)}.items():
        rain = series().isel(time=months)
        xr.Dataset({"rain": rain, "error": rain / 10}).to_netcdf(name)
    cube = open_bands("*.nc:rain")
    assert cube.band.values.tolist() == DATES
    assert_array_equal(cube, VALUES)
    assert "No file matches x*.nc" in refusal("x*.nc:rain")


def test_threads_open_and_read_one_file_at_once(small_chunks):
    series().transpose("lat", "lon", "time").to_netcdf("rain.nc")
    for _ in range(10):
        with open_bands("rain.nc", nodata="none", memory="200MiB") as cube:
            assert_array_equal(cube.compute(num_workers=8), VALUES)
