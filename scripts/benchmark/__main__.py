"""Time rasterpca beside its peers, whole process, on synthetic scenes. For Linux and macOS.

    python scripts/benchmark [WORKLOAD...] [--tools rasterpca,dask] [--repeat 3] [--data DIR]

Every tool's scores are first checked against plain NumPy. One that is wrong is not timed.
Set RASTERPCA to time a command that is installed in another environment than the peers'.
"""

from __future__ import annotations

import argparse
import os
import shutil
import subprocess
import sys
import sysconfig
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path

from cases import GROUPS, INPUTS, LIBRARY, ORFEO_MAD, SPECTRAL_RX, WITH_FLOOR, Case, components
from workloads import WORKLOADS, Workload, expected_scores, is_right

Commands = list[list[object]]
Tool = Callable[[list[Path], int, Path], Commands]

IN_MEMORY, CLUSTER = "in-memory", "cluster"

# Some hosts set these for old builds of OpenBLAS. They slow NumPy, for every tool alike.
ENVIRONMENT = {
    name: value
    for name, value in os.environ.items()
    if name not in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
}


def python(name: str) -> list[object]:
    return [sys.executable, Path(__file__).with_name(f"{name}.py")]


def rasterpca(words: str, files: list[Path], output: Path) -> Commands:
    if words.startswith(LIBRARY):
        return [[*python(LIBRARY), *words.split()[1:], *files, "-o", output.parent]]
    program = os.environ.get("RASTERPCA") or Path(sysconfig.get_path("scripts"), "rasterpca")
    return [[program, *words.split(), *files, "-o", output.parent, "--quiet"]]


def ours(files: list[Path], k: int | str, output: Path) -> Commands:
    return rasterpca(f"run -k {k} --no-plots", files, output)


def case_commands(words: str, files: list[Path], output: Path) -> Commands:
    if words == SPECTRAL_RX:
        return [[*python("spectral_rx"), output, *files]]
    if words == ORFEO_MAD:
        dates = {output.with_name(f"{n}.vrt"): glob for n, glob in enumerate(files)}
        stacks = [
            ["gdalbuildvrt", "-separate", stack, *sorted(glob.parent.glob(glob.name))]
            for stack, glob in dates.items()
        ]
        one, two = dates
        mad = ["otbcli_MultivariateAlterationDetector", "-in1", one, "-in2", two, "-out", output]
        return [*stacks, mad]
    return rasterpca(words, files, output)


def script(name: str, files: list[Path], k: int, output: Path) -> Commands:
    return [[*python("peers"), name, k, output, *files]]


def orfeo(files: list[Path], k: int, output: Path) -> Commands:
    stack = output.with_suffix(".vrt") if len(files) > 1 else files[0]
    pca = ["otbcli_DimensionalityReduction", "-in", stack, "-out", output, "float", "-nbcomp", k]
    pca += ["-method", "pca", "-method.pca.whiten", "false", "-bv", 0]
    return [["gdalbuildvrt", "-separate", stack, *files], pca] if len(files) > 1 else [pca]


TOOLS: dict[str, Tool] = {
    "rasterpca": ours,
    **{name: partial(script, name) for name in ("dask", "numpy", "sklearn")},
    **({"orfeo": orfeo} if shutil.which("otbcli_DimensionalityReduction") else {}),
}


@dataclass(frozen=True)
class Timing:
    seconds: float
    mebibytes: float
    cpu_seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.mebibytes:,.0f} MiB"


def measure(commands: Commands, output: Path) -> Timing:
    """Wall time, the peak resident memory of the largest process, and processor time."""
    shutil.rmtree(output.parent, ignore_errors=True)
    output.parent.mkdir()
    start, peak, cpu = time.perf_counter(), 0, 0.0
    for command in commands:
        words = [str(word) for word in command]
        with subprocess.Popen(words, env=ENVIRONMENT, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"Failed: {' '.join(words)}")
        peak, cpu = max(peak, usage.ru_maxrss), cpu + usage.ru_utime + usage.ru_stime
    mebibytes = peak / (2**20 if sys.platform == "darwin" else 1024)
    return Timing(time.perf_counter() - start, mebibytes, cpu)


def compare(workload: Workload, tools: list[str], repeat: int, data: Path) -> dict[str, Timing]:
    # A child starts with its parent's peak memory on record, so do the heavy work elsewhere.
    with ProcessPoolExecutor(1) as elsewhere:
        files = elsewhere.submit(workload.files, data).result()
        expected = elsewhere.submit(expected_scores, workload, files).result()
    output = data / "output" / "pcs.tif"
    commands = {name: TOOLS[name](files, workload.components, output) for name in tools}
    timings: dict[str, list[Timing]] = {}
    for name in tools:
        first = measure(commands[name], output)
        with ProcessPoolExecutor(1) as elsewhere:
            if elsewhere.submit(is_right, output, workload, *expected).result():
                timings[name] = [first]
            else:
                print(f"{name} gives wrong scores on {workload.name}", file=sys.stderr)
    for _ in range(repeat - 1):
        for name, runs in timings.items():
            runs.append(measure(commands[name], output))
    shutil.rmtree(output.parent)
    return {name: best(runs) for name, runs in timings.items()}


