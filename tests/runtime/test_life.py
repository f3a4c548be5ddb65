"""Names, children, watching, pauses, delayed mail and the many ways to end."""

import asyncio

import anyio
import pytest

from fsm_actors import Chart, UnknownName, UsageError, World
from fsm_actors.testing import Trace
from tests.runtime.charts import PUPPET, Boom, boom, do, notes, puppet, tasked

pytestmark = pytest.mark.anyio


def family(world, **options):
    parent = world.spawn(PUPPET, "parent", **options)
    first, second = do(world, parent, lambda me: [me.spawn(PUPPET, name) for name in ("first", "second")])
    do(world, first, lambda me: me.spawn(PUPPET, "grandchild"))
    world.shared.clear()
    return parent, first, second


def test_names_are_unique_and_made_from_the_parents_the_charts_and_a_count(world):
    world.spawn(PUPPET, "puppet-1")
    first, second = world.spawn(PUPPET), world.spawn(PUPPET)
    child = do(world, first, lambda me: me.spawn(PUPPET))
    assert [first.name, second.name, child.name] == ["puppet-0", "puppet-2", "puppet-0/puppet-0"]
    assert do(world, child, lambda me: me.parent) is first is world["puppet-0"]
    with pytest.raises(UsageError, match="already"):
        world.spawn(PUPPET, "puppet-0")
    first.stop()
    world.settle()
    assert world.spawn(PUPPET, "puppet-0") is not first


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mailbox": 0}, "from 1 up"),
        ({"on_error": "restrat"}, "did you mean 'restart'"),
        ({"mailbx": 1}, "did you mean 'mailbox'"),
        ({"name": ""}, "not empty"),
    ],
)
def test_a_bad_spawn_leaves_nothing_behind(world, options, message):
    with pytest.raises(UsageError, match=message):
        world.spawn(PUPPET, **options)
    assert world.actors == world.shared == []


def test_select_and_counts(world):
    other = Chart("other")
    other.state("busy")
    first, second, third = world.spawn(PUPPET), world.spawn(other), world.spawn(PUPPET)
    third.send_nowait("go")
    world.settle()
    assert world.actors == [first, second, third]
    assert world.select(chart=PUPPET) == world.select(chart="puppet") == [first, third]
    assert (world.select(state="busy"), world.select(PUPPET, "busy")) == ([second, third], [third])
    assert world.counts() == {"idle": 1, "busy": 2}
    with pytest.raises(UnknownName):
        world.select(state="bussy")


def test_an_actor_whose_machine_finishes_stops_and_its_data_stays_readable(world):
    ref = world.spawn(PUPPET, data={"count": 5})
    ref.send_nowait("finish")
    world.settle()
    assert (ref.alive, ref.outcome, ref.reason, ref.states, ref.data.count) == (False, "over", "finished", [], 5)
    assert world.actors == []


@pytest.mark.parametrize("end", ["stop", "me.stop", "boom", "close"])
def test_children_stop_before_their_parent_youngest_first(world, end):
    parent, first, _ = family(world, on_error="stop")
    if end == "close":
        world.close()
    else:
        parent.stop() if end == "stop" else parent.send_nowait("do", run=boom_or_stop(end))
        world.settle()
        assert first.reason == "parent"
    order = world.shared
    assert sorted(order) == ["-first", "-grandchild", "-parent", "-second"]
    assert order.index("-second") < order.index("-first") > order.index("-grandchild")
    assert order[-1] == "-parent"


def boom_or_stop(end):
    return lambda me: boom() if end == "boom" else me.stop()


def test_a_long_line_of_descent_stops_without_recursion(world):
    chart = Chart("link")
    chart.on(
        "grow",
        when=lambda me: len(me.world.actors) < 1200,
        do=lambda me: me.send(me.spawn(chart, str(me.world.stats.actors)), "grow"),
    )
    root = world.spawn(chart)
    root.send_nowait("grow")
    world.settle()
    root.stop()
    world.settle()
    assert world.actors == []


def test_a_watcher_hears_once_why_an_actor_ended(world):
    watcher = world.spawn(PUPPET, "watcher")
    refs = [world.spawn(PUPPET, name, on_error="stop") for name in ("a", "b", "c")]
    do(world, watcher, lambda me: [me.watch(ref) for ref in refs * 2])
    refs[0].send_nowait("finish")
    refs[1].stop()
    refs[2].send_nowait("boom")
    world.settle()
    do(world, watcher, lambda me: (me.watch(refs[0]), me.watch("nobody")))
    seen = [entry[1:] for entry in world.shared if isinstance(entry, tuple)]
    assert seen == [("a", "finished"), ("b", "stopped"), ("c", "error"), ("a", "finished"), ("nobody", "unknown")]
    assert isinstance(refs[2].error, Boom)


