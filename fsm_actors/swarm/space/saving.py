"""Saves what others still see of a swarm that has changed in the present round of messages.

A space's index is derived, so usually nothing of it is saved. Only a snapshot from the middle of a round needs this,
because the actors that have not had their messages yet must see the swarm as it was when the round began.
"""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

import numpy as np

from fsm_actors.errors import SnapshotError
from fsm_actors.space.shapes import Network
from fsm_actors.swarm.refs import ID_BITS, Absent, Book, Refs
from fsm_actors.swarm.rows import NOBODY, Array, joined
from fsm_actors.swarm.space import geometry
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.space.presence import Presence


def _text(column: Array) -> str:
    return base64.b64encode(np.ascontiguousarray(column, column.dtype.newbyteorder("<")).data).decode()


def _column(text: str, dtype: Any, size: int | None = None, limit: float | None = None) -> Array:
    raw = base64.b64decode(text, validate=True)
    column: Array = np.frombuffer(raw, np.dtype(dtype).newbyteorder("<")).astype(dtype)
    if size not in (None, len(column)) or (limit is not None and not ((column >= 0) & (column < limit)).all()):
        raise ValueError("a column does not fit")
    return column


def save(presence: Presence, describe: Callable[[Any], Any]) -> dict[str, Any] | None:
    """`describe` gives the saved form of an owner of references."""
    if not presence.is_stale or not presence.host.kernel.post.mid_round:
        return None
    saved: dict[str, Any] = {"left": _text(joined(presence.occupancy.left) if presence.occupancy else NOBODY)}
    if (view := presence.published) is not None:
        book, fields = Book(), {}
        for name in sorted(view.data.keys() - {*presence.shape.fields}):
            column = view.data[name]
            fields[name] = _text(
                Refs(column, view.book).tidied().codes_in(book) if view.plan.columns[name].refers else column
            )
        saved |= {"ids": _text(view.ids), "places": list(map(_text, view.places)), "at": list(map(_text, view.leaves))}
        saved |= {"fields": fields, "refs": list(map(describe, book.owners[1:]))}
    return saved


def load(presence: Presence, saved: Any, find: Callable[[Any], Any]) -> None:
    """Publishes a restored swarm at once, as the round may go on. `find` gives what an owner is in its world."""
    presence.publish()
    if saved is not None:
        try:
            _load(presence, saved, find)
        except (LookupError, TypeError, ValueError, AttributeError):
            raise SnapshotError(f"what others see of the swarm {presence.name!r} is damaged; restore another") from None


def _load(presence: Presence, saved: Any, find: Callable[[Any], Any]) -> None:
    view, shape, presence.is_stale = presence.published, presence.shape, True
    assert view is not None
    if (occupancy := presence.occupancy) is not None:
        occupancy.take(left := _column(saved["left"], np.int64, limit=len(occupancy.taken)))
        occupancy.leave(left)
    if "ids" not in saved:  # it was attached in this round
        presence.published = None
        return
    view.every_id = view.ids = _column(saved["ids"], np.int64)
    size, nodes = len(view.ids), len(links_of(shape).nodes) if isinstance(shape, Network) else None
    view.places = tuple(
        _column(text, old.dtype, size, nodes) for text, old in zip(saved["places"], view.places, strict=True)
    )
    if nodes is None:
        view.places = geometry.fitted(shape, view.places, _refuse)
    view.leaves = [_column(text, old.dtype, size) for text, old in zip(saved["at"], view.leaves, strict=True)]
    view.book, view.data = Book(find(one if type(one) is str else Absent(*one)) for one in saved["refs"]), {}
    for name, text in saved["fields"].items():
        column = view.plan.columns[name]
        limit = len(view.book.owners) << ID_BITS if column.refers else len(column.choices) or None
        view.data[name] = _column(text, column.dtype, size, limit)


def _refuse(mask: Array, error: Exception) -> None:
    raise ValueError(error)
