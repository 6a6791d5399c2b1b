"""The blocks that a figure is laid out with. templates/blocks.html has a macro for each."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rasterpca.core.strips import Array
from rasterpca.report.html.pictures import Ramp, Range, embedded, picture
from rasterpca.report.html.scale_bar import ScaleBar

if TYPE_CHECKING:
    from PIL.Image import Image

PANEL_SIDE = 400


@dataclass(frozen=True)
class Row:
    """Panels, charts or heat maps, in so many columns."""

    items: Sequence[object]
    columns: int = 2
    heading: str = ""

    @classmethod
    def of_panels(cls, panels: Sequence[Panel]) -> Row:
        return cls(panels, 3 if len(panels) in (2, 3, 5, 6, 9) else 4)


@dataclass(frozen=True)
class Panel:
    """A picture with a caption. `image` is a data URL. A `ramp` is drawn as its colour bar."""

    image: str
    aspect: float
    title: str
    caption: str
    scale_bar: ScaleBar | None = None
    ramp: Ramp | None = None

    @classmethod
    def of(
        cls,
        image: Image,
        side: int,
        title: str,
        caption: str = "",
        scale_bar: ScaleBar | None = None,
        ramp: Ramp | None = None,
    ) -> Panel:
        aspect = round(image.width / image.height, 4)
        return cls(embedded(image, side), aspect, title, caption, scale_bar, ramp)

    @classmethod
    def grey(cls, layer: Array, limits: Range, title: str, caption: str) -> Panel:
        return cls.of(picture([layer], [limits], lift=True), PANEL_SIDE, title, caption)


@dataclass(frozen=True)
class HeatMap:
    """Rows of cells, each with its text, its colour and whether that is dark.

    The column names stand upright if together they are longer than `letters`.
    """

    cells: list[list[tuple[str, str, bool]]]
    row_names: Sequence[str]
    column_names: Sequence[str]
    letters: int
    title: str = ""


@dataclass(frozen=True)
class Key:
    """The share and the meaning of each component that gives the cover a colour."""

    rows: list[tuple[str, str]]
