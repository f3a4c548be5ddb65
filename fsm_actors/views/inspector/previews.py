"""Any value as a short line of text, at a cost that does not grow with the value."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum
from itertools import islice
from types import SimpleNamespace
from typing import Any, Final

from fsm_actors.api.refs import ActorRef
from fsm_actors.chart.data import unwrapped
from fsm_actors.chart.events import Event, name_of
from fsm_actors.chart.model import Node
from fsm_actors.chart.objects import fields_in, has_fields, is_row
from fsm_actors.describe.text import shorten, visible
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.runtime.core.entity_refs import EntityRef

LENGTH: Final = 200
_MEMBERS: Final = 50
_ENDING: Final = 20


def label(text: str, length: int = LENGTH) -> str:
    """A name as the page shows it."""
    return shorten(visible(text[: length + 1]), length)


def name_label(name: str) -> str:
    """An actor's name. A very long one loses its middle, since its end is what tells it from its like."""
    if len(name) <= LENGTH and len(whole := visible(name)) <= LENGTH:
        return whole
    return label(name[:-_ENDING], LENGTH - _ENDING) + visible(name[-_ENDING:])


def states_preview(leaves: Sequence[Node]) -> str:
    return label(" · ".join(leaf.name[:40] for leaf in leaves[:6] if leaf.parent), 80)


def id_of(value: object) -> int | str | None:
    """What the page knows an actor by, or a living member of a swarm, if `value` refers to one."""
    if isinstance(value, EntityRef) and value.alive:
        return f"{actor_of(value._host).number}.{value.id}"
    return actor_of(value).number if isinstance(value, ActorRef) and actor_of(value).number >= 0 else None


def preview(value: object) -> str:
    return _joined(_words(value))


def event_preview(event: object) -> str:
    """An event as it would be typed: `hit damage=3`."""

    def words() -> Iterator[str]:
        yield name_of(event)[: LENGTH + 1]
        for name, value in members(event):
            yield f" {name}="
            yield from _words(value)

    return _joined(words())


def members(holder: object) -> Iterator[tuple[str, Any]]:
    return iter(fields_in(holder).items())


def _joined(words: Iterable[str]) -> str:
    """Every level of a value gives a word before it goes deeper, so this ends even for one that holds itself."""
    text = ""
    try:
        for word in words:
            text += word
            if len(text) > LENGTH:
                break
    except Exception as error:
        text += f"<{type(error).__name__} while showing it>"
    return label(text)


def _words(value: Any) -> Iterator[str]:
    value = unwrapped(value)
    if isinstance(value, Enum):
        yield value.name or repr(value)
    elif isinstance(value, float):
        yield repr(round(float(value), 3) if abs(value) >= 100 else float(f"{value:.5g}"))
    elif isinstance(value, str | bytes | bytearray):
        yield repr(value[: LENGTH + 1])
    elif isinstance(value, ActorRef | EntityRef):
        yield f"@{value.name[:LENGTH]}"
    elif isinstance(value, dict):
        yield from _listed("{", ([*_one(key), ": ", _words(item)] for key, item in value.items()), "}", len(value))
    elif isinstance(value, set | frozenset) and value:
        first = sorted(islice(value, _MEMBERS), key=lambda item: (0, item) if type(item) is int else (1, preview(item)))
        yield from _listed("{", map(_one, first), "}", len(value))
    elif isinstance(value, list | deque | tuple):
        opening, closing = "()" if isinstance(value, tuple) else "[]"
        yield from _listed(opening, map(_one, value), closing, len(value))
    elif isinstance(value, Event | SimpleNamespace) or has_fields(value.__class__) or is_row(type(value)):
        name = value.type if isinstance(value, Event) else type(value).__name__
        yield from _listed(f"{name}(", ([f"{field}=", _words(item)] for field, item in members(value)), ")", 0)
    else:
        yield repr(value)


def _one(value: object) -> list[Iterator[str]]:
    return [_words(value)]


def _listed(opening: str, items: Iterable[Iterable[str | Iterator[str]]], closing: str, size: int) -> Iterator[str]:
    yield f"{size:,} items: {opening}" if size > 10 else opening
    for number, item in enumerate(items):
        yield ", " if number else ""
        for part in item:
            yield from [part] if isinstance(part, str) else part
    yield closing
