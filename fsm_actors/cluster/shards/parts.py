"""The parts of a kernel as a shard has them. While the ledger is open they write to it; else they are as ever.

They add no fields, so `install` can change the class of each part where it is, and all that holds one stays good.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from heapq import heappop
from typing import TYPE_CHECKING, Any, cast

from fsm_actors.api.chart import Chart
from fsm_actors.api.observer import Observer
from fsm_actors.api.refs import ActorRef
from fsm_actors.api.world import World, kernel_of
from fsm_actors.chart.handles import model_of
from fsm_actors.cluster.shards.directory import Named, Remote, addressee, ending_of
from fsm_actors.cluster.shards.ledger import AGENDA, Ledger
from fsm_actors.runtime.agenda import Agenda, Appointment
from fsm_actors.runtime.core.actor import actor_of
from fsm_actors.runtime.gate import Gate
from fsm_actors.runtime.kernel import Kernel
from fsm_actors.runtime.lifecycle import Lifecycle
from fsm_actors.runtime.post import Post
from fsm_actors.runtime.schedule import Run, Schedule, TickHook
from fsm_actors.runtime.topics import Topics

if TYPE_CHECKING:
    from fsm_actors.api.context import SpawnOptions
    from fsm_actors.chart.durations import Duration
    from fsm_actors.cluster.shards.guards import Guards
    from fsm_actors.cluster.shards.wire import Wire
    from fsm_actors.engine.run.program import Program
    from fsm_actors.engine.run.records import Letter
    from fsm_actors.runtime.core.actor import Actor


class ShardKernel(Kernel):
    ledger: Ledger
    guards: Guards

    @property
    def shared(self) -> Any:
        self.ledger.after_turn = self.guards.check_shared
        return vars(self)["shared"]

    @shared.setter
    def shared(self, _: Any) -> None:
        self.ledger.refuse("replace world.shared", "keep what changes in an actor's data")

    def address(self, to: Any) -> Actor:
        return addressee(self.ledger, to) if isinstance(to, str) and self.ledger.is_open else super().address(to)

    def set_observers(self, *members: Observer) -> None:
        self.ledger.refuse_overview("have observers")
        super().set_observers(*members)


class ShardWorld(World):
    __slots__ = ()

    def _overview(self, name: str) -> Any:
        cast("ShardKernel", kernel_of(self)).ledger.refuse_overview(f"use world.{name}")
        return getattr(super(), name)

    stats = property(lambda world: world._overview("stats"))
    stopped = property(lambda world: world._overview("stopped"))
    listen = property(lambda world: world._overview("listen"))
    channel = property(lambda world: world._overview("channel"))


class ShardPost(Post):
    __slots__ = ()
    kernel: ShardKernel

    def overflow(self) -> BaseException:
        ledger = self.kernel.ledger
        was_open, ledger.is_open = ledger.is_open, False  # it looks at all actors, to name the senders
        try:
            return super().overflow()
        finally:
            ledger.is_open = was_open


class ShardGate(Gate):
    __slots__ = ()
    kernel: ShardKernel

    def slip_in(self, actor: Actor, letter: Letter) -> bool:
        return False

    def must_wait(self, actor: Actor) -> bool:
        return not self.kernel.ledger.is_open and super().must_wait(actor)

    def enter(self, actor: Actor, letter: Letter, *, outside: bool | None = None) -> bool:
        if not self.kernel.ledger.is_open:
            return super().enter(actor, letter, outside=outside)
        self.kernel.ledger.send("through_gate", actor, letter)
        return True

    def send_threadsafe(self, actor: Actor, letter: Letter) -> None:
        self.kernel.ledger.refuse("use send_threadsafe", "use me.send")


class ShardTopics(Topics):
    __slots__ = ()
    kernel: ShardKernel

    def subscribe(self, actor: Actor, patterns: tuple[str, ...], change: int) -> None:
        super().subscribe(actor, patterns, change)
        self.kernel.ledger.note("subscription", actor, (patterns, change))

    def publish(self, name: str, event: Any, sender: ActorRef[Any] | None) -> None:
        if self.kernel.ledger.is_open:
            self.kernel.ledger.note("publication", (name, event), sender, stirs=True, to_all=True)
        else:
            super().publish(name, event, sender)


class ShardAgenda(Agenda):
    __slots__ = ()
    kernel: ShardKernel

    def post_later(self, delay: Duration, owner: Actor, target: Actor, letter: Letter) -> Appointment:
        appointment = super().post_later(delay, owner, target, letter)
        if type(target) is Named:
            self.kernel.ledger.note("appointment", appointment)
        return appointment

    def keep(self, horizon: int) -> None:
        """Sorts again, as the heap has the order that an owner had before it was numbered."""
        heap, ledger, kept = self.heap, self.kernel.ledger, []
        while heap and heap[0][0] <= horizon:
            due, _, made, appointment = heappop(heap)
            if appointment.owner is not None:
                kept.append((due, appointment.owner.order, made, appointment))
        for due, order, _, appointment in sorted(kept):
            ledger.turn(order, AGENDA, due)
            target, letter = appointment.target, appointment.letter
            assert target is not None and letter is not None
            appointment.cancel()
            self.kernel.post.boxes[target] = [letter]


class ShardLifecycle(Lifecycle):
    __slots__ = ()
    kernel: ShardKernel

    def spawn(
        self, chart: Chart[Any], name: str | None, data: Any, options: SpawnOptions, parent: Actor | None
    ) -> ActorRef[Any]:
        kernel = self.kernel
        if isinstance(chart, Chart):
            kernel.guards.check_chart(model_of(chart))
        if name is None and parent is None:
            doing = "call world.spawn with no name once it runs, as such names are counted for the whole world"
            kernel.ledger.refuse(doing, "give a name, use me.spawn")
        return super().spawn(chart, name, data, options, parent)

    def watch(self, watcher: Actor, actor: Actor) -> None:
        if isinstance(actor, Remote) and self.kernel.ledger.is_open:
            self.kernel.ledger.note("watch", watcher, actor, stirs=True)
        else:
            super().watch(watcher, actor)

    def unwatch_all(self, watcher: Actor) -> None:
        """One on another shard may have ended in an earlier turn, so those are left to the ledger."""
        watching = watcher.ties.watching or {}
        far = {actor: watching.pop(actor) for actor in list(watching) if isinstance(actor, Remote)}
        super().unwatch_all(watcher)
        if far:
            watcher.ties.watching = dict(far.items())
        self.kernel.ledger.note("unwatch", watcher)


class _OneByOne:
    """Stands in for a program in a run of turns, and tells the ledger whose each is."""

    def __init__(self, program: Program, turn: Callable[[int], None]) -> None:
        self.program, self.turn = program, turn

    def turn_each(self, actors: Iterable[Actor], dt: float) -> None:
        self.program.turn_each(self._announced(actors), dt)

    def _announced(self, actors: Iterable[Actor]) -> Iterator[Actor]:
        for actor in actors:
            self.turn(actor.order)
            yield actor


class ShardSchedule(Schedule):
    __slots__ = ()
    kernel: ShardKernel

    def give_turns(self, runs: list[Run], due: list[Actor]) -> None:
        turn = self.kernel.ledger.turn
        self.kernel.guards.hooks_have_run()
        super().give_turns([(cast("Program", _OneByOne(program, turn)), dt, run) for program, dt, run in runs], due)

    def full_turn(self, actor: Actor) -> None:
        self.kernel.ledger.turn(actor.order)
        super().full_turn(actor)

    def add_hook(self, hooks: list[TickHook], hook: TickHook) -> None:
        self.kernel.ledger.refuse("add a tick hook once it runs", "add it in `setup`")


class _Registrar(Observer):
    """Writes down births and deaths."""

    def __init__(self, ledger: Ledger, wire: Wire) -> None:
        self.ledger, self.wire = ledger, wire

    def on_spawn(self, actor: ActorRef[Any]) -> None:
        self.ledger.by_order[actor_of(actor).order] = actor
        self.ledger.note("birth", actor_of(actor), to_all=True)

    def on_stop(self, actor: ActorRef[Any]) -> None:
        record = actor_of(actor)
        remains = self.wire.remains_of(record) if self.ledger.others else None
        self.ledger.note("death", record, (ending_of(record), remains), to_all=True)


def install(kernel: Kernel, ledger: Ledger, wire: Wire, guards: Guards) -> None:
    kernel.set_observers(_Registrar(ledger, wire))
    vars(kernel).update(ledger=ledger, guards=guards)
    kernel.__class__ = ShardKernel
    kernel.world.__class__ = ShardWorld
    kernel.post.__class__ = ShardPost
    kernel.gate.__class__ = ShardGate
    kernel.topics.__class__ = ShardTopics
    kernel.agenda.__class__ = ShardAgenda
    kernel.life.__class__ = ShardLifecycle
    kernel.schedule.__class__ = ShardSchedule
