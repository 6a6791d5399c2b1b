"""--cog, --split, --flip and stretch."""

from pathlib import Path

import numpy as np
import pytest
import rasterio
from affine import Affine
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rasterio.enums import ColorInterp
from rio_cogeo.cogeo import cog_validate
from support import (
    TILES,
    TRANSFORM,
    Expected,
    cli,
    correlated,
    opened,
    read,
    refusal,
    report,
    with_nan,
    write,
)

import rasterpca
from rasterpca.core.stretch import decorrelation


def rasters(folder="pca_out"):
    return sorted(path.name for path in Path(folder).glob("*.tif"))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("options", [[], ["--compress", "zstd"], ["--dtype", "input"]])
def test_cog_is_valid_and_holds_the_same(options):
    pixels = correlated(3, 600, 1100).astype("uint16")
    write("m.tif", (np.indices((600, 1100))[1] > 99).astype("uint8"))
    arguments = [write("s.tif", pixels), "--mask", "m.tif", "--reconstruct", *options]
    report(*arguments, "-o", "plain")
    report(*arguments, "--cog")
    for name in rasters("plain"):
        assert cog_validate(f"pca_out/{name}", strict=True, quiet=True) == (True, [], [])
        with opened(f"pca_out/{name}") as cog, opened(f"plain/{name}") as plain:
            assert_array_equal(cog.read(), plain.read())
            assert_array_equal(cog.read_masks(), plain.read_masks())
            assert (cog.tags(), cog.tags(2), cog.descriptions) == (
                plain.tags(),
                plain.tags(2),
                plain.descriptions,
            )
            assert (cog.overviews(1), cog.compression) == ([2, 4], plain.compression)
            halved = plain.read()[..., 100:].reshape(3, 300, 2, 500, 2).mean(axis=(2, 4))
            assert_allclose(cog.read(out_shape=(3, 300, 550))[..., 50:], halved, atol=0.51)
    assert len(list(Path("pca_out").iterdir())) == len(list(Path("plain").iterdir()))


def test_split_writes_a_file_for_each_component(scene, small_chunks):
    report("scene.tif", "--split")
    assert rasters() == ["pc1.tif", "pc2.tif", "pc3.tif", "pc4.tif"]
    found = report("scene.tif", "--split", "-k", "95%", "--compress", "deflate")
    assert rasters() == found["files"][:2] == ["pc1.tif", "pc2.tif"]
    expected = Expected(scene)
    with opened("pca_out/pc2.tif") as second:
        assert second.descriptions == ("PC2",)
        assert_allclose(second.read(1), expected.scores[1], atol=1e-3)
        assert_allclose(float(second.tags(1)["STATISTICS_STDDEV"]), expected.scores[1].std())
    cli("inverse", "pca_out/pc2.tif", "pca_out/pc1.tif", "--model", "pca_out/model.json", "-o", "i")
    assert_allclose(read("i/reconstructed.tif"), expected.rebuilt(2), rtol=1e-6)


def test_split_leaves_a_strangers_file_that_it_does_not_need(scene):
    write("pca_out/pc4.tif", scene)
    report("scene.tif", "--split", "-k", "95%")
    assert_array_equal(read("pca_out/pc4.tif"), scene)


def test_split_scenes_have_a_mosaic(scene):
    east = write("east.tif", scene[..., 40:], transform=TRANSFORM @ Affine.translation(40, 0))
    report("--scene", write("west.tif", scene[..., :40]), "--scene", east, "--split", "--cog")
    assert rasters("pca_out/east") == ["pc1.tif", "pc2.tif", "pc3.tif", "pc4.tif"]
    assert_allclose(read("pca_out/pcs.vrt"), Expected(scene).scores, atol=1e-3)


def test_flip_is_recorded_and_inverted(scene):
    expected, signs = Expected(scene), np.array([1, -1, 1, -1])
    found = report("scene.tif", "--flip", "4,2")
    assert found["flip"] == [2, 4]
    assert_allclose(found["eigenvectors"], expected.eigenvectors * signs[:, None], atol=1e-9)
    assert_allclose(read("pca_out/pcs.tif"), expected.scores * signs[:, None, None], atol=1e-3)
    pca = rasterpca.load_model("pca_out/model.json")
    assert_allclose(pca.inverse_transform(read("pca_out/pcs.tif")), scene, atol=1e-2)
    assert_allclose(pca.partial_fit(scene).components_, found["eigenvectors"], atol=1e-9)
    again = report("scene.tif", "--model", "pca_out/model.json", "--flip", "1,2", "-o", "again")
    assert again["flip"] == [1, 4]
    assert_allclose(read("again/pcs.tif")[:2], [-expected.scores[0], expected.scores[1]], atol=1e-3)
    assert "1 to 4" in refusal("scene.tif", "--flip", 5, "-o", "new")
    assert "2,4" in refusal("scene.tif", "--flip", "0", "-o", "new", status=2)


