"""Small text files: metadata and GeoJSON."""

from __future__ import annotations

import json
from base64 import b64encode
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from http.client import HTTPException
from typing import IO, Any
from urllib.error import HTTPError
from urllib.parse import unquote, urlsplit

from rasterpca.errors import InputError
from rasterpca.io.locations import is_url, shown, without_secrets
from rasterpca.io.retry import TIMEOUT_SECONDS, with_retries
from rasterpca.options import MIB

Opener = Callable[[], AbstractContextManager[IO[bytes]]]

LARGEST_DOCUMENT_BYTES = 64 * MIB
REFUSALS = (401, 403, 404, 409)  # HTTP answers that another try cannot change


def read_text(path: str, opener: Opener | None = None) -> str:
    """The text of a file or URL, or of what `opener` opens under the name `path`."""

    def attempt() -> bytes:
        with (opener or partial(open_bytes, path))() as file:
            return file.read(LARGEST_DOCUMENT_BYTES + 1)

    def is_transient(error: Exception) -> bool:
        return is_url(path) and not (isinstance(error, HTTPError) and error.code in REFUSALS)

    try:
        data = with_retries(attempt, (OSError, HTTPException), is_transient)
    except (OSError, HTTPException, ValueError) as error:
        cause = without_secrets(getattr(error, "strerror", None) or str(error), path)
        raise InputError(f"{shown(path)} cannot be read ({cause}). Check the path.") from None
    if len(data) > LARGEST_DOCUMENT_BYTES:
        raise InputError(f"{shown(path)} is past the limit of 64 MiB for metadata and GeoJSON.")
    return data.decode(json.detect_encoding(data), errors="replace")


def read_json(path: str) -> Any:
    try:
        return parse_json(read_text(path))
    except ValueError as error:
        raise InputError(f"{shown(path)} is not valid JSON ({error}). Repair it.") from None


def parse_json(text: str | bytes) -> Any:
    """`json.loads`, which here raises ValueError for excessive nesting too."""
    try:
        return json.loads(text)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def open_bytes(path: str) -> IO[bytes]:
    if not is_url(path):
        return open(path, "rb")
    if not path.lower().startswith(("http:", "https:", "ftp:")):
        raise ValueError("only http, https and ftp addresses are read here")
    from urllib.request import Request, urlopen  # slow to import, and seldom needed

    parts = urlsplit(path)
    login, _, host = parts.netloc.rpartition("@")
    request = Request(parts._replace(netloc=host).geturl())
    if login:
        token = b64encode(unquote(login).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    try:
        return urlopen(request, timeout=TIMEOUT_SECONDS)
    except HTTPError as error:
        error.close()
        raise
