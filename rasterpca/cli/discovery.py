"""Finds the commands: each file in commands/ has one."""

import pkgutil
from importlib import import_module
from typing import Any

import rasterpca.commands


def commands() -> dict[str, Any]:
    """Each command's library call by its name, with `run` first."""
    names = [module.name for module in pkgutil.iter_modules(rasterpca.commands.__path__)]
    calls = {}
    for name in sorted(names, key=lambda name: name != "run"):
        members = vars(import_module(f"rasterpca.commands.{name}")).values()
        (calls[name],) = (one for one in members if hasattr(one, "introduction"))
    return calls
