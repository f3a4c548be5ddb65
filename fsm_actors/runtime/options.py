"""What can be said about an actor when it is spawned."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypedDict

from fsm_actors.api.context import Context
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.errors import UsageError, suggest


@dataclass(frozen=True)
class Restart:
    """Restart after a failure, at most `limit` times in any `period`; one more failure escalates.

    The first restart in a period waits `backoff`, and each further one twice as long, up to `max_backoff`.
    """

    limit: int = 5
    period: Duration = 10.0
    backoff: Duration = 0.0
    max_backoff: Duration = 60.0

    def __post_init__(self) -> None:
        positive("limit", self.limit, least=0)
        for duration in (self.period, self.backoff, self.max_backoff):
            to_seconds(duration)


class UpdateStrategy(Protocol):
    """Decides in which ticks an actor polls and updates. Its mail and its timers are never late."""

    def wait(self, me: Context[Any], /) -> int | None:
        """The ticks until its next turn, or None for none until `ref.update()`. Asked after each turn."""


@dataclass(frozen=True)
class Every:
    """A turn in every `ticks`-th tick, with all the time since the last as its `dt`."""

    ticks: int

    def __post_init__(self) -> None:
        positive("Every(ticks)", self.ticks)

    def wait(self, me: Context[Any], /) -> int | None:
        return self.ticks


@dataclass(frozen=True)
class Manual:
    """A turn only in the tick after `ref.update()`."""

    def wait(self, me: Context[Any], /) -> int | None:
        return None


@dataclass(frozen=True)
class OnChange(Manual):
    """A turn only after something has happened to the actor: its start, mail, `set`, `hold` or a timer."""


class SpawnOptions(TypedDict, total=False):
    mailbox: int
    overflow: Literal["wait", "drop_oldest", "drop_newest"]
    on_error: Literal["escalate", "stop", "resume", "restart"] | Restart
    supervise: Literal["one_for_one", "one_for_all", "rest_for_one"]
    update: UpdateStrategy | None


class Settings(NamedTuple):
    """The options that last for an actor's life, checked. Actors that were given none share one."""

    mailbox: int = 1024
    overflow: str = "wait"
    on_error: str | Restart = "escalate"
    supervise: str = "one_for_one"


DEFAULTS = Settings()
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


def settings_from(options: SpawnOptions) -> Settings:
    given: dict[str, Any] = dict(options)
    check_strategy(given.pop("update", None))
    for name, value in given.items():
        if name == "mailbox":
            positive(name, value)
        elif name not in _CHOICES:
            raise UsageError(f"spawn has no option {name!r}{suggest(name, [*SpawnOptions.__annotations__, 'data'])}")
        elif value not in _CHOICES[name] and not (name == "on_error" and isinstance(value, Restart)):
            raise UsageError(f"{name} cannot be {value!r}{suggest(value, _CHOICES[name])}")
    if given.get("on_error") == "restart":
        given["on_error"] = Restart()
    return Settings(**given)
