"""Decoded blocks kept as files between two passes.

Reading one back is several times faster than inflating it, and far more so than JPEG 2000 or a
download. The system's file cache usually holds them, and gives the memory up on demand.
"""

from __future__ import annotations

import os
import shutil
import weakref
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import Any
from uuid import uuid4

from rasterpca.core.strips import Array

LEAST_LIMIT_BYTES = 4 * 2**30
TEMPORARY_PREFIX = "rasterpca-scratch-"


@dataclass(frozen=True)
class Scratch:
    """A folder for up to `capacity` bytes of the decoded blocks of each of some `scenes`."""

    folder: Path
    capacity: int
    scenes: int = 1
    _uniform: dict[str, Any] = field(default_factory=dict)  # blocks of pure fill need no file

    @classmethod
    def within(cls, folder: Path, cache_bytes: int, reserved: int = 0, scenes: int = 1) -> Scratch:
        """One scene's share of half the space that is free, less what is `reserved` for output.

        Past 4 GiB it takes only what the file cache holds: a disk can be slower than decoding.
        """
        room = (shutil.disk_usage(folder).free - reserved) // 2
        return cls(folder, max(0, min(room, max(LEAST_LIMIT_BYTES, cache_bytes))) // scenes, scenes)

    @classmethod
    def temporary(cls, cache_bytes: int, scenes: int) -> Scratch | None:
        """A new folder among the system's temporary ones, which goes when this object does.

        It replaces any earlier one, even another process's. So neither many cubes nor killed
        programs can fill the disk, and whoever loses a folder only decodes again.
        """
        try:
            for earlier in Path(gettempdir()).glob(f"{TEMPORARY_PREFIX}*"):
                shutil.rmtree(earlier, ignore_errors=True)
            scratch = cls.within(Path(mkdtemp(prefix=TEMPORARY_PREFIX)), cache_bytes, 0, scenes)
        except OSError:
            return None
        weakref.finalize(scratch, shutil.rmtree, scratch.folder, ignore_errors=True)
        return scratch

    def read(self, name: str, out: Array, offset: int = 0) -> bool:
        """Fill `out` from this byte of the scratch file `name` on. False if there is none."""
        if name in self._uniform:
            out[...] = self._uniform[name]
            return True
        with suppress(OSError), open(os.path.join(self.folder, name), "rb", buffering=0) as file:
            file.seek(offset)
            return file.readinto(out.ravel("K").data) == out.nbytes
        return False

    def delete(self, name: str) -> None:
        with suppress(OSError):
            os.unlink(os.path.join(self.folder, name))

    def fill(self, name: str, out: Array, load: Callable[[Array], object], keep: bool) -> None:
        """Fill `out` from the scratch file `name`, or else by `load`.

        With `keep`, what was loaded is saved. Without it, the file is deleted as it is read, which
        frees its pages of the file cache for the output.
        """
        values = out.ravel("K")
        if self.read(name, out):
            if not keep:
                self.delete(name)
            return
        load(out)
        if not keep:
            return
        if values[0] == values[-1] and values.min() == values.max():
            self._uniform[name] = values[0]
            return
        with suppress(OSError):  # without the copy, the next pass is only slower
            path = os.path.join(self.folder, name)
            with open(draft := f"{path}-{uuid4().hex}", "wb") as file:
                file.write(values.data)
            os.replace(draft, path)
