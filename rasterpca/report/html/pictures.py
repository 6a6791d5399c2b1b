"""Arrays as pictures. NaN is transparent."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Self

import numpy as np

from rasterpca.core.strips import Array

if TYPE_CHECKING:
    from PIL.Image import Image

Range = tuple[float, float]
Palette = Sequence[tuple[int, int, int]]

PERCENTILES = (2, 98)
STRETCH_SAMPLE = 50_000
DIVERGING = [(33, 102, 172), (146, 197, 222), (250, 250, 250), (244, 165, 130), (178, 24, 43)]
SEQUENTIAL = [(0, 0, 4), (87, 16, 110), (188, 55, 84), (249, 142, 9), (252, 255, 164)]
DENSITY = [(214, 224, 235), (120, 150, 185), (45, 70, 110), (10, 20, 40)]


@dataclass(frozen=True)
class Ramp:
    """Colours that are evenly spaced from the value `low` to the value `high`."""

    low: float
    high: float
    palette: Palette

    @classmethod
    def diverging(cls, limits: Range) -> Self:
        """White at zero, and as far either way as the farther limit."""
        reach = max(map(abs, limits))
        return cls(-reach, reach, DIVERGING)

    @classmethod
    def sequential(cls, limits: Range) -> Self:
        return cls(*limits, SEQUENTIAL)

    @property
    def stops(self) -> list[tuple[float, str]]:
        values = np.linspace(self.low, self.high, len(self.palette)).tolist()
        return list(zip(values, map(css_colour, self.palette), strict=True))

    def picture(self, layer: Array) -> Image:
        levels, alpha = picture([layer], [(self.low, self.high)]).split()
        levels.putpalette(colours(np.linspace(0, 1, 256), self.palette).tobytes())
        image = levels.convert("RGB")
        image.putalpha(alpha)
        return image


def stretch_of(
    layer: Array, fitted: Array | None = None, percentiles: tuple[float, float] = PERCENTILES
) -> Range:
    """The values to show as black and as white."""
    usable = np.isfinite(layer)
    if fitted is not None and (usable & fitted).any():
        usable &= fitted
    values = layer[usable]
    if not values.size:
        return -1, 1
    values = values[:: values.size // STRETCH_SAMPLE | 1].astype(float)
    for low, high in (np.percentile(values, percentiles), (values.min(), values.max())):
        if low < high:
            return float(low), float(high)
    return float(low - 1 - abs(low)), float(low + 1 + abs(low))


def picture(layers: Sequence[Array] | Array, ranges: Sequence[Range], lift: bool = False) -> Image:
    """One layer in grey, or three in colour. `lift` brightens what a few clouds leave dark."""
    valid = np.logical_and.reduce([np.isfinite(layer) for layer in layers])
    pixels = np.empty((*valid.shape, len(layers) + 1), np.uint8)
    pixels[..., -1] = valid * np.uint8(255)
    for number, (layer, (low, high)) in enumerate(zip(layers, ranges, strict=True)):
        with np.errstate(over="ignore", invalid="ignore"):
            levels = (layer - low) * (255 / (high - low)) + 0.5
        pixels[..., number] = np.where(valid, levels.clip(0, 255, out=levels), 128)
    if lift and (seen := pixels[::5, ::5, 0][valid[::5, ::5]]).size:
        gamma = np.log(0.35) / np.log(np.clip(np.median(seen) / 255, 0.1, 0.35))
        return as_image(pixels).point(lambda level: round(255 * (level / 255) ** gamma))
    return as_image(pixels)


def as_image(pixels: Array) -> Image:
    from PIL.Image import fromarray  # which a job with no pictures does not need

    return fromarray(pixels)


def colours(shares: Array, palette: Palette) -> Array:
    """(..., 3) bytes for shares of the way along a palette."""
    stops = np.linspace(0, 1, len(palette))
    channels = [np.interp(shares, stops, levels) for levels in zip(*palette, strict=True)]
    return np.stack(channels, axis=-1).round().astype(np.uint8)


def css_colour(levels: Sequence[int]) -> str:
    return f"#{bytes(levels).hex()}"


def density(counts: Array) -> Image:
    shades = colours(np.log1p(counts) / np.log1p(max(counts.max(), 1)), DENSITY)
    return as_image(np.dstack([shades, (counts > 0) * 255]).astype(np.uint8))


def embedded(image: Image, side: int | None = None) -> str:
    """A data URL: of a photograph about `side` pixels long or, with no `side`, of every pixel."""
    from PIL.Image import Resampling

    if side and max(image.size) > side:
        image = image.copy()
        image.thumbnail((side, side), Resampling.BOX)
    elif side:  # whole pixels stay sharp
        zoom = side // max(image.size)
        image = image.resize((image.width * zoom, image.height * zoom), Resampling.NEAREST)
    file = BytesIO()
    image.save(file, "WEBP", lossless=not side, quality=82 if side else 20, method=1)
    return f"data:image/webp;base64,{b64encode(file.getvalue()).decode()}"
