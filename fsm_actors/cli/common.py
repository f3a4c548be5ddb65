"""What all commands share: exit codes, output, logging, and opening a chart.

Results go to stdout; errors, logs and progress to stderr. A command reports a user's mistake by raising:
`reporting`, which wraps every command, turns that into a message and an exit code. Only a fault of this
package's own shows a traceback.
"""

from __future__ import annotations

import functools
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stdout, suppress
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Final, NoReturn, ParamSpec

import typer

from fsm_actors.api.chart import Chart
from fsm_actors.api.loading import load
from fsm_actors.chart.loading import load_bindings
from fsm_actors.describe.text import visible
from fsm_actors.describe.tracebacks import users_line
from fsm_actors.errors import ChartError, DataError, FsmError, SnapshotError, UnknownName, UsageError, suggest
from fsm_actors.extras import MissingExtra

if TYPE_CHECKING:
    from rich.console import Console

P = ParamSpec("P")

FINE: Final = 0
FAILED: Final = 1
BAD_INPUT: Final = 2
INTERRUPTED: Final = 130

MISTAKES: Final = (ChartError, DataError, UsageError, SnapshotError, UnknownName, MissingExtra, OSError)
"""The errors that mean bad input, unless they come out of a machine's own code."""

ChartArgument = Annotated[
    str, typer.Argument(metavar="CHART", help="A chart file, module:attribute or file.py:attribute.")
]
BindingsOption = Annotated[
    Path | None, typer.Option("--bindings", metavar="FILE.py", help="Run this file; its names are the bindings.")
]


def console(*, stderr: bool = False) -> Console:
    """A rich console that reads no markup. Pass users' text through `visible` before it goes into a table."""
    from rich.console import Console

    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True)


def say(*pieces: str | tuple[str, str], stderr: bool = False) -> None:
    """Prints a line of pieces, each text or (text, rich style). Control characters are spelt out."""
    styled = [(piece, "") if isinstance(piece, str) else piece for piece in pieces]
    styled = [(visible(text, lines=True), style) for text, style in styled]
    stream = sys.stderr if stderr else sys.stdout
    if stream.isatty() and any(style for _, style in styled):
        from rich.text import Text

        console(stderr=stderr).print(Text.assemble(*styled))
    else:
        print("".join(text for text, _ in styled), file=stream)


def print_json(value: Any) -> None:
    """Prints JSON in ASCII, which survives any encoding and cannot steer a terminal."""
    import json

    print(json.dumps(value, indent=2))


@contextmanager
def stdout_to_stderr() -> Iterator[None]:
    """Keeps stdout for the JSON, against `print` and also against C code and child processes."""
    stdout, saved = sys.stdout, None
    stdout.flush()
    with suppress(OSError, ValueError):
        if (stdout.fileno(), sys.stderr.fileno()) == (1, 2):
            saved = os.dup(1)
            os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        if saved is not None:
            stdout.flush()
            os.dup2(saved, 1)
            os.close(saved)


def fail(message: str, code: int = BAD_INPUT) -> NoReturn:
    say(("error: ", "bold red"), message, stderr=True)
    raise typer.Exit(code)


def log_to_stderr(level: str = "warning", *, own: bool = True) -> None:
    """Shows log entries from `level` up: the charts', and the world's `own` on failures and dead letters."""
    import logging

    import structlog

    def as_text(_logger: object, _method: str, entry: Any) -> Any:
        return {visible(key): visible(value) if isinstance(value, str) else value for key, value in entry.items()}

    def brief(_logger: object, _method: str, entry: Any) -> Any:
        if not own and ("exc_info" in entry or str(entry.get("event")).startswith("dead letter")):
            raise structlog.DropEvent
        error = entry.pop("exc_info", None)
        error = error[1] if isinstance(error, tuple) else sys.exception() if error is True else error
        return {**entry, "error": describe(error).replace("\n  ", "; ")} if error else entry

    renderer = structlog.dev.ConsoleRenderer(colors=sys.stderr.isatty() and not os.environ.get("NO_COLOR"))
    structlog.configure(
        processors=[structlog.processors.add_log_level, brief, as_text, renderer],
        wrapper_class=structlog.make_filtering_bound_logger(logging.getLevelNamesMapping()[level.upper()]),
        logger_factory=lambda *_: structlog.PrintLogger(sys.stderr),
    )


def describe(error: BaseException) -> str:
    """An error in place of its traceback: the user's line if one raised it, the cause, and the notes."""
    if isinstance(error, BaseExceptionGroup):
        return "\n".join(map(describe, error.exceptions))
    if isinstance(error, FsmError):
        cause = str(error)
    elif isinstance(error, OSError) and error.filename and error.strerror:
        cause = f"{error.filename}: {error.strerror}"
    else:
        cause = f"{type(error).__name__}: {error}"
    place = None if isinstance(error, ChartError) else users_line(error)
    return "\n  ".join([f"{place}: {cause}" if place else cause, *getattr(error, "__notes__", ())])


