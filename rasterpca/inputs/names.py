"""Band names that tell every band of a stack apart."""

from __future__ import annotations

from collections import Counter
from dataclasses import replace
from pathlib import PurePath

from rasterpca.io.locations import stem_of
from rasterpca.io.read.source import Band


def with_distinct_names(bands: list[Band]) -> list[Band]:
    """Prefix equal names with the date, the file's name or its folder's; else number them."""
    names = [band.name for band in bands]
    if len({name.lower() for name in names}) == len(names):
        return list(bands)
    for prefixes in (
        [band.qualifier for band in bands],
        [stem_of(band.raster.path) for band in bands],
        [PurePath(str(band.raster)).parent.name for band in bands],
    ):
        owners: dict[str, set[str]] = {}
        for name, prefix in zip(names, prefixes, strict=True):
            owners.setdefault(name, set()).add(prefix)
        names = [
            f"{prefix}_{name}" if len(owners[name]) > 1 and prefix else name
            for name, prefix in zip(names, prefixes, strict=True)
        ]
    return [
        replace(band, variable=replace(band.variable, name=name))
        for band, name in zip(bands, numbered(names), strict=True)
    ]


def numbered(names: list[str]) -> list[str]:
    """The names with _2, _3 and so on after repeats. Case is ignored, as some disks ignore it."""
    taken, seen, result = {name.lower() for name in names}, Counter[str](), []
    for name in names:
        key = name.lower()
        seen[key] += 1
        while seen[key] > 1 and f"{key}_{seen[key]}" in taken:
            seen[key] += 1
        result.append(name if seen[key] == 1 else f"{name}_{seen[key]}")
        taken.add(result[-1].lower())
    return result
