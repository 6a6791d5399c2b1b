"""One of rasterpca's commands as a Processing algorithm."""

from __future__ import annotations

import re
from html import escape
from pathlib import Path
from typing import Any

from qgis.core import (
    QgsProcessingAlgorithm,
    QgsProcessingContext,
    QgsProcessingFeedback,
    QgsProcessingOutputHtml,
    QgsProcessingOutputMultipleLayers,
    QgsProcessingOutputRasterLayer,
    QgsProcessingOutputString,
    QgsProcessingParameterBoolean,
)

from . import program
from .arguments import Arguments
from .layers import RASTERS, layer_files, load_on_completion
from .parameters import definition_of

Values = dict[str, Any]


class Algorithm(QgsProcessingAlgorithm):
    """`command` is one of the "algorithms" in rasterpca.json."""

    def __init__(self, command: dict[str, Any]) -> None:
        super().__init__()
        self._command = command
        self._options = command["parameters"]
        self._layers: list[Path] = []

    def createInstance(self) -> Algorithm:
        return Algorithm(self._command)

    def name(self) -> str:
        return self._command["name"]

    def displayName(self) -> str:
        return f"{self.name()}: {self._command['summary']}"

    def shortHelpString(self) -> str:
        paragraphs = [
            escape(" ".join(text.split())) for text in self._command["help"].split("\n\n")
        ]
        firsts = {option["keyword"]: option for option in reversed(self._options)}
        for option in reversed(firsts.values()):
            paragraphs.append(f"<b>{escape(option['label'])}</b>: {escape(option['help'])}")
        return "\n".join(paragraphs)

    def initAlgorithm(self, _configuration: Values | None = None) -> None:
        for option in self._options:
            self.addParameter(definition_of(option))
        if any(option["kind"] == "folder" for option in self._options):
            self.addParameter(QgsProcessingParameterBoolean("LOAD", "Open the results", True))
            self.addOutput(QgsProcessingOutputHtml("REPORT", "Report"))
            self.addOutput(QgsProcessingOutputRasterLayer("RASTER", "First raster"))
            self.addOutput(QgsProcessingOutputMultipleLayers("LAYERS", "All layers"))
        else:
            self.addOutput(QgsProcessingOutputString("TEXT", "Text"))

    def validateInputCrs(self, _values: Values, _context: Any) -> bool:
        return True  # rasterpca moves masks to the input's CRS, and refuses what it cannot use

    def prepareAlgorithm(self, values: Values, context: QgsProcessingContext, _: Any) -> bool:
        self._arguments = Arguments(self, self._options, values, context)
        self._loads = self.parameterAsBoolean(values, "LOAD", context)
        return True

    def processAlgorithm(self, _values: Values, _: Any, feedback: QgsProcessingFeedback) -> Values:
        text, names = program.run([self.name(), *self._arguments.words(feedback)], feedback)
        for line in text.splitlines():  # the log is HTML, in which a table's spaces would collapse
            feedback.pushConsoleInfo(re.sub(" (?= )|^ ", "\N{NO-BREAK SPACE}", line))
        if not self._arguments.folder:
            return {"TEXT": text}
        files = [Path(self._arguments.folder, name) for name in names]
        self._layers = layer_files(files)
        return {
            "OUTPUT": self._arguments.folder,
            "REPORT": next((str(file) for file in files if file.suffix == ".html"), None),
            "RASTER": next((str(file) for file in self._layers if file.suffix in RASTERS), None),
            "LAYERS": list(map(str, self._layers)),
        }

    def postProcessAlgorithm(
        self, context: QgsProcessingContext, feedback: QgsProcessingFeedback
    ) -> Values:
        if self._loads:
            load_on_completion(self._layers, Path(self._arguments.folder), context, feedback)
        return {}  # which keeps the results of `processAlgorithm`
