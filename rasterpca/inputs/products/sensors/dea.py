"""Digital Earth Australia's analysis-ready Landsat and Sentinel-2."""

from __future__ import annotations

from rasterpca.inputs.products.codes import Clues, Code, QualityKind
from rasterpca.inputs.products.sensor import Sensor


def _holds_classes(clues: Clues) -> bool:
    """The first Fmask program numbers its classes otherwise: 0 is clear there, and 255 fill."""
    values = set(clues.values.tolist())
    is_renumbered = {0, 255} <= {*values, *clues.fills} and 5 not in values
    return values <= {*range(6), 255} and not is_renumbered


# 0 fill, 1 clear, 2 cloud, 3 shadow, 4 snow, 5 water, as python-fmask writes them too.
FMASK = QualityKind("Fmask", Code((0, 255)), Code((2, 3)), fits=_holds_classes)

SENSOR = Sensor(name="Digital Earth Australia", quality=(FMASK,))
