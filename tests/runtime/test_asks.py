"""Every ask ends: with a reply, or with an error that says why there is none."""

import asyncio
import functools

import anyio
import pytest

from fsm_actors import BUBBLE, ActorStopped, Chart, Deadlock, Unhandled, World
from tests.runtime.charts import PUPPET, Boom, notes, tasked

pytestmark = pytest.mark.anyio


async def test_the_reply_is_the_first_that_is_not_none_in_document_order(either):
    chart = Chart("c", parallel=True)
    for name, reply in (("a", None), ("b", BUBBLE), ("c", 0), ("d", "late")):
        chart.state(name).handle("q")(lambda me, event, reply=reply: reply)
    chart.on("plain")
    async with either:
        ref = either.spawn(chart)
        assert await ref.ask("q") == 0
        assert await ref.ask("plain") is None
        with pytest.raises(Unhandled, match="did not take 'typo'"):
            await ref.ask("typo")
        assert (ref.alive, either.stats.unhandled) == (True, 1)


async def test_a_deferred_ask_stays_open(either):
    chart = Chart("c")
    chart.state("closed").defer("q").after(0.003, to="open")
    chart.state("open").handle("q")(lambda: "at last")
    async with either:
        assert await either.spawn(chart).ask("q") == "at last"


async def test_reply_later_keeps_an_ask_open_and_a_second_reply_is_harmless(either):
    chart = Chart("c", data={"reply": None})
    chart.state("idle").handle("q")(lambda me: (setattr(me.data, "reply", me.reply_later()), me.goto("thinking"))[1])
    chart.state("thinking").after(0.003, to="idle", do=[lambda me: me.data.reply(42), lambda me: me.data.reply(0)])
    async with either:
        assert await either.spawn(chart).ask("q") == 42
        with pytest.raises(Boom):
            await either.spawn(PUPPET).ask("do", run=lambda me: me.reply_later().fail(Boom()))


async def test_an_async_handler_can_reply_later(world):
    async def promise(me):
        await me.sleep(1)
        reply = me.reply_later()
        me.send_after(1, me.ref, "do", run=lambda me: reply("kept"))

    async with world:
        assert await world.spawn(PUPPET).ask("later", run=promise) == "kept"
        assert world.now == 2


@pytest.mark.parametrize("event", ["do", "later"])
@pytest.mark.parametrize(("on_error", "alive"), [("resume", True), ("stop", False), ("restart", True)])
async def test_the_handlers_error_reaches_the_caller_and_the_policy_applies_too(either, event, on_error, alive):
    async with either:
        ref = either.spawn(PUPPET, on_error=on_error)
        with pytest.raises(ZeroDivisionError):
            await ref.ask(event, run=lambda me: 1 / 0)
        await either.run(ticks=1)
        assert (ref.alive, either.stats.restarts) == (alive, on_error == "restart")


async def test_all_open_asks_fail_at_a_stop(either):
    chart = Chart("c")
    chart.defer("deferred")
    chart.handle("promised")(lambda me: me.reply_later() and None)

    @chart.handle("running")
    async def running(me):
        await me.sleep("1h")

    async def ask(name):
        with pytest.raises(ActorStopped, match=rf"\(stopped\) before it could answer '{name}'"):
            await ref.ask(name)

    async with either, anyio.create_task_group() as group:
        ref = either.spawn(chart)
        for name in ("deferred", "promised", "running", "queued"):
            group.start_soon(ask, name)
            await either.sleep(0.002)
        ref.stop()


async def test_a_deferred_ask_says_that_the_machine_finished(world):
    chart = Chart("c")
    chart.state("a").defer("q").after(1, to=chart.state("over", final=True))
    with pytest.raises(ActorStopped, match=r"\(finished\)"):
        await world.spawn(chart).ask("q")


async def test_an_ask_raises_its_handlers_error_even_if_a_rule_takes_that(world):
    chart = Chart("c").on("error.execution")
    chart.handle("q")(lambda: 1 / 0)
    async with world:
        ref = world.spawn(chart)
        with pytest.raises(ZeroDivisionError):
            await ref.ask("q")
        assert ref.alive


async def test_an_ask_to_oneself_is_a_deadlock(either):
    async with either:
        with pytest.raises(Deadlock, match="'me' -> 'me'"):
            await either.spawn(PUPPET, "me", on_error="resume").ask("later", run=lambda me: me.ask(me.ref, "go"))


