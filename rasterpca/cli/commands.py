"""The commands."""

from functools import partial
from typing import Annotated, Any

import typer

import rasterpca
from rasterpca.cli.shared import ANALYSIS, PRINTING, READING, RESOURCES, WRITING, Inputs, takes

app = typer.Typer(no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"rasterpca {rasterpca.__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    """Principal component analysis of multispectral satellite rasters.

    Start with: rasterpca run b2.tif b3.tif b4.tif b5.tif
    """


@app.command()
@takes(ANALYSIS, WRITING, READING, RESOURCES, PRINTING)
def run(
    inputs: Inputs,
    reconstruct: Annotated[
        bool, typer.Option("--reconstruct", help="Also rebuild the bands from the kept components.")
    ] = False,
    **options: Any,
) -> None:
    """Write the principal components of some bands.

    Makes pcs.tif, model.json, report.json and eigenvectors.csv. Keeps every component unless
    -k is given.
    """
    from rasterpca.cli.console import perform

    perform(partial(rasterpca.run, inputs, reconstruct=reconstruct), **options)


@app.command()
@takes(ANALYSIS, WRITING, READING, RESOURCES, PRINTING)
def denoise(inputs: Inputs, **options: Any) -> None:
    """Rebuild bands from their top K components.

    Makes denoised.tif, in the bands' own units, with the model and the reports. Needs -k.
    """
    from rasterpca.cli.console import perform

    perform(partial(rasterpca.denoise_files, inputs), **options)


@app.command()
@takes(READING, ANALYSIS[:2], PRINTING[:1])
def info(inputs: Inputs, **options: Any) -> None:
    """Show what would be read: bands, grid, fill, units and the output's size."""
    from rasterpca.cli.console import perform

    perform(partial(rasterpca.info, inputs), **options)
