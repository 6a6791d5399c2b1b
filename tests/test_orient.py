"""Objects' directions, against OpenCV, SciPy and shapes that were planted on the ground."""

import json
from pathlib import Path

import cv2
import numpy as np
import pyproj
import pytest
import xarray as xr
from affine import Affine
from hypothesis import given, strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import ndimage
from support import TILES, TRANSFORM, cli, opened, refusal, report, write

import rasterpca

NOWHERE = {"crs": None, "transform": None}
ANGLES = [0, 17, 45, 90, 111, 160]


def ellipses(values=(1,) * 6):
    image = np.zeros((420, 130), "uint8")
    for number, (angle, value) in enumerate(zip(ANGLES, values, strict=True)):
        cv2.ellipse(image, (65, 36 + 69 * number), (30, 9 + number), angle, 0, 360, value, -1)
    return image


def oriented(*arguments):
    notes = report(*arguments, command="orient")["notes"]
    document = json.loads(Path("pca_out/objects.geojson").read_text())
    assert document.keys() == {"type", "features"}
    rows = [
        one["properties"] | {"at": one["geometry"]["coordinates"]} for one in document["features"]
    ]
    return {key: np.array([row[key] for row in rows]) for key in rows[0]} | {
        "notes": " ".join(notes)
    }


def turn(first, second):
    return abs((np.subtract(first, second) + 90) % 180 - 90).max()


def test_agrees_with_opencv(small_chunks):
    image = ellipses()
    found = oriented(write("m.tif", image, **NOWHERE, **TILES))
    count, numbers = cv2.connectedComponents(image)
    assert len(found["id"]) == count - 1 == 6
    for number in range(6):
        points = np.argwhere(numbers == number + 1)[:, ::-1].astype(float)
        (mean,), (major, _), variances = cv2.PCACompute2(points, None)
        assert turn(found["azimuth"][number], np.degrees(np.arctan2(major[0], -major[1]))) < 1e-4
        assert_allclose(found["at"][number], mean + 0.5)
        lengths = [found[key][number] for key in ("major_axis", "minor_axis")]
        assert_allclose(lengths, 4 * np.sqrt(variances.ravel() + 1 / 12))
        assert found["area"][number] == len(points)
    assert turn(found["azimuth"], np.add(ANGLES, 90)) < 1
    assert_allclose(found["elongation"], found["major_axis"] / found["minor_axis"])


def test_the_picture_shows_outlines_centres_and_axes():
    oriented(write("m.tif", ellipses()))
    picture = np.array(Image.open("pca_out/objects.png")).astype(int)
    zoom = len(picture) // 420

    def colour(row, column):
        return tuple(picture[int(row * zoom), int(column * zoom)] > 200)

    assert colour(36.5, 65.5) == (True, True, True)
    assert colour(36.5, 85) == (True, False, False)
    assert colour(41, 65.5) == (False, True, True)
    assert ((picture > 200) == (True, True, False)).all(axis=2).sum() > 6 * 100 * zoom
    report("m.tif", "--no-plots", command="orient")
    assert [path.name for path in Path("pca_out").iterdir()] == ["objects.geojson"]


