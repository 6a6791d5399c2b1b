"""Principal component analysis of multispectral satellite rasters."""

from importlib import import_module
from typing import TYPE_CHECKING

from rasterpca.errors import (
    ClusterError,
    InputError,
    ModelError,
    OptionError,
    OutputError,
    RasterPCAError,
)

if TYPE_CHECKING:
    from rasterpca.cube import open_bands
    from rasterpca.denoising import denoise
    from rasterpca.export import write_raster
    from rasterpca.orientation import find_objects, orient
    from rasterpca.pca import PCA, load_model
    from rasterpca.pipeline import denoise_files, fit, info, inverse, run, stretch
    from rasterpca.results import Result

__version__ = "0.1.0"
__all__ = [
    "PCA",
    "ClusterError",
    "InputError",
    "ModelError",
    "OptionError",
    "OutputError",
    "RasterPCAError",
    "Result",
    "denoise",
    "denoise_files",
    "find_objects",
    "fit",
    "info",
    "inverse",
    "load_model",
    "open_bands",
    "orient",
    "run",
    "stretch",
    "write_raster",
]

# Loaded on first use, so that `rasterpca --help` does not wait for xarray and GDAL.
_MODULE_OF = {
    "PCA": "pca",
    "Result": "results",
    "denoise": "denoising",
    "denoise_files": "pipeline",
    "find_objects": "orientation",
    "fit": "pipeline",
    "info": "pipeline",
    "inverse": "pipeline",
    "load_model": "pca",
    "open_bands": "cube",
    "orient": "orientation",
    "run": "pipeline",
    "stretch": "pipeline",
    "write_raster": "export",
}


def __getattr__(name: str) -> object:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'rasterpca' has no attribute {name!r}")
    return getattr(import_module(f"rasterpca.{_MODULE_OF[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
