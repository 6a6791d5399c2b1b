"""The commands."""

from functools import partial
from typing import Annotated, Any

import typer

import rasterpca
from rasterpca.cli.shared import (
    ANALYSIS,
    FINDING,
    PRINTING,
    RASTERS,
    READING,
    RESOURCES,
    SCENES,
    WRITING,
    Inputs,
    only,
    takes,
)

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
@takes(SCENES, ANALYSIS, WRITING, RASTERS, READING, RESOURCES, PRINTING)
def run(
    inputs: Inputs = None,
    reconstruct: Annotated[
        bool, typer.Option("--reconstruct", help="Also rebuild the bands from the kept components.")
    ] = False,
    split: Annotated[
        bool, typer.Option("--split", help="Write pc1.tif, pc2.tif and so on, not one pcs.tif.")
    ] = False,
    model: Annotated[
        str | None, typer.Option(metavar="FILE", help="Apply this model.json, with no fit.")
    ] = None,
    **options: Any,
) -> None:
    """Write the principal components of some bands.

    Makes pcs.tif, the model, and the reports: open report.html. Keeps every component unless -k
    is given.
    """
    _perform("run", inputs, reconstruct=reconstruct, split=split, model=model, **options)


@app.command()
@takes(ANALYSIS, WRITING, RASTERS, READING, RESOURCES, PRINTING)
def denoise(
    inputs: Inputs,
    residual: Annotated[
        bool, typer.Option("--residual", help="Also write what was removed, as residual.tif.")
    ] = False,
    **options: Any,
) -> None:
    """Remove noise from some bands.

    Makes denoised.tif, in the bands' own units, with the model and the reports. It needs no
    settings. With -k it is exactly the bands rebuilt from their top K components.
    """
    _perform("denoise_files", inputs, residual=residual, **options)


@app.command()
@takes(SCENES, ANALYSIS, WRITING, READING, RESOURCES, PRINTING)
def fit(inputs: Inputs = None, **options: Any) -> None:
    """Fit one model on one scene or many, and write no raster."""
    _perform("fit", inputs, **options)


@app.command()
@takes(WRITING, RASTERS, RESOURCES, PRINTING)
def inverse(
    scores: Annotated[list[str], typer.Argument(metavar="PCS", help="Components: all or some.")],
    model: Annotated[str, typer.Option(metavar="FILE", help="The model.json that made them.")],
    **options: Any,
) -> None:
    """Turn components, perhaps edited, back into bands.

    Makes reconstructed.tif. Components that are left out count as zero.
    """
    _perform("inverse", scores, model=model, **options)


@app.command()
@takes(
    only(ANALYSIS, "standardize"),
    WRITING,
    only(RASTERS, "compress", "cog"),
    READING,
    RESOURCES,
    PRINTING,
)
def stretch(inputs: Inputs, **options: Any) -> None:
    """Bring out faint colours with a decorrelation stretch.

    Makes stretch.tif: three or more bands as 8 bits, of which the first show as red, green and
    blue.
    """
    _perform("stretch", inputs, **options)


@app.command()
@takes(
    FINDING,
    WRITING,
    only(READING, "bands", "nodata", "mask", "invert_mask", "bounds", "resolution"),
    RESOURCES,
    PRINTING,
)
def orient(
    raster: Annotated[str, typer.Argument(help="A mask, a label image or a grey image.")],
    **options: Any,
) -> None:
    """Find the centre, size and direction of each object.

    Makes objects.geojson and objects.png. An azimuth is in degrees clockwise from north.
    """
    _perform("orient", [raster], **options)


@app.command()
@takes(READING, only(ANALYSIS, "n_components", "standardize"), only(PRINTING, "as_json"))
def info(inputs: Inputs, **options: Any) -> None:
    """Show what would be read: bands, grid, fill, units and the output's size."""
    _perform("info", inputs, **options)


def _perform(call: str, inputs: list[str] | None, **options: Any) -> None:
    # This brings in xarray and GDAL, which --help does not need.
    from rasterpca.cli.console import perform

    if options.pop("no_plots", False):
        options["plots"] = False
    perform(partial(getattr(rasterpca, call), inputs), **options)
