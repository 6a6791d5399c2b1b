"""A fitted model, the affine maps that follow from it, and the checks before a fit."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Literal

import numpy as np

from rasterpca.core.affine import AffineMap
from rasterpca.core.blas import one_blas_thread
from rasterpca.core.gaps.filler import Filler
from rasterpca.core.methods import Method, method_named
from rasterpca.core.moments import Moments
from rasterpca.core.rotation import rotated, varimax
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.core.variables import Variable, broad_unit
from rasterpca.core.wording import listed
from rasterpca.errors import InputError, ModelError, OptionError
from rasterpca.options import Analysis
from rasterpca.options.parsing import parse_components

MAX_BANDS = 2048
# A band with this many times the others' median standard deviation is taken to be in another unit.
# Real images stay under 15.
DROWNING = 30


@dataclass(frozen=True, eq=False)
class Model:
    """The statistics of a fit, its settings, and its axes: a row for every component."""

    statistics: Statistics
    analysis: Analysis
    eigenvalues: Array
    eigenvectors: Array

    @classmethod
    def fit(cls, statistics: Statistics, analysis: Analysis) -> Model:
        check_finite(statistics.variables, statistics.moments.scatter.diagonal())
        check_units(statistics.variables, analysis, statistics.moments.std)
        method = method_named(analysis.method)
        standardize = bool(analysis.standardize) and not method.is_unit_free
        settings = replace(analysis, standardize=standardize, flip=())
        axes = method.solve(statistics, _divisor(settings, statistics.moments))
        model = cls(statistics, settings, *axes)
        if rotation := varimax if analysis.rotate else method.rotation:
            model = rotated(model, rotation)
        return model.flipped(analysis.flips)

    def flipped(self, components: Sequence[int]) -> Model:
        """The same model with these components, numbered from 1, negated."""
        if not components:
            return self
        _check_flips(components, len(self.eigenvalues) - self.method.has_mean_field)
        vectors = self.eigenvectors.copy()
        vectors[np.subtract(components, 1)] *= -1
        flips = tuple({*self.analysis.flips} ^ {*components})
        return replace(
            self, analysis=replace(self.analysis, flip=flips), eigenvectors=vectors + 0.0
        )

    @property
    def moments(self) -> Moments:
        return self.statistics.moments

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.statistics.variables]

    @cached_property
    def filler(self) -> Filler:
        fit = self.statistics.gap_fit
        return fit.filler if fit else Filler.of(self.moments)

    @cached_property
    def id(self) -> str:
        """A hash that two models share if their scores mean the same, however many they keep."""
        digest = sha256(f"{bool(self.analysis.standardize)} {self.analysis.scaling}".encode())
        for numbers in (self.moments.mean, self.eigenvalues, self.eigenvectors):
            digest.update(np.ascontiguousarray(numbers, "<f8").data)
        return digest.hexdigest()[:16]

    def check_scores(self, components: Sequence[int], model_id: str | None, label: str) -> None:
        """Refuse scores that are not this model's. Those with no ID, as after editing, pass."""
        if model_id not in (None, self.id):
            raise ModelError(
                f"The scores ({label}) were made by model {model_id}, and this is model {self.id}. "
                "Give the model.json that was written with them."
            )
        if max(components) > len(self.eigenvalues) or len(set(components)) < len(components):
            raise ModelError(
                f"The scores ({label}) have {len(components)} components, up to number "
                f"{max(components)}, and the model has {len(self.eigenvalues)}. Give each once."
            )

    @property
    def method(self) -> Method:
        return method_named(self.analysis.method)

    @property
    def is_orthonormal(self) -> bool:
        return self.method.is_orthonormal and not self.analysis.rotate

    @cached_property
    def analysed(self) -> Moments:
        """The moments that were decomposed. Scores are measured from their mean."""
        return self.method.analysed(self.moments)

    @cached_property
    def noise_floor(self) -> Array:
        """For each component, the largest eigenvalue that noise alone would give."""
        return self.method.noise_floor(self)

    @property
    def above_noise(self) -> int:
        """How many components there are up to the last that stands above the noise."""
        return int(np.flatnonzero(self.eigenvalues > self.noise_floor).max(initial=-1)) + 1

    @property
    def variance_ratio(self) -> Array:
        """Each component's share of the variance, or of what else the method ranks by."""
        ranks = self.method.rank(self)
        return _ratio(ranks, ranks.sum())

    @property
    def n_components(self) -> int:
        return self.count(self.analysis.n_components)

    def count(self, components: float | str | None) -> int:
        """How many components a count, a share of the variance or "auto" stands for."""
        wanted = checked_components(components, len(self.eigenvalues))
        if isinstance(wanted, int):
            return wanted
        if wanted == "auto":
            return max(1, self.above_noise)
        reached = np.cumsum(self.method.rank(self))
        return int(np.searchsorted(reached, wanted * reached[-1] * (1 - 1e-15))) + 1

    @property
    def score_dtype(self) -> str:
        """float32, unless the kept components' scores would overflow or vanish in it."""
        deviations = (np.sqrt(self.eigenvalues) * self._score_scale)[: self.n_components]
        return "float32" if fits_float32(deviations) else "float64"

    def projection(self, k: int) -> AffineMap:
        """Bands to the scores of the first k components."""
        return self.scores_of(range(1, k + 1))

    def scores_of(self, components: Sequence[int]) -> AffineMap:
        """Bands to the scores of these components, numbered from 1."""
        rows = np.array(components) - 1
        matrix = self.eigenvectors[rows] * self._score_scale[rows, None] / self.band_divisor
        return AffineMap(matrix, self.analysed.mean, np.zeros(len(rows)))

    def missing_mean_field(self, components: Sequence[int]) -> list[int]:
        """The number of the mean field's component, if there is one and these lack it."""
        last = len(self.eigenvalues)
        return [last] if self.method.has_mean_field and last not in components else []

    def inverse(self, components: Sequence[int]) -> AffineMap:
        """Scores of these components, numbered from 1, to bands."""
        rows = np.array(components) - 1
        unscale = _ratio(np.ones(len(rows)), self._score_scale[rows])
        matrix = self.patterns[rows].T * unscale * self.band_divisor[:, None]
        return AffineMap(matrix, np.zeros(len(rows)), self.analysed.mean)

    def reconstruction(self, k: int, order: list[int] | None = None) -> AffineMap:
        """Bands to bands, through the first k components. Band i is `order[i]` in the input."""
        scaled = self.analysis.scaling != "none"
        model = replace(self, analysis=replace(self.analysis, scaling="none")) if scaled else self
        order = order or list(range(len(self.names)))
        numbers = [*range(1, k + 1), *self.missing_mean_field(range(1, k + 1))]
        return model.scores_of(numbers).taking(order).then(model.inverse(numbers).giving(order))

    def reconstruction_error(self, k: int, moments: Moments) -> Array:
        """Each band's root mean square error, over pixels that have these moments."""
        rebuild = self.reconstruction(k)
        bands = len(rebuild.matrix)
        residual = AffineMap(rebuild.matrix - np.eye(bands), rebuild.centre, np.zeros(bands))
        errors = residual.output_moments(moments)
        return np.sqrt([one.scatter[0, 0] / one.weight + one.mean[0] ** 2 for one in errors])

    @cached_property
    def band_correlations(self) -> Array:
        """Correlation of each component (row) with each band (column); 0 if either is constant."""
        loadings = self.patterns * np.sqrt(self.eigenvalues)[:, None]
        loadings *= _ratio(self.band_divisor, self.analysed.std)
        return loadings.clip(-1, 1, out=loadings)

    @cached_property
    def patterns(self) -> Array:
        """A row for each component: what one unit of it adds to the bands."""
        if self.is_orthonormal:
            return self.eigenvectors
        with one_blas_thread:
            return np.linalg.inv(self.eigenvectors).T

    @property
    def band_divisor(self) -> Array:
        return _divisor(self.analysis, self.moments)

    @property
    def _score_scale(self) -> Array:
        root = np.sqrt(self.eigenvalues)
        ones = np.ones_like(root)
        scale = {"none": ones, "whiten": _ratio(ones, root), "sqrt": root}[self.analysis.scaling]
        if self.method.has_mean_field:  # which stays in the bands' own units
            scale[-1] = len(scale) ** -0.5
        return scale


