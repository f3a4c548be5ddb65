"""`Context`: what a callback's `me` offers. The engine and the runtime fill it in."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Mapping
from math import inf
from typing import TYPE_CHECKING, Any, Generic, Literal, Protocol, TypedDict, TypeVar, Unpack, overload

from fsm_actors.errors import UsageError

if TYPE_CHECKING:
    from datetime import datetime

    import typing_extensions
    from structlog.stdlib import BoundLogger

    from fsm_actors.api.chart import Chart
    from fsm_actors.api.refs import ActorRef
    from fsm_actors.api.world import World
    from fsm_actors.chart.durations import Duration
    from fsm_actors.chart.handles import Target, Targets
    from fsm_actors.chart.objects import Request
    from fsm_actors.engine.randomness import Random
    from fsm_actors.runtime.core.options import Restart
    from fsm_actors.runtime.tasks.waits import Reply
    from fsm_actors.runtime.time.agenda import Scheduled
    from fsm_actors.space.members import Neighbour

    # Covariant, so that a hook for a base class serves the charts of its subclasses.
    D = typing_extensions.TypeVar("D", covariant=True, default=Any)
else:
    D = TypeVar("D")

T = TypeVar("T")


def _needs_world(name: str) -> UsageError:
    return UsageError(f"me.{name} needs a world; spawn the chart in a World instead of making a Machine")


class Context(Generic[D]):
    """The entity that a hook, guard, handler or task runs for, seen from the state that the code belongs to."""

    if not TYPE_CHECKING:
        __slots__ = ()

    if TYPE_CHECKING:
        data: D
        """The entity's data; inside an included chart, that chart's."""
        mode: str | None
        """This state's mode. Hooks with a `mode` run only in it. It is None on each entry."""

        @property
        def host(self) -> Any:
            """Inside an included chart, the data of the chart around it."""

        @property
        def random(self) -> Random:
            """The entity's own seeded stream."""

        @property
        def log(self) -> BoundLogger:
            """A structlog logger that carries the actor, the state and the tick."""

        @property
        def now(self) -> float:
            """Seconds of the machine's or the world's time."""

        @property
        def datetime(self) -> datetime:
            """The date and time in UTC: the `start` of the world or the machine, plus `now`."""

        @property
        def time_in_state(self) -> float:
            """Seconds for which this state has been active, less pauses."""

        @property
        def meta(self) -> Any:
            """The `meta` of the rule that is running, else of this state."""

        def is_in(self, state: Target, /) -> bool:
            """Whether `state` is active."""

        def goto(self, target: Targets, /, *, reenter: bool = False, args: Mapping[str, Any] | None = None) -> None:
            """Moves to `target`: in this step from a handler, else in a step of its own.

            With `args`, the target is an included chart, and that visit gets fresh data with these values.
            """

        def push(self, target: Targets, /, *, args: Mapping[str, Any] | None = None) -> None:
            """As `goto`, but pauses what it would leave."""

        def pop(self, /, result: object = None, **fields: Any) -> None:
            """Resumes what the last push paused, then raises the event `result`, if given."""

        def emit(self, event: object, /, **fields: Any) -> None:
            """Raises an event in this machine, to be handled before any other mail."""

        def set(self, /, **fields: Any) -> None:
            """Assigns fields with a check of their types, and restarts their `age`."""

        def unset(self, *fields: str) -> None:
            """Puts fields, or with no names all of them, back to their defaults."""

        def age(self, field: str, /) -> float:
            """Seconds since `field` was last `set`, or since the start."""

        def stop(self) -> None:
            """Ends the machine once this step is complete: all its states exit."""

        @property
        def sender(self) -> ActorRef[Any] | None:
            """The actor that sent the event in hand; None for mail from outside, and in a tick."""

    @property
    def ref(self) -> ActorRef[D]:
        """This actor's own reference."""
        raise _needs_world("ref")

    @property
    def parent(self) -> ActorRef[Any] | None:
        """The actor that spawned this one."""
        raise _needs_world("parent")

    @property
    def children(self) -> list[ActorRef[Any]]:
        """The living actors that this one has spawned, oldest first."""
        raise _needs_world("children")

    @property
    def world(self) -> World:
        raise _needs_world("world")

    @property
    def shared(self) -> Any:
        """The world's blackboard."""
        raise _needs_world("shared")

    def send(self, to: ActorRef[Any] | Neighbour | str, event: object, /, **fields: Any) -> None:
        """Sends mail, which arrives in the next round."""
        raise _needs_world("send")

    def send_after(
        self, delay: Duration, to: ActorRef[Any] | Neighbour | str, event: object, /, **fields: Any
    ) -> Scheduled:
        """Sends mail after `delay` of world time, unless it is cancelled or this actor restarts first."""
        raise _needs_world("send_after")

    def publish(self, event: object, /, **fields: Any) -> None:
        """Sends an event to all active states that subscribe to it, and to the world's listeners."""
        raise _needs_world("publish")

    def reply_later(self) -> Reply:
        """Keeps the `ask` in hand open. Call the result with the answer."""
        raise _needs_world("reply_later")

    def spawn(
        self,
        chart: Chart[T],
        name: str | None = None,
        data: T | Mapping[str, Any] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> ActorRef[T]:
        """Starts a child, which stops before this actor does."""
        raise _needs_world("spawn")

    def watch(self, actor: ActorRef[Any] | Neighbour | str, /) -> None:
        """Asks for the event `stopped` (fields `actor`, `reason`, `outcome`, `error`) when `actor` ends."""
        raise _needs_world("watch")

    @overload
    def ask(self, to: ActorRef[Any] | Neighbour | str, event: Request[T], /) -> Awaitable[T]: ...
    @overload  # as for `ActorRef.ask`
    def ask(self, to: ActorRef[Any] | Neighbour | str, event: Request[object], /) -> Awaitable[object]: ...  # type: ignore[overload-cannot-match]
    @overload
    def ask(self, to: ActorRef[Any] | Neighbour | str, event: object, /, **fields: Any) -> Awaitable[Any]: ...
    def ask(self, to: ActorRef[Any] | Neighbour | str, event: object, /, **fields: Any) -> Awaitable[Any]:
        """Sends mail and waits for the reply. For async handlers and tasks."""
        raise _needs_world("ask")

    def sleep(self, seconds: Duration) -> Awaitable[None]:
        """Waits in world time. For async handlers and tasks."""
        raise _needs_world("sleep")

    @overload
    def call(self, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> Awaitable[T]: ...
    @overload
    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Awaitable[T]: ...
    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Does outside work, a sync function in a thread. Headless time stands still; a replay reuses the result."""
        raise _needs_world("call")

    # Space. An actor sees the others as they were when this round of mail or this stage of turns began.

    def nearby(
        self, radius: float, chart: Chart[Any] | str | None = None, state: Target | None = None
    ) -> list[Neighbour]:
        """The others within `radius`, inclusive, in spawn order: all, or those of a chart or in a state."""
        raise _needs_world("nearby")

    def nearest(
        self, radius: float = inf, chart: Chart[Any] | str | None = None, state: Target | None = None
    ) -> Neighbour | None:
        """The closest of those `nearby`. Of two that are equally close, it gives the older."""
        raise _needs_world("nearest")

    def neighbour(self, ref: ActorRef[Any] | Neighbour | str | None) -> Neighbour | None:
        """One given entity as `nearby` would show it, or None if it is not in the space."""
        raise _needs_world("neighbour")

    def send_nearby(self, radius: float, event: object, /, **fields: Any) -> None:
        """Sends mail to each of those `nearby`."""
        raise _needs_world("send_nearby")

    def move_to_free(self, radius: float = inf) -> bool:
        """On a grid, moves to another cell that has room, chosen at random. Returns whether there was one."""
        raise _needs_world("move_to_free")

    @property
    def cell(self) -> Any:
        """On a grid, the layers at this actor's cell, as attributes to read and assign."""
        raise _needs_world("cell")

    def clone(self, /, **fields: Any) -> ActorRef[D] | None:
        """Starts an actor of the same chart, with a copy of the data and these changes. None if its cell is full."""
        raise _needs_world("clone")

    if not TYPE_CHECKING:  # what generators, `cell` and `sense` become

        def _rows(self, *_, **__):
            raise _needs_world("nearby")

        def _read_layer(self, *_):
            raise _needs_world("cell")

        def _sight(self):
            raise _needs_world("nearby, which `sense` calls,")

        _sightings, _scan, _count_equal, _write_layer = _rows, _rows, _rows, _read_layer


class UpdateStrategy(Protocol):
    """Decides in which ticks an actor polls and updates. Its mail and its timers are never late."""

    def wait(self, me: Context[Any], /) -> int | None:
        """The ticks until its next turn, or None for none until `ref.update()`. Asked after each turn."""


class SpawnOptions(TypedDict, total=False):
    mailbox: int
    overflow: Literal["wait", "drop_oldest", "drop_newest"]
    on_error: Literal["escalate", "stop", "resume", "restart"] | Restart
    supervise: Literal["one_for_one", "one_for_all", "rest_for_one"]
    update: UpdateStrategy | None
    stage: int
    state: Targets | None
