"""model.json: a fitted model with exact floats. docs/models.md describes the format."""

from __future__ import annotations

import os
from dataclasses import asdict
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np

from rasterpca.core.encoding import Encoding
from rasterpca.core.model import Model, check_analysis
from rasterpca.core.moments import Moments
from rasterpca.core.statistics import Statistics
from rasterpca.core.strips import Array
from rasterpca.core.variables import Dropped, Variable
from rasterpca.errors import ModelError, RasterPCAError
from rasterpca.io.documents import parse_json
from rasterpca.io.json_text import write_json
from rasterpca.io.locations import is_url, local_path, shown
from rasterpca.options import MIB, Analysis

FORMAT = "rasterpca model"
VERSION = 1
LARGEST_MODEL_BYTES = 512 * MIB  # an MNF of 2,048 bands takes about 300 MB


def write_model(path: Path, model: Model) -> None:
    document = {
        "format": FORMAT,
        "version": VERSION,
        "id": model.id,
        "checksum": _checksum(model),
        "bands": [asdict(variable) for variable in model.statistics.variables],
        "dtype": model.statistics.dtype,
        "settings": asdict(model.analysis),
        "n_pixels": model.moments.count,
        "mean": model.moments.mean,
        "scatter": model.moments.scatter,
        "eigenvalues": model.eigenvalues,
        "eigenvectors": model.eigenvectors,
    }
    statistics = model.statistics
    if statistics.noise:
        document["noise"] = {
            "n_pairs": statistics.noise.count,
            "mean": statistics.noise.mean,
            "scatter": statistics.noise.scatter,
        }
    if statistics.encoding:
        document["storage"] = asdict(statistics.encoding)
    if statistics.dropped:
        document["dropped"] = [{"index": n, "band": asdict(band)} for n, band in statistics.dropped]
    write_json(path, document)


def read_model(path: str) -> Model:
    if is_url(path):
        raise ModelError(f"{shown(path)} is a URL, and a model must be a file. Download it first.")
    file = local_path(path)
    try:
        document = _document(file)
        _check_format(document, path)
        model = _model(document)
        is_intact = (
            document["checksum"] == _checksum(model)
            if "checksum" in document
            else _is_consistent(model)
        )
        if model.id != document["id"] or not is_intact:
            raise ValueError("its numbers or settings are not those that were saved")
        return model
    except OSError as error:
        raise ModelError(f"{shown(path)} cannot be read ({error.strerror}).") from None
    except ModelError:
        raise
    except (KeyError, TypeError, ValueError, RasterPCAError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ModelError(f"{shown(path)} is damaged ({cause}). Fit the model again.") from None


def _document(file: Path) -> Any:
    """None for a file that is not worth reading, such as a raster."""
    with file.open("rb") as stream:
        if (
            os.fstat(stream.fileno()).st_size > LARGEST_MODEL_BYTES
            or b"{" not in stream.peek()[:64]
        ):
            return None
        return parse_json(stream.read(LARGEST_MODEL_BYTES))


def _checksum(model: Model) -> str:
    """Covers the moments, which `id` leaves out."""
    digest = sha256(model.id.encode())
    for moments in filter(None, (model.moments, model.statistics.noise)):
        for numbers in ([moments.count], moments.mean, moments.scatter):
            digest.update(np.ascontiguousarray(numbers, "<f8").data)
    return digest.hexdigest()[:16]


def _is_consistent(model: Model) -> bool:
    """Files of release 0.1.0 have no checksum, but their axes must give their covariance back."""
    if model.analysis.method != "pca":
        return True
    rebuilt = model.eigenvectors.T * model.eigenvalues @ model.eigenvectors
    stored = model.moments.covariance / np.outer(model.band_divisor, model.band_divisor)
    return bool(abs(rebuilt - stored).max() <= 1e-9 * model.eigenvalues[0])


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
    size = len(variables)
    eigenvalues = _numbers(document, "eigenvalues", size)
    eigenvectors = _numbers(document, "eigenvectors", size, size)
    is_mnf = analysis.method == "mnf"
    has_unit_axes = np.allclose(np.linalg.norm(eigenvectors, axis=1), 1)
    if eigenvalues.min() < 0 or (analysis.method == "pca" and not has_unit_axes):
        raise ValueError("it has a negative eigenvalue, or an eigenvector that is not of length 1")
    statistics = Statistics(
        variables,
        document["dtype"],
        _moments(document, "n_pixels", size),
        _moments(document["noise"], "n_pairs", size) if is_mnf or "noise" in document else None,
        _storage(document["storage"], size) if "storage" in document else None,
        _dropped(document.get("dropped", []), size),
    )
    return Model(statistics, analysis, eigenvalues, eigenvectors)


def _moments(section: dict[str, Any], count: str, size: int) -> Moments:
    mean, scatter = _numbers(section, "mean", size), _numbers(section, "scatter", size, size)
    return Moments(section[count], mean, scatter)


def _storage(section: dict[str, Any], size: int) -> Encoding:
    scales, offsets = (_numbers(section, key, size).tolist() for key in ("scales", "offsets"))
    fills = [] if section["fill"] is None else [section["fill"]]
    return Encoding.common([section["dtype"]], [fills], scales, offsets)


def _dropped(records: list[dict[str, Any]], size: int) -> Dropped:
    indexes = [record["index"] for record in records]
    if indexes != sorted(set(indexes) & set(range(size + len(records)))):
        raise ValueError(f"the dropped bands are at {indexes}")
    return tuple((record["index"], Variable(**record["band"])) for record in records)


def _numbers(section: dict[str, Any], key: str, *shape: int) -> Array:
    array = np.array(section[key], float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"{key!r} is not {' x '.join(map(str, shape))} numbers")
    return array
