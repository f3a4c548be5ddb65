"""The small records that an entity holds while it needs them."""

from __future__ import annotations

from collections import deque
from contextvars import Context
from typing import Any, Final, NamedTuple, Protocol, TypeAlias

from fsm_actors.chart.model import Acquisition, Action, Node, Rule, Timer
from fsm_actors.engine.clock import NEVER

Envelope: TypeAlias = tuple[str, Any, Any, Any]
"""An event on its way: its name, the object that handlers get, the sender, and the open ask (or None).

The last two belong to the host, which gives them types (`runtime.core.messages`); the engine only hands them back.
It is a plain tuple because one is made for every message. Read it by unpacking.
"""


class CarriedEnvelope(tuple[Any, ...]):
    """A message that is to be handled with the `contextvars` of its sender."""

    context: Context


Armed: TypeAlias = tuple[int, int, Timer | None, Any]
"""A running timer: when it is due, its place in the order of arming, the timer, and a detail.

The detail of an `every` is (its start, the beat that is due, its period in seconds). With no timer, the
entry is a delayed event to the machine itself, and the detail is (name, event, key).
"""

UNARMED: Final[Armed] = (NEVER, 0, None, None)

KEPT: Final = object()
"""The outcome of offering an event that was deferred. `BUBBLE` means untaken; all else is the reply."""


class Call:
    """The data of one visit of an included chart, and what that hides meanwhile. See `sub_behaviours`."""

    __slots__ = ("node", "data", "stamps", "ended", "host", "hidden", "ordinary")
    host: Any  # the data in which it is shown
    hidden: Any  # what was shown there before
    ordinary: Any  # what is shown there while no visit lives

    def __init__(self, node: Node, data: Any, stamps: dict[str, int] | None) -> None:
        self.node = node
        self.data = data
        self.stamps = stamps  # when each of its fields was last `set`
        self.ended = False

    @property
    def is_own(self) -> bool:
        """False for a visit without `args`, which shows the ordinary data again above another's."""
        return self.stamps is not None


class Visit:
    """What belongs to one visit of a state and ends with it. Most visits never need one."""

    __slots__ = ("node", "mode", "heard", "frames", "elapsed", "timers", "claims", "call")

    def __init__(self, node: Node) -> None:
        self.node = node
        self.mode: str | None = None
        self.heard: dict[Rule, set[str]] = {}  # for each `gather`, the names that have arrived
        self.frames: list[list[Visit]] = []  # its stack, top last; a frame lists paused visits in document order
        self.call: Call | None = None
        # While the visit is paused:
        self.elapsed = 0
        self.timers: tuple[Armed, ...] = ()  # with times counted from the pause
        self.claims: tuple[Claim, ...] = ()

    @property
    def blank(self) -> bool:
        return self.mode is None and not self.frames and self.call is None and not any(self.heard.values())


# How a claim stands. These are compared by identity, and all but the last two are stored.
WAITING: Final = "waiting"
OFFERED: Final = "offered"  # its units have been set aside, and its rule has yet to fire
HELD: Final = "held"
LOST: Final = "lost"  # it has been pre-empted, and the machine has yet to get the event
REMEMBERED: Final = "remembered"  # all that is left is its place, for the machine's next request
PASSED_OVER: Final = "passed over"  # it waits, but is paused
GONE: Final = "gone"


class Queue(Protocol):
    """The host's side of a claim. `runtime.resources.pool` describes the methods."""

    def accept(self, claim: Claim) -> None: ...
    def release(self, claim: Claim) -> None: ...
    def remove(self, claim: Claim) -> None: ...
    def pass_over(self, claim: Claim) -> None: ...
    def take_back(self, claim: Claim, *, by_mail: bool = False) -> None: ...
    def remind(self, claim: Claim) -> None: ...


class Claim:
    """A request for units of a resource, and later the holding of them. `claims` has the rules."""

    __slots__ = (
        *("owner", "node", "acquisition", "resource", "amount", "rank", "ticket", "since"),
        *("pool", "state", "in_heap", "grant", "by"),
    )
    pool: Queue
    state: str
    grant: int  # its place in the order of grants, while it has units
    by: Any  # once it is lost, the reference of the actor that took its units

    def __init__(
        self,
        owner: Any,
        node: Node,
        acquisition: Acquisition | None,
        resource: str,
        amount: int,
        rank: float,
        ticket: int,
        since: int,
    ) -> None:
        self.owner = owner
        self.node = node  # the state that it belongs to
        self.acquisition = acquisition  # until its rule has fired
        self.resource = resource
        self.amount = amount
        self.rank = rank
        self.ticket = ticket  # its place in the order of arrival
        self.since = since  # when it joined the queue
        self.in_heap = False

    def __lt__(self, other: Claim) -> bool:
        """After a reload, a heap may hold a claim beside the one that it replaces. Their order does not matter."""
        return False


class Inputs:
    """The event set: names sent since the last tick, and names held."""

    __slots__ = ("sent", "held")

    def __init__(self) -> None:
        self.sent: set[str] = set()
        self.held: set[str] = set()


class Move(NamedTuple):
    """A `me.goto`, `me.push` or `me.pop` that waits for its turn. It is dropped once `visit` has ended."""

    rule: Rule
    visit: Visit


class Done(NamedTuple):
    node: Node


class Result(NamedTuple):
    """The event of a pop, which unwinds the stack of `visit` until a state takes it."""

    visit: Visit
    envelope: Envelope


class Work:
    """What is left to do in one call into a machine. It is None at rest, so the common case costs one test."""

    __slots__ = ("raised", "inbox", "errors", "broken", "move", "failure", "fatal", "ending", "answers", "handlers")

    def __init__(self) -> None:
        self.raised: deque[Envelope | Move | Done | Result | Claim] = deque()
        self.inbox: list[Envelope] = []  # sent to the machine from its own hooks
        self.errors: list[tuple[Exception, Action]] = []  # raised in the step that is under way
        self.broken: set[Action] = set()  # guards and `args` that have raised since the machine last rested
        self.move: Rule | None = None  # what the running handler has asked for
        self.failure: BaseException | None = None  # what must leave the call
        self.fatal = False  # the call ends after this step
        self.ending = False  # the machine ends after this step
        self.answers: list[tuple[Any, Any, Exception | None]] = []  # an ask, its outcome, its handler's error
        # Async handlers that start once the machine has settled, each with the calls whose data it sees.
        self.handlers: list[tuple[Action, Envelope, tuple[Call, ...]]] = []

    @property
    def interrupted(self) -> bool:
        """Whether the rest of a tick must wait or be left out."""
        return self.fatal or self.ending or bool(self.handlers)

    @property
    def blank(self) -> bool:
        """Whether, once the machine has settled, there is nothing for the host to take over."""
        return self.failure is None and not (self.ending or self.handlers or self.answers or self.raised or self.inbox)

    def abort(self, error: BaseException) -> None:
        """Ends the call with `error` as soon as the machine is between two steps."""
        if not self.fatal:
            if error.__context__ is None and error is not self.failure:
                error.__context__ = self.failure
            self.failure, self.fatal = error, True
