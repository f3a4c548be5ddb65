"""`fsm-actors play`: a prompt on a terminal, or commands from a pipe."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fsm_actors.cli.common import (
    FAILED,
    BindingsOption,
    ChartArgument,
    describe,
    fail,
    is_python,
    log_to_stderr,
    open_chart,
    say,
)
from fsm_actors.errors import ChartError, DataError, Fault, UsageError

if TYPE_CHECKING:
    from fsm_actors.views.player.session import Player
    from fsm_actors.views.player.status import Line


def play(
    chart: ChartArgument,
    bindings: BindingsOption = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="FIELD=VALUE", help="Start with this data.")
    ] = None,
    rate: Annotated[float, typer.Option(help="Ticks in a second.")] = 60,
    seed: Annotated[int, typer.Option(help="The seed of the random stream.")] = 0,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="The date and time to begin at, with its zone. By default, now.")
    ] = None,
) -> None:
    """Drive one actor by hand, and see why it does what it does.

    Type `help` at the prompt. Commands can also come from a pipe, one on each line.
    """
    import asyncio

    from fsm_actors.views import event_text
    from fsm_actors.views.player.session import Player

    try:
        opened = open_chart(chart, bindings)
    except ChartError as error:
        if not bindings and not is_python(chart):
            _ask_for_bindings(chart, error)
        raise
    log_to_stderr("info", own=False)
    data = event_text.fields(settings or ()) or None
    player = Player(opened, describe, data=data, rate=rate, seed=seed, start=start)
    asyncio.run(_session(player))


def _ask_for_bindings(chart: str, error: ChartError) -> None:
    from fsm_actors.views.static_loading import lacks_names, load_statically

    try:
        if files := load_statically(chart).python:
            fail(f"{chart} uses Python names from {files[0]}; to run that file, add: --bindings {files[0]}")
    except ChartError as remaining:  # without the faults that the Python beside it would mend
        error = remaining
    advice = [Fault(None, "if Python provides such a name, add: --bindings FILE.py")] if lacks_names(error) else []
    raise ChartError([*error.faults, *advice]) from None


async def _session(player: Player) -> None:
    if sys.stdin is None:
        fail("there is no input; type commands at a terminal, or pipe them in")
    try:
        _show(await player.start())
        await (_prompt if sys.stdin.isatty() and sys.stdout.isatty() else _pipe)(player)
    finally:
        await player.close()


def _show(lines: list[Line]) -> None:
    signs = {} if "utf" in (sys.stdout.encoding or "").lower() else str.maketrans("└├─│…", "`+-|~")
    for line in lines:
        say(*((text.translate(signs), style) for text, style in line))


def _piped_lines() -> Iterator[str]:
    """Each line as soon as it comes. Only a script in UTF-16, as PowerShell writes them, is read whole."""
    from fsm_actors import limits
    from fsm_actors.chart.formats.documents import decode

    first = True
    while line := sys.stdin.buffer.readline(4 * limits.EXPRESSION_LENGTH + 4):
        if first and (line.startswith((b"\xff\xfe", b"\xfe\xff")) or b"\0" in line):
            line += sys.stdin.buffer.read(limits.FILE_BYTES)
        first = False
        yield from decode(line, "<stdin>").splitlines() or [""]


async def _pipe(player: Player) -> None:
    """A faulty command ends a script, since those after it would not do what was meant."""
    for number, line in enumerate(_piped_lines(), 1):
        if line.strip():
            say(("> ", "dim"), line.strip())
        try:
            _show(await player.do(line))
        except (UsageError, DataError) as error:
            sys.stdout.flush()
            fail(f"line {number}: {error}")
        sys.stdout.flush()
        if player.over:
            break
    if player.failed:
        raise typer.Exit(FAILED)


async def _prompt(player: Player) -> None:
    from prompt_toolkit import PromptSession
    from prompt_toolkit.completion import Completer, Completion

    from fsm_actors.views.player import commands

    class Words(Completer):
        def get_completions(self, document: Any, complete_event: Any) -> Iterator[Completion]:
            *before, typing = (document.text_before_cursor + "\0").split()
            typing = typing.removesuffix("\0")
            for word, hint in commands.completions(player.me, before):
                if word.casefold().startswith(typing.casefold()):
                    yield Completion(word, -len(typing), display_meta=hint)

    session: PromptSession[str] = PromptSession("> ", completer=Words(), reserve_space_for_menu=5)
    say(("Tab completes, `help` lists the commands, Ctrl-D leaves.", "dim"))
    while not player.over:
        try:
            line = await session.prompt_async()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        try:
            _show(await player.do(line))
        except (UsageError, DataError) as error:
            say(("error: ", "bold red"), str(error))
