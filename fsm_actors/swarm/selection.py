"""`Selection`: sending to, changing and removing some entities of a swarm. A `Swarm` is the selection of all."""

from __future__ import annotations

from typing import Any

import numpy as np

from fsm_actors.chart.events import Event, event_of, make_event, name_of
from fsm_actors.chart.handles import EventName
from fsm_actors.chart.objects import fields_in
from fsm_actors.engine.run.settle import SET
from fsm_actors.errors import DataError, warn
from fsm_actors.swarm import population, settle
from fsm_actors.swarm.calls import check_idle, run_call
from fsm_actors.swarm.inputs import checked
from fsm_actors.swarm.rows import Array, count, rows_of
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.values import Spread, is_array, is_narrow, value_of, varies


class Selection:
    """Some entities of a swarm, as `swarm[mask]` or `swarm[indices]` returns them.

    A value that you pass to it is either one value for all, or an array with an item for each selected entity. A
    selection follows its entities when rows are added or removed, and loses those whose rows are gone.
    """

    __slots__ = ("_record", "_rows", "_among")

    def __init__(self, crowd: SwarmState, selection: Array) -> None:
        self._record, self._rows, self._among = crowd, selection, crowd.changed_ids

    @property
    def _selection(self) -> Array:
        crowd = self._crowd
        if crowd.changed_ids is not self._among:
            rows = crowd.rows_with(rows_of(self._rows) if self._among is None else self._among[self._rows])
            self._rows, self._among = rows[rows >= 0], crowd.changed_ids
        return self._rows

    @property
    def ids(self) -> Array:
        """An array of the entities' ids. A swarm never uses an id twice."""
        selection = self._selection
        ids: Array = self._record.ids[selection]
        return ids

    @property
    def _crowd(self) -> SwarmState:
        """The swarm's state, brought up to its world's time. `_record` is the same object without that step."""
        if self._record.driver is not None:
            self._record.driver.catch_up()
        return self._record

    def __len__(self) -> int:
        """Returns the number of entities."""
        return count(self._selection)

    def send(self, event: object, /, **fields: Any) -> None:
        """Makes each entity handle an event at once. There is no reply.

        The keywords are the event's fields. Each is one value for all, or an array with an item for each entity.
        """
        self._receive(*make_event(event, fields), None)

    def _receive(self, name: str, event: Any, sender: Any) -> None:
        crowd, size = self._crowd, len(self)
        _warn_of_narrow_numbers(name, event)
        if isinstance(event, Event):
            values = {key: value_of(one, size, f"the field {key!r} of the event") for key, one in vars(event).items()}
            for key, value in values.items():
                values[key] = Spread(crowd.size, self._selection, value) if varies(value) else value
            event = event_of(name, values)
        elif arrays := [key for key, value in fields_in(event).items() if is_array(value)]:
            raise DataError(f"a dataclass is one event for all; for an array, write send({name!r}, {arrays[0]}=...)")
        run_call(crowd, settle.receive, self._selection, name, event, sender)

    def set(self, /, **fields: Any) -> None:
        """Assigns data fields, and then checks the `always` rules.

        Each value is one for all, or an array or a list with an item for each entity. Raises `DataError`, and assigns
        nothing, if a field is unknown or a value has the wrong type.
        """
        run_call(self._crowd, _assign, self._selection, checked(self._crowd.plan, fields, len(self), self._crowd.book))

    def hold(self, name: EventName) -> None:
        """Keeps `name` in each entity's event set, which rules test with `events`, until `release`."""
        run_call(self._crowd, settle.hold, self._selection, name_of(name), True)

    def release(self, name: EventName) -> None:
        """Takes a name that `hold` has kept out of each entity's event set."""
        run_call(self._crowd, settle.hold, self._selection, name_of(name), False)

    def remove(self) -> None:
        """Stops the entities, which runs their exit hooks, and removes their rows at once."""
        crowd, rows = self._crowd, rows_of(self._selection)
        check_idle(crowd)
        try:
            run_call(crowd, population.stop, rows)
        finally:
            if not crowd.busy:
                population.keep(crowd, crowd.without(crowd.everyone, [rows]))

    def __repr__(self) -> str:
        return f"<{len(self):,} of the {self._record.size:,} entities of a swarm>"


def _warn_of_narrow_numbers(name: str, event: Any) -> None:
    for key in vars(event) if isinstance(event, Event) else fields_in(event):
        if isinstance(value := getattr(event, key, None), np.number) and is_narrow(value.dtype):
            warn(
                f"the field {key!r} of the event {name!r} is NumPy's {value.dtype}, with which a Machine calculates "
                "otherwise than a swarm; send its .item()"
            )


def _assign(crowd: SwarmState, selection: Array, values: dict[str, Any]) -> None:
    for name, value in values.items():
        crowd.data[name][rows_of(selection)] = value
    settle.settle(crowd, selection, SET)


def select(size: int, which: Any) -> Array:
    if isinstance(which, slice):
        return np.arange(*which.indices(size))
    given = np.array(which, ndmin=1)
    if given.dtype.kind == "b" and np.shape(which) == (size,):
        return given
    if given.ndim == 2 and isinstance(which, tuple) and len(which) == 1:  # as `np.nonzero` gives them
        given = given[0]
    if given.ndim != 1 or (len(given) and given.dtype.kind not in "iu"):
        raise IndexError(
            f"select entities with indices, or with a mask of {size:,} bools; this has {given.dtype} "
            f"in the shape {np.shape(which)}"
        )
    if len(given) and not -size <= given.min() <= given.max() < size:
        raise IndexError(f"there is no entity {given.max() if given.max() >= size else given.min()} among {size:,}")
    rows = given.astype(np.intp) % max(size, 1)
    if not np.all(np.diff(rows) > 0) and not np.all(np.diff(np.sort(rows))):
        raise IndexError("an entity is selected twice; use np.unique(indices), or send once for each time")
    return rows
