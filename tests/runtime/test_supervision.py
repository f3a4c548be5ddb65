"""What follows when an error leaves an actor's machine."""

from collections import defaultdict, deque
from dataclasses import dataclass, field

import anyio
import pytest

from fsm_actors import ActorStopped, Chart, Restart, UsageError, transient
from tests.runtime.charts import PUPPET, Boom, boom, do, notes, puppet, tasked

pytestmark = pytest.mark.anyio


def test_by_default_an_error_ends_the_actor_and_leaves_the_world_with_its_place(world):
    ref, other = world.spawn(PUPPET, "faulty"), world.spawn(PUPPET)
    ref.send_nowait("boom")
    other.send_nowait("note", text="not lost")
    with pytest.raises(Boom, match="in the actor 'faulty'") as raised:
        world.step()
    assert (ref.reason, ref.error) == ("error", raised.value)
    world.step()
    assert notes(world) == ["not lost"]


def test_an_error_in_the_first_entry_comes_out_of_spawn(world):
    chart = Chart("c")
    chart.on_enter(boom)
    with pytest.raises(Boom):
        world.spawn(chart)
    assert world.actors == []
    assert not world.spawn(chart, on_error="stop").alive


def test_an_error_escalates_through_parents_until_a_rule_takes_it(world):
    guardian = puppet("guardian")
    guardian.on("error.execution", do=lambda me, event: me.shared.append((event.actor.name, type(event.error))))
    top = world.spawn(guardian, "top")
    middle = do(world, top, lambda me: me.spawn(PUPPET, "middle"))
    do(world, middle, lambda me: me.spawn(PUPPET, "leaf")).send_nowait("boom")
    world.settle()
    assert (world.shared[3:], world.actors) == (["-leaf", "-middle", ("middle", Boom)], [top])


def test_an_error_is_not_lost_when_the_parent_ends_before_it_hears(world):
    parent = world.spawn(PUPPET)
    child = do(world, parent, lambda me: me.spawn(PUPPET))
    parent.send_nowait("do", run=lambda me: me.send(me.ref, "finish"))
    child.send_nowait("boom")
    with pytest.raises(Boom):
        world.settle()


def test_the_first_error_is_handed_on_and_not_that_of_an_exit_hook(world):
    chart = puppet()
    chart.on_exit(lambda: 1 / 0)
    world.spawn(chart).send_nowait("boom")
    with pytest.raises(Boom):
        world.settle()


@pytest.mark.parametrize(("policy", "said", "dead"), [("stop", [], 1), ("resume", ["next"], 0)])
def test_stop_and_resume_keep_the_error_in(world, policy, said, dead):
    ref = world.spawn(PUPPET, on_error=policy)
    for event in ("go", "boom"):
        ref.send_nowait(event)
    ref.send_nowait("note", text="next")
    world.settle()
    assert (notes(world), world.stats.dead_letters, ref.states) == (said, dead, ["busy"] if said else [])


def test_a_restart_keeps_the_reference_and_the_mail_and_has_fresh_data(world):
    given = {"count": 5, "items": [1]}
    ref = world.spawn(PUPPET, "a", given, on_error="restart")
    for _ in range(2):
        do(world, ref, lambda me: (me.set(count=9), me.data.items.append(2), me.goto("busy")))
        ref.send_nowait("boom")
        ref.send_nowait("note", text="waiting")
        world.settle()
        assert (world["a"], ref.states, ref.data.count, ref.data.items) == (ref, ["idle"], 5, [1])
    assert world.shared == ["+a", *["-a", "+a", ("a", "waiting")] * 2]
    assert world.stats.restarts == 2


def test_fresh_data_copies_all_kinds_of_container_and_shares_what_is_transient(world):
    @dataclass
    class Data:
        recent: deque = field(default_factory=deque)
        index: dict = field(default_factory=lambda: defaultdict(list))
        loop: list = field(default_factory=list)
        wire: list = transient(default_factory=list)

    data = Data()
    data.loop.append(data.loop)
    ref = world.spawn(puppet(data=Data), data=data, on_error="restart")
    do(world, ref, lambda me: [box.append(1) for box in (me.data.recent, me.data.index["k"], me.data.wire)])
    ref.send_nowait("boom")
    world.settle()
    assert (ref.data.recent, ref.data.index, ref.data.wire) == (deque(), {}, [1])
    assert ref.data.loop[0] is ref.data.loop


async def test_a_restart_removes_the_old_children_timers_tasks_and_asks(world):
    async def work(me):
        await me.sleep(2)
        me.shared.append(("", ("task", me.now)))

    chart = puppet()
    chart["idle"].task(work)
    chart["idle"].after(2, do=lambda me: me.shared.append(("", ("timer", me.now))))
    async with world:
        ref = world.spawn(chart, on_error="restart")
        child = await ref.ask("do", run=lambda me: me.spawn(PUPPET))
        await ref.ask("do", run=lambda me: (me.send_after(1, ref, "boom"), me.send_after(2, ref, "note", text="old")))
        with pytest.raises(ActorStopped, match="restarted"):
            await ref.ask("do", run=lambda me: me.reply_later() and None)
        await world.run(5)
        assert (child.alive, sorted(notes(world))) == (False, [("task", 3), ("timer", 3)])


async def test_what_an_old_task_asked_for_does_not_reach_the_new_start(world):
    async def work(me):
        if not me.shared:
            me.shared.append("once")
            me.send(me.ref, "boom")
            me.stop()
        await me.sleep(100)

    chart = tasked(work)
    chart.on("boom", do=boom)
    async with world:
        ref = world.spawn(chart, on_error="restart")
        await world.run(1)
        assert (ref.alive, world.stats.restarts) == (True, 1)


