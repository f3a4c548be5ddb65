"""The order of turns: `activation="random"` and stages."""

import json
import signal
from collections import Counter

import anyio
import pytest

from fsm_actors import Chart, Every, Observer, Restart, UsageError, World

TIMINGS = pytest.mark.parametrize("timing", ["tick", "exact"])


def shuffled(**options):
    return World(1, headless=True, shared=[], **{"activation": "random", "timing": "tick", **options})


def sign(me):
    me.shared.append(me.ref.name)


def updating(update=sign):
    chart = Chart("walker")
    chart.on_update(update)
    return chart


# Fairness


def racer(way):
    chart = Chart("racer").on("go", do=sign)
    match way:
        case "turns":
            chart.on_update(sign)
        case "timers":
            chart.every(1, do=sign)
        case "rounds":
            chart.subscribe("go")
        case "delayed mail":
            chart.on("start", do=lambda me: me.send_after(1, "judge", "claim")).subscribe("start")
        case "wake-ups":

            @chart.task
            async def sleep(me):
                while True:
                    await me.sleep(1)
                    sign(me)

    return chart


@pytest.mark.slow
@pytest.mark.anyio
@TIMINGS
@pytest.mark.parametrize("way", ["turns", "timers", "rounds", "delayed mail", "wake-ups"])
async def test_each_order_of_three_is_as_likely_as_any_other(way, timing, mock_clock):
    chart, judge = racer(way), Chart("judge").on("claim", do=lambda me: me.shared.append(me.sender.name))
    async with shuffled(timing=timing) as world:
        for name in "abc":
            world.spawn(chart, name)
        world.spawn(judge, "judge")
        if way in ("rounds", "delayed mail"):
            world.after_tick(lambda world: world.publish("go" if way == "rounds" else "start"))
        await world.run(ticks=601)
        orders = ["".join(world.shared[start : start + 3]) for start in range(0, 1800, 3)]
    counts = Counter(orders)
    assert len(counts) == 6 and all(sorted(order) == list("abc") for order in counts)
    assert sum((count - 100) ** 2 / 100 for count in counts.values()) < 20.5  # chi-squared, 5 degrees, at 0.1%
    assert 64 < sum(map(str.__eq__, orders, orders[1:])) < 136  # an order repeats by chance, within four deviations


def test_the_seed_decides_the_order_and_the_default_is_spawn_order():
    def order(**options):
        world, chart = shuffled(**options), updating()
        for name in "abcdefgh":
            world.spawn(chart, name)
        world.step()
        return "".join(world.shared)

    assert order(seed=1) == order(seed=1) != order(seed=2)
    assert order(activation="ordered") == "abcdefgh"


@pytest.mark.anyio
@TIMINGS
async def test_looking_at_a_shuffled_run_does_not_change_it(timing):
    chart = updating(lambda me: me.send(me.random.choice("abcd"), "pass", hops=2))
    chart.state("here").after("random.uniform(0, 2)", to="there")
    chart.state("there").after("random.uniform(0, 2)", to="here")

    @chart.handle("pass")
    def pass_on(me, event):
        sign(me)
        for name in me.random.sample("abcd", event.hops):
            me.send(name, "pass", hops=event.hops - 1)

    class Watcher(Observer):
        def on_step(self, step):
            pass

    async def keep_waiting(ref):
        while True:
            await ref.wait_for("there")
            await ref.wait_for("here")

    async def trace(way):
        async with shuffled(timing=timing) as world, anyio.create_task_group() as tasks:
            refs = [world.spawn(chart, name) for name in "abcd"]
            if way == "observed":
                world.observe(Watcher())
            for ref in refs if way == "awaited" else ():
                tasks.start_soon(keep_waiting, ref)
            await world.run(ticks=20)
            tasks.cancel_scope.cancel()
            return list(world.shared[:400])

    assert await trace("plain") == await trace("observed") == await trace("awaited")


# Mail between turns


@TIMINGS
def test_the_mail_of_a_turn_is_handled_before_the_next_turn(timing):
    world, chart = shuffled(timing=timing), updating(lambda me: (sign(me), me.send("echo", "call")))
    chart.on("answer", do=sign)
    world.spawn(Chart("echo").on("call", do=lambda me: me.send(me.sender, "answer")), "echo")
    for name in "abcde":
        world.spawn(chart, name)
    world.step(3)
    assert len(world.shared) == 30 and world.shared[::2] == world.shared[1::2]


