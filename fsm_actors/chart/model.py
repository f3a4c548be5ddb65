"""A checked chart: every reference resolved and every include expanded. Nothing changes it once built.

Nodes are numbered in document order, so a subtree is the range `index..last`.

A machine needs one *slot* for each leaf that can be active at once. A node uses the slots
`slot..slot + width - 1`; the children of a compound state share theirs, and regions lie side by side.
`cell` numbers the states, and `Timer.cell` the timers, in the same way: those that can never be active
together share a number. So an entity's size follows what can be active, not the size of the chart.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple

from fsm_actors.chart.copying import Shared
from fsm_actors.chart.dates import CalendarTime
from fsm_actors.chart.events import Event, SharedEvent
from fsm_actors.chart.references import Finder, descend
from fsm_actors.chart.sense import Sense
from fsm_actors.chart.spec import ChartSpec, Reference, RuleSpec, StateSpec
from fsm_actors.errors import Fault, UnknownName, Where

if TYPE_CHECKING:
    import ast

    from fsm_actors.chart.data import Schema


class Part:
    """The chart itself, or one copy of an included chart: the scope of data, references and event names."""

    __slots__ = ("spec", "root", "outer", "names", "schema", "finder", "required")
    schema: Schema

    def __init__(self, spec: ChartSpec, root: Node, outer: Part | None) -> None:
        self.spec = spec
        self.root = root
        self.outer = outer
        self.names: tuple[str, ...] = (*outer.names, root.name) if outer else ()  # the way to its data
        self.finder = Finder(root)
        self.required: tuple[str, ...] = ()  # the fields that `args` must give

    def data_in(self, root: Any) -> Any:
        """Its data, within that of the whole machine."""
        return reduce(getattr, self.names, root)

    def local(self, name: str) -> str:
        """The name under which this part receives an event: `left.fire` is `fire` inside `left`."""
        for prefix in self.names:
            name = name.removeprefix(prefix + ".")
        return name

    def incoming(self, event: Any) -> Any:
        """`event` as this part's code sees it."""
        return _renamed(event, self.local(event.type)) if isinstance(event, Event) else event

    def outgoing(self, name: str, event: Any) -> tuple[str, Any]:
        """What this part emits, as the whole machine receives it: `empty` from inside `left` is `left.empty`."""
        name = ".".join((*self.names, name))
        return name, _renamed(event, name) if isinstance(event, Event) else event

    def find(self, reference: Reference, source: Node, *, inside: bool = False) -> Node:
        """The state that `reference` means to code of this part on `source`. Raises `UnknownName`."""
        if isinstance(reference, str):
            return self.finder.find(reference, source, inside=inside)
        top, *below = reference.lineage()
        part: Part | None = self
        while part and part.spec.root is not top:
            part = part.outer
        node = descend(part.root, [state.name for state in below]) if part else None
        if part is None and not below:
            node = self._only_copy(top)
        if node is None:
            raise UnknownName(f"{reference.path!r} is a state of the chart {top.name!r}; use one of this chart")
        if inside and not source.holds(node):
            raise UnknownName(f"{reference.path!r} is not inside {source.name!r}")
        return node

    def _only_copy(self, top: StateSpec) -> Node:
        """A whole chart as a target means the state that includes it, if there is exactly one."""
        copies = [node for node in self.root.walk() if node.part.root is node and node.part.spec.root is top]
        if not copies:
            raise UnknownName(f"the chart {top.name!r} is not a part of this one; `include` it first")
        if len(copies) > 1:
            paths = ", ".join(repr(node.path) for node in copies[:12])
            raise UnknownName(f"the chart {top.name!r} is included as {paths}; name one of these states")
        return copies[0]


def _renamed(event: Event, name: str) -> Event:
    return event if name == event.type else Event(name, **vars(event))


