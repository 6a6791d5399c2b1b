"""Which bands are used, under which names and in which units."""

import json
import re
from pathlib import Path

import netCDF4
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import Expected, cli, correlated, opened, refusal, report, write, write_bands

import rasterpca
from rasterpca import open_bands

# netCDF4 is built against an older NumPy, and says so.
pytestmark = pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")


def names(cube):
    return cube.band.values.tolist()


def write_envi(pixels, **fields):
    pixels.astype("<i2").tofile("cube.dat")
    count, height, width = pixels.shape
    fields = {"samples": width, "lines": height, "bands": count, "data_type": 2} | fields
    lines = [f"{key.replace('_', ' ')} = {value}" for key, value in fields.items()]
    Path("cube.hdr").write_text(
        "\n".join(["ENVI", "interleave = bsq", "byte order = 0", *lines, ""])
    )


def test_scale_and_offset_are_applied(scene):
    scales, offsets = np.array([1e-4, 1e-3, 2, 1]), np.array([-0.1, 0, 5, 0])
    write("scene.tif", scene, attributes={"scales": scales, "offsets": offsets})
    assert_allclose(open_bands("scene.tif"), (scene.T * scales + offsets).T, rtol=2e-7)


def test_small_steps_on_a_large_offset_survive(scene):
    write("scene.tif", scene, attributes={"scales": [1e-3] * 4, "offsets": [1e7] * 4})
    assert_allclose(report("scene.tif")["eigenvalues"], Expected(scene * 1e-3).eigenvalues, 1e-6)


def test_scale_among_the_files_own_tags(scene):
    write("scene.tif", scene, tags={"scale_factor": "0.0001"})
    assert_allclose(open_bands("scene.tif"), scene * 1e-4, rtol=2e-7)


def test_empty_and_bad_bands_are_dropped_before_masking(small_chunks):
    pixels = correlated(5, 70, 90).astype("int16")
    pixels[1] = pixels[4, :, 3:] = -1  # the last only looks empty
    write("a.tif", pixels, nodata=-1, band_tags=[{}, {}, {"bbl": "0"}, {"bbl": "1"}])
    found = report("a.tif")
    assert found["bands"] == ["a_1", "a_4", "a_5"]
    assert found["notes"][0] == "Left out a_3: flagged as bad.", "Left out a_2: no valid pixel."
    Expected(pixels[[0, 3, 4], :, :3]).check(found)


def test_the_empty_band_of_two_is_named(scene):
    scene[1] = 0
    assert "no valid pixel in b2.tif" in refusal(*write_bands(scene[:2], nodata=0))


@pytest.mark.parametrize("given", ["cube.hdr", "cube.dat", "cube.*"])
def test_envi(scene, given):
    write_envi(
        scene,
        band_names="{a, b, c, d}",
        wavelength="{0.45, 0.55, 1.4, 2.2005}",
        wavelength_units="Micrometers",
        bbl="{1.0, 1, 0.0, 1}",
        reflectance_scale_factor=10000,
    )
    cube = open_bands(given)
    assert (names(cube), cube.wavelength.values.tolist()) == (["a", "b", "d"], [450, 550, 2200.5])
    assert_allclose(cube, scene[[0, 1, 3]] / 10000, rtol=2e-7)


def test_rebuilt_bands_keep_wavelengths_and_units(scene):
    tags = [{"wavelength": str(400 + n), "wavelength_units": "nm"} for n in range(4)]
    write("scene.tif", scene, band_tags=tags, attributes={"units": ["K"] * 4})
    report("scene.tif", "--reconstruct")
    cube = open_bands("pca_out/reconstructed.tif")
    assert cube.wavelength.values.tolist() == [400, 401, 402, 403]
    assert set(cube.unit.values) == {"K"}


def test_different_units_need_standardize(scene):
    write("scene.tif", scene, attributes={"units": ["reflectance", "", "Kelvin", "K"]})
    assert "scene_3 is in K" in refusal("scene.tif")
    Expected(scene, standardize=True).check(report("scene.tif", "--standardize"))
    Expected(scene[1:]).check(report("scene.tif", "--bands", "2-4"))


