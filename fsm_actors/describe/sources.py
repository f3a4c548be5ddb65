"""Finding the syntax tree of a user's function, and what the names in it stand for. Nothing is run."""

from __future__ import annotations

import ast
import inspect
import linecache
from collections import ChainMap
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from types import FunctionType, MethodType
from typing import Any, Final, NamedTuple

Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda

UNKNOWN: Final = object()  # the value of a name that cannot be told without running the code


class Source(NamedTuple):
    """A function's definition, and the values of the names around it. A binding's stub has one as `source`."""

    tree: Definition
    names: Mapping[str, Any]
    file: str
    skipped: int = 0  # parameters that are bound already


def source_of(function: Any) -> Source | None:
    if isinstance(function, MethodType) and (inner := source_of(function.__func__)):
        first = [argument.arg for argument in parameters_of(inner.tree)[:1]]
        return Source(inner.tree, overlaid(dict.fromkeys(first, function.__self__), inner.names), inner.file, 1)
    if not isinstance(function, FunctionType):
        return None
    if isinstance(written := vars(function).get("source"), Source):
        return written
    code = function.__code__
    lines = linecache.getlines(code.co_filename, function.__globals__)
    found = _definitions(_Lines(lines)).get((code.co_name, code.co_firstlineno), []) if lines else []
    if len(found) > 1:  # lambdas on one line
        spots = {(line, column) for line, _, column, end in code.co_positions() if line and column and end}
        found = [tree for tree in found if spots and all(_covers(tree, *spot) for spot in spots)][-1:]
    cells = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            cells[name] = cell.cell_contents
    return Source(found[0], overlaid(cells, function.__globals__), code.co_filename) if found else None


def overlaid(inner: dict[str, Any], outer: Any) -> Mapping[str, Any]:
    return ChainMap(inner, outer)


class _Lines:
    """A file's lines as a cache key that costs nothing to compare. `linecache` makes a new list if it changes."""

    def __init__(self, lines: list[str]) -> None:
        self.lines = lines

    def __hash__(self) -> int:
        return id(self.lines)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Lines) and other.lines is self.lines


@lru_cache(maxsize=32)
def _definitions(file: _Lines) -> dict[tuple[str, int], list[Definition]]:
    found: dict[tuple[str, int], list[Definition]] = {}
    with suppress(SyntaxError, ValueError, RecursionError):
        for tree in ast.walk(ast.parse("".join(file.lines))):
            if isinstance(tree, ast.Lambda):
                found.setdefault(("<lambda>", tree.lineno), []).append(tree)
            elif isinstance(tree, ast.FunctionDef | ast.AsyncFunctionDef):
                found.setdefault((tree.name, [*tree.decorator_list, tree][0].lineno), []).append(tree)
    return found


def _covers(tree: Definition, line: int, column: int) -> bool:
    return (tree.lineno, tree.col_offset) <= (line, column) < (tree.end_lineno or 0, tree.end_col_offset or 0)


def parameters_of(tree: Definition) -> list[ast.arg]:
    return [*tree.args.posonlyargs, *tree.args.args]


def value_of(tree: ast.expr, names: Mapping[str, Any]) -> Any:
    """What a constant or a dotted name stands for. No property is run."""
    if isinstance(tree, ast.Constant):
        return tree.value
    if isinstance(tree, ast.Name):
        return names.get(tree.id, UNKNOWN)
    if not isinstance(tree, ast.Attribute):
        return UNKNOWN
    owner = value_of(tree.value, names)
    if isinstance(owner, type) and tree.attr in getattr(owner, "__members__", ()):
        return getattr(owner, tree.attr)
    found = inspect.getattr_static(owner, tree.attr, UNKNOWN)
    is_method = isinstance(found, FunctionType) and inspect.getattr_static(type(owner), tree.attr, None) is found
    return MethodType(found, owner) if is_method else found
