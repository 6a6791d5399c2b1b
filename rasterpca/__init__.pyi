from .analysis.denoising import denoise as denoise
from .analysis.estimator import PCA as PCA, load_model as load_model
from .commands.orient import find_objects as find_objects, orient as orient
from .commands.pipeline import (
    denoise_files as denoise_files,
    fit as fit,
    info as info,
    inverse as inverse,
    run as run,
    stretch as stretch,
)
from .cube.open import open_bands as open_bands
from .cube.write import write_raster as write_raster
from .errors import (
    ClusterError as ClusterError,
    InputError as InputError,
    ModelError as ModelError,
    OptionError as OptionError,
    OutputError as OutputError,
    RasterPCAError as RasterPCAError,
)
from .jobs.result import Result as Result

__version__: str