def test_two_children_that_fail_together_restart_their_parent_once(world):
    parent = world.spawn(PUPPET, on_error="restart")
    for child in do(world, parent, lambda me: [me.spawn(PUPPET), me.spawn(PUPPET)]):
        child.send_nowait("boom")
    world.settle()
    assert world.stats.restarts == 1


def test_deferred_events_survive_a_restart(world):
    chart = Chart("c")
    chart.on("boom", do=boom)
    chart.state("a").on("go", to="b").on("x", do=lambda me: me.shared.append("x"))
    chart.state("b").defer("x")
    ref = world.spawn(chart, on_error="restart")
    for event in ("go", "x", "boom"):
        ref.send_nowait(event)
    world.settle()
    assert (world.shared, world.stats.mail) == (["x"], 3)


def test_too_many_restarts_in_a_period_escalate(world):
    ref = world.spawn(PUPPET, on_error=Restart(limit=2, period=10))
    for pause in (6, 6, 1):
        ref.send_nowait("boom")
        world.step(seconds=pause)
    ref.send_nowait("boom")
    with pytest.raises(Boom, match="2 restarts within 10 s"):
        world.settle()
    assert (world.stats.restarts, ref.alive) == (3, False)


def test_back_off_doubles_up_to_its_limit_even_if_the_first_entry_fails(world):
    chart = Chart("c")
    chart.on_enter([lambda me: me.shared.append(me.now), boom])
    world.spawn(chart, on_error=Restart(limit=5, period="1h", backoff=1, max_backoff=5))
    with pytest.raises(Boom):
        world.step(seconds=60)
    assert world.shared == [0, 1, 3, 7, 12, 17]


async def test_during_back_off_mail_waits_and_a_stop_gets_through(world):
    ref = world.spawn(PUPPET, on_error=Restart(backoff=2))
    ref.send_nowait("boom")
    assert await ref.ask("do", run=lambda me: me.now) == 2
    ref.send_nowait("boom")
    ref.stop(grace=60)
    await ref.join()
    await world.run(60)
    assert (world.stats.restarts, world.shared.count("-puppet-0")) == (1, 2)


@pytest.mark.parametrize("backoff", [0, 0.01])
async def test_a_task_that_is_still_cleaning_up_leaves_the_new_start_alone(either, backoff):
    cleaned = either.channel()

    async def work(me):
        me.data.count = me.world.stats.restarts + 1
        try:
            await me.sleep("1d")
        finally:
            if me.data.count == 1:
                with anyio.CancelScope(shield=True):
                    await me.sleep(0.003)
                seen, me.data.count = me.data.count, -1
                me.set(result="closed")
                me.send_after(0.001, me.ref, "leave")
                with pytest.raises(UsageError, match="has been restarted"):
                    me.spawn(PUPPET)
                cleaned.send_nowait(seen)

    chart = tasked(work)
    chart.on("boom", do=boom)
    async with either:
        ref = either.spawn(chart, on_error=Restart(backoff=backoff))
        await either.run(ticks=1)
        ref.send_nowait("boom")
        await either.run(ticks=20)
        cleaned.close()
        assert [seen async for seen in cleaned] == [1]
        assert (ref.states, ref.data.count, ref.data.result) == (["working"], 2, None)


@pytest.mark.parametrize(("failing", "reason"), [("closing", "error"), ("other", "stopped")])
def test_an_actor_that_was_told_to_stop_is_not_restarted(world, failing, reason):
    chart = puppet()
    chart.on("stopping", to="busy")
    parent = world.spawn(PUPPET, supervise="one_for_all")
    closing, other = do(
        world, parent, lambda me: [me.spawn(chart, n, on_error="restart") for n in ("closing", "other")]
    )
    closing.stop(grace=60)
    world.step()
    world[failing].send_nowait("boom")
    world.step()
    assert (closing.reason, world.shared.count("+closing")) == (reason, 1)
    assert other.alive and parent.alive


def test_data_that_cannot_be_made_again_ends_the_actor(world):
    supply = [1]

    @dataclass
    class Data:
        token: int = field(default_factory=supply.pop)

    chart = puppet(data=Data)
    supply[:] = [1] * 9
    ref = world.spawn(chart, on_error="restart")
    supply.clear()
    ref.send_nowait("boom")
    with pytest.raises(IndexError):
        world.settle()
    assert not ref.alive


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [("one_for_one", "-b +b"), ("rest_for_one", "-c -b +b +c"), ("one_for_all", "-c -b -a +a +b +c")],
)
def test_siblings_stop_in_reverse_and_start_in_order(world, strategy, expected):
    parent = world.spawn(PUPPET, supervise=strategy)
    do(world, parent, lambda me: [me.spawn(PUPPET, name, {"count": 7}, on_error="restart") for name in "abc"])
    world.shared.clear()
    world["b"].send_nowait("boom")
    world.settle()
    assert " ".join(world.shared) == expected
    assert [world[name].data.count for name in "abc"] == [7, 7, 7]


def test_a_restarted_actor_ticks_again_once_in_each_tick(world):
    chart = puppet()
    chart.on_update(lambda me: me.shared.append(("", me.world.tick)))
    chart.after(0.3, do=boom)
    world.spawn(chart, on_error="restart")
    world.step(8)
    assert notes(world) == list(range(1, 9))
