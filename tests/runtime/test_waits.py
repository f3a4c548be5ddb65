"""Tasks outside a world that wait on it: `wait_for`, `join`, `sleep`, channels and listeners."""

import anyio
import pytest

from fsm_actors import ActorStopped, Chart, Event, MailboxFull, Stalled, UnknownName, UsageError, World
from tests.runtime.charts import PUPPET, do, notes, tasked

pytestmark = pytest.mark.anyio


def lamp():
    chart = Chart("lamp")
    chart.state("off").on("press", to="on")
    chart.state("on").after(2, to="off")
    return chart


async def test_nothing_moves_in_a_headless_world_unless_someone_waits_on_it(world):
    async with world:
        ref = world.spawn(lamp())
        await ref.send("press")
        await anyio.sleep(0.005)
        assert ref.is_in("off")
        await ref.wait_for("on")
        assert world.tick == 0


async def test_wait_for_looks_only_once_the_mail_sent_so_far_is_handled(mock_clock, headless):
    async with World(rate=10, headless=headless) as world:
        ref = world.spawn(lamp())
        await ref.send("press")
        await ref.wait_for("off")
        assert world.now == 2


async def test_wait_for_sees_a_state_that_the_next_message_leaves(either):
    async def flicker(me):
        await me.sleep(0.002)
        me.send("p", "go")
        me.send("p", "back")

    async with either:
        ref = either.spawn(PUPPET, "p")
        either.spawn(tasked(flicker))
        await ref.wait_for("busy")


async def test_a_state_that_is_reached_in_the_last_tick_is_in_time(world):
    ref = world.spawn(lamp())
    ref.send_nowait("press")
    with pytest.raises(TimeoutError):
        await ref.wait_for("off", timeout=1)
    await ref.wait_for("off", timeout=1)
    assert world.now == 2


async def test_wait_for_ends_with_the_actor(either):
    async with either:
        ref = either.spawn(PUPPET)
        with pytest.raises(UnknownName, match="did you mean"):
            await ref.wait_for("bussy")
        ref.send_nowait("finish")
        await ref.wait_for("over")
        with pytest.raises(ActorStopped, match="reach 'busy'"):
            await ref.wait_for("busy")


@pytest.mark.parametrize("wait", [lambda ref: ref.wait_for("busy"), lambda ref: ref.join()])
async def test_a_wait_that_nothing_can_end_is_stalled_and_the_world_stays_usable(world, wait):
    ref = world.spawn(PUPPET, "lazy")
    with pytest.raises(Stalled, match="'lazy'"):
        await wait(ref)
    with pytest.raises(Stalled, match="reply of 'lazy'"):
        await ref.ask("do", run=lambda me: me.reply_later() and None)
    assert await ref.ask("do", run=lambda me: 1) == 1


async def test_several_tasks_wait_on_one_headless_world_and_each_wakes_on_time(world):
    woke = []

    async def sleeper(seconds):
        for _ in range(3):
            await world.sleep(seconds)
            woke.append((world.now, seconds))

    async def presser():
        await world.sleep(4)
        await ref.send("press")

    async def watcher():
        await ref.wait_for("on")
        woke.append((world.now, "on"))
        await ref.wait_for("off")
        woke.append((world.now, "off"))

    async with world, anyio.create_task_group() as group:
        ref = world.spawn(lamp())
        for task in (watcher, lambda: sleeper(7), presser, lambda: sleeper(1.5), lambda: world.run(10)):
            group.start_soon(task)
    assert woke == [(1.5, 1.5), (3, 1.5), (4, "on"), (4.5, 1.5), (6, "off"), (7, 7), (14, 7), (21, 7)]


async def test_a_run_in_the_background_goes_on_when_another_waiter_is_cancelled(world):
    async with world, anyio.create_task_group() as group:
        group.start_soon(world.run, 10)
        with pytest.raises(TimeoutError, match="3 s of world time"), world.fail_after(3):
            await world.sleep(100)
        assert world.now == 3
    assert world.now == 10


async def test_a_long_headless_run_can_be_cancelled_by_real_time(world):
    world.after_tick(lambda world: None)
    with anyio.move_on_after(0.02) as scope:
        await world.run()
    assert scope.cancelled_caught
    assert world.tick > 0