class Node(Shared):
    """One state. `children` has the history children too; `states` has only those that can be active."""

    __slots__ = (
        *("name", "path", "parent", "children", "states", "lineage", "index", "last", "where", "part", "meta"),
        *("parallel", "final", "history", "remembers", "initial", "allow", "subscribe", "sense"),
        *("hooks", "rules", "timers", "acquisitions", "tasks", "slot", "width", "cell"),
    )
    part: Part  # for an include, the included chart's

    def __init__(self, spec: StateSpec, parent: Node | None, index: int) -> None:
        self.name = spec.name
        self.parent = parent
        self.lineage: tuple[Node, ...] = (*parent.lineage, self) if parent else (self,)
        self.path: str = "/".join(node.name for node in self.lineage[1:])
        self.children: dict[str, Node] = {}
        self.states: list[Node] = []
        self.index = self.last = index
        self.where = spec.where
        self.meta = spec.meta
        self.parallel = spec.parallel
        self.final = spec.final
        self.history = spec.history  # "shallow", "deep" or None
        self.remembers = False  # whether it has a history child
        self.initial: tuple[Node, ...] = ()  # `initial`, or a history's `default`; empty for the usual start
        self.allow: frozenset[Node] | None = None
        self.subscribe: tuple[str, ...] = ()
        self.sense: Sense | None = None
        self.hooks: dict[str, list[tuple[Action, ...]]] = {}  # by kind, in running order; each is one `do` list
        self.rules: list[Rule] = []  # all of them, in the order of asking
        self.timers: list[Timer] = []  # in the order of arming
        self.acquisitions: list[Acquisition] = []
        self.tasks: list[Task] = []
        self.slot = self.cell = 0
        self.width = 1

    def holds(self, other: Node) -> bool:
        """Whether `other` is strictly inside this state."""
        return self.index < other.index <= self.last

    def overlaps(self, other: Node) -> bool:
        """Whether one of the two is, or is inside, the other."""
        return self.index <= other.last and other.index <= self.last

    def toward(self, inner: Node) -> Node:
        """The child that is or holds `inner`."""
        return inner.lineage[len(self.lineage)]

    def walk(self) -> Iterator[Node]:
        yield self
        for child in self.children.values():
            yield from child.walk()

    @property
    def label(self) -> str:
        return self.path or "/"

    def __repr__(self) -> str:
        return f"<state {self.label}>"


class Expression(NamedTuple):
    """A checked expression or statement, ready to be written into generated code."""

    tree: ast.expr | ast.Module
    """What the user wrote, with named conditions filled in and no guards added: for lint and for swarms."""
    python: str
    """Safe source: one expression on one line, or unindented lines of statements.

    It reads the locals `me`, `data`, `event` and `dt`, may use locals that start with `_t`, and takes
    every other name from `names`.
    """
    names: dict[str, Any]
    """Its globals. Each starts with `_` and means one object throughout a chart, includes too."""
    uses: frozenset[str]
    """Which of `me`, `data`, `event` and `dt` the text reads. Without `me` it cannot emit, move or send.

    The source may name `me` all the same, to learn whose an object is. `host` is here if it names a host that
    the chart does not have, as it has been built by itself.
    """
    states: tuple[str, ...]
    """The references to states that it spells out, as in `is_in('legs')`."""


class Action(Shared):
    """A piece of the user's code at its place: a Python `function` or a checked `expression`.

    `kind` is a kind of hook, or "guard", "effect", "handler", "delay", "argument", "request" or "task".
    """

    __slots__ = (
        "kind",
        "node",
        "part",
        "where",
        "label",
        "function",
        "arity",
        "is_async",
        "expression",
        "mode",
        "meta",
    )

    def __init__(self, kind: str, node: Node, part: Part, where: Where | None = None, label: str = "") -> None:
        self.kind = kind
        self.node = node
        self.part = part
        self.where = where
        self.label = label  # the text, or the function's name
        self.function: Callable[..., Any] | None = None
        self.arity = 0  # how many of (me, event) or (me, dt) the function takes
        self.is_async = False
        self.expression: Expression | None = None
        self.mode: str | None = None
        self.meta = node.meta


class Arguments(Shared):
    """The `args` of a move, for the included chart `part`. Those that code gave are in the rule's `payload`."""

    __slots__ = ("part", "values", "action")

    def __init__(self, rule: Rule, part: Part, values: dict[str, Action]) -> None:
        self.part = part
        self.values = values
        self.action = Action("argument", rule.node, rule.part, rule.where, "args")  # errors are reported for this


class Rule(Shared):
    """One rule. `trigger` is a `TriggerSpec` kind, "task.done", "task.error", "code" (`me.goto`) or "unwind"."""

    __slots__ = (
        *("node", "part", "where", "trigger", "pattern", "move", "targets", "guard", "events", "effects"),
        *("handler", "priority", "result", "payload", "meta", "number", "scope", "regions", "clears", "keeps"),
        "args",
    )

    def __init__(self, spec: RuleSpec, node: Node, part: Part, trigger: str, pattern: str = "") -> None:
        self.node = node
        self.part = part
        self.where = spec.where
        self.trigger = trigger
        self.pattern = pattern
        self.move = spec.move
        self.events = spec.events
        self.priority = spec.priority
        self.result = spec.result
        self.payload: Any = None  # what code gave: the event of a result, or the values of `args`
        self.args: Arguments | None = None
        self.meta = spec.meta
        self.keeps = spec.keeps
        self.number = -1  # its place in `node.rules`
        self.guard: Action | None = None
        self.handler: Action | None = None
        self.effects: tuple[Action, ...] = ()
        # `scopes.aim` sets the rest for a "to" or a "push".
        self.targets: tuple[Node, ...] = ()  # empty for the usual start of the scope
        self.scope = node
        self.regions: tuple[Node, ...] = ()  # of a parallel scope, those that are left
        self.clears = False  # whether the scope's frames exit too

    def actions(self) -> list[Action]:
        """All its code, in the order of running."""
        values = self.args.values.values() if self.args else ()
        return list(filter(None, (self.guard, self.handler, *values, *self.effects)))


