"""From the commands' declarations to the plain data of which the plugin makes its algorithms."""

from collections.abc import Iterator
from typing import Any

from rasterpca.cli.discovery import commands
from rasterpca.cli.parameters import typed_as
from rasterpca.options.declaration import Option

# The options of these groups are folded away as "Advanced Parameters", but for the common ones.
ADVANCED_TITLES = ("Input", "Output", "Resources")
COMMON = ("bands", "mask", "output", "overwrite")


def algorithms() -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "summary": call.introduction.partition("\n")[0].rstrip("."),
            "help": call.introduction.partition("\n")[2].strip(),
            "parameters": list(_parameters(call.options)),
        }
        for name, call in commands().items()
    ]


def _parameters(options: Any) -> Iterator[dict[str, Any]]:
    has_one_argument = len(options.arguments()) == 1
    declared = sorted(options.declared().items(), key=lambda item: item[0] == "output")
    for keyword, option in declared:
        is_advanced = option.title in ADVANCED_TITLES and keyword not in COMMON
        parameter = {
            "keyword": keyword,
            "name": "INPUTS" if option.is_argument and has_one_argument else keyword.upper(),
            "kind": _kind(keyword, option),
            "help": option.help,
            "choices": option.choices or [w for w in option.metavar.split("|") if w.islower()],
            "extension": option.extension,
            "is_required": keyword in options.required(),
            "is_advanced": is_advanced and not option.is_argument,
        }
        if option.is_argument:
            yield parameter | {"flag": "", "label": keyword.capitalize()}
        elif option.is_switch:
            # A box for each of --x and --no-x, since giving neither may differ from both.
            for flag in filter(None, (option.flags or "").split("/")):
                name = flag.lstrip("-").replace("-", "_").upper()
                is_advanced = parameter["is_advanced"] or flag.startswith("--no-")
                own = {"name": name, "flag": flag, "label": _label(flag)}
                yield parameter | own | {"is_advanced": is_advanced}
        elif option.flags:
            yield parameter | {"flag": option.flags.split()[-1], "label": _label(option.flags)}


def _kind(keyword: str, option: Option) -> str:
    """Which of the plugin's widgets it gets."""
    if keyword == "output":
        return "folder"
    if option.is_switch:
        return "switch"
    if option.choices:
        return "choice"
    if option.metavar == "W S E N":
        return "extent"
    if "|" in option.metavar and "FILE" in option.metavar:
        return "word_or_layer"
    if option.extension:
        return "file"
    if option.is_path:
        is_list = option.repeats == "list" or option.metavar.endswith("...")
        return "rasters" if is_list else "raster" if option.is_argument else "layer"
    # QGIS's box for other numbers has six decimals, and would round a scale of 2.75e-05.
    return "integer" if typed_as(option) is int else "text"


def _label(flags: str) -> str:
    """Such as "Components (-k)": errors name an option by its first flag."""
    *short, long = flags.split()
    return long.lstrip("-").replace("-", " ").capitalize() + "".join(f" ({one})" for one in short)
