"""The shape of chunks, and of the output tiles that they fill. Both depend on the input alone."""

from __future__ import annotations

from math import gcd, lcm

from rasterpca.options import MIB

TILE_STEP = 16  # a TIFF tile's sides are multiples of this
LARGEST_TILE = 256
CHUNK_BYTES = 8 * MIB
LARGEST_CHUNK_BYTES = 48 * MIB

Shape = tuple[int, int]


def chunk_shape(size: Shape, block: Shape, pixel_bytes: int) -> Shape:
    """Rows and columns of a chunk: whole stored blocks, unless that would take too much memory."""
    rows, columns = (
        min(lcm(side, TILE_STEP) if side > TILE_STEP else TILE_STEP, round_up(whole, TILE_STEP))
        for side, whole in zip(block, size, strict=True)
    )
    is_striped = columns >= size[1]
    limit = CHUNK_BYTES if is_striped and rows > TILE_STEP else LARGEST_CHUNK_BYTES
    while rows * columns * pixel_bytes > (limit if rows > TILE_STEP else LARGEST_CHUNK_BYTES):
        # Split so that the chunks that share a block follow one another.
        if columns == TILE_STEP or (is_striped and rows > TILE_STEP):
            rows = round_up(rows // 2, TILE_STEP)
        else:
            columns = round_up(columns // 2, TILE_STEP)
    while columns < size[1] and 2 * rows * columns * pixel_bytes <= CHUNK_BYTES:
        columns *= 2
    while rows < size[0] and 2 * rows * min(columns, size[1]) * pixel_bytes <= CHUNK_BYTES:
        rows *= 2
    return rows, columns


def tile_side(chunks: tuple[int, ...]) -> int | None:
    """The largest tile side that no boundary between these chunks cuts, if there is one."""
    if len(chunks) == 1:
        return min(round_up(chunks[0], TILE_STEP), LARGEST_TILE)
    common = gcd(*chunks[:-1])
    return next((side for side in range(LARGEST_TILE, 0, -TILE_STEP) if common % side == 0), None)


def round_up(value: int, step: int) -> int:
    return -(-value // step) * step
