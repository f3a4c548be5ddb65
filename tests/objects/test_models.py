"""Classes of attrs and pydantic, and plain ones, as data and as events."""

import json
import subprocess
import sys
import urllib.error
from dataclasses import dataclass, is_dataclass
from datetime import datetime
from decimal import Decimal
from enum import Enum
from functools import cached_property, wraps
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar

import attrs
import pydantic
import pytest
from pydantic import AliasPath, BaseModel, ConfigDict, Field, PrivateAttr
from pydantic_core import PydanticCustomError

from fsm_actors import Chart, ChartError, DataError, FsmWarning, Machine, Request, SnapshotError, World
from fsm_actors.persist.readable import readable

T = TypeVar("T")


class Size(Enum):
    SMALL = "s"
    LARGE = "l"


class Address(BaseModel, frozen=True):
    city: str


class Line(BaseModel):
    size: Size
    price: Decimal


class Box(BaseModel, Generic[T]):
    content: T


class Order(BaseModel):
    model_config = ConfigDict(extra="allow")
    LIMIT: ClassVar[int] = 50
    id: str = Field(alias="orderId")
    count: int = Field(0, ge=0)
    doubled: int = 1
    address: Address | None = None
    lines: list[Line] = []
    box: Box[Size] | None = None
    placed: datetime | None = None
    _notes: list[str] = PrivateAttr(default_factory=list)

    @pydantic.field_validator("doubled")
    @classmethod
    def double(cls, value):
        return value * 2

    @cached_property
    def lock(self):
        return object()


@attrs.define
class Crate:
    _code: str
    count: int = attrs.field(default=0, validator=attrs.validators.ge(0))
    doubled: int = attrs.field(default=1, converter=lambda value: value * 2)
    lines: list[Line] = attrs.Factory(list)
    label: str = attrs.field(init=False)

    def __attrs_post_init__(self):
        self.label = f"crate {self._code}"

    @cached_property
    def lock(self):
        return object()


@attrs.frozen(cache_hash=True)
class Stamp:
    size: Size


class Plain:
    made = 0

    def __init__(self, id, /, *, size=Size.SMALL):
        Plain.made += 1
        self.id, self.size, self.__secret = id, size, [id]
        self.reset()

    def reset(self):
        self.count = 0

    def __eq__(self, other):
        return vars(self) == vars(other)


class Slotted:
    __slots__ = ("id", "count", "_hidden")

    def __init__(self, id, count=0):
        self.id, self.count, self._hidden = id, count, Stamp(Size.LARGE)

    def __eq__(self, other):
        return (self.id, self.count, self._hidden) == (other.id, other.count, other._hidden)


@pydantic.dataclasses.dataclass
class Checked:
    id: str = Field(alias="key")
    count: int = Field(0, ge=0)


def an_order():
    lines = [{"size": "l", "price": "1.10"}]
    given = {"address": {"city": "Ulm"}, "box": {"content": "s"}, "placed": "2030-01-02T03:04:05Z", "a.b": [1]}
    order = Order(orderId="A", doubled=4, lines=lines, **given)
    order._notes.append("fragile")
    assert order.lock
    return order


MAKERS = {
    "pydantic": an_order,
    "attrs": lambda: Crate("c", doubled=4, lines=[Line(size="s", price=2)]),
    "plain": lambda: Plain("p", size=Size.LARGE),
    "slots": lambda: Slotted("s"),
    "pydantic dataclass": lambda: Checked("d"),
}
each_class = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


def counter(cls):
    chart = Chart("counter", cls)
    chart.state("on").on("add", do="count += event.n").on("fail", do=lambda: 1 / 0)
    return chart


def through_json(saved):
    return json.loads(json.dumps(saved, sort_keys=True))


def again(data):
    chart = Chart("holder", type(data))
    return Machine.restore(chart, through_json(Machine(chart, data).snapshot())).data


@each_class
def test_an_instance_is_the_data_and_restores_whole(make):
    data = make()
    chart = counter(type(data))
    machine = Machine(chart, data)
    machine.send("add", n=2)
    restored = Machine.restore(chart, through_json(machine.snapshot()))
    assert machine.data is data and restored.data == data and type(restored.data) is type(data)
    assert restored.snapshot() == machine.snapshot()
    restored.send("add", n=1)
    assert (data.count, restored.data.count) == (2, 3)


