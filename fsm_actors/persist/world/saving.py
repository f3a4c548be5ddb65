"""A whole world as a digest and as a snapshot.

The digest is a hash of the tick and of one hash for each actor, taken in the order of their names. So the
shards of a world can each hash their own actors, and `combine` gives what one world would.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from hashlib import blake2b
from itertools import islice
from typing import TYPE_CHECKING, Any, Final
from weakref import WeakSet

from fsm_actors.chart.language import owners
from fsm_actors.errors import UsageError, warn
from fsm_actors.persist.machine import outline
from fsm_actors.persist.values import Encoder, Unsavable, canonical
from fsm_actors.persist.world.encoding import WorldEncoder
from fsm_actors.stored import whole

if TYPE_CHECKING:
    from fsm_actors.api.chart import Chart
    from fsm_actors.api.world import World
    from fsm_actors.runtime.actor import Actor
    from fsm_actors.runtime.kernel import Kernel

FORMAT: Final = "fsm_actors.world"
VERSION: Final = 1
DIGEST_VERSION: Final = 1
COUNTS: Final = ("slips", "mail", "unhandled", "dropped", "dead_letters", "restarts")
_warned: Final[WeakSet[Kernel]] = WeakSet()  # the worlds whose blackboard has been left out of a snapshot


def refuse_mid_step(kernel: Kernel, call: str) -> None:
    if kernel.inside and not kernel.schedule.in_hook:
        raise UsageError(f"world.{call} cannot be called in the middle of a step; call it in a tick hook, or outside")


def _senders(kernel: Kernel) -> list[Actor]:
    """The stopped actors whose delayed letters have yet to be sent."""
    owners = dict.fromkeys([entry[3].owner for entry in kernel.agenda.heap])
    return sorted((owner for owner in owners if owner is not None and not owner.alive), key=lambda owner: owner.order)


def hashes(kernel: Kernel, encoder: WorldEncoder | None = None) -> dict[str, str]:
    """A hash for each living actor by name, and for each stopped one that has delayed letters left."""
    encoder = encoder or WorldEncoder(kernel, hashing=True)
    found = {name: _hash(encoder.actor(actor)) for name, actor in kernel.actors.items()}
    for actor in _senders(kernel):
        name = f"{actor.name} (stopped)"
        found[name] = _hash([found.get(name), encoder.actor(actor)])
    return found


def _hash(value: Any) -> str:
    return blake2b(canonical(value).encode(), digest_size=16).hexdigest()


def combine(tick: int, parts: Mapping[str, str]) -> str:
    return f"{DIGEST_VERSION}-{_hash([tick, [parts[name] for name in sorted(parts)]])}"


def digest(kernel: Kernel) -> str:
    return combine(kernel.clock.tick, hashes(kernel))


def is_exact(kernel: Kernel) -> bool:
    """Whether a restored world would go on just as this one: no coroutine has begun, and none is due to wake."""
    jobs = kernel.jobs
    waiting = [job for job in jobs.known.values() if not job.done]
    handling = any(job is job.actor.ties.handler for job in jobs.known.values())  # until its outcome is delivered
    fresh = all(job.scope is None and job.task is not None for job in waiting)
    return fresh and not (handling or jobs.batch) and [job for job, _ in jobs.ready] == waiting


def save(kernel: Kernel, encoder: WorldEncoder | None = None, keep: Iterable[Actor] = ()) -> dict[str, Any]:
    refuse_mid_step(kernel, "snapshot")
    if not kernel.inside:
        kernel.gate.take_foreign()
    if encoder is None:  # the user asks, and is told each time; periodic snapshots bring their encoder
        encoder = WorldEncoder(kernel)
        _warned.discard(kernel)
    saved = write_world(kernel, encoder, keep)
    if encoder.loss is not None:
        raise encoder.loss
    return saved


def write_world(kernel: Kernel, encoder: WorldEncoder, keep: Iterable[Actor]) -> dict[str, Any]:
    """A stopped actor is saved if anything refers to it, or if it is among those to `keep`."""
    shared_fault = _try_shared(kernel, encoder)

    def write(encoder: WorldEncoder) -> dict[str, Any]:
        shared = {"shared_left_out": shared_fault} if shared_fault else {"shared": encoder.value(kernel.shared)}
        actors = [encoder.actor(actor) for actor in kernel.actors.values()]
        for actor in (*keep, *_senders(kernel), *kernel.post.current, *kernel.post.boxes):
            encoder.address(actor)
        return {**shared, "actors": actors, **appendix(encoder)}

    content = encoder.keeping_identity(write)
    return {
        "format": FORMAT,
        "version": VERSION,
        "rate": [kernel.rate.numerator, kernel.rate.denominator],
        "seed": whole(kernel.seed),
        "tick": whole(kernel.clock.tick),
        "mid_tick": kernel.schedule.open and not kernel.inside,
        "exact": is_exact(kernel) and not shared_fault and encoder.loss is None,
        "random": f"{kernel.stream.state:016x}",
        "limits": {"max_rounds": kernel.max_rounds, "max_mail": kernel.post.ceiling},
        "counters": {
            "actors": kernel.life.spawned,
            "beats": kernel.post.beats,
            "jobs": kernel.jobs.started,
            "calls": kernel.calls.made,
        },
        "numbers": dict(kernel.life.numbers),
        "stats": {name: getattr(kernel.tally, name) for name in COUNTS},
        **content,
        **_owners(kernel, encoder),
    }


def _owners(kernel: Kernel, encoder: WorldEncoder) -> dict[str, Any]:
    """Whose the objects are that expressions have passed between actors. None stands for the blackboard."""
    places, found = encoder.object_places(), []
    for key, holders in owners.claims(places):
        names = [None if holder is kernel.world else getattr(holder, "name", "") for holder in holders]
        found.append([places[key], [name for name in names if name is None or name in kernel.actors]])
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
        if kernel not in _warned and not kernel.replaying:
            _warned.add(kernel)
            warn(f"the snapshot leaves out world.shared, so a restore must be given one: {fault}")
        return fault
    return None


def restore(
    saved: Mapping[str, Any],
    charts: Iterable[Chart[Any]],
    headless: bool,
    shared: Any,
    rename_states: Mapping[str, str] | None,
    rename_fields: Mapping[str, str] | None,
    fallback: bool,
) -> World:
    from fsm_actors.persist.migrate import Changes
    from fsm_actors.persist.world.loading import restore_world

    return restore_world(saved, charts, headless, shared, Changes(rename_states, rename_fields, fallback))
