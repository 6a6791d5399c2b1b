"""STAC ItemCollections, such as a catalogue search gives. One stands for its items."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urljoin

from rasterpca.errors import InputError
from rasterpca.inputs.products.assets import located, plain_url
from rasterpca.inputs.products.sensor import Json
from rasterpca.io.documents import read_json
from rasterpca.io.locations import anchored, is_local, is_url, shown
from rasterpca.options.given import Given

MOST_ITEMS = 2048
SEARCH_ADDRESS = re.compile(r".*/(search|collections/[^/]+/items)/?")


@dataclass(frozen=True)
class Item:
    """An item that is not given by its path. Its assets' paths are relative to `location`.

    If it `is_alone`, that location is its own and not a collection's.
    """

    document: Json
    location: str
    notes: tuple[str, ...] = ()
    is_alone: bool = False


def is_item(document: Any) -> bool:
    if not (isinstance(document, dict) and "properties" in document):
        return False
    return "stac_version" in document or isinstance(document.get("assets"), dict)  # before 0.8


def time_of(item: Json) -> str:
    """When it was taken or, for a composite, when its period starts. "" if it does not say."""
    properties = item["properties"] or {}
    return str(properties.get("datetime") or properties.get("start_datetime") or "")


def is_collection(document: Any) -> bool:
    features = document.get("features") if isinstance(document, dict) else None
    return isinstance(features, list) and all(map(is_item, features))


def is_search_address(url: str) -> bool:
    return is_url(url) and bool(SEARCH_ADDRESS.fullmatch(shown(url).lower()))


def is_search_result(value: Any) -> bool:
    """Whether it is pystac's ItemCollection, pystac-client's search, or the JSON of one."""
    kinds = {kind.__name__ for kind in type(value).__mro__}
    return bool(kinds & {"ItemCollection", "ItemSearch"}) or is_collection(value)


def is_stac_object(value: Any) -> bool:
    is_pystac_item = any(kind.__name__ == "Item" for kind in type(value).__mro__)
    return is_pystac_item or is_item(value) or is_search_result(value)


def items_of(value: Any) -> list[Given]:
    """A name for each item of a STAC object."""
    if hasattr(value, "item_collection"):
        value = value.item_collection()
    # Transforming its links would make pystac fetch the catalogue.
    document = value if isinstance(value, dict) else value.to_dict(transform_hrefs=False)
    if is_item(document):
        return [_named(Item(document, _location(document, ""), is_alone=True))]
    return items_in(document, "")


def items_at(path: str) -> list[Given]:
    """A name for each item if `path` is that of an ItemCollection, and else none."""
    is_json = re.search(r"\.(geo)?json$", shown(path), re.IGNORECASE)
    if isinstance(path, Given) or not (is_json or is_search_address(path)):
        return []
    path = plain_url(path) if is_url(path) else anchored(path)
    document = read_json(path) if is_url(path) or os.path.isfile(path) else None
    return items_in(document, path) if is_collection(document) else []


def items_in(document: Any, path: str) -> list[Given]:
    """A name for each item, from the earliest on. `path` is the collection's, if it has one."""
    label, page, items = shown(path) or "The ItemCollection", path, []
    while True:
        items += [Item(one, _location(one, page)) for one in document["features"]]
        following = _link(document, "next") if document["features"] else None
        if len(items) > MOST_ITEMS:
            raise InputError(f"{label} has over {MOST_ITEMS:,} items. Narrow the search.")
        if not (following and is_url(path) and following.get("method", "GET") == "GET"):
            break
        page = urljoin(page, following["href"])
        if not (is_url(page) and is_collection(document := read_json(page))):
            raise InputError(f"The next page of {label} is not an ItemCollection. Search again.")
    if not items:
        raise InputError(f"{label} holds no items. Widen the search.")
    # Pages can overlap, if items were added in between.
    distinct = {
        (one.document.get("collection"), one.document.get("id", id(one))): one for one in items
    }
    items = sorted(distinct.values(), key=lambda item: time_of(item.document))
    if following:
        note = f"{label} is one page of a longer search. Only its {len(items)} items are read."
        items[0] = replace(items[0], notes=(note,))
    return list(map(_named, items))


def _named(item: Item) -> Given:
    return Given(str(item.document.get("id") or "item"), item)


def _link(document: Json, relation: str) -> Json | None:
    links = (one for one in document.get("links") or () if isinstance(one, dict))
    return next((one for one in links if one.get("rel") == relation and one.get("href")), None)


def _location(item: Json, collection: str) -> str:
    """Relative assets are beside the item's own address, unless saved with the `collection`."""
    link = _link(item, "self")
    own = (
        urljoin(collection, link["href"]) if link and is_url(collection) else link and link["href"]
    )
    if collection and is_local(collection):
        found = located(item.get("assets") or {}, collection, {}).values()
        if not own or any(is_local(asset["href"]) for asset in found):
            return collection
    return anchored(own or collection or f"<{item.get('id', 'item')}>")
