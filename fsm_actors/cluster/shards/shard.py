"""One shard: a scenario's whole world, set up in full and then cut down to its own actors, run a phase at a time.

`Shard.call` takes and gives bytes, and never raises: so whatever Dask raises around it is a lost worker.
"""

from __future__ import annotations

import pickle
from functools import partial
from time import monotonic
from typing import Any, Final, NamedTuple

from fsm_actors.cluster import packing
from fsm_actors.cluster.shards.applier import Applier
from fsm_actors.cluster.shards.checks import Checks, global_streams, held_in_common
from fsm_actors.cluster.shards.ledger import Ledger, Stamp, cannot
from fsm_actors.cluster.shards.lockstep import Lockstep, Phase, Status, Work
from fsm_actors.cluster.shards.remote import UNNUMBERED, Remote
from fsm_actors.cluster.shards.saving import Checkpoint, Whole
from fsm_actors.cluster.shards.wire import Wire
from fsm_actors.cluster.shards.world import ShardWorld, keep_own_actors
from fsm_actors.engine.clock import NEVER
from fsm_actors.runtime.core.actor import BY_ORDER
from fsm_actors.runtime.mail.topics import Topics
from fsm_actors.runtime.tick_order import BETWEEN_TICKS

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
    backlog: tuple[int, int] = (0, 0)  # the waiting and the delayed messages that count against the ceiling
    saved: dict[str, Any] | None = None
    lockstep: Lockstep | None = None
    drawn: tuple[str, ...] = ()  # the modules from whose global generators something has drawn


class Shard:
    """The Dask actor. It unpacks what the coordinator sends, and hands that to its `Piece`."""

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
            return pickle.dumps(Report(trouble=Trouble((NEVER, 0, 0, 0), True, packing.pack_error(error, scenario))))


class Piece:
    """The part of the world that one shard runs."""

    def __init__(self, start: Start) -> None:
        self.index = start.index
        self.ledger = ledger = Ledger(start.index, start.shards)
        self.checks = Checks(ledger)
        self.whole = whole = Whole(start.scenario, partial(ShardWorld, ledger, self.checks))
        if whole.run.world.digest() != start.digest:
            raise cannot("have a `setup` that makes another world each time", "draw from world.random, sort sets")
        home_of = {order: shard for shard, orders in enumerate(start.checkpoint["homes"]) for order in orders}
        homes = {actor: home_of.get(actor.order, 0) for actor in whole.go_to(start.checkpoint)}
        common = held_in_common(homes.items())

        kernel, self.scenario, self.feed = whole.kernel, whole.run.scenario, whole.run.feed
        status, directory, post, stepper = kernel.status, kernel.directory, kernel.post, kernel.stepper
        self.post, self.stepper, self.agenda, self.clock = post, stepper, kernel.agenda, kernel.clock
        self.ends, self.ceiling = kernel.driver.ends, post.ceiling
        if self.feed.hook in stepper.after:  # events have a phase of their own, on all shards
            stepper.after.remove(self.feed.hook)
        self.feed.only = self._takes_events_for
        keep_own_actors(kernel, ledger, homes)

        topics = Topics(status, post)
        for actor, pattern, count in kernel.topics.subscriptions():
            topics.subscribe(actor, (pattern,), count)
        self.wire = Wire(ledger, directory, whole.charts, whole.modules)
        self.applier = Applier(ledger, directory, post, kernel.inlet, kernel.family, topics, self.wire.read)
        directory.number_from((start.index + 1) * UNNUMBERED)
        hooks = [*stepper.before, *stepper.after]
        self.checks.start(kernel.stream, kernel.shared, hooks, whole.charts, whole.modules, common)
        ledger.switch_on(status, post, self.wire.remains_of)

    def _takes_events_for(self, name: str) -> bool:
        """An event for a name that no one has is a dead letter on the first shard."""
        actor = self.ledger.names.get(name)
        return not self.index if actor is None else not isinstance(actor, Remote)

    def status(self, phase: int) -> Status:
        unapplied, stepper = self.ledger.may_make_mail, self.stepper
        mail = unapplied or bool(self.post.boxes)
        next_ticks = stepper.next_tick(), stepper.after.next_tick(), self.feed.hook.due
        return Status(phase, mail, unapplied, *next_ticks, self.ends.stopping)

    def follow(self, order: Order) -> Report:
        lockstep, deadline, streams = order.lockstep, monotonic() + _ALONE, global_streams()
        report = self._run(order.phase, order.parcels)
        while lockstep and report.status and not (report.parcels or report.trouble or report.saved):
            lockstep.note_status(self.index, report.status)
            phase = lockstep.next()
            if phase.shards != [self.index] or phase.work is Work.SAVE or monotonic() > deadline:
                break
            report = self._run(phase, [])
        drawn = tuple(name for name, state in global_streams().items() if state != streams.get(name, state))
        return report._replace(lockstep=lockstep, drawn=drawn)

    def _run(self, phase: Phase, parcels: list[bytes]) -> Report:
        ledger, post = self.ledger, self.post
        if ledger.phase < phase.number - 1:  # it sat out a phase, so the parcels use the real orders of its new actors
            self.applier.apply([])
        self.applier.apply([entry for parcel in parcels for entry in self.wire.read(parcel)])
        backlog = post.backlog - (post.ceiling - self.ceiling), self.agenda.envelopes
        if phase.work is not Work.TURNS:
            self.clock.move_to(phase.tick)
        if phase.work is Work.EVENTS:
            self.feed()
        elif phase.work in (Work.TURNS, Work.ROUND, Work.HOOKS) and not ledger.refusal:
            self._act(phase)
        self.checks.check_phase(thorough=phase.work is Work.SAVE)
        outgoing = ledger.take_outgoing()
        sent = {shard: parcel for shard, entries in enumerate(outgoing) if (parcel := self.wire.parcel(entries))}
        trouble = self._trouble()
        saved = self.whole.save_shard(self.applier.spawned) if phase.work is Work.SAVE and not trouble else None
        return Report(self.status(phase.number), sent, trouble, backlog, saved)

    def _act(self, phase: Phase) -> None:
        ledger, stepper = self.ledger, self.stepper
        mail = ledger.open(phase.number, is_round=phase.work is Work.ROUND)
        if phase.work is Work.TURNS:
            stepper.begin_tick(phase.tick)
            stepper.order.enter(BETWEEN_TICKS)  # the lockstep makes the rest of the tick, and may skip its end here
        elif phase.work is Work.HOOKS:
            stepper.end_tick()
            self.checks.hooks_have_run()
        else:
            for actor in sorted(mail, key=BY_ORDER):
                ledger.turn(actor.order)
                self.post.deliver_to(actor, mail[actor])
        ledger.close()

    def _trouble(self) -> Trouble | None:
        found: list[Any] = [(self.ledger.refusal, False), (self.ledger.failure, True)]
        troubles = [Trouble(one[0], failed, packing.pack_error(one[1], self.scenario)) for one, failed in found if one]
        return min(troubles, key=lambda trouble: trouble[:2], default=None)
