"""From one world to shards and back.

A checkpoint is JSON: under "world" an ordinary snapshot of the whole world, and beside it each actor's home. A
shard saves its own actors, and `merge` joins those snapshots. Shards start, start again after a loss, and give
their result by the same way: set the whole world up, and let it take over a checkpoint.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from operator import itemgetter
from typing import Any, NoReturn

from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart.handles import model_of
from fsm_actors.cluster import packing
from fsm_actors.cluster.shards.checks import charts_of, no_resource, refuse_stage, refuse_unshardable
from fsm_actors.cluster.shards.ledger import cannot
from fsm_actors.cluster.shards.remote import Remote
from fsm_actors.cluster.shards.wire import named_values
from fsm_actors.persist.changes import NO_CHANGES
from fsm_actors.persist.world import saving as snapshot
from fsm_actors.persist.world.decoding import WorldDecoder
from fsm_actors.persist.world.encoding import WorldEncoder, models_in
from fsm_actors.persist.world.loading import own_classes, restore_into
from fsm_actors.runtime.core.actor import Actor, actor_of
from fsm_actors.scenario import Run

Checkpoint = dict[str, Any]


class _Founders(Observer):
    def __init__(self) -> None:
        self.actors: list[Actor] = []

    def on_spawn(self, actor: ActorRef[Any]) -> None:
        self.actors.append(actor_of(actor))


class _Decoder(WorldDecoder):
    founders: list[Actor]

    def begin(self, document: Any, spare: dict[tuple[str, int], Actor] | None = None) -> None:
        """Those that ended during `setup` keep their records too."""
        ended = {(actor.name, actor.order): actor for actor in self.founders if not actor.alive}
        super().begin(document, ended | (spare or {}))


class Whole:
    """A scenario's world, set up. `founders` are the actors that this spawned, to which anything may refer."""

    def __init__(self, packed: bytes, make_world: Callable[..., World] = World) -> None:
        scenario, self.modules = packing.unpack(packed)
        founders = _Founders()
        self.run = Run(scenario, observers=(founders,), make_world=make_world)
        self.kernel = kernel = kernel_of(self.run.world)
        kernel.set_observers(*(member for member in kernel.status.observers.members if member is not founders))
        self._check()
        self.founders = founders.actors
        self.charts = charts_of(self.run, self.modules, self.founders)

    def _check(self) -> None:
        """Raises `CannotSplit` for what shows once `setup` has run."""
        kernel = self.kernel
        if kernel.clock.exact:
            raise cannot("have exact timing", "use `timing: tick`")
        if kernel.activation == "random":
            raise cannot("have random activation", "use `activation: ordered`")
        for name in kernel.resources.pools:
            raise no_resource(name)
        for actor in kernel.directory.values():
            refuse_stage(actor.settings.stage)
        if swarms := kernel.directory.census:
            raise cannot(f"hold the swarm {next(iter(swarms))!r}", "spawn actors")
        for model in models_in(kernel):
            refuse_unshardable(model)
        if kernel.status.observers.members or kernel.driver.channels or kernel.stepper.samplers:
            advice = "count in an actor's data and read that in `measure`"
            raise cannot("have observers, listeners, channels or collectors", advice)

    def go_to(self, checkpoint: Checkpoint) -> list[Actor]:
        """Returns the record of every actor, living or not, to which the world may refer."""
        if "world" not in checkpoint:
            return self.founders
        kernel, run, listed = self.kernel, self.run, self.run.listed
        names = {module.__name__ for module in self.modules}
        classes = [cls for cls in named_values(self.modules) if isinstance(cls, type) and cls.__module__ in names]
        decoder = _Decoder(kernel, self.charts, NO_CHANGES, [*own_classes(kernel), *classes])
        decoder.founders = self.founders
        decoder.meant = list(map(model_of, self.charts))  # every shard lists them alike, even those of one name
        actors = restore_into(kernel, checkpoint["world"], self.charts, keep_shared=True, decoder=decoder)
        run.adopt(run.world)
        run.listed = listed
        return [actor for actor in actors if actor.order >= 0]

    def save_shard(self, spawned: int) -> dict[str, Any]:
        """The snapshot of a world that has been cut down. It leaves out the blackboard, which is as `setup` made it."""
        kernel, models = self.kernel, list(map(model_of, self.charts))
        encoder = _Encoder(kernel, models)
        encoder.charts.update({model: place for place, model in enumerate(models)})
        own = [actor for actor in self.founders if not isinstance(actor_of(actor.ref), Remote)]
        shared, kernel.shared = kernel.shared, None
        try:
            world = snapshot.save(kernel, encoder, own)
        finally:
            kernel.shared = shared
        del world["shared"]
        world["counters"]["actors"] = spawned
        return world

    def result(self, checkpoint: Checkpoint, stopped: bool) -> dict[str, Any]:
        with _transients_hidden(self.go_to(checkpoint)):
            self.kernel.driver.ends.stopped = stopped
            result = self.run.result()
        self.run.world.close()
        return result


