"""The threads and memory that a job takes."""

from pathlib import Path

import pytest

from rasterpca.engine import budget
from rasterpca.engine.budget import PROGRAM_BYTES, Budget, memory_limits
from rasterpca.options import MIB, Resources


@pytest.mark.parametrize(
    ("groups", "files"),
    [
        ("0::/\n", {"memory.max": "1073741824\n"}),
        ("0::/slurm/job/step\n", {"slurm/job/memory.max": "1073741824", "slurm/memory.max": "max"}),
        # Under version 1, a container sees its own group at the top, and its host's name for it.
        ("5:cpu:/a\n4:memory:/docker/a\n", {"memory/memory.limit_in_bytes": "1073741824\n"}),
    ],
)
def test_limit_of_a_container_is_found(groups, files):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in {"proc/self/cgroup": groups, **files}.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    assert list(memory_limits(Path.cwd())) == [2**30]


def test_other_systems_have_no_limit():
    assert list(memory_limits(Path.cwd())) == []


def test_many_cores_stay_within_a_small_container(monkeypatch):
    monkeypatch.setattr(budget, "CPU_COUNT", 64)
    monkeypatch.setattr(budget, "memory_limits", lambda: [1000 * MIB])
    assert Budget.of(Resources()) == Budget(64, 800 * MIB - PROGRAM_BYTES)
    assert Budget.of(Resources(memory="2GiB")).pixel_bytes == 2048 * MIB - PROGRAM_BYTES


def test_urls_get_more_threads_and_no_more_memory(monkeypatch):
    monkeypatch.setattr(budget, "CPU_COUNT", 2)
    assert Budget.of(Resources(), is_remote=True) == Budget(8, Budget.of(Resources()).pixel_bytes)
    assert Budget.of(Resources(threads=1), is_remote=True).threads == 1
