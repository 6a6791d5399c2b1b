"""The QGIS plugin. It runs in QGIS's Python, from 3.9 on, and never imports rasterpca.

`rasterpca qgis-plugin` packs these files with rasterpca.json, which describes the commands and
says where they are installed.
"""

from __future__ import annotations

from qgis.core import QgsApplication

from .provider import Provider


class Plugin:
    def initProcessing(self) -> None:
        self._provider = Provider()
        QgsApplication.processingRegistry().addProvider(self._provider)

    def initGui(self) -> None:
        self.initProcessing()

    def unload(self) -> None:
        QgsApplication.processingRegistry().removeProvider(self._provider)


def classFactory(_interface: object) -> Plugin:
    return Plugin()
