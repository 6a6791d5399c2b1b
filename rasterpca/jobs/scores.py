"""Component scores as a command's input."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from rasterpca.core.model import Model, component_names
from rasterpca.core.variables import Variable
from rasterpca.cube.bands import Bands
from rasterpca.cube.given import input_names, plan_inputs
from rasterpca.cube.open import cube_of, readers_for
from rasterpca.inputs.grids import check_comparable
from rasterpca.inputs.plan import Purpose
from rasterpca.io.read.source import Band, Stack
from rasterpca.jobs.rasters import MEAN
from rasterpca.jobs.scenes import plan_scenes
from rasterpca.options import Inputs, Reading, Resources


def plan_scores(inputs: Inputs, model: Model, reading: Reading) -> Stack:
    """The scores, with each band named after its component, and any mean field that they need."""
    paths = input_names(inputs)
    stack = plan_scenes(paths, None, reading, Purpose())[""]
    bands, notes = list(stack.bands), list(stack.notes)
    last = f"PC{len(model.names)}"
    means = [band for band in bands if model.method.has_mean_field and _is_mean_field(band)]
    bands = [band for band in bands if band not in means]
    numbers = _component_numbers(replace(stack, bands=tuple(bands))) if bands else None
    if bands and not numbers:
        numbers = list(range(1, len(bands) + 1))
        bands = list(map(_renamed, bands, component_names(len(bands))))
        notes.append(f"No band is named as a component, so they count from PC1 to PC{len(bands)}.")
    if not means and model.missing_mean_field(numbers or ()):
        means = _mean_field_beside(Path(paths[0]), bands[0])
    bands += [_renamed(band, last) for band in means]
    # Zero is a score like any other, even all along a border.
    bands = [one if one.declares_fill else replace(one, fills=(), masks=()) for one in bands]
    return replace(stack, bands=tuple(bands), notes=tuple(notes), finds_fill=False)


def _component_numbers(stack: Stack) -> list[int] | None:
    """Which components the bands' names say that they are. No pixel is read."""
    return Bands.of(cube_of(readers_for([stack], Resources())[0])).named_components


def _is_mean_field(band: Band) -> bool:
    """Its name is "mean field (PC12)" in a GeoTIFF, and the file's, "mean", in a Zarr store."""
    return band.name == Path(MEAN).stem or band.name.startswith("mean field")


def _mean_field_beside(path: Path, scores: Band) -> list[Band]:
    """The band of mean.tif or mean.zarr in the scores' folder, if there is one."""
    mean = (path.parent / MEAN).with_suffix(path.suffix)
    if not (mean.is_file() or (mean.suffix and mean.is_dir())):
        return []
    # Not with the scores' options: --bands chooses among the components.
    band = plan_inputs(mean, Reading(), Purpose(as_drawing=True)).stack.bands[0]
    check_comparable(scores.raster, band.raster)
    return [band]


def _renamed(band: Band, name: str) -> Band:
    return replace(band, variable=Variable(name, identified=True))
