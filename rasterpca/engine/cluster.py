"""Runs tasks on dask.distributed, a window of them at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from threading import Thread
from typing import Any

from rasterpca.errors import ClusterError
from rasterpca.options import LOCAL, Resources

CONNECT_SECONDS, PATIENCE_SECONDS = 4, 8
TASKS_PER_THREAD = 3  # computed or waiting on the workers
LEAST_WINDOW = 8


@contextmanager
def connected(resources: Resources) -> Iterator[Resources]:
    """The same resources, with a client in place of a scheduler's address."""
    address = resources.scheduler
    if not isinstance(address, str) or address == LOCAL:
        yield resources
        return
    try:
        from distributed import Client
    except ImportError:
        raise ClusterError("--scheduler needs dask.distributed: pip install distributed") from None
    unanswered = ClusterError(
        f"No dask scheduler answers at {address.rpartition('@')[2]}. Check that it is running, "
        "and give its own address (tcp://host:8786), not its dashboard's."
    )
    if address.startswith(("http:", "https:")):
        raise unanswered
    try:
        client = _in_time(partial(Client, address, timeout=CONNECT_SECONDS, set_as_default=False))
    except (OSError, ValueError, TypeError):
        raise unanswered from None
    with client:
        yield replace(resources, scheduler=client)


def _in_time(connect: Callable[[], Any]) -> Any:
    """dask's own timeout does not cover a port that accepts and stays silent, as a dashboard's."""
    answer: Future[Any] = Future()

    def attempt() -> None:
        try:
            answer.set_result(connect())
        except Exception as error:
            answer.set_exception(error)

    Thread(target=attempt, daemon=True).start()
    return answer.result(PATIENCE_SECONDS)


def client_of(resources: Resources) -> Any:
    """The client that was given, else the active one, else None.

    A job that is itself a task of a cluster runs where it is. If it waited for tasks of its own,
    such jobs could take every thread, and none would ever end.
    """
    distributed = sys.modules.get("distributed")
    if distributed is None or resources.scheduler == LOCAL:
        return None
    with suppress(ValueError):  # which says that this is no task
        distributed.get_worker()
        return None
    try:
        return resources.scheduler or distributed.default_client()
    except ValueError:
        return None


def stream(
    client: Any,
    start: Callable[[list[int]], list[Any]],
    count: int,
    finished: Callable[[int, Any], None],
) -> None:
    """Run `count` tasks. `start` takes some of their numbers, and gives their futures.

    The scheduler sees only the tasks in flight, and we fetch one result at a time.
    """
    from distributed import KilledWorker, as_completed
    from distributed.comm import CommClosedError

    waiting, running = iter(range(count)), as_completed(loop=client.loop)
    numbers: dict[Any, int] = {}

    def top_up() -> None:
        window = max(LEAST_WINDOW, TASKS_PER_THREAD * sum(client.nthreads().values()))
        if batch := list(islice(waiting, max(0, window - running.count()))):
            futures = start(batch)
            numbers.update(zip(futures, batch, strict=True))
            running.update(futures)

    try:
        top_up()
        refill_at = running.count() // 2
        for future in running:
            finished(numbers.pop(future), future.result())
            future.release()
            if running.count() <= refill_at:
                top_up()
                refill_at = running.count() // 2
    except (CancelledError, CommClosedError, KilledWorker) as error:
        raise ClusterError(
            f"The cluster lost its scheduler or kept losing workers ({type(error).__name__}). "
            "See its logs; nothing was changed."
        ) from None
    finally:
        running.clear()
        # dask cannot stop a task that has begun, and it would go on using files after we tidy up.
        with suppress(CancelledError, OSError):
            list(as_completed(numbers, loop=client.loop, timeout=PATIENCE_SECONDS))
