"""The layers that come with a product and are not measurements, known by their file names."""

from __future__ import annotations

import re
from dataclasses import dataclass

from rasterpca.io.locations import stem_of


@dataclass(frozen=True)
class Code:
    values: tuple[float, ...] = ()
    bits: int = 0

    def __or__(self, other: Code) -> Code:
        return Code(self.values + other.values, self.bits | other.bits)


@dataclass(frozen=True)
class QualityKind:
    """How a QA layer marks fill, and how it marks cloud and shadow."""

    name: str
    fill: Code
    cloud: Code


QA_PIXEL = QualityKind("QA_PIXEL", Code(bits=0b1), Code(bits=0b11110))
SCL = QualityKind("SCL", Code((0,)), Code((3, 8, 9, 10)))
FMASK = QualityKind("Fmask", Code((255,)), Code(bits=0b1110))
QUALITY_KINDS = (QA_PIXEL, SCL, FMASK)

_NOT_MEASUREMENTS = (
    r"QA_\w+|BQA|QA|SCL|Fmask|mask|udm2?|[SV][AZ]A|GM_B\w+|MSK_\w+|QL_\w+|"
    r"ST_(ATRAN|CDIST|DRAD|EMIS|EMSD|TRAD|URAD)|SR_ATMOS_OPACITY|thumb_\w+"
)
# Other fields use these abbreviations too, so they count only beside Sentinel-2's bands.
_SENTINEL_EXTRAS = "AOT|WVP|TCI|PVI|CLD|SNW"


def quality_kind(path: str) -> QualityKind | None:
    return next((kind for kind in QUALITY_KINDS if is_layer(path, kind.name)), None)


def is_layer(path: str, names: str) -> bool:
    """Whether a file's name ends in one of these, but for a resolution or Planet's _clip."""
    pattern = rf"(^|[_.-])({names})([_-]\d0m|_clip)?$"
    return bool(re.search(pattern, stem_of(path), re.IGNORECASE))


def ancillary_among(paths: list[str]) -> list[str]:
    """The QA, mask and angle layers, unless there is nothing else."""
    is_sentinel = any(is_layer(path, r"B0\d|B8A") for path in paths)
    names = f"{_NOT_MEASUREMENTS}|{_SENTINEL_EXTRAS}" if is_sentinel else _NOT_MEASUREMENTS
    found = [path for path in paths if is_layer(path, names)]
    return found if len(found) < len(paths) else []
