"""The estimator, with scikit-learn's vocabulary and contract."""

import os
from collections.abc import Hashable
from dataclasses import KW_ONLY, dataclass, field, replace
from html import escape
from typing import TYPE_CHECKING, Annotated, Any, Self, Unpack, overload

import numpy as np
import xarray as xr

from rasterpca.analysis.fitting import first_pass, fit_model
from rasterpca.analysis.gaps import fit_gaps
from rasterpca.analysis.projection import Projection, bands_from_scores
from rasterpca.analysis.scene_fill import scene_fill
from rasterpca.analysis.sklearn_contract import Transformer
from rasterpca.analysis.tables import SAMPLE, is_table, table_as_cube
from rasterpca.analysis.weights import is_weighted, with_weights
from rasterpca.core.fill.values import Fill
from rasterpca.core.methods import method_named
from rasterpca.core.model import Model, check_analysis, component_names
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.cube.bands import NODATA_GIVEN, Bands, Labels, band_labels
from rasterpca.cube.foreign import Cube, Data, check_bands_come_first
from rasterpca.cube.measurements import measurements_of
from rasterpca.cube.pixels import Pixels, Scene
from rasterpca.engine.cluster import connected
from rasterpca.errors import ModelError, NotFittedError, TableError
from rasterpca.io.locations import output_path
from rasterpca.io.model_file import read_model, write_model
from rasterpca.io.write.staging import staged
from rasterpca.options import (
    COMPONENTS,
    DIM,
    NODATA,
    Analysis,
    Nodata,
    PathLike,
    ResourceKeywords,
    Resources,
)
from rasterpca.options.declaration import with_parameters
from rasterpca.options.parsing import parse_fills

if TYPE_CHECKING:
    from pandas import DataFrame

Components = int | float | str | None


