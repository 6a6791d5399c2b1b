"""A model's loadings as CSV: with a row for each component, or for each date."""

from __future__ import annotations

import csv
from pathlib import Path

from rasterpca.core.dates import date_in
from rasterpca.core.model import Model, component_names
from rasterpca.io.json_text import numbers_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_eigenvectors(path: Path, model: Model) -> None:
    columns = model.eigenvalues.tolist(), model.variance_ratio.tolist(), model.eigenvectors
    rows = zip(component_names(len(model.names)), *columns, strict=True)
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        names = map(_as_text, model.names)
        writer.writerow(["component", "eigenvalue", "explained_variance_ratio", *names])
        for name, eigenvalue, ratio, loadings in rows:  # numbers need no quoting
            file.write(f"{name},{eigenvalue},{ratio},{numbers_text(loadings)}\r\n")


def write_series(path: Path, model: Model) -> None:
    """The kept components' time series. The date is empty where a band's name holds none."""
    kept = model.n_components
    with path.open("w", newline="", encoding="utf-8", errors="replace") as file:
        writer = csv.writer(file)
        writer.writerow(["date", "band", *component_names(kept)])
        for name, values in zip(model.names, model.inverse(range(1, kept + 1)).matrix, strict=True):
            writer.writerow([date_in(name), _as_text(name), *values.tolist()])


def _as_text(name: str) -> str:
    """Escape a name such as =1+1, which a spreadsheet would run as a formula."""
    return f"'{name}" if name.lstrip(" ").startswith(FORMULA_STARTS) else name
