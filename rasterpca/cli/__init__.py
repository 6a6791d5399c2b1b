"""The command line: parse, make one library call, print."""

from rasterpca.cli.commands import app
from rasterpca.cli.process import prepare_process
from rasterpca.cli.streams import guarded_streams


def main() -> None:
    prepare_process()
    with guarded_streams():
        # We expand globs ourselves. Click would, on Windows, even those that --scene has in quotes.
        app(prog_name="rasterpca", windows_expand_args=False)
