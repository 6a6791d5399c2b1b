"""Landsat: Collections 1 and 2, and the older MTL files."""

from __future__ import annotations

import math
import re

from rasterpca.core.variables import REFLECTANCE
from rasterpca.inputs.products.container import Container, Member
from rasterpca.inputs.products.mtl import mtl_values
from rasterpca.inputs.products.product import Layer, Product, note_missing
from rasterpca.inputs.products.quality import QA_PIXEL
from rasterpca.inputs.products.sensors import SensorBand, landsat_sensor

METADATA = re.compile(r"(?P<product>.*[_.])?MTL\.(txt|xml|json)", re.IGNORECASE)
PRODUCT_ID = re.compile(r"L[COTEM]\d\d_L[12]\w\w_\d{6}_\d{8}|L[COTEM]\d{14}", re.IGNORECASE)
RADIANCE = "W/(m2 sr um)"


def read(container: Container, metadata: Member) -> Product:
    values = mtl_values(container.text(metadata))
    satellite = int(values["SPACECRAFT_ID"][-1])
    sensor = landsat_sensor(satellite, values["SENSOR_ID"])
    is_level2 = values.get("PROCESSING_LEVEL", "").startswith("L2")
    files = _Files(container.members(metadata.parent), values)
    layers = []
    for band in sensor:
        key = f"ST_{band.name}" if is_level2 and band.is_thermal else band.name[1:]
        # Before 2012 the keys had another form, with 61 and 62 for the two thermal gains.
        old_key = f"BAND{key.replace('_VCID_', '')}_FILE_NAME"
        if member := files.find(values.get(f"FILE_NAME_BAND_{key}") or values.get(old_key)):
            scaling, unit = _calibration(values, band, key, is_level2)
            aliases = (key if band.is_thermal else f"SR_{band.name}",) if is_level2 else ()
            layers.append(Layer(band, container.path(member), scaling, unit, (0,), aliases=aliases))
    quality = files.find(values.get("FILE_NAME_QUALITY_L1_PIXEL"))
    notes = note_missing(sensor, layers)
    if files.renamed:
        notes += ("The files are not named as in the MTL, and were matched by their endings.",)
    if not quality:
        notes += ("There is no QA_PIXEL layer, so clouds are not masked.",)
    quantity = "surface reflectance" if is_level2 else "top-of-atmosphere reflectance"
    if not any(layer.unit == REFLECTANCE for layer in layers):
        quantity = "counts, for want of reflectance in the MTL"
    return Product(
        f"Landsat {satellite} Level-{2 if is_level2 else 1}, read as {quantity}",
        container.path(metadata),
        values.get("DATE_ACQUIRED") or values.get("ACQUISITION_DATE", ""),
        tuple(layers),
        (container.path(quality), QA_PIXEL) if quality else None,
        notes,
    )


def _calibration(
    values: dict[str, str], band: SensorBand, key: str, is_level2: bool
) -> tuple[tuple[float, float], str]:
    if not band.is_thermal:
        quantity, unit = "REFLECTANCE", REFLECTANCE
    else:
        quantity, unit = ("TEMPERATURE", "K") if is_level2 else ("RADIANCE", RADIANCE)
    divisor = 1.0
    if not is_level2:
        if not any(name.startswith(f"{quantity}_MULT_BAND_") for name in values):
            return (1, 0), "counts"
        if unit == REFLECTANCE:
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
        ending = re.search(r"((S[RT]_)?B\d+(_VCID_\d)?|QA_PIXEL)\.TIF$", name.upper())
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
