"""Reading the spec of a chart from a file, from files held in memory, or from Python values.

A chart's files are known by their paths from its folder, with `/` between the names. An include is resolved
in those terms before any disk is asked, so a chart loads from its `sources` just as it did from its folder.
"""

from __future__ import annotations

import os
import posixpath
import sys
import traceback
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from types import ModuleType
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.build import build
from fsm_actors.chart.formats.charts import ChartReader
from fsm_actors.chart.formats.documents import SUFFIXES, Item, Reader, read_bytes
from fsm_actors.chart.formats.items import too_much
from fsm_actors.chart.formats.unsupported import refuse_unsupported
from fsm_actors.chart.formats.xstate.keys import version_of
from fsm_actors.chart.handles import ChartHandle, spec_of
from fsm_actors.chart.spec import ChartSpec
from fsm_actors.errors import MOST_FAULTS, ChartError, Fault, UsageError, Where, in_file_order, suggest

SCXML_SUFFIXES: Final = (".scxml", ".xml")


class CannotRun(ChartError):
    """An imported chart is well formed, but uses what is not supported or not bound.

    Its `outline` has stand-ins in those places, and is only for drawing and checking.
    """

    outline: ChartSpec
    unbound: frozenset[Fault]  # those of its faults that bindings would mend


def read_file(path: str | os.PathLike[str], bindings: Any = None, *, allow_outside: bool = False) -> ChartSpec:
    """The checked spec of the chart in a file. `api.loading.load` describes the arguments."""
    if not isinstance(path, str | os.PathLike):
        raise UsageError(f"load takes the path of a file, not {path!r:.60}; for a mapping use Chart.from_dict")
    folder, name = os.path.split(os.fspath(path))
    content = read_bytes(path)

    def fetch(key: str) -> bytes:
        if key == name:
            return content
        file = os.path.join(folder, key)
        if not allow_outside and not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(folder)):
            raise ChartError("it lies outside the chart's folder; move it in, or load with allow_outside=True")
        if os.path.exists(file) and not os.path.isfile(file):  # reading a pipe could wait for ever
            raise ChartError("it is not a regular file; check the path")
        return read_bytes(file)

    loader = _Loader(bindings, fetch, folder)
    return loader.finish(loader.file(name))


def read_sources(sources: Mapping[str, bytes], bindings: Any = None) -> ChartSpec:
    """The chart that had these `ChartSpec.sources`, read from no disk."""

    def fetch(key: str) -> bytes:
        if key not in sources:
            raise ChartError(f"it is not among the chart's files{suggest(key, sources)}")
        return sources[key]

    if not sources:
        raise UsageError("this chart was not read from files; pass the chart itself")
    loader = _Loader(bindings, fetch)
    return loader.finish(loader.file(next(iter(sources))))


def read_dict(doc: Mapping[str, Any], bindings: Any = None) -> ChartSpec:
    """The chart for the parsed form of a file. It includes charts that it holds or that are bound, but no file."""

    def fetch(key: str) -> bytes:
        raise ChartError("a chart made from a mapping has no folder; bind a Chart to this name, or use load")

    loader = _Loader(bindings, fetch)
    return loader.finish(loader.document(loader.reader.adopt(doc, "<dict>"), "chart"))


def public_names(bindings: Any) -> dict[str, Any]:
    """Bindings as a dict, however they were given."""
    if bindings is None or isinstance(bindings, Mapping):
        return dict(bindings or {})
    if isinstance(bindings, str | os.PathLike | list | tuple | set):
        raise UsageError(f"bindings must be a mapping of names, a module or an object, not {bindings!r:.60}")
    names = getattr(bindings, "__all__", None) or dir(bindings)
    return {name: getattr(bindings, name) for name in names if name[0] != "_" and hasattr(bindings, name)}


