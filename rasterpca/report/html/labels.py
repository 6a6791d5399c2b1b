"""Words for bands and components that fit in a table."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from operator import and_

import numpy as np

from rasterpca.core.dates import date_in
from rasterpca.core.model import Model
from rasterpca.core.strips import Array
from rasterpca.core.variables import Variable

LONGEST, LONGEST_REST = 16, 12
STRONG = 0.4  # of the largest loading
MANY_BANDS = 14


def short_names(variables: Sequence[Variable]) -> list[str]:
    """Short labels for bands with long names.

    They are wavelengths, dates, or the names less the words that all share: the first of these
    that tells the bands apart. Failing that, the bands are numbered.
    """
    names = [variable.name for variable in variables]
    if max(map(len, names)) <= LONGEST:
        return names
    lengths = [one.wavelength and f"{one.wavelength:.1f} nm" for one in variables]
    dates = [day and str(day) for day in map(date_in, names)]
    repeats = [f"({lengths[:n].count(length) + 1})" for n, length in enumerate(lengths)]
    for parts in ([lengths], [dates], [dates, lengths], [lengths, repeats]):
        labels = list(zip(*parts, strict=True))
        if all(map(all, labels)) and len(set(labels)) == len(names):
            return [" ".join(map(str, label)) for label in labels]
    words = [re.findall(r"\d[\d-]*\d\b|[^\W_]+", name) for name in names]
    shared = reduce(and_, map(Counter, words))
    short = ["_".join((Counter(own) - shared).elements()) for own in words]
    if all(short) and max(map(len, short)) <= LONGEST_REST and len(set(short)) == len(names):
        return short
    return [f"#{number}" for number in range(1, len(names) + 1)]


def meanings(model: Model, numbers: Sequence[int]) -> list[str]:
    """Some components, numbered from 1, in a few words each: the bands that weigh most in them."""
    labels, is_many = short_names(model.statistics.variables), len(model.names) > MANY_BANDS
    wavelengths = [one.wavelength for one in model.statistics.variables]
    if is_many and all(wavelengths) and len(set(wavelengths)) == len(labels):
        labels = [f"{wavelength:.0f} nm" for wavelength in wavelengths]
    rows = np.subtract(numbers, 1)
    correlations = model.band_correlations[rows]
    # MNF's and MAF's loadings mostly cancel noise, and say little of what a component shows.
    weights = correlations if model.method.is_unit_free else model.patterns[rows]
    if model.method.has_mean_field:
        return [
            "the mean field"
            if number == len(labels)
            else f"highest on {labels[series.argmax()]}, lowest on {labels[series.argmin()]}"
            for number, series in zip(numbers, weights, strict=True)
        ]
    return [_meaning(*own, labels) for own in zip(correlations, weights, strict=True)]


def _meaning(correlations: Array, weights: Array, labels: Sequence[str]) -> str:
    if not correlations.any():
        return "no variance"
    strong = np.abs(weights) > STRONG * np.abs(weights).max()
    if abs(np.sign(correlations).sum()) > 0.9 * len(labels) and strong.mean() > 0.6:
        return "all bands together" if np.abs(correlations).max() > 0.5 else "a little of all bands"
    up, down = (
        _runs(np.flatnonzero(strong & (side > 0)), side, labels) for side in (weights, -weights)
    )
    return f"{up} against {down}" if up and down else f"mostly {up or down}"


def _runs(bands: Array, weights: Array, labels: Sequence[str]) -> str:
    """Name the runs of adjacent `bands` that weigh most, as in "B2 to B4, B7"."""
    runs = np.split(bands, np.flatnonzero(np.diff(bands) > 1) + 1) if bands.size else []
    runs.sort(key=lambda run: -np.square(weights[run]).sum())
    most = 3 if max(map(len, labels)) < 5 else 2
    named = (
        (" to " if len(run) > 2 else ", ").join(dict.fromkeys([labels[run[0]], labels[run[-1]]]))
        for run in sorted(runs[:most], key=min)
    )
    return ", ".join(named) + (" and others" if len(runs) > most else "")
