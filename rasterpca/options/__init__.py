"""Each option is declared once, as a field of a dataclass. Imports nothing heavy.

The command line, the library's signatures and docstrings, and the command that a report repeats
are all made from these declarations. Options of only one command are in that command's file.
"""

import math
import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Annotated, Any, Literal, TypedDict

from rasterpca.errors import OptionError
from rasterpca.options.declaration import Option, Options
from rasterpca.options.given import ArrayLike, Geometry, Stac, named_mask
from rasterpca.options.parsing import parse_components, parse_fills, parse_flips, parse_size

MethodName = Literal["pca", "mnf", "maf", "ica", "eof"]  # each is a file in core/methods
Scaling = Literal["none", "whiten", "sqrt"]
Clouds = Literal["mask", "score", "fit"]
Resampling = Literal["nearest", "bilinear", "cubic", "lanczos", "average", "mode"]
PathLike = str | os.PathLike[str]
Input = PathLike | ArrayLike | Stac
Inputs = Input | Iterable[Input]
Mask = PathLike | ArrayLike | Geometry
BandList = str | Sequence[str | int]
Nodata = float | str | Sequence[float] | None
Progress = Callable[[str, int, int], None]

MIB = 2**20
LOCAL = "threads"  # as a scheduler: this process, even if a dask client is active
DEFAULT_FOLDER = "pca_out"

# Declarations that several classes share.
INPUTS = Option(
    "Raster files, URLs, globs such as b*.tif, or satellite products (a folder, an archive or a "
    "metadata file). Their bands are stacked in the order given.",
    "INPUT...",
    is_path=True,
    is_argument=True,
)
OUTPUT = Option(
    f"The folder to write in. By default, {DEFAULT_FOLDER}.",
    "DIR",
    flags="-o --output",
    title="Output",
    is_recorded=False,
)
SCENES = Option(
    "Use in place of INPUT, once for each tile or date, to fit one model on them all. A scene is "
    "a product, a multi-band file or a quoted glob.",
    "SCENE",
    flags="--scene",
    repeats="list",
    is_path=True,
)
COMPONENTS = Option(
    "How many components to keep: a count (3), a share of the variance (0.99 or 99%), or auto for "
    "those above the noise floor. By default, all.",
    "K",
    flags="-k --components",
)
STANDARDIZE = Option(
    "Divide each band by its standard deviation, so that all count the same (correlation matrix). "
    "The default is the covariance matrix, but input in which one band would dominate it is "
    "refused, unless you give --no-standardize.",
    flags="--standardize/--no-standardize",
)
ROBUST = Option(
    "Leave outliers, such as unmasked cloud, out of the statistics. They still appear in the "
    "output."
)
NODATA = Option(
    "The nodata values as stored in the file, such as 0 or 0,65535. They replace the nodata tag "
    "and the search for undeclared fill. With none, no value is nodata.",
    "LIST|none",
    repeats="join",
)
DIM = Option(
    "The name of the dimension that holds the bands. By default band, or else the only one that "
    "is not spatial.",
    flags="",
)
OVERWRITE = Option("Replace an earlier result in the output folder.", is_recorded=False)
MEMORY = Option(
    "A memory budget for the whole process, such as 2GB. By default 420MiB on two cores.",
    "SIZE",
    is_recorded=False,
)


