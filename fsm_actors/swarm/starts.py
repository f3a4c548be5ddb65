"""Reads `Swarm(state=)`, which gives one start for all entities or one for each."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from fsm_actors.chart.model import Node
from fsm_actors.chart.scopes import inside
from fsm_actors.engine.run.program import Program
from fsm_actors.engine.run.starts import start_of
from fsm_actors.errors import IllegalTransition, UnknownName, UsageError
from fsm_actors.swarm.rows import Array, joined

_Groups = list[tuple[tuple[Node, ...], Array]]


def entries(program: Program, state: Any, size: int) -> list[tuple[Node, Array]]:
    """The states below the root that are entered at the start, in document order, each with those that enter it."""
    parts: dict[Node, list[Array]] = {}
    for targets, rows in _groups(program, state, size):
        for node in inside(program.model.root, targets, {}):
            parts.setdefault(node, []).append(rows)
    nodes = sorted(parts, key=lambda node: node.index)
    return [(node, parts[node][0] if len(parts[node]) == 1 else np.sort(joined(parts[node]))) for node in nodes]


def _groups(program: Program, state: Any, size: int) -> _Groups:
    if hasattr(state, "tolist") and np.ndim(state):
        if len(state) != size:
            raise UsageError(
                f"state= has {len(state):,} items for {size:,} entities; an array gives a start for each entity, "
                "and a list of states in different regions one for all"
            )
        return _each(program, state.tolist())
    may_be_each = isinstance(state, list | tuple) and len(state) == size
    if may_be_each and not 0 < size <= program.width:
        return _each(program, state)
    try:
        return [(start_of(program, state), np.arange(size))]
    except (IllegalTransition, UsageError) as error:
        if may_be_each:
            return _each(program, state)
        if isinstance(state, list | tuple):
            error.add_note(f"a list with a start for each entity would need {size:,} items, not {len(state):,}")
        raise


def _each(program: Program, states: Sequence[Any]) -> _Groups:
    """Each distinct start is looked up once."""
    numbers: dict[Any, int] = {}
    codes = np.fromiter((numbers.setdefault(_key(one), len(numbers)) for one in states), np.int64, len(states))
    order = np.argsort(codes.astype(np.min_scalar_type(len(numbers))), kind="stable")
    groups = []
    for key, rows in zip(numbers, np.split(order, np.cumsum(np.bincount(codes))[:-1]), strict=False):
        try:
            groups.append((start_of(program, None if key is None else _plain(states[rows[0]])), rows))
        except (UnknownName, IllegalTransition, UsageError) as error:
            raise type(error)(f"for entity {rows[0]}, {error}") from None
    return groups


def _plain(state: Any) -> Any:
    return state.tolist() if isinstance(state, np.ndarray) else state


def _key(state: Any) -> Any:
    if isinstance(state, str):
        return state
    if isinstance(state := _plain(state), list | tuple):
        return tuple(map(_key, state))
    is_blank = state is None or (isinstance(state, float) and state != state)  # pandas marks a blank with nan
    return None if is_blank else id(state)
