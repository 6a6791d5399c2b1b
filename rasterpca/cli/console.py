"""Results go to standard output; progress, notes and errors to standard error."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console, RenderableType

from rasterpca.errors import OptionError, RasterPCAError
from rasterpca.io.json_text import json_pieces
from rasterpca.io.locations import without_secrets
from rasterpca.jobs.result import Result
from rasterpca.options import Progress
from rasterpca.report.terminal import inventory_tables, printable, result_tables
from rasterpca.report.values import Report

PIPE_WIDTH = 120


def perform(
    job: Callable[..., Result | Report],
    *,
    as_json: bool,
    quiet: bool = False,
    **options: Any,
) -> None:
    """Call `job` with the `options`, and print its result."""
    with _errors_in_one_line(), _progress_bar(quiet) as progress:
        result = job(progress=progress, **options)
    console = Console(width=None if sys.stdout.isatty() else PIPE_WIDTH)
    parts: Iterable[RenderableType]
    if isinstance(result, Result):
        report, parts = result.report, result_tables(result.report, result.folder)
        for note in () if quiet else result.notes:
            click.echo(f"Note: {printable(note)}", err=True)
    else:
        report, parts = result, inventory_tables(result)
    if as_json:
        sys.stdout.writelines(json_pieces(report))
        sys.stdout.write("\n")
    elif not quiet:
        for part in parts:
            console.print(part, soft_wrap=True)


@contextmanager
def _errors_in_one_line() -> Iterator[None]:
    try:
        yield
    except RasterPCAError as error:
        click.echo(f"Error: {printable(without_secrets(str(error), *sys.argv))}", err=True)
        raise click.exceptions.Exit(2 if isinstance(error, OptionError) else 1) from None


@contextmanager
def _progress_bar(quiet: bool) -> Iterator[Progress | None]:
    if quiet or not sys.stderr.isatty():
        yield None
        return
    from rich import progress

    with progress.Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("Opening", total=None)

        def advance(name: str, done: int, total: int) -> None:
            if done == 1:
                bar.reset(task, total=total, description=name)
            bar.update(task, completed=done)

        yield advance
