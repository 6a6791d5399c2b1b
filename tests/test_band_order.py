"""Scenes whose files sort in different orders."""

import numpy as np
import pytest
from support import Expected, correlated, refusal, report, write

from rasterpca import PCA, open_bands

PIXELS = correlated(4, 30, 60)
ROLES = ["blue", "green", "red", "nir"]
SCENES = ["--scene", "west/*.tif", "--scene", "east/*.tif"]


def halves(west, east):
    sides = zip(("west", "east"), (west, east), np.split(PIXELS, 2, axis=2), strict=True)
    return [
        [write(f"{side}/{name}.tif", band) for name, band in zip(names, half, strict=True)]
        for side, names, half in sides
    ]


@pytest.mark.parametrize(
    ("west", "east"),
    [
        (ROLES, ["x_Blue_v1", "x_green_v1", "x_Red_v1", "x_NIR08_v1"]),
        (["B02", "B03", "B04", "B10"], ["sr_band2_x", "sr_band3_x", "sr_band4_x", "sr_band10_x"]),
        (["w_dem", "w_ndvi", "w_rain", "w_slope"], ["dem_e", "ndvi_e", "wet_e", "Slope_e"]),
        (["B2", "B3", "B4", "B5"], ["B1", "B2", "B3", "B4"]),
        (ROLES, ["e_blue", "e_green", "e_red", "e_nir"]),
    ],
)
def test_names_pair_the_bands(west, east):
    halves(west, east)
    order = np.argsort(west)
    Expected(PIXELS[order]).check(report(*SCENES, command="fit"))


@pytest.mark.parametrize(
    ("west", "east"),
    [
        (["w_B1", "w_B2", "w_B3", "w_B4"], [f"e_{role}" for role in ROLES]),
        (ROLES, ["B02", "B03", "B04", "B08"]),
        (["a_08", "a_09", "a_10", "a_11"], ["x_8", "x_9", "x_10", "x_11"]),
    ],
)
def test_names_that_cannot_pair_the_bands_are_refused(west, east):
    paths = halves(west, east)
    assert "sort in different orders" in refusal(*SCENES)
    fitted = PCA().fit(open_bands(paths[0])).partial_fit(open_bands(paths[1]))
    np.testing.assert_allclose(fitted.explained_variance_, Expected(PIXELS).eigenvalues)


def test_file_names_pair_with_described_bands():
    halves(ROLES, ROLES)
    write("west.tif", PIXELS[:, :, :30], attributes={"descriptions": ROLES})
    Expected(PIXELS).check(report("--scene", "west.tif", "--scene", "east/*.tif", command="fit"))


def test_a_stack_without_names_is_not_paired_with_an_alphabet():
    halves(ROLES, ROLES)
    write("west.tif", PIXELS[:, :, :30])
    assert "blue, green, nir, red" in refusal("--scene", "west.tif", "--scene", "east/*.tif")


def test_a_bare_array_goes_by_position():
    halves(ROLES, ROLES)
    cube = open_bands("west/*.tif")
    pca = PCA().fit(cube)
    np.testing.assert_allclose(pca.transform(cube.values), pca.transform(cube))
