"""PlanetScope orders, made here in the form of the real ones."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from support import correlated, refusal, with_nan, write
from test_landsat import assert_cube

SCENE = "order/PSScene/20230315_010339_39_24c2_3B"
COUNTS = correlated(8, 40, 50).astype("uint16")
GAINS = np.linspace(2e-5, 5e-5, 8)
# Rows of clear, snow, shadow, light haze, heavy haze, cloud and fill.
CLASSES = np.arange(40).repeat(50).reshape(40, 50) % 7
UDM2 = np.array([*(n == CLASSES for n in range(6)), CLASSES * 9, CLASSES == 6], "uint8")


def order(count, *images):
    bands = "".join(
        f"<ps:bandSpecificMetadata><ps:bandNumber>{number}</ps:bandNumber>"
        f"<ps:reflectanceCoefficient>{gain}</ps:reflectanceCoefficient></ps:bandSpecificMetadata>"
        for number, gain in enumerate(GAINS[:count], 1)
    )
    for image in images:
        write(f"{SCENE}_{image}.tif", COUNTS[:count])
    write(f"{SCENE}_udm2_clip.tif", UDM2)
    metadata = Path(f"{SCENE}_AnalyticMS{'_8b' if count == 8 else ''}_metadata_clip.xml")
    metadata.write_text(f'<ps:EarthObservation xmlns:ps="urn:ps">{bands}</ps:EarthObservation>')
    return metadata


@pytest.mark.parametrize("given", ["order", "order/*/*", "order/*/*.tif", "order.zip"])
def test_radiance_becomes_reflectance(given):
    order(4, "AnalyticMS_clip")
    shutil.make_archive("order", "zip", "order")
    expected = (COUNTS.T * GAINS).T[:4]
    assert_cube(given, with_nan(expected, CLASSES > 1))
    assert_cube(given, with_nan(expected, CLASSES == 6)[[3, 2]], clouds="fit", bands="nir,red")


def test_surface_reflectance_is_preferred():
    metadata = order(8, "AnalyticMS_8b_clip", "AnalyticMS_SR_8b_harmonized_clip")
    cube = assert_cube(metadata, with_nan(COUNTS / 10000, CLASSES > 1))
    assert (cube.role[5], cube.unit[5]) == ("red", "surface reflectance")


def test_masks_without_metadata():
    order(4, "AnalyticMS_clip").unlink()
    assert_cube("order/*/*", with_nan(COUNTS[:4], CLASSES > 1))
    first = write("x_DN_udm.tif", np.choose(CLASSES, [0, 0, 2, 2, 4, 64, 1]).astype("uint8"))
    for mask in (f"{SCENE}_udm2_clip.tif", first):
        assert_cube(f"{SCENE}_AnalyticMS_clip.tif", with_nan(COUNTS[:4], CLASSES > 1), mask=mask)


def test_incomplete_order():
    assert "None of the band files" in refusal(order(4))
    metadata = order(4, "AnalyticMS_clip")
    metadata.write_text(metadata.read_text()[:-99])
    assert "cannot be read as a product's metadata" in refusal("order")
