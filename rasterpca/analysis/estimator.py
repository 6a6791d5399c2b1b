"""The estimator, with scikit-learn's vocabulary."""

from __future__ import annotations

import os
from collections.abc import Hashable, Sequence
from dataclasses import replace
from html import escape
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import xarray as xr

from rasterpca.analysis.fitting import check_enough, completed, survey
from rasterpca.core.model import Model, component_names
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.cube.bands import MODEL_ID, Bands, Labels, band_labels
from rasterpca.cube.foreign import Data, check_bands_come_first
from rasterpca.errors import ModelError
from rasterpca.io.locations import output_path
from rasterpca.io.model_file import read_model, write_model
from rasterpca.io.read.source import MODEL_TAG
from rasterpca.io.write.staging import staged
from rasterpca.options import Analysis, Method, PathLike, Resources, Scaling

if TYPE_CHECKING:
    from pandas import DataFrame


class PCA:
    """Principal components of the bands of a raster.

    Statistics are float64, with divisor n - 1, over every pixel that is valid in all bands.
    Lazy input gives lazy results, and NumPy arrays, shaped (band, y, x), give NumPy arrays.
    Further dimensions, such as time, are pooled in the fit and kept in the results.

    Parameters
    ----------
    n_components
        A count, or a share of the variance to reach (0.99 or ``"99%"``). None keeps all.
    standardize
        Decompose the correlation matrix, not the covariance matrix.
    scaling
        ``"whiten"`` divides scores by the root of their eigenvalue; ``"sqrt"`` multiplies.
    method
        ``"mnf"`` orders the components by signal-to-noise ratio: the minimum noise fraction.
    fill_gaps
        Also fit and score pixels that lack some bands, by predicting those from the others.
    flip
        Components to negate, numbered from 1.
    dim
        The dimension of the variables: by default ``band``, else the only one that is not spatial.

    Examples
    --------
    >>> bands = np.array([[[0, 3, 6]], [[0, 4, 8]]])
    >>> pca = PCA(n_components=1).fit(bands)
    >>> pca.components_.round(6).tolist(), pca.transform(bands).round(6).tolist()
    ([[0.6, 0.8]], [[[-5.0, 0.0, 5.0]]])
    """

    def __init__(
        self,
        n_components: int | float | str | None = None,
        *,
        standardize: bool = False,
        scaling: Scaling = "none",
        method: Method = "pca",
        fill_gaps: bool = False,
        flip: Sequence[int] = (),
        dim: Hashable | None = None,
    ) -> None:
        self.analysis = Analysis(
            n_components=n_components,
            standardize=standardize,
            scaling=scaling,
            method=method,
            fill_gaps=fill_gaps,
            flip=flip,
        )
        self.dim = dim
        self._sample: Statistics | None = None
        self._model: Model | None = None
        self._labels: Labels | None = None  # of the bands as fitted: they can be numbers or dates

    @classmethod
    def from_model(cls, model: Model) -> Self:
        pca = cls()
        pca.analysis, pca._model = model.analysis, model
        pca._sample = replace(model.statistics, gaps=None)  # its moments already count them
        return pca

    def fit(self, cube: Data) -> Self:
        """Measure the bands, in one pass, and find their principal axes."""
        check_bands_come_first(cube)
        bands = Bands.of(cube, self.dim)
        statistics, _ = survey(bands, self.analysis, Resources())
        check_enough(statistics, bands, Resources())
        self._sample = None
        return self._fitted(statistics, bands)

    def partial_fit(self, cube: Data) -> Self:
        """Add a scene, on any grid: the result is that of one fit on all pixels so far."""
        bands = Bands.of(cube, self.dim)
        if self._sample and self._sample.has_assumed_noise:
            raise ModelError(
                "This model was written by denoise, whose noise estimate cannot be continued. "
                'Fit a new PCA(method="mnf") instead.'
            )
        if self._sample:
            self._sample.order_of(bands.variables)  # refuse other bands before reading them
        statistics, _ = survey(bands, self.analysis, Resources())
        return self._fitted(self._sample.merge(statistics) if self._sample else statistics, bands)

    def transform(self, cube: Data, *, dtype: str | None = None) -> Any:
        """Scores, shaped (component, y, x): (x - mean) times each eigenvector."""
        (bands, order), model, k = self._matched(cube), self.model, self.n_components_
        affine = model.projection(k).taking(order)
        labels: Labels = "component", {"component": np.arange(1, k + 1)}
        return bands.wrapped(
            bands.mapped(affine, dtype or model.score_dtype), labels, {MODEL_ID: model.id}
        )

    def fit_transform(self, cube: Data) -> Any:
        return self.fit(cube).transform(cube)

    def inverse_transform(self, scores: Data, *, dtype: str | None = None) -> Any:
        """Bands, in their own units, from scores. Components left out count as zero."""
        if (
            isinstance(scores, xr.DataArray)
            and scores.coords.get("component", np.ones(1)).ndim == 0
        ):
            scores = scores.expand_dims("component")
        is_labelled = "component" in getattr(scores, "dims", ())
        given, model = Bands.of(scores, "component" if is_labelled else None), self.model
        numbers = given.named_components or range(1, len(given.variables) + 1)
        attributes = given.labelled.attrs
        model.check_scores(
            numbers, attributes.get(MODEL_ID, attributes.get(MODEL_TAG)), given.sources[0]
        )
        labels = self._labels or band_labels(self.dim or "band", model.statistics.variables)
        values = given.mapped(model.inverse(numbers), dtype or model.statistics.dtype)
        return given.wrapped(values, labels, {})

    def reconstruct(
        self, cube: Data, k: int | float | str | None = None, *, dtype: str | None = None
    ) -> Any:
        """Bands rebuilt from their top `k` components: by default, those that the model keeps."""
        (bands, order), model = self._matched(cube), self.model
        affine = model.reconstruction(self.n_components_ if k is None else model.count(k), order)
        return bands.relabelled(bands.mapped(affine, dtype or bands.dtype))

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write the model as JSON, whole or not at all. `load_model` reads it back."""
        target = output_path(path)
        with staged(target.parent, [target.name], overwrite=overwrite) as folder:
            write_model(folder / target.name, self.model)

    @property
    def model(self) -> Model:
        if self._model is None:
            raise NotFittedError(
                "This PCA is not fitted yet. Call fit on two or more valid pixels."
            )
        return self._model

    @property
    def n_components_(self) -> int:
        return self.model.n_components

    @property
    def components_(self) -> Array:
        """The kept eigenvectors, shaped (component, band)."""
        return self.model.eigenvectors[: self.n_components_]

    @property
    def explained_variance_(self) -> Array:
        return self.model.eigenvalues[: self.n_components_]

    @property
    def explained_variance_ratio_(self) -> Array:
        return self.model.variance_ratio[: self.n_components_]

    @property
    def mean_(self) -> Array:
        return self.model.moments.mean

    @property
    def n_samples_(self) -> int:
        return self.model.moments.count

    @property
    def variance_table_(self) -> DataFrame:
        """Eigenvalue, share and cumulative share of every component, kept or not."""
        ratio = self.model.variance_ratio
        columns = {
            "eigenvalue": self.model.eigenvalues,
            "ratio": ratio,
            "cumulative": ratio.cumsum(),
        }
        variables = {name: ("component", values) for name, values in columns.items()}
        return xr.Dataset(variables, {"component": component_names(len(ratio))}).to_dataframe()

    @property
    def loadings_(self) -> xr.DataArray:
        """`components_` with its components' numbers and its bands' names."""
        labels = {"component": np.arange(1, self.n_components_ + 1), "band": self.model.names}
        return xr.DataArray(self.components_, labels, ("component", "band"), "loadings")

    def __repr__(self) -> str:
        given, defaults = vars(self.analysis) | {"dim": self.dim}, vars(Analysis())
        changed = (f"{key}={value!r}" for key, value in given.items() if value != defaults.get(key))
        call = f"PCA({', '.join(changed)})"
        if self._model is None:
            return call
        share = self.explained_variance_ratio_.sum()
        return (
            f"<{call} of {len(self.mean_)} bands and {self.n_samples_:,} pixels: "
            f"{self.n_components_} components, {share:.2%} of the {self.model.shared}>"
        )

    def _repr_html_(self) -> str | None:
        if self._model is None:
            return None
        tables = self.variance_table_, self.loadings_.to_pandas()
        shown = (table.to_html(max_rows=12, max_cols=14) for table in tables)
        return f"<p>{escape(repr(self)[1:-1])}</p>{''.join(shown)}"

    def _matched(self, cube: Data) -> tuple[Bands, list[int]]:
        """The input, with any gaps filled, and where each of the model's bands is in it."""
        bands, model = Bands.of(cube, self.dim), self.model
        order = model.statistics.order_of(bands.variables)
        return bands.filled(model.filler.taking(order)) if self.analysis.fill_gaps else bands, order

    def _fitted(self, statistics: Statistics, bands: Bands) -> Self:
        self._model = None
        if statistics.is_enough:
            whole, _ = completed(statistics, None if self._sample else lambda: [bands], Resources())
            self._model = Model.fit(whole, self.analysis)
        if self._sample is None:
            self._labels = bands.labels
        self._sample = statistics
        return self


class NotFittedError(ModelError, AttributeError):
    """Also an AttributeError, so that ``hasattr(pca, "mean_")`` tells whether it is fitted."""


def load_model(path: PathLike) -> PCA:
    """The fitted PCA that `PCA.save` or a command wrote to `path`."""
    return PCA.from_model(read_model(os.fspath(path)))
