"""objects.png: outlines, centres and both axes, over the raster."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw
from PIL.PngImagePlugin import PngInfo

from rasterpca.analysis.objects.tracing import Objects
from rasterpca.core.strips import Array
from rasterpca.io.geo.ground import Ground
from rasterpca.io.geo.window import Window
from rasterpca.report.html.pictures import picture, stretch_of

LEAST_SIDE, SMOOTHING = 800, 2
LEAST_AXIS = 5  # pixels of the picture: shorter ones would hide their object
OUTLINE, MAJOR, MINOR, CENTRE = (255, 212, 59), (255, 72, 72), (34, 211, 238), (255, 255, 255)


def draw_objects(path: Path, grey: Array, objects: Objects, ground: Ground, window: Window) -> None:
    """`grey` and the objects' `drawn` show the raster's `window`."""
    zoom = max(1, -(-LEAST_SIDE // max(grey.shape)))
    shades = np.array(picture([grey], [stretch_of(grey)]))
    shades = shades[..., :1] * (shades[..., 1:] > 0) // 8 * 5 + 24  # dim, so that colours stand out
    pixels, numbers = (one.repeat(zoom, 0).repeat(zoom, 1) for one in (shades, objects.drawn))
    pixels = pixels.repeat(3, axis=2)
    around = np.pad(numbers, 1)
    neighbours = around[:-2, 1:-1], around[2:, 1:-1], around[1:-1, :-2], around[1:-1, 2:]
    pixels[(numbers > 0) & np.logical_or.reduce([one != numbers for one in neighbours])] = OUTLINE
    # Drawn large and shrunk, as Pillow's lines are jagged.
    image = Image.fromarray(pixels)
    image = image.resize(
        (image.width * SMOOTHING, image.height * SMOOTHING), Image.Resampling.NEAREST
    )
    _draw_axes(image, objects, ground, window)
    signature = PngInfo()
    signature.add_text("Software", "rasterpca")
    image.reduce(SMOOTHING).save(path, compress_level=1, pnginfo=signature)


def is_our_drawing(path: Path) -> bool:
    with suppress(OSError), Image.open(path) as image:
        return image.info.get("Software") == "rasterpca" and not path.is_symlink()
    return False


def _draw_axes(image: Image.Image, objects: Objects, ground: Ground, window: Window) -> None:
    scale = np.divide(image.size, window.shape[::-1])
    blobs = objects.blobs
    extent = 4 * np.sqrt((blobs.scatter[[0, 2]] * scale[:, None] ** 2).sum(axis=0) / blobs.count)
    blobs = blobs[extent >= LEAST_AXIS * SMOOTHING]
    steps = ground.steps(blobs.centre)
    lengths, directions = blobs.axes(steps)
    arms = np.linalg.solve(steps, (directions * lengths[..., None] / 2).mT).mT * scale
    centres = (blobs.centre.T - (window.left, window.top)) * scale - 0.5
    pen = ImageDraw.Draw(image)
    for (x, y), both in zip(centres, arms, strict=True):
        width, dot = (4, 5) if abs(complex(*both[0])) > 30 else (2, 1.5)
        for (across, down), colour in zip(both[::-1], (MINOR, MAJOR), strict=True):
            pen.line((x - across, y - down, x + across, y + down), colour, width)
        pen.ellipse((x - dot, y - dot, x + dot, y + dot), CENTRE)
