"""Opens a product or loose rasters, and picks the wanted bands."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from rasterpca.core.variables import Variable, band_ending
from rasterpca.core.wording import listed
from rasterpca.errors import InputError
from rasterpca.inputs.fill import with_presumed_fills, with_undeclared_fill
from rasterpca.inputs.names import with_distinct_names
from rasterpca.inputs.notes import Notes, file_names, files_of
from rasterpca.inputs.products.product import Layer, Product
from rasterpca.inputs.qa import (
    QualityLayer,
    ancillary_bands,
    ancillary_files,
    kind_of,
    place_of,
    quality_layers,
)
from rasterpca.inputs.selection import Choice, select
from rasterpca.inputs.units import calibrated, is_offset_subtracted, recognized
from rasterpca.io.fingerprints import is_made_from
from rasterpca.io.locations import shown, stem_of
from rasterpca.io.read.describe import Header, describe
from rasterpca.io.read.sampling import rows_of
from rasterpca.io.read.source import Band, Flags
from rasterpca.options import Reading


@dataclass(frozen=True)
class OpenedInput:
    """The bands taken from one input or from all loose files, and all that --bands could name.

    `files` are all its files, wanted or not. `results` are our earlier outputs, which are left out.
    """

    bands: list[Band]
    choices: list[Choice]
    files: list[str]
    results: Sequence[str] = ()
    quality: Sequence[QualityLayer] = ()
    is_product: bool = False


def open_loose(
    paths: list[str],
    reading: Reading,
    notes: Notes,
    as_drawing: bool = False,
    beside: Sequence[str] = (),
) -> OpenedInput:
    """Open rasters that belong to no product.

    `as_drawing` is that of `Purpose`. `beside` are the files of the products that were also given.
    """
    ancillary = ancillary_files(paths)
    if ancillary and reading.bands is None:
        notes.append(f"Left out {file_names(ancillary)}: QA, masks and angles are not bands.")
    # They come last, so that naming one does not shift the numbers of the real bands.
    paths = [path for path in paths if path not in ancillary]
    paths += [path for path, band in ancillary.items() if band and reading.bands is not None]
    headers = {path: describe(path, reading.fills) for path in paths}
    rasters = {path: header.bands[0].raster for path, header in headers.items()}
    results = [
        path
        for path, raster in rasters.items()
        if raster.origin and is_made_from(path, raster.origin, [*paths, *beside])
    ]
    if len(results) == len(headers) and not beside:  # copies of one another
        results = []
    if results:
        notes.append(f"Left out {file_names(results)}: made by rasterpca from these same inputs.")
    paths = [path for path in paths if path not in results]
    stored = [
        band
        for path in paths
        for band in _measurements(headers[path], notes, as_drawing or path in ancillary)
    ]
    bands = with_distinct_names(recognized(stored, notes))
    inside = ancillary_bands([band for band in stored if band.raster.path not in ancillary])
    if inside and reading.bands is None:
        names = listed(dict.fromkeys(band.name for band in inside))
        notes.append(f"Left out {names}: QA, masks and angles are not bands.")
    others = set(map(place_of, inside))
    good = [
        position
        for position, band in enumerate(bands)
        if band.raster.path not in ancillary and place_of(band) not in others
    ]
    choices = [
        Choice(
            band.name,
            n + 1,
            band.variable.role,
            _aliases(original),
            band.variable.wavelength,
            n in good,
        )
        for n, (band, original) in enumerate(zip(bands, stored, strict=True))
    ]
    wanted = select(choices, reading, "the input")
    if bad := [bands[position].name for position in wanted if bands[position].flagged_bad]:
        notes.append(f"Left out {listed(bad, most=3)}: flagged as bad.")
    # What is fill is judged on all good bands, so that choosing some does not change it.
    some = [bands[n] for n in good]
    some = [*map(with_presumed_fills, some)] if as_drawing else with_undeclared_fill(some, notes)
    judged = dict(zip(good, some, strict=True))
    taken = [judged.get(n, bands[n]) for n in wanted]
    scaled = [stored[n] for n in wanted if (stored[n].scale, stored[n].offset) != (1, 0)]
    if scaled and reading.scale is None:
        notes.append(f"Applied the scale and offset that are stored in {files_of(scaled)}.")
    # A QA layer that --bands names is wanted as data.
    named = set(map(place_of, taken))
    layers = [one for one in (*inside, *ancillary.values()) if one and place_of(one) not in named]
    quality = quality_layers(layers, [stored[n] for n in good])
    files = [file for path in paths for file in rasters[path].files]
    return OpenedInput(taken, choices, files, results, quality)


def open_product(product: Product, reading: Reading, notes: Notes) -> OpenedInput:
    has_defaults = any(layer.band.default for layer in product.layers)
    choices = [
        Choice(
            layer.band.name,
            layer.band.number,
            layer.band.role,
            (*layer.aliases, *layer.band.aliases),
            layer.band.wavelength,
            layer.band.default or not has_defaults,
        )
        for layer in product.layers
    ]
    layers = [product.layers[n] for n in select(choices, reading, shown(product.metadata))]
    stored = {
        path: _measurements(describe(path, reading.fills), notes)
        for path in dict.fromkeys(layer.path for layer in layers)
    }
    bands = [
        _as_described(band, layer, product, reading)
        for layer in layers
        for band in stored[layer.path]
        if layer.index in (None, band.index)
    ]
    names = (band.name for band in bands if not band.flagged_bad)
    notes.append(f"{product.title}: {listed(names, most=13)}.")
    notes.extend(product.notes)
    if not any(layer.scaling or layer.usual_scaling for layer in layers):
        bands = recognized(bands, notes)
    quality, is_shifted = _quality_of(product), any(band.offset < 0 for band in bands)
    if is_shifted and product.dark_bands and is_offset_subtracted(product.dark_bands, quality):
        notes.append(
            "The item's offset is not applied: the pixels show that it is already removed."
        )
        bands = [replace(band, offset=0.0) for band in bands]
    bands = with_undeclared_fill(bands, notes)
    return OpenedInput(bands, choices, sorted(product.paths), (), quality, True)


def _quality_of(product: Product) -> list[QualityLayer]:
    if product.quality is None:
        return []
    path, kind = product.quality
    band = describe(path).bands[0]
    kind = kind or kind_of(band)
    return [QualityLayer(band, kind, product.date)] if kind else []


def _measurements(header: Header, notes: Notes, allows_palette: bool = False) -> list[Band]:
    """A raster's bands, with its alpha band as their mask."""
    if header.bands[0].raster.has_palette and not allows_palette:
        raise InputError(
            f"{header.bands[0].raster} is a palette image: its numbers are colour codes, not "
            "measurements. Expand it first (gdal_translate -expand rgb)."
        )
    bands = header.bands
    for index in header.alphas:
        alpha = header.bands[index - 1]
        if index == 4 and not _is_mostly_opaque(alpha):
            notes.append(
                f"Band 4 of {files_of([alpha])} is tagged alpha, but used as near infrared."
            )
            infrared = replace(alpha, variable=replace(alpha.variable, role="nir"))
            bands = [infrared if band.index == index else band for band in bands]
        else:
            notes.append(f"Band {index} of {files_of([alpha])} is alpha, and masks the others.")
            mask = Flags((alpha.planes,), (0, np.nan))
            others = (band for band in bands if band.index != index)
            bands = [replace(one, masks=(*one.masks, mask), declares_fill=True) for one in others]
    return bands


