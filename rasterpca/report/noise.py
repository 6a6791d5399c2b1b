"""What a report says of noise."""

from __future__ import annotations

import numpy as np

from rasterpca.core.denoise.noise import Noise
from rasterpca.core.eigen import LARGEST_SNR
from rasterpca.core.model import Model
from rasterpca.core.stretch import stretchable
from rasterpca.core.strips import Array
from rasterpca.core.wording import listed
from rasterpca.report.values import Report

FEW_SAMPLES = 200


def noise_report(model: Model, noise: Noise | None, removed: Array | None) -> Report:
    if noise is None:
        unknown = [None] * len(model.names)
        return {"noise_std": unknown, "snr": unknown, "removed_rms": removed}
    snr = noise.snr(model.moments.std)
    return {"noise_std": noise.std, "snr": snr, "removed_rms": removed}


def stretch_notes(model: Model) -> list[str]:
    flat = int((~stretchable(model)).sum())
    return [
        f"{flat} of the {len(model.names)} components hold nothing but rounding, and are left out: "
        "some bands are constant, copies or blends, and stay correlated."
    ] * bool(flat)


def noise_notes(model: Model, noise: Noise | None) -> list[str]:
    if noise is None:
        return ["The noise is unknown: no square of 2 x 2 stored pixels is valid in every band."]
    notes = []
    if noise.samples < FEW_SAMPLES:
        notes.append(f"The noise is a rough guess, from only {noise.samples} samples of each band.")
    if quiet := _names(model, noise.std == 0):
        causes = "A band shows none if it is constant, a copy or a blend of others."
        notes.append(f"No noise was found in {quiet}. {causes}")
    return notes


def singular_notes(model: Model) -> list[str]:
    """Why MNF's noise covariance is singular, if it is."""
    if not model.is_mnf:
        return []
    std, notes = model.moments.std, []
    weights = np.abs(model.eigenvectors) * np.where(std > 0, std, 1)
    takes_part = weights > 0.01 * weights.max(axis=1, keepdims=True)
    if (empty := model.eigenvalues == 0).any():
        notes.append(
            f"{_names(model, takes_part[empty].any(axis=0))}: constant, copied or interpolated. "
            f"MNF works in the {(~empty).sum()} directions that vary; the rest have eigenvalue 0."
        )
    if (clean := model.eigenvalues > LARGEST_SNR / 2).any():
        notes.append(
            f"{_names(model, takes_part[clean].any(axis=0))}: no noise between neighbours in some "
            f"direction, whose signal-to-noise ratio is given as {LARGEST_SNR:g}."
        )
    return notes


def _names(model: Model, chosen: Array) -> str:
    return listed(model.names[band] for band in np.flatnonzero(chosen))
