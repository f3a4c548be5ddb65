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
from fsm_actors.chart.arguments import (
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
from fsm_actors.chart.build import build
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
    from fsm_actors.api.signatures import Asks, Decorator, Hook, OtherGuard, ReplyDecorator

E = TypeVar("E")
T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any] | str)

Callback: TypeAlias = "str | Callable[[Context[D]], Any] | Callable[[Context[D], Any], Any] | Callable[[], Any]"


class UnguardedWords(TypedDict, Generic[D], total=False):
    """What any rule can say, apart from its guard."""

    to: Targets
    push: Targets
    args: Mapping[str, Callback[D] | object]
    pop: bool
    result: EventName
    events: Iterable[EventName]
    do: Callback[D] | Sequence[Callback[D]]
    priority: int
    reenter: bool
    within: Target
    missing: Literal["default", "skip"]
    meta: Any


class RuleWords(UnguardedWords[D], total=False):
    when: Callback[D]


Outcome: TypeAlias = "Targets | RuleWords[D] | Sequence[RuleWords[D]] | None"


class _Hook:
    """`on_enter` and its kin: a decorator, with or without `order` and `mode`, or a plain call."""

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


if TYPE_CHECKING:

    class _HookProperty(Generic[T]):
        """What `_hook` makes, to a type checker. `T` is the type of a hook's second argument."""

        def __get__(self, state: State[D], owner: object = None) -> Hook[Context[D], T]: ...


def _hook(kind: str, doc: str) -> _HookProperty[Any]:
    return property(lambda state: _Hook(state, kind), doc=doc)  # type: ignore[return-value]


