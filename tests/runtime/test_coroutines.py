"""Async handlers, state tasks, `me.call` and detached tasks."""

import asyncio
import threading
from contextlib import suppress

import anyio
import pytest
from anyio.lowlevel import checkpoint

from fsm_actors import BUBBLE, Chart, ChartError, Every, FsmError, Machine, Stalled, UnknownName, UsageError, World
from fsm_actors.testing import Trace
from tests.runtime.charts import PUPPET, Boom, boom, note, notes, puppet, tasked

pytestmark = pytest.mark.anyio


async def test_a_handler_has_its_actor_to_itself_while_others_go_on(mock_clock, headless):
    chart = puppet()
    chart.after(0.5, do=lambda me: note(me, f"timer of {me.ref.name} at {me.now:g}"))

    async def nap(me):
        await me.sleep(1)
        note(me, "woke")

    async with World(rate=10, headless=headless, shared=[]) as world:
        busy, free = world.spawn(chart, "busy"), world.spawn(chart, "free")
        busy.send_nowait("later", run=nap)
        busy.send_nowait("note", text="mail of busy")
        free.send_nowait("note", text="mail of free")
        await world.run(2)
    assert notes(world) == ["mail of free", "timer of free at 0.5", "woke", "timer of busy at 1", "mail of busy"]


async def test_the_ticks_that_a_handler_made_its_actor_miss_are_made_up(world):
    chart = puppet()
    chart.on_update("count += 1")
    async with world:
        ref = world.spawn(chart)
        await world.run(ticks=3)
        ref.send_nowait("later", run=lambda me: me.sleep(1))
        await world.run(ticks=9)
        assert ref.data.count == 3
        await world.run(ticks=8)
        assert ref.data.count == 20


async def test_a_handler_starts_once_the_machine_has_settled_and_its_goto_is_a_step_of_its_own(either):
    chart, trace = Chart("c", parallel=True), Trace()
    left, right = chart.state("left"), chart.state("right")
    right.state("a").on("e", to="b")
    right.state("b").always(to=right.state("c"))

    @left.state("x").handle("e")
    async def handle(me):
        me.goto("y")
        return me.ref.states

    left.state("y")
    either.observe(trace)
    async with either:
        assert await either.spawn(chart).ask("e") == ["left/x", "right/c"]
        assert [step.entered for step in trace.steps[1:]] == [("right/b",), ("right/c",), ("left/y",)]


async def test_the_handlers_of_two_regions_run_one_after_the_other(world):
    chart = Chart("c", parallel=True)
    for name, reply in (("a", None), ("b", "b")):

        @chart.state(name).handle("e")
        async def handle(me, event, name=name, reply=reply):
            await me.sleep(1)
            note(me, (name, me.now))
            return reply

    async with world:
        assert await world.spawn(chart).ask("e") == "b"
    assert notes(world) == [("a", 1), ("b", 2)]


async def test_returning_bubble_from_an_async_handler_is_an_error(world):
    async def decline(me):
        return BUBBLE

    async with world:
        with pytest.raises(UsageError, match="BUBBLE"):
            await world.spawn(PUPPET).ask("later", run=decline)


async def test_a_bad_request_raises_in_the_coroutine_or_fails_only_its_actor(world):
    async def bad_target(me):
        with pytest.raises((UnknownName, ChartError)):
            me.goto("nowhere")
        me.pop(result=object())

    async with world:
        ref, other = world.spawn(PUPPET, on_error="stop"), world.spawn(PUPPET)
        ref.send_nowait("later", run=bad_target)
        await ref.join()
        assert (type(ref.error), other.alive) == (UsageError, True)


def test_async_code_is_refused_where_it_cannot_run(world):
    async def guard(me):
        return True

    chart = Chart("c")
    with pytest.raises(ChartError, match="async"):
        chart.on("e", when=guard)
        world.spawn(chart)
    with pytest.raises(FsmError, match="World"):
        Machine(tasked(guard))
    with pytest.raises(FsmError, match="World"):
        Machine(PUPPET)
    world.spawn(tasked(guard))
    with pytest.raises(UsageError, match=r"await world\.run"):
        world.step()
    with pytest.raises(UsageError, match="async with"):
        anyio.run(lambda: world.run(1))


async def test_a_tasks_done_rule_sees_its_result_and_the_actor_answers_meanwhile(either):
    async def work(me):
        return await inbox.receive()

    async with either:
        inbox, ref = either.channel(), either.spawn(tasked(work))
        assert await ref.ask("ping") == "pong"
        inbox.send_nowait(42)
        await ref.wait_for("done")
        assert ref.data.result == 42


async def test_a_tasks_error_goes_to_its_rule_or_else_to_the_supervisor(either):
    async def fail(me):
        raise Boom

    async with either:
        rule = {"to": "failed", "when": lambda me, event: isinstance(event.error, Boom)}
        await either.spawn(tasked(fail, error=rule)).wait_for("failed")
        ref = either.spawn(tasked(fail), on_error="stop")
        await ref.join()
        assert isinstance(ref.error, Boom)


