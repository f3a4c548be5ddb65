"""`Machine.attach`, on ordinary objects and on rows of SQLAlchemy and Django."""

import copy
import enum
import json
from dataclasses import dataclass, field
from typing import Any, Literal

import attrs
import django
import pytest
import sqlalchemy as sa
from django.conf import settings
from django.db import connection, models
from pydantic import BaseModel
from sqlalchemy import orm

from fsm_actors import (
    Chart,
    ChartError,
    DataError,
    IllegalTransition,
    Machine,
    Observer,
    SnapshotError,
    UnknownName,
    UsageError,
    World,
)

if not settings.configured:
    settings.configure(DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}})
    django.setup()


class Status(enum.Enum):
    NEW = 1
    PAID = 2
    SHIPPED = 3
    LAPSED = 4


class Base(orm.DeclarativeBase):
    pass


class Row(Base):
    __tablename__ = "row"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    total: orm.Mapped[int] = orm.mapped_column(default=0)
    status: orm.Mapped[str | None] = orm.mapped_column(sa.String(20))
    short: orm.Mapped[str | None] = orm.mapped_column(sa.String(4))
    stage: orm.Mapped[Status | None]
    several: orm.Mapped[Any] = orm.mapped_column(sa.JSON, nullable=True)


class DataRow(orm.MappedAsDataclass, Base):
    __tablename__ = "data_row"
    id: orm.Mapped[int] = orm.mapped_column(primary_key=True)
    total: orm.Mapped[int] = orm.mapped_column(default=0)
    status: orm.Mapped[str] = orm.mapped_column(default="")


class Record(models.Model):
    total = models.IntegerField(default=0)
    status = models.CharField(max_length=20, blank=True)
    stage = models.IntegerField(null=True, choices=[(one.value, one.name.title()) for one in Status])
    parent = models.ForeignKey("self", models.CASCADE, null=True)

    class Meta:
        app_label = "attach"


@dataclass
class Order:
    status: Any = None
    total: int = 0
    log: list = field(default_factory=list)


class Validated(BaseModel, validate_assignment=True):
    status: Literal["new", "paid", "shipped", "lapsed"] | None = None
    total: int = 0


@attrs.define
class Slotted:
    status: Status | None = None
    total: int = 0


class Plain:
    def __init__(self, total):
        self.total, self._status = total, None

    status = property(lambda self: self._status, lambda self, value: setattr(self, "_status", value))


def orders(cls=Order, log=None):
    chart = Chart("order", cls)
    active = chart.state("open")
    new, paid = active.state("new"), active.state("paid")
    shipped, lapsed = chart.state("shipped", final=True), chart.state("lapsed", final=True)
    new.on("pay", to=paid, do="total += event.amount").after("1h", to=lapsed)
    paid.on("ship", to=shipped).on("refund", to=new)
    for state in (active, new, paid, shipped) if log is not None else ():
        state.on_enter(lambda me, name=state.name: log.append(f"+{name}"))
        state.on_exit(lambda me, name=state.name: log.append(f"-{name}"))
    return chart


def lamps(cls):
    chart = Chart("lamp", cls, parallel=True)
    for name in ("left", "right"):
        region = chart.state(name)
        region.state("off").on(name, to="on")
        region.state("on")
    return chart


@pytest.fixture
def session():
    Base.metadata.create_all(engine := sa.create_engine("sqlite://"))
    with orm.Session(engine) as session:
        yield session
    engine.dispose()


@pytest.fixture
def table():
    with connection.schema_editor() as editor:
        editor.create_model(Record)
    yield Record.objects
    with connection.schema_editor() as editor:
        editor.delete_model(Record)


@pytest.mark.parametrize("empty", [None, "", []])
def test_an_empty_attribute_starts_the_chart_and_any_other_runs_no_hook(empty):
    chart, order = orders(log=(log := [])), Order(empty)
    machine = Machine.attach(chart, order)
    assert (machine.data is order, order.status, log) == (True, "open/new", ["+open", "+new"])
    machine.send("pay", amount=5)
    log.clear()
    later = Machine.attach(chart, order)
    assert (order.status, later.states, log) == ("open/paid", ["open/paid"], [])
    later.send("ship")
    assert (order.status, later.finished, log) == ("shipped", True, ["-paid", "-open", "+shipped", "-shipped"])
    last = Machine.attach(chart, order)
    last.send("refund")
    assert (last.finished, last.outcome, last.unhandled, len(log)) == (True, "shipped", 1, 4)


def test_timers_start_afresh_and_attaching_leaves_a_short_name_as_it_is():
    machine = Machine.attach(orders(), order := Order("new"))
    machine.tick("59 min")
    assert order.status == "new"
    machine.tick("1 min")
    assert order.status == "lapsed"


