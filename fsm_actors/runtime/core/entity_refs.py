"""The reference to one entity of a swarm, and the parcel in which messages reach such entities. Neither needs NumPy.

A swarm is one actor, its *host*. All that a round sends to its entities goes into one message for the host, so that the
swarm can handle them together. A parcel holds only values that a snapshot can store.
"""

from __future__ import annotations

from typing import Any, Final, NoReturn, Self

from fsm_actors.chart.events import event_of, make_event

PARCEL: Final = "fsm_actors.parcel"
"""The name of that message. Its `items` are in the order of sending, and `size` counts the messages in them."""


def parcel_of(item: tuple[Any, ...], size: int, sender: Any) -> Any:
    """A message for the host. The post joins it to a parcel that is waiting."""
    return PARCEL, event_of(PARCEL, {"items": [item], "size": size}), sender, None


class EntityRef:
    """One entity of a swarm that is in a world. It is an address for `me.send`, and a value for a `ref` field."""

    __slots__ = ("_host", "id")

    def __init__(self, host: Any, number: int) -> None:
        self._host, self.id = host, number

    @property
    def name(self) -> str:
        """The name of its swarm and its `id`, as in "people[3]"."""
        return f"{self._host.name}[{self.id}]"

    @property
    def alive(self) -> bool:
        """Whether the entity is still running."""
        return bool(self._host.alive and (row := self._row()) >= 0 and self._swarm.states(row))

    @property
    def states(self) -> list[str]:
        """The paths of its active leaf states."""
        return self._swarm.states(row) if self._host.alive and (row := self._row()) >= 0 else []

    def is_in(self, state: Any, /) -> bool:
        """Returns whether `state` is active in it."""
        return self.alive and bool(self._swarm._is_in(state, self._row()))

    @property
    def data(self) -> Any:
        """Its fields, to read, for as long as it has a row."""
        return self._swarm._data_of(self)

    def send_nowait(self, event: object, /, **fields: Any) -> None:
        """Sends an event from outside the world."""
        self._host.send_nowait(PARCEL, items=[(*make_event(event, fields), None, self.id)], size=1)

    def _post(self, name: str, event: Any, sender: Any) -> None:
        kernel = sender._me.kernel
        kernel.post.put(*kernel.directory.route(self, (name, event, sender, None)))

    @property
    def _swarm(self) -> Any:
        return self._host.data.swarm

    def _row(self) -> int:
        return int(self._swarm._row_of(self.id))

    def __eq__(self, other: object) -> bool:
        return type(other) is EntityRef and other._host is self._host and other.id == self.id

    def __hash__(self) -> int:
        return hash(self._host) ^ self.id

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"the reference to {self.name!r}, an entity of a swarm, cannot leave its process")

    def __repr__(self) -> str:
        return f"<EntityRef {self.name}>"
