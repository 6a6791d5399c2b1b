"""Results go to standard output; progress, notes and errors to standard error."""

from __future__ import annotations

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from rasterpca.core.wording import listed
from rasterpca.errors import OptionError, RasterPCAError
from rasterpca.io.json_text import json_pieces
from rasterpca.io.locations import without_secrets
from rasterpca.jobs.result import Result
from rasterpca.options import Progress
from rasterpca.report.terminal import printable, terminal_lines

PIPE_WIDTH = 120
EVENTS = "RASTERPCA_EVENTS"  # set by a program, such as the QGIS plugin, that follows the job
SIDECARS = (".qml", ".aux.xml")


def perform(call: Any, keywords: dict[str, Any], *, as_json: bool, quiet: bool) -> None:
    """Make a library call, and print its result or its error."""
    try:
        with _progress_bar(quiet or "progress" not in call.options.declared()) as progress:
            result = call(**keywords, **({"progress": progress} if progress else {}))
    except RasterPCAError as error:
        typer.echo(f"Error: {printable(without_secrets(error.message, *sys.argv))}", err=True)
        raise typer.Exit(2 if isinstance(error, OptionError) else 1) from None
    report = result.report if isinstance(result, Result) else result
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else PIPE_WIDTH
    lines = list(terminal_lines(report, width))
    if isinstance(result, Result) and not quiet:
        for note in result.notes:
            typer.echo(f"Note: {printable(note)}", err=True)
        if os.environ.get(EVENTS):
            for name in report["files"]:
                typer.echo(f"File: {name}", err=True)
        names = listed((name for name in report["files"] if not name.endswith(SIDECARS)), most=8)
        lines.append(printable(f"Wrote {names} in {result.folder}"))
    if as_json:
        sys.stdout.writelines(json_pieces(report))
        print()
    elif not quiet:
        print("\n".join(lines).rstrip())


@contextmanager
def _progress_bar(quiet: bool) -> Iterator[Progress | None]:
    if os.environ.get(EVENTS) and not quiet:
        yield lambda name, done, total: typer.echo(f"Progress: {done}/{total} {name}", err=True)
        return
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Opening", total=None)

        def advance(name: str, done: int, total: int) -> None:
            if done == 1:
                bar.reset(task, total=total, description=name)
            bar.update(task, completed=done)

        yield advance
