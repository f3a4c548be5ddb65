"""Serving the threads that share a `Machine` one at a time.

A lock around every call would cost a large part of a `send`. So a call claims its machine with
`del machine._unclaimed`, which is atomic and fails for all but one, and sets that slot again when it ends. Only a
call that fails comes here. It was made either by the machine's own hook, which its stack shows, or by another
thread. From the first such meeting on, that machine's calls wait for their turns before they claim it.
"""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Final

from fsm_actors.errors import UsageError

if TYPE_CHECKING:
    from fsm_actors.api.machine import Machine

PATIENCE: Final = 10.0
"""The seconds that a thread waits for one other call to end. That call's hook may be waiting for this thread."""

_switching: Final = threading.Lock()


class Turns(dict[Any, Any]):
    """Stands in for a machine's table of plain events. It is empty, so that no `send` takes the short way."""

    __slots__ = ("lock", "holder", "served")

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.holder: int | None = None
        self.served = 0

    def is_mine(self) -> bool:
        return self.holder == threading.get_ident()


def is_inside(machine: Machine[Any]) -> bool:
    """Whether this thread is in the middle of a call to `machine`. A call that has claimed it has a local `running`."""
    frame = sys._getframe(1)  # the method that has just failed to claim it
    module = frame.f_globals
    while frame.f_back is not None:
        frame = frame.f_back
        if frame.f_globals is module and frame.f_locals.get("running") is machine._me:
            return True
    return False


@contextmanager
def turn_at(machine: Machine[Any]) -> Iterator[None]:
    """Waits until no other thread is in a call to `machine`, and keeps them out."""
    if type(machine._plain) is not Turns:
        with _switching:
            if type(machine._plain) is not Turns:
                machine._plain = Turns()
    turns: Turns = machine._plain
    served = turns.served
    while not turns.lock.acquire(timeout=PATIENCE):
        if served == turns.served:
            raise _refusal(machine)
        served = turns.served
    before = turns.holder
    try:
        deadline = time.monotonic() + PATIENCE
        while not hasattr(machine, "_unclaimed"):  # a call that began before there were turns wakes no one as it ends
            if time.monotonic() > deadline:
                raise _refusal(machine)
            time.sleep(0.0005)
        turns.holder = threading.get_ident()
        yield
    finally:
        turns.holder = before
        turns.served += 1
        turns.lock.release()


def _refusal(machine: Machine[Any]) -> UsageError:
    return UsageError(
        f"another thread has been in one call to the machine {machine._me.name!r} for {PATIENCE:g} s, so this call "
        "was not made; a hook must not wait for a thread that uses its machine, and long work belongs outside hooks"
    )
