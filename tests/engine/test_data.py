"""Data, events as values, `meta`, and each entity's random stream."""

import random
import statistics
from contextlib import suppress
from dataclasses import dataclass, field
from enum import Enum, StrEnum
from typing import Literal

import numpy as np
import pytest

from fsm_actors import ActorRef, Chart, DataError, Event, Machine, UsageError, World


class Stance(Enum):
    LOW = "low"
    HIGH = "high"


@dataclass
class Board:
    alert: bool = False
    ammo: int = 6
    speed: float = 0.0
    name: str = "anon"
    stance: Stance = Stance.LOW
    gait: Literal["walk", "run"] = "walk"
    tags: set[str] = field(default_factory=set)
    route: list[int] = field(default_factory=list)
    target: ActorRef | None = None


def board(form):
    if form == "class":
        chart = Chart("board", Board)
        chart.state("a")
        return chart
    data = {"alert": False, "ammo": 6, "speed": 0.0, "name": "anon", "route": []}
    fields = {"stance": ["low", "high"], "gait": ["walk", "run"], "tags": "set", "target": "ref"}
    return Chart.from_dict({"chart": "board", "data": data, "fields": fields, "states": {"a": {}}})


forms = pytest.mark.parametrize("form", ["class", "file"])


@forms
def test_set_stores_each_type_and_unset_restores_it(form):
    machine, fresh = Machine(board(form)), Machine(board(form))
    other = World(headless=True).spawn(board(form))
    machine.set(alert=True, ammo=1, speed=2, name="x", stance="high", gait="run", tags=["a"], route=(1,), target=other)
    data = machine.data
    assert (data.alert, data.ammo, data.name, data.gait, data.target) == (True, 1, "x", "run", other)
    assert (repr(data.speed), data.tags, data.route) == ("2.0", {"a"}, [1])
    assert data.stance == (Stance.HIGH if form == "class" else "high")
    machine.unset("ammo", "tags")
    assert (data.ammo, data.tags, data.alert) == (6, set(), True)
    machine.unset()
    assert repr(data) == repr(fresh.data)


@forms
@pytest.mark.parametrize(
    ("name", "value"),
    [
        *[("alert", 1), ("ammo", 1.5), ("ammo", True), ("ammo", None), ("speed", "3"), ("name", 3)],
        *[("stance", "prone"), ("gait", "fly"), ("tags", "abc"), ("route", {1}), ("target", 3), ("amo", 1)],
    ],
)
def test_a_misfit_is_refused_by_name_and_nothing_is_assigned(form, name, value):
    machine = Machine(board(form))
    with pytest.raises(DataError, match=repr(name)):
        machine.set(**{"speed": 9.0, "alert": True, name: value})
    assert (machine.data.speed, machine.data.alert) == (0.0, False)
    with pytest.raises(DataError, match=repr(name)):
        Machine(board(form), {name: value})


@forms
def test_entities_share_no_data(form):
    chart = board(form)
    one, two = Machine(chart), Machine(chart, {"ammo": 2})
    one.data.tags.add("x"), one.data.route.append(1)
    assert (two.data.tags, two.data.route, two.data.ammo) == (set(), [], 2)


def test_an_instance_is_used_as_it_is():
    mine = Board(ammo=1)
    assert Machine(board("class"), mine).data is mine
    with pytest.raises(DataError, match="mapping or a Board"):
        Machine(board("class"), 3)


def test_age_is_the_time_since_a_field_was_set(start):
    machine = start("""
        data: {seen: 0, other: 0}
        on:
          ask: {do: "note(age('seen'), age('other'))"}
          assign: {do: seen = 5}
          set: {do: set(seen=6)}
          unset: {do: unset('seen')}
        states: {a: }
    """)
    machine.tick(2), machine.set(seen=0), machine.tick(1)
    assert machine.send("ask assign ask set ask") == "1.0:3.0 1.0:3.0 0.0:3.0"
    machine.send("unset")
    assert machine.data.seen == 0


def test_age_counts_from_the_spawn():
    chart, world = Chart("late", {"x": 0, "was": 0.0}), World(1, headless=True)
    chart.state("a").after(3, do="was = age('x')")
    world.step(100)
    late = world.spawn(chart)
    world.step(3)
    assert late.data.was == 3


def test_meta_is_the_rules_else_the_states(start):
    machine = start(
        """
        states:
          a: {meta: of a, exit: note(me.meta), on: {x: {do: note(me.meta)}, y: {to: b, meta: of y, do: note(me.meta)}}}
          b: {meta: {clip: run}, enter: note(me.meta.clip)}
        """,
        marks=False,
    )
    assert machine.send("x y") == "of a of a of y run"
    assert machine.machine.chart["b"].meta == {"clip": "run"}


@dataclass
class Hit:
    damage: int


@dataclass(frozen=True)
class Heal:
    amount: int = 1


class Key(StrEnum):
    UP = "up"


