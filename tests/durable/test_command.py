"""`fsm-actors durable`, as an operator uses it."""

import asyncio
import json
import sqlite3
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from enum import Enum
from functools import cache
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from fsm_actors import Chart
from fsm_actors.cli import app
from fsm_actors.cli.windows import expand_paths
from fsm_actors.durable import DurableWorld
from fsm_actors.durable.admin import migration_check
from fsm_actors.durable.sql import queries
from tests.durable.servers import PASSWORD
from tests.durable.support import Clock, order_chart, query

order = order_chart()
command_of = cache(typer.main.get_command)  # building it anew would take most of each call's time
TABLES = ("actors", "mail", "tasks", "keys", "set_aside")
NEW = """\
chart: order
data: {total: 9, paid: 0, log: []}
on: {note: {do: log.append(event.text)}, pay: {do: paid += event.amount}}
states:
  open: {after: {1h: expired}}
  paid: {}
  expired: {final: true}
  shipped: {final: true}
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(typer.testing, "_get_command", command_of, raising=False)
    monkeypatch.delenv("FSM_ACTORS_DATABASE", raising=False)


def durable(*arguments, code=0):
    done = CliRunner().invoke(app, ["durable", *map(str, arguments)], catch_exceptions=False)
    assert done.exit_code == code, done.output
    assert PASSWORD not in done.output and "\x1b" not in done.output
    return done


def as_json(*arguments, code=0):
    return json.loads(durable(*arguments, "--json", code=code).stdout)


def serve(database, work=None, charts=(order,), **options):
    """Runs the service until it has nothing to do."""

    async def main():
        async with DurableWorld(database, charts=charts, clock=Clock(), **options) as shop:
            result = work and await work(shop)
            await shop.settle()
            return result

    return asyncio.run(main())


async def fill(shop):
    for name, amount in (("A-1", 1), ("A-2", 2), ("A-3", 9), ("A-4", 9)):
        await (await shop.spawn(order, name)).ask("pay", amount=amount)
    await shop["A-4"].ask("ship")


def stored(database):
    return [sorted(query(database, f"SELECT * FROM fsm_{table}"), key=repr) for table in TABLES]


def test_counting_and_listing(database, monkeypatch):
    serve(database, fill)
    assert as_json(database, "count") == {"order": {"open": 2, "paid": 1, "shipped": 1}}
    assert durable(database, "count", "order").stdout == "order  open     2\norder  paid     1\norder  shipped  1\n"
    assert durable(database, "list", "order").stdout.split() == ["A-1", "A-2", "A-3"]
    assert "did you mean 'order'" in durable(database, "list", "ordre", code=2).stderr
    none = durable(database, "list", "order", "piad")
    assert none.stdout == "" and "did you mean 'paid'" in none.stderr
    monkeypatch.setenv("FSM_ACTORS_DATABASE", database)
    assert as_json("list", "order", "shipped") == json.loads(durable("--json", "list", "order", "shipped").stdout)
    assert as_json("list", "order", "shipped") == ["A-4"]


def test_sending_once_with_typed_fields(database):
    serve(database, fill)
    pay = database, "send", "A-1", "pay", "amount=3", "why=late", "code='7'", "--once", "fix-1"
    assert [as_json(*pay)["repeated"] for _ in range(2)] == [False, True]
    [message] = as_json(database, "show", "A-1")["mail"]
    assert (message["fields"], message["once"]) == ({"amount": 3, "why": "late", "code": "7"}, "fix-1")
    assert "another event" in durable(*pay[:4], "amount=4", *pay[-2:], code=2).stderr
    durable(database, "send", "A-3", "ship", "--once", "k")
    serve(database)
    assert as_json(database, "show", "A-1")["data"]["paid"] == 4
    before = stored(database)
    assert "with this key before" in durable(database, "send", "A-3", "ship", "--once", "k").stdout
    assert "has ended" in durable(database, "send", "A-3", "ship", code=1).stderr
    assert "no actor 'A-9'" in durable(database, "send", "A-9", "ship", code=2).stderr
    assert "name=value" in durable(database, "send", "A-1", "pay", "3", code=2).stderr
    assert "event's name" in durable(database, "send", "A-1", "amount=3", code=2).stderr
    assert stored(database) == before


def test_asking_waits_for_the_service(database):
    async def ask(shop):
        await fill(shop)
        pay = database, "send", "A-1", "pay", "--ask"
        assert (await asyncio.to_thread(as_json, *pay, "amount=3"))["reply"] == 5
        assert "no refunds" in (await asyncio.to_thread(durable, *pay, "amount=-1", code=1)).stderr

    serve(database, ask)
    late = durable(database, "send", "A-1", "pay", "amount=1", "--ask", "--timeout", "0.3s", code=1)
    assert "Is the service running?" in late.stderr


def test_show_tells_where_the_result_of_a_finished_task_is(database):
    async def fail(me):
        raise ConnectionError

    def place():
        return as_json(database, "show", "A")["tasks"][0]["result"]

    chart = Chart("payment")
    chart.state("charging").task(fail)
    serve(database, lambda shop: shop.spawn(chart, "A"), [chart])
    assert place() == "set_aside"
    durable(database, "retry", "--all")
    assert place() == "mail"
    serve(database, charts=[chart])
    durable(database, "discard", "--all")
    assert place() == "discarded" and "its result was discarded" in durable(database, "show", "A").stdout


class Size(Enum):
    LARGE = 2


@dataclass
class Line:
    price: Decimal
    size: Size


@dataclass
class Basket:
    lines: list[Line] = field(default_factory=list)
    extra: dict = field(default_factory=dict)


def test_showing_needs_no_class_of_the_application(database):
    basket = Chart("basket", data=Basket)
    filling, packing = basket.state("filling"), basket.state("packing", defer=["add"])
    filling.on("pack", push=packing)
    packing.after("1h", pop=True)
    packing.task(done=filling)(lambda me: asyncio.Event().wait())
    line, huge = Line(Decimal("1.50"), Size.LARGE), []
    extra = {"day": datetime(2030, 1, 2, tzinfo=UTC), "span": timedelta(hours=1), "by": {(1, 2): {3}}, "big": 2**70}
    for _ in range(40):
        huge = [huge, huge]

    async def main():
        async with DurableWorld(database, charts=[basket], clock=Clock()) as shop:
            await shop.spawn(basket, "huge", Basket(extra={"huge": huge}))
            ref = await shop.spawn(basket, "B-1", Basket([line, line], extra))
            await ref.send("pack")
            await ref.send("add", line=line)
            await ref.wait_for("packing")
            assert [task["status"] for task in (await asyncio.to_thread(as_json, *show))["tasks"]] == ["running"]

    show = database, "show", "B-1"
    asyncio.run(main())
    for number in range(3):
        durable(database, "send", "B-1", "note", f"n={number}")
    shown, plain = as_json(*show, "--limit", 2), {"price": "1.50", "size": "LARGE"}
    assert shown["data"] == {
        "lines": [plain, plain],
        "extra": {"day": "2030-01-02T00:00:00+00:00", "span": "1:00:00", "by": [[[1, 2], [3]]], "big": 2**70},
    }
    assert (shown["states"], shown["paused"]) == (["packing"], ["filling"])
    assert shown["timers"] == [{"due": "2030-03-17T13:00:00+00:00", "state": "packing", "timer": "after 60min"}]
    assert shown["tasks"] == [{"state": "packing", "status": "waiting", "lease": None, "result": None}]
    assert [(one["event"], one["fields"]) for one in shown["deferred"]] == [("add", {"line": plain})]
    assert ([one["fields"]["n"] for one in shown["mail"]], shown["mail_count"]) == ([0, 1], 3)
    text = durable(*show, "--limit", 2).stdout
    for part in ("filling (paused)", "2030-03-17 13:00:00 UTC", "waiting for a process", "note n=1", "1 waiting"):
        assert part in text
    assert len(durable(database, "show", "huge").stdout) < 100_000


def test_what_was_set_aside_is_listed_retried_and_discarded(database):
    async def fail(shop):
        await fill(shop)
        for name in ("A-1", "A-2", "A-2"):
            await shop[name].send("pay", amount=-1)
            await shop.settle()
        await shop["A-4"].send("ship")

    serve(database, fail)
    first, second, third, ended = items = as_json(database, "set-aside")
    assert [item["actor"] for item in items] == ["A-1", "A-2", "A-2", "A-4"]
    assert (first["event"], first["fields"]) == ("pay", {"amount": -1}) and "no refunds" in first["error"]
    assert f"--after {second['id']}" in durable(database, "set-aside", "--limit", 2).stderr
    assert as_json(database, "set-aside", "--actor", "A-2", "--after", second["id"]) == [third]
    assert "2 items set aside" in durable(database, "show", "A-2").stdout
    for flags in ((), (first["id"], "--all"), (first["id"], "--actor", "A-2")):
        durable(database, "discard", *flags, code=2)
    assert as_json(database, "discard", "--all", "--actor", "A-2")["done"] == [second["id"], third["id"]]
    retried = as_json(database, "retry", ended["id"], second["id"], first["id"], code=1)
    assert (retried["done"], len(retried["failed"])) == ([first["id"]], 2)
    assert as_json(database, "show", "A-1")["mail_count"] == 1 and as_json(database, "set-aside") == [ended]


def test_stored_text_stays_text():
    evil = "x\x1b[2J\n\u202e[bold]"

    async def store(shop):
        ref = await shop.spawn(order, evil, {"log": [evil]})
        await ref.once(evil).send("pay", amount=-1, **{evil: evil})

    serve("shop.db", store)
    Path("new.yaml").write_text(NEW.replace("open", "opened"))
    outputs = [durable("shop.db", *words).output for words in (["list", "order"], ["show", evil], ["set-aside"])]
    outputs += [durable("shop.db", "send", evil, evil).output, durable("shop.db", "check", "new.yaml", code=1).output]
    for output in outputs:
        assert r"x\x1b[2J\n\u202e[bold]" in output and "\u202e" not in output
    assert as_json("shop.db", "list", "order") == [evil]


def test_a_slip_creates_nothing(database, tmp_path):
    assert durable(database, "count", code=2).stderr.startswith("error: ")
    assert list(tmp_path.iterdir()) == []
    serve(database, fill, prefix="shop_")
    assert "prefix 'fsm_'" in durable(database, "send", "A-1", "ship", code=2).stderr
    with pytest.raises(Exception, match="fsm_format"):
        query(database, "SELECT * FROM fsm_format")
    assert durable("--prefix", "shop_", database, "list", "order", "paid").stdout == "A-3\n"


def test_a_file_of_another_kind_is_left_as_it_is(tmp_path):
    with closing(sqlite3.connect("other ?#%.db")) as connection:
        connection.execute("CREATE TABLE mine (x)")
    Path("empty.db").touch()
    Path("notes.txt").write_text("no database, though it is long enough to have the head of one\n" * 9)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert "no durable actors" in durable("other ?#%.db", "count", code=2).stderr
    for name in ("empty.db", "notes.txt", ".", "no/such.db"):
        durable(name, "count", code=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_no_slip_shows_the_password(server, monkeypatch):
    """`durable` itself looks for the password in all that is printed."""
    url, bare = server.url, server.url.partition("://")[2]
    misspelt = [bare, f"postgresq://{bare}", f"postgresql:/{bare}", url + "x", url + "?nope=1", url + "%zz"]
    for wrong in [*misspelt, url.replace(PASSWORD, PASSWORD + "x"), url.replace(PASSWORD, PASSWORD + "/x")]:
        durable(wrong, "count", code=2)
    for words in ([url], [url, "cuont"], ["count", url], [url, url], [url, "retry", url], ["count", f"--prefix={url}"]):
        durable(*words, code=2)
    durable(".", bare, code=2)
    monkeypatch.setenv("FSM_ACTORS_DATABASE", url)
    assert "FSM_ACTORS_DATABASE" in durable("--help").stdout
    assert "give the database" in durable("", "count", code=2).stderr  # as from a shell's variable that is not set


def test_windows_expands_nothing_in_names_and_passwords(monkeypatch):
    monkeypatch.setenv("PLACE", "there")
    words = ["durable", "postgresql://me:$PLACE@127.0.0.1/shop", "show", "~"]
    assert expand_paths(words, command_of(app)) == words


def test_a_check_groups_errors_by_cause_and_changes_nothing(database):
    serve(database, fill, version=3)
    durable(database, "send", "A-1", "pay", "amount=8")
    before = stored(database)

    def check(text, *flags, code):
        Path("new.yaml").write_text(text)
        return as_json(database, "check", "new.yaml", *flags, code=code)

    def sizes(groups):
        return [(group["living"], group["finished"], group["messages"]) for group in groups]

    same = check(NEW, "--strict", "--version", 4, code=0)
    assert (same["actors"], same["messages"], same["highest_version"]) == ({"order": 4}, 1, 3)
    assert sizes(check(NEW, "--version", 2, code=1)["errors"]) == [(3, 0, 0)]
    renamed = NEW.replace("open:", "unpaid:").replace("  paid:", "  settled:")
    gone = check(renamed, code=1)["errors"]
    assert [group["actors"] for group in gone] == [["A-1", "A-2"], ["A-3"]] and "'open' is gone" in gone[0]["cause"]
    assert "2 living actors: A-1, A-2\n" in durable(database, "check", "new.yaml", code=1).stdout
    check(renamed, "--rename-states", "open=unpaid,paid=settled", code=0)
    retyped = NEW.replace("paid: 0", "paid: ''").replace("paid += event.amount", "total = 0")
    assert sizes(check(retyped, code=1)["errors"]) == [(3, 1, 0)]  # though each has another value
    without = NEW.replace("total: 9", "price: 9")
    assert sizes(check(without, code=1)["errors"]) == [(3, 1, 0)]
    check(without, "--drop-fields", "total", code=0)
    check(without, "--rename-fields", "total=price", code=0)
    lossy = NEW.replace("{after: {1h: expired}}", "{}").replace("pay:", "settle:")
    assert sizes(check(lossy, code=0)["warnings"]) == [(2, 0, 0), (0, 0, 1)]
    check(lossy, "--strict", code=1)
    assert "but --strict fails on 2 warnings" in durable(database, "check", "new.yaml", "--strict", code=1).stdout
    assert stored(database) == before


def test_a_check_of_python_charts_reads_the_waiting_mail():
    chart = Chart("order", data=Basket)
    chart.state("open")
    serve("shop.db", lambda shop: shop.spawn(chart, "B-1"), [chart])
    serve("shop.db", lambda shop: shop["B-1"].send("add", size=Size.LARGE), [])
    Path("new.py").write_text(
        "from fsm_actors import Chart\n"
        "order, other, ticking = Chart('order', data={'lines': [], 'extra': {}}), Chart('orders'), Chart('order')\n"
        "order.state('open'), other.state('open'), ticking.state('open').poll(to='open')\n"
    )
    [error] = as_json("shop.db", "check", "new.py:order", code=1)["errors"]
    assert error["messages"] == 1 and "Size" in error["cause"]
    assert "nothing was checked" in durable("shop.db", "check", "new.py:other", code=2).stderr
    assert "needs ticks" in durable("shop.db", "check", "new.py:ticking", code=2).stderr
    assert "no state" in durable("shop.db", "check", "new.py:order", "--rename-states", "a=b", code=2).stderr


def test_damage_and_refused_values_are_grouped_like_any_error():
    serve("shop.db", fill)
    for name in ("A-1", "A-3"):
        durable("shop.db", "send", name, "note")
    query("shop.db", "UPDATE fsm_actors SET saved = '{' WHERE name > 'A-2'")
    query("shop.db", "UPDATE fsm_mail SET message = '{'")
    Path("new.py").write_text(
        "from dataclasses import make_dataclass\nfrom typing import Literal\nfrom fsm_actors import Chart\n"
        "order = Chart('order', data=make_dataclass('D', [('total', int), ('paid', Literal[0, 9]), ('log', list)]))\n"
        "order.state('open')\n"
    )
    errors = as_json("shop.db", "check", "new.py", code=1)["errors"]
    assert [group["actors"] for group in errors] == [["A-1", "A-2"], ["A-3", "A-4"], ["A-1", "A-3"]]
    assert "'paid' refuses the stored value" in errors[0]["cause"]
    assert "(damaged)" in durable("shop.db", "show", "A-1", "--limit", 2**70).stdout
    assert "is damaged" in durable("shop.db", "show", "A-3", code=2).stderr
    assert as_json("shop.db", "set-aside", "--after", 2**70, "--limit", 2**70) == []


def test_a_check_holds_few_actors_at_a_time(database, monkeypatch):
    async def many(shop):
        await asyncio.gather(*(shop.spawn(order, f"A-{n}", {"paid": -n, "log": ["x" * 5000]}) for n in range(30)))

    serve(database, many)
    batches, read = [], queries.read_actors
    monkeypatch.setattr(queries, "read_actors", lambda sql, names: batches.append(len(names)) or read(sql, names))
    monkeypatch.setattr(queries, "PAGE", 7)
    monkeypatch.setattr(migration_check, "_BYTES", 20_000)
    monkeypatch.setattr(migration_check, "_CAUSES", 4)
    Path("new.py").write_text(
        "from dataclasses import dataclass\nfrom fsm_actors import Chart\n"
        "@dataclass\nclass Data:\n    total: int\n    paid: int\n    log: list\n    new: int = 0\n"
        "    def __post_init__(self):\n        raise ValueError(self.paid)\n"
        "order = Chart('order', data=Data)\norder.state('open')\n"
    )
    errors = as_json(database, "check", "new.py", code=1)["errors"]
    assert (sum(batches), max(batches)) == (30, 3)
    assert [(group["living"], len(group["actors"])) for group in errors] == [(1, 1)] * 4 + [(26, 5)]


def test_check_takes_all_charts_of_a_file_and_looks_into_their_objects():
    source = """from dataclasses import dataclass