class _Left:
    """In place of a transient field's value, which has stayed on its shard."""

    def _refuse(self, *_: object) -> NoReturn:
        raise cannot("read a transient field in `measure`", "keep what it needs in an ordinary field")

    __getattr__ = __getitem__ = __iter__ = __len__ = __bool__ = __call__ = __contains__ = __str__ = _refuse
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = __add__ = __radd__ = __sub__ = __rsub__ = __hash__ = _refuse
    __mul__ = __rmul__ = __truediv__ = __rtruediv__ = __float__ = __int__ = __index__ = _refuse


@contextmanager
def _transients_hidden(actors: list[Actor]) -> Iterator[None]:
    schemas = {actor.program.model.schema for actor in actors}
    paths = {schema: [name.split(".") for name in schema.names() if schema.field(name).transient] for schema in schemas}
    kept = []
    for actor in actors:
        for *way, name in paths[actor.program.model.schema] if actor.root is not None else ():
            holder = actor.root
            for part in way:
                holder = getattr(holder, part)
            kept.append((holder, name, getattr(holder, name, None)))
            object.__setattr__(holder, name, _Left())
    yield
    for holder, name, value in reversed(kept):
        object.__setattr__(holder, name, value)


class _Place(int):
    """A stopped actor's place in one shard's snapshot, where `merge` can find it."""


class _Encoder(WorldEncoder):
    def address(self, actor: Actor) -> Any:
        address = super().address(actor)
        return _Place(address) if type(address) is int else address


def merge(worlds: list[dict[str, Any]]) -> Checkpoint:
    merged = {**worlds[0], "actors": [], "stopped": [], "objects": []}
    stopped: list[dict[str, Any]] = merged["stopped"]
    places: dict[int, int] = {}  # in `stopped`, by order: several shards may know of one actor
    homes = []
    for world in worlds:
        moved = []
        for entry in world["stopped"]:
            moved.append(places.setdefault(entry["order"], len(stopped)) if entry["order"] >= 0 else len(stopped))
            stopped += [{}] * (moved[-1] == len(stopped))
        content = [world["actors"], world["stopped"], world.get("objects", [])]
        actors, gone, objects = _renumbered(content, moved, len(merged["objects"])) if any(content[1:]) else content
        merged["actors"] += actors
        merged["objects"] += objects
        for place, entry in zip(moved, gone, strict=True):
            earlier = stopped[place]
            stopped[place] = entry | earlier if "sends" in earlier or "data" not in entry else earlier | entry
            if "mail" in earlier and "mail" in entry:
                stopped[place]["mail"] = earlier["mail"] + entry["mail"]
        homes.append([entry["order"] for entry in (*actors, *(entry for entry in gone if "sends" in entry))])
    merged["actors"].sort(key=itemgetter("order"))
    merged["stats"] = {name: sum(world["stats"][name] for world in worlds) for name in merged["stats"]}
    if outcomes := sum((Counter(world.get("outcomes", {})) for world in worlds), Counter[str]()):
        merged["outcomes"] = dict(sorted(outcomes.items()))
    return {"world": merged, "homes": homes}


def _renumbered(value: Any, stopped: list[int], objects: int) -> Any:
    kind = type(value)
    if kind is list:
        return [_renumbered(item, stopped, objects) for item in value]
    if kind is dict:
        if value.get("$") == "same" and type(value.get("v")) is int:
            return {"$": "same", "v": value["v"] + objects}
        return {key: _renumbered(item, stopped, objects) for key, item in value.items()}
    return stopped[value] if kind is _Place else value
