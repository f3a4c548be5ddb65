"""What observers are told, and how it reaches them. It costs nothing while no one listens."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Final, NamedTuple, TypeVar

from fsm_actors.chart.callbacks import is_async, is_generator
from fsm_actors.chart.copying import Shared
from fsm_actors.chart.model import Action, Rule
from fsm_actors.chart.returns import checked_result
from fsm_actors.engine import logs
from fsm_actors.errors import UsageError, warn

F = TypeVar("F", bound=Callable[..., Any])

METHODS: Final = (
    *("on_step", "on_unhandled", "on_error"),
    *("on_spawn", "on_stop", "on_restart", "on_dead_letter", "on_tick"),
)
ON_FAILURE: Final = "_on_failure"
"""A method for tools, which is given each error that is about to leave a world, be it an actor's or not."""
ON_DELAY: Final = "_on_delay"
"""A method for tools. If mail for a traced actor has to wait, it gets the actor, the envelope and the send time."""
ON_RELOAD: Final = "_on_reload"
"""A method for tools. It gets each reloaded actor, and a function that gives the state that an old path has become."""


class RuleInfo(NamedTuple):
    """A description of one rule (transition) of a chart.

    - `state` is the path of the rule's state.
    - `number` is its position among that state's rules, or -1 for a move that code asked for.
    - `trigger` is its kind, such as "on" or "after", and `event` is the name or pattern that it waits for.
    - `move` says how it changes state, such as "to" or "push", or is None. `targets` has the paths of its targets.
    - `meta` is the value that you gave the rule.
    """

    state: str
    number: int
    trigger: str
    event: str
    move: str | None
    targets: tuple[str, ...]
    meta: Any


class Step(NamedTuple):
    """One step of one machine, as `Observer.on_step` receives it.

    - `actor` and `chart` are their names, and `tick` and `time` say when the step happened.
    - `event` is what caused it, and `rules` has a `RuleInfo` for each rule that fired.
    - `exited`, `paused`, `entered` and `resumed` are the paths of the states that changed, each in order.
    - `states` has the paths of the leaves that are active afterwards.
    """

    actor: str
    chart: str
    tick: int
    time: float
    event: Any
    rules: tuple[RuleInfo, ...]
    exited: tuple[str, ...]
    paused: tuple[str, ...]
    entered: tuple[str, ...]
    resumed: tuple[str, ...]
    states: tuple[str, ...]


def describe(rule: Rule) -> RuleInfo:
    targets = tuple(target.path for target in rule.targets)
    return RuleInfo(rule.node.path, rule.number, rule.trigger, rule.pattern, rule.move, targets, rule.meta)


class Tracer:
    """What an observer keeps in `_tracer` if it must run around the machines' code, and not only be told of it.

    `me` is the machine's `Entity`. A world that has a tracer carries each sender's context with its mail.
    """

    def run_step(self, me: Any, trigger: str, event: Any, run: Callable[[], Any]) -> Any:
        """Returns `run()`, which chooses or takes a step. Choosing leads to a second call, for the same step."""
        raise NotImplementedError

    def note_step(self, me: Any, step: Step) -> None:
        raise NotImplementedError

    def around_job(self, me: Any, action: Action, event: Any) -> AbstractContextManager[None]:
        """A block for the whole run of an async handler or a task."""
        raise NotImplementedError

    def note_mail(self, chart: str, waiting: int) -> None:
        """An event joins a mailbox, which then holds so many messages."""
        raise NotImplementedError

    def note_timer(self, chart: str, kind: str, lateness: float) -> None:
        raise NotImplementedError

    def inject(self) -> str | None:
        """The running trace as text, for mail that is stored."""
        raise NotImplementedError

    def extracted(self, carrier: str | None) -> AbstractContextManager[None]:
        """A block that goes on with the trace that `inject` gave, or else with none."""
        raise NotImplementedError


_DEFAULTS: Final[list[Callable[..., Any]]] = []


def default(method: F) -> F:
    """Marks a method of `Observer` that does nothing, so that it is never called."""
    _DEFAULTS.append(method)
    return method


class Observers(Shared):
    """The observers of one machine or world. `methods` has, by name, only the methods that someone overrides."""

    __slots__ = ("members", "methods", "tracer", "watch_more_than_ends")

    def __init__(self, *members: object) -> None:
        self.members = members
        self.methods: dict[str, list[Callable[..., Any]]] = {}
        tracers = [one for member in members if isinstance(one := getattr(member, "_tracer", None), Tracer)]
        if len(tracers) > 1:
            raise UsageError("a second OpenTelemetryObserver would report each step again; keep one")
        self.tracer = tracers[0] if tracers else None
        for member in members:
            if isinstance(member, type) or not any(hasattr(member, name) for name in METHODS):
                raise UsageError(f"{member!r:.80} is no observer; give an instance of a subclass of Observer")
            for name in (*METHODS, ON_FAILURE, ON_DELAY, ON_RELOAD):
                method = getattr(member, name, None)
                if method and getattr(method, "__func__", None) not in _DEFAULTS:
                    if is_async(method) or is_generator(method):
                        raise UsageError(
                            f"{type(member).__name__}.{name} is async or has a `yield`, so calling it runs nothing; "
                            "make it a plain method, which may put its work on a queue or start a task"
                        )
                    self.methods.setdefault(name, []).append(method)
        self.watch_more_than_ends = bool(self.methods.keys() - {"on_error", "on_stop", ON_FAILURE})

    @property
    def traced(self) -> bool:
        """Whether all machines must report their steps. An observer can opt out, and trace a few by itself."""
        listeners = (getattr(method, "__self__", None) for method in self.methods.get("on_step", ()))
        return self.tracer is not None or any(getattr(listener, "traces_all", True) for listener in listeners)

    def notify(self, name: str, *arguments: Any) -> None:
        for method in self.methods.get(name, ()):
            try:
                if (result := method(*arguments)) is not None:
                    try:
                        checked_result((result, result := None)[0], f"the observer's {name}")
                    except UsageError as slip:  # it must hurt no actor, and the log may be silent
                        warn(str(slip))
            except Exception as error:
                logs.report("error", "an observer raised", method=name, exc_info=error)


NOBODY = Observers()
