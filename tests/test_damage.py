"""Damaged input, input that changes, and input past a limit: each fails, and is named."""

import gzip
import json
import os
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import rasterio.shutil
from affine import Affine
from numpy.testing import assert_allclose
from support import TILES, Expected, correlated, refusal, report, write

import rasterpca

PIXELS = correlated(2, 120, 130).astype("int16")


def copied(driver, suffix, **options):
    for number, band in enumerate(PIXELS):
        plain = write("plain.tif", band.astype("float32" if driver == "PCRaster" else "int16"))
        rasterio.shutil.copy(plain, f"b{number}.{suffix}", driver=driver, **options)
    return f"b0.{suffix}", f"b1.{suffix}"


def cut(path, share=0.9):
    os.truncate(path, int(os.path.getsize(path) * share))


def vrt(source, size=(130, 120), bands=1):
    inner = f"<SimpleSource><SourceFilename>{source}</SourceFilename></SimpleSource>"
    band = f'<VRTRasterBand dataType="Int16">{inner * bool(source)}</VRTRasterBand>'
    head = f'<VRTDataset rasterXSize="{size[0]}" rasterYSize="{size[1]}">'
    Path("a.vrt").write_text(f"{head}{band * bands}</VRTDataset>")
    return "a.vrt"


@pytest.mark.parametrize(
    ("driver", "suffix", "options"),
    [
        ("netCDF", "nc", {}),
        ("netCDF", "nc", {"format": "NC2"}),
        ("netCDF", "nc", {"format": "NC4"}),
        ("ENVI", "img", {}),
        ("AAIGrid", "asc", {}),
        ("PCIDSK", "pix", {}),
        ("PCRaster", "map", {"PCRASTER_VALUESCALE": "VS_SCALAR"}),
    ],
)
def test_truncated_file(driver, suffix, options):
    files = copied(driver, suffix, **options)
    Expected(PIXELS).check(report(*files, command="fit"), rtol=1e-6)
    cut(files[1], 0.6)
    assert files[1] in refusal(*files, "-o", "out")
    assert files[1] in refusal(vrt(files[1], bands=2), "-o", "out")


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET"])
@pytest.mark.parametrize("with_times", [False, True])
@pytest.mark.filterwarnings("ignore:numpy.ndarray size changed")
def test_netcdf_with_records_that_lacks_its_last_value(form, with_times):
    with netCDF4.Dataset("a.nc", "w", format=form) as file:
        for name, size in {"time": None, "y": 9, "x": 7}.items():
            file.createDimension(name, size)
        if with_times:
            file.createVariable("time", "f8", ("time",))[:] = [0, 1]
        file.createVariable("rain", "i2", ("time", "y", "x"))[:] = PIXELS[:, :9, :7]
    assert len(rasterpca.info("a.nc")["bands"]) == 2
    os.truncate("a.nc", os.path.getsize("a.nc") - 4)
    assert "a.nc is cut short" in refusal("a.nc")


@pytest.mark.parametrize(
    ("form", "name"), [("zip", "/vsizip/a.zip"), ("gztar", "/vsitar/a.tar.gz")]
)
def test_truncated_envi_file_in_an_archive(form, name):
    write("inside/a.img", PIXELS, driver="ENVI")
    shutil.make_archive("a", form, "inside")
    Expected(PIXELS).check(report(f"{name}/a.img", command="fit"))
    cut("inside/a.img")
    shutil.make_archive("b", form, "inside")
    assert "a.img is cut short" in refusal(f"{name.replace('/a.', '/b.')}/a.img", "-o", "out")


def test_truncated_compressed_envi_file():
    path = Path(write("a.img", PIXELS, driver="ENVI"))
    path.write_bytes(gzip.compress(path.read_bytes()))
    Path("a.hdr").write_text(Path("a.hdr").read_text() + "file compression = 1\n")
    Expected(PIXELS).check(report("a.img", command="fit"))
    cut(path)
    assert "a.img is cut short" in refusal("a.img", "-o", "out")


