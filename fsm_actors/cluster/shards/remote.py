"""Stand-ins for the actors on other shards. A shard knows the name, order, chart and home of each, and no more."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Final, cast

from fsm_actors.engine.run.program import Program
from fsm_actors.runtime.core.actor import FREE, NO_SHORTCUT, Actor, Ending, take_over
from fsm_actors.runtime.me import Me

if TYPE_CHECKING:
    from fsm_actors.cluster.shards.ledger import Ledger

UNNUMBERED: Final = 1 << 48
"""Shard i gives its new actors orders from (i + 1) times this, until all shards have agreed on the real ones."""


def _guarded(what: str, read: Callable[[Remote], Any], known: Callable[[Remote], Any] = lambda one: one.end) -> Any:
    """A field of a stand-in. An end is final, so it can always be read; anything else is known only between phases."""

    def get(remote: Remote) -> Any:
        if remote.ledger.is_open and not known(remote):
            remote.ledger.refuse(
                f"read {what} of {remote.name!r}, which is on another shard",
                "have it send what is needed, watch it, or keep both on one shard with `shard_of`",
            )
        return read(remote)

    return property(get, lambda _remote, _value: None)  # `reset` assigns every field


class Remote(Me):
    """Takes the place of `actor`, whose reference leads here from now on. It can be sent mail, but not read."""

    __slots__ = ("ledger", "home", "end", "final_state", "remains")

    def __init__(self, actor: Actor, program: Program, ledger: Ledger, home: int | None) -> None:
        self.kernel, self.name, self.order = cast("Me", actor).kernel, actor.name, actor.order
        self.number = actor.number
        self.settings, self.plain, self.blocked, self.spawner = actor.settings, NO_SHORTCUT, FREE, None
        self.reset(program, self.kernel.clock, None)
        take_over(self, actor.ref)
        self.ledger = ledger
        self.home = home  # None if only its name is known
        self.end: Ending | None = None
        self.final_state: str | None = None
        self.remains: Any = None  # its data, which comes with the news of its end

    alive = _guarded("`alive`", lambda one: one.end is None)
    ending = _guarded("the `reason` or `error`", lambda one: one.end)
    outcome = _guarded("the `outcome`", lambda one: one.final_state)
    root = _guarded("the data", lambda one: one.remains, lambda one: one.remains is not None)
    at = _guarded("the states", lambda one: one.program.nowhere)
    visits = _guarded("the stacks", lambda _: None)


class Named(Remote):
    """Stands for whoever had a name at the moment when it was used, which is known only after the phase."""

    __slots__ = ()
