"""Writes a model as model.json, with exact floats, and reads it back if it is intact."""

from __future__ import annotations

import json
import os
from dataclasses import replace
from hashlib import sha256
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec import UNSET, UnsetType

from rasterpca.core.encoding import Encoding
from rasterpca.core.fill.values import Fill
from rasterpca.core.gaps.fitting import GapFit
from rasterpca.core.gaps.spreading import LAGS, Spreading
from rasterpca.core.model import Model, check_analysis
from rasterpca.core.moments import Moments
from rasterpca.core.statistics import Statistics
from rasterpca.core.variables import Variable
from rasterpca.errors import ModelError, RasterPCAError
from rasterpca.io import model_schema as schema
from rasterpca.io.json_text import write_json
from rasterpca.io.locations import is_url, local_path, shown
from rasterpca.options import MIB, Analysis

LARGEST_MODEL_BYTES = 512 * MIB  # an MNF of 2,048 bands takes about 300 MB
# The format keeps the denoiser's noise variances as the scatter of two pairs with a mean of 0.
PAIRS_OF_GIVEN_NOISE = 2


def write_model(path: Path, model: Model) -> None:
    statistics, analysis, encoding = model.statistics, model.analysis, model.statistics.encoding
    extra = {
        name: schema.PairMoments(one.count, one.mean, one.scatter, _weight(one))
        for name, one in statistics.extra.items()
    }
    if (variance := statistics.noise_variance) is not None:
        extra["noise"] = schema.PairMoments(PAIRS_OF_GIVEN_NOISE, 0 * variance, np.diag(variance))
    file = schema.ModelFile(
        id=model.id,
        bands=list(map(_band_record, statistics.variables)),
        dtype="float32" if statistics.dtype == "float32" else "float64",
        settings=schema.Settings(
            analysis.n_components,
            bool(analysis.standardize),
            analysis.scaling,
            analysis.method,
            analysis.fill_gaps,
            analysis.flips,
            analysis.rotate or UNSET,
            source_name(analysis.weights) or UNSET,
            source_name(analysis.noise) or UNSET,
            analysis.robust or UNSET,
        ),
        n_pixels=model.moments.count,
        mean=model.moments.mean,
        scatter=model.moments.scatter,
        weight=_weight(model.moments),
        eigenvalues=model.eigenvalues,
        eigenvectors=model.eigenvectors,
        noise=extra.pop("noise", UNSET),
        other_moments=extra or UNSET,
        dropped=[schema.DroppedBand(n, _band_record(one)) for n, one in statistics.dropped]
        or UNSET,
    )
    if encoding:
        file.storage = schema.Storage(
            encoding.dtype, encoding.fill, encoding.scales, encoding.offsets
        )
    if fill := statistics.fill:
        file.fill = schema.FoundFill(list(fill.values), list(fill.joint), fill.fringe)
    if (fit := statistics.gap_fit) and (fit.rank or fit.spreading):
        parts = (fit.spreading.groups, fit.spreading.correlations) if fit.spreading else ((), ())
        file.gaps = schema.Gaps(fit.rank, *(np.asarray(part).tolist() for part in parts))
    file.checksum = _checksum(file)
    write_json(path, file)


def read_model(path: str) -> Model:
    if is_url(path):
        raise ModelError(f"{shown(path)} is a URL, and a model must be a file. Download it first.")
    local = local_path(path)
    try:
        file = _decoded(_text(local), path)
        model = _model(file)
        is_intact = file.checksum == _checksum(file) if file.checksum else _is_consistent(model)
        if model.id != file.id or not is_intact:
            raise ValueError("its numbers or settings are not those that were saved")
        return model
    except OSError as error:
        raise ModelError(f"{shown(path)} cannot be read ({error.strerror}).") from None
    except ModelError:
        raise
    except (RecursionError, TypeError, ValueError, msgspec.DecodeError, RasterPCAError) as error:
        cause = str(error).rstrip(".")
        raise ModelError(f"{shown(path)} is damaged ({cause}). Fit the model again.") from None


def _text(path: Path) -> str:
    """The file's text, or "{}" if it is too large or cannot be JSON, as a raster cannot."""
    with path.open("rb") as file:
        if os.fstat(file.fileno()).st_size > LARGEST_MODEL_BYTES or b"{" not in file.peek()[:64]:
            return "{}"
        data = file.read(LARGEST_MODEL_BYTES)
    return data.decode(json.detect_encoding(data))


def _decoded(text: str, path: str) -> schema.ModelFile:
    header = msgspec.json.decode(text, type=schema.Header)
    if header.format != schema.FORMAT:
        raise ModelError(f"{shown(path)} is not a rasterpca model. Give a result's model.json.")
    if header.version > schema.VERSION:
        raise ModelError(
            f"{shown(path)} has format version {header.version}, and this rasterpca reads "
            f"up to {schema.VERSION}. Upgrade rasterpca."
        )
    return msgspec.json.decode(
        text, type=schema.ModelFile, dec_hook=lambda _, numbers: np.array(numbers, float)
    )


