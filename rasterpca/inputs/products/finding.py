"""Finds the product in a folder, in an archive, or behind a metadata file."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath

from rasterpca.errors import InputError
from rasterpca.inputs.products import stac
from rasterpca.inputs.products.assets import plain_url
from rasterpca.inputs.products.collection import Item, is_collection, is_item, items_at, items_in
from rasterpca.inputs.products.container import Archive, Container, Folder, Member, is_archive
from rasterpca.inputs.products.product import Product
from rasterpca.inputs.products.sensors import SENSORS
from rasterpca.io.documents import parse_json, read_json
from rasterpca.io.locations import is_local, is_url, shown
from rasterpca.options.given import Given

Read = Callable[[Container, Member], Product]

READERS = [(re.compile(one.metadata, re.IGNORECASE), one.read) for one in SENSORS if one.read]
DEEPEST_METADATA = 3  # folders below the one given: unpacking often adds one or two


def products_at(path: str) -> list[Product]:
    """The products that `path` stands for; none if it may be a plain raster."""
    if isinstance(path, Given):
        return [_listed(path)] if isinstance(path.value, Item) else []
    name = PurePath(shown(path)).name
    if is_url(path) and stac.is_item_address(path):
        with _refusing_damage(path):
            document = read_json(path := plain_url(path))
            if is_collection(document):
                return [_listed(item) for item in items_in(document, path)]
            return [_checked(stac.product_of(document, path))]
    with _refusing_damage(path):
        is_product = any(pattern.fullmatch(name) for pattern, _ in READERS)
        if is_local(path) and not is_product and (items := items_at(path)):
            return list(map(_listed, items))
    if os.path.isdir(path) or is_archive(path):
        return _shallowest(Folder(path) if os.path.isdir(path) else Archive(path))
    for pattern, reader in (*READERS, (stac.METADATA, stac.read)):
        # Some products are marked by their band files, and one of those is just a raster.
        if is_local(path) and pattern.fullmatch(name) and not name.lower().endswith(".tif"):
            return [_checked(_read(reader, Folder(os.path.dirname(path)), Member(name)))]
    return []


def products_in(container: Container, depth: int = 0) -> list[Product]:
    members = container.members(depth=depth)
    # Several files can mark one product, and one will do: the text form, if there is one.
    found: dict[tuple[Member, str], tuple[Read, Member]] = {}
    for member in sorted(members, key=lambda one: one.suffix.lower() != ".txt"):
        for pattern, reader in READERS:
            if match := pattern.fullmatch(member.name):
                found.setdefault((member.parent, match["product"] or ""), (reader, member))
    chosen = found.values() or [(stac.read, one) for one in members if _is_item(container, one)]
    return [_read(reader, container, member) for reader, member in chosen]


def _shallowest(container: Container) -> list[Product]:
    """The products at the least depth that has any.

    Several are refused if the user can name each by its metadata file. HLS granules have none, so
    all of those are returned, by date.
    """
    for depth in range(DEEPEST_METADATA + 1):
        products = products_in(container, depth)
        files = set(map(container.path, container.members(depth=depth))) if products[1:] else ()
        if any(product.metadata in files for product in products):
            names = ", ".join(PurePath(shown(one.metadata)).name for one in products[:3])
            raise InputError(
                f"{shown(container.root)} holds {len(products)} products ({names}). "
                "Name each one that you want, by its own folder or metadata file."
            )
        if products:
            return sorted(map(_checked, products), key=lambda product: product.date)
    archives = [path for path in map(container.path, container.members()) if is_archive(path)]
    return _shallowest(Archive(archives[0])) if len(archives) == 1 else []


def _listed(item: Given) -> Product:
    with _refusing_damage(item):
        product = stac.product_of_listed(item.value)
    return _checked(product, f"the item {item}")


def _is_item(container: Container, member: Member) -> bool:
    with suppress(InputError, ValueError):
        is_json = bool(stac.METADATA.fullmatch(member.name))
        return is_json and is_item(parse_json(container.text(member)))
    return False


def _read(reader: Read, container: Container, member: Member) -> Product:
    with _refusing_damage(container.path(member)):
        return reader(container, member)


@contextmanager
def _refusing_damage(path: str) -> Iterator[None]:
    """Turn whatever a reader raises on damaged metadata into an InputError that names it."""
    try:
        yield
    except (
        ArithmeticError,
        AttributeError,
        LookupError,
        SyntaxError,
        TypeError,
        ValueError,
    ) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{shown(path)} cannot be read as a product's metadata ({cause}). "
            "If it is damaged, fetch it again; or name the band files."
        ) from None


def _checked(product: Product, label: str = "") -> Product:
    if not product.layers:
        raise InputError(
            f"None of the band files that {label or shown(product.metadata)} describes is there. "
            "Put them beside it, under their own names."
        )
    return product
