"""The command line: parse, make one library call, print."""

import gc
import io
import os
import signal
import sys

from rasterpca.cli.commands import app

OPEN_FILES = 4096


def main() -> None:
    # We use one BLAS thread; starting the others would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects that live for ever, and searching them for cycles is a fifth of
    # a small job. `perform` starts the collector again once they are done.
    gc.disable()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a band's name may not fit the console's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    if sys.platform != "win32":  # --split opens a file for each of up to 2,048 components
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        if 0 < soft < OPEN_FILES:
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(OPEN_FILES, hard), hard))
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    app(prog_name="rasterpca")
