from .analysis.anomalies import anomaly_score as anomaly_score
from .analysis.change.detection import detect_change as detect_change
from .analysis.denoising import denoise as denoise
from .analysis.estimator import PCA as PCA, load_model as load_model
from .analysis.objects.finding import find_objects as find_objects
from .commands.anomalies import anomalies as anomalies
from .commands.change import change as change
from .commands.denoise import denoise_files as denoise_files
from .commands.fit import fit as fit
from .commands.info import info as info
from .commands.inverse import inverse as inverse
from .commands.orient import orient as orient
from .commands.run import run as run
from .commands.stretch import stretch as stretch
from .cube.export import write_raster as write_raster
from .cube.open import open_bands as open_bands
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
