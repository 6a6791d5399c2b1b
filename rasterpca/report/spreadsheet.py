"""eigenvectors.csv: a row for each component."""

from __future__ import annotations

import csv
from pathlib import Path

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


def _as_text(name: str) -> str:
    """A spreadsheet would run a band named =1+1."""
    return f"'{name}" if name.lstrip(" ").startswith(FORMULA_STARTS) else name
