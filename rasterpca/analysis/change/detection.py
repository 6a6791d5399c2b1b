"""Finds what changed between two cubes. docs/change.md describes the method."""

from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, replace
from functools import partial
from operator import attrgetter
from typing import Annotated, Any, cast

import dask.array as da
import numpy as np
import xarray as xr

from rasterpca.analysis.change.flat_patches import restore_flat_patches
from rasterpca.analysis.change.patches import open_specks, sieved
from rasterpca.analysis.fitting import too_few_pixels
from rasterpca.analysis.images import image_scene, layers_on
from rasterpca.analysis.sampling import draw, enlarged, sampling_for
from rasterpca.core.change.detector import ChangeDetector, magnitude
from rasterpca.core.change.registration import reach_of
from rasterpca.core.distances import are_ordinary
from rasterpca.core.model import check_finite
from rasterpca.core.reduction import Chunk
from rasterpca.core.strips import Array
from rasterpca.core.variables import comparable_bands
from rasterpca.cube.bands import FIT, Bands
from rasterpca.cube.foreign import Data
from rasterpca.cube.pixels import Pixels, Scene
from rasterpca.engine.chunks import as_chunks, each_chunk
from rasterpca.engine.cluster import connected
from rasterpca.errors import InputError
from rasterpca.inputs.fill import fill_notes
from rasterpca.io.geo.areas import PixelAreas
from rasterpca.io.geo.coordinates import grid_of
from rasterpca.io.geo.grid import ROUNDING
from rasterpca.io.geo.ground import Ground
from rasterpca.io.geo.projection import affine_between
from rasterpca.options import DIM, NODATA, Nodata, Resources
from rasterpca.options.declaration import Option, takes
from rasterpca.options.detection import ChangeRule

SAMPLE_VALUES = 5_000_000
MOST_PIXELS, LEAST_PIXELS = 400_000, 16
LARGE_SQUARE_BANDS = 60  # with more, the sample would hold too few large squares


@dataclass(frozen=True, eq=False)
class Change:
    """A fit to two dates, and its lazy results.

    `after` holds the second date's `Chunk` objects, from which the report takes its picture.
    `reach` is the largest shift between the dates that was looked for, in pixels.
    """

    detector: ChangeDetector
    magnitude: xr.DataArray
    changed: xr.DataArray
    variates: xr.DataArray
    after: da.Array
    ground: Ground
    reach: int

    @property
    def facts(self) -> dict[str, Any]:
        return {
            "threshold": self.detector.threshold,
            "canonical_correlations": self.detector.pairs.correlations,
            "shift": self.detector.measured_shift and list(self.detector.measured_shift),
        }


@dataclass(eq=False)
class DetectOptions(Resources, ChangeRule):
    before: Annotated[Data, Option("The first date: a cube, lazy or not.", flags="")]
    after: Annotated[Data, Option("The second, on the same grid. Its bands may differ.", flags="")]
    _: KW_ONLY
    nodata: Annotated[Nodata, NODATA] = None
    dim: Annotated[Hashable | None, DIM] = None


@takes(DetectOptions)
def detect_change(options: DetectOptions) -> xr.Dataset:
    """Find what changed between two dates, with no settings.

    Returns
    -------
    A lazy Dataset of `magnitude`, `change` (1 or 0) and the MAD `variates`, each NaN where a date
    has no data. Its attributes are the `threshold`, the `canonical_correlations`, the `shift` and
    the `notes`, one to a line, which say what was taken for fill.

    Examples
    --------
    >>> before = rasterpca.open_bands("data/b*.tif").load()
    >>> after = 1.2 * before
    >>> after[3, 100:120, 100:120] = 250
    >>> int(detect_change(before, after).change.sum())
    400
    """
    dates = [
        image_scene(one, options.dim, options.nodata) for one in (options.before, options.after)
    ]
    _check_one_grid(*(date.bands for date in dates))
    with connected(Resources.of(options)) as resources:
        found = find_change(dates[0], dates[1], options, resources)
    layers = {"magnitude": found.magnitude, "change": found.changed}
    arrays = {name: layer.isel(band=0, drop=True) for name, layer in layers.items()}
    facts = {key: value for key, value in found.facts.items() if value is not None}
    facts["notes"] = "\n".join([*_notes("before", dates[0]), *_notes("after", dates[1])])
    return xr.Dataset(arrays | {"variates": found.variates}, attrs=facts)


def _notes(label: str, date: Scene) -> list[str]:
    """What was decided about a date when its cube was opened, and the fill found since."""
    bands = date.bands
    opening = bands.labelled.attrs.get("notes", ()) if bands.is_from_files else ()
    found = fill_notes(date.fill, cast(Any, bands.variables))  # it uses only their names
    return [f"{label}: {note}" for note in (*opening, *found)]


