"""The options of worlds and of actors, and their checks."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from fractions import Fraction
from math import ceil, inf
from types import SimpleNamespace
from typing import Any, NamedTuple, Protocol

from fsm_actors.chart.dates import start_of
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.engine.clock import checked_timing
from fsm_actors.errors import UsageError, suggest
from fsm_actors.space.shapes import Space


@dataclass(frozen=True)
class Restart:
    """A policy for `spawn(on_error=...)` that restarts an actor when it fails.

    It allows `limit` restarts within any `period`, and escalates the next failure. The first restart in a period waits
    for `backoff` seconds. Each further one waits twice as long, up to `max_backoff`.
    """

    limit: int = 5
    period: Duration = 10.0
    backoff: Duration = 0.0
    max_backoff: Duration = 60.0

    def __post_init__(self) -> None:
        positive("limit", self.limit, least=0)
        for duration in (self.period, self.backoff, self.max_backoff):
            to_seconds(duration)


class Strategy(Protocol):
    """An `UpdateStrategy`, as the runtime sees one."""

    def wait(self, me: Any, /) -> int | None: ...


@dataclass(frozen=True)
class Every:
    """An update strategy by which an actor polls and updates once in every `ticks` ticks.

    Its `dt` is then all the time since its previous turn.
    """

    ticks: int

    def __post_init__(self) -> None:
        positive("Every(ticks)", self.ticks)

    def wait(self, me: Any, /) -> int | None:
        """Returns the number of ticks until the actor's next turn."""
        return self.ticks


@dataclass(frozen=True)
class Manual:
    """An update strategy by which an actor polls and updates only in the tick after `ref.update()`."""

    def wait(self, me: Any, /) -> int | None:
        """Returns None, since the actor has no next turn until it is asked to update."""
        return None


@dataclass(frozen=True)
class OnChange(Manual):
    """An update strategy by which an actor polls and updates only after something has happened to it.

    That is its start, a message, a `set`, a `hold` or a timer.
    """


class Settings(NamedTuple):
    """The options that last for an actor's life, checked. Actors that were given none share one."""

    mailbox: int = 1024
    overflow: str = "wait"
    on_error: str | Restart = "escalate"
    supervise: str = "one_for_one"
    stage: int = 0
    state: tuple[str, ...] = ()  # the full paths of where it starts again; only for an actor that can restart


DEFAULTS = Settings()
ACTIVATIONS = ("ordered", "random")
_CHOICES = {
    "overflow": ("wait", "drop_oldest", "drop_newest"),
    "on_error": ("escalate", "stop", "resume", "restart"),
    "supervise": ("one_for_one", "one_for_all", "rest_for_one"),
}


def positive(name: str, value: Any, least: int = 1) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__") or value < least:
        raise UsageError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def check_strategy(strategy: Any) -> None:
    if strategy is not None and (isinstance(strategy, type) or not callable(getattr(strategy, "wait", None))):
        advice = "use Every(n), OnChange(), Manual(), None for each tick, or an object with a method wait(me)"
        raise UsageError(f"{strategy!r} is no update strategy; {advice}")


def settings_from(options: Mapping[str, Any]) -> Settings:
    given: dict[str, Any] = dict(options)
    check_strategy(given.pop("update", None))
    given.pop("state", None)  # only the chart can tell what it means
    for name, value in given.items():
        if name == "mailbox":
            positive(name, value)
        elif name == "stage":
            if isinstance(value, bool) or not hasattr(value, "__index__"):
                raise UsageError(f"stage must be a whole number, not {value!r:.80}")
            given[name] = int(value)
        elif name not in _CHOICES:
            raise UsageError(f"spawn has no option {name!r}{suggest(name, [*Settings._fields, 'update', 'data'])}")
        elif value not in _CHOICES[name] and not (name == "on_error" and isinstance(value, Restart)):
            raise UsageError(f"{name} cannot be {value!r}{suggest(value, _CHOICES[name])}")
    if given.get("on_error") == "restart":
        given["on_error"] = Restart()
    return Settings(**given)


class WorldOptions(NamedTuple):
    """The arguments of `World`, checked."""

    rate: Fraction
    seed: int
    shared: Any
    headless: bool
    max_rounds: int
    max_mail: int
    max_catch_up: int
    stall_after: float
    timing: str | None
    activation: str
    space: Space | None
    start: datetime | None
    carry_context: bool = False


def world_options(
    rate: float | Fraction,
    seed: int,
    headless: bool,
    shared: Any,
    max_rounds: int,
    max_mail: int,
    max_catch_up: int | None = None,
    stall_after: Duration = 5.0,
    timing: str | None = None,
    activation: str = "ordered",
    space: Space | None = None,
    start: datetime | str | None = None,
) -> WorldOptions:
    if isinstance(rate, bool) or not hasattr(rate, "__float__") or not 1e-9 <= float(rate) <= 1e6:
        raise UsageError(f"rate is the ticks in a second: a number above 0 and up to a million, not {rate!r}")
    if not hasattr(seed, "__index__"):
        raise UsageError(f"seed must be a whole number, not {seed!r}")
    if activation not in ACTIVATIONS:
        raise UsageError(f"activation cannot be {activation!r:.80}{suggest(activation, ACTIVATIONS)}")
    if not isinstance(space, Space | None):
        raise UsageError(f"space must be a Plane, a Grid or a Network, as in Plane(100, 100), not {space!r:.80}")
    return WorldOptions(
        Fraction(rate if isinstance(rate, Fraction) else float(rate)).limit_denominator(10**9),
        int(seed),
        SimpleNamespace() if shared is None else shared,
        headless,
        positive("max_rounds", max_rounds),
        positive("max_mail", max_mail),
        max(5, ceil(rate / 4)) if max_catch_up is None else positive("max_catch_up", max_catch_up),
        to_seconds(stall_after) or inf,
        checked_timing(timing),
        activation,
        space,
        start_of(start),
    )
