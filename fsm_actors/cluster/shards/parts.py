"""The parts that a shard hands its kernel. They behave as usual until the ledger is on, and then write to it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, cast

from fsm_actors.api.chart import Chart
from fsm_actors.chart.durations import Duration
from fsm_actors.chart.handles import ChartHandle, model_of
from fsm_actors.cluster.shards.checks import Checks
from fsm_actors.cluster.shards.ledger import AGENDA, Ledger
from fsm_actors.cluster.shards.remote import Named, Remote
from fsm_actors.engine.run.program import Program
from fsm_actors.runtime.actors.family import Family
from fsm_actors.runtime.actors.lifecycle import Lifecycle
from fsm_actors.runtime.core.actor import Actor, Address
from fsm_actors.runtime.core.directory import Directory
from fsm_actors.runtime.core.messages import Envelope
from fsm_actors.runtime.core.options import Settings
from fsm_actors.runtime.mail.inlet import Inlet
from fsm_actors.runtime.mail.topics import Topics
from fsm_actors.runtime.time.agenda import Agenda, Appointment
from fsm_actors.runtime.time.roster import Run
from fsm_actors.runtime.time.scheduler import Scheduler


class ShardPart:
    """Takes the ledger and the checks ahead of the usual part's arguments."""

    def __init__(self, ledger: Ledger, checks: Checks, *arguments: Any) -> None:
        self._ledger, self._checks = ledger, checks
        super().__init__(*arguments)


class ShardDirectory(ShardPart, Directory):
    """It holds this shard's actors, and answers for the others by name.

    What it knows of them is as of the start of the phase. So mail for such a name is addressed after the phase, and
    an answer that cannot wait, as for `name in world`, is a claim that is checked then.
    """

    def add(self, name: str, settings: Settings) -> Actor:
        actor = super().add(name, settings)
        self._ledger.note_birth(actor)
        return actor

    def address(self, to: Any) -> Actor:
        ledger = self._ledger
        if not (isinstance(to, str) and ledger.is_open):
            return super().address(to)
        if found := dict.get(self, to) or ledger.named.get(to):
            return found
        known, nobody = ledger.names.get(to), self.absent(to)
        named = Named(nobody, nobody.program, ledger, known.home if isinstance(known, Remote) else None)
        if named.home is not None:
            ledger.named[to] = named
        return named

    def get(self, name: str, default: None = None) -> Actor | None:  # type: ignore[override]
        return dict.get(self, name) or self._ledger.claim(name)

    def __contains__(self, name: object) -> bool:
        return dict.__contains__(self, name) or (isinstance(name, str) and self._ledger.claim(name) is not None)

    def __missing__(self, name: str) -> Actor:
        if (actor := self._ledger.claim(name)) is None:
            raise KeyError(name)
        return actor

    def values(self) -> Any:
        self._ledger.refuse_overview("look at all actors (world.actors, select, counts, digest and the like)")
        return super().values()

    def items(self) -> Any:
        return zip(self, self.values(), strict=True)


class ShardInlet(ShardPart, Inlet):
    def enter_if_simple(self, actor: Actor, envelope: Envelope) -> bool:
        return not self._ledger.is_on and super().enter_if_simple(actor, envelope)

    def must_wait(self, actor: Actor) -> bool:
        return not self._ledger.is_open and super().must_wait(actor)

    def enter(self, actor: Actor, envelope: Envelope, *, outside: bool | None = None) -> bool:
        if not self._ledger.is_open:
            return super().enter(actor, envelope, outside=outside)
        self._ledger.send("through_inlet", actor, envelope)
        return True

    def send_threadsafe(self, actor: Actor, envelope: Envelope) -> None:
        if self._ledger.is_on:
            self._ledger.refuse("use send_threadsafe", "use me.send")
        super().send_threadsafe(actor, envelope)


