"""A fork copies every lock as it is, GDAL's too, but not the threads that would release them."""

import os
from threading import Condition, get_ident

PATIENCE_SECONDS = 30


class ForkGuard:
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
