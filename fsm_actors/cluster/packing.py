"""Scenarios on their way to a worker, and errors on their way back. A worker needs no file of the caller's."""

from __future__ import annotations

import io
import os
import pickle
import sys
import threading
import traceback
from types import ModuleType
from typing import Any, Final

from fsm_actors.cluster.connection import reserve_global_random
from fsm_actors.errors import FsmError, UsageError
from fsm_actors.scenario import Scenario, load_scenario
from fsm_actors.scenario.reading import load_scenario_sources

ScenarioLike = Scenario | str | os.PathLike[str]
_MODULES: Final = "_scenario_"  # how the names of a scenario's own modules begin
_LOADING: Final = threading.Lock()


def opened(scenario: ScenarioLike) -> Scenario:
    if not isinstance(scenario, Scenario | str | os.PathLike):
        raise UsageError(f"expected the path of a scenario file, not {scenario!r:.60}")
    return scenario if isinstance(scenario, Scenario) else load_scenario(scenario)


def _folder(scenario: Scenario) -> str:
    return os.path.abspath(os.path.dirname(scenario.path))


def pack(scenario: Scenario) -> bytes:
    return pickle.dumps((dict(scenario.sources), _folder(scenario), scenario.overrides))


def unpack(packed: bytes) -> tuple[Scenario, list[ModuleType]]:
    """A scenario whose Python has run afresh, and the modules that this made."""
    sources, folder, overrides = pickle.loads(packed)
    with _LOADING:
        reserve_global_random()
        before = {name: module for name, module in list(sys.modules.items()) if name.startswith(_MODULES)}
        scenario = load_scenario_sources(sources, folder)
        after = {name: module for name, module in list(sys.modules.items()) if name.startswith(_MODULES)}
    return scenario.vary(**overrides), [after[name] for name in sorted(after) if after[name] is not before.get(name)]


def users_line(error: BaseException, scenario: Scenario | None) -> str | None:
    """The last line of the scenario's files that the error came through."""
    names = {os.path.abspath(os.path.join(_folder(scenario), key)): key for key in scenario.sources} if scenario else {}
    lines = [
        f"{name}:{line}"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if (name := names.get(os.path.abspath(frame.f_code.co_filename)))
    ]
    return lines[-1] if lines else None


def as_text(error: BaseException, scenario: Scenario | None) -> str:
    """An error on one line, with its place and its notes."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    line = users_line(error, scenario)
    parts = [f"{type(error).__name__}: {error}{f' (at {line})' if line else ''}", *getattr(error, "__notes__", ())]
    return " ".join("; ".join(parts).split())


def reduce_error(error: BaseException) -> Any:
    """Pickle would call the class with `args`, which few classes that have their own `__init__` survive."""
    cls = type(error)
    if cls.__reduce__ is not BaseException.__reduce__:
        return NotImplemented
    return _rebuilt, (cls, error.args), vars(error)


def _rebuilt(cls: type[BaseException], arguments: tuple[Any, ...]) -> BaseException:
    error = cls.__new__(cls)
    error.args = arguments
    return error


class _ErrorPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return reduce_error(value) if isinstance(value, BaseException) else NotImplemented


def pack_error(error: BaseException, scenario: Scenario | None) -> tuple[bytes, str, str | None]:
    buffer = io.BytesIO()
    try:
        _ErrorPickler(buffer).dump(error)
    except Exception:
        buffer.truncate(0)
    return buffer.getvalue(), as_text(error, scenario), users_line(error, scenario)


def unpack_error(packed: tuple[bytes, str, str | None]) -> BaseException:
    """The error itself if it could travel, else its text."""
    content, text, line = packed
    try:
        error: BaseException = pickle.loads(content)
    except Exception:
        return FsmError(text)
    if line:
        error.add_note(f"raised at {line}")
    return error
