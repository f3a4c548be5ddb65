"""Checks that a swarm's chart suits its world's space, when the swarm starts and when it is attached."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

from fsm_actors.chart.language.neighbours import fields_read
from fsm_actors.chart.model import Action, Node
from fsm_actors.errors import ChartError, UsageError, suggest
from fsm_actors.space.members import SharedSpace
from fsm_actors.space.shapes import Grid, Network, Plane
from fsm_actors.swarm.compile import fault_in
from fsm_actors.swarm.plan import Plan
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space.presence import Presence
from fsm_actors.swarm.state import SwarmState


def check_start(plan: Plan, entered: Iterable[Node], *, exact: bool) -> None:
    """A swarm starts before it is attached, so what runs then has no world."""
    if not (words := plan.social | plan.spatial):
        return
    early: list[Action] = [
        action for node in plan.model.nodes for hook in node.hooks.get("setup", ()) for action in hook
    ]
    for node in (plan.model.root, *entered):
        early += [action for hook in node.hooks.get("enter", ()) for action in hook]
        early += [timer.delay for timer in node.timers if isinstance(timer.delay, Action)]
        early += [rule.guard for rule in plan.always if rule.node is node and rule.guard]
    if exact:
        cause = "an exact swarm cannot use `{}`, since its entities would have to run one at a time; use tick timing"
    else:
        cause = "a swarm starts before it is attached, so it cannot use `{}` here; do that in an `update` or a `poll`"
    refused = [action for action in words if exact or action in early]
    if refused:
        raise ChartError([fault_in(action, cause.format(next(iter(words[action])))) for action in refused])


def presence_for(crowd: SwarmState, shared_space: SharedSpace | None, name: str) -> Presence | None:
    """The swarm's place in a world's space, ready to `join`; None if it stays out. Raises if it does not fit."""
    plan = crowd.plan
    _check_words(plan, shared_space, name)
    if shared_space is None:
        return None
    shape = shared_space.shape
    if missing := [field for field in shape.fields if field not in plan.columns]:
        if plan.spatial:
            raise UsageError(f"the swarm {name!r} has no position; give its chart the data {' and '.join(missing)}")
        return None
    if crowd.exact:
        raise UsageError(
            f"the swarm {name!r} has exact timing, and so cannot be in a space; "
            f"use tick timing, or rename its field {shape.fields[0]!r}"
        )
    for field in () if isinstance(shape, Network) else shape.fields:
        column = plan.columns[field]
        sides = (shape.width, shape.height) if isinstance(shape, Plane) else ()
        kinds = ("float",) if any(side % 1 for side in sides if side) else ("int", "float")
        if column.choices or column.field.kind not in kinds:
            raise UsageError(f"the swarm {name!r} cannot be in {shape!r}; make its field {field!r} a {kinds[-1]}")
    presence = Presence(crowd, shared_space, name)
    errors: list[tuple[Exception, Array]] = []
    with np.errstate(all="ignore"):
        presence.try_moves(errors)
    if errors:
        raise errors[0][0]
    return presence


def join(crowd: SwarmState, shared_space: SharedSpace | None, host: Any) -> None:
    if (presence := presence_for(crowd, shared_space, host.name)) is not None:
        presence.join(host, fields_read(crowd.model))


def _check_words(plan: Plan, shared_space: SharedSpace | None, name: str) -> None:
    shape = shared_space and shared_space.shape
    for action, words in plan.spatial.items():
        for word in words:
            needs_grid = word in ("cell", "move_to_free")
            if shape is None or (needs_grid and not isinstance(shape, Grid)):
                needs, example = ("a grid", "Grid") if needs_grid else ("a space", "Plane")
                cause = (
                    f"the swarm {name!r} uses `{word}`, which needs {needs}, but its world has {shape or 'none'}; "
                    f"give it one, as in World(space={example}(100, 100))"
                )
                raise UsageError(str(fault_in(action, cause)))
    if shared_space is None:
        return
    for layer, action in plan.layers.items():
        if layer not in shared_space.layers:
            advice = suggest(layer, shared_space.layers) or "; declare it, as in Grid(..., layers={...})"
            raise UsageError(str(fault_in(action, f"the space of the swarm {name!r} has no layer {layer!r}{advice}")))
    if plan.roaming and shared_space.shape.capacity is None:
        cause = "a swarm cannot move between two uses of a layer that it writes; move before both, or after both"
        raise ChartError([fault_in(action, cause) for action in plan.roaming])
