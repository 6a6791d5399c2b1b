"""Lets a fit in Python keep what it decodes, as a command does, for the pass that follows it."""

import dask.array as da

from rasterpca.engine.budget import cache_bytes
from rasterpca.engine.chunks import caches_of
from rasterpca.io.read.scratch import Scratch


def keep_decoded(pixels: da.Array) -> None:
    """Give scratch files to the cubes from `open_bands` that these pixels are computed from."""
    readers = [reader for reader in caches_of(pixels) if reader.wants_scratch]
    if all(reader.scratch and reader.scratch.folder.exists() for reader in readers):
        return
    scratch = Scratch.temporary(cache_bytes(), len(readers))
    for reader in readers:
        reader.use(scratch)
