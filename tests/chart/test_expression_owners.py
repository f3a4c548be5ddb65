"""An expression changes no other actor's data, and is free with the objects that are its own or everyone's."""

import copy
import gc
import weakref
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import pytest

from fsm_actors import Chart, DataError, Machine, World
from fsm_actors.chart.language import owners


@dataclass(slots=True)
class Point:
    x: int = 1
    tags: list = field(default_factory=lambda: [1, 2, 3])


class Pair(NamedTuple):
    first: list
    second: Point


class Row(list):
    pass


def belongings():
    return {
        "hp": 100,
        "pos": Point(),
        "path": [Point()],
        "named": {"a": Point()},
        "pair": Pair([1], Point()),
        "row": Row([1]),
        "counts": defaultdict(list),
    }


def chart(*statements, **data):
    """Its events `0`, `1` and so on run the statements."""
    rules = {str(number): {"do": statement} for number, statement in enumerate(statements)}
    fields = {"other": None, "tmp": None, "more": None, "items": [], "m": {}, **data}
    return Chart.from_dict({"data": fields, "on": rules})


def run(world, actor, *events, **fields):
    for event in events:
        actor.send_nowait(str(event), **fields)
        world.settle()


@pytest.fixture
def world():
    return World(headless=True, shared={})


WAYS = [
    ("tmp = other.data", "tmp.hp = 0"),
    ("tmp = other.data", "tmp.hp -= 1"),
    ("tmp = other.data", "tmp.path.clear()"),
    ("tmp = other.data", "tmp.named['b'] = 1"),
    ("tmp = other.data", "tmp.counts['new'].append(1)"),
    ("tmp = other.data", "tmp.counts['new'] += [1]"),
    ("tmp = other.data", "more = tmp.pos; tmp = null; more.x = 0"),
    ("tmp = other.data", "tmp, more = 0, tmp.pos; more.x = 0"),
    ("tmp = other.data.pos; other = null", "tmp.x = 0"),
    ("tmp = other.data.pos", "random.shuffle(tmp.tags)"),
    ("tmp = other.data.path", "tmp[0].tags.append(1)"),
    ("tmp = other.data.named", "tmp.a.x = 0"),
    ("tmp = other.data.named.get('a')", "tmp.x = 0"),
    ("tmp = random.choice(other.data.path)", "tmp.x = 0"),
    ("tmp = other.data.pair", "tmp[0].append(1)"),
    ("tmp = other.data.pair", "tmp.first.pop()"),
    ("tmp = other.data.pair", "more = tmp[1]; more.x = 0"),
    ("tmp = other.data.pair", "more = list(tmp); more[1].x = 0"),
    ("tmp = other.data.pair", "m, more = tmp; more.x = 0"),
    ("tmp = other.data.pair", "more = tmp + (); more[1].x = 0"),
    ("tmp = other.data.pair", "more = tmp * 1; more[1].x = 0"),
    ("tmp = other.data.row", "tmp.append(1)"),
    ("tmp = other.data.row", "tmp[0] = 5"),
    ("tmp = more = m.x if m else other.data.pos", "more.x = 0"),
    ("set(tmp=other.data.pos)", "tmp.x = 0"),
    ("items += other.data.path", "items[0].x = 0"),
    ("items.append(other.data)", "items[0].hp = 0"),
    ("items.extend(other.data.path)", "tmp = items.pop(); tmp.x = 0"),
    ("m['k'] = other.data.pos", "m.k.x = 0"),
    ("m.k = []; m.k += other.data.path", "m.k[0].x = 0"),
    ("m.update(other.data.named)", "m.a.x = 0"),
    ("me.shared.k = other.data.pos", "me.shared.k.x = 0"),
    ("me.shared.k = other.data.pos", "tmp = me.shared.k; tmp.x = 0"),
    ("emit('1', v=other.data.pos)", "tmp = event.v; tmp.x = 0"),
    ("send(me.ref, '1', v=[other.data])", "tmp = event.v; tmp[0].hp = 0"),
]


@pytest.mark.parametrize(("take", "change"), WAYS)
def test_no_way_leads_to_a_change_of_another_actor(world, take, change):
    victim = world.spawn(Chart("victim", data=belongings()), "victim")
    before = copy.deepcopy(victim.data)
    thief = world.spawn(chart(take, change), data={"other": victim})
    with pytest.raises(DataError, match=r"cannot change another actor.* 'victim'"):
        run(world, thief, 0, 1)
    assert victim.data == before


def test_nor_from_a_machine_outside_the_world(world):
    victim = world.spawn(Chart("victim", data=belongings()))
    with pytest.raises(DataError, match="another actor"):
        Machine(chart("tmp = other.data; tmp.hp = 0"), {"other": victim}).send("0")


@pytest.mark.parametrize("read", ["other.data.counts['new']", "event.v['new']"])
def test_reading_adds_no_key_to_the_map_of_another(world, read):
    victim = Chart("victim", data=belongings())
    victim.on("0", do=lambda me, event: me.send("reader", "0", v=me.data.counts))
    victim = world.spawn(victim)
    reader = world.spawn(chart(f"tmp = {read}; more = own.tags['k']", own=None), "reader", {"other": victim})
    reader.data.own = Point(tags=defaultdict(int))
    run(world, victim, 0)
    assert (reader.data.tmp, victim.data.counts, reader.data.own.tags) == ([], {}, {"k": 0})


