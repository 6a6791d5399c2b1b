"""The URLs that a VRT on this machine reads from."""

from __future__ import annotations

import os
from functools import lru_cache
from xml.etree import ElementTree

from rasterpca.io.locations import is_url

DEEPEST_VRT = 8


def remote_sources(path: str, depth: int = 0) -> list[str]:
    """The URLs among the sources of a VRT and of the VRTs in it. Other files have none."""
    if not path.lower().endswith(".vrt") or depth > DEEPEST_VRT or not os.path.isfile(path):
        return []
    urls, vrts = _sources(path, os.stat(path).st_mtime_ns)
    return [*urls, *(url for vrt in vrts for url in remote_sources(vrt, depth + 1))]


@lru_cache(maxsize=256)
def _sources(path: str, _modified: int) -> tuple[list[str], list[str]]:
    """A VRT's own URLs and VRTs. It is parsed once, though each chunk asks."""
    try:
        elements = ElementTree.parse(path).iter()
    except (ElementTree.ParseError, OSError, ValueError):
        return [], []  # GDAL will say what is wrong
    names: dict[str, None] = {}
    for element in elements:
        if element.tag.lower() in ("sourcefilename", "sourcedataset") and element.text:
            name = element.text.strip()
            flags = {key.lower(): value for key, value in element.items()}
            is_relative = flags.get("relativetovrt") == "1" and not is_url(name)
            names[os.path.join(os.path.dirname(path), name) if is_relative else name] = None
    vrts = [name for name in names if name.lower().endswith(".vrt") and name != path]
    return list(filter(is_url, names)), vrts
