"""The covariance of the differences between neighbouring pixels, and components ranked by it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from math import sqrt
from typing import TYPE_CHECKING, Any

import numpy as np

from rasterpca.core.eigen import LARGEST_SNR, noise_axes
from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Chunk, Reduction
from rasterpca.core.spacing import Spacing
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.core.wording import listed
from rasterpca.errors import InputError

if TYPE_CHECKING:
    from rasterpca.core.model import Model

Step = tuple[int, int]  # down and across, in a band's stored pixels


def half_differences(
    step: Step, spacings: Sequence[Spacing], moments: Reduction[Moments]
) -> Reduction[Moments]:
    """The `moments` of (pixel - neighbour) / sqrt(2), which has the noise of one pixel.

    The neighbour in an upsampled band is one stored pixel away.
    """
    lags = [round(spacing.step) for spacing in spacings]
    of = partial(_of_differences, step, lags, moments.of)
    return replace(moments, of=of, margin=(0, max(lags))).then(
        lambda found: replace(found, mean=found.mean / sqrt(2), scatter=found.scatter / 2)
    )


def smoothest_axes(statistics: Statistics, _: Array) -> tuple[Array, Array]:
    """Solves C v = l N v, where N is the mean covariance of the method's `half_differences`."""
    differences = statistics.extra.values()
    if min(one.count for one in differences) < 2:
        raise InputError(
            "This method compares neighbours, and under two such pairs of pixels are valid. "
            "Use --method pca."
        )
    noise = sum(one.covariance for one in differences) / len(differences)
    return noise_axes(statistics.moments, np.asarray(noise))


def signal_to_noise(eigenvalues: Array) -> Array:
    """Scores have unit noise, so the rest of their variance is signal."""
    return (eigenvalues - 1).clip(0)


def singular_notes(model: Model) -> list[str]:
    """Names the bands that make either covariance singular."""
    std, notes = model.moments.std, []
    weights = np.abs(model.eigenvectors) * np.where(std > 0, std, 1)
    takes_part = weights > 0.01 * weights.max(axis=1, keepdims=True)

    def bands_of(components: Array) -> str:
        return listed(np.compress(takes_part[components].any(axis=0), model.names))

    if (empty := model.eigenvalues == 0).any():
        notes.append(
            f"{bands_of(empty)}: constant, copied or interpolated. {model.analysis.method.upper()} "
            f"works in the {(~empty).sum()} directions that vary; the rest have eigenvalue 0."
        )
    if (clean := model.eigenvalues > LARGEST_SNR / 2).any():
        notes.append(
            f"{bands_of(clean)}: no noise between neighbours in some direction, whose "
            f"signal-to-noise ratio is given as {LARGEST_SNR:g}."
        )
    return notes


def _of_differences(step: Step, lags: list[int], of: Callable[[Chunk], Any], chunk: Chunk) -> Any:
    """Apply `of` to a chunk's differences. Each band's neighbour is its lag times `step` away."""
    *others, rows, columns = chunk.own
    bottom, right = (
        min(own.stop, size - along * max(lags))
        for own, size, along in zip((rows, columns), chunk.values.shape[-2:], step, strict=True)
    )
    if bottom <= rows.start or right <= columns.start:
        return of(Chunk.alone(np.full((len(lags), 1, 1), np.nan), None))

    def moved(lag: int) -> tuple[slice, ...]:
        down, across = lag * step[0], lag * step[1]
        return (
            *others,
            slice(rows.start + down, bottom + down),
            slice(columns.start + across, right + across),
        )

    here = chunk.values[:, *moved(0)]
    differences = np.empty_like(here, np.promote_types(here.dtype, np.float32))
    for lag, group in groupby(range(len(lags)), lags.__getitem__):
        members = list(group)
        some = slice(members[0], members[-1] + 1)
        there = chunk.values[some, *moved(lag)]
        with np.errstate(over="ignore", invalid="ignore"):
            np.subtract(here[some], there, out=differences[some], dtype=differences.dtype)
    use = None
    if chunk.use is not None:
        use = np.minimum.reduce([chunk.use[moved(lag)] for lag in {0, *lags}])
    corner = tuple(span.start for span in chunk.spans)
    return of(replace(Chunk.alone(differences, use), corner=corner))


def signal_above_noise(model: Model) -> Array:
    """Each component's signal. An eigenvalue that noise alone could give holds none."""
    return signal_to_noise(model.eigenvalues) * (model.eigenvalues > model.noise_floor)
