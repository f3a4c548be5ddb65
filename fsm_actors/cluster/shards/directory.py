"""Who lives where. Every shard knows the name, order, chart and home of each living actor, and no more.

What it knows is as of the start of the phase. So a name that is not one of its own is resolved by the ledger,
and an answer that cannot wait (`name in world`) is a claim that the ledger checks.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Final

from fsm_actors.engine.run.program import Program
from fsm_actors.runtime.actor import CLOSED, Ties
from fsm_actors.runtime.core.actor import Actor

if TYPE_CHECKING:
    from fsm_actors.cluster.shards.ledger import Ledger

UNNUMBERED: Final = 1 << 48
"""Shard i gives its newborns orders from (i + 1) times this, until the ledger knows their real ones."""

Ending = tuple[str | None, str | None, BaseException | None]
"""An actor's reason, outcome and error."""


class FarTies(Ties):
    """Where a remote actor is, and how it ended."""

    def __init__(self, ledger: Ledger, name: str, home: int | None) -> None:
        self.ledger = ledger
        self.name = name
        self.home = home  # None if only its name is known
        self.ending: Ending | None = None
        self.remains: Any = None  # its data, which comes with the news of its end

    def read(self, what: str, *, known: bool = False) -> Ending:
        """An end is final, so it can be read anywhere. That there is none yet is known only between phases."""
        if not known and self.ledger.is_open:
            self.ledger.refuse(
                f"read {what} of {self.name!r}, which is on another shard",
                "have it send what is needed, watch it, or keep both on one shard with `shard_of`",
            )
        return self.ending or (None, None, None)

    @property
    def reason(self) -> str | None:  # type: ignore[override]
        return self.read("the `reason`", known=bool(self.ending))[0]

    @property
    def error(self) -> BaseException | None:  # type: ignore[override]
        return self.read("the `error`", known=bool(self.ending))[2]


class Remote(Actor):
    """Stands in for an actor on another shard. It can be written to, but not read while it lives."""

    __slots__ = ()
    ties: FarTies

    @property
    def alive(self) -> bool:  # type: ignore[override]
        self.ties.read("`alive`", known=bool(self.ties.ending))
        return self.ties.ending is None

    @property
    def outcome(self) -> str | None:  # type: ignore[override]
        return self.ties.read("the `outcome`", known=bool(self.ties.ending))[1]

    @property
    def root(self) -> Any:
        self.ties.read("the data", known=self.ties.remains is not None)
        return self.ties.remains

    @property
    def at(self) -> list[int]:  # type: ignore[override]
        self.ties.read("the states", known=bool(self.ties.ending))
        return self.program.nowhere

    @property
    def visits(self) -> None:  # type: ignore[override]
        self.ties.read("the stacks", known=bool(self.ties.ending))


class Named(Remote):
    """Whoever had this name at the moment when it was used."""

    __slots__ = ()


def make_remote(
    actor: Actor, program: Program, ledger: Ledger, home: int | None, kind: type[Remote] = Remote
) -> Remote:
    """Turns an actor into a stand-in where it is, so that the references to it stay good."""
    actor.reset(program, ledger.kernel.clock, None)
    actor.ties, actor.plain = FarTies(ledger, actor.name, home), CLOSED
    actor.__class__ = kind
    assert isinstance(actor, Remote)
    return actor


def addressee(ledger: Ledger, name: str) -> Actor:
    """What a name stands for in a turn: one of this shard's, or a stand-in that the ledger resolves."""
    found = dict.get(ledger.kernel.actors, name) or ledger.named.get(name)
    if found is None:
        known, nobody = ledger.names.get(name), ledger.kernel.absent(name)
        home = known.ties.home if isinstance(known, Remote) else None
        found = make_remote(nobody, nobody.program, ledger, home, Named)
        if home is not None:
            ledger.named[name] = found
    return found


def ending_of(actor: Actor) -> Ending | None:
    return None if actor.alive else (actor.ties.reason, actor.outcome, actor.ties.error)


class Roll(dict[str, Actor]):
    """In place of `Kernel.actors`: it holds this shard's, and answers for the others by name."""

    __slots__ = ("ledger",)
    ledger: Ledger

    def get(self, name: str, default: None = None) -> Actor | None:  # type: ignore[override]
        return dict.get(self, name) or self.ledger.claim(name)

    def __contains__(self, name: object) -> bool:
        return dict.__contains__(self, name) or (isinstance(name, str) and self.ledger.claim(name) is not None)

    def __missing__(self, name: str) -> Actor:
        if (actor := self.ledger.claim(name)) is None:
            raise KeyError(name)
        return actor

    def values(self) -> Any:
        self.ledger.refuse_overview("look at all actors (world.actors, select, counts, digest and the like)")
        return super().values()

    def items(self) -> Any:
        return zip(self, self.values(), strict=True)
