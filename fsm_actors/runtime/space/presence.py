"""Where a world's actors are, and what the others see of them.

An actor moves by assigning its fields. `end_turn`, which follows each turn and each letter, fits that position to the
space and grants or refuses it, and notes that the actor has run. `begin_phase`, which precedes each round of mail and
each stage of turns, publishes those that have run. Searches see only what was published. So an actor that does not
run costs nothing, and what it sees does not depend on who went first.
"""

from __future__ import annotations

import weakref
from array import array
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, Final

from fsm_actors.chart.events import Event
from fsm_actors.engine.run import settle
from fsm_actors.engine.run.program import Program
from fsm_actors.errors import DataError, Livelock, UsageError, warn
from fsm_actors.runtime.core.actor import FREE, Actor
from fsm_actors.runtime.core.letters import TaskRequest, control_letter
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.space.member import Kind, Member
from fsm_actors.runtime.space.neighbour_counts import NeighbourCounts
from fsm_actors.runtime.space.neighbour_refs import replace_neighbours_in
from fsm_actors.runtime.space.search import Search
from fsm_actors.runtime.space.sight import Sight
from fsm_actors.space.layers import Layer
from fsm_actors.space.members import Block
from fsm_actors.space.shapes import Grid, Place, Plane, Space

BLOCKED: Final = "blocked"
_MOVE: Final = Event("move")


class _Loan:
    """Each neighbour that an actor is given in one turn holds this, so it outlives the turn only if one is kept."""

    __slots__ = ("__weakref__",)


