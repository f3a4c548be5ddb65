"""References and mail, beyond what the comparison with actors shows."""

import copy
import json
import warnings
from dataclasses import dataclass

import numpy as np
import pytest

from fsm_actors import Chart, DataError, FsmWarning, MailboxFull, Observer, SnapshotError, UsageError, World
from fsm_actors.swarm import Swarm, vectorized


def chart_of(body, name="bee", bindings=None):
    fields = {"friend": "ref", "mood": ["calm", "wild"]}
    return Chart.from_dict({"chart": name, "data": {"n": 0}, "fields": fields, "states": {"busy": body}}, bindings)


def ring(body, size=3, bindings=None, **options):
    world, swarm = World(4, headless=True, **options), Swarm(chart_of(body, bindings=bindings), size)
    swarm.attach(world, "bees")
    swarm.set(friend=[swarm.ref((row + 1) % size) for row in range(size)])
    return world, swarm


def restored(world, *charts):
    again = World.restore(json.loads(json.dumps(world.snapshot())), charts=charts, headless=True)
    assert again.digest() == world.digest()
    return again


def test_an_actor_reads_an_entity_and_writes_to_it():
    world, swarm = ring({"on": {"add": {"do": "n = n * 10 + event.v; friend = me.sender"}}})
    body = {"update": "if valid(friend) and friend.is_in('busy'): n = friend.data.n; send(friend, 'add', v=4)"}
    keeper = world.spawn(chart_of(body, "keeper"), "keeper", {"friend": swarm.ref(1)})
    world.step(2)
    assert (swarm.data.n.tolist(), keeper.data.n) == ([0, 44, 0], 4)
    assert swarm.data.friend.tolist() == [swarm.ref(1), keeper, swarm.ref(0)]
    assert swarm.to_frame()["friend"].tolist() == ["bees[1]", "keeper", "bees[0]"]
    again = restored(world, swarm.chart, keeper.chart)
    assert again["bees"].data.swarm.data.friend[1] is again["keeper"]
    assert again["keeper"].data.friend == again["bees"].data.swarm.ref(1)


def test_an_actor_can_write_to_an_entity_later():
    world, swarm = ring({"on": {"hi": {"do": "n = int(now * 4); friend = me.sender"}}})
    keeper = world.spawn(chart_of({"enter": "send_after(1, friend, 'hi')"}, "keeper"), data={"friend": swarm.ref(1)})
    again = restored(world, swarm.chart, keeper.chart)
    again.step(6)
    data = again["bees"].data.swarm.data
    assert (data.n.tolist(), data.friend[1].name) == ([0, 4, 0], keeper.name)


def test_letters_of_any_kind_keep_their_order():
    @dataclass
    class Add:
        v: int

    world, swarm = ring({"on": {"Add": {"do": "n = n * 10 + int(event.v)"}}})
    for event, fields in [("Add", {"v": 1}), (Add(2), {}), ("Add", {"v": 3.5}), ("Add", {"v": 4, "note": "hi"})]:
        swarm.ref(2).send_nowait(event, **fields)
    world["bees"].send_nowait("Add", v=5)
    swarm.ref(2).send_nowait("Add", v=6)
    world.step()
    assert swarm.data.n.tolist() == [5, 5, 123456]


def test_mail_in_flight_is_saved_and_endless_mail_carries_over():
    rule = "n += 1; mood = event.mood; send(friend, 'ping', mood=mood, who=event.who)"
    world, swarm = ring({"on": {"ping": {"do": rule}}}, max_rounds=5)
    swarm.ref(0).send_nowait("ping", mood="wild", who=swarm.ref(2))
    world.step()
    assert 0 < swarm.data.n.sum() <= 15
    again = restored(world, swarm.chart)
    for one in (world, again):
        one.step(2)
    assert again.digest() == world.digest()
    assert swarm.data.n.sum() >= 20


@pytest.mark.parametrize("to", ["friend", "'nobody'"])
def test_mail_that_multiplies_stops_the_world(to):
    rule = f"send(friend, 'ping'); send(friend, 'ping'); send({to}, 'ping')"
    world, _ = ring({"on": {"ping": {"do": rule}}}, max_mail=200)
    world["bees"].send_nowait("ping")
    with pytest.raises(MailboxFull, match="200 messages are waiting, most from 'bees"):
        world.step()


