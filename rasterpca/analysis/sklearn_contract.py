"""What scikit-learn expects of a transformer. We import it only when it calls us."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np

from rasterpca.analysis.tables import column_names
from rasterpca.core.model import Model, component_names
from rasterpca.errors import OptionError, TableError
from rasterpca.options.declaration import Options

if TYPE_CHECKING:
    from sklearn.utils import Tags


class Transformer(Options):
    """Parameters, feature names and tags, for a dataclass of options that has a fitted `model`."""

    feature_names_in_: np.ndarray

    @property
    def model(self) -> Model:
        raise NotImplementedError

    @property
    def n_features_in_(self) -> int:
        return len(self.model.names)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The constructor's parameters, by name."""
        return {name: getattr(self, name) for name in self.declared()}

    def set_params(self, **parameters: Any) -> Self:
        """Change some of the constructor's parameters. They take effect at the next `fit`."""
        self.check_keywords(parameters)
        vars(self).update(parameters)
        return self

    def get_feature_names_out(self, input_features: Sequence[str] | None = None) -> np.ndarray:
        """The kept components' names: PC1, PC2 and so on."""
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise TableError(
                    f"input_features should have length equal to the {self.n_features_in_} bands."
                )
            if list(input_features) != list(getattr(self, "feature_names_in_", input_features)):
                raise TableError("input_features is not equal to feature_names_in_.")
        return np.array(component_names(self.model.n_components), object)

    def set_output(self, *, transform: Literal["default", "pandas"] | None = None) -> Self:
        """Choose whether the scores of a table are an array or a DataFrame."""
        if transform not in (None, "default", "pandas"):
            raise OptionError(f"transform={transform!r} is neither 'default' nor 'pandas'.")
        if transform:
            self._sklearn_output_config = {"transform": transform}  # which `clone` copies
        return self

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "model")

    def __sklearn_tags__(self) -> Tags:
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        return Tags(
            estimator_type=None,
            target_tags=TargetTags(required=False),
            transformer_tags=TransformerTags(preserves_dtype=["float64", "float32"]),
            input_tags=InputTags(allow_nan=True),
        )

    def _remember_columns(self, table: Any) -> None:
        vars(self).pop("feature_names_in_", None)
        if (names := column_names(table)) is not None:
            self.feature_names_in_ = names

    def _as_output(self, scores: Any, table: Any) -> Any:
        sklearn = sys.modules.get("sklearn")
        default = sklearn.get_config()["transform_output"] if sklearn else "default"
        if getattr(self, "_sklearn_output_config", {}).get("transform", default) != "pandas":
            return scores
        from pandas import DataFrame

        index = table.index if isinstance(table, DataFrame) else None
        return DataFrame(scores, index, self.get_feature_names_out())
