"""The coordinator of a sharded run: it places the actors, calls the phases, passes parcels on, and recovers.

It keeps the latest checkpoint, away from the workers. When one is lost, all shards start again from there; since
a run is the same every time, so is its result. At the end the shards' actors are put back into one world, here.
"""

from __future__ import annotations

import copy
import pickle
from collections.abc import Callable
from time import monotonic
from typing import Any, Final

from fsm_actors import limits
from fsm_actors.chart.durations import Duration, to_seconds
from fsm_actors.chart.handles import model_of
from fsm_actors.cluster import packing
from fsm_actors.cluster.connection import ClusterError, connected, cores
from fsm_actors.cluster.shards import saving
from fsm_actors.cluster.shards.hosts import DaskHosts, Hosts, Lost
from fsm_actors.cluster.shards.lockstep import Lockstep, Phase, Work
from fsm_actors.cluster.shards.saving import Checkpoint, Whole
from fsm_actors.cluster.shards.shard import Order, Report, Start
from fsm_actors.engine import logs
from fsm_actors.engine.clock import NEVER
from fsm_actors.errors import MailboxFull, UsageError, warn
from fsm_actors.runtime.core.options import positive
from fsm_actors.runtime.tick_order import TickOrder
from fsm_actors.scenario import Scenario

Placement = Callable[[str, int], int]
_LOSSES: Final = 4  # in a row, with no checkpoint between them, after which the run itself is taken to be the cause
_SAVING_SHARE: Final = 0.05  # of the time, at most, unless the caller sets the interval
_INTERVAL: Final = 5.0


def run_sharded(
    scenario: packing.ScenarioLike,
    shards: int,
    *,
    cluster: Any = None,
    shard_of: Placement | None = None,
    checkpoint_every: Duration | None = None,
) -> dict[str, Any]:
    """Runs one scenario with its actors split over `shards` processes, and returns the result.

    The result is what `run --json` prints without shards. Raises `UsageError` if shards could not give the same one.

    - `cluster` is a Dask `Client` or a scheduler's address. Without it, local processes are started for the run.
    - `shard_of(name, shards)` chooses the shard of each actor that has no parent, in place of the scenario's choice.
    - `checkpoint_every` is the real time between the snapshots from which the run recovers if it loses a worker.
    """
    interval = None if checkpoint_every is None else to_seconds(checkpoint_every)
    coordinator = Coordinator(packing.opened(scenario), shards, shard_of, interval)
    with connected(cluster, min(shards, max(cores(), 2))) as client:
        hosts = DaskHosts(client)
        try:
            coordinator.run(hosts)
        finally:
            hosts.close()
    return coordinator.result()


