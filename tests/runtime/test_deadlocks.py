"""Waits that do not end, and what it costs to find them."""

import asyncio
import warnings

import anyio
import pytest
from anyio.lowlevel import checkpoint

from fsm_actors import Chart, Deadlock, FsmWarning, Stalled, UsageError, World
from tests.counting import tracing
from tests.runtime.charts import PUPPET, tasked

pytestmark = [pytest.mark.anyio, pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")]


def by_join(world):
    world.spawn(PUPPET, "b").send_nowait("later", run=lambda me: world["a"].join())
    return lambda me: world["b"].join()


def by_deferral(world):
    async def prepare(me):
        await me.sleep(0.1)
        await me.ask("a", "go")

    chart = tasked(prepare)
    chart["working"].defer("question")
    world.spawn(chart, "b", on_error="stop")
    return lambda me: me.ask("b", "question")


def by_a_later_reply(world):
    chart = Chart("b")
    chart.state("idle").handle("question")(lambda me: (me.reply_later(), me.goto("busy"), None)[-1])
    chart.state("busy").task(lambda me: me.ask("a", "go"))
    world.spawn(chart, "b", on_error="stop")
    return lambda me: me.ask("b", "question")


CYCLES = [by_join, by_deferral, by_a_later_reply]


@pytest.mark.parametrize("build", CYCLES)
async def test_a_live_cycle_is_named_once_when_it_has_lasted_and_can_still_be_broken(mock_clock, caplog, build):
    async with World(rate=10, shared=[]) as world:
        first = world.spawn(PUPPET, "a", on_error="resume")
        first.send_nowait("later", run=build(world))
        await world.run(4.9)
        with pytest.warns(FsmWarning, match="waited for each other for 5 s") as caught:
            await world.run(2.8)
        await world.run(30)
        assert len(caught) == caplog.text.count("waited for each other") == 1
        assert all(f"of the actor {name!r} waits for" in str(caught[0].message) for name in "ab")
        world["b"].stop()
        assert await first.ask("do", run=lambda me: "free") == "free"


@pytest.mark.parametrize("build", CYCLES)
async def test_a_headless_world_names_the_cycle_when_nothing_is_left(world, build):
    async with world:
        with pytest.raises(Stalled, match=r"wait for each other: .* 'a' waits for"):
            await world.spawn(PUPPET, "a").ask("later", run=build(world))


async def test_a_cycle_through_a_call_is_named_and_fails_the_world_if_warnings_are_errors(mock_clock):
    with pytest.raises(FsmWarning, match="'a' waits for 'a' to end"):
        async with World(rate=10, shared=[]) as world:
            ref = world.spawn(PUPPET, "a")
            await ref.ask("later", run=lambda me: me.call(wait_for_the_end, ref))


async def wait_for_the_end(ref):
    await ref.join()


async def test_long_waits_that_form_no_cycle_give_no_warning(mock_clock):
    async with World(rate=1, shared=[]) as world:
        for name, other in ("ab", "ba"):
            world.spawn(tasked(lambda me, other=other: world[other].join()), name)
        world.spawn(tasked(lambda me: me.ref.wait_for("failed")))
        world.spawn(PUPPET, "slow").send_nowait("later", run=lambda me: me.sleep(60))
        assert await world.spawn(PUPPET).ask("later", run=lambda me: me.ask("slow", "go")) is None
        assert world.now == 60


@pytest.mark.parametrize("closer", range(6))
async def test_a_ring_of_asks_is_a_deadlock_wherever_it_closes(world, closer):
    async def ask_next(me):
        number = int(me.ref.name)
        await me.sleep(2 if number == closer else 1)
        await me.ask(str((number + 1) % 6), "go")

    async with world:
        refs = [world.spawn(PUPPET, str(number), on_error="resume") for number in range(6)]
        for ref in refs:
            if ref is not refs[closer]:
                ref.send_nowait("later", run=ask_next)
        for _ in range(9):  # dead ends for the search from the other end
            world.spawn(PUPPET).send_nowait("later", run=lambda me: refs[closer].wait_for("busy"))
        with pytest.raises(Deadlock, match=" -> ".join(f"'{(closer + step) % 6}'" for step in range(7))):
            await refs[closer].ask("later", run=ask_next)


async def dial():
    raise OSError("refused")


@pytest.mark.parametrize("by_rule", [False, True])
async def test_calls_without_end_do_not_hold_virtual_time_for_ever(by_rule):
    async def poll(me):
        while True:
            await me.call(checkpoint)

    chart = tasked(lambda me: me.call(dial), error={"to": "working", "reenter": True}) if by_rule else tasked(poll)
    async with World(headless=True, max_rounds=10, stall_after=0.01) as world:
        world.spawn(chart, "client")
        with pytest.raises(Stalled, match=r"10 rounds of me\.call .* 'client' calls again"):
            await world.run(ticks=3)


@pytest.mark.parametrize(("actors", "calls", "patience"), [(30, 4, 0.001), (1, 50, 60)])
async def test_many_calls_that_end_take_no_virtual_time(mock_clock, actors, calls, patience):
    async def work(me):
        for _ in range(calls):
            await me.call(checkpoint)

    async with World(headless=True, max_rounds=5, stall_after=patience) as world:
        chart = tasked(work)
        refs = [world.spawn(chart) for _ in range(actors)]
        await world.run(ticks=0)
        assert all(ref.is_in("done") for ref in refs)


async def test_a_coroutine_from_until_does_not_count_as_true(world):
    async def never(world):
        return False

    for until in (never, lambda world: never(world)):
        with pytest.raises(UsageError, match="`until` returned <coroutine"):
            world.step(5, until=until)
    async with world:
        with pytest.raises(UsageError, match="`until` returned <coroutine"):
            await world.run(5, until=never)


async def test_a_task_that_returns_a_coroutine_fails(world):
    async def forgetful(me):
        return me.sleep(5)

    async with world:
        with warnings.catch_warnings(action="error"), pytest.raises(UsageError, match="return await"):
            await world.spawn(tasked(forgetful)).wait_for("done")


async def test_waits_for_different_states_end_in_the_order_in_which_they_began(world):
    chart = Chart("c")
    chart.state("before").after(1, to="outer")
    chart.state("outer").state("inner")

    async def watch(me):
        await world["c"].wait_for("inner" if me.ref.name in "ps" else "outer")
        me.shared.append(me.ref.name)

    async with world:
        world.spawn(chart, "c")
        for name in "pqrs":
            world.spawn(tasked(watch), name)
        with anyio.fail_after(60):
            await world.run(2)
    assert world.shared == list("pqrs")


async def ask_chain(world, size, backwards):
    async def ask_next(me):
        number = int(me.ref.name)
        await me.sleep(size - number if backwards else number + 1)
        await (me.ask(str(number + 1), "go") if number < size - 1 else me.sleep(2 * size))

    for number in range(size):
        world.spawn(PUPPET, str(number)).send_nowait("later", run=ask_next)
    await world.run(4 * size)


async def many_waits(world, size):
    chart = Chart("c")
    chart.state("a").after(1, to=chart.state("b"))
    ref = world.spawn(chart)
    await asyncio.gather(*(ref.wait_for("b") for _ in range(size)))


@pytest.mark.parametrize("case", [(ask_chain, True), (ask_chain, False), (many_waits,)])
def test_ten_times_the_waits_cost_about_ten_times_the_calls(case):
    async def calls(size):
        def count(frame, *_):
            nonlocal made
            made += "fsm_actors" in frame.f_globals.get("__name__", "")

        made = 0
        async with World(rate=1, headless=True, shared=[]) as world:
            with tracing(count, profile=True):
                await case[0](world, size, *case[1:])
        return made

    asyncio.run(calls(2))
    assert asyncio.run(calls(300)) < 11 * asyncio.run(calls(30))
