"""`@vectorized`: the user's Python, written for arrays.

Its `me` stands for some entities, and whatever differs between them is an array with one item for each. The arrays
of `me.data` are copies, which are stored when the function returns, so changing one in place works. In a `Machine`
or an actor the same function gets arrays of one item.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from enum import Enum
from typing import Any, Final, TypeVar, cast

import numpy as np

from fsm_actors.api.context import Context
from fsm_actors.chart.data import Schema
from fsm_actors.chart.events import Event, event_of, name_of
from fsm_actors.chart.returns import checked_result
from fsm_actors.engine.run.entity import Entity
from fsm_actors.errors import DataError, UsageError, suggest
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.language.distributions import DRAWS
from fsm_actors.swarm.refs import Book, Refs
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.values import (
    HIGHEST,
    LOWEST,
    Choice,
    Column,
    Lookup,
    Spread,
    Unfit,
    as_choice,
    is_array,
    part_of,
    value_of,
    varies,
)

F = TypeVar("F", bound=Callable[..., Any])
_MARK: Final = "__fsm_actors_vectorized__"
_WIDENED: Final = ContextVar("widened", default=False)  # whether the running code has been given arrays already
_OFFERED: Final = ("data", "random", "is_in", "emit", "stop", "now", "time_in_state", "meta")


class Fields:
    """Columns by attribute, those of an included chart as `left.ammo`."""

    __slots__ = ("_schema", "_prefix", "_read", "_write")

    def __init__(self, schema: Schema, prefix: str, read: Callable[[str], Any], write: Callable[[str, Any], None]):
        for name, value in zip(self.__slots__, (schema, prefix, read, write), strict=True):
            object.__setattr__(self, name, value)

    def __getattr__(self, name: str) -> Any:
        if name in self.__slots__:
            raise AttributeError(name)
        if name in self._schema.parts:
            return Fields(self._schema.parts[name][0], f"{self._prefix}{name}.", self._read, self._write)
        return self._read(self._known(name))

    def __setattr__(self, name: str, value: Any) -> None:
        self._write(self._known(name), value)

    def __dir__(self) -> list[str]:
        return [*self._schema.fields, *self._schema.parts]

    def __repr__(self) -> str:
        return f"Data({', '.join(f'{name}={getattr(self, name)!r}' for name in dir(self))})"

    def _known(self, name: str) -> str:
        if name not in self._schema.fields:
            raise AttributeError(
                f"there is no data field {name!r}{suggest(name, dir(self)) or '; declare it in `data`'}"
            )
        return str(self._prefix + name)


class _Draws:
    def __init__(self, draw: Callable[..., Any]) -> None:
        self._draw = draw

    def __getattr__(self, word: str) -> Any:
        if word not in DRAWS:
            raise UsageError(f"a @vectorized function cannot call `me.random.{word}`{suggest(word, DRAWS)}")
        return functools.partial(self._draw, word)


class _Me:
    """What the two kinds of `me` share."""

    __slots__ = ("data", "random", "_size", "_arrays", "_book")

    def __init__(self, schema: Schema, prefix: str, size: int, book: Book) -> None:
        self.data = Fields(schema, prefix, self._read, self._write)
        self.random = _Draws(self._draw)
        self._size, self._book = size, book
        self._arrays: dict[str, Array] = {}

    def __len__(self) -> int:
        return self._size

    def __getattr__(self, word: str) -> Any:
        raise UsageError(f"a @vectorized function has no `me.{word}`{suggest(word, _OFFERED)}")

    def _read(self, name: str) -> Array:
        if name not in self._arrays:
            self._arrays[name] = self._column(name).shown(self._load(name), self._book)
        return self._arrays[name]

    def _write(self, name: str, value: Any) -> None:
        column = self._column(name)
        stored = np.empty(self._size, column.dtype)
        stored[:] = _to_store(column, value, self._size, self._book)
        self._arrays[name] = column.shown(stored, self._book)

    def _draw(self, word: str, *arguments: Any, **keywords: Any) -> Any:
        def given(value: Any) -> Any:
            is_list = word in ("choice", "choices") and isinstance(value, Iterable)
            return list(map(self._argument, value)) if is_list else self._argument(value)

        drawn = self._drawn(word, *map(given, arguments), **{key: given(one) for key, one in keywords.items()})
        return [_shown(one, self._size) for one in drawn] if word == "choices" else _shown(drawn, self._size)

    def finish(self) -> None:
        for name, array in self._arrays.items():
            self._save(name, _to_store(self._column(name), array, self._size, self._book))


def _to_store(column: Column, value: Any, size: int, book: Book) -> Any:
    if column.choices or column.refers:
        return column.checked(value, size, book)
    return column.stored(value_of(value, size, f"the value of {column.name!r}"))


class Many(_Me):
    """The `me` of a batch of a swarm."""

    __slots__ = ("_batch", "now", "meta")

    def __init__(self, batch: Batch) -> None:
        part = batch.action.part
        super().__init__(part.schema, "".join(f"{name}." for name in part.names), batch.size, batch.crowd.book)
        self._batch, self.now, self.meta = batch, batch.now(), batch.action.meta

    @property
    def time_in_state(self) -> Array:
        return self._batch.time_in_state()

    def is_in(self, state: Any, /) -> Array:
        crowd = self._batch.crowd
        return crowd.table.has(crowd.plan.program.references[self._batch.action, state], self._batch.rows)

    def emit(self, event: object, /, **fields: Any) -> None:
        emit(self._batch, event, {key: _copied(value_of(one, self._size, repr(key))) for key, one in fields.items()})

    def stop(self) -> None:
        self._batch.stop()

    def _column(self, name: str) -> Column:
        return self._batch.crowd.plan.columns[name]

    def _load(self, name: str) -> Array:
        stored: Array = self._batch.crowd.data[name][self._batch.rows]
        return stored

    def _save(self, name: str, stored: Any) -> None:
        rows, stored = self._batch.alive(stored)
        self._batch.crowd.data[name][rows] = stored

    def _argument(self, value: Any) -> Any:
        return value_of(value, self._size, "an argument")

    def _drawn(self, word: str, *arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return DRAWS[word](self._batch, *arguments, **keywords)


class One(_Me):
    """The `me` of a single machine, seen as a batch of one."""

    __slots__ = ("_me", "_root", "_schema", "now", "meta")

    def __init__(self, me: Entity) -> None:
        self._me, self._root, self._schema = me, me.data, me.running_action.part.schema
        self.now, self.meta = me.now, me.meta
        super().__init__(self._schema, "", 1, Book())

    @property
    def time_in_state(self) -> Array:
        return np.array([self._me.time_in_state])

    def is_in(self, state: Any, /) -> Array:
        return np.array([self._me.is_in(state)])

    def emit(self, event: object, /, **fields: Any) -> None:
        self._me.emit(_single(event), **{key: _single(one) for key, one in fields.items()})

    def stop(self) -> None:
        self._me.stop()

    def _column(self, name: str) -> Column:
        return Column(name, self._schema.field(name))

    def _load(self, name: str) -> Array:
        column = self._column(name)
        value = functools.reduce(getattr, name.split("."), self._root)
        return np.array([column.stored(value, self._book)], column.dtype)

    def _save(self, name: str, stored: Any) -> None:
        column, (*way, last) = self._column(name), name.split(".")
        value = column.shown(np.asarray(stored, column.dtype).reshape(1), self._book).item()
        setattr(functools.reduce(getattr, way, self._root), last, value)

    def _argument(self, value: Any) -> Any:
        return _single(value)

    def _drawn(self, word: str, *arguments: Any, **keywords: Any) -> Any:
        return getattr(self._me.random, word)(*arguments, **keywords)


def _single(value: Any) -> Any:
    if not is_array(value):
        return value_of(value, 1, "")
    if np.shape(value) != (1,):
        raise DataError(f"a @vectorized function gave the shape {np.shape(value)} for one entity")
    return np.asarray(value).item()


def _copied(value: Any) -> Any:
    return value.copy() if isinstance(value, np.ndarray) else value


def _shown(value: Any, size: int) -> Any:
    """A value of an expression as an array, if it is of a kind that can differ between entities."""
    if isinstance(value, np.ndarray):
        return value
    if isinstance(value, Lookup):
        return value.array
    if isinstance(value, Refs):
        return value.decoded()
    if isinstance(value, Choice | str | Enum):
        return as_choice(value, size).decoded()
    return np.full(size, value) if isinstance(value, int | float) else value


def _as_numpy(value: Any) -> Any:
    """Makes NumPy's of Python's numbers, an event's too, so that `~(level > 0)` means what it does for an array."""
    if isinstance(value, Event):
        return event_of(value.type, {key: _as_numpy(one) for key, one in vars(value).items()})
    if type(value) in (bool, float) or (type(value) is int and LOWEST <= value <= HIGHEST):
        return np.array(value)[()]
    return value


