"""The decompositions. Each is a file with one `METHOD`, named in `options.MethodName`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from rasterpca.core.moments import Moments
from rasterpca.core.reduction import Reduction
from rasterpca.core.rotation import Rotation
from rasterpca.core.spacing import Spacing
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array

if TYPE_CHECKING:
    from rasterpca.core.model import Model

# Given the bands' spacings and a reduction to a chunk's moments, a reduction to other moments.
ExtraMoments = Callable[[Sequence[Spacing], Reduction[Moments]], Reduction[Moments]]


class Quantity(NamedTuple):
    """A number for each component: its key in report.json, its heading, and its formula."""

    key: str
    heading: str
    of_eigenvalues: Callable[[Array], Array]


@dataclass(frozen=True, kw_only=True)
class Method:
    """All that the fit, the model file and the reports know of a decomposition.

    `solve` takes the statistics and each band's divisor. It returns the variance of each
    component's scores, and a row of loadings for each, which together must have an inverse.
    `extra` are the moments that it needs beside the bands' own: they are found in the same pass,
    pooled over scenes and saved with the model. `rank` gives the quantity that components have
    shares of, which is called `ranked_by`, and `noise_floor` the eigenvalues of noise alone.

    A `rotation` of the kept components follows the solution; it can ask for a sample of pixels.
    `analysed` turns the bands' moments into those that are decomposed. If it `has_mean_field`,
    the last component is each pixel's mean, which rebuilt bands always include. A method that
    `is_unit_free` gives the same scores whatever each band's unit.

    The rest are a report's words: `title` heads it, `variables` are what the bands are, `matrix`
    says what was decomposed, `eigenvalue` what one means, and `loadings` head and explain those.
    """

    solve: Callable[[Statistics, Array], tuple[Array, Array]]
    rank: Callable[[Model], Array]
    noise_floor: Callable[[Model], Array]
    is_orthonormal: bool
    is_unit_free: bool
    title: str
    matrix: str
    eigenvalue: str
    ranked_by: str
    extra: Mapping[str, ExtraMoments] = field(default_factory=dict)
    rotation: Rotation | None = None
    needs_sample: bool = False
    analysed: Callable[[Moments], Moments] = lambda moments: moments
    has_mean_field: bool = False
    weighs_by_area: bool = False
    variables: str = "bands"
    loadings: tuple[str, str] = (
        "Loadings",
        "A component sums the bands, less their means{divided}, times their loadings.",
    )
    quantities: Sequence[Quantity] = ()
    notes: Callable[[Model], list[str]] = lambda _: []


def method_named(name: str) -> Method:
    return import_module(f"{__name__}.{name}").METHOD
