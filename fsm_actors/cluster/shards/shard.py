"""One shard: a scenario's whole world, set up in full and then cut down to its own actors, run a phase at a time.

`Shard.call` takes and gives bytes, and never raises: so whatever Dask raises around it is a lost worker.
"""

from __future__ import annotations

import pickle
from time import monotonic
from typing import Any, Final, NamedTuple

from fsm_actors.cluster import travel
from fsm_actors.cluster.shards import parts, saving
from fsm_actors.cluster.shards.directory import UNNUMBERED, Roll, make_remote
from fsm_actors.cluster.shards.guards import Guards, global_streams, held_in_common
from fsm_actors.cluster.shards.ledger import Ledger, Stamp, cannot
from fsm_actors.cluster.shards.lockstep import Lockstep, Phase, Status, Work
from fsm_actors.cluster.shards.saving import Checkpoint, Whole
from fsm_actors.cluster.shards.wire import Wire
from fsm_actors.engine.clock import NEVER
from fsm_actors.runtime.core.actor import BY_ORDER, Actor
from fsm_actors.runtime.mail.post import UNLIMITED
from fsm_actors.runtime.stats import Tally

_ALONE: Final = 0.25  # real seconds for which a shard goes on by itself before it reports


class Start(NamedTuple):
    scenario: bytes
    index: int  # type: ignore[assignment]
    shards: int
    digest: str  # of the coordinator's world after `setup`
    checkpoint: Checkpoint


class Order(NamedTuple):
    phase: Phase
    parcels: list[bytes]
    lockstep: Lockstep | None  # if no other shard has a part in the phase


class Trouble(NamedTuple):
    """Of two, the lesser is the one that comes first in an unsharded run."""

    stamp: Stamp
    is_failure: bool  # as opposed to a refusal
    error: tuple[bytes, str, str | None]


class Report(NamedTuple):
    status: Status | None = None
    parcels: dict[int, bytes] = {}  # noqa: RUF012 (never changed)
    trouble: Trouble | None = None
    backlog: tuple[int, int] = (0, 0)  # the waiting and the delayed letters that count against the ceiling
    saved: dict[str, Any] | None = None
    lockstep: Lockstep | None = None
    drawn: tuple[str, ...] = ()  # the modules from whose global generators something has drawn


class Shard:
    def __init__(self) -> None:
        self.piece: Piece | None = None

    def call(self, message: bytes) -> bytes:
        try:
            order = pickle.loads(message)
            if isinstance(order, Start):
                self.piece = Piece(order)
                return pickle.dumps(Report(self.piece.status(0)))
            assert self.piece is not None
            return pickle.dumps(self.piece.follow(order), pickle.HIGHEST_PROTOCOL)
        except (Exception, SystemExit) as error:
            scenario = self.piece.scenario if self.piece else None
            return pickle.dumps(Report(trouble=Trouble((NEVER, 0, 0, 0), True, travel.pack_error(error, scenario))))


