"""A sharded run gives the result of an unsharded one, whatever the actors do and wherever they are."""

import json
import random
from functools import cache

import pytest

from fsm_actors import MailboxFull, World
from fsm_actors.cluster import ClusterError
from fsm_actors.cluster.shards import shard
from fsm_actors.cluster.shards.run import Coordinator
from fsm_actors.scenario import load_scenario
from fsm_actors.scenario.reading import load_scenario_sources
from tests.cluster.support import CHAOS, TOWNS, Here, alone, program, sharded
from tests.effort import scaled

pytestmark = pytest.mark.filterwarnings("ignore:.* found an actor")  # some events are meant to miss


@cache
def chaos(rounds):
    sources = dict(load_scenario(CHAOS).sources)
    sources["scenario.yaml"] += f"limits: {{rounds: {rounds}}}\n".encode()
    return load_scenario_sources(sources)


def world(seed):
    draw = random.Random(seed)
    sets = [f"founders={draw.choice([3, 5, 8])}", f"hooks={draw.random() < 0.3}"]
    return chaos(draw.choice([1, 2, 1000, 1000])).vary(
        seed=seed, until=draw.choice([None, None, 0.3, 1.5, 3]), sets=sets
    )


@pytest.mark.parametrize("seed", range(scaled(10)))
def test_a_random_world_is_the_same_on_any_shards(seed):
    scenario, draw = world(seed), random.Random(seed)
    expected = alone(scenario)
    for shards in (1, 2, 4) if seed < scaled(1) else [draw.choice([2, 3, 4])]:
        result = sharded(scenario, shards, shard_of=lambda _, shards: draw.randrange(shards))
        assert result == expected
        assert list(result["actors"]) == list(expected["actors"])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(100, 100 + scaled(3)))
def test_a_random_world_goes_on_from_its_checkpoints(seed):
    scenario = world(seed).vary(until=None if seed % 2 else 3)
    trial = Here()
    sharded(scenario, 3, trial)
    hosts = Here(losses=random.Random(seed).sample(range(1, trial.calls + 1), 3))
    assert sharded(scenario, 3, hosts, interval=0) == alone(scenario)
    assert hosts.opened == 4


def test_a_loss_goes_back_no_further_than_the_last_checkpoint():
    scenario = load_scenario(TOWNS).vary(sets=["people=200"], until=20)
    whole = Here()
    sharded(scenario, 2, whole, interval=0)
    hosts = Here(losses=[whole.calls - 3])
    assert sharded(scenario, 2, hosts, interval=0) == alone(scenario)
    assert whole.calls < hosts.calls <= whole.calls + 5


def test_a_checkpoint_is_an_ordinary_json_snapshot():
    coordinator = Coordinator(world(7), 3)
    coordinator.run(Here())
    saved = json.loads(json.dumps(coordinator.checkpoint, allow_nan=False))
    restored = World.restore(saved["world"], coordinator.whole.charts, headless=True)
    assert restored.digest() == alone(world(7))["digest"]


def test_losing_workers_again_and_again_ends_the_run():
    with pytest.raises(ClusterError, match="lost a worker 4 times after tick 0"):
        sharded(world(0), 2, Here(losses=range(2, 100, 2)))


def test_transient_fields_survive_a_loss():
    scenario = program("""
        from dataclasses import dataclass

        @dataclass
        class Data:
            total: int = 0
            scratch: int = transient(default=0)

        chart = Chart("counter", data=Data)

        @chart.on_update
        def count(me):
            me.data.scratch += 1
            me.data.total += me.data.scratch

        def setup(world):
            world.spawn(chart), world.spawn(chart)
    """)
    assert sharded(scenario, 2, Here(losses=[8]), interval=0) == alone(scenario)


def test_a_run_with_no_until_ends_at_the_same_tick_wherever_a_loss_falls():
    scenario = program(
        """
        chart = Chart("waiter")
        waiting, idle = chart.state("waiting"), chart.state("idle")
        waiting.after(50, to=idle)
        waiting.on("go", to=idle)

        def setup(world):
            world.spawn(chart, "a"), world.spawn(chart, "b")
        """,
        "events: [{at: 1s, to: '*', send: go}, {at: 2s, to: a, send: go}, {at: 3s, to: a, send: go}]",
    )
    for loss in range(1, 12):
        assert sharded(scenario, 2, Here(losses=[loss]), interval=0) == alone(scenario)


