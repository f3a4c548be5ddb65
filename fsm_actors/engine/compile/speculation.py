"""Rewrites a line of an expression to run faster, on the assumption that each numeric field holds its declared type.

If a field holds something else, such as None, the line raises. It is then run again as it was written.
"""

from __future__ import annotations

import ast
import re
from typing import Final

from fsm_actors.chart.data import Schema

_WORTH_PARSING: Final = re.compile(r" is not None and |\(\d+ [-+] data\.| [-+] \d+\) [*/] ")
_EXACT: Final = 10**7  # far below where floats skip whole numbers


def rewritten(line: str, schema: Schema) -> str | None:
    """None if there is nothing to gain, or if the line is neither a whole value nor a whole assignment."""
    if line.endswith(":") or not _WORTH_PARSING.search(line):
        return None
    rewriter = _Rewriter(schema)
    tree = rewriter.visit(ast.parse(line))
    return ast.unparse(tree) if rewriter.changed else None


class _Rewriter(ast.NodeTransformer):
    def __init__(self, schema: Schema) -> None:
        self.changed = False
        self._fields = schema.fields
        self._untested: dict[str, ast.expr] = {}  # what each temporary stood for

    def visit_BoolOp(self, node: ast.BoolOp) -> ast.expr:
        """Leaves out the tests that keep None from being ordered."""
        kept = [self.visit(test) for test in node.values if not (isinstance(node.op, ast.And) and self._drops(test))]
        return ast.BoolOp(node.op, kept) if len(kept) > 1 else kept[0]

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._untested.get(node.id, node)

    def visit_BinOp(self, node: ast.BinOp) -> ast.AST:
        """In `(40 - heat) * 0.1`, writes `40.0`. Python is twice as quick if both sides are floats."""
        self.generic_visit(node)
        for one, other in ((node.left, node.right), (node.right, node.left)):
            if isinstance(node.op, ast.Mult | ast.Div) and _is_float(other) and isinstance(one, ast.BinOp):
                self._widen(one)
        return node

    def _widen(self, node: ast.BinOp) -> None:
        for one, other in ((node.left, node.right), (node.right, node.left)):
            is_whole = isinstance(one, ast.Constant) and type(one.value) is int and 0 < one.value < _EXACT
            if is_whole and isinstance(node.op, ast.Add | ast.Sub) and self._kind_of(other) == "float":
                one.value, self.changed = float(one.value), True  # type: ignore[attr-defined]

    def _drops(self, test: ast.expr) -> bool:
        match test:
            case ast.Compare(ast.NamedExpr(ast.Name(held), read), [ast.IsNot()], [ast.Constant(None)]):
                if self._kind_of(read) in ("int", "float"):
                    self._untested[held], self.changed = read, True
                    return True
        return False

    def _kind_of(self, node: ast.expr) -> str | None:
        match node:
            case ast.Attribute(ast.Name("data"), name) if name in self._fields and not self._fields[name].optional:
                return self._fields[name].kind
        return None


def _is_float(node: ast.expr) -> bool:
    return (
        node.id == "dt" if isinstance(node, ast.Name) else isinstance(node, ast.Constant) and type(node.value) is float
    )