def test_a_restore_keeps_all_that_pydantic_knows_and_asks_no_validator():
    order = an_order()
    order.count = -1
    back = again(order)
    assert (back.count, back.doubled, back._notes, back.model_extra) == (-1, 8, ["fragile"], {"a.b": [1]})
    assert back.model_dump_json(exclude_unset=True, by_alias=True) == order.model_dump_json(
        exclude_unset=True, by_alias=True
    )
    assert again(Address(city="Ulm")) == Address(city="Ulm")
    assert again(pydantic.RootModel[list[int]]([1])).root == [1]


def test_a_restore_runs_no_constructor_that_needs_arguments():
    plain, made = Plain("p"), Plain.made
    assert again(plain) == plain and Plain.made == made
    stamp = Stamp(Size.SMALL)
    assert {stamp} == {again(stamp)}


@each_class
def test_a_world_saves_rewinds_reloads_and_restarts(make):
    cls = type(data := make())
    world = World(headless=True)
    ref = world.spawn(counter(cls), "a", data, on_error="restart")
    mark, digest = world.checkpoint(), world.digest()
    ref.send_nowait("add", n=5)
    world.step()
    assert world.digest() != digest
    world.rewind(mark)
    assert ref.data is data and data == make() and world.digest() == digest
    ref.send_nowait("add", n=2)
    world.step()
    world.reload(chart := counter(cls))
    assert ref.data is data and data.count == 2
    twin = World.restore(through_json(world.snapshot()), [chart], headless=True)
    for one in (world, twin):
        one["a"].send_nowait("fail")
        one.step(2)
        assert one["a"].data.count == (0 if is_dataclass(cls) else 2)
    assert twin.digest() == world.digest()


@each_class
def test_a_clone_has_a_whole_copy(make):
    chart = counter(type(data := make()))
    chart.on("split", do="clone()")
    world = World(headless=True)
    world.spawn(chart, "a", data).send_nowait("split")
    world.step()
    _, twin = (ref.data for ref in world.actors)
    assert twin == data and twin is not data
    if hasattr(data, "lines"):
        assert twin.lines[0] is not data.lines[0]


def test_overrides_go_by_field_name_and_through_the_validators():
    order = Machine(counter(Order), {"id": "B", "doubled": 2, "address": {"city": "Rom"}, "placed": "2030-01-01"}).data
    assert (order.id, order.doubled, order.address, order.placed.year) == ("B", 4, Address(city="Rom"), 2030)
    assert Machine(counter(Crate), {"_code": "x", "doubled": 3}).data == Crate("x", doubled=3)
    assert Machine(counter(Checked), {"id": "x"}).data == Checked("x")
    assert Machine(counter(Slotted), {"id": "x", "count": 3}).data == Slotted("x", 3)
    for cls, given, complaint in [
        (Order, {"id": "B", "count": -1}, "Order refuses its values: count: Input should be greater"),
        (Order, {"id": "B", "address": {}}, "'address' cannot be {}: city: Field required"),
        (Order, None, "'id' has no default"),
        (Crate, {"_code": "x", "count": -1}, "Crate refuses its values: 'count' must be >= 0"),
        (Slotted, None, "'id' has no default"),
    ]:
        with pytest.raises(DataError, match=complaint):
            Machine(counter(cls), given)

    class Nested(BaseModel):
        city: str = Field(validation_alias=AliasPath("address", "city"))

    assert Machine(Chart("nested", Nested), {"city": "Ulm"}).data.city == "Ulm"


@each_class
def test_unset_gives_the_declared_default(make):
    machine = Machine(counter(type(data := make())), data)
    machine.set(count=4)
    if isinstance(data, Plain):
        with pytest.raises(DataError, match="no default of its own"):
            machine.unset("count")
    else:
        machine.unset("count")
        assert data.count == 0


def test_a_validator_that_refuses_a_set_fails_only_that_actor():
    world = World(headless=True)
    ref = world.spawn(counter(Crate), data=Crate("c"), on_error="stop")
    ref.set(count=-1)
    world.step()
    assert ref.reason == "error" and "must be >= 0" in str(ref.error)


def test_a_set_that_a_validator_refuses_assigns_nothing():
    machine = Machine(counter(Crate), Crate("c"))
    with pytest.raises(ValueError, match="must be >= 0"):
        machine.set(doubled=5, count=-1)
    assert machine.data == Crate("c")


def test_an_attribute_that_was_deleted_stays_so():
    class Note:
        def __init__(self):
            self.text, self.draft = "", True

    note = Note()
    del note.draft
    assert vars(again(note)) == {"text": ""}


