"""Options that several commands have, declared once. Each is the library keyword of its name."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from rasterpca.options import DEFAULT_FOLDER

Command = TypeVar("Command", bound=Callable[..., None])

Inputs = Annotated[
    list[str],
    Argument(metavar="INPUT", help="Single-band or multi-band rasters, stacked in this order."),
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
)
READING = (_value("nodata", "VALUE|none", "The fill value, in place of what the files declare."),)
WRITING = (
    _option(
        "output", Path, DEFAULT_FOLDER, "-o", "--output", metavar="DIR", help="Where to write."
    ),
    _value("compress", "deflate|zstd", "Compress the rasters. Slower, and floats shrink little."),
    _switch("overwrite", "Replace an earlier result."),
)
RESOURCES = (
    _value("threads", "N", "Worker threads. By default, one per core.", kind=int),
    _value("memory", "SIZE", "Memory budget, such as 2GB. More can save decoding twice."),
)
PRINTING = (
    _switch("as_json", "Print the report as JSON.", "--json"),
    _switch("quiet", "Print nothing but errors.", "-q", "--quiet"),
)


def takes(*groups: tuple[inspect.Parameter, ...]) -> Callable[[Command], Command]:
    """Give a command these options, in place of its ``**options``."""

    def decorate(command: Command) -> Command:
        *own, _ = inspect.signature(command).parameters.values()
        parameters = [*own, *(option for group in groups for option in group)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {option.name: option.annotation for option in parameters}
        return command

    return decorate