from fsm_actors import Chart
@dataclass
class Card:
    token: str = ""
@dataclass
class Sub:
    card: Card | None = None
sub, other = Chart("sub", data=Sub), Chart("other")
sub.state("active"), other.state("idle")
"""
    exec(source, names := {"__name__": __name__})
    serve("shop.db", lambda shop: shop.spawn(names["sub"], "S", {"card": names["Card"]()}), charts=[names["sub"]])
    Path("charts.py").write_text(source.replace("token", "key"))
    assert "Card no longer has the field 'token'" in durable("shop.db", "check", "charts.py", code=1).stdout
    for flags in (["--rename-fields", "card.token=card.key"], ["--drop-fields", "Card.token"]):
        assert as_json("shop.db", "check", "charts.py", "--strict", *flags)["actors"] == {"sub": 1, "other": 0}


def test_show_tells_of_overdue_work_and_send_of_what_it_cannot_know():
    serve("shop.db", fill)
    query("shop.db", "UPDATE fsm_actors SET due = 0 WHERE name = 'A-1'")
    assert "overdue since 1970-01-01" in durable("shop.db", "show", "A-1").stdout
    assert as_json("shop.db", "show", "A-3")["overdue_since"] is None
    assert "unless a rule takes it" in durable("shop.db", "send", "A-2", "pya").stderr


def test_a_field_once_does_not_pass_for_the_flag():
    serve("shop.db", fill)
    assert "write --once KEY" in durable("shop.db", "send", "A-2", "note", "once=k", code=2).stderr
    durable("shop.db", "send", "A-2", "note", "once=true", "--once", "k")
    assert as_json("shop.db", "show", "A-2")["mail"][-1]["fields"] == {"once": True}
