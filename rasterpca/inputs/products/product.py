"""A product, as a sensor's reader returns it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rasterpca.core.variables import broad_unit
from rasterpca.inputs.products.codes import QualityKind
from rasterpca.io.read.scaling import Scaling


@dataclass(frozen=True)
class SensorBand:
    """One band of a sensor. `role` is STAC's common name, and `wavelength` is in nanometres.

    `number` is what --bands calls it. A band that is not `default` is read only if asked for.
    """

    name: str
    number: float
    role: str | None = None
    wavelength: float | None = None
    default: bool = True
    aliases: tuple[str, ...] = ()

    @property
    def is_thermal(self) -> bool:
        return (self.role or "").startswith("lwir")


@dataclass(frozen=True)
class Layer:
    """Where a product's band is, and how to read it. None leaves a field to the file's own tags.

    `scaling` is (scale, offset). `usual_scaling` is the mission's, and applies to DN for which
    neither the metadata nor the file gives one. With no `index`, all the file's bands are read.
    """

    band: SensorBand
    path: str
    scaling: Scaling | None = None
    unit: str | None = None
    fills: tuple[float, ...] | None = None
    index: int | None = 1
    aliases: tuple[str, ...] = ()
    usual_scaling: Scaling | None = None

    def with_defaults(self, scaling: Scaling | None, fill: float, unit: str | None) -> Layer:
        """The layer with the mission's values for whatever a catalogue did not state."""
        is_more_exact = (self.scaling or scaling) and self.unit in (None, broad_unit(unit))
        unit = unit if is_more_exact else self.unit
        fills = self.fills or (fill,)
        return replace(self, usual_scaling=scaling, unit=unit, fills=fills)

    def with_fill(self, *codes: float) -> Layer:
        return replace(self, fills=(*(self.fills or ()), *codes))


@dataclass(frozen=True)
class Product:
    """One acquisition: its bands, its QA layer and the path of its `metadata`.

    `title` says what it is and how it is read. `quality` is the QA layer's path and kind, or None
    for a kind that its values must show. If the provider may already have subtracted the offset
    from the pixels, `dark_bands` are the bands that would show it.
    """

    title: str
    metadata: str
    date: str
    layers: tuple[Layer, ...]
    quality: tuple[str, QualityKind | None] | None = None
    notes: tuple[str, ...] = ()
    dark_bands: tuple[Layer, ...] = ()

    @property
    def paths(self) -> set[str]:
        quality = self.quality[:1] if self.quality else ()
        return {self.metadata, *quality, *(layer.path for layer in self.layers)}

    def limited_to(self, paths: list[str]) -> Product:
        """The product with only the bands in these files.

        If the files lack a default band, the user has chosen them: all are read, in that order.
        """
        given = [path.lower() for path in paths]
        layers = [layer for layer in self.layers if layer.path.lower() in given]
        if any(layer.band.default and layer not in layers for layer in self.layers):
            layers.sort(key=lambda layer: given.index(layer.path.lower()))
            layers = [replace(layer, band=replace(layer.band, default=True)) for layer in layers]
        return replace(self, layers=tuple(layers))


def note_unmasked(quality: object, name: str) -> tuple[str, ...]:
    """A note if the product's QA layer, which is called `name`, was not found."""
    return () if quality else (f"There is no {name} layer, so clouds are not masked.",)


def note_missing(bands: Sequence[SensorBand], layers: list[Layer]) -> tuple[str, ...]:
    """A note if any of the sensor's default bands has no file."""
    found = {layer.band.name for layer in layers}
    missing = [band.name for band in bands if band.default and band.name not in found]
    return (f"The product lacks the files of {', '.join(missing)}.",) if missing else ()
