"""The end of a step: moves are fitted to the space, and granted or refused.

Actors settle this one after the other, and one that is `blocked` may try again before the next has its turn. A swarm
gets the same result by granting nothing until no one is blocked: a second try then beats the first try of a later
entity, which learns that it is blocked in the next pass. Clones claim their places in the same passes.
"""

from __future__ import annotations

from typing import Final

import numpy as np

from fsm_actors.chart.events import ERROR, Event
from fsm_actors.errors import Livelock
from fsm_actors.swarm.language.layers import out_of_turn
from fsm_actors.swarm.rows import Array, joined
from fsm_actors.swarm.settle import settle
from fsm_actors.swarm.space import births
from fsm_actors.swarm.space.presence import Presence
from fsm_actors.swarm.state import SwarmState

BLOCKED: Final = "blocked"
_MOVE: Final = Event("move")


def _refuse(crowd: SwarmState) -> None:
    """Goes on until all the moves and clones that are still wanted fit."""
    presence: Presence = crowd.presence
    tries: Array | None = None
    while True:
        errors: list[tuple[Exception, Array]] = []
        blocked, fields = presence.try_moves(errors)
        if not errors and not len(blocked):
            break
        told = [blocked]
        for error, rows in errors:
            placed = presence.inside[rows]
            crowd.escape(error, rows[~placed])
            crowd.enqueue(rows[placed], "error", ERROR, {"error": error, "state": crowd.model.root.path})
            told.append(rows[placed])
        if not len(refused := np.unique(joined(told))):
            break
        crowd.enqueue(blocked, "event", BLOCKED, fields)
        tries = np.zeros(crowd.size, np.int32) if tries is None else np.pad(tries, (0, crowd.size - len(tries)))
        tries[refused] += 1
        if len(stuck := refused[tries[refused] > crowd.model.spec.max_steps]):
            advice = "let its rule for `blocked` stay put, or use move_to_free()"
            crowd.abort(presence.about(stuck[0], Livelock(f"it tries one refused move after another; {advice}")), stuck)
        settle(crowd, refused, _MOVE)


def grant_births(crowd: SwarmState) -> None:
    """Leaves only the clones that get a place. It comes before they are made, since a start cannot be undone."""
    if crowd.presence is not None and (occupancy := crowd.presence.occupancy) is not None:
        _refuse(crowd)
        if crowd.births:
            makers, cells = births.claims(occupancy, crowd.births)
            occupancy.granted.append((crowd.ids[makers], cells))


def end_step(crowd: SwarmState) -> None:
    """Follows each turn and each message of a swarm that is in a space."""
    presence: Presence = crowd.presence
    _refuse(crowd)
    if crowd.births and presence.occupancy is not None:  # a rule for `blocked` has cloned, so the step goes on
        return
    for layer, calls in presence.layer_users.items():
        if out_of_turn(calls):
            crowd.differing[crowd.plan.layers[layer]] = (
                f"has had its whole turn before the next one uses the layer {layer!r}; here entities of one cell came "
                "to this code by different ways, so use the layer in an `update` or a `poll`"
            )
    presence.accept_moves()
    crowd.warning = presence.wrongly_blocked() or crowd.warning
