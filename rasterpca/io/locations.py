"""Paths and URLs: what GDAL is given, and what people are shown."""

from __future__ import annotations

import os
import re
from pathlib import Path, PurePath
from urllib.parse import parse_qs

from rasterpca.errors import OptionError
from rasterpca.options import PathLike

_URL = re.compile(
    r"\b(https?|ftp|s3|gs|az|oss)://|/vsi(curl|s3|gs|az|adls|oss|swift)", re.IGNORECASE
)
_GDAL_NAME = re.compile(r"/vsi|[A-Za-z][A-Za-z0-9_]+:")
_SUBDATASET = re.compile(r'^(?:NETCDF|HDF5):"(.*)":/*', re.IGNORECASE)
_USER_AND_PASSWORD = re.compile(r"(?<=://)[^/?#\s]*@")
_QUERY = re.compile(r"[?#][^\"}]*")


def is_url(path: str) -> bool:
    return bool(_URL.search(path))


def is_local(path: str) -> bool:
    """Whether this is a plain file name, not a URL, an archive's member or a subdataset."""
    return not _GDAL_NAME.match(path) or os.path.exists(path)


def is_subdataset(path: str) -> bool:
    return bool(_SUBDATASET.match(path))


def local_path(path: PathLike) -> Path:
    """With ~ as the home folder, which neither a Python program nor cmd.exe sees to."""
    if not os.fspath(path):
        raise OptionError("A path is empty. Is a variable unset? The current folder is a dot.")
    return Path(os.path.expanduser(path))


def anchored(path: PathLike) -> str:
    """A name that still works after the working directory changes."""
    name = os.fspath(path)
    return str(local_path(name).absolute()) if is_local(name) else name


def shown(path: PathLike) -> str:
    """A name for messages and reports: short, and free of credentials."""
    name = os.fspath(path)
    if name.startswith("/vsicurl?"):
        name = parse_qs(name.partition("?")[2]).get("url", [name])[0]
    if is_url(name):
        return _QUERY.sub("", _USER_AND_PASSWORD.sub("", name))
    name = _SUBDATASET.sub(r"\1:", name)
    return name.removeprefix(os.getcwd().rstrip(os.sep) + os.sep)


def stem_of(path: str) -> str:
    """A file's name without its folder and suffix; for a subdataset, its own name."""
    name = PurePath(shown(path)).name
    return name.rpartition(":")[2] if is_subdataset(path) else PurePath(name).stem


def without_secrets(text: str, path: str) -> str:
    """An error's text with no credentials: those of `path`, or of a URL that a VRT holds."""
    text = re.sub(r"\?\S*=\S*", "", _USER_AND_PASSWORD.sub("", text.replace(path, shown(path))))
    # GDAL also quotes just what follows the last slash, which can be the end of a signature.
    tail = path.rpartition("/")[2]
    return text.replace(tail, "") if is_url(path) and "/" in path.partition("?")[2] else text
