"""The three kinds of space. Each is a description that never changes, so several worlds can share one.

A *place* is `(x, y)`, or a node of a network. Errors are raised without a subject, and the caller adds whose they are.
Any other implementation of distance must do the same arithmetic in the same order, so that both find the same
neighbours at the very edge of a radius.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from math import inf, sqrt
from numbers import Integral, Real
from typing import Any, ClassVar, TypeAlias

from fsm_actors import limits
from fsm_actors.errors import DataError, UsageError
from fsm_actors.space.layers import Layer

Place: TypeAlias = Any
Offset: TypeAlias = tuple[Any, Any, Any]
"""`dx`, `dy` and the distance. A network has None for the first two."""


def checked_radius(radius: Any) -> float:
    if isinstance(radius, bool) or not isinstance(radius, Real) or not float(radius) >= 0:
        raise DataError(f"a radius must be a number from 0 up, not {radius!r:.40}")
    return float(radius)


def shortest(difference: Any, size: Any) -> Any:
    """The difference of two coordinates the shortest way round. At exactly half way, it keeps its sign."""
    return difference - size if 2 * difference > size else difference + size if 2 * difference < -size else difference


def _count(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= limits.COORDINATE:
        raise UsageError(f"{name} must be a whole number from 1 to {limits.COORDINATE:g}, not {value!r:.40}")
    return int(value)


def _coordinate(name: str, value: Any) -> float:
    most = limits.COORDINATE
    if isinstance(value, bool) or not isinstance(value, Real) or not abs(value) <= most:  # type: ignore[operator]
        shown = "NaN" if isinstance(value, float) and value != value else f"{value!r:.40}"
        raise DataError(f"{name} is {shown}, but a position must be a number within ±{most:g}")
    return float(value)


def _flag(name: str, value: Any) -> bool:
    if value not in (True, False):
        raise UsageError(f"{name} must be true or false, not {value!r:.40}")
    return bool(value)


class Space:
    """The base of the three kinds. Its names with an underscore are for the rest of this package, and not for users."""

    fields: ClassVar[tuple[str, ...]] = ("x", "y")
    """The fields through which an entity is in the space."""
    capacity: int | None = None

    def __init__(self, shows: Iterable[str]) -> None:
        self.shows = (shows,) if isinstance(shows, str) or not isinstance(shows, Iterable) else tuple(shows)
        if not all(isinstance(name, str) and name.isidentifier() for name in self.shows):
            raise UsageError(f"shows takes the names of fields, as in shows=['vx'], not {shows!r:.80}")

    def constrain(self, place: Place) -> Place:
        """Returns `place`, wrapped around or held at the edge. Raises `DataError` if it is not a position here."""
        raise NotImplementedError

    def offset(self, start: Place, end: Place) -> Offset:
        """Returns `dx`, `dy` and the distance from `start` to `end`. On a network, `dx` and `dy` are None."""
        raise NotImplementedError

    def _describe(self) -> dict[str, Any]:
        """Returns the shape of the space as JSON values, without its layers and `shows`."""
        raise NotImplementedError


class Plane(Space):
    """A continuous space for `World(space=...)`, in which distance is measured in a straight line.

    An entity's position is its data fields `x` and `y`. If `width` or `height` is None, that axis has no edges. With
    `wrap`, opposite edges are joined. `shows` names the fields that Python callbacks read from their neighbours.
    """

    def __init__(
        self, width: float | None = None, height: float | None = None, wrap: bool = False, *, shows: Iterable[str] = ()
    ) -> None:
        super().__init__(shows)
        self.width, self.height, self.wrap = _side("width", width), _side("height", height), _flag("wrap", wrap)
        if wrap and (width is None or height is None):
            raise UsageError("a plane that wraps needs a width and a height, as in Plane(100, 100, wrap=True)")
        far = limits.COORDINATE
        self._inside = tuple(
            end for side in (self.width, self.height) for end in ((0.0, side) if side else (-far, far))
        )
        """From where and up to where `x`, and then `y`, need no constraining."""

    def constrain(self, place: Place) -> Place:
        x, y = place
        left, right, top, bottom = self._inside
        if type(x) is float and type(y) is float and left <= x < right and top <= y < bottom:
            return place
        return self._constrain(_coordinate("x", x), self.width), self._constrain(_coordinate("y", y), self.height)

    def _constrain(self, value: float, size: float | None) -> float:
        if size is None:
            return value
        if not self.wrap:
            return min(max(value, 0.0), size)
        return value % size % size  # a tiny negative number rounds up to `size` the first time

    def offset(self, start: Place, end: Place) -> Offset:
        dx, dy = end[0] - start[0], end[1] - start[1]
        if self.wrap:
            dx, dy = shortest(dx, self.width), shortest(dy, self.height)
        return dx, dy, sqrt(dx * dx + dy * dy)

    def _describe(self) -> dict[str, Any]:
        return {"plane": [self.width, self.height], "wrap": self.wrap}

    def __repr__(self) -> str:
        return f"Plane({self.width}, {self.height}, wrap={self.wrap})"


def _side(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < value <= limits.COORDINATE:  # type: ignore[operator]
        raise UsageError(f"{name} must be a number above 0 and up to {limits.COORDINATE:g}, not {value!r:.40}")
    return float(value)


class Grid(Space):
    """A space of `width` by `height` cells for `World(space=...)`, in which a diagonal step counts as one.

    An entity's position is its integer data fields `x` and `y`. With `wrap`, opposite edges are joined. `capacity` is
    how many entities fit in a cell. `layers` maps names to a value for all cells, or to a table that is indexed as
    `table[x][y]`. `shows` names the fields that Python callbacks read from their neighbours.
    """

    def __init__(
        self,
        width: int,
        height: int,
        wrap: bool = False,
        capacity: int | None = None,
        layers: Mapping[str, Any] | None = None,
        *,
        shows: Iterable[str] = (),
    ) -> None:
        super().__init__(shows)
        self.width, self.height, self.wrap = _count("width", width), _count("height", height), _flag("wrap", wrap)
        self.capacity = None if capacity is None else _count("capacity", capacity)
        if not isinstance(layers, Mapping | None):
            raise UsageError(f"layers maps names to values, as in layers={{'grass': 1.0}}, not {layers!r:.40}")
        if self.width * self.height * (len(layers or ()) + (capacity is not None)) > limits.GRID_VALUES:
            raise UsageError(
                f"a grid holds at most {limits.GRID_VALUES:,} values, one for each cell in each layer and in its "
                "capacity; make it smaller"
            )
        self._layers = {name: Layer(name, self.width, self.height, start) for name, start in (layers or {}).items()}
        """As they start. A world works on copies."""

    def constrain(self, place: Place) -> Place:
        x, y = place
        if type(x) is not int or type(y) is not int:
            x, y = _whole("x", x), _whole("y", y)
        elif 0 <= x < self.width and 0 <= y < self.height:
            return place
        if self.wrap:
            return x % self.width, y % self.height
        return min(max(x, 0), self.width - 1), min(max(y, 0), self.height - 1)

    def offset(self, start: Place, end: Place) -> Offset:
        dx, dy = end[0] - start[0], end[1] - start[1]
        if self.wrap:
            dx, dy = shortest(dx, self.width), shortest(dy, self.height)
        return dx, dy, max(abs(dx), abs(dy))

    def _cell(self, place: Place) -> int:
        """Returns the index of the cell at `place`, which is `x * height + y`."""
        number: int = place[0] * self.height + place[1]
        return number

    def _span(self, middle: int, reach: int, size: int) -> range:
        """Returns the coordinates within `reach` of `middle` on an axis of `size` cells. Take them modulo `size`."""
        if not self.wrap:
            return range(max(middle - reach, 0), min(middle + reach + 1, size))
        return range(middle - reach, middle + reach + 1) if 2 * reach < size else range(size)

    def _describe(self) -> dict[str, Any]:
        return {"grid": [self.width, self.height], "wrap": self.wrap, "capacity": self.capacity}

    def __repr__(self) -> str:
        return f"Grid({self.width}, {self.height}, wrap={self.wrap}, capacity={self.capacity})"


def _whole(name: str, value: Any) -> int:
    if not _coordinate(name, value).is_integer():
        raise DataError(f"{name} is {value!r}, but a position on a grid is a whole number; round it, or use a Plane")
    return int(value)


class Network(Space):
    """A space of nodes and two-way links for `World(space=...)`, in which distance is the number of links.

    An entity's position is its data field `node`. `edges` is pairs of nodes, or a networkx graph. A node is a number, a
    string or a tuple of those. `nodes` adds nodes that need have no link. `shows` names the fields that Python
    callbacks read from their neighbours.
    """

    fields = ("node",)

    def __init__(self, edges: Any, *, nodes: Iterable[Hashable] = (), shows: Iterable[str] = ()) -> None:
        super().__init__(shows)
        if hasattr(edges, "nodes") and hasattr(edges, "edges"):
            nodes, edges = [*edges.nodes, *nodes], iter(edges.edges())
        if isinstance(edges, str | Mapping) or not isinstance(edges, Iterable):
            raise UsageError(f"a network takes pairs of nodes or a networkx graph, not {edges!r:.40}")
        links: dict[Any, dict[Any, None]] = {_node(node): {} for node in nodes}
        for number, edge in enumerate(edges):
            if number >= limits.EDGES:
                raise UsageError(f"a network has at most {limits.EDGES:,} edges; give it fewer")
            if isinstance(edge, str) or not isinstance(edge, Iterable) or len(pair := tuple(edge)) != 2:
                raise UsageError(f"an edge is a pair of nodes, not {edge!r:.40}")
            one, other = map(_node, pair)
            links.setdefault(one, {})[other] = links.setdefault(other, {})[one] = None
        self.links = {node: tuple(others) for node, others in links.items()}
        """For each node, those that are one hop away."""

    def constrain(self, place: Place) -> Place:
        node = _as_key(place)
        try:
            if node in self.links:
                return node
        except TypeError:
            pass
        sample = ", ".join(repr(known) for known, _ in zip(self.links, range(3), strict=False))
        raise DataError(f"the network has no node {place!r:.40}; its nodes are like {sample:.80}")

    def _rings(self, start: Place) -> Iterator[Sequence[Place]]:
        """Yields a list of the nodes at each distance from `start`, beginning with `start` itself."""
        seen, ring, links = {start}, [start], self.links
        while ring:
            yield ring
            ring = list({other: None for node in ring for other in links[node] if other not in seen})
            seen.update(ring)

    def offset(self, start: Place, end: Place) -> Offset:
        return None, None, next((hops for hops, ring in enumerate(self._rings(start)) if end in ring), inf)

    def _describe(self) -> dict[str, Any]:
        numbers = {node: number for number, node in enumerate(self.links)}
        edges = [[numbers[one], numbers[other]] for one, others in self.links.items() for other in others]
        return {"network": sorted(edge for edge in edges if edge[0] <= edge[1]), "nodes": list(map(as_json, numbers))}

    def __repr__(self) -> str:
        return f"<Network of {len(self.links)} nodes>"


def _as_key(node: Any) -> Any:
    """JSON has no tuples, and NumPy has numbers of its own."""
    if isinstance(node, list | tuple):
        return tuple(map(_as_key, node))
    return node.item() if type(node).__module__ == "numpy" and not node.shape else node


def as_json(place: Place) -> Any:
    return list(map(as_json, place)) if isinstance(place, tuple) else place


def _node(given: Any) -> Any:
    node = _as_key(given)
    if isinstance(node, tuple):
        return tuple(map(_node, node))
    if not isinstance(node, int | str) and not (isinstance(node, float) and abs(node) < inf):
        raise UsageError(f"a node is a number, a text or a tuple of those, not {given!r:.40}")
    return node


def space_from(saved: Mapping[str, Any]) -> Space:
    """The way back from `Space._describe`."""
    if "plane" in saved:
        width, height = saved["plane"]
        return Plane(width, height, saved["wrap"])
    if "grid" in saved:
        width, height = saved["grid"]
        return Grid(width, height, saved["wrap"], saved["capacity"])
    nodes = saved["nodes"]
    return Network([(nodes[one], nodes[other]) for one, other in saved["network"]], nodes=nodes)
