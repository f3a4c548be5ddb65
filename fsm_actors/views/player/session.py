"""Carrying out the player's commands.

The player compiles a copy of the chart for itself, so that it can listen to each rule being asked: what it
reports is what happened. Runs are repeatable, so `undo` starts afresh and plays the earlier commands again.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack
from datetime import UTC, datetime
from functools import partial
from typing import Any, Final

from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart import dates
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.events import name_of
from fsm_actors.chart.handles import spec_of
from fsm_actors.chart.model import Rule
from fsm_actors.describe import captions
from fsm_actors.describe.explain import Answer, Explainer, Explanation, ask_rule, changes
from fsm_actors.describe.text import visible
from fsm_actors.engine.compile.program import program_of
from fsm_actors.engine.observers import Step
from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.program import Lazy
from fsm_actors.engine.view import entity_of
from fsm_actors.errors import UsageError, suggest
from fsm_actors.views import event_text
from fsm_actors.views.player import commands
from fsm_actors.views.player.space import space_for
from fsm_actors.views.player.status import Line, moment, status

_MOST_LINES: Final = 40  # of what one command set off; the latest are kept
_PLENTY: Final = 1_000_000  # the capacity of each resource, until a command says otherwise
_STYLES: Final = {"takes": "green", "defers": "cyan", "fails": "red", "not asked": "dim", "no rule": "dim"}

Move = Callable[[], Awaitable[None]]


class Player(Observer):
    """`await start()`, then `await do(line)` for each line, then `await close()`. All from one task."""

    world: World
    actor: ActorRef[Any]

    def __init__(
        self,
        chart: Chart[Any],
        describe: Callable[[BaseException], str],
        *,
        data: Mapping[str, Any] | None = None,
        rate: float = 60,
        seed: int = 0,
        start: str | None = None,
    ) -> None:
        spec = copy.copy(spec_of(chart))
        spec.model = None
        self.chart = chart_of(spec)
        self.describe, self.data, self.rate, self.seed = describe, data, rate, seed
        self._start = dates.start_of(start) or datetime.now(UTC).replace(microsecond=0)  # kept, so `undo` repeats
        self.failed = False  # whether the chart's code has raised
        self.over = False
        self._done: list[list[str]] = []
        self._exits = AsyncExitStack()
        self._log: deque[Line] = deque(maxlen=_MOST_LINES)
        self._logged = 0
        self._head: list[Line] = []
        self._explainer: Explainer | None = None
        self._waiting: dict[Rule, Answer] = {}  # the latest refusal of each `always`, `poll` and `gather`
        program = program_of(self.chart, traced=True)
        self.model, askers = program.model, program.askers
        self._name = self.model.name
        program.askers = Lazy(lambda rule: partial(self._ask, rule, askers[rule]))

    @property
    def me(self) -> Entity:
        return entity_of(self.actor)

    async def start(self) -> list[Line]:
        await self._replay()
        return [*self._told(), *status(self.me)]

    async def close(self) -> None:
        await self._exits.aclose()

    async def do(self, line: str) -> list[Line]:
        """What a command has to say. Raises `UsageError` or `DataError`, having changed nothing, if it is faulty."""
        if not (typed := event_text.split(line)):
            return []
        command, given = commands.ALIASES.get(typed[0].lower(), typed[0].lower()), typed[1:]
        if command not in commands.COMMANDS:
            known = typed[0] in event_text.event_names(self.model.rules())
            advice = f"; for the event, write: send {typed[0]}" if known else suggest(command, commands.COMMANDS)
            raise UsageError(f"there is no command {typed[0]!r:.60}{advice}")
        usage = commands.COMMANDS[command][0]
        most = 0 if not usage else 1 if command in ("tick", "undo") else len(given)
        if (len(given) > most and command not in ("tick", "help")) or (not given and usage[:1] not in "["):
            raise UsageError(f"write it as: {command} {usage}".strip())
        if command in ("undo", "reset"):
            return await self._undo(len(self._done) if command == "reset" else self._count(given))
        if command in ("why", "show", "events", "help", "quit"):
            return self._look(command, given)
        if not self.actor.alive:
            raise UsageError("the machine has finished; use undo or reset")
        await self._change(command, given)
        self._done.append([command, *given])
        return [*self._told(), *status(self.me)]

    def _event(self, given: list[str]) -> Any:
        return event_text.event(self.model, event_text.name(given[0]), event_text.fields(given[1:]))

    async def _change(self, command: str, given: list[str]) -> None:
        actor = self.actor
        if command == "tick":
            length = " ".join(given) or "1"
            if length.isdecimal() and len(length) < 15:
                await self.world.run(ticks=int(length))
            else:
                await self.world.run(to_seconds(length))
        elif command == "send":
            actor.send_nowait(event := self._event(given))
            self._explainer = Explainer(self.me, name_of(event))
        elif command == "set":
            actor.set(**event_text.fields(given))
        elif command == "capacity":
            for name, units in event_text.fields(given).items():
                kernel_of(self.world).resources.set_capacity(name, units)
        elif command == "unset":
            actor.unset(*given)
        else:
            for name in map(event_text.name, given):
                (actor.hold if command == "hold" else actor.release)(name)
        await self.world.run(ticks=0)
        if self._explainer and self._explainer.candidates and not self._explainer.answers:
            self._explainer = None
            self._note("the event waits: an async handler has the actor", "yellow")
        self._close_explainer(None)

    def _count(self, given: list[str]) -> int:
        if given and not (given[0].isdecimal() and len(given[0]) < 15):
            raise UsageError("write it as: undo [COUNT]")
        if not self._done:
            raise UsageError("there is nothing to undo")
        return int(given[0]) if given else 1

    async def _undo(self, count: int) -> list[Line]:
        keep = max(0, len(self._done) - count)
        undone, self._done = self._done[keep:], self._done[:keep]
        await self._replay()
        self._told()
        said = [[(visible(f"undone: {' '.join(typed)}"), "dim")] for typed in reversed(undone[-_MOST_LINES:])]
        return [*said, *status(self.me)]

    async def _replay(self) -> None:
        await self.close()
        self._waiting.clear()
        world = World(self.rate, self.seed, headless=True, space=space_for(self.model, self.data), start=self._start)
        self.world = await self._exits.enter_async_context(world)
        self.world.observe(self)
        kernel_of(self.world).resources.default_capacity = _PLENTY
        self.actor = self.world.spawn(self.chart, self._name, copy.deepcopy(self.data), on_error="resume")
        await self.world.run(ticks=0)
        for command, *given in self._done:
            await self._change(command, given)

    def _look(self, command: str, given: list[str]) -> list[Line]:
        self.over = command == "quit"
        if command == "show":
            return list(status(self.me))
        if command == "help":
            return [
                [(f"{name} {usage}".ljust(32), "bold"), (text, "")] for name, (usage, text) in commands.COMMANDS.items()
            ]
        if command == "events":
            written = filter(captions.is_written, self.model.rules())
            rules = [rule for rule in written if self.me.has(rule.node) and (rule.pattern or rule.events)]
            lines = [[(visible(f"{rule.node.label}: "), "dim"), (visible(captions.whole(rule)), "")] for rule in rules]
            return lines or [[("no active state has a rule for an event", "dim")]]
        if command == "why" and given:
            return _lines(self.actor.explain(self._event(given)))
        if command == "why":
            lines = [[(str(answer), "")] for rule, answer in self._waiting.items() if self.me.has(rule.node)]
            return lines or [[("no `always`, `poll` or `gather` of an active state has refused", "dim")]]
        return []

    # Listening

    def _ask(self, rule: Rule, asker: Callable[[Entity, Any], Any], me: Entity, event: Any) -> Any:
        if me.name != self._name:
            return asker(me, event)
        if self._explainer and rule in self._explainer.waiting:
            return self._explainer.ask(me, rule, asker, event)
        self._close_explainer(None)
        reply, answer = ask_rule(me, rule, asker, event)
        if answer.verdict == "refuses" and rule.trigger in ("always", "poll", "gather"):
            self._waiting[rule] = answer
        else:
            self._waiting.pop(rule, None)
            self._note(f"{moment(me.now)} {answer}", _STYLES.get(answer.verdict, "yellow"))
        return reply

    def _close_explainer(self, step: Step | None) -> None:
        if self._explainer:
            self._head, self._explainer = _lines(self._explainer.close(step)), None

    def _note(self, text: str, style: str = "") -> None:
        self._log.append([(visible(text, lines=style == "red"), style)])
        self._logged += 1

    def _told(self) -> list[Line]:
        skipped = self._logged - len(self._log)
        lines = [*self._head, *[[(f"({skipped:,} lines left out)", "dim")]] * bool(skipped), *self._log]
        self._head, self._logged = [], 0
        self._log.clear()
        return lines

    def on_step(self, step: Step) -> None:
        if step.actor != self._name:
            return
        if self._explainer:
            self._close_explainer(step)
        elif (moved := changes(step)) and (step.rules or step.exited):
            self._note(f"  {moved}")

    def on_unhandled(self, actor: str, event: Any) -> None:
        if actor == self._name and self._explainer:
            self._close_explainer(None)
        elif actor == self._name:
            self._note(f"{name_of(event)}: unhandled", "yellow")

    def on_error(self, actor: str, error: BaseException) -> None:
        self.failed = True
        self._note(f"error: {self.describe(error)}", "red")

    def on_dead_letter(self, actor: str, event: Any, sender: ActorRef[Any] | None) -> None:
        self._note(f"{name_of(event)} goes to {actor}, who is not here", "dim")


def _lines(explanation: Explanation) -> list[Line]:
    head, *rest = repr(explanation).split("\n")
    styles = {f"  {answer}": _STYLES.get(answer.verdict, "yellow") for answer in explanation.answers}
    return [[(head, "bold")], *([(line, styles.get(line, "dim" * line.startswith("  no rule")))] for line in rest)]
