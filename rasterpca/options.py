"""Options, as small frozen groups that check themselves. Imports nothing heavy."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Literal, get_args, get_type_hints

from rasterpca.errors import OptionError

Scaling = Literal["none", "whiten", "sqrt"]
Method = Literal["pca", "mnf"]
DataType = Literal["float32", "float64", "input"]
Compression = Literal["deflate", "zstd"]
Clouds = Literal["mask", "score", "fit"]
Resampling = Literal["nearest", "bilinear", "cubic", "lanczos", "average", "mode"]
PathLike = str | os.PathLike[str]
Progress = Callable[[str, int, int], None]

NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
MIB = 2**20
LOCAL = "threads"  # as a scheduler: this process, even if a dask client is active
DEFAULT_FOLDER = "pca_out"


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How files become a cube.

    bands
        Which bands, in which order: numbers, ranges, names or roles (``"2-5"``, ``"red,nir"``).
    nodata
        The fill value of every band, in place of what is declared or found; ``"none"`` for none.
    mask, fit_mask, invert_mask
        A raster (non-zero keeps) or polygons. The first limits the fit and the output, the
        second the fit alone.
    clouds
        A product's clouds and shadows are nodata (``"mask"``), left out of the fit alone
        (``"score"``), or used like any other pixel (``"fit"``).
    bounds, resolution, resampling
        The output grid, in its own CRS: (west, south, east, north), and the pixel size.
    """

    bands: str | Sequence[str | int] | None = None
    nodata: float | str | None = None
    mask: PathLike | None = None
    fit_mask: PathLike | None = None
    invert_mask: bool = False
    clouds: Clouds = "mask"
    bounds: Sequence[float] | None = None
    resolution: float | None = None
    resampling: Resampling | None = None

    def __post_init__(self) -> None:
        _ = self.fills
        for option, path in (("--mask", self.mask), ("--fit-mask", self.fit_mask)):
            if path is not None and not (isinstance(path, str | os.PathLike) and os.fspath(path)):
                given = "empty" if isinstance(path, str) else f"a {type(path).__name__}"
                raise OptionError(f"{option} is {given}. Give the name of a file.")
        if isinstance(self.bands, Integral):
            object.__setattr__(self, "bands", (self.bands,))
        if self.bounds is not None:  # NumPy arrays have no truth value
            object.__setattr__(self, "bounds", tuple(self.bounds))
        check_choice("--clouds", self.clouds, Clouds)
        if self.resampling is not None:
            check_choice("--resampling", self.resampling, Resampling)
        if self.invert_mask and not (self.mask or self.fit_mask):
            raise OptionError("--invert-mask needs --mask or --fit-mask.")
        if self.resolution is not None and not 0 < self.resolution < math.inf:
            raise OptionError(f"--resolution {self.resolution:g} is not a positive pixel size.")
        if self.bounds is not None and not _is_box(self.bounds):
            given = " ".join(f"{edge:.10g}" for edge in self.bounds)
            raise OptionError(
                f"--bounds {given} is not west, south, east and north, in that order."
            )

    @property
    def fills(self) -> tuple[float, ...] | None:
        """The fill values that the user imposed, or None to leave it to the files."""
        if self.nodata is None:
            return None
        if str(self.nodata).lower() == "none":
            return ()
        try:
            return (float(self.nodata),)
        except (TypeError, ValueError):
            raise OptionError(f"--nodata {self.nodata} is neither a number nor 'none'.") from None


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """Which decomposition to make.

    n_components
        A count (3), or a share of the variance to reach (0.99 or ``"99%"``). None keeps all.
    standardize
        Decompose the correlation matrix, not the covariance matrix.
    scaling
        Leave the scores, divide them by the root of their eigenvalue (``"whiten"``), or
        multiply them by it (``"sqrt"``).
    method
        Order the components by variance (``"pca"``) or by signal-to-noise ratio (``"mnf"``).
    fill_gaps
        Also use and score pixels that lack some bands, by predicting those from the others.
    flip
        Components to negate, numbered from 1: ``[2, 4]`` or ``"2,4"``.
    """

    n_components: int | float | str | None = None
    standardize: bool = False
    scaling: Scaling = "none"
    method: Method = "pca"
    fill_gaps: bool = False
    flip: Sequence[int] = ()

    def __post_init__(self) -> None:
        check_choice("--scaling", self.scaling, Scaling)
        check_choice("--method", self.method, Method)
        object.__setattr__(self, "flip", parse_flips(self.flip))
        if self.method == "mnf":  # which no scaling of the bands can change
            object.__setattr__(self, "standardize", False)
        # "3" from the command line and 3 from Python are one setting, and must be saved alike.
        wanted = parse_components(self.n_components)
        object.__setattr__(self, "n_components", "100%" if repr(wanted) == "1.0" else wanted)


@dataclass(frozen=True, kw_only=True)
class Segmentation:
    """Which pixels are objects.

    threshold
        Objects are the pixels above this value, or above the one that ``"otsu"`` finds; or else
        the ``"labels"`` of a label image. By default, the pixels tell which.
    below
        Objects are the pixels at or below the threshold.
    min_area, max_area
        The areas to keep: in square metres or, with no place on Earth, the raster's own units.
    """

    threshold: float | str | None = None
    below: bool = False
    min_area: float | None = None
    max_area: float | None = None

    def __post_init__(self) -> None:
        if self.threshold is not None:
            word = str(self.threshold).lower()
            if word not in ("otsu", "labels") and not re.fullmatch(NUMBER, word):
                raise OptionError(f"--threshold {self.threshold} is not a number, otsu or labels.")
            object.__setattr__(self, "threshold", word if word.isalpha() else float(word))
        if self.below and self.threshold == "labels":
            raise OptionError("--below needs a threshold, and labels have none.")
        least, most = self.min_area or 0, math.inf if self.max_area is None else self.max_area
        if not (0 <= least <= most and most > 0):
            raise OptionError(f"No area lies between --min-area {least:g} and --max-area {most:g}.")


