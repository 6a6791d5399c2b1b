"""Strict JSON that people can read: a key, a record or a matrix row on each line."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from msgspec import UNSET, Struct, structs
from msgspec.json import encode

from rasterpca.core.strips import Array


def write_json(path: Path, document: Mapping[str, Any] | Struct) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json_pieces(document))
        file.write("\n")


def json_pieces(value: Any, indent: str = "\n") -> Iterator[str]:
    """The text in pieces, as a matrix of 2,048 bands is too large to convert at once."""
    inner = indent + "  "
    value = _plain(value) if isinstance(value, Struct) else value
    if isinstance(value, Mapping) and value:
        for number, (key, item) in enumerate(value.items()):
            yield f"{',' if number else '{'}{inner}{_compact(key)}: "
            yield from json_pieces(item, inner)
        yield indent + "}"
    elif _has_rows(value):
        for number, row in enumerate(value):
            yield f"{',' if number else '['}{inner}{_compact(row)}"
        yield indent + "]"
    else:
        yield _compact(value)


def _has_rows(value: Any) -> bool:
    is_list = isinstance(value, list | np.ndarray) and len(value) > 0
    return is_list and isinstance(value[0], dict | Struct | np.ndarray | str)


def _compact(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"[{numbers_text(value).replace(',', ', ')}]"
    return json.dumps(value, allow_nan=False, default=_plain)


def _plain(value: Any) -> Any:
    """A record as a dict of the fields that are set, and a NumPy number as Python's."""
    if isinstance(value, Struct):
        return {key: item for key, item in structs.asdict(value).items() if item is not UNSET}
    return value.item()


def numbers_text(numbers: Array) -> str:
    """Exact floats with commas between them. msgspec is ten times faster at this than repr."""
    return encode(numbers.tolist())[1:-1].decode()
