"""Mistakes that are easy to make with one's own classes and imported charts, none of which may pass in silence."""

import json
import warnings
from dataclasses import dataclass
from enum import Enum, StrEnum
from ipaddress import IPv4Address, IPv6Network
from typing import Annotated

import attrs
import pytest
from pydantic import AfterValidator, AnyUrl, BaseModel, Field, HttpUrl, PositiveInt, PostgresDsn, SecretStr
from sqlalchemy import column

from fsm_actors import Chart, ChartError, DataError, FsmWarning, Machine, Request, SnapshotError, World, load
from fsm_actors.chart.handles import model_of
from fsm_actors.durable import DurableWorld
from fsm_actors.views.lint import lint

pytestmark = pytest.mark.filterwarnings("error::fsm_actors.FsmWarning")


def courier(*takers, other_return=False):
    walk = Chart("walk", data={"target": 0})
    walk.every("1s", do="host.x += 1 if target > host.x else -1")
    walk.always(when="host.x == target", pop=True, result="arrived")
    if other_return:
        walk.on("cancel", pop=True)
    chart = Chart("courier", data={"x": 0, "done": 0})
    states = {"top": chart, "idle": chart.state("idle"), "walk": chart.include(walk)}
    states[takers[0]].on("deliver", push="walk", args={"target": "event.at"})
    for name in takers[1:]:
        states[name].on("walk.arrived", do="done += 1")
    return chart


def discarded(chart):
    return [finding.severity for finding in lint(model_of(chart)) if finding.code == "discarded-visit"]


@pytest.mark.parametrize(("takers", "done"), [(["top"], 1), (["idle"], 1), (["idle", "walk"], 2), (["top", "walk"], 2)])
def test_check_finds_exactly_the_results_that_discard_a_walk(takers, done):
    machine = Machine(chart := courier("top", *takers))
    machine.send("deliver", at=6)
    machine.tick(2)
    machine.send("deliver", at=0)
    for _ in range(9):
        machine.tick(1)
    assert machine.data.done == done
    assert discarded(chart) == ["warning"] * (done == 1)


def test_a_result_is_less_suspect_if_nothing_is_interrupted_or_it_may_be_an_exception():
    assert discarded(courier("idle", "top")) == []
    assert discarded(courier("top", "top", other_return=True)) == ["note"]


class Withdraw(BaseModel):
    amount: int = Field(gt=0, alias="sum")
    fee: int = 1


@attrs.define
class Take:
    amount: int = attrs.field(validator=attrs.validators.gt(0))
    fee: int = 1


@dataclass
class Draw(Request[int]):
    amount: int
    fee: int = 1

    def __post_init__(self):
        if self.amount <= 0:
            raise ValueError("amount is too small")


@pytest.mark.parametrize("cls", [Withdraw, Take, Draw])
@pytest.mark.parametrize("regions", [False, True])
def test_an_event_sent_by_name_becomes_an_instance(cls, regions):
    seen, chart = [], Chart("bank", parallel=regions)
    first = chart.state("a")
    first.state("open").on(cls, to="paid", when="event.fee == 1")
    first.state("paid").on_enter(lambda me, event: seen.append(event))
    chart.state("b").on(cls)
    machine = Machine(chart)
    with pytest.raises(DataError, match=r"does not fit its class: .*(amount|sum)"):
        machine.send(cls.__name__, amount=-5)
    assert machine.is_in("open")
    assert machine.explain(cls.__name__, amount=5).entered
    machine.send(cls.__name__, amount=5)
    assert [(type(event), event.amount) for event in seen] == [(cls, 5)]


@pytest.mark.asyncio
async def test_an_actor_checks_an_event_sent_by_name():
    chart = Chart("bank")

    @chart.state("open").handle(Withdraw)
    async def withdraw(me, event):
        return event.amount + event.fee

    async with World(headless=True) as world:
        ref = world.spawn(chart, on_error="resume")
        assert await ref.ask("Withdraw", amount=4) == 5
        with pytest.raises(DataError, match="greater than 0"):
            await ref.ask("Withdraw", amount=-4)


@pytest.mark.asyncio
async def test_a_durable_actor_checks_an_event_sent_by_name(tmp_path):
    chart = Chart("bank", data={"taken": 0})
    chart.state("open").on(Withdraw, do="taken += event.amount + event.fee")
    async with DurableWorld(tmp_path / "bank.db", charts=[chart]) as bank:
        ref = await bank.spawn(chart, "a")
        with pytest.raises(DataError, match="greater than 0"):
            await ref.ask("Withdraw", amount=-4)
        await ref.ask("Withdraw", amount=4)
        assert (await ref.read()).data.taken == 5


def test_an_ordinary_dataclass_still_gets_the_event_with_a_warning_if_it_has_checks():
    @dataclass
    class Plain:
        n: int

    @dataclass
    class Checked(Plain):
        def __post_init__(self):
            raise ValueError

    chart = Chart("c")
    chart.state("s").handle(Plain, Checked)(lambda me, event: event.type)
    assert Machine(chart).send("Plain", other=1) == "Plain"
    with pytest.warns(FsmWarning, match="checks of the dataclass Checked do not run"):
        assert Machine(chart).send("Checked", n=1) == "Checked"


class Address(BaseModel):
    zip_code: str = Field(alias="zip")


