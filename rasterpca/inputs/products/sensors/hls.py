"""Harmonized Landsat and Sentinel-2 granules, whose file names are their metadata."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import datetime

from rasterpca.core.variables import SURFACE
from rasterpca.inputs.products.codes import Clues, Code, QualityKind
from rasterpca.inputs.products.container import Container, Member
from rasterpca.inputs.products.product import Layer, Product, note_missing, note_unmasked
from rasterpca.inputs.products.sensor import Json, Sensor
from rasterpca.inputs.products.sensors.landsat import OLI
from rasterpca.inputs.products.sensors.sentinel2 import MSI
from rasterpca.io.locations import stem_of
from rasterpca.io.read.source import Band

FILE = r"(?P<product>HLS\.([LS]30)\.T\w{5}\.(\d{7})T\d{6}\.v\d\.\d)\.(B\w\w|Fmask)\.tif"
FILL, SATURATED = -9999, 12000


def _holds_bits(clues: Clues) -> bool:
    """Other layers named Fmask hold the classes 0 to 5. Here, bit 0 is never set alone."""
    values = set(clues.values.tolist()) - {255}
    are_classes = values <= set(range(6)) and (bool(values & {1, 3, 5}) or 0 in clues.fills)
    return clues.largest <= 255 and ("HLS" in clues.name.upper() or not are_classes)


FMASK = QualityKind("Fmask", Code((255,)), Code(bits=0b1110), fits=_holds_bits)
BANDS = {
    "L30": tuple(replace(band, name=f"B{band.number:02}") for band in OLI if band.role != "pan"),
    # Every band is at 30 m here, so the coastal band counts, as in L30. The narrow near infrared is
    # the one that was adjusted to match L30's.
    "S30": (replace(MSI[0], default=True), *MSI[1:8], replace(MSI[8], aliases=("nir",)), *MSI[9:]),
}


def read(container: Container, any_file: Member) -> Product:
    granule, kind, day, _ = _parts(any_file)
    paths = {
        parts[3].upper(): container.path(member)
        for member in container.members(any_file.parent)
        if (parts := _parts(member)) and parts[0] == granule
    }
    sensor = BANDS[kind.upper()]
    layers = [
        _calibrated(Layer(band, paths[band.name], (0.01 if band.is_thermal else 0.0001, 0)))
        for band in sensor
        if band.name in paths
    ]
    quality = (paths["FMASK"], FMASK) if "FMASK" in paths else None
    return Product(
        f"HLS {kind.upper()}, read as surface reflectance",
        container.path(any_file.with_name(granule)),
        datetime.strptime(day, "%Y%j").date().isoformat(),
        tuple(layers),
        quality,
        note_missing(sensor, layers) + note_unmasked(quality, "Fmask"),
    )


def _calibrated(layer: Layer) -> Layer:
    if layer.band.is_thermal:
        return layer.with_defaults((0.01, 0), FILL, "°C")
    return layer.with_defaults((0.0001, 0), FILL, SURFACE).with_fill(SATURATED)


def _parts(member: Member) -> tuple[str, ...]:
    match = re.fullmatch(FILE, member.name, re.IGNORECASE)
    return match.groups() if match else ()


def _complete_item(product: Product, item: Json) -> Product:
    return replace(product, layers=tuple(map(_calibrated, product.layers)))


def _complete_loose(bands: list[Band], notes: list[str]) -> list[Band]:
    """Mask saturated pixels in files that a subsetting service, such as AppEEARS, has renamed."""
    return [
        replace(band, fills=(*band.fills, SATURATED))
        if FILL in band.fills and re.match(r"HLS\.?[LS]30", stem_of(band.raster.path).upper())
        else band
        for band in bands
    ]


SENSOR = Sensor(
    name="HLS",
    metadata=FILE,
    read=read,
    quality=(FMASK,),
    item_bands=lambda item: BANDS.get(str(item.get("id"))[:7].removeprefix("HLS."), ()),
    complete_item=_complete_item,
    complete_loose=_complete_loose,
)
