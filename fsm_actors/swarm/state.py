"""`SwarmState` holds all that a running swarm knows, as `Entity` does for one machine.

Throughout this package it is called `crowd`, because `swarm` is the public object and `state` is a part of a chart.

Within a step entities never affect each other, so any order of work is right that keeps each entity's own order.
Raised events use this. An entity's k-th event goes into `queue[k]`, together with similar events of other entities, and
settling takes `queue[0]`, `queue[1]` and so on.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import TYPE_CHECKING, Any, Final, NamedTuple, Protocol

import numpy as np

from fsm_actors.chart.model import Action, Node
from fsm_actors.engine.clock import Clock
from fsm_actors.swarm.refs import Book, Refs
from fsm_actors.swarm.rows import Array, Block, Marks, joined, pick
from fsm_actors.swarm.space.sight import Sight, SightChanges
from fsm_actors.swarm.tables import UNARMED, Frames, Table
from fsm_actors.swarm.values import Choice, varies

if TYPE_CHECKING:
    from fsm_actors.swarm.plan import Plan


_SHORT_BOOK: Final = 1000


class Raised(NamedTuple):
    """Similar events of many entities. `kind` is "event", "error", "done" or "result"; the last two have a `node`."""

    kind: str
    name: str
    node: Node | None
    same: dict[str, Any]  # the fields that all share
    parts: list[tuple[Array, dict[str, Any]]]  # rows, with their own values of the other fields


class Driver(Protocol):
    """What a swarm asks of the object that ties it to its world's clock (see `drivers`)."""

    def catch_up(self) -> None:
        """Brings the swarm up to the world's time."""

    def note_births(self) -> None:
        """Entities are about to be added."""

    def note_change(self) -> None: ...

    def take_turn(self, dt: float) -> None: ...


