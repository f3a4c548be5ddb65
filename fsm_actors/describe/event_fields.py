"""Which fields of its event an action reads, and what it does with them. Nothing is run.

The event is followed into the functions that it is passed to, and a field into a local that it is assigned to.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from numbers import Real
from operator import itemgetter
from typing import Any, Final, NamedTuple

from fsm_actors.chart.callbacks import arity_of
from fsm_actors.chart.data import Field
from fsm_actors.chart.durations import to_seconds
from fsm_actors.chart.model import Action, is_scxml
from fsm_actors.describe.analysis import fields_read
from fsm_actors.describe.sources import source_of, value_of
from fsm_actors.errors import DataError

Test = Callable[[Any, Any], str]
"""Given a field's value and the actor's data (or None), returns why the value is unsuitable, or no text."""

_ARITHMETIC: Final = (ast.Sub, ast.Div, ast.FloorDiv, ast.Pow)
_ALIKE: Final = (ast.Add, ast.Mult, ast.Mod, ast.Lt, ast.LtE, ast.Gt, ast.GtE)  # these work on text too
_ON_NUMBERS: Final = ("abs", "round", "sqrt", "floor", "ceil", "clamp", "hypot", "sin", "cos", "range")
_CONVERSIONS: Final[dict[str, Callable[[Any], object]]] = {"int": int, "float": float, "len": len, "sum": sum}
_FUNCTIONS: Final = 20  # the most that the event is followed into


class Use(NamedTuple):
    field: str
    required: bool
    tests: tuple[Test, ...] = ()

    def complaint(self, value: Any, root: Any) -> str:
        return next(filter(None, (test(value, root) for test in self.tests)), "")


@dataclass(slots=True)
class FieldUses:
    uses: list[Use] = field(default_factory=list)
    incomplete: bool = False  # whether the event goes where it cannot be followed, so that any field may be read


def field_uses(action: Action, result: Field | None = None) -> FieldUses:
    """`result` is the field that the action's value is for, if there is one."""
    reader = _Reader(action, result)
    if action.expression and is_scxml(action):  # in ECMAScript a missing field is no error
        return FieldUses([Use(name, False) for name in fields_read(action, action.expression.tree)], incomplete=True)
    if action.expression:
        reader.read(action.expression.tree, "event", action.part.spec.bindings, bare=True)
    elif action.arity > 1:
        reader.follow(action.function, 1)
    return reader.found


class _Reader:
    def __init__(self, action: Action, result: Field | None) -> None:
        self.action, self.result, self.found = action, result, FieldUses()
        self.followed: set[ast.AST] = set()

    def follow(self, function: Any, place: int) -> None:
        source = source_of(function)
        parameters = [*source.tree.args.posonlyargs, *source.tree.args.args][source.skipped + place :] if source else []
        if not source or not parameters or len(self.followed) == _FUNCTIONS:
            self.found.incomplete = True
        elif source.tree not in self.followed:
            self.followed.add(source.tree)
            self.read(source.tree, parameters[0].arg, source.names, bare=False)

    def _is_given_the_event(self, name: str) -> bool:
        part = self.action.part
        bound = None if name in part.schema.fields else part.spec.bindings.get(name)
        return callable(bound) and not isinstance(bound, type) and arity_of(bound, "guard", name) > 1

    def read(self, tree: ast.AST, event: str, names: Mapping[str, Any], *, bare: bool) -> None:
        """In an expression the data's fields go by their `bare` names, and a bare binding is a call."""
        code = _Code(tree, self.action, bare, self.result if bare else None)
        reads: list[tuple[str, ast.AST]] = []
        asked_for = set()
        for node, parent in code.above.items():
            if not isinstance(node, ast.Name):
                continue
            if node.id != event:
                if bare and not _is_called(node, parent) and self._is_given_the_event(node.id):
                    self.follow(names[node.id], 1)
            elif isinstance(parent, ast.Attribute):
                reads += [(parent.attr, parent)] * (parent.attr != "type")
            elif isinstance(parent, ast.Subscript) and (name := _text(parent.slice)):
                reads.append((name, parent))
            elif name := _asked_for(parent):
                asked_for.add(name)
            elif isinstance(parent, ast.Call) and node in parent.args:
                self.follow(value_of(parent.func, names), parent.args.index(node))
            else:
                self.found.incomplete = True
        for name, node in reads:
            required = name not in asked_for and not code.is_tried(node)
            self.found.uses.append(Use(name, required, () if code.is_tried(node) else tuple(code.tests(node))))
        self.found.uses += [Use(name, False) for name in sorted(asked_for)]


