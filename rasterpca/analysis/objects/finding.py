"""The centre, size and direction of each object in an image."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
import xarray as xr

from rasterpca.analysis.objects import table
from rasterpca.analysis.objects.collar import Rim, collar_values
from rasterpca.analysis.objects.segmentation import PixelTraits, rule_for
from rasterpca.analysis.objects.tracing import Objects, check_count, joined, tracing
from rasterpca.core.canvas import Canvas, picking
from rasterpca.core.fill.values import Fill
from rasterpca.core.reduction import together
from rasterpca.core.strips import Array
from rasterpca.cube.bands import NODATA_GIVEN, Bands
from rasterpca.cube.foreign import Data
from rasterpca.cube.pixels import Pixels, Scene
from rasterpca.cube.write import three_dimensional
from rasterpca.engine.cluster import connected
from rasterpca.errors import InputError
from rasterpca.io.geo.coordinates import grid_of
from rasterpca.io.geo.ground import Ground
from rasterpca.io.geojson import Columns
from rasterpca.options import NODATA, Nodata, Resources
from rasterpca.options.declaration import Option, takes
from rasterpca.options.objects import Segmentation
from rasterpca.options.parsing import parse_fills

if TYPE_CHECKING:
    from pandas import DataFrame

CANVAS_SIDE = 1600
COPIES = 4  # tracing a chunk takes this many times its size in memory


@dataclass(frozen=True)
class FoundObjects:
    """The objects, a row of `columns` for each, and a small `grey` picture of the image."""

    objects: Objects
    columns: Columns
    ground: Ground
    grey: Array
    notes: list[str]

    @property
    def frame(self) -> "DataFrame":
        columns = {name: ("id", values) for name, values in self.columns.items()}
        return xr.Dataset(columns).to_dataframe()


@dataclass(eq=False)
class FindOptions(Resources, Segmentation):
    image: Annotated[Data, Option("A (y, x) array, lazy or not.", flags="")]
    _: KW_ONLY
    nodata: Annotated[Nodata, NODATA] = None


@takes(FindOptions)
def find_objects(options: FindOptions) -> "DataFrame":
    """Find the objects of a mask, a label image or a grey image.

    Returns
    -------
    A DataFrame with a row for each object, and the properties of objects.geojson as columns.

    Examples
    --------
    >>> find_objects(np.eye(20))[["azimuth", "pixels"]].values.tolist()
    [[135.0, 20.0]]
    """
    image = options.image
    if not isinstance(image, xr.DataArray):
        if np.ndim(image) not in (2, 3):
            raise InputError("find_objects takes a (y, x) array. For a file, call orient.")
        image = xr.DataArray(image, dims=("band", "y", "x")[-np.ndim(image) :])
    bands = three_dimensional(image)
    if len(bands.pixels) > 1:
        raise InputError(f"Objects are found in one band, and the array has {len(bands.pixels)}.")
    if (fills := parse_fills(options.nodata)) is not None:
        bands = Bands.of(bands.labelled, bands.dim, fills)
    finds_collar = fills is None and not image.attrs.get(NODATA_GIVEN)
    with connected(Resources.of(options)) as resources:
        return trace_objects(Pixels([Scene(bands)], resources), options, finds_collar).frame


def trace_objects(
    given: Pixels, options: Segmentation, finds_collar: bool, palette: str = ""
) -> FoundObjects:
    """Find the objects in two passes: one chooses the rule for them, and one traces them.

    Several bands are averaged. If it `finds_collar`, that becomes the scene's fill, and the first
    pass is made again. `palette` is the file's name if it is a palette image, whose values are only
    colour codes.
    """
    pixels = _averaged(given)
    grid = grid_of(pixels.first.labelled)
    ground, canvas = Ground(grid), Canvas.of([grid.window], [grid.window], CANVAS_SIDE)
    survey = together([PixelTraits.reduction(), canvas.spots[0].reduction(picking([0]))])
    with_rim = together([survey, Rim.reduction(grid.shape)])
    (traits, pieces), rim = pixels.reduce(with_rim, "Looking", COPIES)
    grey = canvas.painted(pieces)[0]
    # Whoever asks for labels, or for the pixels at or below 0, means that 0 is a value.
    wants_zero = options.threshold == "labels" or (options.threshold == 0 and options.below)
    if (
        finds_collar
        and len(traits.levels) > 2
        and not (wants_zero or traits.shows_labels or palette)
    ):
        (scene,) = given.scenes
        if collar := collar_values(rim, grey, scene.bands.encoding, ground.is_on_earth):
            scene.fill |= Fill((tuple(collar),) * len(scene.bands.pixels))
            del scene.bands  # they are cached, with the collar in them
            pixels = _averaged(given)
            traits, pieces = pixels.reduce(survey, "Looking", COPIES)
            grey = canvas.painted(pieces)[0]
    rule = rule_for(traits, grey, options)
    if rule.is_grey and palette:
        raise InputError(
            f"{palette} is a palette image, whose numbers are no shades of grey. Add --threshold "
            "labels, or expand it first (gdal_translate -expand rgb)."
        )

    least, most = options.min_area or 0, options.max_area or np.inf
    smallest, largest = ground.pixel_areas()
    reduction = tracing(rule, canvas.spots[0], (least / largest - 1, most / smallest + 1))
    objects = joined(pixels.reduce(reduction, "Tracing", COPIES), rule, canvas)
    areas = table.areas(objects.blobs, ground)
    kept = np.flatnonzero(
        (areas > 0) & (areas >= least * (1 - 1e-9)) & (areas <= most * (1 + 1e-9))
    )
    check_count(len(kept))
    # By label, or else from the top down: the order of tracing would depend on the chunks.
    keys = objects.blobs.centre.round(6) if objects.labels is None else objects.labels[None]
    objects = objects[kept[np.lexsort(keys[:, kept])]]

    labels = {} if objects.labels is None else {"label": objects.labels}
    columns = {
        "id": np.arange(len(kept)) + 1,
        **labels,
        **table.measurements(objects.blobs, ground),
    }
    notes = [rule.words]
    if not ground.is_on_earth:
        notes.append(
            f"The raster has no place on Earth, so positions and sizes are in {ground.unit}."
        )
    elif not grid.is_on_map:
        notes.append("The raster is placed by a plane fitted to its control points.")
    return FoundObjects(objects, columns, ground, grey, notes)


def _averaged(pixels: Pixels) -> Pixels:
    bands = pixels.first
    if len(bands.pixels) == 1:
        return pixels
    grey = bands.labelled.copy(data=bands.pixels).mean([bands.dim], skipna=False)
    return replace(pixels, scenes=[Scene(three_dimensional(grey))])
