"""Options that several commands have, declared once. Each is the library keyword of its name."""

from typing import Any, get_args

import click
from click import Argument, Option, Parameter
from click.shell_completion import CompletionItem

from rasterpca import options

Group = tuple[Parameter, ...]

# The library checks every value, so that it and the command line refuse alike. Shells are only
# told what to offer.
PATH = click.Path(readable=False)


def switch(flags: str, help: str) -> Option:
    return Option(flags.split(), is_flag=True, help=help)


def value(flags: str, metavar: str, help: str, **details: Any) -> Option:
    return Option(flags.split(), metavar=metavar, help=help, **details)


def listed(flags: str, help: str) -> Option:
    """Given twice, it is one longer list."""
    return value(flags, "LIST", help, multiple=True, callback=_joined)


def single(flags: str, metavar: str, help: str, **details: Any) -> Option:
    """Given twice, it is refused: the user wants both, and would get only the last."""
    return value(flags, metavar, help, multiple=True, callback=_only_one, **details)


def _joined(_: click.Context, __: Parameter, given: tuple[str, ...]) -> str | None:
    return ",".join(given) if given else None


def _only_one(_: click.Context, __: Parameter, given: tuple[str, ...]) -> str | None:
    if len(given) > 1:
        raise click.BadParameter("it can be given only once.")
    return given[0] if given else None


def choice(flags: str, words: object, help: str, metavar: str = "") -> Option:
    def complete(_: click.Context, __: Parameter, start: str) -> list[CompletionItem]:
        return [CompletionItem(word) for word in get_args(words) if word.startswith(start)]

    return value(flags, metavar or "|".join(get_args(words)), help, shell_complete=complete)


def paths(metavar: str, required: bool = True, many: bool = True) -> Group:
    count = -1 if many else 1
    return (Argument(["inputs"], metavar=metavar, type=PATH, nargs=count, required=required),)


ANALYSIS = (
    value(
        "-k --components n_components",
        "K",
        "Components to keep: a count (3), or a share of the variance (0.99, 99%).",
    ),
    switch("--standardize", "Use the correlation matrix, so that every band weighs the same."),
    choice(
        "--scaling",
        options.Scaling,
        "Divide (whiten) or multiply (sqrt) scores by the root of their eigenvalue.",
    ),
    choice(
        "--method", options.Method, "Order components by variance, or by signal-to-noise ratio."
    ),
    Option(
        ["--fill-gaps/--no-fill-gaps"],
        default=None,
        help="Use pixels that lack some bands, by predicting those from the others.",
    ),
    listed("--flip", "Negate these components, such as 2,4."),
)
READING = (
    listed("--bands", "Choose and order bands: numbers, ranges, names or roles (2-5; red,nir)."),
    single("--nodata", "VALUE|none", "The fill value, in place of what is declared or found."),
    single(
        "--mask", "FILE", "Use only these pixels: a raster (non-zero keeps) or polygons.", type=PATH
    ),
    single("--fit-mask", "FILE", "Fit on these pixels alone, and still use the others.", type=PATH),
    switch("--invert-mask", "Use the pixels that the masks leave out."),
    choice(
        "--clouds",
        options.Clouds,
        "A product's clouds are nodata (the default), only left out of the fit, or used.",
    ),
    value("--bounds", "W S E N", "The output's extent, in its CRS.", type=float, nargs=4),
    value("--resolution", "SIZE", "The output's pixel size. By default, the finest.", type=float),
    choice(
        "--resampling",
        options.Resampling,
        f"{', '.join(get_args(options.Resampling))}. By default bilinear up and average down.",
        "METHOD",
    ),
)
FINDING = (
    value(
        "--threshold",
        "VALUE|otsu|labels",
        "Objects are the pixels above this. By default, the pixels tell which to use.",
    ),
    switch("--below", "Objects are the pixels at or below the threshold."),
    value(
        "--min-area",
        "AREA",
        "Leave out smaller objects: in m2, or pixels if on no map.",
        type=float,
    ),
    value("--max-area", "AREA", "Leave out larger objects.", type=float),
)
WRITING = (
    value(
        "-o --output", "DIR", f"Where to write. By default, {options.DEFAULT_FOLDER}.", type=PATH
    ),
    switch("--overwrite", "Replace an earlier result."),
    switch("--no-plots", "Draw no pictures: no report.html, composite.png or objects.png."),
)
RASTERS = (
    choice(
        "--dtype",
        options.DataType,
        "The rasters' type. input gives rebuilt bands the type, scale and fill that they had.",
    ),
    choice(
        "--compress", options.Compression, "Compress the rasters. Slower, and floats shrink little."
    ),
    switch("--cog", "Write cloud-optimised GeoTIFFs, with overviews."),
)
SCENES = (
    value(
        "--scene scenes",
        "SCENE",
        "One of several scenes that share a model: a product, a multi-band file or a quoted glob.",
        type=PATH,
        multiple=True,
    ),
)
RESOURCES = (
    value("--threads", "N", "Worker threads. By default, one per core.", type=int),
    value("--memory", "SIZE", "Memory budget, such as 2GB. By default 420MiB on two cores."),
    value("--scheduler", "ADDRESS", "Run on this dask.distributed cluster."),
)
PRINTING = (
    switch("--json as_json", "Print the report as JSON."),
    switch("-q --quiet", "Print nothing but errors."),
)


def only(group: Group, *names: str) -> Group:
    return tuple(option for option in group if option.name in names)
