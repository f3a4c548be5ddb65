"""Finding the expressions in which a machine would calculate with NumPy's numbers, and so differ from a swarm.

A swarm reads the numbers of a bound array as Python's. A machine keeps them as they are, through operators, fields
and emitted events. So this follows them from the bindings, as those are when the chart's first swarm is made, to
each operator that gives another result for them. To test, compare or store such a number is harmless.
"""

from __future__ import annotations

import ast
import operator
from collections import defaultdict
from collections.abc import Iterable, Iterator
from inspect import getattr_static
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, Final, NamedTuple

import numpy as np

from fsm_actors.chart.language import names
from fsm_actors.chart.model import Action
from fsm_actors.swarm.language.expressions import Expressions
from fsm_actors.swarm.values import is_narrow

if TYPE_CHECKING:
    from fsm_actors.swarm.plan import Plan

_PLAIN: Final = frozenset({bool, int, float, str, type(None)})
_WRITTEN_OUT: Final = (ast.List, ast.Tuple, ast.Set, ast.Dict)
_PASSING: Final = (  # these keep their arguments' types
    *("min", "max", "clamp", "abs", "choice", "uniform", "gauss"),
    *("normalvariate", "gammavariate", "weibullvariate", "triangular"),
)


class _Number(NamedTuple):
    """Stands for NumPy's numbers of one type, or for an array of them."""

    dtype: np.dtype[Any]
    has_zero: bool = False


_BOOL: Final = _Number(np.dtype(bool))
_WIDE: Final = _Number(np.dtype(np.float64))


def find_differences(plan: Plan) -> dict[Action, str]:
    """The actions for which a machine may give other results, each with the cause and what to do."""
    kept: dict[str, set[_Number]] = defaultdict(set)
    actions = [action for action in plan.code if action.expression is not None]
    while True:
        before = sum(map(len, kept.values()))
        causes = {action: _Tracer(plan, action, kept).cause() for action in actions}
        if sum(map(len, kept.values())) == before:
            return {action: cause for action, cause in causes.items() if cause}


def _reduced(values: Iterable[Any]) -> list[Any]:
    """Leaves out Python's own numbers, and keeps one `_Number` for each kind of NumPy's."""
    numbers: dict[_Number, None] = {}
    others = []
    for value in values:
        if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf":
            numbers[_Number(value.dtype, not value.all())] = None
        elif type(value) not in _PLAIN:
            others.append(value)
    return [*numbers, *others]


def _items(holders: list[Any], key: object = None) -> Iterator[Any]:
    for holder in holders:
        if isinstance(holder, _Number):
            yield holder
        elif isinstance(holder, dict):
            yield from _reduced([holder[key]] if key is not None and key in holder else holder.values())
        elif isinstance(holder, list | tuple | set | frozenset):
            yield from _reduced(holder)


def _attribute(holder: Any, name: str) -> Any:
    """Reads what is stored. It runs no property, since that would be the user's code at an unexpected time."""
    if isinstance(holder, dict):
        return holder.get(name)
    found = getattr_static(holder, name, None)
    is_slot = isinstance(found, MemberDescriptorType) or name in getattr(type(holder), "_fields", ())
    return getattr(holder, name, None) if is_slot else found