def test_dataclass_events_reach_handlers_as_they_are_and_files_by_name(start):
    chart, hit = start.chart("states: {a: {on: {Heal: {do: note(event.amount)}}}}"), Hit(3)
    chart.handle(Hit)(lambda me, event: event)
    chart.handle("relay")(lambda me: me.emit(Heal(7)))
    assert start(chart).machine.send(hit) is hit
    assert start.machine.send(Hit, damage=2) == Hit(2)
    assert start.send(Heal(4)) + start.send("relay") == "47"
    with pytest.raises(UsageError, match="damage"):
        start.send(hit, damage=1)


def test_an_enum_member_is_its_name(start):
    chart = Chart("keys")
    chart.state("a").poll(events=[Key.UP], do=lambda: start.note("held"))
    chart.handle(Key.UP, Stance.LOW)(lambda me, event: (type(event.type), event.type, vars(event)))
    machine = start(chart).machine
    for _ in range(2):
        assert machine.send("up") == machine.send(Key.UP) == machine.send(Event("up")) == (str, "up", {})
        assert machine.send(Stance.LOW, n=1) == (str, "low", {"n": 1})
    start.tick(), machine.hold(Key.UP)
    assert start.tick() == "held"


@pytest.mark.parametrize("word", ["name", "event", "self", "type", "to", "data", "me", "fields"])
@pytest.mark.filterwarnings("ignore:.*a field called 'type'")
def test_every_keyword_is_payload(start, word):
    chart = Chart("echo")
    chart.state("a").handle("out")(lambda me, event: start.note(event.type, event[word]))
    chart.handle("in")(lambda me, event: me.emit("out", **vars(event)))
    start(chart)
    assert start.send("in in out", **{word: "x"}) == "out:x out:x out:x"


def test_what_a_handler_writes_on_an_event_reaches_no_other_send(start):
    chart = Chart("stamp")

    @chart.state("a").handle("x")
    def stamp(me, event):
        start.note("stamp" in event)
        with suppress(AttributeError, UsageError):
            event.stamp = True

    assert start(chart).send("x x x") == "False False False"


@pytest.mark.parametrize("event", [None, 3, ["x"], b"x"])
def test_other_things_are_no_events(start, event):
    with pytest.raises(UsageError, match="is not an event"):
        start("states: {a: }").send(event)


def stream(seed=0, entity=0):
    chart = Chart("dice")
    chart.state("a").handle("get")(lambda me: me.random)
    return Machine(chart, seed=seed, entity=entity).send("get")


def test_draws_are_pinned_because_saved_runs_depend_on_them():
    dice = stream(1, 2)
    draws = [dice.random(), dice.uniform(5, 6), dice.randint(1, 1000), dice.choice("abcdefgh"), dice.getrandbits(70)]
    assert draws == [0.8846846381317197, 5.1652902099833815, 976, "g", 788916298192164160553]
    assert [dice.gauss(1, 2), dice.expovariate(4)] == pytest.approx(
        [-0.04716974495607551, 0.37680940396964285], rel=1e-12
    )
    chart = Chart("dice", {"x": 0.0})
    chart.state("a").on_enter("x = random.random()")
    assert World(seed=1, headless=True).spawn(chart, "bob").data.x == 0.31540799653525675


def test_each_seed_and_entity_has_its_own_stream():
    assert len({stream(seed, entity).random() for seed in range(-2, 8) for entity in range(10)}) == 100


def test_the_stream_has_the_methods_and_distributions_of_random():
    dice = stream()
    assert [
        name for name in dir(random.Random) if name[0] != "_" and name != "VERSION" and not hasattr(dice, name)
    ] == []
    for draw, mean, deviation in [
        (dice.random, 0.5, 12**-0.5),
        (lambda: dice.gauss(3, 2), 3, 2),
        (lambda: dice.expovariate(0.5), 2, 2),
        (lambda: dice.randrange(5), 2, 2**0.5),
    ]:
        sample = [draw() for _ in range(4000)]
        assert statistics.fmean(sample) == pytest.approx(mean, abs=4 * deviation / 4000**0.5)
        assert statistics.pstdev(sample) == pytest.approx(deviation, rel=0.1)
    state, cards = dice.getstate(), dice.sample(range(9), 9)
    dice.setstate(state)
    assert dice.sample(range(9), 9) == cards != sorted(cards) == list(range(9))
    assert len(dice.randbytes(20)) == 20 and dice.getrandbits(0) == 0


def test_numpy_scalars_are_stored_as_plain_values():
    world = World(rate=np.int64(30), seed=np.int64(1), headless=True)
    data = world.spawn(
        Chart("c", data=Board), data={"alert": np.True_, "ammo": np.int8(2), "speed": np.float32(1)}
    ).data
    assert (world.rate, repr((data.alert, data.ammo, data.speed))) == (30, "(True, 2, 1.0)")
    with pytest.raises(DataError, match="takes bool"):
        Machine(Chart("c", data=Board), {"alert": np.array([True])})
