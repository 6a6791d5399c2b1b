"""Sentinel-2 SAFE products, Level-1C and Level-2A."""

from __future__ import annotations

import re
from dataclasses import replace
from xml.etree import ElementTree

from rasterpca.core.variables import REFLECTANCE
from rasterpca.errors import InputError
from rasterpca.inputs.products.codes import Code, QualityKind
from rasterpca.inputs.products.container import Container, Member
from rasterpca.inputs.products.product import Layer, Product, SensorBand, note_missing
from rasterpca.inputs.products.sensor import Json, Sensor, platform_of
from rasterpca.io.locations import shown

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
IMAGE = re.compile(r".*_(B\d\d|B8A|SCL)(?:_(\d\d)m)?\.(?:jp2|tiff?)", re.IGNORECASE)
SATURATED = 65535, 32767  # the second because the JPEG 2000 files have 15 bits


def read(container: Container, metadata: Member) -> Product:
    root = ElementTree.fromstring(container.text(metadata).strip())
    is_level2 = "2A" in metadata.name.upper()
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
    images = _finest_images(container, metadata.parent / "GRANULE")
    layers = [
        Layer(
            replace(band, wavelength=wavelengths.get(band_id) or band.wavelength),
            container.path(images[band.name]),
            (1 / divisor, (offsets[band_id] if offsets else 0) / divisor),
            REFLECTANCE,
            (0, *SATURATED),
        )
        for band_id, band in enumerate(MSI)
        if band.name in images
    ]
    level = "2A, read as surface" if is_level2 else "1C, read as top-of-atmosphere"
    offset = f" with the offset {offsets[1]:g}" if offsets else ""
    unmasked = () if "SCL" in images else ("There is no SCL layer, so clouds are not masked.",)
    return Product(
        f"Sentinel-2 Level-{level} reflectance{offset}",
        container.path(metadata),
        (_text(root, "PRODUCT_START_TIME") or "")[:10],
        tuple(layers),
        (container.path(images["SCL"]), SCL) if "SCL" in images else None,
        note_missing(MSI, layers) + unmasked,
    )


def _text(root: ElementTree.Element, name: str) -> str | None:
    return root.findtext(f".//{{*}}{name}")


def _finest_images(container: Container, granules: Member) -> dict[str, Member]:
    """Level-2A repeats a band at each coarser resolution, and QI_DATA has masks named alike."""
    members = [*container.members(granules, 2), *container.members(granules, 3)]
    matches = [(IMAGE.fullmatch(one.name), one) for one in members if "IMG_DATA" in one.parts]
    images = [(int(match[2] or 0), match[1].upper(), one) for match, one in matches if match]
    if len({member.relative_to(granules).parts[0] for _, _, member in images}) > 1:
        raise InputError(
            f"{shown(container.path(granules))} holds several granules. Name one's band files."
        )
    return {band: member for _, band, member in sorted(images, reverse=True)}


def _complete_item(product: Product, item: Json) -> Product:
    """DN have an offset from baseline 04.00, unless the catalogue has subtracted it."""
    properties, layers = item["properties"], []
    is_subtracted = properties.get("earthsearch:boa_offset_applied") is True
    version = str(properties.get("processing:version"))  # which can be any program's
    baseline = properties.get("s2:processing_baseline")
    baseline = baseline or (re.fullmatch(r"\d\d\.\d\d", version) and version)
    offset = -0.1 if float(baseline or 0) >= 4 and not is_subtracted else 0
    for layer in product.layers:
        scaling = (layer.scaling[0], 0) if layer.scaling and is_subtracted else layer.scaling
        layer = replace(layer, scaling=scaling).with_defaults((0.0001, offset), 0)
        layers.append(layer.with_fill(*SATURATED))
    return replace(product, layers=tuple(layers), doubts_offset=True)


SENSOR = Sensor(
    name="Sentinel-2",
    metadata=r"MTD_MSIL(?P<product>1C|2A)\.xml",
    read=read,
    quality=(SCL, QA60),
    ancillary=r"QA[12]0|MSK_(CLASSI|CLDPRB|CLOUDS|DEFECT|DETFOO|NODATA|QUALIT|SATURA|SNWPRB|TECQUA)\w*",
    ancillary_beside=("AOT|WVP|TCI(_[RGB])?|PVI|CLD|SNW", r"B0\d|B8A?|B12|SCL|QA60"),
    item_bands=lambda item: MSI if re.search(r"(?i)sentinel\W?_?2", platform_of(item)) else (),
    complete_item=_complete_item,
)
