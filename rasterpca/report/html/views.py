"""The small images that a report shows of a scene, and which bands and components to show."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rasterpca.core.model import Model
from rasterpca.core.strips import Array
from rasterpca.core.variables import Variable
from rasterpca.io.geo.grid import Grid
from rasterpca.report.gis.placing import write_place
from rasterpca.report.html.layout import PANEL_SIDE, Panel
from rasterpca.report.html.pictures import Ramp, picture, stretch_of
from rasterpca.report.html.scale_bar import ScaleBar

MOST_PANELS, COVER_SIDE = 12, 760
NATURAL_COLOUR = {"red": 660, "green": 560, "blue": 480}  # nanometres


@dataclass(frozen=True)
class Views:
    """Small images of some `bands` and the `shown_components`, and which pixels were `fitted`.

    They cover `grid`, which is None if several scenes lie side by side.
    """

    bands: dict[int, Array]
    components: Array
    fitted: Array
    grid: Grid | None = None

    @cached_property
    def scale_bar(self) -> ScaleBar | None:
        return ScaleBar.of(self.grid) if self.grid else None

    def component(self, layer: Array, title: str, caption: str, is_signed: bool = True) -> Panel:
        """A component's picture, with its colour bar and scale bar."""
        ramp = (Ramp.diverging if is_signed else Ramp.sequential)(stretch_of(layer, self.fitted))
        return Panel.of(ramp.picture(layer), PANEL_SIDE, title, caption, self.scale_bar, ramp)

    def cover(self, path: Path) -> Panel:
        """Save the first three components as red, green and blue, at their place on the map."""
        count = len(self.components)
        layers = [self.components[number] for number in colour_components(count)]
        image = picture(layers, [stretch_of(layer, self.fitted) for layer in layers])
        image.save(path, compress_level=1)
        if self.grid:
            write_place(path, image.size, self.grid)
        title = "PC1, PC2 and PC3 as red, green and blue" if count > 2 else "PC1 red, PC2 cyan"
        caption = "" if np.isfinite(layers[0]).all() else "Hatching is nodata."
        return Panel.of(image, COVER_SIDE, title, caption, self.scale_bar)


def colour_components(count: int) -> list[int]:
    """The components to show as red, green and blue. Of two, the second is cyan."""
    return [min(number, count - 1) for number in range(3)]


def shown_components(model: Model) -> list[int]:
    """Numbered from 1: the first, two on either side of the cut, and any mean field."""
    mean_field = [len(model.names)] if model.method.has_mean_field else []
    kept, last, room = model.n_components, len(model.names), MOST_PANELS - len(mean_field)
    at_cut = [n for n in range(kept - 1, kept + 3) if 1 <= n <= last] if kept < last else []
    first = [n for n in range(1, max(kept, 3) + 1) if n <= last and n not in at_cut]
    return sorted({*first[: room - len(at_cut)], *at_cut, *mean_field})


def shown_bands(count: int) -> list[int]:
    return np.linspace(0, count - 1, min(count, MOST_PANELS)).round().astype(int).tolist()


def telling_pair(model: Model) -> list[int]:
    """The two bands in whose plane the first two components are most distinct."""
    first, second = model.patterns[:2]
    if model.method.is_unit_free:
        first, second = model.band_correlations[:2]
    one = int(np.abs(second).argmax())
    area = np.abs(first[one] * second - second[one] * first)
    area[one] = -1
    return sorted([one, int(area.argmax())])


def colour_bands(variables: Sequence[Variable]) -> list[int]:
    """The bands to show as red, green and blue: natural colour, if they allow it."""
    known = [one.wavelength or NATURAL_COLOUR.get(one.role or "", np.inf) for one in variables]
    distances = np.abs(np.subtract.outer(list(NATURAL_COLOUR.values()), known))
    if distances.min(axis=1).max() > 40:
        return [len(variables) * sixths // 6 for sixths in (5, 3, 1)]
    return distances.argmin(axis=1).tolist()