@pytest.mark.parametrize("event", ["finish", "boom"])
def test_a_parent_that_ends_or_restarts_gets_no_notice_of_its_children(world, event):
    parent, first, second = family(world, on_error="restart")
    do(world, parent, lambda me: (me.watch(first), me.watch(second)))
    parent.send_nowait(event)
    world.settle()
    assert world.stats.dead_letters == 0
    assert not [entry for entry in world.shared if isinstance(entry, tuple)]


def test_a_pause_holds_mail_and_the_actors_time(world):
    chart = puppet()
    chart.on_update("count += 1")
    chart["idle"].after(1, to="busy")
    ref = world.spawn(chart)
    world.step(4)
    ref.pause()
    ref.send_nowait("note", text="held")
    world.step(100)
    assert (ref.data.count, notes(world)) == (4, [])
    ref.resume()
    world.step(5)
    assert (ref.data.count, notes(world), ref.states) == (9, ["held"], ["idle"])
    world.step()
    assert ref.is_in("busy")


def test_a_pause_does_not_count_as_time_in_a_state(world):
    ref = world.spawn(PUPPET)
    world.step(4)
    ref.pause()
    world.step(100)
    ref.resume()
    world.step(6)
    assert do(world, ref, lambda me: me.time_in_state) == 1


def test_mail_that_waited_for_a_resume_is_handled_before_a_later_stop(world):
    ref = world.spawn(PUPPET)
    ref.pause()
    for number in range(200):
        ref.send_nowait("note", text=number)
    ref.resume()
    ref.stop()
    world.settle()
    assert (notes(world), ref.alive) == (list(range(200)), False)


async def test_a_pause_during_a_handler_loses_no_turn_and_delays_no_timer_twice(world):
    async def move(me):
        await me.sleep(2)
        me.goto("busy")

    chart = puppet()
    chart.on_update("count += 1")
    chart["busy"].after(1, to="idle")
    async with world:
        ref = world.spawn(chart)
        ref.send_nowait("later", run=move)
        await world.run(1)
        ref.pause()
        await world.run(4)
        ref.resume()
        await ref.wait_for("idle")
        assert (world.now, ref.data.count) == (6, 20)


def test_send_after_arrives_on_time_and_can_be_cancelled(world):
    ref = world.spawn(PUPPET)
    handles = do(world, ref, lambda me: [me.send_after(delay, ref, "note", text=delay) for delay in (2, 1, 1.5)])
    handles[2].cancel()
    world.step(9)
    assert notes(world) == []
    world.step()
    assert (notes(world), [handle.pending for handle in handles]) == ([1], [True, False, False])
    handles[1].cancel()
    world.step(seconds=5)
    assert notes(world) == [1, 2]


def test_delayed_mail_outlives_its_sender_except_that_to_itself(world):
    sender, other = world.spawn(PUPPET), world.spawn(PUPPET)
    do(world, sender, lambda me: ([me.send_after(1, to, "note", text=0) for to in (sender, other)], me.stop()))
    world.step(seconds=2)
    assert (notes(world), world.stats.dead_letters) == ([0], 0)


@pytest.mark.parametrize("hook", ["setup", "enter", "update", "pause", "paused", "resume", "exit"])
def test_an_actor_can_stop_from_inside_any_hook(world, hook):
    chart = Chart("c")
    first, second, third = chart.state("first"), chart.state("second"), chart.state("third")
    first.after(0.2, push=second).after(0.5, to=third)
    second.after(0.2, pop=True)
    getattr(first, f"on_{hook}")(lambda me: me.stop())
    for state in (first, second, third):
        state.on_enter(lambda me: me.shared.append(1))
        state.on_exit(lambda me: me.shared.append(-1))
    ref = world.spawn(chart)
    world.step(seconds=2)
    assert (ref.alive, ref.reason, sum(world.shared), world.actors) == (False, "stopped", 0, [])


def test_spawns_and_stops_in_the_middle_of_a_tick_make_no_one_miss_or_repeat_a_turn(world):
    chart = Chart("c")
    chart.on("adopt", do=lambda me: me.spawn(chart, "child"))

    @chart.on_update
    def turn(me):
        me.shared.append(me.ref.name)
        if me.ref.name == "b":
            me.world.spawn(chart, "new")
            me.stop()

    for name in "abc":
        world.spawn(chart, name)
    world["b"].send_nowait("adopt")
    world.settle()
    world.spawn(chart, "d")
    world.step(2)
    assert world.shared == ["a", "b", "c", "d", "a", "c", "d", "new"]


