"""The centre, size and direction of each object in a raster."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from rasterpca.analysis.fitting import measured
from rasterpca.analysis.objects import table
from rasterpca.analysis.objects.segmentation import PixelTraits, rule_for
from rasterpca.analysis.objects.tracing import Objects, check_count, joined, tracing
from rasterpca.core.canvas import Canvas
from rasterpca.core.reduction import together
from rasterpca.core.strips import Array
from rasterpca.cube.bands import Bands
from rasterpca.cube.foreign import Data
from rasterpca.cube.open import cube_of, reader_for
from rasterpca.cube.write import three_dimensional
from rasterpca.engine.cluster import connected
from rasterpca.errors import InputError, OptionError
from rasterpca.inputs.expand import Inputs
from rasterpca.inputs.notes import files_of
from rasterpca.inputs.plan import Purpose, plan
from rasterpca.io.geo.coordinates import grid_of
from rasterpca.io.geo.ground import Ground
from rasterpca.io.read.scratch import Scratch
from rasterpca.io.write.staging import staged
from rasterpca.jobs.result import OBJECTS, OBJECTS_PICTURE, Result, result_folder
from rasterpca.options import (
    DEFAULT_FOLDER,
    PathLike,
    Reading,
    Resources,
    Segmentation,
    Writing,
    grouped,
)
from rasterpca.report.object_picture import draw_objects, is_our_drawing

if TYPE_CHECKING:
    from pandas import DataFrame

CANVAS_SIDE = 1600
COPIES = 4  # of a chunk, that the work on it holds


@dataclass(frozen=True)
class Found:
    objects: Objects
    columns: table.Columns
    ground: Ground
    grey: Array
    notes: list[str]

    @property
    def frame(self) -> DataFrame:
        columns = {name: ("id", values) for name, values in self.columns.items()}
        return xr.Dataset(columns).to_dataframe()


def find_objects(image: Data, **options: Any) -> DataFrame:
    """A row for each object of a (y, x) array, lazy or not, with the columns of objects.geojson.

    `options` are those of `Segmentation` and `Resources` in `rasterpca.options`.

    >>> find_objects(np.eye(20))[["azimuth", "pixels"]].values.tolist()
    [[135.0, 20.0]]
    """
    finding, resources = grouped(options, Segmentation, Resources)
    if not isinstance(image, xr.DataArray):
        if np.ndim(image) not in (2, 3):
            raise InputError("find_objects takes a (y, x) array. For a file, call orient.")
        image = xr.DataArray(image, dims=("band", "y", "x")[-np.ndim(image) :])
    bands = three_dimensional(image)
    if len(bands.pixels) > 1:
        raise InputError(f"Objects are found in one band, and the array has {len(bands.pixels)}.")
    with connected(resources) as resources:
        return _find(bands, finding, resources).frame


def orient(raster: Inputs, output: PathLike = DEFAULT_FOLDER, **options: Any) -> Result:
    """Write the objects of a mask, a label image or a grey image, and a picture of them.

    `options` are those of the groups in `rasterpca.options`.
    The result's `objects` is the table that `find_objects` gives.
    """
    finding, reading, writing, resources = grouped(
        options, Segmentation, Reading, Writing, Resources
    )
    if reading.fit_mask or reading.clouds == "score":
        raise OptionError("orient has no fit to leave pixels out of. Use --mask, or --clouds mask.")
    reading = replace(reading, resampling=reading.resampling or "nearest")  # labels cannot be mixed
    stack = plan(raster, reading, Purpose(as_drawing=True)).stack
    is_colour = [band.variable.role for band in stack.bands] == ["red", "green", "blue"]
    if len(stack.bands) > 1 and not is_colour:
        raise InputError(
            f"Objects are found in one band, and there are {len(stack.bands)} in "
            f"{files_of(stack.bands)}. Choose one with --bands."
        )
    if is_colour and finding.threshold is None:
        finding = replace(finding, threshold="otsu")
    names, folder = [OBJECTS, *[OBJECTS_PICTURE] * writing.plots], result_folder(output)

    def earlier() -> list[str]:
        return [OBJECTS_PICTURE] if is_our_drawing(folder / OBJECTS_PICTURE) else []

    with (
        connected(resources) as resources,
        staged(
            folder, names, overwrite=writing.overwrite, inputs=stack.files, earlier=earlier
        ) as stage,
    ):
        reader = reader_for(stack, resources, Scratch.beside_output(stage, 0, 1), COPIES)
        with cube_of(reader) as cube:
            image = cube.mean("band", skipna=False) if is_colour else cube
            source = stack.bands[0].raster
            palette = str(source) * source.has_palette
            found = _find(three_dimensional(image), finding, resources, palette)
        stack.check_unchanged()
        position = ("longitude", "latitude") if found.ground.is_on_earth else ("x", "y")
        table.write_geojson(stage / OBJECTS, found.columns, position)
        if writing.plots:
            draw_objects(
                stage / OBJECTS_PICTURE, found.grey, found.objects, found.ground, stack.grid.window
            )
    report = {
        "command": "orient",
        "files": names,
        "notes": [*stack.notes, *["The three colours are averaged."] * is_colour, *found.notes],
        "n_objects": len(found.columns["id"]),
        "unit": found.ground.unit,
        "largest": _largest(found.columns),
    }
    return Result(None, report, folder, found.frame)


def _find(bands: Bands, finding: Segmentation, resources: Resources, palette: str = "") -> Found:
    """`palette` names the file, if its numbers are colour codes."""
    grid = grid_of(bands.labelled)
    ground, canvas = Ground(grid), Canvas.of([grid.window], [grid.window], CANVAS_SIDE)
    glance = together([PixelTraits.reduction(), canvas.spots[0].reduction(_first_band)])
    look, pieces = measured(bands, glance, resources, "Looking", COPIES)
    grey = canvas.painted(pieces)[0]
    rule = rule_for(look, grey, finding)
    if rule.is_grey and palette:
        raise InputError(
            f"{palette} is a palette image, whose numbers are no shades of grey. Add --threshold "
            "labels, or expand it first (gdal_translate -expand rgb)."
        )

    least, most = finding.min_area or 0, finding.max_area or np.inf
    smallest, largest = ground.pixel_areas()
    measure = tracing(rule, canvas.spots[0], (least / largest - 1, most / smallest + 1))
    objects = joined(measured(bands, measure, resources, "Tracing", COPIES), rule, canvas)
    areas = table.areas(objects.blobs, ground)
    kept = np.flatnonzero(
        (areas > 0) & (areas >= least * (1 - 1e-9)) & (areas <= most * (1 + 1e-9))
    )
    check_count(len(kept))
    # By label, or else from the top down: the order of finding would depend on the chunks.
    keys = objects.blobs.centre.round(6) if objects.labels is None else objects.labels[None]
    objects = objects[kept[np.lexsort(keys[:, kept])]]

    labels = {} if objects.labels is None else {"label": objects.labels}
    columns = {"id": np.arange(len(kept)) + 1, **labels, **table.figures(objects.blobs, ground)}
    notes = [rule.words]
    if not ground.is_on_earth:
        notes.append(
            f"The raster has no place on Earth, so positions and sizes are in {ground.unit}."
        )
    elif not grid.is_on_map:
        notes.append("The raster is placed by a plane fitted to its control points.")
    return Found(objects, columns, ground, grey, notes)


def _first_band(values: Array, _: Array) -> Array:
    return values[:1]


def _largest(columns: table.Columns, count: int = 10) -> list[dict[str, Any]]:
    rows = np.argsort(-columns["area"], kind="stable")[:count]
    return [{name: values[row].item() for name, values in columns.items()} for row in rows]