def test_a_changed_model_takes_renames_and_new_defaults():
    class Old(BaseModel):
        a: int = 0
        gone: int = 0

    class New(BaseModel):
        b: int = 0
        tags: list[str] = ["new"]
        _seen: int = 7

    saved = Machine(Chart("c", Old), {"a": 3, "gone": 1}).snapshot()
    with pytest.warns(FsmWarning, match="'gone' is gone"):
        data = Machine.restore(Chart("c", New), saved, rename_fields={"a": "b"}).data
    assert (data, data._seen, data.model_fields_set) == (New(b=3), 7, {"b"})
    with pytest.raises(SnapshotError, match=r"no value for Address\.city"):
        Machine.restore(Chart("c", Address), saved | {"data": {}})


def test_what_could_not_be_loaded_is_refused_when_it_is_saved():
    class Loose(BaseModel):
        value: Any = None
        _client: Any = None

    class Stranger(BaseModel):
        pass

    class Pair(NamedTuple):
        left: int = 0

    @dataclass
    class Unseen:
        pass

    holding, odd = Loose(), Plain("p")
    holding._client = object()
    vars(odd)["__odd"] = 1
    for data, complaint in [
        (holding, r"_client.*it is a object.*the data's class as a whole"),
        (Loose(value=[Stranger()]), r"'value\[0\]'.*no chart knows.*register\(Stranger\)"),
        (Loose(value=Unseen()), "register.Unseen"),
        (Loose(value=Enum("Local", "A").A), "register.Local"),
        (Loose(value=pydantic.SecretStr("s")), "it is a SecretStr"),
        (Pair(), "Pair, which holds more than its attributes"),
        (Line.model_construct(price=1), "this Line lacks its attribute 'size'"),
        (odd, "the attribute '__odd' of a Plain"),
    ]:
        with pytest.raises(SnapshotError, match=f"cannot save .*{complaint}"):
            Machine(Chart("c", type(data)), data).snapshot()

    chart = Chart("c", Loose)
    chart.register(Loose, save=lambda data: data.value, load=lambda value: Loose(value=value))
    holding.value = 3
    assert Machine.restore(chart, Machine(chart, holding).snapshot()).data == Loose(value=3)


@pytest.mark.parametrize("name, value", [("__class__", 1), ("__pydantic_extra__", 1), ("__pydantic_fields_set__", "a")])
def test_a_damaged_model_is_called_so(name, value):
    saved = Machine(chart := Chart("c", Address), Address(city="Ulm")).snapshot()
    saved["data"][name] = value
    with pytest.raises(SnapshotError, match="damaged"):
        Machine.restore(chart, saved)


def test_an_included_chart_needs_a_field_of_a_class_without_room():
    class Host(BaseModel):
        counter: Any = None

    chart = Chart("host", Host)
    chart.include(counter(Order), data={"id": "in"})
    machine = Machine(chart)
    machine.send("add", n=2)
    assert Machine.restore(chart, machine.snapshot()).data == machine.data and machine.data.counter.count == 2
    for cls in (Line, Crate, Slotted):
        chart = Chart("host", cls)
        chart.include(counter(Checked))
        with pytest.raises(ChartError, match="give it a field `counter`"):
            Machine(chart)


@pytest.mark.parametrize("cls, key", [(Order, "id"), (Crate, "_code"), (Slotted, "id")])
def test_a_sub_behaviour_waits_for_its_required_fields(cls, key):
    chart = Chart("host")
    chart.state("idle")
    chart.on("call", push=chart.include(counter(cls)), args={key: "event.key"})
    machine = Machine.restore(chart, Machine(chart).snapshot())
    machine.send("call", key="k")
    machine.send("add", n=2)
    data = Machine.restore(chart, through_json(machine.snapshot())).data.counter
    assert (getattr(data, key), data.count) == ("k", 2)


class Pay(BaseModel, Request[int]):
    amount: int


@attrs.frozen
class Refund(Request[int]):
    amount: int


class Tip(Request[int]):
    def __init__(self, amount):
        self.amount = amount


@pytest.mark.parametrize("cls", [Pay, Refund, Tip])
def test_events_are_handled_deferred_and_saved(cls):
    chart = Chart("till", {"total": 0})
    chart.state("shut").defer(cls).on("open", to="open")
    chart.state("open").handle(cls, when="event.amount > 0")("total + event.amount")
    chart.on(cls, do="total -= 1")
    machine = Machine(chart)
    machine.send(cls(amount=0))
    machine = Machine.restore(chart, through_json(machine.snapshot()))
    machine.send("open")
    assert machine.send(cls, amount=5) == 4


