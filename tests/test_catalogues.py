"""Products in their less common forms, and the STAC items of several catalogues."""

import json
import shutil
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import refusal, with_nan, write
from test_landsat import CLEAR, COUNTS, QA, as_text, assert_cube, factors, level1
from test_sentinel_stac_hls import COUNTS as SENTINEL, SCL, TEN, item, safe
from test_urls import PIXELS, host  # noqa: F401

from rasterpca import open_bands

VALID = with_nan(COUNTS, COUNTS == 0)
LEVEL2A = with_nan(
    (SENTINEL - 1000.0 - np.arange(13)[:, None, None]) / 10000, (SENTINEL == 0) | (SCL != 4)
)


def files(**names):
    """Assets for these keys and file names, with the first bands of COUNTS in turn."""
    pairs = zip(names.items(), COUNTS, strict=False)
    return {key: {"href": Path(write(f"item/{name}", band)).name} for (key, name), band in pairs}


def test_band_files_inside_a_safe():
    root = safe("2A", -1000)
    red, blue = (next(root.rglob(f"*{band}_10m.jp2")) for band in ("B04", "B02"))
    assert_cube([red, blue], LEVEL2A[[3, 1]])
    assert_cube(f"{root}/GRANULE/*/IMG_DATA/*/*.jp2", LEVEL2A[TEN], resampling="nearest")
    assert open_bands(next(root.rglob("*B04_60m.jp2"))).shape == (1, 8, 8)
    archive = shutil.make_archive("product", "zip", ".", root)
    assert_cube(f"/vsizip/{archive}/{red.as_posix()}", LEVEL2A[[3]])
    (root / "MTD_MSIL2A.xml").write_text("<damaged")
    assert_cube(red, with_nan(SENTINEL, SENTINEL == 0)[[3]])


@pytest.mark.parametrize(("level", "owner"), [("1C", "OPER"), ("2A", "USER")])
def test_safe_from_before_december_2016(level, owner):
    root = safe(level, 0)
    expected = open_bands(root).compute()
    old = f"S2A_{owner}_MTD_SAFL{level}_PDMC_20160120T071902_R016_V20160120T003331.xml"
    (root / f"MTD_MSIL{level}.xml").rename(root / old)
    tile = f"L{level}_TL_SGS__20160120T053143_A003016_T55KBQ"
    for path in list(root.rglob("T01KAB_*.jp2")):
        name = path.name.replace("T01KAB_SCL", f"S2A_USER_SCL_{tile}")
        path.rename(path.with_name(name.replace("T01KAB", f"S2A_{owner}_MSI_{tile}")))
    assert_cube(root, expected)
    other = shutil.copytree(root / "GRANULE/L2A_T01KAB", root / "GRANULE/other")
    assert "several granules" in refusal(root)
    assert_cube(other, expected)


def test_folder_of_several_hls_granules():
    counts, clouds = COUNTS[:2].astype("int16"), [QA != CLEAR, np.flipud(QA != CLEAR)]
    for kind, day, band, cloud in zip(("S30", "L30"), (161, 165), counts, clouds, strict=True):
        write(f"hls/HLS.{kind}.T19LDD.2022{day}T144027.v2.0.B04.tif", band)
        write(f"hls/HLS.{kind}.T19LDD.2022{day}T144027.v2.0.Fmask.tif", cloud.astype("uint8") * 2)
    cube = assert_cube("hls", with_nan(counts / 10000, clouds))
    assert cube.band.values.tolist() == ["2022-06-10_B04", "2022-06-14_B04"]


@pytest.mark.parametrize("lost", [[4], [4, 5, 6, 7]])
def test_mss_with_null_factors(lost):
    keys = {"SPACECRAFT_ID": "LANDSAT_1", "SENSOR_ID": "MSS", "SUN_ELEVATION": 30}
    keys |= {f"FILE_NAME_BAND_{n}": f"LM01_B{n}.TIF" for n in range(4, 8)}
    keys |= factors("REFLECTANCE", range(4, 8), 1e-5, -0.01)
    keys |= factors("REFLECTANCE", lost, "NULL", "NULL")
    expected = VALID[:4] if len(lost) == 4 else (VALID[1:4] * 1e-5 - 0.01) / 0.5
    assert_cube(level1(keys, [f"LM01_B{n}.TIF" for n in range(4, 8)]), expected)


