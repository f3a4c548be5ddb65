"""`world.space`: a world's space, seen from outside."""

from __future__ import annotations

from collections.abc import Mapping
from numbers import Integral
from typing import Any

from fsm_actors.chart.handles import ChartHandle, Target
from fsm_actors.errors import DataError, UnknownName, UsageError
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.me_in_space import chart_name
from fsm_actors.runtime.space import cells
from fsm_actors.runtime.space.tracker import Tracker
from fsm_actors.space.members import Neighbour
from fsm_actors.space.shapes import Grid, Space, checked_radius


class WorldSpace:
    """The space of a world, as `world.space` returns it. Use it to look at the space from outside an actor."""

    __slots__ = ("_kernel", "_space")

    def __init__(self, kernel: Kernel, space: Tracker) -> None:
        self._kernel, self._space = kernel, space

    @property
    def shape(self) -> Space:
        """The `Plane`, `Grid` or `Network` that the world was given."""
        return self._space.shape

    def nearby(
        self,
        *where: Any,
        radius: float | None = None,
        chart: ChartHandle[Any] | str | None = None,
        state: Target | None = None,
    ) -> list[Neighbour]:
        """Returns the entities within a radius of a place, in spawn order.

        Call it as `nearby(x, y, radius)`, or on a network as `nearby(node, radius)`. `chart` and `state` narrow the
        search.
        """
        space, fields = self._space, self.shape.fields
        given = where if radius is None else (*where, radius)
        if len(given) != len(fields) + 1:
            raise UsageError(f"write world.space.nearby({', '.join(fields)}, radius), with chart= and state= by name")
        place = self.shape.constrain(given[0] if len(fields) == 1 else given[:2])
        space.catch_up()
        return list(map(Neighbour, space.search.rows(place, checked_radius(given[-1]), chart_name(chart), state, None)))

    @property
    def layers(self) -> Mapping[str, LayerView]:
        """The layers of a grid by name. Read and assign a cell as `layers["grass"][x, y]`."""
        return _Layers({name: LayerView(self._kernel, self._space, name) for name in self._space.layers})

    def __repr__(self) -> str:
        return f"<the space {self.shape!r}>"


class _Layers(dict[str, "LayerView"]):
    def __missing__(self, name: str) -> LayerView:
        raise UnknownName(cells.no_layer(self, name))

    def __setitem__(self, name: str, value: Any) -> None:
        raise UsageError(f"a layer cannot be replaced; assign its cells, as in layers[{name!r}][x, y] = value")


class LayerView:
    """One layer of a world's grid. Read and assign its cells as `layer[x, y]`."""

    __slots__ = ("_kernel", "_space", "_name")
    __iter__ = None  # use `table`; without this, Python would try layer[0]

    def __init__(self, kernel: Kernel, space: Tracker, name: str) -> None:
        self._kernel, self._space, self._name = kernel, space, name

    def __getitem__(self, place: tuple[int, int]) -> Any:
        """Returns the value of a cell. Raises `DataError` for one beyond the edge of a grid that does not wrap."""
        layer = self._space.layers[self._name]
        return layer.cls(layer.values[self._cell(place)])

    def __setitem__(self, place: tuple[int, int], value: Any) -> None:
        self._kernel.inlet.refuse_other_thread("a write to a layer")
        cell, value = self._cell(place), cells.checked(self._space, self._name, value)
        self._kernel.status.note_layer(self._name, cell, value)
        self._space.layers[self._name].values[cell] = value

    def table(self) -> list[list[Any]]:
        """Returns a copy of all the layer's values, which is indexed as `table[x][y]`."""
        layer, height = self._space.layers[self._name], self._grid.height
        return [list(map(layer.cls, layer.values[at : at + height])) for at in range(0, len(layer.values), height)]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        """A copy for `numpy.asarray`, of width by height."""
        import numpy as np

        if copy is False:
            raise ValueError("an array of a layer is always a copy; leave out copy=False")
        layer = self._space.layers[self._name]
        return np.array(layer.values, layer.cls if dtype is None else dtype).reshape(-1, self._grid.height)

    @property
    def _grid(self) -> Grid:
        assert isinstance(self._space.shape, Grid)
        return self._space.shape

    def _cell(self, place: Any) -> int:
        grid = self._grid
        if not (isinstance(place, tuple) and len(place) == 2 and all(isinstance(one, Integral) for one in place)):
            if slice in map(type, place if isinstance(place, tuple) else (place,)):
                raise DataError("a layer takes no slices; read from numpy.asarray(layer), and assign cells one by one")
            raise DataError(f"a cell is named by two whole numbers, as in layer[3, 4], not by {place!r:.40}")
        if not grid.wrap and grid.constrain(place) != place:
            raise DataError(f"the grid of {grid.width} by {grid.height} has no cell {place!r:.40}")
        return grid._cell(grid.constrain(place))

    def __repr__(self) -> str:
        return f"<layer {self._name!r}>"
