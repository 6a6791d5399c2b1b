"""Paths and URLs: what GDAL is given, and what people are shown."""

from __future__ import annotations

import os
import re
from pathlib import Path, PurePath
from urllib.parse import parse_qs

from rasterpca.errors import OptionError
from rasterpca.options import PathLike
from rasterpca.options.given import Given

_URL = re.compile(
    r"\b(https?|ftp|s3|gs|az|oss)://|/vsi(curl|s3|gs|az|adls|oss|swift)(_streaming)?[/?]",
    re.IGNORECASE,
)
_GDAL_NAME = re.compile(r"/vsi|[A-Za-z][A-Za-z0-9_+]+:")
_SUBDATASET = re.compile(r'^(?:NETCDF|HDF5|ZARR):"(.*)":/*', re.IGNORECASE)
_ARCHIVE = re.compile(r"/vsi(?:zip|tar)/\{?(.+?\.(?:zip|tar|tar\.gz|tgz))\}?/(.+)", re.IGNORECASE)
# The second form is a password with a character that should have been escaped.
_USER_AND_PASSWORD = re.compile(r"(?<=://)([^/?#\s]*@|[^/?#\s:[]*:(?!\d*([/?#\s]|$))\S*@)")


def is_url(path: str) -> bool:
    return bool(_URL.search(path) and _GDAL_NAME.match(path)) and not isinstance(path, Given)


def is_local(path: str) -> bool:
    """Whether this is a plain file name, not a URL, a member, a subdataset or an object."""
    return not isinstance(path, Given) and (not _GDAL_NAME.match(path) or os.path.exists(path))


def is_subdataset(path: str) -> bool:
    return bool(_SUBDATASET.match(path))


def archive_member(path: str) -> tuple[str, str] | None:
    """The archive on this machine that GDAL's name points into, and the member's name."""
    match = _ARCHIVE.fullmatch(path)
    return (match[1], match[2]) if match and os.path.isfile(match[1]) else None


def file_on_disk(path: str) -> str | None:
    """The file on this machine that holds a raster, an archive's member or a subdataset."""
    inner = match[1] if (match := _SUBDATASET.match(path)) else path
    file = (archive_member(inner) or [inner])[0]
    return os.path.abspath(file) if os.path.isfile(file) else None


def is_store(path: PathLike) -> bool:
    """Whether this is a Zarr store: a folder that counts as one file."""
    marks = (".zgroup", ".zarray", "zarr.json")
    return any(os.path.isfile(os.path.join(path, mark)) for mark in marks)


def files_in(path: Path) -> list[Path]:
    """The files of a Zarr store in order, or else the file itself."""
    return sorted(filter(Path.is_file, path.rglob("*"))) if is_store(path) else [path]


def output_path(path: PathLike) -> Path:
    """A local path to write to. URLs are refused, as GDAL would send the file there."""
    name = os.fspath(path)
    if name.startswith("/vsi") or re.match(r"[A-Za-z][\w+]+://", name):
        raise OptionError(
            f"{shown(name)} is not a folder on this machine. Write to one, and upload the result."
        )
    check_encoding(str(local_path(name).absolute()), OptionError)
    return local_path(name)


def check_encoding(path: str, error: type[Exception]) -> None:
    if re.search("[\ud800-\udfff]", path):  # how Python keeps the bytes that it cannot decode
        raise error(f"{path} has a name that is not UTF-8, which GDAL needs. Rename it.")


def local_path(path: PathLike) -> Path:
    """The path with ~ expanded, which cmd.exe and calls from Python leave to us."""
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
    if is_url(name) or (re.search(r"\?[\w.-]+=", name) and not os.path.exists(name)):
        return _without_query(_USER_AND_PASSWORD.sub("", name))
    name = _SUBDATASET.sub(r"\1:", name)
    return name.removeprefix(os.getcwd().rstrip(os.sep) + os.sep)


def stem_of(path: str) -> str:
    """A file's name without its folder and suffix; for a subdataset, its own name."""
    name = PurePath(shown(path)).name
    return name.rpartition(":")[2] if is_subdataset(path) else PurePath(name).stem


def without_secrets(text: str, *paths: str) -> str:
    """An error's text with no credentials: those of `paths`, or of a URL that a VRT holds."""
    for path in paths:
        text = text.replace(path, shown(path))
    text = re.sub(r"\?\S*=\S*", "", _USER_AND_PASSWORD.sub("", text))
    for path in filter(is_url, paths):
        # GDAL quotes just what follows the last slash, and other programs escape or split a query.
        query = path.partition("?")[2]
        pieces = [query.rpartition("/")[2]] if "/" in query else []
        for piece in filter(None, [*pieces, *(word for word in query.split() if "=" in word)]):
            text = text.replace(piece, "")
    return text


def _without_query(url: str) -> str:
    """Drop a URL's query. It runs to the end, or to GDAL's closing quote or brace."""
    address = re.split("[?#]", url, maxsplit=1)[0]
    closing = '"' if address.count('"') == 1 else "}" if address.count("{/") == 1 else None
    _, found, rest = url[len(address) :].rpartition(closing or "\0")
    return address + found + rest if found else address