@pytest.mark.parametrize("activation", ["ordered", "random"])
def test_lower_stages_go_first_with_mail_in_between_and_outlast_a_snapshot(activation):
    chart = updating(lambda me: (sign(me), me.send("late", "note")))
    chart.on("note", do=lambda me: me.shared.append("mail"))
    world = shuffled(activation=activation)
    for name, options in {"late": {"stage": 5}, "usual": {}, "early": {"stage": -1}}.items():
        world.spawn(chart, name, **options)
    world.step()
    world = World.restore(json.loads(json.dumps(world.snapshot())), [chart], headless=True)
    world.step()
    assert world.shared == ["early", "mail", "usual", "mail", "late", "mail"] * 2


def test_mail_within_a_stage_waits_for_its_end():
    chart = updating(lambda me: (sign(me), me.send("c", "note")))
    chart.on("note", do=lambda me: me.shared.append("."))
    world = shuffled(activation="ordered")
    for name, stage in zip("cab", (1, 0, 0), strict=True):
        world.spawn(chart, name, stage=stage)
    world.step()
    assert "".join(world.shared) == "ab..c."


@TIMINGS
def test_a_run_goes_on_from_a_snapshot_with_turns_waiting(timing):
    interrupts = []

    def act(me):
        sign(me)
        me.send("a", "note")
        if interrupts:
            signal.raise_signal(interrupts.pop())

    def hooked(world):
        world.after_tick(lambda world: world.shared.append("hook"), every=1)
        return world

    def populated():
        world = hooked(shuffled(timing=timing))
        for name in "abcde":
            world.spawn(chart, name)
        return world

    chart = Chart("racer").on("note", do=lambda me: me.shared.append(".")).every(0.75, do=act)
    (expected := populated()).step(3)
    world, handler = populated(), signal.signal(signal.SIGINT, signal.default_int_handler)
    interrupts.append(signal.SIGINT)
    try:
        with pytest.raises(KeyboardInterrupt):
            world.step(3)
    finally:
        signal.signal(signal.SIGINT, handler)
    saved = json.loads(json.dumps(world.snapshot()))
    assert sum("turn" in actor for actor in saved["actors"]) >= 3
    assert ("mid_moment" in saved) == (timing == "exact")
    world = hooked(World.restore(saved, [chart], headless=True))
    world.step(3 - world.tick)
    assert (world.shared, world.digest()) == (expected.shared, expected.digest())


MEDDLING = {  # what is done to an actor in tick 2 before its turn, and the times of its turns up to tick 5
    "pause": (lambda ref: ref.pause(), [1, 4, 5]),  # it is resumed after tick 3
    "pause and resume": (lambda ref: (ref.pause(), ref.resume()), [1, 2, 3, 4, 5]),
    "stop": (lambda ref: ref.stop(), [1]),
    "restart": (lambda ref: ref.send_nowait("fail"), [1, 2, 3, 4, 5]),
    "brief handler": (lambda ref: ref.send_nowait("work", seconds=0), [1, 2, 3, 4, 5]),
    "long handler": (lambda ref: ref.send_nowait("work", seconds=2), [1, 4, 4, 4, 5]),
}


@pytest.mark.anyio
@TIMINGS
@pytest.mark.parametrize("activation", ["ordered", "random"])
@pytest.mark.parametrize("what", MEDDLING)
async def test_no_turn_is_lost_or_doubled_by_mail_between_turns(what, activation, timing, mock_clock):
    meddle, expected = MEDDLING[what]
    victim = updating(lambda me: me.shared.append(me.now))
    victim.on("fail", do=lambda: 1 / 0)

    @victim.handle("work")
    async def work(me, event):
        await me.sleep(event.seconds)

    async with shuffled(activation=activation, timing=timing) as world:
        ref = world.spawn(victim, stage=1, on_error=Restart())
        world.spawn(updating(lambda me: me.now == 2 and meddle(ref) and None))
        await world.run(ticks=3)
        ref.resume()
        await world.run(ticks=2)
        assert world.shared == expected


@TIMINGS
def test_update_strategies_keep_their_turns_and_their_time(timing):
    def turns(activation):
        world = shuffled(timing=timing, activation=activation)
        chart = updating(lambda me, dt: me.shared.append((me.ref.name, me.now, dt)))
        for number in range(6):
            world.spawn(chart, update=Every(1 + number % 3))
        world.step(12)
        return sorted(world.shared)

    assert turns("random") == turns("ordered")


def test_wrong_options_are_refused():
    with pytest.raises(UsageError, match=r"activation cannot be 'randm'.*random"):
        World(activation="randm")
    with pytest.raises(UsageError, match="stage must be a whole number"):
        shuffled().spawn(updating(), stage=1.5)
