"""How one member of a space appears to another, and how a swarm joins a world's space as a `Block` of members.

Members never look at each other directly. Each *publishes* a `Sighting` of itself when a round of mail or a stage of
turns begins, and the others see only that. Sightings are listed by `order`, and those of one block by its own order.
"""

from __future__ import annotations

from array import array
from collections.abc import Collection, Iterable
from typing import Any, Final, NoReturn, Protocol, Self, TypeAlias

from fsm_actors import limits
from fsm_actors.errors import DataError, suggest
from fsm_actors.space.layers import Layer
from fsm_actors.space.shapes import Place, Space

FIELD: Final = "f_"
"""A sighting keeps the field `hp` as its attribute `f_hp`, which generated code reads with no call."""

OWN_NAMES: Final = ("ref", "dx", "dy", "distance", "is_in", "data")
"""The attributes of a neighbour that are not fields of the other."""


class Sighting:
    """One member as the others see it."""

    __slots__ = ()
    order: Any  # that of its actor, or of the actor that hosts its block
    ref: Any
    chart: str
    place: Place

    def is_in(self, state: Any, /) -> bool:
        """Whether `state` was active. It is false if the member's chart has no such state."""
        raise NotImplementedError

    def field_names(self) -> Collection[str]:
        """All the fields that the member has, whether it shows them or not."""
        raise NotImplementedError

    def copy_of(self, value: Any) -> Any:
        """The value of a field, for code that might change it."""
        return value

    def lacks(self, name: str) -> str:
        """Why the field `name` cannot be read."""
        if name in self.field_names():
            return f"the field {name!r} of {self.ref.name!r} is not shown; give the space shows=[{name!r}]"
        hint = suggest(name, [*self.field_names(), *OWN_NAMES])
        return f"the neighbour {self.ref.name!r} has no field {name!r} (to look at one chart only, name it){hint}"


Row: TypeAlias = tuple[Sighting, Any, Any, Any]
"""A sighting with its `dx`, `dy` and distance from the one who looks."""


def too_many_neighbours() -> DataError:
    return DataError(f"it has more than {limits.NEIGHBOURS:,} neighbours; use a smaller radius, or spread them out")


class _ReadOnly:
    __slots__ = ("_row", "_loan")
    _row: Row

    def __init__(self, row: Row, loan: object = None) -> None:
        _set_row(self, row)
        _set_loan(self, loan)  # the space can tell from this object whether the neighbour has been kept

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_":
            raise AttributeError(name)
        sighting = self._row[0]
        try:
            return sighting.copy_of(getattr(sighting, FIELD + name))
        except AttributeError:
            raise AttributeError(sighting.lacks(name)) from None

    def __copy__(self) -> Self:
        return self

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise DataError(f"the neighbour {self._row[0].ref.name!r} is read-only; send it an event to change {name!r}")


_set_row: Final = vars(_ReadOnly)["_row"].__set__
_set_loan: Final = vars(_ReadOnly)["_loan"].__set__


class NeighbourData(_ReadOnly):
    """The fields of a neighbour, with no name taken."""

    __slots__ = ()


class Neighbour(_ReadOnly):
    """Another entity in the space, as `me.nearby` returns it. Read its data fields as attributes.

    It shows the entity as it was when the present round of messages, or stage of turns, began. You can send messages to
    it. It is equal to its `ref`, and turns into that reference when it is stored or sent.
    """

    __slots__ = ()

    @property
    def ref(self) -> Any:
        """The entity's reference, which you can keep."""
        return self._row[0].ref

    @property
    def dx(self) -> Any:
        """The entity's `x` minus that of the one that is looking, by the shortest way. It is None on a network."""
        return self._row[1]

    @property
    def dy(self) -> Any:
        """The entity's `y` minus that of the one that is looking, by the shortest way. It is None on a network."""
        return self._row[2]

    @property
    def distance(self) -> Any:
        """How far the entity is from the one that is looking."""
        return self._row[3]

    @property
    def data(self) -> Any:
        """The entity's data fields. Use this for a field whose name is taken here, such as `dx`."""
        return NeighbourData(self._row)

    def is_in(self, state: Any, /) -> bool:
        """Returns whether `state` was active in the entity. It is false if its chart has no such state."""
        return self._row[0].is_in(state)

    def __eq__(self, other: object) -> bool:
        return bool(self.ref == as_ref(other))

    def __hash__(self) -> int:
        return hash(self.ref)

    def __repr__(self) -> str:
        return f"<Neighbour {self.ref.name!r} at distance {self.distance:g}>"


def as_ref(value: Any) -> Any:
    return value.ref if type(value) is Neighbour else value


class Block(Protocol):
    """Many members that one actor hosts. They answer searches themselves, from what they last published."""

    def publish(self) -> None:
        """Makes their present state the one that others see. It follows `SharedSpace.touch`, and `SharedSpace.show`."""

    def near(self, place: Place, radius: float, chart: str | None, state: Any) -> list[Row]:
        """The members within `radius` of a fitted place, in their own order."""

    def nearest(self, place: Place, radius: float, chart: str | None, state: Any) -> Row | None:
        """The first of the closest of those."""

    def sighting_of(self, ref: Any) -> Sighting | None:
        """None if `ref` is not one of its members."""


class SharedSpace(Protocol):
    """A world's space, as a block uses it."""

    shape: Space
    layers: dict[str, Layer]
    shown: set[str]
    """The fields that every member publishes, if it has them."""
    taken: array[int]
    """On a grid with a capacity, the places in use by `Grid._cell`. Add to it at once for each one that is taken.

    Take away from it only in `publish`, since a place that is left is not free until then. It is not saved, so a
    block adds its places again when it joins a restored world.
    """
    phase: int
    """It grows whenever a round, a stage, a random turn or a moment begins."""
    version: int
    """It changes whenever `sightings` may have."""

    def join(self, block: Block) -> None: ...
    def leave(self, block: Block) -> None:
        """The block publishes once more when the next round or stage begins, and is forgotten then."""

    def touch(self, block: Block) -> None:
        """Notes that the block has changed, so that it publishes when the next round or stage begins."""

    def show(self, fields: Iterable[str]) -> None:
        """Adds to `shown`."""

    def catch_up(self) -> None:
        """Call it before looking from outside a turn or a message. It publishes, unless a round is under way."""

    def blocks(self) -> Collection[Block]: ...
    def sightings(self) -> Collection[Sighting]:
        """Those of the actors, in no particular order."""
