"""Process-wide settings that hold only while some thread needs them."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from threading import Lock

from rasterpca.core.forking import no_fork


class SharedSetting:
    """The first thread to enter applies `setting`; the last one to leave undoes it."""

    def __init__(self, setting: Callable[[], AbstractContextManager[object]]) -> None:
        self._setting = setting
        self._applied = ExitStack()
        self._lock = Lock()
        self._users = 0

    def __enter__(self) -> None:
        with no_fork, self._lock:
            if self._users == 0:
                self._applied.enter_context(self._setting())
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with no_fork, self._lock:
            self._users -= 1
            if self._users == 0:
                self._applied.close()
