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
    """The type of `me`, the first argument of every hook, guard, effect, handler and task.

    Through it, your code reads its machine's data, changes state and sends messages. State names are looked up from the
    state to which the code belongs. Annotate it as `me: Context[MyData]` to have `me.data` type-checked.

    `me.data` is the machine's data, or inside an included chart, that chart's data. `me.mode` is a label that you can
    assign, which selects the state's hooks that have that `mode`. It is None each time the state is entered.

    What needs a world, such as `send` and `spawn`, raises `UsageError` in a plain `Machine`.
    """

    if not TYPE_CHECKING:
        __slots__ = ()

    if TYPE_CHECKING:
        data: D
        """The machine's data. Inside an included chart, it is that chart's data."""
        mode: str | None
        """A label that selects this state's hooks with the same `mode`. It is None each time the state is entered."""

    # The engine overrides these. They exist at run time so that `help(me.goto)` finds their docstrings.

    @property
    def host(self) -> Any:
        """The data of the chart that includes this one. Raises `UsageError` if this chart is not included."""
        raise NotImplementedError

    @property
    def random(self) -> Random:
        """This entity's own seeded random generator, with the methods of `random.Random` and more distributions."""
        raise NotImplementedError

    @property
    def log(self) -> BoundLogger:
        """A structlog logger that adds the actor, the state and the tick to each entry."""
        raise NotImplementedError

    @property
    def now(self) -> float:
        """The time of the machine or its world, in seconds."""
        raise NotImplementedError

    @property
    def datetime(self) -> datetime:
        """The date and time in UTC, which is the `start` of the world or the machine plus `now`."""
        raise NotImplementedError

    @property
    def time_in_state(self) -> float:
        """The seconds for which this state has been active, not counting the time that it was paused."""
        raise NotImplementedError

    @property
    def meta(self) -> Any:
        """The `meta` of the rule that is running, or else that of this state."""
        raise NotImplementedError

    def is_in(self, state: Target, /) -> bool:
        """Returns whether `state` is active. It is a `State`, a path, or the end of a path."""
        raise NotImplementedError

    def goto(self, target: Targets, /, *, reenter: bool = False, args: Mapping[str, Any] | None = None) -> None:
        """Asks for a transition to `target`, which happens after your code has returned.

        From a handler it is part of the present step, and otherwise it is a step of its own. `reenter` exits and enters
        this state even if the target is inside it. `args` gives fresh data to an included chart that is the target.
        Raises `IllegalTransition` if the state's `allow` does not list the target.
        """
        raise NotImplementedError

    def push(self, target: Targets, /, *, args: Mapping[str, Any] | None = None) -> None:
        """Asks for a transition like `goto`, but pauses the states that it leaves, so that `pop` can resume them."""
        raise NotImplementedError

    def pop(self, /, result: object = None, **fields: Any) -> None:
        """Asks to resume the states that the latest push paused. Note that it does nothing if there are none.

        With a `result`, the resumed states then receive that event, with the given `fields`.
        """
        raise NotImplementedError

    def emit(self, event: object, /, **fields: Any) -> None:
        """Raises an event in this machine. It is handled after the present step, ahead of any waiting message."""
        raise NotImplementedError

    def emit_after(self, delay: Duration, event: object, /, key: object = None) -> None:
        """Sends `event` to this machine after `delay`, whichever states are active by then.

        Unlike `send_after`, it needs no world. Give it a `key` if you may want to `cancel` it. Raises `MailboxFull` if
        the chart's `max_deferred` such events are waiting.
        """
        raise NotImplementedError

    def cancel(self, key: object, /) -> None:
        """Withdraws the waiting events that `emit_after` was given with this key."""
        raise NotImplementedError

    def set(self, /, **fields: Any) -> None:
        """Assigns data fields, and restarts their `age`. Raises `DataError` for an unknown field or a wrong type."""
        raise NotImplementedError

    def unset(self, *fields: str) -> None:
        """Resets these data fields to their defaults. With no names, it resets all of them."""
        raise NotImplementedError

    def age(self, field: str, /) -> float:
        """Returns the seconds since `field` was last `set` or `unset`, or else since the machine started."""
        raise NotImplementedError

    def stop(self) -> None:
        """Ends the machine once the present step is complete. All its states exit."""
        raise NotImplementedError

    @property
    def sender(self) -> ActorRef[Any] | None:
        """The actor that sent the present event. It is None for a message from outside the world, and in a tick."""
        raise NotImplementedError

    @property
    def ref(self) -> ActorRef[D]:
        """This actor's own reference, which others can use to send it messages."""
        raise _needs_world("ref")

    @property
    def parent(self) -> ActorRef[Any] | None:
        """The actor that spawned this one with `me.spawn`, or None."""
        raise _needs_world("parent")

    @property
    def children(self) -> list[ActorRef[Any]]:
        """The living actors that this one has spawned, oldest first."""
        raise _needs_world("children")

    @property
    def world(self) -> World:
        """The world in which this actor lives."""
        raise _needs_world("world")

    @property
    def shared(self) -> Any:
        """The object that all actors of the world share, which is `world.shared`."""
        raise _needs_world("shared")

    def send(self, to: ActorRef[Any] | Neighbour | str, event: object, /, **fields: Any) -> None:
        """Sends an event to the actor `to`, which is a reference or a name. The keywords are the event's fields.

        The receiver handles it later, in the next round of messages. A message for an actor that has ended is a dead
        letter, and raises nothing.
        """
        raise _needs_world("send")

    def send_after(
        self, delay: Duration, to: ActorRef[Any] | Neighbour | str, event: object, /, **fields: Any
    ) -> Scheduled:
        """Sends an event to the actor `to` after `delay` of world time, and returns a handle with `cancel()`.

        The message is sent even if this state has exited by then. A restart of this actor cancels it.
        """
        raise _needs_world("send_after")

    def publish(self, event: object, /, **fields: Any) -> None:
        """Sends an event to every actor with an active state that subscribes to it, and to the listeners."""
        raise _needs_world("publish")

    def reply_later(self) -> Reply:
        """Keeps the present `ask` open after the handler returns, and returns a function that answers it."""
        raise _needs_world("reply_later")

    def spawn(
        self,
        chart: Chart[T],
        name: str | None = None,
        data: T | Mapping[str, Any] | None = None,
        **options: Unpack[SpawnOptions],
    ) -> ActorRef[T]:
        """Starts a child actor, and returns its reference. The arguments are those of `World.spawn`.

        Note that a child ends when its parent ends or restarts. Use `me.world.spawn` for an actor that should live on.
        """
        raise _needs_world("spawn")

    def watch(self, actor: ActorRef[Any] | Neighbour | str, /) -> None:
        """Makes this actor receive the event `stopped` when `actor` ends.

        The event has the fields `actor`, `reason`, `outcome` and `error`.
        """
        raise _needs_world("watch")

    @overload
    def ask(self, to: ActorRef[Any] | Neighbour | str, event: Request[T], /) -> Awaitable[T]: ...
    @overload  # as for `ActorRef.ask`
    def ask(self, to: ActorRef[Any] | Neighbour | str, event: Request[object], /) -> Awaitable[object]: ...  # type: ignore[overload-cannot-match]
    @overload
    def ask(self, to: ActorRef[Any] | Neighbour | str, event: object, /, **fields: Any) -> Awaitable[Any]: ...
    def ask(self, to: ActorRef[Any] | Neighbour | str, event: object, /, **fields: Any) -> Awaitable[Any]:
        """Sends an event to the actor `to`, and returns its reply. Await it in an async handler or a task.

        Raises `Unhandled`, `ActorStopped`, `Deadlock`, or the exception of the other actor's handler.
        """
        raise _needs_world("ask")

    def sleep(self, seconds: Duration) -> Awaitable[None]:
        """Waits for `seconds` of world time. Await it in an async handler or a task."""
        raise _needs_world("sleep")

    @overload
    def call(self, function: Callable[..., Awaitable[T]], /, *args: Any, **kwargs: Any) -> Awaitable[T]: ...
    @overload
    def call(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Awaitable[T]: ...
    def call(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Awaitable[Any]:
        """Calls `function(*args, **kwargs)` for work outside the world, and returns its result. Await it.

        The function can be async, or blocking, in which case it runs in a thread. A headless world's clock stands still
        meanwhile. A recording stores the result, so that a replay does not make the call again.
        """
        raise _needs_world("call")

    # Space. An actor sees the others as they were when this round of mail or this stage of turns began.

    def nearby(
        self, radius: float, chart: Chart[Any] | str | None = None, state: Target | None = None
    ) -> list[Neighbour]:
        """Returns the other entities that are at most `radius` away, in spawn order.

        `chart` and `state` narrow the search. Each `Neighbour` shows an entity as it was when the present round of
        messages, or stage of turns, began.
        """
        raise _needs_world("nearby")

    def nearest(
        self, radius: float = inf, chart: Chart[Any] | str | None = None, state: Target | None = None
    ) -> Neighbour | None:
        """Returns the closest entity that `nearby` would find, or None. Of two equally close, it is the older."""
        raise _needs_world("nearest")

    def neighbour(self, ref: ActorRef[Any] | Neighbour | str | None) -> Neighbour | None:
        """Returns the entity `ref` as a `Neighbour`, however far away it is, or None if it is not in the space."""
        raise _needs_world("neighbour")

    def send_nearby(self, radius: float, event: object, /, **fields: Any) -> None:
        """Sends an event to each other entity that is at most `radius` away."""
        raise _needs_world("send_nearby")

    def move_to_free(self, radius: float = inf) -> bool:
        """Moves to a random other cell within `radius` that has room, and returns whether there was one."""
        raise _needs_world("move_to_free")

    @property
    def cell(self) -> Any:
        """The grid's layers at this actor's cell, as attributes that you can read and assign, as in `me.cell.grass`."""
        raise _needs_world("cell")

    def clone(self, /, **fields: Any) -> ActorRef[D] | None:
        """Starts another actor of this chart, with a copy of the data in which `fields` are changed.

        Returns its reference, or None if its cell of the grid is full.
        """
        raise _needs_world("clone")

    if not TYPE_CHECKING:  # the compiled code of expressions calls these for searches, `cell` and `sense`

        def _rows(self, *_, **__):
            raise _needs_world("nearby")

        def _read_layer(self, *_):
            raise _needs_world("cell")

        def _sight(self):
            raise _needs_world("nearby, which `sense` calls,")

        _sightings, _scan, _count_equal, _write_layer = _rows, _rows, _rows, _read_layer


class UpdateStrategy(Protocol):
    """The protocol for deciding in which ticks an actor polls and updates. Pass one to `spawn` as `update`.

    A strategy never delays the actor's messages or timers. `Every`, `OnChange` and `Manual` are ready-made ones.
    """

    def wait(self, me: Context[Any], /) -> int | None:
        """Returns the ticks until the actor's next turn, or None to wait for `ref.update()`.

        It is called after each of the actor's turns.
        """


class SpawnOptions(TypedDict, total=False):
    mailbox: int
    overflow: Literal["wait", "drop_oldest", "drop_newest"]
    on_error: Literal["escalate", "stop", "resume", "restart"] | Restart
    supervise: Literal["one_for_one", "one_for_all", "rest_for_one"]
    update: UpdateStrategy | None
    stage: int
    state: Targets | None