def find_change(before: Scene, after: Scene, rule: ChangeRule, resources: Resources) -> Change:
    """Fit a detector, in one pass over each date. --min-area takes one more, over both."""
    count = len(before.bands.pixels) + len(after.bands.pixels)
    side = 32 if count <= LARGE_SQUARE_BANDS else 16
    squares = _squares_of_both(
        before, after, min(SAMPLE_VALUES // count, MOST_PIXELS), side, resources
    )
    restore_flat_patches([before, after], resources)
    first = before.bands
    chosen = comparable_bands(first.variables, after.bands.variables)
    detector = ChangeDetector.fit(squares, len(first.pixels), chosen)
    detector = replace(detector, threshold=rule.threshold or detector.threshold)

    earlier, later = (
        as_chunks(date, None, detector.margin)
        for date in (first.pixels, _chunked_like(after, first))
    )
    names = [f"MAD{number}" for number in range(1, len(detector.pairs.correlations) + 1)]
    parts = da.map_blocks(
        partial(_variates, detector),
        earlier,
        later,
        chunks=((len(names),), *first.pixels.chunks[1:]),
        meta=np.empty((0, 0, 0), object),
    )
    size = each_chunk(_magnitude, parts, "float32", bands=1)
    changed = each_chunk(partial(_above, detector.threshold), size, "float32")
    ground = Ground(grid_of(first.labelled))
    if rule.min_area:
        areas = PixelAreas.of(ground)
        scene = Scene(Bands.of(layers_on(first, changed, ["change"])))
        pixels = Pixels([scene], first.usable(resources))
        specks = pixels.reduce(open_specks(areas, rule.min_area), "Sieving", copies=2 * count)
        sieve = partial(sieved, areas, rule.min_area, specks)
        changed = each_chunk(sieve, as_chunks(changed), "float32")
    return Change(
        detector,
        layers_on(first, size, ["magnitude"]),
        layers_on(first, changed, ["change"]),
        layers_on(first, each_chunk(attrgetter("own_values"), parts, "float32"), names, "variate"),
        later,
        ground,
        reach_of(side),
    )


def _squares_of_both(
    before: Scene, after: Scene, wanted: int, side: int, resources: Resources
) -> Array:
    """A sample of about `wanted` pixels that both dates have, shaped (band, square, y, x).

    Each date is read in a pass of its own, which also finds its undeclared fill.
    """
    sampling = sampling_for(Pixels([before], resources), wanted, side)
    samples = [draw(Pixels([date], resources), sampling) for date in (before, after)]
    for date, own in zip((before, after), samples, strict=True):
        if not len(own) and sampling.share == 1:
            raise too_few_pixels(Pixels([date], resources))
    sample = samples.pop(0).beside(samples.pop())  # popped, to free their memory
    first = before.bands
    values = da.concatenate([first.pixels, _chunked_like(after, first)]).rechunk({0: -1})
    both = xr.DataArray(values, dims=("band", "y", "x"))
    if masks := [mask for date in (first, after.bands) if (mask := date.mask(FIT)) is not None]:
        both.coords[FIT] = ("y", "x"), masks[0] & masks[-1]
    pixels = Pixels([Scene(Bands.of(both))], first.usable(resources))
    sample = enlarged(sample, pixels, sampling, wanted)
    if len(sample) < LEAST_PIXELS:
        raise InputError(
            f"Only {len(sample)} pixels have every band in both {first.sources[0]} and "
            f"{after.bands.sources[0]}, too few to compare. Check --nodata, the masks and --clouds."
        )
    check_finite((*first.variables, *after.bands.variables), sample.largest_squares)
    return sample[are_ordinary(sample.values)].squares(first.pixels.shape[-1], side)


def _chunked_like(scene: Scene, other: Bands) -> da.Array:
    return scene.bands.pixels.rechunk((-1, *other.pixels.chunks[1:]))


def _check_one_grid(before: Bands, after: Bands) -> None:
    one, other = grid_of(before.labelled), grid_of(after.labelled)
    is_alike = one.shape == other.shape and bool(one.crs) == bool(other.crs)
    affine = affine_between(one, other) if is_alike else None
    if affine is None or not affine.almost_equals(affine.identity(), ROUNDING):
        raise InputError(
            f"The dates are on different grids ({one} from {one.bounds[:2]}, and {other} from "
            f"{other.bounds[:2]}). Open them together, or call rasterpca.change on their files."
        )


def _variates(detector: ChangeDetector, before: Chunk, after: Chunk) -> Chunk:
    return replace(before, values=detector.variates(before.values, after.values))


def _magnitude(variates: Chunk) -> Array:
    return np.ascontiguousarray(magnitude(variates.values)[:, *variates.own])


def _above(threshold: float, magnitudes: Array) -> Array:
    """1 or 0, and NaN where the magnitude is."""
    return (magnitudes > threshold) + 0 * magnitudes
