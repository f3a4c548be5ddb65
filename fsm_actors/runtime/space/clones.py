"""`me.clone`, which needs no space.

A clone's `order` lies just after that of the last actor of its chart, as a new row of a swarm would. So it is a
fraction, while its `number` is the next spawn number as for any other actor.
"""

from __future__ import annotations

from collections.abc import Mapping
from fractions import Fraction
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.declarations import required_by
from fsm_actors.chart.events import Event
from fsm_actors.chart.language.sizes import SCALARS, total_weight
from fsm_actors.chart.objects import attributes, copy_of, is_model
from fsm_actors.engine.run.sub_behaviours import ordinary_root
from fsm_actors.errors import DataError, UsageError
from fsm_actors.json_checks import expect, integer
from fsm_actors.runtime.actors.lifecycle import Lifecycle
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.core.directory import Directory
from fsm_actors.runtime.core.saving import Part, Reader, Saved, Writer
from fsm_actors.runtime.core.status import Status
from fsm_actors.runtime.space.member import deep_copy
from fsm_actors.runtime.space.moves import BLOCKED
from fsm_actors.runtime.space.tracker import Tracker
from fsm_actors.runtime.time.pacing import Pacing

_STEPS: Final = 1 << 32  # between two whole orders
_EXACT: Final = 1 << 53  # below this many steps a float is exact, and it compares far faster than a fraction
_DEEPEST: Final = 24
_ITEMS_PER_CLONE: Final = 100
_set_field: Final = object.__setattr__  # which a frozen dataclass allows too


def _order_at(steps: int) -> Any:
    return steps / _STEPS if steps < _EXACT else Fraction(steps, _STEPS)


class Clones(Part):
    def __init__(
        self, status: Status, directory: Directory, life: Lifecycle, pacing: Pacing, space: Tracker | None
    ) -> None:
        self._status, self._directory, self._life, self._pacing, self._space = status, directory, life, pacing, space
        self._last: dict[str, list[int]] = {}  # by chart, the latest order in steps, and `spawned` at that time
        self._weights: dict[Actor, int] = {}  # of the clones, some of which may have ended
        self._load = self._weed_at = self._depth = 0

    def clone(self, maker: Actor, fields: Mapping[str, Any]) -> Any:
        """Returns the reference of the new actor, or None if its cell is full."""
        model, space = maker.program.model, self._space
        data, containers = _copy_of(maker.root if maker.calls is None else ordinary_root(maker), model.schema)
        if fields:
            part = maker.running_action.part
            for name, value in part.schema.checked(fields).items():
                *way, last = *part.names, *name.split(".")
                holder = data
                for step in way:
                    holder = getattr(holder, step)
                _set_field(holder, last, value)
                containers += () if type(value) in SCALARS else (value,)
        if space is not None and space.taken and (kind := space.kind_of(maker.program)).placed:
            try:
                place = space.fitted(kind.locate(data))
            except DataError as error:
                raise DataError(f"a clone of {maker.name!r} cannot be placed: {error}") from None
            except AttributeError:
                place = None
            if not space.has_room(place):
                maker.ensure_work().raised.append((BLOCKED, Event(BLOCKED, x=place[0], y=place[1]), None, None))
                return None
        weight = 1 + total_weight(containers, limits.DATA_SIZE) // _ITEMS_PER_CLONE if containers else 1
        if self._load + weight > self._weed_at or self._depth >= _DEEPEST or self._status.failure:
            self._check(maker, weight)
        actor = self._life.add_clone(maker, data)
        actor.order = self._next_order(model.name)
        self._weights[actor] = weight
        self._load += weight
        self._depth += 1
        try:
            self._life.start_clone(actor, self._pacing.strategy_of(maker))
        finally:
            self._depth -= 1
        return actor.ref

    def _check(self, maker: Actor, weight: int) -> None:
        """Past a limit the world stops, whatever any actor's `on_error` says."""
        if isinstance(failure := self._status.failure, _Runaway):
            raise failure.with_traceback(None)
        if self._depth >= _DEEPEST:
            cause = f"{_DEEPEST} clones have each made another as they started; clone in a rule or an update instead"
        elif self._load + weight > self._weed_at:
            self._weights = {actor: one for actor, one in self._weights.items() if actor.alive}
            self._load = sum(self._weights.values())
            self._weed_at = min(2 * (self._load + weight) + 1000, limits.CLONES)
            if self._load + weight <= limits.CLONES:
                return
            cause = f"a world holds at most {limits.CLONES:,} clones, or fewer with much data; let some end"
        else:
            return
        raise self._status.fail_instead(_Runaway(f"the actor {maker.name!r} cannot be cloned: {cause}"))

    def _next_order(self, chart: str) -> Any:
        """The directory lists actors by number, so those that have come since the last time are at its end."""
        last = self._last.get(chart) or self._last.setdefault(chart, [0, 0])
        if self._directory.spawned > last[1] + 1:
            newer = reversed(dict.values(self._directory))
            next(newer)  # the clone itself
            for actor in newer:
                if actor.number < last[1]:
                    break
                if actor.program.model.name == chart:
                    last[0] = max(last[0], int(actor.order * _STEPS))
                    break
        last[0] += 1
        last[1] = self._directory.spawned
        return _order_at(last[0])

    def save(self, saved: Saved) -> None:
        if self._last:
            saved["clones"] = {chart: [str(steps), spawned] for chart, (steps, spawned) in self._last.items()}

    def load(self, saved: Saved) -> None:
        entries = expect(saved.get("clones", {}), dict).items()
        self._last = {chart: [int(steps), integer(spawned, 0)] for chart, (steps, spawned) in entries}

    def save_actor(self, actor: Actor, saved: Saved, writer: Writer) -> None:
        if actor.order != actor.number and not writer.hashing:
            saved["clone"] = [str(int(actor.order * _STEPS)), self._weights.get(actor, 1) if actor.alive else 1]

    def load_actor(self, actor: Actor, saved: Saved, reader: Reader) -> None:
        steps, weight = saved.get("clone", (None, None))
        actor.order = actor.number if steps is None else _order_at(int(steps))
        if steps is not None and actor.alive:
            self._weights[actor] = integer(weight, 1)
            self._load += weight

    def clear(self) -> None:
        self._last, self._weights, self._load, self._weed_at = {}, {}, 0, 0


class _Runaway(UsageError):
    pass


def _copy_of(data: Any, schema: Any) -> tuple[Any, list[Any]]:
    """A copy of an entity's data, and those of its values that are not plain. A transient one is shared."""
    kind: Any = type(data)
    if schema.is_row:
        raise UsageError(f"cannot clone a {kind.__name__}, which is a row of a database; make a new row and spawn it")
    if not (schema.open or hasattr(kind, "__dataclass_fields__")) and (is_model(kind) or required_by(kind)):
        twin = copy_of(data)
        for name, (inner, _) in schema.parts.items():
            _set_field(twin, name, _copy_of(getattr(data, name), inner)[0])
        return twin, [value for value in attributes(twin).values() if type(value) not in SCALARS]
    twin, containers = kind.__new__(kind), []
    for name in (*schema.fields, *schema.parts, *getattr(data, "__dict__", ())):
        value = getattr(data, name)
        if type(value) not in SCALARS and not getattr(schema.fields.get(name), "transient", False):
            value, inner = (
                _copy_of(value, schema.parts[name][0]) if name in schema.parts else (deep_copy(value), [value])
            )
            containers += inner
        _set_field(twin, name, value)
    return twin, containers
