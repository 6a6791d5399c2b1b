"""The options that say which pixels are objects."""

import math
import re
from dataclasses import dataclass
from typing import Annotated

from rasterpca.errors import OptionError
from rasterpca.options.declaration import Option, Options
from rasterpca.options.parsing import NUMBER


@dataclass(kw_only=True, eq=False)
class Segmentation(Options, title="Objects"):
    """Which pixels are objects, and which objects to keep."""

    threshold: Annotated[
        float | str | None,
        Option(
            "A number: objects are the pixels above it. otsu: find that number by Otsu's method. "
            "labels: each value but 0 is one object. By default, it is chosen from the raster's "
            "values.",
            "VALUE|otsu|labels",
        ),
    ] = None
    below: Annotated[bool, Option("Objects are the pixels at or below the threshold.")] = False
    min_area: Annotated[
        float | None,
        Option(
            "Leave out objects smaller than this, in square metres (in pixels if the raster is "
            "not georeferenced).",
            "AREA",
        ),
    ] = None
    max_area: Annotated[float | None, Option("Leave out objects larger than this.", "AREA")] = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.threshold is not None:
            word = str(self.threshold).lower()
            if word not in ("otsu", "labels") and not re.fullmatch(NUMBER, word):
                raise OptionError(f"--threshold {self.threshold} is not a number, otsu or labels.")
            self.threshold = word if word.isalpha() else float(word)
        if self.below and self.threshold == "labels":
            raise OptionError("--below needs a threshold, and labels have none.")
        least, most = self.min_area or 0, math.inf if self.max_area is None else self.max_area
        if not (0 <= least <= most and most > 0):
            raise OptionError(f"No area lies between --min-area {least:g} and --max-area {most:g}.")