def compare_cases(title: str, cases: list[Case], repeat: int, data: Path, enough: float) -> None:
    """Time the cases in turn, each until it has taken `enough` seconds, and any floors once."""
    cases = [case for case in cases if case[1] != ORFEO_MAD or "orfeo" in TOOLS]
    with ProcessPoolExecutor(1) as elsewhere:
        for name, _ in cases:
            elsewhere.submit(INPUTS[name], data).result()
    output = data / "output" / "pcs.tif"
    runs: dict[Case, list[Timing]] = {case: [] for case in cases}
    floors: dict[str, list[float]] = {name: [] for name, _ in cases if title == WITH_FLOOR}
    for _ in range(repeat):
        for name, words in cases:
            if sum(run.seconds for run in runs[name, words]) > enough:
                continue
            files = INPUTS[name](data)
            read_into_cache(files)
            runs[name, words].append(measure(case_commands(words, files, output), output))
            if floors and not floors[name]:
                floors[name].append(floor(files, components(name), output))
    shutil.rmtree(output.parent)
    columns = ["Input", "Command", "Time", "CPU", "Against the first"]
    columns += ["Floor"] if floors else []
    print(f"\n{title}\n\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
    for (name, words), timings in runs.items():
        seconds = best(timings).seconds
        row = [name, f"`{words}`", best(timings), f"{best(timings).cpu_seconds:.1f} s"]
        row.append(f"{seconds / best(runs[cases[0]]).seconds:.2f}")
        if floors:
            row.append(f"{min(floors[name]):.2f} s ({seconds / min(floors[name]):.1f}x)")
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def read_into_cache(inputs: list[Path]) -> None:
    """All the forms together are more than the file cache holds."""
    paths = [path for path in inputs if isinstance(path, Path)]
    for folder in {path if path.is_dir() else path.parent for path in paths}:
        for path in filter(Path.is_file, folder.rglob("*")):
            with path.open("rb") as file, open(os.devnull, "wb") as nowhere:
                shutil.copyfileobj(file, nowhere)


def floor(files: list[Path], k: int, output: Path) -> float:
    output.unlink()
    words = [str(word) for word in (*python("floor"), k, output, *files)]
    return float(subprocess.check_output(words, env=ENVIRONMENT))


def best(runs: list[Timing]) -> Timing:
    seconds, mebibytes, cpu_seconds = zip(*map(astuple, runs), strict=True)
    return Timing(min(seconds), max(mebibytes), min(cpu_seconds))


def cell(name: str, timings: dict[str, Timing]) -> str:
    if name not in timings:
        return "wrong"
    text = str(timings[name])
    if name == "rasterpca" or "rasterpca" not in timings:
        return text
    return f"{text} ({timings[name].seconds / timings['rasterpca'].seconds:.1f}x)"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    everything = [*WORKLOADS, IN_MEMORY, *GROUPS, CLUSTER]
    parser.add_argument("workloads", nargs="*", help=f"some of: {', '.join(everything)}")
    parser.add_argument("--tools", default=",".join(TOOLS), help="default: %(default)s")
    parser.add_argument("--repeat", type=int, default=3, help="timed runs of each tool")
    parser.add_argument(
        "--enough",
        type=float,
        default=10,
        help="seconds after which a group's case is not repeated",
    )
    parser.add_argument("--data", type=Path, default=Path("benchmark_data"), help="scratch folder")
    arguments = parser.parse_args()
    tools = arguments.tools.split(",")
    names = arguments.workloads or everything
    if unknown := set(names) - set(everything):
        parser.error(f"unknown: {', '.join(sorted(unknown))}")
    workloads = [name for name in names if name in WORKLOADS]
    if workloads:
        print(f"| Workload | {' | '.join(tools)} |\n|---|{'---|' * len(tools)}")
    for name in workloads:
        timings = compare(WORKLOADS[name], tools, arguments.repeat, arguments.data)
        print(f"| {name} | {' | '.join(cell(tool, timings) for tool in tools)} |", flush=True)
    if IN_MEMORY in names:
        subprocess.run(list(map(str, python("in_memory"))), env=ENVIRONMENT, check=True)
    for name in filter(GROUPS.get, names):
        compare_cases(name, GROUPS[name], arguments.repeat, arguments.data, arguments.enough)
    if CLUSTER in names:
        words = [*python(CLUSTER), "--data", arguments.data]
        subprocess.run(list(map(str, words)), env=ENVIRONMENT, check=True)


if __name__ == "__main__":
    main()
