"""Ledger entries as bytes: one parcel for each pair of shards and phase.

A parcel is a pickle, as all that Dask carries is, and is never stored. Payloads arrive as copies. What both sides
have already goes by number: an actor by its order, and a *landmark* (a chart, or a class, function or object that
the scenario's Python names) by its place in a list that every shard makes alike.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Iterable, Iterator
from types import ModuleType
from typing import Any, Final

from fsm_actors.api.chart import Chart
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World
from fsm_actors.chart.data import Schema
from fsm_actors.chart.handles import model_of
from fsm_actors.cluster.packing import reduce_error
from fsm_actors.cluster.shards.ledger import Entry, Ledger, cannot
from fsm_actors.cluster.shards.remote import UNNUMBERED, Remote
from fsm_actors.engine.compile.program import program_of
from fsm_actors.runtime.core.actor import Actor, Address, Ending, actor_of
from fsm_actors.runtime.core.directory import Directory
from fsm_actors.runtime.core.options import DEFAULTS
from fsm_actors.runtime.time.agenda import Scheduled

_PLAIN: Final = (type(None), bool, int, float, str, bytes, tuple, list, dict, set, frozenset)


def named_values(modules: Iterable[ModuleType]) -> list[Any]:
    return [value for module in modules for name, value in vars(module).items() if not name.startswith("__")]


def _classes(schema: Schema) -> Iterator[type]:
    yield schema.cls
    for inner, _ in schema.parts.values():
        yield from _classes(inner)


def _far(method: str, *arguments: Any) -> Any:
    """Stands in the pickle for the receiving wire's `receive`."""
    raise NotImplementedError


def _ref(actor: Actor) -> Address[Any]:
    return actor.ref


def _add_error(actor: Actor, error: BaseException) -> None:
    if isinstance(actor, Remote) and actor.end and actor.end.error is None:
        actor.end = Ending(actor.end.reason, error)


class Wire:
    def __init__(
        self, ledger: Ledger, directory: Directory, charts: list[Chart[Any]], modules: list[ModuleType]
    ) -> None:
        self.ledger, self.directory, self.charts = ledger, directory, charts
        self.chart_numbers = {model_of(chart): number for number, chart in enumerate(charts)}
        values = [value for value in named_values(modules) if type(value) not in _PLAIN]
        nested = [item for cls in values if isinstance(cls, type) for item in vars(cls).values() if type(item) is type]
        classes = [cls for chart in charts for cls in _classes(model_of(chart).schema)]
        self.landmarks = [*values, *nested, *classes]
        self.numbers = {id(value): number for number, value in enumerate(self.landmarks)}

    def write(self, value: Any) -> bytes:
        buffer = io.BytesIO()
        pickler = _Pickler(buffer, pickle.HIGHEST_PROTOCOL)
        pickler.wire = self
        pickler.dump(value)
        return buffer.getvalue()

    def read(self, parcel: bytes) -> Any:
        unpickler = _Unpickler(io.BytesIO(parcel))
        unpickler.wire = self
        return unpickler.load()

    def parcel(self, entries: list[Entry]) -> bytes | None:
        """None if there is nothing to send, or if an entry cannot travel, which the ledger then holds against it."""
        try:
            return self.write(entries) if entries else None
        except Exception as error:
            (stamp, *_), cause = entries[0], error
        for entry in entries:
            try:
                self.write(entry)
            except Exception as error:
                (stamp, *_), cause = entry, error
                break
        *_, order = stamp
        sender = self.ledger.by_order.get(order)
        doing = f"carry to another shard what {repr(sender.name) if sender else 'a hook'} sent ({cause})"
        self.ledger.object_to(cannot(doing, "send plain values, references and top-level classes"), stamp)
        return None

    def remains_of(self, actor: Actor) -> bytes | None:
        """The data of an actor that has ended stays readable, so it goes to all shards if it can."""
        try:
            return self.write(actor.root)
        except Exception:
            return None

    def reduce(self, value: Any) -> Any:
        if type(value) is ActorRef:
            return _ref, (actor_of(value),)
        if isinstance(value, Actor):
            return self._reduce_actor(value)
        if (number := self.numbers.get(id(value))) is not None:
            return _far, ("landmark", number)
        if isinstance(value, BaseException):
            return reduce_error(value)
        if isinstance(value, Chart) and model_of(value) in self.chart_numbers:
            return _far, ("chart", self.chart_numbers[model_of(value)])
        if isinstance(value, World | Scheduled | Chart):
            raise TypeError(f"a {type(value).__name__} belongs to its shard")
        return NotImplemented

    def _reduce_actor(self, actor: Actor) -> Any:
        if isinstance(actor, Remote):
            home, ending, outcome = actor.home, actor.end, actor.final_state
        else:
            home, ending, outcome = self.ledger.index, None if actor.alive else actor.ending, actor.outcome
        if ending is None and actor.order < UNNUMBERED:
            return _far, ("known", actor.order)
        chart, reason = self.chart_numbers.get(actor.program.model), ending and ending.reason
        if actor.order < 0 or chart is None:
            return _far, ("absent", actor.name, reason)
        arguments = "stranger", actor.order, actor.name, home, chart, reason, outcome
        return _far, arguments, ending and ending.error, None, None, _add_error  # the error may refer to the actor

    def receive(self, kind: str, key: Any, *details: Any) -> Any:
        if kind == "landmark":
            return self.landmarks[key]
        if kind == "chart":
            return self.charts[key]
        ledger = self.ledger
        if kind == "absent":
            return self.directory.absent(key, *details)
        if (ref := ledger.by_order.get(key)) is not None:
            return actor_of(ref)
        name, home, chart, reason, outcome = details
        actor = Remote(self.directory.make(name, key, DEFAULTS), program_of(self.charts[chart]), ledger, home)
        if reason and key < UNNUMBERED:  # the end of an actor that was born in this phase is among the entries
            actor.end, actor.final_state = Ending(reason), outcome
        ledger.by_order[key] = actor.ref
        return actor


class _Pickler(pickle.Pickler):
    wire: Wire

    def reducer_override(self, value: Any) -> Any:
        return self.wire.reduce(value)


class _Unpickler(pickle.Unpickler):
    wire: Wire

    def find_class(self, module: str, name: str) -> Any:
        return self.wire.receive if (module, name) == (__name__, "_far") else super().find_class(module, name)
