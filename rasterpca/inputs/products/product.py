"""What a product's reader hands on."""

from __future__ import annotations

from dataclasses import dataclass

from rasterpca.inputs.products.quality import QualityKind
from rasterpca.inputs.products.sensors import Sensor, SensorBand


@dataclass(frozen=True)
class Layer:
    """Where a band is, and how to read it. What is None is left to the file's own tags.

    With no `index`, it stands for all of the file's bands. `usual_scaling` is the mission's, for
    counts that neither the metadata nor the file gives a scale.
    """

    band: SensorBand
    path: str
    scaling: tuple[float, float] | None = None
    unit: str | None = None
    fills: tuple[float, ...] | None = None
    index: int | None = 1
    aliases: tuple[str, ...] = ()
    usual_scaling: tuple[float, float] | None = None


@dataclass(frozen=True)
class Product:
    """`title` says what it is and how it is read. `metadata` is the path that describes it.

    `doubts_offset` says that the provider may already have taken the offset out of the pixels.
    """

    title: str
    metadata: str
    date: str
    layers: tuple[Layer, ...]
    quality: tuple[str, QualityKind] | None = None
    notes: tuple[str, ...] = ()
    doubts_offset: bool = False

    @property
    def paths(self) -> set[str]:
        quality = self.quality[:1] if self.quality else ()
        return {self.metadata, *quality, *(layer.path for layer in self.layers)}


def note_missing(sensor: Sensor, layers: list[Layer]) -> tuple[str, ...]:
    found = {layer.band.name for layer in layers}
    missing = [band.name for band in sensor if band.default and band.name not in found]
    return (f"The product lacks the files of {', '.join(missing)}.",) if missing else ()
