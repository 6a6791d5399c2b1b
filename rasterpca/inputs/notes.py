"""Wording that the notes about an input share."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterable
from pathlib import PurePath

from rasterpca.core.wording import listed
from rasterpca.io.locations import shown
from rasterpca.io.read.source import Band

Notes = list[str]


def file_names(paths: Iterable[str]) -> str:
    names = list(dict.fromkeys(PurePath(shown(path)).name for path in paths))
    return listed(names, most=2 if len("".join(names)) > 80 else 6)


def files_of(bands: Iterable[Band]) -> str:
    return file_names(band.raster.path for band in bands)


def quoted(word: str) -> str:
    """A word of a command that can be pasted into the user's shell."""
    word = f".{os.sep}{word}" if word.startswith("-") else word
    if os.name != "nt":
        return shlex.quote(word)
    # A last backslash would escape the quote.
    return f'"{word}."' if word.endswith("\\") else f'"{word}"'
