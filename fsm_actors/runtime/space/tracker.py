"""Where a world's actors are, and what the others see of them.

An actor moves by assigning its fields. `end_turn`, which follows each turn and each message, fits that position to the
space and grants or refuses it, and notes that the actor has run. `begin_phase`, which precedes each round of mail and
each stage of turns, publishes those that have run. Searches see only what was published. So an actor that does not
run costs nothing, and what it sees does not depend on who went first.
"""

from __future__ import annotations

import weakref
from array import array
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from fsm_actors.engine.run.program import Program
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.messages import TaskRequest, control_envelope, control_in
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.mail.post import Post
from fsm_actors.runtime.space.member import Kind, Member
from fsm_actors.runtime.space.moves import Moves
from fsm_actors.runtime.space.neighbour_counts import NeighbourCounts
from fsm_actors.runtime.space.neighbour_refs import replace_neighbours_in
from fsm_actors.runtime.space.search import Search
from fsm_actors.runtime.space.sight import Sight
from fsm_actors.space.layers import Layer
from fsm_actors.space.members import Block
from fsm_actors.space.shapes import Grid, Plane, Space


class _Loan:
    """Shows whether an actor has kept a `Neighbour`, without a search through its data.

    All neighbours that it gets in one turn refer to one such object. If that outlives the turn, one has been kept.
    """

    __slots__ = ("__weakref__",)


class Tracker(Moves):
    """A world's space. The protocols `SharedSpace` and `SpaceListener` describe most of its methods."""

    is_busy: Callable[[], bool]  # whether a round or a turn is under way

    def __init__(self, status: Status, post: Post, shape: Space) -> None:
        super().__init__(post, shape)
        self.search = Search(shape)
        self.grid = shape if isinstance(shape, Grid) else None
        self.counts = None if self.grid is None else NeighbourCounts(self.grid, self.search)
        self.sight = Sight(status)
        self.layers: dict[str, Layer] = {}
        if isinstance(shape, Grid):
            self.layers = {name: layer.copy() for name, layer in shape._layers.items()}
        self.shown = {*shape.fields, *shape.shows}
        self.version = self.phase = 0
        self.members: dict[Actor, Member] = {}
        self.changed: dict[Member, None] = {}
        self.remembered: deque[tuple[Any, Any]] = deque(maxlen=8)  # the latest searches of this turn
        self._kinds: dict[Program, Kind] = {}
        self._touched: dict[Block, bool] = {}  # those that must publish, and whether each stays in the space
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
        for job, _ in self._post.wakeups.ready:  # a task has no turn that could end, so a message follows its step
            if job.detached or (job.done and job.scope is None):  # the second was cancelled before it began
                continue
            if job.task is not None and self.kind_of(job.actor.program).placed:
                self._follow_task(job.actor, TaskRequest(job.number, "", (), {}))

    def _follow_task(self, actor: Actor, request: TaskRequest) -> None:
        """The tasks of a paused actor go on, so one that wakes again and again must not fill its mailbox."""
        for control in map(control_in, self._post.newest_held(actor)):
            if type(control) is not TaskRequest or control.method:
                break
            if control.job == request.job:
                return
        self._post.put_notice(actor, control_envelope(request))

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

    # After an actor has run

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
            (x, y), (left, right, top, bottom) = wanted, shape._inside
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
