"""Rounds, mailboxes, dead letters and other threads."""

import threading

import anyio
import pytest

from fsm_actors import ActorStopped, Chart, DataError, Deadlock, MailboxFull, UnknownName, UsageError, World
from fsm_actors.testing import Trace
from tests.runtime.charts import PUPPET, do, notes

pytestmark = pytest.mark.anyio


def test_actors_take_turns_in_spawn_order_and_mail_is_first_in_first_out(world):
    refs = {name: world.spawn(PUPPET, name) for name in "cab"}
    for text in ("b1", "a1", "c1", "b2", "c2", "a2"):
        refs[text[0]].send_nowait("note", text=text)
    assert notes(world) == []
    world.settle()
    assert notes(world) == ["c1", "c2", "a1", "a2", "b1", "b2"]
    assert world.tick == 0


def test_what_is_sent_in_a_round_is_the_next_rounds_and_the_sender_runs_none_of_it(world):
    first, second, third = (world.spawn(PUPPET) for _ in range(3))

    def send(me):
        me.send(second, "note", text="second, round 2")
        me.send(me.ref.name, "note", text="first, round 2")
        me.shared.append(("", "sent"))

    first.send_nowait("do", run=send)
    third.send_nowait("note", text="third, round 1")
    world.settle()
    assert notes(world) == ["sent", "third, round 1", "first, round 2", "second, round 2"]


def test_a_long_mailbox_keeps_its_place_in_the_round(world):
    first, second = world.spawn(PUPPET), world.spawn(PUPPET)
    second.send_nowait("note", text="last")
    for number in range(1000):
        first.send_nowait("note", text=number)
    anyio.run(lambda: world.run(ticks=0))
    assert notes(world) == [*range(1000), "last"]


def test_the_sender_is_the_actor_or_none(world):
    first, second, senders = world.spawn(PUPPET), world.spawn(PUPPET), []
    do(world, first, lambda me: me.send(second, "do", run=lambda me: senders.append(me.sender)))
    assert senders == [first]
    assert do(world, second, lambda me: me.sender) is None


def test_every_keyword_is_payload(world):
    chart = Chart("c")
    chart.on("e", do=lambda me, event: me.shared.append(vars(event)))
    fields = {"name": 1, "to": 2, "event": 3, "self": 4, "delay": 5}
    target, sender = world.spawn(chart), world.spawn(PUPPET)
    world.shared.clear()
    target.send_nowait("e", **fields)
    target.send_threadsafe("e", **fields)
    do(world, sender, lambda me: (me.send(target, "e", **fields), me.send_after(0, target, "e", **fields)))
    world.step()
    assert world.shared == [fields] * 4


def test_set_hold_and_release_are_queued_in_order_with_mail(world):
    chart = Chart("c", data={"x": 0})
    chart.on("look", do=lambda me: me.shared.append(me.data.x))
    chart.state("still").poll(events=["shift"], to="moved")
    chart.state("moved")
    ref = world.spawn(chart)
    ref.send_nowait("look")
    ref.set(x=1)
    ref.send_nowait("look")
    ref.unset("x")
    ref.send_nowait("look")
    ref.hold("shift")
    ref.release("shift")
    world.step()
    assert (world.shared, ref.states) == ([0, 1, 0], ["still"])
    ref.hold("shift")
    world.step()
    assert ref.is_in("moved")
    with pytest.raises(DataError):
        ref.set(y=1)


def chatterbox():
    chart = Chart("chatterbox", data={"count": 0})
    chart.on("again", do=["count += 1", lambda me: me.send(me.ref, "again")])
    return chart


def test_endless_chatter_carries_over_and_cannot_stop_the_clock():
    world = World(headless=True, max_rounds=50)
    ref = world.spawn(chatterbox())
    ref.send_nowait("again")
    world.step(3)
    assert (world.tick, ref.data.count) == (3, 3 * 2 * 50)


def test_the_default_bound_is_ten_thousand_rounds(world):
    ref = world.spawn(chatterbox())
    ref.send_nowait("again")
    world.settle()
    assert ref.data.count == 10_000


async def test_endless_chatter_stops_neither_ticks_nor_other_tasks(headless):
    async with World(rate=1000, headless=headless, max_rounds=50, shared=[]) as world:
        world.spawn(chatterbox()).send_nowait("again")
        await world.run(ticks=3)
        assert await world.spawn(PUPPET).ask("do", run=lambda me: 7) == 7


def test_send_nowait_raises_when_the_mailbox_is_full_and_loses_nothing(world):
    ref = world.spawn(PUPPET, "small", mailbox=2)
    ref.send_nowait("note", text=1)
    ref.send_nowait("note", text=2)
    with pytest.raises(MailboxFull, match=r"'small'.*await ref.send"):
        ref.send_nowait("note", text=3)
    world.settle()
    ref.send_nowait("note", text=4)
    world.settle()
    assert notes(world) == [1, 2, 4]


