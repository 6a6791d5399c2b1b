"""The typer application, made from the commands' own declarations."""

import inspect
import sys
from collections.abc import Callable
from itertools import groupby
from typing import Annotated, Any

import typer
from typer.core import TyperCommand, TyperGroup

import rasterpca
from rasterpca.cli.discovery import commands
from rasterpca.cli.parameters import keywords_from, parameters_of
from rasterpca.cli.qgis.command import qgis_plugin
from rasterpca.io.locations import without_secrets

INTRODUCTION = """Principal component analysis of multispectral satellite rasters.

Start with: rasterpca run b2.tif b3.tif b4.tif b5.tif
"""
LAST_TITLES = ("Analysis", "Output", "Input", "Resources", "Printing")


class Commands(TyperGroup):
    """Keeps a URL's credentials out of usage errors, which repeat what was typed."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except typer.TyperException as error:
            error.message = without_secrets(error.message, *sys.argv)
            raise


class Command(TyperCommand):
    """Lists its options in titled groups. typer can too, with a renderer that is slow to load."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        def title(parameter: Any) -> str:
            return getattr(parameter, "rich_help_panel", None) or LAST_TITLES[-1]

        def place(parameter: Any) -> int:
            return LAST_TITLES.index(title(parameter)) if title(parameter) in LAST_TITLES else -1

        options = [one for one in self.get_params(ctx) if one.get_help_record(ctx)]
        for heading, group in groupby(sorted(options, key=place), title):
            with formatter.section(heading):
                formatter.write_dl([parameter.get_help_record(ctx) for parameter in group])


def build_app(load_libraries: Callable[[], None] = lambda: None) -> typer.Typer:
    """`load_libraries` is called once a command is about to run: --help does not need them."""
    app = typer.Typer(
        cls=Commands,
        help=INTRODUCTION,
        no_args_is_help=True,
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
    )
    app.callback()(_options)
    calls: dict[str, Any] = {**commands(), "qgis-plugin": qgis_plugin}
    for name, call in calls.items():
        summary = call.introduction.partition("\n")[0]
        arguments = call.options.arguments().values()
        described = (f"{one.metavar.rstrip('.')}: {one.help}" for one in arguments)
        text = "\n\n".join([call.introduction, *described])
        register = app.command(name, cls=Command, help=text, short_help=summary)
        register(_command(call, load_libraries))
    return app


def _command(call: Any, load_libraries: Callable[[], None]) -> Callable[..., None]:
    def command(as_json: bool, quiet: bool = False, **typed: Any) -> None:
        try:
            keywords = keywords_from(call.options, typed)
            load_libraries()
            from rasterpca.cli.console import perform

            perform(call, keywords, as_json=as_json, quiet=quiet)
        except KeyboardInterrupt:
            typer.echo("Interrupted.", err=True)
            raise typer.Exit(130) from None

    vars(command)["__signature__"] = inspect.Signature(parameters_of(call.options))
    command.__annotations__ = {}
    return command


def _print_version(is_asked: bool) -> None:
    if is_asked:
        typer.echo(f"rasterpca {rasterpca.__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass
