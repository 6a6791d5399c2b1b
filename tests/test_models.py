"""Saved models: run --model, inverse, and how a model recognises its bands."""

from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rasterio.windows import Window
from support import (
    SAMPLE,
    Expected,
    cli,
    correlated,
    opened,
    read,
    refusal,
    report,
    write,
    write_bands,
)

import rasterpca
from rasterpca import ModelError
from rasterpca.core.variables import Variable, matching_order
from rasterpca.inputs.products.sensors.landsat import ETM, OLI
from rasterpca.inputs.products.sensors.sentinel2 import MSI

STORED = Path(__file__).parent / "stored"


def scores_by(expected, pixels):
    return ((pixels.T - expected.mean) / expected.divisor @ expected.eigenvectors.T).T


def test_version_1_files_still_open():
    bands = []
    for number in (2, 3, 4):
        with opened(SAMPLE / f"b{number}.tif") as dataset:
            bands.append(dataset.read(1, window=Window(42, 195, 12, 8)))
    expected = Expected(bands, standardize=True)
    pca = rasterpca.load_model(STORED / "model-v1.json")
    assert (pca.n_samples_, pca.model.names) == (96, ["b2", "b3", "b4"])
    assert_allclose(pca.components_, expected.eigenvectors[:2])
    back = rasterpca.inverse(STORED / "pcs-v1.tif", model=STORED / "model-v1.json")
    assert_allclose(read(back.files[0]), expected.rebuilt(2), rtol=1e-6)


@pytest.mark.parametrize("settings", [[], ["--standardize", "--scaling", "whiten"]])
def test_apply_then_invert_gives_the_input_back(scene, settings, small_chunks):
    assert report("scene.tif", *settings, "-o", "model", command="fit")["files"][0] == "model.json"
    other = correlated(4, 40, 50, seed=1).astype("uint16")
    report(write("other.tif", other), "--model", "model/model.json")
    assert cli("inverse", "pca_out/pcs.tif", "--model", "model/model.json").exit_code == 0
    assert_allclose(read("pca_out/reconstructed.tif"), other, rtol=1e-6)
    report("other.tif", "--model", "model/model.json")
    assert Path("pca_out/reconstructed.tif").exists()  # it is another command's


@pytest.mark.parametrize("reconstruct", [False, True])
def test_applied_model_is_not_refitted(scene, reconstruct):
    report("scene.tif", "-o", "model", command="fit")
    other, expected = correlated(4, 40, 50, seed=1), Expected(scene)
    options = ["--model", "model/model.json", "-k", 2, *["--reconstruct"] * reconstruct]
    found = report(write("other.tif", other), *options)
    scores = scores_by(expected, other)[:2]
    expected.check(found)
    with opened("pca_out/pcs.tif") as dataset:
        assert_allclose(dataset.read(), scores, rtol=1e-6)
        assert_allclose(float(dataset.tags(2)["STATISTICS_STDDEV"]), scores[1].std(), rtol=1e-6)
    if reconstruct:
        error = read("pca_out/reconstructed.tif") - other
        assert_allclose(found["reconstruction_rmse"], np.sqrt((error**2).mean((1, 2))), rtol=1e-5)


def test_file_names_go_by_position_unless_they_are_the_models_own(scene):
    files = write_bands(scene)
    report(*files, "-o", "model", command="fit")
    expected = Expected(scene)
    found = report(files[2], files[0], files[3], files[1], "--model", "model/model.json")
    assert "Reordered" in found["notes"][0]
    assert_allclose(read("pca_out/pcs.tif"), expected.scores, rtol=1e-6)
    report(*write_bands(scene, "x{}.tif")[::-1], "--model", "model/model.json")
    assert_allclose(read("pca_out/pcs.tif"), scores_by(expected, scene[::-1]), rtol=1e-6)


