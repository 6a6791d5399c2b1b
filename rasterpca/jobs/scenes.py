"""The scenes of a job. Plain inputs are one scene with no name."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import PurePath
from typing import Any

from rasterpca.core.model import Model
from rasterpca.core.variables import best_known, guessed_pairs, matching_order
from rasterpca.core.wording import listed
from rasterpca.cube.given import input_names, is_cube, plan_inputs
from rasterpca.errors import InputError, OptionError
from rasterpca.inputs.empty import without_empty_bands
from rasterpca.inputs.expand import is_name, named_paths
from rasterpca.inputs.grids import OutsideBoundsError
from rasterpca.inputs.names import numbered
from rasterpca.inputs.notes import files_of
from rasterpca.inputs.plan import Purpose
from rasterpca.inputs.products.collection import is_search_result, is_stac_object, items_at
from rasterpca.inputs.sampled_fill import with_sampled_fill
from rasterpca.io.locations import anchored, is_local, shown
from rasterpca.io.read.source import Stack
from rasterpca.options import Inputs, Reading

Stacks = dict[str, Stack]  # by the name of each scene's folder in the result


def plan_scenes(
    inputs: Inputs | None, scenes: Sequence[Inputs] | None, reading: Reading, purpose: Purpose
) -> Stacks:
    """Describe what to read, from the files' headers. `reading` is all of a command's options."""
    advice = "Inputs are stacked as bands, so give one tile at a time, or a part with --bounds."
    takes_scenes = "scenes" in reading.declared()
    reading = Reading.of(reading)
    inputs = () if inputs is None else inputs
    if not (paths := _names_by_scene(scenes)):
        with nullcontext() if takes_scenes else replacing_scene_advice(advice):
            return {"": plan_inputs(inputs, reading, purpose).stack}
    if input_names(inputs):
        raise OptionError("Give either inputs or --scene, not both. Is a --scene pattern unquoted?")
    folders = _folder_names([shown(anchored(some[0])) for some in paths])
    named = dict(zip(folders, paths, strict=True))
    stacks, purpose = {}, replace(purpose, among_others=len(paths) > 1)
    for number, (name, some) in enumerate(named.items(), 1):
        try:
            stacks[name] = plan_inputs(some, reading, purpose).stack
        except OutsideBoundsError:
            if number == len(named) and not stacks:
                raise
    _check_distinct(stacks)
    if outside := [name for name in named if name not in stacks]:
        name, first = next(iter(stacks.items()))
        unread = (path for one in outside for path in named_paths(named[one]))
        first = replace(first, other_files=(*first.other_files, *unread))
        stacks[name] = _noting(
            first, f"The scenes outside --bounds are left out: {listed(outside)}."
        )
    return stacks


@contextmanager
def replacing_scene_advice(advice: str) -> Iterator[None]:
    """For a command that has no --scene: an error that ends by suggesting it gives `advice`."""
    try:
        yield
    except InputError as error:
        cause, _, remedy = error.message.rpartition(". ")
        if "--scene" not in remedy:
            raise
        raise InputError(f"{cause}. {advice}") from None


def matched_scenes(stacks: Stacks, fill_gaps: bool, model: Model | None = None) -> Stacks:
    """The scenes without empty bands, and with the rest in the order of the model or first scene.

    This reads pixels until each band shows a valid one.
    """
    least = 1 if fill_gaps and (model or len(stacks) > 1) else 2
    kept = {name: without_empty_bands(one, len(stacks) > 1, least) for name, one in stacks.items()}
    if model:
        agree = all(len(stack.bands) == len(model.names) for stack in kept.values())
    else:
        agree = len({tuple(dict(stack.dropped)) for stack in kept.values()}) == 1
    # With --fill-gaps, a band that is empty in only some scenes is one more gap.
    kept = stacks if fill_gaps and not agree else kept
    return _in_one_order({name: with_sampled_fill(one) for name, one in kept.items()}, model)


def first_of(stacks: Stacks) -> Stack:
    return next(iter(stacks.values()))


def _names_by_scene(scenes: Any) -> list[list[str]]:
    """The paths of each scene. Each item of an ItemCollection is a scene of its own."""
    if is_cube(scenes):
        raise OptionError("--scene takes a list. Give one cube for each scene, as in [a, b].")
    is_one = is_name(scenes) or is_stac_object(scenes)
    found = []
    for scene in [scenes] if is_one else scenes or ():
        if not (names := input_names(scene)):
            raise OptionError("One --scene is empty. Name a raster or more for each.")
        items = names if is_search_result(scene) else items_at(names[0]) if len(names) == 1 else []
        found += [[item] for item in items] or [names]
    return found


def _resolved(path: str) -> str:
    return os.path.realpath(path) if is_local(path) else path


def _check_distinct(stacks: Stacks) -> None:
    """Refuse a scene that is given twice, under any names: it would count twice in the model."""
    seen: dict[frozenset[tuple[str, int]], str] = {}
    for name, stack in stacks.items():
        bands = frozenset((_resolved(band.raster.path), band.index) for band in stack.bands)
        if seen.setdefault(bands, name) != name:
            raise InputError(f"The scene of {files_of(stack.bands)} is given twice. Give it once.")


def _in_one_order(stacks: Stacks, model: Model | None) -> Stacks:
    """Put each scene's bands in the order of the model or, with none, of the first scene."""
    known, first = first_of(stacks).variables, f"scene {next(iter(stacks))}"
    result = {}
    for name, stack in stacks.items():
        label, variables = f"Scene {name}" if name else "The input", stack.variables
        if model:
            order = model.statistics.order_of(variables, label)
        else:
            order = matching_order(known, variables, first, label)
            known = best_known(known, [variables[position] for position in order])
        if order != sorted(order):
            stack = replace(stack, bands=tuple(stack.bands[position] for position in order))
            names = listed((band.name for band in stack.bands), most=13)
            stack = _noting(stack, f"Reordered the bands to match: {names}.")
        if model and (pairs := guessed_pairs(model.statistics.variables, stack.variables)):
            taken = listed((f"{other.name} as {one.name}" for one, other in pairs), most=4)
            stack = _noting(stack, f"Matched the model by position: {taken}.")
        result[name] = stack
    return result


def _noting(stack: Stack, note: str) -> Stack:
    return replace(stack, notes=(*stack.notes, note))


def _folder_names(paths: list[str]) -> list[str]:
    """Each scene's own name or, where those are patterns or clash, its folder's."""

    def cleaned(name: str) -> str:
        fixed = re.split(r"[*?[]", re.sub(r"(\.tar)?\.\w{2,4}$", "", name))[0]
        return re.sub(r"[^\w.+ -]", "_", fixed).strip("._+ -")

    own = [cleaned(PurePath(path).name) for path in paths]
    parents = [cleaned(f"{PurePath(path).parent.name}.dir") for path in paths]
    for names in (own, parents):
        if all(names) and len(set(names)) == len(names):
            return numbered(names)
    return numbered([name or "scene" for name in own])