def test_a_shard_that_sat_a_round_out_knows_its_newborn():
    scenario = program("""
        parent, child, greeter = Chart("parent"), Chart("child"), Chart("greeter")
        parent.state("young").after(0.1, do=lambda me: me.spawn(child))
        child.on_enter(lambda me: me.send(me.shared.greeter, "born"))
        child.on("welcome", do=lambda me: setattr(me.data, "welcomed", True))
        greeter.on("born", do=lambda me: me.send(me.sender, "welcome"))

        def setup(world):
            world.spawn(parent)
            world.shared.greeter = world.spawn(greeter)
    """)
    assert sharded(scenario, 2)["actors"]["parent-0/child-0"]["data"] == {"welcomed": True}


def test_charts_of_one_name_stay_apart_after_a_loss():
    scenario = program("""
        def counter(step):
            chart = Chart("counter")
            chart.on_update(lambda me: setattr(me.data, "n", me.data.n + step))
            return chart

        def setup(world):
            world.spawn(counter(1), "a", {"n": 0}), world.spawn(counter(7), "b", {"n": 0})
    """)
    result = sharded(scenario, 2, Here(losses=[8]), interval=0)
    assert [actor["data"]["n"] for actor in result["actors"].values()] == [10, 70]


CHATTER = """
    chart = Chart("talker")
    chart.state("talking").every(1, do=lambda me: me.send(me.data.to, "hello", left=20))
    chart.on("hello", when="event.left > 0", do=lambda me, event: me.send(me.sender, "hello", left=event.left - 1))

    def setup(world):
        world.spawn(chart, "a", {"to": "b"})
        world.spawn(Chart("idle"), "z")
        world.spawn(chart, "b", {"to": "a"})
"""


def test_a_shard_that_alone_has_work_needs_no_barriers(monkeypatch):
    monkeypatch.setattr(shard, "_ALONE", float("inf"))
    scenario, hosts = program(CHATTER, "until: 20s"), Here()
    assert sharded(scenario, 2, hosts, shard_of=lambda name, _: name == "z") == alone(scenario)
    assert hosts.calls == 3  # the start, all 420 phases, the end


def test_ticks_with_nothing_due_need_no_barriers():
    scenario, hosts = program(CHATTER.replace("every(1,", "every(100_000,"), "until: 200000s"), Here()
    assert sharded(scenario, 2, hosts) == alone(scenario)
    assert hosts.calls == 2 + 2 * 22


def test_the_failure_is_the_one_that_comes_first_without_shards():
    scenario = program("""
        chart = Chart("bomb")

        @chart.on_update
        def explode(me):
            raise ValueError(me.ref.name)

        def setup(world):
            world.spawn(chart, "z"), world.spawn(chart, "a")
    """)
    with pytest.raises(ValueError, match=r"^z\n") as caught:
        sharded(scenario, 2)
    assert "raised at rules.py:7" in caught.value.__notes__


def test_the_ceiling_on_mail_is_for_all_shards_together():
    python = """
        chart = Chart("flood")
        chart.on_update(lambda me: [me.send(me.ref, "drop") for _ in range(40)])

        def setup(world):
            [world.spawn(chart) for _ in range(4)]
    """
    scenario = program(python, "until: 1s\nlimits: {mail: 100}")
    for run in (alone, lambda scenario: sharded(scenario, 4)):
        with pytest.raises(MailboxFull, match="messages are waiting"):
            run(scenario)


@pytest.mark.parametrize(("event", "at"), [("quit", 0.5), ("quit", 1), ("other", 0.5)])
@pytest.mark.parametrize("loop", ["", "async def unused(): pass"])
def test_measure_sees_whether_the_world_was_stopped(event, at, loop):
    rules = """
        chart = Chart("c")
        chart.on("quit", do=lambda me: me.world.stop())
        def measure(world): return {"stopped": world.stopped}
    """
    events = f"events: [{{at: {at}, to: c-1, send: {event}}}, {{at: 0.6, to: c-0, send: other}}]"
    scenario = program(rules + f"    {loop}", f"until: 1s\nactors: [{{chart: chart, count: 2}}]\n{events}")
    assert sharded(scenario, 2)["measures"] == alone(scenario)["measures"] == {"stopped": event == "quit"}


def test_outcomes_add_up_over_shards_and_losses():
    scenario = program("""
        chart = Chart("c", {"wait": 0.0})
        chart.state("a").after("wait", to="z")
        chart.state("z", final=True)
        def setup(world):
            for number in range(8):
                world.spawn(chart, data={"wait": number / 5}, state="a" if number else "z")
        def measure(world):
            return world.outcomes()
    """)
    assert sharded(scenario, 3, Here([4]))["measures"] == alone(scenario)["measures"] == {"z": 6}
