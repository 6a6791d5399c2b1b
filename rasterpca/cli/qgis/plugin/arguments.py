"""From what was chosen in QGIS to the words of a command. They never pass through a shell."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any

from qgis.core import (
    NULL,
    QgsCoordinateReferenceSystem,
    QgsCoordinateTransform,
    QgsMapLayer,
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingException,
    QgsProcessingFeedback,
    QgsProcessingUtils,
    QgsProperty,
    QgsRasterLayer,
    QgsVectorFileWriter,
    QgsVectorLayer,
    QgsWkbTypes,
)

from . import program
from .parameters import Option

LAYER_KINDS = ("rasters", "raster", "layer", "word_or_layer")


class Arguments:
    """The values of an algorithm's `options`. Made in QGIS's main thread, which owns the layers."""

    def __init__(
        self,
        algorithm: QgsProcessingAlgorithm,
        options: list[Option],
        values: dict[str, Any],
        context: QgsProcessingContext,
    ) -> None:
        self._algorithm, self._values, self._context = algorithm, values, context
        self.folder = ""
        self._given = [(option, texts) for option in options if (texts := self._texts(option))]
        flags: dict[str, str] = {}
        for option, _ in self._given:
            if (first := flags.setdefault(option["keyword"], option["flag"])) != option["flag"]:
                raise QgsProcessingException(f"Give either {first} or {option['flag']}, not both.")

    def words(self, feedback: QgsProcessingFeedback) -> list[str]:
        flagged, positional = [], []
        for option, texts in self._given:
            if not option["flag"]:
                positional += texts
            elif option["kind"] == "switch":
                flagged.append(option["flag"])
            elif option["kind"] == "extent":
                flagged += [option["flag"], *self._edges(feedback)]
            else:
                flagged += [f"{option['flag']}={text}" for text in texts]
        return [*flagged, "--", *positional]  # so that no path is taken for a flag

    def _texts(self, option: Option) -> list[str]:
        """Empty if the option is not set."""
        algorithm, kind = self._algorithm, option["kind"]
        where = self._values, option["name"], self._context
        if kind == "folder":
            self.folder = os.path.abspath(os.path.expanduser(algorithm.parameterAsString(*where)))
            return [self.folder]
        if kind == "switch":
            return ["on"] if algorithm.parameterAsBoolean(*where) else []
        values = list(self._each(self._values.get(option["name"])))
        if kind == "extent" and values:
            self._extent = algorithm.parameterAsExtent(*where)
            self._extent_crs = algorithm.parameterAsExtentCrs(*where)
        is_word = kind == "word_or_layer" and values and values[0] in option["choices"]
        if kind in LAYER_KINDS and not is_word:  # which a layer may also be called
            return [self._path(value, may_be_polygons=kind == "layer") for value in values]
        # QGIS hands over some whole numbers as floats, and 3.0 is no count.
        texts = [f"{value:.17g}" if _is_whole(value) else str(value) for value in values]
        return [",".join(texts)] if texts else []

    def _each(self, value: Any) -> Iterator[Any]:
        if isinstance(value, QgsProperty):  # an expression, as in a model
            yield from self._each(value.value(self._context.expressionContext())[0])
        elif isinstance(value, (list, tuple)):
            for item in value:
                yield from self._each(item)
        elif not (value is None or value is NULL or str(value) in ("", "NULL")):
            yield value

    def _path(self, value: Any, may_be_polygons: bool) -> str:
        """A layer's file. Other text, such as a product's folder or a glob, is left as it is."""
        layer = value
        if not isinstance(value, QgsMapLayer):
            layer = QgsProcessingUtils.mapLayerFromString(str(value), self._context, False)
        if layer is None and may_be_polygons:
            unlisted = QgsVectorLayer(str(value), str(value), "ogr")
            is_polygons = unlisted.geometryType() == QgsWkbTypes.GeometryType.PolygonGeometry
            layer = unlisted if is_polygons else None
        if layer is None:
            return str(value)
        if isinstance(layer, QgsVectorLayer):
            return self._polygons(layer)
        if layer.providerType() != "gdal":
            raise QgsProcessingException(
                f"{layer.name()} is a {layer.providerType()} layer, not a raster file. "
                "Save it as a GeoTIFF first, with Export > Save As."
            )
        return layer.source()

    def _polygons(self, layer: QgsVectorLayer) -> str:
        """GeoJSON, which rasterpca reads with no extra. A copy has the layer's filter and edits."""
        if layer.source().lower().endswith(".geojson") and not layer.isModified():
            return layer.source()
        path = QgsProcessingUtils.generateTempFilename("polygons.geojson")
        options = QgsVectorFileWriter.SaveVectorOptions()
        transforms = self._context.transformContext()
        options.driverName, options.skipAttributeCreation = "GeoJSON", True
        if layer.crs().isValid() and not layer.crs().authid().startswith("EPSG:"):
            # GeoJSON can name no other CRS, and with none its coordinates are longitudes.
            wgs84 = QgsCoordinateReferenceSystem("EPSG:4326")
            options.ct = QgsCoordinateTransform(layer.crs(), wgs84, transforms)
        failed, cause, *_ = QgsVectorFileWriter.writeAsVectorFormatV3(
            layer, path, transforms, options
        )
        if failed:
            raise QgsProcessingException(f"{layer.name()} cannot be copied to {path} ({cause}).")
        return path

    def _edges(self, feedback: QgsProcessingFeedback) -> list[str]:
        """The extent in the CRS of the result, which is that of the first input or scene."""
        extent = self._extent
        inputs = [
            texts[:1] if option["flag"] else texts
            for option, texts in self._given
            if option["kind"] in ("rasters", "raster")
        ]
        if inputs and self._extent_crs.isValid() and (crs := _crs_of(inputs[0], feedback)):
            move = QgsCoordinateTransform(self._extent_crs, crs, self._context.transformContext())
            extent = move.transformBoundingBox(extent)
        edges = extent.xMinimum(), extent.yMinimum(), extent.xMaximum(), extent.yMaximum()
        return list(map(repr, edges))


def _crs_of(
    paths: list[str], feedback: QgsProcessingFeedback
) -> QgsCoordinateReferenceSystem | None:
    """We ask rasterpca, as QGIS cannot open a product or a glob."""
    name = json.loads(program.run(["info", "--json", "--", *paths], feedback).text)["crs"]
    if name is None:
        return None
    crs = QgsCoordinateReferenceSystem(name)
    crs = crs if crs.isValid() else QgsRasterLayer(paths[0]).crs()  # one with no code
    if not crs.isValid():
        raise QgsProcessingException(
            f"The bounds cannot be moved into the input's CRS, {name}. Give polygons as the mask."
        )
    return crs


def _is_whole(value: Any) -> bool:
    return isinstance(value, float) and value.is_integer()