@pytest.mark.parametrize("layout", [{}, TILES])
@pytest.mark.parametrize("change", [cut, os.remove, lambda path: shutil.copy("other.tif", path)])
@pytest.mark.parametrize("through_vrt", [False, True])
@pytest.mark.skipif(os.name == "nt", reason="Windows keeps an open file from being changed")
def test_input_that_changes_between_the_passes(layout, change, through_vrt):
    write("a.tif", PIXELS, **layout), write("other.tif", PIXELS // 2, **layout)

    def progress(name, done, total):
        if (name, done) == ("Measuring", total):
            change("a.tif")

    with pytest.raises(rasterpca.InputError, match=r"a\.tif"):
        rasterpca.run(vrt("a.tif", bands=2) if through_vrt else "a.tif", progress=progress)
    assert not Path("pca_out").exists()


def test_input_that_changes_under_a_cube():
    cube = rasterpca.open_bands(write("a.tif", PIXELS))
    scores = rasterpca.PCA().fit_transform(cube)
    cube.close()
    write("a.tif", PIXELS[::-1], nodata=0)
    with pytest.raises(rasterpca.InputError, match=r"a\.tif changed"):
        scores.compute()


def test_statistics_that_a_gis_saves_meanwhile_are_no_change():
    write("a.tif", PIXELS)
    sidecar = Path("a.tif.aux.xml")
    sidecar.write_text("<PAMDataset/>")
    result = rasterpca.run("a.tif", progress=lambda *_: sidecar.write_text("<PAMDataset />"))
    Expected(PIXELS).check(result.report)


def test_only_damage_is_to_be_fetched_again():
    Path("modis.hdf").write_bytes(b"\x0e\x03\x13\x01" + bytes(5000))
    plain = Path(write("a.tif", PIXELS)).read_bytes()
    no_compression = bytes([3, 1, 3, 0, 1, 0, 0, 0, 1, 0])
    Path("codec.tif").write_bytes(plain.replace(no_compression, no_compression[:8] + b"\x63\x87"))
    Path("catalogue.json").write_text('{"type": "Catalog"}')
    causes = {
        "modis.hdf": "HDF4",
        "codec.tif": "lacks that feature",
        vrt("gone.tif", bands=2): "files it refers to",
        "catalogue.json": "not a STAC item",
    }
    for name, cause in causes.items():
        line = refusal(name)
        assert cause in line
        assert "fetch" not in line.lower()


@pytest.mark.skipif(os.name != "posix" or os.geteuid() == 0, reason="root may read anything")
def test_file_that_we_may_not_read():
    os.chmod(write("a.tif", PIXELS), 0)
    with pytest.raises(rasterpca.InputError, match="that you may read it"):
        rasterpca.info("a.tif")


def test_deeply_nested_json(scene):
    Path("deep.json").write_text('{"a":' * 5000)
    shutil.copy("deep.json", "X_MTL.json")
    assert "X_MTL.json" in refusal("X_MTL.json")
    for options in (["deep.json"], ["--model", "deep.json"], ["--mask", "deep.json"]):
        assert "deep.json" in refusal("scene.tif", *options)
    Path("pca_out").mkdir()
    shutil.copy("deep.json", "pca_out/report.json")
    Expected(scene).check(report("scene.tif"))


@pytest.mark.skipif(os.name != "posix" or os.uname().sysname != "Linux", reason="needs such names")
def test_names_that_are_not_utf8(scene):
    folder = Path(os.fsdecode(b"caf\xe9"))
    assert "not UTF-8" in refusal("scene.tif", "-o", folder, status=2)
    folder.mkdir()
    assert "not UTF-8" in refusal(shutil.copy("scene.tif", folder))


def test_resolution_in_the_wrong_unit(scene):
    assert "--resolution 0.00027 is too fine" in refusal("scene.tif", "--resolution", 0.00027)
    for size in (0.00027, 1):
        write("d.tif", scene, crs="EPSG:4326", transform=Affine(size, 0, 0, 0, -size, 80))
        line = refusal("d.tif", "--resolution", 30)
        assert "--resolution 30 is too coarse" in line
        assert line.endswith("Give it in degrees.")


def test_nodata_that_the_type_cannot_hold(scene):
    write("bytes.tif", (scene // 30).astype("uint8"))
    assert "--nodata -9999 cannot occur in bytes.tif" in refusal("bytes.tif", "--nodata", -9999)
    assert report("bytes.tif", write("dem.tif", scene[0] * 0.1), "--nodata", -9999)


def test_raster_past_the_limit():
    assert "past the limit" in refusal(vrt("", (10**6, 10**6), 2), command="info")


def test_info_does_not_search_a_vast_empty_raster():
    found = rasterpca.info(vrt("", (300_000, 300_000), 2), nodata=0)
    assert "The middle has no valid pixel" in found["notes"][-1]


def test_raster_given_as_the_model(scene):
    with open("vast.json", "wb") as file:
        file.write(b"{")
        file.truncate(2**30)
    for name in ("vast.json", "scene.tif"):
        with pytest.raises(rasterpca.ModelError, match=f"{name} is not a rasterpca model"):
            rasterpca.run("scene.tif", model=name)


@pytest.mark.parametrize("key", ["n_pixels", "scatter"])
@pytest.mark.parametrize("settings", [["--standardize"], ["--method", "mnf"], []])
def test_model_with_changed_moments(scene, key, settings):
    report("scene.tif", *settings, command="fit")
    model = json.loads(Path("pca_out/model.json").read_text())
    Path("edited.json").write_text(json.dumps(model | {key: np.multiply(model[key], 4).tolist()}))
    assert "edited.json is damaged" in refusal("scene.tif", "--model", "edited.json", "-o", "out")


def test_model_of_the_first_release_with_a_changed_scatter():
    stored = Path(__file__).parent / "stored/model-v1.json"
    assert_allclose(rasterpca.load_model(stored).mean_[0], 62.947916666666664)
    Path("edited.json").write_text(stored.read_text().replace("3442.", "3443."))
    with pytest.raises(rasterpca.ModelError, match="damaged"):
        rasterpca.load_model("edited.json")
