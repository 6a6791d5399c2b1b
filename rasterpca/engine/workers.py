"""What is asked of every worker of a cluster, before and after its tasks."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from uuid import uuid4

from rasterpca.core.wording import listed
from rasterpca.errors import ClusterError

NO_FOLDER, NO_ZARR = "folder", "zarr"


def check_can_write(client: Any, stage: Path, folder: str) -> None:
    """Refuse unless every worker can write Zarr in `stage`, which users know as `folder`.

    A worker must find a file that we have just made, so its own folder of that name will not do.
    """
    mark = stage / uuid4().hex
    mark.touch()
    probe = partial(_obstacle, mark)
    # A cluster that scales on demand starts its first worker only for a task.
    found = client.run(probe) or {"its first": client.submit(probe, pure=False).result()}
    mark.unlink()
    if blind := [worker for worker, obstacle in found.items() if obstacle == NO_FOLDER]:
        raise ClusterError(
            f"{len(blind)} of the cluster's {len(found)} workers ({listed(blind, most=3)}) cannot "
            f"write in {folder}. Write to a folder that they all have under that path, or use "
            "--format gtiff."
        )
    if lacking := [worker for worker, obstacle in found.items() if obstacle == NO_ZARR]:
        raise ClusterError(
            f"{len(lacking)} of the cluster's {len(found)} workers ({listed(lacking, most=3)}) "
            "lack the package zarr. Install it there: pip install 'rasterpca[zarr]'"
        )


def call_on_all(client: Any, functions: Iterable[Callable[[], None]]) -> None:
    """For tidying up, so a worker or a scheduler that has gone is no error."""
    if client.status == "running":
        with suppress(OSError):
            client.run(_call_each, functions, on_error="ignore")


def _call_each(functions: Iterable[Callable[[], None]]) -> None:
    for function in functions:
        function()


def _obstacle(mark: Path) -> str | None:
    own = mark.with_name(uuid4().hex)
    try:
        own.write_bytes(mark.read_bytes())
        own.unlink()
    except OSError:
        return NO_FOLDER
    return None if find_spec("zarr") else NO_ZARR
