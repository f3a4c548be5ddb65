"""From the tree of checked code to functions that write it into a `Source`.

The types of an event's fields, of bound objects and of neighbours' fields are known only when the code runs. So the
tree is read once, which refuses what no kernel can do, and is written anew for each set of types that comes up.

A part that reads no field and has no effect, such as `dt` or `event.level * 2`, is an *input*. The NumPy back end works
it out before each call.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Final, TypeAlias

import numpy as np

from fsm_actors.chart.language import names
from fsm_actors.chart.model import Action, Node
from fsm_actors.engine.clock import SECOND, SLACK
from fsm_actors.swarm.language.arithmetic import ORDERINGS
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.expressions import OPERATORS, Compute, as_assigned
from fsm_actors.swarm.language.statements import Statements
from fsm_actors.swarm.native import operations
from fsm_actors.swarm.native.draws import DRAWS
from fsm_actors.swarm.native.operations import FUNCTIONS, LONGEST_LIST
from fsm_actors.swarm.native.source import SAMPLES, Argument, Source, Uncompilable, Value
from fsm_actors.swarm.values import Choice, Column, Lookup, Unfit, kind_of

Write: TypeAlias = Callable[[Source], Any]
Fetch: TypeAlias = Callable[[Batch, list[Any]], Any]
"""Gives one input. It also gets those before it."""

_CHEAP: Final = frozenset({"min", "max", "abs", "round", "int", "floor", "ceil", "float", "bool", "clamp", "near"})
_SLOW_SIGNS: Final = (ast.FloorDiv, ast.Mod, ast.Pow)


def given(source: Source, place: int) -> Value:
    """The input at `place`. One that is neither a number nor an array is a constant of the kernel."""
    if ("input", place) not in source.known:
        like = source.inputs[place]
        if isinstance(like, Choice | np.ndarray):
            value = source.item(like, f"{array_of(source, like, place)}[i]", source.loads)
        elif type(like) in (bool, int, float):
            kind = kind_of(like)
            name = source.argument(Argument("f" if kind == "f" else "i", lambda _, inputs: inputs[place]))
            value = source.item(SAMPLES[kind], name, source.loads)
        else:
            value = Value(like)
        source.known["input", place] = value
    found: Value = source.known["input", place]
    return found


def array_of(source: Source, like: Any, place: int) -> str:
    if isinstance(like, Choice):
        return source.array(like.codes, lambda _, inputs: inputs[place].codes)
    return source.array(like, lambda _, inputs: inputs[place])


def _of_table(source: Source, kind: str, number: int) -> str:
    if (kind, number) not in source.known:
        column = source.array(source.batch.crowd.table[kind, number], lambda crowd, _: crowd.table[kind, number])
        source.known[kind, number] = source.let(f"{column}[row]", source.loads)
    return str(source.known[kind, number])


def is_in(node: Node, source: Source) -> Value:
    leaf = _of_table(source, "at", node.slot)  # read as a byte, -1 is beyond the last state
    if node.index == node.last:
        return source.new("b", f"{leaf} == {node.index}")
    return source.new("b", f"({leaf} >= {node.index}) & ({leaf} <= {node.last})")


def _clock(batch: Batch, inputs: list[Any]) -> Any:
    """The time in flicks where all have the same, and a float holds it. Else each entity's `time_in_state`."""
    crowd = batch.crowd
    is_plain = crowd.paused_for is None and crowd.moments is None and crowd.clock.now + SLACK <= 2**53
    return crowd.clock.now if is_plain else batch.time_in_state()


def _time_in_state(node: Node, place: int, source: Source) -> Value:
    if (clock := given(source, place)).kind == "f":
        return clock
    return source.new("f", f"float64(minus({clock.name}, {_of_table(source, 'since', node.cell)})) / {float(SECOND)}")