@dataclass(eq=False, repr=False)
class PCA(Analysis, Transformer):
    """Principal components of the bands of a raster, or of the columns of a table.

    Statistics are float64, with divisor n - 1, over every pixel that is valid in all bands.
    It takes a DataArray or Dataset, a (band, y, x) array, or a table of (sample, band). Lazy input
    gives lazy results. Further dimensions, such as time, are pooled in the fit and kept in results.

    Examples
    --------
    >>> bands = np.array([[[0, 3, 6]], [[0, 4, 8]]])
    >>> pca = PCA(n_components=1).fit(bands)
    >>> pca.components_.round(6).tolist(), pca.transform(bands).round(6).tolist()
    ([[0.6, 0.8]], [[[-5.0, 0.0, 5.0]]])
    """

    n_components: Annotated[Components, COMPONENTS] = None
    _: KW_ONLY
    nodata: Annotated[Nodata, NODATA] = None
    dim: Annotated[Hashable | None, DIM] = None

    # What a fit leaves. The statistics outlive a `partial_fit` on too few pixels for a model.
    _model: Model | None = field(default=None, init=False)
    _statistics: Statistics | None = field(default=None, init=False)
    _labels: Labels | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        """As in scikit-learn, parameters stay as they were given, and `fit` checks them."""

    @classmethod
    def from_model(cls, model: Model) -> Self:
        pca = cls(**{name: getattr(model.analysis, name) for name in Analysis.declared()})
        pca._model, pca._statistics = model, model.statistics
        return pca

    def fit(
        self, X: "Data | DataFrame", y: object = None, **resources: Unpack[ResourceKeywords]
    ) -> Self:
        """Measure the bands, as a rule in one pass, and find their principal axes.

        Parameters
        ----------
        X
            A cube or a table.
        y
            Ignored, as by every transformer in a scikit-learn pipeline.
        threads, memory, scheduler, progress
            As in `rasterpca.run`.

        Returns
        -------
        This estimator, fitted.
        """
        check_bands_come_first(X)
        analysis, bands = self._analysis(X), self._bands(X, least_samples=2)
        with connected(Resources.parse(**resources)) as connection:
            self._model = fit_model(self._pixels(X, bands, connection), analysis)
        self._statistics, self._labels = self._model.statistics, bands.labels
        self._remember_columns(X)
        return self

    def partial_fit(
        self, X: "Data | DataFrame", y: object = None, **resources: Unpack[ResourceKeywords]
    ) -> Self:
        """Like `fit`, but add a scene, on any grid, to all the pixels so far."""
        analysis, earlier = self._analysis(X), self._statistics
        bands = self._bands(X, earlier)
        if earlier and earlier.noise_variance is not None:
            raise ModelError(
                "This model was written by denoise, whose noise estimate cannot be continued. "
                "Fit a new PCA instead."
            )
        if analysis.robust or method_named(analysis.method).needs_sample:
            what = "--robust" if analysis.robust else f"--method {analysis.method}"
            raise ModelError(
                f"A fit with {what} iterates over all its pixels, so it cannot be continued. "
                "Call fit, or rasterpca.fit with scenes."
            )
        if earlier and earlier.extra.keys() != method_named(analysis.method).extra.keys():
            raise ModelError(
                "The method has changed since the first scene. Call fit to start anew."
            )
        if earlier:
            earlier.order_of(bands.variables)  # refuse other bands before reading them
        check_analysis(bands.sources, analysis)
        with connected(Resources.parse(**resources)) as connection:
            pixels = with_weights(self._pixels(X, bands, connection), analysis)
            statistics, model = first_pass(pixels, analysis), None
            statistics = earlier.merge(statistics) if earlier else statistics
            if earlier and analysis.noise is not None:  # the same frame must not count twice
                statistics = replace(statistics, extra=earlier.extra)
            if statistics.is_enough:
                model = Model.fit(fit_gaps(statistics, None if earlier else pixels), analysis)
        self._model, self._statistics = model, statistics
        if not earlier:
            self._labels = bands.labels
            self._remember_columns(X)
        return self

    @overload
    def transform(self, X: Cube, *, dtype: str | None = None) -> Cube: ...
    @overload
    def transform(self, X: xr.Dataset, *, dtype: str | None = None) -> xr.DataArray: ...
    @overload
    def transform(self, X: "DataFrame", *, dtype: str | None = None) -> Array: ...
    def transform(self, X: Any, *, dtype: str | None = None) -> Any:
        """Project bands onto the kept components: (x - mean) times each eigenvector.

        Parameters
        ----------
        X
            A cube or a table with the bands of the fit, in any order if they have names.
        dtype
            The scores' type. By default float32 for a cube, and the float type of a table.

        Returns
        -------
        Scores in the form of `X`, with `component` in place of its bands.
        """
        return self._scores(X, self._projection(X), dtype)

    @overload
    def fit_transform(
        self, X: Cube, y: object = None, **resources: Unpack[ResourceKeywords]
    ) -> Cube: ...
    @overload
    def fit_transform(
        self, X: xr.Dataset, y: object = None, **resources: Unpack[ResourceKeywords]
    ) -> xr.DataArray: ...
    @overload
    def fit_transform(
        self, X: "DataFrame", y: object = None, **resources: Unpack[ResourceKeywords]
    ) -> Array: ...
    def fit_transform(self, X: Any, y: object = None, **resources: Unpack[ResourceKeywords]) -> Any:
        """`fit`, and then `transform` the same pixels."""
        self.fit(X, **resources)
        return self._scores(X, self._projection(X, Resources(**resources), is_searched=True), None)

    def inverse_transform(self, X: Cube, *, dtype: str | None = None) -> Cube:
        """Turn scores back into bands, in their own units. Components left out count as zero."""
        model, scores = self.model, table_as_cube(X) if is_table(X) else X
        if isinstance(scores, xr.DataArray) and "component" in scores.coords:
            is_one_selected = scores["component"].ndim == 0
            scores = scores.expand_dims("component") if is_one_selected else scores
        dim = "component" if "component" in getattr(scores, "dims", ()) else None
        given = Bands.of(scores, dim)
        labels = self._labels or band_labels(self.dim or "band", model.statistics.variables)
        return _like(X, bands_from_scores(model, given, dtype or model.statistics.dtype, labels))

    @overload
    def reconstruct(self, X: Cube, k: Components = None, *, dtype: str | None = None) -> Cube: ...
    @overload
    def reconstruct(
        self, X: xr.Dataset, k: Components = None, *, dtype: str | None = None
    ) -> xr.DataArray: ...
    def reconstruct(self, X: Any, k: Components = None, *, dtype: str | None = None) -> Any:
        """Rebuild bands from their top `k` components: by default, those that the model keeps."""
        projection = self._projection(X)
        kept = self.n_components_ if k is None else self.model.count(k)
        return _like(X, projection.rebuilt(kept, dtype or projection.bands.dtype))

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
    def variance_table_(self) -> "DataFrame":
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
        changed = (
            f"{name}=<{type(value).__name__}>" if getattr(value, "ndim", 0) else f"{name}={value!r}"
            for name, value in self.get_params().items()
            if repr(value) != repr(getattr(PCA, name))
        )
        call = f"PCA({', '.join(changed)})"
        if self._model is None:
            return call
        share = self.explained_variance_ratio_.sum()
        return (
            f"<{call} of {len(self.mean_)} bands and {self.n_samples_:,} pixels: "
            f"{self.n_components_} components, {share:.2%} of the {self.model.method.ranked_by}>"
        )

    def _repr_html_(self) -> str | None:
        if self._model is None:
            return None
        tables = self.variance_table_, self.loadings_.to_pandas()
        shown = (table.to_html(max_rows=12, max_cols=14) for table in tables)
        return f"<p>{escape(repr(self)[1:-1])}</p>{''.join(shown)}"

    def _bands(self, data: Any, fitted: Statistics | None = None, least_samples: int = 1) -> Bands:
        fills = parse_fills(self.nodata)
        if not is_table(data):
            return measurements_of(data, self.dim, fills)
        cube = table_as_cube(data, least_samples)
        if fitted and len(cube) != len(fitted.variables):
            raise TableError(
                f"X has {len(cube)} features, but PCA is expecting {len(fitted.variables)} "
                "features as input. A table has a row for each sample and a column for each band."
            )
        if len(cube) < 2:
            raise TableError("X has 1 feature(s), and PCA needs two or more bands.")
        return Bands.of(cube, fills=fills)

    def _analysis(self, data: Any) -> Analysis:
        """The settings for a fit. As in scikit-learn, a table's columns get no check of units."""
        analysis = Analysis.of(self)
        if hasattr(self.weights, "iloc") and hasattr(data, "iloc") and self.weights.index.is_unique:
            analysis.weights = self.weights.reindex(data.index)  # a Series goes by its index
        return replace(analysis, standardize=bool(self.standardize)) if is_table(data) else analysis

    def _pixels(self, data: Any, bands: Bands, resources: Resources) -> Pixels:
        if is_weighted(self) and bands.pixels.ndim > 2:
            bands = bands.as_images()
        scene = Scene(bands, finds_fill=self.nodata is None and not is_table(data))
        if fills := parse_fills(self.nodata):  # so that a saved model knows them
            packed = (tuple(map(one.unpacked, fills)) for one in bands.packings)
            scene.fill = Fill(tuple(packed))
        return Pixels([scene], resources)

    def _projection(
        self, data: Any, resources: Resources | None = None, is_searched: bool = False
    ) -> Projection:
        """Without the fit's fill and the scene's own, unless that `is_searched` for already."""
        statistics, bands = self.model.statistics, self._bands(data, self._statistics)
        if self.nodata is None and not bands.labelled.attrs.get(NODATA_GIVEN):
            places = np.argsort(statistics.order_of(bands.variables)).tolist()
            fill = (statistics.fill or Fill.none(len(places))).taking(places)
            if not (is_searched or is_table(data)):
                fill |= scene_fill(bands)
            bands = bands.without(fill)
        return Projection(self.model, bands, resources)

    def _scores(self, data: Any, projection: Projection, dtype: str | None) -> Any:
        natural = projection.bands.dtype if is_table(data) else self.model.score_dtype
        scores = _like(data, projection.scores(dtype or natural))
        return self._as_output(scores, data) if is_table(data) else scores


PCA.__doc__ = with_parameters(PCA, PCA)


def load_model(path: PathLike) -> PCA:
    """Read a fitted PCA.

    Parameters
    ----------
    path
        A model.json that `PCA.save` or a command wrote, in this release or an earlier one.

    Returns
    -------
    The estimator, which can also go on with `partial_fit`.

    Examples
    --------
    >>> PCA(2).fit(rasterpca.open_bands("data/b*.tif")).save("model.json")
    >>> load_model("model.json").n_components_
    2
    """
    return PCA.from_model(read_model(os.fspath(path)))


def _like(given: Any, result: Any) -> Any:
    """The result as an array of samples by columns if a table was `given`, else as it is."""
    return result.transpose(SAMPLE, ...).data if is_table(given) else result
