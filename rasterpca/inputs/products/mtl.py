"""Landsat's metadata file, in its three forms: text, XML and JSON."""

from __future__ import annotations

from xml.etree import ElementTree

from rasterpca.io.documents import parse_json

Groups = dict[str, dict[str, str]]


def mtl_values(text: str) -> dict[str, str]:
    """Each key's value for this product. Raises ValueError or SyntaxError if it is damaged."""
    text = text.strip("\0 \t\r\n")
    groups = {"<": _from_xml, "{": _from_json}.get(text[:1], _from_text)(text)
    contents = groups.get("PRODUCT_CONTENTS", {})
    if contents.get("PROCESSING_LEVEL", "").startswith("L2"):
        # These describe the Level-1 product that it was made from, under the same keys.
        groups = {name: keys for name, keys in groups.items() if not name.startswith("LEVEL1_")}
    return {key: value for keys in (*groups.values(), contents) for key, value in keys.items()}


def _from_xml(text: str) -> Groups:
    root = ElementTree.fromstring(text)
    return {group.tag: {key.tag: (key.text or "").strip() for key in group} for group in root}


def _from_json(text: str) -> Groups:
    (root,) = (value for key, value in parse_json(text).items() if key.endswith("METADATA_FILE"))
    return {name: {key: str(value) for key, value in keys.items()} for name, keys in root.items()}


def _from_text(text: str) -> Groups:
    groups: Groups = {}
    inside: list[str] = []
    for line in text.splitlines():
        key, _, value = (part.strip().strip('"') for part in line.partition("="))
        if key == "GROUP":
            inside.append(value)
        elif key == "END_GROUP" and inside:
            inside.pop()
        elif value and inside:
            groups.setdefault(inside[-1], {})[key] = value
    if inside or not groups:
        raise ValueError("it ends early" if inside else "it has no GROUP")
    return groups
