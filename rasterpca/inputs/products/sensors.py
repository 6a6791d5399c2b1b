"""The bands of each sensor. Roles are STAC's common names, and wavelengths are in nanometres."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class SensorBand:
    """`number` orders the bands for --bands. Those that are not `default` must be asked for."""

    name: str
    number: float
    role: str | None = None
    wavelength: float | None = None
    default: bool = True

    @property
    def is_thermal(self) -> bool:
        return (self.role or "").startswith("lwir")


Sensor = tuple[SensorBand, ...]

OLI: Sensor = (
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
TM: Sensor = (
    SensorBand("B1", 1, "blue", 490),
    SensorBand("B2", 2, "green", 560),
    SensorBand("B3", 3, "red", 660),
    SensorBand("B4", 4, "nir08", 830),
    SensorBand("B5", 5, "swir16", 1650),
    SensorBand("B6", 6, "lwir", 11450, default=False),
    SensorBand("B7", 7, "swir22", 2220),
)
ETM: Sensor = (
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
MSI: Sensor = (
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
MSS_BANDS = (("green", 550), ("red", 650), ("nir08", 750), ("nir09", 950))


def landsat_sensor(satellite: int, instrument: str) -> Sensor:
    if "MSS" in instrument.upper():
        numbered = enumerate(MSS_BANDS, 4 if satellite <= 3 else 1)
        return tuple(SensorBand(f"B{number}", number, *band) for number, band in numbered)
    return OLI if satellite >= 8 else ETM if satellite == 7 else TM
