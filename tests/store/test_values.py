import array
import enum
import json
import math
import random
import sys
from collections import Counter, OrderedDict, defaultdict, deque
from dataclasses import InitVar, dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple
from uuid import UUID

import numpy as np
import pytest

from fsm_actors import Chart, Event, Machine, SnapshotError, World, transient
from fsm_actors.persist.readable import readable


class Mood(enum.Enum):
    CALM = "calm"
    WILD = "wild"


class Rights(enum.IntFlag):
    READ = 1
    WRITE = 2


class Point(NamedTuple):
    x: float
    y: float = 0.0


@dataclass(frozen=True, slots=True)
class Item:
    mood: Mood
    rights: Rights = Rights.READ
    place: Point | None = None


@dataclass
class Box:
    value: Any = None
    items: dict[str, list[Item]] = field(default_factory=dict)
    cache: object = transient()


BOX = Chart("box", data=Box)


def round_trip(value, chart=BOX):
    text = json.dumps(Machine(chart, {"value": value}).snapshot(), allow_nan=False, sort_keys=True)
    return Machine.restore(chart, json.loads(text)).data.value


def digest(value):
    world = World(headless=True)
    world.spawn(BOX, data={"value": value})
    return world.digest()


VALUES = [
    *(None, True, 1, 1.0, -0.0, 2**200, -(2**53) - 1, math.inf, -math.inf, math.nan, "", "\ud800é", b"\xff", 1j),
    *([], (), set(), frozenset([1]), {}, {"z": 1, "a": 2}, {"$": "set", "v": []}, {(1, 2): 3, None: 4, Mood.CALM: 5}),
    *(bytearray(b"a"), deque([1], 3), Counter("aab"), OrderedDict(b=1, a=2), defaultdict(list, a=[1]), range(1, 9, 2)),
    *(Fraction(-1, 3), Decimal("1.10"), UUID(int=5), Path("a/b"), timedelta(1, 2, 3), date(2020, 1, 2), time(3, 4)),
    *(datetime(2020, 1, 2, 3, tzinfo=UTC), SimpleNamespace(a=(1,)), Event("hit", damage=[1], type_="x")),
    *(Mood.WILD, Rights.READ | Rights.WRITE, Point(1.0), Item(Mood.CALM, place=Point(1, 2)), Box(3)),
    *(np.float32(0.1), np.int64(3), np.bool_(False), np.arange(6.0).reshape(2, 3), KeyError("k"), OSError(2, "gone")),
]


@pytest.mark.parametrize("value", VALUES, ids=ascii)
def test_a_value_comes_back_as_it_was(value):
    back = round_trip(value)
    assert (type(back), repr(back)) == (type(value), repr(value))
    assert digest(back) == digest(value)
    json.dumps(readable(value), allow_nan=False)


def test_different_values_have_different_digests():
    assert len(set(map(digest, VALUES))) == len(VALUES)


def test_equal_values_have_one_digest_whatever_their_order():
    assert digest({0, 8, "a", (1,)}) == digest({(1,), "a", 8, 0})
    assert digest({"a": 1, 2: 2}) == digest({2: 2, "a": 1})
    assert digest(np.float64(0.5)) == digest(0.5)


def test_a_generator_of_the_standard_library_goes_on():
    generator = random.Random(1)
    assert round_trip(generator).random() == generator.random()


def test_an_error_of_an_unknown_class_keeps_its_name_text_and_known_bases():
    class Hiccup(ConnectionError):
        def __init__(self, host, *, tries):
            super().__init__(f"{host} after {tries}")
            self.tries, self.socket = tries, object()

    back = round_trip(Hiccup("db", tries=3))
    assert vars(back) == {"tries": 3}
    assert (type(back).__name__, str(back), isinstance(back, ConnectionError)) == ("Hiccup", "db after 3", True)


def test_cycles_and_deep_nesting_are_refused_by_name():
    loop, deep = [], []
    loop.append(loop)
    for _ in range(100):
        deep = [deep]
    for value in (loop, deep):
        for call in (digest, round_trip):
            with pytest.raises(SnapshotError, match=r"'value\[0\].*holds itself, or is nested"):
                call(value)
    assert readable(loop) == ["..."]


def test_a_type_is_registered_with_one_chart_alone():
    class Vector:
        def __init__(self, x, y):
            self.x, self.y = x, y

    by_functions, by_attributes = Chart("box", data=Box), Chart("box", data=Box)
    by_functions.register(Vector, save=lambda vector: (vector.x, vector.y), load=lambda pair: Vector(*pair))
    by_attributes.register(Vector)
    for chart in (by_functions, by_attributes):
        assert vars(round_trip([Vector(1, 2)], chart)[0]) == {"x": 1, "y": 2}
    with pytest.raises(SnapshotError, match=r"it is a Vector.*chart\.register"):
        round_trip(Vector(1, 2))


def test_event_classes_and_plain_data_classes_are_found_from_the_chart():
    @dataclass
    class Hit:
        damage: int

    class Body:
        def __init__(self):
            self.hp = 10

    chart = Chart("unit", data=Body)
    chart.state("shielded").defer(Hit).on("drop", to="open")
    chart.state("open").on(Hit, do="hp -= event.damage")
    machine = Machine(chart)
    machine.send(Hit(3))
    machine = Machine.restore(chart, machine.snapshot())
    machine.send("drop")
    assert (type(machine.data), machine.data.hp) == (Body, 7)


