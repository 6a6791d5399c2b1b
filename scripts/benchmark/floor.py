"""What no tool can avoid: decoding the inputs once on every core, and writing the scores' bytes.

    python scripts/benchmark/floor.py K OUTPUT INPUT...

Prints the seconds that this takes. They include no start-up, no arithmetic and no second pass.
"""

import os
import sys
import time
from concurrent.futures import ThreadPoolExecutor

from rasterpca.inputs.plan import plan
from rasterpca.io.gdal import environment
from rasterpca.io.geo.window import Window
from rasterpca.io.read.blocks import BlockReader
from rasterpca.io.read.source import Planes, Raster, planes_of
from rasterpca.options import Reading

PIECE_BYTES = 4 * 2**20


def windows(raster: Raster) -> list[Window]:
    """Whole blocks, in the order of the file."""
    whole, (rows, columns) = raster.grid.window, raster.block
    blocks = max(1, PIECE_BYTES // (2 * raster.count * rows * columns))
    across = min(blocks, -(-whole.right // columns))
    cells = whole.cells((rows * (blocks // across), columns * across))
    return [cell.clipped(whole) for cell in cells]


def decode(blocks: BlockReader, planes: Planes, window: Window) -> None:
    with environment():
        blocks.read(planes, window)


def write(path: str, size: int) -> None:
    piece = os.urandom(PIECE_BYTES)
    with open(path, "wb") as file:
        file.writelines(piece for _ in range(size // PIECE_BYTES))


if __name__ == "__main__":
    k, output, *inputs = sys.argv[1:]
    stack, blocks = plan(inputs, Reading()).stack, BlockReader()
    size = 4 * min(int(k), len(stack.bands)) * stack.grid.window.area
    start = time.perf_counter()
    with environment(), ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(write, output, size)]
        for planes in planes_of(stack.bands):
            jobs += [pool.submit(decode, blocks, planes, one) for one in windows(planes.raster)]
        for job in jobs:
            job.result()
    print(time.perf_counter() - start)