class Presence:
    """`Commons` and `Mover` describe most of the methods. `is_busy` says whether a round or a turn is under way."""

    is_busy: Callable[[], bool]

    def __init__(self, status: Status, post: Post, shape: Space) -> None:
        self.shape, self.search = shape, Search(shape)
        self.grid = shape if isinstance(shape, Grid) else None
        self.counts = None if self.grid is None else NeighbourCounts(self.grid, self.search)
        self.sight = Sight(status)
        self.layers: dict[str, Layer] = {}
        self.taken = array("i")
        if isinstance(shape, Grid):
            self.layers = {name: layer.copy() for name, layer in shape.layers.items()}
            self.taken = array("i", [0]) * (shape.width * shape.height if shape.capacity else 0)
        self.shown = {*shape.fields, *shape.shows}
        self.version = self.phase = 0
        self.members: dict[Actor, Member] = {}
        self.left: list[int] = []  # the cells of `taken` that are free from the next phase on
        self.changed: dict[Member, None] = {}
        self.remembered: deque[tuple[Any, Any]] = deque(maxlen=8)  # the latest searches of this turn
        self._status, self._post = status, post
        self._checks_starts = isinstance(shape, Grid | Plane) and not shape.wrap
        self._kinds: dict[Program, Kind] = {}
        self._touched: dict[Block, bool] = {}  # and whether each one stays
        self._loans: dict[Actor, weakref.ref[_Loan]] = {}

    def clear(self) -> None:
        for table in (self.members, self.left, self.changed, self.remembered, self._touched, self._loans, self.search):
            table.clear()
        self.taken[:] = array("i", [0]) * len(self.taken)
        self._next_version()
        self.phase += 1

    # Publishing

    def begin_phase(self) -> None:
        self.phase += 1
        if self.changed:
            for member in self.changed:
                self.publish(member)
            self.changed.clear()
            self._next_version()
        if self.left:
            for cell in self.left:
                self.taken[cell] -= 1
            self.left.clear()
        if self._touched:
            touched, self._touched = self._touched, {}
            for block, stays in touched.items():
                block.publish()
                if not stays:
                    self.search.blocks.pop(block, None)
        if self.remembered:
            self.remembered.clear()

    def _next_version(self) -> None:
        self.version += 1
        if self.counts is not None:
            self.counts.clear()

    def begin_round(self) -> None:
        self.begin_phase()
        for job, _ in self._post.wakeups.ready:  # a task has no turn that could end, so a letter follows its step
            if job.task is not None and not job.detached and self.kind_of(job.actor.program).placed:
                self._post.put_notice(job.actor, control_letter(TaskRequest(job.number, "", (), {})))

    def catch_up(self) -> None:
        if not self.is_busy():
            self.begin_phase()

    def publish(self, member: Member) -> None:
        actor, place, was_at = member.actor, member.held, member.at
        if place != member.place:
            if member.place is None:
                was_at = []
            self.search.move(member, place)
        if place is not None:
            if member.kind.program is not actor.program:
                member.change_kind(self.kind_of(actor.program))
                was_at = []
            member.kind.publish(member, actor)
            if self.search.by_state and member.at != was_at:
                self.search.note_states(member)
        elif not actor.alive:
            del self.members[actor]

    def kind_of(self, program: Program) -> Kind:
        if program not in self._kinds:
            from fsm_actors.chart.language.neighbours import fields_read

            self.show(fields_read(program.model))
            self._kinds[program] = Kind(program, self.shape, sorted(self.shown))
        return self._kinds[program]

    def show(self, fields: Iterable[str]) -> None:
        if new := sorted(set(fields) - self.shown):
            self.shown.update(new)
            added = {kind: kind.show(new) for kind in self._kinds.values()}
            for member in self.search.everyone():
                member.copy_fields(added[member.kind])
                member.values = None
            for block in self.search.blocks:
                self.touch(block)
            self._next_version()

    # Moving

    def check_start(self, chart: str, data: Any) -> None:
        if not self._checks_starts:
            return
        try:
            place = self.shape.fit(wanted := (data.x, data.y))
        except (AttributeError, DataError):  # it is not in the space, or placing it will report the fault
            return
        if place != wanted:
            self._checks_starts = False
            warn(
                f"an entity of the chart {chart!r} starts at {wanted}, outside the space, so it is held at {place}; "
                "correct its x and y, or make the space larger (later ones are not reported)"
            )

    def begin_life(self, actor: Actor) -> None:
        self.kind_of(actor.program)
        self.catch_up()

    def take_turns(self, actors: Iterable[Actor]) -> Iterator[Actor]:
        end_turn = self.end_turn
        for actor in actors:
            yield actor
            end_turn(actor)

    def end_turn(self, actor: Actor) -> None:
        if self.remembered:
            self.remembered.clear()
        if self._loans and (loan := self._loans.pop(actor, None)) and loan() is not None:
            for data in (actor.root, *(call.hidden for call in actor.calls or ())):
                replace_neighbours_in(data)
        member = self.members.get(actor)
        if member is None or (kind := member.kind).program is not actor.program:
            self._note_new_kind(actor, member)
        else:
            try:
                unchanged = kind.read(actor.root) == member.values and actor.at == member.at
            except (AttributeError, ValueError):  # data that lacks a field, or an array
                unchanged = False
            if not unchanged:
                self._note_change(actor, member)
        if self.sight.news:
            self.sight.tell(actor)

    def _note_new_kind(self, actor: Actor, known: Member | None) -> None:
        """For an actor that is not in the space yet, or whose chart has been swapped."""
        if actor.alive and ((kind := self.kind_of(actor.program)).placed or known):
            member = self.members[actor] = known or kind.new_member(actor, kind)
            self._note_change(actor, member, is_new=known is None)

    def _note_change(self, actor: Actor, member: Member, is_new: bool = False) -> None:
        self.changed[member] = member.values = None
        try:
            wanted = member.kind.locate(actor.root)
        except AttributeError:
            wanted = None
        if not actor.alive or wanted == member.held:
            return
        if (grid := self.grid) is not None and not self.taken and wanted is not None:
            x, y = wanted  # a step that needs no fitting and no room
            if type(x) is int and type(y) is int and 0 <= x < grid.width and 0 <= y < grid.height:
                member.held = wanted
                return
        elif type(shape := self.shape) is Plane and wanted is not None:
            (x, y), (left, right, top, bottom) = wanted, shape.inside
            if type(x) is float and type(y) is float and left <= x < right and top <= y < bottom:
                member.held = wanted
                return
        if (refusal := self._move(member, wanted)) is not None:
            self._refuse(member, refusal, is_new)

    def note_end(self, actor: Actor) -> None:
        self._loans.pop(actor, None)
        self.sight.forget(actor)
        if member := self.members.get(actor):
            member.values = None
            self.changed[member] = None
            if not actor.alive:
                self.hold(member, None)

    def wanted_by(self, actor: Actor) -> Place:
        """The position in an actor's fields, as it is."""
        try:
            return self.kind_of(actor.program).locate(actor.root)
        except AttributeError:
            return None

    def fitted(self, wanted: Place) -> Place:
        """None for the position of one that is out of the space."""
        try:
            return None if wanted is None else self.shape.fit(wanted)
        except DataError:
            if len(self.shape.fields) == 2 and (wanted[0] is None or wanted[1] is None):
                return None
            raise

    def has_room(self, place: Place) -> bool:
        grid: Any = self.shape
        return not self.taken or place is None or bool(self.taken[grid.cell(place)] < grid.capacity)

    def hold(self, member: Member, place: Place) -> None:
        if self.taken:
            grid: Any = self.shape
            if member.held is not None:
                self.left.append(grid.cell(member.held))
            if place is not None:
                self.taken[grid.cell(place)] += 1
        member.held = place

    def _move(self, member: Member, wanted: Place) -> Event | Exception | None:
        """Returns why not, if so: the event `blocked`, or an error."""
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

    def loan_for(self, actor: Actor) -> object:
        """What to put into the neighbours that Python code is given, so that those it keeps become references."""
        loan = self._loans[actor]() if actor in self._loans else None
        if loan is None:
            loan = _Loan()
            self._loans[actor] = weakref.ref(loan)
        return loan

    # For blocks

    def join(self, block: Block) -> None:
        self.search.blocks[block] = None
        self._touched[block] = True

    def leave(self, block: Block) -> None:
        self._touched[block] = False

    def touch(self, block: Block) -> None:
        self._touched.setdefault(block, True)

    def blocks(self) -> Collection[Block]:
        return self.search.blocks

    def sightings(self) -> Collection[Member]:
        return self.search.everyone()
