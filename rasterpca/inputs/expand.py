"""Expands the names and globs that the user gave into products and loose rasters."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeGuard

from rasterpca.core.wording import common_start
from rasterpca.errors import InputError, OptionError
from rasterpca.inputs.notes import Notes, file_names, quoted
from rasterpca.inputs.products.collection import is_stac_object, items_of
from rasterpca.inputs.products.container import Archive, Folder, Member, is_archive
from rasterpca.inputs.products.finding import products_at, products_in
from rasterpca.inputs.products.product import Product
from rasterpca.inputs.products.quality import ancillary_among, ends_in, kinds_named
from rasterpca.inputs.products.sensors import SENSORS
from rasterpca.io.locations import anchored, is_local, shown, stem_of
from rasterpca.options import Inputs, PathLike

SIDECAR = re.compile(r"\.(aux\.xml|aux|ovr|msk|hdr|tfw|j2w|jgw|pgw|wld|prj|qml|sta|enp)$", re.I)
VARIABLE = re.compile(r"(.+\.(nc4?|cdf|h5|hdf5|he5|zarr)):(.+)", re.IGNORECASE)
ENVI_SUFFIXES = ("", ".dat", ".img", ".bsq", ".bil", ".bip", ".raw", ".bin", ".envi")
NOT_BANDS = (".txt", ".xml", ".json", ".jpeg", ".jpg", ".md5")


def is_name(value: object) -> TypeGuard[PathLike]:
    return isinstance(value, str | os.PathLike)


def names_in(inputs: Any) -> list[str]:
    """The names of files, and a `Given` for each STAC item that is an object."""
    if is_name(inputs):
        return [os.fspath(inputs)]
    if is_stac_object(inputs):
        return [*items_of(inputs)]
    items = list(inputs) if isinstance(inputs, Iterable) else [inputs]
    if others := [item for item in items if not (is_name(item) or is_stac_object(item))]:
        raise InputError(
            f"Expected the names of files, not a {type(others[0]).__name__}. Arrays go to "
            "rasterpca.PCA or to a command, such as rasterpca.run."
        )
    return [name for item in items for name in names_in(item)]


def named_paths(inputs: Inputs) -> list[str]:
    """The paths that the user's names and globs match."""
    if not (typed := names_in(inputs)):
        raise OptionError("No input was given. Name one raster or more.")
    return [path for name in typed for path in _matches(name)]


def expand(paths: list[str], notes: Notes) -> list[Product | str]:
    """The products that some of the paths stand for, and the other paths, in the order given."""
    items: list[Product | str] = [*_without_sidecars(paths)]
    gatherers = [sensor.gather for sensor in SENSORS]
    gatherers.append(partial(_with_qa_layer, notes=notes))
    for gather in gatherers:
        for product, given in gather([item for item in items if isinstance(item, str)]):
            if given[0] in items:
                items[items.index(given[0])] = product
                items = [item for item in items if item not in given]
    items = [one for item in items for one in (_items(item) if isinstance(item, str) else [item])]
    _suggest_products([item for item in items if isinstance(item, str)], notes)
    return items


def _matches(name: str) -> list[str]:
    """The paths that one name stands for. A name that exists is never taken as a pattern."""
    path, match = anchored(name), VARIABLE.fullmatch(name)
    if match and (os.path.exists(anchored(match[1])) or _is_pattern(match[1])):
        return [_subdataset(file, match[2].lower(), match[3]) for file in _matches(match[1])]
    if not _is_pattern(name):
        return [path]
    pattern = os.path.expanduser(name)
    found = glob.glob(pattern) or glob.glob(pattern.replace("[", "[[]"))
    if not found:
        raise InputError(f"No file matches {shown(name)}. Check the path.")
    return [anchored(path) for path in sorted(found)]


def _is_pattern(name: str) -> bool:
    path = anchored(name)
    return is_local(path) and not os.path.exists(path) and bool(re.search(r"[*?[]", name))


