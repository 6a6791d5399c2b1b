"""PlanetScope scenes as an order delivers them: an image, its metadata XML and a mask."""

from __future__ import annotations

import re
from xml.etree import ElementTree

from rasterpca.core.variables import SURFACE, TOP_OF_ATMOSPHERE
from rasterpca.inputs.products.codes import Clues, Code, QualityKind
from rasterpca.inputs.products.container import Container, Member
from rasterpca.inputs.products.product import Layer, Product, SensorBand, note_unmasked
from rasterpca.inputs.products.sensor import Sensor

METADATA = r"(?P<product>(?P<scene>.+_(?:[13][AB]|BGRN))_Analytic\w*?)_metadata\w*\.xml"
# Roles and wavelengths, by the number of bands. The four bands' wavelengths vary by satellite.
BANDS: dict[int, list[tuple[str | None, float | None]]] = {
    4: [("blue", None), ("green", None), ("red", None), ("nir", None)],
    8: [
        ("coastal", 443),
        ("blue", 490),
        (None, 531),
        ("green", 565),
        ("yellow", 610),
        ("red", 665),
        ("rededge071", 705),
        ("nir", 865),
    ],
}


def _is_udm(clues: Clues) -> bool:
    """0 and 1 alone mean the opposite in a plain mask, so then the name must be Planet's."""
    is_named = re.search(r"Analytic|_[13][AB]_|udm1?(_clip)?$", clues.name, re.IGNORECASE)
    return clues.largest <= 255 and (clues.largest != 1 or bool(is_named))


# The first six bands of UDM2 are clear, snow, shadow, light haze, heavy haze and cloud.
# Fill is in none of them.
UDM2 = QualityKind("UDM2", Code((0,), bands=(1, 2, 3, 4, 5, 6)), Code((0,), bands=(1, 2)))
# Bit 0 is fill, bit 1 cloud, and the higher bits mark missing or suspect data in each band.
UDM = QualityKind("UDM", Code(bits=0b1111_1101), Code(bits=0b10), "udm1?", _is_udm)


def read(container: Container, metadata: Member) -> Product:
    root = ElementTree.fromstring(container.text(metadata).strip())
    gains = {
        int(band.findtext("{*}bandNumber", "")): band.findtext("{*}reflectanceCoefficient")
        for band in root.iterfind(".//{*}bandSpecificMetadata")
    }
    files = _files_of_scene(container, metadata)
    masks = [(files[end], kind) for kind in (UDM2, UDM) for end in files if _has(end, kind.name)]
    images = [
        end
        for end in files
        if re.match("ANALYTIC|SR", end) and not _has(end, "UDM2?|DN|BANDMATH")
        if _has(end, "8B") == _has(metadata.stem, "8B")
    ]
    # Surface reflectance if the order has it. The toar tool converts radiance to reflectance.
    image = max(images, key=lambda end: (_has(end, "SR"), _has(end, "TOAR")), default="")
    unit = SURFACE if _has(image, "SR") else TOP_OF_ATMOSPHERE
    count, layers = int(root.findtext(".//{*}numBands") or len(gains)), []
    if not count:
        raise ValueError("it lists no band")
    known = BANDS.get(count, [(None, None)] * count) if image else []
    for number, (role, wavelength) in enumerate(known, 1):
        gain = 0.0001 if _has(image, "SR|TOAR") else float(gains[number] or "")
        band = SensorBand(f"B{number}", number, role, wavelength)
        layers.append(Layer(band, files[image], (gain, 0), unit, (0,), number))
    return Product(
        f"PlanetScope, read as {unit}",
        container.path(metadata),
        root.findtext(".//{*}acquisitionDateTime", "").strip()[:10],
        tuple(layers),
        masks[0] if masks else None,
        note_unmasked(masks, "UDM2"),
    )


def _files_of_scene(container: Container, metadata: Member) -> dict[str, str]:
    """The scene's rasters, by what follows its ID in their names, in capitals."""
    match = re.fullmatch(METADATA, metadata.name, re.IGNORECASE)
    prefix = f"{match['scene'] if match else ''}_".upper()
    scene = re.sub(r"(?<=_)BGRN_$", "", prefix)  # a tile's UDM2 leaves this out
    return {
        name.removeprefix(prefix).removeprefix(scene): container.path(member)
        for member in container.members(metadata.parent)
        if (name := member.stem.upper()).startswith(scene)
        if member.suffix.lower() in (".tif", ".tiff")
    }


def _has(name: str, words: str) -> bool:
    return bool(re.search(f"(^|_)({words})(_|$)", name, re.IGNORECASE))


SENSOR = Sensor(name="PlanetScope", metadata=METADATA, read=read, quality=(UDM2, UDM))
