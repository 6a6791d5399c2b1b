"""The options of change and anomaly detection."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from rasterpca.errors import OptionError
from rasterpca.options.declaration import Option, Options

DetectorName = Literal["local", "rx"]


@dataclass(kw_only=True, eq=False)
class ChangeRule(Options, title="Change"):
    """What counts as change."""

    threshold: Annotated[
        float | None,
        Option(
            "A pixel counts as changed if its value in magnitude.tif is above this. Unchanged "
            "ground has about 1. By default, it is estimated from the scene.",
            "VALUE",
        ),
    ] = None
    min_area: Annotated[
        float | None,
        Option(
            "Ignore patches of change smaller than this, in square metres (in pixels if the "
            "raster is not georeferenced).",
            "AREA",
        ),
    ] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None and not 0 < self.threshold < math.inf:
            raise OptionError(f"--threshold {self.threshold:g} is not a positive number. Try 3.")
        if self.min_area is not None and not 0 <= self.min_area < math.inf:
            raise OptionError(f"--min-area {self.min_area:g} is not an area. Give 0 or more.")


@dataclass(kw_only=True, eq=False)
class AnomalyRule(Options, title="Anomalies"):
    """What counts as strange."""

    detector: Annotated[
        DetectorName,
        Option(
            "local, the default, compares each pixel with its surroundings. rx is the textbook "
            "detector: the squared Mahalanobis distance from the scene's mean."
        ),
    ] = "local"
