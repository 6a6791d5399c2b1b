"""Finds the product in a folder, in an archive, or behind a metadata file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePath
from types import ModuleType

from rasterpca.errors import InputError
from rasterpca.inputs.products import hls, landsat, sentinel2, stac
from rasterpca.inputs.products.container import Archive, Container, Folder, Member, is_archive
from rasterpca.inputs.products.product import Product
from rasterpca.io.documents import parse_json, read_json
from rasterpca.io.locations import is_local, is_url, shown

SENSOR_READERS = (landsat, sentinel2, hls)
DEEPEST_METADATA = 3  # folders below the one given: unpacking often adds one or two


def product_at(path: str) -> Product | None:
    """The product that `path` stands for; None if it may be a plain raster."""
    name = PurePath(shown(path)).name
    if is_url(path) and stac.is_item_address(path):
        with _damage_named(path):
            return _checked(stac.product_of(read_json(path), path))
    if os.path.isdir(path) or is_archive(path):
        return _only_product(Folder(path) if os.path.isdir(path) else Archive(path))
    for reader in (*SENSOR_READERS, stac):
        # A product with no document of its own is known by its bands, which can be given alone.
        if is_local(path) and reader.METADATA.fullmatch(name) and not name.lower().endswith(".tif"):
            return _checked(_read(reader, Folder(os.path.dirname(path)), Member(name)))
    return None


def products_in(container: Container, depth: int = 0) -> list[Product]:
    members = container.members(depth=depth)
    # An MTL comes in three forms, and an HLS granule has many files: one of each will do.
    found: dict[tuple[Member, str], tuple[ModuleType, Member]] = {}
    for member in sorted(members, key=lambda one: one.suffix.lower() != ".txt"):
        for reader in SENSOR_READERS:
            if match := reader.METADATA.fullmatch(member.name):
                found.setdefault((member.parent, match["product"] or ""), (reader, member))
    chosen = list(found.values()) or [(stac, one) for one in members if _is_item(container, one)]
    return [_read(reader, container, member) for reader, member in chosen]


def _only_product(container: Container) -> Product | None:
    for depth in range(DEEPEST_METADATA + 1):
        products = products_in(container, depth)
        archives = [path for path in map(container.path, container.members()) if is_archive(path)]
        if len(products) > 1:
            names = ", ".join(PurePath(shown(one.metadata)).name for one in products[:3])
            raise InputError(
                f"{shown(container.root)} holds {len(products)} products ({names}). "
                "Name each one that you want, by its own folder or metadata file."
            )
        if products:
            return _checked(products[0])
    return _only_product(Archive(archives[0])) if len(archives) == 1 else None


def _is_item(container: Container, member: Member) -> bool:
    with suppress(InputError, ValueError):
        is_json = bool(stac.METADATA.fullmatch(member.name))
        return is_json and stac.is_item(parse_json(container.text(member)))
    return False


def _read(reader: ModuleType, container: Container, member: Member) -> Product:
    with _damage_named(container.path(member)):
        return reader.read(container, member)


@contextmanager
def _damage_named(path: str) -> Iterator[None]:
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


def _checked(product: Product) -> Product:
    if not product.layers:
        raise InputError(
            f"None of the band files that {shown(product.metadata)} describes is there. "
            "Put them beside it, under their own names."
        )
    return product
