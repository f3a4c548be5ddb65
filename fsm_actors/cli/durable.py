"""`fsm-actors durable`: its commands and their flags. `durable_admin` does the work."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from importlib import import_module
from typing import Annotated, Any, Final

import typer
from typer.core import TyperGroup

from fsm_actors.cli.common import BindingsOption, fail, renames_in, reporting

VARIABLE: Final = "FSM_ACTORS_DATABASE"
_WITH_PASSWORD: Final = re.compile(r"postgres(ql)?:/|[\w+]+://[^/]*:.*@|(\w+=\S*\s+)*(host|dbname)=.*\bpassword=")

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Prefix = Annotated[str, typer.Option(metavar="TEXT", help="What the names of the tables begin with.")]
Timeout = Annotated[str, typer.Option(metavar="TIME", help="How long to wait for the database, or for a reply.")]
Actor = Annotated[str, typer.Argument(metavar="ACTOR", help="The actor's name.")]
OfActor = Annotated[str | None, typer.Option("--actor", metavar="NAME", help="Only the items of this actor.")]
Ids = Annotated[list[int] | None, typer.Argument(metavar="[ID...]", min=0, help="As set-aside shows.")]
Every = Annotated[bool, typer.Option("--all", help="Take all items, or all those of --actor.")]


class _Commands(TyperGroup):
    """Takes the database out of the arguments before they are parsed, since a parser's complaints quote them."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        return ["[URL]", "COMMAND [ARGS]..."]

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        before: list[str] = []  # the flags that come before the command, and are meant for it
        rest, database = list(args), None
        while rest and rest[0] not in self.commands:
            word = rest.pop(0)
            if word.startswith("-"):
                before += [word, rest.pop(0)] if word in ("--prefix", "--timeout") and rest else [word]
            elif database is None:
                database = word
            else:
                rest.insert(0, word)
                break
        if any(_WITH_PASSWORD.match(word.partition("=")[2] if word[:1] == "-" else word) for word in before + rest):
            fail("the database's URL comes first, as in: fsm-actors durable URL count")
        if not rest and database is not None and not {"-h", "--help"} & set(before):
            fail(f"give a command after the database: {', '.join(self.commands)}")
        if rest and rest[0] not in self.commands:
            fail(f"there is no such command; choose from {', '.join(self.commands)}")  # the word may hold a password
        ctx.obj = os.environ.get(VARIABLE) if database is None else database
        return super().parse_args(ctx, [*rest[:1], *before, *rest[1:]])


app = typer.Typer(
    cls=_Commands,
    no_args_is_help=True,
    rich_markup_mode=None,
    help=f"""Look after the actors in a durable world's database.

    URL is the path of an SQLite file, or begins with postgresql://. Without one, {VARIABLE} gives it, which keeps a
    password out of the shell's history. No command makes a database or a table.
    """,
)


def _command(name: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return lambda function: app.command(name)(reporting(function))


def _operator(context: typer.Context, prefix: str, timeout: str, as_json: bool) -> Any:
    if not context.obj:
        fail(f"give the database, as in `fsm-actors durable shop.db {context.info_name}`, or set {VARIABLE}")
    return import_module("fsm_actors.cli.durable_admin").Operator(context.obj, prefix, timeout, as_json)


@_command("count")
def count(
    context: typer.Context,
    chart: Annotated[str | None, typer.Argument(metavar="[CHART]", help="The name of a chart.")] = None,
    prefix: Prefix = "fsm_",
    timeout: Timeout = "30s",
    as_json: Json = False,
) -> None:
    """Count the actors in each state."""
    _operator(context, prefix, timeout, as_json).run("count", chart)


@_command("list")
def list_actors(
    context: typer.Context,
    chart: Annotated[str, typer.Argument(metavar="CHART", help="The name of a chart.")],
    state: Annotated[str | None, typer.Argument(metavar="[STATE]", help="A state's path, or the end of one.")] = None,
    prefix: Prefix = "fsm_",
    timeout: Timeout = "30s",
    as_json: Json = False,
) -> None:
    """List the living actors of a chart, or those in one state.

    A final state gives the actors that ended there.
    """
    _operator(context, prefix, timeout, as_json).run("select", chart, state)


@_command("show")
def show(
    context: typer.Context,
    actor: Actor,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="The most messages to show.")] = 20,
    prefix: Prefix = "fsm_",
    timeout: Timeout = "30s",
    as_json: Json = False,
) -> None:
    """Show an actor's states, data, timers, tasks and waiting mail."""
    _operator(context, prefix, timeout, as_json).run("show", actor, limit)


