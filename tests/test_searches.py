"""ItemCollections as inputs, and assets that a server guards. The server is ours, on loopback."""

import json
from pathlib import Path

import numpy as np
import pystac
import pytest
from affine import Affine
from numpy.testing import assert_allclose, assert_array_equal
from support import TRANSFORM, Expected, correlated, read, refusal, report, write
from test_urls import PIXELS, host  # noqa: F401

import rasterpca
from rasterpca import open_bands
from rasterpca.inputs.products import collection
from rasterpca.io import retry
from rasterpca.io.access import remedy_for

DATES = correlated(6, 40, 50).astype("uint16")
NAMES = [f"2024-0{month}-01_{band}" for month in (1, 2, 3) for band in ("red", "nir")]


def item(name, month, hrefs, fields=None, **properties):
    return {
        "type": "Feature",
        "stac_version": "1.0.0",
        "id": name,
        "geometry": None,
        "links": [],
        "properties": {"datetime": f"2024-0{month}-01T10:00:00Z", **properties},
        "assets": {key: {"href": href, **(fields or {})} for key, href in hrefs.items()},
    }


def dated(prefix=""):
    """Three items of DATES, the latest first, as searches give them."""
    items = []
    for month, pair in enumerate(DATES.reshape(3, 2, 40, 50), 1):
        bands = zip(("red", "nir"), pair, strict=True)
        hrefs = {key: prefix + write(f"m{month}/{key}.tif", band) for key, band in bands}
        items.insert(0, item(f"month{month}", month, hrefs))
    return items


def save(path, items, following=None):
    links = [{"rel": "next", "href": following}] if following else []
    document = {"type": "FeatureCollection", "features": items, "links": links}
    Path(path).write_text(json.dumps(document))
    return path