@pytest.mark.parametrize(
    ("crs", "transform"),
    [
        ("EPSG:32633", Affine(10, 0, 499_000, 0, -10, 5e6)),
        ("EPSG:32633", Affine(8, 0, 499_000, 0, -20, 5e6)),
        ("EPSG:32633", Affine(10, 0, 499_000, 0, 10, 5e6)),
        ("EPSG:32633", Affine.translation(5e5, 5e6) @ Affine.rotation(35) @ Affine.scale(8, -14)),
        ("EPSG:32633", Affine(10, 0, 200_000, 0, -10, 6e6)),
        ("EPSG:4326", Affine(2e-4, 0, 10, 0, -2e-4, 60)),
        ("EPSG:4326", Affine(2e-4, 0, 200, 0, -2e-4, -50)),
        ("EPSG:3857", Affine(20, 0, 1e6, 0, -20, 8e6)),
        ("EPSG:2263", Affine(30, 0, 1e6, 0, -30, 2e5)),
        ("EPSG:3031", Affine(10, 0, 1e6, 0, -10, 1e6)),
    ],
)
def test_an_ellipse_on_the_ground(crs, transform):
    to_degrees = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    earth, centre = pyproj.Geod(ellps="WGS84"), transform @ (150, 150)
    longitudes, latitudes = to_degrees(*(transform @ tuple(np.mgrid[:300, :300][::-1] + 0.5)))
    middle = to_degrees(*centre)
    bearing, _, distance = earth.inv(
        *np.multiply.outer(middle, np.ones((300, 300))), longitudes, latitudes
    )
    along, across = (distance * wave(np.radians(bearing - 63)) for wave in (np.cos, np.sin))
    inside = np.hypot(along / 1000, across / 400) < 1
    found = oriented(write("m.tif", inside.astype("uint8"), crs=crs, transform=transform))
    north = earth.inv(*middle, *to_degrees(*(np.add(centre, (0, abs(transform.a))))))[0]
    assert turn(found["true_azimuth"], 63) < 0.3
    assert turn(found["azimuth"], 63 - north) < 0.3
    sizes = [found[key][0] for key in ("major_axis", "minor_axis", "area")]
    assert_allclose(sizes, [2000, 800, np.pi * 400_000], rtol=0.02)
    assert_allclose(found["at"][0], [(middle[0] + 180) % 360 - 180, middle[1]], atol=1e-6)


@given(st.integers(0, 999), st.floats(0.2, 0.6), st.integers(2, 31), st.integers(2, 37))
def test_objects_are_whole_in_any_chunks(seed, share, rows, columns):
    mask = np.random.default_rng(seed).random((31, 37)) < share
    lazy = xr.DataArray(mask, dims=("y", "x")).chunk(y=rows, x=columns)
    found = rasterpca.find_objects(lazy, min_area=2)
    numbers, count = ndimage.label(mask, np.ones((3, 3)))
    points = [np.argwhere(numbers == n + 1) + 0.5 for n in range(count)]
    expected = sorted((*one.mean(axis=0).round(6), len(one)) for one in points if len(one) > 1)
    assert_allclose(found[["row", "column", "pixels"]].values, expected, atol=1e-6)


@pytest.mark.parametrize("dtype", ["uint16", "int32", "float32"])
def test_labels_that_touch_or_lie_apart(dtype, small_chunks):
    image = np.zeros((100, 120), dtype)
    image[10:20, 10:70], image[20:80, 10:20] = 700, 3
    image[90:95, :30] = image[90:95, 80:110] = 41
    found = oriented(write("labels.tif", image, **TILES))
    assert "labels" in found["notes"]
    assert_array_equal(found["label"], [3, 41, 700])
    assert_array_equal(found["azimuth"], [0, 90, 90])
    assert_array_equal(found["area"], np.array([600, 300, 600]) * 900)


def test_labels_with_no_background_and_with_a_palette():
    image = np.arange(1, 13, dtype="uint8").reshape(3, 4).repeat(10, 0).repeat(25, 1)
    with opened(write("labels.tif", image), "r+") as dataset:
        dataset.write_colormap(1, {n: (20 * n, 0, 0) for n in range(13)})
    assert_array_equal(oriented("labels.tif")["label"], np.arange(1, 13))


@pytest.mark.parametrize("kind", ["noisy", "blurred", "flat", "fractions"])
def test_grey_images_are_split_by_otsu(kind):
    drawn = ellipses([150, 160, 170, 180, 190, 200])
    noise = np.random.default_rng(0).normal(40, 8, drawn.shape)
    image = {
        "noisy": (drawn + noise).clip(0, 255).astype("uint8"),
        "blurred": cv2.GaussianBlur(drawn, (0, 0), 1),
        "flat": drawn + 30,
        "fractions": drawn + noise,
    }[kind]
    found = oriented(write("grey.tif", image))
    assert turn(found["azimuth"], np.add(ANGLES, 90)) < 1
    if image.dtype == "uint8":
        _, mask = cv2.threshold(image, 0, 1, cv2.THRESH_OTSU)
        assert found["pixels"].sum() == mask.sum()