def _model(file: schema.ModelFile) -> Model:
    size, storage, dropped = len(file.bands), file.storage, file.dropped or []
    if (fill := file.fill) and len(fill.values) != size:
        raise ValueError(f"'fill' is not for {size} bands")
    settings: Any = file.settings  # whose words `Analysis` checks
    analysis = Analysis(
        n_components=settings.n_components,
        standardize=settings.standardize,
        scaling=settings.scaling,
        method=settings.method,
        fill_gaps=settings.fill_gaps,
        flip=settings.flip,
        rotate=settings.rotate or None,
        weights=settings.weights or None,
        noise=settings.noise or None,
        robust=bool(settings.robust),
    )
    check_analysis([band.name for band in file.bands] or ["none"], analysis)
    _check_numbers(file, size)
    indexes = [record.index for record in dropped]
    if indexes != sorted(set(indexes) & set(range(size + len(dropped)))):
        raise ValueError(f"the dropped bands are at {indexes}")
    extra = {
        name: Moments(one.n_pairs, one.mean, one.scatter, one.weight or 0)
        for name, one in _pairs(file).items()
    }
    names, variance, encoding = set(extra), None, None
    if file.noise and file.noise.n_pairs == PAIRS_OF_GIVEN_NOISE and not file.noise.mean.any():
        variance = extra.pop("noise").scatter.diagonal()
    if storage:
        fills = [] if storage.fill is None else [storage.fill]
        encoding = Encoding.common([storage.dtype], [fills], storage.scales, storage.offsets)
    statistics = Statistics(
        tuple(map(_variable, file.bands)),
        file.dtype,
        Moments(file.n_pixels, file.mean, file.scatter, file.weight or 0),
        extra,
        variance,
        encoding,
        tuple((record.index, _variable(record.band)) for record in dropped),
        Fill(tuple(fill.values), tuple(fill.joint), fill.fringe) if fill else None,
    )
    if file.gaps:
        statistics = replace(statistics, gap_fit=_gap_fit(file.gaps, statistics.complete))
    model = Model(statistics, analysis, file.eigenvalues, file.eigenvectors)
    if missing := model.method.extra.keys() - names:
        raise ValueError(f"{min(missing)!r} is missing")
    has_unit_axes = np.allclose(np.linalg.norm(file.eigenvectors, axis=1), 1)
    if file.eigenvalues.min() < 0 or (model.is_orthonormal and not has_unit_axes):
        raise ValueError("it has a negative eigenvalue, or an eigenvector that is not of length 1")
    return model


def _gap_fit(gaps: schema.Gaps, moments: Moments) -> GapFit:
    size, groups, correlations = len(moments.mean), *map(np.array, (gaps.groups, gaps.correlations))
    is_shaped = (len(groups), correlations.shape) in ((0, (0,)), (size, (size, len(LAGS))))
    if gaps.factors >= size or not is_shaped:
        raise ValueError(f"'gaps' is not for {size} bands")
    spreading = Spreading(groups, correlations) if correlations.any() else None
    return GapFit(moments, rank=gaps.factors, spreading=spreading)


def _check_numbers(file: schema.ModelFile, size: int) -> None:
    """Each list must have a finite number for each band, and each matrix for each pair."""
    records: list[Any] = [file, *_pairs(file).values(), file.storage]
    for record in filter(None, records):
        for key, value in msgspec.structs.asdict(record).items():
            shape = (size, size) if key in ("scatter", "eigenvectors") else (size,)
            is_numbers = isinstance(value, np.ndarray | tuple)
            if is_numbers and (np.shape(value) != shape or not np.isfinite(value).all()):
                raise ValueError(f"{key!r} is not {' x '.join(map(str, shape))} numbers")


def _pairs(file: schema.ModelFile) -> dict[str, schema.PairMoments]:
    return ({"noise": file.noise} if file.noise else {}) | (file.other_moments or {})


def _checksum(file: schema.ModelFile) -> str:
    """A digest of the model's `id` and of the moments, which `id` leaves out."""
    digest, pairs = sha256(file.id.encode()), sorted(_pairs(file).items())
    others = (part for _, one in pairs for part in (one.n_pairs, one.mean, one.scatter))
    gaps = msgspec.structs.astuple(file.gaps) if file.gaps else ()
    for numbers in (file.n_pixels, file.mean, file.scatter, *others, *gaps):
        digest.update(np.ascontiguousarray(numbers, "<f8").data)
    for weight in filter(None, [file.weight, *(one.weight for _, one in pairs)]):
        digest.update(np.array(weight, "<f8").data)
    return digest.hexdigest()[:16]


def _is_consistent(model: Model) -> bool:
    """Files of release 0.1.0 have no checksum, but their axes must give their covariance back."""
    if not model.method.is_orthonormal:
        return True
    rebuilt = model.eigenvectors.T * model.eigenvalues @ model.eigenvectors
    stored = model.moments.covariance / np.outer(model.band_divisor, model.band_divisor)
    return bool(abs(rebuilt - stored).max() <= 1e-9 * model.eigenvalues[0])


def source_name(source: object) -> str | None:
    """How a model records its weights or its noise: a word, a path, or that it was an array."""
    if source is None:
        return None
    return shown(os.fspath(source)) if isinstance(source, str | os.PathLike) else "(an array)"


def _weight(moments: Moments) -> float | UnsetType:
    return UNSET if moments.weight == moments.count else moments.weight


def _band_record(one: Variable) -> schema.Band:
    return schema.Band(
        one.name, one.role, one.wavelength, one.unit, one.identified, one.counts, one.position
    )


def _variable(one: schema.Band) -> Variable:
    return Variable(
        one.name, one.role, one.wavelength, one.unit, one.identified, one.counts, one.position
    )
