"""The threads and memory that a job may take."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PurePosixPath

import dask
from dask.system import CPU_COUNT

from rasterpca.options import MIB, Resources
from rasterpca.options.parsing import parse_size

PROGRAM_BYTES = 200 * MIB  # Python, its libraries, GDAL's own cache and the allocator's slack
DEFAULT_BUDGET = 420 * MIB
BUDGET_PER_FURTHER_THREAD = 48 * MIB
SHARE_OF_CONTAINER = 0.8
WAITING_CHUNKS = 2  # queued beyond one per thread, so that no thread idles during a write
REMOTE_THREADS = 8


@dataclass(frozen=True)
class Budget:
    """Threads, and the bytes left for pixels once the program is loaded."""

    threads: int
    pixel_bytes: int

    @classmethod
    def of(cls, resources: Resources, is_remote: bool = False) -> Budget:
        """Threads that read URLs mostly wait, so by default they outnumber a few cores."""
        asked = resources.threads or dask.config.get("num_workers", None)
        default = DEFAULT_BUDGET + BUDGET_PER_FURTHER_THREAD * max((asked or CPU_COUNT) - 2, 0)
        default = min([default, *(int(limit * SHARE_OF_CONTAINER) for limit in memory_limits())])
        threads = asked or max(CPU_COUNT, REMOTE_THREADS * is_remote)
        return cls(threads, parse_size(resources.memory or default) - PROGRAM_BYTES)

    def chunks_in_flight(self, bytes_each: int, held_bytes: int = 0) -> int:
        room = self.pixel_bytes - held_bytes
        return max(1, min(self.threads + WAITING_CHUNKS, room // bytes_each))

    def spare_bytes(self, bytes_each: int) -> int:
        """What the chunks in flight leave for a cache."""
        return max(0, self.pixel_bytes - self.chunks_in_flight(bytes_each) * bytes_each)


def cache_bytes() -> int:
    """About what the system's file cache can hold for us: half of the memory. 0 if unknown."""
    total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if os.name == "posix" else 0
    return min([total, *memory_limits()]) // 2


@cache
def memory_limits(root: Path = Path("/")) -> tuple[int, ...]:
    """Those of the Linux control groups that hold us, as in a container or a batch job."""
    return tuple(_limits_under(root))


def _limits_under(root: Path) -> Iterator[int]:
    with suppress(OSError):
        for line in (root / "proc/self/cgroup").read_text(errors="replace").splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers not in ("", "memory"):
                continue
            name = "memory.limit_in_bytes" if controllers else "memory.max"  # versions 1 and 2
            group = PurePosixPath(path.lstrip("/"))
            for folder in (group, *group.parents):
                with suppress(OSError, ValueError):  # a group with no limit says "max"
                    yield int(Path(root, "sys/fs/cgroup", controllers, folder, name).read_bytes())
