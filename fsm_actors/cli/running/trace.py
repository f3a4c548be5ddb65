"""`--trace`: one line for each step, and for each event that no state took."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, monitor_of
from fsm_actors.chart.events import Event, name_of
from fsm_actors.cli.common import say
from fsm_actors.describe.text import shorten, visible
from fsm_actors.engine.clock import SECOND
from fsm_actors.engine.observers import Step
from fsm_actors.persist.readable import readable


class TracePrinter(Observer):
    def __init__(self, world: World | None = None, wanted: Callable[[str], object] = bool) -> None:
        self._monitor = None if world is None else monitor_of(world)
        self.wanted = wanted  # by an actor's name

    def on_spawn(self, actor: ActorRef[Any]) -> None:
        self._monitor = monitor_of(actor)

    def on_step(self, step: Step) -> None:
        rule = step.rules[0] if step.rules else None
        if rule and rule.trigger != "on":
            cause = rule.trigger if rule.number >= 0 else rule.move or rule.trigger
        else:
            cause = _event(step.event) if rule and step.event is not None else "start" if step.entered else "end"
        left = _leaves(step.exited) + [f"{path} (paused)" for path in _leaves(step.paused)]
        reached = _leaves(step.entered) + [f"{path} (resumed)" for path in _leaves(step.resumed)]
        if left or reached:
            effect = f"{', '.join(left)} -> {', '.join(reached)}".strip()
        else:
            effect = f"in {(rule and rule.state) or 'the chart'}"
        self._line(step.actor, cause, effect)

    def on_unhandled(self, actor: str, event: Any) -> None:
        self._line(actor, _event(event), "unhandled", "yellow")

    def on_restart(self, actor: ActorRef[Any]) -> None:
        self._line(actor.name, "restart", "", "yellow")

    def on_stop(self, actor: ActorRef[Any]) -> None:
        if actor.reason != "shutdown":
            self._line(actor.name, actor.reason or "stopped", actor.outcome or "", "dim")

    def _line(self, actor: str, cause: str, effect: str, style: str = "") -> None:
        monitor = self._monitor
        if monitor is None or not self.wanted(actor) or monitor.closed:
            return
        pieces = (f"{visible(actor):<12} ", "bold"), (f"{visible(cause):<20} ", "cyan"), (visible(effect), style)
        try:
            say((f"{monitor.now / SECOND:10.3f}s ", "dim"), *pieces)
        except BrokenPipeError as error:  # as under `| head`; an observer's errors are only logged
            monitor.steering.fail(error)


def _event(event: Any) -> str:
    fields = readable(vars(event) if isinstance(event, Event) else event)
    words = [f"{name}={value!r}" for name, value in fields.items()] if isinstance(fields, dict) else []
    return shorten(" ".join([name_of(event), *words]), 120)


def _leaves(paths: tuple[str, ...]) -> list[str]:
    parents = {path.rpartition("/")[0] for path in paths}
    return [path for path in paths if path and path not in parents]
