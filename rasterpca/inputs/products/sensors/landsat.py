"""Landsat: Collections 1 and 2, and the older MTL files."""

from __future__ import annotations

import math
import re
from dataclasses import replace
from xml.etree import ElementTree

from rasterpca.core.variables import REFLECTANCE, SURFACE, TOP_OF_ATMOSPHERE
from rasterpca.inputs.products.codes import Clues, Code, QualityKind, is_not_binary
from rasterpca.inputs.products.container import Container, Member
from rasterpca.inputs.products.product import (
    Layer,
    Product,
    SensorBand,
    note_missing,
    note_unmasked,
)
from rasterpca.inputs.products.sensor import Json, Sensor, platform_of
from rasterpca.io.documents import parse_json, read_text
from rasterpca.io.locations import is_local, is_url, shown, stem_of
from rasterpca.io.read.scaling import Scaling

Groups = dict[str, dict[str, str]]

OLI = (
    SensorBand("B1", 1, "coastal", 440),
    SensorBand("B2", 2, "blue", 480),
    SensorBand("B3", 3, "green", 560),
    SensorBand("B4", 4, "red", 650),
    SensorBand("B5", 5, "nir08", 870),
    SensorBand("B6", 6, "swir16", 1610),
    SensorBand("B7", 7, "swir22", 2200),
    SensorBand("B8", 8, "pan", 590, default=False),
    SensorBand("B9", 9, "cirrus", 1370, default=False),
    SensorBand("B10", 10, "lwir11", 10900, default=False),
    SensorBand("B11", 11, "lwir12", 12010, default=False),
)
TM = (
    SensorBand("B1", 1, "blue", 490),
    SensorBand("B2", 2, "green", 560),
    SensorBand("B3", 3, "red", 660),
    SensorBand("B4", 4, "nir08", 830),
    SensorBand("B5", 5, "swir16", 1650),
    SensorBand("B6", 6, "lwir", 11450, default=False),
    SensorBand("B7", 7, "swir22", 2220),
)
ETM = (
    SensorBand("B1", 1, "blue", 480),
    SensorBand("B2", 2, "green", 560),
    SensorBand("B3", 3, "red", 660),
    SensorBand("B4", 4, "nir08", 840),
    SensorBand("B5", 5, "swir16", 1650),
    # Level-1 has the thermal band at two gains, and Level-2 has it once.
    *(SensorBand(f"B6{gain}", 6, "lwir", 11340, False) for gain in ("", "_VCID_1", "_VCID_2")),
    SensorBand("B7", 7, "swir22", 2200),
    SensorBand("B8", 8, "pan", default=False),
)
MSS_BANDS = (("green", 550), ("red", 650), ("nir08", 750), ("nir09", 950))


def _is_of_mss(clues: Clues) -> bool:
    return bool(re.search(r"LM0?[1-5]", clues.name.upper()))


def _is_early(clues: Clues) -> bool:
    """Whether bits 14-15 are in use, as they were only before the collections."""
    return bool(((clues.values >= 1 << 14) & (clues.values < 65535)).any())


QA_PIXEL = QualityKind("QA_PIXEL", Code(bits=0b1), Code(bits=0b11110), fits=is_not_binary)
QA_RADSAT = QualityKind(
    "QA_RADSAT", Code(bits=0x7FFF), None, "QA_RADSAT|radsat_qa", keeps="unsaturated pixels"
)
# Collection 1. Bit 1 is a dropped or hidden pixel, and bit 4 cloud. Bits 7-8 and 11-12 are the
# confidences of shadow and of cirrus, which TM and ETM+ leave unset. MSS has neither confidence,
# and can leave a valid pixel at 0.
BQA = QualityKind(
    "BQA", Code((0,), 0b11), Code(bits=1 << 4, fields=(3 << 7, 3 << 11)), fits=is_not_binary
)
MSS_BQA = QualityKind("BQA", Code(bits=0b11), Code(bits=1 << 4), fits=_is_of_mss)
# Landsat 8 before the collections: the confidences of cirrus and cloud are bits 12-13 and 14-15.
EARLY_BQA = QualityKind("BQA", Code((0,), 0b111), Code(fields=(3 << 12, 3 << 14)), fits=_is_early)
# Collection 1, Level-2.
PIXEL_QA = QualityKind("pixel_qa", Code(bits=0b1), Code(bits=0b101000), "pixel_?qa", is_not_binary)
CFMASK = QualityKind("CFMask", Code((255,)), Code((2, 4)), "cfmask|Fmask4|MTLFmask")

NULL = "NULL"
LEVEL2_SATURATED = 65535
METADATA = r"(?P<product>.*[_./\\])?MTL\.(txt|xml|json)"
PRODUCT_ID = re.compile(r"L[COTEM]\d\d_L[12]\w\w_\d{6}_\d{8}|L[COTEM]\d{14}", re.IGNORECASE)
RADIANCE = "W/(m2 sr um)"