class Timer(Shared):
    """An `after`, an `every` or an `at`, as `kind` says. A `delay` that is a number is in seconds.

    Only an `at` has a `calendar`. Its `delay` is the code that gives its time, or 0 if that is fixed.
    """

    __slots__ = ("node", "kind", "delay", "repeats", "calendar", "event", "rules", "id", "label", "cell")

    def __init__(
        self,
        node: Node,
        kind: str,
        delay: float | Action,
        rules: list[Rule],
        id: str | None,
        calendar: CalendarTime | None = None,
    ) -> None:
        self.node = node
        self.id = id
        self.delay = delay
        self.kind, self.repeats, self.calendar = kind, kind == "every", calendar
        self.event = SharedEvent(kind)
        self.rules = rules
        length = delay.label if isinstance(delay, Action) else f"{delay:g}s"
        self.label = f"{kind} {calendar.describe(length) if calendar else length}"
        self.cell = 0


class Acquisition(Shared):
    """An `acquire`. `holder` is the state that holds the units, or None for a pop, where the stack decides."""

    __slots__ = ("node", "rule", "resource", "amount", "rank", "preempts", "holder", "label", "action")

    def __init__(
        self, rule: Rule, resource: str | Action, amount: float | Action, rank: float | Action, preempts: bool
    ) -> None:
        self.node = rule.node
        self.rule = rule
        self.resource = resource
        self.amount = amount
        self.rank = rank
        self.preempts = preempts
        target = rule.targets[0] if rule.targets else None
        self.holder = target.parent if target and target.history else target
        self.label = resource.label if isinstance(resource, Action) else resource
        self.action = Action("request", rule.node, rule.part, rule.where, self.label)  # errors are reported for this

    def actions(self) -> list[Action]:
        return [value for value in (self.resource, self.amount, self.rank) if isinstance(value, Action)]


class Task:
    __slots__ = ("node", "run", "done", "error", "detached")

    def __init__(self, run: Action, done: list[Rule], error: list[Rule], detached: bool) -> None:
        self.node = run.node
        self.run = run
        self.done = done
        self.error = error
        self.detached = detached


class Model:
    """A whole chart. `compiled` is where higher layers keep what they derive from it."""

    __slots__ = (
        *("name", "spec", "nodes", "root", "parts", "schema", "cells", "timer_cells", "calendar_timers"),
        *("compiled", "needs_host"),
    )

    def __init__(self, spec: ChartSpec, nodes: list[Node], parts: list[Part]) -> None:
        self.name = spec.root.name
        self.spec = spec
        self.nodes = nodes
        self.root = nodes[0]
        self.parts = parts
        self.schema = parts[0].schema
        _, self.cells, self.timer_cells = _lay_out(self.root, 0, 0, 0)
        self.calendar_timers = [timer for node in nodes for timer in node.timers if timer.calendar]
        self.compiled: dict[object, Any] = {}
        self.needs_host: list[Fault] = []  # why it can run only as a part of another chart

    def rules(self) -> Iterator[Rule]:
        for node in self.nodes:
            yield from node.rules

    def actions(self) -> Iterator[Action]:
        for node in self.nodes:
            yield from (action for hooks in node.hooks.values() for hook in hooks for action in hook)
            yield from (timer.delay for timer in node.timers if isinstance(timer.delay, Action))
            yield from (action for acquisition in node.acquisitions for action in acquisition.actions())
            yield from (task.run for task in node.tasks)
            for rule in node.rules:
                yield from rule.actions()


def is_scxml(piece: Rule | Action) -> bool:
    """Whether it comes from an SCXML document, and was not added to that chart in Python."""
    spec, where = piece.part.spec, piece.where
    return spec.origin == "scxml" and bool(where and spec.root.where and where.file == spec.root.where.file)


def _lay_out(node: Node, slot: int, cell: int, timer_cell: int) -> tuple[int, int, int]:
    """Numbers the subtree from the given first slot and cells, and returns the first free ones."""
    node.slot, node.cell = slot, cell
    for number, timer in enumerate(node.timers):
        timer.cell = timer_cell + number
    start = end = (slot, cell + 1, timer_cell + len(node.timers))
    for child in node.states:
        used = _lay_out(child, *(end if node.parallel else start))
        end = (max(end[0], used[0]), max(end[1], used[1]), max(end[2], used[2]))
    node.width = max(end[0] - slot, 1)
    return slot + node.width, end[1], end[2]
