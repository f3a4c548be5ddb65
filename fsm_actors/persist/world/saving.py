"""A whole world as a digest and as a snapshot.

The digest is a hash of the tick and of one hash for each actor, taken in the order of their names. So the
shards of a world can each hash their own actors, and `combine` gives what one world would.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from itertools import islice
from typing import Any, Final
from weakref import WeakSet

from fsm_actors.chart.language import owners
from fsm_actors.chart.model import Model
from fsm_actors.errors import UsageError, warn
from fsm_actors.persist.encoding import Encoder, Unsavable, canonical
from fsm_actors.persist.fingerprints import behaviour_of
from fsm_actors.persist.saving import outline
from fsm_actors.persist.world.encoding import WorldEncoder, models_in
from fsm_actors.runtime.core.actor import Actor
from fsm_actors.runtime.kernel import Kernel

FORMAT: Final = "fsm_actors.world"
VERSION: Final = 1
DIGEST_VERSION: Final = 1
_warned: Final[WeakSet[Kernel]] = WeakSet()  # the worlds whose blackboard has been left out of a snapshot


def refuse_mid_step(kernel: Kernel, call: str) -> None:
    if kernel.status.inside and not kernel.stepper.in_hook:
        raise UsageError(f"world.{call} cannot be called in the middle of a step; call it in a tick hook, or outside")


def hashes(kernel: Kernel, encoder: WorldEncoder | None = None) -> dict[str, str]:
    """A hash for each living actor by name, and for each stopped one that has delayed messages left."""
    encoder = encoder or WorldEncoder(kernel, hashing=True)
    found = {name: _hash(encoder.actor(actor)) for name, actor in kernel.directory.items()}
    for actor in kernel.agenda.stopped_senders():
        name = f"{actor.name} (stopped)"
        found[name] = _hash([found.get(name), encoder.actor(actor)])
    for part in kernel.parts:
        found |= {name: _hash([found.get(name), value]) for name, value in part.hashed().items()}
    return found


def _hash(value: Any) -> str:
    return blake2b(canonical(value).encode(), digest_size=16).hexdigest()


def combine(tick: int, parts: Mapping[str, str]) -> str:
    return f"{DIGEST_VERSION}-{_hash([tick, [parts[name] for name in sorted(parts)]])}"


def digest(kernel: Kernel) -> str:
    return combine(kernel.clock.tick, hashes(kernel))


def save(kernel: Kernel, encoder: WorldEncoder | None = None, keep: Iterable[Actor] = ()) -> dict[str, Any]:
    refuse_mid_step(kernel, "snapshot")
    if not kernel.status.inside:
        kernel.inlet.take_from_threads()
    if encoder is None:  # the user asks, and is told each time; periodic snapshots bring their encoder
        encoder = WorldEncoder(kernel)
        _warned.discard(kernel)
    saved = write_world(kernel, encoder, keep)
    if encoder.loss is not None:
        raise encoder.loss
    encoder.warn_of_unknown_classes()
    _warn_of_namesakes(kernel, dict(zip(encoder.charts, saved["charts"], strict=True)))
    return saved


def _warn_of_namesakes(kernel: Kernel, outlines: Mapping[Model, Any]) -> None:
    """A snapshot tells charts apart only by their outlines."""
    alike: dict[str, list[Model]] = {}
    for model in models_in(kernel):
        alike.setdefault(repr(outlines[model]), []).append(model)
    for models in alike.values():
        if len(models) > 1 and len(set(map(behaviour_of, models))) > 1:
            warn(
                f"the actors run different charts that are all called {models[0].name!r} and have the same states, so "
                "a restore gives them all one chart; reload the one that you want, or give each its own name"
            )


def write_world(kernel: Kernel, encoder: WorldEncoder, keep: Iterable[Actor]) -> dict[str, Any]:
    """A stopped actor is saved if anything refers to it, or if it is among those to `keep`."""
    shared_fault = _try_shared(kernel, encoder)

    def write(encoder: WorldEncoder) -> dict[str, Any]:
        shared = {"shared_left_out": shared_fault} if shared_fault else {"shared": encoder.value(kernel.shared)}
        actors = [encoder.actor(actor) for actor in kernel.directory.values()]
        for actor in (*keep, *kernel.agenda.stopped_senders(), *kernel.post.addressees(), *kernel.saved_space.ended()):
            encoder.address(actor)
        return {**shared, "actors": actors, **appendix(encoder)}

    content = encoder.keeping_identity(write)
    saved: dict[str, Any] = {"format": FORMAT, "version": VERSION, "limits": {}, "counters": {}}
    saved["exact"] = kernel.saved_jobs.are_exact() and not shared_fault and encoder.loss is None
    for part in kernel.parts:
        part.save(saved)
    return saved | content | _owners(kernel, encoder)


def _owners(kernel: Kernel, encoder: WorldEncoder) -> dict[str, Any]:
    """Whose the objects are that expressions have passed between actors. None stands for the blackboard."""
    places, found = encoder.object_places(), []
    for key, holders in owners.claims(places):
        names = [None if holder is kernel.world else getattr(holder, "name", "") for holder in holders]
        found.append([places[key], [name for name in names if name is None or name in kernel.directory]])
    return {"owners": sorted(found)} if found else {}


def appendix(encoder: WorldEncoder) -> dict[str, Any]:
    """The stopped actors and the charts that what has been written refers to."""
    stopped: list[Any] = []
    while count := len(encoder.gone) - len(stopped):  # each may refer to more
        stopped += map(encoder.actor, list(islice(reversed(encoder.gone), count))[::-1])
    return {"stopped": stopped, "charts": [outline(model) for model in encoder.charts]}


def _try_shared(kernel: Kernel, encoder: WorldEncoder) -> str | None:
    """Why the blackboard cannot be saved, if so. That is no error, as a restore can be given one."""
    cls = type(kernel.shared)
    try:
        Encoder.writer_for(encoder, cls)
    except Unsavable:
        if cls.__base__ is object and hasattr(kernel.shared, "__dict__") and cls.__module__ != "builtins":
            encoder.registered[cls] = ()
    trial = WorldEncoder(kernel, encoder.models)
    trial.registered = encoder.registered
    try:
        trial.value(kernel.shared)
    except Unsavable as error:
        fault = str(error.of("world.shared"))
        if kernel not in _warned and not kernel.status.replaying:
            _warned.add(kernel)
            warn(f"the snapshot leaves out world.shared, so a restore must be given one: {fault}")
        return fault
    return None