@contextmanager
def _calling() -> Iterator[None]:
    token = _WIDENED.set(True)
    try:
        with np.errstate(all="ignore", divide="raise"):
            yield
    finally:
        _WIDENED.reset(token)


def vectorized(function: F) -> F:
    """Marks a callback or a binding as written for NumPy arrays, so that a swarm can run it.

    The function is called for batches of any size, so its result for one entity must not depend on the others. It also
    works in a `Machine` or an actor, where its arrays have one item.
    """

    @functools.wraps(function)
    def for_one(*arguments: Any, **keywords: Any) -> Any:
        given = (*arguments, *keywords.values())
        entity = next((one for one in given if isinstance(one, Context)), None)
        if entity is None and _WIDENED.get():
            return function(*arguments, **keywords)
        me = None if entity is None else One(cast("Entity", entity))

        def widened(one: Any) -> Any:
            return _as_numpy(_shown(one, 1) if me is None else me if one is entity else one)

        with _calling():
            result = function(*map(widened, arguments), **{key: widened(one) for key, one in keywords.items()})
        if me is not None:
            me.finish()
        # Called by hand with arrays, it gives arrays.
        return result if is_array(result) and np.shape(result) != (1,) and me is None else _single(result)

    setattr(for_one, _MARK, True)
    return cast("F", for_one)


