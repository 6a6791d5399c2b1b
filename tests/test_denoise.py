"""Denoising with no settings. Noise is planted in the sample and in drawn scenes."""

import dask
import numpy as np
import pytest
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from support import TILES, TRANSFORM, Expected, cli, read, refusal, report, smooth, write

import rasterpca


@pytest.fixture
def olinda(sample):
    return np.concatenate([read(path) for path in sample]).astype(float)


def with_noise(clean, level, seed=0):
    rng = np.random.default_rng(seed)
    deviations = level * np.nanstd(clean, axis=(1, 2)).mean() * rng.uniform(0.4, 1.6, len(clean))
    return clean + deviations[:, None, None] * rng.normal(size=clean.shape), deviations


def gain(result, noisy, clean):
    return 10 * np.log10(np.nanmean((noisy - clean) ** 2) / np.nanmean((result - clean) ** 2))


def denoised(*arguments):
    return report(*arguments, command="denoise"), read("pca_out/denoised.tif")


def test_beats_the_best_top_k_and_finds_the_noise(olinda):
    noisy, deviations = with_noise(olinda, 0.25)
    found, result = denoised(write("noisy.tif", noisy), "--residual")
    best = max(gain(Expected(noisy).rebuilt(k), noisy, olinda) for k in range(1, 6))
    assert gain(result, noisy, olinda) > best + 3
    assert_allclose(found["noise_std"], deviations, rtol=0.15)
    assert_allclose(found["snr"], olinda.var(axis=(1, 2)) / deviations**2, rtol=0.3)
    residual = read("pca_out/residual.tif")
    assert_allclose(result + residual, noisy, atol=1e-9)
    assert_allclose(found["removed_rms"], np.sqrt((residual**2).mean(axis=(1, 2))), rtol=1e-6)


@pytest.mark.parametrize("level", [0.1, 0.5, 1])
@pytest.mark.parametrize("bands", [[2, 3], [0, 1, 2], slice(None)])
def test_does_no_harm(olinda, level, bands):
    noisy, _ = with_noise(olinda[bands], level)
    assert gain(rasterpca.denoise(noisy), noisy, olinda[bands]) > 0


def test_many_bands_drop_to_their_sources():
    clean = smooth(120, 64, 80, sources=3)
    noisy, deviations = with_noise(clean, 0.25)
    found, result = denoised(write("noisy.tif", noisy.astype("float32"), interleave="pixel"))
    assert found["n_components"] == 3
    assert gain(result, noisy, clean) > gain(Expected(noisy).rebuilt(3), noisy, clean) + 3
    assert_allclose(found["noise_std"], deviations, rtol=0.1)


def fields(bands):
    rng = np.random.default_rng(0)
    return rng.integers(500, 4000, (bands, 7, 7)).repeat(19, 1).repeat(21, 2).astype(float)


def mixed_textures(bands):
    rng = np.random.default_rng(0)
    return np.tensordot(rng.normal(size=(bands, 3)), rng.normal(size=(3, 90, 90)), 1)


@pytest.mark.parametrize(
    "clean", [smooth(4, 100, 100), fields(2), fields(5), mixed_textures(6), np.ones((3, 20, 20))]
)
def test_an_image_with_no_noise_comes_back(clean):
    assert np.abs(rasterpca.denoise(clean) - clean).max() <= 0.01 * clean.std()


@pytest.mark.parametrize("count", [4, 100])
def test_a_one_pixel_target_survives(count):
    noisy, deviations = with_noise(smooth(count, 96, 96), 0.1)
    noisy[:, 40, 51] += 12 * deviations
    lost = (noisy - rasterpca.denoise(noisy)) / deviations[:, None, None]
    assert lost[:, 40, 51].mean() < 0.1 * 12
    assert abs(lost).max() < 5.5


@pytest.fixture
def ragged():
    """A noisy scene with a slanted border and a hole, and the scene without its noise."""
    clean = smooth(4, 150, 170)
    rows, columns = np.indices(clean.shape[1:])
    clean[:, (columns < 40 - rows / 3) | (np.hypot(rows - 90, columns - 100) < 17)] = np.nan
    return with_noise(clean, 0.25)[0], clean


