"""The latest errors of a world, whoever runs it, and the actors that they have ended.

It listens for as long as the inspector serves, since an error may come before any page is open.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from time import perf_counter
from typing import Any, Final

from anyio import move_on_after

from fsm_actors.api.observer import Observer
from fsm_actors.describe.text import visible
from fsm_actors.describe.tracebacks import users_line
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.tables.entities import swarm_in
from fsm_actors.views.inspector.controls import Controls
from fsm_actors.views.inspector.ended import has_failed
from fsm_actors.views.inspector.previews import label, name_label, preview

KEPT: Final = 100
LAST_VIEW = 1.5  # real seconds within which an open page asks again
_STILL_OPEN: Final = 600  # real seconds since a page last asked; it cannot while the program holds up the event loop
_SHOWN: Final = 3


def cause_of(error: BaseException) -> str:
    """The error, the line of the user's code that raised it, and its notes."""
    try:
        words = str(error)
    except Exception:
        words = preview(error)
    lines = [*f"{type(error).__name__}: {words}"[:1500].split("\n"), *map(str, getattr(error, "__notes__", ()))]
    place = users_line(error)
    if place and not any(f"{place})" in line for line in lines):  # the notes name the line of a chart file
        lines[0] += f" ({place})"
    return visible("\n".join(lines)[:2000], lines=True)


@dataclass(slots=True)
class Failure:
    error: BaseException
    actor: Actor | None = None
    states: str = ""  # those that it was in, which it has left by the time that a page asks
    left_world: bool = False


class Failures(Observer):
    def __init__(self, controls: Controls) -> None:
        self._controls = controls
        self._latest: deque[Failure] = deque(maxlen=KEPT)
        self._ends: dict[int, Failure] = {}  # the last of each actor, which a flood from another cannot push out
        self._count = 0
        self.leave: Callable[[], None] = lambda: None

    def listen(self) -> None:
        """Starts to observe the world. After a jump in time it is called again, and forgets the errors so far."""
        self.leave()
        self._latest.clear()
        self._ends.clear()
        self._count = 0
        self.leave = self._controls.world.observe(self)

    def on_error(self, actor: str, error: BaseException) -> None:
        failure = Failure(error, found := self._controls.monitor.actors.get(actor))
        self._add(failure)
        if found is not None:
            if swarm_in(found.ref) is None:
                failure.states = ", ".join(leaf.label for leaf in found.leaves() if leaf.parent)
            self._ends[found.number] = failure
            if len(self._ends) > KEPT:
                del self._ends[next(iter(self._ends))]

    def _on_failure(self, error: BaseException) -> None:
        """The error is leaving the world. It may be that of a tick hook or a limit, and not of an actor."""
        failure = next((failure for failure in self._latest if failure.error is error), None)
        if failure is None:
            self._add(failure := Failure(error))
        failure.left_world = True

    def note_last(self, error: Exception) -> None:
        """The program is leaving the inspector's block with this error."""
        if all(failure.error is not error for failure in self._latest):
            self._add(Failure(error))

    def _add(self, failure: Failure) -> None:
        self._latest.append(failure)
        self._count += 1

    @property
    def fatal(self) -> Failure | None:
        """The latest error that has left the world."""
        return next((failure for failure in reversed(self._latest) if failure.left_world), None)

    def actors(self) -> dict[int, Actor]:
        """Those that an error has ended, by their numbers."""
        found = (failure.actor for failure in self._ends.values())
        return {actor.number: actor for actor in found if actor and has_failed(actor)}

    def states_of(self, actor: Actor) -> str:
        return label(self._ends[actor.number].states) if actor.number in self.actors() else ""

    def shown(self) -> dict[str, Any]:
        """The latest few of different causes, newest first, and always the one that left the world."""
        found: dict[str, dict[str, Any]] = {}
        for failure in filter(None, (self.fatal, *reversed(self._latest))):
            cause, actor = cause_of(failure.error), failure.actor
            who = actor and [actor.number, name_label(actor.name)]
            found.setdefault(cause.partition("\n")[0], {"cause": cause, "actor": who, "fatal": failure.left_world})
            if len(found) == _SHOWN:
                break
        return {"errors": list(found.values()), "error_count": self._count}


class LastView:
    """When an error ends the server, it stays until an open page has shown that error.

    The page has done so when it asks again. Leaving sooner could cut off a long answer, or the request for a chart.
    """

    def __init__(self) -> None:
        self._asked = -inf  # when a page last asked for a view
        self._given = False
        self._told: asyncio.Event | None = None

    @property
    def under_way(self) -> bool:
        return self._told is not None

    def note_view(self, is_last: bool) -> None:
        """A page is being given a view."""
        self._asked = perf_counter()
        if self._told is not None and self._given:
            self._told.set()
        self._given = is_last

    async def wait(self) -> None:
        if perf_counter() - self._asked < _STILL_OPEN:
            self._told = asyncio.Event()
            with move_on_after(LAST_VIEW, shield=True):
                await self._told.wait()
