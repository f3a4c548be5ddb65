"""The typed Python builder: `Chart` and its `State`s. It takes the same words as a chart file."""

from __future__ import annotations

import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from copy import deepcopy
from datetime import datetime, time, timedelta, tzinfo
from enum import Enum
from typing import TYPE_CHECKING, Any, Generic, Literal, Self, TypeAlias, TypedDict, TypeVar, Unpack, overload

from fsm_actors import limits
from fsm_actors.api.context import Context
from fsm_actors.chart.build import build
from fsm_actors.chart.builder_arguments import (
    checked_number,
    codes_of,
    declared_class,
    event_list,
    event_names,
    outcome_of,
    references_of,
    request_of,
    rule_of,
)
from fsm_actors.chart.durations import Duration
from fsm_actors.chart.events import name_of
from fsm_actors.chart.handles import (
    ChartHandle,
    D,
    EventName,
    StateHandle,
    Target,
    Targets,
)
from fsm_actors.chart.spec import (
    HOOKS,
    ChartSpec,
    Code,
    HookSpec,
    RuleSpec,
    StateSpec,
    TaskSpec,
    TriggerSpec,
)
from fsm_actors.errors import ChartError, UsageError, Where

if TYPE_CHECKING:
    from fsm_actors.api.signatures import Asks, Decorator, EventGuard, Guard, Hook, OtherGuard, P, ReplyDecorator

E = TypeVar("E")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any] | str)

Callback: TypeAlias = "str | Callable[[Context[D]], Any] | Callable[[Context[D], Any], Any] | Callable[[], Any]"


class _CommonWords(TypedDict, Generic[D], total=False):
    """The keywords of a rule. Subclasses declare `pop`, as pyright takes an inherited one for the dict's method."""

    to: Targets
    push: Targets
    args: Mapping[str, Callback[D] | object]
    result: EventName
    events: Iterable[EventName]
    do: Callback[D] | Sequence[Callback[D]]
    priority: int
    reenter: bool
    within: Target
    missing: Literal["default", "skip"]
    meta: Any


class UnguardedWords(_CommonWords[D], total=False):
    pop: bool


class RuleWords(_CommonWords[D], total=False):
    pop: bool
    when: Callback[D]


Outcome: TypeAlias = "Targets | RuleWords[D] | Sequence[RuleWords[D]] | None"


class _Hook:
    """Adds a hook to a state. Use it as a decorator, or call it with a function or a statement.

    Hooks with a lower `order` run first. A hook with a `mode` runs only while `me.mode` equals it.
    """

    def __init__(self, state: State[Any], kind: str) -> None:
        self._state, self._kind = state, kind

    def __call__(self, do: Any = None, /, *, order: int = 0, mode: str | None = None) -> Any:
        if do is None:
            return lambda function: self(function, order=order, mode=mode)
        where = _caller()
        self._state._edit().hooks += (
            HookSpec(self._kind, codes_of(do, where), checked_number("order", order, where), mode),
        )
        return do


def _hook(state: State[D], kind: str) -> Hook[Context[D], Any]:
    return _Hook(state, kind)  # type: ignore[return-value]