def test_no_halo_at_fill_or_at_the_edge(ragged):
    noisy, clean = ragged
    result, valid = rasterpca.denoise(noisy), np.isfinite(clean[0])
    assert_array_equal(np.isnan(result), np.isnan(noisy))
    rim = valid & ~ndimage.binary_erosion(valid)
    assert gain(result[:, rim], noisy[:, rim], clean[:, rim]) > 5


@pytest.mark.parametrize("chunks", [(150, 170), (32, 48), (37, 29), (5, 170)])
def test_chunks_do_not_show(ragged, chunks):
    noisy, _ = ragged
    cube = xr.DataArray(noisy, dims=("band", "y", "x")).chunk(y=chunks[0], x=chunks[1])
    result = rasterpca.denoise(cube)
    assert dask.is_dask_collection(result)
    assert_allclose(result, rasterpca.denoise(noisy), atol=1e-3)


@pytest.mark.parametrize("layout", [TILES, {"compress": "lzw"}, {}])
def test_files_in_many_chunks_equal_the_array(ragged, small_chunks, layout):
    noisy, _ = ragged
    _, result = denoised(write("noisy.tif", noisy, **layout))
    assert_allclose(result, rasterpca.denoise(noisy), atol=1e-3)
    assert_array_equal(rasterpca.denoise(rasterpca.open_bands("noisy.tif")), result)
    assert_array_equal(denoised("noisy.tif", "--threads", 1)[1], result)


def test_dimensions_in_any_order_and_dates(ragged):
    noisy, _ = ragged
    cube = xr.DataArray(noisy, {"band": list("abcd")}, ("band", "y", "x"))
    dates = xr.concat([cube, cube], "time").transpose("y", "x", "time", "band")
    result = rasterpca.denoise(dates.chunk(time=1, y=64))
    assert result.dims == dates.dims
    assert list(result.band) == list("abcd")
    second = result.isel(time=1).transpose(*cube.dims)
    assert_allclose(second, result.isel(time=0).transpose(*cube.dims))
    assert np.nanstd(second - rasterpca.denoise(noisy)) < 0.05 * np.nanstd(second - noisy)


def test_clouds_are_copied_and_do_not_bleed(ragged):
    noisy, _ = ragged
    cloud = np.zeros(noisy.shape[1:], bool)
    cloud[20:50, 60:101] = True
    masks = {"cloud": (("y", "x"), cloud), "fit": (("y", "x"), ~cloud)}
    cloudy = xr.DataArray(noisy + 9000 * cloud, masks, ("band", "y", "x"))
    result = rasterpca.denoise(cloudy).values
    assert_array_equal(result[:, cloud], cloudy.values[:, cloud])
    without = rasterpca.denoise(np.where(cloud, np.nan, noisy))
    assert_allclose(result[:, ~cloud], without[:, ~cloud], atol=1e-3)