@_command("send")
def send(
    context: typer.Context,
    actor: Actor,
    event: Annotated[str, typer.Argument(metavar="EVENT", help="The event's name.")],
    fields: Annotated[
        list[str] | None, typer.Argument(metavar="[NAME=VALUE...]", help="As in Python or JSON; anything else is text.")
    ] = None,
    once: Annotated[str | None, typer.Option(metavar="KEY", help="A repeat with this key changes nothing.")] = None,
    ask: Annotated[bool, typer.Option("--ask", help="Wait until the service has handled it; show the reply.")] = False,
    prefix: Prefix = "fsm_",
    timeout: Timeout = "30s",
    as_json: Json = False,
) -> None:
    """Send an event, for the service to handle."""
    if not event or "=" in event:
        fail("give the event's name before its fields, as in: send A-17 pay amount=5")
    _operator(context, prefix, timeout, as_json).run("send", actor, event, fields or [], once, ask)


@_command("set-aside")
def set_aside(
    context: typer.Context,
    actor: OfActor = None,
    after: Annotated[int, typer.Option(min=0, metavar="ID", help="Begin after this item.")] = 0,
    limit: Annotated[int, typer.Option(min=1, metavar="N", help="The most items to show.")] = 100,
    prefix: Prefix = "fsm_",
    timeout: Timeout = "30s",
    as_json: Json = False,
) -> None:
    """List the mail, timers and tasks' results that failed."""
    _operator(context, prefix, timeout, as_json).run("set_aside", actor, after, limit)


def _resolving(verb: str, purpose: str) -> None:
    def resolve(
        context: typer.Context,
        ids: Ids = None,
        every: Every = False,
        actor: OfActor = None,
        prefix: Prefix = "fsm_",
        timeout: Timeout = "30s",
        as_json: Json = False,
    ) -> None:
        if bool(ids) == every or (actor is not None and not every):
            fail("give either the ids of items, or --all; --actor goes with --all")
        _operator(context, prefix, timeout, as_json).run("resolve", verb, ids, actor)

    resolve.__doc__ = purpose
    _command(verb)(resolve)


_resolving("retry", "Put items that were set aside back into the mail.")
_resolving("discard", "Drop items that were set aside, for good.")


@_command("check")
def check(
    context: typer.Context,
    charts: Annotated[
        list[str], typer.Argument(metavar="CHART...", help="Chart files, file.py, file.py:name or module:name.")
    ],
    bindings: BindingsOption = None,
    rename_states: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW,...", help="The states that have new names.")
    ] = None,
    rename_fields: Annotated[
        list[str] | None, typer.Option(metavar="OLD=NEW,...", help="The fields that have new names.")
    ] = None,
    drop_fields: Annotated[list[str] | None, typer.Option(metavar="NAME,...", help="The fields that are gone.")] = None,
    version: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The version= that the deploy will have.")
    ] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Fail on warnings too.")] = False,
    prefix: Prefix = "fsm_",
    timeout: Timeout = "30s",
    as_json: Json = False,
) -> None:
    """Try new charts on all that is stored, and change nothing.

    Exits with 1 if an actor or a message cannot be migrated, and with 2 if the check could not be made.
    """
    states = renames_in("--rename-states", rename_states)
    fields: dict[str, str | None] = {**(renames_in("--rename-fields", rename_fields) or {})}
    for name in [name.strip() for text in drop_fields or () for name in text.split(",")]:
        if fields.setdefault(name, None) is not None:
            fail(f"the field {name!r:.80} is both renamed and dropped; keep one")
    _operator(context, prefix, timeout, as_json).check(charts, bindings, states, fields, version, strict)
