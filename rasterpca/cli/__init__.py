"""The command line: parse, make one library call, print."""

from rasterpca.cli.commands import app
from rasterpca.cli.process import prepare_process


def main() -> None:
    prepare_process()
    app(prog_name="rasterpca")
