"""Change between two dates, on the real sample with planted change."""

import json
from pathlib import Path

import numpy as np
import pytest
import shapely
import xarray as xr
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from pyproj import Geod
from rasterio.features import rasterize
from rasterio.warp import transform_geom
from scipy import ndimage
from sklearn.cross_decomposition import CCA
from sklearn.metrics import cohen_kappa_score
from support import SAMPLE, TILES, TRANSFORM, UTM, opened, read, refusal, report, write

import rasterpca
from rasterpca.analysis.change import patches

GROUND = np.concatenate([read(path) for path in sorted(SAMPLE.glob("b*.tif"))])[:, :160, :200]
GROUND = GROUND.astype("float32")
BURN = np.array([8, -6, 14, -30, 12, 28], "float32")[:, None]


def later(changed=None, ground=GROUND, seed=0):
    """The same ground under another gain, offset and noise."""
    rng, values = np.random.default_rng(seed), ground.copy()
    if changed is not None:
        values[:, changed] += BURN
    gains = rng.uniform(0.7, 1.3, (len(values), 1, 1))
    return (values * gains + 9 + rng.normal(0, 1.5, values.shape)).astype("float32")


def marked(*regions):
    mask = np.zeros(GROUND.shape[1:], bool)
    for region in regions:
        mask[region] = True
    return mask


def blobs(share, seed=1, size=2):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=GROUND.shape[1:]), size)
    return field > np.quantile(field, 1 - share)


FIELD = marked(np.s_[30:70, 50:110])


def kappa(truth, found):
    return cohen_kappa_score(truth.ravel(), np.ravel(found == 1))


def change(before, after, *options, **profile):
    paths = write("before.tif", before, **profile), write("after.tif", after, **profile)
    return report(*paths, "--no-plots", *options, command="change")


def features():
    return json.loads(Path("pca_out/changes.geojson").read_text())["features"]


@pytest.mark.parametrize("truth", [marked(np.s_[40:48, 60:70]), FIELD, marked(np.s_[:68])])
def test_change_is_found_whether_rare_or_common(truth):
    assert kappa(truth, rasterpca.detect_change(GROUND, later(truth)).change.values) > 0.95


@pytest.mark.parametrize("after", [later(), GROUND, GROUND * 3 + 7, later()[:1]])
def test_no_change_is_found_where_there_is_none(after):
    found = rasterpca.detect_change(GROUND[: len(after)], after)
    assert float(found.change.mean()) < 0.002


@pytest.mark.parametrize(
    "bands",
    [
        lambda date: date[3:4],
        lambda date: np.concatenate([date, date, date[:1] * 0 + 5]),
        lambda date: np.concatenate([date[:4], date[4:, ::2, ::2].repeat(2, 1).repeat(2, 2)]),
        lambda date: np.tensordot(np.random.default_rng(0).random((90, 6)) ** 3, date, 1),
    ],
    ids=["one", "copied and constant", "upsampled", "many"],
)
def test_awkward_bands_do_not_collapse_the_fit(bands):
    found = rasterpca.detect_change(bands(GROUND), bands(later(FIELD)))
    assert kappa(FIELD, found.change.values) > 0.95


def test_the_dates_may_have_other_bands():
    found = rasterpca.detect_change(GROUND, later(FIELD)[[5, 3, 2]])
    assert kappa(FIELD, found.change.values) > 0.95
    assert found.variates.sizes["variate"] == 3


def test_correlations_are_the_canonical_ones():
    rng = np.random.default_rng(0)
    before = rng.normal(size=(3, 120, 120))
    after = before + rng.normal(size=before.shape) * np.array([0.1, 0.2, 0.3])[:, None, None]
    tables = before.reshape(3, -1).T, after.reshape(3, -1).T
    pairs = zip(*(scores.T for scores in CCA(3).fit_transform(*tables)), strict=True)
    expected = [np.corrcoef(*pair)[0, 1] for pair in pairs]
    # Ours are of the pixels that changed least, and so are a little higher.
    found = rasterpca.detect_change(before, after).canonical_correlations
    assert_allclose(found, expected, atol=0.025)


