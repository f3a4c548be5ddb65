"""The order of a tick, as a state machine with no I/O. One world and a sharded world both follow it.

    deliver mail -> (time passes) -> the turns -> deliver mail -> the tick ends -> deliver mail -> ...

With exact timing, what is due between ticks happens at a *moment*, which takes the same course with timers for turns.
Each delivery opens a bounded number of rounds, so endless chatter carries over and cannot stop the clock.
"""

from __future__ import annotations

from enum import Enum, auto
from typing import Final


class Need(Enum):
    """What a world needs next from whoever drives it."""

    MAIL = auto()
    """More mail is waiting. Ask again, perhaps after giving other tasks a turn."""
    COROUTINE = auto()
    """An async handler or a task must be woken or waited for."""
    CALL = auto()
    """The result of a `me.call` must come before virtual time can move."""
    TIME = auto()
    """The delivery between two ticks is over. Begin a tick when it is time for one."""
    NOTHING = auto()
    """A tick or a moment has just ended, so this is a place to stop. Ask again to go on."""


class Phase(Enum):
    BETWEEN_TICKS = auto()
    IN_TICK = auto()
    IN_MOMENT = auto()


# Reading a member from an enum class takes several times as long as reading a global.
MAIL: Final = Need.MAIL
COROUTINE: Final = Need.COROUTINE
CALL: Final = Need.CALL
TIME: Final = Need.TIME
NOTHING: Final = Need.NOTHING
BETWEEN_TICKS: Final = Phase.BETWEEN_TICKS
IN_TICK: Final = Phase.IN_TICK
IN_MOMENT: Final = Phase.IN_MOMENT


class TickOrder:
    """`rounds` is how many more the present delivery may open. Whoever opens one counts it off."""

    def __init__(self, max_rounds: int) -> None:
        self.max_rounds = max_rounds
        self.enter(BETWEEN_TICKS)

    def enter(self, phase: Phase) -> None:
        """Begins a delivery."""
        self.phase, self.rounds = phase, self.max_rounds

    def finish_delivery(self) -> Need:
        """The mail or the rounds have run out. On NOTHING, the caller must end the tick."""
        need = TIME if self.phase is BETWEEN_TICKS else NOTHING
        self.phase, self.rounds = BETWEEN_TICKS, self.max_rounds
        return need
