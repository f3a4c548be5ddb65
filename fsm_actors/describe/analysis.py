"""Static analysis of a chart's code: where it may move, what it may send, and what it reads. Nothing is run.

Expressions and Python callbacks are read alike, as syntax trees. In a callback only what is done through `me`
counts, and `me` is followed into the functions that it is passed to. If a function has no source, or `me` goes
somewhere unknown, the analysis is `incomplete` and the code is taken to do anything.
"""

from __future__ import annotations

import ast
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, is_dataclass
from datetime import datetime
from typing import Any, Final

from fsm_actors.chart.events import name_of
from fsm_actors.chart.handles import StateHandle, reference_of
from fsm_actors.chart.language.functions import SPATIAL
from fsm_actors.chart.model import Action, Model, Node, is_scxml
from fsm_actors.chart.objects import is_model, takes_extras
from fsm_actors.chart.sub_behaviours import check_names
from fsm_actors.describe.sources import UNKNOWN, Definition, overlaid, parameters_of, source_of, value_of
from fsm_actors.errors import DataError, Fault, UnknownName, UsageError, Where

_EVENT_PLACES: Final = {"emit": 0, "pop": 0, "emit_after": 1, "publish": 0, "send": 1, "ask": 1, "send_after": 2}
_EVENT_PLACES["send_nearby"] = 1
_VERBS: Final = frozenset({"goto", "push", "stop", *_EVENT_PLACES})
_CHANGING: Final = frozenset({"now", "datetime", "time_in_state", "age", "shared", "world"})  # even at rest
_CLOCKS: Final = (time.time, time.monotonic, time.perf_counter, vars(datetime)["now"])


@dataclass(slots=True)
class Analysis:
    """What one action may do."""

    moves: list[tuple[str, Node]] = field(default_factory=list)  # "to" or "push", and a target
    unknown_moves: set[str] = field(default_factory=set)  # the same kinds, where the target cannot be told
    pops: bool = False
    stops: bool = False
    raised: list[str] = field(default_factory=list)  # events for this machine, as its part spells them
    sent: list[str] = field(default_factory=list)  # events for others
    offered: list[str] = field(default_factory=list)  # those of `raised` that go to the host if no rule names them
    outside: list[str] = field(default_factory=list)  # what it reads of time and shared data
    misses: list[tuple[str, Fault]] = field(default_factory=list)  # a "state" or "field" that does not exist
    spatial: set[str] = field(default_factory=set)  # the words that need a space
    layers: set[str] = field(default_factory=set)
    incomplete: bool = False  # whether some of it could not be read


def analyse(model: Model) -> dict[Action, Analysis]:
    found: dict[Action, Analysis] | None = model.compiled.get(Analysis)
    if found is None:
        found = model.compiled[Analysis] = {action: _Reader(action).read() for action in model.actions()}
    return found


def fields_read(action: Action, tree: ast.AST, event: str = "event") -> list[str]:
    """The fields of the event that an action's code names. SCXML has them in `_event.data`."""
    path = (event, "data") if is_scxml(action) else (event,)
    return [node.attr for node in ast.walk(tree) if isinstance(node, ast.Attribute) and _spells(node.value, *path)]


def _spells(tree: ast.expr, *path: str) -> bool:
    """Whether `tree` is that dotted name."""
    if isinstance(tree, ast.Attribute):
        return len(path) > 1 and tree.attr == path[-1] and _spells(tree.value, *path[:-1])
    return isinstance(tree, ast.Name) and path == (tree.id,)


