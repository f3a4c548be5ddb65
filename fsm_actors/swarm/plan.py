"""A chart prepared for swarms: its code as array operations, its columns, and its rules in the order they are asked.

`compile` fills in the code, and raises the faults that are noted here together with its own.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from inspect import isfunction
from typing import Any

import numpy as np

from fsm_actors.chart.data import Schema
from fsm_actors.chart.model import Action, Model, Node, Part, Rule, Timer
from fsm_actors.chart.objects import is_frozen, is_model
from fsm_actors.engine.compile.program import compiled
from fsm_actors.engine.run.program import Route, in_asking_order
from fsm_actors.errors import Fault, Where
from fsm_actors.swarm.tables import Key, timer_kinds
from fsm_actors.swarm.values import Column, Unfit

_HEARD_BITS = 63
_BOOKKEEPING = 40  # the bytes of an entity's id, random stream, counters and marks


class Plan:
    def __init__(self, model: Model, *, native: bool = False) -> None:
        self.model, self.program = model, compiled(model, False)
        program, nodes, rules = self.program, model.nodes, list(model.rules())
        self.faults: list[Fault] = list(model.needs_host)
        self.columns: dict[str, Column] = {}
        self.frozen: dict[str, type] = {}  # the columns that a machine could not assign, with their data classes
        self.differences: dict[Action, str] = {}  # how a machine would differ, and what to do about it
        for part in model.parts:
            self._add_columns(part)
            if part.spec.origin.startswith("xstate"):
                cause = "a swarm does not keep XState's rules; spawn actors, or write the chart in YAML"
                self.faults.append(Fault(part.spec.root.where, cause))
        self.ref_columns = [name for name, column in self.columns.items() if column.refers]
        for node in nodes:
            self._check(node)

        self._orders: dict[int, list[Rule]] = {}  # by the id of a route, which the program keeps alive
        self.always = self._in_order(program.always) if program.always is not None else []
        self.poll = self._in_order(program.poll) if program.poll is not None else []
        self.done = {node: self._in_order(route) for node, route in program.done.items()}
        self.timed = {timer: self._in_order(route) for timer, route in program.timed.items()}
        self.timers: list[list[Timer]] = [[] for _ in range(model.timer_cells)]  # those that share each cell
        for timer in self.timed:
            self.timers[timer.cell].append(timer)
        self.pollers = list(dict.fromkeys(rule.node for rule in self.poll))
        self.updaters = [node for node in nodes if "update" in node.hooks]
        self.fresh_cells = {node.cell for node in self.updaters if self.poll}
        scopes = {rule.scope for rule in rules if rule.move == "push"}
        self.stacks = dict.fromkeys(node for node in nodes if node in scopes)
        self.visited = self.stacks if any(rule.result is not None for rule in rules) else {}
        self.numbers = bool(self.timed or self.visited)
        self.heard_bits: dict[Rule, dict[str, int]] = {}
        self.gatherers = dict.fromkeys(rule.node for rule in rules if rule.trigger == "gather")
        for node in self.gatherers:
            self._number_gathers(node)

        self.draws = self.times_states = self.reads_sender = False  # compiling sets these
        self.social: dict[Action, dict[str, None]] = {}  # each action's uses of `send`, `me.ref` and `clone`
        self.spatial: dict[Action, dict[str, None]] = {}  # each action's built-ins that need a space
        self.layers: dict[str, Action] = {}  # each with the first action that uses it
        self.written: frozenset[str] = frozenset()  # the layers that the chart writes, at which entities take turns
        self.layer_rules: set[Rule] = set()  # those whose guards read one of them
        self.spans: dict[Sequence[Any], list[Any]] = {}  # where several items of a `do` list, or hooks, use them
        self.roaming: list[Action] = []  # those that move between two uses of one
        self.native = native  # whether its code is compiled, as far as it can be
        self.fusion: Any = None  # then a `native.fusion.Fusion`
        self.uncompiled: dict[Action, dict[tuple[str, str], None]] = {}  # the parts that are not, with the reasons
        self.code: dict[Action, Callable[[Any], Any]] = {}
        self.state_type = np.min_scalar_type(-len(nodes))
        self.layout: dict[Key, Any] = {}
        self.row_bytes = 0  # about the memory that one entity takes

    def lay_out(self) -> None:
        """Chooses the columns of the states, which depend on what the compiled code reads."""
        self.layout = {("at", slot): self.state_type for slot in range(self.model.root.width)}
        for node in self.model.nodes:
            self.layout.update({key: np.float64 if key[0] == "period" else np.int64 for key in self.keys_of(node)})
        dtypes = [*self.layout.values(), *(column.dtype for column in self.columns.values())]
        self.row_bytes = _BOOKKEEPING + sum(np.dtype(dtype).itemsize for dtype in dtypes)

    def rules_for(self, name: str) -> list[Rule]:
        return self._in_order(self.program.inbound[name].route)

    def keys_of(self, node: Node) -> Iterator[Key]:
        """The columns that belong to a visit to `node`."""
        needs = {"since": self.times_states, "top": node in self.stacks, "visit": node in self.visited}
        yield from ((kind, node.cell) for kind, needed in {**needs, "heard": node in self.gatherers}.items() if needed)
        for timer in node.timers:
            yield from ((kind, timer.cell) for kind in timer_kinds(timer))

    def _in_order(self, route: Route) -> list[Rule]:
        if id(route) not in self._orders:
            self._orders[id(route)] = in_asking_order(rule for rules in route.rules.values() for rule in rules)
        return self._orders[id(route)]

    def _add_columns(self, part: Part) -> None:
        schema: Schema = part.schema
        if hasattr(schema.cls, "__post_init__"):
            cause = f"{schema.cls.__name__}.__post_init__ would have to run for each entity; use a `setup` hook"
            self.faults.append(Fault(part.root.where, cause))
        if schema.is_row:
            cause = f"a {schema.cls.__name__} is a row of a database, and a swarm keeps only columns; use a dataclass"
            self.faults.append(Fault(part.root.where, cause))
        frozen = is_frozen(schema.cls) and not is_model(schema.cls)  # a model's validators would not run
        if isfunction(schema.cls.__setattr__) and not frozen:
            cause = f"{schema.cls.__name__}.__setattr__ would have to run for each entity; check values in the chart"
            self.faults.append(Fault(part.root.where, cause))
        for name, field in schema.fields.items():
            name = ".".join((*part.names, name))
            if frozen:
                self.frozen[name] = schema.cls
            try:
                self.columns[name] = Column(name, field)
            except Unfit as refusal:
                self.faults.append(Fault(part.spec.root.where, str(refusal)))

    def _check(self, node: Node) -> None:
        def refuse(where: Where | None, what: str, advice: str) -> None:
            self.faults.append(Fault(where, f"in {node.path or node.name!r}: a swarm cannot {what}; {advice}"))

        for rule in node.rules:
            if rule.move == "defer":
                refuse(rule.where, "`defer` events", "note the event in a field, and act on that with `always`")
            if rule.args is not None:
                refuse(rule.where, "give a visit data of its own with `args`", "set fields in `do`, or spawn actors")
        for acquisition in node.acquisitions:
            refuse(acquisition.rule.where, f"`acquire` the resource {acquisition.label!r}", "spawn actors")
        for timer in (timer for timer in node.timers if timer.calendar):
            where = timer.rules[0].where if timer.rules else node.where
            refuse(where, f"go by the calendar, as `{timer.label}` does", "use `after`, or spawn actors")
        for task in node.tasks:
            refuse(task.run.where, f"run the task {task.run.label!r}", "use `after`, or spawn actors")
        if node.subscribe:
            refuse(node.where, "`subscribe`", "send the event to the swarm instead")
        for hook in (hook for hooks in node.hooks.values() for hook in hooks):
            if hook and hook[0].mode is not None:
                refuse(hook[0].where, "run a hook by `mode`", "use a field with choices, and `if`")

    def _number_gathers(self, node: Node) -> None:
        bit = 0
        for rule in (rule for rule in node.rules if rule.trigger == "gather"):
            self.heard_bits[rule] = {name: 1 << at for at, name in enumerate(dict.fromkeys(rule.events), bit)}
            bit += len(self.heard_bits[rule])
        if bit > _HEARD_BITS:
            cause = f"a state of a swarm gathers at most {_HEARD_BITS} events; spread them over regions"
            self.faults.append(Fault(node.where, f"in {node.path or node.name!r}: {cause}"))
