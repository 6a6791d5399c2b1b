"""QGIS's widget for each kind of option."""

from __future__ import annotations

from html import escape
from typing import Any

from qgis.core import (
    QgsProcessing,
    QgsProcessingParameterBoolean,
    QgsProcessingParameterDefinition,
    QgsProcessingParameterEnum,
    QgsProcessingParameterExtent,
    QgsProcessingParameterFile,
    QgsProcessingParameterFolderDestination,
    QgsProcessingParameterMapLayer,
    QgsProcessingParameterMultipleLayers,
    QgsProcessingParameterNumber,
    QgsProcessingParameterRasterLayer,
    QgsProcessingParameterString,
)

Option = dict[str, Any]  # one of a command's "parameters" in rasterpca.json

FLAG = QgsProcessingParameterDefinition.Flag
RASTER, POLYGONS = QgsProcessing.SourceType.TypeRaster, QgsProcessing.SourceType.TypeVectorPolygon


class AnyPath:
    """Leaves it to rasterpca to check a path. QGIS would refuse a product, an archive or a glob."""

    def checkValueIsAcceptable(self: Any, value: Any, _context: Any = None) -> bool:
        return bool(value or self.flags() & FLAG.FlagOptional)


class Rasters(AnyPath, QgsProcessingParameterMultipleLayers):
    pass


class Raster(AnyPath, QgsProcessingParameterRasterLayer):
    pass


class Layer(AnyPath, QgsProcessingParameterMapLayer):
    pass


def definition_of(option: Option) -> QgsProcessingParameterDefinition:
    """An option that is left unset is not passed on, so its default is the command's own."""
    optional = {"optional": not option["is_required"]}
    choices = {"options": option["choices"], "usesStaticStrings": True}
    widget, keywords = {
        "rasters": (Rasters, {"layerType": RASTER, **optional}),
        "raster": (Raster, optional),
        "layer": (Layer, {"types": [RASTER, POLYGONS], **optional}),
        "word_or_layer": (QgsProcessingParameterString, optional),
        "file": (QgsProcessingParameterFile, {"extension": option["extension"], **optional}),
        "extent": (QgsProcessingParameterExtent, optional),
        "choice": (QgsProcessingParameterEnum, {**choices, **optional}),
        "integer": (QgsProcessingParameterNumber, optional),
        "text": (QgsProcessingParameterString, optional),
        "switch": (QgsProcessingParameterBoolean, {"defaultValue": False}),
        "folder": (QgsProcessingParameterFolderDestination, {}),
    }[option["kind"]]
    definition = widget(option["name"], option["label"], **keywords)
    definition.setHelp(escape(option["help"], quote=False))
    if option["is_advanced"]:
        definition.setFlags(definition.flags() | FLAG.FlagAdvanced)
    return definition