class SwarmState:
    def __init__(self, plan: Plan, size: int) -> None:
        self.plan, self.model, self.size = plan, plan.model, size
        self.clock: Clock = Clock()
        self.next_id = size
        self.changed_ids: Array | None = None  # the ids, once rows have come or gone
        self._first_ids: Array | None = None
        self.book, self._prune_at = Book(), _SHORT_BOOK  # for the columns of `ref` fields
        self.data = {name: np.zeros(size, column.dtype) for name, column in plan.columns.items()}
        self.table = Table(plan.model, plan.layout, size)
        self.frames = Frames(plan.model, plan.layout)
        self.history = {  # the leaves in the slots of each state that has a history, when it last exited
            node: np.full((node.width, size), -1, plan.state_type) for node in plan.model.nodes if node.remembers
        }
        self.outcome = np.full(size, -1, plan.state_type)
        self.stream = np.zeros(size if plan.draws else 0, np.uint64)
        self.serial = np.zeros(size if plan.numbers else 0, np.int64)  # counts the timers armed, and the visits
        self.sent: dict[str, Array] = {}  # the event set: a mask for each name that a rule asks about
        self.held: dict[str, Array] = {}
        self.alarm = UNARMED  # no timer is due before this
        self.seed = self.unhandled = 0
        self.attached = self.busy = self.exact = False
        # With exact timing each entity has its own time while timers fire. Between two calls this is None, unless a
        # timer has taken some a flick or two beyond the clock.
        self.moments: Array | None = None
        self.driver: Driver | None = None  # set if it uses its world's clock
        self.actor: Any = None  # the actor that holds it in a world
        self.lead = 0  # the flicks by which `now` is ahead of the clock
        self.keep_finished = True
        self.removed: dict[str, int] = {}  # by final state, how many finished entities have lost their rows
        self.sweep_at: int | None = None  # the world's tick after which finished entities lose their rows
        self.newborn: tuple[int, int] | None = None  # a tick, and the first id that must wait for the next one
        self.unseeded = False  # whether it was made with no `seed=`
        self.presence: Any = None  # a `space.presence.Presence`, while it is in a world's space
        self.seen: Any = None  # from a snapshot, until it joins a space: what `space.saving` has saved
        self.sight: dict[Node, Sight] = {}  # of the states with `sense`

        # The rest is empty between two calls.
        self.queue: dict[int, dict[Hashable, Raised]] = {}
        self.births: list[tuple[Array, dict[str, Array]]] = []  # makers, with the data of their clones
        self.outbox: list[tuple[str, Array, Refs, dict[str, Any]]] = []  # an event, senders' ids, addresses, fields
        self.sight_changes: dict[Node, SightChanges] = {}
        self.warning: str | None = None  # for the end of the call, such as that a place was granted out of turn
        self.expected = self.unsent = 0  # the number of clones in `births`, and of messages in `outbox`
        self.asked: list[tuple[Action, Array, Array, Array]] = []  # who asked `valid` of whom, and the answers
        self.ended: list[Array] = []  # the rows that have finished
        self.sender: Any = None  # of the message that is being handled: one for all, or a `Spread`
        self.errors: list[tuple[Exception, Action, Array]] = []  # of the step that is under way
        self.differing: dict[Action, str] = {}  # what a machine would have done otherwise in this call
        self.failure: Exception | None = None  # what the call will raise
        self.aborted = False
        self.broken: dict[Action, Marks] = {}  # for each guard, those for which it has raised since they last rested
        self.polling = False
        self.paused_for: Array | None = None  # in the hooks of a paused state: the flicks that it was active for
        self._clear_marks()

    def _clear_marks(self) -> None:
        size = self.size
        self.everyone = np.ones(size, bool)
        self.queued = np.zeros(size, np.int32)  # each entity's next place in `queue`
        self.steps = np.zeros(size, np.int32)
        self.failed = Marks(size)  # those for which the code that is running has raised
        self.halted = Marks(size)  # the call is over for these
        self.ending = Marks(size)  # these finish after this step
        self.counted = Marks(size)  # those whose `queued` or `steps` is not 0
        self.scratch = Marks(size)
        self.fresh = {cell: Marks(size) for cell in self.plan.fresh_cells}  # entered since the poll began

    def now(self, rows: Block) -> Any:
        """The time in flicks: one for all, or an array."""
        return self.clock.now if self.moments is None else self.moments[rows]

    @property
    def ids(self) -> Array:
        """The ids ascend, and are a new array whenever rows have come or gone."""
        if self.changed_ids is not None:
            return self.changed_ids
        if self._first_ids is None:
            self._first_ids = np.arange(self.size, dtype=np.int64)
        return self._first_ids

    def renumber(self, ids: Array) -> None:
        """Completes a change of rows, once all columns have been replaced."""
        self.changed_ids, self._first_ids, self.size = ids, None, len(ids)
        self._clear_marks()

    def rows_with(self, ids: Array) -> Array:
        """The row of each id, or -1."""
        if self.changed_ids is None or not self.size:
            return np.where(ids < self.size, ids, -1)
        rows = self.changed_ids[:-1].searchsorted(ids)
        return np.where(self.changed_ids[rows] == ids, rows, -1)

    def living_rows(self, ids: Array) -> Array:
        """Like `rows_with`, with -1 for the finished too."""
        rows = self.rows_with(ids)
        return np.where(self.table["at", 0][rows] >= 0, rows, -1) if self.size else rows

    def tidy_refs(self, names: list[str]) -> tuple[dict[str, Array], dict[Node, Sight], Book]:
        """These columns of references, and what is in sight, with a book of only the owners that they use."""
        sights = sorted(self.sight.items(), key=lambda item: item[0].index)
        sights = [(node, sight.only(self.rows_with(sight.lookers) >= 0)) for node, sight in sights]
        columns = [*(self.data[name] for name in names), *(sight.others for _, sight in sights)]
        refs = Refs(joined(columns), self.book).tidied()
        parts = iter(np.split(refs.codes, np.cumsum([len(column) for column in columns], dtype=np.intp)))
        data = {name: next(parts) for name in names}
        return data, {node: sight._replace(others=next(parts)) for node, sight in sights}, refs.book

    def prune_book(self) -> None:
        """Drops the actors that nothing refers to any more from the book, if it has grown long."""
        if len(self.book.owners) > self._prune_at:
            columns, self.sight, self.book = self.tidy_refs(self.plan.ref_columns)
            self.data.update(columns)
            self._prune_at = 2 * len(self.book.owners) + _SHORT_BOOK

    def going(self, selection: Array) -> Array:
        """The part of `selection` that is neither finishing nor halted."""
        return self.ending.others(self.halted.others(selection))

    def without(self, selection: Array, others: list[Array]) -> Array:
        for rows in others:
            self.scratch.add(rows)
        selection = self.scratch.others(selection)
        self.scratch.clear()
        return selection

    def next_serial(self, rows: Array) -> Array:
        serial: Array = self.serial[rows] + 1
        self.serial[rows] = serial
        return serial

    def enqueue(
        self, rows: Array, kind: str, name: str, fields: Mapping[str, Any], node: Node | None = None, like: Any = None
    ) -> None:
        """Raises an event for `rows`. Events are handled together if their shared fields, or else `like`, agree."""
        if not len(rows):
            return
        same = {field: value for field, value in fields.items() if not varies(value)}
        own = {field: value for field, value in fields.items() if varies(value)}
        key = (kind, name, node, like or tuple((field, likeness(value)) for field, value in fields.items()))
        self.counted.add(rows)
        places = self.queued[rows]
        self.queued[rows] = places + 1
        first, last = int(places.min()), int(places.max())
        for place in [first] if first == last else np.unique(places).tolist():
            mask = places == place
            part = pick(rows, mask), {field: value[mask] for field, value in own.items()}
            self.queue.setdefault(place, {}).setdefault(key, Raised(kind, name, node, same, [])).parts.append(part)

    def escape(self, error: Exception, rows: Array) -> None:
        """Makes the call raise `error` when it ends, unless it will raise an earlier one."""
        if self.failure is None and len(rows):
            more = " and others" if len(rows) > 1 else ""
            number = rows.min() if self.changed_ids is None else self.ids[rows.min()]
            error.add_note(f"for entity {number}{more} of the swarm")
            self.failure = error

    def abort(self, error: Exception, rows: Array) -> None:
        """Ends the call for `rows` as soon as they are between two steps. The others go on."""
        if not self.aborted:
            self.aborted = True
            earlier, self.failure = self.failure, None
            error.__context__ = error.__context__ or earlier
            self.escape(error, rows)
        self.halted.add(rows)


def likeness(value: Any) -> Any:
    """A key that is equal for two values of an event's field if their events can be handled together."""
    if isinstance(value, Refs):
        return Refs
    if isinstance(value, Choice):
        return Choice, tuple(map(likeness, value.values))
    if isinstance(value, np.ndarray):
        return value.dtype.kind
    return (type(value), repr(value)) if isinstance(value, int | float | str) else id(value)
