"""Shortcuts through the records of machines, which are most of what a world holds.

A slot that is not named here is looked into as any other attribute is, so a new one needs no mention.
"""

from __future__ import annotations

from typing import Any, Final

from fsm_actors.engine.run.entity import Entity
from fsm_actors.engine.run.records import Visit
from fsm_actors.persist.rewinding.accessors import Accessor, Hints, flat

OF_A_MACHINE: Final = Hints(
    closed=(
        *("at", "timers", "visits"),  # see `CELLS` and `stacks_of`
        *("name", "program", "plain", "running_action", "settings", "data", "spawner", "order", "alive", "blocked"),
        *("armed", "alarm", "case", "moved", "mask", "fresh", "ticking", "outcome", "preempted"),
    ),
    rare=(
        *("work", "history", "deferred", "inputs", "stamps", "stream", "outcome", "sender", "request"),
        *("paused_visit", "calls", "spawner", "ending"),
    ),
    own={"claims": "()", "mask": "0", "fresh": "0", "preempted": "False"},
)
OF_A_VISIT: Final = Hints(
    closed=("node", "elapsed", "frames", "timers"),
    rare=("mode", "call"),
    own={"heard": "{}", "frames": "[]", "claims": "()"},
)
OF_A_MEMBER: Final = Hints(  # of a space, which replaces `at` and never changes it
    closed=("order", "f_x", "f_y", "f_node", "place", "held", "actor", "chart", "at", "values")
)


def _read_cells(machines: list[Entity]) -> tuple[list[Any], Any]:
    """`at` never changes its length, and `timers` does so only for delayed events, which alone can have content."""
    cells: list[Any] = []
    lengths, delaying = {}, []
    for machine in machines:
        cells += machine.at
        cells += machine.timers
        if len(machine.timers) != len(machine.program.unarmed):
            lengths[id(machine)] = len(machine.timers)
            delaying += machine.timers
    return cells, (lengths, delaying)


def _write_cells(machines: list[Entity], cells: list[Any], layout: Any) -> None:
    """The machines have their slots back by now."""
    (lengths, _), end = layout, 0
    for machine in machines:
        start, middle = end, end + len(machine.at)
        end = middle + lengths.get(id(machine), len(machine.program.unarmed))
        machine.at[:], machine.timers[:] = cells[start:middle], cells[middle:end]


CELLS: Final = Accessor(_read_cells, _write_cells, lambda _, layout: layout[1])


def stacks_of(machines: list[Entity]) -> list[tuple[type, list[Any]]]:
    """The visits of these machines, active and paused, and the containers that hold them."""
    tables = [machine.visits for machine in machines if machine.visits is not None]
    visits: list[Visit] = list(flat(table.values() for table in tables))
    lists: list[list[Any]] = []
    for visit in visits:  # which grows on the way
        if visit.frames:
            lists.append(visit.frames)
            for frame in visit.frames:
                lists.append(frame)
                visits += frame
    return [(dict, tables), (list, lists), (Visit, visits)] if tables else []
