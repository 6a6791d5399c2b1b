"""Delays a fork until no thread is at work here.

A fork copies every lock as it is, GDAL's too, but not the threads that would release them.
"""

# These take locks of their own before a fork. Loading them first makes our wait come before that.
import concurrent.futures.thread  # noqa: F401
import logging  # noqa: F401
import os
from collections.abc import Iterator
from contextlib import ContextDecorator, contextmanager
from threading import Condition, get_ident

PATIENCE_SECONDS = 30


class ForkGuard(ContextDecorator):
    """A fork waits until no other thread is inside this context. Threads may nest it."""

    def __init__(self) -> None:
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(
                before=self._close, after_in_parent=self._open, after_in_child=self._reset
            )

    def __enter__(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._forks or get_ident() in self._inside)
            self._inside.append(get_ident())

    def __exit__(self, *_: object) -> None:
        with self._changed:
            if get_ident() in self._inside:  # a child starts with no entries
                self._inside.remove(get_ident())
            self._changed.notify_all()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Allow a fork while this thread waits for others."""
        depth = self._inside.count(get_ident())
        for _ in range(depth):
            self.__exit__()
        try:
            yield
        finally:
            for _ in range(depth):
                self.__enter__()

    def _reset(self) -> None:
        self._changed = Condition()
        self._inside: list[int] = []
        self._forks = 0

    def _close(self) -> None:
        with self._changed:
            self._forks += 1
            self._changed.wait_for(lambda: set(self._inside) <= {get_ident()}, PATIENCE_SECONDS)

    def _open(self) -> None:
        with self._changed:
            self._forks -= 1
            self._changed.notify_all()


no_fork = ForkGuard()