class _Reader:
    def __init__(self, action: Action) -> None:
        self.action = action
        self.found = Analysis()
        self.file: str | None = None  # of the function that is being read
        self.followed: set[tuple[Definition, int | str]] = set()

    def read(self) -> Analysis:
        action = self.action
        if action.expression:
            self.expression(action.expression.tree)
        elif action.arity:
            self.follow(action.function, 0)
        if self.found.incomplete:
            self.found.unknown_moves |= {"to", "push"}
        return self.found

    def expression(self, tree: ast.AST) -> None:
        """In an expression the methods of `me` also go by their bare names, and a bare binding is given `me`."""
        schema, bound = self.action.part.schema, self.action.part.spec.bindings
        names = {name: value for name in _names_in(tree) if (value := bound.get(name, UNKNOWN)) is not UNKNOWN}
        names = {name: value for name, value in names.items() if name not in schema.fields}
        calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for node in ast.walk(tree):
            if not isinstance(node, ast.Name) or node.id in schema.fields or node.id in schema.parts:
                continue
            if node.id not in names:
                self.use(node.id, calls.get(node), lambda given: value_of(given, names))
            elif node not in calls and callable(names[node.id]) and not isinstance(names[node.id], type):
                self.follow(names[node.id], 0)
        self.body(tree, "me", names)
        for call in calls.values() if is_scxml(self.action) else ():
            if _spells(call.func, "js", "send"):
                self.send(*(value_of(given, {}) for given in call.args))

    def send(self, name: Any, _data: Any = None, _delay: Any = 0, target: Any = "", _key: Any = None) -> None:
        """Notes SCXML's <send>. The importer also sends `done.state.ID` and the like, which no one has to take."""
        if isinstance(name, str) and not name.startswith(("done.state.", "done.invoke.")):
            self.found.offered += [name] if target == "" else []
            (self.found.raised if target in ("", "#_internal") else self.found.sent).append(name)

    def follow(self, function: Any, place: int | str) -> None:
        """Reads a function that is given `me` at a position or by keyword."""
        source = source_of(function)
        if source is None or len(self.followed) > 100:
            self.found.incomplete = True
            return
        if (source.tree, place) in self.followed:
            return
        self.followed.add((source.tree, place))
        given = [argument.arg for argument in parameters_of(source.tree)][source.skipped :]
        named = [*given, *(argument.arg for argument in source.tree.args.kwonlyargs)]
        me = next(iter(given[place:]), None) if isinstance(place, int) else place if place in named else None
        if me is None:
            self.found.incomplete |= bool(source.tree.args.vararg or source.tree.args.kwarg)
            return
        bound = {argument.arg for argument in parameters_of(source.tree)[: source.skipped]}
        local = set(_locals_of(source.tree)) - bound
        outer, self.file = self.file, source.file
        self.body(source.tree, me, overlaid(dict.fromkeys(local, UNKNOWN), source.names))
        self.file = outer

    def body(self, tree: ast.AST, me: str, names: Mapping[str, Any]) -> None:
        above = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        for node, parent in above.items():
            if isinstance(node, ast.Call) and any(value_of(node.func, names) is clock for clock in _CLOCKS):
                self.found.outside.append(f"{ast.unparse(node.func)}()")
            if isinstance(node, ast.Attribute) and (_spells(node.value, "cell") or _spells(node.value, me, "cell")):
                self.found.layers.add(node.attr)
            if not (isinstance(node, ast.Name) and node.id == me):
                continue
            outer = above.get(parent)
            if isinstance(parent, ast.Attribute):
                call = outer if isinstance(outer, ast.Call) and outer.func is parent else None
                self.found.incomplete |= call is None and parent.attr in _VERBS
                if parent.attr == "data" and isinstance(outer, ast.Attribute):
                    self.field(outer.attr, outer)
                self.use(parent.attr, call, lambda given: value_of(given, names))
            elif isinstance(parent, ast.Call) and node in parent.args:
                starred = any(isinstance(argument, ast.Starred) for argument in parent.args)
                self.follow(None if starred else value_of(parent.func, names), parent.args.index(node))
            elif isinstance(parent, ast.keyword) and parent.arg and isinstance(outer, ast.Call):
                self.follow(value_of(outer.func, names), parent.arg)
            else:
                self.found.incomplete = True

    def use(self, word: str, call: ast.Call | None, value: Callable[[ast.expr], Any]) -> None:
        """Notes one use of `me.word`."""
        found = self.found
        if word in _CHANGING:
            found.outside.append(word)
        if word in SPATIAL:
            found.spatial.add(word)
        if call is None:
            return
        if word in ("nearby", "nearest", "neighbour"):
            found.outside.append(f"{word}(...)")
        found.pops |= word == "pop"
        found.stops |= word == "stop"
        if word in ("set", "clone"):
            for keyword in call.keywords:
                self.field(keyword.arg, call)
        elif word == "is_in" and self.file:  # an expression's states are checked when it is loaded
            for target in _choices(call.args[0]) if call.args else ():
                self.state(value(target), call)
        elif word in ("goto", "push"):
            kind = "to" if word == "goto" else "push"
            for target in map(value, _choices(call.args[0]) if call.args else ()):
                if node := self.state(target, call):
                    found.moves.append((kind, node))
                    self.arguments(node, call)
                else:
                    found.unknown_moves.add(kind)
        elif word in _EVENT_PLACES:
            given = [*call.args[_EVENT_PLACES[word] :], *(key.value for key in call.keywords if key.arg == "result")]
            for event in _choices(given[0]) if given and (word == "pop" or call.args) else ():
                made = value(event.func) if isinstance(event, ast.Call) else value(event)
                with suppress(UsageError):
                    (found.raised if word in ("emit", "pop", "emit_after") else found.sent).append(name_of(made))

    def state(self, target: Any, at: ast.expr) -> Node | None:
        try:
            if isinstance(target, StateHandle | str):
                return self.action.part.find(reference_of(target), self.action.node)
        except UnknownName as error:
            self.miss("state", error, at)
        return None

    def arguments(self, target: Node, call: ast.Call) -> None:
        """Checks the names of `args` that a function spells out. Those of an expression were checked at load."""
        given = next((word.value for word in call.keywords if word.arg == "args"), None)
        if self.file and isinstance(given, ast.Dict) and all(isinstance(key, ast.Constant) for key in given.keys):
            try:
                if target.part.outer is not None:
                    check_names(target.part, [getattr(key, "value", None) for key in given.keys])
            except DataError as error:
                self.miss("field", error, call)

    def field(self, name: str | None, at: ast.expr) -> None:
        schema, kind = self.action.part.schema, self.action.part.spec.data
        closed = is_dataclass(kind) or (is_model(kind) and str(name)[:1] != "_" and not takes_extras(kind))
        if name and closed and name not in schema.parts and not hasattr(kind, name):
            try:
                schema.field(name)
            except DataError as error:
                self.miss("field", error, at)

    def miss(self, what: str, error: Exception, at: ast.expr) -> None:
        where = Where(self.file, at.lineno) if self.file else self.action.where
        self.found.misses.append((what, Fault(where, str(error))))


def _names_in(tree: ast.AST) -> set[str]:
    return {node.id for node in ast.walk(tree) if isinstance(node, ast.Name)}


def _locals_of(tree: Definition) -> Iterator[str]:
    for node in ast.walk(tree):
        if isinstance(node, ast.arg):
            yield node.arg
        elif isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node is not tree:
            yield node.name


def _choices(tree: ast.expr) -> list[ast.expr]:
    if isinstance(tree, ast.IfExp):
        return [*_choices(tree.body), *_choices(tree.orelse)]
    return (
        [choice for item in tree.elts for choice in _choices(item)]
        if isinstance(tree, ast.List | ast.Tuple)
        else [tree]
    )