@pytest.mark.parametrize(
    ("shift", "is_noted"), [((1, 0), False), ((-0.5, 0.5), False), ((3, -4), True)]
)
def test_misregistration_is_measured_and_undone(shift, is_noted):
    moved = ndimage.shift(later(FIELD), (0, *shift), order=3, mode="nearest")
    found = change(GROUND, moved)
    assert_allclose(found["shift"], shift, atol=0.1)
    assert kappa(FIELD, read("pca_out/change.tif")[0]) > 0.9
    assert any("out of register" in note for note in found["notes"]) == is_noted


def test_dates_that_do_not_match_say_so():
    found = change(GROUND, np.roll(later(), 25, axis=2))
    assert found["shift"] is None
    assert any("co-register" in note for note in found["notes"])


def test_nodata_on_either_date_is_nodata():
    before, after = GROUND.copy(), later(FIELD)
    cloud, collar = marked(np.s_[50:90, 90:130]), marked(np.s_[120:, :40])
    before[2, cloud], after[:, collar] = np.nan, 0  # the collar is not declared
    found = change(before, after)
    classes = read("pca_out/change.tif")[0]
    assert_array_equal(classes == 255, cloud | collar)
    assert_array_equal(np.isnan(read("pca_out/magnitude.tif")[0]), cloud | collar)
    assert kappa(FIELD & ~cloud, classes) > 0.97
    assert found["n_pixels"] == (~cloud & ~collar).sum()


def test_a_dates_qa_layer_masks_its_clouds():
    cloud = marked(np.s_[100:140, 20:80])
    write("one/scene.tif", GROUND)
    write("two/scene.tif", np.where(cloud, 250, later()))
    write("two/scene_SCL.tif", np.where(cloud, 9, 4).astype("uint8"))
    assert report("one/*.tif", "two/*.tif", command="change")["changed_pixels"] < 20
    assert_array_equal(read("pca_out/change.tif")[0] == 255, cloud)
    write("two/scene_SCL.tif", np.full(cloud.shape, 9, "uint8"))
    assert "no valid pixel" in refusal("one/*.tif", "two/*.tif", "-o", "new", command="change")


def test_dates_on_other_grids_are_aligned():
    cut = TRANSFORM * Affine.translation(10, 20)
    paths = (
        write("before.tif", GROUND),
        write("after.tif", later(FIELD)[:, 20:, 10:], transform=cut),
    )
    report(*paths, command="change")
    assert kappa(FIELD[20:, 10:], read("pca_out/change.tif")[0]) > 0.97
    with pytest.raises(rasterpca.InputError, match="different grids"):
        rasterpca.detect_change(*map(rasterpca.open_bands, paths))


def test_the_files_agree_with_each_other():
    found = change(GROUND, later(blobs(0.2)), "--variates", "--threshold", 3)
    changed = read("pca_out/change.tif")[0] == 1
    assert_array_equal(changed, read("pca_out/magnitude.tif")[0] > 3)
    assert found["changed_hectares"] == pytest.approx(changed.sum() * 0.09)
    assert len(read("pca_out/variates.tif")) == 6
    with opened("pca_out/change.tif") as file:
        assert (file.dtypes, file.nodata, file.colormap(1)[1][:3]) == (
            ("uint8",),
            255,
            (230, 30, 40),
        )

    labels, count = ndimage.label(changed, np.ones((3, 3)))
    sizes = sorted(np.bincount(labels.ravel())[1:] * 900.0, reverse=True)
    assert found["n_patches"] == count > 20
    assert [one["properties"]["area"] for one in features()] == sizes
    shapes = [one["geometry"] for one in features()]
    assert all(shapely.geometry.shape(shape).is_valid for shape in shapes)
    burnt = rasterize(transform_geom("EPSG:4326", UTM, shapes), changed.shape, transform=TRANSFORM)
    assert_array_equal(burnt, changed)


def test_areas_are_on_the_ground_in_degrees_and_across_the_antimeridian():
    place = {"crs": "EPSG:4326", "transform": Affine(0.01, 0, 179.2, 0, -0.01, 61)}
    change(GROUND, later(FIELD), **place)
    largest = features()[0]
    outline = shapely.geometry.shape(largest["geometry"])
    area = Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]  # positive if anticlockwise
    assert largest["properties"]["area"] == pytest.approx(area, rel=1e-3)
    assert outline.bounds[2] - outline.bounds[0] == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize("options", [[], ["--min-area", 20_000]])
