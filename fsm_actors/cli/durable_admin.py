"""What the commands of `fsm-actors durable` do and print.

They open a world that has no charts, so none of the application's hooks, timers or tasks runs here. Whatever is
stored may come from a stranger, so each line goes through `_line`, which spells out line feeds as well.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import anyio
import typer

from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.events import Event
from fsm_actors.cli.common import FAILED, describe, fail, is_python, open_charts, print_json, say
from fsm_actors.describe.text import plural, shorten, visible
from fsm_actors.durable import DurableWorld
from fsm_actors.durable.admin import details
from fsm_actors.durable.admin.migration_check import EXAMPLES, Group, MigrationCheck
from fsm_actors.errors import ActorStopped, DataError, OutcomeUnknown, Unavailable, UnknownName, UsageError, suggest
from fsm_actors.views import event_text


class Operator:
    def __init__(self, database: str, prefix: str, timeout: str, as_json: bool) -> None:
        try:
            seconds = to_seconds(timeout)
        except DataError as error:
            raise UsageError(f"--timeout: {error}") from None
        self.as_json = as_json
        self._world_of: Callable[..., DurableWorld] = lambda **options: DurableWorld(
            database, prefix=prefix, timeout=seconds, create=False, **options
        )
        self.world = self._world_of()

    def run(self, command: str, *arguments: Any) -> None:
        self._while_open(lambda: getattr(self, command)(*arguments))

    def _while_open(self, work: Callable[[], Awaitable[object]]) -> None:
        async def opened() -> None:
            try:
                await self.world.start()
            except Unavailable as error:  # most likely the wrong database, which is bad input
                fail(str(error).partition("; nothing has happened")[0])
            try:
                await work()
            finally:
                await self.world.aclose()

        anyio.run(opened)

    # Looking

    async def count(self, chart: str | None) -> None:
        counts = await self.world.counts(chart)
        if self.as_json:
            return print_json({name: dict(sorted(states.items())) for name, states in counts.items()})
        rows = [(name, path, f"{states[path]:,}") for name, states in counts.items() for path in sorted(states)]
        width = max((len(number) for _, _, number in rows), default=0)
        _table([(name, "(stopped)" if path == "/" else path, number.rjust(width)) for name, path, number in rows])
        return None if rows else _line("no actors are stored")

    async def select(self, chart: str, state: str | None) -> None:
        names = await self.world.select(chart, state)
        if not names:  # without the chart, a misspelt state cannot be told from an empty one
            paths = (await self.world.counts(chart))[chart]
            hint = "is living" if state is None else f"is in {state!r:.80}{suggest(state, paths)}"
            say(visible(f"no actor of {chart!r} {hint}"), stderr=True)
        if self.as_json:
            print_json(names)
        else:
            for name in names:
                _line(name)

    async def show(self, name: str, limit: int) -> None:
        actor = await details.details_of(self.world, name, limit)
        if self.as_json:
            return print_json(actor)
        _line(f"{name}: an actor of the chart {actor['chart']}, version {actor['version']}", "bold")
        if actor["ended"]:
            how = f"finished in {actor['outcome']}" if actor["outcome"] else "stopped"
            _line(f"{how} at {_when(actor['ended'])}")
        _section("states", [(path,) for path in actor["states"]] + [(f"{path} (paused)",) for path in actor["paused"]])
        _section("data", [(field, _value(value)) for field, value in actor["data"].items()])
        _section("timers", [(_when(one["due"]), one["state"], one["timer"]) for one in actor["timers"]])
        _section("tasks", [(one["state"], _status(one)) for one in actor["tasks"]])
        _section("deferred", [(_event(one),) for one in actor["deferred"]])
        _section("waiting mail", [(_when(one["due"]), _event(one)) for one in actor["mail"]])
        if more := actor["mail_count"] - len(actor["mail"]):
            _line(f"{plural(more, 'waiting message')} not shown; see --limit")
        if actor["overdue_since"]:
            _line(f"overdue since {_when(actor['overdue_since'])}: the service is down or behind,", "yellow")
            _line("or it has a lower version or cannot migrate this actor; see the command check", "yellow")
        if actor["set_aside_count"]:
            _line(f"{plural(actor['set_aside_count'], 'item')} set aside; see the command set-aside", "yellow")
        return None

    async def set_aside(self, actor: str | None, after: int, limit: int) -> None:
        found = await details.items_set_aside(self.world, actor, after, limit + 1)
        items = found[:limit]
        if self.as_json:
            print_json(items)
        else:
            for item in items:
                _line(f"{item['id']}  {_when(item['time'])}  {item['actor']}  {_event(item)}")
                _line(f"    {item['error']}", "red")
            if not items:
                _line("nothing is set aside" + ("" if actor is None else f" for {actor!r}"))
        if len(found) > limit:
            say(f"there is more; go on with --after {items[-1]['id']}", stderr=True)

    # Acting

    async def send(self, name: str, event: str, typed: list[str], once: str | None, waits: bool) -> None:
        fields, world = event_text.fields(typed), self.world
        if "once" in fields and once is None:
            fail("once=KEY would be only a field of the event; to make the command safe to repeat, write --once KEY")
        message = Event(event, **fields)
        has_ended = await details.has_ended(world, name)
        is_repeat = once is not None and await details.is_used(world, name, once)
        if has_ended and not is_repeat:  # it would only be set aside
            fail(visible(f"{name!r} has ended, so it takes no events"), FAILED)
        result: dict[str, Any] = {"actor": name, "event": event, "repeated": is_repeat}
        if waits:
            try:
                result["reply"] = await details.ask_plainly(world, name, once, message)
            except OutcomeUnknown as error:
                fail(f"{error}. Is the service running?", FAILED)
            except Exception as error:  # a handler's own error, which may be of any class
                fail(visible(describe(error)), FAILED)
        else:
            await (world[name] if once is None else world[name].once(once)).send(message)
        if self.as_json:
            print_json(result)
        elif waits:
            _line(_value(result["reply"]))
        else:
            _line(f"{name} has had {event} with this key before" if is_repeat else f"stored {event} for {name}")
            if not is_repeat:
                say("it has no effect unless a rule takes it; to be told whether one does, use --ask", stderr=True)

    async def resolve(self, verb: str, ids: list[int] | None, actor: str | None) -> None:
        """An item that cannot be retried does not hold up the others, but a fault of the database does."""
        done, failed = list[int](), list[dict[str, Any]]()
        try:
            for number in dict.fromkeys(ids) if ids else await details.ids_set_aside(self.world, actor):
                try:
                    await getattr(self.world, verb)(number)
                    done.append(number)
                except (UnknownName, ActorStopped) as error:
                    cause = "its actor has ended, so it can only be discarded"
                    failed.append({"id": number, "error": cause if isinstance(error, ActorStopped) else str(error)})
                    say(("error: ", "bold red"), visible(f"item {number}: {failed[-1]['error']}"), stderr=True)
        finally:
            if self.as_json:
                print_json({"done": done, "failed": failed})
            else:
                _line(f"{'put back' if verb == 'retry' else 'discarded'} {plural(len(done), 'item')}")
        if failed:
            raise typer.Exit(FAILED)

    # Before a deploy

    def check(
        self,
        targets: list[str],
        bindings: Path | None,
        states: Mapping[str, str] | None,
        fields: Mapping[str, str | None],
        version: int | None,
        strict: bool,
    ) -> None:
        has_files = not all(map(is_python, targets))
        charts = [
            chart
            for one in dict.fromkeys(targets)
            for chart in open_charts(one, None if has_files and is_python(one) else bindings)
        ]
        candidate = self._world_of(charts=charts, rename_states=states, rename_fields=fields, version=version or 0)
        check = MigrationCheck(candidate, version is not None)
        try:
            self._while_open(lambda: check.run(self.world))
        except Unavailable as error:  # so that 1 always means that something cannot be migrated
            fail(str(error))
        if check.unchecked and not any(check.actors.values()):
            name = next(iter(check.actors))
            hint = suggest(name, check.unchecked)
            raise UsageError(f"nothing was checked, as no stored actor has the chart {name!r}{hint}")
        errors, losses = check.errors.largest_first(), check.losses.largest_first()
        is_fine = not errors and not (strict and losses)
        if self.as_json:
            print_json(
                {"ok": is_fine, "actors": check.actors, "messages": check.messages, "unchecked": check.unchecked}
                | {"highest_version": check.highest_version}
                | {"errors": list(map(asdict, errors)), "warnings": list(map(asdict, losses))}
            )
        else:
            _report(check, errors, losses, strict)
        if not is_fine:
            raise typer.Exit(FAILED)


def _report(check: MigrationCheck, errors: list[Group], losses: list[Group], strict: bool) -> None:
    for word, style, groups in (("error: ", "bold red", errors), ("warning: ", "bold yellow", losses)):
        for group in groups:
            sizes = {"living actor": group.living, "finished actor": group.finished, "waiting message": group.messages}
            whom = " and ".join(plural(size, noun) for noun, size in sizes.items() if size)
            say((word, style), visible(group.cause))
            more = ["..."] if group.size > len(group.actors) == EXAMPLES else []
            _line(f"  {whom}: {', '.join(group.actors + more)}")
    for chart, number in sorted(check.unchecked.items()):
        _line(f"not checked: {plural(number, 'actor')} of the chart {chart}, which was not given")
    checked = [f"{plural(number, 'actor')} of {chart}" for chart, number in check.actors.items()]
    failed = sum(group.size for group in errors)
    verdict = f"{failed:,} cannot be migrated" if failed else "all can be migrated"
    if losses and not failed:
        verdict += f", but --strict fails on {plural(len(losses), 'warning')}" if strict else ", with warnings"
    _line(f"checked {', '.join(checked)} and {plural(check.messages, 'waiting message')}: {verdict}", "bold")
    _line(f"the highest stored version is {check.highest_version}")


def _line(text: str, style: str = "") -> None:
    say((visible(text), style))


def _table(rows: Iterable[Sequence[str]], indent: str = "") -> None:
    cells = [list(map(visible, row)) for row in rows]
    widths = [min(max(map(len, column)), 60) for column in zip(*cells, strict=True)]
    for row in cells:
        _line(indent + "  ".join(map(str.ljust, row, [*widths[:-1], 0])))


def _section(title: str, rows: Sequence[Sequence[str]]) -> None:
    if rows:
        _line(f"{title}:", "bold")
        _table(rows, "  ")


def _value(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _event(message: Mapping[str, Any]) -> str:
    fields = [f"{name}={shorten(_value(value), 200)}" for name, value in message["fields"].items()]
    notes = [f"({word} {message[key]})" for word, key in (("from", "sender"), ("key", "once")) if message[key]]
    return " ".join(["(damaged)" if message["kind"] == "damaged" else str(message["event"]), *fields, *notes])


def _status(task: Mapping[str, Any]) -> str:
    if task["status"] == "running":
        return f"running, with a lease until {_when(task['lease'])}"
    if task["status"] == "waiting":
        return "waiting for a process to run it"
    places = {
        "mail": "is in the mail",
        "set_aside": "is set aside",
        "discarded": "was discarded, and it runs again only if its state is entered again",
    }
    return f"finished; its result {places[task['result']]}"


def _when(time: str) -> str:
    return f"{time[:10]} {time[11:19]} UTC"
