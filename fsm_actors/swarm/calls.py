"""Wraps each call into a swarm, such as `send` or `tick`.

When the work is done, clones are made and moves are granted. Only then do the call's errors and warnings reach the
user, so they never leave an entity between two states.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final

import numpy as np

from fsm_actors.chart.model import Action
from fsm_actors.errors import UsageError, warn
from fsm_actors.swarm import population
from fsm_actors.swarm.compile import fault_in
from fsm_actors.swarm.rows import joined
from fsm_actors.swarm.space import moves, sight_events
from fsm_actors.swarm.state import SwarmState

_GENERATIONS: Final = 24


def check_idle(crowd: SwarmState) -> None:
    if crowd.busy:
        raise UsageError(
            "the swarm is in the middle of a step; from its own callbacks use `me.data` and `me.emit`, "
            "and after an interrupt go on from a snapshot"
        )


def run_call(crowd: SwarmState, function: Callable[..., None], *arguments: Any) -> None:
    check_idle(crowd)
    if crowd.presence is not None:
        crowd.presence.shared_space.catch_up()
    crowd.busy = True  # and it stays so if an interrupt leaves entities between states
    with np.errstate(all="ignore"):  # each operation looks for its own errors
        function(crowd, *arguments)
        if crowd.sight_changes:
            sight_events.deliver(crowd, end_pass)
        end_step(crowd)
    if crowd.asked or crowd.ended:
        _check_answers(crowd)
    crowd.halted.clear()
    failure, crowd.failure, crowd.busy, crowd.aborted = crowd.failure, None, False, False
    if crowd.plan.ref_columns or crowd.sight:
        crowd.prune_book()
    if crowd.driver is not None:
        crowd.driver.note_change()
    differing, crowd.differing = crowd.differing, {}
    warning, crowd.warning = crowd.warning, None
    for action, cause in differing.items():  # only now, since a filter may turn the warning into an error
        warn_of_difference(action, cause)
    if warning:
        warn(warning)
    if failure is not None:
        raise failure


def end_step(crowd: SwarmState) -> None:
    """Makes the clones and grants the moves. It repeats, because a new clone or a refused move can clone again."""
    for _ in range(_GENERATIONS):
        if crowd.births:
            moves.grant_births(crowd)
        if crowd.births:
            population.make_clones(crowd)
        if crowd.presence is not None and not crowd.births:
            moves.end_step(crowd)
        if not crowd.births:
            return
    makers, crowd.births, crowd.expected = crowd.births[0][0], [], 0
    cause = f"{_GENERATIONS} clones have each made another as they started; clone in a rule or an update instead"
    crowd.abort(UsageError(cause), makers)
    end_step(crowd)


def end_pass(crowd: SwarmState) -> None:
    """Comes between two passes of events in one call, such as each entity's first message and its second.

    On a grid with a capacity, a clone must hold its cell before the next move. Elsewhere clones wait for the end of the
    call, so that their ids are in the order of their makers.
    """
    if crowd.presence is not None:
        (moves.end_step if crowd.presence.occupancy is None else end_step)(crowd)


def _check_answers(crowd: SwarmState) -> None:
    """Warns where `valid` has told an entity something else than it would have told an actor.

    To an actor, another that ends in the same stage or round is still valid only if that one's turn comes later.
    """
    asked, ended, crowd.asked, crowd.ended = crowd.asked, crowd.ended, [], []
    for action, askers, others, answers in asked if ended else ():
        if np.any(np.isin(others, crowd.ids[joined(ended)]) & (answers != (others > askers)) & (others != askers)):
            crowd.differing[action] = (
                "learns from `valid` whether another has ended earlier in this very round or stage; "
                "ask in another one, or let those that end send word"
            )


def warn_of_difference(action: Action, cause: str) -> None:
    warn(str(fault_in(action, f"a swarm differs from a Machine, which {cause}")))