@pytest.mark.parametrize(
    "obj, values",
    [
        (Validated(), ["new", "paid"]),
        (Slotted(), [Status.NEW, Status.PAID]),
        (Order(Status.NEW), [Status.NEW, Status.PAID]),
        (Plain(0), ["open/new", "open/paid"]),
    ],
    ids=lambda value: type(value).__name__,
)
def test_an_attribute_with_choices_gets_those(obj, values):
    machine = Machine.attach(orders(type(obj)), obj)
    first = obj.status
    machine.send("pay", amount=1)
    assert [first, obj.status] == values and Machine.attach(machine.chart, obj).is_in("paid")


def test_regions_are_a_list_and_one_that_is_left_out_has_its_default():
    machine = Machine.attach(lamps(Order), order := Order(["right/on"]))
    machine.send("left")
    assert order.status == ["left/on", "right/on"]
    order.status[0] = "left/off"
    assert machine.states == ["left/off", "right/on"]
    with pytest.raises(IllegalTransition, match=r"Order\.status holds"):
        Machine.attach(lamps(Order), Order(["left/on", "left/off"]))


def test_each_step_is_written_before_the_next_and_before_observers_hear():
    class Watcher(Observer):
        def on_step(self, step):
            order.log.append(order.status)

    chart, order = Chart("c", Order), Order("a")
    chart.state("a").on("go", to="b")
    chart.state("b").always(to="c", do="log.append('in ' + status)")
    chart.state("c")
    Machine.attach(chart, order, observer=Watcher()).send("go")
    assert order.log == ["b", "in b", "c"]


def test_a_state_that_is_only_passed_through_needs_no_choice():
    chart = Chart("c", Slotted)
    chart.state("new").on("go", to="deciding")
    chart.state("deciding").always(to="paid")
    chart.state("paid")
    Machine.attach(chart, obj := Slotted()).send("go")
    assert obj.status is Status.PAID


def test_after_a_failed_step_the_attribute_and_the_machine_agree():
    machine = Machine.attach(orders(), order := Order("new"))
    with pytest.raises(AttributeError):
        machine.send("pay")
    assert [order.status] == machine.states == ["open/paid"]

    @attrs.define
    class Picky:
        status: str = attrs.field(default="new", validator=attrs.validators.in_(["new"]))
        total: int = 0

    machine = Machine.attach(orders(Picky), picky := Picky())
    with pytest.raises(ValueError, match="must be in"):
        machine.send("pay", amount=1)
    assert (picky.status, machine.states) == ("new", ["open/new"])


def test_two_machines_share_an_attribute_or_have_one_each():
    chart, order = orders(), Order()
    one, other = Machine.attach(chart, order), Machine.attach(chart, order)
    lamp = Machine.attach(lamps(Order), order, "log")
    one.send("pay", amount=1)
    other.send("pay", amount=1)
    lamp.send("left")
    other.send("ship")
    assert (order, one.outcome, other.unhandled) == (Order("shipped", 1, ["left/on", "right/off"]), "shipped", 1)


def test_a_value_that_names_no_state_is_refused_until_it_is_corrected():
    with pytest.raises(UnknownName, match=r"Order\.status holds 'payed'.*chart 'order'.*paid"):
        Machine.attach(orders(), Order("payed"))
    machine = Machine.attach(orders(), order := Order("new"))
    order.status = 7
    for _ in range(2):
        with pytest.raises(UnknownName, match="holds 7"):
            machine.send("pay", amount=1)
    assert repr(machine) == "<Machine order: open/new>"
    order.status = "paid"
    assert machine.is_in("paid") and order.total == 0


def test_what_an_attribute_cannot_hold_is_refused():
    @dataclass(frozen=True)
    class Frozen:
        status: str = ""

    pushing, extra, including = orders(), orders(Slotted), orders()
    pushing["new"].on("wait", push="paid")
    extra.state("lost")
    calling = Chart("c", Order)
    calling.state("idle").on("go", to=calling.include(orders(), "log"), args={"total": 1})
    including.include(lamps(None))
    for chart, obj, name, complaint in [
        (pushing, Order(), "status", "`push` cannot be attached"),
        (calling, Order(), "status", "`args` cannot be attached"),
        (orders(), Order(), "state", "no attribute 'state'.*'status'"),
        (orders(), Order, "status", "takes the object"),
        (orders(), {"status": ""}, "status", "takes the object"),
        (orders(), Slotted(), "status", "Order, not Slotted"),
        (lamps(Frozen), Frozen(), "status", "cannot be assigned"),
        (including, Order(), "status", "give it a field `lamp`"),
        (extra, Slotted(), "status", "no choice for the state 'lost'"),
        (lamps(Row), Row(), "status", "regions of 'lamp' need a list"),
        (lamps(Record), Record(), "status", "regions of 'lamp' need a list"),
        (orders(Row), Row(), "short", "4 characters, too few for 'open/new'"),
    ]:
        with pytest.raises((ChartError, DataError), match=complaint):
            Machine.attach(chart, obj, name)
    chart = orders()
    chart.handle("wait")(lambda me: me.push("paid"))
    with pytest.raises(UsageError, match="cannot push"):
        Machine.attach(chart, Order()).send("wait")


