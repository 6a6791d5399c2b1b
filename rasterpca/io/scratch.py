"""Decoded blocks kept as files between two passes.

Reading one back takes a tenth of the time of inflating it, and far less than JPEG 2000 or a
download. The system's file cache usually holds them, and gives the memory up on demand.
"""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import get_ident

from rasterpca.core.strips import Array

LARGEST_SCRATCH_BYTES = 4 * 2**30


@dataclass(frozen=True)
class Scratch:
    folder: Path
    capacity: int

    @classmethod
    def beside_output(cls, folder: Path, output_bytes: int, scenes: int) -> Scratch:
        """One scene's share of the space that the output does not need."""
        room = (shutil.disk_usage(folder).free - output_bytes) // 2
        return cls(folder, max(0, min(room, LARGEST_SCRATCH_BYTES)) // scenes)

    def fill(self, name: str, out: Array, load: Callable[[Array], object], keep: bool) -> None:
        """Fill `out` from the copy, or else by `load`, and make the copy.

        Unless `keep`, a copy is deleted as it is read, which hands its pages on to the output.
        """
        path, memory = self.folder / name, out.ravel("K").data
        with suppress(OSError):
            with path.open("rb") as file:
                is_whole = file.readinto(memory) == out.nbytes
            if not keep:
                path.unlink()
            if is_whole:
                return
        load(out)
        with suppress(OSError):  # without the copy, the next pass is only slower
            draft = self.folder / f"draft-{get_ident()}"
            draft.write_bytes(memory)
            draft.replace(path)
