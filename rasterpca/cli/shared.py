"""Options that several commands have, declared once. Each is the library keyword of its name."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar, get_args

from typer import Argument, Option

from rasterpca.options import DEFAULT_FOLDER, Resampling

Command = TypeVar("Command", bound=Callable[..., None])

Inputs = Annotated[
    list[str] | None,
    Argument(
        metavar="INPUT",
        help="Rasters, URLs or products (folder, archive, metadata), stacked in this order.",
    ),
]


def _option(name: str, kind: Any, default: Any, *flags: str, **details: Any) -> inspect.Parameter:
    annotation = Annotated[kind, Option(*flags or [f"--{name.replace('_', '-')}"], **details)]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation
    )


def _switch(name: str, help: str, *flags: str) -> inspect.Parameter:
    return _option(name, bool, False, *flags, help=help)


def _value(name: str, metavar: str, help: str, *flags: str, kind: Any = str) -> inspect.Parameter:
    return _option(name, kind | None, None, *flags, metavar=metavar, help=help)


ANALYSIS = (
    _value(
        "n_components",
        "K",
        "Components to keep: a count (3), or a share of the variance (0.99, 99%).",
        "-k",
        "--components",
    ),
    _switch("standardize", "Use the correlation matrix, so that every band weighs the same."),
    _value(
        "scaling",
        "none|whiten|sqrt",
        "Divide (whiten) or multiply (sqrt) scores by the root of their eigenvalue.",
    ),
    _value("method", "pca|mnf", "Order components by variance, or by signal-to-noise ratio."),
    _switch("fill_gaps", "Use pixels that lack some bands, by predicting those from the others."),
    _value("flip", "LIST", "Negate these components, such as 2,4."),
)
READING = (
    _value(
        "bands", "LIST", "Choose and order bands: numbers, ranges, names or roles (2-5; red,nir)."
    ),
    _value("nodata", "VALUE|none", "The fill value, in place of what is declared or found."),
    _value("mask", "FILE", "Use only these pixels: a raster (non-zero keeps) or polygons."),
    _value("fit_mask", "FILE", "Fit on these pixels alone, and still score the others."),
    _switch("invert_mask", "Use the pixels that the masks leave out."),
    _value(
        "clouds",
        "mask|score|fit",
        "A product's clouds are nodata (the default), only left out of the fit, or used.",
    ),
    _value(
        "bounds",
        "W S E N",
        "The output's extent, in its CRS.",
        kind=tuple[float, float, float, float],
    ),
    _value("resolution", "SIZE", "The output's pixel size. By default, the finest.", kind=float),
    _value(
        "resampling",
        "METHOD",
        f"{', '.join(get_args(Resampling))}. By default bilinear up and average down.",
    ),
)
FINDING = (
    _value(
        "threshold",
        "VALUE|otsu|labels",
        "Objects are the pixels above this. By default, the pixels tell which to use.",
    ),
    _switch("below", "Objects are the pixels at or below the threshold."),
    _value(
        "min_area", "AREA", "Leave out smaller objects: in m2, or pixels if on no map.", kind=float
    ),
    _value("max_area", "AREA", "Leave out larger objects.", kind=float),
)
WRITING = (
    _option(
        "output", Path, DEFAULT_FOLDER, "-o", "--output", metavar="DIR", help="Where to write."
    ),
    _switch("overwrite", "Replace an earlier result."),
    _switch("no_plots", "Draw no pictures: no report.html, composite.png or objects.png."),
)
RASTERS = (
    _value(
        "dtype",
        "float32|float64|input",
        "The rasters' type. input gives rebuilt bands the type, scale and fill that they had.",
    ),
    _value("compress", "deflate|zstd", "Compress the rasters. Slower, and floats shrink little."),
    _switch("cog", "Write cloud-optimised GeoTIFFs, with overviews."),
)
SCENES = (
    _value(
        "scenes",
        "SCENE",
        "One of several scenes that share a model: a product, a multi-band file or a quoted glob.",
        "--scene",
        kind=list[str],
    ),
)
RESOURCES = (
    _value("threads", "N", "Worker threads. By default, one per core.", kind=int),
    _value("memory", "SIZE", "Memory budget, such as 2GB. By default 420MiB on two cores."),
    _value("scheduler", "ADDRESS", "Run on this dask.distributed cluster."),
)
PRINTING = (
    _switch("as_json", "Print the report as JSON.", "--json"),
    _switch("quiet", "Print nothing but errors.", "-q", "--quiet"),
)


def only(group: tuple[inspect.Parameter, ...], *names: str) -> tuple[inspect.Parameter, ...]:
    return tuple(option for option in group if option.name in names)


def takes(*groups: tuple[inspect.Parameter, ...]) -> Callable[[Command], Command]:
    """Give a command these options, in place of its ``**options``."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *(option for group in groups for option in group)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {option.name: option.annotation for option in parameters}
        return command

    return decorate