def test_names_stay_distinct(scene):
    for year in (2000, 2003):
        write(f"{year}.tif", scene[:2], attributes={"descriptions": ["red", "nir"]})
        write(f"{year}/b4.tif", scene[0])
    assert names(open_bands("200?.tif")) == ["2000_red", "2000_nir", "2003_red", "2003_nir"]
    assert names(open_bands("200?.tif", bands="nir")) == ["2000_nir", "2003_nir"]
    assert names(open_bands("*/b4.tif")) == ["2000_b4", "2003_b4"]
    assert names(open_bands(["2000/b4.tif"] * 2)) == ["b4", "b4_2"]


@pytest.mark.parametrize(
    ("wanted", "positions"),
    [
        ("2-4", [1, 2, 3]),
        ("4-3, 2", [3, 2, 1]),
        ("RED,b08", [0, 3]),
        ("1,2", [2, 1]),
        ([1, "1"], [0, 2]),
    ],
)
def test_choosing_bands(scene, wanted, positions):
    write("scene.tif", scene, attributes={"descriptions": ["red", "x", "1", "B8"]})
    assert_array_equal(open_bands("scene.tif", bands=wanted), scene[positions])


@pytest.mark.parametrize("wanted", ["5", "0", "2-9", "swir"])
def test_unknown_band(scene, wanted):
    line = refusal("scene.tif", "--bands", wanted)
    assert f"--bands {wanted} is not in the input, whose bands are scene_1, scene_2" in line


def test_palette_image_is_refused(scene):
    with opened(write("map.tif", scene[0].astype("uint8")), "r+") as dataset:
        dataset.write_colormap(1, {0: (1, 2, 3, 255)})
    assert "map.tif is a palette image" in refusal("scene.tif", "map.tif")


def test_netcdf_variables(scene):
    with netCDF4.Dataset("two.nc", "w") as file:
        for name, size in zip(("time", "y", "x"), scene.shape, strict=True):
            file.createDimension(name, size)
        for name in ("rain", "snow"):
            file.createVariable(name, "f4", ("time", "y", "x"))[:] = scene * (name == "rain")
    assert "several variables: rain, snow" in refusal("two.nc")
    Expected(scene).check(report("two.nc:rain"))
    assert "two.nc:hail" in refusal("two.nc:hail")


def test_emit_good_wavelengths(scene):
    with netCDF4.Dataset("emit.nc", "w") as file:
        dims = ("downtrack", "crosstrack", "bands")
        for name, size in zip(dims, (70, 90, 4), strict=True):
            file.createDimension(name, size)
        file.createVariable("reflectance", "f4", dims)[:] = scene.transpose(1, 2, 0)
        group = file.createGroup("sensor_band_parameters")
        group.createVariable("wavelengths", "f4", "bands")[:] = 400, 900, 1400, 2000
        group.createVariable("good_wavelengths", "u1", "bands")[:] = 1, 1, 0, 1
    Expected(scene[[0, 1, 3]]).check(report("emit.nc:reflectance"))
    assert open_bands("emit.nc:reflectance").wavelength.values.tolist() == [400, 900, 2000]


def test_info_shows_the_decisions_without_reading_the_scene(scene, monkeypatch):
    monkeypatch.setattr("rasterpca.inputs.sampled_fill.THOROUGH", 1000)  # as if it were large
    scene[:, 0] = 0
    files = write_bands(scene, compress="deflate", blockysize=5)
    with opened(files[0]) as dataset:
        damaged = int(dataset.get_tag_item("BLOCK_OFFSET_0_3", "TIFF", 1))
    with open(files[0], "r+b") as file:
        file.seek(damaged)
        file.write(b"\xff" * 99)
    printed = cli("info", *files).stdout
    for words in ("90 x 70 pixels, 30 m", "0 fills the border", "100.8 kB", "3  b3"):
        assert words in printed
    found = json.loads(cli("info", *files, "-k", 2, "--json").stdout)
    assert (found["output_bytes"], found["details"][0]["fill"]) == (2 * 4 * 90 * 70, [0])
    assert "b1.tif cannot be read" in refusal(*files)