def test_threshold_side_and_areas():
    image = ellipses([10, 20, 30, 40, 50, 60])
    write("grey.tif", image)
    assert len(oriented("grey.tif", "--threshold", 40)["id"]) == 2
    assert len(oriented(write("dark.tif", 255 - ellipses() * 200), "--below")["id"]) == 6
    areas = np.sort(oriented("grey.tif")["area"])
    for rule in ([], ["--threshold", 0]):
        found = oriented("grey.tif", *rule, "--min-area", areas[1], "--max-area", areas[3])
        assert_array_equal(np.sort(found["area"]), areas[1:4])
    assert "number" in refusal("grey.tif", "--threshold", "high", command="orient", status=2)
    assert "between" in refusal(
        "grey.tif", "--min-area", 5, "--max-area", 1, command="orient", status=2
    )


@pytest.mark.parametrize(("value", "fill"), [(255, 0), (1, 255), (255, None)])
def test_masks_with_and_without_nodata(value, fill):
    image = ellipses() * value
    image[:, :10] = fill or 0
    assert len(oriented(write("m.tif", image, nodata=fill))["id"]) == 6


def test_no_objects_and_too_many(monkeypatch):
    assert "0 objects" in cli("orient", write("m.tif", np.zeros((9, 9), "uint8"))).stdout
    assert json.loads(Path("pca_out/objects.geojson").read_text())["features"] == []
    monkeypatch.setattr("rasterpca.analysis.objects.tracing.MOST_OBJECTS", 5)
    assert "--min-area" in refusal(write("m.tif", ellipses()), "-o", "new", command="orient")


def test_colour_is_averaged_and_other_bands_are_chosen(scene):
    assert len(oriented(write("rgb.tif", np.stack([ellipses() * 200] * 3)))["id"]) == 6
    assert "--bands" in refusal("scene.tif", command="orient")


def test_the_library_gives_a_table():
    result = rasterpca.orient(write("m.tif", ellipses()))
    from_cube = rasterpca.find_objects(rasterpca.open_bands("m.tif", nodata="none"))
    assert result.objects.equals(from_cube)
    assert_allclose(from_cube.x, (TRANSFORM @ (65.5, 0))[0], atol=5)
    assert [path.name for path in result.files] == ["objects.geojson", "objects.png"]


def test_a_picture_that_is_not_ours_stays():
    Path("pca_out").mkdir()
    Path("pca_out/objects.png").write_text("mine")
    assert cli("orient", write("m.tif", ellipses()), "--no-plots").exit_code == 0
    assert Path("pca_out/objects.png").read_text() == "mine"


def test_two_values_are_a_mask_and_fields_from_0_are_labels():
    assert len(oriented(write("m.tif", ellipses() + 1))["id"]) == 6
    fields = np.arange(24, dtype="uint8").reshape(4, 6).repeat(90, 0).repeat(80, 1)
    assert_array_equal(oriented(write("fields.tif", fields))["label"], np.arange(1, 24))


def test_colour_codes_are_not_shades():
    with opened(
        write("photo.tif", np.random.default_rng(0).integers(0, 99, (30, 30), "uint8")), "r+"
    ) as dataset:
        dataset.write_colormap(1, {n: (n * 7 % 256, 0, 0) for n in range(99)})
    assert "palette" in refusal("photo.tif", command="orient")


@pytest.mark.parametrize(("crs", "size"), [("EPSG:3031", 50_000), ("IAU_2015:49910", 100)])
def test_on_a_pole_and_on_mars(crs, size):
    image = np.zeros((101, 101), "uint8")
    image[48:53, 40:61] = 1
    found = oriented(
        write(
            "m.tif",
            image,
            crs=crs,
            transform=Affine.scale(size, -size) @ Affine.translation(-50.5, -50.5),
        )
    )
    assert_allclose(found["area"], 105 * size**2, rtol=0.06)
    assert turn(found["azimuth"], 90) < 0.01


