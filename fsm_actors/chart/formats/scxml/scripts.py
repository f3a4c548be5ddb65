"""A `<script>` as statements of the `dialect`: declarations, assignments, calls and `if`.

It is read like any other part of the chart, and never given to an interpreter. So it has no functions and no loops,
and each variable that it declares or assigns is a field of the chart's data.
"""

from __future__ import annotations

import ast
from collections.abc import Container, Iterator
from typing import Final

from fsm_actors import limits
from fsm_actors.chart.formats.scxml.ecmascript import BINARY, Parser, Scope, is_word, parsing, tokens_of
from fsm_actors.errors import DataError

_DECLARING: Final = ("var", "let", "const")
_UPDATES: Final = {f"{sign}=": sign for sign in ("+", "-", "*", "/", "%", "**", "&", "|", "^", "<<", ">>")}
_FIXED: Final = ("_event", "_name", "_sessionid", "In", "true", "false", "null", "undefined", "NaN", "Infinity")
_STEPS: Final = {"++": ast.Add, "--": ast.Sub}


def variables(text: str, bound: Container[str]) -> Iterator[str]:
    """The names that a script declares, or makes by assigning one that is not `bound`."""
    tokens = ["", *tokens_of(text[: limits.EXPRESSION_LENGTH]), ""]
    depth, declaring = 0, None  # the depth of brackets, and that of the declaration in hand
    for before, token, after in zip(tokens, tokens[1:], tokens[2:], strict=False):
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
        declaring = depth if token in _DECLARING else None if token == ";" else declaring
        listed = before in _DECLARING or (before == "," and declaring == depth)
        made = after == "=" and before != "." and token not in bound
        if is_word(token) and (listed or made) and token not in _FIXED:
            yield token


def translate_script(text: str, scope: Scope) -> list[str]:
    with parsing(text):
        parser = _Statements(text, scope)
        body = parser.until("")
        parser.finish()
        return ast.unparse(ast.fix_missing_locations(ast.Module(body, []))).split("\n")


class _Statements(Parser):
    def until(self, closing: str) -> list[ast.stmt]:
        body: list[ast.stmt] = []
        while not self.take(closing):
            body += self.statement()
        return body or [ast.Pass()]

    def statement(self) -> list[ast.stmt]:
        if self.take(";"):
            return []
        if self.take("{"):
            return self.until("}")
        if self.take("if"):
            self.expect("(")
            test = self.expression()
            self.expect(")")
            body = self.statement() or [ast.Pass()]
            return [ast.If(test, body, self.statement() if self.take("else") else [])]
        found = self.declarations() if self.tokens[-1] in _DECLARING else self.simple()
        self.take(";")
        return found

    def declarations(self) -> list[ast.stmt]:
        word = self.next()
        found: list[ast.stmt] = []
        while True:
            if not is_word(self.tokens[-1]):
                raise self.surprise(self.tokens[-1])
            target = self.location(self.atom())
            if self.take("="):
                found.append(ast.Assign([target], self.expression()))
            elif word != "var":
                found.append(ast.Assign([target], ast.Constant(None)))
            if not self.take(","):
                return found

    def simple(self) -> list[ast.stmt]:
        if self.tokens[-1] in _STEPS:
            if not is_word(self.tokens[-2]):  # it belongs to the expression before it
                raise self.surprise(self.tokens[-1])
            return self.step(self.next(), self.unary())
        left = self.expression()
        targets = []
        while self.take("="):
            targets.append(self.location(left))
            left = self.expression()
        if targets:
            return [ast.Assign(targets[::-1], left)]
        if isinstance(left, ast.Call):
            return [ast.Expr(left)]
        if self.tokens[-1] in _STEPS:
            return self.step(self.next(), left)
        if self.tokens[-1] in _UPDATES:
            kind = BINARY[_UPDATES[self.next()]][1]
            return self.update(left, ast.BinOp(left, kind(), self.expression()))
        if isinstance(left, ast.Constant) and left.value == "use strict":
            return []
        if self.tokens[-1] not in ("", ";", "}"):
            raise self.surprise(self.tokens[-1])
        raise DataError("a statement must assign or call; write a condition with `if`")

    def step(self, sign: str, target: ast.expr) -> list[ast.stmt]:
        return self.update(target, ast.BinOp(ast.UnaryOp(ast.UAdd(), target), _STEPS[sign](), ast.Constant(1)))

    def update(self, target: ast.expr, value: ast.expr) -> list[ast.stmt]:
        if any(isinstance(node, ast.Call) for node in ast.walk(target)):  # it would be made twice
            raise DataError("a call inside the place that is updated is not supported; assign its result first")
        return [ast.Assign([self.location(target)], value)]