def test_chunks_and_threads_never_show(options, request):
    after = ndimage.shift(later(blobs(0.25)), (0, 0.5, 1), order=1, mode="nearest")
    after[:, 70:80, 60:66] = np.nan

    def results(*more):
        change(GROUND, after, *options, *more, **TILES)
        return read("pca_out/magnitude.tif"), read("pca_out/change.tif"), features()

    whole = results()
    request.getfixturevalue("small_chunks")
    cut = results("--threads", 1)
    assert_allclose(cut[0], whole[0], rtol=1e-6)
    assert_array_equal(cut[1], whole[1])
    assert cut[2] == whole[2]


def test_min_area_sieves_the_map_and_the_polygons(small_chunks):
    change(GROUND, later(blobs(0.2)), **TILES)
    labels = ndimage.label(read("pca_out/change.tif")[0] == 1, np.ones((3, 3)))[0]
    is_large = (np.bincount(labels.ravel()) >= 50)[labels] & (labels > 0)
    change(GROUND, later(blobs(0.2)), "--min-area", 50 * 900, **TILES)
    assert_array_equal(read("pca_out/change.tif")[0], is_large)
    assert sum(one["properties"]["pixels"] for one in features()) == is_large.sum() > 0


def test_only_the_largest_patches_are_outlined(small_chunks, monkeypatch):
    monkeypatch.setattr(patches, "MOST_POLYGONS", 5)
    found = change(GROUND, later(blobs(0.2)), **TILES)
    labels = ndimage.label(read("pca_out/change.tif")[0] == 1, np.ones((3, 3)))[0]
    sizes = sorted(np.bincount(labels.ravel())[1:], reverse=True)
    assert [one["properties"]["pixels"] for one in features()] == sizes[:5]
    assert any("reached its limit" in note for note in found["notes"])


def test_the_library_is_lazy_and_gives_the_commands_result(small_chunks):
    found = change(GROUND, later(FIELD), **TILES)
    result = rasterpca.detect_change(*map(rasterpca.open_bands, ["before.tif", "after.tif"]))
    assert result.magnitude.chunks
    assert result.threshold == found["threshold"]
    assert_array_equal(result.change, read("pca_out/change.tif")[0])
    assert_array_equal(result.magnitude, read("pca_out/magnitude.tif")[0])


def test_a_small_overlap_is_sampled_again(monkeypatch):
    monkeypatch.setattr("rasterpca.analysis.change.detection.MOST_PIXELS", 3000)
    after = np.where(marked(np.s_[20:60, 30:70]), later(FIELD), np.nan)
    found = rasterpca.detect_change(GROUND, after).change.values
    assert kappa(FIELD[20:60, 30:70], found[20:60, 30:70]) > 0.9


@pytest.mark.parametrize(
    ("options", "status", "words"),
    [(["--threshold", -1], 2, "positive"), (["--min-area", -1], 2, "area"), ([], 1, "too few")],
)
def test_bad_input_is_refused(options, status, words):
    left = marked(np.s_[:, :100])
    paths = (
        write("a.tif", np.where(left, GROUND, np.nan)),
        write("b.tif", np.where(left, np.nan, GROUND)),
    )
    assert words in refusal(*paths, *options, status=status, command="change")


@pytest.mark.parametrize("shape", [(1, 200), (5, 4), (160, 1)])
def test_thin_rasters_have_a_page(shape):
    part = np.s_[:, : shape[0], : shape[1]]
    paths = write("a.tif", GROUND[part]), write("b.tif", later()[part])
    assert report(*paths, command="change")["n_pixels"] == shape[0] * shape[1]
    assert "Histogram" in Path("pca_out/report.html").read_text("utf-8")


def test_calm_sea_does_not_make_the_land_look_changed():
    rng = np.random.default_rng(0)
    land = GROUND, later(FIELD) + rng.normal(0, 3, GROUND.shape)
    level = np.array([70, 50, 35, 12, 8, 7])[:, None, None]
    dates = (np.hstack([one, level + rng.normal(0, 0.5, (6, 480, 200))]) for one in land)
    assert kappa(FIELD, rasterpca.detect_change(*dates).change.values[:160]) > 0.9