class _Code:
    """One expression or function, and what it needs of a value at a place in it."""

    def __init__(self, tree: ast.AST, action: Action, bare: bool, result: Field | None) -> None:
        self.tree, self.part, self.bare, self.result = tree, action.part, bare, result
        self.is_delay = bare and any(t.delay is action and not t.calendar for t in action.node.timers)
        self.above = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self.names = [node for node in self.above if isinstance(node, ast.Name)]
        self.stores = Counter(name.id for name in self.names if isinstance(name.ctx, ast.Store))

    def is_tried(self, node: ast.AST) -> bool:
        while node in self.above and not isinstance(node, ast.Try):
            node = self.above[node]
        return isinstance(node, ast.Try) and bool(node.handlers)

    def tests(self, node: ast.AST) -> Iterator[Test]:
        match parent := self.above.get(node):
            case None if self.result:
                yield partial(_fits, self.result)
            case None if self.is_delay:
                yield partial(_allows, "a duration", to_seconds)
            case ast.BinOp(left, op, right) | ast.AugAssign(left, op, right):
                yield from self._of_operand(node, left, op, right)
            case ast.Compare(first, relations, others):
                for relation, (left, right) in zip(relations, pairwise([first, *others]), strict=True):
                    yield from self._of_operand(node, left, relation, right) if node in (left, right) else ()
            case ast.UnaryOp(ast.USub()):
                yield _is_numeric
            case ast.Call(ast.Name(name) | ast.Attribute(attr=name), arguments) if node in arguments:
                if name in _ON_NUMBERS:
                    yield _is_numeric
                elif name in _CONVERSIONS:
                    yield partial(_allows, f"the argument of {name}()", _CONVERSIONS[name])
                elif name in ("add", "discard"):
                    yield _is_hashable
                elif name in ("min", "max"):
                    yield from (partial(self._is_like, other, False) for other in arguments if other is not node)
                elif name in ("send", "ask", "watch") and node is arguments[0]:
                    yield _is_address
            case ast.Attribute(attr=name):
                yield partial(_has, name, self.bare)
            case ast.Subscript(holder, ast.Constant(key)) if holder is node:
                yield partial(_allows, f"something with the item {key!r}", itemgetter(key))
            case ast.For(iter=items) | ast.comprehension(iter=items) if items is node:
                yield _is_collection
            case ast.keyword(str(name)) if name in self.part.schema.fields:
                call = self.above[parent]
                if isinstance(call, ast.Call) and ast.unparse(call.func) in ("set", "me.set"):
                    yield partial(_fits, self.part.schema.fields[name])
            case ast.Assign([target]) if declared := self._field(target):
                yield partial(_fits, declared)
            case ast.Assign([ast.Name(local)]) if self.stores[local] == 1:
                self.stores[local] += 1  # so that it is followed once
                for use in self.names:
                    yield from self.tests(use) if use.id == local and isinstance(use.ctx, ast.Load) else ()

    def _of_operand(self, node: ast.AST, left: ast.AST, op: ast.AST, right: ast.AST) -> Iterator[Test]:
        if isinstance(op, _ARITHMETIC):
            yield _is_numeric
        if isinstance(op, _ARITHMETIC + _ALIKE):
            yield partial(self._is_like, right if node is left else left, isinstance(op, ast.Mult | ast.Mod))
        elif isinstance(op, ast.In | ast.NotIn) and node is right:
            yield _is_collection
        elif isinstance(op, ast.In | ast.NotIn) and (held := self._field(right)) and held.kind in ("set", "map"):
            yield _is_hashable

    def _field(self, node: ast.AST) -> Field | None:
        """The field of the actor's data that `hp`, `data.hp` or `me.data.hp` stands for."""
        match node:
            case ast.Name(name) if self.bare:
                return self.part.schema.fields.get(name)
            case ast.Attribute(ast.Attribute(ast.Name(), "data") | ast.Name("data"), name):
                schema = self.part.schema
                return schema.field(name) if schema.open and name not in schema.parts else schema.fields.get(name)
        return None

    def _is_like(self, other: ast.AST, only_numbers: bool, value: Any, root: Any) -> str:
        example: Any = other.value if isinstance(other, ast.Constant) else None
        if declared := self._field(other):
            example = {"int": 0, "float": 0.0, "text": ""}.get(declared.kind)
            if example is None and root is not None:
                example = getattr(self.part.data_in(root), declared.name, None)
        if isinstance(example, Real):
            return "" if isinstance(value, Real) else _needs("a number", value)
        return _needs("text", value) if isinstance(example, str) and not only_numbers and type(value) is not str else ""


def _needs(what: str, value: Any) -> str:
    return f"the chart uses it as {what}, but it is {value!r:.60}"


def _is_numeric(value: Any, _root: Any) -> str:
    return "" if isinstance(value, Real | complex | set) else _needs("a number", value)


def _is_address(value: Any, _root: Any) -> str:
    return "" if isinstance(value, str) or hasattr(value, "send_nowait") else _needs("an actor, as in @name", value)


def _has(name: str, or_key: bool, value: Any, _root: Any) -> str:
    """An expression reads a mapping's keys as attributes."""
    found = hasattr(type(value), name) or (or_key and isinstance(value, dict) and name in value)
    return "" if found else _needs(f"something with `{name}`", value)


def _allows(what: str, operation: Callable[[Any], object], value: Any, _root: Any) -> str:
    try:
        operation(value)
    except Exception:
        return _needs(what, value)
    return ""


_is_hashable: Final = partial(_allows, "an item of a set", hash)
_is_collection: Final = partial(_allows, "a collection", iter)


def _fits(declared: Field, value: Any, _root: Any) -> str:
    try:
        declared.check(value)
    except DataError as error:
        return str(error)
    return ""


def _text(node: ast.AST) -> str | None:
    return node.value if isinstance(node, ast.Constant) and isinstance(node.value, str) else None


def _asked_for(node: ast.AST) -> str | None:
    """The field whose presence `"x" in event`, `hasattr(event, "x")` or `getattr(event, "x", 0)` asks about."""
    match node:
        case ast.Compare(name, [ast.In() | ast.NotIn()]) | ast.Call(ast.Name("hasattr" | "getattr"), [_, name, *_]):
            return _text(name)
    return None


def _is_called(node: ast.AST, parent: ast.AST) -> bool:
    return isinstance(parent, ast.Call) and parent.func is node
