"""Opens a result's files as styled layers."""

from __future__ import annotations

from pathlib import Path

from qgis.core import (
    QgsFillSymbol,
    QgsMapLayer,
    QgsMarkerSymbol,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsRasterLayer,
    QgsSingleSymbolRenderer,
    QgsVectorLayer,
    QgsWkbTypes,
)

RASTERS, VECTORS = (".tif", ".vrt", ".zarr"), (".geojson",)
MOST_LAYERS = 24
OUTLINE = {"outline_color": "#00e5ff", "outline_width": "0.5", "color": "transparent"}


def layer_files(files: list[Path]) -> list[Path]:
    """The files to show. A mosaic stands for the rasters of its name in the scenes' folders."""
    mosaics = [file for file in files if file.suffix == ".vrt"]
    tiles = {(mosaic.parent, mosaic.stem) for mosaic in mosaics}
    others = [file for file in files if file.suffix in RASTERS + VECTORS and file not in mosaics]
    return mosaics + [file for file in others if (file.parent.parent, file.stem) not in tiles]


def load_on_completion(
    files: list[Path], folder: Path, context: QgsProcessingContext, feedback: QgsProcessingFeedback
) -> None:
    """Vectors go on top, then overlays, then the other rasters with the first uppermost."""
    if len(files) > MOST_LAYERS:
        feedback.pushInfo(f"Opening the first {MOST_LAYERS} of the {len(files)} layers in {folder}")
    layers = [_opened(file, folder) for file in reversed(files[:MOST_LAYERS])]
    for place, layer in enumerate(sorted(layers, key=_height)):
        if not layer.isValid():
            feedback.pushWarning(f"This version of QGIS cannot open {layer.source()}")
            continue
        details = QgsProcessingContext.LayerDetails(layer.name(), context.project())
        details.forceName, details.layerSortKey = True, place
        # Before 3.32, QGIS adds layers in the order of their IDs, which a copy takes from its name.
        layer.setName(f"layer{place:03}")
        copy = layer.clone()
        context.temporaryLayerStore().addMapLayer(copy)
        context.addLayerToLoadOnCompletion(copy.id(), details)


def _opened(file: Path, folder: Path) -> QgsMapLayer:
    """A raster takes its style from the .qml beside it. Shapes are hollow, to hide nothing."""
    name = file.relative_to(folder).with_suffix("").as_posix()
    if file.suffix in RASTERS:
        return QgsRasterLayer(str(file), name, "gdal")
    layer = QgsVectorLayer(str(file), name, "ogr")
    if layer.geometryType() == QgsWkbTypes.GeometryType.PolygonGeometry:
        layer.setRenderer(QgsSingleSymbolRenderer(QgsFillSymbol.createSimple(OUTLINE)))
    elif layer.geometryType() == QgsWkbTypes.GeometryType.PointGeometry:
        ring = QgsMarkerSymbol.createSimple({**OUTLINE, "size": "4"})
        layer.setRenderer(QgsSingleSymbolRenderer(ring))
    return layer


def _height(layer: QgsMapLayer) -> int:
    if isinstance(layer, QgsVectorLayer):
        return 2
    return int(layer.isValid() and layer.renderer().type() == "paletted")
