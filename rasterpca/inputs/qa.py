"""Finds the QA layers among loose files and among a file's bands, and the bands that each masks."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.errors import InputError
from rasterpca.inputs.products.codes import Code, QualityKind
from rasterpca.inputs.products.quality import kinds_named, quality_kind, suspects_among
from rasterpca.io.geo.projection import is_same_crs
from rasterpca.io.locations import shown, stem_of
from rasterpca.io.read.describe import describe
from rasterpca.io.read.patches import patches, valid_values
from rasterpca.io.read.sampling import coarse
from rasterpca.io.read.source import Band, Flags, Planes

FEW_VALUES, MOST_PIXELS = 16, 0.9  # in a layer of codes, so few values cover this share
LEAST_SAMPLE = 256  # valid pixels

Place = tuple[str, int]  # a band's path and index


@dataclass(frozen=True)
class QualityLayer:
    """A QA layer that begins at `band`. It masks `targets`, or if None all of its product."""

    band: Band
    kind: QualityKind
    label: str = ""
    targets: frozenset[Place] | None = None

    def __str__(self) -> str:
        return f"{self.kind.name} of {self.label}" if self.label else self.kind.name

    def covers(self, band: Band) -> bool:
        return self.targets is None or place_of(band) in self.targets

    def flags(self, code: Code, with_nodata: bool = False) -> Flags:
        band, values = self.band, code.values
        indexes = [band.index + number - 1 for number in code.bands]
        present = tuple(index for index in indexes if index <= band.raster.count)
        planes = Planes(band.raster, present, band.dtype)
        if with_nodata:
            # Exports put a nodata tag of 0 on layers in which 0 means clear.
            values += tuple(fill for fill in band.fills if fill != 0)
            values += (np.nan,) if "float" in band.dtype else ()
        return Flags((planes,), values, code.bits, code.fields)

    @property
    def fill(self) -> Flags:
        return self.flags(self.kind.fill, with_nodata=True)

    @property
    def unusable(self) -> tuple[Flags, ...]:
        return tuple(self.flags(code, with_nodata=True) for code in self.kind.unusable)


def place_of(band: Band) -> Place:
    return band.raster.path, band.index


def kind_of(band: Band) -> QualityKind | None:
    """The kind of QA layer that a band is, by its description or else its file's name."""
    names = [band.name, stem_of(band.raster.path)] if band.index == 1 else [band.name]
    name = next(filter(kinds_named, names), None)
    return quality_kind(name, patches(band.planes), band.fills) if name else None


def ancillary_files(paths: Sequence[str]) -> dict[str, Band | None]:
    """The files that are not measurements, unless all are, each with its first band."""
    suspects = suspects_among([stem_of(path) for path in paths])
    found: dict[str, Band | None] = {}
    for path in paths:
        if (name := stem_of(path)) not in suspects:
            continue
        try:
            band = describe(path).bands[0]
        except InputError:
            if kinds_named(name) or not suspects[name]:
                raise
            found[path] = None  # a report or a preview, which need not be a raster
            continue
        # Many bands under such a name are more often an image with its QA layer added.
        is_plain = band.raster.count == 1 or (band.raster.count == 3 and band.dtype == "uint8")
        if _is_ancillary(name, band, suspects[name] and is_plain):
            found[path] = band
    return found if len(found) < len(set(paths)) else {}


def ancillary_bands(bands: Sequence[Band]) -> list[Band]:
    """The bands whose descriptions show that they are not measurements, unless all are."""
    suspects = suspects_among([band.name for band in bands])
    found = [
        band
        for band in bands
        if band.variable.identified and band.name in suspects
        if _is_ancillary(band.name, band, suspects[band.name])
    ]
    return found if len(found) < len(bands) else []


def quality_layers(candidates: Sequence[Band], bands: Sequence[Band]) -> list[QualityLayer]:
    """The candidates that mark clouds, each with the bands of its own acquisition.

    A layer masks the bands that share the most numbers, such as a date, with its name, unless
    another layer of its kind shares more with them.
    """
    kinds = [(one, kind) for one in candidates if (kind := kind_of(one)) and kind.cloud]
    if not kinds:
        return []
    words, files = [_words(band) for band in bands], {band.raster.path for band in bands}
    scores = np.zeros((len(kinds), len(bands)))
    for row, (layer, _) in zip(scores, kinds, strict=True):
        own, is_inside = _words(layer), layer.raster.path in files
        for column, band in enumerate(bands):
            if band.raster is layer.raster if is_inside else _lies_within(band, layer):
                shared = own & words[column]
                row[column] = 1 + sum(not word.isalpha() for word in shared) + len(shared) / 1000
    names, layers = np.array([kind.name for _, kind in kinds]), []
    for row, (layer, kind) in zip(scores, kinds, strict=True):
        is_nearest = (row > 0) & (row >= int(row.max()))
        is_best = is_nearest & (row == scores[names == kind.name].max(axis=0))
        targets = frozenset(map(place_of, compress(bands, is_best)))
        label = stem_of(layer.raster.path) if len(kinds) > 1 else ""
        layers.append(QualityLayer(layer, kind, label, targets))
    return layers


def _is_ancillary(name: str, band: Band, is_settled: bool) -> bool:
    """Whether a band with a suspect name is no measurement. Unless the name settles it, look."""
    if is_settled and not kinds_named(name):
        return True
    sample = patches(band.planes)
    if is_settled and quality_kind(name, sample, band.fills):
        return True
    blanks = (0, *band.fills)
    if valid_values(sample, blanks).size < LEAST_SAMPLE < sample.size:
        sample = coarse(band.planes, band.raster.grid.window)
    return _are_codes(valid_values(sample, blanks))


def _are_codes(sample: Array) -> bool:
    """Classes are few. Bit flags can be many, but crowd on a few values that are far apart."""
    values, counts = np.unique(sample.astype(float), return_counts=True)
    if (values != values.round()).any():
        return False
    if len(values) <= FEW_VALUES:
        return True
    commonest = np.argsort(counts)[-FEW_VALUES:]
    is_crowded = counts[commonest].sum() > MOST_PIXELS * counts.sum()
    return bool(is_crowded and np.median(np.diff(np.sort(values[commonest]))) > 1)


def _words(band: Band) -> set[str]:
    described = band.name if band.variable.identified else ""
    words = re.split(r"[\W_]+", f"{shown(band.raster.path)} {described}".lower())
    return {word for word in words if not re.fullmatch(r"r?\d+m", word)}  # not a resolution


def _lies_within(band: Band, layer: Band) -> bool:
    inner, outer = band.raster.grid, layer.raster.grid
    if inner == outer or not (inner.is_on_map and outer.is_on_map and is_same_crs(inner, outer)):
        return inner == outer
    margins = np.subtract(inner.bounds, outer.bounds) * [1, 1, -1, -1]
    return bool((margins >= -max(*inner.pixel_size, *outer.pixel_size)).all())