@pytest.mark.parametrize("key", ["platform", "eo:platform"])
def test_usgs_level1_item_is_calibrated_by_its_mtl(key):
    name = "LC09_L1TP_112081_20220209_20220209_02_T1"
    assets = files(blue=f"{name}_B2.TIF", red=f"{name}_B4.TIF")
    assets["MTL.txt"] = {"href": f"{name}_MTL.txt", "roles": ["metadata"]}
    path = item(assets, **{key: "LANDSAT_9"})
    assert "read as stored" in assert_cube(path, VALID[:2]).attrs["notes"][-1]
    keys = {"SUN_ELEVATION": 30} | factors("REFLECTANCE", range(1, 10), 2e-5, -0.1)
    Path(f"item/{name}_MTL.txt").write_text(as_text({"ALL": keys}))
    cube = assert_cube(path, (VALID[:2] * 2e-5 - 0.1) / 0.5)
    assert cube.unit[0] == "top-of-atmosphere reflectance"


@pytest.mark.parametrize(
    "name", ["LC08_CU_003009_20200101_20210501_02", "LC08_L2SR_081119_20200101_20200823_02_T2"]
)
def test_usgs_ard_and_older_items(name):
    assets = files(**{f"SR_B{n}.TIF": f"{name}_SR_B{n}.TIF" for n in (2, 3)})
    assets = {key: one | {"eo:bands": [n]} for n, (key, one) in enumerate(assets.items())}
    assets["QA_PIXEL.TIF"] = {"href": Path(write(f"item/{name}_QA_PIXEL.TIF", QA)).name}
    path = item(assets, "1.0.0-beta.2", **{"eo:platform": "LANDSAT_8"})
    assert_cube(path, with_nan(COUNTS[:2] * 2.75e-5 - 0.2, QA != CLEAR))


@pytest.mark.parametrize(
    ("platform", "keys", "names"),
    [
        ("landsat-8", ["nir", "swir_2"], ["B5", "B7"]),
        ("landsat-5", ["nir", "swir_1"], ["B4", "B5"]),
        ("sentinel-2a", ["nir_2", "swir_2"], ["B8A", "B11"]),
    ],
)
def test_digital_earth_australia(platform, keys, names):
    counts = np.where(QA == 1, -999, COUNTS.astype("int16"))
    layers = {
        f"nbar_{keys[0]}": counts[3],
        f"nbart_{keys[1]}": counts[1],
        f"nbart_{keys[0]}": counts[0],
        "oa_solar_zenith": counts[4],
        "oa_fmask": np.select([QA == CLEAR, QA == 1], [1, 5], 2).astype("uint8"),
    }
    assets = {
        key: {"href": Path(write(f"item/{n}.tif", values)).name, "eo:bands": [{"name": key}]}
        for n, (key, values) in enumerate(layers.items())
    }
    cube = assert_cube(item(assets, platform=platform), with_nan(counts[:2] / 1e4, QA != CLEAR))
    assert cube.band.values.tolist() == names


def test_item_that_was_derived_from_a_known_sensor():
    assert_cube(item(files(bare="bs.tif", grass="pv.tif"), platform="landsat-8"), COUNTS[:2])


@pytest.mark.parametrize("form", ["/vsicurl/{}", "/vsicurl?url={quoted}"])
def test_item_behind_vsicurl(host, form):  # noqa: F811
    document = {"stac_version": "1.0.0", "properties": {}, "assets": {"a": {"href": "./a.tif"}}}
    Path("item.json").write_text(json.dumps(document))
    url = f"http://{host}/ok/item.json"
    assert_allclose(open_bands(form.format(url, quoted=quote(url, safe=""))), PIXELS)


@pytest.mark.parametrize("folder", ["item", "item/tile"])
def test_files_beside_an_item_are_not_fetched(host, folder):  # noqa: F811
    write(f"{folder}/a.tif", PIXELS + 1)
    path = item({"image": {"href": f"http://{host}/ok/a.tif?sig=1"}})
    assert_allclose(open_bands(path), PIXELS + 1)
    # With a second item that has an a.tif, the one beside them could be either's.
    Path("item/other.json").write_text(Path(path).read_text("utf-8-sig").replace("tile", "other"))
    assert_allclose(open_bands(path), PIXELS + (folder == "item/tile"))
