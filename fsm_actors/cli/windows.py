"""Expanding `~`, variables and wildcards in paths, which the shells of Windows leave to each program.

Typer would do so in every argument. But `--actor red-*` and `--fields guard-*.hp` are patterns of actors' names,
and must not turn into the files that happen to match.
"""

from __future__ import annotations

import glob
import os
from typing import Any


def expand_paths(arguments: list[str], program: Any) -> list[str]:
    """`arguments` begin with the name of a command of the `program`, whose positional arguments are all paths.

    Those of `durable` are left alone, since they are names, values, and a URL whose password may hold any sign.
    """
    if not arguments or arguments[0] not in program.commands or arguments[0] == "durable":
        return arguments
    parameters = program.commands[arguments[0]].params
    options = [one for one in parameters if one.param_type_name == "option" and not one.is_flag]
    takes_file = {name: str(option.metavar).startswith("FILE") for option in options for name in option.opts}
    expanded, rest = arguments[:1], iter(arguments[1:])
    for argument in rest:
        if argument in takes_file and (value := next(rest, None)) is not None:
            expanded += [argument, *(_paths(value) if takes_file[argument] else [value])]
        else:
            expanded += [argument] if argument.startswith("-") else _paths(argument)
    return expanded


def _paths(pattern: str) -> list[str]:
    path = os.path.expandvars(os.path.expanduser(pattern))
    return [path] if os.path.lexists(path) else sorted(glob.glob(path, recursive=True)) or [path]