@dataclass(frozen=True, kw_only=True)
class Writing:
    """How rasters are stored.

    compress
        ``"deflate"`` or ``"zstd"``. The default, none, is fastest and opens in every GIS.
    dtype
        ``"float32"``, ``"float64"`` or, for rebuilt bands, ``"input"``: the type, scale and fill
        that they were read from.
    cog
        Write cloud-optimised GeoTIFFs, with overviews.
    plots
        Draw a command's pictures: report.html and composite.png, or objects.png.
    overwrite
        Replace an earlier result.
    """

    compress: Compression | None = None
    dtype: DataType | None = None
    cog: bool = False
    plots: bool = True
    overwrite: bool = False

    def __post_init__(self) -> None:
        if self.dtype is not None:
            check_choice("--dtype", self.dtype, DataType)
        if self.compress is not None:
            check_choice("--compress", self.compress, Compression)

    def float_type(self, natural: str) -> str:
        """The type in which to compute what would naturally be of the type `natural`."""
        return natural if self.dtype in (None, "input") else str(self.dtype)


@dataclass(frozen=True, kw_only=True)
class Resources:
    """What a job may use. None of these changes a result.

    threads
        Worker threads. By default dask's ``num_workers``, else one per core.
    memory
        A budget for the whole process: bytes, or a size such as ``"2GB"``.
    scheduler
        A dask.distributed scheduler's address, or a client. By default the active client, if any.
    progress
        Called with a pass's name, the chunks done and the chunks in all.
    """

    threads: int | None = None
    memory: int | str | None = None
    scheduler: Any = None
    progress: Progress | None = None

    def __post_init__(self) -> None:
        if self.threads is not None and self.threads < 1:
            raise OptionError(f"--threads {self.threads} is too few. Give 1 or more.")
        if self.memory is not None and parse_size(self.memory) < 1_000_000:
            raise OptionError(f"--memory {self.memory} is under a megabyte. Add a unit, as in 2GB.")


@dataclass(frozen=True)
class Options:
    """Everything that a command takes beside its paths."""

    reading: Reading
    analysis: Analysis
    writing: Writing
    resources: Resources

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> Options:
        return cls(*grouped(keywords, *get_type_hints(cls).values()))


def grouped(keywords: dict[str, Any], *groups: type) -> list[Any]:
    """Sort flat keyword arguments into one instance of each group."""
    names = {group: [field.name for field in fields(group)] for group in groups}
    known = [name for group in groups for name in names[group]]
    if unknown := sorted(keywords.keys() - known):
        raise OptionError(f"There is no option {unknown[0]!r}. Choose from {', '.join(known)}.")
    return [
        group(**{name: keywords[name] for name in names[group] if name in keywords})
        for group in groups
    ]


def _is_box(edges: Sequence[float]) -> bool:
    is_finite = len(edges) == 4 and all(map(math.isfinite, edges))
    return is_finite and edges[0] < edges[2] and edges[1] < edges[3]


def check_choice(option: str, value: object, choices: object) -> None:
    if value not in get_args(choices):
        raise OptionError(f"{option} {value} is not one of {', '.join(get_args(choices))}.")


def parse_components(value: float | str | None) -> int | float | None:
    """A count as an int, or a share of the variance as a float in (0, 1]."""
    if value is None:
        return None
    text = str(value).strip()
    if text.isdecimal():
        if int(text) >= 1:
            return int(text)
    elif match := re.fullmatch(r"(\d*\.?\d+(?:e-\d+)?) ?(%?)", text):
        share = float(match[1]) / (100 if match[2] else 1)
        if share == 1 and not match[2]:
            raise OptionError(
                f"-k {value} is ambiguous. Give 1 for one component, or 100% for all the variance."
            )
        if 0 < share <= 1:
            return share
    raise OptionError(f"-k {value} is neither a count (3) nor a share of the variance (0.99, 99%).")


def parse_flips(value: object) -> tuple[int, ...]:
    items = value.split(",") if isinstance(value, str) else value
    words = [str(item).strip() for item in (items if isinstance(items, Iterable) else [items])]
    numbers = [word.upper().removeprefix("PC") for word in words]
    if not all(number.isdecimal() and int(number) for number in numbers):
        raise OptionError(f"--flip {','.join(words)} is not a list of components, such as 2,4.")
    return tuple(sorted(set(map(int, numbers))))


def parse_size(size: int | str) -> int:
    """Bytes in a size such as ``2GB``, ``2G`` or ``512MiB``."""
    match = re.fullmatch(r"(\d*\.?\d+) ?(?:([kmgt])(i?))?b?", str(size).strip().lower())
    if not match:
        raise OptionError(f"--memory {size} is not a size. Write it as 2GB or 512MiB.")
    number, prefix, binary = match.groups()
    return int(float(number) * (1024 if binary else 1000) ** " kmgt".index(prefix or " "))
