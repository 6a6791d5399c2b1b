"""The command line: parse, make one library call, print."""

import gc
import os
import signal
import sys

from rasterpca.cli.commands import app


def main() -> None:
    # We use one BLAS thread; starting the others would only slow the start.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects that live for ever. Searching them for cycles is a tenth of a
    # small job, during the run and again at exit.
    gc.set_threshold(200_000)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        app(prog_name="rasterpca")
    finally:
        gc.freeze()