def test_the_default_mailbox_holds_1024_events_and_orders_take_no_room(world):
    ref = world.spawn(PUPPET)
    ref.pause()
    ref.set(count=1)
    for number in range(1024):
        ref.send_nowait("note", text=number)
    for _ in range(2):
        with pytest.raises(MailboxFull):
            ref.send_nowait("note", text="too many")
        world.settle()


def test_orders_between_the_events_take_no_room_either(world):
    ref = world.spawn(PUPPET, mailbox=5)
    for number in range(5):
        ref.set(count=number)
        ref.send_nowait("note", text=number)
    ref.set(count=5)
    with pytest.raises(MailboxFull):
        ref.send_nowait("note", text=5)


async def test_senders_wait_for_room_and_keep_their_order(either):
    async def send(ref, name):
        for number in range(20):
            await ref.send("note", text=(name, number))
            sent.append(name)
            assert len(sent) - len(notes(either)) <= 2

    sent = []
    async with either:
        ref = either.spawn(PUPPET, mailbox=2)
        async with anyio.create_task_group() as group:
            group.start_soon(send, ref, "a")
            group.start_soon(send, ref, "b")
        await ref.wait_for("idle")
    for name in "ab":
        assert [number for sender, number in notes(either) if sender == name] == list(range(20))


async def test_a_send_that_is_cancelled_while_it_waits_is_never_made(either):
    async with either:
        ref = either.spawn(PUPPET, mailbox=1)
        ref.pause()
        await ref.send("note", text=1)
        with pytest.raises(TimeoutError), either.fail_after(0.003):
            await ref.send("note", text=2)
        ref.resume()
        await ref.send("note", text=3)
        await ref.wait_for("idle")
    assert notes(either) == [1, 3]


async def test_a_stop_gets_through_a_full_mailbox_and_frees_those_who_wait(either):
    async with either, anyio.create_task_group() as group:
        ref = either.spawn(PUPPET, mailbox=1)
        ref.pause()
        ref.send_nowait("note", text=1)
        group.start_soon(lambda: ref.send("note", text=2))
        await either.sleep(0.002)
        ref.stop()
        await ref.join()
    assert (notes(either), either.stats.dead_letters) == ([], 2)


async def test_a_handler_that_waits_for_room_in_its_own_mailbox_is_told(world):
    async def flood(me):
        for _ in range(3):
            await me.ref.send("note", text=0)

    async with world:
        with pytest.raises(Deadlock, match="room in the mailbox"):
            await world.spawn(PUPPET, mailbox=2, on_error="resume").ask("later", run=flood)


@pytest.mark.parametrize(("overflow", "kept"), [("drop_oldest", [7, 8, 9]), ("drop_newest", [0, 1, 2])])
@pytest.mark.parametrize("paused", [False, True])
def test_an_overflow_policy_drops_and_counts(world, overflow, kept, paused):
    ref = world.spawn(PUPPET, mailbox=3, overflow=overflow)
    if paused:
        ref.pause()
    for number in range(10):
        ref.send_nowait("note", text=number)
        if paused:
            world.settle()
    ref.resume()
    world.settle()
    assert (notes(world), world.stats.dropped, world.stats.mail) == (kept, 7, 3)


async def test_an_ask_that_is_dropped_raises(either):
    async with either:
        ref = either.spawn(PUPPET, mailbox=1, overflow="drop_newest")
        ref.send_nowait("note", text=1)
        with pytest.raises(MailboxFull, match="dropped 'note'"):
            await ref.ask("note", text=2)


@pytest.mark.parametrize("overflow", ["wait", "drop_oldest", "drop_newest"])
def test_mail_between_actors_is_never_dropped_for_room(world, overflow):
    sender, ref = world.spawn(PUPPET), world.spawn(PUPPET, mailbox=2, overflow=overflow)
    ref.pause()
    do(world, sender, lambda me: [me.send(ref, "note", text=number) for number in range(50)])
    if overflow != "wait":
        ref.send_nowait("note", text="from outside")
    ref.resume()
    world.settle()
    assert notes(world) == list(range(50))


@pytest.mark.parametrize("on_error", ["escalate", "resume", "restart"])
def test_the_ceiling_stops_a_runaway_and_names_the_top_senders(on_error):
    chart = Chart("rabbit")
    chart.on("breed", do=lambda me: [me.send(me.ref, "breed") for _ in range(2)])
    world = World(headless=True, max_mail=1000)
    world.spawn(chart, "bugs", on_error=on_error).send_nowait("breed")
    with pytest.raises(MailboxFull, match=r"1,000 messages.*'bugs'.*max_mail"):
        world.settle()