def hyperspectral():
    lengths = ", ".join(str(400 + 100 * number) for number in range(20))
    np.random.default_rng(0).normal(size=(20, 12, 12)).astype("float32").tofile("a.img")
    names = ", ".join(f"Band {n} ({400 + 100 * n}.007 Nanometers)" for n in range(20))
    Path("a.hdr").write_text(
        "ENVI\nsamples = 12\nlines = 12\nbands = 20\ndata type = 4\ninterleave = bsq\n"
        f"wavelength units = Nanometers\nwavelength = {{{lengths}}}\nband names = {{{names}}}\n"
    )
    return "a.hdr"


@pytest.mark.parametrize(
    ("keywords", "wavelengths"),
    [
        ({"bands": "450nm-700nm"}, [500, 600, 700]),
        ({"bands": "0.45-0.7 µm,2210nm"}, [500, 600, 700, 2200]),
        ({"bands": ["690nm", 1]}, [700, 400]),
        ({"bands": "1-6", "exclude_bands": "2,600nm-750nm"}, [400, 800, 900]),
        ({"exclude_bands": "3-19,10000nm-12000nm"}, [400, 500, 2300]),
    ],
)
def test_bands_by_wavelength_and_by_exclusion(keywords, wavelengths):
    assert (
        rasterpca.open_bands(hyperspectral(), **keywords).wavelength.values.tolist() == wavelengths
    )


@pytest.mark.parametrize(
    ("names", "wanted", "expected"),
    [
        (["B2", "B4", "B8", "B8A", "B9"], "B4-B9", [1, 2, 3, 4]),
        (["B2", "B4", "B8", "B8A", "B9"], "b08-b02", [2, 1, 0]),
        (["2020-01-01", "2020-02-01", "2020-03-01"], "2020-02-01-2020-03-01", [1, 2]),
    ],
)
def test_a_range_of_names(names, wanted, expected):
    path = write("a.tif", np.ones((len(names), 4, 4)), attributes={"descriptions": names})
    assert rasterpca.info(path, bands=wanted)["bands"] == [names[n] for n in expected]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--bands", "3000nm-4000nm"], "wavelengths are 400 to 2300 nm"),
        (["--bands", "450nm"], "wavelengths are 400 to 2300 nm"),
        (["--exclude-bands", "nir"], "--exclude-bands nir is not in"),
        (["--exclude-bands", "1-20"], "leaves no band"),
    ],
)
def test_a_choice_that_misses_is_refused(options, words):
    assert words in refusal(hyperspectral(), *options)


def test_info_lists_every_band_and_the_page_names_wavelengths():
    path = write("many.tif", np.ones((40, 4, 4)))
    assert "\n40  " in cli("info", path).stdout
    assert "\n20  " in cli("info", path).stdout
    assert re.search(r"\n *3  Band 2 .* 600 ", cli("info", hyperspectral()).stdout)
    report(hyperspectral(), "--bands", "1-5")
    assert ">600.0 nm<" in Path("pca_out/report.html").read_text("utf-8")


def test_info_says_once_what_all_bands_of_a_wide_table_share():
    names = [f"T56JMM_20180629T000241_a_long_name_B0{number}.tif" for number in (2, 3)]
    files = [
        write(name, np.arange(1, 13, dtype="uint16").reshape(3, 4), nodata=0) for name in names
    ]
    for file, name in zip(files, ("B02", "B03"), strict=True):
        with opened(file, "r+") as dataset:
            dataset.descriptions, dataset.units = [name], ["top-of-atmosphere reflectance"]
    table, shared, *_ = cli("info", *files).stdout.split("\n\n")
    assert max(map(len, table.splitlines())) <= 80
    assert all(name in table for name in names)
    assert {"Type: uint16", "Fill: 0"} <= set(shared.splitlines())