class State(StateHandle[D]):
    """One state of a chart. `D` is the type of the chart's data."""

    __slots__ = ()

    on_setup = _hook("setup", "Adds a hook `(me)` that runs once for each entity, before its first state.")
    on_enter = _hook("enter", "Adds a hook `(me, event)` that runs on entry.")
    on_exit = _hook("exit", "Adds a hook `(me, event)` that runs on exit.")
    on_update: _HookProperty[float] = _hook(
        "update", "Adds a hook `(me, dt)` that runs in each tick while the state is active."
    )
    on_pause = _hook("pause", "Adds a hook `(me, event)` that runs when a push pauses the state.")
    on_paused: _HookProperty[float] = _hook(
        "paused", "Adds a hook `(me, dt)` that runs in each tick while the state is paused."
    )
    on_resume = _hook("resume", "Adds a hook `(me, event)` that runs when a pop resumes the state.")

    @property
    def name(self) -> str:
        return self._spec.name

    @property
    def meta(self) -> Any:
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
        """Adds a child state. The first child is where its parent starts, unless `initial` says otherwise."""
        where = _caller()
        spec = StateSpec(name_of(name) if isinstance(name, Enum) else name, None, where, parallel, final, history)
        spec.initial, spec.default = references_of(initial, where), references_of(default, where)
        spec.allow = None if allow is None else references_of(allow, where)
        spec.subscribe, spec.sense, spec.meta = self._events(subscribe), sense, meta
        child: State[D] = State(self._chart, self._chart.add_state(self._edit(), spec))
        return child.defer(defer) if defer else child

    def include(self, chart: Chart[Any], name: str | None = None, data: Mapping[str, Any] | None = None) -> State[D]:
        """Nests a copy of `chart` as a child state with data of its own, found at `data.<name>` from outside."""
        child = self.state(name or chart.name)
        self._chart.include(child._spec, chart._chart, dict(data or {}))
        return child

    # mypy learns the types of a lambda's parameters only from an overload with just that many.
    @overload
    def on(
        self,
        event: EventName | Iterable[EventName],
        *,
        when: Callable[[Context[D]], object],
        **rule: Unpack[UnguardedWords[D]],
    ) -> Self: ...
    @overload
    def on(
        self, event: type[T], *, when: Callable[[Context[D], T], object], **rule: Unpack[UnguardedWords[D]]
    ) -> Self: ...
    @overload
    def on(
        self,
        event: str | Enum | Iterable[EventName],
        *,
        when: Callable[[Context[D], Any], object],
        **rule: Unpack[UnguardedWords[D]],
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
        """Adds a rule for an event: a name, `*`, `x.*`, an enum member or a class of events."""
        return self._add("on", rule, patterns=self._events(event))

    def after(self, delay: Duration | Callback[D], *, id: str | None = None, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that fires once the state has been active for `delay`; a function is called on entry.

        An `id` tells a restore or a reload which timer this is, however the chart has changed.
        """
        return self._add("after", rule, delay=delay, id=id)

    def every(self, period: Duration | Callback[D], *, id: str | None = None, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that fires at each `period` while the state is active. `id` is as for `after`."""
        return self._add("every", rule, delay=period, id=id)

    def at(
        self,
        moment: datetime | time | Callback[D],
        *,
        tz: str | tzinfo | None = None,
        id: str | None = None,
        **rule: Unpack[RuleWords[D]],
    ) -> Self:
        """Adds a rule that fires once in a visit: at the next time of day such as "09:00" in `tz`, or at a datetime.

        A function or an expression is read on entry. A datetime that is past fires at once. `id` is as for `after`.
        """
        return self._add("at", rule, delay=moment, id=id, zone=tz)

    def poll(self, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that is tried once in each tick."""
        return self._add("poll", rule)

    def always(self, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that is tried whenever the machine settles."""
        return self._add("always", rule)

    def gather(self, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that fires once all its `events` have arrived, in any order."""
        return self._add("gather", rule)

    def done(self, **rule: Unpack[RuleWords[D]]) -> Self:
        """Adds a rule that fires when a final child is entered, or all regions are done."""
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
        """Joins the queue of a resource on entry, and adds a rule that fires on the grant. Its target holds the units.

        The highest `rank` goes first, and with `preempt` takes units from holders of lower rank. `resource` is a name,
        which may have fields in braces as in "desk{floor}", or a function. All three values are read on entry.
        """
        where = _caller()
        request = request_of(resource, amount, rank, preempt, where)
        self._edit().triggers += (TriggerSpec("acquire", (rule_of(rule, where),), where=where, request=request),)
        return self

    def defer(self, *events: EventName | Iterable[EventName]) -> Self:
        """Keeps these events, unless a rule takes them, and offers them again after the next move."""
        names = [name for event in events for name in self._events(event)]
        return self._add("on", RuleSpec(_caller(), "defer"), patterns=names)

    def subscribe(self, *events: EventName | Iterable[EventName]) -> Self:
        """Receives these published events while the state is active."""
        self._edit().subscribe += tuple(name for event in events for name in self._events(event))
        return self

    def sense(self, radius: float, chart: Chart[Any] | str | None = None, state: Target | None = None) -> Self:
        """Gets the events `seen` and `lost`, with the field `other`, as those `nearby` come and go."""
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
        """Decorates a handler `(me, event)`. It may return a reply, or `BUBBLE` to decline the event."""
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
        """Decorates a coroutine function `(me)` that runs while the state is active.

        `done` and `error` are a target or a rule's words; they see `event.result` and `event.error`.
        """
        if run is None:
            return lambda function: self.task(function, done=done, error=error, detached=detached)
        where = _caller()
        self._edit().tasks += (TaskSpec(Code(run, where), outcome_of(done, where), outcome_of(error, where), detached),)
        return run

    def bind(self, behaviour: object) -> Self:
        """Takes hooks from the methods `on_enter`, `on_update` and so on; any other `on_x` handles the event `x`."""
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
        """The state at a path or at the end of one, as in `chart["legs/running"]`."""
        below = not reference.startswith("/")
        return State(self._chart, self._chart.finder.find(reference, self._spec, inside=below))

    if not TYPE_CHECKING:

        def __call__(self, *_: object) -> None:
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
    """A statechart, which is also its own root state. It freezes at first use and is shared by its entities.

    `data` is a class of any sort, or a mapping of defaults as in a chart file. `conditions` are named expressions,
    and `bindings` the Python names that expressions may use.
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
        """A chart from the parsed form of a chart file. Raises `ChartError` with all its faults."""
        from fsm_actors.chart.loading import read_dict

        return chart_of(read_dict(doc, bindings))

    def register(
        self, cls: type[T], *, save: Callable[[T], Any] | None = None, load: Callable[[Any], T] | None = None
    ) -> None:
        """Lets digests and snapshots hold instances of `cls`: through `save` and `load`, or else by attribute."""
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
