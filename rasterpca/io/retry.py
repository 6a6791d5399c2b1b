"""Trying again when a network fails."""

import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

PAUSES = (0.1, 0.3, 1.0, 3.0)
TIMEOUT_SECONDS = 30


def with_retries(
    attempt: Callable[[], T],
    errors: tuple[type[Exception], ...],
    is_transient: Callable[[Exception], bool],
) -> T:
    """Call `attempt`, and again after each of the `errors` that `is_transient`."""
    for pause in PAUSES:
        try:
            return attempt()
        except errors as error:
            if not is_transient(error):
                raise
        time.sleep(pause)
    return attempt()
