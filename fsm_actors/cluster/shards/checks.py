"""The checks that refuse what shards cannot do as one process would, above all writes to shared objects.

`world.shared`, the globals of the scenario's Python, the variables that its hooks close over, and objects that
`setup` gave to actors on several shards may be read. Each shard has its own copy of them, so a write is an error,
which a changed fingerprint reveals. Small objects are checked after each use. Large ones are checked less often, so
that this takes a bounded share of the time, and always before a checkpoint or a result.
"""

from __future__ import annotations

import gc
import io
import pickle
import random
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress
from hashlib import blake2b
from itertools import count
from types import FunctionType, GeneratorType, ModuleType
from typing import Any, Final

from fsm_actors.api.chart import Chart, chart_of
from fsm_actors.chart.handles import model_of
from fsm_actors.chart.model import Model
from fsm_actors.cluster.shards.ledger import Ledger, cannot
from fsm_actors.cluster.shards.wire import named_values
from fsm_actors.engine.compile.program import compiled
from fsm_actors.engine.randomness import Stream
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.time.hooks import TickHook
from fsm_actors.scenario import Run

_BYTES_PER_USE: Final = 512
_BYTES_PER_PHASE: Final = 1024
_ATOMS: Final = frozenset((type(None), bool, int, float, str, bytes))
_CODE: Final = (type, FunctionType, ModuleType)
_WRAPPERS: Final = (staticmethod, classmethod)
_OPAQUE: Final = ("fsm_actors.", "logging", "structlog")


def charts_of(run: Run, modules: list[ModuleType], actors: Iterable[Actor]) -> list[Chart[Any]]:
    """The charts that every shard has, in one order."""
    values = named_values(modules)
    values += [item for value in values if type(value) is dict for item in value.values()]
    values += [item for value in values if type(value) in (list, tuple) for item in value]
    models = [actor.program.model for actor in actors if actor.order >= 0]
    models += [model_of(chart) for chart in (*run.scenario.charts, *values) if isinstance(chart, Chart)]
    return [chart_of(model.spec) for model in dict.fromkeys(models)]


def refuse_unshardable(model: Model) -> None:
    for acquisition in compiled(model, False).granted:
        doing = f"`acquire` resources, and the chart {model.name!r} asks for {acquisition.label!r}"
        raise cannot(doing, "model the queue as an actor")
    if awaits := compiled(model, False).awaits:
        doing = f"run async handlers or tasks (nor ask), and the chart {model.name!r} has `{awaits[0].label}`"
        raise cannot(doing, "use timers and me.send")


def no_resource(name: str) -> Exception:
    return cannot(f"have the resource {name!r}, as its queue would span the shards", "model it as an actor")


def refuse_stage(stage: object) -> None:
    if stage:
        raise cannot(f"have stages, and an actor has the stage {stage}", "leave `stage` out")


def global_streams() -> dict[str, object]:
    """The states of the generators that a whole process shares. A library may draw from them, to no harm."""
    states: dict[str, object] = {"random": random.getstate()}
    if get_state := getattr(sys.modules.get("numpy.random"), "get_state", None):
        states["numpy.random"] = pickle.dumps(get_state(legacy=False))
    return states


def held_in_common(homes: Iterable[tuple[Actor, int]]) -> list[Any]:
    """The objects that are in the data of actors on more than one shard."""
    seen: dict[int, tuple[Any, int]] = {}
    common: dict[int, Any] = {}
    for actor, home in homes:
        pending = [actor.root, *(call.hidden for call in actor.calls or ())]
        while pending:
            value = pending.pop()
            if type(value) in _ATOMS or callable(value) or type(value).__module__.startswith(_OPAQUE):
                continue
            if id(value) not in seen:
                seen[id(value)] = value, home
                pending += gc.get_referents(value) if not isinstance(value, ModuleType) else ()
            elif seen[id(value)][1] != home:
                common[id(value)] = value
    return list(common.values())


