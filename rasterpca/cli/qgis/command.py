"""rasterpca qgis-plugin"""

import os
import sys
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Annotated

from rasterpca import __version__
from rasterpca.options import DEFAULT_FOLDER, OUTPUT, OVERWRITE, PathLike
from rasterpca.options.declaration import Options, takes

if TYPE_CHECKING:
    from rasterpca.jobs.result import Result

PLUGIN = "rasterpca_qgis"
# QGIS points these at its own libraries. The plugin gives them back the values that they have now.
LIBRARY_VARIABLES = (
    "PYTHONHOME",
    "PYTHONPATH",
    "LD_LIBRARY_PATH",
    "DYLD_LIBRARY_PATH",
    "DYLD_FRAMEWORK_PATH",
    "GDAL_DATA",
    "GDAL_DRIVER_PATH",
    "PROJ_DATA",
    "PROJ_LIB",
)
METADATA = f"""[general]
name=rasterpca
description=Principal component analysis of multispectral satellite rasters
about=Adds the commands of an installed rasterpca to the Processing Toolbox.
version={__version__}
author=rasterpca
category=Raster
qgisMinimumVersion=3.22
hasProcessingProvider=yes
"""


@dataclass(eq=False)
class PluginOptions(Options, title="Output"):
    output: Annotated[PathLike, OUTPUT] = DEFAULT_FOLDER
    _: KW_ONLY
    overwrite: Annotated[bool, OVERWRITE] = False


@takes(PluginOptions)
def qgis_plugin(options: PluginOptions) -> "Result":
    """Write a plugin that puts these commands in QGIS's Processing Toolbox.

    Makes rasterpca_qgis.zip, which runs this installation of rasterpca.
    """
    import json
    from importlib.resources import files
    from zipfile import ZIP_DEFLATED, ZipFile

    from rasterpca.cli.qgis.algorithms import algorithms
    from rasterpca.io.locations import output_path
    from rasterpca.io.write.staging import staged
    from rasterpca.jobs.result import Result
    from rasterpca.report.section import Report, Section

    folder, name = output_path(options.output), f"{PLUGIN}.zip"
    if folder.suffix.lower() == ".zip" and not folder.is_dir():
        folder, name = folder.parent, folder.name
    # With -P, a stray numpy.py in the folder that QGIS was started in is not imported.
    command = [sys.executable, "-P", "-m", "rasterpca"]
    installation = {
        "command": command,
        "environment": {variable: os.environ.get(variable) for variable in LIBRARY_VARIABLES},
        "algorithms": algorithms(),
    }
    with (
        staged(folder, [name], overwrite=options.overwrite) as stage,
        ZipFile(stage / name, "w", ZIP_DEFLATED) as archive,
    ):
        archive.writestr(f"{PLUGIN}/metadata.txt", METADATA)
        archive.writestr(f"{PLUGIN}/rasterpca.json", json.dumps(installation, indent=1))
        for source in (files(__package__) / "plugin").iterdir():
            if source.name.endswith(".py"):
                archive.writestr(f"{PLUGIN}/{source.name}", source.read_bytes())
    advice = (
        "In QGIS, choose Plugins > Manage and Install Plugins > Install from ZIP.\n"
        f"The plugin will run the rasterpca of {sys.executable}"
    )
    values = {"rasterpca": __version__, "command": "qgis-plugin", "files": [name], "runs": command}
    return Result(Report.of([Section(blocks=[advice], values=values)]), folder)