def _exit_code(error: BaseException) -> int | None:
    """None for an error that neither the input nor the user's code explains."""
    if isinstance(error, BaseExceptionGroup):
        codes = [_exit_code(inner) for inner in error.exceptions]
        return None if None in codes else min(filter(None, codes))
    in_a_machine = bool(getattr(error, "__notes__", None))  # the engine notes where the user's code raised
    if isinstance(error, MISTAKES) and not in_a_machine:
        return BAD_INPUT
    return FAILED if in_a_machine or isinstance(error, FsmError) or users_line(error) else None


def reporting(command: Callable[P, None]) -> Callable[P, None]:
    """Wraps a command so that its errors become messages and exit codes."""

    @functools.wraps(command)
    def wrapped(*args: P.args, **options: P.kwargs) -> None:
        try:
            command(*args, **options)
        except (typer.Exit, typer.Abort, typer.BadParameter, BrokenPipeError):
            raise
        except KeyboardInterrupt:
            raise typer.Exit(INTERRUPTED) from None
        except Exception as error:
            if (code := _exit_code(error)) is None:
                raise
            fail(describe(error), code)

    return wrapped


@contextmanager
def on_signals(handler: Callable[[int, Any], object] = signal.default_int_handler) -> Iterator[None]:
    """Gives Ctrl-C and SIGTERM one handler. By default both raise `KeyboardInterrupt`, so workers are closed."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handler) for number in numbers}
    try:
        yield
    finally:
        for number, earlier in before.items():
            signal.signal(number, earlier)


def renames_in(flag: str, given: list[str] | None) -> dict[str, str] | None:
    renames: dict[str, str] = {}
    for pair in [pair for text in given or () for pair in text.split(",")]:
        old, _, new = map(str.strip, pair.partition("="))
        if not (old and new):
            raise UsageError(f"{flag} takes an old and a new name, as in paid=settled; not {pair!r:.80}")
        if renames.setdefault(old, new) != new:
            raise UsageError(f"{flag} gives {old!r:.80} two new names; keep one")
    return renames or None


def is_python(target: str) -> bool:
    """Whether `target` names a chart in Python code, as opposed to a chart file."""
    source, colon, attribute = target.rpartition(":")
    named = bool(colon and source) and all(map(str.isidentifier, attribute.split(".")))
    return target.lower().endswith(".py") or (
        named and not os.path.exists(target) and not os.path.splitdrive(target)[0]
    )


def open_chart(target: str, bindings: Path | None = None) -> Chart[Any]:
    """The chart in a file, or at `module:attribute` or `file.py:attribute`; `file.py` will do if it has one."""
    if not is_python(target):
        return load(target, load_bindings(bindings) if bindings else None)
    if bindings:
        raise UsageError(f"--bindings is for chart files, and {target} is Python; leave it out")
    source, _, attribute = (target, "", "") if target.lower().endswith(".py") else target.rpartition(":")
    names = load_bindings(source) if source.lower().endswith(".py") else _import(source)
    charts = {name: value for name, value in names.items() if isinstance(value, Chart)}
    if not attribute:
        if len(set(charts.values())) != 1:
            raise UsageError(f"{source} has {len(charts) or 'no'} charts; write {source}:NAME{suggest('', charts)}")
        return next(iter(charts.values()))
    first, *rest = attribute.split(".")
    found = functools.reduce(lambda owner, name: getattr(owner, name, None), rest, names.get(first))
    if not isinstance(found, Chart):
        cause = f"has no {attribute!r}" if found is None else f"has a {type(found).__name__} at {attribute!r}"
        raise UsageError(f"{source} {cause}, where a Chart was expected{suggest(attribute, charts)}")
    return found


def open_charts(target: str, bindings: Path | None = None) -> list[Chart[Any]]:
    """As `open_chart`, but `file.py` stands for all of its charts."""
    if bindings or not target.lower().endswith(".py"):
        return [open_chart(target, bindings)]
    if charts := [value for value in load_bindings(target).values() if isinstance(value, Chart)]:
        return charts
    raise UsageError(f"{target} has no charts; give the file that defines them")


def _import(module: str) -> dict[str, Any]:
    if not all(map(str.isidentifier, module.split("."))):
        raise UsageError(f"{module!r} is neither a module nor a .py file; write module:attribute or file.py:attribute")
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())  # as `python -m` does
    try:
        return vars(import_module(module))
    except ChartError:
        raise
    except Exception as error:
        raise UsageError(f"cannot import {module!r}: {describe(error)}") from None
