"""What the benchmark times with no peer: groups of an input and a command."""

from collections.abc import Callable
from pathlib import Path

from forms import FORMS
from variants import (
    PRODUCTS,
    chips,
    cloudy_series,
    landsat_faults,
    landsat_gaps,
    landsat_pair,
    many_objects,
)
from workloads import WORKLOADS, made_once

import rasterpca

Case = tuple[str, str]


def landsat_scores(root: Path) -> list[object]:
    def make(folder: Path) -> None:
        rasterpca.run(WORKLOADS["landsat"].files(root), folder, plots=False)

    folder = made_once(root / "landsat-scores", make)
    return [folder / "pcs.tif", "--model", folder / "model.json"]


def components(name: str) -> int:
    """As many as the workload that an input resembles."""
    return 7 if name.startswith(("landsat", "wide")) else 20


def cases(name: str, *commands: str) -> list[Case]:
    return [(name, words) for words in commands]


RUN, DENOISE, LIBRARY = "run --no-plots", "denoise --no-plots", "library"
ORFEO_MAD, SPECTRAL_RX = "Orfeo's MAD", "Spectral Python's rx"
INPUTS: dict[str, Callable[[Path], list]] = {
    **{name: workload.files for name, workload in WORKLOADS.items()},
    **PRODUCTS,
    **FORMS,
    "landsat-faults": landsat_faults,
    "landsat-gaps": landsat_gaps,
    "landsat-pair": landsat_pair,
    "landsat-scores": landsat_scores,
    "year": cloudy_series,
    "chips": chips,
    "objects": many_objects,
}
COMMANDS = (
    RUN,
    "run",
    f"{RUN} --method mnf",
    f"{RUN} --method maf",
    f"{RUN} --method ica",
    f"{RUN} --method eof",
    f"{RUN} --robust",
    f"{RUN} --weights area",
    f"{RUN} --split",
    f"{RUN} --cog",
    f"{RUN} --compress zstd",
    "fit --no-plots",
    f"{DENOISE} -k 3",
    DENOISE,
    "denoise --residual --dtype input",
    "stretch",
    "anomalies --no-plots",
    f"{LIBRARY} -k 7",
)
MANY_BANDS = (
    f"{RUN} -k 20",
    "run -k 20",
    f"{RUN} -k 20 --method mnf",
    f"{DENOISE} -k 20",
    DENOISE,
    f"{LIBRARY} -k 20",
)
WITH_FLOOR = "forms"
GROUPS: dict[str, list[Case]] = {
    WITH_FLOOR: [
        (name, f"{RUN} -k {components(name)}")
        for name in ("landsat", "hyper", *FORMS, "landsat-product")
    ],
    "tile": [(name, RUN) for name in ("sentinel", "sentinel-product", "sentinel-jpeg2000")],
    "commands": [
        *cases("landsat", *COMMANDS),
        ("landsat-scores", "inverse"),
        ("objects", "orient"),
    ],
    "many-bands": cases("hyper", *MANY_BANDS),
    "change": cases("landsat-pair", RUN, "change --no-plots", "change", ORFEO_MAD),
    "anomalies": cases(
        "hyper",
        f"{RUN} -k 20",
        "anomalies --no-plots",
        "anomalies",
        "anomalies --no-plots --detector rx",
        SPECTRAL_RX,
    ),
    "chips": cases("chips", RUN),
    "start-up": cases("small", RUN, "run", DENOISE, f"{LIBRARY} -k 4", "--help"),
    "faults": cases("landsat-faults", RUN, DENOISE),
    "scan-lines": cases("landsat-gaps", RUN, f"{RUN} --fill-gaps", f"{DENOISE} --fill-gaps"),
    "year": cases("year", f"{RUN} --reconstruct", f"{RUN} --reconstruct --fill-gaps"),
}