class Account(BaseModel):
    balance: Annotated[int, AfterValidator(lambda n: 1 // n)] = Field(10, ge=0)
    limit: PositiveInt | None = None
    code: str = Field("a", pattern="^[a-z]$")
    shares: list[PositiveInt] = []
    home: Address | None = None
    others: list[Address] = []
    site: HttpUrl | None = None
    link: AnyUrl | None = None
    database: PostgresDsn | None = None
    host: IPv4Address | None = None
    net: IPv6Network | None = None
    key: SecretStr | None = None


accounts = Chart("account", data=Account)
accounts.state("open")


@pytest.mark.parametrize("bad", [{"balance": -5}, {"limit": 0}, {"code": "AB"}, {"shares": [1, -1]}])
def test_set_checks_constraints_and_runs_no_validator(bad):
    machine = Machine(accounts)
    with pytest.raises(DataError, match=f"the field '{next(iter(bad))}' cannot be"):
        machine.set(**{"balance": 3, **bad})
    assert machine.data == Account()
    machine.set(balance=0, limit=None, code="b", shares=[2])
    assert machine.data.balance == 0


@pytest.mark.parametrize("key", ["zip", "zip_code"])
def test_nested_models_take_names_and_aliases(key):
    data = Machine(accounts, {"home": {key: "1"}, "others": [{key: "2"}]}).data
    assert (data.home.zip_code, data.others[0].zip_code) == ("1", "2")


def test_urls_and_addresses_are_saved_and_secrets_are_not():
    urls = {"site": "https://example.com/ä?b=1", "link": "x:y", "database": "postgres://u@a:1,b:2/db"}
    machine = Machine(accounts, {**urls, "host": "192.0.2.1", "net": "2001:db8::/32"})
    text = json.dumps(machine.snapshot())
    assert Machine.restore(accounts, json.loads(text)).data == machine.data
    with pytest.raises(SnapshotError, match="damaged"):
        Machine.restore(accounts, json.loads(text.replace("IPv4Address", "functools")))
    machine.set(key="hush")
    with pytest.raises(SnapshotError, match=r"'key'.*would show the secret"):
        machine.snapshot()


class Status(Enum):
    NEW, OPEN, CLOSED = "new", "open", "closed"


@dataclass
class Ticket:
    status: Status | None = None
    word: StrEnum("Word", ["yes"]) = "yes"

    def is_urgent(self):
        return False

    @property
    def pk(self):
        return 1


def after_go(**rule):
    chart = Chart("ticket", data=Ticket)
    chart.state("new").on("go", to="open", **rule)
    chart.state("open").on("reset", to="new")
    chart.state("closed")
    machine = Machine.attach(chart, Ticket())
    machine.send("go")
    return machine


def test_a_guard_that_returns_a_method_warns():
    with pytest.warns(FsmWarning, match=r"write is_urgent\(\)"):
        after_go(when=lambda me: me.data.is_urgent)


@pytest.mark.parametrize(
    ("guard", "advice"),
    [
        ("is_urgent", r"method of Ticket.*me\.data\.is_urgent\(\)`"),
        ("is_urgent()", r"method of Ticket.*me\.data\.is_urgent\(\)`"),
        ("pk > 0", r"property of Ticket.*me\.data\.pk`"),
        (column("a") > 1, "must be a function or an expression"),
        (["pk", "pk"], "must be a function or an expression"),
    ],
    ids=range(5),
)
def test_what_cannot_be_a_guard_is_explained(guard, advice):
    with pytest.raises(ChartError, match=advice):
        after_go(when=guard)


@pytest.mark.parametrize("guard", ["status == 'new'", "'new' == status", "status in ('new', 'open')"])
def test_comparing_a_plain_enum_with_text_warns(guard):
    with pytest.warns(FsmWarning, match="never equals the text"):
        assert after_go(when=guard).is_in("new")
    assert after_go(when="status.name == 'NEW' and word == 'yes'").is_in("open")


def test_a_status_that_an_effect_assigns_has_the_last_word():
    machine = after_go(do=lambda me: setattr(me.data, "status", Status.CLOSED))
    assert machine.data.status is Status.CLOSED and machine.states == ["closed"]
    mirrored = after_go(do=lambda me: setattr(me.data, "status", "open"))
    assert mirrored.data.status is Status.OPEN
    mirrored.send("reset")
    assert mirrored.data.status is Status.NEW


def test_an_xstate_action_that_returns_its_update_warns():
    def run(action):
        doc = {"id": "a", "context": {"n": 0}, "initial": "x", "states": {"x": {"on": {"GO": {"actions": "inc"}}}}}
        Machine(Chart.from_dict(doc, {"inc": action})).send("GO")

    with pytest.warns(FsmWarning, match="'inc' returned a new value for 'n'"):
        run(lambda me: {"n": me.data.n + 1})
    run(lambda me: {"reply": 1})
    run(lambda me: me.data)


@pytest.mark.parametrize("target", ["", 'target="end"'])
def test_an_scxml_error_that_nothing_takes_warns_with_its_line(tmp_path, target):
    def run(more=""):
        (file := tmp_path / "a.scxml").write_text(
            f"""<scxml xmlns="http://www.w3.org/2005/07/scxml"><datamodel><data id="n"/></datamodel>
            <state id="s">{more}<transition event="go" {target}>
            <script>n = n.x</script></transition></state><final id="end"/></scxml>""",
            encoding="utf-8",
        )
        Machine(load(file)).send("go")

    with pytest.warns(FsmWarning, match=r"a\.scxml:3: cannot read 'x'"):
        run()
    with warnings.catch_warnings(action="error"), pytest.raises(FsmWarning):
        run()
    if not target:
        run('<transition event="error"/>')