@pytest.mark.parametrize(("away", "back"), [("leave", "work"), ("dive", "surface")])
async def test_a_task_is_cancelled_when_its_state_exits_or_pauses_and_starts_anew(world, away, back):
    async def work(me):
        note(me, ("start", me.now))
        try:
            await me.sleep(10)
        finally:
            note(me, ("end", me.now))

    async with world:
        ref = world.spawn(tasked(work))
        for event in (away, back):
            await world.run(1)
            ref.send_nowait(event)
        await ref.wait_for("done")
    assert notes(world) == [("start", 0), ("end", 1), ("start", 2), ("end", 12)]


async def test_a_late_outcome_from_an_earlier_visit_is_dropped(world):
    async def work(me):
        me.data.count += 1
        if me.data.count == 1:
            me.send(me.ref, "leave")
            me.send(me.ref, "work")
            me.goto("failed")
            return "stale"
        await me.sleep(1)
        return "fresh"

    async with world:
        ref = world.spawn(tasked(work))
        await ref.wait_for("done")
        assert (ref.data.result, world.now) == ("fresh", 1)


@pytest.mark.parametrize("leave", [lambda me: me.goto("resting"), lambda me: me.stop(), lambda me: me.ref.stop()])
async def test_an_error_that_arrives_after_its_state_was_left_is_still_reported(either, leave):
    async def work(me):
        try:
            raise Boom
        finally:
            leave(me)

    trace = Trace()
    either.observe(trace)
    async with either:
        either.spawn(tasked(work), "task")
        either.spawn(PUPPET, "handler").send_nowait("later", run=lambda me: (me.ref.stop(), boom()))
        await either.run(ticks=2)
    assert sorted((name, type(error)) for name, error in trace.errors) == [("handler", Boom), ("task", Boom)]


async def test_a_live_task_does_not_run_on_once_its_state_has_been_left():
    async def work(me):
        await outside.wait()
        note(me, "ran on")

    outside = anyio.Event()
    async with World(rate=1000, shared=[]) as world:
        ref = world.spawn(tasked(work))
        await world.run(ticks=1)
        ref.send_nowait("leave")
        world.settle()
        outside.set()
        await world.run(ticks=1)
    assert notes(world) == []


async def test_the_me_of_a_handler_that_has_returned_refuses_to_move(world):
    async def leak(me):
        return me

    async with world:
        me = await world.spawn(PUPPET).ask("later", run=leak)
        with pytest.raises(UsageError, match="has returned"):
            me.goto("busy")


async def test_a_task_can_emit_set_and_move(either):
    async def work(me):
        me.set(count=1)
        me.emit("tick")
        await me.sleep("1h")

    async def move(me):
        me.goto("failed")

    chart = tasked(work)
    chart["working"].on("tick", when="count == 1", to="resting")
    chart["resting"].task(move)
    async with either:
        await either.spawn(chart).wait_for("failed")


async def test_a_task_of_an_included_chart_keeps_its_own_data_across_awaits(world):
    async def work(me):
        for _ in range(3):
            await me.sleep(1)
            me.data.count += 1

    outer = Chart("outer", data={"count": 100}, parallel=True)
    outer.on_update("count += 1")
    outer.include(tasked(work), "left")
    outer.include(tasked(work), "right", data={"count": 10})
    async with world:
        ref = world.spawn(outer)
        await world.run(3)
        assert (ref.data.count, ref.data.left.count, ref.data.right.count) == (130, 3, 13)


async def test_an_hour_of_sleep_takes_no_real_time_and_sleepers_wake_in_one_order(world):
    async def work(me):
        for _ in range(3):
            await me.sleep("20m")
            note(me, me.ref.name)

    chart = tasked(work)
    async with world:
        for name in "cab":
            world.spawn(chart, name)
        await world["b"].wait_for("done")
    assert (world.now, "".join(notes(world))) == (3600, "cabcabcab")


async def test_task_groups_work_inside_a_task(world):
    async def work(me):
        async def child(seconds):
            for _ in range(2):
                await me.sleep(seconds)
                note(me, (seconds, me.now))

        async with anyio.create_task_group() as group:
            for seconds in (5, 2, 3):
                group.start_soon(child, seconds)
        async with anyio.create_task_group() as race:
            race.start_soon(child, 100)
            await me.sleep(1)
            race.cancel_scope.cancel()

    async with world:
        await world.spawn(tasked(work)).wait_for("done")
    assert (notes(world), world.now) == ([(2, 2), (3, 3), (2, 4), (5, 5), (3, 6), (5, 10)], 11)


async def test_gather_and_native_cancellation_work_inside_a_task(only_asyncio, world):
    async def work(me):
        results = await asyncio.gather(me.sleep(2), me.call(len, "abc"), me.ask("other", "do", run=lambda me: 1))
        note(me, (results, me.now))
        helper = asyncio.create_task(asyncio.sleep(1000))
        with suppress(asyncio.CancelledError):
            await me.sleep(100)
        helper.cancel()
        with anyio.CancelScope(shield=True):
            await helper  # raises a CancelledError that is not the world's

    async with world:
        other, ref = world.spawn(PUPPET, "other"), world.spawn(tasked(work))
        await world.run(5)
        ref.send_nowait("leave")
        await world.run(5)
        assert (notes(world), ref.alive, other.alive) == ([([None, 3, 1], 2)], True, True)


