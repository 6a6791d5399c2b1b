"""Sentinel-2 SAFE products, Level-1C and Level-2A."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import PurePath
from xml.etree import ElementTree

from rasterpca.core.variables import DN, REFLECTANCE, SURFACE, TOP_OF_ATMOSPHERE
from rasterpca.errors import InputError
from rasterpca.inputs.notes import Notes, files_of
from rasterpca.inputs.products.codes import Code, QualityKind
from rasterpca.inputs.products.container import Container, Member, container_of
from rasterpca.inputs.products.product import (
    Layer,
    Product,
    SensorBand,
    note_missing,
    note_unmasked,
)
from rasterpca.inputs.products.sensor import Json, Sensor, platform_of
from rasterpca.io.locations import archive_member, is_local, shown
from rasterpca.io.read.patches import patches
from rasterpca.io.read.source import Band

MSI = (
    SensorBand("B01", 1, "coastal", 443, default=False),
    SensorBand("B02", 2, "blue", 493),
    SensorBand("B03", 3, "green", 560),
    SensorBand("B04", 4, "red", 665),
    SensorBand("B05", 5, "rededge071", 704),
    SensorBand("B06", 6, "rededge075", 740),
    SensorBand("B07", 7, "rededge078", 783),
    SensorBand("B08", 8, "nir", 833),
    SensorBand("B8A", 8.5, "nir08", 865),
    SensorBand("B09", 9, "nir09", 945, default=False),
    SensorBand("B10", 10, "cirrus", 1374, default=False),
    SensorBand("B11", 11, "swir16", 1614),
    SensorBand("B12", 12, "swir22", 2202),
)
SCL = QualityKind(
    "SCL",
    Code((0, 1)),  # 1 is saturated or defective
    Code((3, 8, 9, 10)),
    fits=lambda clues: 1 < clues.values[clues.values != 255].max(initial=0) <= 11,
)
QA60 = QualityKind("QA60", Code(), Code(bits=0b11 << 10))
# Before December 2016 the names were longer, and a product could hold several granules.
METADATA = r"(?:S2._\w{4}_)?MTD_(?:MSI|SAF)L(?P<product>1C|2A)(?:_\w+)?\.xml"
IMAGE = re.compile(r".*_(B\d\d|B8A|SCL)(?:_L2A_TL_.*?)?(?:_(\d\d)m)?\.(?:jp2|tiff?)", re.IGNORECASE)
IN_GRANULE = re.compile(r"(.+)[/\\]GRANULE[/\\]([^/\\]+)([/\\]IMG_DATA([/\\].+)?)?")
OTHER_IMAGES = "AOT|WVP|TCI(_[RGB])?|PVI|CLD|SNW"
DATED_NAME = re.compile(r"(?:S2[A-D]_|T\d\d[A-Z]{3}_).*?(?<!\d)(20\d{6})(?!\d)")
FIRST_DAY_WITH_OFFSET = "20220125"
LEAST_WITH_OFFSET = 700  # DN that include the offset of 1000 are seldom lower
DARK_BANDS = ("B02", "B04", "B12")  # blue and red over plants, and infrared over water
SATURATED = 65535, 32767  # the second because the JPEG 2000 files have 15 bits


def read(container: Container, metadata: Member) -> Product:
    granules = metadata.parent / "GRANULE"
    images = _images_under(container, granules)
    if len({member.relative_to(granules).parts[0] for member in images}) > 1:
        raise InputError(
            f"{shown(container.path(granules))} holds several granules. Name one's folder."
        )
    return _product(container, metadata, _finest(map(container.path, images)))


def _gather(paths: list[str]) -> Iterator[tuple[Product, list[str]]]:
    """A granule's folder or band files are read with the metadata of the SAFE around them."""
    by_granule: dict[tuple[str, str], list[str]] = {}
    for path in paths:
        is_image = IMAGE.fullmatch(path) or re.search(f"_({OTHER_IMAGES})[_.]", PurePath(path).name)
        is_there = archive_member(path) or os.path.isfile(path)
        match = IN_GRANULE.fullmatch(os.path.normpath(path) if is_local(path) else path)
        if match and ((is_image and is_there) or (os.path.isdir(path) and not match[4])):
            by_granule.setdefault((match[1], match[2]), []).append(path)
    for (folder, granule), given in by_granule.items():
        container, top = container_of(folder)
        found = [one for one in container.members(top) if re.fullmatch(METADATA, one.name, re.I)]
        stored = _images_under(container, top / "GRANULE")
        images = _finest(container.path(one) for one in stored if granule in one.parts)
        try:
            product = _product(container, found[0], images | _finest(given))
        except (LookupError, SyntaxError, ValueError):
            continue  # naming the band files is the remedy for lost or damaged metadata
        product = product if any(map(os.path.isdir, given)) else product.limited_to(given)
        if product.layers:
            yield product, given


