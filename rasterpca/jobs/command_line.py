"""The command that repeats a job, whether a shell or a program started it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

from rasterpca.inputs.notes import quoted
from rasterpca.io.locations import shown
from rasterpca.options import NUMBER, Options

FLAGS = {"n_components": "-k", "scenes": "--scene", "plots": "--no-plots"}
PATHS = ("model", "mask", "fit_mask")


def command_line(command: str, inputs: Any, options: Options, **own: Any) -> str:
    """Resources change no result, so they are left out. So are a URL's credentials."""
    given: dict[str, Any] = {}
    for group in (options.reading, options.analysis, options.writing):
        values = {field: getattr(group, field.name) for field in fields(group)}
        given |= {field.name: value for field, value in values.items() if value != field.default}
    given.pop("overwrite", None)
    return " ".join(["rasterpca", command, *_paths(inputs), *_options(given | own)])


def _options(given: Mapping[str, Any]) -> Iterator[str]:
    for name, value in given.items():
        flag = FLAGS.get(name, f"--{name.replace('_', '-')}")
        if value is False and name == "fill_gaps":
            flag = "--no-fill-gaps"
        elif value is None or (value is False and name != "plots"):
            continue
        if isinstance(value, bool):
            yield flag
        elif name == "scenes":
            scenes = [value] if _is_path(value) else value
            yield from (f"{flag} {' '.join(_paths(scene))}" for scene in scenes)
        elif name == "bounds":
            yield " ".join([flag, *(f"{edge:.15g}" for edge in value)])
        elif name in PATHS:
            yield " ".join([flag, *_paths(value)])
        else:
            text = ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
            yield f"{flag} {text if re.fullmatch(NUMBER, text) else quoted(text)}"


def _paths(inputs: Any) -> list[str]:
    return [quoted(shown(path)) for path in ([inputs] if _is_path(inputs) else inputs or ())]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)
