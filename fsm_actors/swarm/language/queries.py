"""Runs the search of `nearby`, `nearest` or `neighbour` for a batch of entities, and reads the neighbours found."""

from __future__ import annotations

from collections.abc import Iterator
from copy import copy
from typing import Any, Final

import numpy as np

from fsm_actors import limits
from fsm_actors.chart.handles import ChartHandle, StateHandle, model_of
from fsm_actors.errors import UnknownName
from fsm_actors.space.members import too_many_neighbours
from fsm_actors.space.shapes import checked_radius
from fsm_actors.swarm.language.arithmetic import plainly
from fsm_actors.swarm.language.batch import Batch
from fsm_actors.swarm.refs import Refs
from fsm_actors.swarm.rows import Array
from fsm_actors.swarm.space import geometry, search
from fsm_actors.swarm.space.geometry import Places
from fsm_actors.swarm.space.pairs import MANY, Pairs, Runs
from fsm_actors.swarm.space.presence import Presence
from fsm_actors.swarm.space.scene import Scene
from fsm_actors.swarm.space.search import Askers
from fsm_actors.swarm.values import Choice, Unfit, kind_of, part_of, varies

_KEPT_PAIRS: Final = 1 << 21  # a search that finds more is made again, if another expression needs it
_KEPT_SEARCHES: Final = 8


class PairBatch(Batch):
    """A batch with an item for each of `pairs`, so one entity may be in it many times."""

    __slots__ = ("outer", "pairs")

    def __init__(self, outer: Batch, pairs: Pairs, *, speculative: bool = False) -> None:
        self.crowd, self.action, self.event = outer.crowd, outer.action, outer.event
        self.outer, self.pairs, self.speculative, self.size = outer, pairs, speculative, len(pairs.others)

    def __getattr__(self, name: str) -> Any:
        if name != "rows":
            raise AttributeError(name)
        self.rows = self.pairs.spread(self.outer.rows[self.pairs.askers])
        return self.rows

    def part(self, places: Array) -> PairBatch:
        return PairBatch(self.outer, self.pairs.only(places))

    def own(self, column: Array) -> Array:
        return self.pairs.spread(column[self.outer.rows[self.pairs.askers]])

    def field(self, name: str) -> Any:
        pairs = self.pairs
        value, lacking = pairs.scene.field(name)
        if lacking is not None:
            lacks = lacking[pairs.others] if pairs.present is None else lacking[pairs.others] & pairs.present
            if lacks.any():
                self.fail(lacks, AttributeError(pairs.scene.sightings(pairs.others[lacks][:1])[0].lacks(name)))
        if isinstance(value, Choice):
            return Choice(value.codes.take(pairs.others), value.values)
        return value.take(pairs.others) if isinstance(value, np.ndarray) else part_of(value, pairs.others)

    def refs(self) -> Any:
        return self.pairs.scene.refs()[self.pairs.others]

    def is_in(self, state: Any) -> Any:
        try:
            return self.pairs.scene.is_in(checked_state(state)).take(self.pairs.others)
        except UnknownName as error:
            self.fail(True, error)
            return False


def presence_of(batch: Batch, word: str) -> Presence:
    presence: Presence | None = batch.crowd.presence
    if presence is None:
        raise Unfit(
            f"`{word}` needs a space, and the swarm of {batch.crowd.model.name!r} is in none; "
            "attach it to a World(space=...), and let that world run it"
        )
    return presence


def checked_state(state: Any) -> Any:
    if state is not None and not isinstance(state, str | StateHandle):
        raise Unfit("a swarm looks for one state at a time; give its name, written out")
    return state


def _chart_name(chart: Any) -> str | None:
    if isinstance(chart, ChartHandle):
        return model_of(chart).name
    if chart is None or isinstance(chart, str):
        return chart
    raise Unfit("a swarm looks for one chart at a time; give its name, written out")


def scene_of(presence: Presence, chart: Any = None, state: Any = None) -> Scene:
    return presence.scene(_chart_name(chart), checked_state(state))


def radius_of(batch: Batch, given: Any) -> Any:
    """A float, or an array of them. An entity whose radius is invalid fails."""
    if not varies(given):
        return plainly(batch, checked_radius, given) or 0.0
    if isinstance(given, Choice):
        radii = given.map(lambda one: float(one) if kind_of(one) in "if" else np.nan)
    else:
        radii = given.astype(np.float64) if kind_of(given) != "b" else np.full(batch.size, np.nan)
    if (wrong := ~(radii >= 0)).any():
        plainly(batch.part(wrong.nonzero()[0]), checked_radius, geometry.item_of(given, int(wrong.argmax())))
    return np.where(wrong, 0.0, radii)