async def test_waits_in_other_tasks_end_when_the_world_closes(either):
    async def wait(call, error):
        with pytest.raises(error):
            await call()

    either.after_tick(lambda world: None)
    with anyio.fail_after(20):
        async with anyio.create_task_group() as group, either:
            ref = either.spawn(PUPPET)
            group.start_soon(wait, lambda: either.sleep("1000d"), UsageError)
            group.start_soon(wait, lambda: ref.wait_for("busy"), ActorStopped)
            group.start_soon(wait, either.channel().receive, EOFError)
            group.start_soon(ref.join)
            group.start_soon(either.run)
            await either.run(ticks=3)


async def test_a_channel_fakes_a_socket_in_virtual_time(world):
    async def session(me):
        async for line in incoming:
            await me.sleep(1)
            await outgoing.send(line.upper())
        with pytest.raises(EOFError):
            await incoming.receive()

    incoming, outgoing = world.channel(1), world.channel()
    async with world:
        ref = world.spawn(tasked(session))
        for line in "abc":
            await incoming.send(line)
        with pytest.raises(MailboxFull):
            incoming.send_nowait("d")
        incoming.close()
        await ref.wait_for("done")
        assert (world.now, [await outgoing.receive() for _ in range(3)]) == (3, ["A", "B", "C"])


async def test_an_item_is_not_lost_when_its_reader_is_cancelled(world):
    async def read(me):
        return await channel.receive()

    channel, chart = world.channel(), tasked(read)
    async with world:
        first, second, sender = world.spawn(chart), world.spawn(chart), world.spawn(PUPPET)
        await world.run(1)
        first.send_nowait("leave")
        sender.send_nowait("do", run=lambda me: channel.send_nowait("item"))
        await second.wait_for("done")
        assert second.data.result == "item"


def radio():
    chart = Chart("radio")
    chart.state("on", subscribe=["news.*", "news.sport"]).on("off", to="off")
    chart.state("off").on("on", to="on")
    chart.on("news.*", do=lambda me, event: me.shared.append((me.ref.name, event.type)))
    return chart


def test_publish_reaches_each_active_subscriber_once(world):
    chart, anchor = radio(), world.spawn(PUPPET)
    first, second = world.spawn(chart, "first"), world.spawn(chart, "second")
    world.shared.clear()
    world.publish("weather")
    world.publish("news.sport")
    first.send_nowait("off")
    world.settle()
    do(world, anchor, lambda me: me.publish("news.local"))
    first.send_nowait("on")
    second.send_nowait("off")
    world.publish("news.late")
    world.settle()
    assert world.shared == [
        ("first", "news.sport"),
        ("second", "news.sport"),
        ("second", "news.local"),
        ("first", "news.late"),
    ]
    assert world.stats.unhandled == 0


async def test_a_listener_hears_what_matches_until_the_world_closes(either):
    chart, heard = Chart("c", data={"count": 0}), []
    chart.every(0.002, when="count < 3", do=["count += 1", "publish('noise')", "publish('beat', count=count)"])

    async def listen(events):
        heard.extend([event.count async for event in events])

    async with anyio.create_task_group() as group, either:
        group.start_soon(listen, either.listen("beat"))
        either.spawn(chart)
        await either.run(0.01)
    assert heard == [1, 2, 3]


async def test_a_slow_listener_is_bounded_and_told_what_it_missed(world):
    with world.listen(size=3) as events:
        for number in range(10):
            world.publish("n", number=number)
    world.publish("too late")
    assert [event async for event in events] == [Event("missed", count=7), *(Event("n", number=n) for n in (7, 8, 9))]
    assert events.missed == 7


async def test_a_listener_in_the_background_does_not_run_the_clock(world):
    world.after_tick(lambda world: world.publish("tick"))
    async with world, anyio.create_task_group() as group:

        async def listen():
            async for _ in world.listen():
                world.shared.append(("", world.tick))

        group.start_soon(listen)
        await anyio.sleep(0.005)
        assert world.tick == 0
        await world.run(ticks=3)
        await anyio.sleep(0.005)
        assert (world.tick, notes(world)) == (3, [1, 2, 3])
        group.cancel_scope.cancel()


async def test_a_reader_that_no_one_runs_the_world_for_is_stalled(mock_clock, world):
    with pytest.raises(Stalled, match="run the world"):
        await world.channel().receive()