class ShardTopics(ShardPart, Topics):
    def subscribe(self, actor: Actor, patterns: tuple[str, ...], change: int) -> None:
        super().subscribe(actor, patterns, change)
        self._ledger.note("subscription", actor, (patterns, change))

    def publish(self, name: str, event: Any, sender: Address[Any] | None, busy: Iterable[Actor] = ()) -> None:
        if self._ledger.is_open:
            self._ledger.note("publication", (name, event), sender, makes_mail=True, to_all=True)
        else:
            super().publish(name, event, sender, busy)


class ShardAgenda(ShardPart, Agenda):
    def post_later(self, delay: Duration, owner: Actor, target: Actor, envelope: Envelope) -> Appointment:
        appointment = super().post_later(delay, owner, target, envelope)
        if type(target) is Named:
            self._ledger.note("appointment", appointment)
        return appointment

    def run_due(self) -> None:
        """Sorts the messages again, since an owner may have had only a provisional order when it sent them."""
        if not self._ledger.is_open:
            super().run_due()
            return
        envelopes = [(one.due, one.owner.order, age, one) for age, one in self.take_due() if one.owner is not None]
        for due, order, _, appointment in sorted(envelopes):
            self._ledger.turn(order, AGENDA, due)
            self.keep(appointment)


class ShardFamily(ShardPart, Family):
    """A watch is kept on the watcher's shard."""

    def watch(self, watcher: Actor, actor: Actor) -> None:
        if isinstance(actor, Remote) and self._ledger.is_open:
            self._ledger.note("watch", watcher, actor, makes_mail=True)
        else:
            super().watch(watcher, actor)

    def unwatch_all(self, watcher: Actor) -> None:
        """A remote actor may have ended in an earlier turn, so watches on those end only after the phase."""
        for actor in [actor for actor in self.watched_by(watcher) if not isinstance(actor, Remote)]:
            self.unwatch(watcher, actor)
        self._ledger.note("unwatch", watcher)

    def leave(self, actor: Actor) -> None:
        super().leave(actor)
        if not isinstance(actor, Remote):
            self._ledger.note_death(actor)


class ShardLifecycle(ShardPart, Lifecycle):
    def spawn(
        self, chart: ChartHandle[Any], name: str | None, data: Any, options: Mapping[str, Any], parent: Actor | None
    ) -> Address[Any]:
        if self._ledger.is_on:
            if isinstance(chart, Chart):
                self._checks.check_spawn(model_of(chart), options.get("stage"))
            if name is None and parent is None:
                doing = "call world.spawn with no name once it runs, as such names are counted for the whole world"
                self._ledger.refuse(doing, "give a name, use me.spawn")
        return super().spawn(chart, name, data, options, parent)

    def add_clone(self, maker: Actor, data: Any) -> Actor:
        self._ledger.refuse("`clone` an actor, as clones are named and ordered for the whole world", "use me.spawn")


class _AnnouncedTurns:
    """Stands in for the program of a run, and tells the ledger when each actor's turn begins."""

    def __init__(self, program: Program, announce: Callable[[int], None]) -> None:
        self._program, self._announce = program, announce

    def turn_each(self, actors: Iterable[Actor], dt: float) -> None:
        self._program.turn_each(self._announced(actors), dt)

    def _announced(self, actors: Iterable[Actor]) -> Iterator[Actor]:
        announce = self._announce
        for actor in actors:
            announce(actor.order)
            yield actor


class ShardScheduler(ShardPart, Scheduler):
    def give_turns(self) -> tuple[list[Run], list[Actor]]:
        if self._ledger.is_open:
            self._checks.hooks_have_run()  # also in a tick in which no one takes a turn
        return super().give_turns()

    def take_turns(self, runs: list[Run], due: list[Actor]) -> None:
        if self._ledger.is_open:
            turn = self._ledger.turn
            runs = [(cast("Program", _AnnouncedTurns(program, turn)), dt, actors) for program, dt, actors in runs]
        super().take_turns(runs, due)

    def give_turn(self, actor: Actor) -> None:
        if self._ledger.is_open:
            self._ledger.turn(actor.order)
        super().give_turn(actor)
