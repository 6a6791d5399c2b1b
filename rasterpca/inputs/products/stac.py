"""STAC items, versions 1.0 and 1.1."""

from __future__ import annotations

import math
import os
import posixpath
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from rasterpca.errors import InputError
from rasterpca.inputs.products.access import check_access
from rasterpca.inputs.products.assets import local_copies, located
from rasterpca.inputs.products.codes import QualityKind
from rasterpca.inputs.products.collection import Item, is_item, is_search_address, time_of
from rasterpca.inputs.products.container import Container, Folder, Member
from rasterpca.inputs.products.product import (
    Layer,
    Product,
    SensorBand,
    note_missing,
    note_unmasked,
)
from rasterpca.inputs.products.quality import ancillary_among, kinds_named
from rasterpca.inputs.products.sensor import Json, Sensor
from rasterpca.inputs.products.sensors import SENSORS
from rasterpca.io.documents import parse_json
from rasterpca.io.locations import is_url, shown, stem_of
from rasterpca.io.read.band_tags import known_unit

METADATA = re.compile(r".*\.(geo)?json", re.IGNORECASE)
RASTER_SUFFIXES = (".tif", ".tiff", ".jp2", ".vrt", ".img")
NOT_DATA_ROLES = {"thumbnail", "overview", "visual", "metadata", "cloud", "data-mask", "qa"}
NOT_DEFAULT_ROLES = ("pan", "cirrus", "lwir", "lwir11", "lwir12")


def read(container: Container, metadata: Member) -> Product:
    item = parse_json(container.text(metadata))
    copies = local_copies(item, container, metadata) if is_item(item) else {}
    return product_of(item, container.path(metadata), copies)


def product_of_listed(item: Item) -> Product:
    """The product of one of a collection's items, or of an item that is an object."""
    folder, name = os.path.split(item.location)
    copies = {}
    if os.path.isfile(item.location):
        copies = local_copies(item.document, Folder(folder), Member(name), item.is_alone)
    product = product_of(item.document, item.location, copies)
    return replace(product, notes=(*item.notes, *product.notes))


def is_item_address(url: str) -> bool:
    """A file of a static catalogue, or an item or a search of a STAC API, which have no suffix."""
    address = shown(url).lower()
    is_api = re.search("/collections/[^/]+/items/[^/]+$", address)
    return is_search_address(url) or bool(
        METADATA.fullmatch(address) or (is_api and not address.endswith(RASTER_SUFFIXES))
    )


def product_of(item: Any, path: str, copies: dict[str, str] | None = None) -> Product:
    """`copies` are the paths of the assets that need not be fetched, by their keys."""
    if not is_item(item):
        raise InputError(
            f"{shown(path)} is not a STAC item or ItemCollection. Name one, or the band files."
        )
    properties = item["properties"]
    sensor = next((one for one in reversed(SENSORS) if one.item_bands(item)), None)
    bands = sensor.item_bands(item) if sensor else ()
    remote = [key for key, asset in item["assets"].items() if is_url(asset["href"])]
    item = item | {"assets": located(item["assets"], path, copies or {})}
    paths = {key: asset["href"] for key, asset in _rasters(item["assets"])}
    ancillary = ancillary_among([*paths]) + ancillary_among([*map(stem_of, paths.values())])
    quality = _quality(paths, ancillary, sensor)
    found = [
        layer
        for key, one in paths.items()
        if key not in ancillary and stem_of(one) not in ancillary
        if not NOT_DATA_ROLES.intersection(item["assets"][key].get("roles") or ())
        for layer in _layers(key, item["assets"][key], one, properties)
    ]
    layers = _in_sensor_order(found, bands)
    if not layers:  # another sensor, or something derived from this one, such as land cover
        sensor, bands, layers = None, (), _numbered(found)
    if first := next((layer for layer in layers if layer.band.default), None):
        check_access(item, item["assets"][first.aliases[0]])
    notes = note_missing(bands, layers) + note_unmasked(quality, "QA")
    if copies and any(key in copies for key in remote):
        notes += ("Files beside the item are read in place of the assets of the same names.",)
    product = Product(
        f"STAC item {item.get('id', '')}",
        path,
        time_of(item)[:10],
        tuple(layers),
        quality,
        notes,
    )
    return sensor.complete_item(product, item) if sensor else product


def _rasters(assets: dict[str, Json]) -> list[tuple[str, Json]]:
    """GeoTIFFs first: some items list each band again as JPEG 2000, in a bucket that charges."""

    def suffix(asset: Json) -> str:
        return posixpath.splitext(shown(asset["href"]))[1].lower()

    rasters = [
        (key, asset)
        for key, asset in assets.items()
        if suffix(asset) in RASTER_SUFFIXES or "tiff" in (asset.get("type") or "")
    ]
    return sorted(rasters, key=lambda pair: suffix(pair[1]) == ".jp2")


