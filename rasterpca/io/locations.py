"""Paths and URLs: what GDAL is given, and what people are shown."""

from __future__ import annotations

import os
import re
from pathlib import Path, PurePath
from urllib.parse import unquote

from rasterpca.options import PathLike

_URL = re.compile(
    r"\b(https?|ftp|s3|gs|az|oss)://|/vsi(curl|s3|gs|az|adls|oss|swift)", re.IGNORECASE
)
_GDAL_NAME = re.compile(r"/vsi|[A-Za-z][A-Za-z0-9_]+:")
_USER_AND_PASSWORD = re.compile(r"(?<=://)([^/?#\s]*)@")
_QUERY = re.compile(r"[?#]([^\s\"'}]*)")


def is_url(path: str) -> bool:
    return bool(_URL.search(path))


def is_local(path: str) -> bool:
    """Whether this is a plain file name, not a URL, an archive's member or a subdataset."""
    return not _GDAL_NAME.match(path) or os.path.exists(path)


def anchored(path: PathLike) -> str:
    """A name that still works after the working directory changes."""
    name = os.fspath(path)
    return str(Path(name).expanduser().absolute()) if is_local(name) else name


def shown(path: PathLike) -> str:
    """A name for messages and reports: short, and free of credentials."""
    name = os.fspath(path)
    if is_url(name):
        return _QUERY.sub("", _USER_AND_PASSWORD.sub("", name))
    return name.removeprefix(os.getcwd().rstrip(os.sep) + os.sep)


def stem_of(path: str) -> str:
    """A file's name without its folder and suffix; for a subdataset, its own name."""
    name = PurePath(shown(path)).name
    return name.rpartition(":")[2] if '":' in path else PurePath(name).stem


def without_secrets(text: str, path: str) -> str:
    """GDAL quotes a URL whole or by its last part, so remove each secret wherever it stands."""
    if not is_url(path):
        return text.replace(path, shown(path))
    for secret in (*_QUERY.findall(path), *_USER_AND_PASSWORD.findall(path)):
        tail = secret.rpartition("/")[2]
        for spelling in filter(None, (secret, unquote(secret), tail)):
            text = re.sub(rf"[?#]?{re.escape(spelling)}@?", "", text)
    return text
