"""The scenes of a job. Plain inputs are one scene with no name."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import PurePath

from rasterpca.core.statistics import Statistics
from rasterpca.core.variables import best_known, guessed_pairs, matching_order
from rasterpca.core.wording import listed
from rasterpca.errors import OptionError
from rasterpca.inputs.expand import Inputs, named_paths, names_in
from rasterpca.inputs.grids import OutsideBoundsError
from rasterpca.inputs.names import numbered
from rasterpca.inputs.plan import Purpose, plan
from rasterpca.io.locations import anchored, shown
from rasterpca.io.read.source import Stack
from rasterpca.options import Reading


@dataclass(frozen=True)
class Scene:
    """`name` is that of its folder in the result."""

    name: str
    stack: Stack


def planned_scenes(
    inputs: list[str], scenes: Sequence[Inputs] | None, reading: Reading, purpose: Purpose
) -> list[Scene]:
    if not scenes:
        return [Scene("", plan(inputs, reading, purpose).stack)]
    if inputs:
        raise OptionError("Give either inputs or --scene, not both. Is a --scene pattern unquoted?")
    if isinstance(scenes, str | os.PathLike):
        scenes = [scenes]
    paths = list(map(names_in, scenes))
    names = _folder_names([shown(anchored(some[0])) for some in paths])
    planned, outside, purpose = [], [], replace(purpose, among_others=len(paths) > 1)
    unread: list[str] = []
    for name, some in zip(names, paths, strict=True):
        try:
            planned.append(Scene(name, plan(some, reading, purpose).stack))
        except OutsideBoundsError:
            outside.append(name)
            unread += named_paths(some)
            if len(outside) == len(paths):
                raise
    if outside:
        first, note = planned[0], f"The scenes outside --bounds are left out: {listed(outside)}."
        planned[0] = Scene(
            first.name,
            replace(
                first.stack,
                notes=(*first.stack.notes, note),
                other_files=(*first.stack.other_files, *unread),
            ),
        )
    return planned


def in_one_order(scenes: list[Scene], model: Statistics | None) -> list[Scene]:
    """Each scene with its bands in the order of the model, or else of the first scene."""
    known, result = scenes[0].stack.variables, []
    for scene in scenes:
        stack, label = scene.stack, f"Scene {scene.name}" if scene.name else "The input"
        if model:
            order = model.order_of(stack.variables, label)
        else:
            variables = stack.variables
            order = matching_order(known, variables, f"scene {scenes[0].name}", label)
            known = best_known(known, [variables[position] for position in order])
        if order != sorted(order):
            bands = tuple(stack.bands[position] for position in order)
            note = f"Reordered the bands to match: {listed((one.name for one in bands), most=13)}."
            stack = replace(stack, bands=bands, notes=(*stack.notes, note))
        if model and (pairs := guessed_pairs(model.variables, stack.variables)):
            taken = listed((f"{other.name} as {one.name}" for one, other in pairs), most=4)
            stack = replace(stack, notes=(*stack.notes, f"Matched the model by position: {taken}."))
        result.append(Scene(scene.name, stack))
    return result


def _folder_names(paths: list[str]) -> list[str]:
    """Each scene's own name or, where those are patterns or clash, its folder's."""

    def cleaned(name: str) -> str:
        fixed = re.split(r"[*?[]", re.sub(r"(\.tar)?\.\w{2,4}$", "", name))[0]
        return re.sub(r"[^\w.+ -]", "_", fixed).strip("._+ -")

    own = [cleaned(PurePath(path).name) for path in paths]
    parents = [cleaned(f"{PurePath(path).parent.name}.dir") for path in paths]
    names = next(
        (some for some in (own, parents) if all(some) and len(set(some)) == len(some)), own
    )
    return numbered([name or "scene" for name in names])