@given(st.integers(0, 999), st.integers(3, 9), st.booleans())
def test_stretched_bands_are_uncorrelated_before_clipping(seed, bands, standardize):
    pixels = correlated(bands, 20, 20, seed)
    model = rasterpca.PCA(standardize=standardize).fit(pixels).model
    result = decorrelation(model).apply(pixels, float).reshape(bands, -1)
    assert_allclose(np.cov(result), 42.5**2 * np.eye(bands), atol=1e-6)
    assert_allclose(result.mean(axis=1), 127.5)


@pytest.mark.parametrize("bands", [3, 4])
def test_stretch_opens_in_colour_with_a_mask(small_chunks, bands):
    pixels = with_nan(correlated(bands, 70, 90), np.tri(70, 90, -30))
    files = report(write("s.tif", pixels, **TILES), command="stretch")["files"]
    assert files == ["stretch.tif", "stretch.html", "stretch.qml"]
    assert {path.name for path in Path("pca_out").iterdir()} == set(files)
    expected, valid = Expected(pixels), np.isfinite(pixels[0])
    whitened = expected.scores[:, valid] / np.sqrt(expected.eigenvalues)[:, None]
    with opened("pca_out/stretch.tif") as result:
        assert result.dtypes == ("uint8",) * bands
        colours = (ColorInterp.red, ColorInterp.green, ColorInterp.blue, ColorInterp.undefined)
        assert result.colorinterp == colours[:bands]
        assert result.transform == TRANSFORM
        assert_array_equal(result.read_masks(1) > 0, valid)
        exact = (127.5 + 42.5 * expected.eigenvectors.T @ whitened).clip(0, 255)
        assert_allclose(result.read()[:, valid], exact, atol=0.501)


@pytest.mark.parametrize("dtype", ["uint16", "float32"])
def test_a_blend_of_bands_is_not_stretched_into_noise(dtype):
    first, second = correlated(2, 60, 60)
    pixels = np.array([first, second, 0.3 * first + 0.7 * second, 0 * first + 9]).astype(dtype)
    assert "2 of the 4" in report(write("s.tif", pixels), command="stretch")["notes"][-1]
    result = read("pca_out/stretch.tif").reshape(4, -1)
    assert_allclose(result[:3].std(axis=1), 42.5, rtol=0.02)
    assert np.linalg.eigvalsh(np.cov(result[:3]))[0] < 1
    assert np.ptp(result[3]) <= 1


def test_stretch_shares_a_folder_with_run(scene):
    for command in ("stretch", "run"):
        assert cli(command, "scene.tif").exit_code == 0
    before = Path("pca_out/report.html").read_bytes()
    report("scene.tif", command="stretch")
    assert Path("pca_out/report.html").read_bytes() == before


def test_stretch_needs_three_bands(scene):
    assert "three or more" in refusal("scene.tif", "--bands", "1,2", command="stretch")


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("shape", [(1301, 2111), (40, 2500), (2049, 300)])
@pytest.mark.parametrize("chunk_bytes", [60_000, 1_000_000])
def test_overviews_are_gdals_own_averages(shape, chunk_bytes, monkeypatch):
    monkeypatch.setattr("rasterpca.io.tiling.CHUNK_BYTES", chunk_bytes)
    rows, columns = np.indices(shape)
    ramps = np.stack([rows, columns]).astype("float32")
    ramps[:, 16:32, 96:192] = np.nan
    cube = rasterpca.open_bands(write("ramps.tif", ramps, tiled=True, nodata=np.nan))
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):  # as users of the cloud have it
        rasterpca.write_raster(cube, "ours.tif", cog=True)
    assert cog_validate("ours.tif", strict=True, quiet=True) == (True, [], [])
    with rasterio.open("ramps.tif", "r+") as theirs:
        theirs.build_overviews([2, 4, 8], rasterio.enums.Resampling.average)
    for level in range(3):
        with (
            rasterio.open("ours.tif", overview_level=level) as ours,
            rasterio.open("ramps.tif", overview_level=level) as theirs,
        ):
            # A ramp's values are positions, so these errors are in the overview's pixels.
            errors = abs(ours.read() - theirs.read()) / 2 ** (level + 1)
            assert np.nanquantile(errors, 0.9) < 0.001
            assert np.nanmax(errors) < 0.4  # along the edges of chunks
            assert np.isnan(ours.read()).sum() == np.isnan(theirs.read()).sum() > 0
