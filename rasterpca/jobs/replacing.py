"""Which files of an earlier result a job may replace."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

from rasterpca.errors import OutputError
from rasterpca.io.fingerprints import fingerprint
from rasterpca.io.locations import shown
from rasterpca.io.model_file import LARGEST_MODEL_BYTES
from rasterpca.jobs.result import REPORT

# A report may list files in its own folder or in a scene's.
INSIDE = re.compile(r"(\w[\w.+ -]*/)?\w+\.\w+")
MATRIX_ROW = re.compile(rb"    \[[-+\d.e, ]*\],?\r?\n")
# A report of release 0.1.0 has no fingerprints, so only these names tell that a file is ours.
FIRST_RELEASE = re.compile(
    r"(pcs|pc\d+|reconstructed|denoised|residual|observed)\.tif|pcs\.vrt|model\.json|"
    r"report\.(json|html)|eigenvectors\.csv|composite\.png"
)


class _Listing(msgspec.Struct):
    """The part of report.json that says which files are a result's."""

    rasterpca: str
    command: str
    files: list[str]
    fingerprints: dict[str, str] | None = None


def replaced_files(folder: Path, command: str, names: Sequence[str]) -> list[str]:
    """The files of the earlier result that goes when `command` writes `names`."""
    for inner in {(folder / name).parent for name in names} - {folder}:
        if own := _listing(inner):
            raise OutputError(
                f"{shown(inner)} holds a result of its own, from `rasterpca {own.command}`. "
                "Move it, or choose another folder with -o."
            )
    if not (earlier := _listing(folder)):
        return []
    listed = [name for name in earlier.files if INSIDE.fullmatch(name)]
    if earlier.command == command:
        return [name for name in listed if _is_as_written(folder, name, earlier)]
    if taken := [name for name in names if name in listed]:
        raise OutputError(
            f"{shown(folder)} holds a result of `rasterpca {earlier.command}`, whose {taken[0]} "
            f"`{command}` would replace. Choose another folder with -o."
        )
    return []


def _listing(folder: Path) -> _Listing | None:
    try:
        with (folder / REPORT).open("rb") as file:
            if os.fstat(file.fileno()).st_size > LARGEST_MODEL_BYTES:
                return None
            # The rows of its matrices are left out: of 2,048 bands they take 170 MB.
            text = b"".join(line for line in file if not MATRIX_ROW.fullmatch(line))
            return msgspec.json.decode(text, type=_Listing)
    except (OSError, RecursionError, ValueError, msgspec.DecodeError):
        return None  # no result of ours


def _is_as_written(folder: Path, name: str, listing: _Listing) -> bool:
    """Whether a listed file is still ours: no link, no part of another result, and unchanged."""
    path = folder / name
    is_inner = path.parent != folder
    if path.is_symlink() or (is_inner and (path.parent.is_symlink() or _listing(path.parent))):
        return False
    if listing.fingerprints is None:
        return bool(FIRST_RELEASE.fullmatch(path.name))
    try:
        return listing.fingerprints.get(name) == fingerprint(path)
    except OSError:
        return False
