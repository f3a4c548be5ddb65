"""Compiles the tree of a checked expression to a function of a `Batch`.

`and`, `or`, `if` and chains of comparisons run their later parts only for the entities that reach them. A speculative
batch runs them for all, which is harmless because it has no effects and gives up at any error.

A batch of no entities is a *dry run*. It runs every part, so that all types are checked, and uses `UNKNOWN` for the
values that it cannot know yet.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, Final

import numpy as np

from fsm_actors.chart.data import Field
from fsm_actors.chart.events import type_of
from fsm_actors.chart.language import access, names
from fsm_actors.chart.language import functions as builtins
from fsm_actors.chart.language.source import Writer
from fsm_actors.chart.model import Action
from fsm_actors.errors import UnknownName, suggest
from fsm_actors.swarm.language import callbacks
from fsm_actors.swarm.language.arithmetic import ORDERINGS, binary, compare, plainly, unary
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.distributions import DRAWS
from fsm_actors.swarm.language.functions import FUNCTIONS, select
from fsm_actors.swarm.language.lookups import ONE_INDEX, SharedItems, contains, item, members_for
from fsm_actors.swarm.values import (
    UNKNOWN,
    Choice,
    Column,
    Spread,
    Unfit,
    kind_of,
    members,
    merged,
    part_of,
    shared,
    truth,
    varies,
)

if TYPE_CHECKING:
    from fsm_actors.swarm.plan import Plan

Compute = Callable[[Batch], Any]
Branch = Callable[[Batch, Any], Any]
"""A later part: it takes its own batch, and the places that this has in the batch around it."""

OPERATORS: Final[dict[type, Callable[..., Any]]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Invert: operator.invert,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
    ast.Is: operator.is_,
    ast.IsNot: operator.is_not,
}
_ALL: Final = slice(None)
_MOVE: Final = "use a rule with `to`, `push` or `pop`, and `emit` to fire it"
_INSTEAD: Final = {
    **dict.fromkeys(("goto", "push", "pop"), _MOVE),
    **dict.fromkeys(("set", "unset"), "assign with `=`"),
    "send_after": "use a state with `after`, and `send` from there",
    "ref": "ask valid() of a reference, look with neighbour(), or have the other send what you need",
    "spawn": "use `clone`",
    "datetime": "use `now`, or spawn actors",
    "age": "keep `now` in a field",
    "mode": "use a field with choices",
    "shared": "bind the object, and read its attributes",
    "log": "count in a field",
}


def refusal(what: str, word: str = "") -> Unfit:
    return Unfit(
        f"a swarm cannot run `{what:.50}`; {_INSTEAD.get(word, 'use a @vectorized function, or spawn actors')}"
    )


def either(batch: Batch, test: Any, yes: Branch, no: Branch) -> Any:
    if batch.size:
        passed = np.count_nonzero(test) if varies(test) else batch.size * test
        if passed in (0, batch.size):
            return (yes if passed else no)(batch, _ALL)
    else:
        test = UNKNOWN
    if batch.speculative:
        one, other = yes(batch, _ALL), no(batch, _ALL)
        if one is True and kind_of(other) == "b":  # `or` and `and` need no slow select
            return test | other
        if other is False and kind_of(one) == "b":
            return test & one
        return select(batch, test, one, other)
    sides = ((test.nonzero()[0], yes), ((~test).nonzero()[0], no))
    parts = [(places, branch(batch.part(places), places)) for places, branch in sides]
    return batch.chosen(merged(batch.size, parts), [value for _, value in parts])


def as_assigned(column: Column, node: ast.expr) -> ast.expr:
    """`node`, or if it is a constant for a field with choices, the choice that it spells, as 'red' does Colour.RED."""
    if column.choices and isinstance(node, ast.Constant) and node.value is not None:
        return ast.Constant(column.field.check(node.value))
    return node


def negated(test: Any) -> Any:
    return ~test if varies(test) else not test


class Expressions:
    """Compiles the expressions of one action. `effects` counts the draws, calls and emits among them so far."""

    def __init__(self, plan: Plan, action: Action) -> None:
        self.plan, self.action = plan, action
        self.scope = Writer(action.part)  # for what names mean
        self.effects = 0

    def column(self, node: ast.expr) -> Column | None:
        found = names.stored(self.scope, node)
        if found is None or not isinstance(found.what, Field):
            return None
        name = found.path(self.action.part)
        if name not in self.plan.columns:
            raise Unfit(f"the field {name!r} has no column; declare it as a bool, an int, a float, an enum or a ref")
        return self.plan.columns[name]

    def condition(self, node: ast.expr) -> Compute:
        """Like `value`, where only the truth matters."""
        if isinstance(node, ast.BoolOp):
            first, *others = node.values
            test = self.condition(first)
            rest = self.condition(others[0] if len(others) == 1 else ast.BoolOp(node.op, others))
            if isinstance(node.op, ast.And):
                return lambda batch: either(batch, test(batch), lambda some, _: rest(some), lambda *_: False)
            return lambda batch: either(batch, test(batch), lambda *_: True, lambda some, _: rest(some))
        value = self.value(node)
        return value if isinstance(node, ast.Compare) else lambda batch: truth(value(batch))

    def value(self, node: ast.expr) -> Compute:
        if column := self.column(node):
            return lambda batch: column.read(batch.crowd.data[column.name][batch.rows], batch.crowd.book)
        match node:
            case ast.Constant(value=constant):
                return lambda batch: constant
            case ast.Name():
                return self._name(node)
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call():
                return self._call(node)
            case ast.BinOp() if function := OPERATORS.get(type(node.op)):
                left, right = self.value(node.left), self.value(node.right)
                return lambda batch: binary(batch, function, left(batch), right(batch))
            case ast.UnaryOp(op=ast.Not()):
                test = self.condition(node.operand)
                return lambda batch: negated(test(batch))
            case ast.UnaryOp():
                sign, operand = OPERATORS[type(node.op)], self.value(node.operand)
                return lambda batch: unary(batch, sign, operand(batch))
            case ast.Compare():
                first, chain = self.value(node.left), self._chain(node.ops, node.comparators)
                return lambda batch: chain(batch, first(batch))
            case ast.BoolOp():
                return self._either_operand(node)
            case ast.IfExp():
                test, yes, no = self.condition(node.test), self.value(node.body), self.value(node.orelse)
                return lambda batch: either(batch, test(batch), lambda some, _: yes(some), lambda some, _: no(some))
            case ast.Subscript(slice=ast.Tuple()):
                raise Unfit(ONE_INDEX)
            case ast.Subscript() if not isinstance(node.slice, ast.Slice):
                written = self._is_written_out(node.value)
                items = self._items(node.value) if written else self.value(node.value)
                look = item if written else SharedItems().item
                index = self.value(node.slice)
                return lambda batch: look(batch, items(batch), index(batch))
        raise refusal(ast.unparse(node))

    def _items(self, node: ast.expr, *, unordered: bool = False) -> Compute:
        """Like `value`, where a container may be written out."""
        if isinstance(node, ast.List | ast.Tuple) or (unordered and isinstance(node, ast.Set)):
            items = [self.value(element) for element in node.elts]
            return lambda batch: [one(batch) for one in items]
        if isinstance(node, ast.Dict) and all(isinstance(key, ast.Constant) for key in node.keys):
            pairs = {
                ast.literal_eval(key): self.value(one) for key, one in zip(node.keys, node.values, strict=True) if key
            }
            return lambda batch: {key: one(batch) for key, one in pairs.items()}
        if isinstance(node, ast.Call) and self.is_choices(node):
            return self._draw(node, "choices")
        given = self.value(node)
        return lambda batch: members(given(batch))

    def _is_written_out(self, node: ast.expr) -> bool:
        """Whether it is a container that the expression makes, and not one that is bound or sent."""
        return isinstance(node, ast.List | ast.Tuple | ast.Set | ast.Dict) or self.is_choices(node)

    def is_choices(self, node: ast.expr) -> bool:
        match node:
            case ast.Call(func=ast.Attribute(value=holder, attr="choices")):
                return names.is_builtin(self.scope, holder, "random")
        return False

    def _chain(self, signs: Sequence[ast.cmpop], terms: Sequence[ast.expr]) -> Branch:
        sign, function = signs[0], OPERATORS.get(type(signs[0]))
        written = not function and self._is_written_out(terms[0])
        term = self._items(terms[0], unordered=True) if written else self.value(terms[0])
        rest = self._chain(signs[1:], terms[1:]) if len(signs) > 1 else None
        if rest and not function:
            raise refusal("a in b < c")

        def run(batch: Batch, left: Any) -> Any:
            right = term(batch)
            if function is None:
                found = contains(batch, left, right if written else members_for(right, left, batch.size))
                return negated(found) if isinstance(sign, ast.NotIn) else found
            test = compare(batch, function, left, right)
            if rest is None:
                return test
            return either(batch, test, lambda some, places: rest(some, part_of(right, places)), lambda *_: False)

        def ordering(batch: Batch, left: Any) -> Any:
            """With None on the left it is false, and the right is not worked out."""
            if isinstance(left, Choice) and None in left.values:
                known = left.map(lambda one: one is not None)
                return either(batch, known, lambda some, places: run(some, left[places]), lambda *_: False)
            return left is not None and run(batch, left)

        return ordering if function in ORDERINGS else run

    def _either_operand(self, node: ast.BoolOp) -> Compute:
        first, others = self.value(node.values[0]), node.values[1:]
        rest = self.value(others[0] if len(others) == 1 else ast.BoolOp(node.op, others))

        def run(batch: Batch) -> Any:
            value = first(batch)
            goes_on = truth(value) if isinstance(node.op, ast.And) else negated(truth(value))
            return either(batch, goes_on, lambda some, _: rest(some), lambda _, places: part_of(value, places))

        return run

    def _name(self, node: ast.Name) -> Compute:
        word = node.id
        if word == "dt":
            return lambda batch: batch.crowd.clock.dt
        if not names.is_bound(self.scope, word):
            if word in builtins.CONSTANTS:
                return lambda batch: builtins.CONSTANTS[word]
            return self._of_me(word, word)
        bound = self.action.part.spec.bindings[word]
        if not callable(bound) or isinstance(bound, type):
            return lambda batch: shared(bound)
        asked = Writer(self.action.part)
        names.name(asked, node)
        return self.callback(bound, word, [one for one in ("me", "event", "dt") if one in asked.uses])

    def _of_me(self, word: str, spelling: str) -> Compute:
        if word == "now":
            return Batch.now
        if word == "time_in_state":
            self.plan.times_states = True
            return Batch.time_in_state
        if word == "meta":
            return lambda batch: batch.action.meta
        raise refusal(spelling, word)

    def _attribute(self, node: ast.Attribute) -> Compute:
        word, part = node.attr, self.action.part
        if names.is_name(node.value, "me"):
            return self._of_me(word, f"me.{word}")
        if names.is_name(node.value, "event"):
            if word == "type":
                return lambda batch: type_of(part.incoming(batch.event)) if batch.size else UNKNOWN
            return partial(_event_field, word)
        if column := self.column(node.value):
            raise refusal(ast.unparse(node), "ref" * column.refers)
        holder, fixed = self.value(node.value), ast.unparse(node).startswith("me.meta.")

        def run(batch: Batch) -> Any:
            found = holder(batch)
            if isinstance(found, type):  # an enum; the language lets no other class through
                return getattr(found, word)
            if not batch.size and (varies(found) or not fixed):  # a bound object may change
                return UNKNOWN
            if varies(found):
                raise refusal(ast.unparse(node))
            return shared(plainly(batch, access.attribute, found, word))

        return run

    def callback(self, function: Any, label: str, parameters: Sequence[str]) -> Compute:
        """A call of the user's function with some of `me`, `event` and `dt`."""
        return self._bound(function, label, [callbacks.PARAMETERS[name] for name in parameters], {})

    def _bound(self, function: Any, label: str, arguments: Sequence[Compute], keywords: dict[str, Compute]) -> Compute:
        if not callbacks.is_vectorized(function):
            raise Unfit(
                f"the Python function {label!r} would have to run once for each entity; "
                "write it for arrays and mark it @vectorized, or use an expression"
            )
        self.effects += 1
        if callbacks.PARAMETERS["me"] in (*arguments, *keywords.values()):
            self.plan.draws = self.plan.times_states = True

        def run(batch: Batch) -> Any:
            given, named = [one(batch) for one in arguments], {key: one(batch) for key, one in keywords.items()}
            return callbacks.call(batch, function, label, given, named) if batch.size else UNKNOWN

        return run

    def _call(self, node: ast.Call) -> Compute:
        callee, scope = node.func, self.scope
        if isinstance(callee, ast.Name) and names.is_bound(scope, callee.id):
            keywords = {str(keyword.arg): self._argument(keyword.value) for keyword in node.keywords}
            function = self.action.part.spec.bindings[callee.id]
            return self._bound(function, callee.id, [self._argument(one) for one in node.args], keywords)
        if names.is_name(callee, "random"):
            return self._draw(node, "random")
        if isinstance(callee, ast.Attribute) and names.is_builtin(scope, callee.value, "random"):
            if callee.attr == "choices":
                raise Unfit("`random.choices` gives a list; take its item, as in random.choices(items, weights)[0]")
            return self._draw(node, callee.attr)
        if isinstance(callee, ast.Name):
            word = callee.id
        elif isinstance(callee, ast.Attribute) and names.is_name(callee.value, "me"):
            word = callee.attr
        else:
            is_log = isinstance(callee, ast.Attribute) and names.is_builtin(scope, callee.value, "log")
            raise refusal(ast.unparse(callee), "log" * is_log)
        if word == "is_in":
            return self._is_in(node.args[0])
        if word == "emit":
            return self._emit(node)
        if word == "stop":
            self.effects += 1
            return Batch.stop
        return self._function(node, word)

    def _argument(self, node: ast.expr) -> Compute:
        if isinstance(node, ast.Name) and node.id in ("me", "event"):
            return callbacks.PARAMETERS[node.id]
        return self.value(node)

    def _function(self, node: ast.Call, word: str) -> Compute:
        terms = [*node.args, *(keyword.value for keyword in node.keywords)]
        extreme = word in ("min", "max")
        if extreme and len(terms) == 1 and isinstance(terms[0], ast.List | ast.Tuple):
            terms = terms[0].elts
        wrong_form = (extreme and (len(terms) < 2 or node.keywords)) or (word == "round" and len(terms) > 1)
        if word not in FUNCTIONS or wrong_form:
            raise refusal(ast.unparse(node), word)
        arguments, function = [self.value(term) for term in terms], FUNCTIONS[word]
        plain: Any = (min if word == "min" else max) if extreme else builtins.FUNCTIONS[word].function

        def run(batch: Batch) -> Any:
            values = [argument(batch) for argument in arguments]
            return function(batch, *values) if any(map(varies, values)) else plainly(batch, plain, *values)

        return run

    def _draw(self, node: ast.Call, word: str) -> Compute:
        if word not in DRAWS or (word == "randrange" and len(node.args) > 2):
            raise Unfit(f"a swarm cannot draw `{ast.unparse(node):.50}`{suggest('', DRAWS)}")
        self.plan.draws = True
        self.effects += 1
        if word == "choice" and len(node.args) == 1 and not self._is_written_out(node.args[0]):
            items, place = self.value(node.args[0]), SharedItems()
            return lambda batch: DRAWS[word](batch, found := items(batch), place.picker(batch, found))
        read = self._items if word in ("choice", "choices") else self.value
        arguments, keywords = list(map(read, node.args)), {str(one.arg): read(one.value) for one in node.keywords}
        return lambda batch: DRAWS[word](
            batch, *[one(batch) for one in arguments], **{key: one(batch) for key, one in keywords.items()}
        )

    def _is_in(self, node: ast.expr) -> Compute:
        if not isinstance(node, ast.Constant) or not isinstance(node.value, str):
            raise Unfit("in a swarm `is_in` takes a state's name, written out")
        try:
            state = self.action.part.find(node.value, self.action.node)
        except UnknownName as error:
            raise Unfit(str(error)) from None
        return lambda batch: batch.crowd.table.has(state, batch.rows)

    def _emit(self, node: ast.Call) -> Compute:
        self.effects += 1
        event, fields = self.value(node.args[0]), {str(word.arg): self.value(word.value) for word in node.keywords}
        return lambda batch: callbacks.emit(batch, event(batch), {key: one(batch) for key, one in fields.items()})


def _event_field(word: str, batch: Batch) -> Any:
    if not batch.size:
        return UNKNOWN
    value = plainly(batch, getattr, batch.event, word)
    return value.value[batch.rows] if isinstance(value, Spread) else shared(value)
