"""What each raster of a result holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import xarray as xr

from rasterpca.arrays import CLOUD, Bands
from rasterpca.chunked import Reduction
from rasterpca.core.affine import AffineMap
from rasterpca.core.denoiser import MARGIN, Denoiser, Removed
from rasterpca.core.model import Model
from rasterpca.core.moments import Moments
from rasterpca.core.noise import Noise
from rasterpca.core.tile import NO_MARGIN
from rasterpca.denoising import denoised
from rasterpca.export import Output
from rasterpca.io.reader import Reader
from rasterpca.options import Writing
from rasterpca.pca import PCA, SCORE_TYPE
from rasterpca.results import RECONSTRUCTED, RESIDUAL, SCORES
from rasterpca.scheduling import chunk_bytes


@dataclass(frozen=True)
class Findings:
    """What the first pass found. `moments` are of this input; the model may be of another."""

    model: Model
    moments: Moments | None = None
    noise: Noise | None = None
    denoiser: Denoiser | None = None


class Rasters:
    """The rasters of one scene, whose bands are in the model's order."""

    def __init__(
        self, reader: Reader, cube: xr.DataArray, findings: Findings, writing: Writing
    ) -> None:
        self._reader, self._cube, self._findings, self._writing = reader, cube, findings, writing
        self._pca, self._bands = PCA.from_model(findings.model), Bands.of(cube)
        self._float_type = writing.float_type(self._bands.dtype)
        self._filtered = findings.denoiser and denoised(
            findings.denoiser, self._bands, self._float_type
        )

    def output(self, name: str) -> Output:
        if name == SCORES:
            scores = self._pca.transform(self._cube, dtype=self._writing.float_type(SCORE_TYPE))
            return Output.of(scores, self._moments_after(self._findings.model.projection))
        dropped = self._reader.stack.dropped
        if name == RESIDUAL:
            return Output.of(self._residual(), dropped=dropped)
        storage = self._reader.storage if self._writing.dtype == "input" else None
        array = self._reconstructed() if name == RECONSTRUCTED else self._denoised()
        known = None if self._filtered else self._moments_after(self._findings.model.reconstruction)
        return Output.of(array, known, storage, dropped)

    @property
    def input_bytes(self) -> int:
        """The size of a chunk as it is read."""
        return chunk_bytes(self._bands.pixels, MARGIN if self._filtered else NO_MARGIN)

    @property
    def reductions(self) -> list[Reduction[Removed]]:
        return [self._filtered[1]] if self._filtered else []

    def _reconstructed(self) -> xr.DataArray:
        return self._pca.reconstruct(self._cube, dtype=self._float_type)

    def _denoised(self) -> xr.DataArray:
        if self._filtered:
            return self._bands.relabelled(self._filtered[0])
        cube, rebuilt = self._cube, self._reconstructed()
        if CLOUD not in cube.coords:
            return rebuilt
        return rebuilt.where(~cube[CLOUD].variable, cube.variable.astype(self._float_type))

    def _residual(self) -> xr.DataArray:
        difference = self._cube.data - self._denoised().data
        return self._bands.relabelled(difference.astype(self._float_type))

    def _moments_after(self, affine: Callable[[int], AffineMap]) -> list[Moments] | None:
        moments, kept = self._findings.moments, self._findings.model.n_components
        return affine(kept).output_moments(moments) if moments else None
