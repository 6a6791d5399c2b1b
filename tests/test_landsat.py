"""Landsat products, made here in the form of the real ones."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import Expected, correlated, read, refusal, report, with_nan, write

from rasterpca import open_bands

ID = "LC08_L2SP_008059_20191201_20200825_02_T1"
FILL, CLEAR, CLOUD, SHADOW = 1, 21824, 22280, 23888
COUNTS = correlated(8, 40, 50).astype("uint16") + 5000
COUNTS[2, 30] = 0
QA = np.full((40, 50), CLEAR, "uint16")
QA[:3], QA[10:15], QA[20, :9] = FILL, CLOUD, SHADOW
REFLECTANCE = with_nan(COUNTS[:7] * 2.75e-5 - 0.2, (COUNTS[:7] == 0) | (QA == FILL))
CLEAR_REFLECTANCE = with_nan(REFLECTANCE, QA != CLEAR)


def factors(quantity, bands, scale, offset):
    pairs = (("MULT", scale), ("ADD", offset))
    return {f"{quantity}_{part}_BAND_{band}": value for band in bands for part, value in pairs}


def as_text(groups, root="LANDSAT_METADATA_FILE"):
    lines = [f"GROUP = {root}"]
    for name, keys in groups.items():
        lines += [
            f"  GROUP = {name}",
            *(f"    {key} = {json.dumps(value)}" for key, value in keys.items()),
        ]
        lines += [f"  END_GROUP = {name}"]
    return "\n".join([*lines, f"END_GROUP = {root}", "END", ""])


def as_xml(groups):
    def element(name, content):
        inner = (
            "".join(element(*pair) for pair in content.items())
            if isinstance(content, dict)
            else content
        )
        return f"<{name}>{inner}</{name}>"

    return '<?xml version="1.0" encoding="UTF-8"?>' + element("LANDSAT_METADATA_FILE", groups)


def level2(folder="scene", qa=QA, date="2019-12-01"):
    files = {f"BAND_{n}": f"SR_B{n}" for n in range(1, 8)} | {"BAND_ST_B10": "ST_B10"}
    for suffix, pixels in zip(files.values(), COUNTS, strict=True):
        write(f"{folder}/{ID}_{suffix}.TIF", pixels)
    for suffix in ("QA_PIXEL", "QA_RADSAT", "ST_EMIS"):
        write(f"{folder}/{ID}_{suffix}.TIF", qa)
    files["QUALITY_L1_PIXEL"] = "QA_PIXEL"
    groups = {
        "PRODUCT_CONTENTS": {"PROCESSING_LEVEL": "L2SP"}
        | {f"FILE_NAME_{key}": f"{ID}_{suffix}.TIF" for key, suffix in files.items()},
        "IMAGE_ATTRIBUTES": {
            "SPACECRAFT_ID": "LANDSAT_8",
            "SENSOR_ID": "OLI_TIRS",
            "DATE_ACQUIRED": date,
            "SUN_ELEVATION": 30,
        },
        "LEVEL2_SURFACE_REFLECTANCE_PARAMETERS": factors("REFLECTANCE", range(1, 8), 2.75e-5, -0.2),
        "LEVEL2_SURFACE_TEMPERATURE_PARAMETERS": factors(
            "TEMPERATURE", ["ST_B10"], 0.00341802, 149
        ),
        "LEVEL1_PROCESSING_RECORD": {"PROCESSING_LEVEL": "L1TP", "FILE_NAME_BAND_1": "L1_B1.TIF"},
        "LEVEL1_RADIOMETRIC_RESCALING": factors("REFLECTANCE", range(1, 10), 2e-5, -0.1),
    }
    Path(f"{folder}/{ID}_MTL.txt").write_text(as_text(groups))
    Path(f"{folder}/{ID}_MTL.xml").write_text(as_xml(groups))
    Path(f"{folder}/{ID}_MTL.json").write_text(
        json.dumps({"LANDSAT_METADATA_FILE": groups}, sort_keys=True)
    )
    return folder


def level1(keys, names):
    for name, pixels in zip(names, COUNTS, strict=False):
        write(f"etm/{name}", pixels)
    Path("etm/LE07_MTL.txt").write_text(as_text({"ALL": keys}, "L1_METADATA_FILE") + "\0" * 99)
    return "etm"


def assert_cube(inputs, expected, **options):
    cube = open_bands(inputs, **options)
    assert_allclose(cube, expected, rtol=1e-6, atol=1e-7)
    return cube


@pytest.mark.parametrize(
    "given",
    [
        "scene",
        ".",
        "scene/*",
        "scene/*.TIF",
        *(f"scene/{ID}_MTL.{form}" for form in ("txt", "xml", "json")),
    ],
)
def test_level2_is_surface_reflectance_without_fill_or_cloud(given):
    level2()
    cube = assert_cube(given, CLEAR_REFLECTANCE)
    assert cube.band.values.tolist() == [f"B{n}" for n in range(1, 8)]
    assert (cube.role[3], cube.wavelength[3], cube.unit[3]) == ("red", 650, "surface reflectance")


@pytest.mark.parametrize("form", ["tar", "gztar", "zip"])
@pytest.mark.parametrize("nested", [False, True])
def test_archive_is_read_in_place(form, nested):
    level2("pack/scene")
    archive = shutil.make_archive("down load/é", form, "pack" if nested else "pack/scene")
    shutil.rmtree("pack")
    assert_cube(archive, CLEAR_REFLECTANCE)
    assert_cube("down load", CLEAR_REFLECTANCE)
    assert len(list(Path("down load").iterdir())) == 1
    Path(archive).write_bytes(Path(archive).read_bytes()[:20_000])
    assert Path(archive).name in refusal(archive)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("form", ["txt", "xml", "json"])
def test_metadata_saved_on_windows(encoding, form):
    path = Path(level2(), f"{ID}_MTL.{form}")
    path.write_text(path.read_text(), encoding=encoding, newline="\r\n")
    assert_cube(path, CLEAR_REFLECTANCE)


@pytest.mark.parametrize("form", ["txt", "xml", "json"])
def test_truncated_metadata(form):
    path = Path(level2(), f"{ID}_MTL.{form}")
    path.write_text(path.read_text()[:-900])
    assert f"MTL.{form} cannot be read as a product's metadata" in refusal(path)


def test_clouds_option(small_chunks):
    clear = Expected(CLEAR_REFLECTANCE)
    clear.check(report(level2(), "--clouds", "score"), rtol=1e-5)
    scores = ((REFLECTANCE.T - clear.mean) @ clear.eigenvectors.T).T
    assert_allclose(read("pca_out/pcs.tif"), scores, atol=1e-6)
    assert_cube("scene", REFLECTANCE, clouds="fit")


def test_denoise_copies_clouds_unchanged(small_chunks):
    report(level2(), "-k", 2, command="denoise")
    cloudy = np.isin(QA, (CLOUD, SHADOW))
    expected = np.where(cloudy, REFLECTANCE, Expected(CLEAR_REFLECTANCE).rebuilt(2))
    assert_allclose(read("pca_out/denoised.tif"), expected, atol=1e-6)


def test_scene_that_is_all_cloud_is_used_whole():
    qa = np.where(QA == FILL, FILL, CLOUD).astype("uint16")
    qa[5, :9] = CLEAR
    assert "under 1%" in assert_cube(level2(qa=qa), REFLECTANCE).attrs["notes"][-1]


def test_choosing_bands():
    level2()
    assert_cube("scene", CLEAR_REFLECTANCE[[3, 4, 1, 6]], bands="red,nir,2,SR_B7")
    kelvin = with_nan(COUNTS[7:] * 0.00341802 + 149, QA != CLEAR)
    assert_cube("scene", kelvin, bands="thermal")
    assert "B10 is in K" in refusal("scene", "--bands", "4,10")
    loose = [f"scene/{ID}_{name}.TIF" for name in ("SR_B5", "QA_PIXEL", "SR_B4")]
    assert_cube(loose, CLEAR_REFLECTANCE[[4, 3]])
    assert_cube([*loose, f"scene/{ID}_ST_B10.TIF"], [*CLEAR_REFLECTANCE[[4, 3]], *kelvin])


def test_two_dates():
    level2("dates/a"), level2("dates/b", date="2020-06-01")
    cube = assert_cube("dates/*", CLEAR_REFLECTANCE[[3, 4, 3, 4]], bands="4-5")
    assert cube.band.values.tolist()[1:3] == ["2019-12-01_B5", "2020-06-01_B4"]
    assert "holds 2 products" in refusal("dates")


def test_loose_bands_get_only_their_own_tags_and_a_hint():
    cube = assert_cube(level2("my scene") + "/*SR_B[45].TIF", COUNTS[3:5])
    assert cube.attrs["notes"][0].replace('"', "'").endswith("rasterpca run 'my scene'")


def test_without_metadata_qa_layers_still_stay_out_and_mask():
    for path in Path(level2()).glob("*MTL*"):
        path.unlink()
    cube = assert_cube("scene/*.TIF", with_nan(COUNTS, (QA != CLEAR) | (COUNTS == 0)))
    assert "QA_PIXEL" in cube.attrs["notes"][0]


def test_saturated_level2_pixels_are_nodata():
    red = COUNTS[3].copy()
    red[25, :7] = 65535
    write(f"{level2()}/{ID}_SR_B4.TIF", red)
    assert_cube("scene", with_nan(CLEAR_REFLECTANCE[3:4], red == 65535), bands="red")


@pytest.mark.parametrize(
    ("name", "instrument", "clear", "unusable"),
    [
        ("LC08_L1TP_041027_20150604_20170226_01_T1", "OLI", [2720, 3744], [1, 2800, 2976, 6816]),
        ("LT05_L1TP_041027_19950604_20170226_01_T1", "TM", [672, 704, 1696], [1, 674, 752, 928]),
        ("LM05_L1TP_041027_19850604_20170226_01_T2", "MSS", [0, 32], [1, 2, 112]),
        ("LC80410272015155LGN00", "OLI", [20480, 20528, 23552], [1, 53248, 28672]),
    ],
)
def test_bqa(name, instrument, clear, unusable):
    qa = np.resize(np.array(clear + unusable, "uint16"), QA.shape)
    satellite = 8 if instrument == "OLI" else 5
    keys = {"SPACECRAFT_ID": f"LANDSAT_{satellite}", "SENSOR_ID": instrument}
    keys |= {f"FILE_NAME_BAND_{n}": f"{name}_B{n}.TIF" for n in (1, 2)}
    keys["FILE_NAME_BAND_QUALITY"] = Path(write(f"etm/{name}_BQA.TIF", qa)).name
    expected = with_nan(COUNTS[:2], np.isin(qa, unusable))
    assert_cube(level1(keys, [f"{name}_B{n}.TIF" for n in (1, 2)]), expected)
    assert_cube("etm/*_B[12].TIF", expected, mask=f"etm/{name}_BQA.TIF")


@pytest.mark.parametrize("prefix", ["LE07_L1TP_039028_20100702_20160915_01_T1", "renamed"])
def test_level1_is_divided_by_the_suns_elevation(prefix):
    bands = ["1", "2", "3", "4", "5", "6_VCID_1", "7", "8"]
    keys = {"SPACECRAFT_ID": "LANDSAT_7", "SENSOR_ID": "ETM", "SUN_ELEVATION": 30}
    for number, band in enumerate(bands, 1):
        keys[f"FILE_NAME_BAND_{band}"] = f"LE07_L1TP_039028_20100702_20160915_01_T1_B{band}.TIF"
        keys |= factors(
            "RADIANCE" if "VCID" in band else "REFLECTANCE", [band], number * 1e-5, -0.01
        )
    write(f"etm/{prefix}_GM_B4.TIF", QA)
    used = [0, 1, 2, 3, 4, 6]
    expected = (with_nan(COUNTS, COUNTS == 0).T * np.arange(1, 9) * 1e-5 - 0.01).T[used] / 0.5
    assert_cube(level1(keys, [f"{prefix}_B{band}.TIF" for band in bands]), expected)


def test_old_mtl_stays_in_counts():
    names = [f"L5039028_B{n}0.TIF" for n in range(1, 8)]
    keys = {"SPACECRAFT_ID": "Landsat5", "SENSOR_ID": "TM"}
    keys |= {f"BAND{n}_FILE_NAME": name for n, name in enumerate(names, 1)}
    cube = assert_cube(level1(keys, names), with_nan(COUNTS, COUNTS == 0)[[0, 1, 2, 3, 4, 6]])
    assert "counts" in cube.attrs["notes"][0]


def test_folder_without_its_bands(scene):
    for path in Path(level2()).glob("*.TIF"):
        path.unlink()
    assert "None of the band files" in refusal("scene")
    shutil.rmtree("scene")
    assert "holds no Landsat, Sentinel-2, HLS, PlanetScope or STAC product" in refusal(".")


@pytest.mark.parametrize(
    "command",
    [["run", "--reconstruct"], ["run", "--reconstruct", "--clouds", "score"], ["denoise", "-k", 4]],
)
def test_each_dates_clouds_are_its_own_gaps(command):
    level2("first")
    level2("second", np.flipud(QA), "2020-01-02")
    level2("overcast", np.full_like(QA, CLOUD), "2020-02-03")
    name, *options = command
    found = report(
        "first", "second", "overcast", "--bands", "2,5", "--fill-gaps", *options, command=name
    )
    assert len(found["bands"]) == 4
    clear = np.array([QA, np.flipud(QA)]) == CLEAR
    assert_allclose(read("pca_out/observed.tif")[0], 2 * clear.sum(axis=0))
    # The two dates hold the same counts, so each predicts the other exactly.
    expected = with_nan(COUNTS[[1, 4, 1, 4]] * 2.75e-5 - 0.2, ~clear.any(axis=0))
    assert_allclose(read(f"pca_out/{found['files'][name == 'run']}")[:4], expected, atol=1e-5)
