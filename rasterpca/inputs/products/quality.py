"""The layers that come with a product and are not measurements, known by their names.

A name here is a file's stem, a band's description or a variable's name.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np

from rasterpca.core.strips import Array
from rasterpca.core.variables import BAND_WORD
from rasterpca.inputs.products.codes import Clues, QualityKind
from rasterpca.inputs.products.sensors import SENSORS
from rasterpca.io.read.matching import flagged
from rasterpca.io.read.patches import valid_values
from rasterpca.io.read.source import Flags

QUALITY_KINDS = [kind for sensor in SENSORS for kind in sensor.quality]
DECODED_LAYERS = "|".join(kind.pattern or kind.name for kind in QUALITY_KINDS)
COMMON_LAYERS = (
    r"QA|[SV][AZ]A|(solar|sun|view|sensor|satellite|relative)[_-]?(zenith|azimuth)(_angle)?|"
    r"QL_(QUALITY_\w+|PIXELMASK\w*|VNIR|SWIR)|thumb_\w+"
)
# These also say what was done to a measurement, as in rain_QC or scene_mask.
VAGUE_LAYERS = "mask|QC"
START, STOP = r"(?<![^\W_])", r"(?![^\W_])"  # of a word, which an underscore also ends


def ends_in(name: str, pattern: str) -> bool:
    """Whether a name ends in this pattern, apart from a resolution or _clip."""
    return bool(re.search(rf"{START}({pattern})([_-]\d+k?m|_clip)?$", name, re.IGNORECASE))


def kinds_named(name: str) -> list[QualityKind]:
    """The kinds of QA layer that a name may stand for."""
    return [kind for kind in QUALITY_KINDS if _word(kind.pattern or kind.name, name)]


def quality_kind(name: str, sample: Array, fills: tuple[float, ...] = ()) -> QualityKind | None:
    """The kind of QA layer that has this name and can hold these values, if any."""
    values = np.unique(valid_values(sample, fills))
    is_binary = bool(np.isin(values, (0, 1, 255)).all())
    if is_binary and re.search(rf"({DECODED_LAYERS}).*(mask|clear|binary|valid)", name, re.I):
        return None  # a plain mask that was made from the layer
    return next((kind for kind in kinds_named(name) if kind.fits(Clues(name, fills, values))), None)


def unusable(kind: QualityKind, values: Array) -> Array:
    """Where the values of a one-band QA layer mark fill, cloud or shadow, or are NaN."""
    flags = (Flags((), (*code.values, np.nan), code.bits, code.fields) for code in kind.unusable)
    return np.logical_or.reduce([flagged(values[None], one) for one in flags])


def suspects_among(names: Sequence[str]) -> dict[str, bool]:
    """The names that hold a word for a QA, mask or angle layer, each with whether it surely is one.

    It is if the word ends the name, or stands where another name has its band. If not, as in
    B04_fmask_applied, only the layer's values can tell.
    """
    patterns = [DECODED_LAYERS, *(sensor.ancillary for sensor in SENSORS)]
    for layers, bands in (sensor.ancillary_beside for sensor in SENSORS):
        if any(_word(bands, name) for name in names):
            patterns.append(layers)
    pattern = "|".join([*patterns, COMMON_LAYERS])
    words = {name: _word(pattern, name) or _word(VAGUE_LAYERS, name) for name in names}
    others = [name for name, word in words.items() if not word]

    def is_settled(name: str, word: re.Match[str]) -> bool:
        head, tail = name[: word.start()], name[word.end() :]
        has_band = _word(BAND_WORD, f"{head} {tail}")
        if ends_in(name, pattern):
            return not (has_band and ends_in(name, DECODED_LAYERS))
        is_in_place = any(one.startswith(head) and one.endswith(tail) for one in others)
        return is_in_place and not has_band and not re.fullmatch(VAGUE_LAYERS, word[0], re.I)

    def is_in_every_name(word: re.Match[str]) -> bool:
        """A word that every name has, such as a site's code, marks none of them."""
        return all(_word(re.escape(word[0]), name) for name in names)

    found = {name: word for name, word in words.items() if word}
    return {
        name: is_settled(name, word)
        for name, word in found.items()
        if ends_in(name, pattern) or not is_in_every_name(word)
    }


def ancillary_among(names: Sequence[str]) -> list[str]:
    """The QA, mask and angle layers by their names alone, unless there is nothing else."""

    def is_likely(name: str) -> bool:
        is_layer = kinds_named(name) or ends_in(name, "mask") or re.match("(?i)QC(_|$)", name)
        return bool(is_layer) and not _word(BAND_WORD, name)

    suspects = suspects_among(names)
    found = [name for name, is_settled in suspects.items() if is_settled or is_likely(name)]
    return found if len(found) < len(set(names)) else []


def _word(pattern: str, name: str) -> re.Match[str] | None:
    return re.search(rf"{START}(?:{pattern}){STOP}", name, re.IGNORECASE)
