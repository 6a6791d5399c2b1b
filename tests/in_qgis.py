"""A Processing script that test_qgis.py has QGIS run: it does jobs.json, and writes seen.json."""

import json
from pathlib import Path

import processing
from processing.core.ProcessingConfig import ProcessingConfig
from qgis import core
from qgis.PyQt.QtCore import QSize
from qgis.PyQt.QtGui import QColor


class Feedback(core.QgsProcessingFeedback):
    def __init__(self, cancel_at):
        super().__init__()
        self.cancel_at, self.steps, self.notes = cancel_at, [], []

    def setProgressText(self, text):
        self.steps.append(text)
        if text == self.cancel_at:
            self.cancel()

    def pushInfo(self, text):
        self.notes.append(text)


class Jobs(core.QgsProcessingAlgorithm):
    def name(self):
        return "jobs"

    def displayName(self):
        return "jobs"

    def createInstance(self):
        return Jobs()

    def initAlgorithm(self, _=None):
        pass

    def processAlgorithm(self, *_):
        jobs = json.loads(Path("jobs.json").read_text())
        Path("seen.json").write_text(json.dumps({name: do(**job) for name, job in jobs.items()}))
        return {}


def do(command, values, layers=(), program="", cancel_at=None):
    project, context = core.QgsProject(), core.QgsProcessingContext()
    context.setProject(project)
    for source, name in layers:
        kind = core.QgsRasterLayer if source.endswith(".tif") else core.QgsVectorLayer
        project.addMapLayer(kind(source, name))
    core.QgsSettings().setValue("Processing/Configuration/RASTERPCA_COMMAND", program)
    ProcessingConfig.readSettings()
    feedback = Feedback(cancel_at)
    try:
        results = processing.run(f"rasterpca:{command}", values, feedback=feedback, context=context)
    except core.QgsProcessingException as error:
        return {"error": str(error)}
    loaded = {}
    for identity, details in context.layersToLoadOnCompletion().items():  # from the bottom up
        layer = context.getMapLayer(identity)
        loaded[details.name] = layer.renderer().type()
        if isinstance(layer, core.QgsRasterLayer):
            draw(layer, layer.source() + ".png")
    seen = {"steps": feedback.steps, "progress": feedback.progress(), "notes": feedback.notes}
    return {"results": results, "loaded": loaded, **seen}


def draw(layer, path):
    settings = core.QgsMapSettings()
    settings.setLayers([layer])
    settings.setOutputSize(QSize(layer.width(), layer.height()))
    settings.setExtent(layer.extent())
    settings.setBackgroundColor(QColor("transparent"))
    job = core.QgsMapRendererSequentialJob(settings)
    job.start()
    job.waitForFinished()
    job.renderedImage().save(path)