class State(StateHandle[D]):
    """One state of a chart, to which you add child states, rules and hooks. `chart.state(name)` creates one.

    A rule is a transition. The methods that add one return the state, so calls can be chained, and they all take the
    keywords that are described under `on`. The type parameter is the class of the chart's data.
    """

    __slots__ = ()

    @property
    def on_setup(self) -> Hook[Context[D], Any]:
        """Decorates a hook `(me)` that runs once for each machine, before any state is entered."""
        return _hook(self, "setup")

    @property
    def on_enter(self) -> Hook[Context[D], Any]:
        """Decorates a hook `(me)` or `(me, event)` that runs when the state is entered."""
        return _hook(self, "enter")

    @property
    def on_exit(self) -> Hook[Context[D], Any]:
        """Decorates a hook `(me)` or `(me, event)` that runs when the state exits."""
        return _hook(self, "exit")

    @property
    def on_update(self) -> Hook[Context[D], float]:
        """Decorates a hook `(me, dt)` that runs in each tick while the state is active."""
        return _hook(self, "update")

    @property
    def on_pause(self) -> Hook[Context[D], Any]:
        """Decorates a hook `(me)` or `(me, event)` that runs when a push pauses the state."""
        return _hook(self, "pause")

    @property
    def on_paused(self) -> Hook[Context[D], float]:
        """Decorates a hook `(me, dt)` that runs in each tick while the state is paused."""
        return _hook(self, "paused")

    @property
    def on_resume(self) -> Hook[Context[D], Any]:
        """Decorates a hook `(me)` or `(me, event)` that runs when a pop resumes the state."""
        return _hook(self, "resume")

    @property
    def name(self) -> str:
        """The state's own name, which is the last part of its `path`."""
        return self._spec.name

    @property
    def meta(self) -> Any:
        """The value that was given as the state's `meta`. The library does not interpret it."""
        return self._spec.meta

    def state(
        self,
        name: str,
        *,
        parallel: bool = False,
        final: bool = False,
        initial: Targets = (),
        history: Literal["shallow", "deep"] | None = None,
        default: Targets = (),
        allow: Targets | None = None,
        defer: EventName | Iterable[EventName] = (),
        subscribe: EventName | Iterable[EventName] = (),
        sense: float | Mapping[str, Any] | None = None,
        meta: Any = None,
    ) -> State[D]:
        """Adds a child state, and returns it. A state starts in its first child, unless it has an `initial`.

        - `parallel=True` makes all the new state's children active together, as regions.
        - `final=True` makes its parent done when it is entered. A final state at the top ends the machine.
        - `initial` names the state inside it in which it starts.
        - `history` ("shallow" or "deep") makes it a history state. `default` is its target until there is a history.
        - `allow` lists the only targets to which it may move.
        - `defer`, `subscribe` and `sense` do the same as the methods of those names.
        - `meta` is any value of your own.
        """
        where = _caller()
        spec = StateSpec(name_of(name) if isinstance(name, Enum) else name, None, where, parallel, final, history)
        spec.initial, spec.default = references_of(initial, where), references_of(default, where)
        spec.allow = None if allow is None else references_of(allow, where)
        spec.subscribe, spec.sense, spec.meta = self._events(subscribe), sense, meta
        child: State[D] = State(self._chart, self._chart.add_state(self._edit(), spec))
        return child.defer(defer) if defer else child

    def include(self, chart: Chart[Any], name: str | None = None, data: Mapping[str, Any] | None = None) -> State[D]:
        """Adds a copy of `chart` as a child state, and returns that state.

        `name` is the chart's name by default. The copy has data of its own, which the outer chart reads as
        `data.<name>`. The values in `data` replace its defaults.
        """
        child = self.state(name or chart.name)
        self._chart.include(child._spec, chart._chart, dict(data or {}))
        return child

    # mypy learns the types of a lambda's parameters only from an overload with just those, or with a `P` for the rest.
    # With a class of events, `P` must follow the event, or a guard for another class would pass.
    @overload
    def on(
        self,
        event: EventName | Iterable[EventName],
        *,
        when: Callable[[Context[D]], object],
        **rule: Unpack[UnguardedWords[D]],
    ) -> Self: ...
    @overload
    def on(self, event: type[T], *, when: EventGuard[Context[D], T, P], **rule: Unpack[UnguardedWords[D]]) -> Self: ...
    @overload
    def on(  # type: ignore[overload-cannot-match]  # it does match a lambda that has more parameters
        self, event: str | Enum | Iterable[EventName], *, when: Guard[Context[D], P], **rule: Unpack[UnguardedWords[D]]
    ) -> Self: ...
    @overload
    def on(
        self,
        event: EventName | Iterable[EventName],
        *,
        when: OtherGuard[Context[D]] = ...,
        **rule: Unpack[UnguardedWords[D]],
    ) -> Self: ...
    def on(self, event: Any, **rule: Any) -> Self:
        """Adds a rule (a transition) that is tried when `event` arrives, and returns this state.

        `event` is a name, a pattern such as "*" or "alarm.*", an enum member, a class of events, or a list of those.
        The other kinds of rule take the same keywords:

        - `to` is the target state. A rule with no `to`, `push` or `pop` stays where it is.
        - `when` is the guard, and `do` is the effect. Each is a function `(me, event)` or an expression.
        - `push` is like `to`, but pauses the states that it leaves. `pop=True` resumes them, and then raises the event
          `result`, if there is one.
        - `args` gives fresh data to an included chart that is the target.
        - `events` lists names that must all have been sent since the last tick, or be held.
        - `priority` puts the rule ahead of those with a lower one. The default is 0.
        - `reenter=True` exits and enters this state even if the target is inside it.
        - `within` names the state that stays active while everything inside it exits.
        - `missing` ("skip" or "default") says what to do if the target does not exist.
        - `meta` is any value of your own.
        """
        return self._add("on", rule, patterns=self._events(event))

    def after(self, delay: Duration | Callback[D], *, id: str | None = None, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that is tried once, when the state has been active for `delay`. See `on` for the keywords.

        `delay` is seconds, a `timedelta` or text such as "1.5s". It can also be a function or an expression, which is
        evaluated when the state is entered. An `id` lets a restore or a reload recognise the timer in a changed chart.
        """
        return self._add("after", rule, delay=delay, id=id)

    def every(self, period: Duration | Callback[D], *, id: str | None = None, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that is tried once in each `period` while the state is active.

        `period` and `id` are like the `delay` and `id` of `after`. See `on` for the other keywords.
        """
        return self._add("every", rule, delay=period, id=id)

    def at(
        self,
        moment: datetime | time | Callback[D],
        *,
        tz: str | tzinfo | None = None,
        id: str | None = None,
        **rule: Unpack[RuleWords[D]],
    ) -> Self:
        """Adds a rule that is tried once, at a time of day or on a date. See `on` for the keywords.

        `moment` is a time such as "09:00", which means its next occurrence in the time zone `tz`, or a `datetime`. A
        datetime in the past fires at once. A function or an expression is evaluated when the state is entered. `id` is
        as for `after`.
        """
        return self._add("at", rule, delay=moment, id=id, zone=tz)

    def poll(self, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule whose guard is checked once in each tick. See `on` for the keywords."""
        return self._add("poll", rule)

    def always(self, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule whose guard is checked after each event, timer and `set`. See `on` for the keywords.

        Note that a tick in which nothing runs does not check it. Use `poll` for a guard that depends on time or on
        shared data.
        """
        return self._add("always", rule)

    def gather(self, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that is tried once all its `events` have arrived, in any order. See `on` for the keywords."""
        return self._add("gather", rule)

    def done(self, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that is tried when the state's active child is final, or all its regions are done."""
        return self._add("done", rule)

    def acquire(
        self,
        resource: Callback[D],
        *,
        amount: int | Callback[D] = 1,
        rank: float | Callback[D] = 0,
        preempt: bool = False,
        **rule: Unpack[RuleWords[D]],
    ) -> Self:
        """Requests `amount` units of a resource on entry, and adds a rule that fires when they are granted.

        The rule's target state holds the units until it exits. `resource` is a name or a function, and a name may have
        data fields in braces, as in "desk{floor}". Requests with a higher `rank` are served first, and with `preempt`
        they take units from holders of a lower rank. The resource, amount and rank are evaluated on entry.
        """
        where = _caller()
        request = request_of(resource, amount, rank, preempt, where)
        self._edit().triggers += (TriggerSpec("acquire", (rule_of(rule, where),), where=where, request=request),)
        return self

    def defer(self, *events: EventName | Iterable[EventName]) -> Self:
        """Keeps these events for later if no rule takes them. They are offered again after each change of state."""
        names = [name for event in events for name in self._events(event)]
        return self._add("on", RuleSpec(_caller(), "defer"), patterns=names)

    def subscribe(self, *events: EventName | Iterable[EventName]) -> Self:
        """Makes the actor receive these published events while the state is active.

        Each is a name or a pattern such as "alarm.*". Note that a rule for an event does not subscribe to it.
        """
        self._edit().subscribe += tuple(name for event in events for name in self._events(event))
        return self

    def sense(self, radius: float, chart: Chart[Any] | str | None = None, state: Target | None = None) -> Self:
        """Sends the actor `seen` or `lost` when another entity comes within `radius` or leaves it.

        The event's field `other` is that entity. `chart` and `state` narrow the search. The world must have a space.
        """
        self._edit().sense = {"radius": radius, "chart": chart, "state": state}
        return self

    @overload
    def handle(  # type: ignore[overload-overlap]
        self, event: type[Asks[E, T]], /, *, when: Callback[D] | None = None, priority: int = 0
    ) -> ReplyDecorator[Context[D], E, T]: ...
    @overload
    def handle(
        self, event: type[E], /, *, when: Callback[D] | None = None, priority: int = 0
    ) -> Decorator[Context[D], E]: ...
    @overload
    def handle(
        self, *events: EventName, when: Callback[D] | None = None, priority: int = 0
    ) -> Decorator[Context[D], Any]: ...
    def handle(self, *events: Any, when: Callback[D] | None = None, priority: int = 0) -> Any:
        """Returns a decorator that makes a function `(me, event)` the handler of these events.

        The handler's return value is the reply to an `ask`, or to `Machine.send`. It can return `BUBBLE` to decline the
        event, and can change state with `me.goto`. In a world it may be async. `when` and `priority` are as for `on`.
        """
        where = _caller()
        if not events or any(callable(event) and not isinstance(event, type) for event in events):
            raise ChartError('`handle` needs an event, as in @state.handle("hit")', where)

        def add(handler: F) -> F:
            guard = None if when is None else Code(when, where)
            rule = RuleSpec(
                where, when=guard, handler=Code(handler, where), priority=checked_number("priority", priority, where)
            )
            self._add("on", rule, patterns=self._events(events))
            return handler

        return add

    @overload
    def task(self, run: F, /, *, done: Outcome[D] = None, error: Outcome[D] = None, detached: bool = False) -> F: ...
    @overload
    def task(
        self, /, *, done: Outcome[D] = None, error: Outcome[D] = None, detached: bool = False
    ) -> Decorator[Context[D], Any]: ...
    def task(self, run: Any = None, /, *, done: Any = None, error: Any = None, detached: bool = False) -> Any:
        """Decorates an async function `(me)` that starts when the state is entered, and is cancelled when it is left.

        `done` and `error` say what happens when it returns or raises. Each is a target state, or a dict of a rule's
        keywords, whose code can read `event.result` or `event.error`. With `detached=True`, a headless world's clock
        does not wait for the task.
        """
        if run is None:
            return lambda function: self.task(function, done=done, error=error, detached=detached)
        where = _caller()
        self._edit().tasks += (TaskSpec(Code(run, where), outcome_of(done, where), outcome_of(error, where), detached),)
        return run

    def bind(self, behaviour: object) -> Self:
        """Adds the methods of an object as this state's hooks and handlers, and returns the state.

        `on_enter`, `on_update` and so on become hooks, and any other method `on_x` handles the event `x`. A class is
        instantiated with no arguments. Raises `ChartError` if there is no such method, or one looks like a misspelt
        hook.
        """
        from difflib import get_close_matches

        behaviour = behaviour() if isinstance(behaviour, type) else behaviour
        names = [name[3:] for name in dir(behaviour) if name.startswith("on_") and callable(getattr(behaviour, name))]
        if not names:
            raise ChartError(f"{type(behaviour).__name__} has no method such as `on_enter` to bind", _caller())
        for name in names:
            method = getattr(behaviour, f"on_{name}")
            if name in HOOKS:
                _Hook(self, name)(method)
            elif meant := get_close_matches(name, HOOKS, n=1, cutoff=0.8):
                advice = f"rename it `on_{meant[0]}`, or add it with `handle` if {name!r} is an event"
                raise ChartError(f"`on_{name}` looks like a misspelt hook; {advice}", _caller())
            else:
                self.handle(name)(method)
        return self

    def __getitem__(self, reference: str) -> State[D]:
        """Returns the state that has this path, or whose path ends so, as in `chart["legs/running"]`."""
        below = not reference.startswith("/")
        return State(self._chart, self._chart.finder.find(reference, self._spec, inside=below))

    if not TYPE_CHECKING:

        def __call__(self, *_: object) -> None:
            """Raises `ChartError`, to explain that a rule cannot be used as a decorator."""
            raise ChartError('a rule is no decorator; use @state.handle("event"), or give it do=function', _caller())

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A frozen chart is shared. The copy of any other is checked and compiled by itself."""
        if self._chart.frozen:
            return self
        memo[id(self._chart.model)] = None
        twin = memo[id(self)] = type(self).__new__(type(self))
        State.__init__(twin, deepcopy(self._chart, memo), deepcopy(self._spec, memo))
        return twin

    def __eq__(self, other: object) -> bool:
        return isinstance(other, State) and other._spec is self._spec

    def __hash__(self) -> int:
        return hash(self._spec)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.path or self.name}>"

    def _events(self, events: Any) -> tuple[str, ...]:
        """The names of events. Their classes are noted, since a snapshot may hold such events and imports nothing."""
        events = event_list(events)
        for event in events:
            if isinstance(event, type):
                self._chart.classes.setdefault(event, None)
                self._chart.event_classes.setdefault(event.__name__, event)
        return event_names(events)

    def _edit(self) -> StateSpec:
        if self._chart.frozen:
            name = self._chart.root.name
            raise ChartError(f"the chart {name!r} is in use and frozen; finish it before its first use", _caller())
        self._chart.model = None
        return self._spec

    def _add(
        self,
        kind: str,
        words: Any,
        *,
        patterns: Sequence[str] = ("",),
        delay: Any = 0.0,
        id: str | None = None,
        zone: Any = None,
    ) -> Self:
        where = _caller()
        if id is not None and not (isinstance(id, str) and id):
            raise ChartError(f"{id!r:.80} cannot be a timer's `id`; use text that is not empty", where)
        if not patterns:
            raise ChartError("this rule names no event; give it one", where)
        rule = words if isinstance(words, RuleSpec) else rule_of(words, where)
        if isinstance(delay, timedelta) and kind != "at":
            delay = delay.total_seconds()
        elif isinstance(delay, str) or callable(delay):
            delay = Code(delay, where)
        self._edit().triggers += tuple(
            TriggerSpec(kind, (rule,), pattern, delay, where, id, zone=zone) for pattern in patterns
        )
        return self


class Chart(State[D], ChartHandle[D]):
    """A statechart: the states and rules that describe one kind of behaviour. It is also its own root `State`.

    Run it with `Machine(chart)` or `world.spawn(chart)`. Note that a chart cannot be changed after its first use.

    - `data` is the class of each machine's data, or a mapping of fields to their defaults.
    - With a mapping, `fields` declares types or lists of choices, and `transient` names fields that are not saved.
    - `parallel`, `initial` and `meta` apply to the root, as they do in `State.state`.
    - `conditions` maps names to expressions, which other expressions can use by those names.
    - `bindings` maps names to the Python values and functions that expressions may use.
    - `max_steps` limits the steps that follow one event, `max_frames` the depth of a stack, and `max_deferred` the
      number of deferred events.
    """

    __slots__ = ()

    def __init__(
        self,
        name: str,
        data: type[D] | Mapping[str, Any] | None = None,
        *,
        parallel: bool = False,
        initial: Targets = (),
        meta: Any = None,
        fields: Mapping[str, str | Sequence[str]] | None = None,
        transient: Collection[str] = (),
        conditions: Mapping[str, str] | None = None,
        bindings: Mapping[str, Any] | None = None,
        max_steps: int = limits.STEPS,
        max_frames: int = limits.FRAMES,
        max_deferred: int = limits.DEFERRED,
    ) -> None:
        where = _caller()
        if not isinstance(name, str) or not name:
            raise ChartError('a chart needs a name, as in Chart("door")', where)
        root = StateSpec(name, None, where, parallel, initial=references_of(initial, where), meta=meta)
        chart = ChartSpec(root, max_steps=max_steps, max_frames=max_frames, max_deferred=max_deferred)
        chart.conditions = {key: Code(text, where) for key, text in (conditions or {}).items()}
        chart.bindings = dict(bindings or {})
        if isinstance(data, type) and not (fields or transient):
            chart.data = data
        elif data is not None and not isinstance(data, Mapping):
            raise ChartError("`data` must be a class, not an instance; with `fields` or `transient`, a mapping", where)
        elif data is not None or fields or transient:
            chart.data = declared_class(data or {}, fields or {}, transient, where)
        super().__init__(chart, root)
        chart.chart = self

    @staticmethod
    def from_dict(doc: Mapping[str, Any], bindings: Any = None) -> Chart[Any]:
        """Returns the chart that `doc` describes, which is a dict with the keys of a chart file.

        `bindings` are as for `load`. Raises a `ChartError` that lists every fault.
        """
        from fsm_actors.chart.loading import read_dict

        return chart_of(read_dict(doc, bindings))

    def register(
        self, cls: type[T], *, save: Callable[[T], Any] | None = None, load: Callable[[Any], T] | None = None
    ) -> None:
        """Lets snapshots and digests hold instances of your class `cls`.

        `save(instance)` returns values that a snapshot can hold, and `load(values)` rebuilds the instance from them.
        Give both or neither. With neither, an instance is saved by its attributes.
        """
        if not isinstance(cls, type) or (save is None) != (load is None):
            raise UsageError("register takes a class, and either both `save` and `load` or neither")
        self._chart.classes[cls] = (save, load) if save and load else ()

    def _repr_mimebundle_(self, **_: object) -> dict[str, str]:
        from fsm_actors.describe.notebook import bundle

        return bundle(build(self._chart), None)


def chart_of(spec: ChartSpec) -> Chart[Any]:
    """The `Chart` of a spec, which is always the same object. One that a file reader wrote has none at first."""
    if spec.chart is None or spec.chart._chart is not spec:  # a shallow copy of a spec needs its own
        spec.chart = Chart.__new__(Chart)
        State.__init__(spec.chart, spec, spec.root)
    chart: Chart[Any] = spec.chart
    return chart


def _caller() -> Where:
    """The line of the user's code that called the builder."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_code.co_filename == _caller.__code__.co_filename:
        frame = frame.f_back
    return Where(frame.f_code.co_filename, frame.f_lineno)
