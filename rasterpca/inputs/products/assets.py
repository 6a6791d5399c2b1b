"""Where the assets of a STAC item are."""

from __future__ import annotations

import os
import posixpath
import re
from collections import Counter
from urllib.parse import parse_qs, unquote, urljoin, urlsplit
from urllib.request import url2pathname

from rasterpca.inputs.products.container import Container, Member
from rasterpca.inputs.products.sensor import Json
from rasterpca.io.locations import is_local, is_url, shown


def plain_url(path: str) -> str:
    """An address without the /vsicurl/ that only GDAL understands."""
    if path.startswith("/vsicurl?"):
        return parse_qs(path.partition("?")[2]).get("url", [path])[0]
    return re.sub(r"^/vsicurl(_streaming)?/", "", path)


def located(assets: dict[str, Json], item_path: str, copies: dict[str, str]) -> dict[str, Json]:
    """The assets that exist, each with an `href` that can be opened.

    `copies` are the paths of downloaded assets, by their keys.
    """
    found = {}
    for key, asset in assets.items():
        path = _resolved(asset["href"], item_path)
        is_missing = is_local(path) and not os.path.exists(path)
        if key in copies and (is_missing or is_url(path)):
            found[key] = asset | {"href": copies[key]}
        elif not is_missing:
            found[key] = asset | {"href": path}
    return found


def local_copies(
    item: Json, container: Container, metadata: Member, is_alone: bool = True
) -> dict[str, str]:
    """The assets that were downloaded beside the item, or into a folder named by its ID.

    A name such as B04.tif says nothing of its scene, so it counts only if no other asset of this
    item or of one beside it has that name too, and only if the item `is_alone` in its file.
    """
    names = {key: _file_name(asset["href"]) for key, asset in item["assets"].items()}
    repeats = Counter(map(_file_name, {asset["href"] for asset in item["assets"].values()}))
    beside, scene = container.members(metadata.parent), str(item.get("id"))
    files = {one.name: one for one in beside if one.name in repeats and one != metadata}
    if not is_alone:
        own = re.compile(rf"(?<![^\W_]){re.escape(scene)}(?![^\W_])")
        files = {name: one for name, one in files.items() if own.search(name)}
    if doubtful := [name for name in files if scene not in name]:
        for other in (one for one in beside if one.suffix.lower().endswith("json")):
            text = container.text(other) if other != metadata else ""
            if '"assets"' in text:
                files = {n: one for n, one in files.items() if n not in doubtful or n not in text}
    if re.fullmatch(r"\w[\w.-]*", scene):
        files |= {one.name: one for one in container.members(metadata.parent / scene)}
    return {
        key: container.path(files[name])
        for key, name in names.items()
        if name in files and repeats[name] == 1
    }


def _file_name(href: str) -> str:
    return unquote(re.split(r"[/\\]", shown(href))[-1])


def _resolved(href: str, item_path: str) -> str:
    if is_url(href) or is_url(item_path):
        return href if is_url(href) else urljoin(item_path, href)
    if href.startswith("file:"):
        _, host, path, *_ = urlsplit(href)
        return url2pathname(path if host in ("", "localhost") else f"//{host}{path}")
    href = href.replace("\\", "/")
    if not is_local(item_path):  # inside an archive
        return f"{posixpath.dirname(item_path)}/{posixpath.normpath(href)}"
    path = os.path.normpath(os.path.join(os.path.dirname(item_path), href))
    return path if os.path.exists(path) else unquote(path)