def test_people_see_fields_and_none_of_the_librarys_own():
    from fsm_actors.views.inspector.previews import members

    order = Order(orderId="A", note="hi")
    assert list(readable(order)) == list(dict(members(order))) == [*Order.model_fields, "note"]
    assert dict(members(Slotted("s"))).keys() == {"id", "count", "_hidden"}
    world = World(headless=True)
    chart = counter(Order)
    chart.on("fill", do="count = LIMIT")
    world.spawn(chart, data=order).send_nowait("fill")
    world.step()
    frame = world.to_frame()
    assert list(frame.columns) == ["name", "state", *Order.model_fields] and frame["count"][0] == 50


def test_explain_changes_nothing_in_a_model():
    chart = Chart("c", Order)
    chart.on("ask", when=lambda me: me.data._notes.append(me.data.lines.pop()), do="count += 1")
    order = an_order()
    Machine(chart, order).explain("ask")
    assert order == an_order()


def test_hooks_get_the_event_only_if_they_ask():
    def logged(function):
        return wraps(function)(lambda *arguments: function(*arguments))

    seen, chart = [], Chart("door")
    shut, ajar = chart.state("shut"), chart.state("ajar")
    shut.on("open", to=ajar).on_exit(lambda me, why: seen.append(why.by))
    ajar.on_enter(logged(lambda me, event: seen.append(event.type)))
    ajar.on_enter(lambda me, event="default": seen.append(event))
    ajar.on_enter(lambda *arguments: seen.append(len(arguments)))
    Machine(chart).send("open", by="Ann")
    assert seen == ["Ann", "open", "default", 1]


def test_none_of_the_libraries_is_imported():
    program = (
        "import sys, fsm_actors as f\n"
        "class Own:\n def __init__(self, id): self.id, self.status = id, None\n"
        "chart = f.Chart('c', Own); chart.state('a')\n"
        "f.Machine.restore(chart, f.Machine(chart, Own(1)).snapshot())\n"
        "assert not {'pydantic', 'attr', 'sqlalchemy', 'django'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)


@pytest.mark.parametrize("is_included", [False, True])
def test_data_that_was_a_pydantic_model_fits_plain_fields(is_included):
    class Before(pydantic.BaseModel, extra="allow"):
        n: int = 0

    def chart_of(data):
        inner, outer = Chart("inner", data=data), Chart("outer")
        inner.state("idle")
        outer.include(inner)
        return outer if is_included else inner

    def own(machine):
        return machine.data.inner if is_included else machine.data

    old, new = Machine(chart_of(Before)), chart_of({"n": 0})
    own(old).n = 3
    assert own(Machine.restore(new, old.snapshot())).n == 3
    own(old).note = "extra"
    with pytest.warns(FsmWarning, match="no longer a pydantic model"):
        assert own(Machine.restore(new, old.snapshot())).n == 3


class Slot(BaseModel):
    level: int = Field(0, ge=0)
    note: Any = None

    @pydantic.field_validator("note")
    @classmethod
    def _is_no_complaint(cls, note):
        if note == "own type":
            raise PydanticCustomError("complaint", "says {what}", {"what": note})
        if note is not None:
            raise ValueError("no notes")


class Discreet(BaseModel, hide_input_in_errors=True):
    pin: int


@pytest.mark.parametrize(
    "fail",
    [
        lambda: Slot(level="high"),
        lambda: Slot(level=-1, note="hello"),
        lambda: Slot(note="own type"),
        lambda: Slot.model_validate_json("{"),
        lambda: Discreet(pin="secret"),
    ],
)
def test_a_validation_error_is_one_again_after_a_restore(fail):
    with pytest.raises(pydantic.ValidationError) as caught:
        fail()
    chart = Chart("reader", {"error": None})
    saved = through_json(Machine(chart, {"error": caught.value}).snapshot())
    error = Machine.restore(chart, saved).data.error
    assert type(error) is pydantic.ValidationError and str(error) == str(caught.value) and "secret" not in str(saved)


def test_an_error_is_known_by_a_module_inside_a_package():
    chart = Chart("reader", {"error": None}).on("look", do=lambda: None)
    saved = Machine(chart, {"error": urllib.error.URLError("down")}).snapshot()
    assert isinstance(Machine.restore(chart, saved).data.error, urllib.error.URLError)


def test_set_reads_a_list_of_models_as_the_constructor_does():
    class Plan(BaseModel):
        slots: list[Slot] | None = None

    machine, own = Machine(Chart("planner", Plan)), Slot(level=2)
    machine.set(slots=[{"level": 1}, own])
    assert machine.data.slots == [Slot(level=1), own] and machine.data.slots[1] is own
    with pytest.raises(DataError, match="the field 'slots' cannot be"):
        machine.set(slots=["junk"])
    machine.set(slots=None)
