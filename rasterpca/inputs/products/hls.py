"""Harmonized Landsat and Sentinel-2 granules, whose file names are their metadata."""

from __future__ import annotations

import re
from dataclasses import replace
from datetime import datetime

from rasterpca.core.variables import REFLECTANCE
from rasterpca.inputs.products.container import Container, Member
from rasterpca.inputs.products.product import Layer, Product, note_missing
from rasterpca.inputs.products.quality import FMASK
from rasterpca.inputs.products.sensors import MSI, OLI, Sensor

METADATA = re.compile(
    r"(?P<product>HLS\.([LS]30)\.T\w{5}\.(\d{7})T\d{6}\.v\d\.\d)\.(B\w\w|Fmask)\.tif", re.IGNORECASE
)
FILL = -9999
SENSORS: dict[str, Sensor] = {
    "L30": tuple(replace(band, name=f"B{band.number:02}") for band in OLI if band.role != "pan"),
    # Every band is at 30 m here, so the coastal band counts, as in L30.
    "S30": (replace(MSI[0], default=True), *MSI[1:]),
}


def read(container: Container, any_file: Member) -> Product:
    granule, kind, day, _ = _parts(any_file)
    paths = {
        parts[3].upper(): container.path(member)
        for member in container.members(any_file.parent)
        if (parts := _parts(member)) and parts[0] == granule
    }
    sensor = SENSORS[kind.upper()]
    layers = [
        Layer(band, paths[band.name], *calibration(band.is_thermal), (FILL,))
        for band in sensor
        if band.name in paths
    ]
    unmasked = () if "FMASK" in paths else ("There is no Fmask layer, so clouds are not masked.",)
    return Product(
        f"HLS {kind.upper()}, read as surface reflectance",
        container.path(any_file.with_name(granule)),
        datetime.strptime(day, "%Y%j").date().isoformat(),
        tuple(layers),
        (paths["FMASK"], FMASK) if "FMASK" in paths else None,
        note_missing(sensor, layers) + unmasked,
    )


def calibration(is_thermal: bool) -> tuple[tuple[float, float], str]:
    return ((0.01, 0), "°C") if is_thermal else ((0.0001, 0), REFLECTANCE)


def _parts(member: Member) -> tuple[str, ...]:
    match = METADATA.fullmatch(member.name)
    return match.groups() if match else ()