def _quality(
    paths: dict[str, str], ancillary: list[str], sensor: Sensor | None
) -> tuple[str, QualityKind | None] | None:
    """The first asset that marks clouds, and its kind if the name or the sensor leaves no doubt."""
    for key, path in paths.items():
        names = (name for name in (key, stem_of(path)) if name in ancillary)
        if kinds := [kind for name in names for kind in kinds_named(name) if kind.cloud]:
            own = {kind for kind in kinds if sensor and kind in sensor.quality} or set(kinds)
            return path, own.pop() if len(own) == 1 else None
    return None


def _band_fields(asset: Json, properties: Json) -> list[Json]:
    """Each band's fields under their 1.0 names, whichever version the item has."""
    listed = dict(enumerate(properties.get("eo:bands") or ()))  # before 1.0, assets index these
    spectral = [
        listed.get(band, {}) if isinstance(band, int) else band
        for band in asset.get("bands") or asset.get("eo:bands") or ()
    ]
    stored = asset.get("raster:bands") or []
    shared = {key: value for key, value in asset.items() if key != "name"}
    bands = []
    for number in range(max(len(spectral), len(stored), 1)):
        layers = [shared, *spectral[number : number + 1], *stored[number : number + 1]]
        pairs = (pair for fields in layers for pair in fields.items() if pair[1] is not None)
        bands.append({re.sub("^(eo|raster):", "", key): value for key, value in pairs})
    return bands


def _layers(key: str, asset: Json, path: str, properties: Json) -> Iterator[Layer]:
    """A layer for each band of an asset. Its first alias is the asset's key."""
    bands = _band_fields(asset, properties)
    for index, fields in enumerate(bands, 1):
        role, micrometres = fields.get("common_name"), fields.get("center_wavelength")
        name = fields.get("name") or (key if len(bands) == 1 else role or f"{key}_{index}")
        wavelength = round(float(micrometres) * 1000, 6) if micrometres else None
        has_scaling = "scale" in fields or "offset" in fields
        scaling = float(fields.get("scale", 1)), float(fields.get("offset", 0))
        fills = None
        if "nodata" in fields:
            fills = tuple(fill for fill in [float(fields["nodata"])] if math.isfinite(fill))
        yield Layer(
            SensorBand(str(name), 0, role, wavelength, role not in NOT_DEFAULT_ROLES),
            path,
            scaling if has_scaling else None,
            known_unit(fields.get("unit")),
            fills,
            index if len(bands) > 1 else None,
            aliases=(key,),
        )


def _numbered(layers: list[Layer]) -> list[Layer]:
    """The spectral bands if the item names any, by wavelength if it gives all of theirs."""
    spectral = [one for one in layers if one.band.role or one.band.wavelength] or layers
    distinct = list({one.band.name: one for one in reversed(spectral)}.values())[::-1]
    if all(one.band.wavelength for one in distinct) and all(not one.index for one in distinct):
        distinct.sort(key=lambda one: one.band.wavelength or 0)
    return [replace(one, band=replace(one.band, number=n)) for n, one in enumerate(distinct, 1)]


def _in_sensor_order(layers: list[Layer], sensor: Sequence[SensorBand]) -> list[Layer]:
    """Catalogues name bands in their own ways. Give each the sensor's name."""
    result, identities = [], [_identified(layer, sensor) for layer in layers]
    for band in sensor:
        matches = [one for one, same in zip(layers, identities, strict=True) if same == band]
        matches = [one for one in matches if one.aliases[0] in band.aliases] or matches
        if matches:
            layer = min(matches, key=lambda one: _stated_resolution(one.aliases[0]))
            names = (*layer.aliases, layer.band.name)
            result.append(replace(layer, band=band, aliases=names))
    return result


def _identified(layer: Layer, sensor: Sequence[SensorBand]) -> SensorBand | None:
    """Which of the sensor's bands it is: by its asset's key, a name such as B04, or its role."""
    if named := [band for band in sensor if layer.aliases[0] in band.aliases]:
        return named[0]
    for label in (layer.band.name, *layer.aliases, stem_of(layer.path) if not layer.index else ""):
        match = re.search(
            r"(?:^|[_.])B(?:AND)?0?(\d+A?(?:_VCID_\d)?)(?:_\d0m|\.TIF)?$", label.upper()
        )
        for band in sensor:
            if match and band.name[1:].lstrip("0") == match[1]:
                return band
    role, wavelength = layer.band.role, layer.band.wavelength
    alike = [band for band in sensor if role and (band.role or "").startswith(role)]
    exact = [band for band in alike if band.role == role]
    if exact or not (alike and wavelength):
        return exact[0] if exact else None
    return min(alike, key=lambda band: abs((band.wavelength or 0) - wavelength))


def _stated_resolution(key: str) -> int:
    match = re.search(r"_(\d0)m$", key)
    return int(match[1]) if match else 0