@dataclass(kw_only=True, eq=False)
class Reading(Options, title="Input"):
    """How files become a cube."""

    bands: Annotated[
        BandList | None,
        Option(
            "The bands to use, in order: numbers (2-5), names (B4-B6), colours (red,nir) or "
            "wavelengths (450nm-950nm). A number is the sensor's band number in a product, and "
            "otherwise a position. The info command lists the choices.",
            "LIST",
            repeats="join",
        ),
    ] = None
    exclude_bands: Annotated[
        BandList | None,
        Option("The bands to leave out, in the same notation as --bands.", "LIST", repeats="join"),
    ] = None
    nodata: Annotated[Nodata, NODATA] = None
    mask: Annotated[
        Mask | None,
        Option(
            "Use only the pixels inside this mask; the others become nodata. It is polygons, a QA "
            "layer, or a raster that is non-zero where pixels are kept.",
            "FILE",
            repeats="refuse",
            is_path=True,
        ),
    ] = None
    fit_mask: Annotated[
        Mask | None,
        Option(
            "Compute the statistics inside this mask only, but write the whole scene.",
            "FILE",
            repeats="refuse",
            is_path=True,
        ),
    ] = None
    invert_mask: Annotated[
        bool, Option("Use the pixels outside --mask and --fit-mask, not those inside.")
    ] = False
    clouds: Annotated[
        Clouds,
        Option(
            "How to use the cloud mask of a QA layer. mask (the default): cloud and shadow become "
            "nodata. score: they are left out of the statistics, but written. fit: they are used "
            "like any other pixel."
        ),
    ] = "mask"
    scale: Annotated[
        float | None,
        Option("The scale in value = DN * scale + offset, in place of the metadata's.", "X"),
    ] = None
    offset: Annotated[
        float | None,
        Option("The offset in value = DN * scale + offset, in place of the metadata's.", "X"),
    ] = None
    bounds: Annotated[
        Sequence[float] | None,
        Option(
            "Crop to this extent, in the first input's CRS: west, south, east and north.", "W S E N"
        ),
    ] = None
    resolution: Annotated[
        float | None,
        Option(
            "The output's pixel size, in the units of its CRS. By default, that of the finest "
            "input.",
            "SIZE",
        ),
    ] = None
    resampling: Annotated[
        Resampling | None,
        Option(
            "How to resample inputs that are on another grid. By default, bilinear onto finer "
            "pixels and average onto coarser ones."
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        _ = self.fills
        self.mask = named_mask(self.mask, "--mask")
        self.fit_mask = named_mask(self.fit_mask, "--fit-mask")
        if isinstance(self.bands, Integral):
            self.bands = (int(self.bands),)
        if isinstance(self.exclude_bands, Integral):
            self.exclude_bands = (int(self.exclude_bands),)
        if self.scale is not None and not 0 < abs(self.scale) < math.inf:
            raise OptionError(f"--scale {self.scale:g} is not a finite number other than 0.")
        if self.offset is not None and not math.isfinite(self.offset):
            raise OptionError(f"--offset {self.offset:g} is not a finite number.")
        if self.invert_mask and not (self.mask or self.fit_mask):
            raise OptionError("--invert-mask needs --mask or --fit-mask.")
        if self.resolution is not None and not 0 < self.resolution < math.inf:
            raise OptionError(f"--resolution {self.resolution:g} is not a positive pixel size.")
        if self.bounds is not None:
            self.bounds = edges = tuple(self.bounds)  # NumPy arrays have no truth value
            is_finite = len(edges) == 4 and all(map(math.isfinite, edges))
            if not (is_finite and edges[0] < edges[2] and edges[1] < edges[3]):
                given = " ".join(f"{edge:.10g}" for edge in edges)
                raise OptionError(f"--bounds {given} is not west, south, east and north.")

    @property
    def fills(self) -> tuple[float, ...] | None:
        """The fill values that the user imposed, or None to leave it to the files."""
        return parse_fills(self.nodata)


@dataclass(kw_only=True, eq=False)
class Analysis(Options, title="Analysis"):
    """Which decomposition to make."""

    n_components: Annotated[int | float | str | None, COMPONENTS] = None
    standardize: Annotated[bool | None, STANDARDIZE] = None
    scaling: Annotated[
        Scaling,
        Option(
            "whiten divides each component by its standard deviation, which gives it a variance "
            "of 1. sqrt multiplies by it, as IDL's PCOMP does. By default, none."
        ),
    ] = "none"
    method: Annotated[
        MethodName,
        Option(
            "pca (the default) orders components by variance; mnf (minimum noise fraction) by "
            "signal-to-noise ratio; maf (maximum autocorrelation factors) by smoothness. ica "
            "finds independent components, and eof the empirical orthogonal functions of a time "
            "series."
        ),
    ] = "pca"
    rotate: Annotated[
        Literal["varimax"] | None,
        Option("Rotate the kept components so that each loads on only a few bands."),
    ] = None
    weights: Annotated[
        Any,
        Option(
            "Weight each pixel in the statistics by its area on the ground, or by a raster (in "
            "Python, also an array). By default none, but area for --method eof.",
            "area|none|FILE",
            is_path=True,
        ),
    ] = None
    noise: Annotated[
        Any,
        Option(
            "For --method mnf: estimate the noise from this image, such as a dark frame or a "
            "uniform patch, not from neighbouring pixels.",
            "FILE",
            is_path=True,
        ),
    ] = None
    robust: Annotated[bool, ROBUST] = False
    fill_gaps: Annotated[
        bool,
        Option(
            "Keep pixels that are nodata in only some bands, such as cloudy dates of a time "
            "series, and predict the missing values. By default they are dropped.",
            flags="--fill-gaps/--no-fill-gaps",
        ),
    ] = False
    flip: Annotated[
        str | int | Sequence[int],
        Option(
            "Reverse the sign of these components, numbered from 1, such as 2,4.",
            "LIST",
            repeats="join",
        ),
    ] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        self.flip = self.flips
        # "3" from the command line and 3 from Python are one setting, and must be saved alike.
        wanted = parse_components(self.n_components)
        self.n_components = "100%" if repr(wanted) == "1.0" else wanted
        for flag, path in (("--weights", self.weights), ("--noise", self.noise)):
            if isinstance(path, str) and not path:
                raise OptionError(f"{flag} is empty. Give the name of a file.")

    @property
    def flips(self) -> tuple[int, ...]:
        return parse_flips(self.flip)


@dataclass(kw_only=True, eq=False)
class Resources(Options, title="Resources"):
    """What a job may use. None of these changes a result."""

    threads: Annotated[
        int | None, Option("Worker threads. By default, one per core.", "N", is_recorded=False)
    ] = None
    memory: Annotated[int | str | None, MEMORY] = None
    scheduler: Annotated[
        Any,
        Option(
            "Run on this dask.distributed cluster: an address or, in Python, a client. By default "
            "the active client, if there is one.",
            "ADDRESS",
            is_recorded=False,
        ),
    ] = None
    progress: Annotated[
        Progress | None,
        Option(
            "A function to call with a pass's name, the chunks done and the chunks in all.",
            flags="",
            is_recorded=False,
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threads is not None and self.threads < 1:
            raise OptionError(f"--threads {self.threads} is too few. Give 1 or more.")
        if self.memory is not None and parse_size(self.memory) < 1_000_000:
            raise OptionError(f"--memory {self.memory} is under a megabyte. Add a unit, as in 2GB.")


class ResourceKeywords(TypedDict, total=False):
    """`Resources` for a type checker, where they follow a method's own parameters."""

    threads: int | None
    memory: int | str | None
    scheduler: Any
    progress: Progress | None


@dataclass(kw_only=True, eq=False)
class JobOptions(Resources, title="Output"):
    """What every command that writes a folder takes."""

    overwrite: Annotated[bool, OVERWRITE] = False
    plots: Annotated[
        bool,
        Option(
            "With --no-plots, no HTML report, PNG picture or QGIS style is written.",
            flags="--no-plots",
        ),
    ] = True