def test_one_letter_for_each_entity_is_not_too_much():
    world, swarm = ring({"update": "send(friend, 'hi')", "on": {"hi": {"do": "n += 1"}}}, size=50, max_mail=10)
    world.step()
    assert swarm.data.n.tolist() == [1] * 50


def test_mail_for_one_that_has_ended_is_a_dead_letter():
    class Watcher(Observer):
        def on_dead_letter(self, to, event, sender):
            seen.append((to, event.v, sender.name))

    world, swarm = ring({"update": "n += 1; send(friend, 'hi', v=n)", "on": {"end": {"do": "stop()"}}}, size=4)
    seen = []
    world.observe(Watcher())
    swarm[1].send("end")
    swarm[3].remove()
    world.step()
    assert seen == [("bees[1]", 1, "bees[0]"), ("bees[3]", 1, "bees[2]")]
    assert world.stats.dead_letters == 2


def test_none_is_no_address_and_a_rule_can_take_the_error():
    world, swarm = ring({"update": "send(friend, 'hi'); n = 1", "on": {"error.execution": {"do": "n = -1"}}})
    swarm[1].set(friend=None)
    world.step()
    assert swarm.data.n.tolist() == [1, -1, 1]


def test_a_swarm_in_no_world_refuses_mail():
    swarm = Swarm(chart_of({"update": "send('queen', 'hi')"}), 2)
    with pytest.raises(UsageError, match="cannot use `send` while it is in no world"):
        swarm.tick(1)
    with pytest.raises(UsageError, match="only in a world"):
        swarm.ref(0)
    with pytest.raises(DataError, match="friend"):
        swarm.set(friend=3)


def test_a_copy_in_another_world_refers_to_its_own_entities():
    _, swarm = ring({"update": "send(friend, 'hi')", "on": {"hi": {"do": "n += 1"}}})
    twin, world = copy.deepcopy(swarm), World(headless=True)
    twin.attach(world, "others")
    world.step()
    assert (twin.data.n.tolist(), swarm.data.n.tolist()) == ([1, 1, 1], [0, 0, 0])
    with pytest.raises(SnapshotError, match="refers to no one"):
        Swarm.restore(swarm.chart, swarm.snapshot() | {"refs": []})


def test_its_timers_stand_still_in_a_pause_and_now_is_the_worlds():
    chart = chart_of({"after": {1: {"do": "n = int(now * 4); friend = me.ref"}}})
    world = World(4, headless=True)
    world.step(3)
    refs = [Swarm(chart, 1).attach(world, "bees"), world.spawn(chart)]
    for control in ("pause", "resume"):
        world.step(2)
        for ref in refs:
            getattr(ref, control)()
    world.step(5)
    assert refs[0].data.swarm.data.n[0] == refs[1].data.n == 9
    assert refs[0].data.swarm.now == world.now


def test_a_swarm_lets_go_of_actors_that_it_refers_to_no_more():
    world, swarm = ring({"on": {"hi": {"do": "friend = me.sender"}}})
    caller = chart_of({"enter": "send(friend, 'hi'); stop()"}, "caller")
    for _ in range(6):
        for _ in range(300):
            last = world.spawn(caller, data={"friend": swarm.ref(0)})
        world.step()
    assert len(swarm._crowd.book.owners) < 1100
    assert swarm.data.friend.tolist() == [last, swarm.ref(2), swarm.ref(0)]


def test_a_vectorized_function_reads_and_assigns_references():
    @vectorized
    def forget(me):
        me.data.friend = np.where(me.data.n > 0, None, me.data.friend)

    world, swarm = ring({"update": "forget(me)"}, bindings={"forget": forget})
    swarm[1].set(n=1)
    world.step()
    assert swarm.data.friend.tolist() == [swarm.ref(1), None, swarm.ref(0)]


@pytest.mark.parametrize(
    ("hook", "dying", "differs"),
    [
        ("n += 10 * valid(friend)\nif n % 10: stop()", 0, True),
        ("n += 10 * valid(friend)\nif n % 10: stop()", 1, False),
        ("if n % 10: stop()\nn += 10 * valid(friend)", 1, False),
    ],
)
def test_valid_warns_where_the_order_of_turns_would_have_told(hook, dying, differs):
    world, swarm = ring({"update": hook})
    swarm[dying].set(n=1)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", FsmWarning)
        world.step(2)
    assert any("valid" in str(one.message) for one in caught) == differs
