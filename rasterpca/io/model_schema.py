"""The format of model.json, which docs/models.md describes.

Each field's name is a key in files that users keep, so none may be renamed or removed.
"""

from typing import Annotated, Literal

import numpy as np
from msgspec import UNSET, Meta, Struct, UnsetType

FORMAT, VERSION = "rasterpca model", 1

Weight = Annotated[float, Meta(gt=0)]  # the sum of the pixels' weights, if they had any


class Header(Struct):
    format: object = None
    version: int = VERSION


class Band(Struct, forbid_unknown_fields=True):
    name: str
    role: str | None = None
    wavelength: int | float | None = None
    unit: str | None = None
    identified: bool = False
    counts: bool | None = None
    position: int | None = None


class Settings(Struct, forbid_unknown_fields=True):
    n_components: int | float | str | None = None
    standardize: bool | int = False
    scaling: str = "none"
    method: str = "pca"
    fill_gaps: bool | int = False
    flip: tuple[int, ...] = ()
    rotate: str | UnsetType = UNSET
    weights: str | UnsetType = UNSET
    noise: str | UnsetType = UNSET
    robust: bool | UnsetType = UNSET


class PairMoments(Struct):
    n_pairs: int
    mean: np.ndarray
    scatter: np.ndarray
    weight: Weight | UnsetType = UNSET


class Storage(Struct):
    dtype: str
    fill: int | float | None
    scales: tuple[int | float, ...]
    offsets: tuple[int | float, ...]


class FoundFill(Struct):
    values: list[tuple[float, ...]]
    joint: list[float]
    fringe: tuple[float, float] | None


class Gaps(Struct):
    factors: Annotated[int, Meta(ge=0)]
    groups: list[Annotated[int, Meta(ge=0, lt=2**31)]]
    correlations: list[list[Annotated[float, Meta(ge=0, le=1)]]]


class DroppedBand(Struct):
    index: int
    band: Band


class ModelFile(Struct, kw_only=True):
    format: str = FORMAT
    version: int = VERSION
    id: str
    checksum: str | UnsetType = UNSET
    bands: list[Band]
    dtype: Literal["float32", "float64"]
    settings: Settings
    n_pixels: Annotated[int, Meta(ge=2)]
    mean: np.ndarray
    scatter: np.ndarray
    weight: Weight | UnsetType = UNSET
    eigenvalues: np.ndarray
    eigenvectors: np.ndarray
    noise: PairMoments | UnsetType = UNSET
    other_moments: dict[str, PairMoments] | UnsetType = UNSET
    storage: Storage | UnsetType = UNSET
    dropped: list[DroppedBand] | UnsetType = UNSET
    fill: FoundFill | UnsetType = UNSET
    gaps: Gaps | UnsetType = UNSET
