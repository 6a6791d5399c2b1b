"""Time `run` on two workers of one thread beside a local run, and watch the client. For Linux.

    python scripts/benchmark/cluster.py [--repeat 3] [--data DIR] [--only speed|growth]

The cluster is started and warmed up first, as one that is in use would be.
"""

from __future__ import annotations

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
from distributed import LocalCluster
from workloads import WORKLOADS

LANDSAT = WORKLOADS["landsat"]
# The command, in a process that counts the bytes through its sockets.
CLIENT = """
import atexit, json, pathlib, re, socket
from rasterpca import cli
traffic = {"recv_into": 0, "send": 0}
def counting(name, call):
    def counted(*arguments):
        traffic[name] += (size := call(*arguments))
        return size
    return counted
for name in traffic:
    setattr(socket.socket, name, counting(name, getattr(socket.socket, name)))
def tell():
    peak = re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]
    print(json.dumps([int(peak) / 1024, *traffic.values()]))
atexit.register(tell)
cli.main()
"""


def ten_landsats(data: Path) -> Path:
    """A VRT of two rows of five scenes, each starting on a tile's corner."""
    size = f'xSize="{LANDSAT.width}" ySize="{LANDSAT.height}"'
    step, bands = -(-max(LANDSAT.height, LANDSAT.width) // 256) * 256, []
    for file in LANDSAT.files(data):
        sources = (
            f"<SimpleSource><SourceFilename>{file.absolute()}</SourceFilename>"
            f'<SrcRect xOff="0" yOff="0" {size}/>'
            f'<DstRect xOff="{n % 5 * step}" yOff="{n // 5 * step}" {size}/></SimpleSource>'
            for n in range(10)
        )
        nodata = "<NoDataValue>0</NoDataValue>"
        bands.append(f'<VRTRasterBand dataType="UInt16">{nodata}{"".join(sources)}</VRTRasterBand>')
    extent = f'rasterXSize="{4 * step + LANDSAT.width}" rasterYSize="{step + LANDSAT.height}"'
    path = data / "ten-landsats.vrt"
    path.write_text(f"<VRTDataset {extent}>{''.join(bands)}</VRTDataset>")
    return path


def processor_seconds(with_cluster: bool) -> float:
    """Of finished commands and, if asked, of the scheduler and the workers."""
    ours, times = psutil.Process(), os.times()
    cluster = [ours, *ours.children()] if with_cluster else []
    return sum(times[2:4]) + sum(sum(process.cpu_times()[:2]) for process in cluster)


def measure(words: list[object], output: Path) -> list[float]:
    """Seconds of wall time and of CPU, the client's peak MiB, and its bytes in and out."""
    shutil.rmtree(output, ignore_errors=True)
    command = [sys.executable, "-c", CLIENT, "run", *map(str, words), "-o", str(output), "-q"]
    with_cluster = "--scheduler" in words
    start, used = time.perf_counter(), processor_seconds(with_cluster)
    client = json.loads(subprocess.check_output(command))
    figures = [time.perf_counter() - start, processor_seconds(with_cluster) - used, *client]
    shutil.rmtree(output)
    return figures


def compare(cases: dict[str, list[object]], repeat: int, output: Path) -> None:
    rounds = [[measure(words, output) for words in cases.values()] for _ in range(repeat)]
    best = [min(runs) for runs in zip(*rounds, strict=True)]
    print("\n| Case | Time | Against the first | CPU | Client's memory | Received | Sent |")
    print("|---" * 7 + "|")
    for name, (seconds, cpu, peak, received, sent) in zip(cases, best, strict=True):
        print(
            f"| {name} | {seconds:.1f} s | {seconds / best[0][0]:.2f} | {cpu:.1f} s | "
            f"{peak:.0f} MiB | {received / 1e6:,.1f} MB | {sent / 1e6:,.1f} MB |",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--repeat", type=int, default=2, help="timed runs of each speed case")
    parser.add_argument("--data", type=Path, default=Path("benchmark_data"), help="scratch folder")
    parser.add_argument("--only", choices=["speed", "growth"])
    arguments = parser.parse_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # which slow NumPy
        os.environ.pop(name, None)
    data, output = arguments.data, arguments.data / "cluster-output"
    landsat = [*LANDSAT.files(data), "--no-plots"]
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        workers, zarr = ["--scheduler", cluster.scheduler_address], ["--format", "zarr"]
        measure([*WORKLOADS["small"].files(data), *workers, *zarr], output)
        if arguments.only != "growth":
            cases = {
                "local, GeoTIFF": landsat,
                "local, Zarr": [*landsat, *zarr],
                "two workers, Zarr": [*landsat, *workers, *zarr],
                "two workers, GeoTIFF": [*landsat, *workers],
            }
            compare(cases, arguments.repeat, output)
        if arguments.only != "speed":
            common = ["--no-plots", "-k", 1, *workers, *zarr]
            cases = {"landsat": [*landsat, *common], "ten of them": [ten_landsats(data), *common]}
            compare(cases, 1, output)


if __name__ == "__main__":
    main()
