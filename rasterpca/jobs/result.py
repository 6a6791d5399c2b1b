"""A result's files, and which of an earlier result's it may replace."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from rasterpca.analysis.estimator import PCA
from rasterpca.errors import OptionError, OutputError
from rasterpca.io.fingerprints import fingerprint
from rasterpca.io.locations import output_path, shown
from rasterpca.io.model_file import LARGEST_MODEL_BYTES
from rasterpca.options import PathLike
from rasterpca.report.values import Report

if TYPE_CHECKING:
    from pandas import DataFrame

SCORES, RECONSTRUCTED, DENOISED = "pcs.tif", "reconstructed.tif", "denoised.tif"
RESIDUAL, OBSERVED, STRETCH, MOSAIC = "residual.tif", "observed.tif", "stretch.tif", "pcs.vrt"
MODEL, REPORT, EIGENVECTORS = "model.json", "report.json", "eigenvectors.csv"
PAGE, COMPOSITE = "report.html", "composite.png"
OBJECTS, OBJECTS_PICTURE = "objects.geojson", "objects.png"
_NAMES = (SCORES, RECONSTRUCTED, DENOISED, RESIDUAL, OBSERVED, MOSAIC)
_REPORTS = (MODEL, REPORT, EIGENVECTORS, PAGE, COMPOSITE)
# What a report may list, in the result's folder or in a scene's.
OUR_NAME = re.compile(
    rf"(\w[\w.+ -]*/)?(pc\d+\.tif|{'|'.join(map(re.escape, (*_NAMES, *_REPORTS)))})"
)


def split_names(components: int) -> list[str]:
    return [f"pc{number}.tif" for number in range(1, components + 1)]


@dataclass(frozen=True)
class Result:
    """A finished job. `report` is what report.json holds, with NumPy arrays for its numbers."""

    _pca: PCA | None
    report: Report
    folder: Path
    objects: DataFrame | None = None

    @property
    def pca(self) -> PCA:
        if self._pca is None:
            raise AttributeError(f"{self.report['command']} fits no PCA of bands.")
        return self._pca

    @property
    def files(self) -> list[Path]:
        return [self.folder / name for name in self.report["files"]]

    @property
    def notes(self) -> list[str]:
        return self.report["notes"]

    def __repr__(self) -> str:
        return f"<Result in {self.folder}: {', '.join(self.report['files'])}>"


def result_folder(output: PathLike) -> Path:
    folder = output_path(output)
    if folder.suffix.lower() in (".tif", ".tiff") and not folder.exists():
        raise OptionError(
            f"-o {shown(folder)} names a file, and a result is a folder of files. "
            f"Give -o {shown(folder.with_suffix(''))}"
        )
    return folder


class _Listing(msgspec.Struct):
    """The part of report.json that says which files are a result's."""

    rasterpca: str
    command: str
    files: list[str]
    fingerprints: dict[str, str] = {}


def replaced_files(folder: Path, command: str, names: Sequence[str]) -> list[str]:
    """The files of the earlier result that goes when `command` writes `names`."""
    for inner in {(folder / name).parent for name in names} - {folder}:
        if own := _listing(inner):
            raise OutputError(
                f"{shown(inner)} holds a result of its own, from `rasterpca {own.command}`. "
                "Move it, or choose another folder with -o."
            )
    if not (earlier := _listing(folder)):
        return []
    # An edited report must not make us delete what we could not have written.
    listed = [name for name in earlier.files if OUR_NAME.fullmatch(name)]
    if earlier.command == command:
        return [name for name in listed if _is_as_written(folder, name, earlier)]
    if taken := [name for name in names if name in listed]:
        raise OutputError(
            f"{shown(folder)} holds a result of `rasterpca {earlier.command}`, whose {taken[0]} "
            f"`{command}` would replace. Choose another folder with -o."
        )
    return []


def _listing(folder: Path) -> _Listing | None:
    try:
        with (folder / REPORT).open("rb") as file:
            return msgspec.json.decode(file.read(LARGEST_MODEL_BYTES), type=_Listing)
    except (OSError, RecursionError, ValueError):
        return None  # no result of ours


def _is_as_written(folder: Path, name: str, listing: _Listing) -> bool:
    """False of a link, of a file that another result has claimed, and of one that was changed."""
    path = folder / name
    is_inner = path.parent != folder
    if path.is_symlink() or (is_inner and (path.parent.is_symlink() or _listing(path.parent))):
        return False
    try:
        return listing.fingerprints.get(name) in (None, fingerprint(path))
    except OSError:
        return False
