"""The command that repeats a job, whether a shell or a program started it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from typing import Any

from rasterpca.analysis.estimator import PCA
from rasterpca.inputs.expand import names_in
from rasterpca.inputs.notes import quoted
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
            words += _paths(value or ())
        elif name in options.given and option.is_recorded and value not in (None, ()):
            words += _words(option, value)
    return " ".join(words)


def _words(option: Option, value: Any) -> Iterator[str]:
    if option.is_switch:
        flags = (option.flags or "").split("/")
        yield from (flag for flag in flags if flag.startswith("--no-") != bool(value))
    elif option.is_path:
        is_list = option.repeats == "list" and not isinstance(value, str | os.PathLike)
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
    return [quoted(shown(path)) for path in names_in(inputs)]
