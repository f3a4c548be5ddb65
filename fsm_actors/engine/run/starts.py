"""`state=`: the states in which a machine starts, if not in the chart's first ones."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from fsm_actors.chart.handles import reference_of
from fsm_actors.chart.model import Node
from fsm_actors.chart.scopes import check_together
from fsm_actors.engine.run.program import Program
from fsm_actors.errors import IllegalTransition, UnknownName, UsageError


def start_of(program: Program, state: Any) -> tuple[Node, ...]:
    """The states that `state=` names, in document order. None stands for the chart's own start."""
    if state is None:
        return ()
    place = f"the chart {program.model.name!r} cannot start in state={state!r:.80}"
    given = state if isinstance(state, list | tuple) else [state]
    if not given:
        raise UsageError(f"{place}; name at least one state, or give None for the usual start")
    try:
        nodes = sorted((_startable(program, one) for one in given), key=lambda node: node.index)
        check_together(nodes)
    except (UnknownName, IllegalTransition, UsageError) as error:
        raise type(error)(f"{place}: {error}") from None
    return tuple(nodes)


def _startable(program: Program, state: Any) -> Node:
    node = program.model.root.part.find(reference_of(state), program.model.root)
    if node.parent is None:
        raise IllegalTransition("that is the chart itself; name one of its states")
    if node.history:
        raise IllegalTransition(f"{node.path!r} is a history, and a new machine has no past; name the state itself")
    return node


def paths_of(nodes: Iterable[Node]) -> tuple[str, ...]:
    """A start as text that `start_of` can read in only one way."""
    return tuple(f"/{node.path}" for node in nodes)
