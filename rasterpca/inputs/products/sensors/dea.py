"""Digital Earth Australia's analysis-ready Landsat and Sentinel-2."""

from __future__ import annotations

from dataclasses import replace

from rasterpca.core.variables import SURFACE
from rasterpca.inputs.products.codes import Clues, Code, QualityKind
from rasterpca.inputs.products.product import Product, SensorBand
from rasterpca.inputs.products.sensor import Json, Sensor
from rasterpca.inputs.products.sensors import landsat, sentinel2

FILL = -999
# How the assets' keys end, by role, where that is not the role itself.
LANDSAT_KEYS = {
    "coastal": "coastal_aerosol",
    "nir08": "nir",
    "swir16": "swir_1",
    "swir22": "swir_2",
    "pan": "panchromatic",
}
SENTINEL_KEYS = {
    "coastal": "coastal_aerosol",
    "rededge071": "red_edge_1",
    "rededge075": "red_edge_2",
    "rededge078": "red_edge_3",
    "nir": "nir_1",
    "nir08": "nir_2",
    "swir16": "swir_2",
    "swir22": "swir_3",
}


def _holds_classes(clues: Clues) -> bool:
    """The first Fmask program numbers its classes otherwise: 0 is clear there, and 255 fill."""
    values = set(clues.values.tolist())
    is_renumbered = {0, 255} <= {*values, *clues.fills} and 5 not in values
    return values <= {*range(6), 255} and not is_renumbered


# 0 fill, 1 clear, 2 cloud, 3 shadow, 4 snow, 5 water, as python-fmask writes them too.
FMASK = QualityKind("Fmask", Code((0, 255)), Code((2, 3)), fits=_holds_classes)


def _item_bands(item: Json) -> list[SensorBand]:
    """NBART, which is corrected for terrain too, if the item has it; else NBAR."""
    prefixes = {key.partition("_")[0] for key in item["assets"]} & {"nbar", "nbart"}
    if not prefixes:
        return []
    of_sentinel = sentinel2.SENSOR.item_bands(item)
    keys = SENTINEL_KEYS if of_sentinel else LANDSAT_KEYS
    return [
        replace(band, aliases=(f"{max(prefixes)}_{keys.get(str(band.role), band.role)}",))
        for band in of_sentinel or landsat.SENSOR.item_bands(item)
    ]


def _complete_item(product: Product, item: Json) -> Product:
    layers = (layer.with_defaults((0.0001, 0), FILL, SURFACE) for layer in product.layers)
    return replace(product, layers=tuple(layers))


SENSOR = Sensor(
    name="Digital Earth Australia",
    quality=(FMASK,),
    ancillary=(
        r"azimuthal.(exiting|incident)|(exiting|incident).angle|relative.slope|time.delta|"
        r"combined.terrain.shadow|nbart?.contiguity|satellite.view|s2cloudless.(mask|prob)"
    ),
    item_bands=_item_bands,
    complete_item=_complete_item,
)