class Coordinator:
    def __init__(
        self, scenario: Scenario, shards: int, shard_of: Placement | None = None, interval: float | None = None
    ) -> None:
        if positive("shards", shards) > limits.SHARDS:
            raise UsageError(f"a world has at most {limits.SHARDS:,} shards, not {shards:,}; use one for each core")
        self.shards, self.packed = shards, packing.pack(scenario)
        self.whole = whole = Whole(self.packed)
        self.digest = whole.run.world.digest()
        self.checkpoint: Checkpoint = {"homes": self._homes(shard_of or whole.run.scenario.bindings.get("shard_of"))}
        end = NEVER if whole.run.last_tick is None else whole.run.last_tick
        order = TickOrder(whole.kernel.stepper.order.max_rounds)
        self.resumption = Lockstep(end, order, 0 if whole.run.feed.sent_now else None)
        schemas = [model_of(chart).schema for chart in whole.charts]
        # A snapshot leaves transient fields out, so only a run from the start is sure to have the same ones.
        forgetful = any(schema.field(name).transient for schema in schemas for name in schema.names())
        self.interval = float("inf") if forgetful else interval
        self.losses = self.barriers = 0
        self.drawn: set[str] = set()  # the global generators of which the user has been warned

    def _homes(self, shard_of: Placement | None) -> list[list[int]]:
        """The orders of each shard's actors. By default they are dealt out in turn, in the order of their names."""
        homes: list[list[int]] = [[] for _ in range(self.shards)]
        founders = self.whole.founders
        roots = sorted((actor for actor in founders if actor.spawner is None), key=lambda actor: actor.name)
        place = {}
        for number, actor in enumerate(roots):
            place[actor] = shard = shard_of(actor.name, self.shards) if shard_of else number % self.shards
            if not hasattr(shard, "__index__") or not 0 <= shard < self.shards:
                advice = f"return a whole number from 0 to {self.shards - 1}"
                raise UsageError(f"shard_of({actor.name!r}, {self.shards}) gave {shard!r:.60}; {advice}")
        for actor in founders:
            homes[place.setdefault(actor, place[actor.spawner or actor])].append(actor.order)
        return homes

    def run(self, hosts: Hosts) -> None:
        while True:
            try:
                self._run_from_checkpoint(hosts)
                return
            except Lost as loss:
                self.losses += 1
                tick = self.resumption.tick
                if self.losses >= _LOSSES:
                    advice = "the run may be what ends them, as by using up their memory; use more shards or workers"
                    raise ClusterError(f"lost a worker {_LOSSES} times after tick {tick} ({loss}); {advice}") from None
                logs.report("warning", "lost a worker; going back to the last checkpoint", tick=tick)

    def result(self) -> dict[str, Any]:
        return self.whole.result(self.checkpoint, self.resumption.stopping)

    def _run_from_checkpoint(self, hosts: Hosts) -> None:
        hosts.open(self.shards)
        starts = {n: Start(self.packed, n, self.shards, self.digest, self.checkpoint) for n in range(self.shards)}
        lockstep, reports = copy.deepcopy(self.resumption), self._call(hosts, starts)
        _raise_first(list(reports.values()))
        lockstep.statuses = [report.status for report in reports.values() if report.status]
        lockstep.stopping |= lockstep.statuses[0].stopping
        parcels: dict[int, list[bytes]] = {}
        save_at = monotonic() + (_INTERVAL if self.interval is None else self.interval)
        while True:
            began = monotonic()
            lockstep.wants_checkpoint = began >= save_at
            phase = lockstep.next()
            lockstep, reports = self._phase(hosts, lockstep, phase, parcels)
            if any(report.trouble for report in reports.values()):
                lockstep.call(Work.APPLY)  # a failure may come from a claim that turns out to be wrong
                _, later = self._phase(hosts, lockstep, lockstep.next(), parcels)
                _raise_first([*reports.values(), *later.values()])
            self._check_ceiling(list(reports.values()))
            if phase.work is Work.SAVE:
                self.checkpoint = saving.merge([report.saved for report in reports.values() if report.saved])
                self.resumption, self.losses = copy.deepcopy(lockstep), 0
                if lockstep.is_over:
                    return
                spent = monotonic() - began
                save_at = monotonic() + (
                    max(_INTERVAL, spent / _SAVING_SHARE) if self.interval is None else self.interval
                )

    def _phase(
        self, hosts: Hosts, lockstep: Lockstep, phase: Phase, parcels: dict[int, list[bytes]]
    ) -> tuple[Lockstep, dict[int, Report]]:
        lockstep.addressed.clear()
        lent = lockstep if len(phase.shards) == 1 and phase.work is not Work.APPLY else None
        reports = self._call(hosts, {shard: Order(phase, parcels.pop(shard, []), lent) for shard in phase.shards})
        for shard, report in reports.items():
            lockstep = report.lockstep or lockstep
            self._warn_of_draws(report)
            if report.status:
                lockstep.note_status(shard, report.status)
            for addressee, parcel in report.parcels.items():
                parcels.setdefault(addressee, []).append(parcel)
        lockstep.addressed.update(parcels)
        return lockstep, reports

    def _call(self, hosts: Hosts, orders: dict[int, Start] | dict[int, Order]) -> dict[int, Report]:
        self.barriers += 1
        answers = hosts.call({shard: pickle.dumps(order, pickle.HIGHEST_PROTOCOL) for shard, order in orders.items()})
        return {shard: pickle.loads(answer) for shard, answer in answers.items()}

    def _warn_of_draws(self, report: Report) -> None:
        for module in report.drawn:
            if module not in self.drawn:
                self.drawn.add(module)
                warn(
                    f"the run draws from the global generator of `{module}`, of which each shard has its own, so "
                    "the result may differ from that of one process; draw from me.random instead"
                )

    def _check_ceiling(self, reports: list[Report]) -> None:
        ceiling = self.whole.kernel.post.ceiling
        waiting, delayed = map(sum, zip(*(report.backlog for report in reports), strict=True))
        if waiting >= ceiling or delayed > ceiling:
            advice = "look for mail that multiplies, or raise `limits: {mail: ...}`"
            raise MailboxFull(f"{max(waiting, delayed):,} messages are waiting on the shards; {advice}")


def _raise_first(reports: list[Report]) -> None:
    if troubles := [report.trouble for report in reports if report.trouble]:
        raise packing.unpack_error(min(troubles, key=lambda trouble: trouble[:2]).error)
