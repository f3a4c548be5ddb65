"""`Checkpoint`: a moment to which a world can go back."""

from __future__ import annotations

from typing import NoReturn

from fsm_actors.engine.clock import SECOND
from fsm_actors.persist.rewinding.worlds import Mark
from fsm_actors.runtime.kernel import Kernel


class Checkpoint(Mark):
    """A mark to which `world.rewind` can take a world back. `world.checkpoint()` creates one.

    `tick` and `now` are the world's tick and time at the mark. A checkpoint exists only in memory.
    """

    __slots__ = ("tick", "now")

    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        self.tick: int = kernel.clock.tick
        self.now: float = kernel.clock.now / SECOND

    def __reduce__(self) -> NoReturn:
        raise TypeError("a checkpoint lives in its world's memory; to store or send a world, use world.snapshot()")

    def __repr__(self) -> str:
        return f"<Checkpoint at tick {self.tick}>"