FORMS = {
    "file": lambda path: path,
    "dict": lambda path: json.loads(Path(path).read_text()),
    "pystac": pystac.ItemCollection.from_file,
    "list of items": lambda path: list(pystac.ItemCollection.from_file(path))[::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_items_are_dates_in_a_stack(form):
    cube = open_bands(FORMS[form](save("search.json", dated())))
    assert cube.band.values.tolist() == NAMES
    assert_array_equal(cube, DATES)


@pytest.mark.parametrize("form", FORMS)
def test_items_are_scenes(form):
    east = TRANSFORM @ Affine.translation(25, 0)
    tiles = [
        item("west", 1, {"image": write("w.tif", DATES[:, :, :25])}),
        item("east", 1, {"image": write("e.tif", DATES[:, :, 25:], transform=east)}),
    ]
    result = rasterpca.run(scenes=FORMS[form](save("search.json", tiles)), plots=False)
    assert {"west/pcs.tif", "east/pcs.tif"} < set(result.report["files"])
    assert_allclose(read("pca_out/pcs.vrt"), Expected(DATES).scores, rtol=1e-5, atol=1e-4)
    assert "--scene" in refusal("search.json", "-o", "stack")


def test_a_search_is_followed_through_its_pages(host):  # noqa: F811
    items = dated()
    for one in items:
        for asset in one["assets"].values():
            asset["href"] = f"/signed/{asset['href']}?sig=hunter2"
    save("search", items[:2], "page2.json?token=hunter3")
    save("page2.json", items[1:])
    url = f"http://{host}/ok/search?key=hunter4"
    Expected(DATES).check(report(url))
    assert report("--scene", url, "-o", "scenes", command="fit")["n_pixels"] == 3 * 40 * 50
    assert not any(b"hunter" in path.read_bytes() for path in Path().glob("[ps]c*/*"))


def test_a_saved_page_says_that_there_are_more():
    cube = open_bands(save("search.json", dated(), "page2.json"))
    assert any("one page of a longer search" in note for note in cube.attrs["notes"])


def test_a_file_beside_a_collection_is_not_every_items(host):  # noqa: F811
    items = dated(f"http://{host}/ok/")
    write("red.tif", DATES[0] * 0 + 1)
    write("month2/nir.tif", DATES[3] + 1)
    expected = DATES + (np.arange(6) == 3)[:, None, None]
    assert_array_equal(open_bands(save("search.json", items)), expected)


def test_an_item_object_uses_the_files_beside_its_own(host):  # noqa: F811
    Path("one.json").write_text(json.dumps(item("one", 1, {"a": f"http://{host}/forbidden/a.tif"})))
    assert_array_equal(open_bands(pystac.Item.from_file("one.json")), PIXELS)


def test_collections_that_are_refused(monkeypatch):
    assert "holds no items" in refusal(save("search.json", []))
    assert "the item lost" in refusal(save("search.json", [item("lost", 1, {"red": "no.tif"})]))
    assert "href" in refusal(save("search.json", [item("bad", 1, {}) | {"assets": {"red": {}}}]))
    monkeypatch.setattr(collection, "MOST_ITEMS", 2)
    assert "Narrow the search" in refusal(save("search.json", dated()))


@pytest.mark.parametrize(
    ("mode", "scheme", "words"),
    [
        ("private", None, "planetary_computer.sign"),
        ("login", None, ".netrc"),
        ("forbidden", "signedUrl", "needs a signature"),
        ("forbidden", "oauth2", "GDAL_HTTP_BEARER"),
    ],
)
def test_assets_that_need_credentials(host, mode, scheme, words):  # noqa: F811
    stated = {"auth:refs": ["one"], "auth:schemes": {"one": {"type": scheme}}} if scheme else {}
    items = [item("one", 1, {"image": f"http://{host}/{mode}/a.tif"}, stated)]
    assert words in refusal(save("search.json", items))


def test_azure_hides_what_is_not_signed():
    address = "https://account.blob.core.windows.net/a.tif"  # only its text is looked at
    assert "planetary_computer.sign" in remedy_for(address, "HTTP response code: 404")
    assert "expired" in remedy_for(f"{address}?sig=1", "HTTP response code: 403")


@pytest.fixture
def bucket(host, monkeypatch):  # noqa: F811
    """Makes our server the endpoint of every bucket, with made-up keys."""
    settings = {
        "AWS_S3_ENDPOINT": host,
        "AWS_HTTPS": "NO",
        "AWS_VIRTUAL_HOSTING": "FALSE",
        "AWS_ACCESS_KEY_ID": "made-up",
        "AWS_SECRET_ACCESS_KEY": "made-up",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("AWS_REQUEST_PAYER", raising=False)


@pytest.mark.parametrize(
    ("name", "stated"),
    [
        ("usgs-landsat", {}),
        ("paid", {"storage:requester_pays": True}),
        ("paid", {"storage:refs": ["aws"], "storage:schemes": {"aws": {"requester_pays": True}}}),
    ],
)
def test_paying_is_left_to_the_user(bucket, monkeypatch, name, stated):
    path = save("search.json", [item("one", 1, {"image": f"s3://{name}/a.tif"}, stated)])
    assert "If you agree to pay, set AWS_REQUEST_PAYER=requester" in refusal(path)
    monkeypatch.setenv("AWS_REQUEST_PAYER", "requester")
    assert_array_equal(open_bands(path), PIXELS)


def test_buckets_at_another_endpoint(bucket):
    scheme = {"type": "custom-s3", "platform": "https://objects.example"}
    stated = {"storage:refs": ["own"], "storage:schemes": {"own": scheme}}
    path = save("search.json", [item("one", 1, {"image": "s3://paid/a.tif"}, stated)])
    assert "AWS_S3_ENDPOINT=objects.example" in refusal(path)
    assert "AWS_S3_ENDPOINT=eodata.dataspace.copernicus.eu" in refusal("s3://eodata/a.tif")
    assert "AWS_NO_SIGN_REQUEST=YES" in refusal("s3://paid/a.tif")


def test_composites_are_named_by_the_start_of_their_period():
    items = dated()
    for one in items:
        one["properties"] = {"datetime": None, "start_datetime": one["properties"]["datetime"]}
    assert open_bands(save("search.json", items)).band.values.tolist() == NAMES


def test_an_item_that_needs_a_signature_is_asked_for_once(host, monkeypatch):  # noqa: F811
    save("search.json", dated())
    monkeypatch.setattr(retry, "time", None)  # so that a pause before another try fails
    assert "409" in refusal(f"http://{host}/private/search.json")