def _product(container: Container, metadata: Member, images: dict[str, str]) -> Product:
    root = ElementTree.fromstring(container.text(metadata).strip())
    is_level2 = "L2A" in metadata.name.upper()
    name = "BOA_QUANTIFICATION_VALUE" if is_level2 else "QUANTIFICATION_VALUE"
    divisor = float(_text(root, name) or _text(root, f"L2A_{name}") or "")
    offsets = {
        int(element.attrib["band_id"]): float(element.text or "")
        for element in root.iter("BOA_ADD_OFFSET" if is_level2 else "RADIO_ADD_OFFSET")
    }
    wavelengths = {
        int(element.attrib["bandId"]): float(element.findtext(".//CENTRAL") or 0)
        for element in root.iter("Spectral_Information")
    }
    layers = [
        Layer(
            replace(band, wavelength=wavelengths.get(band_id) or band.wavelength),
            images[band.name],
            (1 / divisor, (offsets[band_id] if offsets else 0) / divisor),
            SURFACE if is_level2 else TOP_OF_ATMOSPHERE,
            (0, *SATURATED),
        )
        for band_id, band in enumerate(MSI)
        if band.name in images
    ]
    level = "2A, read as surface" if is_level2 else "1C, read as top-of-atmosphere"
    offset = f" with the offset {offsets[1]:g}" if offsets else ""
    quality = (images["SCL"], SCL) if "SCL" in images else None
    return Product(
        f"Sentinel-2 Level-{level} reflectance{offset}",
        container.path(metadata),
        (_text(root, "PRODUCT_START_TIME") or "")[:10],
        tuple(layers),
        quality,
        note_missing(MSI, layers) + note_unmasked(quality, "SCL"),
    )


def _text(root: ElementTree.Element, name: str) -> str | None:
    return root.findtext(f".//{{*}}{name}")


def _images_under(container: Container, granules: Member) -> list[Member]:
    """Only those of IMG_DATA, since QI_DATA has masks that are named alike."""
    members = [*container.members(granules, 2), *container.members(granules, 3)]
    return [one for one in members if "IMG_DATA" in one.parts and IMAGE.fullmatch(one.name)]


def _finest(paths: Iterable[str]) -> dict[str, str]:
    """Each band's finest file: Level-2A repeats a band at each coarser resolution."""
    matches = ((IMAGE.fullmatch(PurePath(path).name), path) for path in paths)
    images = [(int(match[2] or 0), match[1].upper(), path) for match, path in matches if match]
    return {band: path for _, band, path in sorted(images, reverse=True)}


