"""A scenario's Python file, and the modules beside it that it imports.

They are found by reading the import statements, and run from the bytes that were read, so they work where
there is no disk. Each load has its own copies: two scenarios may both have a `helpers.py`, and no run sees
what another left in a global.
"""

from __future__ import annotations

import ast
import builtins
import os
import posixpath
import sys
import traceback
import warnings
import zlib
from collections.abc import Iterator, Sequence
from types import ModuleType
from typing import Any, Final

from fsm_actors.chart.loading import public_names
from fsm_actors.errors import ChartError, Where
from fsm_actors.scenario.files import Files

_ENTRY_POINTS: Final = ("setup", "measure", "shard_of")  # they count even if `__all__` leaves them out


def read_with_imports(files: Files, key: str) -> dict[str, str]:
    """Reads a Python file and all that it imports from its folder. Gives those files by the names of their modules."""
    home, modules, pending = posixpath.dirname(key), {}, [(key, "")]
    while pending:
        file, package = pending.pop()
        for name in _imports(files.read(file), package):
            stem = posixpath.join(home, *name.split("."))
            found = next(filter(files.exists, (f"{stem}/__init__.py", f"{stem}.py")), None)
            if found and name not in modules and name.split(".")[0] not in (*sys.stdlib_module_names, "fsm_actors"):
                modules[name] = found
                pending.append((found, name if found.endswith("/__init__.py") else name.rpartition(".")[0]))
    return modules


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Every name that may be a module which `source` imports."""
    try:
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # running it tells why
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = _absolute(node.module or "", package, node.level) if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                yield from _lineage(f"{base}.{alias.name}".strip("."))


def _absolute(name: str, package: str, level: int) -> str:
    return ".".join(filter(None, [package.rsplit(".", level - 1)[0], name])) if level else name


def _lineage(name: str) -> list[str]:
    parts = name.split(".")
    return [".".join(parts[: length + 1]) for length in range(len(parts))]


def run_python_file(files: Files, key: str) -> dict[str, Any]:
    """The public names of a Python file, and its entry points. Raises `ChartError` with the line if it fails."""
    importer = _Importer(files, key)
    try:
        module = importer.module(importer.main)
        return public_names(module) | {name: value for name, value in vars(module).items() if name in _ENTRY_POINTS}
    except (Exception, SystemExit) as error:
        shown = {os.path.abspath(files.shown(file)): files.shown(file) for file in importer.keys.values()}
        places = [(frame.filename, frame.lineno) for frame in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            places.append((error.filename or "", error.lineno))
        ours = [Where(shown[file], line or 0) for file, line in places if file in shown] or [Where(files.shown(key))]
        raise ChartError(f"running it raised {type(error).__name__}: {error}", ours[-1]) from error


class _Importer:
    def __init__(self, files: Files, key: str) -> None:
        self.files = files
        self.keys = read_with_imports(files, key)
        self.main = next((name for name, file in self.keys.items() if file == key), "(main)")
        self.keys[self.main] = key
        self.known = {name for module in self.keys for name in _lineage(module)}  # with folders that are packages
        self.modules: dict[str, ModuleType] = {}
        self.prefix = f"_scenario_{zlib.crc32(files.read(key)):08x}_"
        self.builtins = {**vars(builtins), "__import__": self.import_}

    def module(self, name: str) -> ModuleType:
        package, _, last = name.rpartition(".")
        parent = self.module(package) if package and name not in self.modules else None
        if name in self.modules:
            return self.modules[name]
        module = self.modules[name] = ModuleType(self.prefix + name)
        del module.__spec__  # as in `load_bindings`
        sys.modules[module.__name__] = module  # dataclasses look for their module here
        if key := self.keys.get(name):
            module.__file__ = os.path.abspath(self.files.shown(key))
            module.__package__ = name if key.endswith("/__init__.py") else package
            vars(module)["__builtins__"] = self.builtins
            try:
                exec(compile(self.files.read(key), module.__file__, "exec", dont_inherit=True), vars(module))
            except BaseException:
                del self.modules[name]
                raise
        if parent is not None:
            setattr(parent, last, module)
        return module

    def import_(
        self, name: str, globals: Any = None, locals: Any = None, fromlist: Sequence[str] | None = (), level: int = 0
    ) -> ModuleType:
        whole = _absolute(name, (globals or {}).get("__package__") or "", level)
        if whole and whole.partition(".")[0] not in self.known:
            return builtins.__import__(name, globals, locals, fromlist, level)
        if whole and whole not in self.known:
            raise ModuleNotFoundError(f"No module named {whole!r}", name=whole)
        module = self.module(whole) if whole else ModuleType(".")
        for item in fromlist or ():
            if (inner := f"{whole}.{item}".strip(".")) in self.known and not hasattr(module, item):
                setattr(module, item, self.module(inner))
        return module if fromlist else self.module(whole.partition(".")[0])
