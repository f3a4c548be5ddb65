"""Actors, messages and replies as JSON text. The values are those of snapshots, with actors given by name.

A stored message is an object with `name` and `event`; or with `task`, and `result` or `error`; or with `timer`. It may
have `from`, `once`, `asked` and `trace`, which together are its `Origin`. A task's result that is to be set aside has
the reason as `fault`.
"""

from __future__ import annotations

import json
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from hashlib import blake2b
from types import NoneType, SimpleNamespace
from typing import Any, Final, NamedTuple

from fsm_actors import limits
from fsm_actors.chart.data import Schema
from fsm_actors.chart.events import Event
from fsm_actors.chart.model import Model
from fsm_actors.durable.errors import actor_ended
from fsm_actors.durable.refs import DurableRef, Port
from fsm_actors.errors import SnapshotError, UsageError
from fsm_actors.json_checks import SAFE, expect, integer, whole
from fsm_actors.persist.decoding import Decoder, checking
from fsm_actors.persist.encoding import Encoder, Unsavable, Writer, canonical
from fsm_actors.persist.saving import write_event
from fsm_actors.runtime.time.agenda import Scheduled

as_text: Final = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode
Saved = dict[str, Any]
_SAME: Final = frozenset((str, bool, NoneType))
_NUMBERS: Final = frozenset((int, float))
_JSON_BYTES: Final = 12  # the most bytes of JSON that one character can take
_NO_CLASSES: Final[Saved] = {}
NOT_AWAITED: Final = "which nothing has awaited; put `await` before the call"


class Origin(NamedTuple):
    """Where an event came from. If it was `asked`, its error goes to the asker, and it is never set aside."""

    sender: str | None = None
    once: str | None = None
    asked: bool = False
    trace: str | None = None

    def saved(self) -> Saved:
        return {key: value for key, value in zip(("from", "once", "asked", "trace"), self, strict=True) if value}

    @classmethod
    def of(cls, saved: Saved) -> Origin:
        return cls(saved.get("from"), saved.get("once"), bool(saved.get("asked")), saved.get("trace"))


class Delayed(Scheduled):
    """What `me.send_after` returns. The message waits in its receiver's mailbox, and its ticket identifies it."""

    __slots__ = ("_port", "_to", "_ticket", "_due")

    def __init__(self, port: Port, to: str, ticket: str, due: int) -> None:
        self._port, self._to, self._ticket, self._due = port, to, ticket, due

    @property
    def pending(self) -> bool:
        if self._port.running is None:
            raise UsageError("a durable actor's delayed mail can be looked at and cancelled only in a hook")
        return bool(self._port.running.clock.now < self._due)

    def cancel(self) -> None:
        if self.pending:
            self._due = 0
            self._port.running.effects.cancelled.append((self._to, self._ticket))


class DurableEncoder(Encoder):
    """An encoder that serves one document after another. If `strict`, it refuses what its charts could not read."""

    def __init__(self, models: Iterable[Model], *, hashing: bool = False, strict: bool = False) -> None:
        super().__init__(models, hashing=hashing)
        self._strict = strict

    def writer_for(self, cls: type) -> tuple[Writer, bool]:
        if cls is DurableRef:
            return lambda ref, _: {"$": "actor", "v": ref.name}, False
        if cls is Delayed:
            return lambda one, _: {"$": "scheduled", "v": [one._to, one._ticket, whole(one._due)]}, True
        try:
            return super().writer_for(cls)
        except Unsavable:
            if issubclass(cls, Awaitable):
                raise Unsavable(f"it is a {cls.__name__}, {NOT_AWAITED}") from None
            raise

    def encoder_for_errors(self) -> Encoder:
        return DurableEncoder(self.models)

    def room_in_errors(self) -> float:
        return limits.DURABLE_EVENT_BYTES / 2

    def document(self, write: Callable[[DurableEncoder], Saved], owner: str) -> Saved:
        self.objects, self.loss, self._owners, self._repeated = [], None, {}, {}
        try:
            saved = self.keeping_identity(write)
        except Unsavable as error:
            raise error.of(owner) from error.__cause__
        finally:
            self._seen = None
        if self.loss is not None:
            raise self.loss
        return saved


class DurableDecoder(Decoder):
    """If it is `lenient`, a value whose class no chart knows gives way to its bare content."""

    def __init__(self, models: Iterable[Model], port: Port, home: Model | None = None, lenient: bool = False) -> None:
        super().__init__(models)
        self.port, self.home, self._lenient = port, home, lenient

    def begin(self, saved: Saved) -> DurableDecoder:
        self.start(saved.get("objects", ()))
        self._field, self.nested.earlier = None, saved.get("classes", _NO_CLASSES)
        return self

    def lose_field(self, cls: str, name: str) -> None:
        """After a restore the snapshot is still there, but what a durable world loads is written over."""
        old = f"{cls}.{name:.80}"
        raise SnapshotError(
            f"the class {cls} no longer has the field {name!r:.80}; give its new name with "
            f"rename_fields={{{old!r}: '{cls}.NEW'}}, or drop it with rename_fields={{{old!r}: None}}"
        )

    def tagged(self, tag: str, saved: Saved, into: Any, depth: int) -> Any:
        content = saved["v"]
        if tag == "actor":
            return DurableRef(self.port, expect(content, str))
        if tag == "scheduled":
            return Delayed(self.port, expect(content[0], str), expect(content[1], str), integer(content[2]))
        if not (self._lenient and tag in ("object", "enum", "custom")):
            return super().tagged(tag, saved, into, depth)
        with suppress(SnapshotError):
            return super().tagged(tag, saved, into, depth)
        return SimpleNamespace(**self.fields(content, depth=depth)) if tag == "object" else self.value(content)