def load_bindings(path: str | os.PathLike[str], source: bytes | None = None) -> dict[str, Any]:
    """Runs a Python file afresh, and gives its public names. `source` stands in for what the file holds.

    While it runs it can import the modules beside it. Raises `ChartError` with the line if it fails.
    """
    file = os.fspath(path)
    code = read_bytes(file) if source is None else source
    whole = os.path.abspath(file)
    module = ModuleType(f"_bindings_{zlib.crc32(os.fsencode(whole)):08x}")
    module.__file__ = whole
    del module.__spec__  # else `linecache` in Python 3.15 warns that its loader is missing
    sys.modules[module.__name__] = module  # dataclasses look for their module here
    sys.path.insert(0, folder := os.path.dirname(whole))
    try:
        exec(compile(code, whole, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        del sys.modules[module.__name__]
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == whole]
        where = Where(file, (lines[-1] if lines else getattr(error, "lineno", 0)) or 0)
        raise ChartError(f"running it raised {type(error).__name__}: {error}", where) from error
    finally:
        if folder in sys.path:
            sys.path.remove(folder)
    return public_names(module)


class _Loader:
    """Reads a chart and all that it includes, each file once."""

    def __init__(self, bindings: Any, fetch: Callable[[str], bytes], folder: str = "") -> None:
        self.bindings = public_names(bindings)
        self.fetch = fetch
        self.folder = folder
        self.reader = Reader()
        self.sources: dict[str, bytes] = {}
        self.charts: dict[str, tuple[ChartSpec, int]] = {}  # with the values that each stands for
        self.reading: list[str] = []
        self.size = 0

    def finish(self, spec: ChartSpec) -> ChartSpec:
        spec.sources = self.sources
        obstacles = self.reader.obstacles
        try:
            build(spec, self.reader.faults)
        except ChartError as error:
            if not obstacles:
                raise
            raise ChartError(in_file_order([*error.faults, *obstacles][:MOST_FAULTS])) from None
        if obstacles:
            refusal = CannotRun(in_file_order(obstacles))
            refusal.outline, refusal.unbound = spec, frozenset(filter(obstacles.get, obstacles))
            raise refusal
        return spec

    def file(self, key: str) -> ChartSpec:
        if key in self.charts:
            spec, size = self.charts[key]
            self.count(size, None)
            return spec
        shown, path, before = os.path.join(self.folder, key), PurePosixPath(key), self.size
        self.sources[key] = content = self.fetch(key)
        refuse_unsupported(content, shown)
        if (suffix := path.suffix.lower()) not in (*SUFFIXES, *SCXML_SUFFIXES):
            hint = suggest(suffix, (*SUFFIXES, ".scxml"))
            raise ChartError(f"the ending {suffix!r} is not that of a chart file{hint}", Where(shown))
        self.reading.append(key)
        if suffix in SCXML_SUFFIXES:
            from fsm_actors.chart.formats.scxml import read_scxml

            self.count(len(content) // 10, Where(shown))
            spec = read_scxml(content, shown, self.reader, self.bindings, self.attachment)
            spec.origin = "scxml"
        else:
            spec = self.document(self.reader.parse(content, shown), path.stem)
        self.reading.pop()
        self.charts[key] = spec, self.size - before
        return spec

    def document(self, document: Item, name: str) -> ChartSpec:
        self.count(document.size, document.where)
        if version := version_of(document):
            from fsm_actors.chart.formats.xstate.states import read_xstate

            return read_xstate(document, version, name, self.reader, self.bindings)
        return ChartReader(self).read(document, name)

    def count(self, size: int, where: Where | None) -> None:
        self.size += size
        if self.size > limits.DOCUMENT_VALUES:
            raise too_much(where)

    def key_of(self, path: str) -> str:
        """For a path that is written in the file in hand."""
        here = posixpath.dirname(self.reading[-1]) if self.reading else ""
        key = posixpath.normpath(posixpath.join(here, path.replace("\\", "/")))
        if "\0" in key or key != key.encode(errors="replace").decode():
            raise ChartError("it is no path; correct it")
        return key

    def attachment(self, path: str) -> bytes:
        """A file that is no chart, but a part of the one in hand."""
        content = self.fetch(key := self.key_of(path))
        self.count(len(content) // 10, None)
        self.sources[key] = content
        return content

    def include(self, item: Item) -> ChartSpec | None:
        given = self.bindings.get(item.value, item.value) if isinstance(item.value, str) else item.value
        if isinstance(given, ChartHandle):
            return spec_of(given)
        path = self.reader.name(item)
        if path is None:
            return None
        try:
            key = self.key_of(path)
            if key in self.reading:
                raise ChartError(f"{' -> '.join([*self.reading, key])} goes round in a circle; break it")
            if len(self.reading) > limits.NESTING:
                raise ChartError(f"includes are nested more than {limits.NESTING} deep; flatten them")
            return self.file(key)
        except ChartError as error:
            # Without the included states and fields, every use of them would be reported too.
            for fault in error.faults:
                if fault.where and fault.where.line:
                    self.reader.faults.append(fault)
                else:
                    self.reader.fault(item, f"cannot include {path!r:.200}: {fault.cause}")
            self.reader.faults[:] = dict.fromkeys(self.reader.faults)
            self.reader.finish()
            return None
