"""Stubs for the names of a Python file, so that a chart can be checked and drawn without running that file.

The file is parsed. A function gets a stub with its signature and its `Source`, and a literal gets its value. Any
other name gets a stub that passes for a value or a function. No stub can be called.
"""

from __future__ import annotations

import ast
import inspect
import warnings
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from fsm_actors.chart.formats.documents import read_bytes
from fsm_actors.describe.sources import Source
from fsm_actors.errors import ChartError, UsageError, Where


def stubs_for(path: Path) -> dict[str, Any]:
    """Stubs for the public names of a Python file. Raises `ChartError` if it cannot be parsed."""
    names = _names(path, {})
    listed = names.get("__all__")
    public = listed if isinstance(listed, list | tuple) and listed else names
    return {name: names[name] for name in public if name in names and not name.startswith("_")}


def passed_to_load(path: Path) -> dict[str, Any]:
    """Stubs for the bindings that a script spells out, as in `load("door.yaml", {"delay": DELAY})`."""
    module, names = _parse(path), _names(path, {})
    nodes = list(ast.walk(module))
    defined: dict[str, ast.AST] = {node.name: node for node in nodes if isinstance(node, ast.ClassDef)}
    defined.update({ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)})
    found = {}
    for call in nodes:
        if isinstance(call, ast.Call) and getattr(call.func, "attr", getattr(call.func, "id", "")) == "load":
            for given in [*call.args[1:2], *(word.value for word in call.keywords if word.arg == "bindings")]:
                entries = _entries(defined.get(getattr(given, "id", ""), given), defined)
                found.update({name: _assigned(name, value, names, path) for name, value in entries})
    return found


def _entries(given: ast.AST, defined: dict[str, ast.AST]) -> Iterator[tuple[str, ast.expr | None]]:
    if isinstance(given, ast.Dict):
        pairs = zip(given.keys, given.values, strict=True)
        yield from ((str(key.value), value) for key, value in pairs if isinstance(key, ast.Constant))
    elif isinstance(given, ast.Call) and isinstance(kind := defined.get(getattr(given.func, "id", "")), ast.ClassDef):
        yield from ((method.name, None) for method in kind.body if isinstance(method, ast.FunctionDef))
        yield from ((method.name, None) for method in kind.body if isinstance(method, ast.AsyncFunctionDef))
    elif isinstance(given, ast.Call):
        yield from ((word.arg, word.value) for word in given.keywords if word.arg)


def _parse(path: Path) -> ast.Module:
    content = read_bytes(path)
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(content, str(path))
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        where = Where(str(path), getattr(error, "lineno", 0) or 0)
        raise ChartError(f"this is not valid Python: {getattr(error, 'msg', error)}", where) from None


def _names(path: Path, files: dict[Path, dict[str, Any]]) -> dict[str, Any]:
    if path in files:
        return files[path]
    names: dict[str, Any] = files.setdefault(path, {})
    for statement in _statements(_parse(path)):
        if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
            source = None if statement.decorator_list else Source(statement, names, str(path))
            names[statement.name] = _stub(statement.name, source)
        elif isinstance(statement, ast.ClassDef):
            names[statement.name] = _stub(statement.name)
        elif isinstance(statement, ast.Import):
            for alias in statement.names:
                names[alias.asname or alias.name.partition(".")[0]] = ModuleType(alias.name)
        elif isinstance(statement, ast.ImportFrom):
            beside = path.parent / f"{(statement.module or '').replace('.', '/')}.py"
            theirs = _names(beside, files) if beside.is_file() else {}
            for alias in statement.names:
                if alias.name == "*":
                    names.update({name: value for name, value in theirs.items() if not name.startswith("_")})
                else:
                    names[alias.asname or alias.name] = theirs.get(alias.name, _stub(alias.name))
        elif isinstance(statement, ast.Assign | ast.AnnAssign) and statement.value:
            for target in statement.targets if isinstance(statement, ast.Assign) else [statement.target]:
                for node in ast.walk(target):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        given = statement.value if node is target else None
                        names[node.id] = _assigned(node.id, given, names, path)
    return names


def _statements(block: ast.AST) -> Iterator[ast.AST]:
    """The statements that run at the top level, those under `if` and `try` included."""
    for child in ast.iter_child_nodes(block):
        yield child
        if not isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef | ast.expr):
            yield from _statements(child)


def _assigned(name: str, value: ast.expr | None, names: dict[str, Any], path: Path) -> Any:
    if isinstance(value, ast.Lambda):
        return _stub(name, Source(value, names, str(path)))
    if isinstance(value, ast.Name) and value.id in names:
        return names[value.id]
    with suppress(ValueError, TypeError, RecursionError):
        if value is not None and (literal := ast.literal_eval(value)) is not None:
            return literal
    return _stub(name)


def _stub(name: str, source: Source | None = None) -> Any:
    def plain(*args: Any, **keywords: Any) -> None:
        raise UsageError(f"{name!r} was only read, not run; give its file as the bindings")

    async def waiting(*args: Any, **keywords: Any) -> None:
        plain()

    function: Any = waiting if source and isinstance(source.tree, ast.AsyncFunctionDef) else plain
    function.__name__ = name
    if source:
        function.source = source
        with suppress(ValueError):  # a parameter that is named twice
            function.__signature__ = inspect.Signature(list(_parameters(source.tree.args)))
    return function


def _parameters(given: ast.arguments) -> Iterator[inspect.Parameter]:
    make = inspect.Parameter
    plain = [*given.posonlyargs, *given.args]
    for place, argument in enumerate(plain):
        kind = make.POSITIONAL_ONLY if place < len(given.posonlyargs) else make.POSITIONAL_OR_KEYWORD
        yield make(argument.arg, kind, default=make.empty if place < len(plain) - len(given.defaults) else None)
    if given.vararg:
        yield make(given.vararg.arg, make.VAR_POSITIONAL)
    for argument, default in zip(given.kwonlyargs, given.kw_defaults, strict=True):
        yield make(argument.arg, make.KEYWORD_ONLY, default=make.empty if default is None else None)
    if given.kwarg:
        yield make(given.kwarg.arg, make.VAR_KEYWORD)
