"""The command line: parse, make one library call, print."""

import os

from rasterpca.cli.app import build_app
from rasterpca.cli.process import tuned_process
from rasterpca.cli.streams import guarded_streams

COMPLETION = "_RASTERPCA_COMPLETE"


def main() -> None:
    # The manual's lines ask for bash_source and so on, which typer calls source_bash.
    if os.environ.get(COMPLETION, "").endswith("_source"):
        os.environ[COMPLETION] = "source_" + os.environ[COMPLETION].removesuffix("_source")
    with guarded_streams(), tuned_process() as load_libraries:
        # We expand globs ourselves. typer would, on Windows, even those that --scene has in quotes.
        build_app(load_libraries)(prog_name="rasterpca", windows_expand_args=False)
