"""An attached swarm's part in its world's space: where its entities are, what others see of them, and what they see.

The fields `x` and `y` say where an entity wants to be, and `placed` where it was when the last step ended. At the end
of a step, `try_moves` is called until no one is blocked, and then `accept_moves`.
"""

from __future__ import annotations

from collections.abc import Hashable
from itertools import groupby
from typing import Any, cast

import numpy as np

from fsm_actors import limits
from fsm_actors.errors import DataError, warn
from fsm_actors.runtime.core.entity_refs import EntityRef
from fsm_actors.space.members import Row, SharedSpace, Sighting, too_many_neighbours
from fsm_actors.space.shapes import Grid, Network, Place
from fsm_actors.swarm.rows import NOBODY, Array, joined
from fsm_actors.swarm.space import births, geometry
from fsm_actors.swarm.space.geometry import Places, some_of
from fsm_actors.swarm.space.groups import Actors, Published, as_stored
from fsm_actors.swarm.space.links import links_of
from fsm_actors.swarm.space.occupancy import Occupancy
from fsm_actors.swarm.space.pairs import Pairs
from fsm_actors.swarm.space.scene import Group, Scene
from fsm_actors.swarm.space.search import Askers, nearest, search
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.values import Choice


class Presence:
    def __init__(self, crowd: SwarmState, shared_space: SharedSpace, name: str) -> None:
        self.crowd, self.shared_space, self.shape, self.name = crowd, shared_space, shared_space.shape, name
        self.host: Any = None  # the actor, from `join` until `leave`
        self.occupancy = Occupancy(cast("Grid", self.shape), shared_space.taken) if self.shape.capacity else None
        whole = isinstance(self.shape, Grid | Network)
        self.placed: Places = tuple(np.zeros(crowd.size, np.int64 if whole else np.float64) for _ in self.shape.fields)
        self.inside = np.zeros(crowd.size, bool)
        self.published: Published | None = None
        self.is_stale = False  # whether it has made a step since it was published
        self.is_exposed = False  # whether its columns may have been written to since the last step
        self.found: dict[Hashable, Any] = {}  # the latest searches of this step, for other expressions to share
        self.layer_users: dict[str, list[tuple[Array, Array]]] = {}  # the rows and cells of this step, call by call
        self.wave: tuple[frozenset[str], Array | None] | None = None  # its layers, and the cell of each row
        self._ids = crowd.ids
        self._wanted, self._entering, self._movers = self.placed, self.inside, NOBODY
        self._in_turn = NOBODY, NOBODY  # the ids and cells of the moves that fit by their turn, not by a promise
        self._turned_back: list[Array] = []  # the rows whose moves this step has refused while clones were due
        self.in_doubt = False  # whether this step may have refused a claim that an actor would have been granted
        self._scenes: dict[tuple[str | None, Any], Scene] = {}
        self._own_scenes: dict[Any, Scene] = {}
        self._lineups: dict[str | None, tuple[Hashable, list[Any]]] = {}

    def join(self, host: Any, shown: frozenset[str]) -> None:
        """Enters the space. `try_moves` must have run, without an error."""
        self.host, self.crowd.presence = host, self
        # glibc gives freed memory back at once, and the page faults for each tick's pairs then cost as much as the
        # search. It keeps more after it has once freed a block of this size, which is never touched.
        np.empty(30 << 20, np.uint8)
        self.shared_space.show(shown)
        self.shared_space.join(self)
        self.accept_moves()

    def leave(self) -> None:
        if self.occupancy is not None:
            self.occupancy.leave(self.cells(self.inside))
        self.host = self.crowd.presence = None
        self.shared_space.leave(self)

    def about(self, row: int, error: Exception) -> Exception:
        """A copy of `error` whose message names the entity."""
        return type(error)(f"entity {self.crowd.ids[row]} of the swarm {self.name!r}: {error}")

    # Moving

    def fields(self, rows: Any) -> tuple[Any, ...]:
        crowd = self.crowd
        return tuple(crowd.plan.columns[name].read(crowd.data[name][rows]) for name in self.shape.fields)

    def cells(self, rows: Array) -> Array:
        return geometry.cell_numbers(cast("Grid", self.shape), some_of(self.placed, rows))

    def granted_cells(self, rows: Array) -> Array:
        """Like `cells`, but a newborn that has no place yet counts as being where it wants to be."""
        self.follow_rows()
        cells = self.cells(rows)
        if not (placed := self.inside[rows]).all():
            wanted = geometry.fitted(self.shape, self.fields(rows[~placed]), lambda *_: None)
            cells[~placed] = geometry.cell_numbers(cast("Grid", self.shape), wanted)
        return cells

    def follow_rows(self) -> None:
        """Catches up with the entities that were added or removed."""
        old, new = self._ids, self.crowd.ids
        if new is old:
            return
        columns: Any = (self.inside, *self.placed)
        staying = int(new.searchsorted(old[-1], "right")) if len(old) else 0  # the newborn come after these
        if staying < len(old):
            stays = old.searchsorted(new[:staying])
            if self.occupancy is not None:
                self.occupancy.leave(self.cells(np.setdiff1d(self.inside.nonzero()[0], stays, assume_unique=True)))
            columns = [column[stays] for column in columns]
        if staying < len(new):
            columns = [np.concatenate([column, np.zeros(len(new) - staying, column.dtype)]) for column in columns]
        self._ids, self.inside, self.placed = new, columns[0], tuple(columns[1:])

    def try_moves(self, errors: list[tuple[Exception, Array]]) -> tuple[Array, dict[str, Array]]:
        """Fits the fields to the space, and undoes the moves that are `errors` or that meet a full cell.

        Returns the rows of the latter, and where they wanted to go.
        """
        self.follow_rows()
        crowd, given, faulty = self.crowd, self.fields(slice(None)), []
        entering = crowd.table["at", 0] >= 0
        if isinstance(given[0], Choice):
            entering &= given[0].map(lambda node: node is not None)
        rows = None if np.count_nonzero(entering) == len(entering) else entering.nonzero()[0]

        def fail(mask: Array, error: Exception) -> None:
            faulty.append(mask.nonzero()[0] if rows is None else rows[mask])
            errors.append((self.about(faulty[-1][0], error), faulty[-1]))

        given = given if rows is None else tuple(values[rows] for values in given)
        wanted = []
        for name, old, new, values in zip(
            self.shape.fields, self.placed, geometry.fitted(self.shape, given, fail), given, strict=True
        ):
            if new is not values and not isinstance(self.shape, Network):
                crowd.data[name][slice(None) if rows is None else rows] = new
            wanted.append(old.copy() if rows is not None else new.copy() if new is values else new)
            if rows is not None:
                wanted[-1][rows] = new
        self._wanted, self._entering = tuple(wanted), entering
        self._undo(joined(faulty))
        return (NOBODY, {}) if self.occupancy is None else self._contest(self.occupancy, errors)

    def _contest(self, occupancy: Occupancy, errors: list[tuple[Exception, Array]]) -> tuple[Array, dict[str, Array]]:
        (x, y), (old_x, old_y) = self._wanted, self.placed
        moves = self._entering & ((x != old_x) | (y != old_y) | ~self.inside)
        movers = moves.nonzero()[0]
        is_sure = ~self.inside[movers]
        if occupancy.promised:
            moves[joined(occupancy.promised)] = False
            is_sure |= ~moves[movers]
        movers = np.concatenate([movers[is_sure], movers[~is_sure]])
        cells, sure = geometry.cell_numbers(occupancy.grid, some_of(self._wanted, movers)), np.count_nonzero(is_sure)
        crowd = self.crowd
        if crowd.births:
            makers, wanted_cells = births.claims(occupancy, crowd.births)
            turns = np.concatenate([makers, np.full(sure, -1), movers[sure:]])
            born, fits = np.split(occupancy.fits_in_turn(turns, np.concatenate([wanted_cells, cells])), [len(makers)])
            living = self._entering[makers] & ~crowd.halted.mask[makers]
            if not born.all() and len(told := births.drop_refused(crowd, makers, born, living)):
                self.in_doubt = True  # the makers get `blocked` first, and may then give up their own moves
                if len(late := np.intersect1d(makers[told], joined(self._turned_back))):
                    crowd.warning = (
                        f"entity {crowd.ids[late[0]]} of the swarm {self.name!r} gets `blocked` for its move before "
                        "that for its clone, unlike an actor; move and clone in different ticks"
                    )
                occupancy.refused.append((crowd.ids[makers[told]], wanted_cells[told]))
                return makers[told], dict(zip("xy", np.divmod(wanted_cells[told], occupancy.grid.height), strict=True))
        else:
            fits = occupancy.fits(cells)
        self._movers, blocked = movers[fits], movers[~fits]
        self._in_turn = crowd.ids[movers[sure:][fits[sure:]]], cells[sure:][fits[sure:]]
        if len(blocked):
            occupancy.refused.append((crowd.ids[blocked], cells[~fits]))
            if crowd.births:
                self._turned_back.append(blocked)
        if len(homeless := blocked[~self.inside[blocked]]):
            place = (int(x[homeless[0]]), int(y[homeless[0]]))
            error = DataError(
                f"the cell {place} is full, as it holds {occupancy.capacity}; start the entity on a free one"
            )
            errors.append((self.about(homeless[0], error), homeless))
        rows = np.sort(blocked[self.inside[blocked]])
        wanted = {"x": x[rows], "y": y[rows]}
        self._undo(blocked)
        return rows, wanted

    def _undo(self, rows: Array) -> None:
        if len(rows):
            self._entering[rows] = self.inside[rows]
            rows = rows[self.inside[rows]]
            for name, wanted, old in zip(self.shape.fields, self._wanted, self.placed, strict=True):
                wanted[rows] = old[rows]
                self.crowd.data[name][rows] = as_stored(self.crowd, self.shape, name, old[rows])

    def accept_moves(self) -> None:
        if (occupancy := self.occupancy) is not None:
            self.in_doubt |= self.is_stale
            occupancy.granted.append(self._in_turn)
        self._commit()
        self.is_stale = True
        self.shared_space.touch(self)

    def wrongly_blocked(self) -> str | None:
        """After `accept_moves`, returns a warning if an entity was blocked that as an actor would not have been."""
        in_doubt, self.in_doubt = self.in_doubt, False
        if (occupancy := self.occupancy) is None:
            return None
        if not in_doubt or (found := occupancy.wrongly_refused()) is None:
            occupancy.refused = []
            return None
        return (
            f"entity {found[0]} of the swarm {self.name!r} was blocked from the cell "
            f"{divmod(found[1], occupancy.grid.height)}, which as an actor it would have reached first, since a swarm "
            "handles everyone's first event before anyone's second; note the wish in a field, and move or clone in "
            "an `update`"
        )

    def _commit(self) -> None:
        if (occupancy := self.occupancy) is not None:
            movers = self._movers
            occupancy.leave(
                self.cells(np.concatenate([movers[self.inside[movers]], (self.inside > self._entering).nonzero()[0]]))
            )
            occupancy.forget_promises()
            occupancy.take(geometry.cell_numbers(occupancy.grid, some_of(self._wanted, movers)))
        self.placed, self.inside, self.is_exposed = self._wanted, self._entering, False
        self._turned_back, self.found, self.layer_users = [], {}, {}

    def expose(self) -> None:
        """Notes that the user has got hold of the columns."""
        self.is_exposed = True
        self.shared_space.touch(self)

    # Being seen

    def publish(self) -> None:
        if self.host is not None and not self.crowd.busy and self.is_exposed:
            self._accept_writes()
        if self.occupancy is not None:
            self.occupancy.release()
        self.published, self._own_scenes, self.is_stale = None, {}, False
        if self.host is not None:
            self.follow_rows()
            self.published = Published(
                self.crowd, self.host, self.shape, self.placed, self.inside, self.shared_space.shown
            )

    def _accept_writes(self) -> None:
        """No step follows a write to a column, so there is no one to raise an error to, or to take `blocked`."""
        errors: list[tuple[Exception, Array]] = []
        with np.errstate(all="ignore"):
            blocked, _ = self.try_moves(errors)
        self._commit()
        if self.occupancy is not None:
            self.occupancy.refused = []  # writes have no turns
        if len(blocked):
            errors.append((self.about(blocked[0], DataError("its new cell is full")), blocked))
        for error, _ in errors:
            warn(f"a write to a swarm's position is undone, for {error}")

    def _own_scene(self, chart: str | None, state: Any) -> Scene | None:
        if self.published is None or chart not in (None, self.crowd.model.name):
            return None
        if state not in self._own_scenes:
            self._own_scenes[state] = _in_state(Scene(self.shape, [self.published]), state)
        return self._own_scenes[state]

    def _asker(self, place: Place, radius: float) -> Askers:
        place = (links_of(self.shape).number[place],) if isinstance(self.shape, Network) else place
        origins = tuple(np.array([value], like.dtype) for value, like in zip(place, self.placed, strict=True))
        return Askers(np.zeros(1, np.intp), origins, np.full(1, -1), np.full(1, float(radius)))

    def near(self, place: Place, radius: float, chart: str | None, state: Any) -> list[Row]:
        if (scene := self._own_scene(chart, state)) is not None:
            for pairs in search(scene, self._asker(place, radius)):
                if len(pairs.others) > limits.NEIGHBOURS:
                    raise too_many_neighbours()
                return _rows(pairs.in_order())
        return []

    def nearest(self, place: Place, radius: float, chart: str | None, state: Any) -> Row | None:
        scene = self._own_scene(chart, state)
        return None if scene is None else next(iter(_rows(nearest(scene, self._asker(place, radius)))), None)

    def sighting_of(self, ref: Any) -> Sighting | None:
        if self.published is None or not isinstance(ref, EntityRef) or ref._host is not self.published.host.ref:
            return None
        member = int(self.published.members(np.array([ref.id]))[0])
        return self.published.sighting(member) if member >= 0 else None

    # Seeing

    def scene(self, chart: str | None, state: Any) -> Scene:
        """All members of the space that are of `chart` and in `state`. It is kept for as long as they stay the same."""
        groups: list[Any] = [part.published if isinstance(part, Presence) else part for part in self._lineup(chart)]
        scene = self._scenes.get((chart, state))
        if scene is None or scene.groups != groups:
            scene = Scene(self.shape, groups) if state is None else _in_state(self.scene(chart, None), state)
            self._scenes[chart, state] = scene
        return scene

    def _lineup(self, chart: str | None) -> list[Group | Presence]:
        """The swarms of `chart`, and its actors between them, in spawn order."""
        blocks = [cast("Presence", block) for block in self.shared_space.blocks()]
        blocks = [one for one in blocks if one.published is not None and chart in (None, one.crowd.model.name)]
        key = (self.shared_space.version, *blocks)
        if chart not in self._lineups or self._lineups[chart][0] != key:
            ordered: list[tuple[Any, Any]] = [(one.published.host.order, one) for one in blocks if one.published]
            ordered += [(one.order, one) for one in self.shared_space.sightings() if chart in (None, one.chart)]
            lineup: list[Any] = []
            everyone = (one for _, one in sorted(ordered, key=lambda pair: pair[0]))
            for is_swarm, run in groupby(everyone, lambda one: isinstance(one, Presence)):
                some = list(run)
                lineup += some if is_swarm else [Actors(self.shape, some)]
            self._lineups[chart] = key, lineup
        return self._lineups[chart][1]

    def ranks_in(self, scene: Scene, rows: Array) -> Array:
        """The ranks that the entities of these rows have in `scene`, or -1."""
        if self.published is None or (first := scene.first_rank(self.published)) is None:
            return np.full(len(rows), -1)
        members = self.published.members_in_rows(rows)
        return np.where(members < 0, -1, members + first) if first else members


def _in_state(scene: Scene, state: Any) -> Scene:
    return scene if state is None else scene.only(scene.is_in(state).nonzero()[0])


def _rows(pairs: Pairs) -> list[Row]:
    columns = [pairs.measure(name) for name in geometry.MEASURES]
    measures = [[None] * len(pairs.others) if column is None else column.tolist() for column in columns]
    return list(zip(pairs.scene.sightings(pairs.others), *measures, strict=True))