def lakes():
    """Textured land with six dark lakes, and where a tilted scene would have its collar."""
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=(460, 210)), 1)
    is_lake = np.pad(ellipses(), [(20, 20), (40, 40)]) > 0
    rows, columns = np.indices(noise.shape)
    is_collar = (columns < 30 - rows / 12) | (columns > 215 - rows / 12)
    return np.where(is_lake, 30, 130) + (noise * 20).round().clip(-20, 20), is_lake, is_collar


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("uint8", 0), ("float32", 0), ("uint16", 65535), ("int16", -1), ("int16", 9999)],
)
@pytest.mark.parametrize("threshold", [None, 80])
def test_a_collar_is_not_an_object(small_chunks, dtype, fill, threshold):
    image, is_lake, is_collar = lakes()
    image = np.where(is_collar, fill, image).astype(dtype)
    sizes = np.bincount(ndimage.label(is_lake)[0].ravel())[1:]
    result = rasterpca.orient(write("b.tif", image, **TILES), threshold=threshold, below=True)
    assert_array_equal(result.objects.pixels, sizes)
    assert any(note.startswith(f"{fill} in b behaves as fill") for note in result.notes)
    assert_array_equal(rasterpca.find_objects(image, threshold=threshold, below=True).pixels, sizes)


@pytest.mark.parametrize(
    "where", [np.s_[:, :1], np.s_[-9:], np.s_[2::30], np.pad(np.ones((440, 190)), 10) == 0]
)
def test_collars_of_other_shapes_and_in_colour(where):
    image, is_lake, _ = lakes()
    is_fill = np.zeros(image.shape, bool)
    is_fill[where] = True
    image = np.where(is_fill, 0, image).astype("uint8")
    for stored in (image, np.stack([image] * 3)):
        found = rasterpca.orient(write("b.tif", stored), below=True, overwrite=True).objects
        assert found.pixels.sum() == (is_lake & ~is_fill).sum()


def test_a_collar_can_be_kept():
    image, is_lake, is_collar = lakes()
    image = np.where(is_collar, 0, image).astype("uint8")
    path, rule = write("b.tif", image), {"threshold": 80, "below": True}
    cube = rasterpca.open_bands(path, nodata="none")
    for found in (
        rasterpca.orient(path, "file", nodata="none", **rule).objects,
        rasterpca.orient(cube, "cube", **rule).objects,
        rasterpca.find_objects(cube, **rule),
        rasterpca.find_objects(image, nodata="none", **rule),
    ):
        assert found.pixels.sum() == (is_lake | is_collar).sum()
    assert rasterpca.find_objects(image, threshold=0, below=True).pixels.sum() == is_collar.sum()


def test_drawings_keep_their_background():
    rows, columns = np.indices((200, 200))
    radius = np.hypot(rows - 100, (columns - 100) * 1.3)
    smoothed = ((80 - radius) / 2).clip(0, 1) * 255
    shower = (80 - radius).clip(0) ** 1.5 / 3
    textured = ellipses() * lakes()[0][:420, :130].clip(110)
    for image, count in ((smoothed, 1), (shower, 1), (textured, 6)):
        image = image.astype("uint8")
        result = rasterpca.orient(write("d.tif", image), overwrite=True)
        assert len(result.objects) == count
        assert not any("behaves as fill" in note for note in result.notes)
        assert rasterpca.find_objects(image, threshold=1, below=True).pixels.sum() == (
            (image <= 1).sum()
        )


def test_a_flat_object_in_a_corner_is_no_collar():
    image = lakes()[0].astype("uint8")
    image[:40, :30] = 255
    assert rasterpca.find_objects(image, threshold=200).pixels.tolist() == [1200]


def test_a_collar_with_the_ringing_of_jpeg():
    image, is_lake, is_collar = lakes()
    ringing = ndimage.binary_dilation(is_collar, iterations=5)
    image = np.where(is_collar, 0, np.where(ringing, 1, image)).astype("uint8")
    found = rasterpca.find_objects(image, threshold=80, below=True)
    assert found.pixels.sum() == ((is_lake | ringing) & ~is_collar).sum()
