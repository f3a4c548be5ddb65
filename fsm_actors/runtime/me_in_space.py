"""The methods of an actor's `me` that concern space. `Context` describes them for users."""

from __future__ import annotations

from collections.abc import Callable
from math import inf
from typing import Any, Final

from fsm_actors.chart.events import make_event
from fsm_actors.chart.handles import spec_of
from fsm_actors.errors import DataError, UsageError
from fsm_actors.runtime.core.actor import Address
from fsm_actors.runtime.me import Me
from fsm_actors.runtime.space import cells
from fsm_actors.runtime.space.neighbour_refs import without_neighbours
from fsm_actors.runtime.space.search import Search
from fsm_actors.runtime.space.sight import Sight
from fsm_actors.runtime.space.tracker import Tracker
from fsm_actors.space.members import Neighbour, Row, as_ref
from fsm_actors.space.shapes import Grid, Place, Plane, checked_radius

_NUMBERS: Final = (int, float)


def chart_name(chart: Any) -> str | None:
    return chart if chart is None or isinstance(chart, str) else spec_of(chart).root.name


class Cell:
    """The layers at an actor's own cell, as attributes."""

    __slots__ = ("_me",)
    _me: SpatialMe

    def __init__(self, me: SpatialMe) -> None:
        object.__setattr__(self, "_me", me)

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_":
            raise AttributeError(name)
        return self._me._read_layer(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self._me._write_layer(name, value)


class SpatialMe(Me):
    """Some of the methods that start with `_` are called by the code that expressions become."""

    __slots__ = ()

    def nearby(self, radius: float, chart: Any = None, state: Any = None) -> list[Neighbour]:
        rows = self._rows(radius, chart, state)
        loan = rows and self._loan()
        return [Neighbour(row, loan) for row in rows]

    def nearest(self, radius: float = inf, chart: Any = None, state: Any = None) -> Neighbour | None:
        row = self._search(Search.nearest, "nearest", radius, chart, state)
        return None if row is None else Neighbour(row, self._loan())

    def neighbour(self, ref: Any) -> Neighbour | None:
        space, place = self._where("neighbour")
        if (ref := as_ref(ref)) is None:
            return None
        other = space.search.sighting_of(ref)
        if other is None and not hasattr(ref, "_post"):
            other = space.members.get(self.kernel.directory.address(ref))
        if other is None or other.place is None:
            return None
        return Neighbour((other, *space.shape.offset(place, other.place)), self._loan())

    def send_nearby(self, radius: float, event: object, /, **fields: Any) -> None:
        others = self._search(Search.sightings, "send_nearby", radius, None, None)
        name, message = self.event_to_send(event, fields)
        for other in others:
            self._post_to(other.ref, name, message)

    def move_to_free(self, radius: float = inf) -> bool:
        space, place = self._where("move_to_free", True)
        grid: Any = space.shape
        if type(radius) not in _NUMBERS or not radius >= 0:
            radius = self._checked(radius, "move_to_free")
        if (free := cells.free_cell(space, grid, place, radius, (self.stream or self._open_stream()).random)) is None:
            return False
        self.root.x, self.root.y = free
        return True

    @property
    def cell(self) -> Any:
        self._where("cell", True)
        return Cell(self)

    def clone(self, /, **fields: Any) -> Any:
        if not self.kernel.status.inside and self.kernel.status.is_outside():
            raise UsageError("a detached task cannot clone its actor; send it an event, and clone in the rule for that")
        return self.kernel.clones.clone(self, fields and without_neighbours(fields))

    def _sightings(self, radius: float, chart: Any = None, state: Any = None) -> list[Any]:
        return self._search(Search.sightings, "nearby", radius, chart, state)  # type: ignore[no-any-return]

    def _scan(self, radius: float, chart: Any = None, state: Any = None) -> list[Any]:
        return self._search(Search.scan, "nearby", radius, chart, state)  # type: ignore[no-any-return]

    def _count_equal(self, attribute: str, value: Any, radius: Any, chart: Any = None) -> int | None:
        """How many of those nearby show that value, if a tally can tell."""
        space = self.kernel.space
        if space is None or space.counts is None or type(radius) not in _NUMBERS or not 0 <= radius <= 1e9:
            return None
        member, data = space.members.get(self), self.root
        if member is None or member.place is None or not self.kernel.status.inside:
            return None
        if getattr(data, "x", None) is not member.f_x or getattr(data, "y", None) is not member.f_y:
            return None  # it may have moved since it was last seen
        if chart is not None and type(chart) is not str:
            return None
        return space.counts.count(member, attribute, value, int(radius), chart)

    def _rows(self, radius: float, chart: Any = None, state: Any = None) -> list[Row]:
        return self._search(Search.rows, "nearby", radius, chart, state)  # type: ignore[no-any-return]

    def _read_layer(self, name: str) -> Any:
        space, cell = self._own_cell()
        if (layer := space.layers.get(name)) is None:
            raise DataError(cells.no_layer(space.layers, name))
        return layer.values[cell] if layer.kind != "bool" else bool(layer.values[cell])

    def _write_layer(self, name: str, value: Any) -> None:
        space, cell = self._own_cell()
        value = cells.checked(space, name, value)
        if not self.kernel.status.inside:
            self.kernel.status.note_layer(name, cell, value)
        space.layers[name].values[cell] = value

    def _own_cell(self) -> tuple[Tracker, int]:
        space, place = self._where("cell", True)
        if space.taken and (member := space.members.get(self)) and member.held is not None:
            place = member.held
        grid: Any = space.shape
        return space, place[0] * grid.height + place[1]

    def _where(self, word: str, needs_grid: bool = False) -> tuple[Tracker, Place]:
        """The space, and the place that this actor's fields stand for just now."""
        kernel, data = self.kernel, self.root
        if (space := kernel.space) is not None and kernel.status.inside:
            try:  # the usual case, which a turn may ask for several times while it does little else
                x, y = place = data.x, data.y
                if (grid := space.grid) is not None:
                    if type(x) is int and type(y) is int and 0 <= x < grid.width and 0 <= y < grid.height:
                        return space, place
                elif type(space.shape) is Plane and not needs_grid:
                    return space, space.shape.constrain(place)
            except (AttributeError, DataError):
                pass
        if space is None or (needs_grid and not isinstance(space.shape, Grid)):
            has, example = "none" if space is None else repr(space.shape), "Grid" if needs_grid else "Plane"
            raise UsageError(
                f"the actor {self.name!r} uses `{word}`, which needs a {'grid' if needs_grid else 'space'}, but its "
                f"world has {has}; give it one, as in World(space={example}(100, 100))"
            )
        if not kernel.status.inside:
            space.catch_up()
        shape = space.shape
        try:
            return space, shape.constrain((data.x, data.y) if len(shape.fields) == 2 else data.node)
        except (AttributeError, DataError) as error:
            cause = str(error)
            if isinstance(error, AttributeError):
                cause = f"it has no position; give its chart the data {' and '.join(shape.fields)}"
            raise DataError(f"the actor {self.name!r} cannot use `{word}`: {cause}") from None

    def _checked(self, radius: Any, word: str) -> float:
        try:
            return checked_radius(radius)
        except DataError as error:
            raise DataError(f"the actor {self.name!r} cannot use `{word}`: {error}") from None

    def _search(self, search: Callable[..., Any], word: str, radius: Any, chart: Any, state: Any) -> Any:
        """Calls a method of `Search`, once for each turn, place and set of arguments."""
        space, place = self._where(word)
        if type(radius) not in _NUMBERS or not 0 <= radius <= 1e300:
            radius = self._checked(radius, word)
        if chart is not None and type(chart) is not str:
            chart = chart_name(chart)
        key, remembered = (search, self, place, radius, chart, state), space.remembered
        for earlier, found in remembered:
            if earlier == key:
                return found
        try:
            found = search(space.search, place, radius, chart, state, space.members.get(self))
        except DataError as error:
            raise DataError(f"the actor {self.name!r} cannot use `{word}`: {error}") from None
        remembered.append((key, found))
        return found

    def _sight(self) -> Sight:
        if self.kernel.space is None:
            self._where("sense")
        return self.kernel.space.sight  # type: ignore[union-attr]

    def _loan(self) -> object:
        action, space = self.running_action, self.kernel.space
        assert space is not None
        return space.loan_for(self) if action.expression is None or action.part.spec.bindings else None

    def _post_to(self, to: Any, name: str, event: Any) -> None:
        if isinstance(to, Address) or not hasattr(to, "_post"):
            self.kernel.post.put(self.kernel.directory.address(to), (name, event, self.ref, None))
        else:  # a member of a block
            to._post(name, event, self.ref)


def _event_with_references(event: object, fields: dict[str, Any]) -> tuple[str, Any]:
    return make_event(without_neighbours(event), fields and without_neighbours(fields))


class PlacedMe(SpatialMe):
    """In a world that has a space, a neighbour serves as an address, and is sent or set as its reference."""

    __slots__ = ()

    event_to_send = staticmethod(_event_with_references)

    def send(self, to: Any, event: object, /, **fields: Any) -> None:
        self._post_to(as_ref(to), *self.event_to_send(event, fields))

    def emit(self, event: object, /, **fields: Any) -> None:
        super().emit(without_neighbours(event), **without_neighbours(fields))

    def pop(self, /, result: object = None, **fields: Any) -> None:
        super().pop(without_neighbours(result), **without_neighbours(fields))

    def set(self, /, **fields: Any) -> None:
        super().set(**without_neighbours(fields))

    def spawn(self, chart: Any, name: str | None = None, data: Any = None, **options: Any) -> Any:
        return super().spawn(chart, name, without_neighbours(data), **options)