def read(container: Container, metadata: Member) -> Product:
    values = _mtl_values(container.text(metadata))
    satellite = int(values["SPACECRAFT_ID"][-1])
    sensor = _bands(satellite, values["SENSOR_ID"])
    is_level2 = _is_level2(values)
    files = _Files(container.members(metadata.parent), values)
    layers = []
    for band in sensor:
        key = _key(band, is_level2)
        # Before 2012 the keys had another form, with 61 and 62 for the two thermal gains.
        old_key = f"BAND{key.replace('_VCID_', '')}_FILE_NAME"
        member = files.find(values.get(f"FILE_NAME_BAND_{key}") or values.get(old_key))
        if member and not _was_lost(values, key):
            scaling, unit = _calibration(values, band)
            aliases = (key if band.is_thermal else f"SR_{band.name}",) if is_level2 else ()
            fills = (0, LEVEL2_SATURATED) if is_level2 and not band.is_thermal else (0,)
            layers.append(
                Layer(band, container.path(member), scaling, unit, fills, aliases=aliases)
            )
    key, kind = "FILE_NAME_QUALITY_L1_PIXEL", QA_PIXEL
    if "FILE_NAME_BAND_QUALITY" in values:
        key, kind = "FILE_NAME_BAND_QUALITY", BQA
        if re.match(r"L[COT]8\d{13}", values[key]):  # named by its scene, before the collections
            kind = EARLY_BQA
        kind = MSS_BQA if "MSS" in values["SENSOR_ID"].upper() else kind
    quality = files.find(values.get(key))
    notes = note_missing(sensor, layers)
    if files.renamed:
        notes += ("The files are not named as in the MTL, and were matched by their endings.",)
    notes += note_unmasked(quality, kind.name)
    quantity = SURFACE if is_level2 else TOP_OF_ATMOSPHERE
    if not any(layer.unit == quantity for layer in layers):
        quantity = "counts (DN), because the MTL gives no reflectance"
    return Product(
        f"Landsat {satellite} Level-{2 if is_level2 else 1}, read as {quantity}",
        container.path(metadata),
        values.get("DATE_ACQUIRED") or values.get("ACQUISITION_DATE", ""),
        tuple(layers),
        (container.path(quality), kind) if quality else None,
        notes,
    )


def _bands(satellite: int, instrument: str) -> tuple[SensorBand, ...]:
    if "MSS" in instrument.upper():
        numbered = enumerate(MSS_BANDS, 4 if satellite <= 3 else 1)
        return tuple(SensorBand(f"B{number}", number, *band) for number, band in numbered)
    return OLI if satellite >= 8 else ETM if satellite == 7 else TM


def _is_level2(values: dict[str, str]) -> bool:
    return values.get("PROCESSING_LEVEL", "").startswith("L2")


def _key(band: SensorBand, is_level2: bool) -> str:
    """How the MTL's keys end for this band."""
    return f"ST_{band.name}" if is_level2 and band.is_thermal else band.name[1:]


def _has_factors(values: dict[str, str], quantity: str) -> bool:
    return any(key.startswith(f"{quantity}_MULT_") and text != NULL for key, text in values.items())


def _was_lost(values: dict[str, str], key: str) -> bool:
    """A band that MSS did not record has an empty file, and NULL where the others have factors."""
    factor = values.get(f"REFLECTANCE_MULT_BAND_{key}")
    return factor == NULL and _has_factors(values, "REFLECTANCE")


def _calibration(values: dict[str, str], band: SensorBand) -> tuple[Scaling, str]:
    is_level2 = _is_level2(values)
    key = _key(band, is_level2)
    if not band.is_thermal:
        quantity, unit = "REFLECTANCE", SURFACE if is_level2 else TOP_OF_ATMOSPHERE
    else:
        quantity, unit = ("TEMPERATURE", "K") if is_level2 else ("RADIANCE", RADIANCE)
    divisor = 1.0
    if not is_level2:
        if not _has_factors(values, quantity):
            return (1, 0), "counts"
        if not band.is_thermal:
            divisor = math.sin(math.radians(float(values["SUN_ELEVATION"])))
        if divisor <= 0:  # a night scene has no reflectance
            return (1, 0), "counts"
    scale, offset = (float(values[f"{quantity}_{part}_BAND_{key}"]) for part in ("MULT", "ADD"))
    return (scale / divisor, offset / divisor), unit


class _Files:
    """The files beside an MTL, found by the names in it or, if all were renamed, by their ends."""

    def __init__(self, members: list[Member], values: dict[str, str]) -> None:
        self._by_name = {member.name.upper(): member for member in members}
        named = (value.upper() for key, value in values.items() if "FILE_NAME" in key)
        self.renamed = not any(name.endswith(".TIF") and name in self._by_name for name in named)

    def find(self, name: str | None) -> Member | None:
        if not name or not self.renamed:
            return self._by_name.get((name or "").upper())
        ending = re.search(r"((S[RT]_)?B\d+(_VCID_\d)?|QA_PIXEL|BQA)\.TIF$", name.upper())
        pattern = re.compile(rf"(^|(?<!GM)[_.-]){ending[1] if ending else '(?!)'}\.TIFF?$")
        found = [
            member
            for other, member in self._by_name.items()
            # A file that carries another product's ID belongs to that product.
            if pattern.search(other) and _product_id(other) in (None, _product_id(name))
        ]
        return found[0] if len(found) == 1 else None


