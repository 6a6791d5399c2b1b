"""The shape of chunks, and of the output tiles that they fill. Both depend on the input alone."""

from __future__ import annotations

from math import gcd, lcm

from rasterpca.io.geo.window import Shape, round_up
from rasterpca.options import MIB

TILE_STEP = 16  # a TIFF tile's sides are multiples of this
LARGEST_TILE = 256
WIDEST_TILE = 1024
CHUNK_BYTES = 12 * MIB
LARGEST_CHUNK_BYTES = 24 * MIB


def chunk_shape(size: Shape, block: Shape, pixel_bytes: int) -> Shape:
    """Rows and columns of a chunk: whole stored blocks, unless that would take too much memory."""
    rows, columns = (
        min(lcm(side, TILE_STEP) if side > TILE_STEP else TILE_STEP, round_up(whole, TILE_STEP))
        for side, whole in zip(block, size, strict=True)
    )
    is_striped = columns >= size[1]
    # Split so that the chunks that share a block follow one another.
    while is_striped and rows > TILE_STEP and rows * columns * pixel_bytes > CHUNK_BYTES:
        rows = _halved(rows)
    while max(rows, columns) > TILE_STEP and rows * columns * pixel_bytes > LARGEST_CHUNK_BYTES:
        rows, columns = (
            (rows, _halved(columns)) if columns > TILE_STEP else (_halved(rows), columns)
        )
    columns = _grown(columns, CHUNK_BYTES // (rows * pixel_bytes))
    return _grown(rows, CHUNK_BYTES // (min(columns, size[1]) * pixel_bytes)), columns


def _halved(side: int) -> int:
    """Half of `side`, rounded up to whole tiles: the widest tiles, if it is very long."""
    return round_up(side // 2, WIDEST_TILE if side > 8 * WIDEST_TILE else TILE_STEP)


def _grown(side: int, limit: int) -> int:
    """A multiple of `side` up to `limit`, and one that large output tiles divide."""
    side *= max(1, min(limit, LARGEST_TILE) // side)
    return side * max(1, limit // side)


def tile_shape(rows: tuple[int, ...], columns: tuple[int, ...]) -> Shape:
    """Tiles that no boundary between these chunks cuts."""
    height = tile_side(rows) or TILE_STEP
    if len(columns) > 1 or len(rows) == 1 or height > LARGEST_TILE // 2:
        return height, tile_side(columns) or TILE_STEP
    # Chunks of a few whole rows: wider tiles keep their number down, and even ones the padding.
    across = -(-columns[0] // min(LARGEST_TILE**2 // height, WIDEST_TILE))
    return height, round_up(-(-columns[0] // across), TILE_STEP)


def tile_side(chunks: tuple[int, ...]) -> int | None:
    """The largest tile side that no boundary between these chunks cuts, if there is one."""
    if len(chunks) == 1:
        return min(round_up(chunks[0], TILE_STEP), LARGEST_TILE)
    common = gcd(*chunks[:-1])
    return next((side for side in range(LARGEST_TILE, 0, -TILE_STEP) if common % side == 0), None)
