"""The layers that come with a product and are not measurements, known by their file names."""

from __future__ import annotations

import re

from rasterpca.inputs.products.codes import QualityKind
from rasterpca.inputs.products.sensors import SENSORS
from rasterpca.io.locations import stem_of

QUALITY_KINDS = [kind for sensor in SENSORS for kind in sensor.quality]
COMMON_LAYERS = r"QA_\w+|QA|mask|udm2?|[SV][AZ]A|QL_\w+|thumb_\w+"


def quality_kind(path: str) -> QualityKind | None:
    return next((kind for kind in QUALITY_KINDS if is_layer(path, kind.name)), None)


def is_layer(path: str, names: str) -> bool:
    """Whether a file's name ends in this pattern, apart from a resolution or _clip."""
    pattern = rf"(^|[_.-])({names})([_-]\d0m|_clip)?$"
    return bool(re.search(pattern, stem_of(path), re.IGNORECASE))


def ancillary_among(paths: list[str]) -> list[str]:
    """The QA, mask and angle layers, unless there is nothing else."""
    patterns = [COMMON_LAYERS, *(kind.name for kind in QUALITY_KINDS)]
    for sensor in SENSORS:
        layers, bands = sensor.ancillary_beside
        patterns.append(sensor.ancillary)
        if any(is_layer(path, bands) for path in paths):
            patterns.append(layers)
    found = [path for path in paths if is_layer(path, "|".join(patterns))]
    return found if len(found) < len(paths) else []