def origins_of(batch: Batch, presence: Presence, given: tuple[Any, ...] | None = None) -> Places:
    """Where the entities are now."""

    def fail(mask: Array, error: Exception) -> None:
        batch.fail(mask, presence.about(batch.rows[mask][0], error))

    return geometry.fitted(presence.shape, given or presence.fields(batch.rows), fail)


class Query:
    """One search by the entities of a batch. Expressions that ask the same from the same places share it."""

    def __init__(self, batch: Batch, presence: Presence, scene: Scene, given: tuple[Any, ...], radius: Any) -> None:
        self.rows, self.scene, self.given, self.radius = batch.rows, scene, given, radius
        origins, own = origins_of(batch, presence, given), presence.ranks_in(scene, batch.rows)
        self.askers = Askers(np.arange(batch.size), origins, own, radius)
        if batch.crowd.failed:
            self.askers = self.askers.only(~batch.crowd.failed.mask[batch.rows])
        self._parts: list[Runs] | None = None
        self._nearest: Pairs | None = None

    @staticmethod
    def of(batch: Batch, word: str, radius: Any, chart: Any = None, state: Any = None) -> Query:
        presence, radius = presence_of(batch, word), radius_of(batch, radius)
        try:
            scene = scene_of(presence, chart, state)
        except UnknownName as error:
            batch.fail(True, error)
            scene = Scene(presence.shape, [])
        given, key = presence.fields(batch.rows), (None if varies(radius) else radius, _chart_name(chart), state)
        old: Query | None = presence.found.get(key)
        if old is not None and old.scene is scene:
            mine, theirs = (batch.rows, *given, radius), (old.rows, *old.given, old.radius)
            if all(map(_same, mine, theirs)):
                return old
            if word == "nearest" and old._nearest is not None and (part := old._part(mine)) is not None:
                return part
        query = Query(batch, presence, scene, given, radius)
        if len(presence.found) >= _KEPT_SEARCHES:
            presence.found.clear()
        if not batch.crowd.failed:
            presence.found[key] = query
        return query

    def _part(self, mine: tuple[Any, ...]) -> Query | None:
        """The nearest for some of its rows, as in the body of `if nearest(5):`. None if they now ask otherwise."""
        assert self._nearest is not None
        places = self.rows[:-1].searchsorted(mine[0])
        if not all(map(_same, mine, (part_of(one, places) for one in (self.rows, *self.given, self.radius)))):
            return None
        items = np.full(len(self.rows), -1)
        items[self._nearest.askers] = np.arange(len(self._nearest.askers))
        part, items = copy(self), items[places]
        part._nearest = self._nearest.only(items[items >= 0])
        part._nearest.askers = (items >= 0).nonzero()[0]
        return part

    def parts(self, batch: Batch) -> Iterator[Runs]:
        if self._parts is not None:
            yield from self._parts
            return
        parts: list[Runs] = []
        total = 0
        for pairs in self._bounded(batch, self.askers, search.FEW):
            total += len(pairs.others)
            parts = [*parts, pairs] if total <= _KEPT_PAIRS else []
            yield pairs
        if total <= _KEPT_PAIRS and not batch.crowd.failed:
            self._parts = parts

    def in_order(self, batch: Batch, places: Array | None = None) -> Iterator[Pairs]:
        """The pairs of all askers, or of those at `places`, in large parts that are sorted by asker and spawn order."""
        askers = self.askers if places is None else self.askers.only(np.isin(self.askers.places, places))
        return (pairs.in_order() for pairs in self._bounded(batch, askers, MANY))

    def _bounded(self, batch: Batch, askers: Askers, most: int) -> Iterator[Runs]:
        """Past the limit the whole batch fails, since to look at the rest of such a crowd could take hours."""
        for pairs in search.search(self.scene, askers, most):
            if (
                len(pairs.others) > limits.NEIGHBOURS
                and (counts := pairs.count(pairs.present)).max() > limits.NEIGHBOURS
            ):
                row = batch.rows[pairs.askers[counts.argmax()]]
                batch.fail(True, presence_of(batch, "nearby").about(row, too_many_neighbours()), fatal=True)
                return
            yield pairs

    def nearest(self) -> Pairs:
        if self._nearest is None:
            self._nearest = search.nearest(self.scene, self.askers)
        return self._nearest


def pairs_with(batch: Batch, refs: Refs) -> Pairs:
    """`neighbour`: a pair for each entity whose reference leads to a member of the space."""
    presence = presence_of(batch, "neighbour")
    scene, origins = presence.scene(None, None), origins_of(batch, presence)
    ranks = scene.ranks_of(refs)
    askers = (ranks >= 0).nonzero()[0]
    return Pairs(scene, askers, geometry.some_of(origins, askers), ranks[askers])


def _same(one: Any, other: Any) -> bool:
    if isinstance(one, Choice):
        one, other = one.codes, other.codes
    return one is other or (len(one) == len(other) and bool((one == other).all()) if varies(one) else one == other)
