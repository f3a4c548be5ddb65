"""On random charts, a durable actor does what an actor of a `World` does, however often it is stored and loaded.

A `World` cannot undo an event. So after one that fails, it is run anew without that event.
"""

import random
from collections import Counter

import pytest

from fsm_actors import IllegalTransition, Livelock, StackOverflow, World
from fsm_actors.durable import DurableWorld
from tests.engine import charts
from tests.engine.charts import EVENTS, Planned, Rule

pytestmark = pytest.mark.anyio
SEEDS = 4
FAILURES = (Planned, IllegalTransition, Livelock, StackOverflow)


def tree_without_ticks(seed):
    """Its polls become timers. Most trees take their own errors, so that they get far."""
    tree = (charts.grow_called if seed % 2 else charts.grow)(seed)
    for node in tree.walk():
        node.hooks = {kind: deed for kind, deed in node.hooks.items() if kind not in ("update", "paused")}
        for rule in node.rules:
            rule.trigger = "after" if rule.trigger == "poll" else rule.trigger
            rule.events = rule.events if rule.trigger == "gather" else ()  # a World keeps its event set until a tick
    if seed % 3:
        tree.rules.append(Rule(tree, "on", "error.*"))
    return tree


def build(tree, log):
    def spoil(me):
        me.emit(EVENTS[len(log) % len(EVENTS)])
        me.data.runs += 1
        raise Planned("spoil")

    return charts.build(tree, log).on("spoil", do=spoil, priority=9)


class Ordinary:
    """An actor in a world whose first tick is too far off to matter. Its script has events and seconds to wait."""

    def __init__(self, tree):
        self.log, self.script = [], []
        self.chart = build(tree, self.log)

    def begin(self):
        self.log.clear()
        self.world = World(rate=0.001, headless=True, timing="exact")
        self.ref = self.world.spawn(self.chart, "A")
        self.world.settle()
        for move in self.script:
            self._make(move)

    def make(self, move):
        """Returns whether it worked. If not, it is undone."""
        try:
            self._make(move)
        except FAILURES:
            self.begin()
            return False
        self.script.append(move)
        return True

    def _make(self, move):
        if isinstance(move, str):
            self.ref.send_nowait(move)
            self.world.settle()
        else:
            self.world.step(seconds=move)


async def compare(seed, database, clock):
    dice, tree, log, compared = random.Random(seed), tree_without_ticks(seed), [], Counter()
    ordinary, chart = Ordinary(tree), build(tree, log)

    async def opened():
        return await DurableWorld(database, [chart], clock=clock, cache=dice.randint(0, 1), prefix=f"s{seed}_").start()

    shop = await opened()
    try:
        try:
            ordinary.begin()
        except FAILURES as error:
            with pytest.raises(type(error)):
                await shop.spawn(chart, "A")
            return compared
        await shop.spawn(chart, "A")
        for number in range(25):
            seen, ref = await shop["A"].read(), ordinary.ref
            assert log == ordinary.log, seed
            assert (seen.alive, seen.outcome, repr(seen.data)) == (ref.alive, ref.outcome, repr(ref.data)), seed
            if not seen.alive:
                break
            assert seen.states == ref.states, seed
            move = dice.choice([*EVENTS * 2, "spoil", 0.25, 1, 4.5])
            if dice.random() < 0.1:
                await shop.aclose()
                shop = await opened()
            if isinstance(move, str):
                await shop["A"].send(move, number=number)
            else:
                clock.now += move
            await shop.settle()
            failed = [item for item in await shop.set_aside() if not item.error.startswith("ActorStopped")]
            worked = ordinary.make(move)
            if not (worked or failed) and any(node.defer for node in tree.walk()):
                break  # a deferred event that fails is tried again, and these guards do not raise twice
            assert worked == (not failed), (seed, failed)
            if [getattr(item.event, "number", None) for item in failed] == [number]:
                await shop.discard(failed[0])
                del log[len(ordinary.log) :]
            elif failed:  # a timer or an earlier event is set aside alone, which a World has no way to do
                break
            compared["undone" if failed else "events" if isinstance(move, str) else "waits"] += 1
    finally:
        await shop.aclose()
    return compared


async def test_a_durable_actor_does_what_an_ordinary_one_does(seeds, database, clock, monkeypatch):
    def perform_at_a_time(deed, log, me, place):
        log.append(f"at {me.age('tag')}, after {me.time_in_state}")
        return perform(deed, log, me, place)

    perform, compared = charts.perform, Counter()
    monkeypatch.setattr(charts, "perform", perform_at_a_time)
    for seed in seeds:
        compared += await compare(seed, database, clock)
    assert compared["events"] >= 8 * len(seeds) and compared["waits"] >= 2 * len(seeds) and compared["undone"], compared