class Codec:
    """Encodes and decodes the events, replies and task results of one world."""

    def __init__(self, models: list[Model], port: Port) -> None:
        self.models, self.port = models, port
        self.strict, self.lenient = DurableDecoder(models, port), DurableDecoder(models, port, lenient=True)
        self._encoder, self._hashing = DurableEncoder(models), DurableEncoder(models, hashing=True)

    def event(self, name: str, event: Any) -> Saved:
        return _write_plain(name, event) or self._encoder.document(
            lambda encoder: write_event(encoder, name, event), "the mail"
        )

    def message(self, content: Saved, origin: Origin) -> str:
        what = f"the event {content['name']!r:.80}" if "name" in content else "a task's result"
        return within(as_text(content | origin.saved()), limits.DURABLE_EVENT_BYTES, what)

    def check_size(self, content: Saved, origin: Origin) -> None:
        """Checks an asked event against the limit. Most are never stored, and so small that they need no encoding."""
        if _JSON_BYTES * len(repr((content, *origin))) > limits.DURABLE_EVENT_BYTES:
            self.message(content, origin)

    def digest(self, name: str, event: Any) -> str:
        """Returns a checksum that is the same for equal events, in whatever order their fields were given."""
        return checksum(_write_plain(name, event) or write_event(self._hashing, name, event))

    def fingerprint(self, data: Any, schema: Schema) -> Saved | None:
        """Returns a value that is equal for equal data, or None for data that cannot be saved."""
        try:
            return self._hashing.data(data, schema)
        except Unsavable:
            return None

    def outcome(self, value: Any, error: BaseException | None, what: str) -> Saved:
        """Returns the saved form of a reply, or of a task's result or error."""
        given = {"result": value} if error is None else {"error": error}
        return given if _are_plain(given) else self._encoder.document(lambda encoder: encoder.fields(given), what)

    def reply(self, value: Any, error: BaseException | None = None) -> str:
        try:
            return within(as_text(self.outcome(value, error, "the reply")), limits.DURABLE_EVENT_BYTES, "the reply")
        except SnapshotError as unsavable:
            if error is None:
                raise
            return self.reply(None, unsavable)

    def read_outcome(self, saved: Saved, decoder: DurableDecoder | None = None) -> tuple[Any, Any]:
        """Returns the value and the error that `outcome` has saved."""
        decoder = (decoder or self.strict).begin(saved)
        with checking("a stored reply or result"):
            return decoder.value(saved.get("result")), decoder.value(saved.get("error"))

    def read_reply(self, actor: str, text: str) -> tuple[Any, BaseException | None]:
        """Returns the value and the error that are stored with a `once` key."""
        saved = json.loads(text)
        try:
            return (None, actor_ended(actor, "answer")) if "ended" in saved else self.read_outcome(saved, self.lenient)
        except SnapshotError as error:
            return None, error


def kind_of_item(saved: Saved) -> str:
    return "timer" if "timer" in saved else "task" if "task" in saved else "mail"


def event_of_item(saved: Saved, decoder: DurableDecoder) -> Any:
    """Returns a stored message as an event to show. The decoder must have begun the document that holds it."""
    if "timer" in saved:
        return Event(saved["timer"]["event"], state=saved["timer"]["state"])
    if "task" not in saved:
        return decoder.value(saved["event"])
    if "error" in saved:
        return Event("task.error", error=decoder.value(saved["error"]))
    return Event("task.done", result=decoder.value(saved["result"]))


def _are_plain(fields: Saved) -> bool:
    """Whether each value is its own saved form. Most events hold only such, and so need no encoder or decoder."""
    for value in fields.values():
        if type(value) not in _SAME and not (type(value) in _NUMBERS and -SAFE <= value <= SAFE):
            return False
    return True


def _write_plain(name: str, event: Any) -> Saved | None:
    if type(event) is Event and _are_plain(fields := event.__dict__):
        return {"name": name, "event": {"$": "event", "type": event.type, "v": fields.copy()}}
    return None


def read_plain(saved: Saved) -> tuple[str, Event] | None:
    """Returns the name and the event of a stored message, or None if it needs the decoder."""
    try:  # `suppress` would cost as much as all the rest
        event = saved["event"]
        if event["$"] == "event" and type(saved["name"]) is type(event["type"]) is str and _are_plain(event["v"]):
            return saved["name"], Event(event["type"], **event["v"])
    except (KeyError, TypeError, AttributeError):
        pass
    return None


def within(text: str, limit: int, what: str) -> str:
    if len(text) > limit:
        advice = "keep large values in a table or a file of your own, and hold their keys"
        raise SnapshotError(f"{what} takes {len(text):,} bytes as JSON, and the limit is {limit:,}; {advice}")
    return text


def checksum(saved: Any) -> str:
    return blake2b(canonical(saved).encode(), digest_size=12).hexdigest()