def _complete_item(product: Product, item: Json) -> Product:
    """DN have an offset from baseline 04.00, unless the catalogue has subtracted it."""
    properties, layers = item["properties"], []
    is_subtracted = properties.get("earthsearch:boa_offset_applied") is True
    version = str(properties.get("processing:version"))  # which can be any program's
    baseline = properties.get("s2:processing_baseline")
    baseline = baseline or (re.fullmatch(r"\d\d\.\d\d", version) and version)
    offset = -0.1 if float(baseline or 0) >= 4 and not is_subtracted else 0
    about = f"{properties} {item.get('id')} {item.get('collection')}".upper()
    about = str(properties.get("s2:product_type") or properties.get("product:type") or about)
    # A Level-2A item may also name the Level-1C product that it was made from.
    unit = SURFACE if re.search("(L|MSI)2A", about) else REFLECTANCE
    unit = TOP_OF_ATMOSPHERE if unit != SURFACE and re.search("(L|MSI)1C", about) else unit
    for layer in product.layers:
        scaling = (layer.scaling[0], 0) if layer.scaling and is_subtracted else layer.scaling
        layer = replace(layer, scaling=scaling).with_defaults((0.0001, offset), 0, unit)
        layers.append(layer.with_fill(*SATURATED))
    by_name = {layer.band.name: layer for layer in layers}
    dark = [by_name[name] for name in (*DARK_BANDS, *by_name) if name in by_name]
    dark = list(dict.fromkeys(dark))[: len(DARK_BANDS)]
    return replace(product, layers=tuple(layers), dark_bands=tuple(dark))


def _complete_loose(bands: list[Band], notes: Notes) -> list[Band]:
    """Say in their unit whether DN have the offset, so that no model or scene mixes the two."""
    scenes: dict[str, list[Band]] = {}
    for band in bands:
        is_raw = (band.scale, band.offset) == (1, 0) and "int" in band.dtype
        if is_raw and not band.variable.unit and (day := _day_of(band.raster.path)):
            scenes.setdefault(day, []).append(band)
    newer = {day for day, some in scenes.items() if _has_offset(day, some)}
    if 0 < len(newer) < len(scenes):
        notes.append(
            f"By their names, {files_of(one for day in sorted(newer) for one in scenes[day])} have "
            "the offset of 1000 that Sentinel-2 gained in January 2022, and the other dates do "
            "not. Their means differ by it. Give the SAFE folders or STAC items to remove it."
        )
        return bands
    unit = f"{DN} {'with' if newer else 'without'} Sentinel-2's offset of 2022"
    paths = {band.raster.path for some in scenes.values() for band in some}
    return [
        replace(one, variable=replace(one.variable, unit=unit)) if one.raster.path in paths else one
        for one in bands
    ]


def _day_of(path: str) -> str | None:
    """The day of acquisition, if this is named as a band's file, by itself or by its folder."""
    file = PurePath(shown(path))
    if not re.search(r"(^|_)B(\d\d|8A)(_|$)", file.stem.upper()):
        return None
    match = DATED_NAME.search(file.stem) or DATED_NAME.search(file.parent.name)
    return match[1] if match else None


def _has_offset(day: str, bands: list[Band]) -> bool:
    """The baseline decides if the path has it, since older scenes were reprocessed."""
    band = min(bands, key=lambda one: one.raster.path)
    baseline = re.search(r"_N(\d{4})_", shown(band.raster.path))
    if not (baseline[1] >= "0400" if baseline else day >= FIRST_DAY_WITH_OFFSET):
        return False
    if band.raster.driver.startswith("JP2"):
        return True
    counts = patches(band.planes, count=3)  # providers of GeoTIFFs often subtract it
    return bool(((counts > 0) & (counts < LEAST_WITH_OFFSET)).sum() <= 0.01 * (counts > 0).sum())


SENSOR = Sensor(
    name="Sentinel-2",
    metadata=METADATA,
    read=read,
    gather=_gather,
    quality=(SCL, QA60),
    ancillary=r"QA[12]0|MSK_(CLASSI|CLDPRB|CLOUDS|DEFECT|DETFOO|NODATA|QUALIT|SATURA|SNWPRB|TECQUA)\w*",
    ancillary_beside=(OTHER_IMAGES, r"B0\d|B8A?|B12|SCL|QA60"),
    item_bands=lambda item: MSI if re.search(r"(?i)sentinel\W?_?2", platform_of(item)) else (),
    complete_item=_complete_item,
    complete_loose=_complete_loose,
)
