"""What the benchmark times with no peer: groups of an input and a command."""

from variants import VARIANTS, cloudy_series, landsat_gaps, many_objects
from workloads import WORKLOADS

Case = tuple[str, str]

RUN, DENOISE = "run --no-plots", "denoise --no-plots"
INPUTS = {
    **{name: workload.files for name, workload in WORKLOADS.items()},
    **VARIANTS,
    "landsat-gaps": landsat_gaps,
    "series": cloudy_series,
    "objects": many_objects,
}
COMMANDS = (
    RUN,
    "run",
    f"{RUN} --method mnf",
    f"{RUN} --split",
    f"{RUN} --cog",
    f"{DENOISE} -k 3",
    DENOISE,
    "denoise --residual --dtype input",
    "stretch",
)
MANY_BANDS = (
    f"{RUN} -k 20",
    "run -k 20",
    f"{RUN} -k 20 --method mnf",
    f"{DENOISE} -k 20",
    "denoise",
)
GROUPS: dict[str, list[Case]] = {
    "forms": [(name, RUN) for name in ("landsat", *VARIANTS)],
    "commands": [*(("landsat", words) for words in COMMANDS), ("objects", "orient")],
    "many-bands": [("hyper", words) for words in MANY_BANDS],
    "scan-lines": [
        ("landsat-gaps", words) for words in (RUN, f"{RUN} --fill-gaps", "denoise --fill-gaps")
    ],
    "clouds": [("series", words) for words in (RUN, f"{RUN} --fill-gaps", "run --fill-gaps")],
}