def check_analysis(bands: Sequence[object], analysis: Analysis) -> None:
    """Refuse, before any pixel is read, what could not be fitted. Errors quote the `bands`."""
    if len(bands) < 2:
        raise InputError(f"PCA needs two or more bands, and there is only {bands[0]}. Add more.")
    check_band_count(len(bands))
    checked_components(analysis.n_components, len(bands))
    _check_flips(analysis.flips, len(bands))
    method = method_named(analysis.method)
    unsuited = {
        "--rotate": analysis.rotate and not method.is_orthonormal,
        "--noise": analysis.noise is not None and "noise" not in method.extra,
        "--standardize": analysis.standardize and method.has_mean_field,
    }
    for flag, is_unsuited in unsuited.items():
        if is_unsuited:
            raise OptionError(
                f"{flag} does not apply to --method {analysis.method}. Leave one out."
            )


def _check_flips(components: Sequence[int], bands: int) -> None:
    if max(components, default=0) > bands:
        raise InputError(f"--flip {max(components)} is not among the components, 1 to {bands}.")


def check_units(
    variables: Sequence[Variable], analysis: Analysis, std: Array | None = None
) -> None:
    """Refuse bands in different units, whose PCA would only show which has the larger numbers.

    Units differ if the metadata says so, or if a band's standard deviation dwarfs the others'.
    """
    if analysis.standardize is not None or method_named(analysis.method).is_unit_free:
        return
    first_in = {broad_unit(one.unit): one.name for one in reversed(variables)}
    if len(first_in.keys() - {None}) > 1:
        units = ", ".join(f"{name} is in {unit}" for unit, name in first_in.items() if unit)
        raise InputError(f"The bands' units differ: {units}. Add --standardize, or use --bands.")
    names = np.array([one.name for one in variables])
    # Bands that are themselves components differ in size by design. Constant ones do not count.
    if std is None or np.count_nonzero(std) < 2 or all(re.match(r"(?i)pc\d", n) for n in names):
        return
    usual = np.median(np.sort(std[std > 0])[:-1])
    if (is_vast := std > DROWNING * usual).any():
        raise InputError(
            f"{listed(names[is_vast], most=3)} would drown the other bands: a standard deviation "
            f"of {std.max():.4g} against their {usual:.4g}, as from another unit or a missing "
            "scale. Add --standardize, choose others with --bands, or insist with --no-standardize."
        )


