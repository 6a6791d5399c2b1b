"""model.json: a fitted model with exact floats. docs/outputs.md describes the format."""

from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from rasterpca.core.model import Model, check_analysis
from rasterpca.core.moments import Moments
from rasterpca.core.sample import Sample
from rasterpca.core.strips import Array
from rasterpca.core.variables import Variable
from rasterpca.errors import ModelError, RasterPCAError
from rasterpca.io.json_text import write_json
from rasterpca.io.locations import is_url, shown
from rasterpca.options import Analysis

FORMAT = "rasterpca model"
VERSION = 1


def write_model(path: Path, model: Model) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "id": model.id,
        "bands": [asdict(variable) for variable in model.sample.variables],
        "dtype": model.sample.dtype,
        "settings": asdict(model.analysis),
        "n_pixels": model.moments.count,
        "mean": model.moments.mean,
        "scatter": model.moments.scatter,
        "eigenvalues": model.eigenvalues,
        "eigenvectors": model.eigenvectors,
    }
    write_json(path, document)


def read_model(path: str) -> Model:
    if is_url(path):
        raise ModelError(f"{shown(path)} is a URL, and a model must be a file. Download it first.")
    try:
        document = json.loads(Path(path).read_bytes())
        _check_format(document, path)
        model = _model(document)
        if model.id != document["id"]:
            raise ValueError("its numbers or settings are not those that were saved")
        return model
    except OSError as error:
        raise ModelError(f"{shown(path)} cannot be read ({error.strerror}).") from None
    except ModelError:
        raise
    except (KeyError, TypeError, ValueError, RasterPCAError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelError(f"{shown(path)} is damaged ({cause}). Fit the model again.") from None


def _check_format(document: Any, path: str) -> None:
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise ModelError(f"{shown(path)} is not a rasterpca model. Give a result's model.json.")
    if document["version"] > VERSION:
        raise ModelError(
            f"{shown(path)} has format version {document['version']}, and this rasterpca reads "
            f"up to {VERSION}. Upgrade rasterpca."
        )


def _model(document: dict[str, Any]) -> Model:
    variables = tuple(Variable(**band) for band in document["bands"])
    if not all(isinstance(variable.name, str) for variable in variables):
        raise ValueError("a band has no name")
    analysis = Analysis(**document["settings"])
    check_analysis([variable.name for variable in variables] or ["none"], analysis)
    if document["dtype"] not in ("float32", "float64"):
        raise ValueError(f"'dtype' is {document['dtype']}")
    if document["n_pixels"] < 2:
        raise ValueError(f"'n_pixels' is {document['n_pixels']}")
    vector, matrix = (len(variables),), (len(variables),) * 2

    def numbers(key: str, shape: tuple[int, ...]) -> Array:
        array = np.array(document[key], float)
        if array.shape != shape or not np.isfinite(array).all():
            raise ValueError(f"{key!r} is not {' x '.join(map(str, shape))} numbers")
        return array

    moments = Moments(document["n_pixels"], numbers("mean", vector), numbers("scatter", matrix))
    eigenvalues, eigenvectors = numbers("eigenvalues", vector), numbers("eigenvectors", matrix)
    if eigenvalues.min() < 0 or not np.allclose(np.linalg.norm(eigenvectors, axis=1), 1):
        raise ValueError("it has a negative eigenvalue, or an eigenvector that is not of length 1")
    return Model(Sample(variables, document["dtype"], moments), analysis, eigenvalues, eigenvectors)
