"""A shard's world. It is set up whole, like any other, and then cut down to its own actors."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any, NoReturn

from fsm_actors.api.world import H, World
from fsm_actors.chart.durations import Duration
from fsm_actors.cluster.shards import parts
from fsm_actors.cluster.shards.checks import Checks, no_resource
from fsm_actors.cluster.shards.ledger import Ledger, cannot
from fsm_actors.cluster.shards.remote import Remote
from fsm_actors.runtime.core.actor import Actor, actor_of
from fsm_actors.runtime.core.options import WorldOptions
from fsm_actors.runtime.kernel import Faces, Kernel, Seams
from fsm_actors.runtime.time.hooks import TickHooks


class _ShardKernel(Kernel):
    def __init__(self, ledger: Ledger, checks: Checks, options: WorldOptions, faces: Faces) -> None:
        self._ledger, self._checks = ledger, checks
        seams = Seams(
            directory=partial(parts.ShardDirectory, ledger, checks),
            inlet=partial(parts.ShardInlet, ledger, checks),
            topics=partial(parts.ShardTopics, ledger, checks),
            agenda=partial(parts.ShardAgenda, ledger, checks),
            family=partial(parts.ShardFamily, ledger, checks),
            scheduler=partial(parts.ShardScheduler, ledger, checks),
            lifecycle=partial(parts.ShardLifecycle, ledger, checks),
        )
        super().__init__(options, faces, seams)

    @property
    def shared(self) -> Any:
        """Whoever reads the blackboard may write to it, so it is checked after that turn."""
        if self._ledger.is_open:
            self._ledger.after_turn = self._checks.check_shared
        return self._shared

    @shared.setter
    def shared(self, shared: Any) -> None:
        if self._ledger.is_open:
            self._ledger.refuse("replace world.shared", "keep what changes in an actor's data")
        self._shared = shared

    def set_observers(self, *members: Any) -> None:
        self._ledger.refuse_overview("have observers")
        super().set_observers(*members)


def _overview(name: str) -> Any:
    """A member of `World` that concerns all actors, and so is refused during a phase."""

    def get(world: ShardWorld) -> Any:
        world._ledger.refuse_overview(f"use world.{name}")
        return getattr(super(ShardWorld, world), name)

    return property(get)


class ShardWorld(World):
    __slots__ = ("_ledger", "_checks")

    def __init__(self, ledger: Ledger, checks: Checks, *arguments: Any, **options: Any) -> None:
        self._ledger, self._checks = ledger, checks
        super().__init__(*arguments, **options)

    def _assemble(self, options: WorldOptions, faces: Faces) -> Kernel:
        if options.space is not None:
            raise cannot(f"have the space {options.space!r}, as neighbours would span the shards", "use a swarm")
        return _ShardKernel(self._ledger, self._checks, options, faces)

    stats = _overview("stats")
    stopped = _overview("stopped")
    listen = _overview("listen")
    channel = _overview("channel")
    collect = _overview("collect")

    def resource(self, name: str, capacity: int = 1) -> NoReturn:
        raise no_resource(name)

    def checkpoint(self) -> NoReturn:
        self._ledger.refuse("take a checkpoint, as the other shards would not go back with it", "leave that out")

    def _add_hook(self, hooks: TickHooks, function: H, every: Duration | None) -> H:
        if self._ledger.is_on:
            self._ledger.refuse("add a tick hook once it runs", "add it in `setup`")
        return super()._add_hook(hooks, function, every)


def keep_own_actors(kernel: Kernel, ledger: Ledger, homes: Mapping[Actor, int]) -> None:
    """Replaces the living actors of other shards by stand-ins. The first shard keeps what belongs to no actor."""
    directory, post, agenda, family = kernel.directory, kernel.post, kernel.agenda, kernel.family
    foreign = {actor: home for actor, home in homes.items() if home != ledger.index}
    everyone = list(directory.values())
    mail = post.take_all()
    post.put_back({to: box for to, box in mail.items() if to not in foreign and (to.order >= 0 or not ledger.index)})
    for actor, pattern, count in kernel.topics.subscriptions():
        if actor in foreign:
            kernel.topics.subscribe(actor, (pattern,), -count)
    for actor in foreign:
        agenda.cancel_sends(actor)
        family.unwatch_all(actor)
    for actor in filter(foreign.__contains__, everyone):
        remote = Remote(actor, actor.program, ledger, foreign[actor])
        for watcher in list(family.watchers_of(actor)):
            family.unwatch(watcher, actor)
            family.watch(watcher, remote)
        family.leave(actor)
        directory.remove(actor)
        post.replace_held(actor)
        kernel.scheduler.forget(actor)
        kernel.life.supervisor.forget(actor)
        actor.reset(actor.program, kernel.clock, None)  # so that a stale alarm does not keep its data in memory
    for appointment in (one for owner in homes for one in agenda.sends_of(owner)):
        appointment.target = appointment.target and actor_of(appointment.target.ref)
    ledger.names.update({actor.name: actor_of(actor.ref) for actor in everyone})
    ledger.by_order.update({actor.order: actor.ref for actor in homes})
    if ledger.index:
        kernel.status.counters.clear()
        directory.outcomes.clear()
        kernel.stepper.before.clear()
        kernel.stepper.after.clear()
