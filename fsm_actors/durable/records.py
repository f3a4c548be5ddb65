"""The records that a durable world returns: an actor as it was committed, and an item that was set aside."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime
from typing import Any, ClassVar, Generic, NamedTuple

from fsm_actors.chart.handles import D, Target, reference_of
from fsm_actors.engine.run.program import Program


class RunningTimer(NamedTuple):
    """A timer in a `Reading`: the path of its `state`, a `label` such as "after 3d", and when it is `due`."""

    state: str
    label: str
    due: datetime


@dataclass(frozen=True)
class Reading(Generic[D]):
    """A copy of a durable actor as it was committed, which `ref.read()` returns.

    It has the actor's `name`, `chart`, `states`, `data`, `outcome`, `timers` and `version`, and whether it is `alive`.
    Changing its `data` does not change the actor.
    """

    name: str
    chart: str
    """The name of its chart."""
    states: list[str]
    """The paths of the active leaves, in document order."""
    data: D
    alive: bool
    outcome: str | None
    """The name of the final state that ended it."""
    timers: list[RunningTimer]
    """Its running timers, the soonest first."""
    version: int
    """The highest `version` of the worlds that have written it."""
    # This is set on the instance. It is no field, or `asdict` and a web framework's JSON would take in the whole chart.
    _program: ClassVar[Program | None] = None

    @property
    def reason(self) -> str | None:
        """Why the actor ended: "finished" or "stopped". It is None while the actor is alive."""
        return None if self.alive else "finished" if self.outcome else "stopped"

    def is_in(self, state: Target, /) -> bool:
        """Returns whether `state` was active. It is a `State`, a path, or the end of a path."""
        return StateTest(self._program, state).passes(self.states)


@dataclass(frozen=True)
class SetAside:
    """A message, a timer or a task's result that failed in a durable world, or that no actor could take.

    `kind` says which of those it is, and `error` why it was set aside at `time`. `actor` and `sender` are names,
    `event` is the event itself, and `id` numbers the item. Pass the item to the world's `retry` or `discard`.
    """

    id: int
    actor: str
    time: datetime
    """When it was set aside."""
    kind: str
    """Either "mail", "timer" or "task"."""
    event: Any
    sender: str | None
    error: str
    """The error's class and message, and the place in the chart."""


class StateTest:
    """Tells from the paths of leaves whether a state is active. Without its chart, any end of its path will do."""

    def __init__(self, program: Program | None, state: Target) -> None:
        reference = reference_of(state)
        if program is not None:
            path, self._from_top = program.find(state).path, True
        elif isinstance(reference, str):
            path, self._from_top = reference.strip("/"), reference.startswith("/")
        else:
            path, self._from_top = reference.path, True
        self.path, self._part = path, f"/{path}/" if path else "/"

    def passes(self, leaves: Iterable[str]) -> bool:
        if self._from_top:
            return any(f"/{leaf}/".startswith(self._part) for leaf in leaves)
        return any(self._part in f"/{leaf}/" for leaf in leaves)