@pytest.mark.parametrize("giver", ["send('relay', '0', v=pos)", "me.shared.k = pos; send('relay', '1')", "python"])
def test_what_a_sender_keeps_is_still_its_own_after_a_relay(world, giver):
    if giver == "python":
        giving = chart("pass", "pos.x = 7", pos=Point())
        giving.on("give", do=lambda me, event: me.send("relay", "0", v=me.data.pos))
    else:
        giving = chart(giver, "pos.x = 7", pos=Point())
    owner = world.spawn(giving, "owner")
    world.spawn(chart("send('last', '0', v=event.v)", "send('last', '0', v=me.shared.k)"), "relay")
    last = world.spawn(chart("tmp = event.v", "tmp.x = 0"), "last")
    run(world, owner, "give" if giver == "python" else 0, 1)
    assert last.data.tmp.x == 7
    with pytest.raises(DataError, match="'owner'"):
        run(world, last, 1)


def test_an_answer_stays_with_the_one_who_gave_it(world):
    owner = world.spawn(chart("send(me.sender, '1', n=event.n, v=pos)", "pos.x = 7", pos=Point()), "owner")
    asker = world.spawn(chart("send('owner', '0', n=1)", "tmp = event.v"))
    run(world, asker, 0)
    run(world, owner, 1)
    assert asker.data.tmp.x == 7


@pytest.mark.parametrize("earlier", [None, "bystander", "thief"])
def test_the_host_may_send_an_actors_data_but_it_stays_that_actors(world, earlier):
    victim = world.spawn(Chart("victim", data=belongings()))
    thief = world.spawn(chart("tmp = event.v; tmp.hp = 0"), "thief")
    world.spawn(chart("pass"), "bystander")
    if earlier:  # the record of an object that is gone, and whose id Python has used again
        owners.restore_claim(victim.data, [world[earlier]])
    with pytest.raises(DataError, match="another actor"):
        run(world, thief, 0, v=victim.data)


def test_another_actors_delayed_mail_cannot_be_cancelled(world):
    victim = world.spawn(chart("tmp = send_after(5, me.ref, 'x')", "tmp.cancel()"))
    thief = world.spawn(chart("other.data.tmp.cancel()"), data={"other": victim}, on_error="resume")
    run(world, victim, 0)
    run(world, thief, 0)
    assert victim.data.tmp.pending
    run(world, victim, 1)
    assert not victim.data.tmp.pending


def test_another_actors_data_can_be_kept_and_read_as_it_changes(world):
    victim = world.spawn(Chart("victim", data=belongings()))
    reader = world.spawn(chart("tmp = other.data; items = tmp.pos.tags", "more = tmp.hp; items.append(4)"))
    reader.set(other=victim)
    run(world, reader, 0)
    victim.set(hp=5)
    run(world, reader, 1)
    assert (reader.data.more, reader.data.items, victim.data.pos.tags) == (5, [1, 2, 3, 4], [1, 2, 3])


def test_an_object_that_is_given_away_belongs_to_its_receiver(world):
    giver = world.spawn(chart("send('taker', '0', v=pos); pos = null", "pos = other.data.tmp; pos.x = 0", pos=Point()))
    taker = world.spawn(chart("tmp = event.v", "tmp.x = 9"), "taker")
    giver.set(other=taker)
    run(world, giver, 0)
    run(world, taker, 1)
    assert taker.data.tmp.x == 9
    with pytest.raises(DataError, match="'taker'"):
        run(world, giver, 1)


def test_objects_of_the_host_and_of_the_blackboard_are_everyones(world):
    sprite, boss = Point(), Point()
    world.shared["boss"] = boss
    rules = (
        "tmp = event.v; tmp.x += 1",
        "more = me.shared.boss; send('b', '2', v=more)",
        "more = event.v; more.x += 1",
    )
    a, b = (world.spawn(chart(*rules), name) for name in "ab")
    run(world, a, 0, v=sprite)
    run(world, b, 0, v=sprite)
    run(world, a, 1)
    assert (sprite.x, boss.x) == (3, 2)


def test_a_restored_world_knows_whose_an_object_is(world):
    owning = Chart("owner", data={"pos": None})
    owning.on("0", do="pos.x = 7")
    owning.register(Point)
    taking = chart("tmp = other.data.pos", "tmp.x = 0")
    owner = world.spawn(owning, "owner", {"pos": Point()})
    run(world, world.spawn(taking, "taker", {"other": owner}), 0)
    saved = world.snapshot()
    twin = World.restore(saved, [owning, taking])
    assert twin.snapshot() == saved
    run(twin, twin["owner"], 0)
    assert twin["taker"].data.tmp.x == 7
    with pytest.raises(DataError, match="'owner'"):
        run(twin, twin["taker"], 1)


def test_the_record_stays_small_and_keeps_nothing_alive():
    world = World(headless=True)
    giving = Chart("giver")
    giving.on("0", do=lambda me, event: me.send("taker", "0", v=event.v))
    giver, taker = world.spawn(giving), world.spawn(chart("tmp = event.v"), "taker")
    points = [Point() for _ in range(5000)]
    for point in points:
        run(world, giver, 0, v=point)
    assert taker.data.tmp is points[-1]
    assert len(owners._record.holders) < 2500
    gone = weakref.ref(giver)
    del world, giver, taker
    gc.collect()
    assert gone() is None
