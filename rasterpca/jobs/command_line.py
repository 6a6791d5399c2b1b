"""The command that repeats a job, whether a shell or a program started it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from rasterpca.analysis.estimator import PCA
from rasterpca.cube.given import input_names
from rasterpca.inputs.notes import quoted
from rasterpca.inputs.products.collection import is_search_result
from rasterpca.io.locations import shown
from rasterpca.jobs.result import MODEL
from rasterpca.options import JobOptions
from rasterpca.options.declaration import Option
from rasterpca.options.parsing import NUMBER


def command_line(command: str, options: JobOptions) -> str:
    """Options that change no result are left out. So are a URL's credentials."""
    words = ["rasterpca", command]
    for name, option in options.declared().items():
        value = getattr(options, name)
        if option.is_argument:
            words += _paths(() if value is None else value)
        elif name in options.given and option.is_recorded and not _is_unset(value):
            words += _words(option, value)
    return " ".join(words)


def _is_unset(value: Any) -> bool:
    return value is None or (isinstance(value, tuple) and not value)


def _words(option: Option, value: Any) -> Iterator[str]:
    if option.is_switch:
        flags = (option.flags or "").split("/")
        yield from (flag for flag in flags if flag.startswith("--no-") != bool(value))
    elif option.is_path:
        is_list = option.repeats == "list" and isinstance(value, list | tuple)
        for paths in value if is_list else [value]:
            yield from (option.flag, *_paths(paths))
    elif " " in option.metavar:  # a number for each word
        yield from (option.flag, *(f"{number:.15g}" for number in value))
    else:
        text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        yield from (option.flag, text if re.fullmatch(NUMBER, text) else quoted(text))


def _paths(inputs: Any) -> list[str]:
    if isinstance(inputs, PCA):  # which has no file but the result's own
        return [MODEL]
    if is_search_result(inputs):  # listing a search's items would repeat it
        return [quoted("<ItemCollection>")]
    return [quoted(shown(path)) for path in input_names(inputs)]