def check_finite(variables: Sequence[Variable], squares: Array) -> None:
    """Refuse a band whose sum of `squares` has overflowed."""
    if not np.isfinite(squares).all():
        raise InputError(
            f"Band {variables[int(np.isfinite(squares).argmin())].name} holds values too large to "
            "square. If they are fill, name the value with --nodata."
        )


def check_band_count(count: int, holder: str = "The input") -> None:
    if count > MAX_BANDS:
        raise InputError(f"{holder} has {count:,} bands, past the limit of {MAX_BANDS:,}.")


def checked_components(components: float | str | None, bands: int) -> int | float | Literal["auto"]:
    wanted = parse_components(components) or bands
    if wanted != "auto" and wanted > bands:
        raise InputError(f"-k {wanted} is more than the {bands} bands. Give {bands} or fewer.")
    return wanted


def fits_float32(sizes: Array) -> bool:
    """Whether float32 holds values of about these sizes, with room for outliers and digits."""
    return bool(((sizes == 0) | ((sizes > 1e-30) & (sizes < 1e32))).all())


def component_names(count: int) -> list[str]:
    return [f"PC{number}" for number in range(1, count + 1)]


def _divisor(analysis: Analysis, moments: Moments) -> Array:
    """What each centred band is divided by. A constant band is left as it is."""
    std = moments.std
    return np.where(bool(analysis.standardize) & (std > 0), std, 1.0)


def _ratio(top: Array, bottom: Array) -> Array:
    """top / bottom, and 0 where bottom is 0."""
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom != 0)
