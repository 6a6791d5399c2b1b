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
            "Objects are the pixels above this value, or above the one that otsu finds, or each of "
            "the labels of a label image. By default, the pixels tell which.",
            "VALUE|otsu|labels",
        ),
    ] = None
    below: Annotated[bool, Option("Objects are the pixels at or below the threshold.")] = False
    min_area: Annotated[
        float | None,
        Option("Leave out smaller objects: in square metres, or pixels if on no map.", "AREA"),
    ] = None
    max_area: Annotated[float | None, Option("Leave out larger objects.", "AREA")] = None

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
