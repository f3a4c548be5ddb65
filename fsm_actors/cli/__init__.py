"""The `fsm-actors` command.

Each command is the function of its name in the module of its name, and `durable` is a group of them. All are imported
at every start, so they import what is heavy inside the function.
"""

from __future__ import annotations

import io
import sys
import warnings
from collections.abc import Callable
from typing import Annotated, Any, Final

import typer

from fsm_actors.cli import check, draw, durable, inspect, play, replay, run, sweep
from fsm_actors.cli.common import reporting
from fsm_actors.cli.windows import expand_paths
from fsm_actors.describe.text import visible
from fsm_actors.errors import FsmWarning

_ON_WINDOWS: Final = sys.platform == "win32"
_PYTHONS_FORMAT: Final = warnings.formatwarning

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)


def _version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"fsm-actors {version('fsm-actors')}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["-h", "--help"]})
def _top(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Show the version.")] = False,
) -> None:
    """Run, check, draw and play statecharts.

    Exit codes: 0 fine, 1 the run or check failed, 2 bad input.
    """


_COMMANDS: list[Callable[..., None]] = [
    run.run,
    check.check,
    draw.draw,
    play.play,
    replay.replay,
    inspect.inspect,
    sweep.sweep,
]
for _command in _COMMANDS:
    app.command(_command.__name__)(reporting(_command))
app.add_typer(durable.app, name="durable")


def main() -> None:
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a name must not fail for the terminal's encoding
    warnings.formatwarning = _format_warning
    arguments = expand_paths(sys.argv[1:], typer.main.get_command(app)) if _ON_WINDOWS else None
    app(arguments, prog_name="fsm-actors", windows_expand_args=False)


def _format_warning(message: Warning | str, category: type[Warning], *place: Any, **more: Any) -> str:
    """Python would show the line of the command-line library through which our own warning came."""
    if issubclass(category, FsmWarning):
        return f"warning: {visible(str(message), lines=True)}\n"
    return _PYTHONS_FORMAT(message, category, *place, **more)
