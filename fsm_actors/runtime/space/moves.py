"""Granting and refusing moves.

An actor moves by assigning its fields. Afterwards that position is wrapped around or held at the edge. If it is no
position, or its cell is full, the fields are set back and the machine gets an error or the event `blocked`.
"""

from __future__ import annotations

from array import array
from operator import attrgetter
from typing import Any, Final

from fsm_actors.chart.events import Event
from fsm_actors.engine.run import settle
from fsm_actors.errors import DataError, Livelock, UsageError, warn
from fsm_actors.runtime.core.actor import FREE, Actor
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.space.member import Member
from fsm_actors.space.shapes import Grid, Place, Plane, Space

BLOCKED: Final = "blocked"
_MOVE: Final = Event("move")


class Moves:
    """The part of a world's space that decides who may be where. `Tracker` adds what the actors see."""

    def __init__(self, post: Post, shape: Space) -> None:
        self.shape, self._post = shape, post
        cells = shape.width * shape.height if isinstance(shape, Grid) and shape.capacity else 0
        self.taken = array("i", [0]) * cells  # on a grid with a capacity, how many places of each cell are in use
        self.left: list[int] = []  # the cells of `taken` that are free from the next phase on
        self._locate = attrgetter(*shape.fields)
        self._checks_starts = isinstance(shape, Grid | Plane) and not shape.wrap

    def check_start(self, chart: str, data: Any) -> None:
        if not self._checks_starts:
            return
        try:
            place = self.shape.constrain(wanted := (data.x, data.y))
        except (AttributeError, DataError):  # it is not in the space, or placing it will report the fault
            return
        if place != wanted:
            self._checks_starts = False
            warn(
                f"an entity of the chart {chart!r} starts at {wanted}, outside the space, so it is held at {place}; "
                "correct its x and y, or make the space larger (later ones are not reported)"
            )

    def wanted_by(self, actor: Actor) -> Place:
        """The position in an actor's fields, before it is fitted to the space."""
        try:
            return self._locate(actor.root)
        except AttributeError:
            return None

    def fitted(self, wanted: Place) -> Place:
        """The place that a position stands for. It is None for an actor that has left the space."""
        try:
            return None if wanted is None else self.shape.constrain(wanted)
        except DataError:
            if len(self.shape.fields) == 2 and (wanted[0] is None or wanted[1] is None):
                return None
            raise

    def has_room(self, place: Place) -> bool:
        grid: Any = self.shape
        return not self.taken or place is None or bool(self.taken[grid._cell(place)] < grid.capacity)

    def hold(self, member: Member, place: Place) -> None:
        if self.taken:
            grid: Any = self.shape
            if member.held is not None:
                self.left.append(grid._cell(member.held))
            if place is not None:
                self.taken[grid._cell(place)] += 1
        member.held = place

    def _move(self, member: Member, wanted: Place) -> Event | Exception | None:
        """Moves a member if it can. Otherwise it returns the reason: the event `blocked`, or an error."""
        try:
            place = self.fitted(wanted)
            if place is not wanted and place is not None:
                self.assign(member.actor, place)
        except (DataError, AttributeError) as error:  # the second for data that is frozen
            return DataError(f"the actor {member.actor.name!r} cannot be placed: {error}")
        if place != member.held:
            if not self.taken:
                member.held = place
            elif self.has_room(place):
                self.hold(member, place)
            else:
                return Event(BLOCKED, x=place[0], y=place[1])
        return None

    def assign(self, actor: Actor, place: Place) -> None:
        fields, data = self.shape.fields, actor.root
        for name, value in zip(fields, (place,) if len(fields) == 1 else place or (None, None), strict=True):
            if (old := getattr(data, name)) != value or (type(value) is int and type(old) is not int):
                setattr(data, name, value)

    def _refuse(self, member: Member, refusal: Event | Exception | None, is_new: bool) -> None:
        """Undoes a move and tells the machine, which may try another at once."""
        actor = member.actor
        for _ in range(actor.program.model.spec.max_steps):
            if actor.finished or refusal is None:
                return
            work = actor.ensure_work()
            if member.held is None and is_new:
                work.abort(refusal if isinstance(refusal, Exception) else self._no_room(actor, refusal))
                actor.conclude()
                return
            self.assign(actor, member.held)
            if isinstance(refusal, Event) and actor.blocked is not FREE:
                self._post.put_notice(actor, (BLOCKED, refusal, None, None))
            elif isinstance(refusal, Event):
                work.raised.append((BLOCKED, refusal, None, None))
            elif actor.blocked is not FREE:
                work.abort(refusal)
            else:
                work.errors.append((refusal, actor.program.outside))
            if actor.blocked is FREE:
                settle.settle(actor, _MOVE)
            actor.conclude()
            refusal = self._move(member, self.wanted_by(actor)) if actor.alive else None
        self.assign(actor, member.held)
        advice = "let its rule for `blocked` stay put, or use move_to_free()"
        actor.ensure_work().abort(Livelock(f"the actor {actor.name!r} tries one refused move after another; {advice}"))
        actor.conclude()

    def _no_room(self, actor: Actor, blocked: Event) -> UsageError:
        capacity = self.shape.capacity
        if min(self.taken) >= (capacity or 0):
            cause = f"the grid is full, with {capacity} in each of its {len(self.taken):,} cells; make it larger"
        else:
            cause = f"the cell ({blocked.x}, {blocked.y}) is full; choose another, or call move_to_free() as it starts"
        return UsageError(f"the actor {actor.name!r} cannot be placed: {cause}")
