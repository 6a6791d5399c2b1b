"""Sentinel-2, STAC and HLS products, made here in the form of the real ones."""

import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from affine import Affine
from numpy.testing import assert_allclose
from support import TRANSFORM, correlated, refusal, with_nan, write

from rasterpca import open_bands

MSI = ["B01", "B02", "B03", "B04", "B05", "B06", "B07", "B08", "B8A", "B09", "B10", "B11", "B12"]
TEN = [1, 2, 3, 4, 5, 6, 7, 8, 11, 12]
METRES = dict(zip(MSI, [60, 10, 10, 10, 20, 20, 20, 10, 20, 60, 60, 20, 20], strict=True))
# Constant over 6 x 6 pixels, so that every resolution holds the same picture.
COUNTS = correlated(13, 8, 8).astype("uint16").repeat(6, 1).repeat(6, 2)
COUNTS[:, :6] = 0
SCL = np.full((48, 48), 4, "uint8")
SCL[12:14], SCL[20:22], SCL[30:32], SCL[40:42] = 3, 8, 9, 10
LOSSLESS = {"driver": "JP2OpenJPEG", "quality": 100, "reversible": True}


def write_at(path, pixels, metres, **profile):
    step = metres // 10
    return write(path, pixels[::step, ::step], transform=TRANSFORM @ Affine.scale(step), **profile)