class _Printer(pickle.Pickler):
    """Writes what cannot change, or is none of the user's data, by identity."""

    def __init__(self, file: io.BytesIO, modules: set[str]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self.modules = modules

    def reducer_override(self, value: Any) -> Any:
        if value is str or value is list:
            return NotImplemented
        if isinstance(value, FunctionType) and value.__module__ in self.modules:
            cells = []
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # it is empty
                    cells.append(cell.cell_contents)
            marks = [mark for mark in vars(value).values() if not callable(mark)]  # not a decorator's own caches
            return list, (), None, iter([*cells, value.__defaults__, value.__kwdefaults__, marks])
        if isinstance(value, type) and value.__module__ in self.modules:
            # `__x__` is Python's and `_x_` an enum's, and both hold caches.
            return list, (), None, (item for name, item in vars(value).items() if not name[0] == name[-1] == "_")
        if isinstance(value, _WRAPPERS):
            return list, (), None, iter([value.__func__])
        if isinstance(value, GeneratorType):
            return list, (), None, iter([value.gi_frame and value.gi_frame.f_lasti, *gc.get_referents(value)])
        if isinstance(value, count):  # from Python 3.14 on, pickle refuses it
            return str, (repr(value),)
        if not isinstance(value, _CODE) and not type(value).__module__.startswith(_OPAQUE):
            with suppress(Exception):
                if not isinstance(reduced := value.__reduce_ex__(4), str):
                    return list, (), None, iter([*reduced[1:3], *(list(part or ()) for part in reduced[3:5])])
        return str, (getattr(value, "__qualname__", None) or type(value).__name__,)


class Fingerprint:
    def __init__(self, read: Callable[[], Any], modules: set[str]) -> None:
        self.read, self.modules = read, modules
        self.size = self.credit = 0
        self.first = self._take()

    def _take(self) -> bytes:
        buffer = io.BytesIO()
        with suppress(RecursionError):  # what lies deeper is not seen
            _Printer(buffer, self.modules).dump(self.read())
        self.size, self.credit = buffer.tell(), 0
        return blake2b(buffer.getbuffer(), digest_size=16).digest()

    def has_changed(self, allowance: int | None = None) -> bool:
        """With an `allowance` of bytes, it looks only once those add up to its size."""
        self.credit += self.size if allowance is None else allowance
        return self.credit >= self.size and self._take() != self.first


class Checks:
    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger

    def start(
        self,
        stream: Stream,
        shared: Any,
        tick_hooks: list[TickHook],
        charts: list[Chart[Any]],
        modules: list[ModuleType],
        common: list[Any],
    ) -> None:
        """Remembers how these stand now that the world has been set up."""
        names = {module.__name__ for module in modules}
        self.models = {model_of(chart) for chart in charts}
        self.stream, self.draws = stream, stream.state
        hooks: list[Any] = [hook.function for hook in tick_hooks]
        hooks += [action.function for chart in charts for action in model_of(chart).actions()]
        self.common = Fingerprint(lambda: common, names)
        self.shared = Fingerprint(lambda: shared, names)
        self.globals = Fingerprint(lambda: (named_values(modules), hooks), names)

    def check_spawn(self, model: Model, stage: object) -> None:
        try:
            refuse_stage(stage)
            refuse_unshardable(model)
        except Exception as error:
            raise self.ledger.object_to(error) from None
        if model not in self.models:
            doing = f"spawn the chart {model.name!r}, which the other shards do not have"
            self.ledger.refuse(doing, "give it a name at the top level of the scenario's Python file")

    def check_shared(self, allowance: int | None = _BYTES_PER_USE) -> None:
        if self.shared.has_changed(allowance):
            self.ledger.object_to(cannot("write to me.shared or world.shared", "keep what changes in an actor's data"))

    def hooks_have_run(self) -> None:
        """Tick hooks run on the first shard alone, so they may draw from the world's stream."""
        self.draws = self.stream.state

    def check_phase(self, *, thorough: bool = False) -> None:
        allowance = None if thorough else _BYTES_PER_PHASE
        self.check_shared(allowance)
        if self.stream.state != self.draws:
            self.ledger.object_to(cannot("let actors draw from world.random", "use me.random"))
        if self.globals.has_changed(allowance):
            doing = "change a global of the scenario's Python, or a variable that a hook closes over"
            self.ledger.object_to(cannot(doing, "keep what changes in an actor's data"))
        if self.common.has_changed(allowance):
            doing = "change an object that is in the data of actors on several shards"
            self.ledger.object_to(cannot(doing, "give it to one actor and send that one mail"))