@pytest.mark.parametrize("later_bands", [[1, 2, 3], [1, 2, 3, 4, 5]])
def test_a_scene_has_not_changed_from_other_bands_of_itself(later_bands):
    roles = np.array(["blue", "green", "red", "nir", "swir16", "swir22"])
    cube = xr.DataArray(GROUND, {"band": roles}, ("band", "y", "x"))
    assert rasterpca.detect_change(cube[:5], cube[later_bands]).change.sum() == 0


def test_one_stray_value_and_images_of_two_dimensions():
    after = later(FIELD)[3]
    after[5, 5] = -3.4e38
    found = rasterpca.detect_change(GROUND[3], after, nodata="none").change.values
    assert (found[5, 5], kappa(FIELD, found) > 0.95) == (1, True)


def test_a_patch_around_a_pole_is_outlined():
    change(GROUND, later(FIELD), crs="EPSG:3031", transform=Affine(100, 0, -8000, 0, -100, 5000))
    outline = shapely.geometry.shape(features()[0]["geometry"])
    assert outline.is_valid
    area = Geod(ellps="WGS84").geometry_area_perimeter(outline)[0]
    assert features()[0]["properties"]["area"] == pytest.approx(area, rel=0.01)


def test_equal_patches_at_the_limit_go_by_their_place(small_chunks, monkeypatch):
    monkeypatch.setattr(patches, "MOST_POLYGONS", 30)
    change(GROUND, GROUND + 60 * marked(np.s_[4::8, 4::8]) * BURN[:, None] / 10, **TILES)
    places = [(one["properties"]["row"], one["properties"]["column"]) for one in features()]
    assert places == [(4.5 + n // 25 * 8, 4.5 + n % 25 * 8) for n in range(30)]


def with_flat(patch, value):
    return np.where(patch, value, later().clip(1, 250).round()).astype("int16")


@pytest.mark.parametrize("value", [600, 20_000])
def test_a_new_patch_of_one_value_is_change(value, small_chunks):
    after = with_flat(FIELD, value)
    assert not any("fill" in note for note in change(GROUND, after, **TILES)["notes"])
    assert kappa(FIELD, read("pca_out/change.tif")[0]) > 0.97
    for dates in ((GROUND, after), (after, GROUND)):
        assert kappa(FIELD, rasterpca.detect_change(*dates).change.values) > 0.97


@pytest.mark.parametrize(
    ("patch", "value", "is_on_both"),
    [
        (FIELD, -500, False),
        (FIELD, 9999, False),
        (FIELD, 32767, False),
        (FIELD, 600, True),
        (marked(np.s_[40:120, :30]), 600, False),
    ],
    ids=["negative", "nines", "the largest", "on both dates", "at the edge"],
)
def test_other_flat_patches_are_fill_and_get_a_note(patch, value, is_on_both):
    before = np.where(patch & is_on_both, value, GROUND)
    found = rasterpca.detect_change(before, with_flat(patch, value))
    assert_array_equal(np.isnan(found.change), patch)
    assert found.notes.splitlines()[-1].startswith(f"after: {value} in ")


@pytest.mark.parametrize("command", ["change", "anomalies", "stretch", "denoise", "run"])
@pytest.mark.parametrize("columns", [150, 900])
def test_inputs_that_lie_apart_get_advice_that_the_command_can_follow(command, columns):
    apart = TRANSFORM * Affine.translation(columns, 0)
    line = refusal(write("a.tif", GROUND), write("b.tif", GROUND, transform=apart), command=command)
    assert ("share only 25%" if columns < 200 else "does not overlap") in line
    assert ("--scene" in line) == (command == "run")


def test_a_result_can_be_saved_as_classic_netcdf():
    after = with_flat(FIELD, -500)
    dates = [write("a.tif", GROUND), write("b.tif", after)]
    rasterpca.detect_change(*map(rasterpca.open_bands, dates)).to_netcdf("c.nc", engine="scipy")
    with xr.open_dataset("c.nc", engine="scipy", decode_coords="all") as saved:
        assert_array_equal(np.isnan(saved.change), FIELD)
        assert "after: -500 in " in saved.notes
        with pytest.raises(rasterpca.RasterPCAError, match="input"):
            rasterpca.write_raster(saved.magnitude, "a.tif", overwrite=True)