@pytest.mark.parametrize("method", ["bilinear", "nearest", "cubic", "lanczos"])
@pytest.mark.parametrize("step", [2, 3])
def test_noise_is_measured_in_each_bands_own_pixels(method, step):
    clean = smooth(4, 360, 360)
    coarse = clean[3].reshape(360 // step, step, -1, step).mean(axis=(1, 3))
    rng = np.random.default_rng(1)

    def files(name, noise):
        wide = {"transform": TRANSFORM @ Affine.scale(step)}
        return [
            write(f"{name}_fine.tif", clean[:3] + noise * rng.normal(size=(3, 360, 360))),
            write(f"{name}_coarse.tif", coarse + 2 * noise * rng.normal(size=coarse.shape), **wide),
        ]

    truth, noisy = (
        rasterpca.open_bands(files(*a), resampling=method) for a in [("a", 0), ("b", 30)]
    )
    found, result = denoised("b_fine.tif", "b_coarse.tif", "--resampling", method)
    assert_allclose(found["noise_std"], [30, 30, 30, 60], rtol=0.1)
    *fine_gains, coarse_gain = map(gain, result, noisy.values, truth.values)
    assert min(fine_gains) > 4
    assert coarse_gain > 4 / step
    assert_allclose(rasterpca.denoise(noisy), result, atol=1e-3)


@pytest.mark.parametrize("gaps", ["scattered", "all but a corner"])
def test_noise_is_found_where_valid_pixels_are_few(gaps):
    noisy, deviations = with_noise(
        smooth(3, 1600, 1600) if "corner" in gaps else smooth(3, 200, 200), 0.25
    )
    if gaps == "scattered":
        noisy[:, np.random.default_rng(2).random(noisy.shape[1:]) < 0.3] = np.nan
    else:
        noisy[:, 80:] = noisy[:, :, 80:] = np.nan
    found, _ = denoised(write("noisy.tif", noisy.astype("float32")))
    assert_allclose(found["noise_std"], deviations, rtol=0.15)


@pytest.mark.parametrize("level", [20_000, 5000])
def test_a_painted_area_does_not_hide_the_noise(level):
    noisy, deviations = with_noise(smooth(4, 200, 200), 0.1)
    noisy[:, 10:90] = level
    assert_allclose(denoised(write("noisy.tif", noisy))[0]["noise_std"], deviations, rtol=0.1)


def test_constant_and_copied_bands_are_left_with_a_note():
    clean = smooth(4, 100, 100)
    noisy, _ = with_noise(clean, 0.25)
    stack = np.concatenate([noisy, noisy[:1], np.full_like(noisy[:1], 7)])
    found, result = denoised(write("s.tif", stack))
    assert_allclose(result[[0, 4, 5]], stack[[0, 4, 5]], atol=0.5)
    assert gain(result[1:4], noisy[1:], clean[1:]) > 3
    assert "No noise was found in s_1, s_5, s_6." in " ".join(found["notes"])


def test_k_is_exactly_top_k_and_still_reports_noise():
    noisy, deviations = with_noise(smooth(4, 100, 100), 0.25)
    found, result = denoised(write("noisy.tif", noisy), "-k", 2, "--residual")
    assert_allclose(result, Expected(noisy).rebuilt(2))
    assert_allclose(read("pca_out/residual.tif"), noisy - result, atol=1e-9)
    assert_allclose(found["noise_std"], deviations, rtol=0.1)
    assert_allclose(found["removed_rms"], (noisy - result).std(axis=(1, 2)))


def test_the_saved_model_is_the_pca_in_noise_units():
    noisy, _ = with_noise(smooth(4, 100, 100), 0.25)
    found, _ = denoised(write("noisy.tif", noisy))
    in_units = Expected(noisy / np.array(found["noise_std"])[:, None, None])
    assert_allclose(found["eigenvalues"], in_units.eigenvalues)
    scores = rasterpca.load_model("pca_out/model.json").transform(noisy)
    assert_allclose(abs(scores), abs(in_units.scores[: found["n_components"]]), atol=1e-4)


def test_a_single_row_has_no_noise_to_measure():
    write("row.tif", np.random.default_rng(0).normal(size=(3, 1, 50)))
    assert "Give -k" in refusal("row.tif", command="denoise")
    assert denoised("row.tif", "-k", 2)[0]["noise_std"] == [None] * 3
    assert "Removed" in cli("denoise", "row.tif", "-k", 2, "--overwrite").stdout
    with pytest.raises(rasterpca.InputError, match="no rows and columns"):
        rasterpca.denoise(np.ones((3, 50)))


def test_method_needs_k(scene):
    assert "-k" in refusal("scene.tif", "--method", "mnf", command="denoise", status=2)


@pytest.mark.parametrize("side", [8, 12, 15, 24])
def test_tiny_rasters_are_not_harmed(olinda, side):
    noisy, _ = with_noise(olinda, 0.25)
    chips = [np.s_[:, top : top + side, top : top + side] for top in range(0, 300, 30)]
    assert min(gain(rasterpca.denoise(noisy[at]), noisy[at], olinda[at]) for at in chips) > 0


@pytest.mark.parametrize("wild", [1e10, 1e14, 9.97e36])
def test_one_wild_pixel_does_not_spoil_the_rest(wild):
    clean = smooth(4, 100, 100)
    noisy, deviations = with_noise(clean, 0.25)
    noisy[:, 5, 5] = wild
    found, result = denoised(write("noisy.tif", noisy.astype("float32")))
    assert_allclose(found["noise_std"], deviations, rtol=0.1)
    assert gain(result[:, 20:], noisy[:, 20:], clean[:, 20:]) > 5
