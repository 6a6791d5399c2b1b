"""Standard streams that may be closed or full."""

from __future__ import annotations

import errno
import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from typing import Any, TextIO

BROKEN_PIPE_STATUS = 141  # as if SIGPIPE had ended us


class _Forgiving(io.RawIOBase):
    """Remembers a failure to write, so that it cannot interrupt a job."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self.error: OSError | None = None

    def write(self, data: Any) -> int:
        try:
            return os.write(self._descriptor, data)
        except OSError as error:
            self.error = error
            return len(data)

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self._descriptor


@contextmanager
def guarded_streams() -> Iterator[None]:
    """Let a job finish even if its output cannot be printed, and only then exit with an error."""
    _occupy_closed_descriptors()
    output = _Forgiving(1)
    with (
        _text_stream(sys.stdout, output) as stdout,
        _text_stream(sys.stderr, _Forgiving(2)) as stderr,
        redirect_stdout(stdout),
        redirect_stderr(stderr),
    ):
        try:
            yield
        finally:
            stdout.flush()
            if output.error and output.error.errno == errno.EPIPE:  # as after `| head`
                sys.exit(BROKEN_PIPE_STATUS)
            if output.error:
                cause = output.error.strerror
                print(f"Error: Standard output cannot be written ({cause}).", file=stderr)
                sys.exit(1)


def _occupy_closed_descriptors() -> None:
    """Fill closed standard descriptors, or a file of ours would get libtiff's messages."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)


@contextmanager
def _text_stream(given: TextIO | None, raw: _Forgiving) -> Iterator[TextIO]:
    # A band's name may not fit the console's encoding.
    if isinstance(given, io.TextIOWrapper) and given.isatty():
        given.reconfigure(errors="backslashreplace")
        yield given
        return
    encoding = given.encoding if given else "utf-8"
    with io.TextIOWrapper(
        io.BufferedWriter(raw), encoding, "backslashreplace", line_buffering=raw.fileno() == 2
    ) as stream:
        yield stream
