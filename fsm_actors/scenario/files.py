"""A scenario's files, from its folder or from memory. What is read is kept, so a recording can hold it.

A file is known by its path from the scenario's folder, with `/` between the names.
"""

from __future__ import annotations

import os
import posixpath
from collections.abc import Mapping
from typing import Any

from fsm_actors import limits
from fsm_actors.api.chart import Chart
from fsm_actors.api.loading import load, load_sources
from fsm_actors.chart.formats.documents import read_bytes
from fsm_actors.chart.handles import spec_of
from fsm_actors.errors import ChartError, Where, suggest


class Files:
    def __init__(self, folder: str, held: Mapping[str, bytes] | None = None) -> None:
        self.folder = folder
        self.held = held
        self.sources: dict[str, bytes] = {}

    def key(self, path: str) -> str:
        key = posixpath.normpath(path.replace("\\", "/"))
        if "\0" in key or key != key.encode(errors="replace").decode():
            raise ChartError(f"{path!r:.200} is no path; correct it")
        return key

    def shown(self, key: str) -> str:
        return os.path.join(self.folder, key)

    def exists(self, key: str) -> bool:
        return os.path.isfile(self.shown(key)) if self.held is None else key in self.held

    def read(self, key: str, *, table: bool = False) -> bytes:
        if key not in self.sources:
            self._check(key)
            if self.held is not None:
                self.sources[key] = self.held[key]
            else:
                self.sources[key] = self._table(key) if table and self.exists(key) else read_bytes(self.shown(key))
        return self.sources[key]

    def chart(self, key: str, bindings: Mapping[str, Any]) -> Chart[Any]:
        self._check(key)
        if self.held is None:
            chart, home = load(self.shown(key), bindings), posixpath.dirname(key)
        else:
            chart, home = load_sources({key: self.held[key], **self.held}, bindings), ""
        for name, content in spec_of(chart).sources.items():
            self.sources[posixpath.normpath(posixpath.join(home, name))] = content
        return chart

    def _check(self, key: str) -> None:
        shown = self.shown(key)
        if self.held is not None and key not in self.held:
            raise ChartError(f"it is not among the scenario's files{suggest(key, self.held)}", Where(shown))
        if self.held is None and os.path.exists(shown) and not os.path.isfile(shown):  # a pipe could wait for ever
            raise ChartError("it is not a regular file; check the path", Where(shown))

    def _table(self, key: str) -> bytes:
        where = Where(self.shown(key))
        try:
            if os.path.getsize(where.file) > limits.TABLE_BYTES:
                raise ChartError(f"the table is larger than {limits.TABLE_BYTES // 2**20} MiB; split it", where)
            with open(where.file, "rb") as file:
                return file.read(limits.TABLE_BYTES)
        except OSError as error:
            raise ChartError(f"the file cannot be read ({error.strerror}); check the path", where) from None
