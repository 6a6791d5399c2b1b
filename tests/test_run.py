"""The commands, from files to files."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import (
    TILES,
    Expected,
    cli,
    correlated,
    opened,
    read,
    report,
    with_nan,
    write,
    write_bands,
)

import rasterpca
from rasterpca.engine.budget import Budget


def test_sample(sample):
    result = cli("run", *sample)
    expected = Expected(np.concatenate([read(path) for path in sample]))
    saved = json.loads(Path("pca_out/report.json").read_text())
    expected.check(saved)
    assert saved["bands"] == ["b1", "b2", "b3", "b4", "b5", "b7"]
    assert sorted(saved["files"]) == sorted(path.name for path in Path("pca_out").iterdir())
    with opened("pca_out/pcs.tif") as scores, opened(sample[0]) as band:
        assert (scores.transform, scores.crs, scores.shape) == (
            band.transform,
            band.crs,
            band.shape,
        )
        assert scores.descriptions == ("PC1", "PC2", "PC3", "PC4", "PC5", "PC6")
        assert (scores.dtypes[0], scores.compression) == ("float32", None)
        assert np.isnan(scores.nodata)
        assert_allclose(scores.read(), expected.scores, rtol=1e-6, atol=1e-9)
    assert f"{expected.eigenvalues[0]:.7g}" in result.stdout
    assert f"b7 {expected.eigenvectors[0, 5]:.4f}" in " ".join(result.stdout.split())
    assert "Kept 6 of 6" in result.stdout


@pytest.mark.parametrize(
    "layout",
    [{}, TILES, {"compress": "lzw", "blockysize": 1}, {"compress": "zstd", "blockysize": 70}],
)
@pytest.mark.parametrize("interleave", ["band", "pixel"])
@pytest.mark.parametrize("bands", [3, 33])
@pytest.mark.parametrize("cache", [True, False])
def test_any_layout_in_many_chunks(layout, interleave, bands, cache, small_chunks, monkeypatch):
    if not cache:  # as on a scene that is larger than memory
        monkeypatch.setattr(Budget, "spare_bytes", lambda *_: 0)
    pixels = correlated(bands, 70, 90).astype("uint16")
    pixels[:, :40, :45] = pixels[1, 50, ::3] = 0
    write("scene.tif", pixels, nodata=0, interleave=interleave, **layout)
    expected = Expected(with_nan(pixels, pixels == 0))
    expected.check(report("scene.tif", "-k", 3))
    assert_allclose(read("pca_out/pcs.tif"), expected.scores[:3], rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize(
    "dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "float32", "float64"]
)
def test_every_real_type(dtype):
    pixels = (correlated(3, 20, 30) // 100).astype(dtype)
    if np.dtype(dtype).itemsize >= 4 and dtype != "float32":
        pixels += 2**30  # more digits than float32 has
    pixels[0, 3] = 7
    Expected(with_nan(pixels, pixels == 7)).check(report(*write_bands(pixels, nodata=7)), 1e-7)


def test_mixed_files_with_nodata_mask_and_nan():
    pixels = correlated(4, 30, 40)
    keep = np.ones((30, 40), bool)
    pixels[0, :5], pixels[1, :, :5], pixels[2, 9, 9], keep[20:, 30:] = -1, np.nan, np.inf, False
    files = [
        write("a.tif", pixels[0].astype("int16"), nodata=-1),
        write("b.tif", pixels[1:3].astype("float32")),
        write("c.tif", pixels[3].astype("uint16"), mask=keep),
    ]
    expected = Expected(with_nan(pixels, (pixels == -1) | np.isinf(pixels) | ~keep))
    found = report(*files)
    expected.check(found)
    assert found["bands"] == ["a", "b_1", "b_2", "c"]
    assert_allclose(read("pca_out/pcs.tif"), expected.scores, rtol=1e-6)


def test_nodata_option_overrides_the_tag(scene):
    scene[0, 5], scene[1, 7] = 1, 2
    write("scene.tif", scene, nodata=1)
    Expected(with_nan(scene, scene == 2)).check(report("scene.tif", "--nodata", 2))
    Expected(scene).check(report("scene.tif", "--nodata", "none"))


def test_a_large_offset_changes_nothing(small_chunks):
    pixels = correlated(4, 70, 90) / 64
    write("far.tif", pixels + 1e9, **TILES)
    found, expected = report("far.tif", "--reconstruct"), Expected(pixels)
    assert_allclose(found["eigenvalues"], expected.eigenvalues, rtol=1e-6)
    assert_allclose(read("pca_out/pcs.tif"), expected.scores, atol=1e-5)
    assert_allclose(read("pca_out/reconstructed.tif") - 1e9, pixels, atol=1e-6)


@pytest.mark.parametrize("bands", [5, 224])
def test_model_has_the_same_bits_with_any_resources(bands, small_chunks):
    write("scene.tif", correlated(bands, 70, 90).astype("float32") / 7, **TILES)
    models = set()
    for options in (["--threads", 1], ["--threads", 2], ["--threads", 8], ["--memory", "200MiB"]):
        report("scene.tif", "-k", 2, *options)
        models.add(Path("pca_out/model.json").read_bytes())
    assert len(models) == 1


@pytest.mark.parametrize("standardize", [False, True])
def test_denoise_is_top_k_in_the_bands_units(scene, standardize, small_chunks):
    names = ("blue", "green", "red", "nir")
    write("scene.tif", scene, attributes={"descriptions": names})
    options = ["scene.tif", "-k", 2, *["--standardize"] * standardize]
    found = report(*options, "-o", "denoised", command="denoise")
    report(*options, "--reconstruct", "--scaling", "whiten")
    rebuilt = Expected(scene, standardize).rebuilt(2)
    for path in ("denoised/denoised.tif", "pca_out/reconstructed.tif"):
        with opened(path) as dataset:
            assert dataset.descriptions == names
            assert_allclose(dataset.read(), rebuilt, rtol=1e-6)
    error = np.sqrt(((rebuilt - scene) ** 2).mean(axis=(1, 2)))
    assert_allclose(found["reconstruction_rmse"], error)


def test_all_components_rebuild_the_input_exactly(scene):
    report("scene.tif", "--reconstruct")
    assert_array_equal(read("pca_out/reconstructed.tif"), scene)


def test_statistics_tags_are_those_of_the_pixels(scene, small_chunks):
    scene[:, :30] = 1
    write("scene.tif", scene, nodata=1)
    report("scene.tif", "-k", 2, "--reconstruct", "--scaling", "sqrt")
    rasterpca.write_raster(rasterpca.open_bands("scene.tif"), "copy.tif")
    for path in ("pca_out/pcs.tif", "pca_out/reconstructed.tif", "copy.tif"):
        with opened(path) as dataset:
            for index, band in enumerate(dataset.read().astype(float), 1):
                tags = dataset.tags(index)
                found = [
                    float(tags[f"STATISTICS_{n}"]) for n in ("MINIMUM", "MAXIMUM", "MEAN", "STDDEV")
                ]
                wanted = [f(band) for f in (np.nanmin, np.nanmax, np.nanmean, np.nanstd)]
                assert_allclose(found, wanted, atol=1e-6 * wanted[3])


@pytest.mark.parametrize("codec", ["deflate", "zstd"])
def test_compression_keeps_the_pixels(scene, codec, small_chunks):
    report("scene.tif", "--compress", codec)
    with opened("pca_out/pcs.tif") as dataset:
        assert dataset.compression.name == codec
        assert_allclose(dataset.read(), Expected(scene).scores, rtol=1e-6)


def test_band_names_stay_text(scene):
    names = ("=1+1", "[red]x[/red]", 'a,"b"', "é\x1b[31m")
    write("scene.tif", scene, attributes={"descriptions": names})
    Path("scene.tif.aux.xml").write_text(  # a TIFF's own XML cannot hold the escape
        '<PAMDataset><PAMRasterBand band="4"><Description>é&#27;[31m</Description>'
        "</PAMRasterBand></PAMDataset>",
        encoding="utf-8",
    )
    printed = cli("run", "scene.tif").stdout
    assert "[red]x[/red]" in printed
    assert "é\\x1b[31m" in printed
    with open("pca_out/eigenvectors.csv", encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header[3:] == ["'=1+1", *names[1:]]
    expected = Expected(scene)
    assert [row[0] for row in rows] == ["PC1", "PC2", "PC3", "PC4"]
    numbers = np.array([row[1:] for row in rows], float)
    assert_allclose(numbers[:, 0], expected.eigenvalues)
    assert_allclose(numbers[:, 1], expected.eigenvalues / expected.eigenvalues.sum())
    assert_allclose(numbers[:, 2:], expected.eigenvectors)


def test_json_is_the_saved_report_and_quiet_is_silent(scene):
    assert report("scene.tif") == json.loads(Path("pca_out/report.json").read_text())
    result = cli("run", "scene.tif", "--quiet", "--overwrite")
    assert (result.exit_code, result.output) == (0, "")
