"""Telling whether a file is still the one that we read or wrote."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from hashlib import blake2b
from math import ceil
from pathlib import Path
from uuid import uuid4

from rasterpca.errors import InputError
from rasterpca.io.locations import file_on_disk, files_in, is_store, shown
from rasterpca.options import PathLike

PIECES, PIECE_BYTES = 16, 4096
# A GIS writes these beside any raster that it shows.
CACHES = (".aux.xml", ".ovr")
_THIS_PROCESS = uuid4().hex


def fingerprint(path: PathLike) -> str:
    """A digest of a file's size and of evenly spaced pieces of it. A copy has the same.

    The pieces of a Zarr store are some of its files.
    """
    if is_store(path):
        files = [file for file in files_in(Path(path)) if not file.name.endswith(CACHES)]
        pieces = " ".join(map(fingerprint, files[:: ceil(len(files) / PIECES)]))
        return blake2b(f"{len(files)} {pieces}".encode(), digest_size=8).hexdigest()
    with open(path, "rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size
        digest = blake2b(str(size).encode(), digest_size=8)
        for piece in range(PIECES):
            file.seek(max(0, size - PIECE_BYTES) * piece // (PIECES - 1))
            digest.update(file.read(PIECE_BYTES))
    return digest.hexdigest()


def origin_tag(paths: Iterable[str]) -> str:
    """What a result records of its input files: a digest of each one's name and of its content."""
    files = dict.fromkeys(filter(None, map(file_on_disk, paths)))
    return " ".join(f"{_name_digest(file)}:{fingerprint(file)}" for file in files)


def is_made_from(result: str, tag: str, paths: Sequence[str]) -> bool:
    """Whether at least half of the inputs that a result's `origin_tag` records are among `paths`.

    An input is known by its content or, in the result's own folder, by its name.
    """
    files = set(filter(None, map(file_on_disk, paths))) - {result}
    beside = (file for file in files if os.path.dirname(file) == os.path.dirname(result))
    known = {*map(fingerprint, files), *map(_name_digest, beside)}
    found = [not known.isdisjoint(entry.split(":")) for entry in tag.split()]
    return 2 * sum(found) >= len(found) > 0


def _name_digest(path: str) -> str:
    return blake2b(os.fsencode(os.path.basename(path)), digest_size=4).hexdigest()


@dataclass(frozen=True)
class Snapshot:
    """The size and time of some files, to notice if they change while we work on them."""

    states: tuple[tuple[str, tuple[int, ...]], ...] = ()
    process: str = _THIS_PROCESS

    @classmethod
    def of(cls, paths: Iterable[str]) -> Snapshot:
        files = dict.fromkeys(filter(None, map(file_on_disk, paths)))
        return cls(tuple((file, _state(file)) for file in files if not file.endswith(CACHES)))

    def check(self, most: int | None = None) -> None:
        """Refuse if one of the first `most` files has changed.

        Other processes check nothing, as a cluster's worker may have its own copies.
        """
        for file, state in self.states[:most]:
            if self.process == _THIS_PROCESS and _state(file) != state:
                raise InputError(
                    f"{shown(file)} changed after it was opened. Wait until nothing is writing "
                    "to it, and start again."
                )


def _state(path: str) -> tuple[int, ...]:
    try:
        status = os.stat(path)
    except OSError:
        return ()
    return status.st_size, status.st_mtime_ns
