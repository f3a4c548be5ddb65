"""`Batch`: the entities for which a piece of code is running, and what happens to those for which it raises.

An error belongs to the entities that caused it. They join `crowd.failed` and are carried along with meaningless
values, but nothing is stored, drawn or raised for them until the end of that guard or `do` list.

Code with no effects may be tried on a whole block, selected or not, which saves gathering the rows. Such a batch is
*speculative*. At any error it gives up, and the code is run again for exactly the selected entities.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from fsm_actors.chart.events import name_of
from fsm_actors.chart.model import Action
from fsm_actors.engine.clock import SECOND, SLACK
from fsm_actors.swarm.rows import Array, Marks, pick
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.values import Column, int_overflow, is_huge, kind_of, part_of


class GiveUp(Exception):
    """A speculative batch has met an error."""


class Batch:
    __slots__ = ("crowd", "action", "event", "rows", "speculative", "size")

    def __init__(self, crowd: SwarmState, action: Action, event: Any, rows: Any) -> None:
        self.crowd, self.action, self.event, self.rows = crowd, action, event, rows
        self.speculative = isinstance(rows, slice)
        self.size: int = rows.stop - rows.start if self.speculative else len(rows)

    def part(self, places: Array) -> Batch:
        return Batch(self.crowd, self.action, self.event, self.rows[places])

    def own(self, column: Array) -> Array:
        values: Array = column[self.rows]
        return values

    def alive(self, value: Any = None) -> tuple[Array, Any]:
        """The rows that have not failed, and their part of `value`."""
        if not self.crowd.failed:
            return self.rows, value
        places = (~self.crowd.failed.mask[self.rows]).nonzero()[0]
        return self.rows[places], part_of(value, places)

    def fail(self, mask: Any, error: Exception, *, fatal: bool = False) -> None:
        """Raises `error` for those in `mask`.

        An error that a `Machine` would not have met is `fatal`: no rule may take it and so hide the difference.
        """
        if not np.any(mask):
            return
        if self.speculative:
            raise GiveUp
        crowd, action = self.crowd, self.action
        rows = crowd.failed.add(pick(self.rows, mask) if isinstance(mask, np.ndarray) else self.rows)
        if not len(rows):
            return
        place = f" ({action.where})" if action.where else ""
        error.add_note(
            f"in the {action.kind} `{action.label}`{place} of state {action.node.label!r}, "
            f"chart {crowd.model.name!r}, on the event {name_of(self.event)!r}"
        )
        if fatal:
            crowd.escape(error, rows)
        else:
            crowd.errors.append((error, action, rows))
        if action.kind == "guard":
            if action not in crowd.broken:
                crowd.broken[action] = Marks(crowd.size)
            crowd.broken[action].add(rows)

    def overflow(self, mask: Any) -> None:
        if np.any(mask):
            self.fail(mask, int_overflow(), fatal=True)

    def store(self, column: Column, value: Any) -> None:
        rows, value = self.alive(value)
        if len(rows) or not self.size:
            self.crowd.data[column.name][rows] = self.stored(column, value)

    def stored(self, column: Column, value: Any) -> Any:
        stored = column.stored(value, self.crowd.book)
        if column.field.kind == "float" and kind_of(stored) == "i":
            self._note_rounding(is_huge(stored))
        return stored

    def chosen(self, result: Any, candidates: Iterable[Any]) -> Any:
        """`result`, for which each entity took one of the `candidates`. Beside a float, an int has become a float."""
        if kind_of(result) == "f":
            for candidate in candidates:
                if kind_of(candidate) == "i" and np.any(huge := is_huge(candidate)):
                    self._note_rounding(np.isin(result, np.asarray(candidate, np.float64)[huge]))
        return result

    def _note_rounding(self, mask: Any) -> None:
        if np.any(mask):
            if self.speculative:
                raise GiveUp  # it may concern only entities that are not selected
            self.crowd.differing[self.action] = (
                "keeps an int beyond 2**53 exact, where a swarm makes it a float; use float()"
            )

    def emit(self, name: str, fields: dict[str, Any]) -> None:
        name, _ = self.action.part.outgoing(name, None)
        self.crowd.enqueue(self.alive()[0], "event", name, {key: self.alive(one)[1] for key, one in fields.items()})

    def stop(self) -> None:
        self.crowd.ending.add(self.alive()[0])

    def time_in_state(self) -> Array:
        crowd = self.crowd
        if crowd.paused_for is None:
            flicks = crowd.now(self.rows) - crowd.table["since", self.action.node.cell][self.rows]
        else:
            flicks = crowd.paused_for[self.rows]
        return self._seconds(flicks)

    def now(self) -> Any:
        crowd = self.crowd
        return (
            (crowd.clock.now + crowd.lead) / SECOND
            if crowd.moments is None
            else self._seconds(crowd.moments[self.rows])
        )

    def _seconds(self, flicks: Array) -> Array:
        seconds: Array = flicks / SECOND
        if self.crowd.clock.now + SLACK > 2**53:  # a float cannot hold so many flicks, and would be rounded twice
            seconds = np.where(flicks > 2**53, flicks // SECOND + flicks % SECOND / SECOND, seconds)
        return seconds