class Expressions:
    """Reads the code of one kernel. `language` is the NumPy back end, which has accepted that code already."""

    def __init__(self, language: Statements) -> None:
        self.language = language
        self.inputs: list[tuple[Action, Fetch]] = []
        self.assigned: set[Column] = set()
        self.is_light = True  # whether it is so cheap that it may as well run for entities that are not selected
        self.works = False  # whether there is anything to do besides reading inputs

    def input(self, fetch: Fetch) -> int:
        self.inputs.append((self.language.action, fetch))
        return len(self.inputs) - 1

    def _is_own(self, node: ast.AST) -> bool:
        """Whether it is something that a kernel reads from the entity's row."""
        if isinstance(node, ast.Name | ast.Attribute) and self.language.column(node):
            return True
        return self._is_word(node, "time_in_state") or (
            isinstance(node, ast.Call) and self._is_word(node.func, "is_in")
        )

    def _is_word(self, node: ast.AST, word: str) -> bool:
        return isinstance(node, ast.expr) and names.is_builtin(self.language.scope, node, word)

    def _outside(self, node: ast.expr, read: Callable[[ast.expr], Compute]) -> Write | None:
        """`node` as a constant or an input, if it can be one."""
        with suppress(ValueError, TypeError):
            constant = Value(ast.literal_eval(node))
            return lambda _: constant
        if any(map(self._is_own, ast.walk(node))):
            return None
        compute = self._pure(node, read)
        return None if compute is None else partial(given, place=self.input(lambda batch, _: compute(batch)))

    def _pure(self, node: ast.expr, read: Callable[[ast.expr], Compute]) -> Compute | None:
        """NumPy's form of `node`, unless it has effects."""
        with suppress(Unfit):  # as for `clone`, which gives no value
            before, compute = self.language.effects, read(node)
            if self.language.effects == before:
                return compute
        return None

    def condition(self, node: ast.expr) -> Write:
        """Like `value`, where only the truth matters."""
        if not isinstance(node, ast.BoolOp | ast.Compare) or not (
            write := self._outside(node, self.language.condition)
        ):
            write = self._joined(node, self.condition) if isinstance(node, ast.BoolOp) else self.value(node)
        return lambda source: operations.truth(source, write(source))

    def value(self, node: ast.expr) -> Write:
        if write := self._outside(node, self.language.value):
            return write
        self.works = True
        if column := self.language.column(node):
            return partial(Source.field, column=_plain(column))
        if self._is_word(node, "time_in_state"):
            return partial(_time_in_state, self.language.action.node, self.input(_clock))
        match node:
            case ast.Call(callee, [ast.Constant(str(state))]) if self._is_word(callee, "is_in"):
                return partial(is_in, self.language.action.part.find(state, self.language.action.node))
            case ast.Call():
                return self._call(node)
            case ast.BinOp():
                self.is_light &= not isinstance(node.op, _SLOW_SIGNS) or ast.unparse(node).endswith(" ** 2")
                return self._applied(operations.binary, OPERATORS[type(node.op)], node.left, node.right)
            case ast.UnaryOp(op=ast.Not()):
                test = self.condition(node.operand)
                return lambda source: operations.negated(source, test(source))
            case ast.UnaryOp():
                return self._applied(operations.unary, OPERATORS[type(node.op)], node.operand)
            case ast.Compare():
                first, chain = self.value(node.left), self._chain(node.ops, node.comparators)
                return lambda source: chain(source, first(source))
            case ast.BoolOp():
                return self._joined(node, self.value)
            case ast.IfExp():
                test, yes, no = self.condition(node.test), self.value(node.body), self.value(node.orelse)
                return lambda source: _either(source, test(source), yes, no)
            case ast.Subscript():
                return self._subscript(node)
        raise refusal(node)

    def _applied(self, operation: Callable[..., Value], function: Any, *terms: ast.expr) -> Write:
        operands = [self.value(term) for term in terms]
        return lambda source: operation(source, function, *[operand(source) for operand in operands])

    def _joined(self, node: ast.BoolOp, read: Callable[[ast.expr], Write]) -> Write:
        first, others = read(node.values[0]), node.values[1:]
        rest = read(others[0] if len(others) == 1 else ast.BoolOp(node.op, others))

        def write(source: Source) -> Value:
            value = first(source)
            sides = (rest, lambda _: value) if isinstance(node.op, ast.And) else (lambda _: value, rest)
            return _either(source, operations.truth(source, value), *sides)

        return write

    def _chain(self, signs: Sequence[ast.cmpop], terms: Sequence[ast.expr]) -> Callable[[Source, Value], Value]:
        sign, function = signs[0], OPERATORS.get(type(signs[0]))
        term = self.value(terms[0]) if function else self._items(terms[0])
        rest = self._chain(signs[1:], terms[1:]) if len(signs) > 1 else None

        def write(source: Source, left: Value) -> Value:
            options = left.sample.values if isinstance(left.sample, Choice) else [left.sample]
            if function in ORDERINGS and any(option is None for option in options):
                raise Uncompilable("it orders a value that can be None")
            right = term(source)
            if function is None:
                found = operations.contains(source, left, list(map(Value, right)) if type(right) is dict else right)
                return operations.negated(source, found) if isinstance(sign, ast.NotIn) else found
            test = operations.compare(source, function, left, right)
            return (
                test if rest is None else _either(source, test, lambda _: rest(source, right), lambda _: Value(False))
            )

        return write

    def _items(self, node: ast.expr) -> Write:
        """It gives a list or a map of values for one that is written out, or else one value."""
        if isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict):
            with suppress(ValueError, TypeError):
                constant = Value(ast.literal_eval(node))
                return lambda _: constant
            items = [self.value(one) for one in (node.values if isinstance(node, ast.Dict) else node.elts)]
            if len(items) > LONGEST_LIST:
                raise Uncompilable(f"it works out more than {LONGEST_LIST} items of a list or a map")
            if isinstance(node, ast.Dict):
                pairs = dict(zip((ast.literal_eval(key) for key in node.keys if key), items, strict=True))
                return lambda source: {key: one(source) for key, one in pairs.items()}
            return lambda source: [one(source) for one in items]
        return self._draw(node, "choices") if self.language.is_choices(node) else self.value(node)

    def _subscript(self, node: ast.Subscript) -> Write:
        place = len(self.inputs)
        items, index = self._items(node.value), self.value(node.slice)

        def write(source: Source) -> Value:
            found = items(source)
            if not isinstance(found, Value) or not isinstance(found.sample, Lookup):
                return operations.item(source, found, index(source))
            if source.inputs[place] is not found.sample:
                raise refusal(node)
            length = source.argument(Argument("i", lambda _, inputs: len(inputs[place].array)))
            table = source.array(found.sample.array, lambda _, inputs: inputs[place].array)
            return source.item(found.sample.array, f"{table}[{operations.place_in(source, length, index(source))}]")

        return write

    def _call(self, node: ast.Call) -> Write:
        callee = node.func
        if names.is_name(callee, "random") and not names.is_bound(self.language.scope, "random"):
            return self._draw(node, "random")
        if isinstance(callee, ast.Attribute) and names.is_builtin(self.language.scope, callee.value, "random"):
            return self._draw(node, callee.attr)
        if (
            not isinstance(callee, ast.Name)
            or callee.id not in FUNCTIONS
            or names.is_bound(self.language.scope, callee.id)
        ):
            raise refusal(callee)
        terms = [*node.args, *(keyword.value for keyword in node.keywords)]
        if len(terms) == 1 and isinstance(terms[0], ast.List | ast.Tuple):
            terms = terms[0].elts
        self.is_light &= callee.id in _CHEAP or callee.id == "sqrt"
        arguments, function = [self.value(term) for term in terms], FUNCTIONS[callee.id]
        return lambda source: function(source, *[argument(source) for argument in arguments])

    def _draw(self, node: Any, word: str) -> Write:
        if word not in DRAWS or any(one.arg == "k" and ast.unparse(one.value) != "1" for one in node.keywords):
            raise refusal(node.func)
        self.is_light &= word in ("random", "uniform")
        read = self._items if word in ("choice", "choices") else self.value
        arguments = list(map(read, node.args))
        keywords = {str(one.arg): read(one.value) for one in node.keywords if one.arg != "k"}
        return lambda source: DRAWS[word](
            source, *[one(source) for one in arguments], **{key: one(source) for key, one in keywords.items()}
        )

    # Statements

    def block(self, body: Sequence[ast.stmt]) -> Write:
        statements = [self.statement(node) for node in body if not isinstance(node, ast.Pass)]

        def write(source: Source) -> None:
            for statement in statements:
                statement(source)

        return write

    def statement(self, node: ast.stmt) -> Write:
        self.works = True
        match node:
            case ast.Expr():
                return self.value(node.value)
            case ast.Assign([ast.Tuple(targets) | ast.List(targets)], ast.Tuple(terms) | ast.List(terms)):
                return self._assign([[target] for target in targets], terms)
            case ast.Assign():
                return self._assign([node.targets], [node.value])
            case ast.AugAssign():
                return self._assign([[node.target]], [ast.BinOp(node.target, node.op, node.value)])
            case ast.If():
                test, body, orelse = self.condition(node.test), self.block(node.body), self.block(node.orelse)
                return lambda source: _branches(source, test(source), body, orelse)
        raise refusal(node)

    def _assign(self, targets: list[list[ast.expr]], terms: list[ast.expr]) -> Write:
        columns = [[self._target(target) for target in group] for group in targets]
        match columns, terms:
            case [[column]], [term]:
                terms = [as_assigned(column, term)]
        computes = [self.value(term) for term in terms]
        self.assigned.update(column for group in columns for column in group)

        def write(source: Source) -> None:
            for group, value in zip(columns, [compute(source) for compute in computes], strict=True):
                for column in group:
                    source.assign(column, _stored(source, column, value))

        return write

    def _target(self, node: ast.expr) -> Column:
        if (column := self.language.column(node)) is None:
            raise refusal(node)
        return _plain(column)


def refusal(node: ast.AST) -> Uncompilable:
    return Uncompilable(f"`{ast.unparse(node):.50}` has no compiled form")


def _plain(column: Column) -> Column:
    if column.refers:
        raise Uncompilable(f"the field {column.name!r} holds references")
    return column


def _stored(source: Source, column: Column, value: Value) -> str:
    if column.choices:
        return source.text(operations.code_of(source, value, column.stored))
    column.stored(value.sample)  # it refuses a type that does not fit
    value = operations.number(source, value) if value.kind == "O" else value
    return operations.exactly(source, value, column.dtype.kind)


def _branches(source: Source, test: Value, yes: Write, no: Write) -> tuple[Any, Any]:
    with source.only_if(on := source.text(test)):
        one = yes(source)
    with source.only_if(f"not {on}"):
        return one, no(source)


def _either(source: Source, test: Value, yes: Write, no: Write) -> Value:
    return operations.select(source, test, *_branches(source, test, yes, no))
