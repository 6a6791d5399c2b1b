"""From declared options to typer's parameters, and from what was typed to library keywords.

The library checks every value, so that it and the command line refuse alike.
"""

import inspect
from collections.abc import Iterator
from typing import Annotated, Any, get_args

import typer

from rasterpca.options.declaration import Option, Options

AS_JSON = Option("Print the result as JSON.", flags="--json", title="Printing", kind=bool)
QUIET = Option("Print nothing but errors.", flags="-q --quiet", title="Printing", kind=bool)


def parameters_of(options: type[Options]) -> list[inspect.Parameter]:
    """The signature that typer reads a command's flags from. A flag that is not typed is None."""
    declared = options.declared() | {"as_json": AS_JSON}
    if "output" in declared:
        declared["quiet"] = QUIET
    kinds: dict[str, Any] = {
        name: Annotated[typed_as(option), _parameter(option)]
        for name, option in declared.items()
        if option.flags
    }
    return [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=inspect.Parameter.empty if name in options.required() else None,
            annotation=kind,
        )
        for name, kind in kinds.items()
    ]


def keywords_from(options: type[Options], typed: dict[str, Any]) -> dict[str, Any]:
    keywords = {name: value for name, value in typed.items() if value not in (None, [], ())}
    for name, option in options.declared().items():
        if name not in keywords:
            continue
        if option.repeats == "join":
            keywords[name] = ",".join(keywords[name])
        elif option.repeats == "refuse":  # the user wants both, and would get only the last
            if len(keywords[name]) > 1:
                raise typer.BadParameter("it can be given only once.", param_hint=option.flag)
            (keywords[name],) = keywords[name]
        elif option.flag.startswith("--no-"):
            keywords[name] = False
    return keywords


def typed_as(option: Option) -> Any:
    """The type in which the command line hands its value over."""
    if option.repeats != "last" or option.metavar.endswith("..."):
        return list[str]
    if " " in option.metavar:  # a number for each word
        return tuple[(float,) * len(option.metavar.split())]  # type: ignore[misc]
    kinds = set(get_args(option.kind) or [option.kind]) - {type(None)}
    return kinds.pop() if kinds in ({bool}, {int}, {float}) else str


def _parameter(option: Option) -> Any:
    if option.is_argument:
        return typer.Argument(metavar=option.metavar.rstrip("."), hidden=True)

    def complete(incomplete: str) -> Iterator[str]:
        return (word for word in option.choices if word.startswith(incomplete))

    return typer.Option(
        *(option.flags or "").split(),
        help=option.help,
        metavar=option.metavar or "|".join(option.choices) or None,
        rich_help_panel=option.title,
        autocompletion=complete if option.choices else None,
        show_default=False,
    )