def closer(seconds):
    async def close(me):
        await me.sleep(seconds)
        me.shared.append(("", "closed"))

    chart = puppet()
    chart["idle"].on("stopping", to="closing")
    chart.state("closing").task(close, done="over")
    return chart


@pytest.mark.parametrize(("needs", "ends", "reason", "said"), [(1, 1, "finished", ["closed"]), (9, 3, "stopped", [])])
async def test_a_grace_is_time_to_await_a_close(world, needs, ends, reason, said):
    async with world:
        ref = world.spawn(closer(needs))
        ref.stop(grace=3)
        await ref.join()
        assert (world.now, ref.reason, notes(world)) == (ends, reason, said)


async def test_an_actor_that_does_not_take_stopping_ends_at_once(world):
    trace = Trace()
    world.observe(trace)
    ref = world.spawn(PUPPET)
    ref.pause()
    ref.send_nowait("note", text="first")
    ref.stop(grace=3)
    await ref.join()
    assert (world.now, notes(world), world.stats.unhandled, trace.unhandled) == (0, ["first"], 0, [])


@pytest.mark.parametrize(("grace", "ends"), [(0, 1), (2, 3)])
async def test_a_stop_cancels_a_handler_that_outlasts_the_grace(world, grace, ends):
    async with world:
        ref = world.spawn(PUPPET)
        ref.send_nowait("later", run=lambda me: me.sleep("1h"))
        await world.run(1)
        ref.stop(grace=grace)
        await ref.join()
        assert world.now == ends


@pytest.mark.parametrize("how", ["normally", "error", "cancelled", "close"])
async def test_leaving_the_block_runs_each_exit_hook_once_and_leaves_no_task(either, headless, how):
    async def work(me):
        try:
            await me.sleep("1h")
        finally:
            me.shared.append("cleaned")

    before = len(anyio.get_running_tasks())
    try:
        with anyio.CancelScope() as scope:
            async with either:
                either.spawn(PUPPET, "a").send_nowait("later", run=work)
                either.spawn(tasked(work))
                either.spawn(tasked(work, detached=True))
                await either.run(ticks=2)
                if how == "error":
                    raise Boom
                if how == "cancelled":
                    scope.cancel()
                    await anyio.sleep_forever()
                if how == "close" and headless:
                    either.close()
    except Boom:  # as itself, not in a group
        assert how == "error"
    assert sorted(either.shared) == ["+a", "-a", "cleaned", "cleaned", "cleaned"]
    assert (len(anyio.get_running_tasks()), scope.cancelled_caught) == (before, how == "cancelled")


async def test_a_native_cancellation_of_the_block_closes_the_world(only_asyncio, either):

    async def host():
        async with either:
            either.spawn(PUPPET, "a").send_nowait("later", run=lambda me: me.sleep("1h"))
            await either.run(ticks=2)
            opened.set()
            await asyncio.Future()

    opened, before = asyncio.Event(), asyncio.all_tasks()
    task = asyncio.create_task(host())
    await opened.wait()
    task.cancel()
    await asyncio.wait([task])
    assert (task.cancelled(), either.shared, asyncio.all_tasks()) == (True, ["+a", "-a"], before)


async def test_a_shielded_wait_on_the_world_does_not_keep_it_from_closing(either):
    async def stubborn(me):
        with anyio.CancelScope(shield=True):
            await me.sleep("1h")

    trace = Trace()
    either.observe(trace)
    async with either:
        either.spawn(tasked(stubborn))
        await either.run(ticks=2)
    assert trace.errors == []


async def test_an_error_in_an_exit_hook_at_the_close_comes_out_after_all_have_run(headless):
    faulty = Chart("faulty")
    faulty.on_exit(boom)
    with pytest.raises(Boom):
        async with World(headless=headless, shared=[]) as world:
            world.spawn(PUPPET, "a")
            world.spawn(faulty)
    assert world.shared == ["+a", "-a"]


@pytest.mark.parametrize(("second", "end"), [(9, (2, "closed")), (1, (1, None))])
def test_a_second_graceful_stop_lets_the_closing_go_on_to_the_earlier_deadline(world, second, end):
    chart = Chart("session")
    chart.state("open").on("stopping", to="closing")
    chart.state("closing").after(2, to=chart.state("closed", final=True))
    ref = world.spawn(chart)
    ref.stop(grace=5)
    ref.stop(grace=second)
    world.step(until=lambda _: not ref.alive)
    assert (world.now, ref.outcome) == end
