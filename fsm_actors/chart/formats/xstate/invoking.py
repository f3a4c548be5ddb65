"""`invoke`: a function becomes a task, and a chart a child actor. The end of either raises XState's event for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from fsm_actors.chart.callbacks import arguments_taken
from fsm_actors.chart.formats.documents import Item
from fsm_actors.chart.formats.imported import Text
from fsm_actors.chart.formats.xstate import running
from fsm_actors.chart.formats.xstate.code import UNBOUND, CodeWriter, hidden_rule
from fsm_actors.chart.handles import ChartHandle, spec_of
from fsm_actors.chart.spec import Code, HookSpec, StateSpec, TaskSpec, TriggerSpec
from fsm_actors.errors import DataError


class Ending(NamedTuple):
    """One way for the work to end."""

    key: str  # of its transitions
    event: str
    field: str  # of that event, for the result or the error


class Invocation:
    def __init__(self, code: CodeWriter, words: dict[str, Item], usual_id: str, version: int) -> None:
        if "src" not in words:
            raise DataError("an `invoke` needs `src`; add the name of its work")
        self.code, self.words, self.version = code, words, version
        self.where = words["src"].where
        self.id = (code.reader.name(words.get("id")) or usual_id).replace("*", "_")
        self.source, params = code.named(words["src"], "`src`")
        self.work = code.find(self.source, "invoked work", words["src"])
        given = code.reader.plain(words.get("input") or words.get("data"))
        self.input = params if given is None else given
        if version == 4:
            self.done = Ending("onDone", f"done.invoke.{self.id}", "data")
            self.error = Ending("onError", f"error.platform.{self.id}", "data")
        else:
            self.done = Ending("onDone", f"xstate.done.actor.{self.id}", "output")
            self.error = Ending("onError", f"xstate.error.actor.{self.id}", "error")
        self.is_chart = isinstance(self.work, ChartHandle)
        if not (self.is_chart or self.work is UNBOUND or callable(self.work)):
            raise DataError(f"{self.source!r:.80} must be bound to an async function or a chart, not {self.work!r:.60}")

    def add_to(self, state: StateSpec, handled: list[Ending]) -> list[TriggerSpec]:
        """Returns the rules for the root. Only the endings that are `handled` raise their events."""
        written = {"src": self.source, "id": self.id} | ({} if self.input is None else {"input": self.input})
        triggers = (self._add_child if self.is_chart else self._add_task)(state, handled, written)
        if self.error in handled:
            fallback = hidden_rule(f"{self.code.helper(running.fail)}(event.{self.error.field})", self.where)
            triggers.append(TriggerSpec("on", (fallback,), self.error.event, where=self.where))
        return triggers

    def _raising(self, ending: Ending, value: str) -> str:
        return f"me.emit({ending.event!r}, {ending.field}={value}{f', actorId={self.id!r}' * (self.version == 5)})"

    def _add_task(self, state: StateSpec, handled: list[Ending], written: Any) -> list[TriggerSpec]:
        work = running.stand_in if self.work is UNBOUND else self.work
        run = running.as_task(work, arguments_taken(work, self.source, "me", "input"), self.input)
        done, error = (
            (hidden_rule(self._raising(ending, value), self.where),) * (ending in handled)
            for ending, value in ((self.done, "event.result"), (self.error, "event.error"))
        )
        state.tasks += (TaskSpec(self._named(run, self.source, written), done, error),)
        return []

    def _add_child(self, state: StateSpec, handled: list[Ending], written: Any) -> list[TriggerSpec]:
        code, where, spec = self.code, self.where, spec_of(self.work)
        start = running.starter(self.work, self.id, self.input)
        state.hooks += (
            HookSpec("enter", (self._named(start, f"invoke {self.source}", written),)),
            HookSpec("exit", (Code(Text(f"{code.helper(running.leave)}(me, {self.id!r})"), where),)),
        )
        output = "event.outcome"
        if spec.origin.startswith("xstate"):
            output = repr(spec.root.meta.get("output") if isinstance(spec.root.meta, dict) else None)
        failing = self._raising(self.error, "event.error")
        lines = [f"if event.error is not None: {failing if self.error in handled else self._failing()}"]
        lines += [f"elif event.reason == 'finished': {self._raising(self.done, output)}"] * (self.done in handled)
        return [self._on_stopped(self.id, *lines), self._on_stopped(None)]

    def _named(self, function: Callable[..., Any], shown: str, written: Any) -> Code:
        function.__name__ = Text(shown, shown, written)
        return Code(function, self.where)

    def _failing(self) -> str:
        return f"{self.code.helper(running.fail)}(event.error)"

    def _on_stopped(self, name: str | None, *lines: str) -> TriggerSpec:
        """The rule for the world's notice of a child's end. Its priority keeps that from the machine's wildcards."""
        arguments = f"(me, event, {name!r})"
        rule = hidden_rule("\n".join([self.code.helper(running.forget) + arguments, *lines]), self.where)
        when = Code(Text(self.code.helper(running.is_from_child) + arguments), self.where)
        return TriggerSpec("on", (rule._replace(when=when, priority=1),), "stopped", where=self.where)
