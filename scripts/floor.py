"""What no tool can avoid: decoding the inputs once on every core, and writing the scores' bytes.

    python scripts/floor.py K OUTPUT INPUT...

Prints the seconds that this takes. They include no start-up, no arithmetic and no second pass.
"""

import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import rasterio
from rasterio.windows import Window

from rasterpca.inputs.plan import plan
from rasterpca.io.source import Raster
from rasterpca.options import Reading

PIECE_BYTES = 8 * 2**20
opened = threading.local()


def windows(raster: Raster) -> list[Window]:
    """Whole blocks, in the order of the file."""
    (height, width), (rows, columns) = raster.grid.shape, raster.block
    blocks = max(1, PIECE_BYTES // (2 * raster.count * rows * columns))
    across = min(blocks, -(-width // columns))
    rows, columns = rows * (blocks // across), columns * across
    tops, lefts = range(0, height, rows), range(0, width, columns)
    return [Window(left, top, columns, rows) for top in tops for left in lefts]


def decode(raster: Raster, window: Window) -> None:
    with rasterio.Env(GTIFF_DIRECT_IO=raster.direct):
        if getattr(opened, "raster", None) is not raster:
            opened.raster, opened.dataset = raster, rasterio.open(raster.path)
        opened.dataset.read(window=window)


def write(path: str, size: int) -> None:
    piece = os.urandom(PIECE_BYTES)
    with open(path, "wb") as file:
        file.writelines(piece for _ in range(size // PIECE_BYTES))


if __name__ == "__main__":
    k, output, *inputs = sys.argv[1:]
    stack = plan(inputs, Reading()).stack
    rasters = dict.fromkeys(band.raster for band in stack.bands)
    size = 4 * min(int(k), len(stack.bands)) * stack.grid.window.area
    start = time.perf_counter()
    with rasterio.Env(GDAL_CACHEMAX=16 * 2**20), ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = [pool.submit(write, output, size)]
        jobs += [pool.submit(decode, one, window) for one in rasters for window in windows(one)]
        for job in jobs:
            job.result()
    print(time.perf_counter() - start)
