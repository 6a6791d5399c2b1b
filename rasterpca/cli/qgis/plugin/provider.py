"""The rasterpca group in the Processing Toolbox, and its one setting."""

from __future__ import annotations

from processing.core.ProcessingConfig import ProcessingConfig, Setting
from qgis.core import QgsProcessingProvider

from .algorithm import Algorithm
from .program import INSTALLATION, SETTING


class Provider(QgsProcessingProvider):
    def id(self) -> str:
        return "rasterpca"

    def name(self) -> str:
        return "rasterpca"

    def load(self) -> bool:
        label = "The rasterpca program (if empty, the one that wrote this plugin)"
        ProcessingConfig.settingIcons[self.name()] = self.icon()
        ProcessingConfig.addSetting(
            Setting(self.name(), SETTING, label, "", valuetype=Setting.FILE)
        )
        ProcessingConfig.readSettings()
        self.refreshAlgorithms()
        return True

    def unload(self) -> None:
        ProcessingConfig.removeSetting(SETTING)

    def loadAlgorithms(self) -> None:
        for command in INSTALLATION["algorithms"]:
            self.addAlgorithm(Algorithm(command))
