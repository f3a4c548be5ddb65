"""`Swarm`, the public class around a `SwarmState`. It checks its input before anything changes."""

from __future__ import annotations

import operator
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Final, Literal, NoReturn, Self

import numpy as np

from fsm_actors import limits
from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.api.constructors import constructor, copy_attributes
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.handles import Target, model_of
from fsm_actors.chart.model import Model, Node
from fsm_actors.engine.clock import SECOND, checked_timing
from fsm_actors.engine.run.settle import START
from fsm_actors.errors import DataError, SnapshotError, UsageError
from fsm_actors.persist.swarm_hooks import swarms
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.swarm import dataframes, population, settle, snapshot, starts, step, ticking
from fsm_actors.swarm.calls import check_idle, run_call, warn_of_difference
from fsm_actors.swarm.compile import plan_of, uncompiled_parts
from fsm_actors.swarm.inputs import check_size, newcomers
from fsm_actors.swarm.language import draws
from fsm_actors.swarm.language.callbacks import Fields
from fsm_actors.swarm.refs import Book
from fsm_actors.swarm.restore import restore
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.selection import Selection, select
from fsm_actors.swarm.space import joining
from fsm_actors.swarm.state import SwarmState

if TYPE_CHECKING:
    from fsm_actors.api.context import SpawnOptions
    from fsm_actors.api.refs import ActorRef
    from fsm_actors.api.world import World


class _Default(int):
    """Tells a seed that was left out from an equal one that was given."""


_NO_SEED: Final = _Default(0)


