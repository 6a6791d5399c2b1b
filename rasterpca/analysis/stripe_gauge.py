"""Finds a scene's stripes and dead lines in a bounded sample of its rows and columns."""

from __future__ import annotations

from rasterpca.core.blas import one_blas_thread
from rasterpca.core.denoise.stripe_search import LEAST_TRANSECTS, find_stripes
from rasterpca.core.denoise.stripes import Stripes
from rasterpca.core.denoise.transects import Piece, Transects
from rasterpca.cube.pixels import FileScene, Pixels, Scene
from rasterpca.engine.executor import Total
from rasterpca.options import MIB

# For each direction: to look for stripes, and to measure those that were found.
SEARCH_BYTES, MEASURE_BYTES = 16 * MIB, 48 * MIB
MOST_BANDS = 700  # the search holds a dozen matrices of bands by bands
LEAST_ANGLE = 2  # degrees between two sets of stripes that are not the same set


class StripeGauge:
    """Collects rows and columns during the next pass over a scene, and finds their stripes.

    If a large scene has stripes, a further pass measures them in more lines.
    """

    def __init__(self, pixels: Pixels) -> None:
        self._pixels, self._cube = pixels, pixels.first.pixels
        # Each image of a cube with a further dimension would have stripes of its own.
        directions = (False, True) if self._cube.ndim == 3 and len(self._cube) <= MOST_BANDS else ()
        plans = [self._plan(is_transposed, SEARCH_BYTES) for is_transposed in directions]
        self._searches = [
            (plan, pixels.scenes[0].ride(Total(plan.reduction())))
            for plan in plans
            if len(plan.places) >= LEAST_TRANSECTS
        ]

    def measure(self) -> tuple[Stripes, ...]:
        """The stripes in each direction that has any, once the first pass has run."""
        found: list[Stripes] = []
        for plan, total in self._searches:
            if not (stripes := self._find(plan, total.result())):
                continue
            if any(abs(stripes.lines.angle - one.lines.angle) < LEAST_ANGLE for one in found):
                continue
            more = self._plan(plan.is_transposed, MEASURE_BYTES)
            if len(more.places) > len(plan.places):
                stripes = self._find(
                    more, self._pixels.reduce(more.reduction(), "Measuring stripes")
                )
            if stripes:
                found.append(stripes)
        return tuple(found)

    def _plan(self, is_transposed: bool, size: int) -> Transects:
        return Transects.plan(self._cube.shape, is_transposed, size // max(self._cube.itemsize, 4))

    def _find(self, plan: Transects, pieces: list[Piece]) -> Stripes | None:
        height, values = self._cube.shape[1 + plan.is_transposed], plan.joined(pieces)
        with one_blas_thread:
            return find_stripes(plan, values, height, _has_found_fill(self._pixels.scenes[0]))


def _has_found_fill(scene: Scene) -> bool:
    """Whether the nodata is all undeclared fill, which a dead line may have been taken for."""
    bands = scene.stack.bands if isinstance(scene, FileScene) else ()
    is_found = bool(scene.fill) or any(band.fills or band.masks for band in bands)
    return is_found and not any(band.declares_fill for band in bands)