class Piece:
    def __init__(self, start: Start) -> None:
        whole = Whole(start.scenario)
        if whole.run.world.digest() != start.digest:
            raise cannot("have a `setup` that makes another world each time", "draw from world.random, sort sets")
        actors = whole.go_to(start.checkpoint)
        self.index, self.scenario = start.index, whole.run.scenario
        self.kernel = kernel = whole.kernel
        self.charts, self.feed = whole.charts, whole.run.feed
        self.ceiling = kernel.post.ceiling
        self.ledger = ledger = Ledger(kernel, start.index, start.shards)
        ledger.by_order.update({actor.order: actor.ref for actor in actors})
        self.founders = whole.founders
        home_of = {order: shard for shard, orders in enumerate(start.checkpoint["homes"]) for order in orders}
        homes = {actor: home_of.get(actor.order, 0) for actor in actors}
        common = held_in_common(homes.items())
        self._keep_own(homes)
        self.wire = Wire(ledger, whole.charts, whole.modules)
        self.guards = Guards(ledger, whole.charts, whole.modules, common)
        parts.install(kernel, ledger, self.wire, self.guards)

    def _keep_own(self, homes: dict[Actor, int]) -> None:
        kernel, ledger = self.kernel, self.ledger
        post, schedule = kernel.post, kernel.schedule
        foreign = {actor: home for actor, home in homes.items() if home != self.index}
        for actor in list(post.boxes):
            if actor in foreign or (actor.order < 0 and self.index):
                del post.boxes[actor]
        for actor in homes:
            if actor.ties.watchers:  # a watch is kept where the watcher is
                actor.ties.watchers = {watcher: None for watcher in actor.ties.watchers if watcher not in foreign}
        for actor, home in foreign.items():
            ties = actor.ties
            for appointment in list(ties.appointments or ()):
                appointment.cancel()
            if actor.alive:
                if ties.pace is not None:
                    ties.pace.leave()
                schedule.tickers.pop(actor, None)
                post.held -= len(ties.held or ())
                make_remote(actor, actor.program, ledger, home).ties.watchers = ties.watchers
        post.crowding = sum(len(box) - 1 for box in post.boxes.values())
        schedule.runs = None
        schedule.alarms.weed(foreign)
        for pattern, counts in kernel.topics.subscribers.items():
            kernel.topics.subscribers[pattern] = {actor: n for actor, n in counts.items() if actor not in foreign}
            ledger.topics.subscribers[pattern] = dict(kernel.topics.subscribers[pattern])
        kernel.actors = roll = Roll({name: actor for name, actor in kernel.actors.items() if actor not in foreign})
        roll.ledger = ledger
        if self.index:
            kernel.tally = Tally()  # the first shard has the counts up to here
        kernel.life.spawned = (self.index + 1) * UNNUMBERED
        schedule.before[:] = () if self.index else schedule.before
        schedule.after[:] = [hook for hook in schedule.after if hook is not self.feed.hook and not self.index]
        self.feed.only = lambda name: type(ledger.names[name]) is Actor if name in ledger.names else not self.index

    def status(self, phase: int) -> Status:
        kernel, ledger = self.kernel, self.ledger
        unapplied = bool(ledger.entries) and ledger.stirs
        return Status(
            phase,
            unapplied or bool(kernel.post.boxes),
            unapplied,
            kernel.schedule.next_tick(),
            min((hook.due for hook in kernel.schedule.after), default=NEVER),
            self.feed.hook.due,
            kernel.driver.stopping,
        )

    def follow(self, order: Order) -> Report:
        lockstep, deadline, streams = order.lockstep, monotonic() + _ALONE, global_streams()
        report = self._run(order.phase, order.parcels)
        while lockstep and report.status and not (report.parcels or report.trouble or report.saved):
            lockstep.hear(self.index, report.status)
            phase = lockstep.next()
            if phase.shards != [self.index] or phase.work is Work.SAVE or monotonic() > deadline:
                break
            report = self._run(phase, [])
        drawn = tuple(name for name, state in global_streams().items() if state != streams.get(name, state))
        return report._replace(lockstep=lockstep, drawn=drawn)

    def _run(self, phase: Phase, parcels: list[bytes]) -> Report:
        kernel, ledger = self.kernel, self.ledger
        post, schedule = kernel.post, kernel.schedule
        if ledger.phase < phase.number - 1:  # it sat a phase out, and the parcels know its newborns by their numbers
            ledger.apply([])
        ledger.apply([entry for parcel in parcels for entry in self.wire.read(parcel)])
        backlog = post.crowding + post.held - (post.ceiling - self.ceiling), kernel.agenda.letters
        if phase.work is not Work.TURNS:
            kernel.clock.tick, kernel.clock.now = phase.tick, schedule.time_of(phase.tick)
        if phase.work is Work.EVENTS:
            self.feed()
        elif phase.work in (Work.TURNS, Work.ROUND, Work.HOOKS) and not ledger.refusal:
            self._act(phase)
        self.guards.check_phase(thorough=phase.work is Work.SAVE)
        outgoing, ledger.outgoing = ledger.outgoing, [[] for _ in ledger.outgoing]
        sent = {shard: parcel for shard, entries in enumerate(outgoing) if (parcel := self.wire.parcel(entries))}
        trouble = self._trouble()
        saved = saving.save(ledger, self.charts, self.founders) if phase.work is Work.SAVE and not trouble else None
        return Report(self.status(phase.number), sent, trouble, backlog, saved)

    def _act(self, phase: Phase) -> None:
        ledger, post, schedule = self.ledger, self.kernel.post, self.kernel.schedule
        mail = ledger.open(phase.number, is_round=phase.work is Work.ROUND)
        if phase.work is Work.TURNS:
            schedule.begin(phase.tick)
            schedule.open = False
        elif phase.work is Work.HOOKS:
            schedule.close()
            self.guards.hooks_have_run()
        else:
            for actor in sorted(mail, key=BY_ORDER):
                ledger.turn(actor.order)
                post.current[actor] = mail[actor]
                post.turn.append(actor)
                post.deliver(UNLIMITED, 0)
        ledger.close()

    def _trouble(self) -> Trouble | None:
        found: list[Any] = [(self.ledger.refusal, False), (self.ledger.failure, True)]
        troubles = [Trouble(one[0], failed, travel.pack_error(one[1], self.scenario)) for one, failed in found if one]
        return min(troubles, key=lambda trouble: trouble[:2], default=None)
