"""One BLAS thread while our kernels run.

Chunks already occupy every core, and threaded BLAS rounds differently with the thread count.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from threadpoolctl import ThreadpoolController

from rasterpca.core.shared import SharedSetting


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


def _set_threads(limits: Any) -> None:
    _blas().limit(limits=limits)
    # threadpoolctl ignores other threads until this one leaves a `with` block, and it may be
    # another thread that has to restore the count.
    with _blas().limit():
        pass


@contextmanager
def _one_thread() -> Iterator[None]:
    before = _blas().info()
    _set_threads(1)
    try:
        yield
    finally:
        _set_threads(before)


one_blas_thread = SharedSetting(_one_thread)