async def test_a_cycle_of_asks_is_a_deadlock_at_once_and_names_the_actors(either):
    def via(first, *rest):
        return lambda me: me.ask(first, "later", run=via(*rest) if rest else None)

    async with either:
        refs = [either.spawn(PUPPET, name, on_error="resume") for name in "abc"]
        with pytest.raises(Deadlock, match="'c' -> 'a' -> 'b' -> 'c'"):
            await refs[0].ask("later", run=via("b", "c", "a"))
        assert [await ref.ask("do", run=lambda me: 1) for ref in refs] == [1, 1, 1]


@pytest.mark.parametrize("way", ["a", "ba"])
async def test_an_ask_from_inside_a_call_is_a_link_in_a_cycle(way):
    async def outside():
        return await world[way[0]].ask("later", run=lambda me: me.ask("a", "go"))

    async with World(shared=[]) as world:
        first, _ = (world.spawn(PUPPET, name, on_error="resume") for name in "ab")
        with pytest.raises(Deadlock, match="'a' -> 'a'" if way == "a" else "'b' -> 'a' -> 'b'"):
            await first.ask("later", run=lambda me: me.call(outside))


async def test_asking_back_an_actor_whose_task_asks_is_no_deadlock(either):
    async def work(me):
        return await me.ask("helper", "later", run=lambda helper: helper.ask(helper.sender, "ping"))

    async with either:
        either.spawn(PUPPET, "helper")
        ref = either.spawn(tasked(work))
        await ref.wait_for("done")
        assert ref.data.result == "pong"


@pytest.mark.parametrize("wait", [lambda me: me.ref.join(), lambda me: me.ref.wait_for("busy")])
async def test_a_handler_that_waits_for_its_own_actor_is_told(world, wait):
    async with world:
        with pytest.raises(Deadlock):
            await world.spawn(PUPPET, on_error="resume").ask("later", run=wait)


@pytest.mark.parametrize("closed_by", ["wait", "ask"])
async def test_a_cycle_through_wait_for_is_a_deadlock_too(either, closed_by):
    async def wait_for_b(me):
        me.send("b", "later", run=lambda me: me.ask("a", "go"))
        await either["b"].wait_for("idle")

    def ask_b(me):
        return me.ask("b", "later", run=lambda me: either["a"].wait_for("idle"))

    async with either:
        first, second = (either.spawn(PUPPET, name, on_error="stop") for name in "ab")
        first.send_nowait("later", run=ask_b if closed_by == "wait" else wait_for_b)
        await second.join()
        assert isinstance(second.error, Deadlock)


async def test_an_async_handler_under_a_plain_decorator_is_awaited(world):
    chart = Chart("c")
    chart.handle("q")(functools.wraps(slowly)(lambda *given: slowly(*given)))
    async with world:
        assert await world.spawn(chart).ask("q") == "late"


async def slowly(me):
    await me.sleep(2)
    me.shared.append(("", "finished"))
    return "late"


async def test_a_timeout_reaches_the_caller_and_the_late_reply_is_harmless(mock_clock, either):
    async with either:
        ref = either.spawn(PUPPET)
        with pytest.raises(TimeoutError), either.fail_after(1):
            await ref.ask("later", run=slowly)
        assert (either.now, notes(either)) == (1, [])
        assert await ref.ask("do", run=lambda me: "sound") == "sound"
        assert notes(either) == ["finished"]


async def test_a_cancelled_caller_leaves_the_actor_sound(either):
    async with either:
        ref = either.spawn(PUPPET)
        with anyio.CancelScope() as scope:

            async def cancel_caller(me):
                scope.cancel()
                await me.sleep(0.003)
                return "late"

            await ref.ask("later", run=cancel_caller)
        assert scope.cancelled_caught
        assert await ref.ask("do", run=lambda me: "sound") == "sound"


async def test_a_caller_can_be_cancelled_natively_at_any_moment(only_asyncio, either):
    async def nap(me):
        await me.sleep(0)
        me.data.count += 1

    async with either:
        ref = either.spawn(PUPPET)
        for turns in range(1, 15):
            caller = asyncio.create_task(ref.ask("later", run=nap))
            for _ in range(turns):
                await asyncio.sleep(0)
            caller.cancel()
            await asyncio.wait([caller])
            assert await ref.ask("do", run=lambda me: me.data.count) == turns


async def test_an_actors_own_ask_can_time_out(world):
    async def impatient(me):
        with pytest.raises(TimeoutError), me.world.fail_after(1):
            await me.ask("slow", "later", run=slowly)
        return me.now

    async with world:
        world.spawn(PUPPET, "slow")
        assert await world.spawn(PUPPET).ask("later", run=impatient) == 1
        await world.run(5)
        assert notes(world) == ["finished"]
