"""The random orders of `activation="random"`.

An order is worked out from the world's seed and from where the run stands, and no stream is kept. So it does not depend
on ticks that were jumped over, on who is waiting for an actor, or on whether the run was restored on the way.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import IntEnum
from functools import partial
from typing import TypeAlias

from fsm_actors.engine.randomness import GOLDEN, MASK, SALT, STRIDE, mix
from fsm_actors.runtime.core.actor import Actor

Rank: TypeAlias = Callable[[Actor], int]
"""A sort key that puts actors into an order."""


class Occasion(IntEnum):
    """The values are part of every seeded result, so they must stay as they are."""

    TURNS = 1
    MOMENT = 2
    ROUND = 3
    DELAYED_MAIL = 4


class Shuffler:
    __slots__ = ("seed",)

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def key(self, occasion: Occasion, time: int, count: int = 0) -> int:
        return mix(mix(mix(self.seed + occasion * GOLDEN & MASK) + time & MASK) + count & MASK)


def rank_by(key: int) -> Rank:
    """An actor's rank is the draw that a random stream from `key` would make at the actor's spawn number."""

    def rank(actor: Actor) -> int:
        state = key + actor.number * STRIDE & MASK
        product = state * (state ^ SALT)
        return (product >> 64 ^ product) & MASK

    return rank


def shuffle(actors: list[Actor], key: int) -> None:
    """Sorts by `rank_by(key)`, highest first, at less cost: it makes no calls, and floats compare faster."""
    ranks = []
    for actor in actors:
        state = key + actor.number * STRIDE & MASK
        product = state * (state ^ SALT)
        ranks.append(((product >> 64 ^ product) & MASK) + 0.0)
    actors.sort(key=partial(next, iter(ranks)), reverse=True)  # a sort asks for its keys in the order of the list