async def test_a_cancellation_behind_a_handlers_back_does_not_hang_its_actor(only_asyncio, either):
    async def doomed(me):
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    async with either:
        with pytest.raises(UsageError, match="cancelled by something"):
            await either.spawn(PUPPET, on_error="resume").ask("later", run=doomed)


@pytest.mark.parametrize("kind", [KeyboardInterrupt, SystemExit, pytest.fail.Exception])
async def test_what_is_no_exception_leaves_the_world_whatever_the_policy(either, kind):
    async def work(me):
        raise kind

    with pytest.raises(kind):
        async with either:
            either.spawn(tasked(work, error="failed"), on_error="resume")
            await either.run(60)


async def test_an_error_in_the_clean_up_of_a_cancelled_task_is_reported(world):
    async def work(me):
        try:
            await me.sleep(10)
        finally:
            raise Boom

    trace = Trace()
    world.observe(trace)
    async with world:
        ref = world.spawn(tasked(work, error="failed"))
        await world.run(1)
        ref.send_nowait("leave")
        await world.run(1)
        assert (ref.states, [type(error) for _, error in trace.errors]) == (["resting"], [Boom])


async def test_call_runs_sync_functions_in_a_thread_and_hands_on_errors(either):
    async def double(number, *, times):
        return number * times

    async def work(me):
        with pytest.raises(ZeroDivisionError):
            await me.call(divmod, 1, 0)
        return await me.call(threading.get_ident) != threading.get_ident(), await me.call(double, 2, times=3)

    async with either:
        assert await either.spawn(PUPPET).ask("later", run=work) == (True, 6)


async def test_headless_time_stands_still_for_calls_which_overlap_and_return_in_order(mock_clock, world):
    async def work(me):
        await me.call(anyio.sleep, me.data.count)  # longer than `stall_after`
        note(me, (me.data.count, me.now))

    chart = tasked(work)
    async with world:
        for seconds in (30, 10, 20):
            world.spawn(chart, data={"count": seconds})
        await world.run(1)
    assert (notes(world), anyio.current_time()) == ([(30, 0), (10, 0), (20, 0)], 30)


async def test_a_task_that_calls_for_ever_does_not_keep_an_ask_waiting(world):
    async def work(me):
        while True:
            await me.call(checkpoint)
            me.data.count += 1

    async with world:
        ref = world.spawn(tasked(work))
        while ref.data.count < 5:
            assert await ref.ask("ping") == "pong"
        assert world.tick == 0


async def test_a_call_cannot_wait_on_a_headless_world(world):
    async with world:
        with pytest.raises(UsageError, match="stands still"):
            await world.spawn(PUPPET).ask("later", run=lambda me: me.call(lambda: world.sleep(1)))


async def test_whatever_else_holds_up_time_is_stalled_with_actor_and_line():
    async def work(me):
        await anyio.sleep_forever()

    line = work.__code__.co_firstlineno + 1
    with pytest.raises(Stalled, match=rf"'stuck'.*test_coroutines.py:{line}; .*me\.call"):
        async with World(headless=True, stall_after=0.02) as world:
            world.spawn(tasked(work), "stuck")
            await world.run(1)


async def test_a_detached_task_holds_nothing_up_and_its_mail_comes_from_outside(world):
    async def work(me):
        await outside.wait()
        me.set(count=1)
        me.send("other", "go")
        await me.sleep(1)
        return me.data.count

    outside = anyio.Event()
    async with world:
        other, ref = world.spawn(PUPPET, "other"), world.spawn(tasked(work, detached=True))
        await world.run("1h")
        outside.set()
        await other.wait_for("busy")
        await ref.wait_for("done")
        assert (ref.data.result, world.now) == (1, 3601)


async def test_a_detached_task_is_cancelled_with_its_state(either):
    async def work(me):
        try:
            await anyio.sleep_forever()
        finally:
            ended.set()

    ended = anyio.Event()
    async with either:
        ref = either.spawn(tasked(work, detached=True))
        await either.run(ticks=1)
        await ref.ask("leave")
        with anyio.fail_after(20):
            await ended.wait()


@pytest.mark.parametrize("update", [None, Every(10)])
async def test_a_poll_that_leads_to_an_async_handler_loses_no_update(world, update):
    chart = Chart("c", data={"time": 0.0, "first": True})
    chart.on_update("time += dt")
    chart.poll(when="first", do=["first = false", "emit('slow')"])

    @chart.handle("slow")
    async def slow(me):
        pass

    async with world:
        ref = world.spawn(chart, update=update)
        await world.run(seconds=3)
        assert ref.data.time == pytest.approx(3)