class _Tracer:
    """Follows the numbers through one action. `kept` has those that any action leaves in a field or an event."""

    def __init__(self, plan: Plan, action: Action, kept: dict[str, set[_Number]]) -> None:
        self.action, self.kept, self.compiler = action, kept, Expressions(plan, action)
        self.causes: list[str] = []

    def cause(self) -> str | None:
        assert self.action.expression is not None
        self._values(self.action.expression.tree)
        return min(self.causes, default=None)

    def _numbers(self, node: ast.AST) -> set[_Number]:
        return {value for value in self._values(node) if isinstance(value, _Number)}

    def _values(self, node: ast.AST) -> list[Any]:
        """What `node` may be in a machine: NumPy's numbers, and the objects that may hold some."""
        if isinstance(node, ast.expr) and (column := self.compiler.column(node)):
            return list(self.kept[column.name])
        match node:
            case ast.Name() if names.is_bound(self.compiler.scope, node.id):
                return _reduced([self.action.part.spec.bindings[node.id]])
            case ast.Attribute() if names.is_of_me(node, "meta"):
                return [self.action.meta]
            case ast.Attribute() if names.is_name(node.value, "event"):
                return list(self.kept[f"(event).{node.attr}"])
            case ast.Attribute():
                return _reduced(_attribute(holder, node.attr) for holder in self._values(node.value))
            case ast.Subscript():
                self._values(node.slice)
                key = node.slice.value if isinstance(node.slice, ast.Constant) else None
                return list(_items(self._values(node.value), key))
            case ast.Assign():
                for target in node.targets:
                    self._assign(target, node.value)
                return []
            case ast.AugAssign():
                self._assign(node.target, ast.BinOp(node.target, node.op, node.value))
                return []
            case ast.BinOp():
                return self._calculate(node.op, node.left, node.right)
            case ast.UnaryOp() if not isinstance(node.op, ast.Not):
                return self._calculate(node.op, node.operand)
            case ast.Compare():
                return self._compare(node)
            case ast.Call():
                return self._call(node)
            case ast.IfExp():
                self._values(node.test)
                return [*self._values(node.body), *self._values(node.orelse)]
        inner = [value for child in ast.iter_child_nodes(node) for value in self._values(child)]
        return inner if isinstance(node, ast.BoolOp) else [inner] if isinstance(node, _WRITTEN_OUT) else []

    def _assign(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Tuple | ast.List) and isinstance(value, ast.Tuple | ast.List):
            for pair in zip(target.elts, value.elts, strict=False):
                self._assign(*pair)
        elif column := self.compiler.column(target):
            self.kept[column.name] |= self._numbers(value)

    def _call(self, node: ast.Call) -> list[Any]:
        word = getattr(node.func, "id", None) or getattr(node.func, "attr", "")
        given = [value for argument in node.args for value in self._values(argument)]
        for keyword in node.keywords:
            numbers = self._numbers(keyword.value)
            if word == "emit":
                self.kept[f"(event).{keyword.arg}"] |= numbers
        if word == "choices" and node.args and isinstance(node.func, ast.Attribute):
            return self._values(node.args[0])
        return list(_items(given)) if word in _PASSING and not names.is_bound(self.compiler.scope, word) else []

    def _compare(self, node: ast.Compare) -> list[Any]:
        sides = [_items(self._values(side)) for side in (node.left, *node.comparators)]
        numbers = {value for side in sides for value in side if isinstance(value, _Number)}
        self._check_width(number for number in numbers if number.dtype.kind == "f")
        return [_BOOL] if numbers and not isinstance(node.ops[-1], ast.In | ast.NotIn | ast.Is | ast.IsNot) else []

    def _calculate(self, sign: ast.AST, *operands: ast.expr) -> list[Any]:
        sides = [self._numbers(operand) for operand in operands]
        if not (numbers := set().union(*sides)):
            return []
        if isinstance(sign, ast.BitAnd | ast.BitOr | ast.BitXor):
            return list(numbers)
        self._check_width(numbers)
        if isinstance(sign, ast.Div | ast.FloorDiv | ast.Mod) and any(number.has_zero for number in sides[1]):
            self.causes.append("divides by NumPy's 0 without an error; wrap both sides in int() or float()")
        bools = [any(number.dtype.kind == "b" for number in side) for side in sides]
        only_bools = any(bools) and all(map(operator.or_, bools, map(self._is_bool, operands)))
        if only_bools and not isinstance(sign, ast.Mult):
            self.causes.append("calculates with NumPy's bools, of which True + True is True; wrap them in int()")
        return [_BOOL if only_bools else _WIDE]

    def _check_width(self, numbers: Iterable[_Number]) -> None:
        for dtype in (number.dtype for number in numbers if is_narrow(number.dtype)):
            effect, cure = ("rounds differently", "float") if dtype.kind == "f" else ("wraps around", "int")
            self.causes.append(f"calculates with NumPy's {dtype}, which {effect}; wrap the number in {cure}()")

    def _is_bool(self, node: ast.expr) -> bool:
        if column := self.compiler.column(node):
            return column.field.kind == "bool"
        return isinstance(node, ast.Compare) or isinstance(getattr(node, "op", None), ast.Not)