def test_other_bands_are_refused(scene):
    write("a.tif", scene, attributes={"descriptions": ["blue", "green", "red", "nir"]})
    write("b.tif", scene, attributes={"descriptions": ["blue", "green", "red", "swir16"]})
    report("a.tif", "--bands", "2-4", "-o", "model", command="fit")
    model = ["--model", "model/model.json"]
    line = refusal("a.tif", *model)
    assert "has 4 bands (blue, green, red, nir) and the model has 3" in line
    assert line.endswith("Add --bands green,red,nir")
    assert "has swir16 where the model has nir" in refusal("b.tif", "--bands", "2-4", *model)
    assert "--standardize" in refusal("a.tif", "--standardize", *model, status=2)
    assert "gone.json cannot be read" in refusal("a.tif", "--model", "gone.json")
    assert "model.json" in refusal("a.tif", "--bands", "2-4", *model, "-o", "model", "--overwrite")


@pytest.mark.parametrize("stored_as", ["uint16", "float32"])
@pytest.mark.parametrize("tagged", [True, False])
def test_counts_are_refused_where_the_model_saw_reflectance(scene, stored_as, tagged):
    if tagged:
        write("seen.tif", scene, attributes={"scales": [1e-4] * 4})
    else:
        write("seen.tif", scene * 1e-4)
    report("seen.tif", "-o", "model", command="fit")
    line = refusal(write("raw.tif", scene.astype(stored_as)), "--model", "model/model.json")
    assert "has raw_1 in counts and the model has seen_1 in scaled values" in line


def of_sensor(sensor, *names):
    bands = {band.name: band for band in sensor}
    return [Variable(n, bands[n].role, bands[n].wavelength, identified=True) for n in names]


def test_roles_outrank_names():
    landsat8 = of_sensor(OLI, "B2", "B3", "B4")
    assert matching_order(landsat8, of_sensor(ETM, "B3", "B1", "B2"), "", "") == [1, 2, 0]
    assert matching_order(landsat8, of_sensor(MSI, "B04", "B03", "B02"), "", "") == [2, 1, 0]
    with pytest.raises(ModelError, match=r"7 has B4 \(nir08, 840 nm\) where 8 has B2 \(blue"):
        matching_order(landsat8, of_sensor(ETM, "B2", "B3", "B4"), "8", "7")


def test_wavelengths_outrank_names():
    def dated(year, *wavelengths):
        return [
            Variable(f"{year} {n}", wavelength=nm, identified=True)
            for n, nm in enumerate(wavelengths)
        ]

    assert matching_order(dated(2000, 500, 505, 510), dated(2003, 514, 509, 504), "", "") == [
        2,
        1,
        0,
    ]
    with pytest.raises(ModelError, match="900 nm"):
        matching_order(dated(2000, 500, 600), dated(2003, 500, 900), "", "")


def test_inverse_of_edited_or_fewer_components(scene):
    report("scene.tif")
    scores, expected = read("pca_out/pcs.tif"), Expected(scene)
    scores[:, :5] = 0
    write("edited.tif", scores[:2])
    write("named.tif", scores[[2]], attributes={"descriptions": ["PC3"]})
    mean = expected.mean[:, None, None]
    third = expected.rebuilt(3) - expected.rebuilt(2) + mean
    for path, rebuilt in (("edited.tif", expected.rebuilt(2)), ("named.tif", third)):
        rebuilt[:, :5] = mean
        back = rasterpca.inverse(path, "back", model="pca_out/model.json", overwrite=True)
        assert_allclose(read(back.files[0]), rebuilt, rtol=1e-6)


def test_inverse_refuses_another_models_components(scene):
    report("scene.tif", "--reconstruct")
    report("scene.tif", "--scaling", "whiten", "-o", "other")
    model = ["--model", "pca_out/model.json"]
    assert "were made by model" in refusal("other/pcs.tif", *model, "-o", "back", command="inverse")
    write("five.tif", np.ones((5, 3, 3)))
    assert "have 5 components" in refusal("five.tif", *model, "-o", "back", command="inverse")
    line = refusal("pca_out/pcs.tif", *model, "--overwrite", command="inverse")
    assert "holds a result of `rasterpca run`" in line


def test_model_with_a_changed_digit_is_refused(scene):
    found = report("scene.tif")
    path = Path("pca_out/model.json")
    path.write_text(path.read_text().replace(repr(found["mean"][0]), "5000.0"))
    with pytest.raises(ModelError, match="not those that were saved"):
        rasterpca.load_model(path)


