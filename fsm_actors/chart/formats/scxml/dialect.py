"""The dialect that SCXML is translated into: our syntax, with ECMAScript's meaning and one loop.

Only a `Script` is read this way, and no chart file can spell one. `is` stands for `===`, `js.name(...)` calls
one of `library` or `running`, and `for index, item in array:` takes a bounded number of turns.
"""

from __future__ import annotations

import ast
from collections.abc import Iterable
from typing import Any, Final

from fsm_actors.chart.formats.imported import Text
from fsm_actors.chart.formats.scxml import library, running, values
from fsm_actors.chart.language import access, calls, names, owners, sizes
from fsm_actors.chart.language.source import Source, literal
from fsm_actors.chart.language.syntax import Refused
from fsm_actors.chart.language.translator import Translator

_CARRYING: Final = ("send", "signal", "answer", "spawn")  # their second argument is data that leaves the machine
_FUNCTIONS: Final[dict[str, Any]] = {**library.FUNCTIONS, "processor": running.processor}
_MOST_LOOPS: Final = 8  # Python nests 20 blocks at most, and the engine needs some


class _Dialect(Translator):
    loops: tuple[str, ...] = ()

    def texts(self, nodes: Iterable[ast.expr]) -> list[str]:
        return [self.value(node).text for node in nodes]

    def condition(self, node: ast.expr) -> str:
        source = self.value(node)
        return source.text if source.kind == "small" else self.apply(values.truth, source.text)

    def value(self, node: ast.expr) -> Source:
        match node:
            case ast.BinOp():
                operands = self.texts([node.left, node.right])
                return Source(self.apply(values.arithmetic, repr(type(node.op).__name__), *operands))
            case ast.Compare():
                operands = self.texts([node.left, *node.comparators])
                return Source(self.apply(values.compare, repr(type(node.ops[0]).__name__), *operands), "small")
            case ast.UnaryOp(op=ast.Not()):
                return Source(f"(not {self.condition(node.operand)})", "small")
            case ast.UnaryOp():
                sign = "-1" if isinstance(node.op, ast.USub) else "1"
                return Source(self.apply(values.arithmetic, "'Mult'", sign, self.value(node.operand).text))
            case ast.BoolOp():
                return self._either(node)
            case ast.Attribute(value=ast.Name(id="event"), attr="data"):
                return Source(self.apply(running.data_of, self.local("event")))
            case ast.Attribute() if not names.is_name(node.value, "event"):
                return Source(self.apply(values.member, self.source(self.value(node.value).text), repr(node.attr)))
            case ast.Subscript():
                holder, index = self.texts([node.value, node.slice])
                return Source(self.apply(values.member, self.source(holder), index))
            case ast.Call(func=ast.Attribute() as callee) if not ast.unparse(callee).startswith("me."):
                return self._call(callee, node.args)
        return super().value(node)

    def whole(self, node: ast.expr) -> str:
        return self.condition(node)

    def _either(self, node: ast.BoolOp) -> Source:
        """`and` and `or` give one of their operands; to ECMAScript an empty list is true and NaN is false."""
        parts = [self.value(part) for part in node.values]
        conjunction = isinstance(node.op, ast.And)
        if all(part.kind == "small" for part in parts):
            return Source(f"({(' and ' if conjunction else ' or ').join(part.text for part in parts)})", "small")
        held, sense = self.temporary(), "not " if conjunction else ""
        early = [f"{held} if {sense}{self.apply(values.truth, f'{held} := {part.text}')} else " for part in parts[:-1]]
        return Source(f"({''.join(early)}{parts[-1].text})")

    def _call(self, callee: ast.Attribute, given: list[ast.expr]) -> Source:
        path, arguments = ast.unparse(callee), self.texts(given)
        if (name := path.removeprefix("js.")) != path and name in (*running.WITH_ME, *_FUNCTIONS):
            if name in _CARRYING and len(arguments) > 1:
                arguments[1] = self.with_sources(owners.sent, arguments[1])
            if name in running.WITH_ME:
                return Source(self.apply(running.WITH_ME[name], self.local("me"), *arguments))
            function = self.helper(_FUNCTIONS[name], f"js_{name.replace('.', '_')}")
            return Source(f"{function}({', '.join(arguments)})")
        if callee.attr in (*library.CHANGING, "update"):
            arguments = [self.inserted(Source(argument), callee.value) for argument in arguments]
        if callee.attr in library.CHANGING:
            return Source(self.apply(library.change, repr(callee.attr), self._place(callee.value), *arguments))
        if callee.attr == "update":
            return Source(f"{calls.place(self, callee.value)}.call('update', {arguments[0]})")
        return Source(self.apply(library.method, repr(callee.attr), self.value(callee.value).text, *arguments))

    def _place(self, node: ast.expr) -> str:
        """An array that has just been worked out, as in `text.split('').reverse()`, is changed in a copy."""
        if isinstance(node, ast.Call | ast.List):
            return self.apply(access.Place, self.apply(sizes.kept, self.value(node).text), "me")
        return calls.place(self, node)

    def _acts(self, node: ast.AST) -> bool:
        """ECMAScript lets any call stand as a statement."""
        return isinstance(node, ast.Call)

    def assign(self, target: ast.expr, source: Source) -> list[str]:
        if isinstance(target, ast.Attribute | ast.Subscript):
            key = literal(target.attr) if isinstance(target, ast.Attribute) else self.value(target.slice)
            return [self.apply(values.put, calls.place(self, target.value), key.text, self.inserted(source, target))]
        return super().assign(target, source)

    def statement(self, node: ast.stmt) -> list[str]:
        if not isinstance(node, ast.For) or not isinstance(node.target, ast.Tuple):
            return super().statement(node)
        if len(self.loops) >= _MOST_LOOPS:
            raise Refused(f"<foreach> is nested more than {_MOST_LOOPS} deep; flatten it")
        around = self.loops
        taken = around[0] if around else self.temporary()
        self.loops = (*around, taken)
        held = self.temporary(), self.temporary()
        lines = [] if around else [f"{taken} = [0]"]
        lines.append(f"for {', '.join(held)} in {self.apply(values.turns, self.value(node.iter).text, taken)}:")
        for target, name in zip(node.target.elts, held, strict=True):
            if not names.is_name(target, "_"):
                lines += [f"    {line}" for line in self.assign(target, Source(name))]
        lines += self.indented(node.body)
        self.loops = around
        return lines


class Script(Text):
    """Text in this dialect."""

    translator = _Dialect
