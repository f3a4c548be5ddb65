"""A swarm in a world is an ordinary actor of the chart `HOST`, whose data holds it.

So it has a name, a mailbox, a place in the order of turns and a supervisor, and it can be paused, stopped and saved
as any actor can. Snapshots name that chart, so its name, its state and its fields must stay as they are.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any, Final, cast

from fsm_actors.api.chart import Chart
from fsm_actors.api.context import Context
from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart.events import Event, make_event
from fsm_actors.chart.handles import model_of
from fsm_actors.engine.run.failures import SWARM_HOST
from fsm_actors.errors import SnapshotError, warn
from fsm_actors.persist.swarm_hooks import swarms
from fsm_actors.runtime.core.entity_refs import PARCEL
from fsm_actors.runtime.me import Me
from fsm_actors.swarm import messages
from fsm_actors.swarm.calls import run_call
from fsm_actors.swarm.drivers import ExactDriver, TickDriver
from fsm_actors.swarm.refs import Absent, Book
from fsm_actors.swarm.space import joining, saving
from fsm_actors.swarm.state import SwarmState
from fsm_actors.swarm.swarm import Swarm, state_of


@dataclass
class Host:
    swarm: Any = None
    held: set[str] = field(default_factory=set)  # the names that the actor holds and has passed on


HOST: Final = Chart(SWARM_HOST, data=Host)
_hosting = HOST.state("swarm")


@_hosting.on_enter
def _begin(me: Context[Host]) -> None:
    enrol(me, restored=False)
    if me.data.swarm.timing == "exact":  # it takes turns only while it needs them
        cast("Me", me).stop_ticking()


def enrol(me: Context[Host], *, restored: bool = True) -> None:
    """Tells the world of the swarm of an actor that has started or been restored."""
    actor = cast("Me", me)
    if not isinstance(swarm := actor.root.swarm, Swarm):
        raise SnapshotError(f"the actor {actor.name!r} should hold a swarm, but has none; restore another snapshot")
    actor.kernel.directory.census[actor.name] = swarm.counts
    crowd = state_of(swarm)
    if crowd.exact != actor.kernel.clock.exact:
        raise SnapshotError(f"the swarm {actor.name!r} and its world differ in timing; restore another snapshot")
    crowd.attached, crowd.actor, crowd.driver = True, actor, None
    crowd.book = Book(_present(actor, owner) for owner in crowd.book.owners[1:])
    joining.join(crowd, actor.kernel.space, actor)
    if restored and crowd.presence is not None:
        saving.load(crowd.presence, crowd.seen, lambda owner: _present(actor, owner))
    if crowd.exact:
        crowd.driver = actor.kernel.scheduler.exact_swarms[actor] = ExactDriver(
            actor, crowd, lambda: _pass_on_holds(me)
        )
    elif crowd.plan.social or crowd.presence is not None or not crowd.keep_finished:
        crowd.driver = TickDriver(actor, crowd, restored=restored)


def _present(host: Me, owner: Any) -> Any:
    """What a field that referred to `owner` refers to in the world of `host`."""
    directory = host.kernel.directory
    if isinstance(owner, Absent):
        if not owner.name:
            return host.ref
        return (directory.address(owner.name) if owner.was_alive else directory.absent(owner.name)).ref
    return owner if isinstance(owner, str) or directory.is_ours(owner._me) else directory.absent(owner.name).ref


@_hosting.on_exit
def _withdraw(me: Context[Host]) -> None:
    actor = cast("Me", me)
    actor.kernel.directory.census.pop(actor.name, None)
    try:
        if exact_swarm := actor.kernel.scheduler.exact_swarms.get(actor):
            exact_swarm.catch_up()
    finally:
        actor.kernel.scheduler.exact_swarms.pop(actor, None)
        _let_go(actor)


def _let_go(actor: Me) -> None:
    crowd = state_of(actor.root.swarm)
    crowd.attached, crowd.driver, crowd.actor = False, None, None
    crowd.book = Book(Absent("", True) if owner is actor.ref else owner for owner in crowd.book.owners[1:])
    if crowd.presence is not None:
        crowd.presence.leave()


@_hosting.handle("*")
def _forward(me: Context[Host], event: object) -> None:
    _pass_on_holds(me)
    if isinstance(event, Event) and event.type == PARCEL:
        run_call(state_of(me.data.swarm), messages.deliver, event["items"])
    else:
        me.data.swarm._receive(*make_event(event, {}), me.sender)


@_hosting.on_update
def _tick(me: Context[Host], dt: float) -> None:
    _pass_on_holds(me)
    if (driver := state_of(me.data.swarm).driver) is not None:
        driver.take_turn(dt)
    else:
        me.data.swarm.tick(dt)


swarms.host, swarms.enrol, swarms.let_go = model_of(HOST), enrol, _let_go


def check_space(crowd: SwarmState, world: World, name: str) -> None:
    """Raises now what would otherwise fail the host as it starts."""
    if (space := kernel_of(world).space) is not None:
        space.catch_up()
        for place in _outermost(crowd):
            space.check_start(crowd.model.name, place)
    joining.presence_for(crowd, space, name)


def _outermost(crowd: SwarmState) -> list[SimpleNamespace]:
    """The positions with the lowest and highest `x` and `y`. If any entity is outside a space, one of these is."""
    columns = [crowd.plan.columns.get(axis) for axis in "xy"]
    if not crowd.size or not all(column and column.field.kind in ("int", "float") for column in columns):
        return []
    x, y = crowd.data["x"], crowd.data["y"]
    return [
        SimpleNamespace(x=x[row].item(), y=y[row].item()) for row in (x.argmin(), x.argmax(), y.argmin(), y.argmax())
    ]


def warn_of_default_seed(crowd: SwarmState, world: World, name: str) -> None:
    """An actor's draws follow from the world's seed and its name. A swarm has begun to draw before it has either."""
    if not (crowd.unseeded and crowd.plan.draws):
        return
    others = {other: state_of(swarm) for other, swarm in kernel_of(world).directory.swarms().items()}
    twins = [other for other, theirs in others.items() if theirs.plan.draws and theirs.seed == crowd.seed]
    if twins or world.seed != crowd.seed:
        effect = f"draws the same numbers as the swarm {twins[0]!r}" if twins else "ignores the world's seed"
        advice = "give it its own, as in Swarm(chart, n, seed=world.random.getrandbits(63))"
        warn(f"the swarm {name!r} has no seed, so it {effect}; {advice}")


def _pass_on_holds(me: Context[Host]) -> None:
    inputs, host = cast("Me", me).inputs, me.data
    held = set(inputs.held) if inputs else set()
    for name in sorted(held ^ host.held):
        (host.swarm.hold if name in held else host.swarm.release)(name)
    host.held = held
