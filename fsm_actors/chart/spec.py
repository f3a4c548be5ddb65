"""A chart as it was written, unchecked. The builder and the file readers write these records."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Final, NamedTuple, TypeAlias

from fsm_actors import limits
from fsm_actors.chart.copying import copied
from fsm_actors.chart.references import Finder
from fsm_actors.errors import ChartError, Where

if TYPE_CHECKING:
    from fsm_actors.chart.model import Model

TIMERS: Final = ("after", "every", "at")
HOOKS: Final = ("setup", "enter", "exit", "update", "pause", "paused", "resume")
RULE_KEYS: Final = (
    *("to", "push", "args", "pop", "when", "do", "events", "priority"),
    *("reenter", "within", "result", "missing", "meta"),
)
"""The keys of a rule, in a file and in the builder. `api.chart.RuleWords` gives them their types."""


class Code(NamedTuple):
    """A Python callback, or the text of an expression or statement."""

    body: str | Callable[..., Any]
    where: Where | None = None


class Constant:
    """The callback for an argument that is a plain value. Each call gives a copy, so that no two visits share one."""

    def __init__(self, value: Any) -> None:
        self.value, self.__name__ = value, f"{value!r:.200}"

    def __call__(self) -> Any:
        return copied(self.value)


def argument_of(value: Any, where: Where | None) -> Code:
    """In `args`, text is an expression and a function is called. Any other value is a constant."""
    is_code = callable(value) or (isinstance(value, str) and not isinstance(value, Enum))
    return Code(value if is_code else Constant(value), where)


Reference: TypeAlias = "str | StateSpec"


class HookSpec(NamedTuple):
    """`do` is one list of statements: one that raises skips the rest of it."""

    kind: str
    do: tuple[Code, ...]
    order: int = 0
    mode: str | None = None


class RuleSpec(NamedTuple):
    """What a rule says, apart from its trigger. `move` is "to", "push", "pop", "defer" or None."""

    where: Where | None = None
    move: str | None = None
    targets: tuple[Reference, ...] = ()
    when: Code | None = None
    events: tuple[str, ...] = ()
    do: tuple[Code, ...] = ()
    handler: Code | None = None
    priority: int = 0
    reenter: bool = False
    within: Reference | None = None
    result: str | None = None
    missing: str | None = None
    meta: Any = None
    keeps: str = ""  # for XState 4: of the states that the move would leave and enter again, "all" or the "others" stay
    args: dict[str, Code] | None = None  # even an empty one gives the target fresh data


class RequestSpec(NamedTuple):
    """What an `acquire` asks for. A `resource` that is plain text is a name, and all `Code` is read on entry."""

    resource: str | Code
    amount: float | Code = 1
    rank: float | Code = 0
    preempt: bool = False


class TriggerSpec(NamedTuple):
    """Rules that share a trigger: "on", one of `TIMERS`, "poll", "always", "gather", "done" or "acquire"."""

    kind: str
    rules: tuple[RuleSpec, ...]
    pattern: str = ""  # for "on"; a deferral is an "on" whose rule has the move "defer"
    delay: Any = 0.0  # for a timer: seconds, a time, or `Code`, whose text may spell either
    where: Where | None = None
    id: str | None = None  # for a timer
    request: RequestSpec | None = None  # for "acquire"
    zone: Any = None  # the `tz` of an "at", as it was given


class TaskSpec(NamedTuple):
    run: Code
    done: tuple[RuleSpec, ...] = ()
    error: tuple[RuleSpec, ...] = ()
    detached: bool = False


@dataclass(eq=False, repr=False, slots=True)
class StateSpec:
    name: str
    parent: StateSpec | None = None
    where: Where | None = None
    parallel: bool = False
    final: bool = False
    history: str | None = None
    initial: tuple[Reference, ...] = ()
    default: tuple[Reference, ...] = ()
    allow: tuple[Reference, ...] | None = None
    subscribe: tuple[str, ...] = ()
    sense: Any = None  # as it was given; `sense_from` checks it
    meta: Any = None
    hooks: tuple[HookSpec, ...] = ()
    triggers: tuple[TriggerSpec, ...] = ()
    tasks: tuple[TaskSpec, ...] = ()
    children: dict[str, StateSpec] = field(default_factory=dict)
    included: ChartSpec | None = None
    included_data: dict[str, Any] | None = None
    places: dict[str, Where] | None = None  # where "initial", "default", "allow" and "sense" stand, if not at `where`

    def lineage(self) -> list[StateSpec]:
        """The root, and so on down to this state."""
        return [*self.parent.lineage(), self] if self.parent else [self]

    @property
    def path(self) -> str:
        return "/".join(state.name for state in self.lineage()[1:])

    def walk(self) -> Iterator[StateSpec]:
        yield self
        for child in self.children.values():
            yield from child.walk()


@dataclass(eq=False, repr=False, slots=True)
class ChartSpec:
    root: StateSpec
    data: type = SimpleNamespace
    conditions: dict[str, Code] = field(default_factory=dict)
    bindings: dict[str, Any] = field(default_factory=dict)
    max_steps: int = limits.STEPS
    max_frames: int = limits.FRAMES
    max_deferred: int = limits.DEFERRED
    sources: dict[str, bytes] = field(default_factory=dict)  # the files that it was read from, its own first
    # For snapshots: event classes (None), and registered ones, with their `save` and `load` if they have any.
    classes: dict[type, tuple[Callable[[Any], Any], ...] | None] = field(default_factory=dict)
    event_classes: dict[str, type] = field(default_factory=dict)  # by name, those that rules were declared with
    origin: str = ""  # "scxml", "xstate4" or "xstate5" for an imported chart, which keeps the rules of its format
    size: int = 1
    frozen: bool = False
    model: Model | None = None  # the last result of `build`, until the spec changes
    finder: Finder[StateSpec] = field(init=False)
    chart: Any = field(init=False, default=None)  # the one `Chart` that stands for it in user code

    def __post_init__(self) -> None:
        self.finder = Finder(self.root)

    def add_state(self, parent: StateSpec, state: StateSpec) -> StateSpec:
        """Puts `state` under `parent`. Raises `ChartError` for a bad name and at the limits."""
        name = state.name
        if not isinstance(name, str) or not name.strip() or "/" in name:
            raise ChartError(f"{name!r} cannot name a state; use text that is not empty and has no '/'", state.where)
        if name in parent.children:
            raise ChartError(f"{parent.name!r} has a state {name!r} already; rename one of them", state.where)
        if len(parent.lineage()) > limits.NESTING:
            raise ChartError(f"states are nested more than {limits.NESTING} deep; flatten the chart", state.where)
        if self.size >= limits.STATES:
            raise ChartError(f"the chart has more than {limits.STATES:,} states; split it", state.where)
        self.size += 1
        state.parent = parent
        parent.children[name] = state
        self.finder.add(state)
        return state

    def include(self, state: StateSpec, chart: ChartSpec, data: dict[str, Any]) -> None:
        """Gives `state` a copy of the states of `chart`, which is frozen from now on.

        The hooks and rules of that chart's root stay with it: those of `state` belong to the outer chart.
        """
        if chart is self:
            raise ChartError("a chart cannot include itself", state.where)
        chart.frozen = True
        state.included, state.included_data, state.parallel = chart, data, chart.root.parallel
        self._copy_children(chart.root, state)

    def _copy_children(self, original: StateSpec, parent: StateSpec) -> None:
        for child in original.children.values():
            twin = copy.copy(child)
            twin.children = {}
            self._copy_children(child, self.add_state(parent, twin))