def test_a_cube_that_the_user_scaled_or_renamed_is_taken_as_it_is_now(scene):
    cube = rasterpca.open_bands("scene.tif")
    pca = rasterpca.PCA().fit((cube * 1e-4).assign_coords(band=list("abcd")))
    assert_allclose(pca.transform(cube * 1e-4), Expected(scene * 1e-4).scores, atol=1e-7)
    with pytest.raises(ModelError, match="in counts"):
        pca.transform(cube)
    with pytest.raises(ModelError, match="has x where the model has d"):
        pca.transform((cube * 1e-4).assign_coords(band=list("abcx")))


def test_scenes_that_lack_different_bands_are_not_paired_by_position(scene):
    for number in (1, 2):
        write(f"e{number}.tif", scene * (np.arange(4) != number)[:, None, None], nodata=0)
    report("e1.tif", "-o", "model", command="fit")
    assert "has e2_2 where the model has e1_3" in refusal("e2.tif", "--model", "model/model.json")
    assert "has e2_2 where" in refusal("--scene", "e1.tif", "--scene", "e2.tif", command="fit")


def test_band_numbers_that_end_file_names(scene):
    report(*write_bands(scene, "2020_B{}.tif"), "-o", "model", command="fit")
    report(*write_bands(scene, "2021_B{}.tif")[::-1], "--model", "model/model.json")
    assert_allclose(read("pca_out/pcs.tif"), Expected(scene).scores, rtol=1e-6)
    notes = report(*write_bands(scene, "x{}.tif"), "--model", "model/model.json")["notes"]
    assert notes[0].startswith("Matched the model by position: x1 as 2020_B1")


def test_components_in_files_of_their_own(scene):
    pca, expected = rasterpca.run("scene.tif").pca, Expected(scene)
    files = [write(f"edited_pc{n}.tif", expected.scores[n - 1]) for n in (3, 1)]
    rebuilt = expected.rebuilt(3) - expected.rebuilt(2) + expected.rebuilt(1)
    assert_allclose(read(rasterpca.inverse(files, "a", model=pca).files[0]), rebuilt, rtol=1e-6)
    unnamed = write("other.tif", expected.scores[0])
    assert "count from PC1" in rasterpca.inverse(unnamed, "b", model=pca).notes[0]
    with pytest.raises(rasterpca.InputError, match="Only some of"):
        rasterpca.inverse([files[0], unnamed], "c", model=pca)
    first = pca.transform(rasterpca.open_bands("scene.tif")).sel(component=1)
    assert_allclose(pca.inverse_transform(first), expected.rebuilt(1), rtol=1e-6)


def test_model_url_is_refused_without_its_signature(scene):
    line = refusal("scene.tif", "--model", "http://127.0.0.1/model.json?sig=hunter2")
    assert line.startswith("Error: http://127.0.0.1/model.json is a URL")


def test_a_denoisers_model_cannot_be_continued(scene):
    rasterpca.denoise_files("scene.tif", plots=False)
    with pytest.raises(ModelError, match="written by denoise"):
        rasterpca.load_model("pca_out/model.json").partial_fit(scene)


def test_settings_of_a_saved_model_can_be_turned_off(scene):
    holed = scene.astype("float32")
    holed[0, 30:40] = np.nan
    write("holed.tif", holed)
    pca = rasterpca.fit("holed.tif", "m", fill_gaps=True, scaling="whiten", standardize=True).pca
    assert not np.isnan(read(rasterpca.run("holed.tif", "a", model=pca).files[0])).any()
    result = rasterpca.run("holed.tif", "b", model="m/model.json", fill_gaps=False, scaling="none")
    assert np.isnan(read(result.files[0])[:, 30:40]).all()
    repeated = report(*result.report["command_line"].split()[2:])
    assert (repeated["fill_gaps"], repeated["scaling"]) == (False, "none")
    with pytest.raises(rasterpca.OptionError, match="fitted with it"):
        rasterpca.run("holed.tif", "c", model=pca, standardize=False)