@pytest.mark.parametrize("tag", ["object", "enum", "custom"])
@pytest.mark.parametrize("name", ["this.s", "Popen", "Path"])
def test_loading_imports_and_makes_nothing_that_a_file_names(tag, name):
    saved = Machine(BOX).snapshot()
    saved["data"]["value"] = {"$": tag, "type": name, "v": {} if tag == "object" else "x"}
    with pytest.raises(SnapshotError, match="no chart knows such a class"):
        Machine.restore(BOX, saved)
    assert "this" not in sys.modules


def test_the_readable_form_is_plain():
    ref = World(headless=True).spawn(BOX, "crate")
    box = Box([ref, {"b", "a"}, math.inf, {(1, 2): None}], {"bag": [Item(Mood.WILD)]}, cache=object())
    assert readable(box) == {
        "value": ["crate", ["a", "b"], "Infinity", {"[1,2]": None}],
        "items": {"bag": [{"mood": "wild", "rights": 1, "place": None}]},
    }


class Door:
    class State(enum.Enum):
        OFF = 0


class Lamp:
    class State(enum.Enum):
        OFF = 0


@dataclass
class Room:
    doors: list[Door.State]
    lamps: dict[str, Lamp.State]
    next: "Room | None" = None


def test_classes_of_one_name_are_told_apart_by_the_annotations_of_their_fields():
    room = Room([Door.State.OFF], {"desk": Lamp.State.OFF}, Room([Door.State.OFF], {"bed": Lamp.State.OFF}))
    chart = Chart("room", data=Room)
    assert Machine.restore(chart, Machine(chart, room).snapshot()).data == room


def test_a_frozen_object_that_is_known_by_its_identity_is_still_a_key():
    @dataclass(frozen=True, eq=False)
    class Order:
        size: int

    chart, order = Chart("box", data=Box), Order(1)
    chart.register(Order)
    first, prices = round_trip([order, {order: 5}], chart)
    assert prices[first] == 5


def test_a_value_that_would_be_saved_in_part_is_refused(tmp_path):
    class Bag(dict):
        pass

    chart = Chart("box", data=Box)
    chart.register(Bag)
    chart.register(array.array)
    for value in (Bag(a=1), array.array("i", [1]), np.memmap(tmp_path / "grid", mode="w+", shape=2)):
        with pytest.raises(SnapshotError, match=f"cannot save 'value'.*it is a {type(value).__name__}"):
            round_trip(value, chart)


def test_empty_numpy_text_comes_back():
    assert round_trip(np.str_("")) == ""


def test_the_constructor_of_the_data_neither_changes_nor_refuses_what_was_saved():
    @dataclass
    class Hero:
        bag: list = field(default_factory=list)
        view: object = transient()

        def __post_init__(self):
            self.bag.append("sword")
            self.view = self.bag

    @dataclass
    class Checked:
        hp: int = 5

        def __post_init__(self):
            assert self.hp > 0

    @dataclass
    class Levelled:
        level: InitVar[int]
        hp: int = 5

    def again(data, **changes):
        chart = Chart("unit", data=type(data))
        machine = Machine(chart, data)
        machine.set(**changes)
        return Machine.restore(chart, machine.snapshot()).data

    hero = again(Hero())
    assert hero.bag == ["sword"] and hero.view is hero.bag
    assert (again(Checked(), hp=0).hp, again(Levelled(3), hp=30).hp) == (0, 30)


def test_data_that_would_lose_its_class_is_refused():
    class Chest(Box):
        pass

    with pytest.raises(SnapshotError, match="it is a Chest, and a restore would make it a Box"):
        Machine(BOX, Chest()).snapshot()


@pytest.mark.parametrize("holder", ["shared", "field", "actor"])
def test_data_that_is_held_elsewhere_too_is_refused(holder):
    world = World(headless=True)
    data = world.spawn(BOX, "crate").data
    if holder == "shared":
        world.shared.index = [data]
    else:
        world.spawn(BOX, data=Box(data) if holder == "field" else data)
    with pytest.raises(SnapshotError, match="something else holds that very object"):
        world.snapshot()


def test_an_annotation_for_type_checkers_only_hides_no_other_class(monkeypatch):
    """From Python 3.14 on, such an annotation needs no quotes."""
    link = "socket | None" if sys.version_info >= (3, 14) else "'socket | None'"
    source = f"""
from dataclasses import dataclass
@dataclass
class Wound:
    depth: int = 0
@dataclass
class Limb:
    wounds: "list[Wound]"
    link: {link} = None
@dataclass
class Body:
    limbs: "list[Limb]"
    link: {link} = None
"""
    module = ModuleType("lazily_annotated")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    exec(source, vars(module))
    chart, limbs = Chart("unit", data=module.Body), [module.Limb([module.Wound(3)])]
    assert Machine.restore(chart, Machine(chart, {"limbs": limbs}).snapshot()).data.limbs == limbs