def _product_id(name: str) -> str | None:
    match = PRODUCT_ID.search(name.upper())
    return match[0] if match else None


def _mtl_values(text: str) -> dict[str, str]:
    """The keys of an MTL in text, XML or JSON. Damage raises ValueError or SyntaxError."""
    text = text.strip("\0 \t\r\n")
    groups = {"<": _from_xml, "{": _from_json}.get(text[:1], _from_text)(text)
    contents = groups.get("PRODUCT_CONTENTS", {})
    if contents.get("PROCESSING_LEVEL", "").startswith("L2"):
        # These describe the Level-1 product that it was made from, under the same keys.
        groups = {name: keys for name, keys in groups.items() if not name.startswith("LEVEL1_")}
    return {key: value for keys in (*groups.values(), contents) for key, value in keys.items()}


def _from_xml(text: str) -> Groups:
    root = ElementTree.fromstring(text)
    return {group.tag: {key.tag: (key.text or "").strip() for key in group} for group in root}


def _from_json(text: str) -> Groups:
    (root,) = (value for key, value in parse_json(text).items() if key.endswith("METADATA_FILE"))
    return {
        name: {key: NULL if value is None else str(value) for key, value in keys.items()}
        for name, keys in root.items()
    }


def _from_text(text: str) -> Groups:
    groups: Groups = {}
    inside: list[str] = []
    for line in text.splitlines():
        key, _, value = (part.strip().strip('"') for part in line.partition("="))
        if key == "GROUP":
            inside.append(value)
        elif key == "END_GROUP" and inside:
            inside.pop()
        elif value and inside:
            groups.setdefault(inside[-1], {})[key] = value
    if inside or not groups:
        raise ValueError("it ends early" if inside else "it has no GROUP")
    return groups


def _item_bands(item: Json) -> tuple[SensorBand, ...]:
    about = f"{platform_of(item)} {item.get('id')}".upper()
    match = re.search(r"LANDSAT\W?_?(\d)", about) or re.search(r"\bL[COTEM]0(\d)_", about)
    is_mss = re.search(r"\b(MSS\b|LM0\d_)", about)
    return _bands(int(match[1]), "MSS" if is_mss else "") if match else ()


def _complete_item(product: Product, item: Json) -> Product:
    """Level-2 and ARD have fixed factors. Level-1 has its own in the MTL that the item lists."""
    layers = [_with_fixed_factors(layer, item) for layer in product.layers]
    hrefs = [asset["href"] for asset in item["assets"].values()]
    documents = [
        href
        for href in hrefs
        if re.fullmatch(METADATA, shown(href), re.IGNORECASE)
        if is_local(href) or href.lower().startswith("http")
    ]
    notes = product.notes
    if not any(layer.scaling or layer.usual_scaling for layer in layers):
        if not documents:
            notes += ("The item has neither scales nor an MTL, so its bands are read as stored.",)
        else:
            values = _mtl_values(read_text(min(documents, key=is_url)))
            recorded = (one for one in layers if not _was_lost(values, _key(one.band, False)))
            layers = [_with_mtl_factors(layer, values) for layer in recorded]
    return replace(product, layers=tuple(layers), notes=notes)


def _with_mtl_factors(layer: Layer, values: dict[str, str]) -> Layer:
    scaling, unit = _calibration(values, layer.band)
    return layer.with_defaults(scaling, 0, unit)


def _with_fixed_factors(layer: Layer, item: Json) -> Layer:
    names = " ".join([stem_of(layer.path), *layer.aliases]).upper()
    match = re.search(r"(?:\b|_)(SR|ST|TOA|BT)_B\d", names)
    collection = str(item["properties"].get("landsat:collection_number"))
    if not match or collection in ("1", "01") or re.search(r"_\d{8}_C?01_", names):
        return layer.with_defaults(None, 0, None if layer.band.is_thermal else REFLECTANCE)
    if layer.band.is_thermal:
        return layer.with_defaults((0.00341802, 149.0), 0, "K")
    unit = SURFACE if match[1] == "SR" else TOP_OF_ATMOSPHERE
    return layer.with_defaults((2.75e-5, -0.2), 0, unit).with_fill(LEVEL2_SATURATED)


SENSOR = Sensor(
    name="Landsat",
    metadata=METADATA,
    read=read,
    metadata_example="ID_MTL.txt",
    quality=(QA_PIXEL, QA_RADSAT, MSS_BQA, EARLY_BQA, BQA, PIXEL_QA, CFMASK),
    ancillary=(
        r"QA_(AEROSOL|LINEAGE)|GM_B\w+|ST_(ATRAN|CDIST|DRAD|EMIS|EMSD|TRAD|URAD)|"
        r"SR_(ATMOS_OPACITY|AEROSOL)"
    ),
    item_bands=_item_bands,
    complete_item=_complete_item,
)