def is_vectorized(function: Any) -> bool:
    return getattr(function, _MARK, False) is True


def _event_of(batch: Batch) -> Any:
    event = batch.action.part.incoming(batch.event)
    if not isinstance(event, Event):
        return event
    own = {key: _shown(one.value[batch.rows], 0) for key, one in vars(event).items() if isinstance(one, Spread)}
    return event_of(event.type, {**vars(event), **own}) if own else event


PARAMETERS: Final[dict[str, Callable[[Batch], Any]]] = {
    "me": Many,
    "event": _event_of,
    "dt": lambda batch: batch.crowd.clock.dt,
}


def call(batch: Batch, function: Any, label: str, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    """Calls a marked function. No one can tell which entity made it raise, so its error always leaves the call."""
    contexts = [one for one in (*arguments, *keywords.values()) if isinstance(one, Many)]

    def widened(one: Any) -> Any:
        return _as_numpy(_shown(one, batch.size) if varies(one) or isinstance(one, Lookup) or not contexts else one)

    try:
        with _calling():
            given, named = map(widened, arguments), {key: widened(one) for key, one in keywords.items()}
            result = checked_result(function(*given, **named), f"the function {label!r}")
        for me in contexts:
            me.finish()
        return _copied(value_of(result, batch.size, f"the result of {label!r}"))
    except Exception as error:
        batch.fail(True, error, fatal=True)
        return False


def emit(batch: Batch, event: Any, fields: dict[str, Any]) -> None:
    if isinstance(event, Choice):
        for code, name in enumerate(event.values):
            if len(places := (event.codes == code).nonzero()[0]):
                emit(batch.part(places), name, {key: part_of(one, places) for key, one in fields.items()})
    elif isinstance(event, str | Enum):
        batch.emit(name_of(event), fields)
    elif batch.size or not varies(event):
        raise Unfit("a swarm emits a name with fields, as in emit('hit', damage=3)")