def _is_mostly_opaque(alpha: Band) -> bool:
    """Whether a quarter or more of the non-zero pixels in three rows have the full value."""
    height = alpha.raster.grid.height
    values = np.concatenate(rows_of(alpha.planes, [0, height // 2, height - 1]), axis=None)
    # Wider types often hold an 8-bit alpha, and floats one that ends at 1.
    full = (1, 255, 65535) if values.dtype.kind == "f" else (255, np.iinfo(values.dtype).max)
    return bool(4 * np.isin(values, full).sum() >= np.count_nonzero(values))


def _aliases(band: Band) -> tuple[str, ...]:
    """Its name before it was made distinct, and the B4 that ends a single-band file's name."""
    ending = band_ending(stem_of(band.raster.path)) if band.raster.count == 1 else None
    return (band.name, ending) if ending else (band.name,)


def _as_described(band: Band, layer: Layer, product: Product, reading: Reading) -> Band:
    """A file's band with the name, fill and scale that its product gives it."""
    if layer.index or band.raster.count == 1:
        known = layer.band
        unit = layer.unit or band.variable.unit
        band = replace(
            band, variable=Variable(known.name, known.role, known.wavelength, unit, identified=True)
        )
    if layer.fills is not None and reading.fills is None:
        fills = tuple(dict.fromkeys((*layer.fills, *band.fills)))
        band = replace(band, fills=fills, declares_fill=True)
    return replace(calibrated(band, layer), qualifier=product.date)
