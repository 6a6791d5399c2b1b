"""Stripes, dead lines, spikes and noise that is not white, planted in known scenes."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy.ndimage import gaussian_filter
from support import TILES, Expected, read, report, smooth, write

import rasterpca
from rasterpca.analysis import stripe_gauge


@pytest.fixture
def olinda(sample):
    return np.concatenate([read(path) for path in sample]).astype(float)[:, :200, :200]


@pytest.fixture(params=["olinda", "many bands"])
def clean(request, olinda):
    return olinda if request.param == "olinda" else smooth(60, 96, 96, sources=4)


def white(clean, level=0.1):
    noise = np.random.default_rng(0).normal(size=clean.shape)
    return level * clean.std(axis=(1, 2)).mean() * noise


def stripes(clean, degrees=0, size=0.2):
    """Offsets in every third band, along lines at this angle clockwise from up."""
    y, x = np.indices(clean.shape[1:])
    lines = np.rint(x * np.cos(np.radians(degrees)) + y * np.sin(np.radians(degrees))).astype(int)
    offsets = np.random.default_rng(1).normal(size=(len(clean), 2 * sum(lines.shape)))
    offsets[np.arange(len(clean)) % 3 != 1] = 0
    return size * clean.std(axis=(1, 2)).mean() * offsets[:, lines]


def spikes(clean):
    rng = np.random.default_rng(2)
    return (rng.random(clean.shape) < 0.005) * rng.choice([-8, 8], clean.shape) * clean.std()


def error(result, clean):
    return 10 * np.log10(np.nanmean((result - clean) ** 2))


def denoised(values, *options, **profile):
    found = report(write("s.tif", values, **profile), "--no-plots", *options, command="denoise")
    return found, read("pca_out/denoised.tif")


@pytest.mark.parametrize(("degrees", "allowed"), [(0, 3), (90, 3), (13, 6), (112, 6)])
def test_stripes_are_found_and_removed(clean, degrees, allowed):
    noisy, planted = clean + white(clean), stripes(clean, degrees)
    found, result = denoised(noisy + planted)
    assert found["stripe_angles"] == pytest.approx([degrees], abs=0.2)
    assert_allclose(found["stripe_std"], planted.std(axis=(1, 2)), rtol=allowed / 12)
    allowed *= 1.5 if len(clean) > 30 else 1  # less noise is left there, for stripes to hide in
    assert error(result, clean) < error(rasterpca.denoise(noisy), clean) + allowed


def test_stripes_both_ways_and_spikes_together(clean):
    noisy = clean + white(clean)
    faulty = noisy + stripes(clean) + stripes(clean, 90)[::-1] + spikes(clean)
    found, result = denoised(faulty)
    assert found["stripe_angles"] == [0, 90]
    assert error(result, clean) < error(rasterpca.denoise(noisy), clean) + 6


@pytest.mark.parametrize("dtype", ["uint8", "int32"])
def test_whole_numbers_are_repaired_as_floats_are(olinda, dtype):
    faulty = (olinda + stripes(olinda)).clip(1, 255).round()
    assert_allclose(rasterpca.denoise(faulty.astype(dtype)), rasterpca.denoise(faulty), atol=0.01)


def test_stripes_weaker_than_rounding_are_left_alone():
    faulty = smooth(4, 200, 200, sources=1) / 200
    faulty += 0.3 * np.random.default_rng(0).normal(size=faulty.shape)
    faulty[1] += 0.2 * np.random.default_rng(1).normal(size=200)
    assert denoised(faulty)[0]["stripe_angles"] == [0]
    assert denoised(faulty.round())[0]["stripe_angles"] == []


def test_stripes_that_all_bands_share(olinda):
    planted = stripes(olinda)[1]
    left = (rasterpca.denoise(olinda + planted) - rasterpca.denoise(olinda)).std()
    assert left < planted.std() / 2


def test_a_large_scenes_stripes_are_measured_in_a_pass_of_their_own(olinda, monkeypatch):
    faulty, passes = olinda + stripes(olinda), set()
    whole = rasterpca.denoise(faulty)
    monkeypatch.setattr(stripe_gauge, "SEARCH_BYTES", faulty.nbytes // 5)
    assert_array_equal(rasterpca.denoise(faulty, progress=lambda name, *_: passes.add(name)), whole)
    assert "Measuring stripes" in passes


@pytest.mark.parametrize("size", [0, 0.2])
def test_roads_and_field_edges_stay(clean, size):
    ground = np.zeros_like(clean)
    contrast = 2 * clean.std(axis=(1, 2))[:, None]
    ground[:, :, 30], ground[:, 50] = contrast, -contrast
    ground[:, :, 70:] += contrast[..., None]
    noisy = clean + white(clean) + stripes(clean, size=size)
    found, result = denoised(noisy + ground)
    kept = result - rasterpca.denoise(noisy)
    assert found["stripe_angles"] == [0] * bool(size)
    assert_allclose(
        kept[:, :, 30].mean(axis=1),
        contrast[:, 0],
        rtol=0.1,
        atol=3 * stripes(clean, size=size)[1].std(),
    )
    assert error(kept, ground) < error(white(clean), 0)


@pytest.mark.parametrize("options", [[], ["--nodata", "none"]])
def test_dead_lines_are_replaced(clean, options):
    faulty = clean + white(clean)
    faulty[1, :, 20], faulty[2, :, 40:42], faulty[:, 60] = 0, faulty.max(), 0
    found, result = denoised(faulty, *options)
    assert found["dead_lines"][:4] == [1, 2, 3, 1]
    for line in (np.s_[1, :, 20], np.s_[2, :, 40:42], np.s_[:, 60]):
        assert np.sqrt(np.mean((result - clean)[line] ** 2)) < 0.5 * clean.std(axis=(1, 2)).mean()


def test_a_line_of_declared_nodata_stays_nodata(olinda):
    olinda[:, 60] = 0
    assert_array_equal(np.isnan(denoised(olinda, nodata=0)[1]), olinda == 0)


def test_common_spikes_are_counted_and_replaced(clean):
    noisy, planted = clean + white(clean), spikes(clean)
    found, result = denoised(noisy + planted)
    assert_allclose(found["spikes"], np.count_nonzero(planted, axis=(1, 2)), rtol=0.15)
    assert error(result, clean) < error(rasterpca.denoise(noisy), clean) + 3


def test_a_lone_spike_goes_and_a_target_stays(clean):
    noisy, size = clean + white(clean), 10 * clean.std(axis=(1, 2))
    noisy[2, 30, 40] += size[2]
    noisy[:, 60, 70] += size
    found, result = denoised(noisy)
    assert np.flatnonzero(found["spikes"]).tolist() == [2]
    assert abs(result - clean)[2, 30, 40] < 0.1 * size[2]
    assert_allclose((result - clean)[:, 60, 70], size, rtol=0.1)


@pytest.mark.parametrize("degrees", [0, 100])
def test_chunks_do_not_show_in_repairs(clean, degrees, small_chunks):
    faulty = clean + white(clean) + stripes(clean, degrees) + spikes(clean)
    faulty[0, :, 31:34], faulty[:, 10:25, 50:70] = clean[0].mean(), np.nan
    whole = rasterpca.denoise(faulty)
    assert_array_equal(np.isnan(whole), np.isnan(faulty))
    cube = xr.DataArray(faulty, dims=("band", "y", "x")).chunk(y=37, x=29)
    assert_allclose(rasterpca.denoise(cube), whole, atol=1e-4 * clean.std())
    assert_allclose(denoised(faulty, **TILES)[1], whole, atol=1e-4 * clean.std())


@pytest.mark.parametrize("kind", ["smoothed", "shared between bands", "growing with brightness"])
@pytest.mark.parametrize("bands", [7, 60])
def test_noise_is_measured_as_it_is(kind, bands):
    clean = smooth(bands, 128, 128, sources=3)
    noise = white(clean, 0.2)
    if kind == "growing with brightness":
        light = clean - clean.min(axis=(1, 2), keepdims=True)
        noise *= np.sqrt(light / light.mean(axis=(1, 2), keepdims=True))
    else:
        noise = 2 * gaussian_filter(noise, (0, 0.8, 0.8) if kind == "smoothed" else (1, 0, 0))
    found, result = denoised(clean + noise)
    assert found["noise_kinds"] == [kind]
    assert_allclose(found["noise_std"], noise.std(axis=(1, 2)), rtol=0.25)
    best = min(error(Expected(clean + noise).rebuilt(k), clean) for k in range(1, 6))
    assert error(result, clean) < best - 0.5


def test_a_dark_lake_tells_forest_from_noise():
    rng = np.random.default_rng(0)
    is_land = np.arange(160) > 40
    clean = np.where(is_land, smooth(4, 160, 160, sources=2), 400)
    clean[3] += is_land * gaussian_filter(rng.normal(0, 300, clean.shape[1:]), 0.5)
    found, result = denoised(clean + rng.normal(0, 5, clean.shape))
    assert found["noise_std"][3] < 20
    assert (result - clean)[3].std() < 6
    assert found["is_clean"]
    assert (found["stripe_angles"], sum(found["spikes"]), sum(found["dead_lines"])) == ([], 0, 0)


def test_a_city_that_one_band_shows_is_not_noise():
    """It has no flat area, but its spectrum keeps falling."""
    rng = np.random.default_rng(0)
    clean = smooth(4, 160, 160, sources=2)
    city = gaussian_filter(rng.normal(0, 300, clean.shape[1:]), 0.55)
    clean[3] += city
    found, result = denoised(clean + rng.normal(0, 10, clean.shape))
    assert found["noise_std"][3] < city.std() / 3
    assert (result - clean)[3].std() < city.std() / 5


@pytest.mark.parametrize(
    ("count", "bands", "contrast"), [(100, [17], 45), (100, [17, 18, 40, 41], 45), (7, [3], 75)]
)
def test_a_faint_road_in_few_bands_is_not_taken_for_noise(count, bands, contrast):
    """Beside noise of 30, it has too little variance to make a principal component."""
    noisy = smooth(count, 128, 128, sources=3)
    noisy += np.random.default_rng(0).normal(0, 30, noisy.shape)
    y, x = np.indices(noisy.shape[1:])
    is_road = abs(x - 64 - 30 * np.sin(y / 20)) < 1.5
    noisy[bands] += contrast * is_road
    residual = noisy - rasterpca.denoise(noisy)
    assert residual[bands][:, is_road].mean() < contrast / 2
    assert residual[bands][:, ~is_road].std() > 0.75 * 30


def test_saturated_values_stay(olinda):
    noisy = (olinda + white(olinda) + stripes(olinda)).clip(max=110)
    assert_array_equal(rasterpca.denoise(noisy, nodata="none")[noisy == 110], 110)


def test_an_absorption_in_three_pixels_keeps_its_depth():
    clean = smooth(120, 64, 64, sources=4)
    noisy = clean + np.random.default_rng(0).normal(0, 60, clean.shape)
    dip = 0.05 * clean[:, 30, 30:33] * np.exp(-(((np.arange(120)[:, None] - 70) / 3) ** 2) / 2)
    before = rasterpca.denoise(noisy)
    noisy[:, 30, 30:33] -= dip
    assert (before - rasterpca.denoise(noisy))[69:72, 30, 30:33].sum() > 0.8 * dip[69:72].sum()


def test_the_page_shows_each_step_or_says_that_the_scene_was_clean(olinda, tmp_path):
    def page(values):
        report(write("s.tif", values), command="denoise")
        return (tmp_path / "pca_out/report.html").read_text()

    faulty = page(olinda + stripes(olinda) + spikes(olinda))
    assert "Stripes along the columns were removed from s_2, s_5." in faulty
    assert "What each step removed" in faulty
    assert "already clean" not in faulty
    assert "already clean" in page(smooth(4, 80, 80) + white(smooth(4, 80, 80), 0.01))