class Swarm(Selection):
    """Runs `n` entities of one chart together, with their data in NumPy columns.

    The entity with the id `i` behaves like `Machine(chart, seed=seed, entity=i)`. All have entered their first states
    when the constructor returns. Raises `ChartError` if the chart uses something that a swarm cannot run.

    - `data` maps each field to one value for all, or to an array. It can also be a pandas frame of `n` rows.
    - `state` is the state in which all start, or a list of states in different regions. An array, or any other list of
      `n` items, gives each entity its own start.
    - `timing="exact"` fires each timer at the time when it is due, instead of at the end of the tick.
    - `keep_finished=False` removes the rows of finished entities at the end of each tick.
    - `compiled=True` compiles the chart's expressions to machine code. It needs the extra `fast`.
    """

    __slots__ = ("__weakref__",)

    def __init__(
        self,
        chart: Chart[Any],
        n: int,
        data: Any = None,
        seed: int = _NO_SEED,
        *,
        state: Any = None,
        timing: Literal["tick", "exact"] | None = None,
        keep_finished: bool = True,
        compiled: bool = False,
    ) -> None:
        check_size(n, "a swarm's size", limits.SWARM_SIZE)
        for name, flag in (("keep_finished", keep_finished), ("compiled", compiled)):
            if type(flag) is not bool:
                raise UsageError(f"{name} is True or False, not {flag!r:.40}")
        if timing == "exact" and not keep_finished:
            raise UsageError("an exact swarm cannot have keep_finished=False; call swarm[swarm.finished].remove()")
        if not hasattr(seed, "__index__"):
            raise UsageError(f"seed must be a whole number, not {seed!r:.40}")
        plan = plan_of(model_of(chart), native=compiled)
        for action, cause in plan.differences.items():
            warn_of_difference(action, cause)
        book = Book()
        values, entries = newcomers(plan, int(n), data, state, book)
        crowd = SwarmState(plan, int(n))
        crowd.book, crowd.keep_finished = book, keep_finished
        super().__init__(crowd, crowd.everyone)
        for name, value in values.items():
            crowd.data[name][:] = value
        crowd.seed, crowd.unseeded = int(seed), seed is _NO_SEED
        crowd.exact = checked_timing(timing) == "exact"
        clones = any("clone" in words for words in plan.social.values())
        entered = [*entries, *starts.entries(plan.program, None, int(clones))]
        joining.check_start(plan, (node for node, rows in entered if len(rows)), exact=crowd.exact)
        if plan.draws:
            crowd.stream = draws.keys(crowd.seed, np.arange(crowd.size))
        run_call(crowd, _start, entries)

    @property
    def _selection(self) -> Array:
        return self._crowd.everyone

    def add(self, n: int, data: Any = None, *, state: Any = None) -> Selection:
        """Starts `n` more entities, and returns them as a `Selection`. `data` and `state` are as for a new swarm."""
        crowd = self._crowd
        room = min(limits.SWARM_SIZE - crowd.size, limits.SWARM_IDS - crowd.next_id)
        check_size(n, "the number to add", room)
        values, entries = newcomers(crowd.plan, int(n), data, state, crowd.book)
        joining.check_start(crowd.plan, (node for node, rows in entries if len(rows)), exact=crowd.exact)
        first = crowd.size
        run_call(crowd, population.add, int(n), values, entries)
        return Selection(crowd, np.arange(first, first + n))

    def ref(self, entity: int, /) -> EntityRef:
        """Returns a reference to the entity in this row, to store or to send to. The swarm must be in a world."""
        crowd, row = self._crowd, self._row(entity)
        if crowd.actor is None:
            raise UsageError("an entity has a reference only in a world; call swarm.attach(world, name) first")
        return EntityRef(crowd.actor.ref, int(crowd.ids[row]))

    def __getitem__(self, which: Any) -> Selection:
        """Returns the `Selection` of the rows that a mask, a list of indices, a slice or one index picks."""
        return Selection(self._crowd, select(self._crowd.size, which))

    def __iter__(self) -> Iterator[Selection]:
        """Raises `TypeError`, because a swarm is read by its columns and not entity by entity."""
        raise TypeError("a swarm is not for looping over; work with its columns, or with swarm[mask]")

    def tick(self, dt: Duration) -> None:
        """Lets `dt` seconds pass. Timers that are due fire, `poll` rules are checked, and update hooks run."""
        seconds = to_seconds(dt)
        if self._record.driver is not None:
            kind = "an exact swarm" if self._record.exact else "this swarm"
            raise UsageError(f"{kind} keeps the time of its world; step or run the world instead")
        check_time(self.now + seconds)
        crowd = self._crowd
        try:
            run_call(crowd, ticking.tick, seconds)
        finally:
            if not crowd.keep_finished and not crowd.busy:
                population.drop_finished(crowd)

    # Reading

    @property
    def chart(self) -> Chart[Any]:
        """The chart that the entities run."""
        return chart_of(self._record.model.spec)

    @property
    def data(self) -> Any:
        """The data fields as NumPy columns, as in `swarm.data.x`.

        Note that a column of numbers or bools is a live view: it changes as the swarm runs, so copy it to keep its
        values. Writing to it changes the entities, but does not check their `always` rules as `set` does. Read a column
        again after rows have been added or removed.
        """
        crowd = self._crowd

        def exposed(name: str) -> Array:
            if crowd.presence is not None:
                crowd.presence.expose()
            return self._crowd.data[name]

        def read(name: str) -> Array:
            column = crowd.plan.columns[name]
            shown = column.shown(exposed(name), crowd.book).view()
            shown.flags.writeable = not (column.choices or column.refers)  # these are a copy, so a change would be lost
            return shown

        def write(name: str, value: Any) -> None:
            exposed(name)[:] = crowd.plan.columns[name].checked(value, self._crowd.size, crowd.book)

        return Fields(crowd.model.schema, "", read, write)

    @property
    def now(self) -> float:
        """The swarm's time in seconds: the sum of its ticks, or the world's time if it uses its world's clock."""
        return (self._crowd.clock.now + self._record.lead) / SECOND

    @property
    def timing(self) -> Literal["tick", "exact"]:
        """Either "exact", if timers fire when they are due, or "tick", if they fire at the end of a tick."""
        return "exact" if self._record.exact else "tick"

    @property
    def compiled(self) -> bool:
        """Whether the swarm was created with `compiled=True`."""
        return self._record.plan.native

    def uncompiled(self) -> list[str]:
        """Returns the parts of the chart that a compiled swarm still runs on NumPy, with places and reasons.

        A reason that depends on values, such as the type of an event's field, is listed only after it has occurred.
        Raises `UsageError` if the swarm was not created with `compiled=True`.
        """
        if not self.compiled:
            raise UsageError("this swarm runs all of its chart on NumPy; make it with Swarm(..., compiled=True)")
        return uncompiled_parts(self._record.plan)

    @property
    def finished(self) -> Array:
        """A boolean array that is true for each entity that has ended."""
        return ~self._crowd.table.has(self._crowd.model.root, slice(None))

    @property
    def unhandled(self) -> int:
        """The number of events that no state has taken, added up over all entities."""
        return self._crowd.unhandled

    def is_in(self, state: Target, /) -> Array:
        """Returns a boolean array that is true for each entity in which `state` is active."""
        return self._crowd.table.has(self._crowd.plan.program.find(state), slice(None))

    def counts(self) -> Counter[str]:
        """Returns how many entities are in each leaf state, by the state's path."""
        model, found = self._crowd.model, []
        for leaves in self._crowd.table.slots():
            counts = np.bincount(leaves.astype(np.intp) + 1)[1:]
            found += [(int(leaf), int(counts[leaf])) for leaf in counts.nonzero()[0]]
        return Counter({model.nodes[leaf].path: number for leaf, number in sorted(found)})

    def states(self, entity: int, /) -> list[str]:
        """Returns the paths of the active leaf states of the entity in this row."""
        crowd, row = self._crowd, self._row(entity)
        return [crowd.model.nodes[leaves[row]].path for leaves in crowd.table.slots() if leaves[row] >= 0]

    def outcome(self, entity: int, /) -> str | None:
        """Returns the name of the final state that ended the entity in this row, or None."""
        final = self._crowd.outcome[self._row(entity)]
        return self._crowd.model.nodes[final].name if final >= 0 else None

    def to_frame(self) -> Any:
        """Returns a pandas frame with a row for each entity: its `id`, its `state` and a copy of its fields."""
        return dataframes.to_frame(self._crowd)

    def _repr_html_(self) -> str:
        return dataframes.html(self._crowd, self.counts())

    def _row(self, entity: int) -> int:
        return int(select(self._crowd.size, operator.index(entity))[0])

    # For `EntityRef`

    def _row_of(self, number: int) -> int:
        return int(self._crowd.rows_with(np.array([number]))[0])

    def _is_in(self, state: Target, row: int) -> bool:
        return bool(self._crowd.table.has(self._crowd.plan.program.find(state), np.array([row]))[0])

    def _data_of(self, ref: EntityRef) -> Fields:
        def read(name: str) -> Any:
            crowd, row = self._crowd, self._row_of(ref.id)
            if row < 0:
                raise DataError(f"the entity {ref.name!r} has ended, and its row is gone; test it with valid() first")
            return crowd.plan.columns[name].shown(crowd.data[name][row : row + 1], crowd.book).item()

        def write(name: str, value: Any) -> None:
            raise DataError(f"the field {name!r} of {ref.name!r} cannot be assigned from here; send it an event")

        return Fields(self._record.model.schema, "", read, write)

    # Worlds and saving

    def attach(self, world: World, name: str, *, stage: int = 0) -> ActorRef[Any]:
        """Adds the swarm to `world` as one actor called `name`, and returns that actor's reference.

        The swarm then ticks with the world, and all its entities receive that actor's messages. `stage` is as for
        `World.spawn`.
        """
        from fsm_actors.swarm import hosting

        if self._crowd.attached:
            raise UsageError("this swarm lives in a world already; make another, or restore a snapshot of it")
        if self.timing != world.timing:
            raise UsageError(
                f"the swarm {name!r} has {self.timing} timing and its world has {world.timing} timing; "
                "make it with Swarm(..., timing=world.timing)"
            )
        hosting.check_space(self._crowd, world, name)
        hosting.warn_of_default_seed(self._crowd, world, name)
        options: SpawnOptions = {"stage": stage} if stage != 0 else {}
        return world.spawn(hosting.HOST, name, {"swarm": self}, **options)

    def digest(self) -> str:
        """Returns a hash of the swarm's state. Runs with the same seed and the same inputs have the same digest."""
        check_idle(self._crowd)
        return snapshot.digest(self._crowd)

    def snapshot(self) -> dict[str, Any]:
        """Returns the swarm's state as plain JSON values, which `Swarm.restore` accepts."""
        check_idle(self._crowd)
        return snapshot.save(self._crowd)

    @constructor
    @classmethod
    def restore(cls, chart: Chart[Any], saved: Mapping[str, Any]) -> Self:
        """Returns a new swarm of `chart` that continues from the snapshot `saved`.

        Raises `SnapshotError` if the snapshot is damaged, or if the chart's states, timers or fields have changed.
        """
        crowd = restore(model_of(chart), saved)
        swarm = object.__new__(cls)
        Selection.__init__(swarm, crowd, crowd.everyone)
        return swarm

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> Self:
        memo = {} if memo is None else memo
        twin = memo[id(self)] = type(self).restore(chart_of(self._crowd.model.spec), self.snapshot())
        copy_attributes(self, twin, Swarm, memo)
        return twin

    __copy__ = __deepcopy__

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Swarm cannot be pickled; store swarm.snapshot(), and use Swarm.restore")

    def __repr__(self) -> str:
        return f"<Swarm of {self._record.size:,} {self._record.model.name}>"


