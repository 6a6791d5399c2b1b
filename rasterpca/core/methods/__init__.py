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

    Attributes
    ----------
    solve
        From the statistics and each band's divisor: the variance of each component's scores, and
        a row of loadings for each. The matrix of loadings must have an inverse.
    rank, ranked_by
        The quantity of which components have shares, such as variance, and its name.
    noise_floor
        For each component, the largest eigenvalue that noise alone would give.
    is_orthonormal, is_unit_free
        Whether the loadings are orthonormal; whether the bands' units make no difference.
    extra
        Moments that it needs besides the bands' own. They are found in the same pass, pooled over
        scenes and saved with the model.
    rotation, needs_sample
        A rotation of the kept components, and whether that needs a sample of pixels.
    analysed
        Turns the bands' moments into those that are decomposed.
    has_mean_field
        Whether the last component is each pixel's mean, which rebuilt bands always include.
    weighs_by_area
        Whether --weights area is its default.
    title, variables, matrix, eigenvalue, loadings
        A report's words for the method, the bands, what was decomposed and what an eigenvalue
        means; and the heading and explanation of the loadings.
    quantities, notes
        Further columns for the table of components, and notes on a fitted model.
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
