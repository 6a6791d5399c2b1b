"""The commands. Each is one library call, given its inputs and the options that were typed."""

import sys
from functools import partial
from itertools import chain
from typing import Any

import click

import rasterpca
from rasterpca.cli.process import importing_libraries
from rasterpca.cli.shared import (
    ANALYSIS,
    FINDING,
    PATH,
    PRINTING,
    RASTERS,
    READING,
    RESOURCES,
    SCENES,
    WRITING,
    Group,
    only,
    paths,
    switch,
    value,
)
from rasterpca.io.locations import without_secrets

INPUTS = (
    "An INPUT is a raster, a URL, a glob, or a product (folder, archive or metadata file). "
    "Inputs are stacked in the order given."
)


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        """The most used first, not by the alphabet."""
        return list(self.commands)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except click.UsageError as error:  # which repeats what was typed
            raise click.UsageError(
                without_secrets(error.format_message(), *sys.argv), error.ctx
            ) from None


@click.group(
    cls=Commands,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(rasterpca.__version__, message="rasterpca %(version)s")
def app() -> None:
    """Principal component analysis of multispectral satellite rasters.

    Start with: rasterpca run b2.tif b3.tif b4.tif b5.tif
    """


def _command(name: str, summary: str, details: str, *groups: Group, call: str = "") -> None:
    app.add_command(
        click.Command(
            name,
            callback=partial(_perform, call or name),
            params=list(chain(*groups)),
            help=f"{summary}\n\n{details}",
            short_help=summary,
        )
    )


def _perform(call: str, inputs: Any, no_plots: bool = False, **options: Any) -> None:
    given = {name: one for name, one in options.items() if one not in (None, ())}
    if not given.get("standardize"):  # which leaves a saved model as it is
        given.pop("standardize", None)
    if no_plots:
        given["plots"] = False
    try:
        with importing_libraries():  # which --help does not need
            from rasterpca.cli.console import perform

            job = getattr(rasterpca, call)
        perform(partial(job, inputs), **given)
    except KeyboardInterrupt:
        click.echo("Interrupted.", err=True)
        raise click.exceptions.Exit(130) from None


_command(
    "run",
    "Write the principal components of some bands.",
    "Makes pcs.tif, the model, and the reports: open report.html. Keeps every component unless "
    f"-k is given.\n\n{INPUTS}",
    paths("INPUT...", required=False),
    ANALYSIS,
    (
        switch("--reconstruct", "Also rebuild the bands from the kept components."),
        switch("--split", "Write pc1.tif, pc2.tif and so on, not one pcs.tif."),
        value("--model", "FILE", "Apply this model.json, with no fit.", type=PATH),
    ),
    *(SCENES, WRITING, RASTERS, READING, RESOURCES, PRINTING),
)
_command(
    "denoise",
    "Remove noise from some bands.",
    "Makes denoised.tif, in the bands' own units, with the model and the reports. It needs no "
    f"settings. With -k it is exactly the bands rebuilt from their top K components.\n\n{INPUTS}",
    paths("INPUT..."),
    (switch("--residual", "Also write what was removed, as residual.tif."),),
    *(ANALYSIS, WRITING, RASTERS, READING, RESOURCES, PRINTING),
    call="denoise_files",
)
_command(
    "fit",
    "Fit one model on one scene or many, and write no raster.",
    f"Makes model.json, for `run --model`, and the reports.\n\n{INPUTS}",
    paths("INPUT...", required=False),
    *(ANALYSIS, SCENES, WRITING, READING, RESOURCES, PRINTING),
)
_command(
    "inverse",
    "Turn components, perhaps edited, back into bands.",
    "Makes reconstructed.tif. PCS is pcs.tif, or a file for each component. Components that are "
    "left out count as zero.",
    paths("PCS..."),
    (value("--model", "FILE", "The model.json that made them.", type=PATH, required=True),),
    *(WRITING, RASTERS, RESOURCES, PRINTING),
)
_command(
    "stretch",
    "Bring out faint colours with a decorrelation stretch.",
    "Makes stretch.tif: three or more bands as 8 bits, of which the first show as red, green and "
    f"blue.\n\n{INPUTS}",
    paths("INPUT..."),
    only(ANALYSIS, "standardize"),
    WRITING,
    only(RASTERS, "compress", "cog"),
    *(READING, RESOURCES, PRINTING),
)
_command(
    "orient",
    "Find the centre, size and direction of each object.",
    "RASTER is a mask, a label image or a grey image. Makes objects.geojson and objects.png. An "
    "azimuth is in degrees clockwise from north.",
    paths("RASTER", many=False),
    *(FINDING, WRITING),
    only(READING, "bands", "nodata", "mask", "invert_mask", "clouds", "bounds", "resolution"),
    *(RESOURCES, PRINTING),
)
_command(
    "info",
    "Show what would be read: bands, grid, fill, units and the output's size.",
    INPUTS,
    paths("INPUT..."),
    READING,
    only(ANALYSIS, "n_components", "standardize"),
    only(PRINTING, "as_json"),
)