def state_of(swarm: Swarm) -> SwarmState:
    return swarm._crowd


def _read_swarm(saved: Mapping[str, Any], models: Sequence[Model], into: object) -> Swarm:
    """Reads a swarm in a larger snapshot. If `into` is a matching swarm it is refilled, so its views stay valid."""
    old = into if isinstance(into, Swarm) else None
    charts = [chart_of(model.spec) for model in models]
    named = [chart for chart in (*charts, *([] if old is None else [old.chart])) if chart.name == saved["chart"]]
    if not named:
        raise SnapshotError(f"the snapshot has a swarm of the chart {saved['chart']!r:.80}; add it to `charts`")
    new = Swarm.restore(named[0], saved)
    if old is None or old.chart.name != new.chart.name:
        return new
    ours, theirs = old._record, new._record
    same_rows = np.array_equal(ours.ids, theirs.ids)
    if not same_rows and ours.changed_ids is None and theirs.changed_ids is None:
        return new
    for name, column in theirs.plan.columns.items() if same_rows else ():
        if name in ours.data and ours.data[name].dtype == theirs.data[name].dtype and not column.refers:
            if not column.field.transient:
                ours.data[name][:] = theirs.data[name]
            theirs.data[name] = ours.data[name]
    vars(ours).update(vars(theirs))
    return old


swarms.cls, swarms.read = Swarm, _read_swarm
swarms.outcomes = lambda swarm, removed: dataframes.outcomes(state_of(swarm), removed)


def check_time(seconds: float) -> None:
    if seconds > limits.SWARM_TIME:
        raise OverflowError(f"a swarm's clock ends at {limits.SWARM_TIME:g} s; let a second stand for more")


def _start(crowd: SwarmState, entries: list[tuple[Node, Array]]) -> None:
    if crowd.size:
        step.start(crowd, np.arange(crowd.size), entries, START)
        settle.settle(crowd, crowd.everyone, START)