def _subdataset(file: str, suffix: str, variable: str) -> str:
    """GDAL's name for file:variable."""
    if suffix == "zarr":
        return f'ZARR:"{file}":/{variable.lstrip("/")}'
    if suffix.startswith("h"):
        return f'HDF5:"{file}"://{variable.lstrip("/")}'
    return f'NETCDF:"{file}":{variable}'


def _without_sidecars(paths: list[str]) -> list[str]:
    """Drop the headers and overviews that a glob such as * finds beside their rasters."""
    rasters = [path for path in paths if not SIDECAR.search(path)]
    owners = {*rasters, *(os.path.splitext(path)[0] for path in rasters)}
    return [one for one in paths if not (SIDECAR.search(one) and SIDECAR.sub("", one) in owners)]


def _with_qa_layer(paths: list[str], notes: Notes) -> Iterator[tuple[Product, list[str]]]:
    """The products whose QA layer is among some loose files, each with its files among them."""
    marks = [path for path in paths if is_local(path) and _marks_clouds(path)]
    for folder in dict.fromkeys(map(os.path.dirname, marks)):
        beside = [path for path in paths if os.path.dirname(path) == folder]
        products = products_in(Folder(folder))
        for product in products:
            given = _files_of(product, beside, is_alone=len(products) == 1)
            if set(given) & set(marks) and (chosen := product.limited_to(given)).layers:
                notes.append(
                    f"{file_names(given)} include a QA layer, so they are read as a product."
                )
                yield chosen, given


def _marks_clouds(path: str) -> bool:
    return any(kind.cloud for kind in kinds_named(stem_of(path)))


def _files_of(product: Product, paths: list[str], is_alone: bool) -> list[str]:
    """The product's own files, and the other layers and documents that came with it."""
    prefix = common_start(product.paths)  # its folder and its ID
    ancillary = ancillary_among([stem_of(path) for path in paths])
    extras = {one for one in paths if stem_of(one) in ancillary or one.lower().endswith(NOT_BANDS)}
    own = {path.lower() for path in product.paths}  # as Windows and macOS compare names
    return [
        path
        for path in paths
        if path.lower() in own or (path in extras and (is_alone or path.startswith(prefix)))
    ]


def _items(path: str) -> Sequence[Product | str]:
    """The products at a path, or else the raster that it names."""
    if products := products_at(path):
        return products
    if is_archive(path) or (os.path.isdir(path) and not path.lower().endswith(".zarr")):
        inside = Archive(shown(path)).path(Member("NAME.tif"))
        example = inside if is_archive(path) else os.path.join(shown(path), "*")
        known = ", ".join(sensor.name for sensor in SENSORS if sensor.read)
        raise InputError(
            f"{shown(path)} holds no {known} or STAC product. Name its rasters, as in {example}"
        )
    return [_envi_data(path) if path.lower().endswith(".hdr") and os.path.isfile(path) else path]


def _envi_data(header: str) -> str:
    base = Path(header).with_suffix("")
    names = {f"{base.name}{suffix}".lower() for suffix in ENVI_SUFFIXES}
    found = [
        str(one) for one in base.parent.iterdir() if one.name.lower() in names and one.is_file()
    ]
    if len(found) != 1:
        raise InputError(
            f"{shown(header)} has {len(found)} data files beside it. Name the data file."
        )
    return found[0]


def _suggest_products(paths: list[str], notes: Notes) -> None:
    """Add a note if loose bands lie beside the metadata of their product."""
    bands = [path for path in paths if is_local(path) and ends_in(stem_of(path), r"B\d+")]
    for folder in dict.fromkeys(map(os.path.dirname, bands)):
        members = Folder(folder).members()
        for sensor in SENSORS:
            found = {one.stem for one in members if re.fullmatch(sensor.metadata, one.name, re.I)}
            if not (found and sensor.metadata_example):
                continue
            target = folder if len(found) == 1 else os.path.join(folder, sensor.metadata_example)
            notes.append(
                "These bands are read as stored. For reflectance, with fill and clouds masked: "
                f"rasterpca run {quoted(shown(target))}"
            )