def safe(level, offset):
    root = Path(f"S2A_MSIL{level}_20230821.SAFE")
    granule = root / "GRANULE/L2A_T01KAB"
    for band, pixels in zip(MSI, COUNTS, strict=True):
        if level == "1C":
            write_at(granule / f"IMG_DATA/T01KAB_{band}.jp2", pixels, METRES[band], **LOSSLESS)
        elif band != "B10":
            for metres in {METRES[band], 60}:
                path = granule / f"IMG_DATA/R{metres}m/T01KAB_{band}_{metres}m.jp2"
                write_at(path, pixels // (1 if metres == METRES[band] else 2), metres, **LOSSLESS)
    if level == "2A":
        write_at(granule / "IMG_DATA/R20m/T01KAB_SCL_20m.jp2", SCL, 20, **LOSSLESS)
    write(granule / "QI_DATA/MSK_DETFOO_B04.jp2", SCL, **LOSSLESS)
    divisor, shift = (
        ("QUANTIFICATION_VALUE", "RADIO") if level == "1C" else ("BOA_QUANTIFICATION_VALUE", "BOA")
    )
    offsets = [
        f'<{shift}_ADD_OFFSET band_id="{n}">{offset - n}</{shift}_ADD_OFFSET>' for n in range(13)
    ]
    (root / f"MTD_MSIL{level}.xml").write_text(
        '<n1:Product xmlns:n1="urn:psd"><n1:General_Info><AOT_QUANTIFICATION_VALUE>1000'
        f"</AOT_QUANTIFICATION_VALUE><{divisor}>10000</{divisor}>{''.join(offsets) * bool(offset)}"
        "</n1:General_Info></n1:Product>"
    )
    return root


@pytest.mark.parametrize("level", ["1C", "2A"])
@pytest.mark.parametrize("offset", [0, -1000])
@pytest.mark.parametrize("form", ["folder", "zip", "metadata"])
def test_safe(level, offset, form, small_chunks):
    root = safe(level, offset)
    given = {"folder": root, "metadata": root / f"MTD_MSIL{level}.xml"}.get(form)
    cube = open_bands(
        given or shutil.make_archive("product", "zip", ".", root), resampling="nearest"
    )
    offsets = (offset - np.arange(13)[:, None, None]) * bool(offset)
    invalid = (COUNTS == 0) | ((SCL != 4) & (level == "2A"))
    assert cube.band.values.tolist() == [MSI[n] for n in TEN]
    assert_allclose(cube, with_nan((COUNTS + offsets) / 10000, invalid)[TEN], rtol=1e-6)


def test_saturated_pixels_are_nodata():
    root, blue, classes = safe("2A", 0), COUNTS[1].copy(), np.full_like(SCL, 4)
    blue[10], classes[20:22] = 32767, 1
    write(next(root.rglob("*B02_10m.jp2")), blue, **LOSSLESS)
    write_at(next(root.rglob("*SCL_20m.jp2")), classes, 20, **LOSSLESS)
    expected = with_nan(blue / 10000, np.isin(blue, (0, 32767)) | (classes == 1))
    assert_allclose(open_bands(root, bands="B02")[0], expected, rtol=1e-6)
    blue[blue == 0] = np.median(blue)  # the fill of HLS is another
    write("hls/HLS.L30.T19LDD.2022165T144027.v2.0.B02.tif", blue.clip(0, 12000).astype("int16"))
    assert_allclose(open_bands("hls")[0], with_nan(blue / 10000, blue == 32767), rtol=1e-6)
    loose = write("HLSL30.020_B02_doy2022165.tif", blue.clip(0, 12000).astype("i2"), nodata=-9999)
    assert_allclose(open_bands(loose)[0], with_nan(blue, blue == 32767))


def test_sentinel_band_numbers_are_the_sensors():
    cube = open_bands(safe("1C", 0), bands="8-9,8A,nir,swir1,b2")
    assert cube.band.values.tolist() == ["B08", "B8A", "B09", "B8A_2", "B08_2", "B11", "B02"]


def test_clouds_do_not_bleed_into_coarser_pixels():
    root = safe("2A", 0)
    brighter = np.where(SCL == 4, COUNTS[1], 20_000).astype("uint16")
    write(next(root.rglob("*B02_10m.jp2")), brighter, **LOSSLESS)
    cube = open_bands(root, bands="B02", resolution=180)
    assert_allclose(cube[0], with_nan(COUNTS[1], COUNTS[1] == 0)[::6, ::6] / 10000, rtol=1e-6)


def item(assets, version="1.0.0", **properties):
    document = {"type": "Feature", "stac_version": version, "id": "tile", "properties": properties}
    Path("item/item.json").write_text(
        json.dumps(document | {"assets": assets}), encoding="utf-8-sig"
    )
    return "item/item.json"


def asset(version, href, name, wavelength, **stored):
    spectral = {"common_name": name, "center_wavelength": wavelength}
    if version == "1.0.0":
        return {"href": href, "eo:bands": [spectral], "raster:bands": [stored]}
    shared = {key if key == "nodata" else f"raster:{key}": value for key, value in stored.items()}
    return {
        "href": href,
        "bands": [{f"eo:{key}": value for key, value in spectral.items()}],
        **shared,
    }


@pytest.mark.parametrize("version", ["1.0.0", "1.1.0"])
@pytest.mark.parametrize("given", ["item", "item/item.json"])
def test_stac_item_of_an_unknown_sensor(version, given):
    assets = {"preview": {"href": write("item/p.tif", SCL)[5:], "roles": ["visual"]}}
    for number, (name, wavelength) in enumerate([("nir", 0.8), ("pan", 0.6), ("blue", 0.45)]):
        write(f"item/my {name}.tif", COUNTS[number] + 7)
        href = f"./my%20{name}.tif"
        assets[name] = asset(version, href, name, wavelength, scale=0.5, offset=-1, nodata=7)
    item(assets, version)
    cube = open_bands(given)
    assert (cube.band.values.tolist(), cube.wavelength.values.tolist()) == (
        ["blue", "nir"],
        [450, 800],
    )
    assert_allclose(cube, with_nan((COUNTS + 7) * 0.5 - 1, COUNTS == 0)[[2, 0]])


def test_stac_asset_of_several_bands():
    write("item/image.tif", COUNTS[:3], nodata=0)
    bands = [{"name": name.title(), "common_name": name} for name in ("red", "green", "nir")]
    cube = open_bands(item({"image": {"href": "image.tif", "eo:bands": bands}}), bands="nir,red")
    assert_allclose(cube, with_nan(COUNTS, COUNTS == 0)[[2, 0]])


@pytest.mark.parametrize(
    ("stored", "properties", "divisor", "offset"),
    [
        ({"scale": 1e-4, "offset": -0.1}, {}, 1, -0.1),
        ({"scale": 1e-4, "offset": -0.1}, {"earthsearch:boa_offset_applied": True}, 1, 0),
        ({"scale": 1e-4, "offset": -0.1}, {"earthsearch:boa_offset_applied": False}, 10, 0),
        ({}, {"s2:processing_baseline": "05.09"}, 1, -0.1),
        ({}, {"s2:processing_baseline": "02.14"}, 1, 0),
        ({}, {"processing:version": "05.09"}, 1, -0.1),
        ({}, {"processing:version": "5.2.0"}, 1, 0),
        ({}, {"processing:version": "05.09", "earthsearch:boa_offset_applied": True}, 1, 0),
    ],
)
def test_sentinel_item_and_its_offset(stored, properties, divisor, offset):
    counts = COUNTS // divisor
    assets = {"scl": {"href": Path(write_at("item/classes.tif", SCL, 20)).name}}
    for number, name, wavelength in [(5, "rededge", 0.74), (1, "blue", 0.49), (0, "coastal", 0.44)]:
        write(f"item/{name}.tif", counts[number])
        assets[name] = asset("1.0.0", f"{name}.tif", name, wavelength, **stored)
    cube = open_bands(item(assets, platform="sentinel-2b", **properties))
    assert cube.band.values.tolist() == ["B02", "B06"]
    expected = with_nan(counts * 1e-4 + offset, (counts == 0) | (SCL != 4))
    assert_allclose(cube, expected[[1, 5]], rtol=1e-6)


@pytest.mark.parametrize("form", ["counts", "float counts", "reflectance", "tagged"])
def test_sentinel_item_that_states_no_scale(form):
    counts = COUNTS[1].copy()
    counts[20, 20] = 65535
    expected = with_nan(counts * 1e-4 - 0.1, np.isin(counts, (0, 65535)))
    stored = {"float counts": counts.astype("f4"), "reflectance": expected.astype("f4")}
    tags = {"scales": [1e-4], "offsets": [-0.1]} if form == "tagged" else {}
    write("item/B02.tif", stored.get(form, counts), attributes=tags)
    baseline = {} if tags else {"s2:processing_baseline": "05.09"}
    cube = open_bands(item({"B02": {"href": "B02.tif"}}, platform="sentinel-2b", **baseline))
    assert_allclose(cube[0], expected, rtol=1e-6)


def test_zip_with_backslashes():
    root = safe("2A", -1000)
    with zipfile.ZipFile("product.zip", "w") as archive:
        for path in filter(Path.is_file, root.rglob("*")):
            archive.writestr("\\".join(path.parts), path.read_bytes())
    assert_allclose(open_bands("product.zip"), open_bands(root))


def test_json_that_is_no_item():
    Path("search.json").write_text('{"type": "FeatureCollection", "features": [{}]}')
    assert "not a STAC item or ItemCollection" in refusal("search.json")


@pytest.mark.parametrize("given", ["hls", "hls/*.tif", "in another case"])
@pytest.mark.parametrize(("kind", "swir"), [("L30", "B06"), ("S30", "B11")])
def test_hls(given, kind, swir):
    granule = f"hls/HLS.{kind}.T19LDD.2022165T144027.v2.0"
    counts = np.where(COUNTS == 0, -9999, COUNTS.astype("int16"))
    fmask = np.select([SCL == 3, SCL == 8, SCL == 9], [8, 2, 255], 0b1110_0000).astype("uint8")
    write(f"{granule}.B04.tif", counts[0], attributes={"scales": [1e-4]})
    write(f"{granule}.{swir}.tif", counts[1])
    write(f"{granule}.B09.tif", counts[2])
    write(f"{granule}.Fmask.tif", fmask)
    write(f"{granule}.SZA.tif", COUNTS[3])
    if given == "in another case":
        given = [str(path.with_suffix(".TIF")) for path in sorted(Path("hls").iterdir())]
    cube = open_bands(given)
    assert cube.role.values.tolist() == ["red", "swir16"]
    invalid = (COUNTS[:2] == 0) | np.isin(SCL, (3, 8, 9))
    assert_allclose(cube, with_nan(counts[:2] * 1e-4, invalid), rtol=1e-6)
