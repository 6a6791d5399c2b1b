"""What a command returns to Python."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from rasterpca.analysis.estimator import PCA
from rasterpca.core.model import Model
from rasterpca.report.section import Report

if TYPE_CHECKING:
    from pandas import DataFrame

    from rasterpca.report.html.layout import Panel

MODEL, REPORT, PAGE = "model.json", "report.json", "report.html"


@dataclass(frozen=True)
class Result:
    """A finished job. A notebook shows its picture, tables and notes.

    Attributes
    ----------
    report
        What report.json holds, as a dict with NumPy arrays for its lists of numbers.
    folder, files
        Where the result is, and the paths of its files.
    notes
        Each decision that was made about the input.
    pca
        The estimator that was fitted or applied.
    objects
        For `orient`, a row for each object.
    """

    report: Report
    folder: Path
    _model: Model | None = None
    objects: DataFrame | None = None
    _cover: Panel | None = None

    @cached_property
    def pca(self) -> PCA:
        if self._model is None:
            raise AttributeError(f"{self.report['command']} fits no PCA of bands.")
        return PCA.from_model(self._model)

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.report["files"]]

    @property
    def notes(self) -> list[str]:
        return self.report["notes"]

    def __repr__(self) -> str:
        return f"<Result in {self.folder}: {', '.join(self.report['files'])}>"

    def _repr_html_(self) -> str:
        from rasterpca.jobs.display import result_html

        return result_html(repr(self)[1:-1], self.report, self._cover, self.files)