def test_the_ceiling_counts_mail_that_waits_for_a_paused_actor():
    chart = Chart("nag")
    chart.on_update(lambda me: me.send("deaf", "note", text=0))
    world = World(headless=True, max_mail=100, shared=[])
    world.spawn(PUPPET, "deaf").pause()
    world.spawn(chart, "nag")
    with pytest.raises(MailboxFull, match="'nag'"):
        world.step(200)


def test_delayed_mail_has_the_ceiling_too_and_cancelled_mail_does_not_count():
    world = World(headless=True, max_mail=100, shared=[])
    ref = world.spawn(PUPPET)
    do(world, ref, lambda me: [me.send_after("1d", me.ref, "note").cancel() for _ in range(5000)])
    with pytest.raises(MailboxFull, match="100 delayed"):
        do(world, ref, lambda me: [me.send_after("1d", me.ref, "note") for _ in range(101)])


def test_deferred_events_are_bounded(world):
    chart = Chart("c", max_deferred=3)
    chart.state("a").defer("x")
    ref = world.spawn(chart)
    for _ in range(4):
        ref.send_nowait("x")
    with pytest.raises(MailboxFull, match="max_deferred"):
        world.settle()
    assert (world.stats.mail, world.stats.dropped, world.stats.dead_letters) == (0, 1, 3)


def test_a_backlog_shrinks_however_fast_new_mail_comes():
    world = World(headless=True, max_rounds=100, max_mail=2000, shared=[])
    hub, source = world.spawn(PUPPET, "hub"), Chart("source", data={"count": 0})
    source.on("again", do=lambda me: [me.send(me.ref, "again"), *[me.send(hub, "go") for _ in range(200)]])
    hub.pause()
    for _ in range(500):
        hub.send_nowait("go")
    hub.resume()
    world.spawn(source).send_nowait("again")
    world.settle()
    assert world.stats.mail > 99 * 200


async def test_mail_for_a_stopped_actor_or_an_unknown_name_is_a_dead_letter(either):
    trace = Trace()
    either.observe(trace)
    async with either:
        gone, sender = either.spawn(PUPPET, "gone"), either.spawn(PUPPET, on_error="resume")
        gone.stop()
        await gone.join()
        await gone.send("a")
        gone.send_nowait("b")
        with pytest.raises(ActorStopped, match="'gone' ended"):
            await gone.ask("c")
        with pytest.raises(ActorStopped, match="no actor 'typo'"):
            await sender.ask("later", run=lambda me: me.ask("typo", "d"))
        assert either.stats.dead_letters == 4
        assert [event.type for _, event in trace.dead_letters] == list("abcd")
        with pytest.raises(UnknownName):
            either["gone"]


@pytest.mark.parametrize(
    "call", [lambda me: me.ref.send("x"), lambda me: me.ref.ask("x"), lambda me: me.sleep(1), lambda me: me.ref.join()]
)
def test_what_must_be_awaited_is_refused_in_a_sync_hook(world, call):
    with pytest.raises(UsageError, match=r"sync hook; use me\.send"):
        do(world, world.spawn(PUPPET), call)


def test_a_bad_address_is_refused(world):
    foreign = World(headless=True, shared=[]).spawn(PUPPET)
    with pytest.raises(UsageError, match="another world"):
        do(world, world.spawn(PUPPET), lambda me: me.send(foreign, "x"))
    with pytest.raises(UsageError, match="no address"):
        do(world, world.spawn(PUPPET), lambda me: me.send(None, "x"))


async def test_mail_from_threads_wakes_a_live_world_and_keeps_its_order():
    def send(name):
        for number in range(300):
            ref.send_threadsafe("note", text=(name, number))
        ref.send_threadsafe("do", run=lambda me: finished.send_nowait(name))

    async with World(rate=0.001, shared=[]) as world:
        ref, finished = world.spawn(PUPPET), world.channel()
        await ref.wait_for("idle")
        threads = [threading.Thread(target=send, args=[name]) for name in "abc"]
        for thread in threads:
            thread.start()
        with anyio.fail_after(20):
            assert {await finished.receive() for _ in threads} == set("abc")
    for name in "abc":
        assert [number for sender, number in notes(world) if sender == name] == list(range(300))


def test_mail_from_a_thread_is_bounded_and_is_dead_once_the_world_has_closed():
    world = World(headless=True, max_mail=10, shared=[])
    ref = world.spawn(PUPPET)
    with pytest.raises(MailboxFull):
        for _ in range(10):
            ref.send_threadsafe("go")
    world.close()
    ref.send_threadsafe("go")
    assert world.stats.dead_letters == 10