def test_a_snapshot_and_a_copy_keep_the_timers_and_stay_attached():
    class Own(Machine):
        def pay(self):
            self.send("pay", amount=1)

    machine = Own.attach(chart := orders(), order := Order())
    machine.tick("59 min")
    for twin in (Own.restore(chart, json.loads(json.dumps(machine.snapshot()))), copy.deepcopy(machine)):
        third = copy.deepcopy(twin)
        twin.tick("1 min")
        third.data.status = "paid"
        third.pay()
        assert (twin.data.status, third.unhandled, order.status) == ("lapsed", 1, "open/new")
    renamed = Chart("order", Order)
    renamed.state("open").state("fresh").after("1h", to="open")
    restored = Machine.restore(renamed, machine.snapshot(), rename_states={"new": "fresh"})
    assert restored.data.status == "open/fresh"


@pytest.mark.parametrize("cls", [Row, DataRow])
def test_a_row_of_sqlalchemy_is_followed_through_commit_rollback_and_refresh(session, cls):
    session.add(row := cls(id=1, total=0))
    machine = Machine.attach(orders(cls), row)
    session.commit()
    machine.tick("59 min")
    assert machine.explain("pay", amount=2) and not session.dirty
    machine.send("pay", amount=2)
    session.rollback()
    assert machine.states == ["open/new"] and row.total == 0
    machine.send("pay", amount=3)
    session.commit()
    assert session.execute(sa.select(cls.status, cls.total)).all() == [("open/paid", 3)]
    session.execute(sa.update(cls.__table__).values(status="shipped"))
    session.refresh(row)
    assert machine.outcome == "shipped" and not session.dirty


def test_enum_and_json_columns(session):
    session.add(row := Row(id=1, total=0))
    Machine.attach(orders(Row), row, "stage").send("pay", amount=1)
    Machine.attach(lamps(Row), row, "several").send("left")
    session.commit()
    Machine.attach(lamps(Row), row, "several").send("right")
    session.commit()
    assert (row.stage, row.several) == (Status.PAID, ["left/on", "right/on"])


def test_a_row_of_django(table):
    chart, record = orders(Record), table.create()
    machine = Machine.attach(chart, record)
    Machine.attach(chart, record, "stage").send("pay", amount=4)
    record.save()
    assert list(table.values_list("status", "stage", "total")) == [("open/new", 2, 4)]
    table.update(status="open/paid")
    record.refresh_from_db()
    machine.send("ship")
    assert record.status == "shipped" and Machine.attach(chart, table.get(), "stage").is_in("paid")


@pytest.mark.parametrize("cls", [Row, DataRow, Record])
def test_a_row_is_saved_only_by_its_key(session, table, cls):
    row = cls(id=1, total=0)
    row.save() if cls is Record else session.add(row)
    machine = Machine.attach(chart := orders(cls), row)
    machine.tick("59 min")
    for holder in (machine, Machine(Chart("holder", {"row": None}), {"row": row})):
        with pytest.raises(SnapshotError, match=rf"a {cls.__name__} is a row.*register"):
            holder.snapshot()
    load = (lambda key: table.get(id=key)) if cls is Record else (lambda key: session.get(cls, key))
    chart.register(cls, save=lambda row: row.id, load=load)
    saved = json.loads(json.dumps(machine.snapshot()))
    row.save() if cls is Record else session.commit()
    restored = Machine.restore(chart, saved)
    restored.tick("1 min")
    assert restored.data.status == "lapsed"
    restored.data.save() if cls is Record else session.commit()
    assert Machine.restore(chart, saved).outcome == "lapsed"


@pytest.mark.parametrize("cls", [Row, DataRow, Record])
def test_a_row_as_the_data_of_an_actor(cls):
    world = World(headless=True)
    ref = world.spawn(orders(cls), "a", {"id": 1, "total": 2})
    row = ref.data
    if cls is Record:
        mark = world.checkpoint()
        row.total = 9
        world.rewind(mark)
    else:
        with pytest.raises(SnapshotError, match=f"the data of the actor 'a' holds a {cls.__name__}"):
            world.checkpoint()
    world.reload(chart := orders(cls))
    ref.send_nowait("pay", amount=1)
    world.step()
    assert ref.chart is chart and ref.data is row and world.to_frame()["total"].tolist() == [3]
    with pytest.raises(ChartError, match="keep the class of a row"):
        world.reload(orders(Order))
    with pytest.raises(DataError, match="takes int"):
        ref.set(total=[])
