"""The estimator, with scikit-learn's vocabulary."""

from __future__ import annotations

from collections.abc import Hashable
from pathlib import Path
from typing import Any, Self

from rasterpca.arrays import FIT, Bands, Data, band_coordinates
from rasterpca.chunked import mapped, moments_of, too_few_pixels
from rasterpca.core.affine import AffineMap
from rasterpca.core.model import Model, check_analysis, check_units
from rasterpca.core.strips import Array
from rasterpca.errors import InputError, ModelError
from rasterpca.io.model_file import read_model, write_model
from rasterpca.io.staging import staged
from rasterpca.options import Analysis, PathLike, Resources, Scaling

SCORE_TYPE = "float32"


class PCA:
    """Principal components of the bands of a raster.

    Statistics are float64, with divisor n - 1, over every pixel that is valid in all bands.
    Lazy input gives lazy results, and NumPy arrays, shaped (band, y, x), give NumPy arrays.

    Parameters
    ----------
    n_components
        A count, or a share of the variance to reach (0.99 or ``"99%"``). None keeps all.
    standardize
        Decompose the correlation matrix, not the covariance matrix.
    scaling
        ``"whiten"`` divides scores by the root of their eigenvalue; ``"sqrt"`` multiplies.
    dim
        The dimension of the variables: by default ``band``, else the only one that is not spatial.

    Examples
    --------
    >>> import numpy as np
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
        dim: Hashable | None = None,
    ) -> None:
        self.analysis = Analysis(
            n_components=n_components, standardize=standardize, scaling=scaling
        )
        self.dim = dim
        self._model: Model | None = None

    @classmethod
    def from_model(cls, model: Model) -> Self:
        pca = cls()
        pca.analysis, pca._model = model.analysis, model
        return pca

    def fit(self, cube: Data) -> Self:
        """Measure the bands, in one pass, and find their principal axes."""
        self._model = fit_model(Bands.of(cube, self.dim), self.analysis, Resources())
        return self

    def transform(self, cube: Data) -> Any:
        """Scores, float32, shaped (component, y, x): (x - mean) times each eigenvector."""
        bands, k = self._checked(cube), self.n_components_
        scores = mapped(self.model.projection(k), bands.pixels, SCORE_TYPE)
        return bands.like_given(scores, "component", {"component": range(1, k + 1)})

    def fit_transform(self, cube: Data) -> Any:
        return self.fit(cube).transform(cube)

    def inverse_transform(self, scores: Data) -> Any:
        """Bands, in their own units, from scores. Components left out count as zero."""
        given = Bands.of(
            scores, "component" if "component" in getattr(scores, "dims", ()) else None
        )
        numbers = given.component_numbers
        if max(numbers) > len(self.model.variables):
            raise ModelError(
                f"The scores go up to component {max(numbers)}, and the model has only "
                f"{len(self.model.variables)}. Give the scores that this model made."
            )
        return self._as_bands(given, self.model.inverse(numbers))

    def reconstruct(self, cube: Data, k: int | float | str | None = None) -> Any:
        """Bands rebuilt from their top `k` components: by default, those that the model keeps."""
        count = self.n_components_ if k is None else self.model.count(k)
        return self._as_bands(self._checked(cube), self.model.reconstruction(count))

    def save(self, path: PathLike, *, overwrite: bool = True) -> None:
        """Write the model as JSON, whole or not at all. `load_model` reads it back."""
        target = Path(path)
        with staged(target.parent, [target.name], overwrite=overwrite) as folder:
            write_model(folder / target.name, self.model)

    @property
    def model(self) -> Model:
        if self._model is None:
            raise NotFittedError("This PCA is not fitted yet. Call fit first.")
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

    def _checked(self, cube: Data) -> Bands:
        bands, names = Bands.of(cube, self.dim), self.model.names
        if len(bands.pixels) != len(names):
            raise ModelError(
                f"The model has {len(names)} bands ({', '.join(names)}) and the input has "
                f"{len(bands.pixels)}. Give the bands that it was fitted on."
            )
        return bands

    def _as_bands(self, given: Bands, affine: AffineMap) -> Any:
        dim = self.dim or "band"
        pixels = mapped(affine, given.pixels, self.model.dtype)
        return given.like_given(pixels, dim, band_coordinates(dim, self.model.variables))


class NotFittedError(ModelError, AttributeError):
    """Also an AttributeError, so that ``hasattr(pca, "mean_")`` tells whether it is fitted."""


def fit_model(bands: Bands, analysis: Analysis, resources: Resources) -> Model:
    check_analysis(bands.sources, analysis)
    check_units(bands.variables, analysis)
    moments = moments_of(bands.with_fit_mask, resources)
    if moments.count < 2:
        if FIT in bands.labelled.coords and moments_of([bands.pixels], resources).count >= 2:
            raise InputError("The fit mask and the clouds leave under two valid pixels to fit.")
        raise too_few_pixels(bands.pixels, bands.sources, resources)
    return Model.fit(bands.variables, bands.dtype, analysis, moments)


def load_model(path: PathLike) -> PCA:
    """The fitted PCA that `PCA.save` or a command wrote to `path`."""
    return PCA.from_model(read_model(Path(path)))
